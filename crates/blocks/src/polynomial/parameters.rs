//! The parameters of an evaluation, and the bounds behind them. `docs/lattices.md` derives those.

use std::f64::consts::LN_2;
use std::sync::LazyLock;

use libm::{ceil, log2, pow, sqrt};
use veilset_kernels::ntt::Modulus;

use super::powers::{BASES, Basis};
use crate::bfv::{self, Bfv, ReplyBits, SeededCiphertext, noise};
use crate::{Block, bounds};

/// The ring's degree. Half of it would leave no noise budget for flooding.
pub const DEGREE: usize = 8192;

/// The number of cells whose polynomials are expanded together.
pub const LANE_COUNT: usize = 8;

/// The digits of a value consume at most this many of its 128 bits, so they are nearly uniform.
const MAX_DIGIT_BITS: f64 = 124.0;

/// The flooding noise is this many bits wider than the bound on the total noise that it hides.
const FLOOD_MARGIN: usize = 40;

/// The number of tail bounds in the noise analysis, which share one part of the failure budget.
const TAIL_BOUND_COUNT: usize = 8;

/// Every plaintext modulus, smallest first.
static PLAIN_MODULI: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let primes = (17..=Modulus::ROOT_BITS).flat_map(|bits| Modulus::iter_primes(bits, DEGREE));
    let mut values: Vec<u64> = primes.map(|prime| prime.value()).collect();
    values.sort_unstable();
    values
});

/// The public parameters of one evaluation.
#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    /// The number of values, each with its own set.
    pub cell_count: usize,
    /// The number of digits of a value.
    pub slots_per_value: usize,
    /// The number of columns into which a set is partitioned.
    pub column_count: usize,
    /// The number of elements in a column, which is the degree of its polynomials.
    pub column_height: usize,
    /// The plaintext modulus t.
    pub plain_modulus: u64,
    /// The length of the ciphertext modulus q.
    pub modulus_bits: u32,
    /// The length of the flooding noise in bits.
    pub flood_bits: u32,
    pub(super) basis: Basis,
    /// The length of each of the two primes at which a reply is relinearized.
    short_bits: u32,
    run_count: usize,
}

impl Parameters {
    /// Returns the number of cells that one ciphertext holds.
    pub fn cells_per_batch(slots_per_value: usize) -> usize {
        DEGREE / slots_per_value / LANE_COUNT * LANE_COUNT
    }

    /// Iterates over all secure parameters for sets of at most `load` elements, in one of
    /// `run_count` runs that share the failure budget.
    pub fn iter_candidates(
        cells: usize,
        load: usize,
        slots_per_value: usize,
        run_count: usize,
    ) -> impl Iterator<Item = Self> {
        BASES.iter().filter_map(move |&basis| {
            let columns = load.max(1).div_ceil(basis.max_degree);
            let height = load.max(1).div_ceil(columns);
            // A value is a false positive in a column with probability (height / t)^digits, times
            // at most 1 + 2^-4 for the digits' bias. That event gets half a part of the budget.
            let statistical_bits = (bounds::STATISTICAL_BITS + 1) as f64
                + log2(1.0625 * (cells * columns * run_count) as f64);
            let min_modulus = height as f64 * libm::exp2(statistical_bits / slots_per_value as f64);
            let plain_modulus =
                *PLAIN_MODULI.get(PLAIN_MODULI.partition_point(|&t| (t as f64) < min_modulus))?;
            let (modulus_bits, flood_bits, short_bits) = (0, 0, 0);
            Self {
                cell_count: cells,
                slots_per_value,
                column_count: columns,
                column_height: height,
                plain_modulus,
                modulus_bits,
                flood_bits,
                basis,
                short_bits,
                run_count,
            }
            .with_moduli()
        })
    }

    /// Selects the moduli. A reply may have noise q / 8t, of which flooding takes half, and
    /// relinearization and the final rounding take one eighth each.
    fn with_moduli(mut self) -> Option<Self> {
        let (coefficients, t) =
            (DEGREE * self.reply_count() * self.run_count, self.plain_modulus as f64);
        let tail = noise::compute_tail_factor(TAIL_BOUND_COUNT * coefficients);
        let hidden_bits = ceil(log2(tail * self.evaluation_noise() * coefficients as f64)) as u32;
        self.flood_bits = hidden_bits + FLOOD_MARGIN as u32 + 1;
        self.modulus_bits = self.flood_bits - 1 + ceil(log2(16.0 * t)) as u32;
        if self.modulus_bits > bfv::max_modulus_bits(DEGREE)?
            || self.slots_per_value as f64 * log2(t) > MAX_DIGIT_BITS
        {
            return None;
        }
        let compute_required_bits = |deviation: f64| ceil(log2(64.0 * t * tail * deviation)) as u32;
        self.short_bits =
            compute_required_bits(noise::compute_rounding_deviation(DEGREE)).next_multiple_of(2);
        while 2 * self.short_bits < compute_required_bits(self.relinearization_noise()) {
            self.short_bits += 2;
        }
        Some(self)
    }

