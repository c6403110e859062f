//! Errors for a single entry.

use crate::kind::Kind;
use crate::limits::{MAX_GROUPS, MAX_LABEL_BYTES};
use crate::message::{OptionFormatter, impl_error};

/// More places than this are usually the rounding error of a float.
const MAX_ADVISED_DECIMALS: usize = 9;

/// Why an entry was rejected. The message is a predicate whose subject is the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum EntryError {
    /// It is null, or contains only white space.
    Empty,
    /// It is the digest of the empty string, which is what hashing a missing key gives.
    EmptyDigest,
    /// It is longer than `max_bytes`.
    TooLong { max_bytes: usize },
    /// It contains a line break or another control character.
    ControlCharacter,
    /// It is not valid Unicode.
    NotUnicode,
    /// It does not have the syntax of `kind`.
    Malformed { kind: Kind },
    /// It is a valid entry of another `kind`.
    OtherKind { kind: Kind },
    /// A compound key has `actual` fields where the schema has `expected`.
    FieldCount { expected: usize, actual: usize },
    /// It is a range of several networks where exactly one item is required.
    SeveralNetworks,
    /// It contains a second entry, which would be lost.
    SeveralEntries,
    /// It is a cell with several email addresses.
    SeveralAddresses,
    /// It is a wide network whose address has bits set after the prefix.
    HostBitsInWidePrefix,
    /// It is a URL with a user name or a password.
    UrlCredentials,
    /// It is the name of a file, such as `invoice.exe`.
    FileName,
    /// It continues after a space, so its first field alone would be another entry.
    SplitEntry,
    /// It is an exception or a rule, whose first field is not an entry of the list.
    ExceptionOrRule,
    /// It is a number in scientific notation, which a spreadsheet has rounded.
    ScientificNotation,
    /// It is a spreadsheet's error value, such as `#REF!`.
    SpreadsheetError,
    /// It is neither a number nor an ISO date, as a filter's comparison requires.
    NotComparable,
    /// It is `::ffff:0:0/96`, which would be read as all of IPv4.
    AllMappedAddresses,
    /// It is a range with one IPv4 and one IPv6 end.
    MixedFamilies,
    /// It is a range whose end is below its start.
    ReversedRange,
    /// It is a domain pattern such as `*.example.com`.
    Wildcard,
    /// It is a telephone number without a country code, and no region is set.
    NationalNumber,
    /// It is a group's label that is too long, or is not printable text.
    InvalidLabel,
    /// It is the label of one group more than a table may have.
    TooManyGroups,
    /// It is a URL with an unescaped space.
    SpaceInUrl,
    /// It is an array, an object or binary data.
    NestedOrBinary,
    /// It is a value that is not a number in plain digits.
    NotANumber,
    /// It is a value that is null or empty.
    MissingValue,
    /// It is a value with `decimal_count` decimal places, which is more than the options allow.
    TooManyDecimals { decimal_count: usize },
    /// It is a value such as `1,250`, whose separator could group thousands.
    AmbiguousSeparator,
    /// It is a value that does not fit in a signed 64-bit integer once it is scaled.
    ValueOutOfRange,
    /// It is the label of a row that contains the total of the preceding rows.
    TotalLabel,
    /// It is a float that is infinite, or so large that distinct integers round to it.
    InexactFloat,
    /// It is a date or a time outside the years -9999 to 9999.
    DateOutOfRange,
    /// It is an integer outside the range of IPv4 addresses.
    NotAnIpv4Integer,
    /// It is a byte string that is not a packed IPv4 or IPv6 address.
    NotAPackedAddress,
    /// It is a byte string that is not a raw digest of the kind.
    NotARawDigest,
}

impl EntryError {
    /// Whether the entry stands for a missing key, so that its row is counted and left out.
    pub fn is_empty_key(&self) -> bool {
        matches!(self, Self::Empty | Self::EmptyDigest)
    }

