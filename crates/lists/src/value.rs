//! Typed cells as keys: the one rule for Parquet, Excel and data frames.
//!
//! A typed cell gives the same key as the text that pandas or DuckDB would write for it in CSV.

use std::borrow::Cow;
use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use chrono::{DateTime, Datelike, NaiveTime};

use crate::amount::{convert_number, format_amount, parse_amount};
use crate::canonical::digest;
use crate::canonical::spelling::trim;
use crate::error::EntryError;
use crate::items::Items;
use crate::kind::Kind;
use crate::schema::Schema;

const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
const NANOSECONDS_PER_DAY: i128 = 86_400 * NANOSECONDS_PER_SECOND;
/// The length of an MD5 digest in hexadecimal.
const MIN_HEX_DIGEST_BYTES: usize = 32;

/// One cell of a typed column. There is no `Debug`, because cells are private data.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Value<'a> {
    /// No value. It is an empty field, as in CSV.
    Null,
    /// A string.
    Text(&'a str),
    /// A raw digest, a packed address, or UTF-8 for the other kinds.
    Bytes(&'a [u8]),
    /// `true` or `false`.
    Boolean(bool),
    /// Decimal digits; for `ip` and `cidr`, an IPv4 address.
    Integer(i128),
    /// NaN is null, a whole number is an integer, and a magnitude of 2^53 or more is an error.
    Float(f64),
    /// Like [`Float`](Self::Float), with a limit of 2^24.
    Float32(f32),
    /// `unscaled / 10^scale`. A whole number is an integer; others keep `scale` digits.
    Decimal { unscaled: i128, scale: i8 },
    /// `days` since 1970-01-01, written `2026-01-31`.
    Date { days: i32 },
    /// `nanoseconds` since midnight, written `13:05:00` or `13:05:00.250`.
    Time { nanoseconds: i64 },
    /// `nanoseconds` since 1970, written `2026-01-31 13:05:00`, with `+00:00` if `is_utc`.
    /// Midnight without a zone is a date, which is how pandas and Excel store dates.
    Timestamp { nanoseconds: i128, is_utc: bool },
    /// Lower-case hexadecimal in five groups.
    Uuid([u8; 16]),
}

impl<'a> Value<'a> {
    /// Replaces NaN by [`Null`](Self::Null), and an exact whole number by an integer.
    #[inline]
    #[must_use]
    pub fn simplify(self) -> Self {
        let from_float = |number: f64| match number {
            _ if number.is_nan() => Self::Null,
            _ if number.fract() == 0.0 && !self.is_inexact() => Self::Integer(number as i128),
            _ => self,
        };
        match self {
            Self::Float(number) => from_float(number),
            Self::Float32(number) => from_float(number.into()),
            Self::Decimal { unscaled, scale } => {
                let whole =
                    10i128.checked_pow(scale.unsigned_abs().into()).and_then(|power| match scale {
                        ..0 => unscaled.checked_mul(power),
                        _ => (unscaled % power == 0).then(|| unscaled / power),
                    });
                whole.map_or(self, Self::Integer)
            }
            _ => self,
        }
    }

    /// Whether this is a float to which several integers round.
    pub(crate) fn is_inexact(self) -> bool {
        match self {
            Self::Float(number) => number.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64,
            Self::Float32(number) => number.abs() >= (1u32 << f32::MANTISSA_DIGITS) as f32,
            _ => false,
        }
    }

    /// The cell as a summand of `sum` or `shares`, in units of 10^-`decimals`. A float is rounded
    /// to that many places, unless there are none.
    pub fn to_summand(self, decimals: u8) -> Result<i64, EntryError> {
        match self.simplify() {
            Self::Integer(number) => (10i128.checked_pow(decimals.into()))
                .and_then(|unit| number.checked_mul(unit)?.try_into().ok())
                .ok_or(EntryError::ValueOutOfRange),
            Self::Null => Err(EntryError::MissingValue),
            Self::Text(text) if trim(text).is_empty() => Err(EntryError::MissingValue),
            Self::Text(text) => parse_amount(text, decimals),
            value if value.is_inexact() => Err(EntryError::ValueOutOfRange),
            value @ (Self::Float(_) | Self::Float32(_) | Self::Decimal { .. }) => {
                let mut text = String::new();
                value.write_text(&mut text)?;
                convert_number(&text, !matches!(value, Self::Decimal { .. }), decimals)
            }
            _ => Err(EntryError::NotANumber),
        }
    }

    /// Appends the cell's text to `out`; bytes are written in hexadecimal.
    pub fn write_text(self, out: &mut String) -> Result<(), EntryError> {
        let written = match self.simplify() {
            Self::Null => Ok(()),
            Self::Text(text) => out.write_str(text),
            Self::Bytes(bytes) => out.write_str(&base16ct::lower::encode_string(bytes)),
            Self::Boolean(flag) => write!(out, "{flag}"),
            Self::Integer(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number}"),
            Self::Float32(number) => write!(out, "{number}"),
            Self::Decimal { unscaled, scale: scale @ ..0 } => {
                write!(out, "{unscaled}{}", "0".repeat(scale.unsigned_abs().into()))
            }
            Self::Decimal { unscaled, scale } => {
                out.write_str(&format_amount(unscaled, scale.unsigned_abs()))
            }
            Self::Date { days } => {
                return write_timestamp(i128::from(days) * NANOSECONDS_PER_DAY, false, out);
            }
            Self::Time { nanoseconds } => {
                let is_valid = (0..NANOSECONDS_PER_DAY).contains(&nanoseconds.into());
                let time = to_date_time(nanoseconds.into()).filter(|_| is_valid);
                write!(out, "{}", time.ok_or(EntryError::DateOutOfRange)?.time())
            }
            Self::Timestamp { nanoseconds, is_utc } => {
                return write_timestamp(nanoseconds, is_utc, out);
            }
            Self::Uuid(bytes) => {
                let hex = base16ct::lower::encode_string(&bytes);
                out.write_str(&[0..8, 8..12, 12..16, 16..20, 20..32].map(|at| &hex[at]).join("-"))
            }
        };
        written.expect("writing to a String cannot fail");
        Ok(())
    }

    /// The cell as the text of an entry of `kind`.
    pub fn to_entry(self, kind: Kind) -> Result<Cow<'a, str>, EntryError> {
        let is_address = matches!(kind, Kind::Ip | Kind::Cidr);
        Ok(match self.simplify() {
            Self::Null | Self::Bytes([]) => "".into(),
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) if kind.is_digest() => match check_digest(kind, bytes) {
                Err(EntryError::EmptyDigest) => "".into(),
                digest => kind.render(digest?).into(),
            },
            Self::Bytes(bytes) if is_address => unpack_address(bytes)?.into(),
            Self::Bytes(bytes) => str::from_utf8(bytes).or(Err(EntryError::NotUnicode))?.into(),
            Self::Integer(number) if is_address => {
                let number = u32::try_from(number).or(Err(EntryError::NotAnIpv4Integer))?;
                Ipv4Addr::from(number).to_string().into()
            }
            Self::Integer(number) if kind == Kind::Phone => number.to_string().into(),
            value if value.is_inexact() => return Err(EntryError::InexactFloat),
            _ if kind != Kind::Text => return Err(EntryError::Malformed { kind }),
            value => {
                let mut text = String::new();
                value.write_text(&mut text)?;
                text.into()
            }
        })
    }
}

