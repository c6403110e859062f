//! A job as plain data, and what each party makes public about it.

use std::ops::Index;

use veilset_blocks::{Backend, Security, bounds};
use veilset_lists::{Kind, Schema, Width};

use crate::encoding::{self, EnvelopeShape};
use crate::error::{PolicySetting, Result};
use crate::options::Options;
use crate::protocol::Protocol;
use crate::protocol::descriptor::OutputKind;
use crate::summary::ListSummary;
use crate::terms::{Epsilon, Terms};
use crate::types::{Cost, Recipient, Role, Sizes};

/// The default bound on the labels of a receiver's domain.
const DEFAULT_MAX_LABELS: usize = 16;

/// A sum over fewer items would show too much of single values.
const DEFAULT_SUM_MIN_OVERLAP: usize = 10;

/// The most labels that a domain name can have.
pub(crate) const MAX_LABELS: usize = 127;

/// What validation, the planner and the report know of an operation.
pub(crate) struct OperationDescriptor {
    pub name: &'static str,
    /// Whether both parties always receive a result.
    pub is_mutual: bool,
    /// Whether the result selects this party's own items.
    pub selects_rows: bool,
    /// Whether the result is a union of the items themselves.
    pub adds_peer_items: bool,
    pub supports_covering: bool,
    /// Whether one party has a shared result before the other.
    pub has_ordered_release: bool,
    /// Whether the tested items are the recipient's, which makes it the sender.
    pub tests_recipient: bool,
    pub supports_noise: bool,
    pub values: ValueUse,
    /// How often a sharded run goes through its shards.
    pub stage_count: usize,
    pub supports_protocol: fn(&OutputKind) -> bool,
    pub get_item_encoding: fn(&JobSpec) -> Option<ItemEncoding>,
    /// The cost in addition to the membership test.
    pub estimate_cost: fn(&JobSpec, &Parties) -> Cost,
    /// The most that a party with a result stores in a sharded run, for checkpoints and outputs.
    pub estimate_stored_bytes: fn(&JobSpec, &Parties) -> usize,
    /// What the peer's result shows it about this party's list.
    pub describe_disclosure: fn(&DisclosureFacts) -> String,
}

/// Whether one party has a value for each item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ValueUse {
    Never,
    Optional,
    /// One party must have them, and they are summed.
    Summed,
}

/// How the sender's items travel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ItemEncoding {
    Envelope,
    ShareRows,
}

pub(crate) struct DisclosureFacts {
    pub role: Role,
    pub is_covering: bool,
    pub is_padded: bool,
    pub item_count: usize,
    pub peer_item_count: usize,
    pub group_count: Option<usize>,
}

/// A validated job without its items. [`Job::validate`](crate::Job::validate) makes one.
#[derive(Clone)]
pub struct JobSpec {
    pub(crate) operation: &'static OperationDescriptor,
    pub(crate) schema: Schema,
    pub(crate) list: ListSummary,
    /// The items that a union may reveal: fewer than the list has, if some cover others.
    pub(crate) offered_count: usize,
    pub(crate) records: RecordLayout,
    pub(crate) options: Options,
    /// `options.memory` or its default, read once.
    pub(crate) memory_limit: u64,
    pub(crate) is_in_memory: bool,
    /// Whether the list is outside memory because of its size, and not by the caller's design.
    pub(crate) is_spilled: bool,
    /// Whether shards and results can be kept outside memory.
    pub(crate) can_spill: bool,
    /// `Some` at a server: whether it has prepared its table.
    pub(crate) server_has_table: Option<bool>,
}

/// The columns of a table of records. An ordinary list has the default.
#[derive(Clone, Default)]
pub(crate) struct RecordLayout {
    /// The kind of each key column, if a record matches by any of them.
    pub any_kinds: Vec<Kind>,
    pub extra_value_count: usize,
    pub group_count: Option<usize>,
}

/// What a party makes public about its list and its limits.
#[derive(Clone, Copy)]
pub(crate) struct PartyParameters {
    pub item_count: usize,
    pub mean_item_bytes: usize,
    pub max_labels: usize,
    pub is_ipv4_only: bool,
    pub bits_per_second: u64,
    /// Zero if the party does not know it.
    pub round_trip_milliseconds: u32,
    pub memory_bytes: u64,
    pub needs_shards: bool,
    pub can_spill: bool,
    pub has_table: bool,
    /// Whether its processor has the vector backend for curve and lattice arithmetic.
    pub has_ifma: bool,
    pub security: Security,
    pub post_quantum: bool,
    pub terms: Terms,
}

/// Both parties' parameters.
#[derive(Clone, Copy)]
pub(crate) struct Parties {
    pub sender: PartyParameters,
    pub receiver: PartyParameters,
}

