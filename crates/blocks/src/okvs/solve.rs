//! Solves one cluster by peeling, back substitution, and Gaussian elimination on the remaining
//! rows.

use bytemuck::Zeroable;

use super::row::{DENSE_CELL_COUNT, DenseSums, OkvsRow, Value};
use crate::{Buffer, FailureEvent, Prg, Result};

/// The number of queued cells whose rows are loaded together.
const PEEL_BATCH_LEN: usize = 64;

/// An order in which each row can be solved for a pivot cell that no later row uses.
pub struct Peeling {
    /// The index and pivot cell of each peeled row, in the reverse order of solving.
    pivots: Buffer<[u32; 2]>,
    peeled_count: usize,
    /// The rows that have no pivot cell.
    gap_rows: Vec<usize>,
}

impl Peeling {
    pub fn new(rows: &[OkvsRow], sparse: usize) -> Self {
        // A cell's entry holds its degree in the low byte, and the sum of its rows' indices above
        // that.
        let entry = |row_index: usize| (row_index as u32) << 8 | 1;
        let mut cells = Buffer::<u32>::zeroed(sparse);
        let cells = &mut *cells;
        for (row_index, row) in rows.iter().enumerate() {
            row.sparse_indices()
                .into_iter()
                .for_each(|cell| cells[cell] = cells[cell].wrapping_add(entry(row_index)));
        }

        let mut peeling =
            Self { pivots: Buffer::zeroed(rows.len() + 1), peeled_count: 0, gap_rows: Vec::new() };
        let mut queue = Buffer::zeroed(sparse + 1);
        loop {
            peeling.peel_rows(rows, cells, &mut queue);
            if peeling.peeled_count + peeling.gap_rows.len() == rows.len()
                || peeling.gap_rows.len() > DENSE_CELL_COUNT
            {
                return peeling;
            }
            let gap_row = peeling.find_min_degree_row(rows, cells);
            rows[gap_row]
                .sparse_indices()
                .into_iter()
                .for_each(|cell| cells[cell] = cells[cell].wrapping_sub(entry(gap_row)));
            peeling.gap_rows.push(gap_row);
        }
    }

    /// Removes rows while some cell has degree 1. The loop is branch-free, which is faster.
    fn peel_rows(&mut self, rows: &[OkvsRow], cells: &mut [u32], queue: &mut [u32]) {
        let (pivots, mut peeled) = (&mut *self.pivots, self.peeled_count);
        let (mut head, mut tail) = (0, 0);
        for (cell_index, &cell) in cells.iter().enumerate() {
            queue[tail] = cell_index as u32;
            tail += usize::from(cell as u8 == 1);
        }
        let mut batch_rows = [OkvsRow::zeroed(); PEEL_BATCH_LEN];
        while head < tail {
            // Loading a batch of rows ahead lets their cache misses overlap.
            let batch = head..tail.min(head + PEEL_BATCH_LEN);
            for (row, &pivot) in batch_rows.iter_mut().zip(&queue[batch.clone()]) {
                *row = rows[(cells[pivot as usize] >> 8) as usize];
            }
            head = batch.end;
            for (position, row) in batch.zip(&batch_rows) {
                // The cell may have lost its row while it was queued. Its entry is then 0 and has no
                // effect.
                let pivot = queue[position];
                let entry = cells[pivot as usize];
                pivots[peeled] = [entry >> 8, pivot];
                peeled += entry as usize & 1;
                for cell in row.sparse_indices() {
                    let rest = cells[cell].wrapping_sub(entry);
                    cells[cell] = rest;
                    queue[tail] = cell as u32;
                    tail += entry as usize & usize::from(rest as u8 == 1);
                }
            }
        }
        self.peeled_count = peeled;
    }

    fn find_min_degree_row(&self, rows: &[OkvsRow], cells: &[u32]) -> usize {
        let mut is_removed = vec![false; rows.len()];
        self.pivots[..self.peeled_count]
            .iter()
            .for_each(|&[row, _]| is_removed[row as usize] = true);
        self.gap_rows.iter().for_each(|&row| is_removed[row] = true);
        let min_degree = |&row: &usize| {
            rows[row].sparse_indices().map(|cell| cells[cell] as u8).into_iter().min()
        };
        (0..rows.len())
            .filter(|&row| !is_removed[row])
            .min_by_key(min_degree)
            .expect("an unpeeled row remains")
    }

    /// Sets the pivot cells so that each peeled row sums to its target, and returns the residual of
    /// each gap row.
    pub fn back_substitute<V: Value>(
        &self,
        rows: &[OkvsRow],
        targets: &[V],
        cells: &mut [V],
    ) -> Vec<V> {
        let compute_residual =
            |row: usize, cells: &[V]| targets[row].sub(rows[row].sum_sparse_cells(cells));
        for &[row, pivot] in self.pivots[..self.peeled_count].iter().rev() {
            cells[pivot as usize] =
                cells[pivot as usize].add(compute_residual(row as usize, cells));
        }
        self.gap_rows.iter().map(|&row| compute_residual(row, cells)).collect()
    }
}

