//! Why a job was rejected or a run stopped.

mod connection;
mod group;
mod job;
pub(crate) mod message;
mod peer;
mod policy;

use std::io;
use std::path::PathBuf;

use veilset_channel::ErrorCategory;

pub use self::connection::{ConnectionError, SECRET_VARIABLE};
pub use self::group::{GroupError, Inconsistency};
pub use self::job::JobError;
use self::message::display_with_field_names;
pub use self::message::{MemoryShortage, OptionFormatter, ShardingObstacle};
pub use self::peer::{Mismatch, PeerViolation, Rejection, Setting};
pub use self::policy::{PolicySetting, PolicyViolation};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job was rejected or a run stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation explains its fields")]
pub enum Error {
    /// This party's options or list cannot be used.
    Job(JobError),
    /// The connection options or the secret cannot be used.
    Connection(ConnectionError),
    /// The connection failed, timed out or was cancelled, or a message had the wrong form.
    Channel(veilset_channel::Error),
    /// A building block failed for a reason other than its channel.
    Block(veilset_blocks::Error),
    /// The two parties' jobs cannot run against each other.
    Mismatch(Mismatch),
    /// The peer sent something that the protocol does not allow.
    PeerViolation(PeerViolation),
    /// A group's job was rejected, or its run stopped for a reason other than a channel.
    Group(GroupError),
    /// A server rejected this client.
    Rejected(Rejection),
    /// A policy stopped the result.
    Policy(PolicyViolation),
    /// The peer closed its connection between two shards, as a Ray cluster does after each.
    ClosedBetweenShards,
    /// The peer that reconnected is not in the same run as this party.
    RunLost,
    /// The connection was lost through `cause`, and reconnecting failed through `error`.
    ReconnectFailed { cause: Box<Error>, error: Box<Error> },
    /// Lost connections or workers made `attempt_count` exceed `max_attempts`.
    AttemptLimitExceeded { attempt_count: usize, max_attempts: usize },
    /// A shard's stored checkpoint is damaged, or is not from the reconciled attempt.
    InvalidCheckpoint,
    /// The spill `directory` has `available_bytes`, and the run needs `required_bytes`.
    InsufficientDiskSpace { directory: PathBuf, required_bytes: u64, available_bytes: u64 },
    /// A file, a thread or a [`ResultSink`](crate::ResultSink) failed.
    Io { kind: io::ErrorKind, message: String },
}

/// The category of an error, which determines the exit status and the Python exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// This machine failed, or an event of probability under 2^-40 occurred.
    Local,
    /// This party's options or list cannot be used.
    Input,
    /// The connection failed, or the other end is not the peer.
    Network,
    /// The peer disagrees on a setting, or violated the protocol.
    Peer,
    /// A policy stopped the result.
    Policy,
    /// This party cancelled the run.
    Cancelled,
}

impl ErrorClass {
    /// The command line's exit status.
    pub const fn exit_status(self) -> u8 {
        match self {
            Self::Local => 1,
            Self::Input => 2,
            Self::Network => 3,
            Self::Peer => 4,
            Self::Policy => 5,
            Self::Cancelled => 130,
        }
    }
}

