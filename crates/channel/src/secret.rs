//! The secret that two parties share.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::str::FromStr;

use zeroize::Zeroizing;

use crate::key_material::{KEY_BYTES, KeyFormat, KeyMaterial, KeyParseError, read_key_file};
use crate::text_file::create_private_file;

const FORMAT: KeyFormat =
    KeyFormat { prefix: "veilset-secret-", checksum_label: "veilset v1 secret checksum" };

/// 256 random bits with which two peers authenticate each other.
#[derive(Clone)]
pub struct Secret(KeyMaterial);

/// Why a secret could not be generated, saved or read.
///
/// The messages never quote the text, and the caller names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    /// The text does not have the prefix of a secret.
    #[error("this is not a Veilset secret, which is one line that starts with `{}`", FORMAT.prefix)]
    NotASecret,
    /// The text is a secret in a format that this version does not support.
    #[error(
        "this secret is in an unknown format: a newer Veilset made it, or its start is mistyped"
    )]
    UnknownVersion,
    /// The text is a secret with characters missing, added or changed.
    #[error("this secret is mistyped, truncated or has other text after it; copy it again")]
    Damaged,
    /// The file to create exists.
    #[error("the file already exists, and a secret never overwrites one")]
    Exists,
    /// The operating system reported an error.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Secret {
    /// Generates a secret with the system's random number generator.
    pub fn generate() -> Result<Self, SecretError> {
        Ok(Self(KeyMaterial::generate()?))
    }

    /// Saves the secret in a new file that, on Unix, only its owner can read.
    pub fn create_file(&self, path: impl AsRef<Path>) -> Result<(), SecretError> {
        create_private_file(path.as_ref(), &self.expose_text()).map_err(|error| {
            if error.kind() == ErrorKind::AlreadyExists {
                SecretError::Exists
            } else {
                error.into()
            }
        })
    }

    /// Reads a secret from a file in UTF-8, or in UTF-16 with a byte order mark.
    pub fn read_file(path: impl AsRef<Path>) -> Result<Self, SecretError> {
        read_key_file(path.as_ref())?.parse()
    }

    /// The secret as the line of text to give to the peer.
    pub fn expose_text(&self) -> Zeroizing<String> {
        FORMAT.format_key(&self.0)
    }

    /// 32 hex digits that identify this secret, and help neither to recover nor to prove it.
    pub fn fingerprint(&self) -> String {
        base16ct::lower::encode_string(&self.derive_key("veilset v1 secret fingerprint")[..16])
    }

    pub(crate) fn derive_key(&self, label: &str) -> Zeroizing<[u8; KEY_BYTES]> {
        self.0.derive_key(label)
    }
}

impl FromStr for Secret {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        FORMAT.parse_key(text).map(Self).map_err(|error| match error {
            KeyParseError::WrongPrefix => SecretError::NotASecret,
            KeyParseError::UnknownVersion => SecretError::UnknownVersion,
            KeyParseError::Damaged => SecretError::Damaged,
        })
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}
