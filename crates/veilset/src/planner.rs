//! Selects the protocol and its parameters from public values only, so both parties select alike.
//!
//! The estimates use only IEEE 754's basic operations, which give the same bits everywhere.

use veilset_blocks::{OptimizationGoal, Security};

use crate::error::{MemoryShortage, ShardingObstacle};
use crate::hybrid::{HYBRID_COST, is_hybrid_cheap};
use crate::malicious;
use crate::prefixes::CoveringShape;
use crate::protocol::Protocol;
use crate::protocol::descriptor::{OutputKind, ShardingProfile};
use crate::protocol::pir_elgamal;
use crate::records::RecordShape;
use crate::spec::{JobSpec, Parties, PartyParameters};
use crate::types::{Cost, Role, Sizes};

/// A protocol, its parameters and its predicted cost.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The protocol.
    pub protocol: Protocol,
    /// What its building blocks minimise.
    pub goal: OptimizationGoal,
    /// The number of shards, if the run is sharded.
    pub shard_count: Option<usize>,
    /// The model against which the run is secure.
    pub security: Security,
    /// Whether the base OTs are hybrid, and nothing else rests on an elliptic curve.
    pub post_quantum: bool,
    /// The predicted cost.
    pub cost: Cost,
}

/// The range of a shard's mean item count.
const MAX_SHARD_ITEMS: usize = 1 << 20;
const MIN_SHARD_ITEMS: usize = 1 << 12;

/// The round trips that minimising bytes adds.
const EXTRA_ROUND_TRIPS: usize = 3;

/// `auto` adds malicious security unasked if the run then takes at most this many times as long.
const MAX_MALICIOUS_SLOWDOWN: f64 = 1.3;
/// Up to here a semi-honest run may use 64-bit OPRF values, even in shards. Doubling them exceeds
/// that slowdown.
const MAX_NARROW_SENDER_ITEMS: usize = 1 << 22;

/// The curve and lattice protocols were measured on `avx2` at 4.5 to 10 times their time with IFMA.
const SLOWDOWN_WITHOUT_IFMA: f64 = 6.5;
/// The other protocols take this much longer on such a processor.
const SYMMETRIC_SLOWDOWN: f64 = 2.5;

impl Plan {
    /// Whether the run is sharded.
    pub fn is_sharded(&self) -> bool {
        self.shard_count.is_some()
    }

    /// Why this plan cannot run within the parties' memory, if it cannot.
    pub(crate) fn find_shortage(
        &self,
        spec: &JobSpec,
        parties: &Parties,
    ) -> Option<MemoryShortage> {
        let limit_bytes = parties.get_memory_limit();
        let fits = self.cost.memory <= limit_bytes as f64
            && (self.is_sharded() || !parties.needs_shards());
        let obstacle = match (spec.is_covering(), self.protocol.can_shard()) {
            (true, _) => Some(ShardingObstacle::Covering),
            _ if parties.has_records() => Some(ShardingObstacle::Records),
            (_, false) => Some(ShardingObstacle::Protocol(self.protocol.name())),
            _ => None,
        };
        let required_bytes = self.cost.memory as u64;
        (!fits).then_some(MemoryShortage { required_bytes, limit_bytes, obstacle })
    }

    /// Adds the hybrid base OTs, if the protocol can use them and they are requested or cheap.
    fn select_base_ots(self, spec: &JobSpec, parties: &Parties) -> Self {
        // Against a malicious peer, no shard derives its base OTs from earlier ones.
        let batch_count = match (self.security, self.shard_count) {
            (Security::Malicious, Some(shard_count)) => shard_count * spec.operation.stage_count,
            _ => 1,
        };
        // A slower processor slows the base OTs too.
        let seconds = self.cost.seconds / get_slowdown(self.protocol, parties);
        let post_quantum = self.protocol.is_post_quantum()
            && (parties.needs_post_quantum()
                || is_hybrid_cheap(Cost { seconds, ..self.cost }, batch_count));
        let cost = self.cost + HYBRID_COST * (usize::from(post_quantum) * batch_count);
        Self { post_quantum, cost, ..self }
    }

