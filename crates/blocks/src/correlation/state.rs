//! The generator state that lasts for a whole run.

use veilset_kernels::field::{Field, Gf2, Gf2x64, Gf16};

use super::check::noise::NoiseSums;
use super::silent::Round;
use super::softspoken::SoftSpoken;

/// The generators of one party in one role.
#[derive(Default)]
pub struct OtState {
    pub extension: Option<SoftSpoken>,
    pub bit_stream: Stream<Gf2>,
    pub nibble_stream: Stream<Gf16>,
    pub word_stream: Stream<Gf2x64>,
    /// Unused masks for the checks of silent rounds.
    pub check_masks: Vec<NoiseSums>,
}

/// The state of a chain of silent rounds.
pub struct Stream<F: Field> {
    pub round: Option<Round<F>>,
    /// The number of correlations that came from OT extension before the first round.
    pub extension_count: usize,
    /// Whether later rounds use the parameters for a long stream of small requests.
    pub is_long: bool,
    /// The number of correlations that callers have announced and not yet requested.
    pub announced_count: usize,
}

impl<F: Field> Default for Stream<F> {
    fn default() -> Self {
        Self { round: None, extension_count: 0, is_long: false, announced_count: 0 }
    }
}
