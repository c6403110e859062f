//! Lists with one entry a line, and hosts files.

use super::delimited::{find_delimiter, has_header_row, read_delimited, read_space_separated};
use crate::canonical::spelling::trim;
use crate::error::EntryError;
use crate::files::builder::Builder;
use crate::files::content_error::ContentError;
use crate::files::error::ReadError;
use crate::files::filter::parse_timestamp;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::leftovers::{is_code_fence, is_row_count, is_scientific_notation};
use crate::files::read::line_entry::{Remainder, is_sink_address, parse_line};
use crate::files::read::network_extent::Evidence;
use crate::files::read::table::header::is_label;
use crate::files::read::text::{Line, TextReader, decode_lossy};
use crate::items::Items;
use crate::kind::Kind;
use crate::message::quote_excerpt;

pub struct LineList;

impl FormatReader for LineList {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let mut items = Items::new(options.kind.width());
        sample.iter_statements().take(1).all(|line| parse_line(options, line, &mut items).is_ok())
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        let (options, sample) = (builder.options, &input.sample);
        let is_literal = input.is_format_explicit;
        let requires_table = options.requires_table();
        let may_be_table =
            requires_table || !is_literal && options.kind != Kind::Text && options.header.is_none();
        let delimiter = may_be_table.then(|| find_delimiter(sample, None, options)).flatten();
        match delimiter {
            Some(delimiter)
                if requires_table || has_header_row(sample, delimiter, options.kind) =>
            {
                builder.current.format = if delimiter == b'\t' { "tsv" } else { "csv" };
                read_delimited(input.into_text()?, delimiter, builder)
            }
            _ if requires_table => read_space_separated(input.into_text()?, builder),
            _ if options.kind == Kind::Url
                && !is_literal
                && let Some(delimiter) = find_url_delimiter(sample) =>
            {
                Err(ContentError::AmbiguousDelimiter { delimiter }.into())
            }
            _ => {
                LineReader { is_literal, ..LineReader::default() }.read(input.into_text()?, builder)
            }
        }
    }
}

/// A line list whose lines start with an address.
pub struct Hosts;

impl FormatReader for Hosts {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let mut first_words =
            sample.iter_statements().filter_map(|line| line.split_whitespace().next());
        options.kind == Kind::Domain && first_words.next().is_some_and(is_sink_address)
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        LineList.read(input, builder)
    }
}

/// A character that is valid in URLs, but seems to separate fields in this file.
fn find_url_delimiter(sample: &Sample) -> Option<char> {
    let urls =
        Vec::from_iter(sample.iter_statements().filter_map(|line| line.split_whitespace().next()));
    [',', ';', '|'].into_iter().find(|&delimiter| {
        // In `/x;id=1`, the semicolon starts a path parameter.
        let count_fields = |url: &&str| {
            url.split(delimiter)
                .skip(1)
                .filter(|field| delimiter != ';' || !field.contains('='))
                .count()
        };
        let has_date = |url: &&str| {
            let is_date = |field: &str| {
                parse_timestamp(&format!("{} 00:00", field.get(..10).unwrap_or(field))).is_some()
            };
            url.split(delimiter).skip(1).any(|field| is_date(field.trim_matches('"')))
        };
        let is_majority = |count: usize| 2 * count > urls.len();
        urls.len() > 1 && is_majority(urls.iter().filter(|url| count_fields(url) > 0).count())
            || is_majority(urls.iter().filter(|url| has_date(url)).count())
    })
}

/// For the fast path, the entry before a comment that cannot contain a second entry.
#[inline]
fn strip_plain_comment(kind: Kind, line: &[u8]) -> Option<&[u8]> {
    let (entry, rest) = line.split_at(memchr::memchr(b' ', line)?);
    match (kind, rest) {
        (Kind::Text, _) => None,
        (_, [_, b'#', ..]) => Some(entry),
        (Kind::Ip | Kind::Cidr, [_, b';', note @ ..])
            if note.iter().all(|&byte| byte == b' ' || byte.is_ascii_alphanumeric()) =>
        {
            Some(entry)
        }
        _ => None,
    }
}

