//! What the blocklist syntaxes share: typed entries, exceptions, named sets and line counts.
//!
//! An exception can follow the rule that it cancels, so entries are buffered until the file ends.

use std::collections::BTreeMap;

use super::input::Input;
use super::limits::check_limit;
use super::table::header::is_same_name;
use super::text::decode_lossy;
use crate::canonical::spelling::trim;
use crate::covering::parent_domains;
use crate::error::EntryError;
use crate::files::builder::Builder;
use crate::files::content_error::{ContentError, Limit};
use crate::files::error::{FileError, ReadError};
use crate::files::filter::{Column, Condition, evaluate_conditions};
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::items::Items;
use crate::kind::Kind;
use crate::large::SpillStore;
use crate::large::encoding::{put_number, take_len, take_number};
use crate::message::quote_excerpt;
use crate::network::Network;

/// The most exceptions in a file, and the most times that they may split a network.
const MAX_EXCEPTIONS: usize = 100_000;
/// The size of one record of buffered entries.
const BUFFER_BYTES: usize = 64 << 10;

/// Which rules an exception cancels, besides an equal one. It also cuts its addresses out of a
/// wider network.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precedence {
    /// None: the most specific rule applies.
    MostSpecific,
    /// All rules for names or networks under it.
    ExceptionFirst,
    /// Like `ExceptionFirst`, but it affects only the rules after it.
    FirstMatch,
}

/// Collects what the lines of one blocklist declare.
pub struct Rules<'a> {
    pub options: &'a ReadOptions,
    precedence: Precedence,
    line: u64,
    /// The items of the current line.
    pub items: Items,
    is_line_ignored: bool,
    is_line_filtered: bool,
    /// The first line of each exception. Addresses are stored as networks.
    exceptions: BTreeMap<Vec<u8>, u64>,
    split_count: usize,
    /// The kind of an entry that was ignored because of its kind.
    other_kind: Option<Kind>,
    set_filter: Vec<Condition>,
    first_set: Option<String>,
    second_set: Option<String>,
}

/// Calls `parse_line` with each trimmed line that is not blank, and adds the resulting entries.
pub fn read_rules(
    input: Input,
    builder: &mut Builder,
    precedence: Precedence,
    has_sets: bool,
    mut parse_line: impl FnMut(&str, &mut Rules) -> Result<(), LineError>,
) -> Result<(), ReadError> {
    let options = builder.options;
    let is_set = |column: &Column| {
        has_sets && matches!(column, Column::Name(name) if is_same_name("set", name))
    };
    if !options.columns.is_empty()
        || options.value_column.is_some()
        || !options.iter_columns().all(is_set)
    {
        return Err(ContentError::NoColumns { format: builder.current.format }.into());
    }
    let mut rules = Rules {
        options,
        precedence,
        line: 0,
        items: Items::new(options.kind.width()),
        is_line_ignored: false,
        is_line_filtered: false,
        exceptions: BTreeMap::new(),
        split_count: 0,
        other_kind: None,
        set_filter: options.filters.iter().map(|filter| filter.condition.clone()).collect(),
        first_set: None,
        second_set: None,
    };
    let (mut text, mut store, mut buffer) =
        (input.into_text()?, SpillStore::new(builder.spill), Vec::new());
    while let Some(line) = text.next_line()? {
        rules.items.truncate(0);
        (rules.line, rules.is_line_ignored, rules.is_line_filtered) = (line.number, false, false);
        let statistics = &mut builder.current;
        match parse_line(
            decode_lossy(line.bytes).trim_start_matches('\u{feff}').trim_end(),
            &mut rules,
        ) {
            Err(cause) => statistics.reject_line(line.number, || cause),
            Ok(()) if !rules.items.is_empty() => rules.encode_line(&mut buffer),
            Ok(()) if rules.is_line_filtered => statistics.filtered_count += 1,
            Ok(()) if rules.is_line_ignored => statistics.ignored_count += 1,
            Ok(()) => statistics.comment_count += 1,
        }
        check_limit(Limit::ExceptionCount, rules.exceptions.len(), MAX_EXCEPTIONS)?;
        if let (Some(first), Some(second)) = (&rules.first_set, &rules.second_set) {
            return Err(ContentError::SeveralSets {
                first: quote_excerpt(first),
                second: quote_excerpt(second),
            }
            .into());
        }
        if buffer.len() >= BUFFER_BYTES {
            store.push(&[&buffer]).map_err(FileError::from_spill_error)?;
            buffer.clear();
        }
    }
    if let Some(kind) = rules.other_kind.filter(|_| store.is_empty() && buffer.is_empty()) {
        return Err(ContentError::OtherKind { kind }.into());
    }
    for index in 0..store.len() {
        rules.replay_lines(&store.read(index).map_err(FileError::from_spill_error)?, builder)?;
    }
    rules.replay_lines(&buffer, builder)
}

/// An error for a line that does not have the syntax that `expected` describes.
pub fn report_syntax_error(line: &str, expected: &'static str) -> LineError {
    LineError::Syntax { text: quote_excerpt(trim(line)), expected }
}

/// `line` up to a `#` that starts the line or follows white space, trimmed.
pub fn strip_hash_comment(line: &str) -> &str {
    let starts_comment =
        |&index: &usize| index == 0 || line.as_bytes()[index - 1].is_ascii_whitespace();
    trim(
        &line[..memchr::memchr_iter(b'#', line.as_bytes())
            .find(starts_comment)
            .unwrap_or(line.len())],
    )
}