    /// A bound on the sum of |f(z)|^2 over `count` independent polynomials whose coefficients have
    /// this variance, at every root z of X^N + 1 (Hsu, Kakade and Zhang, 2012).
    fn bound_spectral_norm(&self, count: usize, variance: f64) -> f64 {
        let events = TAIL_BOUND_COUNT * DEGREE / 2 * self.batch_count() * self.run_count;
        let (count, exponent) =
            (count as f64, LN_2 * bounds::compute_union_bound_bits(events) as f64);
        DEGREE as f64 * variance * (count + sqrt(2.0 * count * exponent) + exponent)
    }

    /// Returns the factor by which sums of up to `powers` products with the secret can increase a
    /// deviation.
    fn secret_growth(&self, powers: usize) -> f64 {
        pow(1.0 + sqrt(self.bound_spectral_norm(1, 2.0 / 3.0)), powers as f64)
    }

    /// Returns the deviation of the noise that flooding must hide: that of the polynomial, of the
    /// mask's rounding and of the encryptions of zero.
    pub(super) fn evaluation_noise(&self) -> f64 {
        let (depth, t) = (self.basis.depth, self.plain_modulus as f64);
        let factors = self.bound_spectral_norm(
            self.power_count(),
            t * t * (noise::ERROR_DEVIATION * noise::ERROR_DEVIATION + 1.0 / 12.0),
        );
        let zero = noise::ERROR_DEVIATION * sqrt(2.0 * DEGREE as f64 + 1.0);
        sqrt(pow(1.0 + factors, depth as f64) / 12.0) + 0.5 + zero * self.secret_growth(depth - 1)
    }

    /// Returns the deviation that modulus switching to two primes and relinearization add.
    pub(super) fn relinearization_noise(&self) -> f64 {
        let rounding =
            noise::compute_rounding_deviation(DEGREE) * self.secret_growth(self.basis.depth - 1);
        let switching = |powers| {
            noise::compute_key_switch_deviation(DEGREE, 4, self.digit_bits())
                * self.secret_growth(powers)
        };
        rounding + self.basis.depth.checked_sub(2).map_or(0.0, switching)
    }

    /// Returns the number of ciphertexts that hold one power of every value.
    pub fn batch_count(&self) -> usize {
        self.cell_count.div_ceil(Self::cells_per_batch(self.slots_per_value))
    }

    /// Returns the number of powers that the client encrypts.
    pub fn power_count(&self) -> usize {
        self.basis.exponents.len()
    }

    /// Returns the maximum number of ciphertexts in one product.
    pub fn depth(&self) -> usize {
        self.basis.depth
    }

    /// Returns the number of ciphertexts that the server sends.
    pub fn reply_count(&self) -> usize {
        self.batch_count() * self.column_count
    }

    /// Returns the bytes sent in both directions.
    pub fn estimate_traffic(&self) -> usize {
        let key_rows = if self.depth() > 1 { 4 } else { 0 };
        (1 + self.batch_count() * self.power_count())
            * SeededCiphertext::wire_size(DEGREE, self.modulus_bits)
            + key_rows * SeededCiphertext::wire_size(DEGREE, 2 * self.short_bits)
            + self.reply_count() * self.reply_bits().wire_size(DEGREE)
    }

    /// Returns the number of prime factors of q.
    pub fn limb_count(&self) -> usize {
        2 + (self.modulus_bits - 2 * self.short_bits).div_ceil(Modulus::MAX_BITS) as usize
    }

    /// Returns the digit length that splits each of the two short primes into two digits.
    pub(super) fn digit_bits(&self) -> u32 {
        self.short_bits / 2
    }

    pub(super) fn reply_bits(&self) -> ReplyBits {
        noise::compute_reply_bits(
            DEGREE,
            self.plain_modulus,
            TAIL_BOUND_COUNT * self.reply_count() * self.run_count,
        )
    }

    /// Creates the scheme with all primes, and the scheme with the first two.
    pub(super) fn create_schemes(&self) -> [Bfv; 2] {
        let (rest, count) = (self.modulus_bits - 2 * self.short_bits, self.limb_count() as u32 - 2);
        let others = (0..count).map(|i| (rest + i) / count);
        let bits: Vec<u32> = [self.short_bits; 2].into_iter().chain(others).collect();
        [&bits[..], &bits[..2]].map(|bits| Bfv::new(DEGREE, self.plain_modulus, bits))
    }
}

/// Extracts the next base-t digit of the fraction `value` / 2^128.
#[inline]
pub fn extract_digit(value: &mut Block, t: u64) -> u64 {
    let [low, high] =
        [*value as u64, (*value >> 64) as u64].map(|half| Block::from(half) * Block::from(t));
    *value = low.wrapping_add(high << 64);
    ((high + (low >> 64)) >> 64) as u64
}
