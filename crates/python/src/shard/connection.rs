//! One worker's connection to the peer.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use veilset::ShardOutput;
use veilset::channel::{CancellationToken, Channel};
use veilset::delivery::exclude_from_output;
use veilset::lists::Schema;
use veilset::shard::{
    AttemptId, ReleaseProgress, Request, ShardCheckpoint, ShardInput, ShardSession, ShardStore,
};

use super::parts::{Part, decode_checkpoint, decode_part};
use super::spec::ShardedJob;
use crate::endpoint::Endpoint;
use crate::error::{Result, serialize_report};
use crate::output::{convert_shard, convert_summary};
use crate::worker::run_cancellable;

type StepResult<T> = std::result::Result<T, veilset::Error>;

/// One channel at a time, and the state of the release, which outlives a lost channel.
#[pyclass(frozen, module = "veilset._native")]
pub struct Connection(Mutex<State>);

struct State {
    channel: Channel,
    progress: ReleaseProgress,
    /// The result of the last release.
    delivery: StepResult<()>,
}

/// A channel on which every step fails as a lost connection.
fn create_closed_channel() -> Channel {
    Channel::pair().0
}

impl Connection {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new() -> Self {
        let delivery = Err(veilset::channel::Error::Closed.into());
        Self(
            State {
                channel: create_closed_channel(),
                progress: ReleaseProgress::default(),
                delivery,
            }
            .into(),
        )
    }

    /// Waits for the peer, and replaces the channel.
    fn open(&self, endpoint: &Endpoint, progress: &Bound<PyAny>) -> Result<()> {
        let (endpoint, token) = (endpoint.take()?, CancellationToken::new());
        let tokens = [token.clone()];
        let (channel, interruption) = run_cancellable(progress, &tokens, move |sender| {
            Ok(endpoint.open_channel(&token, move |event| sender.send_connection_event(event))?)
        })?;
        self.lock().channel = channel;
        Ok(interruption.map_or(Ok(()), Err)?)
    }

    /// Whether the peer has sent a message on this channel.
    #[getter]
    fn has_received(&self) -> bool {
        self.lock().channel.meter().bytes_received > 0
    }

    /// Runs the handshake, and returns the session's ticket.
    fn negotiate(&self, py: Python, job: ShardedJob, is_dialer: bool) -> Result<Vec<u8>> {
        py.detach(|| {
            let spec = job.create_spec()?;
            Ok(ShardSession::negotiate(&spec, &mut self.lock().channel, is_dialer)?
                .to_ticket()
                .to_vec())
        })
    }

    /// Requests an attempt at `task`, or a reconciliation if it is `None`.
    fn send_request(&self, py: Python, job: ShardedJob, task: Option<usize>) -> Result<()> {
        let request = task.map_or(Request::Reconcile, Request::Attempt);
        job.run_step(py, |session| Ok(session.send_request(&mut self.lock().channel, request)?))
    }

    fn receive_request(&self, py: Python, job: ShardedJob) -> Result<Option<usize>> {
        job.run_step(py, |session| match session.receive_request(&mut self.lock().channel)? {
            Request::Attempt(task) => Ok(Some(task)),
            Request::Reconcile => Ok(None),
        })
    }