#[derive(Default)]
struct LineReader {
    /// Whether every line of `text` is an item, even one that looks like an export's leftover.
    is_literal: bool,
    /// Whether the numbers after addresses are prefix lengths.
    prefix_evidence: Evidence,
    /// Whether they are the sizes of networks.
    size_evidence: Evidence,
}

impl LineReader {
    fn read(mut self, mut text: TextReader, builder: &mut Builder) -> Result<(), ReadError> {
        let kind = builder.options.kind;
        while let Some(line) = text.next_line()? {
            builder.spill_if_full()?;
            let items = &mut builder.pending.items;
            if kind.push_plain(self.guess_entry(kind, line.bytes), items)
                || strip_plain_comment(kind, line.bytes)
                    .is_some_and(|entry| kind.push_plain(entry, items))
            {
                builder.current.accepted_count += 1;
            } else {
                self.read_line(&line, builder);
            }
        }
        if self.prefix_evidence.is_supported() || self.size_evidence.is_supported() {
            return Err(ContentError::AmbiguousExtent { column: 2 }.into());
        }
        Ok(())
    }

    /// The entry of a line in the commonest layouts, for the fast path; empty to skip that path.
    #[inline]
    fn guess_entry<'a>(&mut self, kind: Kind, line: &'a [u8]) -> &'a [u8] {
        match (kind, line) {
            (Kind::Domain, _) => {
                let name =
                    line.strip_prefix(b"0.0.0.0 ").or_else(|| line.strip_prefix(b"127.0.0.1 "));
                name.filter(|name| !name.starts_with(b"localhost")).unwrap_or(line)
            }
            (Kind::Ip | Kind::Cidr, [entry @ .., b'\t', b'0'..=b'7']) => {
                self.prefix_evidence.contradict();
                self.size_evidence.contradict();
                entry
            }
            (Kind::Text, _) if self.is_leftover(line) => &[],
            _ => line,
        }
    }

    #[inline]
    fn is_leftover(&self, line: &[u8]) -> bool {
        !self.is_literal
            && (is_code_fence(line) || is_row_count(line) || is_scientific_notation(line))
    }

    fn read_line(&mut self, line: &Line, builder: &mut Builder) {
        let (kind, first) = (builder.options.kind, builder.pending.len());
        let decoded = decode_lossy(line.bytes);
        let (text, is_lossy) = (trim(&decoded), matches!(decoded, std::borrow::Cow::Owned(_)));
        let parsed = match text.as_bytes() {
            bytes if !self.is_leftover(bytes) => {
                parse_line(builder.options, text, &mut builder.pending.items)
            }
            bytes if is_scientific_notation(bytes) => Err((text, EntryError::ScientificNotation)),
            _ => Ok(Remainder::Other),
        };
        // Only `text` and `url` accept U+FFFD, which stands for the invalid bytes.
        let is_entry_lossy = is_lossy
            && match parsed {
                Err((rejected, _)) => rejected.contains('\u{fffd}'),
                Ok(_) => {
                    kind == Kind::Text
                        || kind == Kind::Url
                            && builder.pending.len() > first
                            && text
                                .split_whitespace()
                                .next()
                                .is_some_and(|url| url.contains('\u{fffd}'))
                }
            };
        match parsed {
            _ if is_entry_lossy => builder.reject_line(line.number, first, || LineError::Encoding),
            Ok(_) if builder.pending.len() == first => builder.current.comment_count += 1,
            Ok(remainder) => {
                if let Remainder::Number { address, number } = remainder {
                    self.prefix_evidence.observe_prefix_len(address, number);
                    self.size_evidence.observe_count(address, number);
                }
                builder.accept_line(first);
            }
            Err((_, cause)) if cause.is_empty_key() => builder.current.empty_key_count += 1,
            Err((text, cause)) => {
                let is_first_line = builder.current.accepted_count + builder.current.bad_count == 0;
                builder.reject_line(line.number, first, || match quote_excerpt(text) {
                    quoted if is_first_line && is_label(kind, text) => {
                        LineError::PossibleHeader { text: quoted, cause }
                    }
                    quoted => LineError::Entry { text: quoted, column: None, cause },
                });
            }
        }
    }
}
