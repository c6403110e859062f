//! Operations on batches of points of any length.

use curve25519_dalek::Scalar;
use zeroize::Zeroizing;

use super::edwards::Point;
use super::encoding;
use super::lanes::{LANE_COUNT, Mask};
use super::multiply::{Digits, Table, multiply};
use super::powers::PARALLEL_CHAINS;
use crate::Buffer;
use crate::ristretto::encoded::{EncodedPoint, InvalidPoint};

/// The number of points whose square roots are computed together, in the level 1 cache.
const POINTS_PER_BLOCK: usize = PARALLEL_CHAINS * LANE_COUNT;

/// A batch of points. The unused lanes of the last vector hold valid points that are never read.
pub struct Points {
    vectors: Buffer<Point>,
    len: usize,
}

impl Clone for Points {
    fn clone(&self) -> Self {
        Self { vectors: Buffer::from(&*self.vectors), len: self.len }
    }
}

impl Points {
    fn collect(vectors: impl ExactSizeIterator<Item = Point>, len: usize) -> Self {
        Self { vectors: Buffer::collect(vectors), len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    simd_function!(
        pub fn from_uniform(strings: &[[u8; 64]]) -> Self {
            let mut vectors = Buffer::zeroed(strings.len().div_ceil(LANE_COUNT));
            for (block, points) in
                strings.chunks(POINTS_PER_BLOCK).zip(vectors.chunks_mut(PARALLEL_CHAINS))
            {
                encoding::derive_points(block, points);
            }
            Self { vectors, len: strings.len() }
        }
    );

    simd_function!(
        pub fn decode(encodings: &[EncodedPoint]) -> Result<Self, InvalidPoint> {
            let mut vectors = Buffer::zeroed(encodings.len().div_ceil(LANE_COUNT));
            for (block, points) in
                encodings.chunks(POINTS_PER_BLOCK).zip(vectors.chunks_mut(PARALLEL_CHAINS))
            {
                encoding::decode(block, points)?;
            }
            Ok(Self { vectors, len: encodings.len() })
        }
    );

    simd_function!(
        pub fn encode(&self, output: &mut [EncodedPoint]) {
            for (vectors, block) in
                self.vectors.chunks(PARALLEL_CHAINS).zip(output.chunks_mut(POINTS_PER_BLOCK))
            {
                encoding::encode(vectors, block);
            }
        }
    );

    simd_function!(
        pub fn encode_doubled(&self, output: &mut [EncodedPoint]) {
            encoding::encode_doubled(&self.vectors, output);
        }
    );

    simd_function!(
        pub fn mul(&self, scalar: &Scalar) -> Self {
            let digits = Digits::recode_centered(&*Zeroizing::new([*scalar; LANE_COUNT]));
            Self::collect(self.vectors.iter().map(|point| multiply(point, &digits)), self.len)
        }
    );

    simd_function!(
        pub fn mul_each(&self, scalars: &[Scalar]) -> Self {
            let pairs = self.vectors.iter().zip(scalars.chunks(LANE_COUNT));
            let products =
                pairs.map(|(point, group)| multiply(point, &Digits::recode_centered(group)));
            Self::collect(products, self.len)
        }
    );

    simd_function!(
        pub fn add(&self, other: &Self, subtract: bool) -> Self {
            let negate = if subtract { !Mask::NONE } else { Mask::NONE };
            let pairs = self.vectors.iter().zip(other.vectors.iter());
            Self::collect(pairs.map(|(left, right)| left.add_point(right, negate)), self.len)
        }
    );

    simd_function!(
        pub fn is_identity(&self) -> Vec<bool> {
            self.vectors
                .iter()
                .flat_map(|point| point.is_identity().reveal())
                .take(self.len)
                .collect()
        }
    );
}

/// The limbs of a point's four coordinates.
const LIMBS_PER_POINT: usize = size_of::<Point>() / size_of::<[u64; LANE_COUNT]>();

/// Points stored contiguously, so that reading one touches three cache lines instead of twenty.
pub struct StoredPoints(Buffer<[u64; LIMBS_PER_POINT]>);

impl StoredPoints {
    pub fn new(points: &Points) -> Self {
        let vectors: &[[[u64; LANE_COUNT]; LIMBS_PER_POINT]] =
            bytemuck::cast_slice(&points.vectors);
        let point =
            |i: usize| std::array::from_fn(|limb| vectors[i / LANE_COUNT][limb][i % LANE_COUNT]);
        Self(Buffer::collect((0..points.len).map(point)))
    }

    pub fn gather(&self, indices: &[u32]) -> Points {
        let (stored, mut vectors) =
            (&*self.0, Buffer::<Point>::zeroed(indices.len().div_ceil(LANE_COUNT)));
        let limbs: &mut [[[u64; LANE_COUNT]; LIMBS_PER_POINT]] =
            bytemuck::cast_slice_mut(&mut vectors);
        for (limbs, group) in limbs.iter_mut().zip(indices.chunks(LANE_COUNT)) {
            let points: [_; LANE_COUNT] =
                std::array::from_fn(|lane| &stored[group[lane.min(group.len() - 1)] as usize]);
            for (i, limb) in limbs.iter_mut().enumerate() {
                *limb = points.map(|point| point[i]);
            }
        }
        Points { vectors, len: indices.len() }
    }
}

impl Table {
    simd_function!(
        pub fn decode(base: &EncodedPoint) -> Result<Self, InvalidPoint> {
            Ok(Self::new(&Points::decode(&[*base; LANE_COUNT])?.vectors[0]))
        }
    );

    simd_function!(
        pub fn mul(&self, scalars: &[Scalar]) -> Points {
            Points::collect(
                scalars.chunks(LANE_COUNT).map(|group| self.multiply(group)),
                scalars.len(),
            )
        }
    );
}
