//! `elgamal`: the [`encrypted`] framework with re-randomisable ElGamal (the paper's PKE-PSU).
//!
//! "Member" is the plaintext zero. The sender blinds its ciphertexts, so the receiver may simply
//! decrypt them.

use veilset_blocks::curve::TagHash;
use veilset_blocks::elgamal::{self, BlindedCiphertext, PublicKey, SecretKey};
use veilset_blocks::okvs::Okvs;
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result, Word, bits, bounds};

use super::descriptor::{Capability, ProtocolDescriptor};
use super::encrypted;
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "elgamal",
    source: "Zhang et al., USENIX Security 2023, section 4.2",
    output_kind: encrypted::create_output_kind::<ElGamal>(),
    estimate_cost,
    round_trips: 7,
    capabilities: &[Capability::NeedsIfma],
};

/// Ciphertexts in one message: a whole number of words of bits.
const BATCH_LEN: usize = 1 << 14;

struct ElGamal;

impl encrypted::Scheme for ElGamal {
    type Key = (SecretKey, TagHash);
    type Ciphertext = BlindedCiphertext;

    fn send_store(party: &mut Party, okvs: &Okvs, digests: &[Block]) -> Result<Self::Key> {
        let (key, hash) = (SecretKey::new(&mut party.rng), TagHash::new(party));
        party.send(&key.public_key())?;
        let indices = okvs.group_by_cluster(digests);
        for cluster in 0..okvs.cluster_count() {
            let keys = Buffer::gather(digests, indices.get(cluster));
            let cells = key.encrypt_cluster(okvs, &keys, &mut party.rng)?;
            party.channel.wait_for_capacity()?;
            party.send(&cells)?;
            party.channel.report_progress(cluster as u64, okvs.cluster_count() as u64);
        }
        Ok((key, hash))
    }

    fn decode_store(
        party: &mut Party,
        okvs: &Okvs,
        digests: &[Block],
    ) -> Result<Buffer<BlindedCiphertext>> {
        let (key, hash) = (PublicKey::new(&party.channel.recv_value()?)?, TagHash::new(party));
        let (indices, mut all) = (okvs.group_by_cluster(digests), Buffer::zeroed(digests.len()));
        let max_load =
            (0..okvs.cluster_count()).map(|cluster| indices.get(cluster).len()).max().unwrap_or(0);
        for cluster in 0..okvs.cluster_count() {
            let (cells, indices) = (party.recv(okvs.cells_per_cluster())?, indices.get(cluster));
            // Each cluster takes the same work, or the pace of reading would show their loads.
            let mut keys = party.rng.random_values(max_load);
            keys[..indices.len()].copy_from_slice(&Buffer::gather(digests, indices));
            let blinded =
                elgamal::decode_and_blind_cluster(&key, &hash, okvs, &cells, keys, &mut party.rng)?;
            // Sent cluster by cluster, the bits would show the overlap in each.
            indices
                .iter()
                .zip(&*blinded)
                .for_each(|(&index, blinded)| all[index as usize] = *blinded);
            party.channel.report_progress(cluster as u64, okvs.cluster_count() as u64);
        }
        Ok(all)
    }

    fn send_ciphertexts(party: &mut Party, ciphertexts: &[BlindedCiphertext]) -> Result<()> {
        let width = bounds::compute_union_bound_bits(ciphertexts.len() * party.run_count);
        for batch in ciphertexts.chunks(BATCH_LEN) {
            party.send(&Buffer::collect(batch.iter().map(|blinded| blinded.point)))?;
            party.send_words(&Buffer::collect(batch.iter().map(|blinded| blinded.tag)), width)?;
            party.channel.wait_for_capacity()?;
        }
        Ok(())
    }

    fn find_members(
        party: &mut Party,
        (key, hash): &Self::Key,
        count: usize,
    ) -> Result<Buffer<u64>> {
        let (width, mut members) = (
            bounds::compute_union_bound_bits(count * party.run_count),
            Buffer::zeroed(bits::count_words(count)),
        );
        for (first, members) in
            (0..count).step_by(BATCH_LEN).zip(members.chunks_mut(BATCH_LEN / 64))
        {
            let len = BATCH_LEN.min(count - first);
            let expected_tags = key.compute_zero_tags(hash, &party.recv(len)?)?;
            let tags = party.recv_words::<Block>(len, width)?;
            members.copy_from_slice(&bits::from_fn(len, |i| {
                tags[i] == expected_tags[i].low_bits(width)
            }));
            party.channel.report_progress(first as u64, count as u64);
        }
        Ok(members)
    }
}

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    Cost::from_linear_model(
        sizes,
        Cost::new(4e6, 2e4, 4e7),
        Cost::new(4600.0, 40.7, 100.0),
        Cost::new(1360.0, 85.0, 40.0),
    )
}
