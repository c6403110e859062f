//! Takes one run from its outcome to its result file, summary and report, however it ends.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use veilset::channel::ProgressEvent;
use veilset::delivery::{self, HELD_SUFFIX};
use veilset::lists::{Output, WriteError, WriteStatistics};
use veilset::{
    CollectedResult, Failure, JobSpec, OutputReport, PeerIdentity, PolicyViolation, Report,
    RunSummary, SessionEvent,
};

use crate::console::{Console, lock};
use crate::error::{Error, Result, format_flag};
use crate::input::Input;
use crate::measurement::{Measurements, WRITE_PHASE};
use crate::report::{UNKNOWN_DISCLOSURE, write_report};
use crate::{signal, summary};

/// Writes a whole result. It may be called a second time, with a recovery file.
pub type WriteResult<'a> = dyn Fn(Output) -> Result<WriteStatistics, WriteError> + Sync + 'a;

pub struct Runner {
    pub console: Console,
    /// `None` once the run is finished.
    state: Mutex<Option<State>>,
}

struct State {
    stage: Stage,
    report: Report,
    report_output: Option<Output>,
    /// Only under `--measure`.
    measurements: Option<Measurements>,
}

#[derive(PartialEq)]
enum Stage {
    Reading,
    Waiting,
    /// A peer is connected, and the library has not yet reported what was disclosed.
    Running,
    Ended,
}

impl Runner {
    pub fn new(
        console: Console,
        operation: &str,
        report_output: Option<Output>,
        measures: bool,
    ) -> Arc<Self> {
        let (mut report, measurements) =
            (Report::new(operation), measures.then(Measurements::default));
        report.set_start_time(SystemTime::now());
        let state = State { stage: Stage::Reading, report, report_output, measurements };
        Arc::new(Self { console, state: Mutex::new(Some(state)) })
    }

    /// Runs `body` as the process's only run, and then [finishes](Self::finish), also if a signal
    /// or the deadline ends the process first.
    pub fn supervise(self: &Arc<Self>, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let runner = self.clone();
        signal::set_exit_hook(move |error| runner.finish_after_error(error));
        self.finish(body())
    }

    fn update_state(&self, update: impl FnOnce(&mut State)) {
        lock(&self.state).as_mut().map(update);
    }

    /// Records the files that `input` came from.
    pub fn record_input(&self, input: &Input) {
        let exclusions = input.exclusion.iter().flat_map(|applied| &applied.statistics);
        self.update_state(|state| {
            state.report.inputs = input.list.statistics().iter().map(Into::into).collect();
            state.report.exclusions = exclusions.map(Into::into).collect();
        });
    }

    /// Records a peer that no session has authenticated, such as a server's client.
    pub fn record_peer(&self, identity: PeerIdentity) {
        self.update_state(|state| state.report.peer_identity = Some(identity));
    }

    /// Records that the list is read, and that the wait for a peer begins.
    pub fn start_waiting(&self, item_count: usize) {
        self.update_state(|state| {
            (state.stage, state.report.items) = (Stage::Waiting, Some(item_count))
        });
    }

    /// Records a phase for the report. The console is not told.
    pub fn record_progress(&self, event: ProgressEvent) {
        if let ProgressEvent::Phase(name) = event {
            self.update_state(|state| {
                state.stage = Stage::Running;
                state.measurements.iter_mut().for_each(|figures| figures.start_phase(name));
            });
        }
    }

    pub fn handle_session_event(&self, event: SessionEvent) {
        match event {
            SessionEvent::Connecting => self.console.show_activity("Waiting for the peer"),
            SessionEvent::Waiting(event) => self.console.show_connection_event(event),
            SessionEvent::Negotiated(estimate) => summary::print_estimate(&self.console, &estimate),
            SessionEvent::Progress(event) => {
                self.record_progress(event);
                self.console.show_progress(event);
            }
            SessionEvent::Reconnecting { cause, timeout } => {
                self.console.print_warning(format_args!(
                    "{}; the run continues if the peer reconnects within {} (--wait). \
                     If its process has ended it cannot, so stop with Ctrl-C",
                    cause.format_message(format_flag),
                    humantime::format_duration(timeout)
                ));
            }
            _ => {}
        }
    }

    /// Takes the report of a run that has ended, and prints its figures and warnings.
    pub fn record_outcome(&self, outcome: Result<&RunSummary, &Failure>) -> Result<()> {
        self.console.clear_progress();
        self.update_state(|state| {
            state.stage = Stage::Ended;
            let mut report =
                outcome.map_or_else(|failure| &*failure.report, |run| &run.report).clone();
            report.copy_file_records(&state.report);
            report.peer_identity = report.peer_identity.or(state.report.peer_identity.take());
            state.report = report;
            if let (Some(measurements), Ok(run)) = (&mut state.measurements, outcome) {
                measurements.wire_bytes_sent = run.wire_bytes_sent;
                measurements.start_phase(WRITE_PHASE);
            }
        });
        let run = outcome.map_err(|failure| failure.error.clone())?;
        self.console.print_info(summary::format_run(&run.report));
        for warning in &run.warnings {
            self.console.print_warning(warning.format_message(format_flag));
        }
        Ok(())
    }

