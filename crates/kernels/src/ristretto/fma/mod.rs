//! The SIMD curve code for four points per vector, with the double-precision multiplier of AVX2 and FMA.

/// Compiles a function with this backend's instructions.
macro_rules! simd_function {
    ($function:item) => {
        #[target_feature(enable = "avx2,fma")]
        $function
    };
}

mod arch;
#[allow(clippy::duplicate_mod, reason = "compiled once for each `arch` module")]
#[path = "../simd/mod.rs"]
mod simd;

pub use simd::{Points, StoredPoints, Table};
