//! The SIMD curve code for eight points per vector, with the 52-bit integer multiplier of AVX-512 IFMA.

/// Compiles a function with this backend's instructions.
macro_rules! simd_function {
    ($function:item) => {
        #[target_feature(enable = "avx512f,avx512dq,avx512ifma")]
        $function
    };
}

mod arch;
#[path = "../simd/mod.rs"]
mod simd;

pub use simd::{Points, StoredPoints, Table};
