//! The errors of a channel, of connection setup, and of this crate's settings.

mod cause;
mod config;

use std::io::{self, ErrorKind};
use std::time::Duration;

pub use cause::{AuthenticationError, MemberFault, OsError, ProxyFailure, RelayFailure};
pub use config::{ConfigError, OptionFormatter, PemProblem};

/// The result of a channel operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who or what is responsible for an [`Error`]. Frontends derive the exit status from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCategory {
    /// This machine lacks a resource, such as file descriptors, threads or memory.
    Local,
    /// A local setting is invalid.
    Input,
    /// The connection failed or timed out, or the other end did not authenticate.
    Network,
    /// An authenticated peer violated the protocol or uses incompatible settings.
    Peer,
    /// This side cancelled the run.
    Cancelled,
}

/// Why connection setup, a channel, or a protocol running over it failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot {operation}: {cause}")]
    Resource { operation: &'static str, cause: OsError },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: OsError },
    #[error("cannot resolve {address}: {cause}")]
    Resolve { address: String, cause: OsError },
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: OsError },
    #[error("the proxy {proxy_address} {failure}")]
    Proxy { proxy_address: String, failure: ProxyFailure },
    #[error("the relay {address} {failure}")]
    Relay { address: String, failure: RelayFailure },
    #[error("no peer at {address} within {wait_timeout:?}{}", format_cause(last_failure))]
    WaitTimeout { address: String, wait_timeout: Duration, last_failure: Option<Box<Error>> },
    #[error("the peer did not finish the handshake within the timeout")]
    HandshakeTimeout,
    #[error("the connection was closed before the handshake finished")]
    HandshakeInterrupted,
    #[error("the other end is not Veilset, or not this version of it")]
    UnknownProtocol,
    #[error("authentication failed: {0}")]
    Authentication(#[from] AuthenticationError),
    #[error("the connection failed: {cause}")]
    ConnectionFailed { cause: OsError },
    #[error("the link went silent: no data arrived from the peer within the timeout")]
    IdleTimeout,
    #[error("the peer closed the connection before the run finished")]
    Closed,
    #[error("cancelled")]
    Cancelled,
    #[error("the run exceeded its deadline of {deadline:?}")]
    DeadlineExceeded { deadline: Duration },
    #[error("the peer broke the protocol: invalid frame of kind {kind} and {payload_bytes} bytes")]
    InvalidFrame { kind: u8, payload_bytes: usize },
    /// `is_complete` is false if the message was rejected before its last frame.
    #[error(
        "the peer broke the protocol: expected a message of {}{max_bytes} bytes, but got {}{received_bytes}",
        if min_bytes == max_bytes { "" } else { "at most " },
        if *is_complete { "" } else { "at least " }
    )]
    UnexpectedLength {
        min_bytes: usize,
        max_bytes: usize,
        received_bytes: usize,
        is_complete: bool,
    },
    #[error("the peer broke the protocol: it exceeded its flow-control window")]
    WindowExceeded,
    /// A violation that a layer above the channel detected.
    #[error("the peer broke the protocol: {description}")]
    ProtocolViolation { description: String },
    /// `mismatched_names` are those of `names` that did connect, but listed other keys.
    /// `required_count` is the largest `min_members` among the members that were present.
    /// `was_alone` is true if the relay was reachable and reported no other member.
    #[error(
        "{} did not join within {wait_timeout:?}{}{}{}",
        format_members(names),
        format_cause(last_failure),
        required_count.map(|count| format!("; the run needs {count} members")).unwrap_or_default(),
        format_mismatch(mismatched_names, *was_alone)
    )]
    MembersAbsent {
        names: Vec<String>,
        mismatched_names: Vec<String>,
        was_alone: bool,
        required_count: Option<usize>,
        wait_timeout: Duration,
        last_failure: Option<Box<Error>>,
    },
    #[error(
        "the names in the group file, or the members present, differ from those of {}",
        format_members(names)
    )]
    RosterMismatch { names: Vec<String> },
    /// The channel to one member of a group failed.
    #[error("member {name}: {cause}")]
    Member { name: String, cause: Box<Error> },
    /// Another member of a group, `reporter`, ended the run because of `member`.
    #[error("member {member} {fault}{}", format_reporter(reporter, member))]
    Aborted { reporter: String, member: String, fault: MemberFault },
}

