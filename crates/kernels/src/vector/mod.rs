//! A vector of four blocks, with one implementation for each backend.
//!
//! Each symmetric kernel is written once, over [`Vector`], and [`kernel!`] compiles it for every
//! backend. The hardware implementations are sound only because nothing but [`dispatch!`] names
//! them, and it is only given backends that the processor supports.

/// Declares a transparent wrapper of SIMD registers to be plain data.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! impl_pod {
    ($type:ty) => {
        // SAFETY: integer SIMD registers have no padding and no invalid bit patterns.
        unsafe impl bytemuck::Zeroable for $type {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $type {}
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod aes_rounds;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
mod traits;
mod unroll;
#[cfg(target_arch = "x86_64")]
mod x86_aes;

pub(crate) use traits::{ExpandedKey, KeySchedule, Vector};
pub(crate) use unroll::unroll;

/// Evaluates `$body` with the instructions of `$backend`, which the processor must support, and
/// with `$vector` as its [`Vector`] type.
macro_rules! dispatch {
    ($backend:expr, $vector:ident => $body:expr) => {{
        use $crate::cpu::Backend;

        match $backend {
            #[cfg(target_arch = "x86_64")]
            Backend::Avx512 => $crate::vector::dispatch!(@avx512::enable, Avx512Vector, $vector => $body),
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2 => $crate::vector::dispatch!(@avx2::enable_vaes, Avx2Vector<true>, $vector => $body),
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2AesNi => $crate::vector::dispatch!(@avx2::enable, Avx2Vector<false>, $vector => $body),
            #[cfg(target_arch = "aarch64")]
            Backend::Neon => $crate::vector::dispatch!(@neon::enable, NeonVector, $vector => $body),
            _ => {
                type $vector = $crate::vector::portable::PortableVector;
                $body
            }
        }
    }};
    (@$module:ident::$enable:ident, $type:ident$(<$flag:literal>)?, $vector:ident => $body:expr) => {{
        type $vector = $crate::vector::$module::$type$(<$flag>)?;
        // SAFETY: the backend comes from `Backend::current` or `Backend::supported`.
        unsafe { $crate::vector::$module::$enable(#[inline(always)] || $body) }
    }};
}
pub(crate) use dispatch;

/// Defines a function whose body has the current backend's [`Vector`] in scope as the type `V`.
///
/// Every function and closure through which the body reaches a vector operation must be
/// `#[inline(always)]`. Otherwise it is compiled without the backend's instructions.
macro_rules! kernel {
    (
        $(#[$meta:meta])*
        $vis:vis fn $name:ident$(<$(const $constant:ident: usize),+>)?($($arg:ident: $type:ty),* $(,)?)
        $(-> $result:ty)? $body:block
    ) => {
        $(#[$meta])*
        $vis fn $name$(<$(const $constant: usize),+>)?($($arg: $type),*) $(-> $result)? {
            #[inline(always)]
            fn run_body<V: $crate::vector::Vector $($(, const $constant: usize)+)?>($($arg: $type),*)
            $(-> $result)? $body

            $crate::vector::dispatch!(
                $crate::cpu::Backend::current(), V => run_body::<V $($(, $constant)+)?>($($arg),*)
            )
        }
    };
}
pub(crate) use kernel;

/// Evaluates `$body` with `$len` as a constant that equals `$vector::BATCH_LEN`, which cannot itself
/// be the length of an array.
macro_rules! with_batch_len {
    ($vector:ident, $len:ident => $body:expr) => {
        if const { $vector::BATCH_LEN == 2 } {
            const $len: usize = 2;
            $body
        } else if const { $vector::BATCH_LEN == 4 } {
            const $len: usize = 4;
            $body
        } else {
            const $len: usize = 8;
            $body
        }
    };
}
pub(crate) use with_batch_len;

/// Calls `function` with the backend's instructions available to the compiler's auto-vectorizer.
/// The closure must be `#[inline(always)]`.
#[inline(always)]
pub fn run_vectorized<R>(function: impl FnOnce() -> R) -> R {
    dispatch!(crate::cpu::Backend::current(), _V => function())
}

#[cfg(test)]
mod tests {
    use aes::cipher::KeyInit;
    use rand::prelude::*;

    use super::*;
    use crate::Quad;
    use crate::cpu::Backend;

    #[inline(always)]
    fn apply_all_operations<V: Vector>([a, b]: [Quad; 2], factor: u8) -> Vec<Quad> {
        let (x, y) = (V::load(&a), V::gather(b.each_ref()));
        let mut results = vec![x.xor(y), x.and(y), x.add_words(y), x.apply_sigma(), V::splat(a[1])];
        results.extend([x.unpack_low_halves(y), x.scale_nibbles(factor)]);
        results.extend(x.mul_carryless(y));
        let mut storage = std::mem::MaybeUninit::uninit();
        let schedule = V::expand_keys([x, y, x.xor(y), x.and(y)], &mut storage);
        V::encrypt_lanes(schedule, |index| index / 2 % 4, &mut results);
        let key = ExpandedKey {
            round_keys: schedule.map(|round_keys| round_keys[0].store()[0]),
            portable: aes::Aes128Enc::new(&a[0].to_le_bytes().into()),
        };
        V::encrypt(&key, &mut results);
        results.into_iter().map(V::store).collect()
    }

    #[test]
    fn every_supported_backend_matches_the_portable_backend() {
        let mut rng = StdRng::seed_from_u64(1);
        for factor in 0..=u8::MAX {
            let inputs: [Quad; 2] = rng.random();
            let expected = apply_all_operations::<portable::PortableVector>(inputs, factor);
            for backend in Backend::supported() {
                let actual = dispatch!(backend, V => apply_all_operations::<V>(inputs, factor));
                assert_eq!(actual, expected, "{backend:?}");
            }
        }
    }
}
