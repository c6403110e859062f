//! The prime-order group ristretto255 (RFC 9496), on batches of points.
//!
//! A vector holds eight points with AVX-512 IFMA and four with AVX2. Other processors use
//! curve25519-dalek. All backends compute the same bytes, and no branch or address depends on a
//! scalar or a point. A batch runs on one thread and may have any length. A few hundred points
//! reach full speed.
//!
//! ```
//! use veilset_kernels::ristretto::{Points, Scalar};
//!
//! let (ours, theirs) = (Scalar::from(3u8), Scalar::from(5u8));
//! let items = Points::from_uniform(&[[1; 64], [2; 64]]);
//! let (mut sent, mut returned, mut expected) = ([[0; 32]; 2], [[0; 32]; 2], [[0; 32]; 2]);
//! items.mul_encode(&ours, &mut sent);
//! Points::decode(&sent)?.mul_encode(&theirs, &mut returned);
//! items.mul(&(ours * theirs)).encode(&mut expected);
//! assert_eq!(returned, expected);
//! # Ok::<(), veilset_kernels::ristretto::InvalidPoint>(())
//! ```

#[cfg(target_arch = "x86_64")]
#[macro_use]
mod limbs;

mod encoded;
#[cfg(target_arch = "x86_64")]
mod fma;
#[cfg(target_arch = "x86_64")]
mod ifma;
mod portable;
#[cfg(test)]
mod rfc9496;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use curve25519_dalek::Scalar;
use curve25519_dalek::constants::RISTRETTO_BASEPOINT_COMPRESSED;
pub use encoded::{EncodedPoint, InvalidPoint};
use zeroize::Zeroizing;

use crate::cpu::Backend;

/// A batch of valid points, which may include the identity. It is zeroized on drop.
#[derive(Clone)]
pub struct Points(Batch);

#[derive(Clone)]
enum Batch {
    Portable(portable::Points),
    #[cfg(target_arch = "x86_64")]
    Ifma(ifma::Points),
    #[cfg(target_arch = "x86_64")]
    Fma(fma::Points),
}

/// Valid points in contiguous storage, from which batches are gathered by index.
pub struct StoredPoints(Store);

enum Store {
    Portable(portable::Points),
    #[cfg(target_arch = "x86_64")]
    Ifma(ifma::StoredPoints),
    #[cfg(target_arch = "x86_64")]
    Fma(fma::StoredPoints),
}

/// A table of one point's multiples, which makes multiplying it several times faster.
pub struct FixedBase(Table);

enum Table {
    Portable(portable::Table),
    #[cfg(target_arch = "x86_64")]
    Ifma(ifma::Table),
    #[cfg(target_arch = "x86_64")]
    Fma(fma::Table),
}

/// Builds the variant of `$enum` for a backend that this processor supports.
macro_rules! construct {
    ($backend:expr, $enum:ident, $($call:tt)+) => {
        match $backend {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the backend comes from `Backend::current` or `Backend::supported`.
            Backend::Avx512 => $enum::Ifma(unsafe { ifma::$($call)+ }),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Backend::Avx2 | Backend::Avx2AesNi => $enum::Fma(unsafe { fma::$($call)+ }),
            _ => $enum::Portable(portable::$($call)+),
        }
    };
}

/// Calls the same method on any variant.
macro_rules! dispatch {
    ($value:expr, $enum:ident.$($call:tt)+) => {
        match &$value.0 {
            $enum::Portable(inner) => inner.$($call)+,
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this variant is built only where the processor has the instructions.
            $enum::Ifma(inner) => unsafe { inner.$($call)+ },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            $enum::Fma(inner) => unsafe { inner.$($call)+ },
        }
    };
}

impl From<portable::Points> for Batch {
    fn from(points: portable::Points) -> Self {
        Self::Portable(points)
    }
}

#[cfg(target_arch = "x86_64")]
impl From<ifma::Points> for Batch {
    fn from(points: ifma::Points) -> Self {
        Self::Ifma(points)
    }
}

#[cfg(target_arch = "x86_64")]
impl From<fma::Points> for Batch {
    fn from(points: fma::Points) -> Self {
        Self::Fma(points)
    }
}

impl Points {
    /// Derives a point from each uniformly random string, such as a hash (RFC 9496, 4.3.4).
    pub fn from_uniform(strings: &[[u8; 64]]) -> Self {
        Self::from_uniform_on(Backend::current(), strings)
    }

    fn from_uniform_on(backend: Backend, strings: &[[u8; 64]]) -> Self {
        Self(construct!(backend, Batch, Points::from_uniform(strings)))
    }

    /// Decodes points, and fails if any encoding is invalid. The identity is valid.
    pub fn decode(encodings: &[EncodedPoint]) -> Result<Self, InvalidPoint> {
        Self::decode_on(Backend::current(), encodings)
    }

