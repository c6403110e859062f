//! Modular multiplication on a 52-bit integer multiplier.

use super::traits::{Lanes, ModularLanes, WORD_BITS};

pub const WORD_MASK: u64 = (1 << WORD_BITS) - 1;

pub trait IntegerMultiplier: Lanes {
    /// Returns the lowest 52 bits.
    fn mask_low_bits(self) -> Self;
    /// Returns `self` plus the low 52 bits of a product.
    fn add_low(self, a: Self, b: Self) -> Self;
    /// Returns the high 52 bits of a product.
    fn mul_high(self, other: Self) -> Self;
    /// Returns a product shifted right by `shift`, which must leave at most 52 bits.
    fn mul_shifted(self, other: Self, shift: u32) -> Self;
}

#[derive(Clone, Copy)]
pub struct IntegerConstants<L> {
    negated_prime: L,
    reciprocal: L,
    shift: u32,
}

impl<L: IntegerMultiplier> ModularLanes for L {
    type Constants = IntegerConstants<L>;

    #[inline(always)]
    fn prepare_constants(prime: u64, reciprocal: u64) -> Self::Constants {
        IntegerConstants {
            negated_prime: L::splat((1 << WORD_BITS) - prime),
            reciprocal: L::splat(reciprocal),
            shift: prime.ilog2(),
        }
    }

    #[inline(always)]
    fn mul_shoup(self, [factor, quotient]: [L; 2], constants: Self::Constants) -> L {
        let product = L::splat(0).add_low(self, factor);
        product.add_low(self.mul_high(quotient), constants.negated_prime).mask_low_bits()
    }

    /// The estimate of the quotient is short by less than 2.5, so the sum is under 4q <= 2^52.
    #[inline(always)]
    fn mul_add_barrett(self, a: L, b: L, constants: Self::Constants) -> L {
        let quotient = a.mul_shifted(b, constants.shift).mul_high(constants.reciprocal);
        self.add_low(a, b).add_low(quotient, constants.negated_prime).mask_low_bits()
    }
}
