//! `bitshuffle`: circuit PSI whose shared bits, and nothing wider, go through a permutation.
//!
//! The sender cuckoo-hashes its items. The receiver draws a target for each bin and programs an
//! OPPRF, which gives the sender that target exactly for a member. An equality test leaves shares
//! of each bin's membership, and a Waksman network shuffles them.
//!
//! Batches of buckets pass through these steps in a pipeline. The sender leads it, and so is the
//! sender of every OT in it.

use veilset_blocks::equality::{self, EqualityTest, InputMode};
use veilset_blocks::hashing::{CuckooTable, TableLayout, build_simple_table};
use veilset_blocks::opprf::{self, Opprf};
use veilset_blocks::ot::OtRole;
use veilset_blocks::permute::bits::{Helper, Programmer};
use veilset_blocks::permute::{self, WaksmanNetwork};
use veilset_blocks::pipeline::{run_pipeline, select_batch_goal};
use veilset_blocks::{Buffer, OptimizationGoal, Party, Result, Word};

use super::binned;
use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, PipelineProfile,
    ProtocolDescriptor, ShardingProfile, SlotOrder,
};
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "bitshuffle",
    source: "circuit PSI with a permutation of single bits",
    output_kind: OutputKind::SharedBits(MembershipProtocol { run_sender, run_receiver }),
    estimate_cost,
    round_trips: 12,
    capabilities: &[
        Capability::Pipelined(PipelineProfile {
            batch_item_count: opprf::MAX_MEAN_BATCH_LOAD,
            sender_shares: [0.9, 0.74, 0.8],
        }),
        Capability::PostQuantum,
        Capability::Shards(ShardingProfile {
            max_unsharded_items: 3 << 19,
            per_sender_item: Cost::new(80.0, 22.0, 0.0),
            per_receiver_item: Cost::new(30.0, 4.5, 0.0),
        }),
    ],
};

/// The parts of the failure budget that false positives take, of eight. The tables' three failure
/// events take a part divided by [`TABLE_BUDGET_DIVISOR`] each.
const FALSE_POSITIVE_PARTS: usize = 5;
const TABLE_BUDGET_DIVISOR: usize = 16;

pub(super) fn create_layout(party: &mut Party, sizes: Sizes) -> TableLayout {
    TableLayout::with_budget_divisor(party, sizes.sender, sizes.receiver, TABLE_BUDGET_DIVISOR)
}

/// The public parameters of a run.
struct Parameters {
    layout: TableLayout,
    comparison_bits: usize,
    /// The network of each bucket, if the slots are shuffled.
    network: Option<WaksmanNetwork>,
}

impl Parameters {
    fn new(party: &mut Party, input: &MembershipInput) -> Self {
        let layout = create_layout(party, input.sizes);
        Self {
            comparison_bits: equality::compute_comparison_bits(
                (layout.total_bin_count() * party.run_count).div_ceil(FALSE_POSITIVE_PARTS),
            ),
            network: (input.order == SlotOrder::Shuffled)
                .then(|| WaksmanNetwork::new(layout.bins_per_bucket)),
            layout,
        }
    }

    /// Does what must precede the pipeline. `role` is this party's in the pipeline's OTs.
    fn prepare_batches(
        &self,
        party: &mut Party,
        role: OtRole,
    ) -> Result<Vec<(Opprf<'_>, OptimizationGoal)>> {
        party.channel.start_phase("correlations");
        let vole_role = if role == OtRole::Sender { OtRole::Receiver } else { OtRole::Sender };
        let batches = Opprf::prepare_batches(party, vole_role, &self.layout)?;
        let goals = (0..).map(|index| select_batch_goal(party.goal, index));
        let batches = Vec::from_iter(batches.into_iter().zip(goals));
        for (opprf, goal) in &batches {
            EqualityTest::announce(
                party,
                *goal,
                role,
                opprf.get_bins().len(),
                self.comparison_bits,
            );
        }
        if let Some(network) = self.network {
            permute::bits::announce(party, role, network, self.layout.bucket_count);
        }
        Ok(batches)
    }

    /// Returns the number of slots and their shares, from each batch's shares of its bins.
    fn join_batches(&self, batches: Vec<Buffer<u64>>) -> (usize, Buffer<u64>) {
        let layout = &self.layout;
        let mut shares = Buffer::zeroed(layout.total_bin_count() / 64);
        let words = batches.iter().flat_map(|batch| batch.iter());
        shares.iter_mut().zip(words).for_each(|(share, &word)| *share = word);
        match self.network {
            None => (layout.total_bin_count(), shares),
            Some(_) => (
                layout.bucket_count * layout.max_cuckoo_load,
                binned::take_first_outputs(layout, &shares),
            ),
        }
    }
}

