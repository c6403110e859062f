//! Sets that are in memory or in spill files, and the streaming operations on them.

use std::borrow::Cow;
use std::{io, mem};

use veilset_lists::{Batch, ExternalSorter, ItemSet, Items, LargeSet, Schema, Width};

use super::options::{GroupOptions, MemoryLimits};
use crate::error::Result;
use crate::input::{BatchSource, Batches, MemoryList};
use crate::options::get_memory_limit;

/// A set in a group's result.
#[derive(Debug)]
pub enum ResultSet {
    /// A set that fits in its share of the memory limit.
    Memory(Batch),
    /// A set in spill files.
    Spilled(LargeSet),
}

impl ResultSet {
    /// Returns the whole set in memory.
    pub fn load(self) -> io::Result<Batch> {
        match self {
            Self::Memory(batch) => Ok(batch),
            Self::Spilled(set) => concatenate_batches(&set),
        }
    }

    pub(super) fn create_empty(schema: Schema) -> Self {
        Self::Memory(ItemSet::empty(schema).into())
    }

    fn as_source(&self) -> &dyn BatchSource {
        match self {
            Self::Memory(batch) => batch,
            Self::Spilled(set) => set,
        }
    }
}

impl BatchSource for ResultSet {
    fn schema(&self) -> Schema {
        self.as_source().schema()
    }

    fn item_count(&self) -> usize {
        self.as_source().item_count()
    }

    fn has_values(&self) -> bool {
        self.as_source().has_values()
    }

    fn as_memory(&self) -> Option<MemoryList<'_>> {
        self.as_source().as_memory()
    }

    fn read_batches(&self) -> Batches<'_> {
        self.as_source().read_batches()
    }
}

impl GroupOptions {
    /// The items of `left` that `right` lacks, within these options' memory limit.
    pub fn compute_difference(
        &self,
        left: &dyn BatchSource,
        right: &dyn BatchSource,
    ) -> Result<ResultSet> {
        let limits =
            MemoryLimits { total_bytes: get_memory_limit(self.memory), spill: self.spill.clone() };
        compute_difference(left, right, &limits)
    }
}

/// Collects a [`ResultSet`] from items in any order.
pub struct SetBuilder {
    schema: Schema,
    limits: MemoryLimits,
    items: Items,
    counts: Option<Vec<i64>>,
    sorter: Option<ExternalSorter>,
    pushed_count: usize,
}

impl SetBuilder {
    pub fn new(schema: Schema, with_counts: bool, limits: &MemoryLimits) -> Self {
        let (items, counts) = (Items::new(schema.width()), with_counts.then(Vec::new));
        Self { schema, limits: limits.clone(), items, counts, sorter: None, pushed_count: 0 }
    }

    /// The number of items pushed, repeated ones included.
    pub fn get_pushed_count(&self) -> usize {
        self.pushed_count
    }

    /// The items that have not been spilled.
    pub fn get_resident_items(&self) -> &Items {
        &self.items
    }

    /// Adds the canonical `items` whose element of `counts` is not zero.
    pub fn push_items(&mut self, items: &Items, counts: &[u8]) -> Result<()> {
        let earlier_len = self.items.len();
        if counts.contains(&0) {
            let kept = items.iter().zip(counts).filter(|(_, count)| **count != 0);
            self.items.extend(kept.map(|(item, _)| item));
        } else {
            self.items.append(items);
        }
        self.pushed_count += self.items.len() - earlier_len;
        if let Some(values) = &mut self.counts {
            values
                .extend(counts.iter().filter(|count| **count != 0).map(|&count| i64::from(count)));
        }

        let is_variable = matches!(self.schema.width(), Width::Variable { .. });
        let word_count =
            self.items.len() * (usize::from(is_variable) + usize::from(self.counts.is_some()));
        if self.items.as_bytes().len() + 8 * word_count <= self.limits.get_max_resident_bytes() {
            return Ok(());
        }
        let batch = self.take_batch()?;
        let spill = self.limits.spill.as_ref().ok_or_else(|| self.limits.create_error())?;
        Ok(self
            .sorter
            .get_or_insert_with(|| ExternalSorter::new(self.schema, spill))
            .push(batch)?)
    }

