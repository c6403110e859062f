//! The wire form of a point.

/// The canonical encoding of a point. The identity is all zeros.
pub type EncodedPoint = [u8; 32];

/// The error for bytes that are not the encoding of a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes are not a valid ristretto255 point")]
pub struct InvalidPoint;
