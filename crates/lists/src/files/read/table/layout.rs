//! Resolves the options against a table's first rows.

use super::extent::{Extent, find_extent};
use super::header::{find_header, is_content, is_entry, is_same_name, iter_names};
use crate::files::content_error::{ColumnList, ContentError};
use crate::files::filter::{Column, Condition};
use crate::files::options::ReadOptions;
use crate::files::read::indicator::{TypeMatch, match_type};
use crate::files::record::Record;
use crate::kind::Kind;

/// The names of a column whose values can be of several indicator types.
const MIXED_VALUE_NAMES: [&str; 7] =
    ["value", "indicator", "ioc", "ioc_value", "indicator_value", "observable", "data"];
/// The names of the column that gives those types.
const TYPE_NAMES: [&str; 6] =
    ["type", "ioc_type", "indicator_type", "indicator type", "observable_type", "data_type"];

/// The roles of a table's columns. Indices count from 0.
pub struct Layout {
    /// The header's index among the first rows.
    pub header: Option<usize>,
    /// The names of the columns; empty without any.
    pub names: Vec<String>,
    pub key: Vec<usize>,
    pub value: Option<usize>,
    /// The further values of a record, and then its group.
    pub record_columns: Vec<usize>,
    pub filters: Vec<(usize, Vec<Condition>)>,
    pub extent: Option<Extent>,
    /// The column that gives the indicator type of the key.
    pub indicator_type: Option<usize>,
    /// MISP's column that tells whether a value is meant for detection.
    pub to_ids: Option<usize>,
}

impl Layout {
    /// The layout of a table that starts with `head`. Some formats have `given_names` apart from
    /// their rows, and a `default_key` column.
    pub fn find(
        head: &[Record],
        given_names: Option<&[String]>,
        default_key: Option<usize>,
        options: &ReadOptions,
    ) -> Result<Self, ContentError> {
        let kind = options.kind;
        let header = if given_names.is_some() { None } else { find_header(head, options)? };
        let names = match header {
            Some(header) => iter_names(&head[header]).map(str::to_owned).collect(),
            None => given_names.unwrap_or_default().to_vec(),
        };
        let body = &head[header.map_or(0, |header| header + 1)..];
        let count = body.iter().map(|row| row.cells.len()).fold(names.len(), usize::max);
        let rows = Vec::from_iter(body.iter().filter(|row| is_content(row, kind)));
        let columns = ColumnList { names, count };

        let value = options
            .value_column
            .as_ref()
            .map(|column| resolve_column(column, &columns))
            .transpose()?;
        let record_columns = (options.iter_record_columns())
            .map(|column| resolve_column(column, &columns))
            .collect::<Result<Vec<_>, _>>()?;
        let mut filters: Vec<(usize, Vec<Condition>)> = Vec::new();
        for filter in &options.filters {
            let column = resolve_column(&filter.column, &columns)?;
            match filters.iter_mut().find(|(filtered, _)| *filtered == column) {
                Some((_, conditions)) => conditions.push(filter.condition.clone()),
                None => filters.push((column, vec![filter.condition.clone()])),
            }
        }
        let find_named = |known: &[&str]| {
            known
                .iter()
                .find_map(|known| columns.names.iter().position(|name| is_same_name(name, known)))
        };
        let has_known_types = |&column: &usize| {
            let is_known = |row: &&Record| {
                match_type(kind, row.cells.trimmed(column), "") != TypeMatch::UnknownType
            };
            find_named(&["to_ids"]).is_some() || default_key.is_some() || rows.iter().any(is_known)
        };
        let mut typed_pair =
            find_named(&TYPE_NAMES).filter(has_known_types).zip(find_named(&MIXED_VALUE_NAMES));
        typed_pair = typed_pair.filter(|&(_, mixed)| Some(mixed) != value);
        let other_columns = || {
            (0..count).filter(|&column| Some(column) != value && !record_columns.contains(&column))
        };
        let key = match (default_key, typed_pair) {
            _ if !options.columns.is_empty() => options
                .columns
                .iter()
                .map(|column| resolve_column(column, &columns))
                .collect::<Result<_, _>>()?,
            (Some(column), _) => vec![column],
            _ => vec![find_key_column(
                &rows,
                &columns,
                other_columns(),
                typed_pair.map(|pair| pair.1),
                kind,
            )?],
        };
        let indicator_type = typed_pair.filter(|&(_, mixed)| key == [mixed]).map(|pair| pair.0);
        let to_ids = find_named(&["to_ids"]).filter(|_| indicator_type.is_some());
        let extent = match key[..] {
            [key] if default_key.is_none() => {
                find_extent(&rows, &columns.names, key, other_columns(), kind)?
            }
            _ => None,
        };
        Ok(Self {
            header,
            names: columns.names,
            key,
            value,
            record_columns,
            filters,
            extent,
            indicator_type,
            to_ids,
        })
    }

