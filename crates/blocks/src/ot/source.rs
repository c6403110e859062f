//! Generates correlations on demand: by OT extension for small counts, and otherwise by a chain of
//! silent rounds.

use std::marker::PhantomData;

use super::{CorrelationSink, Correlations, Field, Gf2, Gf2x64, Gf16, OtRole, extension, silent};
use crate::correlation::silent::{PARAMETER_SETS, Parameters, Round};
use crate::correlation::sink::CombiningSink;
use crate::correlation::state::{OtState, Stream};
use crate::{OptimizationGoal, Party, Result};

/// The maximum length of an LPN secret that stays in the cache.
const MAX_CACHED_SECRET_LEN: usize = 300_000;

/// The parameters for a long stream of small requests: half the traffic of the first set, in twice
/// the memory.
const LONG_STREAM_PARAMETERS: Parameters = PARAMETER_SETS[1];

/// A field that [`generate_correlations`] supports.
pub trait CorrelationField: Field {
    #[doc(hidden)]
    fn select_stream(state: &mut OtState) -> &mut Stream<Self>;

    /// Generates correlations without a silent round over this field.
    #[doc(hidden)]
    fn fill_from_extension(
        party: &mut Party,
        role: OtRole,
        sink: impl CorrelationSink<Self>,
    ) -> Result<()> {
        generate_correlations(party, role, CombiningSink(sink, PhantomData))
    }

    /// Generates the correlated OTs for the trees of the next round.
    #[doc(hidden)]
    fn fill_paths(
        party: &mut Party,
        role: OtRole,
        _previous_round: Option<&mut Round<Self>>,
        sink: impl CorrelationSink<Gf2>,
    ) -> Result<()> {
        generate_correlations(party, role, sink)
    }
}

impl CorrelationField for Gf16 {
    fn select_stream(state: &mut OtState) -> &mut Stream<Self> {
        &mut state.nibble_stream
    }
}

impl CorrelationField for Gf2x64 {
    fn select_stream(state: &mut OtState) -> &mut Stream<Self> {
        &mut state.word_stream
    }
}

impl CorrelationField for Gf2 {
    fn select_stream(state: &mut OtState) -> &mut Stream<Self> {
        &mut state.bit_stream
    }

    fn fill_from_extension(
        party: &mut Party,
        role: OtRole,
        sink: impl CorrelationSink<Self>,
    ) -> Result<()> {
        extension::fill(party, role, sink)
    }

    fn fill_paths(
        party: &mut Party,
        role: OtRole,
        previous_round: Option<&mut Round<Self>>,
        sink: impl CorrelationSink<Gf2>,
    ) -> Result<()> {
        fill_from(party, role, previous_round, sink)
    }
}

/// Fills `sink` with this party's share of fresh random correlations over `F`, in bounded memory.
pub fn generate_correlations<F: CorrelationField>(
    party: &mut Party,
    role: OtRole,
    sink: impl CorrelationSink<F>,
) -> Result<()> {
    if sink.remaining_count() == 0 {
        return Ok(());
    }
    let mut stream = std::mem::take(F::select_stream(party.ot_state_mut(role)));
    stream.fill(party, role, sink)?;
    // Many building blocks need correlated OTs, so their stream lasts for the whole run.
    if F::BITS == 1 || stream.announced_count > 0 {
        *F::select_stream(party.ot_state_mut(role)) = stream;
    }
    Ok(())
}

/// Announces that `count` more correlations over `F` will be requested, in any number of calls, so
/// that they come from one stream with the parameters for their total.
pub fn announce_correlations<F: CorrelationField>(party: &mut Party, role: OtRole, count: usize) {
    F::select_stream(party.ot_state_mut(role)).announced_count += count;
}

impl<F: CorrelationField> Correlations<F> {
    /// Generates this party's share of `count` fresh random correlations.
    pub fn generate(party: &mut Party, role: OtRole, count: usize) -> Result<Self> {
        let mut correlations = Self::zeroed(role, count);
        generate_correlations(party, role, correlations.as_sink())?;
        Ok(correlations)
    }
}

fn fill_from<F: CorrelationField>(
    party: &mut Party,
    role: OtRole,
    round: Option<&mut Round<F>>,
    sink: impl CorrelationSink<F>,
) -> Result<()> {
    match round {
        Some(round) => silent::fill(party, role, round, sink),
        None => F::fill_from_extension(party, role, sink),
    }
}

/// Returns the number of chunks of a `current` round that starting a `successor` round consumes.
fn count_bootstrap_chunks<F: Field>(current: Parameters, successor: Parameters) -> usize {
    let paths = if F::BITS == 1 { successor.path_len::<F>() } else { 0 };
    successor.seed_len::<F>().div_ceil(current.chunk_len()) + paths.div_ceil(current.chunk_len())
}

