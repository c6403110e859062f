//! Count and sum: additive shares of each slot's bit times its weight, of which only the totals
//! are opened.

use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::weighted_sum::{self, BlockSums, SumShape};
use veilset_blocks::{Block, Buffer, Prg, Word, bits, noise};
use veilset_lists::ItemSet;

use super::interface::{Released, SetOperation, ShardAccess};
use super::pad_tags::{self, PadTags};
use super::transfer::{self, Selection};
use super::{group_sums, release};
use crate::checkpoint::define_state;
use crate::context::{ExecutionContext, ReleaseOutcome, RunParameters};
use crate::error::{PeerViolation, Result};
use crate::input::LocalInput;
use crate::output::{GroupTotals, OperationOutput, Totals};
use crate::protocol::descriptor::{MembershipBits, OutputKind, PadProtocol, Revealed, SlotOrder};
use crate::records::RecordShape;
use crate::spec::{OperationDescriptor, PartyParameters, ValueUse};
use crate::terms::Epsilon;
use crate::types::{Cost, Recipient, Role};
use crate::{covering, policy};

/// A count is a sum without values.
pub struct SumOperation(pub &'static OperationDescriptor);

pub static COUNT_DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: "count",
    is_mutual: false,
    selects_rows: false,
    adds_peer_items: false,
    supports_covering: true,
    has_ordered_release: true,
    tests_recipient: false,
    supports_noise: true,
    values: ValueUse::Never,
    stage_count: 1,
    supports_protocol: |kind| !matches!(kind, OutputKind::Intersection(_)),
    get_item_encoding: |_| None,
    estimate_cost: |_, parties| Cost::from_transfer(4) * parties.sender.item_count,
    estimate_stored_bytes: |_, _| 0,
    describe_disclosure: |facts| match facts.is_covering {
        true => "how many of this side's entries its list covers, but not which".to_owned(),
        false => "how many items are shared, but not which".to_owned(),
    },
};

pub static SUM_DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: "sum",
    values: ValueUse::Summed,
    supports_protocol: OutputKind::has_bits,
    estimate_cost: |_, parties| {
        let extra_bytes = 11 * parties.sender.terms.extra_value_count as usize;
        Cost::from_transfer(15 + extra_bytes) * parties.sender.item_count
    },
    describe_disclosure: |facts| {
        let sum = match facts.role {
            Role::Sender => "this side's values over them, but not which",
            // The peer knows each value, and few subsets may have that sum.
            Role::Receiver => "its values over them, from which it may tell which",
        };
        let groups = match (facts.group_count, facts.role) {
            (None, _) => "",
            (Some(_), Role::Sender) => "for each group that passes the policies, its label, ",
            (Some(_), Role::Receiver) => "for each group that passes the policies, ",
        };
        format!("{groups}how many items match and the sum of {sum}")
    },
    ..COUNT_DESCRIPTOR
};

define_state! {
    pub struct SumState {
        /// With bits: this party's share of each column's total, group by group.
        shares: Buffer<Block>,
        /// With pads in place of bits, at the receiver.
        tags: PadTags,
    }
}

/// The public layout of a weight. Column 0 has the count and, above it, the first value.
struct WeightLayout {
    count_bits: usize,
    value_count: usize,
    column_bits: Vec<usize>,
    epsilon: Option<Epsilon>,
}

impl WeightLayout {
    fn new(run: &RunParameters) -> Self {
        let (epsilon, terms) = (run.parties.get_epsilon(), run.parties.sender.terms);
        // Noise at the lowest budget is under 2^24 but with a probability of 2^-1000.
        let count_bits = if epsilon.is_some() { 40 } else { run.get_count_bits() };
        let has_values = run.spec.operation.values == ValueUse::Summed;
        let value_count = if has_values { 1 + terms.extra_value_count as usize } else { 0 };
        let mut column_bits = vec![64; value_count.max(1)];
        column_bits[0] = count_bits + 64 * usize::from(has_values);
        Self { count_bits, value_count, column_bits, epsilon }
    }

    fn pack_weight(&self, column: usize, count: i128, value: i128) -> Block {
        (if column == 0 { count.wrapping_add(value << self.count_bits) } else { value }) as Block
    }

    /// The count and the sums. Under noise the count may be negative, and then borrows from the sum.
    fn unpack_totals(&self, totals: &[Block]) -> (i64, Vec<i64>) {
        let count = (totals[0] as i128) << (128 - self.count_bits) >> (128 - self.count_bits);
        let first_sum = totals[0].wrapping_sub(count as Block) >> self.count_bits;
        let sums = std::iter::once(&first_sum).chain(&totals[1..]).take(self.value_count);
        (count as i64, sums.map(|&sum| sum as i64).collect())
    }

