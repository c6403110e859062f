//! The release key, which makes a result all or nothing.
//!
//! The sender encrypts every message that carries information about its items, and sends the key as
//! its last message.

use bytemuck::Pod;
use zeroize::Zeroizing;

use crate::{Block, Party, Prg, Result};

/// The release key of a job. Each run of the job, such as an attempt at a shard, derives its own
/// cipher from it.
pub struct ReleaseKey(Zeroizing<Block>);

impl ReleaseKey {
    /// Generates a key.
    pub fn generate() -> Result<Self> {
        Ok(Prg::from_os()?.random_value::<Block>().into())
    }

    /// Returns the key, for sending.
    pub fn expose_secret(&self) -> Block {
        *self.0
    }

    /// Derives a key that opens only the attempt whose seed is `seed`.
    pub fn derive_attempt_key(&self, seed: &[u8; 32]) -> Self {
        self.derive_secret("veilset v2 attempt key", seed)[0].into()
    }

    /// Derives the cipher of the run whose session seed is `seed`.
    pub fn derive_cipher(&self, seed: &[u8; 32]) -> ReleaseCipher {
        ReleaseCipher(Prg::from_seed(*self.derive_secret("veilset v1 seal", seed)))
    }

    fn derive_secret(&self, context: &str, seed: &[u8; 32]) -> Zeroizing<[Block; 2]> {
        let mut hasher = Zeroizing::new(blake3::Hasher::new_derive_key(context));
        let key = Zeroizing::new(hasher.update(&self.0.to_le_bytes()).update(seed).finalize());
        Zeroizing::new(bytemuck::pod_read_unaligned(key.as_bytes()))
    }
}

impl From<Block> for ReleaseKey {
    fn from(key: Block) -> Self {
        Self(key.into())
    }
}

/// The stream cipher of one run's encrypted messages.
pub struct ReleaseCipher(Prg);

impl ReleaseCipher {
    /// Encrypts `message` in place and sends it.
    pub fn encrypt_and_send<T: Pod>(&mut self, party: &mut Party, message: &mut [T]) -> Result<()> {
        self.0.apply_keystream(message);
        party.send(message)
    }

    /// Decrypts messages in place, in the order in which they were sent. Consecutive messages may
    /// be passed as one if all but the last are a multiple of 16 bytes long.
    pub fn decrypt<T: Pod>(&mut self, message: &mut [T]) {
        self.0.apply_keystream(message);
    }
}
