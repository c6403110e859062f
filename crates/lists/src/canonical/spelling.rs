//! Variations in spelling that several kinds share: padding, defanging and ports.

use std::borrow::Cow;

/// Unicode's `Bidi_Control` characters, which address books put around phone numbers.
pub(crate) fn is_direction_mark(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// White space, and the invisible characters that copying and concatenating files leave behind.
pub(crate) fn is_padding(character: char) -> bool {
    character.is_whitespace()
        || matches!(character, '\u{feff}' | '\u{200b}' | '\u{2060}')
        || is_direction_mark(character)
}

#[inline]
pub(crate) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(is_padding),
    }
}

/// The markers with which threat reports defang indicators, and the text that each replaces.
pub(crate) const DEFANG_MARKERS: [(&str, &str); 10] = [
    ("[.]", "."),
    ("(.)", "."),
    ("{.}", "."),
    ("[dot]", "."),
    ("(dot)", "."),
    ("[:]", ":"),
    ("[://]", "://"),
    ("[@]", "@"),
    ("[at]", "@"),
    ("(at)", "@"),
];

/// Reverses defanging.
pub(crate) fn refang(entry: &str) -> Cow<'_, str> {
    replace_markers(entry, |_| true)
}

/// Replaces the markers that `is_selected` accepts. None of them remains, even if they were nested.
pub(crate) fn replace_markers(entry: &str, is_selected: impl Fn(&str) -> bool) -> Cow<'_, str> {
    const CLOSERS: [char; 3] = [']', ')', '}'];
    if !entry.bytes().fold(false, |found, byte| found | CLOSERS.contains(&byte.into())) {
        return entry.into();
    }
    let mut plain = String::with_capacity(entry.len());
    for piece in entry.split_inclusive(CLOSERS) {
        plain.push_str(piece);
        let found = DEFANG_MARKERS.iter().find_map(|&(marker, replacement)| {
            let start = plain.len().checked_sub(marker.len())?;
            let is_match = plain.get(start..)?.eq_ignore_ascii_case(marker) && is_selected(marker);
            is_match.then_some((start, replacement))
        });
        if let Some((start, replacement)) = found {
            plain.replace_range(start.., replacement);
        }
    }
    plain.into()
}

/// `text` without `prefix`, ignoring ASCII case.
pub(crate) fn strip_prefix_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// A number in decimal digits, without a sign.
pub(crate) fn parse_digits<T: std::str::FromStr>(digits: &str) -> Option<T> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

/// The host of `host:port`, or of MISP's `host|port`.
pub(crate) fn strip_port(text: &str) -> Option<&str> {
    let (host, port) = text.rsplit_once([':', '|'])?;
    let is_ipv6_group =
        text.as_bytes()[host.len()] == b':' && host.contains(':') && !host.starts_with('[');
    parse_digits::<u16>(port).filter(|_| !is_ipv6_group).map(|_| host)
}
