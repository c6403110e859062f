//! Decides which task of a sharded run comes next. It does no I/O.

use std::collections::VecDeque;
use std::ops::Range;

use crate::error::{Error, PeerViolation, Result};

/// Identifies one attempt at a task, equally at both parties. All zeros stands for none.
pub type AttemptId = [u8; 32];

const NO_ATTEMPT: AttemptId = [0; 32];

/// What the leader asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// An attempt at this task.
    Attempt(usize),
    /// A comparison of the attempts that each party has finished.
    Reconcile,
}

/// One party's record of a sharded run's attempts.
#[derive(Clone, Debug)]
pub struct ShardScheduler {
    shard_count: usize,
    /// The last finished attempt at each task.
    attempts: Vec<AttemptId>,
    stage: usize,
    /// The tasks that the last reconciliation found unfinished, and that are not yet requested.
    pending: VecDeque<usize>,
    attempt_count: usize,
    reconciliation_count: usize,
    /// Whether a reconciliation has left no task, so that the release may have begun.
    is_settled: bool,
    is_settlement_final: bool,
}

impl ShardScheduler {
    /// A scheduler with no finished task.
    pub fn new(shard_count: usize, stage_count: usize) -> Self {
        Self {
            shard_count,
            attempts: vec![NO_ATTEMPT; shard_count * stage_count],
            stage: 0,
            pending: VecDeque::new(),
            attempt_count: 0,
            reconciliation_count: 0,
            is_settled: false,
            is_settlement_final: false,
        }
    }

    /// If `is_settlement_final`, rejects every attempt after a reconciliation has left no task. A
    /// malicious receiver could otherwise take the release, and repeat a shard with other items.
    pub(super) fn with_final_settlement(self, is_settlement_final: bool) -> Self {
        Self { is_settlement_final, ..self }
    }

    /// The number of shards in a stage.
    pub fn shard_count(&self) -> usize {
        self.shard_count
    }

    /// The number of tasks in all stages.
    pub fn task_count(&self) -> usize {
        self.attempts.len()
    }

    /// The most attempts, over all tasks, that the failure probability of 2^-40 allows for.
    pub fn max_attempts(&self) -> usize {
        2 * self.task_count() + 16
    }

    /// The tasks of the latest stage that has begun.
    pub fn get_stage_tasks(&self) -> Range<usize> {
        self.stage * self.shard_count..(self.stage + 1) * self.shard_count
    }

    /// The last finished attempt at each task.
    pub fn attempts(&self) -> &[AttemptId] {
        &self.attempts
    }

    /// The number of tasks with a finished attempt.
    pub fn count_finished_tasks(&self) -> usize {
        self.attempts.iter().filter(|&&attempt| attempt != NO_ATTEMPT).count()
    }

    /// At the leader: the next pending task, or else a reconciliation.
    pub fn pop_request(&mut self) -> Request {
        self.pending.pop_front().map_or(Request::Reconcile, Request::Attempt)
    }

    /// Forgets the pending tasks, so that a new connection starts with a reconciliation.
    pub fn clear_pending_tasks(&mut self) {
        self.pending.clear();
    }

    /// Accounts for up to `try_count` attempts at `task`. Returns whether the task starts the next
    /// stage, whose input the caller must then derive.
    pub fn begin_attempt(&mut self, task: usize, try_count: usize) -> Result<bool> {
        if self.is_settled && self.is_settlement_final {
            return Err(PeerViolation::AttemptAfterRelease { task }.into());
        }
        let (attempt_count, max_attempts) = (self.attempt_count + try_count, self.max_attempts());
        if attempt_count > max_attempts {
            return Err(Error::AttemptLimitExceeded { attempt_count, max_attempts });
        }
        self.attempt_count = attempt_count;
        let starts_stage = task < self.task_count()
            && task / self.shard_count == self.stage + 1
            && !self.attempts[self.get_stage_tasks()].contains(&NO_ATTEMPT);
        self.stage += usize::from(starts_stage);
        match self.get_stage_tasks().contains(&task) {
            true => Ok(starts_stage),
            false => Err(PeerViolation::TaskOutOfOrder { task }.into()),
        }
    }

    /// Records the finished attempt at `task`, or with `None` that its checkpoint is lost.
    pub fn record_attempt(&mut self, task: usize, attempt: Option<AttemptId>) {
        self.attempts[task] = attempt.unwrap_or(NO_ATTEMPT);
    }

    /// Compares the attempts with the peer's. Returns the unfinished tasks of the earliest stage
    /// that has any; if there are none, the release is next.
    pub fn reconcile(&mut self, peer_attempts: &[AttemptId]) -> Result<Vec<usize>> {
        // An honest leader reconciles once for each connection, and once after each attempt at most.
        self.reconciliation_count += 1;
        let reconciliation_count = self.reconciliation_count;
        if reconciliation_count > 2 * self.max_attempts() + 1 {
            return Err(PeerViolation::NoShardProgress { reconciliation_count }.into());
        }
        let is_finished = |&task: &usize| {
            self.attempts[task] != NO_ATTEMPT
                && peer_attempts.get(task) == Some(&self.attempts[task])
        };
        let mut unfinished =
            Vec::from_iter((0..self.task_count()).filter(|task| !is_finished(task)));
        let stage = unfinished.first().map(|task| task / self.shard_count);
        unfinished.retain(|task| Some(task / self.shard_count) == stage);
        self.pending = unfinished.iter().copied().collect();
        self.is_settled |= unfinished.is_empty();
        Ok(unfinished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorClass;

    #[test]
    fn only_attempts_that_both_parties_finished_count() {
        let mut scheduler = ShardScheduler::new(3, 2);
        scheduler.record_attempt(0, Some([1; 32]));
        scheduler.record_attempt(1, Some([2; 32]));
        let peer_attempts = [[1; 32], [9; 32], [3; 32], NO_ATTEMPT, NO_ATTEMPT, NO_ATTEMPT];
        assert_eq!(scheduler.reconcile(&peer_attempts), Ok(vec![1, 2]));
        let requests = [(); 3].map(|()| scheduler.pop_request());
        assert_eq!(requests, [Request::Attempt(1), Request::Attempt(2), Request::Reconcile]);
    }

    #[test]
    fn a_stage_starts_once_and_only_after_the_one_before() {
        let mut scheduler = ShardScheduler::new(1, 2);
        let out_of_order = |task| Err(PeerViolation::TaskOutOfOrder { task }.into());
        assert_eq!(scheduler.begin_attempt(1, 1), out_of_order(1));
        scheduler.record_attempt(0, Some([1; 32]));
        assert_eq!(scheduler.begin_attempt(1, 1), Ok(true));
        assert_eq!(scheduler.begin_attempt(1, 1), Ok(false));
        assert_eq!(scheduler.begin_attempt(0, 1), out_of_order(0));
        scheduler.record_attempt(1, Some([2; 32]));
        assert_eq!(scheduler.begin_attempt(2, 1), out_of_order(2));
    }

    #[test]
    fn too_many_attempts_are_a_network_error() {
        let mut scheduler = ShardScheduler::new(2, 1);
        assert_eq!(scheduler.begin_attempt(0, 20), Ok(false));
        assert_eq!(scheduler.begin_attempt(0, 1).unwrap_err().class(), ErrorClass::Network);
    }
}
