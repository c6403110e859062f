//! Vectors of 64-bit words with modular multiplication: one lane, four with AVX2, or eight with
//! AVX-512 IFMA.
//!
//! The SIMD implementations are sound only because nothing but [`dispatch_lanes!`] names them, and
//! that checks the backend first.

#[cfg(target_arch = "x86_64")]
pub mod fma;
#[cfg(target_arch = "x86_64")]
pub mod ifma;
mod integer;
mod scalar;
mod traits;

pub use traits::{Lanes, ModularLanes, WORD_BITS};

/// Evaluates `$body` with `$lanes` as the [`ModularLanes`] of a backend that this processor supports.
/// Whatever the body calls must be `#[inline(always)]` and free of closures.
macro_rules! dispatch_lanes {
    ($backend:expr, $lanes:ident => $body:expr) => {
        match $backend {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::Backend::Avx512 => dispatch_lanes!(@ifma::IfmaLanes, $lanes => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::Backend::Avx2 | $crate::cpu::Backend::Avx2AesNi => {
                dispatch_lanes!(@fma::FmaLanes, $lanes => $body)
            }
            _ => {
                type $lanes = u64;
                $body
            }
        }
    };
    (@$module:ident::$type:ident, $lanes:ident => $body:expr) => {{
        type $lanes = $crate::ntt::lanes::$module::$type;
        // SAFETY: the backend comes from `Backend::current` or `Backend::supported`.
        unsafe { $crate::ntt::lanes::$module::enable(#[inline(always)] || $body) }
    }};
}
pub(super) use dispatch_lanes;
