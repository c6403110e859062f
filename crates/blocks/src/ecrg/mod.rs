//! Conditional randomness generation (Tu et al., USENIX Security 2025). Each party obtains a random
//! value per slot, and whether the two values are equal depends on a condition that neither learns.
//!
//! | Part | Module | The outputs agree exactly for | Order |
//! |---|---|---|---|
//! | pECRG | [`permuted`] | equal inputs | the sender's secret one |
//! | nECRG | [`negated`] | unequal inputs | the inputs' |
//! | pMCRG | [`membership`] | members | the sender's secret one |
//! | pnMCRG | [`non_membership`] | non-members | the sender's secret one |
//! | pnECRG | [`permuted_negated`] | rows without an equal cell | the sender's secret one |
//! | unbalanced pMCRG | [`unbalanced`] | members, in one cell of a row | the sender's secret one |
//! | unbalanced pnMCRG | [`unbalanced`] | non-members | the sender's secret one |

pub mod membership;
pub mod negated;
pub mod non_membership;
pub mod permuted;
pub mod permuted_negated;
pub mod unbalanced;
