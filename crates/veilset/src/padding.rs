//! Dummy items, which give a padded list the same work as a full one.

use std::borrow::Cow;

use veilset_blocks::Prg;
use veilset_lists::{Batch, ItemSet, Items, Schema, Width};

use crate::encoding;
use crate::error::Result;
use crate::input::{BATCH_ITEMS, LocalInput};
use crate::lengths::LengthSampler;
use crate::packing::CellSizes;
use crate::spec::{ItemEncoding, JobSpec};

/// A dummy starts with a secret 128-bit counter, so it equals no item of either party.
const COUNTER_BYTES: usize = size_of::<u128>();

/// Follows the counter. Covering reads it as a prefix length of 120, or as short domain labels.
const FILLER: &[u8] = b"x.dummy";

/// Yields the dummy items of a job with [`Options::pad_to`](crate::Options::pad_to), in batches.
///
/// Their lengths resemble the real items'. They are not canonical, and never reach a result.
pub struct PaddingGenerator {
    schema: Schema,
    has_values: bool,
    remaining_count: usize,
    counter: u128,
    mean_length: usize,
    lengths: LengthSampler,
    cell_sizes: CellSizes,
    /// The chunks of the envelope's pool that the real items leave free.
    free_chunks: usize,
    /// The counter, followed by enough filler for the longest dummy.
    template: Vec<u8>,
    rng: Prg,
}

impl PaddingGenerator {
    /// Starts the dummies that pad the job's list to its announced count.
    pub fn new(spec: &JobSpec) -> Result<Self> {
        let parameters = spec.get_parameters();
        let free_chunks = match spec.get_outgoing_encoding() {
            Some(ItemEncoding::Envelope) => {
                let pool_chunks = parameters.get_envelope_shape(spec.schema).chunk_count;
                pool_chunks.saturating_sub(spec.list.chunk_count)
            }
            _ => usize::MAX,
        };
        let (mut rng, mean_length) = (Prg::from_os()?, spec.list.get_mean_length(spec.schema));
        let lengths = spec.list.create_length_sampler(spec.schema);
        let filler = FILLER.iter().cycle().take(lengths.pick_length(u8::MAX));
        Ok(Self {
            schema: spec.schema,
            has_values: spec.list.has_values,
            remaining_count: parameters.item_count - spec.list.item_count,
            counter: rng.random_value::<u128>() >> 1,
            mean_length,
            lengths,
            cell_sizes: encoding::get_cell_sizes(spec.schema),
            free_chunks,
            template: [0; COUNTER_BYTES].iter().chain(filler).copied().collect(),
            rng,
        })
    }

    /// Returns the next dummy. `random` picks its length.
    fn generate_item(&mut self, random: u8) -> &[u8] {
        self.counter += 1;
        self.template[..COUNTER_BYTES].copy_from_slice(&self.counter.to_be_bytes());
        let length = match self.schema.width() {
            Width::Fixed(width) => width,
            Width::Variable { max, .. } => {
                let length = self.lengths.pick_length(random).clamp(COUNTER_BYTES, max);
                match self.free_chunks.checked_sub(self.cell_sizes.count_chunks(length)) {
                    Some(free_chunks) => {
                        self.free_chunks = free_chunks;
                        length
                    }
                    None => COUNTER_BYTES,
                }
            }
        };
        &self.template[..length]
    }

    /// The real items of `input`, followed by dummies up to `item_count`.
    pub(crate) fn pad_input(
        mut self,
        input: &LocalInput,
        item_count: usize,
    ) -> LocalInput<'static> {
        let mut items =
            Items::with_capacity(input.items.width(), item_count, item_count * self.mean_length);
        // A client pads to a server's batch size while connected, so this loop has one length.
        for (index, &random) in self.rng.random_values::<u8>(item_count).iter().enumerate() {
            match index < input.real_count {
                true => items.push(input.items.get(index)),
                false => items.push(self.generate_item(random)),
            }
        }
        let value_count = if self.has_values || !input.values.is_empty() { item_count } else { 0 };
        let values = (0..value_count).map(|index| *input.values.get(index).unwrap_or(&0));
        LocalInput {
            items: Cow::Owned(items),
            values: values.collect(),
            real_count: input.real_count,
        }
    }
}

impl Iterator for PaddingGenerator {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let count = Some(self.remaining_count.min(BATCH_ITEMS)).filter(|&count| count > 0)?;
        self.remaining_count -= count;
        let mut items = Items::with_capacity(self.schema.width(), count, count * self.mean_length);
        for &random in self.rng.random_values::<u8>(count).iter() {
            items.push(self.generate_item(random));
        }
        let values = self.has_values.then(|| vec![0; count]);
        Some(Batch { items: ItemSet::new(self.schema, items), values, payload: None })
    }
}
