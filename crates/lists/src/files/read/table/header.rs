//! Finds a table's header among its first rows.

use std::cmp::Reverse;

use crate::amount::parse_amount;
use crate::canonical::spelling::trim;
use crate::error::EntryError;
use crate::files::content_error::ContentError;
use crate::files::filter::Column;
use crate::files::options::ReadOptions;
use crate::files::record::Record;
use crate::kind::Kind;
use crate::message::quote_excerpt;

/// How many rows, comments aside, may precede a header.
const MAX_TITLE_ROWS: usize = 30;

/// Words that show a cell to be the name of a key column.
const HEADER_WORDS: [&str; 20] = [
    "ip",
    "ipv4",
    "ipv6",
    "address",
    "addr",
    "network",
    "cidr",
    "domain",
    "host",
    "hostname",
    "url",
    "email",
    "mail",
    "hash",
    "md5",
    "sha1",
    "sha256",
    "value",
    "indicator",
    "ioc",
];

/// Whether a row is neither blank, a comment, nor unreadable.
pub fn is_content(row: &Record, kind: Kind) -> bool {
    row.error.is_none() && !row.is_blank() && (kind == Kind::Text || !row.has_comment_marker)
}

/// Whether a cell is an entry, or would be one with other options.
pub fn is_entry(kind: Kind, cell: &str) -> bool {
    match kind.parse(cell) {
        Ok(_) | Err(EntryError::UrlCredentials | EntryError::EmptyDigest) => true,
        Err(EntryError::NationalNumber) => true,
        Err(EntryError::OtherKind { kind: Kind::Cidr }) => kind == Kind::Ip,
        Err(EntryError::Wildcard) => kind.parse(trim(cell).trim_start_matches(['*', '.'])).is_ok(),
        Err(_) => false,
    }
}

/// Whether a cell that is no entry reads as a name, rather than as a mistyped entry.
pub fn is_label(kind: Kind, cell: &str) -> bool {
    let has_inner_dot =
        || cell.split_whitespace().any(|word| word.trim_end_matches(['.', ':', ')']).contains('.'));
    let has_syntax_of_kind = match kind {
        Kind::Domain | Kind::Url => cell.contains('@') || has_inner_dot(),
        Kind::Email => {
            cell.contains('@')
                || cell.contains(" at ")
                || has_inner_dot() && !cell.rsplit('.').next().is_some_and(has_header_word)
        }
        _ => cell.contains("::"),
    };
    cell.contains(char::is_alphabetic)
        && cell.matches(char::is_numeric).count() <= 3
        && !has_syntax_of_kind
}

