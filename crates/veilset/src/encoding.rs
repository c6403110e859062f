//! Items under one-time pads, in an envelope whose size does not depend on them.
//!
//! An item of fixed width is its slot's *head*. Any other item has its length and its first bytes
//! in the head, and the rest in linked *chunks*, which lie shuffled among random ones in a pool of
//! public size.

use std::hint::select_unpredictable;
use std::sync::Mutex;

use rand::seq::SliceRandom;
use rayon::prelude::*;
use veilset_blocks::bits::{get_bit, xor_bytes};
use veilset_blocks::ot::PadExpander;
use veilset_blocks::{Block, Buffer, CHUNK_LEN, Prg};
use veilset_lists::{Items, Kind, Schema, Width};

use crate::checkpoint::define_state;
use crate::error::{PeerViolation, Result};
use crate::lengths::LengthSampler;
use crate::packing::{AsciiPacking, CellSizes, DomainPacking, POINTER_BYTES, Packing, RawPacking};

/// The bytes with which every IPv4 address and network starts.
const IPV4_PREFIX: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];

/// The default bounds on the mean length in an envelope, where they are under the kind's.
const DEFAULT_DOMAIN_MEAN: usize = 32;
const DEFAULT_URL_MEAN: usize = 120;

/// The mean of a short list varies more, so this many items of those kinds get spare bytes.
const SPARE_ITEM_COUNT: usize = 1 << 14;

/// Evaluates `$body` with `$packing` as the [`Packing`] of `$schema`.
macro_rules! with_packing {
    ($schema:expr, $packing:ident => $body:expr) => {
        match $schema {
            Schema { kind: Kind::Domain, columns: 1 } => {
                type $packing = DomainPacking;
                $body
            }
            Schema { kind: Kind::Url, columns: 1 } => {
                type $packing = AsciiPacking;
                $body
            }
            _ => {
                type $packing = RawPacking;
                $body
            }
        }
    };
}

/// The dimensions of the heads and chunks of `schema`, if its lengths vary.
pub fn get_cell_sizes(schema: Schema) -> CellSizes {
    with_packing!(schema, P => P::SIZES)
}

pub fn count_all_chunks(schema: Schema, items: &Items) -> usize {
    with_packing!(schema, P => items.iter().map(|item| P::SIZES.count_chunks(item.len())).sum())
}

/// The default bound on the mean length of the items in an envelope.
pub fn get_default_mean(schema: Schema) -> usize {
    match (schema, schema.width()) {
        (Schema { kind: Kind::Domain, columns: 1 }, _) => DEFAULT_DOMAIN_MEAN,
        (Schema { kind: Kind::Url, columns: 1 }, _) => DEFAULT_URL_MEAN,
        (_, Width::Fixed(mean) | Width::Variable { default_mean: mean, .. }) => mean,
    }
}

/// Whether each item is one address or one network.
pub fn has_addresses(schema: Schema) -> bool {
    matches!(schema, Schema { kind: Kind::Ip | Kind::Cidr, columns: 1 })
}

/// The bytes that start each item and are not sent. `is_ipv4_only` is the list's public setting.
pub fn get_omitted_prefix(schema: Schema, is_ipv4_only: bool) -> &'static [u8] {
    if is_ipv4_only && has_addresses(schema) { IPV4_PREFIX } else { &[] }
}

/// Items of `width` bytes, each of which is `prefix` and then one of `suffixes`.
pub fn restore_prefix<'a>(
    prefix: &[u8],
    width: usize,
    suffixes: impl ExactSizeIterator<Item = &'a [u8]>,
) -> Items {
    let mut bytes = [prefix, &vec![0; width - prefix.len()]].concat().repeat(suffixes.len());
    for (item, suffix) in bytes.chunks_exact_mut(width).zip(suffixes) {
        item[prefix.len()..].copy_from_slice(suffix);
    }
    Items::from_fixed(width, bytes)
}

