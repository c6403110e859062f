//! The parameters of a lattice retrieval, derived from the sizes. `docs/lattices.md` explains them.

use crate::bfv::{ReplyBits, SeededCiphertext, noise};
use crate::bounds;
use crate::hashing::cuckoo;

/// The ring's degree, and the number of slots.
pub const DEGREE: usize = 4096;

/// The plaintext modulus: the one prime with 4096 slots whose residues fit 16 bits.
pub const PLAIN_MODULUS: u64 = 40961;

/// The number of bits of a cell that one slot holds.
pub const PIECE_BITS: usize = 15;

/// The number of buckets that hold each cell.
pub const COPY_COUNT: usize = 3;

/// With more lanes, rotations add more noise than two primes can absorb.
const MAX_LANE_COUNT: usize = 64;

/// The public sizes of a retrieval.
#[derive(Clone, Copy, Debug)]
pub struct PirSizes {
    /// The number of cells in the table.
    pub cell_count: usize,
    /// The number of leading bytes of a cell that are retrieved. The other bytes read as zero.
    pub cell_bytes: usize,
    /// The maximum number of indices in a batch.
    pub batch_size: usize,
}

impl PirSizes {
    /// Returns the bytes of one client's retrieval, in both directions and including its key.
    pub fn estimate_traffic(self) -> usize {
        self.select_grid(1).map_or(self.download_bytes(), |grid| grid.estimate_traffic())
    }

    /// Returns the number of slots that the server encodes once and multiplies for each client, or
    /// 0 if the table is downloaded.
    pub fn slot_count(self) -> usize {
        self.select_grid(1)
            .map_or(0, |grid| grid.row_count * grid.bucket_count() * grid.slots_per_cell)
    }

    pub(super) fn download_bytes(self) -> usize {
        if self.batch_size == 0 { 0 } else { self.cell_count * self.cell_bytes }
    }

    pub(super) fn select_grid(self, retrieval_count: usize) -> Option<Grid> {
        Grid::find_best(self, retrieval_count, self.download_bytes())
    }
}

/// The mapping of a table to plaintext slots, and the dimensions of a query.
///
/// A *row* has one cell for each bucket. `lane_count` rows fill one *plaintext*, which is stored as
/// `slots_per_cell` polynomials because a slot holds only one chunk of a cell. A *block* is the
/// `lane_count * first_dimension` plaintexts among which the first selection chooses.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The number of independent retrievals, which exceeds 1 if there are more buckets than slots.
    pub group_count: usize,
    /// The number of slots per bucket, which can exceed 1 if there are fewer buckets than slots.
    pub lane_count: usize,
    /// The number of chunks of a cell.
    pub slots_per_cell: usize,
    pub row_count: usize,
    /// The number of ciphertexts that select one plaintext from each block.
    pub first_dimension: usize,
    /// The number of ciphertext pairs that select one lane of one among that many blocks.
    pub second_dimension: usize,
    /// The number of cells per bucket in the replies, one of which is the requested cell.
    pub third_dimension: usize,
    /// The lengths of the prime that is kept between the two selections, and of the dropped prime.
    pub prime_bits: [u32; 2],
    /// The digit length of the rotation key, which a single lane does not need.
    pub digit_bits: u32,
    /// The number of retrievals that share the failure budget.
    pub retrieval_count: usize,
}

impl Grid {
    /// Returns the grid with the least traffic, if that is below `budget` bytes.
    pub fn find_best(sizes: PirSizes, retrieval_count: usize, budget: usize) -> Option<Self> {
        let PirSizes { cell_count: cells, cell_bytes, batch_size: batch } = sizes;
        // No query is shorter than three ciphertexts of 64 bits a slot.
        if budget < 3 * 8 * DEGREE.max(batch) {
            return None;
        }
        let buckets =
            cuckoo::compute_bin_count(batch, bounds::compute_union_bound_bits(retrieval_count));
        let lanes = (0..=MAX_LANE_COUNT.ilog2()).map(|log| 1 << log);
        let grids =
            lanes.filter(|lanes| *lanes == 1 || lanes * buckets <= DEGREE).filter_map(|lanes| {
                let mut grid = Self {
                    group_count: buckets.div_ceil(DEGREE),
                    lane_count: lanes,
                    slots_per_cell: (8 * cell_bytes).div_ceil(PIECE_BITS),
                    row_count: 0,
                    first_dimension: 1,
                    second_dimension: 1,
                    third_dimension: 1,
                    prime_bits: [48, 42],
                    digit_bits: 0,
                    retrieval_count,
                };
                grid.row_count = cells.div_ceil(grid.cells_per_row());
                grid.list_dimension_choices().into_iter().find_map(Self::with_shortest_primes)
            });
        grids.min_by_key(Self::estimate_traffic).filter(|grid| grid.estimate_traffic() < budget)
    }

    /// Returns the best grid for each second dimension, by increasing traffic. The three dimensions
    /// multiply to the table's size, so each is near its cube root, but noise may limit the second.
    fn list_dimension_choices(self) -> Vec<Self> {
        let block_count = self.plaintext_count().div_ceil(self.lane_count);
        let max_dimension = 4 + 2 * libm::cbrt((block_count * self.slots_per_cell) as f64) as usize;
        let (query, reply) = (self.seeded_bytes(), self.reply_bits().wire_size(DEGREE));
        let bytes = |grid: &Self| grid.query_count() * query + grid.reply_count() * reply;
        let best = |second_dimension| {
            let grid = |first_dimension| Self {
                first_dimension,
                second_dimension,
                third_dimension: block_count.div_ceil(first_dimension * second_dimension),
                ..self
            };
            (1..=2 * max_dimension).map(grid).min_by_key(bytes)
        };
        let mut grids: Vec<_> = (1..=max_dimension).filter_map(best).collect();
        grids.sort_by_key(bytes);
        grids
    }

