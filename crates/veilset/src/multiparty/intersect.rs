//! A group's intersection: the opener finds the common items, and sends them to the others.
//!
//! The trie cannot serve here: an AND opened on an inner node is no function of the intersection.

use std::borrow::Cow;

use rayon::prelude::*;
use veilset_blocks::hashing::compute_digests;
use veilset_blocks::multiparty::OPENER;
use veilset_blocks::{Prg, bits};
use veilset_lists::{ItemSet, Items, Width};

use super::options::MemoryLimits;
use super::sets::{self, ResultSet, SetBuilder};
use super::walk::context::{self, Context};
use crate::error::{Inconsistency, JobError, Result};
use crate::input::BatchSource;
use crate::types::MAX_ITEMS;

/// The memory for each item of the larger list in an OPPRF.
const BYTES_PER_ITEM: usize = 256;

/// All that a member computes for an intersection before it connects.
pub struct IntersectionInput<'a> {
    own: Cow<'a, ItemSet>,
    /// A string of fixed width for each item, and then random ones up to the announced count. The
    /// time to digest them thus shows neither the list's size nor its lengths.
    keys: Items,
}

impl<'a> IntersectionInput<'a> {
    pub fn new(
        own: &'a dyn BatchSource,
        pad_to: Option<usize>,
        limits: &MemoryLimits,
    ) -> Result<Self> {
        let item_count = own.item_count();
        let pad_to = pad_to.unwrap_or(item_count);
        if pad_to < item_count {
            return Err(JobError::PaddingTooSmall { pad_to, item_count }.into());
        } else if pad_to > MAX_ITEMS {
            return Err(JobError::TooManyItems { max_items: MAX_ITEMS }.into());
        }
        limits.check_index(pad_to * BYTES_PER_ITEM / 2, None)?;
        let own = sets::load_items(own)?;
        let (key_len, mut keys) = match own.width() {
            Width::Fixed(width) => (width, own.as_bytes().to_vec()),
            Width::Variable { .. } => {
                let hash_item = |index| *blake3::hash(own.get(index)).as_bytes();
                let hashes: Vec<_> = (0..item_count).into_par_iter().map(hash_item).collect();
                (blake3::OUT_LEN, hashes.into_flattened())
            }
        };
        keys.resize(pad_to * key_len, 0);
        Prg::from_os()?.apply_keystream(&mut keys[item_count * key_len..]);
        Ok(Self { own, keys: Items::from_fixed(key_len, keys) })
    }

    pub fn get_announced_count(&self) -> usize {
        self.keys.len()
    }

    /// Adds the intersection to the result. `item_counts` has each member's announced count.
    pub fn open_intersection(
        &self,
        context: &mut Context,
        item_counts: &[usize],
        limits: &MemoryLimits,
    ) -> Result<()> {
        context.member.start_phase("intersect");
        let peer_counts =
            if context.member.is_opener() { item_counts } else { &item_counts[OPENER..=OPENER] };
        if peer_counts.iter().any(|count| (count * BYTES_PER_ITEM) as u64 > limits.total_bytes) {
            return Err(limits.create_error());
        }
        let digests =
            compute_digests(&context.member.derive_common_cipher(), self.keys.len(), |index| {
                self.keys.get(index)
            });
        context.progress.is_released = true;
        let mut common = Items::new(self.own.width());
        if let Some(is_common) = context.member.find_common_digests(&digests, item_counts)? {
            let indices = bits::iter_ones(&is_common, self.keys.len());
            common.extend(
                indices.filter(|&index| index < self.own.len()).map(|index| self.own.get(index)),
            );
        }
        let max_count = item_counts.iter().copied().fold(usize::MAX, usize::min);
        let common = publish_items(context, common, max_count)?;
        context.add_opened_items(common.len())?;
        context.accept_items(&common, vec![1; common.len()])
    }

    /// Checks the result against this member's list, so the group must be closed.
    pub fn assemble_output(
        &self,
        result: SetBuilder,
        member_names: &[String],
    ) -> Result<ResultSet> {
        let (pushed_count, mut held_count) = (result.get_pushed_count(), 0);
        let all = result.finish()?;
        sets::visit_membership(&all, &*self.own, |_, is_held| {
            held_count += is_held.iter().filter(|&&bit| bit == 1).count();
            Ok(())
        })?;
        match held_count == pushed_count {
            true => Ok(all),
            false => Err(context::create_inconsistency(member_names, Inconsistency::ForeignItem)),
        }
    }
}

/// Returns the opener's `items`, of which there may be `max_count`.
fn publish_items(context: &mut Context, items: Items, max_count: usize) -> Result<Items> {
    let (width, mut count) = (items.width(), [items.len() as u64]);
    context.member.publish_values(&mut count)?;
    if count[0] > max_count as u64 {
        return Err(context.create_error(Inconsistency::ForeignItem));
    }
    let mut lengths = Vec::from_iter(items.iter().map(|item| item.len() as u32));
    lengths.resize(count[0] as usize, width.max() as u32);
    if let Width::Variable { max, .. } = width {
        context.member.publish_values(&mut lengths)?;
        if lengths.iter().any(|&length| length as usize > max) {
            return Err(context.create_error(Inconsistency::InvalidBody));
        }
    }
    let lengths = lengths.iter().map(|&length| length as usize);
    let (byte_count, mut bytes) = (lengths.clone().sum(), items.into_bytes());
    context.check_memory(byte_count)?;
    bytes.resize(byte_count, 0);
    context.member.publish_values(&mut bytes)?;
    Ok(match width {
        Width::Fixed(width) => Items::from_fixed(width, bytes),
        Width::Variable { .. } => Items::from_lengths(width, bytes, lengths),
    })
}
