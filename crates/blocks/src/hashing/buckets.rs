//! Partitions elements into buckets of a public capacity.

use super::sampling::select_bucket;
use crate::{Block, Buffer, FailureEvent, Prg, Result};

/// Elements partitioned into buckets of a fixed capacity.
pub struct Buckets<T: bytemuck::Pod> {
    slots: Buffer<T>,
    loads: Vec<usize>,
    capacity: usize,
}

impl<T: bytemuck::Pod> Buckets<T> {
    /// Inserts `create_element(i)` into the bucket that the high half of `hashes[i]` selects.
    pub fn from_hashes(
        hashes: &[Block],
        buckets: usize,
        capacity: usize,
        create_element: impl Fn(usize) -> T,
    ) -> Result<Self> {
        let indexed = hashes
            .iter()
            .enumerate()
            .map(|(i, &hash)| (select_bucket(hash, buckets), create_element(i)));
        Self::from_indexed(indexed, buckets, capacity)
    }

    /// Inserts each element into the bucket whose index accompanies it.
    pub fn from_indexed(
        mut elements: impl Iterator<Item = (usize, T)>,
        buckets: usize,
        capacity: usize,
    ) -> Result<Self> {
        let (mut slots, mut loads) = (Buffer::zeroed(buckets * capacity), vec![0; buckets]);
        let indexed = &mut *slots;
        elements.try_for_each(|(bucket, create_element)| {
            if loads[bucket] == capacity {
                return Err(FailureEvent::BucketOverflow { capacity });
            }
            indexed[bucket * capacity + loads[bucket]] = create_element;
            loads[bucket] += 1;
            Ok(())
        })?;
        Ok(Self { slots, loads, capacity })
    }

    /// Returns the elements of one bucket, followed by random ones up to the capacity. Work on the
    /// result takes the same time at any load.
    pub fn get_padded(&self, bucket: usize, rng: &mut Prg) -> Buffer<T> {
        rng.pad_values(self.get(bucket), self.capacity)
    }

    /// Returns the elements of one bucket.
    pub fn get(&self, bucket: usize) -> &[T] {
        &self.slots[bucket * self.capacity..][..self.loads[bucket]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_bucket_has_the_public_capacity_at_any_load() {
        let buckets = Buckets::<Block>::from_indexed([(1, 7), (1, 8)].into_iter(), 2, 5).unwrap();
        let mut rng = Prg::from_key(1);
        let [empty, loaded] = [0, 1].map(|bucket| buckets.get_padded(bucket, &mut rng));
        assert_eq!(loaded[..2], [7, 8]);
        assert_eq!(
            std::collections::HashSet::<&Block>::from_iter(empty.iter().chain(&*loaded)).len(),
            10
        );
    }

    #[test]
    fn a_bucket_overflow_is_an_error() {
        assert_eq!(
            Buckets::from_hashes(&[1, 2, 3], 2, 2, |i| i).err(),
            Some(FailureEvent::BucketOverflow { capacity: 2 }.into())
        );
    }
}
