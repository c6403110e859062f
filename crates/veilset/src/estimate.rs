//! What a negotiated run will take, and whether the disk can hold it.

use veilset_lists::SpillContext;

use crate::error::{Error, Result};
use crate::handshake::parameters::SessionParameters;
use crate::options::SPILL_MEMORY_DIVISOR;
use crate::planner;
use crate::spec::JobSpec;
use crate::types::Recipient;

/// The predicted cost of a run, known after the handshake.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunEstimate {
    /// The item count that the peer announced.
    pub peer_item_count: usize,
    /// The number of shards, which is 1 if the run is not sharded.
    pub shard_count: usize,
    /// Bytes on the wire, in both directions together.
    pub traffic_bytes: u64,
    /// Bytes of spill files at this party, if the result is as large as it can be.
    pub disk_bytes: u64,
    /// The duration, on two cores and at the lower of the two parties' bandwidths.
    pub seconds: f64,
}

impl RunEstimate {
    pub(crate) fn new(spec: &JobSpec, session: &SessionParameters) -> Self {
        let (plan, parties) = (&session.plan, &session.parties);
        let shard_bytes =
            spec.operation.stage_count * estimate_list_bytes(spec, session.local().item_count);
        let result_bytes = match spec.options.result {
            Recipient::Peer => 0,
            _ => (spec.operation.estimate_stored_bytes)(spec, parties),
        };
        let stored_bytes = if plan.is_sharded() { (shard_bytes + result_bytes) as u64 } else { 0 };
        Self {
            peer_item_count: session.peer().item_count,
            shard_count: plan.shard_count.unwrap_or(1),
            traffic_bytes: plan.cost.bytes as u64,
            disk_bytes: stored_bytes.saturating_sub(spec.memory_limit / SPILL_MEMORY_DIVISOR),
            seconds: planner::estimate_seconds(plan, parties),
        }
    }
}

/// The stored size of `item_count` items like this party's.
pub(crate) fn estimate_list_bytes(spec: &JobSpec, item_count: usize) -> usize {
    let value_bytes = if spec.list.has_values { size_of::<i64>() } else { 0 };
    item_count * (spec.list.get_mean_length(spec.schema) + value_bytes)
}

/// Fails if the spill directory has less than `required_bytes` free.
pub(crate) fn check_disk_space(spill: &SpillContext, required_bytes: u64) -> Result<()> {
    // A file system that does not report its free space fails later, on writing.
    match fs4::available_space(spill.directory()) {
        Ok(available_bytes) if available_bytes < required_bytes => {
            let directory = spill.directory().to_owned();
            Err(Error::InsufficientDiskSpace { directory, required_bytes, available_bytes })
        }
        _ => Ok(()),
    }
}
