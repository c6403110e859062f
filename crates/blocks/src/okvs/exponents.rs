//! Solves one cluster over the integers modulo the order of ristretto255.
//!
//! A gap row's dense bits are random, and in any field a subspace of dimension g contains at most
//! 2^g binary vectors. The bound given at [`DENSE_CELL_COUNT`] therefore holds here too.

use bytemuck::{Pod, Zeroable};
use zeroize::Zeroizing;

use super::solve::Peeling;
use super::{DENSE_CELL_COUNT, DenseSums, Okvs, Value};
use crate::curve::Scalar;
use crate::{Block, Buffer, FailureEvent, Prg, Result};

/// An integer below the group order, whose addition is several times faster than that of
/// [`Scalar`].
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Exponent {
    low: u128,
    high: u128,
}

const ORDER: Exponent = Exponent { low: 0x14de_f9de_a2f7_9cd6_5812_631a_5cf5_d3ed, high: 1 << 124 };

impl Exponent {
    #[inline]
    fn wrapping_add(self, other: Self) -> Self {
        let (low, carry) = self.low.overflowing_add(other.low);
        Self { low, high: self.high.wrapping_add(other.high).wrapping_add(carry.into()) }
    }

    fn to_scalar(self) -> Scalar {
        Scalar::from_bytes_mod_order(bytemuck::cast(self))
    }
}

impl Value for Exponent {
    #[inline]
    fn add(self, other: Self) -> Self {
        self.wrapping_add(other).sub(ORDER)
    }

    #[inline]
    fn sub(self, other: Self) -> Self {
        let (low, borrow) = self.low.overflowing_sub(other.low);
        let high = self.high.wrapping_sub(other.high).wrapping_sub(borrow.into());
        // The barrier keeps the compiler from turning the mask into a branch.
        let negative = std::hint::black_box((high >> 64) as i64 >> 63) as u128;
        Self { low, high }
            .wrapping_add(Self { low: ORDER.low & negative, high: ORDER.high & negative })
    }
}

impl Okvs {
    /// Encodes a cluster of exponents that is random, except that each of `keys` decodes to zero.
    pub fn encode_zero_exponents(&self, keys: &[Block], rng: &mut Prg) -> Result<Buffer<[u8; 32]>> {
        if keys.len() > self.max_cluster_load {
            return Err(FailureEvent::BucketOverflow { capacity: self.max_cluster_load }.into());
        }
        // Each cluster is sent when it is ready, so its time must not depend on its load.
        let mut keys = rng.pad_values(keys, self.max_cluster_load);
        let rows = self.hash_to_rows(&mut keys);
        let peeling = Peeling::new(rows, self.sparse_cell_count);
        let substitute = |cells: &mut [Exponent]| {
            let (sparse, dense) = cells.split_at_mut(self.sparse_cell_count);
            let sums = DenseSums::new(dense);
            let targets =
                rows.iter().map(|row| Exponent::zeroed().sub(sums.sum_subset(row.dense_bits)));
            peeling.back_substitute(rows, &Buffer::collect(targets), sparse)
        };
        // The order is 2^252 (1 + 2^-127), so 252 random bits are a random exponent.
        let mut cells = rng.random_values::<Exponent>(self.cells_per_cluster());
        cells.iter_mut().for_each(|cell| cell.high >>= 4);
        let residuals = substitute(&mut cells);
        if !residuals.is_empty() {
            let mut equations =
                Zeroizing::new(vec![[Scalar::ZERO; DENSE_CELL_COUNT + 1]; residuals.len()]);
            for column in 0..=DENSE_CELL_COUNT {
                let mut unit = Buffer::<Exponent>::zeroed(cells.len());
                let terms = match unit.get_mut(self.sparse_cell_count + column) {
                    Some(cell) => {
                        cell.low = 1;
                        &substitute(&mut unit)
                    }
                    None => &residuals,
                };
                equations
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(row, term)| row[column] = term.to_scalar());
            }
            solve_gap_rows(&mut equations, &mut cells[self.sparse_cell_count..])?;
            substitute(&mut cells);
        }
        Ok(cells.cast())
    }
}

/// Performs Gauss-Jordan elimination. An equation holds the coefficient of each dense cell in a gap
/// row's residual, followed by the current residual.
fn solve_gap_rows(
    equations: &mut [[Scalar; DENSE_CELL_COUNT + 1]],
    dense: &mut [Exponent],
) -> Result<()> {
    let mut pivots = Vec::new();
    for i in 0..equations.len() {
        let pivot = equations[i][..DENSE_CELL_COUNT].iter().position(|term| *term != Scalar::ZERO);
        let pivot = pivot.ok_or(FailureEvent::OkvsEncoding)?;
        let inverse = equations[i][pivot].invert();
        let scaled = Zeroizing::new(equations[i].map(|term| term * inverse));
        for other in equations.iter_mut() {
            let factor = other[pivot];
            other.iter_mut().zip(&*scaled).for_each(|(term, scaled)| *term -= factor * scaled);
        }
        equations[i] = *scaled;
        pivots.push(pivot);
    }
    for (pivot, equation) in pivots.into_iter().zip(equations) {
        dense[pivot] = dense[pivot].sub(bytemuck::cast(equation[DENSE_CELL_COUNT].to_bytes()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::okvs::tests::create_okvs;

    #[test]
    fn sums_and_differences_match_dalek() {
        let mut scalars = Prg::from_key(1).random_scalars(20).to_vec();
        scalars.extend([Scalar::ZERO, Scalar::ONE, -Scalar::ONE, Scalar::from(u128::MAX)]);
        for (a, b) in scalars.iter().flat_map(|a| scalars.iter().map(move |b| (a, b))) {
            let [x, y, sum, difference] = [*a, *b, a + b, a - b]
                .map(|scalar| bytemuck::cast::<_, Exponent>(scalar.to_bytes()));
            assert!(x.add(y) == sum && x.sub(y) == difference);
        }
    }

    #[test]
    fn exactly_the_keys_decode_to_zero_even_where_rows_do_not_peel() {
        let mut rng = Prg::from_key(2);
        for okvs in [create_okvs(300), Okvs { sparse_cell_count: 300, ..create_okvs(300) }] {
            let mut keys = rng.random_values::<Block>(600);
            let cells = okvs.encode_zero_exponents(&keys[..300], &mut rng).unwrap();
            let rows = okvs.hash_to_rows(&mut keys);
            for (i, row) in rows.iter().enumerate() {
                let dense =
                    crate::bits::iter_ones(&[row.dense_bits], DENSE_CELL_COUNT).collect::<Vec<_>>();
                let selected = row
                    .sparse_indices()
                    .into_iter()
                    .chain(dense.iter().map(|bit| okvs.sparse_cell_count + bit));
                let sum: Scalar =
                    selected.map(|cell| Scalar::from_bytes_mod_order(cells[cell])).sum();
                assert_eq!(sum == Scalar::ZERO, i < 300);
            }
        }
    }
}