/// Scales a uniform `random` to `0..bound`.
fn scale_random(random: u32, bound: usize) -> usize {
    ((u64::from(random) * bound as u64) >> 32) as usize
}

/// The public dimensions of one party's items.
#[derive(Clone, Copy)]
pub struct EnvelopeShape {
    schema: Schema,
    omitted_prefix: &'static [u8],
    /// The size of the pool.
    pub chunk_count: usize,
}

define_state! {
    pub struct Envelope {
        pub heads: Buffer<u8>,
        pub pool: Buffer<u8>,
    }
}

/// The pad of each slot, and what expands it.
#[derive(Clone, Copy)]
pub struct SlotPads<'a> {
    pub pads: &'a [Block],
    pub expander: &'a PadExpander,
}

impl EnvelopeShape {
    /// An item of n bytes fills at most (n + chunk_len - head_len - 1) / chunk_len chunks, so every
    /// list within the mean fits, even with two more items of the maximum length.
    pub fn new(
        schema: Schema,
        item_count: usize,
        mean_item_bytes: usize,
        is_ipv4_only: bool,
    ) -> Self {
        let chunk_count = match schema.width() {
            Width::Fixed(_) => 0,
            Width::Variable { default_mean, max } => {
                let sizes @ CellSizes { head_len, chunk_len, .. } = get_cell_sizes(schema);
                let spare_bytes = default_mean - get_default_mean(schema);
                let bytes = item_count * (mean_item_bytes + chunk_len - head_len - 1)
                    + item_count.min(SPARE_ITEM_COUNT) * spare_bytes;
                let max_chunks = sizes.count_chunks(max);
                (bytes.div_ceil(chunk_len) + 2 * max_chunks).min(item_count.max(1) * max_chunks)
            }
        };
        Self { schema, omitted_prefix: get_omitted_prefix(schema, is_ipv4_only), chunk_count }
    }

    pub fn get_head_bytes(self) -> usize {
        match self.schema.width() {
            Width::Fixed(width) => width - self.omitted_prefix.len(),
            Width::Variable { .. } => get_cell_sizes(self.schema).get_head_bytes(),
        }
    }

    pub fn get_pool_bytes(self) -> usize {
        self.chunk_count * get_cell_sizes(self.schema).get_chunk_bytes()
    }

    /// The size of an envelope.
    pub fn get_total_bytes(self, slot_count: usize) -> usize {
        slot_count * self.get_head_bytes() + self.get_pool_bytes()
    }

    /// The most bytes that the items of an envelope have, with 4 for each length if lengths vary.
    pub fn get_unpacked_bytes(self, item_count: usize) -> usize {
        let CellSizes { head_len, chunk_len, .. } = get_cell_sizes(self.schema);
        match self.schema.width() {
            Width::Fixed(width) => item_count * width,
            Width::Variable { .. } => {
                item_count * (size_of::<u32>() + head_len) + self.chunk_count * chunk_len
            }
        }
    }

