//! The fields over which correlations are generated, and a sparse LPN code over each.
//!
//! A [`Block`](crate::Block) is a vector over each field. In a correlation, the sender holds a *key*
//! and the receiver holds a *value* with its *MAC* = key + value * delta.

mod bit;
mod interleaved;
mod nibble;
#[cfg(test)]
mod tests;
mod traits;
mod word;

pub use bit::Gf2;
pub use nibble::Gf16;
pub use traits::{CorrelationSlice, ENCODE_STEP, Field};
pub use word::Gf2x64;
