//! Polynomials from their roots, eight at a time, modulo a short prime.

use zeroize::Zeroizing;

use super::Modulus;
use super::lanes::{Lanes, ModularLanes, dispatch_lanes};
use super::modulus::ModulusLanes;

/// The number of roots whose products are summed before one reduction.
const ROOTS_PER_REDUCTION: usize = 16;

impl Modulus {
    /// The maximum length of a prime for [`Self::expand_roots`]: the sum of 16 products must fit 52
    /// bits.
    pub const ROOT_BITS: u32 = 24;

    /// Writes the monic polynomial with these roots in each of eight lanes, highest coefficient
    /// first. There is one more coefficient than roots.
    pub fn expand_roots(&self, roots: &[[u64; 8]], coefficients: &mut [[u64; 8]]) {
        assert!(self.bits() <= Self::ROOT_BITS && coefficients.len() == roots.len() + 1);
        coefficients.fill([0; 8]);
        coefficients[0] = [1; 8];
        let one = self.compute_shoup_pair(1);
        let mut factor = Zeroizing::new([[0; 8]; ROOTS_PER_REDUCTION + 1]);
        dispatch_lanes!(self.backend, L => {
            let (q, one) = (ModulusLanes::<L>::new(self), [L::splat(one[0]), L::splat(one[1])]);
            for lane in (0..8).step_by(L::WIDTH) {
                let mut degree = 0;
                for roots in roots.chunks(ROOTS_PER_REDUCTION) {
                    *factor = [[0; 8]; ROOTS_PER_REDUCTION + 1];
                    factor[0] = [1; 8];
                    for (root_index, root) in roots.iter().enumerate() {
                        let negated = q.prime.sub(load(root, lane));
                        multiply_monic(q, one, &mut factor[..root_index + 2], lane, [negated]);
                    }
                    let mut lower = [q.prime; ROOTS_PER_REDUCTION];
                    for (lower, row) in lower.iter_mut().zip(&factor[1..]) {
                        *lower = load(row, lane);
                    }
                    degree += roots.len();
                    multiply_monic(q, one, &mut coefficients[..=degree], lane, lower);
                }
            }
        });
    }
}

#[inline(always)]
fn load<L: Lanes>(row: &[u64; 8], lane: usize) -> L {
    L::load(&row[lane..][..L::WIDTH])
}

/// Multiplies by the monic polynomial whose other coefficients are `lower`. The trailing rows must
/// be zero, since they receive the product's extra coefficients.
#[inline(always)]
fn multiply_monic<L: ModularLanes, const DEGREE: usize>(
    q: ModulusLanes<L>,
    one: [L; 2],
    rows: &mut [[u64; 8]],
    lane: usize,
    lower: [L; DEGREE],
) {
    for i in (1..rows.len()).rev() {
        let mut sum = load::<L>(&rows[i], lane);
        // The first arm has a fixed length, so the compiler unrolls it.
        match rows[..i].last_chunk::<DEGREE>() {
            Some(higher) => {
                for (row, factor) in higher.iter().rev().zip(lower) {
                    sum = sum.add_product(load(row, lane), factor);
                }
            }
            None => {
                for (row, factor) in rows[..i].iter().rev().zip(lower) {
                    sum = sum.add_product(load(row, lane), factor);
                }
            }
        }
        q.scale(sum, one).reduce_once(q.prime).store(&mut rows[i][lane..][..L::WIDTH]);
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::cpu::Backend;

    #[test]
    fn coefficients_match_repeated_multiplication_by_linear_factors() {
        let mut rng = StdRng::seed_from_u64(1);
        for (bits, backend) in
            Backend::supported().flat_map(|backend| [(17, backend), (24, backend)])
        {
            let mut q = Modulus::iter_primes(bits, 64).next().unwrap();
            q.backend = backend;
            for degree in [0, 1, 15, 16, 17, 32, 301] {
                let mut roots = vec![[0; 8]; degree];
                for row in &mut roots {
                    row.fill_with(|| rng.random_range(0..q.value()));
                    row[..3].copy_from_slice(&[0, 1, q.value() - 1]);
                }
                let mut coefficients = vec![[7; 8]; degree + 1];
                q.expand_roots(&roots, &mut coefficients);
                for lane in 0..8 {
                    let mut expected = vec![1];
                    for root in &roots {
                        expected.push(0);
                        for i in (1..expected.len()).rev() {
                            let term = q.mul_mod(expected[i - 1], q.value() - root[lane]);
                            expected[i] = (expected[i] + term) % q.value();
                        }
                    }
                    assert!(coefficients.iter().map(|row| row[lane]).eq(expected));
                }
            }
        }
    }
}