pub fn solve_cluster<V: Value>(
    rows: &[OkvsRow],
    values: &[V],
    rng: &mut Prg,
    cells: &mut [V],
) -> Result<()> {
    rng.apply_keystream(cells);
    let (sparse, dense) = cells.split_at_mut(cells.len() - DENSE_CELL_COUNT);
    let peeling = Peeling::new(rows, sparse.len());
    let substitute = |sparse: &mut [V], dense: &[V]| {
        let sums = DenseSums::new(dense);
        let targets = Buffer::collect(
            rows.iter().zip(values).map(|(row, value)| value.add(sums.sum_subset(row.dense_bits))),
        );
        peeling.back_substitute(rows, &targets, sparse)
    };
    let residuals = substitute(sparse, dense);
    if !residuals.is_empty() {
        // Substituting the dense bits themselves yields the coefficient of each dense cell in each
        // gap row.
        let bits = Buffer::collect(rows.iter().map(|row| row.dense_bits));
        let effects = peeling.back_substitute(rows, &bits, &mut Buffer::zeroed(sparse.len()));
        solve_gap_rows(effects.into_iter().zip(residuals).collect(), dense)?;
        substitute(sparse, dense);
    }
    Ok(())
}

/// Changes the dense cells by Gauss-Jordan elimination, so that the sum of each equation's subset
/// changes by its value.
fn solve_gap_rows<V: Value>(mut equations: Vec<(u64, V)>, dense: &mut [V]) -> Result<()> {
    let mut pivots = Vec::new();
    for i in 0..equations.len() {
        let (subset, value) = equations[i];
        if subset == 0 {
            return Err(FailureEvent::OkvsEncoding.into());
        }
        let pivot = subset.trailing_zeros();
        for (j, other) in equations.iter_mut().enumerate() {
            if j != i && other.0 >> pivot & 1 == 1 {
                *other = (other.0 ^ subset, other.1.add(value));
            }
        }
        pivots.push(pivot as usize);
    }
    pivots
        .into_iter()
        .zip(equations)
        .for_each(|(pivot, (_, value))| dense[pivot] = dense[pivot].add(value));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Block;
    use crate::okvs::tests::create_okvs;
    use crate::okvs::{Okvs, compute_sparse_cell_count};

    #[test]
    fn rows_that_do_not_peel_are_solved_in_the_dense_cells() {
        let mut rng = Prg::from_key(1);
        let okvs = Okvs { sparse_cell_count: 300, ..create_okvs(300) };
        let (keys, mut values) = (rng.random_values::<Block>(300), rng.random_values::<u64>(300));
        assert!(Peeling::new(okvs.hash_to_rows(&mut keys.to_vec()), 300).gap_rows.len() > 10);
        let mut table = vec![0; okvs.cell_count()];
        okvs.encode(keys[..].into(), &values, &mut rng, &mut table).unwrap();
        okvs.decode(&table, &keys, &mut values);
        assert!(values.iter().all(|&value| value == 0));
    }

    #[test]
    fn too_many_keys_or_a_repeated_key_is_an_error() {
        let (okvs, mut rng) = (create_okvs(100), Prg::from_key(2));
        for keys in [rng.random_values::<Block>(1000), Buffer::from(&[7, 7][..])] {
            let values = rng.random_values::<u64>(keys.len());
            let result = okvs.encode(keys, &values, &mut rng, &mut vec![0; okvs.cell_count()]);
            assert_eq!(result, Err(FailureEvent::OkvsEncoding.into()));
        }
    }

    /// The paper bounds the gap by bits / log2(cells), except with probability 2^-bits.
    #[test]
    fn counted_large_gaps_stay_under_a_weak_bound() {
        let (statistical_bits, mut rng) = (8, Prg::from_key(3));
        for keys in [16, 64, 256] {
            let okvs = Okvs {
                sparse_cell_count: compute_sparse_cell_count(keys, statistical_bits),
                ..create_okvs(keys)
            };
            let max_gap = statistical_bits.div_ceil(okvs.sparse_cell_count.ilog2() as usize);
            let is_large = |_: &_| {
                Peeling::new(
                    okvs.hash_to_rows(&mut rng.random_values(keys)),
                    okvs.sparse_cell_count,
                )
                .gap_rows
                .len()
                    > max_gap
            };
            assert!((0..5120).filter(is_large).count() <= 5120 >> statistical_bits);
        }
    }
}