impl Error {
    /// The category of this error.
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Channel(error) => classify_channel_error(error),
            Self::Group(error) => classify_group_error(error),
            Self::ReconnectFailed { error, .. } => error.class(),
            Self::Job(_) | Self::Connection(_) => ErrorClass::Input,
            Self::Block(veilset_blocks::Error::InvalidMessage(_)) => ErrorClass::Peer,
            Self::Mismatch(_) | Self::PeerViolation(_) | Self::Rejected(Rejection::Memory) => {
                ErrorClass::Peer
            }
            Self::Rejected(_)
            | Self::ClosedBetweenShards
            | Self::RunLost
            | Self::AttemptLimitExceeded { .. } => ErrorClass::Network,
            Self::Policy(_) => ErrorClass::Policy,
            Self::Block(_)
            | Self::InvalidCheckpoint
            | Self::InsufficientDiskSpace { .. }
            | Self::Io { .. } => ErrorClass::Local,
        }
    }

    /// The command line's exit status for this error.
    pub fn exit_status(&self) -> u8 {
        self.class().exit_status()
    }

    /// Whether a sharded run can continue on a new connection after this error.
    pub fn is_connection_loss(&self) -> bool {
        matches!(self, Self::Channel(error) if error.is_connection_lost())
    }

    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        match self {
            Self::Job(error) => error.format_message(format_option),
            Self::Channel(error) => error.format_message(format_option),
            Self::Connection(error) => error.format_message(format_option),
            Self::Block(error) => error.to_string(),
            Self::Group(error) => error.format_message(format_option),
            Self::Mismatch(mismatch) => mismatch.format_message(format_option),
            Self::PeerViolation(violation) => {
                format!("the peer violated the protocol: {violation}")
            }
            Self::Rejected(rejection) => format!("the server rejected the connection: {rejection}"),
            Self::Policy(violation) => violation.format_message(format_option),
            Self::ClosedBetweenShards => "the peer closed the connection between shards".to_owned(),
            Self::RunLost => "one side was restarted during a sharded run, whose keys were in its \
                              memory only; start both sides again"
                .to_owned(),
            Self::ReconnectFailed { cause, error } => format!(
                "{}; then {}",
                cause.format_message(format_option),
                error.format_message(format_option)
            ),
            Self::AttemptLimitExceeded { attempt_count, max_attempts } => format!(
                "the connection was lost too often: shard attempt count {attempt_count} exceeds \
                 the limit of {max_attempts}"
            ),
            Self::InvalidCheckpoint => {
                "a finished shard's checkpoint is lost or damaged".to_owned()
            }
            Self::InsufficientDiskSpace { directory, required_bytes, available_bytes } => format!(
                "the run needs about {} MiB of spill files, and {} has {} MiB free; pass another \
                 {}, or agree on a lower {}",
                required_bytes >> 20,
                directory.display(),
                available_bytes >> 20,
                format_option("spill_dir", None),
                format_option("pad_to", None)
            ),
            Self::Io { message, .. } => message.clone(),
        }
    }
}

fn classify_channel_error(error: &veilset_channel::Error) -> ErrorClass {
    match error.category() {
        ErrorCategory::Local => ErrorClass::Local,
        ErrorCategory::Input => ErrorClass::Input,
        ErrorCategory::Network => ErrorClass::Network,
        ErrorCategory::Peer => ErrorClass::Peer,
        ErrorCategory::Cancelled => ErrorClass::Cancelled,
    }
}

fn classify_group_error(error: &GroupError) -> ErrorClass {
    match error {
        GroupError::UnsupportedOperation { .. }
        | GroupError::OptionNotApplicable { .. }
        | GroupError::GroupRequired { .. }
        | GroupError::ConflictingOption { .. }
        | GroupError::ResultNotMutual
        | GroupError::CoveringIntersection
        | GroupError::PreviousSchema
        | GroupError::MemberCount { .. } => ErrorClass::Input,
        GroupError::AbsentMembers { .. } => ErrorClass::Network,
        GroupError::SettingMismatch { .. }
        | GroupError::RosterMismatch { .. }
        | GroupError::InvalidMessage { .. }
        | GroupError::Equivocation { .. }
        | GroupError::Inconsistent { .. }
        | GroupError::TooManyItems { .. }
        | GroupError::MemoryExceeded { .. } => ErrorClass::Peer,
    }
}

display_with_field_names!(Error);

impl std::error::Error for Error {}

macro_rules! convert_into_variants {
    ($($source:ty => $variant:ident),+) => {$(
        impl From<$source> for Error {
            fn from(source: $source) -> Self {
                Self::$variant(source)
            }
        }
    )+};
}

convert_into_variants!(
    JobError => Job,
    ConnectionError => Connection,
    veilset_channel::Error => Channel,
    GroupError => Group,
    Mismatch => Mismatch,
    PeerViolation => PeerViolation,
    Rejection => Rejected,
    PolicyViolation => Policy
);

impl From<veilset_blocks::Error> for Error {
    fn from(error: veilset_blocks::Error) -> Self {
        match error {
            veilset_blocks::Error::Channel(error) => Self::Channel(error),
            error => Self::Block(error),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io { kind: error.kind(), message: error.to_string() }
    }
}