/// Selects the parameters for `requested_count` more correlations. A larger set needs less traffic,
/// but it is more expensive to start and its secret does not fit in the cache.
fn select_parameters<F: Field>(requested_count: usize, goal: OptimizationGoal) -> Parameters {
    let fits_cache = |parameters: &&Parameters| {
        goal != OptimizationGoal::Time || parameters.secret_len::<F>() <= MAX_CACHED_SECRET_LEN
    };
    let amortizes_setup =
        |parameters: &&Parameters| requested_count >= 8 * parameters.seed_len::<F>();
    *PARAMETER_SETS.iter().filter(fits_cache).rfind(amortizes_setup).unwrap_or(&PARAMETER_SETS[0])
}

/// Returns the maximum number of correlations that a stream takes from OT extension.
fn max_extension_count<F: Field>() -> usize {
    PARAMETER_SETS[0].seed_len::<F>() * 6 / 5
}

/// Estimates the bytes that these requests for correlated OTs take, in this order and in one
/// direction. The estimate is too high for millions of OTs.
pub(crate) fn estimate_traffic(requests: &[usize]) -> usize {
    let (mut extension_count, mut silent_count) = (0, 0);
    for &count in requests {
        let uses_extension =
            silent_count == 0 && extension_count + count <= max_extension_count::<Gf2>();
        *(if uses_extension { &mut extension_count } else { &mut silent_count }) += count;
    }
    let start = if silent_count > 0 {
        PARAMETER_SETS[0].seed_len::<Gf2>() + PARAMETER_SETS[0].path_len::<Gf2>()
    } else {
        0
    };
    (15 * (extension_count + start) + 2 * silent_count) / 8
}

/// Whether a party's correlated OTs in `role` come from silent rounds, and not from the extension.
pub(crate) fn is_silent(party: &mut Party, role: OtRole) -> bool {
    party.ot_state_mut(role).bit_stream.round.is_some()
}

/// Whether `count` more correlated OTs are cheaper after [`upgrade_stream`].
pub(crate) fn needs_upgrade(party: &mut Party, role: OtRole, count: usize) -> bool {
    let stream = &party.ot_state_mut(role).bit_stream;
    match stream.round {
        None => stream.extension_count + count > max_extension_count::<Gf2>(),
        Some(_) => !stream.is_long && is_long_stream(count),
    }
}

/// Starts the silent rounds that suit about `count` more correlated OTs, in requests of any size.
pub(crate) fn upgrade_stream(party: &mut Party, role: OtRole, count: usize) -> Result<()> {
    let mut round = match party.ot_state_mut(role).bit_stream.round.take() {
        Some(round) => round,
        None => start_round(party, role, None, PARAMETER_SETS[0])?,
    };
    let is_long = is_long_stream(count);
    let chunk_count = count_bootstrap_chunks::<Gf2>(round.parameters, LONG_STREAM_PARAMETERS);
    if is_long && chunk_count <= round.remaining_chunk_count() {
        round = start_round(party, role, Some(&mut round), LONG_STREAM_PARAMETERS)?;
    }
    let stream = &mut party.ot_state_mut(role).bit_stream;
    (stream.round, stream.is_long) = (Some(round), is_long);
    Ok(())
}

fn is_long_stream(count: usize) -> bool {
    count >= 8 * LONG_STREAM_PARAMETERS.seed_len::<Gf2>()
}

impl<F: CorrelationField> Stream<F> {
    fn fill(
        &mut self,
        party: &mut Party,
        role: OtRole,
        mut sink: impl CorrelationSink<F>,
    ) -> Result<()> {
        self.announced_count = self.announced_count.saturating_sub(sink.remaining_count());
        let total_count = sink.remaining_count() + self.announced_count;
        let mut round = match self.round.take() {
            Some(round) => round,
            None if self.extension_count + total_count <= max_extension_count::<F>() => {
                self.extension_count += sink.remaining_count();
                return F::fill_from_extension(party, role, sink);
            }
            None => start_round(party, role, None, PARAMETER_SETS[0])?,
        };
        // The rest of a round with small trees costs more traffic than a larger round's start.
        let larger = select_parameters::<F>(total_count / 2, party.goal);
        if larger.chunk_len() > round.parameters.chunk_len()
            && count_bootstrap_chunks::<F>(round.parameters, larger)
                <= round.remaining_chunk_count()
        {
            round = start_round(party, role, Some(&mut round), larger)?;
        }
        loop {
            let (parameters, remaining_chunks) = (round.parameters, round.remaining_chunk_count());
            // Enough chunks are always reserved to start a round with the smallest parameters.
            if sink.remaining_count().div_ceil(parameters.chunk_len())
                + count_bootstrap_chunks::<F>(parameters, PARAMETER_SETS[0])
                <= remaining_chunks
            {
                silent::fill(party, role, &mut round, sink)?;
                self.round = Some(round);
                return Ok(());
            }

            let excess_count = (sink.remaining_count() + self.announced_count)
                .saturating_sub(remaining_chunks * parameters.chunk_len());
            let best = match self.is_long {
                true => LONG_STREAM_PARAMETERS,
                false => select_parameters::<F>(excess_count, party.goal),
            };
            let next = if count_bootstrap_chunks::<F>(parameters, best) <= remaining_chunks {
                best
            } else {
                PARAMETER_SETS[0]
            };
            let available_count = (remaining_chunks
                - count_bootstrap_chunks::<F>(parameters, next))
                * parameters.chunk_len();
            silent::fill(party, role, &mut round, sink.split_front(available_count))?;
            round = start_round(party, role, Some(&mut round), next)?;
        }
    }
}

