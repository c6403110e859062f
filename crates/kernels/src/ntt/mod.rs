//! The negacyclic number-theoretic transform, and arithmetic modulo primes of up to 50 bits.
//!
//! Each kernel is written once and runs on eight lanes with AVX-512 IFMA, on four with AVX2, or on
//! one. All give the same values, and in none does a value decide a branch or an address.
//!
//! ```
//! use veilset_kernels::ntt::{Modulus, Ntt};
//!
//! // X^63 times X is -1 modulo X^64 + 1.
//! let ntt = Ntt::new(Modulus::new(257).unwrap(), 64);
//! let (mut a, mut b) = ([0; 64], [0; 64]);
//! (a[63], b[1]) = (1, 1);
//! ntt.forward(&mut a);
//! ntt.forward(&mut b);
//! ntt.modulus().mul(&mut a, &b);
//! ntt.inverse(&mut a);
//! assert_eq!(a[0], 256);
//! ```

mod lanes;
mod modulus;
mod roots;
#[cfg(test)]
mod tests;

use lanes::{Lanes, ModularLanes, dispatch_lanes};
pub use modulus::Modulus;
use modulus::ModulusLanes;

use crate::Buffer;

/// The number of values whose remaining stages run together, while they are in the level 1 cache.
const TILE_LEN: usize = 2048;

/// The transform of polynomials modulo X^len + 1 and a prime, with Harvey's lazy butterflies.
pub struct Ntt {
    modulus: Modulus,
    forward: Twiddles,
    inverse: Twiddles,
    inverse_len: u64,
}

/// Powers of a root in bit-reversed order, and their quotients. They form a binary tree: node 1
/// splits the whole polynomial, and the halves of node i are split by nodes 2i and 2i + 1.
struct Twiddles([Buffer<u64>; 2]);

impl Twiddles {
    fn new(modulus: &Modulus, root: u64, len: usize) -> Self {
        let (mut tables, mut power) = ([Buffer::zeroed(len), Buffer::zeroed(len)], 1);
        for exponent in 0..len {
            let node = reverse_index_bits(exponent, len);
            [tables[0][node], tables[1][node]] = modulus.compute_shoup_pair(power);
            power = modulus.mul_mod(power, root);
        }
        Self(tables)
    }

    fn as_slices(&self) -> [&[u64]; 2] {
        [&self.0[0], &self.0[1]]
    }
}

/// Reverses the lowest log2(len) bits, and drops the others.
#[inline]
fn reverse_index_bits(index: usize, len: usize) -> usize {
    index.reverse_bits() >> (usize::BITS - len.ilog2())
}

impl Ntt {
    /// Panics unless `len` is a power of two, at least 64, and the prime is 1 modulo twice that.
    pub fn new(modulus: Modulus, len: usize) -> Self {
        let (minus_one, order) = (modulus.value() - 1, 2 * len as u64);
        assert!(len.is_power_of_two() && len >= 64 && minus_one.is_multiple_of(order));
        let root = (2..)
            .map(|base| modulus.pow_mod(base, minus_one / order))
            .find(|&root| modulus.pow_mod(root, len as u64) == minus_one)
            .expect("half of all residues give a primitive root");
        Self {
            modulus,
            forward: Twiddles::new(&modulus, root, len),
            inverse: Twiddles::new(&modulus, modulus.invert(root), len),
            inverse_len: modulus.invert(len as u64),
        }
    }

    /// The prime.
    pub fn modulus(&self) -> &Modulus {
        &self.modulus
    }

    /// Returns the index at which [`Self::forward`] stores the evaluation at an odd power of its
    /// root of order 2 * len.
    #[inline]
    pub fn evaluation_index(&self, exponent: usize) -> usize {
        let len = self.forward.0[0].len();
        reverse_index_bits(exponent / 2, len)
    }

    /// Converts coefficients to evaluations.
    pub fn forward(&self, values: &mut [u64]) {
        let (twiddles, len) = (self.forward.as_slices(), values.len());
        assert_eq!(len, twiddles[0].len());
        dispatch_lanes!(self.modulus.backend, L => {
            let (q, tile_len) = (ModulusLanes::<L>::new(&self.modulus), TILE_LEN.min(len));
            for depth in 0..(len / tile_len).ilog2() {
                run_stage::<L, true>(q, twiddles, values, 1, depth);
            }
            for (tile, node) in values.chunks_exact_mut(tile_len).zip(len / tile_len..) {
                let depths = (tile_len / (2 * L::WIDTH)).ilog2();
                for depth in 0..depths {
                    run_stage::<L, true>(q, twiddles, tile, node, depth);
                }
                run_leaf_stages::<L, true>(q, twiddles, tile, node << depths);
            }
        });
    }

