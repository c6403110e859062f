//! Curve arithmetic with one point per SIMD lane. This module is compiled once for each `arch`
//! module, which supplies the instructions.

mod batch;
mod constants;
mod edwards;
mod encoding;
mod field;
mod lanes;
mod multiply;
mod powers;
#[cfg(test)]
mod tests;

pub use batch::{Points, StoredPoints};
pub use multiply::Table;

use super::arch;
