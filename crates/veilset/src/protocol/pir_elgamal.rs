//! `pir-elgamal`: a store of ElGamal ciphertexts, read privately (Zhang et al., CCS 2024, figure 10
//! and section 4.1).
//!
//! The sender sums and blinds each item's ciphertext, sends its first point and keeps the second.
//! The receiver can work out the second exactly for a member, and an equality test shares that bit.
//! The store shows a reader only ciphertexts, so one [`EncryptedStore`] may serve many senders.

use veilset_blocks::curve::{self, TagHash};
use veilset_blocks::ecrg::negated;
use veilset_blocks::elgamal::{
    BlindedCiphertext, Cell, CellSelection, DecodedCells, DenseCells, PublicKey, SecretKey,
};
use veilset_blocks::ot::OtRole;
use veilset_blocks::pir::store::{PirStore, PreparedStore};
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Result};

use super::descriptor::TableSeed;
use super::descriptor::{
    Capability, MembershipBits, MembershipInput, MembershipProtocol, OutputKind, ProtocolDescriptor,
};
use super::pir;
use crate::types::{Cost, Sizes};

pub(super) static DESCRIPTOR: ProtocolDescriptor = ProtocolDescriptor {
    name: "pir-elgamal",
    source: "Zhang et al., CCS 2024, figure 10",
    output_kind: OutputKind::SharedBits(MembershipProtocol { run_sender, run_receiver }),
    estimate_cost,
    round_trips: 11,
    capabilities: &[Capability::NeedsIfma, Capability::ServerTable],
};

fn create_store(party: &mut Party, sizes: Sizes) -> PirStore {
    party.channel.start_phase("set-up");
    PirStore::new(party, sizes.receiver, sizes.sender, size_of::<Cell>())
}

fn run_sender(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let store = create_store(party, input.sizes);
    read_store(party, &store, input)
}

/// The sender's half, against a [`EncryptedStore`] that was prepared under `seed`.
pub(crate) fn read_table(
    party: &mut Party,
    seed: TableSeed,
    input: &MembershipInput,
) -> Result<MembershipBits> {
    let store = create_store(&mut Party::new(party.channel, seed, party.goal)?, input.sizes);
    read_store(party, &store, input)
}

fn read_store(
    party: &mut Party,
    store: &PirStore,
    input: &MembershipInput,
) -> Result<MembershipBits> {
    let reader = store.set_up_client::<Cell>(party)?;
    let (key, hash) = (PublicKey::new(&party.channel.recv_value()?)?, TagHash::new(party));

    party.channel.start_phase("retrieval");
    let items = party.rng.random_permutation(input.sizes.sender);
    let fetched = store.fetch_cells(party, &reader, &Buffer::gather(input.digests, &items))?;

    party.channel.start_phase("equality");
    let mut blinded = Buffer::<BlindedCiphertext>::zeroed(items.len());
    for (cluster, dense) in reader.dense_cells.iter().enumerate() {
        let slots = fetched.clusters.get(cluster);
        let sparse =
            DecodedCells::new(Buffer::gather(&fetched.sparse_cells, slots).as_flattened())?;
        let picks = Buffer::collect(slots.iter().enumerate().map(|(i, &slot)| CellSelection {
            sparse_indices: [3 * i, 3 * i + 1, 3 * i + 2],
            dense_bits: fetched.dense_bits[slot as usize],
        }));
        let found = key.decode_and_blind(
            &hash,
            (&sparse, &DenseCells::new(dense)?),
            &picks,
            &mut party.rng,
        );
        slots.iter().zip(&*found).for_each(|(&slot, found)| blinded[slot as usize] = *found);
    }
    curve::send_points(party, &Buffer::collect(blinded.iter().map(|blinded| blinded.point)))?;
    let tags = Buffer::collect(blinded.iter().map(|blinded| blinded.tag));
    Ok(MembershipBits {
        slot_count: items.len(),
        shares: negated::compare_values(party, OtRole::Sender, &tags)?,
        item_indices: items,
    })
}

fn run_receiver(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    EncryptedStore::prepare(party, input.sizes, input.digests)?.serve_sender(party)
}

/// The receiver's store, ready for senders that derive the same hash functions.
pub(crate) struct EncryptedStore {
    store: PirStore,
    prepared: PreparedStore<Cell>,
    key: SecretKey,
    slots: usize,
}

impl EncryptedStore {
    /// All the work that depends on no sender. It sends nothing.
    pub fn prepare(party: &mut Party, sizes: Sizes, digests: &[Block]) -> Result<Self> {
        let (store, key) = (create_store(party, sizes), SecretKey::new(&mut party.rng));
        let (okvs, indices) = (&store.okvs, store.okvs.group_by_cluster(digests));
        let mut cells = Buffer::<Cell>::zeroed(okvs.cell_count());
        for (cluster, cells) in cells.chunks_mut(okvs.cells_per_cluster()).enumerate() {
            let keys = Buffer::gather(digests, indices.get(cluster));
            cells.copy_from_slice(&key.encrypt_cluster(okvs, &keys, &mut party.rng)?);
            party.channel.report_progress(cluster as u64, okvs.cluster_count() as u64);
        }
        Ok(Self { prepared: store.prepare_table(&cells), store, key, slots: sizes.sender })
    }

    /// Runs the test with one sender.
    pub fn serve_sender(&self, party: &mut Party) -> Result<MembershipBits> {
        party.channel.start_phase("set-up");
        let reader = self.store.set_up_server(party, &self.prepared)?;
        party.send(&self.key.public_key())?;
        let hash = TagHash::new(party);

        party.channel.start_phase("retrieval");
        self.store.answer_query(party, &reader, &self.prepared)?;

        party.channel.start_phase("equality");
        let tags = self.key.compute_zero_tags(&hash, &curve::recv_points(party, self.slots)?)?;
        Ok(MembershipBits::from_receiver_shares(
            self.slots,
            negated::compare_values(party, OtRole::Receiver, &tags)?,
        ))
    }
}

fn estimate_cost(sizes: Sizes, _: OptimizationGoal) -> Cost {
    estimate_serving_cost(sizes) + estimate_preparation_cost(sizes)
}

/// Of [`EncryptedStore::prepare`].
pub(crate) fn estimate_preparation_cost(sizes: Sizes) -> Cost {
    Cost::new(1000.0, 0.0, 110.0) * sizes.receiver
        + pir::estimate_preparation_cost(sizes.receiver, sizes.sender, size_of::<Cell>())
}

/// Of [`EncryptedStore::serve_sender`], and of the sender's half.
pub(crate) fn estimate_serving_cost(sizes: Sizes) -> Cost {
    Cost::new(2e7, 1e5, 5e7)
        + Cost::new(6200.0, 100.0, 1000.0) * sizes.sender
        + pir::estimate_response_cost(sizes.receiver, sizes.sender, size_of::<Cell>())
}