    /// Runs `task` on `shard`, and returns the checkpoint.
    fn run_attempt<'py>(
        &self,
        py: Python<'py>,
        job: ShardedJob,
        task: usize,
        shard: Part,
    ) -> Result<Bound<'py, PyBytes>> {
        let checkpoint = job.run_step(py, |session| {
            let input = decode_part(job.get_stage_schema(task / session.shard_count()), &shard)?;
            Ok(session.run_attempt(&mut self.lock().channel, task, &input)?)
        })?;
        Ok(PyBytes::new(py, &checkpoint.write_slices(|slices| slices.concat())))
    }

    fn exchange_attempts(
        &self,
        py: Python,
        job: ShardedJob,
        attempts: Vec<AttemptId>,
    ) -> Result<Vec<AttemptId>> {
        job.run_step(py, |session| {
            Ok(session.exchange_attempts(&mut self.lock().channel, &attempts)?)
        })
    }

    /// Runs the release, and closes the channel. Returns `false` if the connection was lost, so
    /// that the release can be repeated. `compute_outputs` raises any other error.
    fn run_release(&self, py: Python, job: ShardedJob, store: Py<PyAny>) -> Result<bool> {
        job.run_step(py, |session| {
            let State { channel, progress, delivery } = &mut *self.lock();
            *delivery =
                session.run_release(channel, &mut Store::new(store, &job, session), progress);
            channel.shutdown().ok();
            Ok(!delivery.as_ref().is_err_and(veilset::Error::is_connection_loss))
        })
    }

    /// Calls `write_shard` with each shard's output, and returns the run's summary.
    fn compute_outputs<'py>(
        &self,
        py: Python<'py>,
        job: ShardedJob,
        store: Py<PyAny>,
        write_shard: Py<PyAny>,
    ) -> Result<Bound<'py, PyDict>> {
        let exclusion = job.decode_exclusion()?;
        let mut sink = |mut shard: ShardOutput| -> io::Result<()> {
            exclusion
                .iter()
                .for_each(|exclusion| exclude_from_output(exclusion, &mut shard.output));
            Ok(Python::attach(|py| write_shard.call1(py, (convert_shard(py, shard)?,)).map(drop))?)
        };
        let summary = job.run_step(py, |session| {
            let State { channel, progress, delivery } = &mut *self.lock();
            let (progress, store) =
                (std::mem::take(progress), &mut Store::new(store, &job, session));
            Ok(session.compute_outputs(channel, progress, delivery.clone(), store, &mut sink)?)
        })?;
        Ok(convert_summary(py, summary, Vec::new(), None)?)
    }

    /// Closes the channel and returns its report. The next reconciliation finds what was lost.
    fn close(&self, py: Python, job: ShardedJob) -> Result<String> {
        job.run_step(py, |session| {
            let mut channel = std::mem::replace(&mut self.lock().channel, create_closed_channel());
            let report = session.create_report(&channel.meter(), false);
            channel.shutdown().ok();
            Ok(serialize_report(&report))
        })
    }
}

/// The package's `ShardStore`, which keeps the last stage in Ray's object store.
struct Store {
    object: Py<PyAny>,
    schema: Schema,
}

impl Store {
    fn new(object: Py<PyAny>, job: &ShardedJob, session: &ShardSession) -> Self {
        let stage_count = session.create_scheduler().task_count() / session.shard_count();
        Self { object, schema: job.get_stage_schema(stage_count - 1) }
    }

    fn load<T: for<'py> FromPyObjectOwned<'py>>(
        &self,
        method: &str,
        shard: usize,
    ) -> io::Result<T> {
        let call = |py: Python| {
            let value = self.object.bind(py).call_method1(method, (shard,))?;
            value.extract::<T>().map_err(Into::<PyErr>::into)
        };
        Ok(Python::attach(call)?)
    }
}

impl ShardStore for Store {
    fn load_checkpoint(&mut self, shard: usize) -> StepResult<ShardCheckpoint> {
        let (checkpoint, attempt): (PyBackedBytes, AttemptId) =
            self.load("load_checkpoint", shard)?;
        decode_checkpoint(&checkpoint, &attempt)
    }

    fn load_input(&mut self, shard: usize) -> StepResult<ShardInput> {
        Ok(decode_part(self.schema, &self.load("load_input", shard)?)?)
    }

    fn save_reply(&mut self, shard: usize, reply: &[u8]) -> StepResult<()> {
        let call =
            |py: Python| self.object.call_method1(py, "save_reply", (shard, reply)).map(drop);
        Ok(Python::attach(call).map_err(io::Error::from)?)
    }

    fn load_reply(&mut self, shard: usize) -> StepResult<Option<Vec<u8>>> {
        Ok(self.load::<Option<PyBackedBytes>>("load_reply", shard)?.map(|reply| reply.to_vec()))
    }
}
