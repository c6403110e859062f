//! The first message, which compares the settings before anything that depends on a list is sent.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use veilset_channel::Channel;
use veilset_lists::{Kind, Schema, quote_excerpt};

use crate::error::{Error, Mismatch, PeerViolation, Result, Setting};
use crate::protocol::Protocol;
use crate::spec::{JobSpec, ValueUse};
use crate::types::{Recipient, WIRE_VERSION};

/// The limit for a connection's first message.
pub const MAX_HELLO_BYTES: usize = 4096;

/// Starts each request of a sharded run, and so the first message of a reconnection.
pub const SHARD_REQUEST_MAGIC: [u8; 8] = *b"\0shards\0";

/// Its form and its keys are the same in every wire version, so that each can name a mismatch.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    settings: BTreeMap<String, String>,
    result: String,
    has_values: bool,
    /// From a server: the item count to which its client must pad.
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<usize>,
}

/// A setting with its key in a [`Hello`] and its value.
pub type SettingEntry = (Setting, &'static str, String);

impl Hello {
    /// A setting with an empty value is left out.
    pub fn new(settings: &[SettingEntry], result: Recipient) -> Self {
        let settings = settings
            .iter()
            .filter(|(.., value)| !value.is_empty())
            .map(|(_, key, value)| ((*key).into(), value.clone()));
        Self {
            settings: settings.collect(),
            result: result.to_string(),
            has_values: false,
            batch: None,
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("strings make valid JSON")
    }

    /// The value of the setting `key`, which is empty if the sender does not know that setting.
    pub fn get_value(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", String::as_str)
    }
}

/// The settings that all parties must share, in the order of comparison.
pub fn list_settings(
    operation: &str,
    schema: Schema,
    subdomains: bool,
    protocol: &str,
) -> Vec<SettingEntry> {
    let subdomains = if subdomains { "on" } else { "off" };
    vec![
        (Setting::WireVersion, "the wire version", WIRE_VERSION.to_string()),
        (Setting::Operation, "the operation", operation.to_owned()),
        (Setting::Option("kind"), "--kind", schema.kind.to_string()),
        (
            Setting::NormalisationVersion,
            "the normalisation version",
            schema.kind.normalization_version().to_string(),
        ),
        (Setting::ColumnCount, "the number of key columns", schema.columns.to_string()),
        (Setting::Option("subdomains"), "--subdomains", subdomains.to_owned()),
        (Setting::Option("protocol"), "--protocol", protocol.to_owned()),
    ]
}

/// Sends the settings with `batch_size`, and returns the peer's batch size if its settings match.
pub fn exchange_settings(
    channel: &mut Channel,
    spec: &JobSpec,
    batch_size: Option<usize>,
) -> Result<Option<usize>> {
    channel.start_phase("handshake");
    let (options, result) = (&spec.options, spec.options.result);
    let protocol = options.protocol.map_or("auto", Protocol::name);
    let mut settings =
        list_settings(spec.operation.name, spec.schema, options.subdomains, protocol);
    let format_kind = |kind: &Kind| format!("{kind} version {}", kind.normalization_version());
    let any_kinds = BTreeSet::from_iter(spec.records.any_kinds.iter().map(format_kind));
    // This comes before the kind, which means nothing for such records.
    settings.insert(
        2,
        (Setting::Option("match_any"), "--match-any", Vec::from_iter(any_kinds).join(", ")),
    );
    let (has_values, batch) = (spec.list.has_values, batch_size);
    let local = Hello { has_values, batch, ..Hello::new(&settings, result) };
    channel.send(&local.to_bytes())?;
    let message = channel.recv_at_most(MAX_HELLO_BYTES)?;
    if message.starts_with(&SHARD_REQUEST_MAGIC) {
        return Err(Error::RunLost);
    }
    let peer: Hello = serde_json::from_slice(&message).map_err(|_| PeerViolation::InvalidHello)?;

    let create_mismatch = |setting, local_value: &str, peer_value: &str| {
        let (local_value, peer_value) = (quote_excerpt(local_value), quote_excerpt(peer_value));
        Error::from(Mismatch::Setting { setting, local_value, peer_value })
    };
    for (setting, key, value) in &settings {
        let peer_value = peer.get_value(key);
        if peer_value != value {
            return Err(create_mismatch(*setting, value, peer_value));
        }
    }
    if peer.result != result.to_peer_value().name() {
        return Err(create_mismatch(Setting::Option("result"), &local.result, &peer.result));
    }
    match (spec.operation.values, local.has_values, peer.has_values) {
        (ValueUse::Summed, false, false) => Err(Mismatch::NoValues.into()),
        (_, true, true) => Err(Mismatch::BothHaveValues.into()),
        (ValueUse::Never, _, true) => Err(PeerViolation::UnexpectedValues.into()),
        _ => Ok(peer.batch),
    }
}

/// Whether `message` is the first message of a new run.
pub fn is_hello(message: &[u8]) -> bool {
    serde_json::from_slice::<Hello>(message).is_ok()
}