impl Error {
    /// The message, with option names as `format_option` spells them.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        match self {
            Self::Config(error) => error.format_message(format_option),
            _ => self.to_string(),
        }
    }

    /// Who or what is responsible for this error.
    pub fn category(&self) -> ErrorCategory {
        match self {
            Self::Resource { .. } => ErrorCategory::Local,
            Self::Config(_) => ErrorCategory::Input,
            Self::Cancelled => ErrorCategory::Cancelled,
            Self::InvalidFrame { .. }
            | Self::UnexpectedLength { .. }
            | Self::ProtocolViolation { .. }
            | Self::WindowExceeded
            | Self::RosterMismatch { .. }
            | Self::Aborted {
                fault: MemberFault::SettingsMismatch | MemberFault::ProtocolViolation,
                ..
            } => ErrorCategory::Peer,
            Self::MembersAbsent { mismatched_names, .. } if !mismatched_names.is_empty() => {
                ErrorCategory::Peer
            }
            Self::Member { cause, .. } => cause.category(),
            _ => ErrorCategory::Network,
        }
    }

    /// Whether an established connection was lost, so that reconnecting may help.
    pub fn is_connection_lost(&self) -> bool {
        matches!(
            self,
            Self::Closed
                | Self::IdleTimeout
                | Self::ConnectionFailed { .. }
                | Self::Relay { failure: RelayFailure::Disconnected | RelayFailure::TimedOut, .. }
        )
    }

    /// Whether the other end is a Veilset peer with different credentials.
    pub fn is_authentication_failure(&self) -> bool {
        matches!(self, Self::Authentication(_))
    }

    /// Attributes an error of the channel to the member `name`, unless it has another origin.
    pub(crate) fn attribute_to_member(self, name: &str) -> Self {
        let cause = match self {
            Self::Aborted { .. }
            | Self::Member { .. }
            | Self::Relay { .. }
            | Self::Resource { .. } => return self,
            Self::Authentication(_) => AuthenticationError::KeyMismatch.into(),
            cause => cause,
        };
        Self::Member { name: name.into(), cause: Box::new(cause) }
    }

    /// The name and the fault of the member that this error attributes a failure to.
    pub(crate) fn find_member_fault(&self) -> Option<(&str, MemberFault)> {
        match self {
            Self::Aborted { member, fault, .. } => Some((member, *fault)),
            Self::Member { name, cause } => {
                let fault = match **cause {
                    Self::IdleTimeout | Self::HandshakeTimeout => MemberFault::TimedOut,
                    Self::Authentication(_) => MemberFault::AuthenticationFailed,
                    _ if cause.category() == ErrorCategory::Peer => MemberFault::ProtocolViolation,
                    _ => MemberFault::Disconnected,
                };
                Some((name, fault))
            }
            _ => None,
        }
    }

    /// For `map_err`: the failure of a local `operation`, such as "start a thread".
    pub(crate) fn from_resource(operation: &'static str) -> impl Fn(io::Error) -> Self + Copy {
        move |error| Self::Resource { operation, cause: error.into() }
    }

    /// Classifies a socket error: resource exhaustion is local, and `convert` handles the rest.
    pub(crate) fn from_socket(error: io::Error, convert: impl FnOnce(OsError) -> Self) -> Self {
        if is_resource_exhaustion(&error) {
            Self::from_resource("use a socket")(error)
        } else {
            convert(error.into())
        }
    }

    /// Classifies the failure of a read or write on an open connection.
    pub(crate) fn from_stream(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe => Self::Closed,
            ErrorKind::TimedOut | ErrorKind::WouldBlock => Self::IdleTimeout,
            _ => Self::from_socket(error, |cause| Self::ConnectionFailed { cause }),
        }
    }
}

/// Whether the process or the system has run out of file descriptors or memory.
pub(crate) fn is_resource_exhaustion(error: &io::Error) -> bool {
    #[cfg(unix)]
    if let Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS) = error.raw_os_error() {
        return true;
    }
    error.kind() == ErrorKind::OutOfMemory
}

fn format_cause(cause: &Option<Box<Error>>) -> String {
    cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
}

fn format_reporter(reporter: &str, member: &str) -> String {
    if reporter == member { String::new() } else { format!(", as member {reporter} reported") }
}

fn format_members(names: &[String]) -> String {
    format!("member{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}

fn format_mismatch(names: &[String], was_alone: bool) -> String {
    match names {
        // The relay reports a mismatch only between members that list each other's keys.
        [] if was_alone => {
            "; any member that did connect has a different group file or topic".into()
        }
        [] => String::new(),
        _ => format!("; {} connected with a different group file", format_members(names)),
    }
}
