//! The backend for any processor: curve25519-dalek, one point at a time.

use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoBasepointTable, RistrettoPoint};
use curve25519_dalek::{Scalar, traits::IsIdentity};
use zeroize::Zeroizing;

use super::encoded::{EncodedPoint, InvalidPoint};

#[derive(Clone)]
pub struct Points(Zeroizing<Box<[RistrettoPoint]>>);

fn decode(encoding: &EncodedPoint) -> Result<RistrettoPoint, InvalidPoint> {
    CompressedRistretto(*encoding).decompress().ok_or(InvalidPoint)
}

impl FromIterator<RistrettoPoint> for Points {
    fn from_iter<I: IntoIterator<Item = RistrettoPoint>>(points: I) -> Self {
        Self(Zeroizing::new(points.into_iter().collect()))
    }
}

impl Points {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn from_uniform(strings: &[[u8; 64]]) -> Self {
        strings.iter().map(RistrettoPoint::from_uniform_bytes).collect()
    }

    pub fn decode(encodings: &[EncodedPoint]) -> Result<Self, InvalidPoint> {
        encodings.iter().map(decode).collect()
    }

    pub fn encode(&self, output: &mut [EncodedPoint]) {
        for (encoding, point) in output.iter_mut().zip(self.0.iter()) {
            *encoding = point.compress().0;
        }
    }

    pub fn encode_doubled(&self, output: &mut [EncodedPoint]) {
        let doubled = Zeroizing::new(RistrettoPoint::double_and_compress_batch(self.0.iter()));
        for (encoding, compressed) in output.iter_mut().zip(doubled.iter()) {
            *encoding = compressed.0;
        }
    }

    pub fn mul(&self, scalar: &Scalar) -> Self {
        self.0.iter().map(|point| point * scalar).collect()
    }

    pub fn mul_each(&self, scalars: &[Scalar]) -> Self {
        self.0.iter().zip(scalars).map(|(point, scalar)| point * scalar).collect()
    }

    pub fn add(&self, other: &Self, subtract: bool) -> Self {
        let pairs = self.0.iter().zip(other.0.iter());
        pairs.map(|(left, right)| if subtract { left - right } else { left + right }).collect()
    }

    pub fn gather(&self, indices: &[u32]) -> Self {
        indices.iter().map(|&index| self.0[index as usize]).collect()
    }

    pub fn is_identity(&self) -> Vec<bool> {
        self.0.iter().map(IsIdentity::is_identity).collect()
    }
}

pub struct Table(Box<RistrettoBasepointTable>);

impl Table {
    pub fn decode(base: &EncodedPoint) -> Result<Self, InvalidPoint> {
        Ok(Self(Box::new(RistrettoBasepointTable::create(&decode(base)?))))
    }

    pub fn mul(&self, scalars: &[Scalar]) -> Points {
        scalars.iter().map(|scalar| &*self.0 * scalar).collect()
    }
}
