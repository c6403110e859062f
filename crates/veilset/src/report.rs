//! The record of a run. Its figures, apart from times, depend only on the settings and the item
//! counts.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use veilset_channel::Meter;

use crate::error::Error;
use crate::provenance::{InputReport, OutputReport, PeerIdentity};
use crate::types::Role;

/// The record of a run, as `--report` writes it and Python returns it.
///
/// A field is `None` if the run ended before its value was known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The name of the operation.
    pub operation: String,
    /// The version of Veilset that ran. Reports of wire version 1 have none.
    pub version: Option<String>,
    /// When the run started, in RFC 3339 and UTC. A [`Session`](crate::Session) sets it.
    pub started_at: Option<String>,
    /// Whom a [`Session`](crate::Session) has authenticated.
    pub peer_identity: Option<PeerIdentity>,
    /// The files of this party's list. Whoever reads them sets this, and the next three fields.
    #[serde(default)]
    pub inputs: Vec<InputReport>,
    /// The files of the allowlist.
    #[serde(default)]
    pub exclusions: Vec<InputReport>,
    /// The results that were written.
    #[serde(default)]
    pub outputs: Vec<OutputReport>,
    /// The warnings, as they were shown.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The name of the protocol that ran.
    pub protocol: Option<String>,
    /// The model against which the run was secure: `semi-honest` or `malicious`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security: Option<String>,
    /// Whether nothing in the protocol rested on an elliptic curve alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_quantum: Option<bool>,
    /// The name of the item kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Which party was to receive the result: `me`, `peer` or `both`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// This party's role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// This party's distinct item count.
    pub items: Option<usize>,
    /// The item count that the peer announced.
    pub peer_items: Option<usize>,
    /// In a run with a server, the batch size to which the sender padded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    /// Bytes of messages and their framing. TLS adds about 0.15%.
    pub bytes_sent: Option<u64>,
    /// Bytes received, counted in the same way.
    pub bytes_received: Option<u64>,
    /// How often this party sent and then waited for a response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<u64>,
    /// Time from the opening of the channel to the result.
    pub seconds: Option<f64>,
    /// The same figures for each phase.
    pub phases: Vec<PhaseReport>,
    /// The shard count, which is 1 if the run was not sharded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<usize>,
    /// This party's release policies and privacy budget, by option name.
    #[serde(default)]
    pub policies: BTreeMap<String, String>,
    /// Whether this party has sent the message that gives the peer its result.
    pub released: bool,
    /// What the run has disclosed to the peer, as sentences.
    pub disclosed: Vec<String>,
    /// In a group's run, the names of the members that took part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<String>>,
    /// In a group's run, the names of the members that did not take part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absent_members: Option<Vec<String>>,
    /// In a group's run, how many items were opened in full. Those of a previous union do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened_items: Option<usize>,
    /// The message of the error that ended the run.
    pub error: Option<String>,
}

/// One phase of a [`Report`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PhaseReport {
    /// The name of the phase.
    pub name: String,
    /// Time spent in the phase, waiting included.
    pub seconds: f64,
    /// Bytes sent.
    pub bytes_sent: u64,
    /// Bytes received.
    pub bytes_received: u64,
    /// How often this party sent and then waited for a response.
    pub rounds: u64,
}

impl Report {
    /// The report of a run that has not connected, and so has disclosed nothing.
    pub fn new(operation: &str) -> Self {
        let version = Some(env!("CARGO_PKG_VERSION").to_owned());
        Self { operation: operation.to_owned(), version, ..Self::default() }
    }

    /// Sets [`started_at`](Self::started_at).
    pub fn set_start_time(&mut self, time: SystemTime) {
        self.started_at = Some(humantime::format_rfc3339_seconds(time).to_string());
    }

    /// Takes from `other` what the reader and the writer of files know: the start time, the inputs,
    /// the outputs and the warnings.
    pub fn copy_file_records(&mut self, other: &Self) {
        self.started_at.clone_from(&other.started_at);
        self.inputs.clone_from(&other.inputs);
        self.exclusions.clone_from(&other.exclusions);
        self.outputs.clone_from(&other.outputs);
        self.warnings.clone_from(&other.warnings);
    }

    /// Adds the traffic and the time of one connection.
    pub fn add_meter(&mut self, meter: &Meter) {
        let phases = meter.phases.iter().map(|phase| PhaseReport {
            name: phase.name.to_owned(),
            seconds: phase.seconds,
            bytes_sent: phase.bytes_sent,
            bytes_received: phase.bytes_received,
            rounds: phase.rounds,
        });
        self.add_connection(&Self {
            bytes_sent: Some(meter.bytes_sent),
            bytes_received: Some(meter.bytes_received),
            rounds: Some(meter.rounds),
            seconds: Some(meter.seconds),
            phases: phases.collect(),
            ..Self::default()
        });
    }

    /// Adds the traffic and the time in the report of another connection of the same run.
    pub fn add_connection(&mut self, other: &Self) {
        *self.bytes_sent.get_or_insert(0) += other.bytes_sent.unwrap_or(0);
        *self.bytes_received.get_or_insert(0) += other.bytes_received.unwrap_or(0);
        *self.rounds.get_or_insert(0) += other.rounds.unwrap_or(0);
        *self.seconds.get_or_insert(0.0) += other.seconds.unwrap_or(0.0);
        for phase in &other.phases {
            let Some(total) = self.phases.iter_mut().find(|total| total.name == phase.name) else {
                self.phases.push(phase.clone());
                continue;
            };
            total.seconds += phase.seconds;
            total.bytes_sent += phase.bytes_sent;
            total.bytes_received += phase.bytes_received;
            total.rounds += phase.rounds;
        }
    }
}

/// A run that stopped early.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    /// Why it stopped.
    pub error: Error,
    /// How far it came. See [`Report::released`] and [`Report::disclosed`].
    pub report: Box<Report>,
}

impl Failure {
    /// Records `error` in `report`.
    pub fn new(error: Error, report: Report) -> Self {
        Self { report: Box::new(Report { error: Some(error.to_string()), ..report }), error }
    }
}
