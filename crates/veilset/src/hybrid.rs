//! The cost of the hybrid base OTs, and the rule by which a run uses them without being asked.

use veilset_blocks::ot::HYBRID_EXTRA_BYTES;

use crate::types::Cost;

/// What one batch of hybrid base OTs costs beyond a batch on the curve alone.
pub const HYBRID_COST: Cost = Cost::new(15e6, HYBRID_EXTRA_BYTES as f64, 0.0);

/// The largest share of a run's time, and of its traffic, that the default may add.
const MAX_OVERHEAD: f64 = 0.05;

/// Whether `batch_count` batches add under 5% to both the computation and the traffic of
/// `run_cost`, and so to its duration on any link.
pub fn is_hybrid_cheap(run_cost: Cost, batch_count: usize) -> bool {
    let added = HYBRID_COST * batch_count;
    added.seconds < MAX_OVERHEAD * run_cost.seconds && added.bytes < MAX_OVERHEAD * run_cost.bytes
}
