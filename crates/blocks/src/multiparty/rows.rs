//! Rows of XOR-shared bits, and the product of a shared bit and a shared row from one string OT.

use std::ops::BitXorAssign;

use veilset_kernels::TweakableHash;
use zeroize::Zeroizing;

use super::packing::PackedBits;
use crate::ot::{Correlations, Gf2, OtRole};
use crate::{Block, Buffer, Party, Result, bits};

/// The cells that are hashed at once, which stay in the L1 cache.
const HASH_BATCH_LEN: usize = 512;

/// The public shape of one field of a row.
#[derive(Clone, Copy)]
pub struct Cell {
    /// The index of the row. A row's cells are adjacent, and the rows are numbered in order from 0.
    pub row: u32,
    /// The width of the field, from 1 to 128.
    pub bit_count: u32,
}

/// One end of a random OT per row.
pub(super) struct RowOts {
    correlations: Correlations<Gf2>,
    delta: Zeroizing<Block>,
    hash: TweakableHash,
}

/// The public shape of all rows.
pub(super) struct Layout<'a> {
    pub cells: &'a [Cell],
    /// The index of each row's first cell.
    first_cells: Vec<usize>,
    bit_count: usize,
}

impl RowOts {
    pub(super) fn new(party: &mut Party, role: OtRole, row_count: usize) -> Result<Self> {
        Ok(Self {
            hash: party.derive_hash("row selection pad"),
            correlations: Correlations::generate(party, role, row_count)?,
            delta: party.delta().into(),
        })
    }

    /// At the receiver: sends its `choices`, one bit for each row, masked by its random ones.
    pub(super) fn send_choices(&self, party: &mut Party, choices: &[u64]) -> Result<()> {
        let random_choices = &*self.correlations.values;
        let mut masked = bits::from_fn(random_choices.len(), |row| random_choices[row] == 1);
        xor_slices(&mut masked, choices);
        party.send(&masked)
    }

    /// At the sender: answers [`Self::send_choices`], and XORs into `products` its shares of the
    /// receiver's choices times `rows`.
    pub(super) fn send_products(
        &self,
        party: &mut Party,
        layout: &Layout,
        rows: &[Block],
        products: &mut [Block],
    ) -> Result<()> {
        let masked = &*party.recv::<u64>(bits::count_words(layout.row_count()))?;
        let mut response = Buffer::<Block>::zeroed(rows.len());
        self.xor_pads(layout, &mut response, |row| expand_bit(masked, row));
        xor_slices(products, &response);
        self.xor_pads(layout, &mut response, |row| !expand_bit(masked, row));
        xor_slices(&mut response, rows);
        party.send(layout.pack_values(&response).as_words())
    }

    /// At the receiver: XORs into `products` its shares of `choices` times the sender's rows.
    pub(super) fn receive_products(
        &self,
        party: &mut Party,
        layout: &Layout,
        choices: &[u64],
        products: &mut [Block],
    ) -> Result<()> {
        layout.xor_unpacked(&layout.recv_packed(party)?, products, |row| expand_bit(choices, row));
        self.xor_pads(layout, products, |_| 0);
        Ok(())
    }

    /// XORs into each cell the pad of its row's key plus the bits of delta in `get_mask(row)`. The
    /// receiver passes 0 for its own pad. The sender passes the masked choice for the pad of choice
    /// 0, and its negation for that of choice 1.
    pub(super) fn xor_pads(
        &self,
        layout: &Layout,
        values: &mut [Block],
        get_mask: impl Fn(u32) -> Block,
    ) {
        let (keys, delta) = (&*self.correlations.blocks, *self.delta);
        let mut pads = Zeroizing::new([0; HASH_BATCH_LEN]);
        let batches = values.chunks_mut(HASH_BATCH_LEN).zip(layout.cells.chunks(HASH_BATCH_LEN));
        for (batch_index, (values, cells)) in batches.enumerate() {
            let pads = &mut pads[..cells.len()];
            for (pad, cell) in pads.iter_mut().zip(cells) {
                *pad = keys[cell.row as usize] ^ delta & get_mask(cell.row);
            }
            self.hash.hash_blocks((batch_index * HASH_BATCH_LEN) as u64, pads);
            xor_slices(values, pads);
        }
    }
}

impl<'a> Layout<'a> {
    pub(super) fn new(cells: &'a [Cell]) -> Self {
        let starts_row = |&index: &usize| index == 0 || cells[index].row != cells[index - 1].row;
        Self {
            cells,
            first_cells: (0..cells.len()).filter(starts_row).collect(),
            bit_count: cells.iter().map(|cell| cell.bit_count as usize).sum(),
        }
    }

    pub(super) fn row_count(&self) -> usize {
        self.first_cells.len()
    }

    /// The lowest bit of each row, negated if `negate`.
    pub(super) fn extract_flags(&self, values: &[Block], negate: bool) -> Buffer<u64> {
        let get_flag = |row: usize| (values[self.first_cells[row]] & 1 == 1) ^ negate;
        bits::from_fn(self.first_cells.len(), get_flag)
    }

    /// Packs the cells. The bits above a cell's width hold unused pad bits, and never leave.
    pub(super) fn pack_values(&self, values: &[Block]) -> PackedBits {
        let (mut packed, mut offset) = (PackedBits::zeroed(self.bit_count), 0);
        for (&value, cell) in values.iter().zip(self.cells) {
            packed.or_field(offset, PackedBits::truncate_field(value, cell.bit_count));
            offset += cell.bit_count as usize;
        }
        packed
    }

    pub(super) fn recv_packed(&self, party: &mut Party) -> Result<PackedBits> {
        let mut packed = PackedBits::zeroed(self.bit_count);
        party.channel.recv_into(packed.as_words_mut())?;
        Ok(packed)
    }

    /// XORs into `values` the bits of each packed cell that are in `get_mask(row)`.
    pub(super) fn xor_unpacked(
        &self,
        packed: &PackedBits,
        values: &mut [Block],
        get_mask: impl Fn(u32) -> Block,
    ) {
        let mut offset = 0;
        for (value, cell) in values.iter_mut().zip(self.cells) {
            *value ^= packed.get_field(offset, cell.bit_count) & get_mask(cell.row);
            offset += cell.bit_count as usize;
        }
    }
}

/// All ones if bit `index` of `words` is set, and else zero.
#[inline]
pub(super) fn expand_bit(words: &[u64], index: u32) -> Block {
    Block::from(bits::get_bit(words, index as usize)).wrapping_neg()
}

pub(super) fn xor_slices<T: BitXorAssign + Copy>(values: &mut [T], others: &[T]) {
    values.iter_mut().zip(others).for_each(|(value, &other)| *value ^= other);
}
