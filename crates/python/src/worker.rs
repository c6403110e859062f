//! Runs work on its own thread, while the caller's thread handles signals and progress events.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use pyo3::prelude::*;
use veilset::channel::CancellationToken;

use crate::error::{Error, Result, attach_report};
use crate::progress::{Progress, ProgressSender};

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

struct Worker<T> {
    thread: JoinHandle<thread::Result<Result<T>>>,
    events: Receiver<Option<Progress>>,
}

impl<T: Send + 'static> Worker<T> {
    fn spawn(work: impl FnOnce(ProgressSender) -> Result<T> + Send + 'static) -> Result<Self> {
        let (queue, events) = mpsc::channel();
        let thread = thread::Builder::new().name("veilset".into()).spawn(move || {
            let sender = ProgressSender::new(queue.clone());
            let result = catch_unwind(AssertUnwindSafe(|| work(sender)));
            queue.send(None).ok();
            result
        })?;
        Ok(Self { thread, events })
    }

    /// Waits without the GIL until the work ends, a signal handler raises, or `poll` fails.
    /// `poll` is called for each event and at each interval.
    fn wait(
        &mut self,
        py: Python,
        mut poll: impl FnMut(Option<Progress>) -> PyResult<()>,
    ) -> PyResult<()> {
        loop {
            let events = &mut self.events;
            match py.detach(move || events.recv_timeout(SIGNAL_CHECK_INTERVAL)) {
                Ok(None) => return Ok(()),
                event => poll(event.ok().flatten())?,
            }
            py.check_signals()?;
        }
    }

    fn join(self, py: Python) -> Result<T> {
        py.detach(|| self.thread.join()).flatten().unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Runs work that discloses nothing, such as reading. After a signal or the deadline of `token`,
/// the thread is left to finish alone.
pub fn run_abandonable<T: Send + 'static>(
    py: Python,
    token: CancellationToken,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut worker = Worker::spawn(|_| work())?;
    worker.wait(py, |_| Ok(token.check().map_err(Error::from)?))?;
    worker.join(py)
}

/// Runs work that `tokens` cancel, and passes its events to `progress`.
///
/// An exception from a signal handler or from `progress` cancels the work, and is raised with the
/// run's report. If the work succeeds all the same, the exception is returned beside its value,
/// for which the peer may already have received a disclosure. A second signal ends the wait.
pub fn run_cancellable<T: Send + 'static>(
    progress: &Bound<PyAny>,
    tokens: &[CancellationToken],
    work: impl FnOnce(ProgressSender) -> Result<T> + Send + 'static,
) -> Result<(T, Option<PyErr>)> {
    let (py, mut worker) = (progress.py(), Worker::spawn(work)?);
    let waited =
        worker.wait(py, |event| event.map_or(Ok(()), |event| progress.call1(event).map(drop)));
    let Err(interruption) = waited else { return Ok((worker.join(py)?, None)) };
    tokens.iter().for_each(CancellationToken::cancel);
    worker.wait(py, |_| Ok(()))?;
    match worker.join(py) {
        Ok(value) => return Ok((value, Some(interruption))),
        // The caller's exception is raised even if it accepts no attribute.
        Err(Error::Run(failure)) => drop(attach_report(py, &interruption, &failure.report)),
        Err(_) => {}
    }
    Err(interruption.into())
}
