//! Messages, warnings and progress, all on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::time::uptime;
use veilset::channel::{self, ConnectionEvent, ProgressEvent, RelayFailure};
use veilset::lists::{Output, escape_for_terminal};

use crate::error::{Error, Result};

/// How many authentication failures are shown, and separately how many other rejected connections.
const MAX_SHOWN_REJECTIONS: u64 = 5;
/// Keeps the memory of a server, and the size of a report, bounded.
const MAX_RECORDED_WARNINGS: usize = 100;
/// Without a terminal, the time between lines about the wait or about shards.
const LINE_INTERVAL: Duration = Duration::from_secs(60);

/// Locks `mutex`. No state of this crate becomes invalid through a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes to standard output.
pub fn print_stdout(text: impl AsRef<[u8]>) -> Result<()> {
    Output::stdout().write_bytes(text.as_ref()).map(drop).map_err(Error::Write)
}

/// Prints `error`, and returns its exit status.
pub fn print_error(error: &Error) -> u8 {
    write_line(format_args!("error: {error}"));
    error.class().exit_status()
}

/// Prints the libraries' spans as they open and close. They hold no item and no key.
pub fn enable_tracing() {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE)
        .with_timer(uptime())
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .try_init()
        .ok();
}

/// One write, so that two processes' lines do not interleave. A write error is ignored.
fn write_line(line: impl Display) {
    std::io::stderr().write_all(escape_for_terminal(&format!("{line}\n")).as_bytes()).ok();
}

pub struct Console {
    is_quiet: bool,
    line_prefix: String,
    /// Only on a terminal.
    progress_bar: Option<ProgressBar>,
    wait_state: Mutex<WaitState>,
    shard_state: Mutex<ShardState>,
    /// The first warnings, for the report.
    warnings: Mutex<Vec<String>>,
}

#[derive(Default)]
struct ShardState {
    /// The progress event that follows the phase `shard` counts shards.
    expects_shard_count: bool,
    /// Such as `shard 3 of 96, `.
    label: String,
    last_line_time: Option<Instant>,
}

#[derive(Default)]
struct WaitState {
    next_line_time: Duration,
    /// Whom the last line named.
    awaited: String,
    has_shown_unmatched_peer: bool,
    authentication_failure_count: u64,
    other_rejection_count: u64,
}

