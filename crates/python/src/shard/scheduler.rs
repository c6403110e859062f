//! The library's scheduler, for Ray's driver.

use pyo3::prelude::*;
use veilset::shard::{self, AttemptId};

use super::spec::ShardedJob;
use crate::error::Result;

/// See [`veilset::shard::ShardScheduler`].
#[pyclass(module = "veilset._native")]
pub struct ShardScheduler(shard::ShardScheduler);

#[pymethods]
impl ShardScheduler {
    #[new]
    fn new(py: Python, job: ShardedJob) -> Result<Self> {
        job.run_step(py, |session| Ok(Self(session.create_scheduler())))
    }

    #[getter]
    fn shard_count(&self) -> usize {
        self.0.shard_count()
    }

    #[getter]
    fn task_count(&self) -> usize {
        self.0.task_count()
    }

    #[getter]
    fn stage(&self) -> usize {
        self.0.get_stage_tasks().start / self.0.shard_count()
    }

    #[getter]
    fn attempts(&self) -> Vec<AttemptId> {
        self.0.attempts().to_vec()
    }

    fn begin_attempt(&mut self, task: usize, try_count: usize) -> Result<bool> {
        Ok(self.0.begin_attempt(task, try_count)?)
    }

    fn record_attempt(&mut self, task: usize, attempt: Option<AttemptId>) {
        self.0.record_attempt(task, attempt);
    }

    fn reconcile(&mut self, peer_attempts: Vec<AttemptId>) -> Result<Vec<usize>> {
        Ok(self.0.reconcile(&peer_attempts)?)
    }
}
