//! The state that the walks of one run share: the member, the limits and the result so far.

use rayon::prelude::*;
use veilset_blocks::bits;
use veilset_blocks::multiparty::Member;
use veilset_lists::{Items, Network, Schema};

use super::tags::FailureBudget;
use crate::error::{Error, GroupError, Inconsistency, Result};
use crate::multiparty::handshake::GroupParameters;
use crate::multiparty::options::{GroupOptions, MemoryLimits};
use crate::multiparty::outcome::Progress;
use crate::multiparty::sets::{self, SetBuilder};
use crate::types::MAX_ITEMS;

/// The fewest nodes for which a singleton test with a filter repays its rounds and its OT stream.
const MIN_FILTERED_BATCH_LEN: usize = 1 << 14;

/// About the OTs that a digested item takes with each peer, without and with the filter.
const OTS_PER_ITEM: [usize; 2] = [75, 26];

/// One member's state while the group computes its result.
pub struct Context<'a> {
    pub member: Member<'a>,
    pub progress: &'a mut Progress,
    pub budget: FailureBudget,
    pub result: SetBuilder,
    /// The items for which a part is planned, the same for all members.
    pub part_item_count: usize,
    /// Differs from [`MIN_FILTERED_BATCH_LEN`] only in tests.
    pub min_filtered_batch_len: usize,
    /// Counts the tags that the singleton tests compute.
    #[cfg(test)]
    pub tag_counter: Option<&'static std::sync::atomic::AtomicUsize>,
    schema: Schema,
    options: &'a GroupOptions,
    limits: &'a MemoryLimits,
    member_names: &'a [String],
    result_hasher: blake3::Hasher,
    expected_item_count: usize,
}

impl<'a> Context<'a> {
    pub fn new(
        member: Member<'a>,
        member_names: &'a [String],
        parameters: &GroupParameters,
        schema: Schema,
        options: &'a GroupOptions,
        limits: &'a MemoryLimits,
        progress: &'a mut Progress,
    ) -> Self {
        Self {
            member,
            progress,
            budget: FailureBudget::new(),
            result: SetBuilder::new(schema, options.with_counts, limits),
            part_item_count: parameters.part_item_count,
            min_filtered_batch_len: MIN_FILTERED_BATCH_LEN,
            #[cfg(test)]
            tag_counter: None,
            schema,
            options,
            limits,
            member_names,
            result_hasher: blake3::Hasher::new_derive_key("veilset v1 group result"),
            expected_item_count: 0,
        }
    }

    pub fn create_error(&self, cause: Inconsistency) -> Error {
        create_inconsistency(self.member_names, cause)
    }

    /// Fails if `item_bytes` of items exceed the memory for one part.
    pub fn check_memory(&self, item_bytes: usize) -> Result<()> {
        let fits = item_bytes <= self.limits.get_max_part_bytes();
        if fits { Ok(()) } else { Err(self.limits.create_error()) }
    }

    /// Fails if `node_count` nodes exceed the memory for one part.
    pub fn check_node_count(&self, node_count: usize) -> Result<()> {
        let fits = node_count <= self.limits.get_max_node_count();
        if fits { Ok(()) } else { Err(self.limits.create_error()) }
    }

    /// Notes that about `item_count` more digested items follow.
    pub fn expect_items(&mut self, item_count: usize) -> Result<()> {
        self.expected_item_count = self.progress.opened_item_count + item_count;
        let is_filtered = item_count.min(self.part_item_count) >= self.min_filtered_batch_len;
        Ok(self.member.reserve_ots(item_count * OTS_PER_ITEM[usize::from(is_filtered)])?)
    }

    /// Records that the members know `item_count` more items in full.
    pub fn add_opened_items(&mut self, item_count: usize) -> Result<()> {
        self.progress.opened_item_count += item_count;
        let done = self.progress.opened_item_count;
        if self.expected_item_count > 0 {
            self.member.report_progress(done as u64, self.expected_item_count.max(done) as u64);
        }
        check_item_count(done)
    }

    /// Validates opened `items` and adds them to the result. `is_held` has 1 for each that this
    /// member holds, and else 0.
    pub fn accept_items(&mut self, items: &Items, mut is_held: Vec<u8>) -> Result<()> {
        let (schema, widest) = (self.schema, self.options.get_widest());
        let indices = (0..items.len()).into_par_iter().with_min_len(1 << 12);
        if !indices.all(|index| schema.is_canonical(items.get(index))) {
            return Err(self.create_error(Inconsistency::InvalidItem { kind: schema.kind }));
        }
        let is_too_wide = |network: Network| network.is_wider_than(widest);
        if widest > 0 && items.iter().filter_map(Network::from_bytes).any(is_too_wide) {
            return Err(self.create_error(Inconsistency::WideNetwork));
        }
        if self.options.with_counts {
            self.open_holder_counts(&mut is_held)?;
            if is_held.contains(&0) {
                return Err(self.create_error(Inconsistency::InvalidCount));
            }
        } else {
            is_held.fill(1);
        }
        sets::hash_items(&mut self.result_hasher, items);
        self.result.push_items(items, &is_held)
    }

    /// Replaces each of `is_held` by its number of holders if the run has counts, and else by
    /// whether it has any.
    pub fn open_holder_counts(&mut self, is_held: &mut [u8]) -> Result<()> {
        if self.options.with_counts {
            self.member.open_sums(is_held)?;
            let is_in_range =
                is_held.iter().all(|&count| usize::from(count) <= self.member_names.len());
            return if is_in_range {
                Ok(())
            } else {
                Err(self.create_error(Inconsistency::InvalidCount))
            };
        }
        let mut words = bits::from_fn(is_held.len(), |index| is_held[index] != 0);
        self.member.open_or(&mut words)?;
        let words = &*words;
        is_held
            .iter_mut()
            .enumerate()
            .for_each(|(index, bit)| *bit = bits::get_bit(words, index).into());
        Ok(())
    }

    /// The digest of all opened values, of the items that this member decoded from them, and in an
    /// update of the previous union.
    pub fn compute_result_digest(&self, previous_digest: Option<[u8; 32]>) -> [u8; 32] {
        let digests = [self.member.get_transcript_digest(), previous_digest.unwrap_or_default()];
        self.result_hasher.clone().update(digests.as_flattened()).finalize().into()
    }
}

pub fn create_inconsistency(member_names: &[String], cause: Inconsistency) -> Error {
    let opener = member_names[veilset_blocks::multiparty::OPENER].clone();
    GroupError::Inconsistent { opener, cause }.into()
}

pub fn check_item_count(item_count: usize) -> Result<()> {
    match item_count <= MAX_ITEMS {
        true => Ok(()),
        false => Err(GroupError::TooManyItems { max_items: MAX_ITEMS }.into()),
    }
}