impl Rules<'_> {
    /// Adds `entry`, which the syntax declares to be a `Kind::Domain` or a `Kind::Cidr`.
    pub fn block(&mut self, declared: Kind, entry: &str) -> Result<(), LineError> {
        if !self.accepts(declared) {
            self.other_kind = Some(declared);
            return self.ignore();
        }
        match self.options.kind.parse_into(self.options.strip_wildcard(entry), &mut self.items) {
            _ if entry.contains('\u{fffd}') => Err(LineError::Encoding),
            parsed => parsed.map_err(|cause| LineError::Entry {
                text: quote_excerpt(entry),
                column: None,
                cause,
            }),
        }
    }

    /// Records that `entry` is exempt from blocking.
    pub fn allow(&mut self, declared: Kind, entry: &str) -> Result<(), LineError> {
        let kind = if self.options.kind == Kind::Ip { Kind::Cidr } else { self.options.kind };
        match kind.parse(entry) {
            Ok(items) if self.accepts(declared) => {
                items
                    .iter()
                    .for_each(|item| _ = self.exceptions.entry(item.into()).or_insert(self.line));
            }
            // A name that is not valid cannot be an entry either, but a network can overlap one.
            Err(cause)
                if declared == Kind::Cidr && kind == Kind::Cidr && cause != EntryError::Empty =>
            {
                return Err(LineError::Entry { text: quote_excerpt(entry), column: None, cause });
            }
            _ => {}
        }
        self.ignore()
    }

    /// Counts the line as not imported, unless it also has an entry.
    pub fn ignore(&mut self) -> Result<(), LineError> {
        self.is_line_ignored = true;
        Ok(())
    }

    /// Whether the elements of the set `name` are read.
    ///
    /// One set may be an allowlist, so without a filter, names may differ only in their IP version.
    pub fn select_set(&mut self, name: &str) -> bool {
        let get_stem = |name: &str| {
            let name = name.to_lowercase();
            let name = ["ipv4", "ipv6", "v4", "v6", "4", "6"]
                .iter()
                .fold(name, |name, version| name.replacen(version, "", 1));
            name.replace(['_', '-'], "")
        };
        if !self.set_filter.is_empty() {
            let is_selected = evaluate_conditions(&self.set_filter, name) == Ok(true);
            self.is_line_filtered |= !is_selected;
            return is_selected;
        }
        let first = self.first_set.get_or_insert_with(|| name.into());
        if first != name && get_stem(first) != get_stem(name) {
            self.second_set = Some(name.into());
        }
        true
    }

    fn accepts(&self, declared: Kind) -> bool {
        let kind = self.options.kind;
        kind == declared || kind == Kind::Text || (kind, declared) == (Kind::Ip, Kind::Cidr)
    }

    fn encode_line(&self, out: &mut Vec<u8>) {
        put_number(out, self.line);
        put_number(out, self.items.len() as u64);
        for item in self.items.iter() {
            put_number(out, item.len() as u64);
            out.extend_from_slice(item);
        }
    }

    /// Adds the lines that [`encode_line`](Self::encode_line) wrote, without their exceptions.
    fn replay_lines(&mut self, mut encoded: &[u8], builder: &mut Builder) -> Result<(), ReadError> {
        const INVARIANT: &str = "encode_line wrote this buffer";
        while let Some(line) = take_number(&mut encoded) {
            builder.spill_if_full()?;
            let first = builder.pending.len();
            self.line = line;
            for _ in 0..take_len(&mut encoded).expect(INVARIANT) {
                let len = take_len(&mut encoded).expect(INVARIANT);
                self.push_item(
                    encoded.split_off(..len).expect(INVARIANT),
                    &mut builder.pending.items,
                );
                check_limit(Limit::ExceptionCount, self.split_count, MAX_EXCEPTIONS)?;
            }
            if builder.pending.len() > first {
                builder.accept_line(first)
            } else {
                builder.current.ignored_count += 1
            }
        }
        Ok(())
    }

    fn push_item(&mut self, item: &[u8], items: &mut Items) {
        let covers_nested = self.precedence != Precedence::MostSpecific;
        let applies = |&line: &u64| self.precedence != Precedence::FirstMatch || line < self.line;
        let is_exception = |item: &[u8]| self.exceptions.get(item).is_some_and(applies);
        let network = match self.options.kind {
            _ if self.exceptions.is_empty() => return items.push(item),
            Kind::Cidr => Network::from_bytes(item).expect("a canonical network"),
            Kind::Ip => {
                Network::host(u128::from_be_bytes(item.try_into().expect("a canonical address")))
            }
            _ if is_exception(item) || covers_nested && parent_domains(item).any(is_exception) => {
                return;
            }
            _ => return items.push(item),
        };
        let mut supernets = (0..=network.prefix_len()).rev().map_while(|len| network.supernet(len));
        if supernets
            .by_ref()
            .take(if covers_nested { usize::MAX } else { 1 })
            .any(|wider| is_exception(&wider.to_bytes()))
        {
            return;
        }
        if self.options.kind == Kind::Ip {
            return items.push(item);
        }
        let range = item.to_vec()..=Network::host(network.last_address()).to_bytes().to_vec();
        let (mut next, mut visited_count) = (Some(network.first_address()), 0);
        for (hole, line) in self.exceptions.range(range) {
            let hole = Network::from_bytes(hole).expect("a canonical network");
            visited_count += 1;
            if let Some(start) = next.filter(|&start| {
                applies(line) && network.contains(hole) && start <= hole.first_address()
            }) {
                if start < hole.first_address() {
                    items.extend(
                        Network::from_range(start, hole.first_address() - 1).map(Network::to_bytes),
                    );
                }
                next = hole.last_address().checked_add(1);
            }
        }
        if let Some(start) = next.filter(|&start| start <= network.last_address()) {
            items.extend(Network::from_range(start, network.last_address()).map(Network::to_bytes));
        }
        self.split_count += visited_count;
    }
}
