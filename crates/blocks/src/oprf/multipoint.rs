//! The multi-point OPRF of Raghuraman and Rindal (CCS 2022): one key, and a set of queries.
//!
//! The client's values are the cells of an OKVS that maps each of its digests z to h(z). Against a
//! malicious peer, the output hash is salted as in Rindal and Schoppmann (Eurocrypt 2021).

use rayon::prelude::*;

use super::ValueWidth;
use crate::coin_toss::CoinToss;
use crate::okvs::Okvs;
use crate::{Block, Buffer, CHUNK_LEN, Party, Result, Security, TweakableHash, Word};

/// Returns the function at each of the distinct digests, of which there are at most
/// `max_query_count`. The server will make at most `evaluation_count` evaluations. The running time
/// depends on `digests.len()`, so both parties pass padded sets.
pub fn query(
    party: &mut Party,
    digests: &[Block],
    max_query_count: usize,
    evaluation_count: usize,
) -> Result<Buffer<Block>> {
    let (okvs, hash) = (Okvs::new(party, max_query_count, 1), OutputHash::commit(party)?);
    let width = ValueWidth::new(party, evaluation_count);
    let cells = match width.word_count {
        1 => {
            let values = Buffer::collect(digests.iter().map(|&digest| digest as u64));
            let cells = encode_digests(party, &okvs, digests, &values)?;
            Buffer::collect(cells.iter().map(|&cell| cell.into()))
        }
        _ => encode_digests(party, &okvs, digests, digests)?,
    };
    let macs = width.commit_values(party, &cells)?;
    let mut outputs = Buffer::zeroed(digests.len());
    okvs.decode(&macs, digests, &mut outputs);
    hash_outputs(&hash.reveal(party)?, digests, &mut outputs, |_, _| ());
    Ok(outputs)
}

/// Answers [`query`], and returns the function at each of this party's own digests.
pub fn evaluate(
    party: &mut Party,
    digests: &[Block],
    max_query_count: usize,
    evaluation_count: usize,
) -> Result<Buffer<Block>> {
    let (okvs, hash) = (Okvs::new(party, max_query_count, 1), OutputHash::commit(party)?);
    let (width, delta) = (ValueWidth::new(party, evaluation_count), party.delta());
    let keys = width.receive_keys(party, okvs.cell_count())?;
    let mut outputs = Buffer::zeroed(digests.len());
    okvs.decode(&keys, digests, &mut outputs);
    hash_outputs(&hash.reveal(party)?, digests, &mut outputs, |digests, sums| {
        width.add_offsets(delta, digests, sums)
    });
    Ok(outputs)
}

/// The function's last step.
enum OutputHash {
    Fixed(TweakableHash),
    /// The key is drawn after the server's keys and the client's values are fixed. A server that
    /// knew it earlier could choose its keys so that items of its choice have equal outputs.
    Salted(CoinToss),
}

impl OutputHash {
    fn commit(party: &mut Party) -> Result<Self> {
        Ok(match party.security {
            Security::SemiHonest => Self::Fixed(party.derive_hash("multi-point OPRF")),
            Security::Malicious => {
                let context = party.derive_public_seed("OPRF salt");
                Self::Salted(CoinToss::commit(party.channel, context)?)
            }
        })
    }

    fn reveal(self, party: &mut Party) -> Result<TweakableHash> {
        Ok(match self {
            Self::Fixed(hash) => hash,
            Self::Salted(toss) => {
                let salt = toss.reveal_seed(party.channel)?;
                TweakableHash::new(bytemuck::pod_read_unaligned(&salt[..16]))
            }
        })
    }
}

fn encode_digests<W: Word>(
    party: &mut Party,
    okvs: &Okvs,
    digests: &[Block],
    values: &[W],
) -> Result<Buffer<W>> {
    let mut cells = Buffer::zeroed(okvs.cell_count());
    okvs.encode(digests.into(), values, &mut party.rng, &mut cells)?;
    Ok(cells)
}

fn hash_outputs(
    hash: &TweakableHash,
    digests: &[Block],
    sums: &mut [Block],
    add_offsets: impl Fn(&[Block], &mut [Block]) + Sync,
) {
    sums.par_chunks_mut(CHUNK_LEN).zip(digests.par_chunks(CHUNK_LEN)).for_each(
        |(sums, digests)| {
            add_offsets(digests, sums);
            hash.hash_with_tweaks(digests, sums);
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, Prg, run_pair};

    #[test]
    fn outputs_agree_exactly_on_shared_digests() {
        let digests = Prg::from_key(1).random_values::<Block>(300);
        for evaluation_count in [200, 1 << 30] {
            let (queried, evaluated) = run_pair(
                OptimizationGoal::Time,
                |party| query(party, &digests[..200], 250, evaluation_count),
                |party| evaluate(party, &digests[100..], 250, evaluation_count),
            )
            .unwrap();
            assert_eq!(queried[100..], evaluated[..100]);
            assert!(evaluated[100..].iter().all(|output| !queried.contains(output)));
        }
    }
}