impl JobSpec {
    /// The schema of the items.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// The options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether an entry stands for everything that it covers, as a network or a parent domain does.
    pub fn is_covering(&self) -> bool {
        let has_networks = self.schema == Kind::Cidr.into() && self.operation.supports_covering;
        has_networks || self.options.subdomains
    }

    /// Calls `work` in a thread pool of the size that the options allow.
    pub fn run_in_thread_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        crate::options::run_in_thread_pool(self.options.threads, work)
    }

    /// This party's role, unless it depends on the peer's item count.
    pub(crate) fn get_fixed_role(&self) -> Option<Role> {
        match self.options.result {
            _ if self.list.has_values => Some(Role::Sender),
            _ if self.operation.values == ValueUse::Summed => Some(Role::Receiver),
            Recipient::Me if self.operation.tests_recipient => Some(Role::Sender),
            Recipient::Peer if self.operation.tests_recipient => Some(Role::Receiver),
            Recipient::Me => Some(Role::Receiver),
            Recipient::Peer => Some(Role::Sender),
            Recipient::Both => None,
        }
    }

    /// How this party's items travel, if they may.
    pub(crate) fn get_outgoing_encoding(&self) -> Option<ItemEncoding> {
        let may_send = self.get_fixed_role() != Some(Role::Receiver);
        (self.operation.get_item_encoding)(self).filter(|_| may_send)
    }

    pub(crate) fn can_shard(&self) -> bool {
        !self.is_covering()
            && !self.get_terms().has_records()
            && self.options.protocol.is_none_or(Protocol::can_shard)
    }

    /// Whether a list of the padded size might not fit in memory. The job then requests shards in
    /// any case, since the request would otherwise show on which side of that limit the list is.
    pub(crate) fn is_padded_past_memory(&self) -> bool {
        const BYTES_PER_ITEM: u64 = 1 << 10;
        let is_large = |pad_to: usize| pad_to as u64 > self.memory_limit / BYTES_PER_ITEM;
        self.options.pad_to.is_some_and(is_large) && self.can_shard()
    }

    /// This party's parameters, with its exact memory limit and its processor. The handshake
    /// decides how much of those two to send.
    pub(crate) fn get_parameters(&self) -> PartyParameters {
        let width = self.schema.width();
        let default_mean = match (width, (self.operation.get_item_encoding)(self)) {
            // There the mean bounds each item's length.
            (Width::Variable { default_mean, .. }, Some(ItemEncoding::ShareRows)) => default_mean,
            _ => encoding::get_default_mean(self.schema),
        };
        let mean_item_bytes = self.options.mean_item_bytes.unwrap_or(default_mean).min(width.max());
        // A server's list is always in memory, so even a padded one need not request shards.
        let hides_spilling = self.is_padded_past_memory() && self.server_has_table.is_none();
        PartyParameters {
            item_count: self.options.pad_to.unwrap_or(self.list.item_count),
            mean_item_bytes,
            max_labels: self.options.max_labels.unwrap_or(DEFAULT_MAX_LABELS),
            is_ipv4_only: self.options.ipv4_only,
            bits_per_second: self.options.bandwidth.bits_per_second(),
            round_trip_milliseconds: self
                .options
                .round_trip
                .map_or(0, |time| time.as_millis().clamp(1, u32::MAX.into()) as u32),
            memory_bytes: self.memory_limit,
            needs_shards: !self.is_in_memory || hides_spilling,
            can_spill: self.can_spill,
            has_table: self.server_has_table == Some(true),
            has_ifma: Backend::current() == Backend::Avx512,
            security: self.options.security,
            post_quantum: self.options.post_quantum,
            terms: self.get_terms(),
        }
    }

    pub(crate) fn get_min_overlap(&self) -> usize {
        let holds_summed_values = self.list.has_values && self.operation.values == ValueUse::Summed;
        // The verdict of a policy is exact, so it would void the guarantee of this party's noise.
        let has_default = holds_summed_values && self.options.epsilon.is_none();
        self.options.min_overlap.unwrap_or(if has_default { DEFAULT_SUM_MIN_OVERLAP } else { 0 })
    }

    pub(crate) fn get_terms(&self) -> Terms {
        let (options, records) = (&self.options, &self.records);
        let mut terms = Terms {
            min_overlap: self.get_min_overlap() as u64,
            has_max_new: options.max_new.is_some().into(),
            min_peer_items: options.min_peer_items.unwrap_or(0) as u64,
            peer_item_limit: options.max_peer_items.map_or(0, |max| (max as u64).saturating_add(1)),
            max_value: options.max_value.unwrap_or(0),
            decimals: options.decimals.into(),
            any_key_count: records.any_kinds.len() as u64,
            extra_value_count: records.extra_value_count as u64,
            group_limit: records.group_count.map_or(0, |count| count as u64 + 1),
            ..Terms::default()
        };
        terms.set_epsilon(options.epsilon);
        terms
    }

    /// This party's release policies.
    pub(crate) fn list_policies(&self) -> Vec<PolicySetting> {
        let mut policies = self.get_terms().list_policies();
        for policy in policies.iter_mut().filter(|policy| policy.value.is_none()) {
            policy.value = self.options.max_new.map(|limit| limit.to_string());
        }
        policies
    }
}