    fn get_choices(&self) -> (Protocol, OptimizationGoal, Option<usize>, Security) {
        (self.protocol, self.goal, self.shard_count, self.security)
    }
}

impl JobSpec {
    /// The plan of a run against `peer_item_count` items, with a peer that has similar options.
    pub fn plan(&self, peer_item_count: usize) -> Plan {
        select_plan(self, &self.predict_parties(peer_item_count))
    }

    pub(crate) fn predict_parties(&self, peer_item_count: usize) -> Parties {
        let local = self.get_parameters();
        let peer = PartyParameters { item_count: peer_item_count, needs_shards: false, ..local };
        let by_size =
            if local.item_count >= peer_item_count { Role::Receiver } else { Role::Sender };
        let parties = Parties::from_local(self.get_fixed_role().unwrap_or(by_size), local, peer);
        let memory_bytes =
            limit_memory(self.memory_limit, find_resource_demand(self, &parties).memory_bytes);
        parties.map(|party| PartyParameters { memory_bytes, ..party })
    }
}

/// Rounds down to three significant bits.
pub(crate) fn round_memory(bytes: u64) -> u64 {
    let shift = bytes.checked_ilog2().unwrap_or(0).saturating_sub(2);
    bytes >> shift << shift
}

/// What a party with `limit` discloses when the best plan would use `demand`.
pub(crate) fn limit_memory(limit: u64, demand: u64) -> u64 {
    if limit >= demand { demand } else { round_memory(limit) }
}

fn select_for_each_processor(spec: &JobSpec, parties: &Parties) -> [Plan; 2] {
    [false, true].map(|has_ifma| {
        select_plan(spec, &parties.map(|party| PartyParameters { has_ifma, ..party }))
    })
}

/// What a plan needs to know of the two machines.
pub(crate) struct ResourceDemand {
    /// The memory beyond which more would not change the plan.
    pub memory_bytes: u64,
    /// Whether the processors could change the plan.
    pub depends_on_processors: bool,
}

pub(crate) fn find_resource_demand(spec: &JobSpec, parties: &Parties) -> ResourceDemand {
    let do_plans_differ = |[first, second]: [Plan; 2]| first.get_choices() != second.get_choices();
    let unlimited = parties.map(|party| PartyParameters { memory_bytes: u64::MAX, ..party });
    let plans = select_for_each_processor(spec, &unlimited);
    let memory_bytes = plans[0].cost.memory.max(plans[1].cost.memory).ceil() as u64;
    let is_limited = memory_bytes > parties.get_memory_limit();
    let depends_on_processors = do_plans_differ(plans)
        || is_limited && do_plans_differ(select_for_each_processor(spec, parties));
    ResourceDemand { memory_bytes, depends_on_processors }
}

pub(crate) fn select_plan(spec: &JobSpec, parties: &Parties) -> Plan {
    let plan = select_fastest_plan(spec, parties);
    if spec.options.protocol.is_some()
        || parties.sender.item_count <= MAX_NARROW_SENDER_ITEMS
        || malicious::find_run_obstacle(spec, parties).is_some()
    {
        return plan;
    }
    let security = Security::Malicious;
    let stronger =
        select_fastest_plan(spec, &parties.map(|party| PartyParameters { security, ..party }));
    let is_affordable = stronger.find_shortage(spec, parties).is_none()
        && (stronger.post_quantum || !plan.post_quantum)
        && estimate_seconds(&stronger, parties)
            <= MAX_MALICIOUS_SLOWDOWN * estimate_seconds(&plan, parties);
    if is_affordable { stronger } else { plan }
}