    fn decode_on(backend: Backend, encodings: &[EncodedPoint]) -> Result<Self, InvalidPoint> {
        Ok(Self(construct!(backend, Batch, Points::decode(encodings)?)))
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        match &self.0 {
            Batch::Portable(points) => points.len(),
            #[cfg(target_arch = "x86_64")]
            Batch::Ifma(points) => points.len(),
            #[cfg(target_arch = "x86_64")]
            Batch::Fma(points) => points.len(),
        }
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Encodes each point. Panics if `output` has another length.
    pub fn encode(&self, output: &mut [EncodedPoint]) {
        assert_eq!(output.len(), self.len(), "one encoding for each point");
        dispatch!(self, Batch.encode(output))
    }

    /// Encodes twice each point, several times faster than [`Self::encode`]. Panics if `output` has
    /// another length.
    pub fn encode_doubled(&self, output: &mut [EncodedPoint]) {
        assert_eq!(output.len(), self.len(), "one encoding for each point");
        dispatch!(self, Batch.encode_doubled(output))
    }

    /// Multiplies every point by one scalar.
    pub fn mul(&self, scalar: &Scalar) -> Self {
        Self(dispatch!(self, Batch.mul(scalar).into()))
    }

    /// Gives the bytes of [`Self::mul`] and then [`Self::encode`], faster. Panics if `output` has
    /// another length.
    pub fn mul_encode(&self, scalar: &Scalar, output: &mut [EncodedPoint]) {
        self.mul(&Zeroizing::new(scalar.div_by_2())).encode_doubled(output);
    }

    /// Multiplies each point by its own scalar. Panics if the lengths differ.
    pub fn mul_each(&self, scalars: &[Scalar]) -> Self {
        assert_eq!(scalars.len(), self.len(), "one scalar for each point");
        Self(dispatch!(self, Batch.mul_each(scalars).into()))
    }

    /// Adds point by point. Panics if the lengths differ.
    pub fn add(&self, other: &Self) -> Self {
        self.combine(other, false)
    }

    /// Subtracts point by point. Panics if the lengths differ.
    pub fn sub(&self, other: &Self) -> Self {
        self.combine(other, true)
    }

    fn combine(&self, other: &Self, subtract: bool) -> Self {
        assert_eq!(other.len(), self.len(), "batches of one length");
        Self(match (&self.0, &other.0) {
            (Batch::Portable(left), Batch::Portable(right)) => left.add(right, subtract).into(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this variant is built only where the processor has the instructions.
            (Batch::Ifma(left), Batch::Ifma(right)) => unsafe { left.add(right, subtract) }.into(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            (Batch::Fma(left), Batch::Fma(right)) => unsafe { left.add(right, subtract) }.into(),
            #[cfg(target_arch = "x86_64")]
            _ => unreachable!("a process has one backend"),
        })
    }

    /// Whether each point is the identity.
    pub fn is_identity(&self) -> Vec<bool> {
        dispatch!(self, Batch.is_identity())
    }
}

impl StoredPoints {
    /// Stores the points.
    pub fn new(points: &Points) -> Self {
        Self(match &points.0 {
            Batch::Portable(points) => Store::Portable(points.clone()),
            #[cfg(target_arch = "x86_64")]
            Batch::Ifma(points) => Store::Ifma(ifma::StoredPoints::new(points)),
            #[cfg(target_arch = "x86_64")]
            Batch::Fma(points) => Store::Fma(fma::StoredPoints::new(points)),
        })
    }

    /// Copies the points at these indices. The indices determine addresses, as in any table lookup,
    /// but no arithmetic happens here.
    pub fn gather(&self, indices: &[u32]) -> Points {
        Points(match &self.0 {
            Store::Portable(points) => points.gather(indices).into(),
            #[cfg(target_arch = "x86_64")]
            Store::Ifma(points) => points.gather(indices).into(),
            #[cfg(target_arch = "x86_64")]
            Store::Fma(points) => points.gather(indices).into(),
        })
    }
}

impl FixedBase {
    /// The table of the group's generator, built on first use.
    pub fn generator() -> &'static Self {
        static GENERATOR: LazyLock<FixedBase> = LazyLock::new(|| {
            FixedBase::new(&RISTRETTO_BASEPOINT_COMPRESSED.0).expect("the generator is a point")
        });
        &GENERATOR
    }

    /// Builds the table of a public point. The identity is valid.
    pub fn new(base: &EncodedPoint) -> Result<Self, InvalidPoint> {
        Self::new_on(Backend::current(), base)
    }

    fn new_on(backend: Backend, base: &EncodedPoint) -> Result<Self, InvalidPoint> {
        Ok(Self(construct!(backend, Table, Table::decode(base)?)))
    }

    /// Multiplies the base by each scalar.
    pub fn mul(&self, scalars: &[Scalar]) -> Points {
        Points(dispatch!(self, Table.mul(scalars).into()))
    }
}
