//! The parties' sizes and limits, and the plan and the seed that follow from them.

use bytemuck::{Pod, Zeroable};
use veilset_blocks::coin_toss::CoinToss;
use veilset_blocks::{Prg, Security};
use veilset_channel::Channel;
use veilset_lists::Width;

use crate::error::{Mismatch, PeerViolation, PolicyViolation, Result};
use crate::malicious;
use crate::planner::{self, Plan};
use crate::prefixes::CoveringShape;
use crate::protocol::descriptor::TableSeed;
use crate::spec::{JobSpec, MAX_LABELS, Parties, PartyParameters, ValueUse};
use crate::terms::Terms;
use crate::types::{MAX_ITEMS, Role};

/// The most memory that a party announces before it knows the plan. Most plans need less.
pub const INITIAL_MEMORY_CAP: u64 = 1 << 30;

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Flags: u32 {
        const HAS_VALUES = 1;
        const NEEDS_SHARDS = 2;
        const CAN_SPILL = 4;
        const IS_DIALER = 8;
        const HAS_TABLE = 16;
        const HAS_IFMA = 32;
        const IS_IPV4_ONLY = 1 << 8;
        const IS_MALICIOUS_SECURE = 1 << 16;
        const IS_POST_QUANTUM = 1 << 17;
    }
}

/// The second message: a party's [`PartyParameters`], and its contribution to the seed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ParametersMessage {
    item_count: u64,
    mean_item_bytes: u64,
    max_labels: u64,
    bits_per_second: u64,
    memory_bytes: u64,
    flags: u32,
    round_trip_milliseconds: u32,
    nonce: [u8; 32],
    /// Left out of the message if they are all zero.
    terms: Terms,
}

/// A third message, sent only if the plan depends on more than the second one says.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ResourcesMessage {
    memory_bytes: u64,
    has_ifma: u64,
}

/// The last message.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ConfirmationMessage {
    plan_digest: [u8; 32],
    lacks_disk_space: u8,
}

impl ParametersMessage {
    /// Leaves out the processor, and rounds and caps the memory limit.
    pub fn new(spec: &JobSpec, parameters: PartyParameters, is_dialer: bool) -> Result<Self> {
        let mut flags = Flags::empty();
        flags.set(Flags::HAS_VALUES, spec.list.has_values);
        flags.set(Flags::NEEDS_SHARDS, parameters.needs_shards);
        flags.set(Flags::CAN_SPILL, parameters.can_spill);
        flags.set(Flags::IS_DIALER, is_dialer);
        flags.set(Flags::IS_IPV4_ONLY, parameters.is_ipv4_only);
        flags.set(Flags::HAS_TABLE, parameters.has_table);
        flags.set(Flags::IS_MALICIOUS_SECURE, parameters.security == Security::Malicious);
        flags.set(Flags::IS_POST_QUANTUM, parameters.post_quantum);
        Ok(Self {
            item_count: parameters.item_count as u64,
            mean_item_bytes: parameters.mean_item_bytes as u64,
            max_labels: parameters.max_labels as u64,
            bits_per_second: parameters.bits_per_second,
            memory_bytes: planner::round_memory(parameters.memory_bytes).min(INITIAL_MEMORY_CAP),
            flags: flags.bits(),
            round_trip_milliseconds: parameters.round_trip_milliseconds,
            nonce: Prg::from_os()?.random_value(),
            terms: parameters.terms,
        })
    }

    pub fn as_bytes(&self) -> &[u8] {
        let omitted_bytes = if self.terms == Terms::default() { size_of::<Terms>() } else { 0 };
        &bytemuck::bytes_of(self)[..size_of::<Self>() - omitted_bytes]
    }

    pub fn receive(channel: &mut Channel) -> Result<Self> {
        let (bytes, mut message) = (channel.recv_at_most(size_of::<Self>())?, Self::zeroed());
        bytemuck::bytes_of_mut(&mut message)[..bytes.len()].copy_from_slice(&bytes);
        if message.as_bytes() != bytes {
            return Err(PeerViolation::InvalidTerms.into());
        }
        Ok(message)
    }

    fn has_flag(&self, flag: Flags) -> bool {
        Flags::from_bits_retain(self.flags).contains(flag)
    }

    fn apply_resources(&mut self, resources: ResourcesMessage) {
        self.memory_bytes = resources.memory_bytes;
        self.flags |= if resources.has_ifma != 0 { Flags::HAS_IFMA.bits() } else { 0 };
    }

