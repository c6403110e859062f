//! The LPN code of GF(2) and GF(16), in which four interleaved instances share each matrix row.
//!
//! Random reads of the secret bound the speed. The matrix is therefore sampled a few rows at a time,
//! so that prefetches stay in flight while the cipher runs.

use super::traits::{ENCODE_STEP, LOCALITY, select_column};
use crate::batch::create_counters;
use crate::gf16::mul_by_x;
use crate::vector::{Vector, kernel};
use crate::{Block, Buffer, Cipher, Quad};

const ROWS_PER_STEP: usize = ENCODE_STEP / 4;

/// The number of rows that are sampled together, and by which prefetching runs ahead.
const ROWS_PER_GROUP: usize = 8;

/// Each term of a row takes 32 bits of keystream.
const VECTORS_PER_GROUP: usize = ROWS_PER_GROUP * LOCALITY / 16;

/// For each element of GF(16), the integer that has its bit b at index 16 b.
static SPREAD_BITS: [u64; 16] = {
    let (mut table, mut element) = ([0; 16], 0);
    while element < 16 {
        table[element] = (element as u64 * 0x2000_4000_8001) & 0x0001_0001_0001_0001;
        element += 1;
    }
    table
};

/// An LPN secret. `packed_values` is either empty or has an entry for each entry of `blocks`.
#[derive(Clone, Copy)]
struct Secret<'a> {
    blocks: &'a [Quad],
    packed_values: &'a [u8],
}

/// Consecutive rows of the matrix.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct RowGroup {
    columns: [[u32; LOCALITY]; ROWS_PER_GROUP],
    /// Non-zero elements of GF(16). They are not used over GF(2).
    coefficients: [[u32; LOCALITY]; ROWS_PER_GROUP],
}

impl RowGroup {
    /// Samples the rows. The high bits of a random word select a column, and its low byte a
    /// coefficient.
    #[inline(always)]
    fn sample<V: Vector, const BITS: usize>(
        &mut self,
        matrix: &Cipher,
        group_index: usize,
        column_count: u32,
    ) {
        let mut keystream: [V; VECTORS_PER_GROUP] =
            create_counters((4 * VECTORS_PER_GROUP * group_index) as Block);
        matrix.encrypt_vectors(&mut keystream);
        let random_words: &[u32] = bytemuck::cast_slice(&keystream);
        for (column, &random) in self.columns.as_flattened_mut().iter_mut().zip(random_words) {
            *column = select_column(random, column_count);
        }
        if BITS > 1 {
            let coefficients = self.coefficients.as_flattened_mut();
            for (coefficient, &random) in coefficients.iter_mut().zip(random_words) {
                *coefficient = (((random & 0xff) * 15) >> 8) + 1;
            }
        }
    }

    /// Adds the product of one row with the secret blocks to `output`, and prefetches for the same
    /// row of `next_group`. If `HAS_VALUES`, returns the row's product with the secret values, as
    /// the input of [`unpack_value_sum`].
    ///
    /// # Safety
    /// The group must have been sampled for the length of `secret`. If `HAS_VALUES`, `secret` must
    /// have values.
    #[inline(always)]
    unsafe fn multiply_row<V: Vector, const BITS: usize, const HAS_VALUES: bool>(
        &self,
        next_group: &Self,
        row: usize,
        secret: Secret,
        output: &mut Quad,
    ) -> u64 {
        let (mut block_sum, mut value_sum) = (V::load(output), 0);
        for term in 0..LOCALITY {
            let next_column = next_group.columns[row][term] as usize;
            V::prefetch(secret.blocks.as_ptr().wrapping_add(next_column));
            let column = self.columns[row][term] as usize;
            // SAFETY: `sample` yields columns that are indices of `secret`.
            let (mut entry, mut values) = unsafe {
                let values = match (HAS_VALUES, BITS) {
                    (false, _) => 0,
                    (true, 1) => u64::from(*secret.packed_values.get_unchecked(column)),
                    _ => u16::from_le_bytes(
                        *secret.packed_values.as_chunks().0.get_unchecked(column),
                    )
                    .into(),
                };
                (V::load(secret.blocks.get_unchecked(column)), values)
            };
            // The first coefficient is 1. That loses no generality: dividing a sample by a
            // coefficient leaves its noise, which is uniform in the field, equally distributed.
            if BITS > 1 && term > 0 {
                let coefficient = self.coefficients[row][term];
                // SAFETY: `sample` yields coefficients of four bits.
                unsafe { std::hint::assert_unchecked(coefficient < 16) };
                entry = entry.scale_nibbles(coefficient as u8);
                values = values.wrapping_mul(SPREAD_BITS[coefficient as usize]);
            }
            (block_sum, value_sum) = (block_sum.xor(entry), value_sum ^ values);
        }
        *output = block_sum.store();
        value_sum
    }
}

