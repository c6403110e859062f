//! The work on a list that needs no seed, and so is done before the peer can time it.

use std::io;

use veilset_lists::{Batch, RecordSet, Schema, SpillContext, SpillStore};

use crate::error::Result;
use crate::estimate;
use crate::input::{BatchSource, LocalInput, MemoryList};
use crate::padding::PaddingGenerator;
use crate::prefixes;
use crate::shard::executor::PaddedBatches;
use crate::spec::JobSpec;

/// A padded list keeps one such part of the memory limit in memory, and the rest on disk.
const RESIDENT_PARTS: u64 = 16;

/// The input of a run that is not sharded, with as many items as the job announces.
pub fn prepare_input<'a>(spec: &JobSpec, list: MemoryList<'a>) -> Result<LocalInput<'a>> {
    let entries =
        if spec.is_covering() { prefixes::normalise_entries(spec, list) } else { list.into() };
    if !spec.is_covering() && spec.options.pad_to.is_none() {
        return Ok(entries);
    }
    pad_input(spec, &entries)
}

/// The keys of `records`, padded, each with its index as its value.
pub fn prepare_keys(spec: &JobSpec, records: &RecordSet) -> Result<LocalInput<'static>> {
    let indices = Vec::from_iter(0..records.keys().len() as i64);
    let list = MemoryList { items: records.keys(), values: Some(&indices) };
    pad_input(
        spec,
        &if spec.is_covering() { prefixes::normalise_entries(spec, list) } else { list.into() },
    )
}

pub fn pad_input(spec: &JobSpec, input: &LocalInput) -> Result<LocalInput<'static>> {
    Ok(PaddingGenerator::new(spec)?.pad_input(input, spec.get_parameters().get_key_count()))
}

/// A padded list for a sharded run. Real and dummy items are stored alike, so reading them takes
/// the same time whether the list was short, long or spilled.
pub struct StagedList {
    schema: Schema,
    store: SpillStore,
    real_batch_count: usize,
    /// For the rest of the run. The list's own context has as much budget left as its size allows.
    pub spill: SpillContext,
}

impl StagedList {
    pub fn new(
        spec: &JobSpec,
        source: &dyn BatchSource,
        spill: Option<&SpillContext>,
    ) -> Result<Self> {
        let spill = match spill {
            None => SpillContext::in_memory(),
            Some(spill) => {
                let budget = spec.memory_limit / RESIDENT_PARTS;
                let list_bytes =
                    estimate::estimate_list_bytes(spec, spec.get_parameters().item_count);
                estimate::check_disk_space(spill, (2 * list_bytes as u64).saturating_sub(budget))?;
                SpillContext::new(
                    Some(spill.directory().to_owned()),
                    budget.try_into().unwrap_or(usize::MAX),
                )
            }
        };
        let mut store = SpillStore::new(&spill);
        for batch in source.read_batches() {
            store.push(&[&batch?.to_bytes()])?;
        }
        let real_batch_count = store.len();
        for batch in PaddingGenerator::new(spec)? {
            store.push(&[&batch.to_bytes()])?;
        }
        Ok(Self { schema: spec.schema, store, real_batch_count, spill })
    }

    pub fn read_batches(&self) -> PaddedBatches<'_> {
        Box::new((0..self.store.len()).map(|record| -> io::Result<_> {
            let batch = self
                .store
                .visit_record(record, |bytes| Batch::from_bytes(self.schema, bytes))??;
            Ok((batch, record >= self.real_batch_count))
        }))
    }
}