fn has_header_word(cell: &str) -> bool {
    let mut words = cell.split(|character: char| !character.is_alphanumeric());
    words.any(|word| HEADER_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

/// Whether `requested` refers to the column `name`. A header may be a comment: `# address,count`.
pub fn is_same_name(name: &str, requested: &str) -> bool {
    let requested = trim(requested).to_lowercase();
    [name, name.trim_start_matches(['#', ';'])]
        .iter()
        .any(|name| trim(name).to_lowercase() == requested)
}

pub fn iter_names(row: &Record) -> impl Iterator<Item = &str> {
    (0..row.cells.len()).map(|column| row.cells.trimmed(column))
}

/// Whether a row has every name that the options refer to.
pub fn has_requested_names(row: &Record, options: &ReadOptions) -> bool {
    options
        .iter_column_names()
        .all(|requested| iter_names(row).any(|name| is_same_name(name, requested)))
}

/// The index of the header in `head`, if there is one.
pub fn find_header(head: &[Record], options: &ReadOptions) -> Result<Option<usize>, ContentError> {
    let kind = options.kind;
    let content = || (0..head.len()).filter(|&row| is_content(&head[row], kind));
    let count_filled = |row: usize| head[row].cells.iter_filled().count();
    // A title fills fewer cells than a header does.
    let find_fullest =
        |rows: &[usize]| rows.iter().copied().min_by_key(|&row| Reverse(count_filled(row)));
    let top: Vec<usize> = content().take(MAX_TITLE_ROWS + 1).collect();

    if options.iter_column_names().next().is_some() {
        if options.header == Some(false) {
            return Err(ContentError::NameWithoutHeader);
        }
        let end = content().nth(MAX_TITLE_ROWS + 1).unwrap_or(head.len());
        let named =
            Vec::from_iter((0..end).filter(|&row| has_requested_names(&head[row], options)));
        // Without a match, the likeliest header lets the error list the available names.
        return Ok(find_fullest(&named).or(find_fullest(&top)));
    }
    if options.header == Some(false) {
        return Ok(None);
    }
    let first_data = top.iter().position(|&row| is_data(&head[row], options));
    let above = &top[..first_data.unwrap_or(top.len())];
    let find_likeliest = |rows: &[usize]| match find_fullest(rows) {
        // In a single column, a title has several words and a header mostly one.
        Some(row) if count_filled(row) == 1 && first_data.is_some() => {
            let is_word = |row: &&usize| !iter_names(&head[**row]).any(|cell| cell.contains(' '));
            rows.iter().find(is_word).or(rows.last()).copied()
        }
        row => row,
    };
    if options.header == Some(true) {
        return Ok(find_likeliest(above).or(top.first().copied()));
    }
    if let Some(&first) = top.first()
        && is_ambiguous(&head[first], options)
    {
        let text = quote_excerpt(get_key_cells(&head[first], options)[0]);
        return Err(ContentError::AmbiguousHeader { line: head[first].line, text });
    }
    let data = first_data.map(|first| &head[top[first]]);
    let labelled = above.iter().copied().filter(|&row| is_labelled(&head[row], data, options));
    Ok(find_likeliest(&Vec::from_iter(labelled)))
}

/// Whether a row has names where `data`, the first row of data if there is one, has its key.
fn is_labelled(row: &Record, data: Option<&Record>, options: &ReadOptions) -> bool {
    let kind = options.kind;
    let cells = match data {
        _ if kind == Kind::Text => Vec::from_iter(get_value_cell(row, options)),
        Some(data) if options.columns.is_empty() => {
            let keys = data
                .cells
                .iter_filled()
                .filter(|&column| is_entry(kind, data.cells.trimmed(column)));
            keys.map(|column| row.cells.trimmed(column)).collect()
        }
        _ => get_key_cells(row, options),
    };
    // In `unknown,2026-01-31`, the date shows that the row is data with a bad key.
    let is_figure =
        |cell: &str| cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic);
    let looks_like_data = kind != Kind::Text
        && iter_names(row).any(is_figure)
        && !iter_names(row).any(has_header_word);
    !cells.is_empty() && !looks_like_data && cells.into_iter().all(|cell| is_label(kind, cell))
}

/// The cells of the key columns that the options give by number; without any, all filled cells.
fn get_key_cells<'a>(row: &'a Record, options: &ReadOptions) -> Vec<&'a str> {
    if options.columns.is_empty() {
        row.cells.iter_filled().map(|column| row.cells.trimmed(column)).collect()
    } else {
        options.columns.iter().filter_map(|column| get_numbered_cell(row, column)).collect()
    }
}

fn get_value_cell<'a>(row: &'a Record, options: &ReadOptions) -> Option<&'a str> {
    get_numbered_cell(row, options.value_column.as_ref()?)
}

fn get_numbered_cell<'a>(row: &'a Record, column: &Column) -> Option<&'a str> {
    match column {
        Column::Number(number) => Some(row.cells.trimmed(number.wrapping_sub(1))),
        Column::Name(_) => None,
    }
}

/// Whether a row is certainly no header. Any text is an entry, so there only a value can tell.
fn is_data(row: &Record, options: &ReadOptions) -> bool {
    match options.kind {
        Kind::Text => get_value_cell(row, options)
            .is_some_and(|cell| parse_amount(cell, 0) != Err(EntryError::NotANumber)),
        kind => get_key_cells(row, options).into_iter().any(|cell| is_entry(kind, cell)),
    }
}

/// Whether nothing shows if this first row is a header.
fn is_ambiguous(row: &Record, options: &ReadOptions) -> bool {
    // Log exports have headers such as `url.domain` and `dns.question.name`.
    const FIELD_SUFFIXES: [&str; 9] =
        ["domain", "name", "host", "hostname", "fqdn", "url", "full", "original", "value"];
    let is_field_name = |cell: &str| {
        let last = cell.rsplit_once('.').map(|(_, last)| last);
        last.is_some_and(|last| FIELD_SUFFIXES.iter().any(|suffix| is_same_name(suffix, last)))
            && !cell.contains('/')
    };
    match options.kind {
        Kind::Text => options.value_column.is_none(),
        Kind::Domain | Kind::Url => get_key_cells(row, options).into_iter().any(is_field_name),
        _ => false,
    }
}