    /// Whether the error is about a row's value or group, for which no row is ever left out.
    pub fn is_bad_value(&self) -> bool {
        matches!(
            self,
            Self::NotANumber
                | Self::MissingValue
                | Self::TooManyDecimals { .. }
                | Self::AmbiguousSeparator
                | Self::ValueOutOfRange
                | Self::InvalidLabel
                | Self::TooManyGroups
        )
    }

    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let option = |name| format_option(name, None);
        match *self {
            Self::Empty => "is empty".into(),
Self::EmptyDigest => "is the digest of the empty string".into(),
Self::SeveralAddresses => "contains several addresses: put each in its own row".into(),
Self::HostBitsInWidePrefix => "is a wide network with host bits set: correct the prefix length, or write the network's first address".into(),
Self::UrlCredentials => "contains a user name or password, which the peer would receive: remove it".into(),
Self::FileName => "is a file name, not a URL".into(),
Self::SplitEntry => "seems to continue after a space: write the entry without spaces".into(),
Self::ExceptionOrRule => format!("is an exception or a rule, not an entry: remove it, or name the syntax with {}", option("format")),
Self::ScientificNotation => "is a number in scientific notation, whose digits are lost: export the column as text".into(),
Self::SpreadsheetError => "is a spreadsheet's error value: correct the formula".into(),
Self::NotComparable => format!("is not the number or ISO date that {} compares it with", option("where")),
            Self::TooLong { max_bytes } => format!("is longer than the limit of {max_bytes} bytes"),
            Self::ControlCharacter => "contains a line break or another control character".into(),
            Self::NotUnicode => "is not UTF-8, or has a lone surrogate".into(),
            Self::Malformed { kind } => format!("is not {}", kind.description()),
            Self::OtherKind { kind } => {
                format!(
                    "is {}: use {}",
                    kind.description(),
                    format_option("kind", Some(kind.name()))
                )
            }
            Self::FieldCount { expected, actual } => {
                format!("has {actual} fields, but the key has {expected} columns")
            }
            Self::SeveralNetworks => "is a range of several networks, where one is required".into(),
            Self::SeveralEntries => format!(
                "contains more than one entry: put each on its own line, or select one with {}",
                option("column")
            ),
            Self::AllMappedAddresses => {
                "covers every IPv4 address: remove it, or write 0.0.0.0/0 if that is intended"
                    .into()
            }
            Self::MixedFamilies => "is a range with an IPv4 end and an IPv6 end".into(),
            Self::ReversedRange => "is a range that ends before it starts".into(),
            Self::Wildcard => {
                format!("is a pattern: write the name alone, and use {}", option("subdomains"))
            }
            Self::NationalNumber => format!(
                "has no + and country code: name its country, as in {}",
                format_option("region", Some("GB"))
            ),
            Self::InvalidLabel => {
                format!("is not a group's label, which is up to {MAX_LABEL_BYTES} bytes of text on one line")
            }
            Self::TooManyGroups => format!("exceeds the limit of {MAX_GROUPS} groups"),
            Self::SpaceInUrl => "contains a space: write %20, or a tab before a note".into(),
            Self::NestedOrBinary => "is nested or binary, not text".into(),
            Self::NotANumber => {
                "is not a number in plain digits, without a currency or thousands separators".into()
            }
            Self::MissingValue => {
                format!("is a missing value: fill it in, or count it as 0 with {}", option("skip_invalid"))
            }
            Self::TooManyDecimals { decimal_count } => {
                if decimal_count > MAX_ADVISED_DECIMALS {
                    return format!("has {decimal_count} decimal places: round it, and pass {}", option("decimals"));
                }
                let decimals = decimal_count.max(2).to_string();
                format!("has decimal places: pass {}", format_option("decimals", Some(&decimals)))
            }
            Self::AmbiguousSeparator => format!(
                "could have a thousands separator: remove it, or write a decimal point and pass {}",
                format_option("decimals", Some("3"))
            ),
            Self::ValueOutOfRange => "is too large for a signed 64-bit sum".into(),
            Self::TotalLabel => "labels the total of the rows above".into(),
            Self::InexactFloat => {
                "is a float too large to be exact: export the column as integers or text".into()
            }
            Self::DateOutOfRange => "is a date outside the years -9999 to 9999".into(),
            Self::NotAnIpv4Integer => "is not an IPv4 address: pass IPv6 as text or bytes".into(),
            Self::NotAPackedAddress => "is not a packed address of 4 or 16 bytes".into(),
            Self::NotARawDigest => {
                "is not a raw digest of this kind: pass hexadecimal text as a string".into()
            }
        }
    }
}

/// An entry that [`ItemSet::parse`](crate::ItemSet::parse) rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadEntry {
    /// Its index among the entries, from 0.
    pub index: usize,
    /// The entry, as [`quote_excerpt`](crate::quote_excerpt) returns it.
    pub text: String,
    /// Why it was rejected.
    pub cause: EntryError,
}

impl BadEntry {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let cause = self.cause.format_message(format_option);
        format!("the entry at index {}, {}, {cause}", self.index, self.text)
    }
}

impl_error!(EntryError, BadEntry);
