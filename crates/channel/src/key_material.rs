//! The 32 bytes behind a secret, an identity or a public key, and their text form.
//!
//! The text is a prefix, the format version, a hyphen, 64 hex digits of key and 8 of checksum.

use std::io;
use std::path::Path;

use aws_lc_rs::hmac;
use zeroize::Zeroizing;

use crate::system::fill_random;
use crate::text_file::read_text_file;

const VERSION: &str = "1";
pub(crate) const KEY_BYTES: usize = 32;
const CHECKSUM_BYTES: usize = 4;
const ENCODED_BYTES: usize = KEY_BYTES + CHECKSUM_BYTES;
/// A larger file is not read, in case the path names a list.
const MAX_FILE_BYTES: usize = 4096;

/// What distinguishes the text of one type of key from that of the others.
pub(crate) struct KeyFormat {
    pub prefix: &'static str,
    pub checksum_label: &'static str,
}

pub(crate) enum KeyParseError {
    WrongPrefix,
    UnknownVersion,
    Damaged,
}

#[derive(Clone)]
pub(crate) struct KeyMaterial(Box<Zeroizing<[u8; KEY_BYTES]>>);

impl KeyMaterial {
    pub fn generate() -> io::Result<Self> {
        let mut key = Self(Box::default());
        fill_random(key.0.as_mut_slice())?;
        Ok(key)
    }

    pub fn from_bytes(bytes: &[u8; KEY_BYTES]) -> Self {
        let mut key = Self(Box::default());
        key.0.copy_from_slice(bytes);
        key
    }

    pub fn as_bytes(&self) -> &[u8; KEY_BYTES] {
        &self.0
    }

    /// Derives the key for the purpose that `label` names: HMAC-SHA256 of `label` under this key.
    pub fn derive_key(&self, label: &str) -> Zeroizing<[u8; KEY_BYTES]> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.as_bytes());
        let mut derived_key = Zeroizing::new([0; KEY_BYTES]);
        derived_key.copy_from_slice(hmac::sign(&key, label.as_bytes()).as_ref());
        derived_key
    }
}

impl KeyFormat {
    pub fn format_key(&self, key: &KeyMaterial) -> Zeroizing<String> {
        let bytes = Zeroizing::new([&key.as_bytes()[..], &self.compute_checksum(key)].concat());
        let mut digits = Zeroizing::new([0; 2 * ENCODED_BYTES]);
        let digits = base16ct::lower::encode_str(&bytes, &mut *digits);
        Zeroizing::new([self.prefix, VERSION, "-", digits.expect("two digits per byte")].concat())
    }

    pub fn parse_key(&self, text: &str) -> Result<KeyMaterial, KeyParseError> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let text = text.strip_prefix(self.prefix).ok_or(KeyParseError::WrongPrefix)?;
        let (version, digits) = text.split_once('-').ok_or(KeyParseError::Damaged)?;
        if version != VERSION {
            return Err(KeyParseError::UnknownVersion);
        }
        let mut bytes = Zeroizing::new([0; ENCODED_BYTES]);
        let decoded = base16ct::mixed::decode(digits, &mut *bytes).ok();
        let (key, checksum) =
            decoded.and_then(<[u8]>::split_first_chunk).ok_or(KeyParseError::Damaged)?;
        let key = KeyMaterial::from_bytes(key);
        if self.compute_checksum(&key) == checksum { Ok(key) } else { Err(KeyParseError::Damaged) }
    }

    fn compute_checksum(&self, key: &KeyMaterial) -> [u8; CHECKSUM_BYTES] {
        let derived_key = key.derive_key(self.checksum_label);
        std::array::from_fn(|index| derived_key[index])
    }
}

/// Reads the text of a key file. A file that is too large to be one reads as empty.
pub(crate) fn read_key_file(path: &Path) -> io::Result<Zeroizing<String>> {
    Ok(read_text_file(path, MAX_FILE_BYTES)?.unwrap_or_default())
}