    fn parse_parameters(&self, spec: &JobSpec) -> Result<PartyParameters, PeerViolation> {
        let check_range = |quantity, value: u64, min, max| {
            let in_range = usize::try_from(value).ok().filter(|value| (min..=max).contains(value));
            in_range.ok_or(PeerViolation::ParameterOutOfRange { quantity, value, min, max })
        };
        let (min_bytes, max_bytes) = match spec.schema.width() {
            Width::Fixed(width) => (width, width),
            Width::Variable { max, .. } => (1, max),
        };
        self.terms
            .validate(self.has_flag(Flags::HAS_VALUES), !spec.records.any_kinds.is_empty())?;
        Ok(PartyParameters {
            terms: self.terms,
            item_count: check_range("items", self.item_count, 0, MAX_ITEMS)?,
            mean_item_bytes: check_range(
                "bytes an item",
                self.mean_item_bytes,
                min_bytes,
                max_bytes,
            )?,
            max_labels: check_range("labels a domain", self.max_labels, 2, MAX_LABELS)?,
            is_ipv4_only: self.has_flag(Flags::IS_IPV4_ONLY),
            bits_per_second: self.bits_per_second.max(1),
            round_trip_milliseconds: self.round_trip_milliseconds,
            memory_bytes: self.memory_bytes,
            needs_shards: self.has_flag(Flags::NEEDS_SHARDS),
            can_spill: self.has_flag(Flags::CAN_SPILL),
            has_table: self.has_flag(Flags::HAS_TABLE),
            has_ifma: self.has_flag(Flags::HAS_IFMA),
            security: match self.has_flag(Flags::IS_MALICIOUS_SECURE) {
                true => Security::Malicious,
                false => Security::SemiHonest,
            },
            post_quantum: self.has_flag(Flags::IS_POST_QUANTUM),
        })
    }
}

/// What both parties know when the protocol starts.
#[derive(Clone, Copy)]
pub struct SessionParameters {
    pub role: Role,
    /// Whether this party requests the shards. The dialer does, since it can open connections.
    pub is_leader: bool,
    pub parties: Parties,
    pub plan: Plan,
    /// Depends on a nonce from each party. Every public seed of the run derives from it.
    pub seed: [u8; 32],
    /// This party's message and the peer's, from which the roles and the plan follow.
    pub messages: [ParametersMessage; 2],
    /// In a run with a server, the item count to which the sender has padded.
    pub batch_size: Option<usize>,
    /// In a run that reads a server's prepared table, that table's seed.
    pub table_seed: Option<TableSeed>,
}

impl SessionParameters {
    pub fn new(spec: &JobSpec, messages: [ParametersMessage; 2]) -> Result<Self> {
        let [local, peer] = messages;
        if local.nonce == peer.nonce {
            return Err(PeerViolation::ReflectedMessage.into());
        }
        // Where either party could send, the one with fewer items does, which is cheaper.
        let is_smaller = (local.item_count, local.nonce) < (peer.item_count, peer.nonce);
        let is_sender = is_smaller && !peer.has_flag(Flags::HAS_VALUES);
        let role =
            spec.get_fixed_role().unwrap_or(if is_sender { Role::Sender } else { Role::Receiver });
        let parties =
            Parties::from_local(role, local.parse_parameters(spec)?, peer.parse_parameters(spec)?);
        if parties.get_security() == Security::Malicious
            && let Some(reason) = malicious::find_run_obstacle(spec, &parties)
        {
            return Err(Mismatch::MaliciousSecurity { reason }.into());
        }
        let [is_dialer, is_peer_dialer] =
            messages.map(|message| message.has_flag(Flags::IS_DIALER));
        let by_role = if role == Role::Sender { [local, peer] } else { [peer, local] };
        Ok(Self {
            role,
            is_leader: if is_dialer == is_peer_dialer { role == Role::Receiver } else { is_dialer },
            parties,
            plan: planner::select_plan(spec, &parties),
            seed: blake3::derive_key(
                "veilset v1 run seed",
                &[by_role[0].as_bytes(), by_role[1].as_bytes()].concat(),
            ),
            messages,
            batch_size: None,
            table_seed: None,
        })
    }

    pub fn local(&self) -> PartyParameters {
        self.parties[self.role]
    }

    pub fn peer(&self) -> PartyParameters {
        self.parties[!self.role]
    }

    pub fn uses_table(&self) -> bool {
        self.parties.receiver.has_table && self.plan.protocol.has_table()
    }

    /// The parameters of one shard, or of the whole run if it is not sharded.
    pub fn get_shard_parties(&self, spec: &JobSpec) -> Parties {
        let Some(shard_count) = self.plan.shard_count else { return self.parties };
        self.parties.map(|party| party.bound_for_shard(spec.schema, shard_count))
    }

