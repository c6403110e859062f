//! Splits and merges the parts of a list, which travel between workers as bytes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use veilset::lists::{
    AnyList, Batch, FileError, ItemSet, Items, List, ReadOptions, Schema, SpillContext,
};
use veilset::shard::{AttemptId, ListSummary, PaddingGenerator, ShardCheckpoint, ShardInput};

use super::spec::ShardedJob;
use crate::array::Array;
use crate::error::Result;
use crate::input::TableColumns;
use crate::keywords::Keywords;
use crate::settings::extract_entry_options;

/// An encoded [`ShardInput`]: real items, and dummy items.
pub type Part<Bytes = PyBackedBytes> = (Bytes, Bytes);

pub fn decode_part(schema: Schema, (real, padding): &Part) -> std::io::Result<ShardInput> {
    Ok(ShardInput {
        real: Batch::from_bytes(schema, real)?,
        padding: Batch::from_bytes(schema, padding)?,
    })
}

/// Rejects a checkpoint that Ray has recomputed, by an attempt that the parties never reconciled.
pub fn decode_checkpoint(
    bytes: &[u8],
    attempt: &AttemptId,
) -> std::result::Result<ShardCheckpoint, veilset::Error> {
    let checkpoint = ShardCheckpoint::from_bytes(bytes)?;
    (checkpoint.attempt == *attempt).then_some(checkpoint).ok_or(veilset::Error::InvalidCheckpoint)
}

fn encode_empty_batch(schema: Schema) -> Vec<u8> {
    Batch::from(ItemSet::empty(schema)).to_bytes()
}

/// Encodes `part_count` batches. `part_indices` has the part of each item.
fn scatter_batch(
    batch: &Batch,
    part_indices: impl IntoIterator<Item = usize>,
    part_count: usize,
) -> impl Iterator<Item = Vec<u8>> {
    let mut item_indices = vec![Vec::new(); part_count];
    part_indices.into_iter().enumerate().for_each(|(index, part)| item_indices[part].push(index));
    item_indices.into_iter().map(|indices| batch.select(indices).to_bytes())
}

fn merge_batches(schema: Schema, batches: Vec<Batch>) -> Result<Batch> {
    let (mut items, mut values, mut payload) = (Items::new(schema.width()), None, None);
    for batch in batches {
        items.append(&batch.items);
        if let Some(batch_values) = batch.values {
            values.get_or_insert_with(Vec::new).extend(batch_values);
        }
        if let Some(batch_payload) = batch.payload {
            payload.get_or_insert_with(|| Items::new(Batch::PAYLOAD_WIDTH)).append(&batch_payload);
        }
    }
    Ok(Batch::from_unsorted(schema, items, values, payload).map_err(FileError::from)?)
}

fn expect_in_memory(list: &AnyList) -> &List {
    let AnyList::Memory(list) = list else { unreachable!("a block has no memory limit") };
    list
}

/// Parses a block into `part_count` parts, such that equal items of all blocks are in equal parts.
/// Also returns how many rows were skipped, and the cause for one of them.
#[pyfunction]
#[expect(clippy::type_complexity)]
pub fn partition_block(
    py: Python,
    job: ShardedJob,
    block: TableColumns,
    part_count: usize,
) -> Result<(Vec<Part<Vec<u8>>>, u64, Option<String>)> {
    py.detach(|| {
        let input =
            block.parse(job.entry_options.clone(), usize::MAX, &SpillContext::in_memory())?;
        let List { set, values, .. } = expect_in_memory(&input.list);
        let mut batch = Batch { items: set.clone(), values: values.clone(), payload: None };
        if let Some(exclusion) = job.decode_exclusion()? {
            batch = exclusion.filter_batch(&batch)?;
        }
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let part_indices =
            batch.items.iter().map(|item| hasher.hash_one(item) as usize % part_count);
        let parts = scatter_batch(&batch, part_indices, part_count)
            .map(|real| (real, encode_empty_batch(job.schema)));
        Ok((parts.collect(), input.skipped_count, input.skipped_cause))
    })
}