impl Kind {
    /// The fast path: adds `value` if it is a raw digest, or text in the kind's usual spelling.
    #[cfg(feature = "files")]
    #[inline(always)]
    pub(crate) fn push_plain_value(self, value: Value, items: &mut Items) -> bool {
        match value {
            Value::Text(text) => self.push_plain(text.as_bytes(), items),
            Value::Bytes(bytes) if self.is_digest() => {
                check_digest(self, bytes).map(|digest| items.push(digest)).is_ok()
            }
            _ => false,
        }
    }
}

impl Schema {
    /// Like [`parse_into`](Self::parse_into), for typed cells.
    #[inline]
    pub fn parse_values_into(self, key: &[Value], items: &mut Items) -> Result<(), EntryError> {
        let kind = self.kind;
        match (self.columns, key) {
            (1, &[Value::Bytes(bytes @ [_, ..])]) if kind.is_digest() => {
                items.push(check_digest(kind, bytes)?);
            }
            (1, &[Value::Integer(number @ 0..=0xffff_ffff)]) if kind == Kind::Ip => {
                items.push(&Ipv4Addr::from(number as u32).to_ipv6_mapped().octets());
            }
            (1, &[value]) => kind.parse_into(&value.to_entry(kind)?, items)?,
            _ => {
                let entries = key.iter().map(|value| value.to_entry(kind));
                self.parse_into(&entries.collect::<Result<Vec<_>, _>>()?, items)?;
            }
        }
        Ok(())
    }
}

fn to_date_time(nanoseconds: i128) -> Option<chrono::NaiveDateTime> {
    let seconds = nanoseconds.div_euclid(NANOSECONDS_PER_SECOND).try_into().ok()?;
    let fraction = nanoseconds.rem_euclid(NANOSECONDS_PER_SECOND) as u32;
    DateTime::from_timestamp(seconds, fraction).map(|utc| utc.naive_utc())
}

fn write_timestamp(nanoseconds: i128, is_utc: bool, out: &mut String) -> Result<(), EntryError> {
    let timestamp = to_date_time(nanoseconds).filter(|timestamp| timestamp.year().abs() <= 9999);
    let timestamp = timestamp.ok_or(EntryError::DateOutOfRange)?;
    let written = match timestamp.time() {
        _ if is_utc => write!(out, "{timestamp}+00:00"),
        NaiveTime::MIN => write!(out, "{}", timestamp.date()),
        _ => write!(out, "{timestamp}"),
    };
    written.expect("writing to a String cannot fail");
    Ok(())
}

#[inline]
fn check_digest(kind: Kind, bytes: &[u8]) -> Result<&[u8], EntryError> {
    // A raw digest consists of hexadecimal digits with probability under 2^-113.
    let is_hex = bytes.len() >= MIN_HEX_DIGEST_BYTES && bytes.iter().all(u8::is_ascii_hexdigit);
    match digest::check_digest(kind, bytes) {
        Ok(()) if !is_hex => Ok(bytes),
        Err(EntryError::EmptyDigest) => Err(EntryError::EmptyDigest),
        _ => Err(EntryError::NotARawDigest),
    }
}

fn unpack_address(bytes: &[u8]) -> Result<String, EntryError> {
    // An IPv6 address whose bytes spell an address would lie outside every allocated range.
    let is_text = || str::from_utf8(bytes).is_ok_and(|text| Kind::Cidr.parse(text).is_ok());
    match (<[u8; 4]>::try_from(bytes), <[u8; 16]>::try_from(bytes)) {
        (Ok(bytes), _) => Ok(Ipv4Addr::from(bytes).to_string()),
        (_, Ok(bytes)) if !is_text() => Ok(Ipv6Addr::from(bytes).to_string()),
        _ => Err(EntryError::NotAPackedAddress),
    }
}
