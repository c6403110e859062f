//! An OKVS of ElGamal ciphertexts, in which exactly the server's keys decode to encryptions of zero
//! (Zhang et al., USENIX Security 2023; lifted as in Zhang et al., CCS 2024).
//!
//! A cell is (a G, (s a + e) G), where s is the secret key, a is random, and e is a cell of an OKVS
//! of exponents that decodes to zero at the server's keys and is otherwise random. Under DDH, the
//! cells are indistinguishable from random pairs of points.
//!
//! A client sums its key's cells to (A, B) and blinds the sum to (u A + r G, u B + r s G). The
//! fresh r hides which cells it summed, and the fresh u hides any non-zero plaintext. The server
//! only needs to learn whether the second point is s times the first, so a tag replaces the second
//! point.

use rayon::prelude::*;
use veilset_kernels::ristretto::{FixedBase, StoredPoints};
use zeroize::Zeroizing;

use crate::curve::{self, EncodedPoint, Points, Scalar, TagHash};
use crate::okvs::{DENSE_CELL_COUNT, Okvs};
use crate::{Block, Buffer, Prg, Result};

/// The number of cells or keys in one parallel task.
const CELLS_PER_TASK: usize = 256;

/// A cell of the OKVS: the two points of a ciphertext.
pub type Cell = [EncodedPoint; 2];

/// The server's secret key.
pub struct SecretKey(Zeroizing<Scalar>);

impl SecretKey {
    /// Generates a key.
    pub fn new(rng: &mut Prg) -> Self {
        Self(rng.random_scalar())
    }

    /// Returns the encoded public key, for [`PublicKey::new`].
    pub fn public_key(&self) -> EncodedPoint {
        let mut encoded = [[0; 32]];
        FixedBase::generator().mul(std::slice::from_ref(&self.0)).encode(&mut encoded);
        encoded[0]
    }

    /// Encodes and encrypts one cluster, for the distinct keys that [`Okvs::group_by_cluster`]
    /// assigns to it.
    pub fn encrypt_cluster(
        &self,
        okvs: &Okvs,
        keys: &[Block],
        rng: &mut Prg,
    ) -> Result<Buffer<Cell>> {
        let plaintexts = okvs.encode_zero_exponents(keys, rng)?;
        let mut cells = Buffer::<Cell>::zeroed(plaintexts.len());
        let rngs = rng.fork_many(cells.len().div_ceil(CELLS_PER_TASK));
        (cells.par_chunks_mut(CELLS_PER_TASK), plaintexts.par_chunks(CELLS_PER_TASK), rngs)
            .into_par_iter()
            .for_each(|(cells, plaintexts, mut rng)| {
                let mut exponents = rng.random_scalars(2 * cells.len());
                for ([a, b], &plaintext) in exponents.as_chunks_mut().0.iter_mut().zip(plaintexts) {
                    *b = *self.0 * *a + Scalar::from_bytes_mod_order(plaintext);
                }
                // Doubling every cell preserves zero plaintexts, and allows batched encoding.
                FixedBase::generator().mul(&exponents).encode_doubled(cells.as_flattened_mut());
            });
        Ok(cells)
    }

    /// For each [`BlindedCiphertext::point`], computes the tag that accompanies it exactly if the
    /// plaintext is zero.
    pub fn compute_zero_tags(
        &self,
        hash: &TagHash,
        points: &[EncodedPoint],
    ) -> Result<Buffer<Block>> {
        Ok(hash.hash_points(&curve::exponentiate(points, curve::decode_points, &self.0)?))
    }
}

/// Validated cells, which can be read by index.
pub struct DecodedCells([StoredPoints; 2]);

impl DecodedCells {
    /// Validates cells, such as all sparse cells of a cluster or only those that some keys select.
    pub fn new(cells: &[Cell]) -> Result<Self> {
        let half = |half: usize| -> Result<_> {
            let encoded = Buffer::collect(cells.iter().map(|cell| cell[half]));
            Ok(StoredPoints::new(&curve::decode_points(&encoded)?))
        };
        let (first, second) = rayon::join(|| half(0), || half(1));
        Ok(Self([first?, second?]))
    }

    /// Computes `count` sums of `terms` cells each, where `cell(sum, term)` returns a cell's index.
    ///
    /// The indices determine only which points are copied. The additions do not depend on them.
    fn sum_cells(
        &self,
        count: usize,
        terms: usize,
        cell: impl Fn(usize, usize) -> usize,
    ) -> [Points; 2] {
        let indices =
            Buffer::collect((0..terms * count).map(|i| cell(i % count, i / count) as u32));
        self.0.each_ref().map(|points| {
            let terms = (0..terms).map(|term| points.gather(&indices[term * count..][..count]));
            terms.reduce(|sum, term| sum.add(&term)).expect("the term count is positive")
        })
    }

