//! Text: exact, but for surrounding white space, direction marks and Unicode normalisation.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::spelling::{is_direction_mark, trim};
use crate::error::EntryError;
use crate::kind::MAX_TEXT_BYTES as MAX_BYTES;

/// What would split an item over lines or drive a terminal.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control() && character != '\t' || matches!(character, '\u{2028}' | '\u{2029}')
}

pub(crate) fn parse(entry: &str) -> Result<Cow<'_, str>, EntryError> {
    if entry.contains(is_control) {
        return Err(EntryError::ControlCharacter);
    }
    let text: Cow<str> = match is_nfc(entry) && !entry.contains(is_direction_mark) {
        true => entry.into(),
        false => entry.chars().filter(|&character| !is_direction_mark(character)).nfc().collect(),
    };
    if text.len() > MAX_BYTES {
        Err(EntryError::TooLong { max_bytes: MAX_BYTES })
    } else {
        Ok(text)
    }
}

/// Whether this is canonical and printable ASCII, which needs no decoding to tell.
#[inline]
pub(crate) fn is_plain_ascii(item: &[u8]) -> bool {
    (1..=MAX_BYTES).contains(&item.len())
        && item.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
        && item.trim_ascii().len() == item.len()
}

pub(crate) fn is_canonical(item: &[u8]) -> bool {
    is_plain_ascii(item)
        || str::from_utf8(item).is_ok_and(|text| {
            !text.is_empty() && parse(trim(text)).is_ok_and(|parsed| parsed == text)
        })
}
