//! pnECRG: pads that agree exactly for rows without an equal cell, from a pECRG and an nECRG.
//!
//! A row may have at most one equal cell, so the XOR of its cells' shares says whether it has one.

use super::{negated, permuted};
use crate::equality::{self, EqualityTest, InputMode};
use crate::ot::OtRole;
use crate::{Block, Buffer, OptimizationGoal, Party, Result, bits};

/// One party's preprocessing for the nECRG on rows of a pECRG's outputs.
///
/// The protocol's receiver has [`OtRole::Sender`], as it does in its OPRF. An OPRF that follows the
/// preprocessing therefore reuses the correlation generator.
pub struct RowEqualityTest {
    equality: EqualityTest,
    role: OtRole,
    row_len: usize,
}

impl RowEqualityTest {
    /// Preprocesses `rows` rows of `row_len` cells, which needs no input.
    pub fn prepare(party: &mut Party, role: OtRole, rows: usize, row_len: usize) -> Result<Self> {
        let width = equality::compute_comparison_bits(rows * row_len * party.run_count);
        // Compared with a cell's curve arithmetic, the low-traffic equality test takes little time.
        let goal = std::mem::replace(&mut party.goal, OptimizationGoal::Bytes);
        let equality = EqualityTest::prepare(party, role, rows * row_len, width);
        party.goal = goal;
        Ok(Self { equality: equality?, role, row_len })
    }

    /// Returns XOR shares of whether each row has an equal cell.
    pub fn compare_rows(self, party: &mut Party, values: &[Block]) -> Result<Buffer<u64>> {
        let (shares, len) =
            (self.equality.compare_values(party, values, InputMode::Chosen)?, self.row_len);
        let parity =
            |row| (row * len..).take(len).fold(false, |sum, i| sum ^ bits::get_bit(&shares, i));
        Ok(bits::from_fn(values.len() / len, parity))
    }

    /// Returns a pad for each row. The two parties' agree exactly if it has no equal cell.
    pub fn derive_pads(self, party: &mut Party, values: &[Block]) -> Result<Buffer<Block>> {
        let (role, rows) = (self.role, values.len() / self.row_len);
        let shares = self.compare_rows(party, values)?;
        negated::derive_pads(party, role, &shares, rows)
    }
}

/// Returns a pad for each of the rows `sources`, which are distinct, in that order.
pub fn run_sender(
    party: &mut Party,
    cells: &[Block],
    row_len: usize,
    sources: &[u32],
) -> Result<Buffer<Block>> {
    let test = RowEqualityTest::prepare(party, OtRole::Receiver, sources.len(), row_len)?;
    let values = permuted::run_sender(party, cells, row_len, sources)?;
    test.derive_pads(party, &values)
}

/// Returns a pad for each of the sender's `rows`. It is the sender's pad exactly if the two
/// parties' inputs differ in every cell of that row.
pub fn run_receiver(
    party: &mut Party,
    cells: &[Block],
    row_len: usize,
    rows: usize,
) -> Result<Buffer<Block>> {
    let test = RowEqualityTest::prepare(party, OtRole::Sender, rows, row_len)?;
    let values = permuted::run_receiver(party, cells, rows * row_len)?;
    test.derive_pads(party, &values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Prg, run_pair};

    #[test]
    fn pads_agree_exactly_for_rows_without_an_equal_cell() {
        let mut rng = Prg::from_key(1);
        let (local_values, mut peer_values) =
            (rng.random_values::<Block>(900), rng.random_values::<Block>(900));
        // Every fourth cell is equal, which leaves out every fourth row of three.
        (0..900).step_by(4).for_each(|i| peer_values[i] = local_values[i]);
        let sources = &rng.random_permutation(300)[..200];
        let (a, b) = run_pair(
            OptimizationGoal::Time,
            |party| run_sender(party, &local_values, 3, sources),
            |party| run_receiver(party, &peer_values, 3, 200),
        )
        .unwrap();
        assert!((0..200).all(|i| (a[i] == b[i]) == (sources[i] % 4 == 3)));
    }
}