    /// Computes the subset sums of each `2 * bits` cells from those of each `bits` cells.
    fn double_subset_tables(&self, bits: usize) -> Self {
        let cell = |sum: usize, half: usize| {
            let (group, subset) = (sum >> (2 * bits), sum >> (half * bits) & ((1 << bits) - 1));
            (2 * group + half) << bits | subset
        };
        let sums = self.sum_cells((DENSE_CELL_COUNT / (2 * bits)) << (2 * bits), 2, cell);
        Self(sums.each_ref().map(StoredPoints::new))
    }
}

/// A cluster's dense cells, stored as the subset sums of each group of eight.
pub struct DenseCells(DecodedCells);

impl DenseCells {
    /// Validates the last [`DENSE_CELL_COUNT`] cells of a cluster.
    pub fn new(cells: &[Cell]) -> Result<Self> {
        assert_eq!(cells.len(), DENSE_CELL_COUNT);
        let subsets_of_one: Vec<_> =
            cells.iter().flat_map(|&cell| [Cell::default(), cell]).collect();
        Ok(Self(
            DecodedCells::new(&subsets_of_one)?
                .double_subset_tables(1)
                .double_subset_tables(2)
                .double_subset_tables(4),
        ))
    }
}

/// The cells that one key selects.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct CellSelection {
    /// Three indices into the [`DecodedCells`].
    pub sparse_indices: [usize; 3],
    /// A bit for each dense cell.
    pub dense_bits: u64,
}

/// A key's ciphertext, which reveals to the server at most whether it encrypts zero.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct BlindedCiphertext {
    /// The first point, which by itself is uniformly random.
    pub point: EncodedPoint,
    /// The tag of the second point. Sending it reveals the membership bit. An equality test between
    /// it and the result of [`SecretKey::compute_zero_tags`] secret-shares that bit instead.
    pub tag: Block,
}

/// The server's public key, at a client.
pub struct PublicKey(FixedBase);

impl PublicKey {
    /// Validates the key.
    pub fn new(encoded: &EncodedPoint) -> Result<Self> {
        Ok(Self(FixedBase::new(encoded)?))
    }

    /// Sums and blinds the ciphertexts of some keys of one cluster.
    pub fn decode_and_blind(
        &self,
        hash: &TagHash,
        (sparse, dense): (&DecodedCells, &DenseCells),
        selections: &[CellSelection],
        rng: &mut Prg,
    ) -> Buffer<BlindedCiphertext> {
        let mut blinded = Buffer::<BlindedCiphertext>::zeroed(selections.len());
        let rngs = rng.fork_many(selections.len().div_ceil(CELLS_PER_TASK));
        (blinded.par_chunks_mut(CELLS_PER_TASK), selections.par_chunks(CELLS_PER_TASK), rngs)
            .into_par_iter()
            .for_each(|(blinded, selections, mut rng)| {
                let count = selections.len();
                let subset =
                    |key: usize, byte| usize::from(selections[key].dense_bits.to_le_bytes()[byte]);
                let sparse =
                    sparse.sum_cells(count, 3, |key, term| selections[key].sparse_indices[term]);
                let dense = dense.0.sum_cells(count, DENSE_CELL_COUNT / 8, |key, byte| {
                    byte << 8 | subset(key, byte)
                });
                let (factors, offsets) = (rng.random_scalars(count), rng.random_scalars(count));
                let bases = [FixedBase::generator(), &self.0];
                let [first, second] = [0, 1].map(|half| {
                    let sums = sparse[half].add(&dense[half]);
                    let mut encoded = Buffer::zeroed(count);
                    sums.mul_each(&factors)
                        .add(&bases[half].mul(&offsets))
                        .encode_doubled(&mut encoded);
                    encoded
                });
                for (blinded, (&point, second)) in
                    blinded.iter_mut().zip(first.iter().zip(&*second))
                {
                    *blinded = BlindedCiphertext { point, tag: hash.hash_point(second) };
                }
            });
        blinded
    }
}