impl DisclosureFacts {
    /// The overlap is this party's size less what it added, so padding hides the overlap too.
    pub fn describe_overlap(&self, overlap: &str) -> String {
        format!("{} how many {overlap}", if self.is_padded { "but not" } else { "and" })
    }
}

impl PartyParameters {
    /// The digests that the party puts into a membership test.
    pub fn get_key_count(&self) -> usize {
        self.item_count * self.terms.get_keys_per_item()
    }

    pub fn get_envelope_shape(&self, schema: Schema) -> EnvelopeShape {
        EnvelopeShape::new(schema, self.item_count, self.mean_item_bytes, self.is_ipv4_only)
    }

    /// The size of an envelope with one slot for each item.
    pub fn get_envelope_bytes(&self, schema: Schema) -> usize {
        self.get_envelope_shape(schema).get_total_bytes(self.item_count)
    }

    /// The most bytes that the items have, with their lengths.
    pub fn get_list_bytes(&self, schema: Schema) -> usize {
        self.get_envelope_shape(schema).get_unpacked_bytes(self.item_count)
    }

    /// The public bounds for each of `shard_count` shards.
    pub fn bound_for_shard(self, schema: Schema, shard_count: usize) -> Self {
        // Two parties and two stages, or their items and chunks, share half a part of the budget.
        let level = bounds::compute_union_bound_bits(8 * shard_count);
        let bound_load = |count| bounds::compute_load_bound(count, shard_count, level);
        let item_count = bound_load(self.item_count);
        let chunk_count = self.get_envelope_shape(schema).chunk_count;
        let mean_item_bytes = match schema.width() {
            Width::Variable { max, .. } if shard_count > 1 && chunk_count > 0 => {
                // Chernoff's bound holds for weights from 0 to 1: an item's chunks over the maximum.
                let sizes = encoding::get_cell_sizes(schema);
                let max_chunks = sizes.count_chunks(max);
                let shard_chunks = max_chunks * (bound_load(chunk_count.div_ceil(max_chunks)) + 1);
                (shard_chunks * sizes.chunk_len).div_ceil(item_count.max(1)).min(max)
            }
            _ => self.mean_item_bytes,
        };
        Self { item_count, mean_item_bytes, ..self }
    }
}

impl Parties {
    pub fn from_local(role: Role, local: PartyParameters, peer: PartyParameters) -> Self {
        match role {
            Role::Sender => Self { sender: local, receiver: peer },
            Role::Receiver => Self { sender: peer, receiver: local },
        }
    }

    pub fn map(self, mut change: impl FnMut(PartyParameters) -> PartyParameters) -> Self {
        Self { sender: change(self.sender), receiver: change(self.receiver) }
    }

    pub fn get_sizes(&self) -> Sizes {
        Sizes { sender: self.sender.get_key_count(), receiver: self.receiver.get_key_count() }
    }

    pub fn get_security(&self) -> Security {
        self.sender.security.max(self.receiver.security)
    }

    pub fn needs_post_quantum(&self) -> bool {
        self.sender.post_quantum || self.receiver.post_quantum
    }

    pub fn needs_overlap(&self) -> bool {
        self.sender.terms.needs_overlap() || self.receiver.terms.needs_overlap()
    }

    pub fn has_records(&self) -> bool {
        self.sender.terms.has_records() || self.receiver.terms.has_records()
    }

    pub fn get_epsilon(&self) -> Option<Epsilon> {
        [self.sender, self.receiver].iter().filter_map(|party| party.terms.get_epsilon()).min()
    }

    pub fn get_memory_limit(&self) -> u64 {
        self.sender.memory_bytes.min(self.receiver.memory_bytes)
    }

    pub fn needs_shards(&self) -> bool {
        self.sender.needs_shards || self.receiver.needs_shards
    }

    /// If neither party knows it, a link under 1 Gbit/s is taken to be a wide-area one.
    pub fn get_round_trip_seconds(&self) -> f64 {
        match self.sender.round_trip_milliseconds.max(self.receiver.round_trip_milliseconds) {
            0 if self.get_bytes_per_second() < 1e9 / 8.0 => 0.05,
            milliseconds => f64::from(milliseconds.max(1)) / 1e3,
        }
    }

    pub fn get_bytes_per_second(&self) -> f64 {
        self.sender.bits_per_second.min(self.receiver.bits_per_second) as f64 / 8.0
    }
}

impl Index<Role> for Parties {
    type Output = PartyParameters;

    fn index(&self, role: Role) -> &PartyParameters {
        match role {
            Role::Sender => &self.sender,
            Role::Receiver => &self.receiver,
        }
    }
}