/// Returns the distinct keys of a block as text columns and, for each valid entry in the order of
/// the rows, the index of its row and of its key.
#[pyfunction]
pub fn canonicalize_keys(
    py: Python,
    keywords: Keywords,
    block: TableColumns,
) -> Result<(Vec<Array>, Array, Array)> {
    let options = ReadOptions { keep_rows: true, ..extract_entry_options(&keywords)? };
    py.detach(|| {
        let list = block.parse(options, usize::MAX, &SpillContext::in_memory())?.list;
        let (keys, mut key_index, mut entries) = (&expect_in_memory(&list).set, 0, Vec::new());
        list.visit_rows(|item, row| {
            key_index += usize::from(keys.get(key_index) != item);
            entries.push((Some(row.line()), Some(key_index as u64)));
        })?;
        entries.sort_unstable();
        let (row_indices, key_indices): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let keys = Array::from_keys_as_text(keys);
        Ok((keys, Array::from_indices(row_indices), Array::from_indices(key_indices)))
    })
}

/// Merges parts of `stage` into one without duplicates.
#[pyfunction]
pub fn merge_parts(
    py: Python,
    job: ShardedJob,
    stage: usize,
    parts: Vec<Part>,
) -> Result<Part<Vec<u8>>> {
    let schema = job.get_stage_schema(stage);
    py.detach(|| {
        let inputs = parts
            .iter()
            .map(|part| decode_part(schema, part).map(|input| (input.real, input.padding)));
        let (real, padding) = inputs.collect::<std::io::Result<_>>()?;
        Ok((merge_batches(schema, real)?.to_bytes(), merge_batches(schema, padding)?.to_bytes()))
    })
}

/// The part's [`ListSummary`], as JSON.
#[pyfunction]
pub fn summarize_part(job: ShardedJob, part: Part) -> Result<String> {
    let summary = ListSummary::from_source(&decode_part(job.schema, &part)?.real)?;
    Ok(serde_json::to_string(&summary).expect("a summary is plain data"))
}

/// Splits a part by shard. With a checkpoint and its attempt, the part is a finished shard of the
/// first stage, and its input to the second stage is split.
#[pyfunction]
pub fn split_part(
    py: Python,
    job: ShardedJob,
    part: Part,
    finished: Option<(PyBackedBytes, AttemptId)>,
) -> Result<Vec<Part<Vec<u8>>>> {
    job.run_step(py, |session| {
        let (mut input, stage) = (decode_part(job.schema, &part)?, usize::from(finished.is_some()));
        if let Some((checkpoint, attempt)) = &finished {
            input = session.derive_next_stage(input, decode_checkpoint(checkpoint, attempt)?)?;
        }
        let [real, padding] = [&input.real, &input.padding].map(|batch| {
            let shards = session.assign_shards(stage, &batch.items).into_iter();
            scatter_batch(batch, shards.map(|shard| shard as usize), session.shard_count())
        });
        Ok(real.zip(padding).collect())
    })
}

/// The attempt that produced `checkpoint`.
#[pyfunction]
pub fn read_attempt_id(checkpoint: &[u8]) -> Result<AttemptId> {
    Ok(ShardCheckpoint::from_bytes(checkpoint)?.attempt)
}

/// Iterates over the dummy items of a job with `pad_to`, in parts of about `part_size` items.
#[pyclass(module = "veilset._native")]
pub struct PaddingParts {
    generator: PaddingGenerator,
    schema: Schema,
    part_size: usize,
}

#[pymethods]
impl PaddingParts {
    #[new]
    fn new(job: ShardedJob, part_size: usize) -> Result<Self> {
        Ok(Self {
            generator: PaddingGenerator::new(&job.create_spec()?)?,
            schema: job.schema,
            part_size,
        })
    }

    fn __iter__(iterator: PyRef<Self>) -> PyRef<Self> {
        iterator
    }

    fn __next__(&mut self) -> Result<Option<Part<Vec<u8>>>> {
        let (mut batches, mut item_count) = (Vec::new(), 0);
        while item_count < self.part_size
            && let Some(batch) = self.generator.next()
        {
            item_count += batch.len();
            batches.push(batch);
        }
        let padding = merge_batches(self.schema, batches)?.to_bytes();
        Ok((item_count > 0).then(|| (encode_empty_batch(self.schema), padding)))
    }
}
