//! Large arrays that cause few page faults and are zeroized on drop.

use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::pages::{self, HUGE_PAGE};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

enum Storage {
    Heap(Vec<CacheLine>),
    Mapped(MmapMut),
}

/// A fixed-length array that is initialized to zero, aligned to a cache line, backed by huge pages
/// if it is large, and zeroized on drop.
pub struct Buffer<T: Pod> {
    storage: Storage,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// Allocates `len` zeros.
    pub fn zeroed(len: usize) -> Self {
        let bytes = len.checked_mul(size_of::<T>()).expect("the size fits the address space");
        let storage =
            match (bytes >= HUGE_PAGE / 4).then(|| pages::acquire_mapping(bytes)).flatten() {
                Some(pages) => Storage::Mapped(pages),
                None => Storage::Heap(vec![CacheLine::zeroed(); bytes.div_ceil(64)]),
            };
        Self { storage, len, element: PhantomData }
    }

    /// Collects the elements of an iterator.
    pub fn collect(elements: impl ExactSizeIterator<Item = T>) -> Self {
        let mut buffer = Self::zeroed(elements.len());
        buffer.iter_mut().zip(elements).for_each(|(destination, element)| *destination = element);
        buffer
    }

    /// Copies the elements of `source` at `indices`.
    pub fn gather(source: &[T], indices: &[u32]) -> Self {
        Self::collect(indices.iter().map(|&index| source[index as usize]))
    }

    /// Reinterprets the bytes as elements of another type. Panics unless they divide evenly.
    pub fn cast<U: Pod>(mut self) -> Buffer<U> {
        let len = bytemuck::cast_slice::<T, U>(&self).len();
        self.len = 0;
        Buffer { storage: self.take_storage(), len, element: PhantomData }
    }

    fn take_storage(&mut self) -> Storage {
        mem::replace(&mut self.storage, Storage::Heap(Vec::new()))
    }

    /// Returns the bytes of the elements.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        let all: &[u8] = match &self.storage {
            Storage::Heap(lines) => bytemuck::cast_slice(lines),
            Storage::Mapped(pages) => pages,
        };
        &all[..self.len * size_of::<T>()]
    }

    /// Returns the bytes of the elements mutably.
    #[inline]
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        let all: &mut [u8] = match &mut self.storage {
            Storage::Heap(lines) => bytemuck::cast_slice_mut(lines),
            Storage::Mapped(pages) => pages,
        };
        &mut all[..self.len * size_of::<T>()]
    }
}

impl<T: Pod> Default for Buffer<T> {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

impl<T: Pod> From<&[T]> for Buffer<T> {
    fn from(elements: &[T]) -> Self {
        let mut buffer = Self::zeroed(elements.len());
        buffer.copy_from_slice(elements);
        buffer
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.as_bytes())
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.as_bytes_mut())
    }
}

impl<T: Pod> Drop for Buffer<T> {
    fn drop(&mut self) {
        let bytes = self.as_bytes_mut();
        bytes.fill(0);
        zeroize::optimization_barrier(bytes);
        if let Storage::Mapped(mapping) = self.take_storage() {
            pages::release_mapping(mapping);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_zeroed_and_aligned_at_every_size_and_after_reuse() {
        crate::with_buffer_pool(|| {
            for len in [0, 1, 7, 100_000, 100_001, 1_000_001, 300_000, 2_000_000, 1_000_001] {
                let mut buffer = Buffer::<u128>::zeroed(len);
                assert_eq!(buffer.len(), len);
                assert_eq!(buffer.as_ptr().addr() % 64, 0);
                assert!(buffer.iter().all(|&element| element == 0));
                buffer.fill(1);
            }
        });
    }
}
