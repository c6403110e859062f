//! Connection options and credentials that cannot be used.

use std::path::PathBuf;

use veilset_channel::group::GroupFileError;
use veilset_channel::{IDENTITY_VARIABLE, IdentityError};

use super::message::{OptionFormatter, display_with_field_names};

/// The environment variable that holds the secret's text, if no other credentials are given.
pub const SECRET_VARIABLE: &str = "VEILSET_SECRET";

/// Why a [`ConnectionConfig`](crate::connection::ConnectionConfig) cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation explains its fields")]
pub enum ConnectionError {
    /// Not exactly one address is set.
    AmbiguousAddress,
    /// A proxy is set for a party that listens.
    ProxyWithListen,
    /// The timeout is under one second, in which too few keep-alives would fit.
    TimeoutTooShort,
    /// Only some of the certificate options are set.
    IncompleteCertificate,
    /// Both a secret and certificates are set.
    SecretWithCertificate,
    /// There are no credentials.
    MissingSecret,
    /// A secret's text was passed in place of its file's name.
    SecretAsFileName,
    /// The secret in the file at `path`, or else in the environment, is unusable for `reason`.
    InvalidSecret { path: Option<PathBuf>, reason: String },
    /// The file at `path` cannot be created for `reason`.
    SecretNotCreated { path: PathBuf, reason: String },
    /// The group file is unusable.
    GroupFile(GroupFileError),
    /// The identity is unusable.
    Identity(IdentityError),
    /// A group is set, but no identity.
    MissingIdentity,
    /// `option` needs a group, and none is set.
    MissingGroup { option: &'static str },
    /// A group is set together with a secret or certificates.
    GroupWithPairCredentials,
    /// A group is set for a two-party job.
    GroupWithPairJob,
}

impl ConnectionError {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let [listen, connect, proxy, timeout, secret, cert, key, ca, peer_name] =
            ["listen", "connect", "proxy", "timeout", "secret", "cert", "key", "ca", "peer_name"]
                .map(|name| format_option(name, None));
        let [relay, group] = ["relay", "group"].map(|name| format_option(name, None));
        match self {
            Self::AmbiguousAddress => format!("pass either {listen} or {connect}, or else {relay}"),
            Self::GroupFile(error) => error.to_string(),
            Self::Identity(error) => error.to_string(),
            Self::MissingIdentity => format!(
                "a member of a group needs its private key: make one with `veilset keygen \
                 north.key`, then pass {} or put its text in {IDENTITY_VARIABLE}",
                format_option("identity", Some("north.key"))
            ),
            Self::MissingGroup { option } => {
                format!("{} needs {group}", format_option(option, None))
            }
            Self::GroupWithPairCredentials => {
                format!("{group} replaces {secret} and certificates; pass only one of them")
            }
            Self::GroupWithPairJob => {
                format!("{group} applies only to a group's union or intersection")
            }
            Self::ProxyWithListen => format!("{proxy} is for the side that connects"),
            Self::TimeoutTooShort => format!("{timeout} is at least 1 second"),
            Self::IncompleteCertificate => {
                format!("certificates need {cert}, {key}, {ca} and {peer_name}")
            }
            Self::SecretWithCertificate => {
                format!("pass either {secret} or certificates, not both")
            }
            Self::MissingSecret => format!(
                "the two sides need a shared secret: make one with `veilset secret pair.secret`, \
                 then pass {} or put its text in {SECRET_VARIABLE}",
                format_option("secret", Some("pair.secret"))
            ),
            Self::SecretAsFileName => format!(
                "{secret} takes the name of a file; the secret's own text goes in {SECRET_VARIABLE}"
            ),
            Self::InvalidSecret { path: Some(path), reason } => {
                format!("cannot use {} as the secret: {reason}", path.display())
            }
            Self::InvalidSecret { path: None, reason } => {
                format!("cannot use {SECRET_VARIABLE}: {reason}")
            }
            Self::SecretNotCreated { path, reason } => {
                format!("cannot create {}: {reason}", path.display())
            }
        }
    }
}

display_with_field_names!(ConnectionError);

impl std::error::Error for ConnectionError {}
