//! Domain names: UTS 46 to lower-case ASCII, without the final dot.

use idna::AsciiDenyList;

use super::address;
use super::spelling::{refang, strip_port};
use crate::error::EntryError;
use crate::kind::{Kind, MAX_DOMAIN_BYTES as MAX_BYTES};

const MAX_LABEL_BYTES: usize = 63;
/// Punycode takes quadratic time, so spellings that cannot shrink to a name stop before it.
const MAX_SPELLING_BYTES: usize = 8 * MAX_BYTES;

const DOT: u8 = 1;
const FORBIDDEN: u8 = 2;

/// Marks the dot, and the bytes that no canonical name holds.
static CLASSES: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte as u8 {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => 0,
            b'.' => DOT,
            _ => FORBIDDEN,
        };
        byte += 1;
    }
    table
};

/// Two or more labels of letters, digits, hyphens and underscores; the last has a letter.
#[inline]
pub(crate) fn is_canonical(name: &[u8]) -> bool {
    let (mut seen, mut seen_twice_running, mut previous) = (0, 0, DOT);
    for &byte in name {
        let class = CLASSES[usize::from(byte)];
        seen |= class;
        seen_twice_running |= class & previous;
        previous = class;
    }
    let lengths_fit = || {
        name.len() <= MAX_BYTES
            && name.split(|&byte| byte == b'.').all(|label| label.len() <= MAX_LABEL_BYTES)
    };
    (seen, seen_twice_running) == (DOT, 0)
        && name.iter().rev().take_while(|&&byte| byte != b'.').any(u8::is_ascii_lowercase)
        && (name.len() <= MAX_LABEL_BYTES || lengths_fit())
}

/// The canonical form of a name that is not defanged.
pub(super) fn normalize(name: &str) -> Option<String> {
    let mut ascii = if name.is_ascii() {
        name.to_ascii_lowercase()
    } else if name.len() <= MAX_SPELLING_BYTES {
        idna::domain_to_ascii_cow(name.as_bytes(), AsciiDenyList::URL).ok()?.into_owned()
    } else {
        return None;
    };
    if ascii.ends_with('.') {
        ascii.pop();
    }
    is_canonical(ascii.as_bytes()).then_some(ascii)
}

pub(crate) fn parse(entry: &str) -> Result<String, EntryError> {
    let entry = &*refang(entry);
    let entry = strip_port(entry).unwrap_or(entry);
    normalize(entry).ok_or_else(|| {
        if address::parse_bare(entry).is_some() {
            EntryError::OtherKind { kind: Kind::Ip }
        } else if entry.contains("://") {
            EntryError::OtherKind { kind: Kind::Url }
        } else if entry.starts_with(['*', '.']) {
            EntryError::Wildcard
        } else if entry.len() > MAX_BYTES {
            EntryError::TooLong { max_bytes: MAX_BYTES }
        } else {
            EntryError::Malformed { kind: Kind::Domain }
        }
    })
}