fn select_fastest_plan(spec: &JobSpec, parties: &Parties) -> Plan {
    let (limit, needs_shards) = (parties.get_memory_limit() as f64, parties.needs_shards());
    let protocols = Protocol::all().filter(|protocol| match spec.options.protocol {
        Some(named) => *protocol == named,
        None => {
            protocol.is_all_or_nothing()
                && (protocol.is_post_quantum() || !parties.needs_post_quantum())
                && (protocol.resists_malicious_peer()
                    || parties.get_security() == Security::SemiHonest)
                && (spec.operation.supports_protocol)(protocol.output_kind())
                && (protocol.can_cover() || !(spec.is_covering() || parties.has_records()))
                && !(parties.needs_overlap()
                    && matches!(protocol.output_kind(), OutputKind::Intersection(_)))
        }
    });
    let candidates = protocols.flat_map(|protocol| {
        let balanced = protocol
            .get_pipeline_profile()
            .filter(|profile| parties.sender.item_count > 2 * profile.batch_item_count)
            .map(|_| OptimizationGoal::Balanced);
        let goals = [OptimizationGoal::Time, OptimizationGoal::Bytes].into_iter().chain(balanced);
        goals.map(move |goal| (protocol, goal))
    });
    let plans = candidates.map(|(protocol, goal)| {
        let cost = estimate_run_cost(spec, protocol, goal, parties);
        let unsharded = Plan {
            protocol,
            goal,
            shard_count: None,
            security: parties.get_security(),
            post_quantum: false,
            cost,
        };
        let fits = !needs_shards && cost.memory <= limit;
        match protocol
            .get_sharding_profile()
            .filter(|_| !spec.is_covering() && !parties.has_records())
        {
            Some(profile) if !fits || parties.sender.item_count > profile.max_unsharded_items => {
                select_shard_count(spec, unsharded, profile, parties)
            }
            _ => unsharded,
        }
    });
    let get_rank = |plan: &Plan| {
        let is_too_large = plan.cost.memory > limit;
        let score = if is_too_large { plan.cost.memory } else { estimate_seconds(plan, parties) };
        (needs_shards && !plan.is_sharded(), is_too_large, score)
    };
    plans
        .min_by(|left, right| get_rank(left).partial_cmp(&get_rank(right)).expect("no cost is NaN"))
        .expect("a validated job has a protocol")
        .select_base_ots(spec, parties)
}

/// The duration of a run, the link included.
pub(crate) fn estimate_seconds(plan: &Plan, parties: &Parties) -> f64 {
    let is_lean = plan.goal != OptimizationGoal::Time;
    let round_trips = (plan.protocol.round_trips()
        + plan.protocol.get_overhead(plan.security).round_trips
        + usize::from(is_lean) * EXTRA_ROUND_TRIPS)
        * plan.shard_count.unwrap_or(1);
    plan.cost.seconds + plan.cost.bytes / parties.get_bytes_per_second() - plan.cost.overlap_seconds
        + round_trips as f64 * parties.get_round_trip_seconds()
}

/// The seconds that a membership test of this `cost` saves by pipelining. With many batches, it
/// takes as long as the slowest of its computation and the two directions of the link.
fn estimate_overlap(
    protocol: Protocol,
    goal: OptimizationGoal,
    sizes: Sizes,
    cost: Cost,
    bytes_per_second: f64,
) -> f64 {
    let Some(profile) = protocol.get_pipeline_profile() else { return 0.0 };
    let sender_item_bytes = protocol.estimate_cost(Sizes { receiver: 0, ..sizes }, goal).bytes;
    let sent_seconds = sender_item_bytes * profile.sender_shares[goal as usize] / bytes_per_second;
    let link_seconds = cost.bytes / bytes_per_second;
    let slowest = cost.seconds.max(sent_seconds).max(link_seconds - sent_seconds);
    let batch_count = sizes.sender.div_ceil(profile.batch_item_count).max(1) as f64;
    (cost.seconds + link_seconds - slowest) * (1.0 - 1.0 / batch_count)
}