/// Computes [`PublicKey::decode_and_blind`] for a client that has the whole cluster.
pub fn decode_and_blind_cluster(
    key: &PublicKey,
    hash: &TagHash,
    okvs: &Okvs,
    cluster: &[Cell],
    mut keys: Buffer<Block>,
    rng: &mut Prg,
) -> Result<Buffer<BlindedCiphertext>> {
    let (sparse, dense) = cluster.split_at(cluster.len() - DENSE_CELL_COUNT);
    let rows = okvs.hash_to_rows(&mut keys).iter();
    let selections = Buffer::collect(rows.map(|row| CellSelection {
        sparse_indices: row.sparse_indices(),
        dense_bits: row.dense_bits,
    }));
    Ok(key.decode_and_blind(
        hash,
        (&DecodedCells::new(sparse)?, &DenseCells::new(dense)?),
        &selections,
        rng,
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{OptimizationGoal, run_pair};

    /// An encrypted OKVS of the keys below 300.
    struct Store {
        okvs: Okvs,
        hash: TagHash,
        key: SecretKey,
        cells: Buffer<Cell>,
        rng: Prg,
    }

    impl Store {
        fn new() -> Self {
            let derive_parameters =
                |party: &mut crate::Party| Ok((Okvs::new(party, 300, 1), TagHash::new(party)));
            let ((okvs, hash), ()) =
                run_pair(OptimizationGoal::Time, derive_parameters, |_| Ok(())).unwrap();
            let mut rng = Prg::from_key(1);
            let key = SecretKey::new(&mut rng);
            let cells = key.encrypt_cluster(&okvs, &Vec::from_iter(0..300), &mut rng).unwrap();
            Self { okvs, hash, key, cells, rng }
        }

        fn decode_and_blind(&mut self, keys: &[Block]) -> Result<Buffer<BlindedCiphertext>> {
            let public = PublicKey::new(&self.key.public_key())?;
            decode_and_blind_cluster(
                &public,
                &self.hash,
                &self.okvs,
                &self.cells,
                keys.into(),
                &mut self.rng,
            )
        }

        /// A key's ciphertext, summed one cell at a time.
        fn sum_ciphertext(&self, key: Block) -> [Points; 2] {
            let row = self.okvs.hash_to_rows(&mut [key])[0];
            let first_dense = self.cells.len() - DENSE_CELL_COUNT;
            let dense = (0..DENSE_CELL_COUNT)
                .filter(|bit| row.dense_bits >> bit & 1 == 1)
                .map(|bit| first_dense + bit);
            let cells: Vec<_> = row.sparse_indices().into_iter().chain(dense).collect();
            [0, 1].map(|half| {
                let points = cells
                    .iter()
                    .map(|&cell| curve::decode_points(&[self.cells[cell][half]]).unwrap());
                points.reduce(|sum, point| sum.add(&point)).unwrap()
            })
        }
    }

    /// If the second point of every cell were s times the first, every key would match.
    #[test]
    fn exactly_the_encoded_keys_match() {
        let mut store = Store::new();
        let blinded = store.decode_and_blind(&Vec::from_iter(0..600)).unwrap();
        let points: Vec<_> = blinded.iter().map(|blinded| blinded.point).collect();
        let tags = store.key.compute_zero_tags(&store.hash, &points).unwrap();
        assert!((0..600).all(|key| (tags[key] == blinded[key].tag) == (key < 300)));
    }

    /// In a binary OKVS of point encodings, only members would decode to valid points.
    #[test]
    fn every_cell_is_a_pair_of_valid_points_that_never_repeat() {
        let mut store = Store::new();
        let points = store.cells.as_flattened();
        assert!(
            curve::decode_points(points).unwrap().is_identity().iter().all(|identity| !identity)
        );
        assert_eq!(points.iter().collect::<HashSet<_>>().len(), points.len());
        store.cells[0][1] = [0xff; 32];
        assert!(
            store.decode_and_blind(&[]).is_err(),
            "a cell is validated even if no key needs it"
        );
    }

    /// The server can compute any candidate's plaintext, and would recognize it without blinding.
    #[test]
    fn the_key_owner_cannot_confirm_a_guessed_non_member() {
        let mut store = Store::new();
        let blinded = store.decode_and_blind(&[1000]).unwrap()[0];
        let [first, second] = store.sum_ciphertext(1000);
        let plaintext = second.sub(&first.mul(&store.key.0));
        let mut guess = curve::decode_points(&[blinded.point]).unwrap().mul(&store.key.0);
        for _ in 0..2 {
            guess = guess.add(&plaintext);
            let mut encoded = [[0; 32]];
            guess.encode(&mut encoded);
            assert_ne!(store.hash.hash_point(&encoded[0]), blinded.tag);
        }
    }

    /// Blinding with u alone would leave a member's first point a multiple of the one in the OKVS.
    #[test]
    fn a_ciphertext_without_randomness_is_rerandomized() {
        let mut store = Store::new();
        store.cells.fill(Cell::default());
        let blinded = store.decode_and_blind(&[1, 1]).unwrap();
        assert_ne!(blinded[0].point, blinded[1].point);
    }
}
