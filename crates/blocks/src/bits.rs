//! Bit vectors stored as slices of words, least significant bit first.

use crate::Buffer;

/// Returns the number of words that hold `bits` bits.
pub fn count_words(bits: usize) -> usize {
    bits.div_ceil(64)
}

/// Returns the bit at `index`.
#[inline]
pub fn get_bit(words: &[u64], index: usize) -> bool {
    words[index / 64] >> (index % 64) & 1 == 1
}

/// XORs `bit` into the bit at `index`.
#[inline]
pub fn xor_bit(words: &mut [u64], index: usize, bit: bool) {
    words[index / 64] ^= u64::from(bit) << (index % 64);
}

/// Builds the vector whose bit i is `bit(i)`, with zeros from index `len` on.
pub fn from_fn(len: usize, mut bit: impl FnMut(usize) -> bool) -> Buffer<u64> {
    Buffer::collect((0..count_words(len)).map(|word| {
        let indices = 64 * word..len.min(64 * word + 64);
        indices.fold(0, |bits, index| bits | u64::from(bit(index)) << (index % 64))
    }))
}

/// Iterates over the indices of the set bits below `len`, in ascending order. Its duration reveals
/// the number of set bits.
pub fn iter_ones(words: &[u64], len: usize) -> impl Iterator<Item = usize> {
    let indices = words.iter().enumerate().flat_map(|(i, &word)| {
        let remainders = std::iter::successors(Some(word), |remainder| {
            Some(remainder & remainder.wrapping_sub(1))
        });
        remainders
            .take(word.count_ones() as usize)
            .map(move |remainder| 64 * i + remainder.trailing_zeros() as usize)
    });
    indices.take_while(move |&index| index < len)
}

/// XORs `others` into `bytes`, up to the end of the shorter slice.
#[inline]
pub fn xor_bytes(bytes: &mut [u8], others: &[u8]) {
    bytes.iter_mut().zip(others).for_each(|(byte, other)| *byte ^= other);
}

/// Concatenates the first `width` bytes of each cell.
pub(crate) fn truncate_cells<T: bytemuck::Pod>(cells: &[T], width: usize) -> Buffer<u8> {
    let mut bytes = Buffer::zeroed(cells.len() * width);
    for (bytes, cell) in bytes.chunks_mut(width).zip(cells) {
        bytes.copy_from_slice(&bytemuck::bytes_of(cell)[..width]);
    }
    bytes
}

/// Converts each byte string to a cell by appending zeros.
pub(crate) fn zero_extend_cells<'a, T: bytemuck::Pod>(
    prefixes: impl ExactSizeIterator<Item = &'a [u8]>,
) -> Buffer<T> {
    Buffer::collect(prefixes.map(|prefix| {
        let mut cell = T::zeroed();
        bytemuck::bytes_of_mut(&mut cell)[..prefix.len()].copy_from_slice(prefix);
        cell
    }))
}
