//! Bit-matrix transposition.

use crate::run_vectorized;

/// 512 bits: a row of eight 64 by 64 bit matrices that lie side by side.
pub type BitRow = [u64; 8];

/// Transposes each of the eight matrices: bit j of `rows[i][m]` is swapped with bit i of
/// `rows[j][m]`.
pub fn transpose(rows: &mut [BitRow; 64]) {
    // A compile-time stride lets each row be processed as one vector.
    #[inline(always)]
    fn transpose_stage<const STRIDE: usize>(rows: &mut [BitRow; 64]) {
        for rows in rows.chunks_mut(2 * STRIDE) {
            let (upper, lower) = rows.split_at_mut(STRIDE);
            for (a, b) in upper.as_flattened_mut().iter_mut().zip(lower.as_flattened_mut()) {
                [*a, *b] = delta_swap([*a, *b], STRIDE);
            }
        }
    }
    run_vectorized(
        #[inline(always)]
        || {
            transpose_stage::<32>(rows);
            transpose_stage::<16>(rows);
            transpose_stage::<8>(rows);
            transpose_stage::<4>(rows);
            transpose_stage::<2>(rows);
            transpose_stage::<1>(rows);
        },
    );
}

/// Pairs the bits of each word that are `stride` apart, where `stride` is a power of two below 64.
/// The first result holds the lower bit of every pair, and the second holds the upper bit at the
/// same index. The function is its own inverse.
#[inline(always)]
pub fn delta_swap([a, b]: [u64; 2], stride: usize) -> [u64; 2] {
    const LOWER_BITS: [u64; 6] = [
        0x5555_5555_5555_5555,
        0x3333_3333_3333_3333,
        0x0f0f_0f0f_0f0f_0f0f,
        0x00ff_00ff_00ff_00ff,
        0x0000_ffff_0000_ffff,
        0x0000_0000_ffff_ffff,
    ];
    let change = (a >> stride ^ b) & LOWER_BITS[stride.trailing_zeros() as usize];
    [a ^ change << stride, b ^ change]
}

/// Collects the bit with index `bit` from each of 64 bytes.
#[inline(always)]
pub fn extract_bit_plane(bytes: &[u8; 64], bit: usize) -> u64 {
    let mut plane = 0;
    for (i, word) in bytes.as_chunks().0.iter().enumerate() {
        let spread = u64::from_le_bytes(*word) >> bit & 0x0101_0101_0101_0101;
        plane |= (spread.wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * i);
    }
    plane
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_bit_moves_to_its_transposed_index() {
        let mut rng = StdRng::seed_from_u64(1);
        let before: [BitRow; 64] = std::array::from_fn(|_| rng.random());
        let mut after = before;
        transpose(&mut after);
        for (i, j, m) in (0..64 * 64 * 8).map(|n| (n / 512, n / 8 % 64, n % 8)) {
            assert_eq!(before[i][m] >> j & 1, after[j][m] >> i & 1);
        }
    }

    #[test]
    fn a_plane_holds_one_bit_of_each_byte() {
        let bytes: [u8; 64] = StdRng::seed_from_u64(2).random();
        for (i, bit) in (0..512).map(|n| (n / 8, n % 8)) {
            assert_eq!(extract_bit_plane(&bytes, bit) >> i & 1, u64::from(bytes[i] >> bit & 1));
        }
    }
}