/// The plan with the fewest shards that fit, or else with the most that are useful.
fn select_shard_count(
    spec: &JobSpec,
    unsharded: Plan,
    profile: ShardingProfile,
    parties: &Parties,
) -> Plan {
    let (Parties { sender, receiver }, schema) = (parties, spec.schema);
    let (limit, max_items) =
        (parties.get_memory_limit() as f64, sender.item_count.max(receiver.item_count));
    // A party that cannot spill holds every shard's items and results.
    let resident_bytes = match sender.can_spill && receiver.can_spill {
        true => 0.0,
        false => 3.0 * (sender.get_list_bytes(schema) + receiver.get_list_bytes(schema)) as f64,
    };
    let mut shard_count = max_items.div_ceil(MAX_SHARD_ITEMS).max(1);
    loop {
        let shard = parties.map(|party| party.bound_for_shard(schema, shard_count));
        let mut shard_cost = estimate_run_cost(spec, unsharded.protocol, unsharded.goal, &shard);
        if unsharded.security == Security::SemiHonest {
            let added = profile.per_sender_item * shard.sender.item_count
                + profile.per_receiver_item * shard.receiver.item_count;
            let seconds = added.seconds * get_slowdown(unsharded.protocol, parties);
            shard_cost = shard_cost + Cost { seconds, ..added };
        }
        // A third of the memory is left for what is not yet spilled, and for reading and writing.
        let memory = shard_cost.memory + resident_bytes.max(shard_cost.memory / 2.0);
        if memory <= limit || resident_bytes > limit || max_items / shard_count <= MIN_SHARD_ITEMS {
            let cost = Cost { memory, ..shard_cost * shard_count };
            return Plan { shard_count: Some(shard_count), cost, ..unsharded };
        }
        shard_count += shard_count / 8 + 1;
    }
}

/// How much longer `protocol` computes on these processors than its cost model says.
fn get_slowdown(protocol: Protocol, parties: &Parties) -> f64 {
    match (parties.sender.has_ifma && parties.receiver.has_ifma, protocol.needs_ifma()) {
        (true, _) => 1.0,
        (false, true) => SLOWDOWN_WITHOUT_IFMA,
        (false, false) => SYMMETRIC_SLOWDOWN,
    }
}

fn estimate_run_cost(
    spec: &JobSpec,
    protocol: Protocol,
    goal: OptimizationGoal,
    parties: &Parties,
) -> Cost {
    let Parties { sender, receiver } = parties;
    let slowdown = get_slowdown(protocol, parties);
    let estimate_test_cost = |sizes| {
        let cost = match receiver.has_table && protocol.has_table() {
            true => pir_elgamal::estimate_serving_cost(sizes),
            false => protocol.estimate_cost(sizes, goal),
        };
        let cost = cost + protocol.get_overhead(parties.get_security()).estimate_cost(sizes);
        let cost = Cost { seconds: cost.seconds * slowdown, ..cost };
        let overlap_seconds =
            estimate_overlap(protocol, goal, sizes, cost, parties.get_bytes_per_second());
        Cost { overlap_seconds, ..cost }
    };
    let test_cost = match CoveringShape::new(spec, parties) {
        Some(shape) => estimate_test_cost(shape.get_test_sizes()) + shape.estimate_cost(),
        None => estimate_test_cost(parties.get_sizes()),
    };
    let larger = if sender.item_count > receiver.item_count { sender } else { receiver };
    let list_cost = Cost::new(0.0, 0.0, larger.get_list_bytes(spec.schema) as f64);
    let column_count = 1 + sender.terms.extra_value_count as usize;
    let record_cost =
        RecordShape::new(sender).map_or_default(|shape| shape.estimate_cost(column_count));
    let has_own_count = parties.needs_overlap() && !spec.operation.supports_noise;
    let policy_cost = Cost::from_transfer(4) * (usize::from(has_own_count) * sender.item_count);
    let one_direction = test_cost + record_cost + policy_cost;
    let direction_count =
        if spec.operation.tests_recipient && spec.get_fixed_role().is_none() { 2 } else { 1 };
    Cost { memory: one_direction.memory, ..one_direction * direction_count }
        + (spec.operation.estimate_cost)(spec, parties)
        + list_cost
}
