//! Release policies: conditions on the overlap that are checked while it is still secret-shared.
//!
//! Each party has a threshold, which may depend on its true item count. A small circuit compares
//! the shared overlap with both, and one bit is opened. If it is 0, no key is sent.

use veilset_blocks::compare::{and_all_shares, and_shares, share_ones, test_non_negative};
use veilset_blocks::weighted_sum::{self, SumShape};
use veilset_blocks::{Block, Buffer, bits};

use crate::context::{ExecutionContext, RunParameters};
use crate::error::{PolicyViolation, Result};
use crate::protocol::descriptor::MembershipBits;

/// This party's additive share of the number of set bits, modulo 2^`count_bits`.
pub fn share_count(context: &mut ExecutionContext, bits: &MembershipBits) -> Result<Block> {
    let column_bits = &[context.run.get_count_bits()];
    let shape = SumShape { bit_count: bits.slot_count, block_len: bits.slot_count, column_bits };
    let sums = match context.run.is_sender() {
        true => weighted_sum::run_holder(&mut context.party, shape, &bits.shares, |_, _| 1)?,
        false => weighted_sum::run_chooser(&mut context.party, shape, &bits.shares)?,
    };
    Ok(*sums[0].first().unwrap_or(&0))
}

/// Records a share of the overlap for [`enforce_policies`], if a policy needs it.
pub fn count_overlap(context: &mut ExecutionContext, bits: &MembershipBits) -> Result<()> {
    if context.run.parties.needs_overlap() {
        context.start_phase("policy");
        let share = share_count(context, bits)?;
        context.overlap_shares.push(share);
    }
    Ok(())
}

/// Like [`count_overlap`], for the distinct keys of records that match by any key. Without this
/// condition, one shared key that is repeated in enough records would meet any threshold.
pub fn count_shared_keys(context: &mut ExecutionContext, key_bits: &MembershipBits) -> Result<()> {
    let terms = context.run.parties.sender.terms;
    match terms.any_key_count > 0 && terms.get_group_count().is_none() {
        true => count_overlap(context, key_bits),
        false => Ok(()),
    }
}

/// The least overlap at which this party releases. It is secret.
fn get_threshold(run: &RunParameters) -> usize {
    let (spec, peer_terms) = (run.spec, run.peer().terms);
    let max_new = spec.options.max_new.map(|limit| limit.resolve_count(spec.list.item_count));
    let for_max_new = max_new.map_or(0, |max_new| spec.offered_count.saturating_sub(max_new));
    // The peer's condition on this party's true count needs no circuit: it is an unreachable threshold.
    let is_too_small = (spec.list.item_count as u64) < peer_terms.min_peer_items;
    let threshold = if is_too_small { usize::MAX } else { for_max_new.max(spec.get_min_overlap()) };
    threshold.min(run.get_max_count() + 1)
}

/// Fails at both parties unless the policies hold for every one of `overlap_shares`, or in a
/// grouped sum for at least one. Returns shares of a bit for each that says whether they hold.
pub fn enforce_policies(
    context: &mut ExecutionContext,
    overlap_shares: &[Block],
) -> Result<Buffer<u64>> {
    let (run, role) = (context.run, context.run.get_ot_role());
    let group_count = run.parties.sender.terms.get_group_count();
    if !(run.local().terms.has_release_policy() || run.peer().terms.has_release_policy()) {
        let word_count = bits::count_words(group_count.unwrap_or(1));
        return Ok(Buffer::collect(std::iter::repeat_n(share_ones(role), word_count)));
    }
    context.start_phase("policy");
    // Without a count, only the condition on the item counts is left.
    let overlap_shares = if overlap_shares.is_empty() { &[0] } else { overlap_shares };
    let (party, count) = (&mut context.party, overlap_shares.len());
    let threshold = get_threshold(&run) as Block;
    let subtrahends = if run.is_sender() { [threshold, 0] } else { [0, threshold] };
    let margins = subtrahends.iter().flat_map(|&subtrahend| {
        overlap_shares.iter().map(move |share| share.wrapping_sub(subtrahend))
    });
    let is_enough = test_non_negative(party, role, &Vec::from_iter(margins), run.get_count_bits())?;
    let [for_sender, for_receiver] = [0, count]
        .map(|first| bits::from_fn(count, |index| bits::get_bit(&is_enough, first + index)));
    let passes = and_shares(party, role, &for_sender, &for_receiver)?;

    // "Any" is the negation of "all fail".
    let negation = if group_count.is_some() { share_ones(role) } else { 0 };
    let operands = Buffer::collect(passes.iter().map(|word| word ^ negation));
    let share = u8::from(and_all_shares(party, role, &operands, count)?) ^ (negation & 1) as u8;
    party.channel.send_value(&share)?;
    context.progress.is_verdict_opened = true;
    if share ^ context.party.channel.recv_value::<u8>()? == 1 {
        return Ok(passes);
    }
    let (local, peer) = (run.spec.list_policies(), run.peer().terms.list_policies());
    Err(PolicyViolation::ReleaseWithheld { local, peer }.into())
}