    /// Checks that the peer derived the same plan, and tells it the outcome of `disk_check`.
    /// Against a malicious peer, it then replaces the seed.
    pub fn confirm_plan(
        &mut self,
        channel: &mut Channel,
        spec: &JobSpec,
        disk_check: Result<()>,
    ) -> Result<()> {
        let plan_digest = self.hash_plan(spec);
        let lacks_disk_space = disk_check.is_err().into();
        channel.send_value(&ConfirmationMessage { plan_digest, lacks_disk_space })?;
        let peer = channel.recv_value::<ConfirmationMessage>();
        disk_check?;
        match peer? {
            peer if peer.plan_digest != plan_digest => return Err(Mismatch::Plan.into()),
            peer if peer.lacks_disk_space != 0 => return Err(Mismatch::PeerDiskSpace.into()),
            _ => {}
        }
        // The second mover could search for a seed through any field of the earlier messages.
        if self.plan.security == Security::Malicious {
            self.seed = CoinToss::commit(channel, self.seed)?.reveal_seed(channel)?;
        }
        Ok(())
    }

    /// Both parties have all that these checks need, so both stop without another message.
    fn check_terms(&self, spec: &JobSpec) -> Result<()> {
        for (owner, other, is_local) in
            [(self.local(), self.peer(), true), (self.peer(), self.local(), false)]
        {
            let item_count = other.item_count;
            if let Some(max_peer_items) = owner.terms.peer_item_limit.checked_sub(1)
                && item_count as u64 > max_peer_items
            {
                return Err(
                    PolicyViolation::TooManyItems { item_count, max_peer_items, is_local }.into()
                );
            }
        }
        // A correct peer rejects this option before it connects.
        if self.parties.needs_post_quantum() && !self.plan.post_quantum {
            return Err(PeerViolation::InvalidTerms.into());
        }
        let (has_noise, terms) = (self.parties.get_epsilon().is_some(), self.parties.sender.terms);
        if has_noise && terms.get_group_count().is_some() {
            return Err(Mismatch::NoiseWithGroups.into());
        }
        if spec.operation.values == ValueUse::Summed && has_noise != (terms.max_value > 0) {
            return Err(Mismatch::NoiseWithoutBound.into());
        }
        Ok(())
    }

    fn hash_plan(&self, spec: &JobSpec) -> [u8; 32] {
        let parties = self.get_shard_parties(spec);
        let test_sizes = CoveringShape::new(spec, &parties)
            .map_or(parties.get_sizes(), CoveringShape::get_test_sizes);
        let numbers = [
            self.plan.goal as usize,
            self.plan.security as usize,
            self.plan.post_quantum.into(),
            self.plan.shard_count.unwrap_or(0),
            test_sizes.sender,
            test_sizes.receiver,
            parties.sender.mean_item_bytes,
            parties.receiver.mean_item_bytes,
        ];
        let mut hasher = blake3::Hasher::new_derive_key("veilset v2 plan digest");
        hasher.update(&self.seed).update(&self.table_seed.unwrap_or_default());
        hasher.update(numbers.map(|number| (number as u64).to_le_bytes()).as_flattened());
        hasher.update(self.plan.protocol.name().as_bytes()).finalize().into()
    }
}

/// Completes `messages` with as much of each party's memory limit and processor as the plan
/// depends on, and derives the session from them.
pub fn agree_on_resources(
    channel: &mut Channel,
    spec: &JobSpec,
    mut messages: [ParametersMessage; 2],
) -> Result<SessionParameters> {
    let mut session = SessionParameters::new(spec, messages)?;
    session.check_terms(spec)?;
    let demand = planner::find_resource_demand(spec, &session.parties);
    if demand.depends_on_processors || demand.memory_bytes > session.parties.get_memory_limit() {
        let local = ResourcesMessage {
            memory_bytes: planner::limit_memory(spec.memory_limit, demand.memory_bytes),
            has_ifma: (demand.depends_on_processors && spec.get_parameters().has_ifma).into(),
        };
        channel.send_value(&local)?;
        messages[0].apply_resources(local);
        messages[1].apply_resources(channel.recv_value()?);
        session = SessionParameters::new(spec, messages)?;
    }
    let Some(shortage) = session.plan.find_shortage(spec, &session.parties) else {
        return Ok(session);
    };
    let (local, peer) = (session.local(), session.peer());
    let is_local = local.memory_bytes <= peer.memory_bytes;
    let (local_items, peer_items) = (local.item_count, peer.item_count);
    Err(Mismatch::Memory { local_items, peer_items, is_local, shortage }.into())
}
