//! The two-party building blocks of Veilset's protocols, secure against a semi-honest peer. Under
//! [`Security::Malicious`], correlated OT, VOLE over GF(2^64) and the multi-point OPRF are also secure
//! against a malicious one; no other block is.
//!
//! Each building block is blocking code over a [`Party`], with both roles in one file. The two
//! parties must call the matching functions in the same order and with the same public sizes.
#![forbid(unsafe_code)]

pub mod bfv;
pub mod bits;
pub mod bounds;
pub mod coin_toss;
pub mod compare;
mod correlation;
pub mod curve;
pub mod ecrg;
pub mod elgamal;
pub mod equality;
mod error;
pub mod gmw;
pub mod hashing;
pub mod lowmc;
pub mod multiparty;
pub mod noise;
pub mod okvs;
pub mod opprf;
pub mod oprf;
pub mod ot;
mod party;
pub mod permute;
pub mod permuted_equality;
pub mod pipeline;
pub mod pir;
pub mod polynomial;
pub mod pseudonym;
mod random;
pub mod release;
mod security;
pub mod tags;
pub mod weighted_sum;
mod word;

pub use error::{Error, FailureEvent, InvalidMessage, Result};
pub use party::{DERIVATION_TARGET, OptimizationGoal, Party, derive_session_cipher, run_pair};
pub use random::Prg;
pub use security::Security;
pub use veilset_kernels::cpu::Backend;
pub use veilset_kernels::{
    Block, Buffer, Cipher, HugePageAllocator, TweakableHash, with_buffer_pool,
};
pub use word::Word;

/// The number of elements in one parallel task, small enough for the level 2 cache.
pub const CHUNK_LEN: usize = 1 << 12;
