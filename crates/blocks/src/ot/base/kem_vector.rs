//! The additive group of ML-KEM-768's public vectors t (FIPS 203): 768 coefficients modulo 3329.
//!
//! No branch or address depends on a coefficient, since the receiver's reveal its choice.

use bytemuck::{Pod, Zeroable};

use crate::{Block, InvalidMessage, Result};

pub const MODULUS: u16 = 3329;
pub const COEFFICIENT_COUNT: usize = 768;

/// Four base-3329 digits of a uniform block are within 3329^4 / 2^128 < 2^-81 of uniform.
const COEFFICIENTS_PER_BLOCK: usize = 4;

/// The input of [`KemVector::from_uniform`].
pub type UniformBlocks = [Block; COEFFICIENT_COUNT / COEFFICIENTS_PER_BLOCK];

/// A vector in the encoding ByteEncode_12, which packs two coefficients into three bytes.
#[derive(Clone, Copy, Pod, Zeroable, zeroize::Zeroize)]
#[repr(transparent)]
pub struct KemVector([[u8; 3]; COEFFICIENT_COUNT / 2]);

impl KemVector {
    /// Maps uniform blocks to a uniform vector. FIPS 203's rejection sampling would take a time
    /// from which the sender could tell which half of a request was hashed.
    pub fn from_uniform(blocks: &UniformBlocks) -> Self {
        let mut vector = Self::zeroed();
        for (pairs, &block) in vector.0.chunks_mut(COEFFICIENTS_PER_BLOCK / 2).zip(blocks) {
            let mut fraction = block;
            let mut pop_digit = || {
                let digit;
                (fraction, digit) = fraction.carrying_mul(MODULUS.into(), 0);
                digit as u16
            };
            pairs.fill_with(|| pack_pair([pop_digit(), pop_digit()]));
        }
        vector
    }

    pub fn iterate_coefficients(&self) -> impl Iterator<Item = u16> {
        self.0.iter().copied().flat_map(unpack_pair)
    }

    /// The modulus check of FIPS 203, section 7.2, for a vector from the peer.
    pub fn validate(&self) -> Result<()> {
        match self.iterate_coefficients().max() < Some(MODULUS) {
            true => Ok(()),
            false => Err(InvalidMessage::UnreducedCoefficient { modulus: MODULUS.into() }.into()),
        }
    }

    pub fn add_vector(&self, other: &Self) -> Self {
        self.combine_coefficients(other, |a, b| a + b)
    }

    pub fn subtract_vector(&self, other: &Self) -> Self {
        self.combine_coefficients(other, |a, b| a + MODULUS - b)
    }

    /// `combine` must return less than twice the modulus.
    fn combine_coefficients(&self, other: &Self, combine: impl Fn(u16, u16) -> u16) -> Self {
        // An opaque shift count keeps the compiler from turning the sign mask into a branch.
        let sign_shift = std::hint::black_box(i16::BITS - 1);
        let reduce = |sum: u16| {
            let difference = sum.wrapping_sub(MODULUS);
            let sign_mask = (difference.cast_signed() >> sign_shift).cast_unsigned();
            difference.wrapping_add(sign_mask & MODULUS)
        };
        Self(std::array::from_fn(|i| {
            let (a, b) = (unpack_pair(self.0[i]), unpack_pair(other.0[i]));
            pack_pair([0, 1].map(|j| reduce(combine(a[j], b[j]))))
        }))
    }
}

fn pack_pair([low, high]: [u16; 2]) -> [u8; 3] {
    [low as u8, (low >> 8 | high << 4) as u8, (high >> 4) as u8]
}

fn unpack_pair(bytes: [u8; 3]) -> [u16; 2] {
    let [a, b, c] = bytes.map(u16::from);
    [a | (b & 15) << 8, b >> 4 | c << 4]
}
