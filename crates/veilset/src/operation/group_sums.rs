//! The steps that a grouped sum adds: from sums of blocks to sums of groups, and a release that
//! shows only the groups that pass the policies.

use veilset_blocks::ot::{OtReceiver, OtSender, PadExpander};
use veilset_blocks::weighted_sum::{self, BlockSums, SumShape};
use veilset_blocks::{Block, Buffer, bits};
use veilset_lists::{MAX_LABEL_BYTES, is_valid_label};

use crate::context::ExecutionContext;
use crate::error::{PeerViolation, Result};

/// A label after its length byte.
const LABEL_BYTES: usize = 1 + MAX_LABEL_BYTES;

/// Adds each block's sums to its group's. Only the sender knows which group that is, so it chooses
/// in an OT for each pair of a group and a block.
pub fn route_blocks(
    context: &mut ExecutionContext,
    block_sums: &BlockSums,
    group_count: usize,
    column_bits: &[usize],
) -> Result<BlockSums> {
    let block_count = block_sums[0].len();
    let shape =
        SumShape { bit_count: group_count * block_count, block_len: block_count, column_bits };
    let Some(records) = context.records.filter(|_| context.run.is_sender()) else {
        let get_weight = |index: usize, column: usize| block_sums[column][index % block_count];
        let no_shares = Buffer::zeroed(bits::count_words(shape.bit_count));
        return Ok(weighted_sum::run_holder(&mut context.party, shape, &no_shares, get_weight)?);
    };
    let block_groups = &*records.block_groups;
    let choices = bits::from_fn(shape.bit_count, |index| {
        block_groups[index % block_count] as usize == index / block_count
    });
    let mut group_sums = weighted_sum::run_chooser(&mut context.party, shape, &choices)?;
    for (group_sums, block_sums) in
        group_sums.iter_mut().zip(block_sums).filter(|_| group_count > 0)
    {
        for (&group, &sum) in block_groups.iter().zip(&**block_sums) {
            group_sums[group as usize] = group_sums[group as usize].wrapping_add(sum);
        }
    }
    Ok(group_sums)
}

/// A row is a party's share of each column and, from the sender, the label.
fn get_row_bytes(column_count: usize, is_from_sender: bool) -> usize {
    column_count * size_of::<Block>() + if is_from_sender { LABEL_BYTES } else { 0 }
}

fn get_label<'a>(context: &ExecutionContext<'a>, index: usize) -> Option<&'a str> {
    let local = context.records.filter(|_| context.run.is_sender())?;
    Some(&local.records.labels()?[local.group_order[index] as usize])
}

/// Sends each group's row under the pad that the peer holds exactly if the group passes. `shares`
/// has `column_count` shares for each group.
pub fn send_groups(
    context: &mut ExecutionContext,
    shares: &[Block],
    column_count: usize,
) -> Result<()> {
    let (group_count, row_bytes) =
        (shares.len() / column_count, get_row_bytes(column_count, context.run.is_sender()));
    let mut rows = Buffer::<u8>::zeroed(group_count * row_bytes);
    for (index, (row, shares)) in
        rows.chunks_mut(row_bytes).zip(shares.chunks(column_count)).enumerate()
    {
        let (share_bytes, label_bytes) = row.split_at_mut(size_of_val(shares));
        share_bytes.copy_from_slice(bytemuck::cast_slice(shares));
        if let Some(label) = get_label(context, index) {
            label_bytes[0] = label.len() as u8;
            label_bytes[1..][..label.len()].copy_from_slice(label.as_bytes());
        }
    }
    let opening_bits =
        bits::from_fn(group_count, |group| !bits::get_bit(&context.pass_shares, group));
    let pads = OtSender::new(&mut context.party, group_count)?.compute_pads(&opening_bits);
    PadExpander::new(&mut context.party).mask_rows(&pads, 0, row_bytes, &mut rows);
    context.send_release(&[opening_bits.as_bytes(), &rows].concat())
}

/// The label of each group that passes, and the totals of its columns.
pub fn receive_groups(
    context: &mut ExecutionContext,
    shares: &[Block],
    column_count: usize,
) -> Result<Vec<(String, Vec<Block>)>> {
    let (group_count, row_bytes) =
        (shares.len() / column_count, get_row_bytes(column_count, !context.run.is_sender()));
    let pads = OtReceiver::new(&mut context.party, &context.pass_shares, group_count)?.pads;
    let (expander, opening_bytes) =
        (PadExpander::new(&mut context.party), 8 * bits::count_words(group_count));
    let mut message = context.party.recv::<u8>(opening_bytes + group_count * row_bytes)?;
    let (opening_bits, rows) = message.split_at_mut(opening_bytes);
    let opening_bits: Vec<u64> = bytemuck::pod_collect_to_vec(opening_bits);
    expander.mask_rows(&pads, 0, row_bytes, rows);

    let passes = |&group: &usize| {
        bits::get_bit(&opening_bits, group) == bits::get_bit(&context.pass_shares, group)
    };
    let read_group = |group: usize| {
        let (peer_shares, label_bytes) =
            rows[group * row_bytes..][..row_bytes].split_at(get_row_bytes(column_count, false));
        let label = get_label(context, group).or_else(|| {
            let (&length, bytes) = label_bytes.split_first()?;
            str::from_utf8(&bytes[..length.into()]).ok().filter(|label| is_valid_label(label))
        });
        let peer_shares =
            peer_shares.as_chunks().0.iter().map(|&bytes| Block::from_ne_bytes(bytes));
        let totals = peer_shares
            .zip(&shares[group * column_count..])
            .map(|(peer, &local)| peer.wrapping_add(local));
        Ok((label.ok_or(PeerViolation::InvalidLabel)?.to_owned(), totals.collect()))
    };
    (0..group_count).filter(passes).map(read_group).collect()
}
