//! A group member's Ed25519 key pair.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use zeroize::Zeroizing;

use crate::error::OsError;
use crate::key_material::{KEY_BYTES, KeyFormat, KeyMaterial, KeyParseError, read_key_file};
use crate::text_file::create_private_file;

/// The environment variable that may hold an identity's text.
pub const IDENTITY_VARIABLE: &str = "VEILSET_IDENTITY";

const IDENTITY_PREFIX: &str = "veilset-identity-";
const IDENTITY_FORMAT: KeyFormat =
    KeyFormat { prefix: IDENTITY_PREFIX, checksum_label: "veilset v1 identity checksum" };
const PUBLIC_KEY_FORMAT: KeyFormat =
    KeyFormat { prefix: "veilset-public-", checksum_label: "veilset v1 public key checksum" };

/// The private key with which one member of a group authenticates.
#[derive(Clone)]
pub struct Identity(KeyMaterial);

/// The public key of an [`Identity`], written `veilset-public-1-...`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey(pub(crate) [u8; KEY_BYTES]);

/// Why text is not a valid identity or public key. The messages never quote the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum KeyError {
    #[error("the key does not start with `{expected_prefix}`")]
    WrongPrefix { expected_prefix: &'static str },
    #[error("this is a public key; the private key is in the file that `veilset keygen` wrote")]
    UnexpectedPublicKey,
    #[error(
        "this is a private key, which must not be shared; make a new one with `veilset keygen`, \
         and use the public key that it prints"
    )]
    UnexpectedPrivateKey,
    #[error("the key is in an unknown format: a newer Veilset made it, or its start is mistyped")]
    UnknownVersion,
    #[error("the key is mistyped, truncated or has other text after it; copy it again")]
    Damaged,
}

/// Why an identity could not be generated, saved or loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum IdentityError {
    #[error("cannot generate a key: {cause}")]
    Generate { cause: OsError },
    #[error("{} already exists, and a new key never overwrites a file", path.display())]
    FileExists { path: PathBuf },
    #[error("cannot create {}: {cause}", path.display())]
    CreateFile { path: PathBuf, cause: OsError },
    #[error("cannot read the identity {}: {cause}", path.display())]
    ReadFile { path: PathBuf, cause: OsError },
    #[error("cannot use {} as the identity: {cause}", path.display())]
    InvalidFile { path: PathBuf, cause: KeyError },
    #[error("cannot use {IDENTITY_VARIABLE}: {cause}")]
    InvalidVariable { cause: KeyError },
    #[error("the identity must be a file name; the key's own text goes in {IDENTITY_VARIABLE}")]
    TextAsPath,
}

impl Identity {
    /// Generates an identity with the system's random number generator.
    pub fn generate() -> Result<Self, IdentityError> {
        let key = KeyMaterial::generate();
        key.map(Self).map_err(|error| IdentityError::Generate { cause: error.into() })
    }

    /// Saves the identity in a new file that, on Unix, only its owner can read.
    pub fn create_file(&self, path: impl AsRef<Path>) -> Result<(), IdentityError> {
        let path = path.as_ref();
        create_private_file(path, &self.expose_text()).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => IdentityError::FileExists { path: path.into() },
            _ => IdentityError::CreateFile { path: path.into(), cause: error.into() },
        })
    }

    /// Reads an identity from a file in UTF-8, or in UTF-16 with a byte order mark.
    pub fn read_file(path: impl AsRef<Path>) -> Result<Self, IdentityError> {
        let path = path.as_ref();
        let convert_error = |error: io::Error| {
            // A key that was passed in place of its file name must not be echoed into a log.
            if path.to_string_lossy().contains(&[IDENTITY_PREFIX, "1-"].concat()) {
                IdentityError::TextAsPath
            } else {
                IdentityError::ReadFile { path: path.into(), cause: error.into() }
            }
        };
        let text = read_key_file(path).map_err(convert_error)?;
        text.parse().map_err(|cause| IdentityError::InvalidFile { path: path.into(), cause })
    }

    /// Returns the identity in [`IDENTITY_VARIABLE`], if that is set.
    pub fn from_environment() -> Result<Option<Self>, IdentityError> {
        let Some(text) = std::env::var_os(IDENTITY_VARIABLE) else { return Ok(None) };
        let text = Zeroizing::new(text.into_string().unwrap_or_default());
        text.parse().map(Some).map_err(|cause| IdentityError::InvalidVariable { cause })
    }

    /// The private key as one line of text.
    pub fn expose_text(&self) -> Zeroizing<String> {
        IDENTITY_FORMAT.format_key(&self.0)
    }

    /// The key to list in the group file.
    pub fn public_key(&self) -> PublicKey {
        let key_pair = Ed25519KeyPair::from_seed_unchecked(&*self.derive_signing_seed());
        let key_pair = key_pair.expect("any 32 bytes are a seed");
        PublicKey(key_pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    pub(crate) fn derive_signing_seed(&self) -> Zeroizing<[u8; KEY_BYTES]> {
        self.0.derive_key("veilset v1 identity signing key")
    }
}

fn parse_key(format: &KeyFormat, text: &str) -> Result<KeyMaterial, KeyError> {
    format.parse_key(text).map_err(|error| match error {
        KeyParseError::WrongPrefix if PUBLIC_KEY_FORMAT.parse_key(text).is_ok() => {
            KeyError::UnexpectedPublicKey
        }
        KeyParseError::WrongPrefix if IDENTITY_FORMAT.parse_key(text).is_ok() => {
            KeyError::UnexpectedPrivateKey
        }
        KeyParseError::WrongPrefix => KeyError::WrongPrefix { expected_prefix: format.prefix },
        KeyParseError::UnknownVersion => KeyError::UnknownVersion,
        KeyParseError::Damaged => KeyError::Damaged,
    })
}

impl FromStr for Identity {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        parse_key(&IDENTITY_FORMAT, text).map(Self)
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        parse_key(&PUBLIC_KEY_FORMAT, text).map(|key| Self(*key.as_bytes()))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&PUBLIC_KEY_FORMAT.format_key(&KeyMaterial::from_bytes(&self.0)))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Identity(..)")
    }
}
