//! Scalar arithmetic in GF(16) = GF(2)\[x\] / (x^4 + x + 1), on each nibble of an integer.

use crate::Block;

/// Multiplies each nibble by x.
#[inline(always)]
pub(crate) const fn mul_by_x(word: u64) -> u64 {
    let carries = word >> 3 & (u64::MAX / 15);
    (word ^ carries << 3) << 1 ^ carries << 1 ^ carries
}

/// Multiplies each nibble of a word by `factor & 15`.
#[inline(always)]
pub(crate) const fn scale_word(mut word: u64, factor: u8) -> u64 {
    let (mut product, mut bit) = (0, 0);
    while bit < 4 {
        product ^= word & ((factor >> bit & 1) as u64).wrapping_neg();
        word = mul_by_x(word);
        bit += 1;
    }
    product
}

/// Multiplies each nibble of a block by `factor & 15`.
pub(crate) const fn scale_block(block: Block, factor: u8) -> Block {
    scale_word(block as u64, factor) as Block
        | (scale_word((block >> 64) as u64, factor) as Block) << 64
}

/// For each factor, its products with 0 to 15 as a byte-shuffle table: first in the low nibble of
/// each byte, then in the high nibble.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) static PRODUCT_TABLES: [[Block; 2]; 16] = {
    let (mut tables, mut factor) = ([[0; 2]; 16], 0);
    while factor < 16 {
        let products = scale_block(0x0f0e_0d0c_0b0a_0908_0706_0504_0302_0100, factor as u8);
        tables[factor] = [products, products << 4];
        factor += 1;
    }
    tables
};
