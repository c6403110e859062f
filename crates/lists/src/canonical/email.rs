//! Mail addresses: the local part in lower case, and a canonical domain.

use unicode_normalization::UnicodeNormalization;

use super::domain;
use super::spelling::{refang, strip_prefix_any_case};
use crate::error::EntryError;
use crate::kind::{Kind, MAX_LOCAL_PART_BYTES};

pub(crate) fn parse(entry: &str) -> Result<String, EntryError> {
    let entry = &*refang(entry);
    let address = match entry.strip_suffix('>').and_then(|rest| rest.split_once('<')) {
        Some((name, address)) if !name.contains('@') => address,
        _ => entry,
    };
    let address = strip_prefix_any_case(address, "mailto:").unwrap_or(address);
    let canonical = address.split_once('@').and_then(|(local, domain)| {
        Some([&fold_case(local), "@", &domain::normalize(domain)?].concat())
    });
    canonical.filter(|address| is_canonical(address.as_bytes())).ok_or_else(|| {
        match entry.matches('@').count() > 1 && entry.contains([',', ';', ' ']) {
            true => EntryError::SeveralAddresses,
            false => EntryError::Malformed { kind: Kind::Email },
        }
    })
}

fn fold_case(local: &str) -> String {
    if local.is_ascii() { local.to_ascii_lowercase() } else { local.to_lowercase().nfc().collect() }
}

pub(crate) fn is_canonical(item: &[u8]) -> bool {
    is_plain(item) || str::from_utf8(item).is_ok_and(has_canonical_parts)
}

/// Whether this is canonical with only the usual characters, which needs no decoding to tell.
#[inline]
pub(crate) fn is_plain(item: &[u8]) -> bool {
    let is_usual =
        |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-' | b'+');
    let (local, rest) = item.split_at(item.iter().take_while(|byte| is_usual(byte)).count());
    (1..=MAX_LOCAL_PART_BYTES).contains(&local.len())
        && rest.strip_prefix(b"@").is_some_and(domain::is_canonical)
}

fn has_canonical_parts(item: &str) -> bool {
    let Some((local, domain)) = item.split_once('@') else { return false };
    let allowed = |character: char| match character {
        'a'..='z' | '0'..='9' => true,
        '\0'..='\x7f' => ".!#$%&'*+-/=?^_`{|}~".contains(character),
        _ => {
            character.is_alphanumeric() || unicode_normalization::char::is_combining_mark(character)
        }
    };
    (1..=MAX_LOCAL_PART_BYTES).contains(&local.len())
        && local.chars().all(allowed)
        // In a list these would start a comment, or be taken for a defanged dot.
        && !local.starts_with('#')
        && !local.starts_with("//")
        && !local.contains("{.}")
        && (local.is_ascii() || fold_case(local) == local)
        && domain::is_canonical(domain.as_bytes())
}
