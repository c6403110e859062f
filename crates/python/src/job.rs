//! Runs one party's job over the network, or all parties' jobs in this process.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use veilset::channel::Channel;
use veilset::channel::group::Group;
use veilset::channel::relay::MAX_MEMBERS;
use veilset::shard::ReconnectPolicy;
use veilset::{ErrorClass, Session, Warning, connection};

use crate::destination::Destination;
use crate::endpoint::{Endpoint, start_listening};
use crate::error::{Error, InputError, Result, format_keyword};
use crate::input::ParsedInput;
use crate::output::RunOutput;
use crate::party::Party;
use crate::progress::ProgressSender;
use crate::settings::JobSettings;
use crate::worker::run_cancellable;

/// A parsed list with its settings.
#[pyclass(frozen, module = "veilset._native")]
pub struct PreparedJob {
    party: Arc<Party>,
    is_group_job: bool,
}

#[pymethods]
impl PreparedJob {
    #[new]
    fn new(
        settings: &JobSettings,
        input: Py<ParsedInput>,
        previous: Option<Py<ParsedInput>>,
        destination: Option<Py<Destination>>,
    ) -> PyResult<Self> {
        let party = Arc::new(Party { settings: settings.clone(), input, previous, destination });
        Ok(Self { is_group_job: party.is_group_job()?, party })
    }

    fn run<'py>(
        &self,
        endpoint: &Endpoint,
        progress: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyDict>> {
        let (party, is_group_job, endpoint) =
            (self.party.clone(), self.is_group_job, endpoint.take()?);
        let tokens = std::slice::from_ref(&self.party.settings.token);
        let (mut output, interruption) = run_cancellable(progress, tokens, move |sender| {
            // Preparing takes a time that depends on the list's size, so the port opens after it.
            let output = if is_group_job {
                let job = party.create_group_job()?;
                let session = start_session(&party, endpoint, job.hides_size(), &sender)?;
                party.collect_group_output(session.run_group_job(&job))?
            } else {
                let (job, hides_size) =
                    (party.create_job()?, party.settings.options.pad_to.is_some());
                let session = start_session(&party, endpoint, hides_size, &sender)?;
                party.collect_output(|sink| session.run_job(&job, sink))?
            };
            for warning in &output.summary.warnings {
                if let Warning::CloseUnconfirmed(cause) = warning {
                    sender.send_note("unconfirmed", cause.format_message(format_keyword));
                }
            }
            Ok(output)
        })?;
        output.delivery.late_error = output.delivery.late_error.or(interruption.map(Error::from));
        Ok(output.into_fields(progress.py(), &self.party.input)?)
    }
}

fn start_session(
    party: &Party,
    endpoint: connection::Endpoint,
    hides_size: bool,
    sender: &ProgressSender,
) -> Result<Session> {
    if hides_size {
        endpoint.pad_preparation_time(&party.settings.token)?;
    }
    if let Some(address) = start_listening(&endpoint)? {
        sender.send_note("listening", address);
    }
    let sender = sender.clone();
    let session = Session::new(endpoint, party.settings.token.clone());
    Ok(session.with_observer(move |event| sender.send_session_event(event)))
}

/// Runs jobs with each other without a network. `progress` observes the first.
#[pyfunction]
pub fn run_locally<'py>(
    jobs: Vec<Bound<'py, PreparedJob>>,
    progress: &Bound<'py, PyAny>,
) -> Result<Vec<Bound<'py, PyDict>>> {
    let parties = Vec::from_iter(jobs.iter().map(|job| job.get().party.clone()));
    let group_job_count = jobs.iter().filter(|job| job.get().is_group_job).count();
    let (outputs, interruption) = match (jobs.len(), group_job_count) {
        (2, 0) => run_pair(parties, progress)?,
        (2..=MAX_MEMBERS, _) if group_job_count == jobs.len() => run_group(parties, progress)?,
        (2..=MAX_MEMBERS, _) => {
            Err(InputError::new_err("only one party's options select protocol trie"))?
        }
        (count, _) => Err(InputError::new_err(format!(
            "a group has 2 to {MAX_MEMBERS} members, not {count}"
        )))?,
    };
    interruption.map_or(Ok(()), Err)?;
    let fields = (outputs.into_iter().zip(&jobs))
        .map(|(output, job)| output.into_fields(progress.py(), &job.get().party.input));
    Ok(fields.collect::<PyResult<_>>()?)
}

/// Each party's output, and an exception that came too late to stop the run.
type LocalRun = (Vec<RunOutput>, Option<PyErr>);

fn run_pair(parties: Vec<Arc<Party>>, progress: &Bound<PyAny>) -> Result<LocalRun> {
    let mut channels = <[Channel; 2]>::from(Channel::pair());
    let tokens = channels.each_ref().map(|channel| channel.cancellation_token().clone());
    run_cancellable(progress, &tokens, move |sender| {
        channels[0].set_observer(Box::new(move |event| sender.send_phase_event(event)));
        let jobs = parties.iter().map(|party| party.create_job()).collect::<Result<Vec<_>>>()?;
        run_on_threads(parties.iter().zip(&jobs).zip(channels), |((party, job), mut channel)| {
            party
                .collect_output(|sink| job.run_into(&mut channel, ReconnectPolicy::default(), sink))
        })
    })
}

fn run_group(parties: Vec<Arc<Party>>, progress: &Bound<PyAny>) -> Result<LocalRun> {
    let mut groups = Group::create_in_memory(parties.len());
    let tokens = Vec::from_iter(groups.iter().map(|group| group.cancellation_token().clone()));
    run_cancellable(progress, &tokens, move |sender| {
        groups[0].set_observer(Box::new(move |event| sender.send_phase_event(event)));
        let jobs =
            parties.iter().map(|party| party.create_group_job()).collect::<Result<Vec<_>>>()?;
        run_on_threads(parties.iter().zip(&jobs).zip(groups), |((party, job), mut group)| {
            party.collect_group_output(job.run(&mut group))
        })
    })
}

/// Runs each party on its own thread. In one process a connection ends only because another party
/// has failed, so any other error is preferred to a network error.
fn run_on_threads<P: Send, T: Send>(
    parties: impl Iterator<Item = P>,
    run: impl Fn(P) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<_> = thread::scope(|scope| {
        let threads = Vec::from_iter(parties.map(|party| scope.spawn(|| run(party))));
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    results.sort_by_key(|result| {
        matches!(result, Err(Error::Run(failure)) if failure.error.class() == ErrorClass::Network)
    });
    results.into_iter().collect()
}
