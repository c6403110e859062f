//! The only state that a server reuses besides its list: the encrypted table of `pir-elgamal`.

use rayon::prelude::*;
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Prg};
use veilset_channel::Channel;
use veilset_lists::Items;

use crate::error::Result;
use crate::input::LocalInput;
use crate::prefixes::CoveringShape;
use crate::protocol::descriptor::TableSeed;
use crate::protocol::pir_elgamal::{self, EncryptedStore};
use crate::types::Sizes;

pub struct ServerTable {
    pub seed: TableSeed,
    pub store: EncryptedStore,
}

impl ServerTable {
    /// The peak memory of preparing a table, which is more than the table keeps.
    pub fn estimate_memory(test_sizes: Sizes) -> u64 {
        pir_elgamal::estimate_preparation_cost(test_sizes).memory as u64
    }

    pub fn prepare(
        input: &LocalInput,
        test_sizes: Sizes,
        shape: Option<CoveringShape>,
    ) -> Result<Self> {
        let mut rng = Prg::from_os()?;
        let seed = rng.random_value();
        let digests = match shape.map(|shape| shape.get_covering_keys(input)) {
            Some(keys) => keys.select_digests(
                &compute_table_digests(&seed, &keys.items),
                rng.random_values(test_sizes.receiver),
            ),
            None => compute_table_digests(&seed, &input.items),
        };
        // Preparation sends nothing and uses no OT.
        let (mut unused, _peer) = Channel::pair();
        let party = &mut Party::new(&mut unused, seed, OptimizationGoal::Time)?;
        Ok(Self { seed, store: EncryptedStore::prepare(party, test_sizes, &digests)? })
    }
}

/// Keyed BLAKE3. A run's usual digest is a CBC-MAC, which is sound only for items that are fixed
/// before its key is known, and a client may choose its items after it learns a table's seed.
pub fn compute_table_digests(seed: &TableSeed, items: &Items) -> Buffer<Block> {
    let key = blake3::derive_key("veilset v1 table digest", seed);
    let mut digests = Buffer::<Block>::zeroed(items.len());
    digests.par_iter_mut().enumerate().for_each(|(index, digest)| {
        let hash = blake3::keyed_hash(&key, items.get(index));
        *digest = bytemuck::pod_read_unaligned(&hash.as_bytes()[..size_of::<Block>()]);
    });
    digests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_have_the_known_derivation() {
        let key = blake3::derive_key("veilset v1 table digest", &[7; 32]);
        let digests = compute_table_digests(&[7; 32], &Items::from_fixed(3, b"abc".to_vec()));
        assert_eq!(digests.as_bytes(), &blake3::keyed_hash(&key, b"abc").as_bytes()[..16]);
    }
}
