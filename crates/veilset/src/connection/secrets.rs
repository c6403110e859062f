//! Creates and loads the secret that two parties share.

use std::io;
use std::path::{Path, PathBuf};

use veilset_channel::{Secret, SecretError};
use zeroize::Zeroizing;

use crate::error::{ConnectionError, Result, SECRET_VARIABLE};

/// Where the shared secret is.
#[derive(Clone, Debug)]
pub enum SecretSource {
    /// In this file.
    File(PathBuf),
    /// In memory.
    Value(Secret),
}

/// Generates a secret, and saves it in a new file if `path` is given.
pub fn create_secret(path: Option<&Path>) -> Result<Secret> {
    let secret = Secret::generate().map_err(io::Error::other)?;
    if let Some(path) = path {
        secret.create_file(path).map_err(|error| ConnectionError::SecretNotCreated {
            path: path.to_owned(),
            reason: error.to_string(),
        })?;
    }
    Ok(secret)
}

/// Loads the secret from `source` or, without one, from [`SECRET_VARIABLE`].
pub fn load_secret(source: Option<&SecretSource>) -> Result<Secret> {
    Ok(match source {
        Some(SecretSource::Value(secret)) => secret.clone(),
        Some(SecretSource::File(path)) => read_secret_file(path)?,
        None => read_secret_variable()?,
    })
}

fn read_secret_file(path: &Path) -> Result<Secret, ConnectionError> {
    // A secret that was pasted in place of its file's name must not be echoed into a log.
    let is_secret_text =
        || !matches!(path.to_string_lossy().parse(), Err::<Secret, _>(SecretError::NotASecret));
    Secret::read_file(path).map_err(|error| match error {
        SecretError::Io(_) if is_secret_text() => ConnectionError::SecretAsFileName,
        _ => ConnectionError::InvalidSecret {
            path: Some(path.to_owned()),
            reason: error.to_string(),
        },
    })
}

fn read_secret_variable() -> Result<Secret, ConnectionError> {
    let text = std::env::var_os(SECRET_VARIABLE).ok_or(ConnectionError::MissingSecret)?;
    let text = Zeroizing::new(text.into_string().unwrap_or_default());
    text.parse().map_err(|error: SecretError| ConnectionError::InvalidSecret {
        path: None,
        reason: error.to_string(),
    })
}
