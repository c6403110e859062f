//! Consumers of correlations, which process each batch while it is still in the cache.

use veilset_kernels::field::{CorrelationSlice, Field, Gf2};

use crate::{Block, Buffer};

/// A party's role in a correlation MAC = key + value * delta.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtRole {
    /// Holds the keys and [delta](crate::Party::delta).
    Sender,
    /// Holds the values, which are the choices of an OT, and their MACs.
    Receiver,
}

/// A destination for a known number of correlations, which can be split among threads.
pub trait CorrelationSink<F: Field>: Send + Sized {
    /// Returns the number of correlations that the sink still needs.
    fn remaining_count(&self) -> usize;

    /// Splits off the sink for the next `count` correlations. `count` is either all that remain or
    /// a multiple of 32, and of 512 in the fields whose values are bytes.
    fn split_front(&mut self, count: usize) -> Self;

    /// Consumes all remaining correlations: the sender's keys with no values, or the receiver's
    /// MACs and values.
    fn consume(self, blocks: &mut [Block], values: &[F::Value]);

    /// Splits off at most `batch_count` sinks of at most `batch_len` correlations each.
    fn split_batches(&mut self, batch_len: usize, batch_count: usize) -> Vec<Self> {
        let batch_count = batch_count.min(self.remaining_count().div_ceil(batch_len));
        (0..batch_count).map(|_| self.split_front(batch_len.min(self.remaining_count()))).collect()
    }
}

/// One party's share of correlations, held in memory.
pub struct Correlations<F: Field> {
    /// The sender's keys or the receiver's MACs.
    pub blocks: Buffer<Block>,
    /// The receiver's values. The buffer is empty at the sender.
    pub values: Buffer<F::Value>,
}

impl<F: Field> Correlations<F> {
    /// Allocates `count` correlations.
    pub fn zeroed(role: OtRole, count: usize) -> Self {
        let values = if role == OtRole::Receiver { count } else { 0 };
        Self { blocks: Buffer::zeroed(count), values: Buffer::zeroed(values) }
    }

    /// Returns the sink that overwrites these correlations.
    pub fn as_sink(&mut self) -> impl CorrelationSink<F> {
        SliceSink::<F> { blocks: &mut self.blocks, values: &mut self.values }
    }

    pub(super) fn get_range(&self, first: usize, count: usize) -> CorrelationSlice<'_, F> {
        let values = self.values.get(first..first + count).unwrap_or_default();
        CorrelationSlice { blocks: &self.blocks[first..first + count], values }
    }
}

struct SliceSink<'a, F: Field> {
    blocks: &'a mut [Block],
    values: &'a mut [F::Value],
}

fn split_front<'a, T>(slice: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    slice.split_off_mut(..count).unwrap_or_default()
}

impl<F: Field> CorrelationSink<F> for SliceSink<'_, F> {
    fn remaining_count(&self) -> usize {
        self.blocks.len()
    }

    fn split_front(&mut self, count: usize) -> Self {
        Self {
            blocks: split_front(&mut self.blocks, count),
            values: split_front(&mut self.values, count),
        }
    }

    fn consume(self, blocks: &mut [Block], values: &[F::Value]) {
        self.blocks.copy_from_slice(blocks);
        self.values.copy_from_slice(values);
    }
}

/// A sink that converts each word of 64 correlations into `width` output elements.
pub struct MapSink<'a, T, C> {
    output: &'a mut [T],
    width: usize,
    first_word_index: usize,
    convert: &'a C,
}

impl<'a, T, C> MapSink<'a, T, C> {
    /// Creates the sink that fills `output`. `convert` receives a word's index, its blocks, its
    /// values if this party is the receiver, and its output elements.
    pub fn new(output: &'a mut [T], width: usize, convert: &'a C) -> Self {
        Self { output, width, first_word_index: 0, convert }
    }
}

impl<F, T, C> CorrelationSink<F> for MapSink<'_, T, C>
where
    F: Field<Value = u8>,
    T: Send,
    C: Fn(usize, &[Block; 64], Option<&[u8; 64]>, &mut [T]) + Sync,
{
    fn remaining_count(&self) -> usize {
        self.output.len() / self.width * 64
    }

    fn split_front(&mut self, count: usize) -> Self {
        let front =
            Self { output: split_front(&mut self.output, count / 64 * self.width), ..*self };
        self.first_word_index += count / 64;
        front
    }

    fn consume(self, blocks: &mut [Block], values: &[u8]) {
        let mut values = values.as_chunks().0.iter();
        let words = blocks.as_chunks().0.iter().zip(self.output.chunks_mut(self.width));
        for (word_index, (blocks, output)) in (self.first_word_index..).zip(words) {
            (self.convert)(word_index, blocks, values.next(), output);
        }
    }
}

/// Fills a sink over `F` from correlated OTs, one for each bit of a value.
pub(crate) struct CombiningSink<F, S>(pub S, pub std::marker::PhantomData<F>);

impl<F: Field, S: CorrelationSink<F>> CorrelationSink<Gf2> for CombiningSink<F, S> {
    fn remaining_count(&self) -> usize {
        self.0.remaining_count() * F::BITS
    }

    fn split_front(&mut self, count: usize) -> Self {
        Self(self.0.split_front(count / F::BITS), self.1)
    }

    fn consume(self, blocks: &mut [Block], bits: &[u8]) {
        let count = self.0.remaining_count();
        for i in 0..count {
            blocks[i] = F::combine_blocks(&blocks[i * F::BITS..][..F::BITS]);
        }
        let values = Buffer::collect(bits.chunks_exact(F::BITS).map(F::from_bits));
        self.0.consume(&mut blocks[..count], &values);
    }
}
