//! The detailed causes inside an [`Error`](super::Error).

use std::io::{self, ErrorKind};

/// An operating system error that can be cloned and compared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct OsError {
    /// The kind of the original error.
    pub kind: ErrorKind,
    /// The text of the original error.
    pub message: String,
}

/// Why one side did not accept the other's credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum AuthenticationError {
    #[error("the two sides hold different secrets")]
    SecretMismatch,
    #[error("the peer did not prove its key in the group file")]
    KeyMismatch,
    #[error("the peer is not a member, or its group file lists other keys")]
    GroupMismatch,
    #[error("one side uses a secret and the other certificates, or is not Veilset")]
    MethodMismatch,
    #[error("the peer's certificate is not acceptable: {reason}")]
    PeerCertificateInvalid { reason: String },
    #[error("the peer rejected our certificate (TLS alert {alert})")]
    OwnCertificateRejected { alert: String },
}

/// Why an HTTP proxy did not open a tunnel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum ProxyFailure {
    #[error("did not respond: {cause}")]
    NoResponse { cause: OsError },
    #[error("did not send a valid HTTP response")]
    InvalidResponse,
    #[error("requires a login (status 407); write it as http://user:password@host:port")]
    LoginRequired,
    #[error("rejected the login (status 407); only Basic authentication is supported")]
    LoginRejected,
    #[error("cannot reach {target} (status {status})")]
    Unavailable { target: String, status: u16 },
    #[error("rejected the tunnel to {target} (status {status})")]
    Rejected { target: String, status: u16 },
}

/// Why a connection to a relay failed or has no run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents it")]
pub enum RelayFailure {
    #[error("has no waiting peer with the same secret or a matching certificate")]
    NoMatchingPeer,
    #[error(
        "reports a party with a different secret or certificate; if that is the peer, the two \
         sides' credentials do not match"
    )]
    UnmatchedPeer,
    #[error("closed the connection")]
    Disconnected,
    #[error("sent no data within the timeout")]
    TimedOut,
    #[error("received no data from the client within the timeout")]
    ClientTimedOut,
    #[error("did not respond as a Veilset relay")]
    InvalidResponse,
    #[error("does not support the client's version of the relay protocol")]
    UnsupportedVersion,
    #[error("received an invalid request")]
    InvalidRequest,
    #[error("serves only the groups in its own group files, and the client's keys differ")]
    NotAllowed,
    #[error(
        "received a newer connection with the same identity and topic; concurrent runs of \
         a group need different topics"
    )]
    Replaced,
    #[error("is at its connection limit")]
    AtCapacity,
}

/// What the member that ended a group's run did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::FromRepr)]
#[non_exhaustive]
#[repr(u8)]
#[expect(missing_docs, reason = "each variant's message documents it")]
pub enum MemberFault {
    #[error("stopped with an error of its own")]
    Stopped = 1,
    #[error("disconnected before the run finished")]
    Disconnected = 2,
    #[error("sent no data within the timeout")]
    TimedOut = 3,
    #[error("did not authenticate with its key in the group file")]
    AuthenticationFailed = 4,
    #[error("uses different settings")]
    SettingsMismatch = 5,
    #[error("broke the protocol")]
    ProtocolViolation = 6,
}

impl From<io::Error> for OsError {
    fn from(error: io::Error) -> Self {
        Self { kind: error.kind(), message: error.to_string() }
    }
}
