//! Row filters, and the columns that options refer to.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime};

use crate::error::EntryError;
use crate::message::quote_excerpt;

/// The text of an option is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum OptionParseError {
    /// A column's name is empty.
    #[error("a column needs a name or a number")]
    EmptyColumn,
    /// A column's number is 0.
    #[error("columns are numbered from 1")]
    ColumnZero,
    /// A filter has no comparison operator.
    #[error("write COLUMN=VALUE, or compare with !=, <, <=, > or >=")]
    MissingOperator,
    /// A filter orders by `value`, which is neither a number nor a date.
    #[error("{} is not a number or an ISO date such as 2026-01-31", quote_excerpt(.value))]
    NotComparable { value: String },
    /// No input format has this `name`; the names are `available`.
    #[error("{} is not a format; choose from {}", quote_excerpt(.name), .available.join(", "))]
    UnknownFormat { name: String, available: Vec<&'static str> },
    /// No encoding has this `label`.
    #[error("{} is not an encoding such as windows-1252 or shift_jis", quote_excerpt(.label))]
    UnknownEncoding { label: String },
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// By its header, ignoring case unless two headers differ only in case.
    Name(String),
    /// By its number, from 1.
    Number(usize),
}

impl FromStr for Column {
    type Err = OptionParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "" => Err(OptionParseError::EmptyColumn),
            name => match name.parse() {
                Ok(0) => Err(OptionParseError::ColumnZero),
                Ok(number) => Ok(Self::Number(number)),
                Err(_) => Ok(Self::Name(name.to_owned())),
            },
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(&quote_excerpt(name)),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// Selects rows by one cell. It is parsed from `COLUMN=VALUE`, or with `!=`, `<`, `<=`, `>`, `>=`.
///
/// `=` and `!=` compare text, ignoring ASCII case. The others compare numbers or ISO dates.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub(super) column: Column,
    pub(super) condition: Condition,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Condition {
    Equal(String),
    NotEqual(String),
    /// The cell compares to `operand` as `ordering`, or is equal to it and `or_equal` is set.
    Order {
        ordering: Ordering,
        or_equal: bool,
        operand: Operand,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Integer(i128),
    Float(f64),
    Date(NaiveDate),
    Timestamp(NaiveDateTime),
}

impl FromStr for Filter {
    type Err = OptionParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let start = text.find(['=', '<', '>']).ok_or(OptionParseError::MissingOperator)?;
        let (column, rest) = text.split_at(start);
        let (column, condition) = match (rest.split_at(1), column.strip_suffix('!')) {
            (("=", value), Some(column)) => (column, Condition::NotEqual(value.trim().into())),
            (("=", value), None) => (column, Condition::Equal(value.trim().into())),
            ((operator, rest), _) => {
                let value = rest.strip_prefix('=').unwrap_or(rest).trim();
                let operand = Operand::parse(value)
                    .ok_or_else(|| OptionParseError::NotComparable { value: value.into() })?;
                let ordering = if operator == "<" { Ordering::Less } else { Ordering::Greater };
                (column, Condition::Order { ordering, or_equal: rest.starts_with('='), operand })
            }
        };
        Ok(Self { column: column.parse()?, condition })
    }
}

impl Operand {
    fn parse(text: &str) -> Option<Self> {
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite()).map(Self::Float);
        // chrono also takes short years, which would read 01-02-26 as a date in the year 1.
        let date = || text.parse().ok().filter(|_| text.find('-') == Some(4)).map(Self::Date);
        let timestamp = || parse_timestamp(text).map(Self::Timestamp);
        text.parse().ok().map(Self::Integer).or_else(float).or_else(date).or_else(timestamp)
    }

    /// A date as the operand stands for the whole day.
    fn compare(self, operand: Self) -> Option<Ordering> {
        match (self, operand) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            (Self::Integer(a), Self::Float(b)) => (a as f64).partial_cmp(&b),
            (Self::Float(a), Self::Integer(b)) => a.partial_cmp(&(b as f64)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            (Self::Date(a), Self::Date(b)) => Some(a.cmp(&b)),
            (Self::Date(a), Self::Timestamp(b)) => Some(NaiveDateTime::from(a).cmp(&b)),
            (Self::Timestamp(a), Self::Date(b)) => Some(a.date().cmp(&b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.cmp(&b)),
            _ => None,
        }
    }
}

/// An ISO 8601 date and time, converted to UTC. A time without an offset is assumed to be in UTC.
pub(super) fn parse_timestamp(text: &str) -> Option<NaiveDateTime> {
    if let Ok(timestamp) = DateTime::parse_from_rfc3339(text) {
        return Some(timestamp.naive_utc());
    }
    let text = Some(text).filter(|text| text.find('-') == Some(4))?;
    let text = text.trim_end_matches(" UTC").replacen(' ', "T", 1);
    let with_offset = DateTime::parse_from_str(&text, "%FT%T%.f%#z").map(|time| time.naive_utc());
    let with_minutes = |_| NaiveDateTime::parse_from_str(&text, "%FT%R");
    with_offset.or_else(|_| text.parse()).or_else(with_minutes).ok()
}

/// Whether a trimmed cell satisfies one of the `=` conditions, if any, and all other `conditions`.
pub(super) fn evaluate_conditions(
    conditions: &[Condition],
    cell: &str,
) -> Result<bool, EntryError> {
    let (mut any_equal, mut all_others) = (None, true);
    for condition in conditions {
        match *condition {
            Condition::Equal(ref value) => {
                *any_equal.get_or_insert(false) |= value.eq_ignore_ascii_case(cell);
            }
            Condition::NotEqual(ref value) => all_others &= !value.eq_ignore_ascii_case(cell),
            Condition::Order { .. } if cell.is_empty() => all_others = false,
            Condition::Order { ordering, or_equal, operand } => {
                let actual = Operand::parse(cell).and_then(|cell| cell.compare(operand));
                let actual = actual.ok_or(EntryError::NotComparable)?;
                all_others &= actual == ordering || or_equal && actual.is_eq();
            }
        }
    }
    Ok(all_others && any_equal != Some(false))
}