    /// Applies `--exclude` and the policy to a two-party result, describes it and writes it.
    pub fn deliver_result(
        &self,
        mut result: CollectedResult,
        mut violation: Option<PolicyViolation>,
        (input, spec): (&Input, &JobSpec),
        output: Option<Output>,
        new_only: bool,
    ) -> Result<()> {
        let (list, spill) = (&input.list, &input.spill);
        let filter = input.create_result_filter(spec.options(), &output);
        filter.filter_result(&mut result, &mut violation)?;
        self.console.print_info(summary::format_result(&result, list, spec.is_covering()));
        let Some(output) = output else { return Ok(()) };
        self.write_result(output, violation, &|output| {
            delivery::write_result(output, &result, list, spill, new_only)
        })?;
        summary::warn_of_covered_domains(&self.console, input, &filter.list_covering_sets(&result))
    }

    /// Writes a result to `output`. With a `violation`, leaves `output` unchanged, saves the result
    /// next to it and fails.
    pub fn write_result(
        &self,
        output: Output,
        violation: Option<PolicyViolation>,
        write: &WriteResult,
    ) -> Result<()> {
        let _span = tracing::info_span!(target: "veilset", "write").entered();
        let output_name = output.name().to_owned();
        let output = if violation.is_some() { output.divert(HELD_SUFFIX) } else { output };
        let written = match output.is_file() {
            true => write_file(output, write),
            false => write_stream(output, write),
        };
        let saved_path = match written {
            Ok(statistics) => {
                summary::print_write_statistics(&self.console, &statistics, &output_name);
                let record = OutputReport::new(&output_name, &statistics);
                self.update_state(|state| state.report.outputs.push(record));
                statistics.created_path
            }
            Err(WriteError::Io { saved_path: path @ Some(_), .. }) if violation.is_some() => path,
            Err(error) => return Err(Error::Write(error)),
        };
        violation.zip(saved_path).map_or(Ok(()), |(violation, saved_path)| {
            let cause = Box::new(veilset::Error::from(violation).into());
            Err(Error::ResultDiverted { cause, output_name, saved_path })
        })
    }

    /// Writes the report and prints what was disclosed. Only the first call has an effect.
    pub fn finish(&self, outcome: Result<()>) -> Result<()> {
        match &outcome {
            Ok(()) => self.write_final_report(None),
            Err(error) => {
                self.finish_after_error(error);
                outcome
            }
        }
    }

    fn finish_after_error(&self, error: &Error) {
        if let Err(report_error) = self.write_final_report(Some(error)) {
            self.console.print_warning(report_error);
        }
    }

    fn write_final_report(&self, error: Option<&Error>) -> Result<()> {
        let Some(mut state) = lock(&self.state).take() else { return Ok(()) };
        self.console.clear_progress();
        state.report.warnings = self.console.list_warnings();
        state.report.error = error.map(Error::to_string);
        state.measurements.iter_mut().for_each(Measurements::finish);
        let State { stage, report, report_output, measurements } = state;
        // The report comes first, because standard error may be a blocked pipe too.
        let written = report_output.map_or(Ok(()), |output| {
            write_report(output, &report, stage == Stage::Running, measurements.as_ref())
        });
        let disclosures = match stage {
            Stage::Reading => return written,
            Stage::Running => summary::format_disclosures(&[UNKNOWN_DISCLOSURE.to_owned()], false),
            Stage::Waiting | Stage::Ended => summary::format_disclosures(
                &report.disclosed,
                report.members.as_ref().is_some_and(|members| members.len() > 2),
            ),
        };
        match error {
            Some(_) => self.console.print_always(disclosures),
            None => self.console.print_info(disclosures),
        }
        written
    }
}

fn write_file(output: Output, write: &WriteResult) -> Result<WriteStatistics, WriteError> {
    let _guard = signal::defer_exit();
    write(output)
}

/// A stream may block for ever. If the command is cancelled meanwhile, this saves the result in a
/// recovery file and ends the process, because the blocked write cannot be interrupted.
fn write_stream(output: Output, write: &WriteResult) -> Result<WriteStatistics, WriteError> {
    let (output_name, recovery) = (output.name().to_owned(), output.create_recovery_output());
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let writer = std::thread::Builder::new()
            .spawn_scoped(scope, move || sender.send(write(output)).ok());
        let cause = match writer {
            Err(error) => error.into(),
            Ok(_) => loop {
                match (receiver.recv_timeout(signal::POLL_INTERVAL), signal::check_cancelled()) {
                    (Ok(written), _) => return written,
                    (Err(RecvTimeoutError::Disconnected), _) => panic!("the writer panicked"),
                    (_, Err(cause)) => break cause,
                    (_, Ok(())) => {}
                }
            },
        };
        let saved_path = recovery.and_then(|output| write_file(output, write).ok()?.created_path);
        signal::exit_process(&match saved_path {
            Some(saved_path) => {
                Error::ResultDiverted { cause: cause.into(), output_name, saved_path }
            }
            None => cause,
        })
    })
}
