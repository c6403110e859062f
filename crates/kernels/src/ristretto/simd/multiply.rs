//! Multiplication by secret scalars, in signed windows of fixed width.

use curve25519_dalek::Scalar;
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use super::edwards::{CompletedPoint, NielsPoint, Operand, Point, ProjectiveNielsPoint};
use super::field::Element;
use super::lanes::{LANE_COUNT, Lanes, Mask, TABLE_VECTORS};
use super::powers::invert_all;

/// One scalar per lane, as `COUNT` digits from -2^(WIDTH - 1) to 2^(WIDTH - 1), least significant
/// first.
pub struct Digits<const WIDTH: u32, const COUNT: usize>(Zeroizing<[Lanes; COUNT]>);

impl<const WIDTH: u32, const COUNT: usize> Digits<WIDTH, COUNT> {
    simd_function!(
        /// The scalars must be small enough that the top digit produces no carry.
        fn new(scalars: &[Scalar]) -> Self {
            let words = Zeroizing::new(Lanes::transpose(scalars.iter().map(Scalar::as_bytes)));
            let mut digits = Zeroizing::new([Lanes::ZERO; COUNT]);
            let mut carry = Lanes::ZERO;
            for (digit, bit) in digits.iter_mut().zip((0..).step_by(WIDTH as usize)) {
                let (word, shift) = (bit as usize / 64, bit % 64);
                let above = words.get(word + 1).map_or(Lanes::ZERO, |&next| next << (64 - shift));
                let window =
                    ((words[word] >> shift | above) & Lanes::splat((1 << WIDTH) - 1)) + carry;
                carry = (window + Lanes::splat((1 << (WIDTH - 1)) - 1)) >> WIDTH;
                *digit = window - (carry << WIDTH);
            }
            Self(digits)
        }
    );
}

impl Digits<4, 63> {
    simd_function!(
        /// Saves a digit by writing a scalar k of 2^251 or more as -(order - k). The order is below
        /// 2^252 + 2^125, so the magnitude is below 2^251 + 2^125 and its top digit at most eight.
        pub fn recode_centered(scalars: &[Scalar]) -> Self {
            let mut magnitudes = Zeroizing::new([Scalar::ZERO; LANE_COUNT]);
            let mut signs = Zeroizing::new(Lanes::ZERO);
            for (lane, scalar) in scalars.iter().enumerate() {
                let large = Choice::from((scalar[31] >> 3 | scalar[31] >> 4) & 1);
                magnitudes[lane] = Scalar::conditional_select(scalar, &-scalar, large);
                signs.as_words_mut()[lane] = large.unwrap_u8().into();
            }
            let mut digits = Self::new(&*magnitudes);
            for digit in digits.0.iter_mut() {
                *digit = signs.has_bit(0).select(Lanes::ZERO - *digit, *digit);
            }
            digits
        }
    );
}

simd_function!(
    /// Multiplies each lane of `point` by its scalar.
    #[inline(never)]
    pub fn multiply(point: &Point, digits: &Digits<4, 63>) -> Point {
        let mut multiples = [*point; 8];
        let mut table = [point.compute_niels(); 8];
        for i in 1..table.len() {
            multiples[i] = match i % 2 {
                0 => multiples[i - 1].add(&table[0], Mask::NONE).compute_extended(),
                _ => multiples[i / 2].double().compute_extended(),
            };
            table[i] = multiples[i].compute_niels();
        }
        let [lower @ .., top] = &*digits.0;
        let mut entry = [0, 1, 2, 3].map(|coordinate| select_coordinate(&table, *top, coordinate));
        let mut sum = CompletedPoint::IDENTITY.add(bytemuck::cast_ref(&entry), top.has_bit(63));
        for &digit in lower.iter().rev() {
            // A quarter of the scan goes with each doubling, which leaves the load units idle.
            for (coordinate, selected) in entry.iter_mut().enumerate() {
                *selected = select_coordinate(&table, digit, coordinate);
                sum = sum.double();
            }
            sum = sum.add(bytemuck::cast_ref(&entry), digit.has_bit(63));
        }
        sum.compute_extended()
    }
);

/// Reads one coordinate of all the multiples 1 to 8, and keeps that of the digit's magnitude.
#[inline(always)]
fn select_coordinate(
    table: &[ProjectiveNielsPoint; 8],
    digit: Lanes,
    coordinate: usize,
) -> Element {
    let mut selected = ProjectiveNielsPoint::IDENTITY.coordinates()[coordinate];
    for (i, entry) in table.iter().enumerate() {
        let is_selected = digit.abs().equals(Lanes::splat(i as u64 + 1));
        selected = selected.replace_if(is_selected, entry.coordinates()[coordinate]);
    }
    selected
}

const ROW_WIDTH: u32 = 5;
/// Scalars are below 2^253, so the top digit is at most five.
const ROW_COUNT: usize = 51;

/// Multiples of one base. Row `i` holds 1 to 16 times 32^i * base, one multiple per lane.
pub struct Table(Box<[[NielsPoint; TABLE_VECTORS]]>);

/// Selects, in each lane, one of the 16 addends of a row.
#[inline(always)]
fn select_addend(row: &[NielsPoint; TABLE_VECTORS], indices: Lanes) -> NielsPoint {
    let row: &[[Lanes; 15]; TABLE_VECTORS] = bytemuck::cast_ref(row);
    let (mut limbs, mut table) = ([Lanes::ZERO; 15], [Lanes::ZERO; TABLE_VECTORS]);
    for (limb_index, limb) in limbs.iter_mut().enumerate() {
        for (words, addends) in table.iter_mut().zip(row) {
            *words = addends[limb_index];
        }
        *limb = indices.select_word(table);
    }
    bytemuck::cast(limbs)
}

impl Table {
    simd_function!(
        /// The table of the point that fills every lane of `base`.
        pub fn new(base: &Point) -> Self {
            let factors: Vec<_> = (1..=16u8).map(Scalar::from).collect();
            let first_row = factors
                .chunks(LANE_COUNT)
                .map(|half| multiply(base, &Digits::recode_centered(half)));
            let mut points: Vec<_> = first_row.collect();
            for above in 0..TABLE_VECTORS * (ROW_COUNT - 1) {
                let mut point = points[above];
                for _ in 0..ROW_WIDTH {
                    point = point.double().compute_extended();
                }
                points.push(point);
            }
            let mut inverses: Vec<_> = points.iter().map(|point| point.z).collect();
            invert_all(&mut inverses);
            let affine = points.iter().zip(inverses).map(|(point, inverse)| {
                let (x, y) = (point.x * inverse, point.y * inverse);
                Point { x, y, z: Element::ONE, t: x * y }.compute_niels().addend
            });
            Self(affine.collect::<Vec<_>>().as_chunks().0.into())
        }
    );

    simd_function!(
        /// Multiplies the base by at most one scalar per lane.
        #[inline(never)]
        pub fn multiply(&self, scalars: &[Scalar]) -> Point {
            let digits = Digits::<ROW_WIDTH, ROW_COUNT>::new(scalars);
            let mut sum = CompletedPoint::IDENTITY;
            for (row, &digit) in self.0.iter().zip(digits.0.iter()) {
                let selected = select_addend(row, digit.abs() - Lanes::splat(1));
                let addend = selected.replace_if(digit.equals(Lanes::ZERO), &NielsPoint::IDENTITY);
                sum = sum.add_affine(&addend, digit.has_bit(63));
            }
            sum.compute_extended()
        }
    );
}
