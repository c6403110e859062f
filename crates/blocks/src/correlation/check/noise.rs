//! The batched check of a silent round's trees (Yang et al., "Ferret", CCS 2020; Weng et al.,
//! "Wolverine", S&P 2021).
//!
//! After the trees' messages, the receiver picks a linear hash into GF(2^128). The hashes of the
//! parties' leaves and of the noise form one correlation, which a fresh correlation masks. The
//! receiver sends its value, and the sender proves that it can compute its MAC.

use veilset_channel::Channel;
use veilset_kernels::field::{Field, Gf2x64};
use zeroize::ZeroizeOnDrop;

use crate::correlation::sink::{Correlations, OtRole};
use crate::{Block, Buffer, Cipher, InvalidMessage, Result};

/// One party's share of a correlation over GF(2^128).
#[derive(Default, ZeroizeOnDrop)]
pub struct NoiseSums {
    /// The sender's key or the receiver's MAC.
    block: Block,
    /// The receiver's value, or 0.
    value: Block,
}

impl NoiseSums {
    /// Combines each pair of correlations over GF(2^64) into one.
    pub fn from_pairs(words: &Correlations<Gf2x64>) -> Vec<Self> {
        let get_value = |index| words.values.get(index).copied().map_or(0, Block::from);
        let pairs = words.blocks.as_chunks().0.iter().enumerate();
        Vec::from_iter(pairs.map(|(pair, &[low, high])| Self {
            block: low ^ Gf2x64::mul_by_t(high),
            value: get_value(2 * pair) | get_value(2 * pair + 1) << 64,
        }))
    }

    pub fn combine(self, other: Self) -> Self {
        Self { block: self.block ^ other.block, value: self.value ^ other.value }
    }
}

/// The hash that multiplies leaf i of chunk c by `leaf_coefficients[i]` and by a coefficient of c.
/// Two different inputs collide with probability at most 2^-127.
pub struct NoiseHash {
    coefficients: Cipher,
    leaf_coefficients: Buffer<Block>,
}

impl NoiseHash {
    /// Hashes a chunk's leaves, and its noise, which is given as indices and values.
    pub fn hash_chunk(
        &self,
        chunk: usize,
        leaves: &[Block],
        noise: [(usize, u64); 4],
    ) -> NoiseSums {
        let mut chunk_coefficient = [(self.leaf_coefficients.len() + chunk) as Block];
        self.coefficients.encrypt_blocks(&mut chunk_coefficient);
        let leaf_sum = Gf2x64::sum_block_products(leaves, &self.leaf_coefficients);
        let noise_sum = Gf2x64::sum_block_products(
            &noise.map(|(_, value)| value.into()),
            &noise.map(|(index, _)| self.leaf_coefficients[index]),
        );
        let [block, value] =
            [leaf_sum, noise_sum].map(|sum| Gf2x64::sum_block_products(&[sum], &chunk_coefficient));
        NoiseSums { block, value }
    }
}

/// One party's state for one check.
pub struct NoiseCheck {
    /// Public, and used by no other check.
    pub key: [u8; 32],
    /// Secret and uniformly random. Only the receiver's is used.
    pub challenge: Block,
    /// A valid correlation that is independent of the round, and has no other use.
    pub mask: NoiseSums,
}

impl NoiseCheck {
    /// Agrees on the hash. The receiver must have received all messages of the checked trees.
    pub fn exchange_challenge<F: Field>(
        &self,
        channel: &mut Channel,
        role: OtRole,
        chunk_len: usize,
    ) -> Result<NoiseHash> {
        assert!(matches!(F::BITS, 1 | 64), "the hash is linear only over GF(2) and GF(2^64)");
        let challenge = match role {
            OtRole::Sender => channel.recv_value()?,
            OtRole::Receiver => channel.send_value(&self.challenge).map(|()| self.challenge)?,
        };
        let (coefficients, mut leaf_coefficients) =
            (Cipher::new(challenge), Buffer::zeroed(chunk_len));
        coefficients.fill_keystream(0, &mut leaf_coefficients);
        Ok(NoiseHash { coefficients, leaf_coefficients })
    }

    /// Completes the check, given the sum of all chunks' hashes.
    pub fn compare_sums(
        self,
        delta: Block,
        channel: &mut Channel,
        role: OtRole,
        sums: NoiseSums,
    ) -> Result<()> {
        let masked = sums.combine(self.mask);
        // The MAC itself would give delta to a receiver that sends a wrong value.
        let hash_mac = |mac: Block| blake3::keyed_hash(&self.key, &mac.to_le_bytes());
        if role == OtRole::Sender {
            let offset = Gf2x64::sum_block_products(&[delta], &[channel.recv_value()?]);
            return Ok(channel.send_value(hash_mac(masked.block ^ offset).as_bytes())?);
        }
        channel.send_value(&masked.value)?;
        if hash_mac(masked.block) != channel.recv_value::<[u8; 32]>()? {
            return Err(InvalidMessage::NoiseCheckFailed.into());
        }
        Ok(())
    }
}
