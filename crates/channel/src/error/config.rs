//! Invalid settings and credentials files.

use std::path::PathBuf;
use std::time::Duration;

use super::cause::OsError;

/// Formats the snake_case keyword of an option, and optionally a value, as a frontend spells it.
pub type OptionFormatter = fn(name: &str, value: Option<&str>) -> String;

/// An invalid setting or credentials file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum ConfigError {
    #[error("{text:?} is not an address like host:7000, 192.0.2.1:7000 or [::1]:7000")]
    InvalidAddress { text: String },
    #[error("{text:?} is not a bandwidth like 500kbit, 100mbit or 2.5gbit")]
    InvalidBandwidth { text: String },
    #[error("{text:?} is not a round trip like 80ms, of at most {max_round_trip:?}")]
    InvalidRoundTrip { text: String, max_round_trip: Duration },
    /// The text is omitted because it may contain a password.
    #[error(
        "{} is not a proxy like http://host:3128 or http://user:password@host:3128",
        variable.unwrap_or("the value")
    )]
    InvalidProxy { variable: Option<&'static str> },
    #[error("{text:?} is neither a host name nor an IP address")]
    InvalidPeerName { text: String },
    #[error("cannot use {path:?} as {expected}: {problem}")]
    InvalidPemFile { path: PathBuf, expected: &'static str, problem: PemProblem },
    #[error(
        "through a relay, the chain and the trusted certificates are limited to {max_count} \
         certificates each and {max_bytes} bytes together"
    )]
    TooManyCertificates { max_count: usize, max_bytes: usize },
    #[error("the group file has no member with this identity's public key, {public_key}")]
    NotAMember { public_key: String },
    #[error("{}", self.format_message(format_keyword))]
    InvalidMinMembers { min_members: usize, member_count: usize },
}

/// What is wrong with a certificate or key file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum PemProblem {
    #[error("{cause}")]
    Unreadable { cause: OsError },
    #[error("it is larger than {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("it contains none")]
    SectionMissing,
    #[error(
        "it is binary, probably DER; convert it with `openssl {command} -inform DER -in FILE -out FILE.pem`"
    )]
    DerEncoded { command: &'static str },
    #[error("the key is encrypted; decrypt it with `openssl pkey -in FILE -out PLAIN.key`")]
    EncryptedKey,
    #[error(
        "it is an X.509 version 1 certificate, which has no subject alternative name; \
         issue it again with a subjectAltName extension"
    )]
    Version1Certificate,
    #[error("it is not the key of the certificate {certificate_path:?}")]
    KeyMismatch { certificate_path: PathBuf },
    #[error("{reason}")]
    Malformed { reason: String },
}

impl ConfigError {
    /// The message, with option names as `format_option` spells them.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        match self {
            Self::InvalidMinMembers { min_members, member_count } => format!(
                "{} is out of range: it must be from 2 to {member_count}, the size of the group",
                format_option("min_members", Some(&min_members.to_string()))
            ),
            _ => self.to_string(),
        }
    }
}

fn format_keyword(name: &str, value: Option<&str>) -> String {
    value.map_or(name.into(), |value| format!("{name} = {value}"))
}