    /// Converts evaluations to coefficients.
    pub fn inverse(&self, values: &mut [u64]) {
        let (twiddles, len) = (self.inverse.as_slices(), values.len());
        assert_eq!(len, twiddles[0].len());
        dispatch_lanes!(self.modulus.backend, L => {
            let (q, tile_len) = (ModulusLanes::<L>::new(&self.modulus), TILE_LEN.min(len));
            for (tile, node) in values.chunks_exact_mut(tile_len).zip(len / tile_len..) {
                let depths = (tile_len / (2 * L::WIDTH)).ilog2();
                run_leaf_stages::<L, false>(q, twiddles, tile, node << depths);
                for depth in (0..depths).rev() {
                    run_stage::<L, false>(q, twiddles, tile, node, depth);
                }
            }
            for depth in (0..(len / tile_len).ilog2()).rev() {
                run_stage::<L, false>(q, twiddles, values, 1, depth);
            }
        });
        self.modulus.scale(values, self.inverse_len);
    }
}

/// Values stay below 4q in the forward direction, and below 2q in the inverse direction.
#[inline(always)]
fn apply_butterfly<L: ModularLanes, const FORWARD: bool>(
    q: ModulusLanes<L>,
    [x, y]: [L; 2],
    twiddle: [L; 2],
) -> [L; 2] {
    if FORWARD {
        let (x, y) = (x.reduce_once(q.twice_prime), q.scale(y, twiddle));
        [x.add(y), x.add(q.twice_prime).sub(y)]
    } else {
        [x.add(y).reduce_once(q.twice_prime), q.scale(x.add(q.twice_prime).sub(y), twiddle)]
    }
}

/// The twiddles of all nodes at `depth` below `node`, repeated over the lanes.
#[inline(always)]
fn load_twiddles<L: Lanes>([factors, quotients]: [&[u64]; 2], node: usize, depth: u32) -> [L; 2] {
    let (first, count) = (node << depth, 1 << depth);
    [L::load(&factors[first..][..count]), L::load(&quotients[first..][..count])]
}

/// The butterflies at `depth` below `node`, whose pairs are whole vectors apart.
#[inline(always)]
fn run_stage<L: ModularLanes, const FORWARD: bool>(
    q: ModulusLanes<L>,
    twiddles: [&[u64]; 2],
    values: &mut [u64],
    node: usize,
    depth: u32,
) {
    let half = values.len() >> (depth + 1);
    for (block, node) in values.chunks_exact_mut(2 * half).zip(node << depth..) {
        let (twiddle, (left, right)) = (load_twiddles(twiddles, node, 0), block.split_at_mut(half));
        for (left, right) in left.chunks_exact_mut(L::WIDTH).zip(right.chunks_exact_mut(L::WIDTH)) {
            let [x, y] = apply_butterfly::<L, FORWARD>(q, [L::load(left), L::load(right)], twiddle);
            x.store(left);
            y.store(right);
        }
    }
}

/// All butterflies within each two vectors. A zip halves the distance between the lanes of a pair.
#[inline(always)]
fn run_leaf_stages<L: ModularLanes, const FORWARD: bool>(
    q: ModulusLanes<L>,
    twiddles: [&[u64]; 2],
    values: &mut [u64],
    first_node: usize,
) {
    // Several independent chains hide the multiplier's latency.
    const CHAINS: usize = 4;
    let depths = L::WIDTH.ilog2() + 1;
    for (group, values) in values.chunks_exact_mut(CHAINS * 2 * L::WIDTH).enumerate() {
        let mut pairs = [[q.prime; 2]; CHAINS];
        for (vector, words) in
            pairs.as_flattened_mut().iter_mut().zip(values.chunks_exact(L::WIDTH))
        {
            *vector = L::load(words);
        }
        // Written out, so that each depth's load is chosen at compile time.
        macro_rules! steps {
            ($($step:literal)+) => {$(if $step < depths {
                for (pair, node) in pairs.iter_mut().zip(first_node + CHAINS * group..) {
                    *pair = if FORWARD {
                        let [x, y] = apply_butterfly::<L, true>(q, *pair, load_twiddles(twiddles, node, $step));
                        x.zip(y)
                    } else {
                        let twiddle = load_twiddles(twiddles, node, depths - 1 - $step);
                        apply_butterfly::<L, false>(q, pair[0].unzip(pair[1]), twiddle)
                    };
                }
            })+};
        }
        steps!(0 1 2 3);
        for (&vector, words) in pairs.as_flattened().iter().zip(values.chunks_exact_mut(L::WIDTH)) {
            if FORWARD { q.reduce(vector) } else { vector }.store(words);
        }
    }
}
