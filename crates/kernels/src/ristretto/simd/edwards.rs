//! The group law of -x^2 + y^2 = 1 + d x^2 y^2, after Hisil, Wong, Carter and Dawson (2008).
//!
//! The formulas are complete: the identity and equal operands are no special case.

use bytemuck::{Pod, Zeroable};

use super::constants::TWO_D;
use super::field::{Element, UnreducedElement};
use super::lanes::Mask;

/// Points in extended coordinates: (x/z, y/z), with xy = zt.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Point {
    pub x: Element,
    pub y: Element,
    pub z: Element,
    pub t: Element,
}

/// The result (e/g, h/f) of an addition or doubling, before the multiplications that the next step
/// needs.
#[derive(Clone, Copy)]
pub struct CompletedPoint {
    pub e: Element,
    pub f: Element,
    pub g: Element,
    pub h: Element,
}

/// The second operand of an addition, apart from its z: y + x, y - x and 2dt.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct NielsPoint {
    pub sum: Element,
    pub difference: Element,
    pub t2d: Element,
}

/// An [`NielsPoint`] with 2z.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ProjectiveNielsPoint {
    pub addend: NielsPoint,
    pub z2: Element,
}

/// A point as the first operand of an addition, or the operand of a doubling.
pub trait Operand: Copy {
    /// The coordinates x, y and z. The first two are not carried, since their sum is needed too.
    fn xyz(&self) -> (UnreducedElement, UnreducedElement, Element);
    /// The coordinate t, which doubling does without.
    fn t(&self) -> Element;

    /// Doubles the group element. Both coordinates are negated, which does not change the
    /// ristretto255 element, and which lets one bias serve all four results.
    #[inline(always)]
    fn double(&self) -> CompletedPoint {
        let (x, y, z) = self.xyz();
        let (xx, yy) = (x.reduce_sum().wide_square(), y.reduce_sum().wide_square().add_bias());
        let (g, h) = (yy - xx, yy + xx);
        let e = h - (x + y).reduce_sum().wide_square();
        let zz = z.wide_square();
        let f = g - zz - zz;
        CompletedPoint {
            g: g.reduce_sum(),
            h: h.reduce_sum(),
            e: e.reduce_sum(),
            f: f.reduce_sum(),
        }
    }

    /// Adds `other`, or subtracts it in the lanes of `negate`.
    #[inline(always)]
    fn add(&self, other: &ProjectiveNielsPoint, negate: Mask) -> CompletedPoint {
        let (x, y, z) = self.xyz();
        add(x, y, self.t(), z.wide_mul(other.z2), &other.addend, negate)
    }

    /// As [`Self::add`], for an addend whose z is one.
    #[inline(always)]
    fn add_affine(&self, other: &NielsPoint, negate: Mask) -> CompletedPoint {
        let (x, y, z) = self.xyz();
        add(x, y, self.t(), z + z, other, negate)
    }
}

#[inline(always)]
fn add(
    x: UnreducedElement,
    y: UnreducedElement,
    t: Element,
    zz2: UnreducedElement,
    other: &NielsPoint,
    negate: Mask,
) -> CompletedPoint {
    let a = (y - x).reduce().wide_mul(other.difference.replace_if(negate, other.sum));
    let b = (y + x).reduce_sum().wide_mul(other.sum.replace_if(negate, other.difference));
    let c = t.wide_mul(other.t2d);
    let (f, g) = ((zz2 - c).reduce(), (zz2 + c).reduce_sum());
    CompletedPoint {
        e: (b - a).reduce(),
        f: f.replace_if(negate, g),
        g: g.replace_if(negate, f),
        h: (b + a).reduce_sum(),
    }
}

impl Operand for Point {
    #[inline(always)]
    fn xyz(&self) -> (UnreducedElement, UnreducedElement, Element) {
        (self.x + Element::ZERO, self.y + Element::ZERO, self.z)
    }

    #[inline(always)]
    fn t(&self) -> Element {
        self.t
    }
}

impl Operand for CompletedPoint {
    #[inline(always)]
    fn xyz(&self) -> (UnreducedElement, UnreducedElement, Element) {
        // A doubling finishes g and h first.
        let y = self.g.wide_mul(self.h);
        (self.e.wide_mul(self.f), y, self.f * self.g)
    }

    #[inline(always)]
    fn t(&self) -> Element {
        self.e * self.h
    }
}

impl CompletedPoint {
    pub const IDENTITY: Self =
        Self { e: Element::ZERO, f: Element::ONE, g: Element::ONE, h: Element::ONE };

    simd_function!(
        #[inline(never)]
        pub fn compute_extended(&self) -> Point {
            let (x, y, z) = self.xyz();
            Point { x: x.reduce_sum(), y: y.reduce_sum(), z, t: self.t() }
        }
    );
}

impl Point {
    #[inline(always)]
    pub fn compute_niels(&self) -> ProjectiveNielsPoint {
        let Self { x, y, z, t } = *self;
        let addend =
            NielsPoint { sum: (y + x).reduce_sum(), difference: (y - x).reduce(), t2d: t * TWO_D };
        ProjectiveNielsPoint { addend, z2: (z + z).reduce_sum() }
    }

    simd_function!(
        /// Adds `other`, or subtracts it in the lanes of `negate`.
        #[inline(never)]
        pub fn add_point(&self, other: &Self, negate: Mask) -> Self {
            self.add(&other.compute_niels(), negate).compute_extended()
        }
    );

    /// Returns whether this is one of the four curve points that represent the group's identity.
    #[inline(always)]
    pub fn is_identity(&self) -> Mask {
        self.t.is_zero()
    }
}

impl NielsPoint {
    pub const IDENTITY: Self =
        Self { sum: Element::ONE, difference: Element::ONE, t2d: Element::ZERO };

    #[inline(always)]
    pub fn replace_if(&self, mask: Mask, other: &Self) -> Self {
        Self {
            sum: self.sum.replace_if(mask, other.sum),
            difference: self.difference.replace_if(mask, other.difference),
            t2d: self.t2d.replace_if(mask, other.t2d),
        }
    }
}

impl ProjectiveNielsPoint {
    pub const IDENTITY: Self =
        Self { addend: NielsPoint::IDENTITY, z2: Element::constant([2, 0, 0, 0, 0]) };

    #[inline(always)]
    pub fn coordinates(&self) -> &[Element; 4] {
        bytemuck::cast_ref(self)
    }
}