    /// Puts item `item_indices[slot]`, if there is one, under the pad of each slot.
    pub fn encrypt_items(
        self,
        items: &Items,
        item_indices: &[u32],
        slot_pads: SlotPads,
        rng: &mut Prg,
    ) -> Envelope {
        let item_count = items.len();
        let get_item = |&index: &u32| match (index as usize) < item_count {
            true => &items.get(index as usize)[self.omitted_prefix.len()..],
            false => &[],
        };
        let head_bytes = self.get_head_bytes();
        let mut heads = Buffer::zeroed(item_indices.len() * head_bytes);
        let mut pool = rng.random_values(self.get_pool_bytes());
        let used_count =
            if self.chunk_count > 0 { count_all_chunks(self.schema, items) } else { 0 };
        let mut pool_indices = Buffer::collect(0..self.chunk_count as u32);
        let free_indices = Mutex::new(&*pool_indices.partial_shuffle(rng, used_count).0);
        let shared_pool = Mutex::new(&mut *pool);
        let batches =
            (heads.par_chunks_mut(CHUNK_LEN * head_bytes), item_indices.par_chunks(CHUNK_LEN));
        batches.into_par_iter().enumerate().for_each(|(batch, (heads, item_indices))| {
            let first_slot = batch * CHUNK_LEN;
            let items = Vec::from_iter(item_indices.iter().map(get_item));
            // Reading a byte of each item first lets their cache misses overlap.
            std::hint::black_box(items.iter().fold(0, |sum, item| sum ^ item.first().unwrap_or(&0)));
            if let Width::Fixed(_) = self.schema.width() {
                for (head, item) in heads.chunks_mut(head_bytes).zip(items) {
                    head[..item.len()].copy_from_slice(item);
                }
            } else {
                with_packing!(self.schema, P => {
                    link_chunks::<P>(&items, first_slot, slot_pads, &free_indices, heads, &shared_pool)
                });
            }
            slot_pads.mask_heads(first_slot, head_bytes, heads);
        });
        Envelope { heads, pool }
    }

    /// Removes the receiver's pads from all heads, which it can do under the release cipher.
    pub fn unmask_heads(self, heads: &mut [u8], slot_pads: SlotPads) {
        let width = self.get_head_bytes();
        let batches = heads.par_chunks_mut(CHUNK_LEN * width).enumerate();
        batches.for_each(|(batch, heads)| slot_pads.mask_heads(batch * CHUNK_LEN, width, heads));
    }

    /// The items in `slots`, after [`Self::unmask_heads`].
    pub fn decrypt_slots(
        self,
        envelope: &Envelope,
        slots: &[u32],
        slot_pads: SlotPads,
    ) -> Result<Items> {
        let (heads, head_bytes) = (&*envelope.heads, self.get_head_bytes());
        let heads = slots.iter().map(|&slot| &heads[slot as usize * head_bytes..][..head_bytes]);
        if let Width::Fixed(width) = self.schema.width() {
            return Ok(restore_prefix(self.omitted_prefix, width, heads));
        }
        let lengths = with_packing!(self.schema, P => Buffer::collect(heads.map(read_length::<P>)));
        self.check_lengths(lengths.iter().copied())?;
        Ok(self.read_items(envelope, slots, &lengths, slot_pads))
    }

    /// An entry for every slot, with the same work however many are open. A slot that is not
    /// `open` yields pseudorandom bytes, of a length from `sampler` if lengths vary.
    pub fn decrypt_all_slots(
        self,
        envelope: &Envelope,
        open: &[u64],
        slot_pads: SlotPads,
        sampler: &LengthSampler,
    ) -> Result<Items> {
        let heads = envelope.heads.chunks_exact(self.get_head_bytes());
        if let Width::Fixed(width) = self.schema.width() {
            return Ok(restore_prefix(self.omitted_prefix, width, heads));
        }
        let mut lengths =
            with_packing!(self.schema, P => Buffer::collect(heads.clone().map(read_length::<P>)));
        let indexed = lengths.iter().enumerate();
        self.check_lengths(indexed.map(|(slot, length)| length * u32::from(get_bit(open, slot))))?;
        for (slot, (length, head)) in lengths.iter_mut().zip(heads).enumerate() {
            let dummy_length = sampler.pick_length(head[0]) as u32;
            *length = select_unpredictable(get_bit(open, slot), *length, dummy_length);
        }
        let slots = Buffer::collect(0..lengths.len() as u32);
        Ok(self.read_items(envelope, &slots, &lengths, slot_pads))
    }

    fn check_lengths(self, lengths: impl Iterator<Item = u32>) -> Result<(), PeerViolation> {
        let (longest, chunk_count) = with_packing!(self.schema, P => {
            lengths.fold((0, 0), |(longest, total), length| {
                (length.max(longest), total + P::SIZES.count_chunks(length as usize))
            })
        });
        let fits = longest as usize <= self.schema.width().max() && chunk_count <= self.chunk_count;
        if fits { Ok(()) } else { Err(PeerViolation::ItemsTooLong) }
    }