    /// The budget is split equally between the count and each sum.
    fn add_noise(&self, shares: &mut [Block], max_value: u64, rng: &mut Prg) {
        let Some(epsilon) = self.epsilon else { return };
        let mut sample_noise = |sensitivity: u64| {
            let (numerator, denominator) =
                epsilon.get_scale(u128::from(sensitivity) * (1 + self.value_count as u128));
            noise::sample_discrete_laplace(rng, numerator, denominator)
        };
        let count_noise = sample_noise(1);
        for (column, share) in shares.iter_mut().enumerate() {
            let value_noise = if self.value_count > 0 { sample_noise(max_value) } else { 0 };
            *share = share.wrapping_add(self.pack_weight(column, count_noise, value_noise));
        }
    }
}

/// Whether the count comes from comparing pads, which leaves no share to add noise to.
fn find_pad_protocol(run: &RunParameters) -> Option<&'static PadProtocol> {
    match run.output_kind() {
        OutputKind::Pads(protocol) if run.parties.get_epsilon().is_none() => Some(protocol),
        _ => None,
    }
}

fn count_set_bits(words: &[u64], bit_count: usize) -> Block {
    (0..bit_count).map(|index| u64::from(bits::get_bit(words, index))).sum::<u64>().into()
}

impl SetOperation for SumOperation {
    type State = SumState;

    fn descriptor(&self) -> &'static OperationDescriptor {
        self.0
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<SumState> {
        let (run, mut state) = (context.run, SumState::default());
        let bits = covering::test_items(context, input, SlotOrder::Any)?;
        if let Some(protocol) = find_pad_protocol(&run) {
            policy::count_overlap(context, &bits)?;
            context.start_phase("tally");
            if run.is_sender() {
                let opening =
                    transfer::get_opening_bits(&bits, input.real_count, Selection::Members);
                pad_tags::send_tags(context, protocol, Revealed::Count, &bits, &opening, cipher)?;
            } else {
                state.tags = pad_tags::receive_tags(context, protocol, Revealed::Count, &bits)?.1;
            }
            return Ok(state);
        }
        context.start_phase("tally");
        if matches!(run.output_kind(), OutputKind::OpenBits(_)) && self.0.values == ValueUse::Never
        {
            state.shares = [count_set_bits(&bits.shares, bits.slot_count)][..].into();
            return Ok(state);
        }
        let layout = WeightLayout::new(&run);
        let sums = share_sums(context, input, &bits, &layout)?;
        context.overlap_shares.extend(sums[0].iter());
        let column_count = sums.len();
        state.shares = Buffer::collect(
            (0..sums[0].len() * column_count)
                .map(|index| sums[index % column_count][index / column_count]),
        );
        // The noise is part of a checkpoint, so a repeated release cannot average it away.
        if run.recipient() == Recipient::Peer && run.shard == 0 {
            layout.add_noise(
                &mut state.shares,
                run.parties.sender.terms.max_value,
                &mut context.party.rng,
            );
        }
        Ok(state)
    }