impl Console {
    pub fn new(is_quiet: bool) -> Self {
        // Trace lines would overwrite the progress bar.
        let has_bar =
            !is_quiet && std::io::stderr().is_terminal() && !tracing::dispatcher::has_been_set();
        Self {
            is_quiet,
            line_prefix: String::new(),
            progress_bar: has_bar
                .then(|| ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)),
            wait_state: Mutex::default(),
            shard_state: Mutex::default(),
            warnings: Mutex::default(),
        }
    }

    pub fn list_warnings(&self) -> Vec<String> {
        lock(&self.warnings).clone()
    }

    /// For one of several concurrent runs: no progress bar, and `name` before each line.
    pub fn with_prefix(name: &str, is_quiet: bool) -> Self {
        Self { is_quiet, line_prefix: format!("{name}: "), ..Self::new(true) }
    }

    /// Prints a line that `--quiet` suppresses.
    pub fn print_info(&self, line: impl Display) {
        if !self.is_quiet {
            self.print_always(line);
        }
    }

    pub fn print_warning(&self, line: impl Display) {
        if let mut warnings = lock(&self.warnings)
            && warnings.len() < MAX_RECORDED_WARNINGS
        {
            warnings.push(line.to_string());
        }
        self.print_always(format_args!("warning: {line}"));
    }

    /// Prints a line even under `--quiet`.
    pub fn print_always(&self, line: impl Display) {
        let line = format!("{}{line}", self.line_prefix);
        match &self.progress_bar {
            Some(bar) => bar.suspend(|| write_line(line)),
            None => write_line(line),
        }
    }

    /// On a terminal, shows `activity` until the next one or [`Self::clear_progress`].
    pub fn show_activity(&self, activity: impl Display) {
        if let Some(bar) = &self.progress_bar {
            bar.set_style(create_style("{spinner} {wide_msg}"));
            bar.unset_length();
            bar.set_message(escape_for_terminal(&activity.to_string()).into_owned());
            bar.enable_steady_tick(Duration::from_millis(100));
        }
    }

    pub fn clear_progress(&self) {
        if let Some(bar) = &self.progress_bar {
            bar.finish_and_clear();
        }
    }

    pub fn show_progress(&self, event: ProgressEvent) {
        let mut shards = lock(&self.shard_state);
        let starts_shard = matches!(event, ProgressEvent::Phase("shard"));
        let counts_shards = std::mem::replace(&mut shards.expects_shard_count, starts_shard);
        match (event, &self.progress_bar) {
            (ProgressEvent::Phase("shard"), _) => shards.label.clear(),
            (ProgressEvent::Progress { done, total }, bar) if counts_shards => {
                let label = format!("shard {} of {total}", total.min(done + 1));
                let is_due =
                    shards.last_line_time.is_none_or(|time| time.elapsed() >= LINE_INTERVAL);
                if bar.is_none() && total > 1 && is_due {
                    shards.last_line_time = Some(Instant::now());
                    self.print_info(format_args!("Running {label}"));
                }
                shards.label = label + ", ";
            }
            (ProgressEvent::Phase(name), Some(_)) => {
                self.show_activity(format_args!("Running: {}{name}", shards.label));
            }
            (ProgressEvent::Progress { done, total }, Some(bar)) => {
                if bar.length().is_none() {
                    bar.set_style(create_style("{spinner} {msg} {wide_bar} {percent:>3}%"));
                }
                bar.set_length(total);
                bar.set_position(done);
            }
            _ => {}
        }
    }

    pub fn show_connection_event(&self, event: ConnectionEvent) {
        let mut state = lock(&self.wait_state);
        let (awaited, elapsed, last_failure) = match event {
            ConnectionEvent::Waiting { elapsed, last_failure } => {
                ("the peer".to_owned(), elapsed, last_failure)
            }
            ConnectionEvent::WaitingForMembers { elapsed, awaited_names, last_failure } => {
                (awaited_names.join(", "), elapsed, last_failure)
            }
            ConnectionEvent::GroupFileMismatch { name } => {
                return self.print_warning(format_args!(
                    "member {name} connected with a different group file; still waiting"
                ));
            }
            ConnectionEvent::Rejected { address, reason } => {
                // Counted separately, so that a port scan cannot hide the peer's wrong secret.
                let count = match reason.is_authentication_failure() {
                    true => &mut state.authentication_failure_count,
                    false => &mut state.other_rejection_count,
                };
                *count += 1;
                if *count <= MAX_SHOWN_REJECTIONS {
                    let is_last = *count == MAX_SHOWN_REJECTIONS;
                    self.print_warning(format_args!(
                        "rejected {address} ({reason}); still waiting{}",
                        if is_last { "; no more like it are shown" } else { "" }
                    ));
                }
                return;
            }
            _ => return,
        };
        let duration = humantime::format_duration(Duration::from_secs(elapsed.as_secs()));
        let is_first_unmatched_peer =
            matches!(
                last_failure,
                Some(channel::Error::Relay { failure: RelayFailure::UnmatchedPeer, .. })
            ) && !std::mem::replace(&mut state.has_shown_unmatched_peer, true);
        let cause = last_failure.map(|error| format!(": {error}"));
        let line = format!("Waiting for {awaited} ({duration}){}", cause.unwrap_or_default());
        if self.progress_bar.is_some() {
            self.show_activity(line);
        } else if elapsed >= state.next_line_time
            || awaited != state.awaited
            || is_first_unmatched_peer
        {
            (state.next_line_time, state.awaited) = (elapsed + LINE_INTERVAL, awaited);
            self.print_info(line);
        }
    }
}

fn create_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
