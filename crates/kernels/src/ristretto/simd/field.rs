//! Integers modulo p = 2^255 - 19, one per lane, as five limbs of radix 2^51.
//!
//! Two types enforce the limb bounds. Only an [`Element`] can be multiplied. Sums, differences and
//! products are [`UnreducedElement`]s, so that a whole expression needs only one carry pass.

use std::ops::{Add, Mul, Neg, Sub};

use bytemuck::{Pod, Zeroable};

use super::lanes::{Lanes, Mask, PRODUCT_OFFSETS};

const LIMB_MASK: Lanes = Lanes::splat((1 << 51) - 1);
const P: [u64; 5] = [(1 << 51) - 19, (1 << 51) - 1, (1 << 51) - 1, (1 << 51) - 1, (1 << 51) - 1];

/// Every limb is below 2^51 + 2^18, well within the 52 bits that the multiplier reads.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Element(pub [Lanes; 5]);

/// A sum or difference of at most seven products or elements.
///
/// The limbs of a product are below 2^59, so these limbs are signed and, before
/// [`UnreducedElement::add_bias`], below 7 * 2^59 in magnitude.
#[derive(Clone, Copy)]
pub struct UnreducedElement([Lanes; 5]);

impl Element {
    pub const ZERO: Self = Self::constant([0; 5]);
    pub const ONE: Self = Self::constant([1, 0, 0, 0, 0]);

    pub const fn constant(limbs: [u64; 5]) -> Self {
        Self(map_limbs!(|i| Lanes::splat(limbs[i])))
    }

    /// Reads 255 bits, and ignores the top one.
    #[inline(always)]
    pub fn from_words([a, b, c, d]: [Lanes; 4]) -> Self {
        let limbs = [a, a >> 51 | b << 13, b >> 38 | c << 26, c >> 25 | d << 39, d >> 12];
        Self(map_limbs!(|i| limbs[i] & LIMB_MASK))
    }

    /// The representative below p.
    #[inline(always)]
    pub fn to_words(self) -> [Lanes; 4] {
        // The value is below 2p, so bit 255 of value + 19 says whether to subtract p.
        let mut excess = Lanes::splat(19);
        for limb in self.0 {
            excess = (limb + excess) >> 51;
        }
        let mut sums = self.0;
        sums[0] = sums[0].add_19_times(excess);
        for i in 1..5 {
            sums[i] = sums[i] + (sums[i - 1] >> 51);
        }
        let [a, b, c, d, e] = map_limbs!(|i| sums[i] & LIMB_MASK);
        [a | b << 51, b >> 13 | c << 38, c >> 26 | d << 25, d >> 39 | e << 12]
    }

    #[inline(always)]
    pub fn is_zero(self) -> Mask {
        let [a, b, c, d] = self.to_words();
        (a | b | c | d).equals(Lanes::ZERO)
    }

    /// Whether the representative below p is odd.
    #[inline(always)]
    pub fn is_negative(self) -> Mask {
        self.to_words()[0].has_bit(0)
    }

    #[inline(always)]
    pub fn replace_if(self, mask: Mask, other: Self) -> Self {
        Self(map_limbs!(|i| mask.select(other.0[i], self.0[i])))
    }

    #[inline(always)]
    pub fn negate_if(self, mask: Mask) -> Self {
        self.replace_if(mask, -self)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.negate_if(self.is_negative())
    }

    #[inline(always)]
    pub fn square(self) -> Self {
        self.wide_square().reduce_sum()
    }

    /// Returns the product, without carrying.
    #[inline(always)]
    pub fn wide_mul(self, other: Self) -> UnreducedElement {
        UnreducedElement::fold(Lanes::multiply_limbs(self.0, other.0))
    }

    /// Returns the square, without carrying.
    #[inline(always)]
    pub fn wide_square(self) -> UnreducedElement {
        UnreducedElement::fold(Lanes::square_limbs(self.0))
    }
}

impl UnreducedElement {
    /// Folds ten columns into five, using 2^255 = 19. Each `arch` module bounds the result by 2^59.
    #[inline(always)]
    fn fold(columns: [Lanes; 10]) -> Self {
        let limbs = map_limbs!(|i| columns[i]
            + Lanes::splat(PRODUCT_OFFSETS[i])
            + columns[i + 5].mul_by_19());
        #[cfg(test)]
        assert_within(&limbs, 0..1 << 59);
        Self(limbs)
    }

    /// Adds 2^11 * p, whose limbs lie between 7 * 2^59 and 2^62. A sum or difference in which this
    /// is added once has limbs between 0 and 2^63.
    #[inline(always)]
    pub fn add_bias(self) -> Self {
        Self(map_limbs!(|i| self.0[i] + Lanes::splat(P[i] << 11)))
    }

    /// Carries a value to which no bias was added.
    #[inline(always)]
    pub fn reduce(self) -> Element {
        self.add_bias().reduce_sum()
    }

    /// Carries a value that has no negative limb, because nothing was subtracted or the bias was
    /// added.
    ///
    /// Limbs below 2^63 carry less than 2^12, and 19 times that is below 2^18.
    #[inline(always)]
    pub fn reduce_sum(self) -> Element {
        #[cfg(test)]
        assert_within(&self.0, 0..1 << 63);
        Element(map_limbs!(|i| match i {
            0 => (self.0[0] & LIMB_MASK).add_19_times(self.0[4] >> 51),
            _ => (self.0[i] & LIMB_MASK) + (self.0[i - 1] >> 51),
        }))
    }
}

/// Makes every test of the curve a test of the limb bounds too.
#[cfg(test)]
#[inline(never)]
fn assert_within(limbs: &[Lanes; 5], bounds: std::ops::Range<u64>) {
    assert!(limbs.iter().flat_map(Lanes::as_words).all(|word| bounds.contains(word)));
}

impl Mul for Element {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.wide_mul(other).reduce_sum()
    }
}

impl Neg for Element {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        (Self::ZERO - self).reduce()
    }
}

macro_rules! limbwise {
    ($($left:ty, $right:ty;)+) => {$(
        limbwise!(Add, add, $left, $right);
        limbwise!(Sub, sub, $left, $right);
    )+};
    ($trait:ident, $method:ident, $left:ty, $right:ty) => {
        impl $trait<$right> for $left {
            type Output = UnreducedElement;
            #[inline(always)]
            fn $method(self, other: $right) -> UnreducedElement {
                UnreducedElement(map_limbs!(|i| self.0[i].$method(other.0[i])))
            }
        }
    };
}

limbwise! {
    Element, Element;
    Element, UnreducedElement;
    UnreducedElement, Element;
    UnreducedElement, UnreducedElement;
}
