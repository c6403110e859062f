//! A register of 64-bit words, with operators.
//!
//! Everything here is `#[inline(always)]`, which Rust does not allow together with
//! `#[target_feature]`, and therefore calls the instructions in `unsafe` blocks. Those are sound
//! because every entry point of the parent module is a `#[target_feature]` function.

use std::ops::{Add, BitAnd, BitOr, BitXor, Not, Shl, Shr, Sub};

use bytemuck::{Pod, Zeroable};

use super::arch::{self, Register};
pub use super::arch::{LANE_COUNT, PRODUCT_OFFSETS};

/// The number of vectors that hold a table of 16 words.
pub const TABLE_VECTORS: usize = 16 / LANE_COUNT;

/// A vector of words, with wrapping arithmetic.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lanes(Register);

// SAFETY: a register of integers has no padding and no invalid bit patterns.
unsafe impl Zeroable for Lanes {}
// SAFETY: as above.
unsafe impl Pod for Lanes {}

/// A condition in each lane, as a word of all ones or all zeros.
///
/// It is not a mask register, because the compiler would fold that into masked loads, which a
/// processor need not carry out when no lane is set.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Mask(Lanes);

/// Evaluates instructions that yield a register, and wraps it.
macro_rules! lanes {
    ($register:expr) => {
        // SAFETY: the processor has the instructions; see the module's comment.
        Lanes(unsafe { $register })
    };
}

impl Lanes {
    pub const ZERO: Self = Self::splat(0);

    #[inline(always)]
    pub const fn splat(word: u64) -> Self {
        Self::from_words([word; LANE_COUNT])
    }

    #[inline(always)]
    pub const fn from_words(words: [u64; LANE_COUNT]) -> Self {
        // SAFETY: both types have the same size, and no invalid bit patterns.
        unsafe { std::mem::transmute(words) }
    }

    #[inline(always)]
    pub fn as_words(&self) -> &[u64; LANE_COUNT] {
        bytemuck::cast_ref(self)
    }

    #[inline(always)]
    pub fn as_words_mut(&mut self) -> &mut [u64; LANE_COUNT] {
        bytemuck::cast_mut(self)
    }

    /// Moves word i of every little-endian string to vector i. Unused lanes are zero.
    #[inline(always)]
    pub fn transpose<'a>(strings: impl Iterator<Item = &'a [u8; 32]>) -> [Self; 4] {
        let mut words = [Self::ZERO; 4];
        for (lane, string) in strings.enumerate() {
            for (word, bytes) in words.iter_mut().zip(string.as_chunks().0) {
                word.as_words_mut()[lane] = u64::from_le_bytes(*bytes);
            }
        }
        words
    }

    /// Returns the columns of the product of two elements of five limbs.
    #[inline(always)]
    pub fn multiply_limbs(a: [Self; 5], b: [Self; 5]) -> [Self; 10] {
        // SAFETY: see the module's comment.
        let columns =
            unsafe { arch::multiply_limbs(map_limbs!(|i| a[i].0), map_limbs!(|i| b[i].0)) };
        map_limbs!(|k| Self(columns[k]), 0 1 2 3 4 5 6 7 8 9)
    }

    /// Returns the columns of the square of an element of five limbs.
    #[inline(always)]
    pub fn square_limbs(a: [Self; 5]) -> [Self; 10] {
        // SAFETY: see the module's comment.
        let columns = unsafe { arch::square_limbs(map_limbs!(|i| a[i].0)) };
        map_limbs!(|k| Self(columns[k]), 0 1 2 3 4 5 6 7 8 9)
    }

    #[inline(always)]
    pub fn mul_by_19(self) -> Self {
        lanes!(arch::mul_by_19(self.0))
    }

    /// Adds `19 * carries`, for carries below 2^32.
    #[inline(always)]
    pub fn add_19_times(self, carries: Self) -> Self {
        lanes!(arch::add_19_times(self.0, carries.0))
    }

    /// Returns the magnitude of each signed word.
    #[inline(always)]
    pub fn abs(self) -> Self {
        lanes!(arch::abs(self.0))
    }

    /// Selects one of 16 words by the low four bits of each lane, without a memory access.
    #[inline(always)]
    pub fn select_word(self, table: [Self; TABLE_VECTORS]) -> Self {
        lanes!(arch::select_word(
            self.0,
            std::mem::transmute::<[Self; TABLE_VECTORS], [Register; TABLE_VECTORS]>(table)
        ))
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> Mask {
        Mask(lanes!(arch::compare_equal(self.0, other.0)))
    }

    #[inline(always)]
    pub fn has_bit(self, bit: u32) -> Mask {
        Mask(lanes!(arch::broadcast_sign((self << (63 - bit)).0)))
    }
}

impl Default for Lanes {
    fn default() -> Self {
        Self::ZERO
    }
}

impl zeroize::DefaultIsZeroes for Lanes {}

macro_rules! operator {
    ($trait:ident, $method:ident, $intrinsic:ident) => {
        impl $trait for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                lanes!(arch::$intrinsic(self.0, other.0))
            }
        }
    };
    ($trait:ident, $method:ident, $intrinsic:ident, by bits) => {
        impl $trait<u32> for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, bits: u32) -> Self {
                lanes!(arch::$intrinsic(self.0, Self::splat(bits.into()).0))
            }
        }
    };
    ($trait:ident, $method:ident, $intrinsic:ident, with masks) => {
        operator!($trait, $method, $intrinsic);
        impl $trait for Mask {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    };
}

operator!(Add, add, add);
operator!(Sub, sub, sub);
operator!(Shl, shl, shift_left, by bits);
operator!(Shr, shr, shift_right, by bits);
operator!(BitAnd, bitand, and, with masks);
operator!(BitOr, bitor, or, with masks);
operator!(BitXor, bitxor, xor, with masks);

impl Not for Mask {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(self.0 ^ Lanes::splat(u64::MAX))
    }
}

impl Mask {
    pub const NONE: Self = Self(Lanes::ZERO);

    #[inline(always)]
    pub fn select(self, set: Lanes, clear: Lanes) -> Lanes {
        lanes!(arch::blend(self.0.0, set.0, clear.0))
    }

    /// Converts the conditions to booleans, on which other code may branch.
    #[inline(always)]
    pub fn reveal(self) -> [bool; LANE_COUNT] {
        self.0.as_words().map(|word| word != 0)
    }
}
