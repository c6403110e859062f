//! Finds the entry in one line of a line list.
//!
//! The rest of the line is dropped only if it cannot change what the entry means.

use super::leftovers::is_code_fence;
use crate::canonical::address::{parse_bare, parse_netmask};
use crate::canonical::spelling::{DEFANG_MARKERS, parse_digits, trim};
use crate::error::EntryError;
use crate::files::options::ReadOptions;
use crate::items::Items;
use crate::kind::Kind;

/// The names that every hosts file gives to its own machine.
const LOCAL_NAMES: [&str; 9] = [
    "localhost",
    "localhost.localdomain",
    "localhost4",
    "localhost4.localdomain4",
    "localhost6",
    "localhost6.localdomain6",
    "local",
    "broadcasthost",
    "0.0.0.0",
];

/// Words after an entry that exempt it, or that make the line a DNS record.
const RULE_WORDS: [&str; 14] = [
    "allow",
    "allowed",
    "allowlist",
    "accept",
    "permit",
    "whitelist",
    "whitelisted",
    "except",
    "unblock",
    "nomatch",
    "passthru",
    "rpz-passthru.",
    "dunno",
    "cname",
];

/// The part of a line that was rejected, and why.
pub type Rejection<'a> = (&'a str, EntryError);

/// What was dropped after the entry of a line.
pub enum Remainder {
    Other,
    /// A number after a single address: a count, or possibly a prefix length.
    Number {
        address: u128,
        number: u64,
    },
}

/// A trimmed line without its comment. `text` has no comments.
pub fn strip_comment(kind: Kind, line: &str) -> &str {
    if kind == Kind::Text {
        return line;
    }
    if line.starts_with(['#', ';'])
        || line.starts_with("//") && kind != Kind::Url
        || is_code_fence(line.as_bytes())
    {
        return "";
    }
    let starts_comment = |&index: &usize| {
        let (before, marked) = line.split_at(index);
        // A second entry after a semicolon must not be dropped as a comment.
        let first_word = || marked[1..].split_whitespace().next();
        before.ends_with(char::is_whitespace)
            && (marked.starts_with('#') || !first_word().is_some_and(|word| is_entry(kind, word)))
    };
    let comment = memchr::memchr2_iter(b'#', b';', line.as_bytes()).find(starts_comment);
    comment.map_or(line, |index| trim(&line[..index]))
}

/// Adds the items of a trimmed line: none if it is blank or a comment. After an error, the caller
/// must discard what was added.
pub fn parse_line<'a>(
    options: &ReadOptions,
    line: &'a str,
    items: &mut Items,
) -> Result<Remainder, Rejection<'a>> {
    let kind = options.kind;
    let line = match (kind, strip_comment(kind, line)) {
        (_, "") => return Ok(Remainder::Other),
        (Kind::Text | Kind::Phone, line) => {
            return parse_entry(options, line, items).map(|()| Remainder::Other);
        }
        (Kind::Url | Kind::Email, line) => line,
        (_, line) => strip_attached_comment(line)?,
    };
    let (entry, rest) = split_entry(kind, line);
    if entry.is_empty() {
        return Ok(Remainder::Other);
    }
    let parsed = match parse_entry(options, entry, items) {
        Err(rejection) if kind == Kind::Domain && is_host_address(entry) => {
            parse_hosts(options, rest, items, rejection)
        }
        // A labelled range, or a name before an email address.
        Err(rejection) if matches!(kind, Kind::Ip | Kind::Cidr | Kind::Email) => {
            match parse_entry(options, line, items) {
                Err((_, EntryError::Malformed { .. })) => Err(rejection),
                whole => whole,
            }
        }
        Ok(()) if !rest.is_empty() => {
            return check_remainder(kind, line, entry, rest).map_err(|cause| (line, cause));
        }
        parsed => parsed,
    };
    parsed.map(|()| Remainder::Other)
}

fn parse_entry<'a>(
    options: &ReadOptions,
    entry: &'a str,
    items: &mut Items,
) -> Result<(), Rejection<'a>> {
    let prepared = options.apply_region(options.kind, options.strip_wildcard(entry).into());
    prepared
        .and_then(|prepared| options.kind.parse_into(&prepared, items))
        .map_err(|cause| (entry, cause))
}

/// Cuts `host.example#note`. In `host.example##.banner`, an Adblock rule, the host is no entry.
fn strip_attached_comment(line: &str) -> Result<&str, Rejection<'_>> {
    match line.split_once('#') {
        Some((_, note)) if note.contains('#') => Err((line, EntryError::ExceptionOrRule)),
        Some((before, _)) => Ok(before),
        None => Ok(line),
    }
}

fn is_separator(kind: Kind, character: char) -> bool {
    character.is_whitespace() || matches!(character, ',' | ';') && kind != Kind::Url
}

/// The first field of `text` without quotes, and the text after it.
fn split_field(kind: Kind, text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|character| is_separator(kind, character));
    let end = text.find(|character| is_separator(kind, character)).unwrap_or(text.len());
    (strip_quotes(trim(&text[..end])), &text[end..])
}

fn iter_fields(kind: Kind, text: &str) -> impl Iterator<Item = &str> + Clone {
    let fields = text.split(move |character| is_separator(kind, character));
    fields.map(|field| strip_quotes(trim(field))).filter(|field| !field.is_empty())
}