    fn with_shortest_primes(self) -> Option<Self> {
        let primes =
            (44..=50).flat_map(|kept| [50, 25, 17, 13, 10].map(|digit_bits| (kept, digit_bits)));
        let grids = primes.filter_map(|(kept, digit_bits)| {
            let grid = |dropped| Self { prime_bits: [kept, dropped as u32], digit_bits, ..self };
            Some(grid(bounds::find_smallest(30, 50, |dropped| grid(dropped).is_decryptable())))
                .filter(Self::is_decryptable)
        });
        grids.min_by_key(Self::estimate_traffic)
    }

    /// Returns the standard deviation of a reply's noise, modulo the kept prime.
    pub fn noise_deviation(&self) -> f64 {
        let ([kept, dropped], lanes) = (self.primes(), self.lane_count as f64);
        let growth = |terms| noise::compute_product_growth(DEGREE, terms, PLAIN_MODULUS as f64);
        let rotations = libm::sqrt(lanes - 1.0)
            * noise::compute_key_switch_deviation(DEGREE, self.digit_count(), self.digit_bits);
        // Noise terms from the same ciphertext are added as if they were fully correlated.
        let first_noise =
            lanes * growth(self.first_dimension) * (noise::FRESH_DEVIATION + rotations) / dropped;
        let terms = self.lane_count * self.second_dimension;
        let carried = terms as f64 * growth(1) * first_noise
            + growth(terms) * noise::compute_rounding_deviation(DEGREE);
        let added = noise::ERROR_DEVIATION * noise::compute_product_growth(DEGREE, 2 * terms, kept)
            + rotations;
        carried + added / dropped + noise::compute_rounding_deviation(DEGREE)
    }

    fn is_decryptable(&self) -> bool {
        let allowed = self.primes()[0] / (8.0 * PLAIN_MODULUS as f64);
        noise::compute_tail_factor(self.tail_event_count() * DEGREE) * self.noise_deviation()
            <= allowed
    }

    /// The noise and the rounding of each reply share one part of the failure budget.
    fn tail_event_count(&self) -> usize {
        2 * self.group_count * self.reply_count() * self.retrieval_count
    }

    /// Returns lower bounds on the primes, which lie within 0.1% of a power of two.
    pub fn primes(&self) -> [f64; 2] {
        self.prime_bits.map(|bits| 0.999 * (1u64 << bits) as f64)
    }

    pub fn reply_bits(&self) -> ReplyBits {
        noise::compute_reply_bits(DEGREE, PLAIN_MODULUS, self.tail_event_count())
    }

    /// Returns the number of buckets in one group.
    pub fn buckets_per_group(&self) -> usize {
        DEGREE / self.lane_count
    }

    pub fn bucket_count(&self) -> usize {
        self.group_count * self.buckets_per_group()
    }

    /// Returns the number of table cells whose copies fill one row.
    pub fn cells_per_row(&self) -> usize {
        self.bucket_count() / COPY_COUNT
    }

    pub fn plaintext_count(&self) -> usize {
        self.row_count.div_ceil(self.lane_count)
    }

    /// Returns the number of plaintexts in a block.
    pub fn plaintexts_per_block(&self) -> usize {
        self.lane_count * self.first_dimension
    }

    /// Returns the distance between a bucket's slots, which is the step of the rotation.
    pub fn rotation_step(&self) -> usize {
        self.buckets_per_group() / 2
    }

    /// Returns the slot of a bucket of the group, in lane `lane` modulo the lane count.
    #[inline]
    pub fn slot_index(&self, bucket: usize, lane: usize) -> usize {
        // Every size here is a power of two.
        let step = (DEGREE / 2) >> self.lane_count.trailing_zeros();
        usize::from(bucket >= step) * (DEGREE / 2)
            + (lane * step + (bucket & (step - 1))) % (DEGREE / 2)
    }

    /// Returns the number of ciphertexts in a group's query.
    fn query_count(&self) -> usize {
        self.first_dimension + 2 * self.second_dimension
    }

    /// Returns the number of ciphertexts in a group's reply.
    pub fn reply_count(&self) -> usize {
        (self.third_dimension * self.slots_per_cell).div_ceil(self.lane_count)
    }

    fn digit_count(&self) -> usize {
        self.prime_bits.iter().map(|bits| bits.div_ceil(self.digit_bits) as usize).sum()
    }

    fn seeded_bytes(&self) -> usize {
        SeededCiphertext::wire_size(DEGREE, self.prime_bits.iter().sum())
    }

    /// Returns the bytes of the key, the query and the replies.
    pub fn estimate_traffic(&self) -> usize {
        let key = if self.lane_count > 1 { self.digit_count() } else { 0 };
        (key + self.group_count * self.query_count()) * self.seeded_bytes()
            + self.group_count * self.reply_count() * self.reply_bits().wire_size(DEGREE)
    }
}