    pub fn finish(mut self) -> io::Result<ResultSet> {
        let batch = self.take_batch()?;
        let Some(mut sorter) = self.sorter else { return Ok(ResultSet::Memory(batch)) };
        sorter.push(batch)?;
        sorter.finish().map(ResultSet::Spilled)
    }

    fn take_batch(&mut self) -> io::Result<Batch> {
        let items = mem::replace(&mut self.items, Items::new(self.schema.width()));
        Ok(Batch::from_unsorted(self.schema, items, self.counts.as_mut().map(mem::take), None)?)
    }
}

/// Calls `visit` with the items of `source`, in ascending pieces. A list in memory is not copied.
pub fn visit_items(
    source: &dyn BatchSource,
    mut visit: impl FnMut(&ItemSet) -> Result<()>,
) -> Result<()> {
    match source.as_memory() {
        Some(list) => visit(list.items),
        None => source.read_batches().try_for_each(|batch| visit(&batch?.items)),
    }
}

/// Calls `visit` with the items of `left`, and for each with 1 if `right` has it and else 0.
pub fn visit_membership(
    left: &dyn BatchSource,
    right: &dyn BatchSource,
    mut visit: impl FnMut(&ItemSet, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let mut right_batches = right.read_batches();
    let (mut right_items, mut right_index) = (ItemSet::empty(right.schema()), 0);
    left.read_batches().try_for_each(|batch| {
        let items = batch?.items;
        let (mut is_member, mut index) = (vec![0; items.len()], 0);
        while index < items.len() {
            if right_index == right_items.len() {
                let Some(batch) = right_batches.next() else { break };
                (right_items, right_index) = (batch?.items, 0);
                continue;
            }
            let order =
                veilset_lists::compare_items(items.get(index), right_items.get(right_index));
            is_member[index] = u8::from(order.is_eq());
            index += usize::from(order.is_le());
            right_index += usize::from(order.is_ge());
        }
        visit(&items, &mut is_member)
    })
}

/// The items of `left` that `right` lacks.
pub fn compute_difference(
    left: &dyn BatchSource,
    right: &dyn BatchSource,
    limits: &MemoryLimits,
) -> Result<ResultSet> {
    let mut difference = SetBuilder::new(left.schema(), false, limits);
    visit_membership(left, right, |items, is_member| {
        is_member.iter_mut().for_each(|bit| *bit ^= 1);
        difference.push_items(items, is_member)
    })?;
    Ok(difference.finish()?)
}

/// The items of `source` in memory.
pub fn load_items(source: &dyn BatchSource) -> io::Result<Cow<'_, ItemSet>> {
    Ok(match source.as_memory() {
        Some(list) => Cow::Borrowed(list.items),
        None => Cow::Owned(concatenate_batches(source)?.items),
    })
}

fn concatenate_batches(source: &dyn BatchSource) -> io::Result<Batch> {
    let (mut items, mut values) = (Items::new(source.schema().width()), Vec::new());
    for batch in source.read_batches() {
        let batch = batch?;
        items.append(&batch.items);
        values.extend(batch.values.unwrap_or_default());
    }
    Ok(Batch::from_unsorted(source.schema(), items, source.has_values().then_some(values), None)?)
}

/// Hashes the concatenation of `items`, in a way that does not depend on how a list is batched.
pub fn hash_items(hasher: &mut blake3::Hasher, items: &Items) {
    if let Width::Fixed(_) = items.width() {
        hasher.update(items.as_bytes());
        return;
    }
    // BLAKE3 is several times faster on long inputs.
    let mut buffer = Vec::new();
    for item in items.iter() {
        buffer.extend_from_slice(&(item.len() as u32).to_le_bytes());
        buffer.extend_from_slice(item);
        if buffer.len() >= 1 << 18 {
            hasher.update(&buffer);
            buffer.clear();
        }
    }
    hasher.update(&buffer);
}
