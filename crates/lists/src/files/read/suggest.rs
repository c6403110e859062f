//! Guesses a file's kind, for the message that asks for one.

use std::cmp::Reverse;

use super::container::open_source;
use super::input::FormatClass;
use super::registry::select_format;
use crate::files::builder::Builder;
use crate::files::options::{ReadOptions, Source};
use crate::kind::Kind;
use crate::large::SpillContext;

const SAMPLED_LINES: usize = 200;
const MEMORY_LIMIT: usize = 64 << 20;

/// Narrower kinds come first, and win a tie.
const CANDIDATES: [Kind; 9] = [
    Kind::Md5,
    Kind::Sha1,
    Kind::Sha256,
    Kind::Hash,
    Kind::Ip,
    Kind::Cidr,
    Kind::Email,
    Kind::Domain,
    Kind::Url,
];

/// The kind that most of the first lines of `source` contain; `None` if it is empty or unreadable.
///
/// This consumes the start of standard input.
pub fn suggest_kind(source: impl Into<Source>) -> Option<Kind> {
    let mut lines = read_sample(&source.into());
    lines.truncate(SAMPLED_LINES);
    let count_votes = |kind| lines.iter().filter(|line| contains_entry(kind, line)).count();
    let votes = CANDIDATES.map(|kind| (kind, count_votes(kind)));
    let (kind, vote_count) = votes.into_iter().min_by_key(|&(_, count)| Reverse(count))?;
    (!lines.is_empty()).then_some(if 2 * vote_count >= lines.len() { kind } else { Kind::Text })
}

fn read_sample(source: &Source) -> Vec<String> {
    let (options, spill) = (ReadOptions::new(Kind::Text), SpillContext::in_memory());
    let mut builder = Builder::new(&options, MEMORY_LIMIT, &spill);
    // Whatever was sampled before an error is still useful, and the run reports the error itself.
    _ = open_source(source, &options, MEMORY_LIMIT, &mut |input, extension| {
        let (format, _) = select_format(&input.sample, extension, &options, true);
        let rows = builder.sampled_rows.insert(Vec::new());
        if format.reader.class() == FormatClass::Binary {
            return format.reader.read(input, &mut builder);
        }
        rows.extend(input.sample.iter_statements().map(str::to_owned));
        Ok(())
    });
    builder.sampled_rows.unwrap_or_default()
}

fn contains_entry(kind: Kind, line: &str) -> bool {
    line.split([' ', '\t', ',', ';', '|', '"', '\'', '^'])
        // Hosts files start their rows with these, and a bare name is a URL only on request.
        .filter(|word| !matches!(*word, "0.0.0.0" | "127.0.0.1"))
        .any(|word| (kind != Kind::Url || word.contains('/')) && kind.parse(word).is_ok())
}
