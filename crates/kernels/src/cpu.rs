//! Run-time selection of the instruction set that the kernels use.

use std::sync::LazyLock;

/// The environment variable that selects a [`Backend`] by its [name](Backend::name).
pub const BACKEND_VARIABLE: &str = "VEILSET_BACKEND";

/// An implementation of the kernels. All backends compute the same bytes, so the two parties of a
/// run may use different ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Backend {
    /// Plain Rust and libraries, for any processor.
    Portable,
    /// 64-bit ARM with NEON, AES and PMULL.
    Neon,
    /// AVX2 with the 128-bit AES-NI and PCLMULQDQ instructions.
    Avx2AesNi,
    /// AVX2 with the 256-bit VAES and VPCLMULQDQ instructions.
    Avx2,
    /// AVX-512 (F, BW, DQ, VL, VBMI, IFMA) with VAES, VPCLMULQDQ and GFNI.
    Avx512,
}

impl Backend {
    /// Returns the backend that [`BACKEND_VARIABLE`] names if the processor supports it, and
    /// otherwise the fastest supported backend.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: LazyLock<Backend> = LazyLock::new(|| {
            let requested = std::env::var(BACKEND_VARIABLE).unwrap_or_default();
            let selected = Backend::supported().find(|backend| backend.name() == requested);
            selected.or_else(|| Backend::supported().last()).unwrap_or(Backend::Portable)
        });
        *CURRENT
    }

    /// Iterates over the backends that this processor supports, slowest first.
    pub fn supported() -> impl Iterator<Item = Self> {
        let backends = [Self::Portable, Self::Neon, Self::Avx2AesNi, Self::Avx2, Self::Avx512];
        backends.into_iter().filter(|backend| backend.is_supported())
    }

    /// Returns the value of [`BACKEND_VARIABLE`] that selects this backend.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2AesNi => "avx2-aesni",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        macro_rules! has_features {
            ($($feature:tt),+) => { $(std::arch::is_x86_feature_detected!($feature))&&+ };
        }
        match self {
            Self::Portable => true,
            // Rust's `aes` feature includes PMULL.
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("aes"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2AesNi => {
                has_features!("avx2", "aes", "pclmulqdq", "bmi1", "bmi2", "popcnt", "fma")
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Self::Avx2AesNi.is_supported() && has_features!("vaes", "vpclmulqdq"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_supported()
                    && has_features!("avx512f", "avx512bw", "avx512dq", "avx512vl")
                    && has_features!("avx512vbmi", "avx512ifma", "gfni")
            }
            _ => false,
        }
    }
}
