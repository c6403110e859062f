//! The BFV scheme (Fan and Vercauteren, 2012) over a chain of word-sized primes.
//!
//! A ciphertext (body, mask) modulo q has the *phase* body + mask s = (q / t) m + noise, where s is
//! the secret key and m the message modulo t. It decrypts while the noise is under q / 2t. A
//! message is a slice of coefficients modulo t; [`Bfv::encode`] makes one from slots, which
//! multiply one by one. `docs/lattices.md` derives the noise of each operation.
//!
//! ```
//! use veilset_blocks::{Prg, bfv::Bfv};
//!
//! let (bfv, mut rng) = (Bfv::new(4096, 65537, &[50, 50]), Prg::from_os()?);
//! let key = bfv.generate_secret_key(&mut rng);
//! let mut message = vec![3; 4096];
//! bfv.encode(&mut message);
//! let three = bfv.encrypt(&key, &message, &mut rng).expand(&bfv);
//! let mut product = bfv.zero_ciphertext(2);
//! bfv.mul_plain_add(&mut product, &three, &bfv.lift_plaintext(&message, 2));
//! let mut slots = bfv.decrypt(&key, &product);
//! bfv.decode(&mut slots);
//! assert!(slots.iter().all(|&slot| slot == 9));
//! # Ok::<(), veilset_blocks::Error>(())
//! ```

mod cipher;
mod flooding;
pub mod noise;
mod product;
mod ring;
mod scheme;
mod switching;
#[cfg(test)]
mod tests;
mod wire;

pub use cipher::{Ciphertext, SecretKey, SeededCiphertext};
pub use flooding::PublicKey;
pub use product::{ProductCiphertext, ProductFactor};
pub use ring::{Poly, Ring};
pub use scheme::{Bfv, max_modulus_bits};
pub use switching::{RotationKey, SwitchingKey};
pub use wire::ReplyBits;