    fn read_items(
        self,
        envelope: &Envelope,
        slots: &[u32],
        lengths: &[u32],
        slot_pads: SlotPads,
    ) -> Items {
        let sum_lengths = |lengths: &[u32]| lengths.iter().map(|&length| length as usize).sum();
        let mut bytes = vec![0; sum_lengths(lengths)];
        let mut rest = bytes.as_mut_slice();
        let outputs = Vec::from_iter(lengths.chunks(CHUNK_LEN).map(|lengths| {
            rest.split_off_mut(..sum_lengths(lengths)).expect("the lengths add up to the total")
        }));
        (slots.par_chunks(CHUNK_LEN), lengths.par_chunks(CHUNK_LEN), outputs)
            .into_par_iter()
            .for_each(|(slots, lengths, output)| {
                with_packing!(self.schema, P => {
                    follow_chunks::<P>(envelope, slots, lengths, slot_pads, output)
                })
            });
        let lengths = lengths.iter().map(|&length| length as usize);
        Items::from_lengths(self.schema.width(), bytes, lengths)
    }
}

impl SlotPads<'_> {
    fn mask_heads(self, first_slot: usize, width: usize, heads: &mut [u8]) {
        let pads = &self.pads[first_slot..][..heads.len() / width];
        self.expander.mask_rows(pads, first_slot, width, heads);
    }

    /// Masks each chunk, given its slot and its index within that slot's item.
    fn mask_chunks<P: Packing>(self, owners: &[(u32, u32)], chunks: &mut [u8]) {
        let (head_bytes, chunk_bytes) = (P::SIZES.get_head_bytes(), P::SIZES.get_chunk_bytes());
        let count_blocks = |bytes: usize| bytes.div_ceil(size_of::<Block>());
        let pads = Buffer::collect(owners.iter().map(|&(slot, _)| self.pads[slot as usize]));
        let locate_chunk = |chunk: usize| {
            let (slot, index) = owners[chunk];
            (slot as usize, count_blocks(head_bytes) + index as usize * count_blocks(chunk_bytes))
        };
        self.expander.mask_parts(&pads, locate_chunk, chunk_bytes, chunks);
    }
}

#[inline]
fn read_pointer(cell: &[u8]) -> u32 {
    u32::from_le_bytes(*cell.first_chunk().expect("a cell starts with a pointer"))
}

#[inline]
fn read_length<P: Packing>(head: &[u8]) -> u32 {
    read_pointer(&head[POINTER_BYTES..]) & u32::MAX >> (32 - 8 * P::SIZES.length_bytes)
}

/// Writes the plaintext heads of consecutive slots, and their masked chunks into the pool.
fn link_chunks<P: Packing>(
    items: &[&[u8]],
    first_slot: usize,
    slot_pads: SlotPads,
    free_indices: &Mutex<&[u32]>,
    heads: &mut [u8],
    pool: &Mutex<&mut [u8]>,
) {
    let CellSizes { length_bytes, head_len, chunk_len, .. } = P::SIZES;
    let (head_bytes, chunk_bytes) = (P::SIZES.get_head_bytes(), P::SIZES.get_chunk_bytes());
    let chunk_count = items.iter().map(|item| P::SIZES.count_chunks(item.len())).sum();
    let mut chunks = Buffer::<u8>::zeroed(chunk_count * chunk_bytes);
    let chunks = &mut *chunks;
    let pool_indices = free_indices.lock().expect("no thread panics").split_off(..chunk_count);
    let pool_indices = pool_indices.expect("the items fit in the pool");
    let mut owners = Vec::with_capacity(chunk_count);
    let heads = heads.chunks_exact_mut(head_bytes);
    for ((item, head), slot) in items.iter().zip(heads).zip(first_slot as u32..) {
        let (start, rest) = item.split_at(item.len().min(head_len));
        // The last chunk comes first, so that each can point to its successor.
        let mut next = 0;
        for (index, part) in rest.chunks(chunk_len).enumerate().rev() {
            let chunk = &mut chunks[owners.len() * chunk_bytes..][..chunk_bytes];
            chunk[..POINTER_BYTES].copy_from_slice(&u32::to_le_bytes(next));
            P::pack_cell(part, &mut chunk[POINTER_BYTES..]);
            next = pool_indices[owners.len()];
            owners.push((slot, index as u32));
        }
        let (pointer, head) = head.split_at_mut(POINTER_BYTES);
        let (length, packed) = head.split_at_mut(length_bytes);
        pointer.copy_from_slice(&next.to_le_bytes());
        length.copy_from_slice(&item.len().to_le_bytes()[..length_bytes]);
        P::pack_cell(start, packed);
    }
    slot_pads.mask_chunks::<P>(&owners, chunks);
    let mut pool = pool.lock().expect("no thread panics");
    for (&index, chunk) in pool_indices.iter().zip(chunks.chunks_exact(chunk_bytes)) {
        pool[index as usize * chunk_bytes..][..chunk_bytes].copy_from_slice(chunk);
    }
}

