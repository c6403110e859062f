//! Oblivious transfer (OT) and vector oblivious linear evaluation (VOLE).
//!
//! | Layer | Output | Built on |
//! |---|---|---|
//! | Base OT | 128 correlated OTs | ristretto255, or a hybrid of it and ML-KEM |
//! | SoftSpokenOT | correlated OTs at 15 bits each | base OTs and GGM trees |
//! | Silent rounds | correlations over any [`Field`] at 0.4 to 3 bits each | fewer such correlations |
//! | [`generate_correlations`] | correlations from the cheaper generator | the two layers above |
//! | [`BitOt`], [`OtSender`], [`OtReceiver`] | random pads | [`generate_correlations`] |

mod base;
mod bit_ots;
#[cfg(test)]
mod deviation_tests;
mod expander;
mod extension;
mod pads;
mod silent;
mod source;

pub use crate::correlation::root::RootOts;
pub use crate::correlation::sink::{CorrelationSink, Correlations, MapSink, OtRole};
pub use base::{HYBRID_EXTRA_BYTES, generate_root_ots};
pub use bit_ots::{BitOt, BitOts};
pub use expander::PadExpander;
pub use pads::{OtReceiver, OtSender};

pub use source::{CorrelationField, announce_correlations, generate_correlations};
pub(crate) use source::{estimate_traffic, is_silent, needs_upgrade, upgrade_stream};
pub use veilset_kernels::field::{Field, Gf2, Gf2x64, Gf16};
