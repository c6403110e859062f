//! pECRG: permuted equality-conditional randomness, from DDH.
//!
//! Each party hashes its cells to the group and sends them raised to its own exponent, the sender
//! in its secret order. Each party then raises the received points to its exponent, the sender
//! again in its order. A row that the sender's order omits costs one exponentiation instead of
//! four.

use crate::curve::{self, GroupHash, Scalar, TagHash};
use crate::{Block, Buffer, Party, Result, Word};

/// Returns a random value for each cell of the rows `sources`, which are distinct, in that order.
/// A row is `row_len` adjacent cells.
pub fn run_sender<W: Word>(
    party: &mut Party,
    cells: &[W],
    row_len: usize,
    sources: &[u32],
) -> Result<Buffer<Block>> {
    let (digests, group_hash, tag_hash) = derive_hashes(party, cells);
    let key: &Scalar = &party.rng.random_scalar();
    let order = Buffer::collect(
        (0..sources.len() * row_len)
            .map(|i| (sources[i / row_len] as usize * row_len + i % row_len) as u32),
    );
    let get_local_points =
        |indices: &[u32]| Ok(group_hash.hash_to_points(&Buffer::gather(&digests, indices)));
    curve::exponentiate_and_send(party, &order, get_local_points, key)?;
    let received = curve::recv_points(party, cells.len())?;
    let peer_values = |indices: &[u32]| curve::decode_points(&Buffer::gather(&received, indices));
    Ok(tag_hash.hash_points(&curve::exponentiate(&order, peer_values, key)?))
}

/// Returns a random value for each of the sender's `output_count` cells. It is the sender's value exactly
/// if the two parties' inputs in that cell were equal.
pub fn run_receiver<W: Word>(
    party: &mut Party,
    cells: &[W],
    output_count: usize,
) -> Result<Buffer<Block>> {
    let (digests, group_hash, tag_hash) = derive_hashes(party, cells);
    let key: &Scalar = &party.rng.random_scalar();
    curve::exponentiate_and_send(
        party,
        &digests,
        |digests| Ok(group_hash.hash_to_points(digests)),
        key,
    )?;
    curve::recv_and_exponentiate(party, output_count, key, |point| tag_hash.hash_point(point))
}

/// Each cell's index is hashed into its digest, since equal inputs of one party would otherwise be
/// recognizable.
fn derive_hashes<W: Word>(party: &mut Party, cells: &[W]) -> (Buffer<Block>, GroupHash, TagHash) {
    let mut digests = Buffer::collect(cells.iter().map(|&cell| cell.into()));
    party.derive_hash("pECRG cell").hash_blocks(0, &mut digests);
    (digests, GroupHash::new(party), TagHash::new(party))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    /// With x-coordinates on a curve or its twist, any 32 bytes would be accepted.
    #[test]
    fn both_roles_reject_an_invalid_group_element() {
        let send_invalid_point = |party: &mut Party| {
            curve::send_points(party, &[[0xff; 32]])?;
            party.recv::<curve::EncodedPoint>(1).map(drop)
        };
        for result in [
            run_pair(
                OptimizationGoal::Time,
                |party| run_sender(party, &[1u64], 1, &[0]).map(drop),
                send_invalid_point,
            ),
            run_pair(
                OptimizationGoal::Time,
                |party| run_receiver(party, &[1u64], 1).map(drop),
                send_invalid_point,
            ),
        ] {
            assert_eq!(result, Err(veilset_kernels::ristretto::InvalidPoint.into()));
        }
    }

    /// The peer could hash its guesses, and thereby invert the permutation.
    #[test]
    fn neither_role_sends_an_unkeyed_hash() {
        let guess = |party: &mut Party| {
            let ((digests, group_hash, _), mut unkeyed) =
                (derive_hashes(party, &[1u64]), [[0; 32]]);
            group_hash.hash_to_points(&digests).encode(&mut unkeyed);
            curve::send_points(party, &unkeyed)?;
            Ok(*curve::recv_points(party, 1)? == unkeyed)
        };
        for result in [
            run_pair(
                OptimizationGoal::Time,
                |party| run_sender(party, &[1u64], 1, &[0]).map(drop),
                guess,
            ),
            run_pair(
                OptimizationGoal::Time,
                |party| run_receiver(party, &[1u64], 1).map(drop),
                guess,
            ),
        ] {
            assert_eq!(result, Ok(((), false)));
        }
    }

    #[test]
    fn outputs_agree_exactly_for_equal_cells_and_never_repeat() {
        for (rows, output_rows, row_len) in [(0, 0, 1), (5, 0, 2), (300, 200, 1), (3000, 3000, 3)] {
            let mut rng = Prg::from_key(1);
            // Inputs of one bit repeat all the time.
            let [local_values, peer_values] = [(); 2].map(|()| {
                Buffer::collect(
                    rng.random_values::<u64>(rows * row_len).iter().map(|cell| cell & 1),
                )
            });
            let sources = &rng.random_permutation(rows)[..output_rows];
            let (a, b) = run_pair(
                OptimizationGoal::Time,
                |party| run_sender(party, &local_values, row_len, sources),
                |party| run_receiver(party, &peer_values, output_rows * row_len),
            )
            .unwrap();
            for i in 0..output_rows * row_len {
                let cell = sources[i / row_len] as usize * row_len + i % row_len;
                assert_eq!(a[i] == b[i], local_values[cell] == peer_values[cell]);
            }
            for output_count in [a, b] {
                assert_eq!(
                    output_count.iter().collect::<HashSet<_>>().len(),
                    output_rows * row_len
                );
            }
        }
    }
}