/// Follows the chunks of the plaintext heads in `slots`, and fills `output` with their items.
fn follow_chunks<P: Packing>(
    envelope: &Envelope,
    slots: &[u32],
    lengths: &[u32],
    slot_pads: SlotPads,
    mut output: &mut [u8],
) {
    let CellSizes { length_bytes, head_len, chunk_len, .. } = P::SIZES;
    let (head_bytes, chunk_bytes) = (P::SIZES.get_head_bytes(), P::SIZES.get_chunk_bytes());
    let (heads, pool) = (&*envelope.heads, &*envelope.pool);
    let get_head = |slot: u32| &heads[slot as usize * head_bytes..][..head_bytes];
    let (mut owners, mut cursors) = (Vec::new(), Vec::new());
    for (&length, &slot) in lengths.iter().zip(slots) {
        let count = P::SIZES.count_chunks(length as usize);
        let cursor = (owners.len()..owners.len() + count, read_pointer(get_head(slot)));
        cursors.extend((count > 0).then_some(cursor));
        owners.extend((0..count as u32).map(|index| (slot, index)));
    }
    let mut chunks = Buffer::<u8>::zeroed(owners.len() * chunk_bytes);
    let chunks = &mut *chunks;
    slot_pads.mask_chunks::<P>(&owners, chunks);

    // All items advance together, so that their cache misses overlap.
    let pool_len = pool.len() / chunk_bytes;
    while !cursors.is_empty() {
        for (remaining, next) in &mut cursors {
            // A closed slot has a random pointer, which must cost the same as a valid one. A
            // peer's invalid pointer yields bytes that still have to pass validation.
            let (pointer, fallback) = (*next as usize, scale_random(*next, pool_len));
            let index = select_unpredictable(pointer < pool_len, pointer, fallback);
            let chunk = &mut chunks[remaining.start * chunk_bytes..][..chunk_bytes];
            xor_bytes(chunk, &pool[index * chunk_bytes..][..chunk_bytes]);
            (remaining.start, *next) = (remaining.start + 1, read_pointer(chunk));
        }
        cursors.retain(|(remaining, _)| !remaining.is_empty());
    }

    let mut chunks = chunks.chunks_exact(chunk_bytes);
    for (&length, &slot) in lengths.iter().zip(slots) {
        let item = output.split_off_mut(..length as usize).expect("the output fits each item");
        let (start, rest) = item.split_at_mut(item.len().min(head_len));
        P::unpack_cell(&get_head(slot)[POINTER_BYTES + length_bytes..], start);
        for (part, chunk) in rest.chunks_mut(chunk_len).zip(&mut chunks) {
            P::unpack_cell(&chunk[POINTER_BYTES..], part);
        }
    }
}