    /// Opens the totals to their recipient; to the receiver first, if both parties get them.
    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        shards: &mut dyn ShardAccess,
    ) -> Result<()> {
        let (run, layout) = (context.run, WeightLayout::new(&context.run));
        let (group_count, column_count) =
            (run.parties.sender.terms.get_group_count(), layout.column_bits.len());
        // With pads, the release key takes the place of the sender's share.
        let key =
            find_pad_protocol(&run).map(|_| release::exchange_key(context, key)).transpose()?;
        let mut shares = Buffer::<Block>::zeroed(group_count.unwrap_or(1) * column_count);
        for shard in 0..shards.shard_count() {
            let (seed, checkpoint) = shards.load_state(shard)?;
            let mut state: SumState = checkpoint.into_state()?;
            if let Some(key) = key.as_ref().filter(|_| !run.is_sender()) {
                let matches = state.tags.compare_tags(&mut key.derive_cipher(&seed));
                state.shares = [count_set_bits(&matches, 64 * matches.len())][..].into();
            }
            shares
                .iter_mut()
                .zip(&*state.shares)
                .for_each(|(total, share)| *total = total.wrapping_add(*share));
        }
        for (share, &width) in shares.iter_mut().zip(layout.column_bits.iter().cycle()) {
            *share = share.low_bits(width);
        }

        let send_shares = |context: &mut ExecutionContext| match group_count {
            Some(_) => group_sums::send_groups(context, &shares, column_count),
            None => context.send_release(&shares),
        };
        if run.releases_first() && key.is_none() {
            send_shares(context)?;
        }
        let output = match (run.recipient(), group_count) {
            (Recipient::Peer, _) => OperationOutput::Nothing,
            (_, Some(_)) => {
                let groups = group_sums::receive_groups(context, &shares, column_count)?;
                create_output(
                    &run,
                    &layout,
                    groups.into_iter().map(|(label, totals)| (Some(label), totals)),
                )?
            }
            _ => {
                let has_total = key.is_some() && !run.is_sender();
                let peer_shares = if has_total {
                    Buffer::zeroed(column_count)
                } else {
                    context.party.recv::<Block>(column_count)?
                };
                let totals =
                    shares.iter().zip(&*peer_shares).map(|(local, peer)| local.wrapping_add(*peer));
                create_output(&run, &layout, [(None, totals.collect())].into_iter())?
            }
        };
        context.progress.outcome = Some(ReleaseOutcome::Output(output));
        if run.recipient() == Recipient::Both && !run.releases_first() {
            send_shares(context)?;
        }
        Ok(())
    }

    fn compute_output(
        &self,
        _: &RunParameters,
        _: &ItemSet,
        _: Released<SumState>,
    ) -> Result<OperationOutput> {
        unreachable!("the release of a sum yields its output, not a key")
    }
}

/// For each column, this party's share of each group's total. A sum without groups has one.
fn share_sums(
    context: &mut ExecutionContext,
    input: &LocalInput,
    bits: &MembershipBits,
    layout: &WeightLayout,
) -> Result<BlockSums> {
    let sender = context.run.parties.sender;
    let block_len = RecordShape::new(&sender).map_or(bits.slot_count, |shape| shape.block_len);
    let shape =
        SumShape { bit_count: bits.slot_count, block_len, column_bits: &layout.column_bits };
    let (records, item_indices, values) = (context.records, &*bits.item_indices, &*input.values);
    let max_value =
        if layout.epsilon.is_some() { sender.terms.max_value.into() } else { i128::MAX };
    let get_weight = |slot: usize, column: usize| {
        let value = match records {
            None => values.get(item_indices[slot] as usize),
            Some(local) => local
                .find_record(item_indices[slot])
                .and_then(|record| local.records.get_values(record).get(column)),
        };
        layout.pack_weight(column, 1, i128::from(*value.unwrap_or(&0)).clamp(-max_value, max_value))
    };
    let mut sums = match context.run.is_sender() {
        true => weighted_sum::run_holder(&mut context.party, shape, &bits.shares, get_weight)?,
        false => weighted_sum::run_chooser(&mut context.party, shape, &bits.shares)?,
    };
    if let Some(group_count) = sender.terms.get_group_count() {
        return group_sums::route_blocks(context, &sums, group_count, &layout.column_bits);
    }
    // An empty list has no block.
    sums.iter_mut().filter(|sums| sums.is_empty()).for_each(|sums| *sums = Buffer::zeroed(1));
    Ok(sums)
}

fn create_output(
    run: &RunParameters,
    layout: &WeightLayout,
    groups: impl Iterator<Item = (Option<String>, Vec<Block>)>,
) -> Result<OperationOutput> {
    let PartyParameters { item_count, terms, .. } = run.session.parties.sender;
    let decode_group = |(label, totals): (_, Vec<Block>)| {
        let (count, sums) = layout.unpack_totals(&totals);
        // Clamping is post-processing, which keeps the privacy of a noisy count.
        let count =
            if layout.epsilon.is_some() { count.clamp(0, item_count as i64) } else { count } as u64;
        if count > item_count as u64 {
            return Err(PeerViolation::CountTooLarge { count, item_count });
        }
        Ok(GroupTotals { label, count, sums })
    };
    let mut groups = groups.map(decode_group).collect::<Result<Vec<_>, _>>()?;
    groups.sort_unstable_by(|left, right| left.label.cmp(&right.label));
    Ok(match (&groups[..], terms.decimals as u8) {
        ([GroupTotals { label: None, count, sums }], 0) if sums.len() < 2 => match sums.first() {
            Some(&sum) => OperationOutput::Sum { count: *count, sum },
            None => OperationOutput::Count(*count),
        },
        (_, decimals) => OperationOutput::Totals(Totals {
            is_grouped: terms.get_group_count().is_some(),
            value_count: layout.value_count,
            decimals,
            groups,
        }),
    })
}