fn start_round<F: CorrelationField>(
    party: &mut Party,
    role: OtRole,
    mut previous_round: Option<&mut Round<F>>,
    parameters: Parameters,
) -> Result<Round<F>> {
    let mut seed = Correlations::zeroed(role, parameters.seed_len::<F>());
    fill_from(party, role, previous_round.as_deref_mut(), seed.as_sink())?;
    let mut paths = Correlations::zeroed(role, parameters.path_len::<F>());
    F::fill_paths(party, role, previous_round, paths.as_sink())?;
    let matrix = party.derive_public_cipher("LPN matrix");
    let hashes = ["noise tree", "noise leaf"].map(|label| party.derive_hash(label));
    Ok(Round::new(parameters, matrix, hashes, seed, paths))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run_pair;

    fn assert_correlations_hold<F: CorrelationField>(goal: OptimizationGoal, counts: &[usize]) {
        let run_party = |party: &mut Party, role| -> Result<Vec<Correlations<F>>> {
            counts.iter().map(|&count| Correlations::generate(party, role, count)).collect()
        };
        let ((keys, delta), macs) = run_pair(
            goal,
            |party| Ok((run_party(party, OtRole::Sender)?, party.delta())),
            |party| run_party(party, OtRole::Receiver),
        )
        .unwrap();
        let mut samples = Vec::new();
        for ((keys, macs), &count) in keys.iter().zip(&macs).zip(counts) {
            assert_eq!(
                (keys.blocks.len(), keys.values.len(), macs.values.len()),
                (count, 0, count)
            );
            let mut ones = 0;
            for ((key, mac), &value) in keys.blocks.iter().zip(&*macs.blocks).zip(&*macs.values) {
                assert_eq!(key ^ mac, F::scale_block(delta, value));
                ones += u64::from(value.into().count_ones());
            }
            let bits = (count * F::BITS) as f64;
            assert!(
                (ones as f64 - bits / 2.0).abs() <= 4.0 * bits.sqrt(),
                "the values are balanced"
            );
            samples.extend(keys.blocks.iter().step_by(64).copied());
        }
        samples.sort_unstable();
        assert!(samples.windows(2).all(|pair| pair[0] != pair[1]), "all keys are distinct");
    }

    #[test]
    fn correlated_ots_hold_across_extension_and_silent_rounds() {
        assert_correlations_hold::<Gf2>(
            OptimizationGoal::Time,
            &[0, 1, 513, 5000, 500_000, 7, 9_000_000, 100],
        );
    }

    #[test]
    fn correlated_ots_hold_with_the_larger_sets() {
        assert_correlations_hold::<Gf2>(OptimizationGoal::Bytes, &[22_000_000]);
    }

    /// The word index is the hash's tweak, so a repeated index would share AES keys between OTs.
    #[test]
    fn a_map_sink_gets_each_words_own_index_across_tasks_and_rounds() {
        let collect_indices = |party: &mut Party, role| {
            let mut indices = vec![0; 100_000];
            let convert =
                |index, _: &[_; 64], _: Option<&[_; 64]>, output: &mut [_]| output[0] = index;
            generate_correlations::<Gf2>(
                party,
                role,
                crate::ot::MapSink::new(&mut indices, 1, &convert),
            )?;
            Ok(indices.into_iter().eq(0..100_000))
        };
        let results = run_pair(
            OptimizationGoal::Time,
            |party| collect_indices(party, OtRole::Sender),
            |party| collect_indices(party, OtRole::Receiver),
        );
        assert_eq!(results, Ok((true, true)));
    }

    #[test]
    fn vole_holds_across_extension_and_silent_rounds() {
        assert_correlations_hold::<Gf16>(OptimizationGoal::Time, &[1, 1000, 5_000_001]);
        assert_correlations_hold::<Gf2x64>(OptimizationGoal::Time, &[1, 1000, 2_500_001]);
    }
}