/// Like [`split_field`], but `192.0.2.0 / 24` and other networks with spaces are one entry.
fn split_entry(kind: Kind, line: &str) -> (&str, &str) {
    let (mut first, mut rest) = split_field(kind, line);
    while first.is_empty() && !rest.is_empty() {
        (first, rest) = split_field(kind, rest);
    }
    if matches!(kind, Kind::Ip | Kind::Cidr) {
        let (second, after_second) = split_field(kind, rest);
        let may_continue = first.ends_with(['/', '-', '\u{2013}'])
            || second.starts_with(['/', '-', '\u{2013}'])
            || matches!(second, "netmask" | "mask")
            || parse_netmask(second).is_some();
        for after in
            [split_field(kind, after_second).1, after_second].into_iter().filter(|_| may_continue)
        {
            let entry = &line[..line.len() - after.len()];
            if !matches!(kind.parse(entry), Err(EntryError::Malformed { .. })) {
                return (entry, after);
            }
        }
    }
    (first, rest)
}

/// Checks that `rest`, which follows `entry` in `line`, is safe to drop.
fn check_remainder(
    kind: Kind,
    line: &str,
    entry: &str,
    rest: &str,
) -> Result<Remainder, EntryError> {
    let mut fields = iter_fields(kind, rest);
    let Some(second) = fields.clone().next() else { return Ok(Remainder::Other) };
    let third = fields.clone().nth(1);
    let is_address = matches!(kind, Kind::Ip | Kind::Cidr);
    let is_rule_word = |field: &str| {
        field == "OK" || RULE_WORDS.iter().any(|word| word.eq_ignore_ascii_case(field))
    };
    if is_address
        && is_sink_address(entry)
        && (is_local_name(second) || is_entry(Kind::Domain, second))
    {
        return Err(EntryError::OtherKind { kind: Kind::Domain });
    }
    if fields.any(|field| field != entry && is_entry(kind, field)) {
        return Err(EntryError::SeveralEntries);
    }
    if !kind.is_digest() && iter_fields(kind, rest).take(3).any(is_rule_word) {
        return Err(EntryError::ExceptionOrRule);
    }
    let is_split = match kind {
        Kind::Url if line.split('\t').next().map(trim).map(strip_quotes) != Some(entry) => {
            return Err(EntryError::SpaceInUrl);
        }
        Kind::Ip | Kind::Cidr => {
            let is_number = |field: &str| parse_digits::<u64>(field).is_some();
            // After a range, eMule's access level follows, which can mean that the range is allowed.
            if entry.contains('-') && rest.trim_start().starts_with(',') && is_number(second) {
                return Err(EntryError::ExceptionOrRule);
            }
            let suffix = second.strip_prefix(['/', '-', '\u{2013}']);
            suffix.is_some_and(|suffix| match suffix {
                "" => third.is_some_and(is_number) && iter_fields(kind, rest).count() == 2,
                _ => second.starts_with('/') && is_number(suffix) || is_entry(kind, suffix),
            })
        }
        Kind::Domain | Kind::Email => {
            let is_at_marker =
                |&(marker, _): &(&str, &str)| entry.ends_with(marker) || second.starts_with(marker);
            rest.starts_with(char::is_whitespace)
                && (second.starts_with('.')
                    || second.eq_ignore_ascii_case("dot")
                    || DEFANG_MARKERS.iter().any(is_at_marker))
        }
        _ => false,
    };
    match parse_digits(second).filter(|_| is_address) {
        _ if is_split => Err(EntryError::SplitEntry),
        Some(number) if let Some(address) = parse_bare(entry) => {
            Ok(Remainder::Number { address, number })
        }
        _ => Ok(Remainder::Other),
    }
}

pub fn strip_quotes(field: &str) -> &str {
    field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field)
}

fn is_entry(kind: Kind, field: &str) -> bool {
    // Most trailing fields are counts and words, which need no parser to tell.
    (field.len() >= 24 || field.contains(['.', ':', '[', '('])) && kind.parse(field).is_ok()
}

/// Whether `field` is an address that blocklists direct names to.
pub fn is_sink_address(field: &str) -> bool {
    matches!(field, "0.0.0.0" | "127.0.0.1" | "::" | "::0" | "::1")
}

fn is_host_address(field: &str) -> bool {
    parse_bare(field.split_once('%').map_or(field, |(address, _zone)| address)).is_some()
}

fn is_local_name(name: &str) -> bool {
    LOCAL_NAMES.iter().any(|local| local.eq_ignore_ascii_case(name))
        || name.starts_with("ip6-") && !name.contains('.')
}

/// Adds the `names` after the address of a hosts file's row. Without any, `address` is returned.
fn parse_hosts<'a>(
    options: &ReadOptions,
    names: &'a str,
    items: &mut Items,
    address: Rejection<'a>,
) -> Result<(), Rejection<'a>> {
    let names = iter_fields(Kind::Domain, names);
    if !names.clone().any(|name| is_local_name(name) || name.contains(char::is_alphabetic)) {
        return Err(address);
    }
    names.filter(|name| !is_local_name(name)).try_for_each(|name| parse_entry(options, name, items))
}