pub(super) fn run_sender(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let parameters = Parameters::new(party, input);
    let layout = &parameters.layout;
    let table = CuckooTable::new(layout, input.digests, &mut party.rng)?;
    let sources = parameters
        .network
        .map(|_| binned::shuffle_bins(layout, &table.item_indices, &mut party.rng));
    let run_batches =
        if parameters.comparison_bits <= 64 { query_batches::<u64> } else { query_batches::<u128> };
    let batches = run_batches(party, &parameters, &table, sources.as_deref().unwrap_or_default())?;
    let (slot_count, shares) = parameters.join_batches(batches);
    let item_indices = match sources {
        Some(sources) => binned::gather_slot_items(layout, &table.item_indices, &sources),
        None => table.item_indices,
    };
    Ok(MembershipBits { slot_count, shares, item_indices })
}

pub(super) fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let parameters = Parameters::new(party, input);
    let run_batches = if parameters.comparison_bits <= 64 {
        program_batches::<u64>
    } else {
        program_batches::<u128>
    };
    let (slot_count, shares) = parameters.join_batches(run_batches(party, &parameters, input)?);
    Ok(MembershipBits::from_receiver_shares(slot_count, shares))
}

fn query_batches<W: Word>(
    party: &mut Party,
    parameters: &Parameters,
    table: &CuckooTable,
    sources: &[u32],
) -> Result<Vec<Buffer<u64>>> {
    let (role, width) = (OtRole::Sender, parameters.comparison_bits);
    let batches = parameters.prepare_batches(party, role)?;
    run_pipeline(party, batches, async |stage, (opprf, goal)| {
        let bins = opprf.get_bins();
        stage.start_phase("correlations");
        let equality = EqualityTest::prepare_for(stage, goal, role, bins.len(), width)?;
        let programmer = parameters.network.map(|network| {
            stage.start_phase("permute");
            Programmer::prepare(stage, role, network, &sources[bins])
        });
        let programmer = programmer.transpose()?;

        stage.start_phase("opprf");
        let query = opprf.start_query::<W>(stage, table, width)?;
        stage.advance().await;
        let values = query.receive_values(stage)?;

        stage.start_phase("equality");
        let mut shares = equality.compare_in_stages(stage, values, InputMode::Random).await?;
        if let Some(programmer) = programmer {
            stage.start_phase("permute");
            stage.advance().await;
            programmer.permute_shares(stage, &mut shares)?;
        }
        Ok(shares)
    })
}

fn program_batches<W: Word>(
    party: &mut Party,
    parameters: &Parameters,
    input: &MembershipInput,
) -> Result<Vec<Buffer<u64>>> {
    let (role, width) = (OtRole::Receiver, parameters.comparison_bits);
    let table = build_simple_table(&parameters.layout, input.digests)?;
    let batches = parameters.prepare_batches(party, role)?;
    run_pipeline(party, batches, async |stage, (opprf, goal)| {
        stage.start_phase("correlations");
        let equality = EqualityTest::prepare_for(stage, goal, role, opprf.get_bins().len(), width)?;
        let helper = parameters.network.map(|network| {
            stage.start_phase("permute");
            Helper::prepare(stage, role, network, opprf.buckets.len())
        });
        let helper = helper.transpose()?;

        stage.start_phase("opprf");
        let targets = equality.derive_random_inputs::<W>(&mut stage.rng);
        opprf.program(stage, &table, &targets, width)?;

        stage.start_phase("equality");
        stage.advance().await;
        let mut shares = equality.compare_in_stages(stage, targets, InputMode::Random).await?;
        if let Some(helper) = helper {
            stage.start_phase("permute");
            helper.permute_shares(stage, &mut shares)?;
        }
        Ok(shares)
    })
}

fn estimate_cost(sizes: Sizes, goal: OptimizationGoal) -> Cost {
    // The silent generators' start is paid in full only by larger senders.
    let start = Cost::new(1500.0, 150.0, 1250.0) * sizes.sender.min(20_000);
    // Few buckets make large stores, and each thread has one in memory.
    let stores = Cost::new(0.0, 0.0, 170.0) * (sizes.receiver / (sizes.sender >> 16).max(1));
    let per_sender_item = match goal {
        OptimizationGoal::Time => Cost::new(500.0, 76.5, 160.0),
        OptimizationGoal::Bytes => Cost::new(1820.0, 50.0, 240.0),
        OptimizationGoal::Balanced => Cost::new(1390.0, 60.0, 240.0),
    };
    start
        + stores
        + Cost::from_linear_model(
            sizes,
            Cost::new(8e6, 1e5, 1.8e7),
            per_sender_item,
            Cost::new(70.0, 30.5, 40.0),
        )
}
