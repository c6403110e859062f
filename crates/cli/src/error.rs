//! The command's errors, their exit statuses, and the spelling of options in messages.

use std::io;
use std::path::PathBuf;

use veilset::delivery::FilterError;
use veilset::lists::{ExclusionError, FileError, WriteError};
use veilset::{ErrorClass, channel};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{}", .0.format_message(format_flag))]
    Library(veilset::Error),
    #[error("{}", .0.format_message(format_flag))]
    Read(#[from] FileError),
    #[error("{}", .0.format_message(format_flag))]
    Exclusion(#[from] ExclusionError),
    /// An output was rejected before the run.
    #[error("{}", .0.format_message(format_flag))]
    OpenOutput(WriteError),
    #[error("{}", .0.format_message(format_flag))]
    Write(WriteError),
    #[error(transparent)]
    Usage(#[from] UsageError),
    /// The file or directory that `flag` names cannot be used.
    #[error("cannot use {} for {flag}: {error}", path.display())]
    Path { flag: &'static str, path: PathBuf, error: io::Error },
    #[error("interrupted")]
    Interrupted,
    /// `cause` kept a complete result from being written to the output `output_name`.
    #[error("{cause}; the result is saved in {} instead of {output_name}", saved_path.display())]
    ResultDiverted { cause: Box<Error>, output_name: String, saved_path: PathBuf },
    /// `class` is that of the first failure.
    #[error("{} failed: {}", format_count(client_names.len(), "run"), client_names.join(", "))]
    RunsFailed { client_names: Vec<String>, class: ErrorClass },
    #[error("the client did not state its settings within --timeout {}", humantime::format_duration(*.0))]
    NegotiationTimeout(std::time::Duration),
    #[error("the benchmark failed: {0}")]
    Benchmark(String),
}

/// Flags or files that the command cannot work with.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UsageError {
    #[error("{flag} does not apply: {reason}")]
    InapplicableFlag { flag: &'static str, reason: &'static str },
    #[error("{file} cannot be both {first_use} and {second_use}")]
    ConflictingUses { file: String, first_use: &'static str, second_use: &'static str },
    #[error("{} would stop a run, unless it has --skip-invalid", format_count(*.0, "bad line"))]
    BadLines(u64),
    #[error("every secret in {} is spent; make new ones", .0.display())]
    AllSecretsSpent(PathBuf),
    #[error("bench runs only as a command, because it starts copies of itself")]
    BenchNotACommand,
    /// The message with which a process of the benchmark rejected its flags.
    #[error("{0}")]
    BenchFlags(String),
}

impl Error {
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Library(error) => error.class(),
            Self::Read(FileError::Read { error, .. })
            | Self::OpenOutput(WriteError::Io { error, .. })
            | Self::Path { error, .. }
                if is_resource_failure(error) =>
            {
                ErrorClass::Local
            }
            Self::Read(FileError::Spill { .. })
            | Self::Exclusion(ExclusionError::Spill { .. })
            | Self::OpenOutput(WriteError::StdoutClosed)
            | Self::Write(_)
            | Self::Benchmark(_) => ErrorClass::Local,
            Self::Read(_)
            | Self::Exclusion(_)
            | Self::OpenOutput(_)
            | Self::Usage(_)
            | Self::Path { .. } => ErrorClass::Input,
            Self::Interrupted => ErrorClass::Cancelled,
            Self::NegotiationTimeout(_) => ErrorClass::Network,
            Self::ResultDiverted { cause, .. } => cause.class(),
            Self::RunsFailed { class, .. } => *class,
        }
    }
}

impl From<veilset::Error> for Error {
    fn from(error: veilset::Error) -> Self {
        match error {
            // Only a signal cancels a command.
            veilset::Error::Channel(channel::Error::Cancelled) => Self::Interrupted,
            error => Self::Library(error),
        }
    }
}

impl From<FilterError> for Error {
    fn from(error: FilterError) -> Self {
        match error {
            FilterError::Exclusion(error) => error.into(),
            FilterError::Library(error) => error.into(),
        }
    }
}

impl From<channel::Error> for Error {
    fn from(error: channel::Error) -> Self {
        veilset::Error::from(error).into()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        veilset::Error::from(error).into()
    }
}

/// Whether the machine is at fault, so that the same command could succeed later.
fn is_resource_failure(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
    /// `ENFILE` and `EMFILE`, which have these numbers on every Unix and no `ErrorKind`.
    const TOO_MANY_OPEN_FILES: [i32; 2] = [23, 24];
    matches!(error.kind(), OutOfMemory | QuotaExceeded | StorageFull)
        || cfg!(unix)
            && error.raw_os_error().is_some_and(|code| TOO_MANY_OPEN_FILES.contains(&code))
}

/// Spells a library option as a flag: `pad_to` and `5` give `--pad-to 5`.
pub fn format_flag(name: &str, value: Option<&str>) -> String {
    let flag = format!("--{}", name.replace('_', "-"));
    value.map_or_else(|| flag.clone(), |value| format!("{flag} {value}"))
}

/// Such as `1 item` or `1,024 items`.
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
