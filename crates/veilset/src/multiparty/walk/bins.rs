//! The digest trie of a whole list, cut into bins by key prefix and walked in parts of whole bins.

use std::sync::mpsc;
use std::{io, thread};

use rayon::prelude::*;
use veilset_blocks::{Block, bits};
use veilset_lists::{Batch, Bins, ItemSet, Schema, SpillContext};

use super::context::Context;
use super::digests;
use super::frontier::{Forest, Node};
use super::path::{Path, PathCodec};
use super::trie::{Trie, TrieBuilder};
use crate::error::Result;

const BIN_DEPTH: u32 = 9;
pub const BIN_COUNT: usize = 1 << BIN_DEPTH;

/// A trie for each bin. Those that do not fit in memory are rebuilt from a spill file.
pub struct BinnedTries {
    codec: PathCodec,
    /// One bit for each bin that has an item.
    is_occupied: Vec<u64>,
    /// The tries of the first bins.
    resident: Vec<Trie>,
    spilled: Option<Bins>,
}

impl BinnedTries {
    /// Builds all tries in memory, for `batches` of about `item_count` items in all.
    pub fn build_in_memory(
        schema: Schema,
        batches: impl Iterator<Item = io::Result<ItemSet>>,
        item_count: usize,
    ) -> io::Result<Self> {
        let codec = PathCodec { width: schema.width() };
        let mean_load = item_count / BIN_COUNT;
        let create_builder = |_| TrieBuilder::with_capacity(mean_load + 4 * mean_load.isqrt());
        let mut builders = Vec::from_iter((0..BIN_COUNT).map(create_builder));
        let (mut is_occupied, mut paths) = (vec![0; bits::count_words(BIN_COUNT)], Vec::new());
        for items in batches {
            let items = items?;
            encode_items(codec, &items, &mut paths);
            for (item, path) in items.iter().zip(&paths) {
                builders[mark_bin(path, &mut is_occupied)].push_item(codec, 0, item, path);
            }
        }
        let resident = builders.into_par_iter().map(|builder| builder.build(1)).collect();
        Ok(Self { codec, is_occupied, resident, spilled: None })
    }

    /// Writes `batches` to `spill`, and builds the tries of the first `resident_count` bins.
    pub fn build_spilled(
        schema: Schema,
        batches: impl Iterator<Item = io::Result<ItemSet>>,
        resident_count: usize,
        spill: &SpillContext,
    ) -> io::Result<Self> {
        let codec = PathCodec { width: schema.width() };
        let mut bins = Bins::new(schema, BIN_COUNT, spill);
        let (mut is_occupied, mut paths) = (vec![0; bits::count_words(BIN_COUNT)], Vec::new());
        for items in batches {
            let items = items?;
            encode_items(codec, &items, &mut paths);
            let indices = paths.iter().map(|path| mark_bin(path, &mut is_occupied) as u32);
            bins.push(&Batch::from(items), &Vec::from_iter(indices))?;
        }
        let resident = (0..resident_count).into_par_iter().map(|bin| load_trie(codec, &bins, bin));
        let resident = resident.collect::<io::Result<_>>()?;
        Ok(Self { codec, is_occupied, resident, spilled: Some(bins) })
    }

    /// Opens the union of all members' items.
    pub fn open_union(&self, context: &mut Context) -> Result<()> {
        thread::scope(|scope| {
            // The time to load a bin follows its size, so another thread does that well ahead.
            let (sender, receiver) = mpsc::sync_channel(self.resident.len());
            if let Some(bins) = &self.spilled {
                let mut tries =
                    (self.resident.len()..BIN_COUNT).map(|bin| load_trie(self.codec, bins, bin));
                scope.spawn(move || tries.all(|trie| sender.send(trie).is_ok()));
            }
            self.walk_parts(context, receiver.into_iter())
        })
    }

    fn walk_parts(
        &self,
        context: &mut Context,
        mut spilled_tries: impl Iterator<Item = io::Result<Trie>>,
    ) -> Result<()> {
        let mut is_live = self.is_occupied.clone();
        context.member.open_or(&mut is_live)?;
        if is_live.iter().all(|&word| word == 0) {
            return Ok(());
        }
        // A union that fills every bin may have any size. The first bin then serves as a sample.
        let mut bins = 0..if is_live.iter().all(|&word| word == u64::MAX) { 1 } else { BIN_COUNT };
        let (mut opened_count, mut expected_count) = (0, 0);
        loop {
            let resident = self.resident.iter().take(bins.end).skip(bins.start);
            let loaded = spilled_tries.by_ref().take(bins.len() - resident.len());
            let loaded = loaded.collect::<io::Result<Vec<_>>>()?;
            let tries = Vec::from_iter(resident.chain(&loaded));
            let live_bins =
                (0..).zip(bins.clone()).filter(|&(_, bin)| bits::get_bit(&is_live, bin));
            let roots = Vec::from_iter(live_bins.map(|(root_index, bin)| Node {
                prefix: (bin as Block) << (Block::BITS - BIN_DEPTH),
                handle: tries[root_index as usize].get_root(0),
                root_index,
                depth: BIN_DEPTH as u16,
                ..Node::default()
            }));
            let forest = Forest { tries: &tries, max_depth: self.codec.get_max_depth() };
            let opened = digests::open_items(context, forest, self.codec, &roots, expected_count)?;
            opened_count += opened.items.len();
            let is_held = opened.item_indices.iter().map(|&index| u8::from(index != 0));
            context.accept_items(&opened.items, is_held.collect())?;
            context.progress.part_count += 1;

            let remaining_bin_count = BIN_COUNT - bins.end;
            if remaining_bin_count == 0 {
                return Ok(());
            }
            let remaining_count = opened_count * remaining_bin_count / bins.end;
            context.expect_items(remaining_count)?;
            let part_count = remaining_count.div_ceil(context.part_item_count);
            let bin_count = remaining_bin_count.div_ceil(part_count.max(1));
            expected_count = opened_count * bin_count / bins.end;
            bins = bins.end..bins.end + bin_count;
        }
    }
}

fn encode_items(codec: PathCodec, items: &ItemSet, paths: &mut Vec<Path>) {
    let indices = (0..items.len()).into_par_iter().with_min_len(1 << 12);
    indices.map(|index| codec.encode_item(items.get(index))).collect_into_vec(paths);
}

/// Returns the bin of `path`, and sets that bit of `is_occupied`.
#[inline]
fn mark_bin(path: &Path, is_occupied: &mut [u64]) -> usize {
    let bin = (path.key >> (Block::BITS - BIN_DEPTH)) as usize;
    is_occupied[bin / 64] |= 1 << (bin % 64);
    bin
}

fn load_trie(codec: PathCodec, bins: &Bins, bin: usize) -> io::Result<Trie> {
    let items = bins.load(bin)?.items;
    let mut builder = TrieBuilder::with_capacity(items.len());
    for item in items.iter() {
        builder.push_item(codec, 0, item, &codec.encode_item(item));
    }
    Ok(builder.build(1))
}