/// Packs the four values of each column into a byte over GF(2), and into two bytes over GF(16), so
/// that the table stays in the level 2 cache.
pub(super) fn pack_values<const BITS: usize>(values: &[u8]) -> Buffer<u8> {
    if BITS == 1 {
        let pack = |&[a, b, c, d]: &[u8; 4]| a | b << 1 | c << 2 | d << 3;
        Buffer::collect(values.as_chunks().0.iter().map(pack))
    } else {
        Buffer::collect(values.as_chunks().0.iter().map(|&[low, high]| low | high << 4))
    }
}

/// Converts a sum of packed values to one value per byte. Over GF(16), the 16 bits from index 16 b
/// are still to be multiplied by x^b.
#[inline(always)]
fn unpack_value_sum<const BITS: usize>(sum: u64) -> u32 {
    if BITS == 1 {
        return (sum as u32).wrapping_mul(0x0020_4081) & 0x0101_0101;
    }
    let folded = sum ^ mul_by_x(mul_by_x(sum >> 32));
    let nibbles = u32::from((folded ^ mul_by_x(folded >> 16)) as u16);
    let spread = (nibbles | nibbles << 8) & 0x00ff_00ff;
    (spread | spread << 4) & 0x0f0f_0f0f
}

#[inline(always)]
fn encode_rows<V: Vector, const BITS: usize, const HAS_VALUES: bool>(
    matrix: &Cipher,
    secret: Secret,
    first_row: usize,
    blocks: &mut [Quad],
    values: &mut [[u8; 4]],
) {
    const GROUPS_PER_STEP: usize = ROWS_PER_STEP / ROWS_PER_GROUP;
    let column_count = u32::try_from(secret.blocks.len()).expect("under 2^32 LPN columns");
    assert!(column_count > 0);
    assert!(!HAS_VALUES || secret.packed_values.len() == secret.blocks.len() * BITS.div_ceil(2));

    // Each group is sampled two iterations before its use, and prefetched one iteration before.
    let mut ring = [RowGroup { columns: [[0; _]; _], coefficients: [[0; _]; _] }; 4];
    let groups = blocks.as_chunks_mut::<ROWS_PER_GROUP>().0;
    let mut value_steps = values.as_chunks_mut::<ROWS_PER_STEP>().0.iter_mut();
    let mut value_sums = [[0; ROWS_PER_GROUP]; GROUPS_PER_STEP];
    for sampled_index in 0..groups.len() + 2 {
        let group_index = first_row / ROWS_PER_GROUP + sampled_index;
        ring[sampled_index % 4].sample::<V, BITS>(matrix, group_index, column_count);
        let Some(index) = sampled_index.checked_sub(2) else { continue };
        let (group, next_group) = (&ring[index % 4], &ring[(index + 1) % 4]);
        for (row, output) in groups[index].iter_mut().enumerate() {
            // SAFETY: `group` was sampled for `column_count`, and the values were checked above.
            value_sums[index % GROUPS_PER_STEP][row] = unsafe {
                group.multiply_row::<V, BITS, HAS_VALUES>(next_group, row, secret, output)
            };
        }
        if HAS_VALUES
            && (index + 1).is_multiple_of(GROUPS_PER_STEP)
            && let Some(values) = value_steps.next()
        {
            for (values, &sum) in values.iter_mut().zip(value_sums.as_flattened()) {
                *values =
                    (u32::from_le_bytes(*values) ^ unpack_value_sum::<BITS>(sum)).to_le_bytes();
            }
        }
    }
}

kernel! {
    /// Implements `Field::encode_lpn` for the field of degree `BITS`.
    pub(super) fn encode<const BITS: usize>(
        matrix: &Cipher,
        secret: (&[Block], &[u8]),
        first_index: usize,
        blocks: &mut [Block],
        values: &mut [u8],
    ) {
        assert!(first_index.is_multiple_of(ENCODE_STEP) && blocks.len().is_multiple_of(ENCODE_STEP));
        let secret = Secret { blocks: secret.0.as_chunks().0, packed_values: secret.1 };
        let (blocks, values) = (blocks.as_chunks_mut().0, values.as_chunks_mut().0);
        if values.is_empty() {
            encode_rows::<V, BITS, false>(matrix, secret, first_index / 4, blocks, values);
        } else {
            encode_rows::<V, BITS, true>(matrix, secret, first_index / 4, blocks, values);
        }
    }
}
