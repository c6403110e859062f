//! Digests: hexadecimal or Base64 in files, raw bytes as items.

use base64_simd::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use hex_simd::{AsOut, AsciiCase};

use crate::error::EntryError;
use crate::items::{Items, Width};
use crate::kind::{Kind, MAX_DIGEST_BYTES};

/// The first 16 bytes of the digest of the empty string, for each supported length: MD5, SHA-1,
/// SHA-224, SHA-256, SHA-384 and SHA-512.
const EMPTY_DIGESTS: [(usize, u128); 6] = [
    (16, 0xd41d8cd9_8f00b204_e9800998_ecf8427e),
    (20, 0xda39a3ee_5e6b4b0d_3255bfef_95601890),
    (28, 0xd14a028c_2a3a2bc9_476102bb_288234c4),
    (32, 0xe3b0c442_98fc1c14_9afbf4c8_996fb924),
    (48, 0x38b060a7_51ac9638_4cd9327e_b1b1e36a),
    (64, 0xcf83e135_7eefb8bd_f1542850_d66d8007),
];

/// Shorter Base64 without padding could be an ordinary word.
const MIN_UNPADDED_BASE64_BYTES: usize = 43;

/// Checks the length of a raw digest, and that it is not the digest of an empty key.
#[inline]
pub(crate) fn check_digest(kind: Kind, digest: &[u8]) -> Result<(), EntryError> {
    let found = EMPTY_DIGESTS.iter().find(|&&(len, _)| len == digest.len());
    let &(len, empty_digest) = found.ok_or(EntryError::Malformed { kind })?;
    if matches!(kind.width(), Width::Fixed(width) if width != len) {
        Err(EntryError::OtherKind { kind: Kind::Hash })
    } else if digest.starts_with(&empty_digest.to_be_bytes()) {
        Err(EntryError::EmptyDigest)
    } else {
        Ok(())
    }
}

/// Adds the digest that `entry` spells in hexadecimal, with no prefix.
#[inline]
pub(crate) fn parse_hex_into(
    kind: Kind,
    entry: &[u8],
    items: &mut Items,
) -> Result<(), EntryError> {
    if entry.len() > 2 * MAX_DIGEST_BYTES {
        return Err(EntryError::Malformed { kind });
    }
    let mut buffer = [0; MAX_DIGEST_BYTES];
    let digest =
        hex_simd::decode(entry, buffer[..].as_out()).or(Err(EntryError::Malformed { kind }))?;
    check_digest(kind, digest).map(|()| items.push(digest))
}

pub(crate) fn parse_into(kind: Kind, entry: &str, items: &mut Items) -> Result<(), EntryError> {
    let hex = ["0x", "0X", "\\x"].iter().find_map(|prefix| entry.strip_prefix(prefix));
    match (parse_hex_into(kind, hex.unwrap_or(entry).as_bytes(), items), entry) {
        (Err(EntryError::Malformed { .. }), entry) if let Some(digest) = decode_base64(entry) => {
            check_digest(kind, &digest).map(|()| items.push(&digest))
        }
        (result, _) => result,
    }
}

fn decode_base64(entry: &str) -> Option<Vec<u8>> {
    // Mistyped hexadecimal is valid Base64 too, but two thirds of real Base64 are other characters.
    let other_count = entry.bytes().filter(|byte| !byte.is_ascii_hexdigit()).count();
    let alphabets = match entry.len() {
        len if len > 2 * MAX_DIGEST_BYTES => return None,
        _ if entry.ends_with('=') => [STANDARD, URL_SAFE],
        len @ MIN_UNPADDED_BASE64_BYTES.. if other_count > len / 8 => {
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
        }
        _ => return None,
    };
    alphabets.iter().find_map(|alphabet| alphabet.decode_to_vec(entry).ok())
}

#[inline]
pub(crate) fn render(digest: &[u8], out: &mut Vec<u8>) {
    hex_simd::encode_append(digest, out, AsciiCase::Lower);
}
