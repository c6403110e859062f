//! Tells a commented-out row from a row whose first cell happens to start with `#`.

use std::collections::HashSet;

use crate::files::record::Record;
use crate::kind::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MarkedRow {
    Comment,
    Data,
    Ambiguous,
}

/// What the first column of a table looks like in rows without a comment marker.
#[derive(Default)]
pub struct CommentClassifier {
    /// Whether the column holds identifiers such as `#17`.
    has_hash_identifiers: bool,
    /// The [`get_shape`] of each first cell.
    shapes: HashSet<String>,
}

impl CommentClassifier {
    /// Learns from `head`, and clears the marker of the rows whose `#` belongs to an identifier.
    pub fn new(head: &mut [Record]) -> Self {
        let identifier_count = head.iter().filter(|row| starts_with_identifier(row)).count();
        // One other row may be the header.
        let has_hash_identifiers = identifier_count > 0 && 2 * identifier_count >= head.len();
        let mut classifier = Self { has_hash_identifiers, shapes: HashSet::new() };
        for row in head {
            if has_hash_identifiers && starts_with_identifier(row) {
                row.has_comment_marker = false;
            } else if !row.has_comment_marker {
                classifier.shapes.insert(get_shape(row.cells.trimmed(0)));
            }
        }
        classifier
    }

    /// Classifies a row that has a comment marker. `is_complete` says that it has all columns.
    pub fn classify(
        &self,
        row: &Record,
        kind: Kind,
        is_key_first: bool,
        is_complete: bool,
    ) -> MarkedRow {
        let first = row.cells.trimmed(0);
        let uncommented = first.trim_start_matches(['#', ';', '/']);
        let is_spreadsheet_error =
            matches!(first, "#N/A" | "#NAME?") || first.len() <= 8 && first.ends_with('!');
        match kind {
            _ if is_spreadsheet_error => MarkedRow::Data,
            Kind::Text if is_key_first || !is_complete || !first.starts_with('#') => {
                MarkedRow::Data
            }
            _ if is_key_first || !is_complete => MarkedRow::Comment,
            _ if self.has_hash_identifiers && starts_with_identifier(row) => MarkedRow::Data,
            _ if self.shapes.contains(&get_shape(uncommented.trim_start())) => MarkedRow::Comment,
            _ if kind != Kind::Text && uncommented.starts_with(' ') => MarkedRow::Comment,
            _ if row.is_first_cell_quoted => MarkedRow::Data,
            _ => MarkedRow::Ambiguous,
        }
    }
}

fn starts_with_identifier(row: &Record) -> bool {
    let identifier = row.cells.trimmed(0).strip_prefix('#').unwrap_or_default();
    row.cells.len() > 1
        && identifier.contains(|character: char| character.is_ascii_digit())
        && identifier.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// `cell` with each run of digits replaced by `0`, so that all dates of one format are equal.
fn get_shape(cell: &str) -> String {
    let mut shape = Vec::from_iter(
        cell.chars().map(|character| if character.is_ascii_digit() { '0' } else { character }),
    );
    shape.dedup_by(|a, b| (*a, *b) == ('0', '0'));
    shape.into_iter().collect()
}