    #[cfg(feature = "parquet")]
    pub fn has_role(&self, column: usize) -> bool {
        let others =
            [self.value, self.extent.map(Extent::column), self.indicator_type, self.to_ids];
        self.key.contains(&column)
            || self.record_columns.contains(&column)
            || others.contains(&Some(column))
            || self.is_filtered(column)
    }

    pub fn is_filtered(&self, column: usize) -> bool {
        self.filters.iter().any(|&(filtered, _)| filtered == column)
    }
}

fn resolve_column(column: &Column, available: &ColumnList) -> Result<usize, ContentError> {
    let names = &available.names;
    let find_all = |is_match: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..names.len()).filter(|&index| is_match(&names[index])))
    };
    let found = match column {
        Column::Number(number) => {
            Vec::from_iter(number.checked_sub(1).filter(|&index| index < available.count))
        }
        Column::Name(requested) => Some(find_all(&|name| name == requested))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| find_all(&|name| is_same_name(name, requested))),
    };
    match found[..] {
        [index] => Ok(index),
        [] => Err(ContentError::MissingColumn {
            column: column.to_string(),
            available: available.clone(),
        }),
        _ => Err(ContentError::DuplicateColumn { column: column.to_string() }),
    }
}

/// The only one of `candidates` that can be the key. A column of `mixed` indicators is preferred.
fn find_key_column(
    rows: &[&Record],
    available: &ColumnList,
    candidates: impl Iterator<Item = usize>,
    mixed: Option<usize>,
    kind: Kind,
) -> Result<usize, ContentError> {
    let is_named = |column: usize| available.names.get(column).is_some_and(|name| !name.is_empty());
    let is_used = |column| rows.iter().any(|row| !row.cells.trimmed(column).is_empty());
    let mut columns =
        Vec::from_iter(candidates.filter(|&column| is_named(column) || is_used(column)));
    if columns.len() > 1 && kind != Kind::Text && !rows.is_empty() {
        columns.retain(|&column| rows.iter().any(|row| has_entry(kind, row, column)));
        if let Some(mixed) = mixed.filter(|mixed| columns.is_empty() || columns.contains(mixed)) {
            return Ok(mixed);
        }
        if let [first, second] = columns[..]
            && let Ok(Some(extent)) =
                find_extent(rows, &available.names, first, [second].into_iter(), kind)
        {
            columns.retain(|&column| column != extent.column());
        }
        if columns.is_empty() {
            return Err(ContentError::NoKeyColumn { kind, available: available.clone() });
        }
    }
    if columns.len() > 1 && !rows.is_empty() {
        return Err(ContentError::AmbiguousKeyColumn { available: available.clone() });
    }
    Ok(columns.first().copied().unwrap_or(0))
}

/// Whether the cell of `row` in `column` is an entry of `kind`.
pub fn has_entry(kind: Kind, row: &Record, column: usize) -> bool {
    is_entry(kind, row.cells.get(column).text)
}
