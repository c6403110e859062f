//! Opening the item of each node that passed the singleton test.

use std::hint::select_unpredictable;

use rayon::prelude::*;
use veilset_blocks::multiparty::{Cell, PackedBits};
use veilset_blocks::{Block, Buffer};
use veilset_lists::{Items, Width};

use super::context::Context;
use super::frontier::{Forest, Node};
use super::path::{self, HEAD_BYTES, Path, PathCodec};
use super::singleton::Singleton;
use super::tags::TagFunction;
use super::trie::EMPTY;
use crate::error::{Inconsistency, Result};

/// The most cells in one selection: 4 MiB. The longest item has far fewer.
const MAX_BATCH_CELLS: usize = 1 << 18;

/// The rows that are decoded at once, which stay in the cache.
const DECODE_BATCH_LEN: usize = 1 << 11;

/// Opens the parts of items that the walk has not opened: the length, the low key bits and the tail.
pub struct BodyOpener<'a> {
    pub forest: Forest<'a>,
    pub codec: PathCodec,
    pub tag_function: &'a TagFunction,
}

impl BodyOpener<'_> {
    /// Appends the item of each of `singletons` to `items`, and calls `visit` with its path.
    pub fn open_items(
        &self,
        context: &mut Context,
        mut singletons: &[Singleton],
        items: &mut Items,
        mut visit: impl FnMut(&Singleton, &Path),
    ) -> Result<()> {
        let lengths = self.open_lengths(context, singletons)?;
        context.check_memory(items.as_bytes().len() + lengths.iter().sum::<usize>())?;
        let mut lengths = &lengths[..];
        while !singletons.is_empty() {
            let mut cell_count = 0;
            let fits = |&&length: &&usize| {
                cell_count += count_cells(length);
                cell_count <= MAX_BATCH_CELLS.max(count_cells(length))
            };
            let row_count = lengths.iter().take_while(fits).count();
            let (batch, batch_lengths);
            (batch, singletons) = singletons.split_at(row_count);
            (batch_lengths, lengths) = lengths.split_at(row_count);

            let (cells, mut values) = self.encode_rows(batch, batch_lengths);
            context.member.open_selection(&cells, &mut values)?;
            self.decode_rows(batch, batch_lengths, &values, items, &mut visit)
                .map_err(|inconsistency| context.create_error(inconsistency))?;
        }
        Ok(())
    }

    fn open_lengths(&self, context: &mut Context, singletons: &[Singleton]) -> Result<Vec<usize>> {
        let max_len = match self.codec.width {
            Width::Fixed(width) => return Ok(vec![width; singletons.len()]),
            Width::Variable { max, .. } => max,
        };
        let bit_count = max_len.ilog2() + 2;
        let cells = Vec::from_iter((0..singletons.len() as u32).map(|row| Cell { row, bit_count }));
        let mut values = Buffer::collect(singletons.iter().map(|Singleton { node, .. }| {
            let item = self.forest.get_trie(node).get_item(node.handle as usize / 2);
            create_first_cell(node, item.len() as Block)
        }));
        context.member.open_selection(&cells, &mut values)?;
        let parse_length = |&value: &Block| {
            let length = (value >> 1) as usize;
            (value & 1 == 1 && (1..=max_len).contains(&length)).then_some(length)
        };
        let lengths: Option<_> = values.iter().map(parse_length).collect();
        lengths.ok_or_else(|| context.create_error(Inconsistency::InvalidBody))
    }

    fn encode_rows(
        &self,
        singletons: &[Singleton],
        lengths: &[usize],
    ) -> (Vec<Cell>, Buffer<Block>) {
        let cell_count = lengths.iter().map(|&length| count_cells(length)).sum();
        let (mut cells, mut buffer) = (Vec::with_capacity(cell_count), Buffer::zeroed(cell_count));
        let (values, zeros) = (&mut *buffer, vec![0; self.codec.width.max()]);
        for (row, (Singleton { node, layout, .. }, &length)) in
            (0..).zip(singletons.iter().zip(lengths))
        {
            let (trie, entry_index) = (self.forest.get_trie(node), node.handle as usize / 2);
            let low_bits = layout.count_low_bits();
            let low_key = PackedBits::truncate_field(trie.get_path(entry_index).key, low_bits);
            values[cells.len()] = create_first_cell(node, low_key);
            cells.push(Cell { row, bit_count: low_bits + 1 });
            if length > HEAD_BYTES {
                // A member that lacks the item copies as many bytes as one that holds it.
                let item =
                    select_unpredictable(node.handle != EMPTY, trie.get_item(entry_index), &zeros);
                let tail = path::get_tail(&item[..item.len().min(length)]);
                bytemuck::cast_slice_mut(&mut values[cells.len()..])[..tail.len()]
                    .copy_from_slice(tail);
                let pieces = zeros[HEAD_BYTES..length].chunks(size_of::<Block>());
                cells.extend(pieces.map(|piece| Cell { row, bit_count: 8 * piece.len() as u32 }));
            }
        }
        (cells, buffer)
    }

    fn decode_rows(
        &self,
        singletons: &[Singleton],
        lengths: &[usize],
        mut values: &[Block],
        items: &mut Items,
        visit: &mut impl FnMut(&Singleton, &Path),
    ) -> Result<(), Inconsistency> {
        let (mut inputs, mut tails, mut masks) = (Vec::new(), Vec::new(), Vec::new());
        let mut item = vec![0; self.codec.width.max().max(HEAD_BYTES)];
        let batches = singletons.chunks(DECODE_BATCH_LEN).zip(lengths.chunks(DECODE_BATCH_LEN));
        for (singletons, lengths) in batches {
            inputs.clear();
            tails.clear();
            for (singleton, &length) in singletons.iter().zip(lengths) {
                let row = values.split_off(..count_cells(length)).expect("the cells were counted");
                if row[0] & 1 == 0 {
                    return Err(Inconsistency::InvalidBody);
                }
                let path = Path { key: singleton.node.prefix | row[0] >> 1, tail_digest: [0; 2] };
                inputs.push((path, singleton.layout));
                tails.push(&bytemuck::cast_slice(&row[1..])[..length.saturating_sub(HEAD_BYTES)]);
            }
            if self.codec.has_tails() {
                (&mut inputs, &tails, lengths).into_par_iter().with_min_len(256).for_each(
                    |((path, _), tail, &length)| {
                        path.tail_digest = self.codec.hash_tail(length, tail)
                    },
                );
            }
            // The tag of a path whose field is zero is the mask of that field.
            self.tag_function.compute_tags(&inputs, &mut masks);
            for (index, singleton) in singletons.iter().enumerate() {
                let ((mut path, layout), length) = (inputs[index], lengths[index]);
                let field = singleton.tag ^ masks[index];
                path.key |= field << layout.count_low_bits();
                let head = self.codec.decode_head(&path);
                let padding = &head[length.min(HEAD_BYTES)..];
                if field >> layout.count_field_bits() != 0 || padding.iter().any(|&byte| byte != 0)
                {
                    return Err(Inconsistency::InvalidBody);
                }
                if length <= HEAD_BYTES {
                    items.push(&head[..length]);
                } else {
                    item[..HEAD_BYTES].copy_from_slice(&head);
                    item[HEAD_BYTES..length].copy_from_slice(tails[index]);
                    items.push(&item[..length]);
                }
                visit(singleton, &path);
            }
        }
        Ok(())
    }
}

/// One cell for the low key bits, and one for each 16 bytes of the tail.
#[inline]
fn count_cells(item_len: usize) -> usize {
    item_len.div_ceil(HEAD_BYTES)
}

/// `value` above the bit that marks a holder, or zero if this member has no item below `node`.
#[inline]
fn create_first_cell(node: &Node, value: Block) -> Block {
    select_unpredictable(node.handle != EMPTY, value << 1 | 1, 0)
}
