//! Expands a silent round for a party.

use std::marker::PhantomData;

use super::{CorrelationSink, Correlations, Field, Gf2x64, OtRole, extension};
use crate::correlation::check::noise::{NoiseCheck, NoiseSums};
use crate::correlation::silent::Round;
use crate::correlation::sink::CombiningSink;
use crate::{Party, Result, Security};

/// The number of masks that are generated together, which is enough for most runs.
const MASK_BATCH_LEN: usize = 15;

/// Fills `sink` from `round`, whose trees are checked if the peer may be malicious.
pub fn fill<F: Field>(
    party: &mut Party,
    role: OtRole,
    round: &mut Round<F>,
    sink: impl CorrelationSink<F>,
) -> Result<()> {
    if party.security == Security::SemiHonest {
        return round.fill(party.delta(), party.channel, role, sink);
    }
    let check = NoiseCheck {
        mask: take_mask(party, role)?,
        key: party.derive_public_seed("noise check"),
        challenge: party.rng.random_value(),
    };
    round.fill_checked(party.delta(), party.channel, role, sink, check)
}

/// Masks come from OT extension, so that they are independent of every LPN secret and noise.
fn take_mask(party: &mut Party, role: OtRole) -> Result<NoiseSums> {
    if party.ot_state_mut(role).check_masks.is_empty() {
        let mut words = Correlations::<Gf2x64>::zeroed(role, 2 * MASK_BATCH_LEN);
        extension::fill(party, role, CombiningSink(words.as_sink(), PhantomData))?;
        party.ot_state_mut(role).check_masks = NoiseSums::from_pairs(&words);
    }
    Ok(party.ot_state_mut(role).check_masks.pop().expect("a batch is not empty"))
}
