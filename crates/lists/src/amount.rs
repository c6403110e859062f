//! The values of `sum` and `shares`: exact fixed-point numbers, in units of 10^-`decimals`.

use crate::canonical::spelling::trim;
use crate::error::EntryError;

/// A decimal number as written.
struct Digits<'a> {
    is_negative: bool,
    whole: &'a str,
    separator: Option<char>,
    fraction: &'a str,
}

impl<'a> Digits<'a> {
    fn parse(text: &'a str) -> Result<Self, EntryError> {
        let magnitude = text.strip_prefix(['-', '\u{2212}']);
        let is_negative = magnitude.is_some();
        let magnitude = magnitude.or(text.strip_prefix('+')).unwrap_or(text);
        let (whole, rest) =
            magnitude.split_at(magnitude.bytes().take_while(u8::is_ascii_digit).count());
        let fraction = rest.strip_prefix(['.', ',']).unwrap_or(rest);
        let is_valid = fraction.bytes().all(|byte| byte.is_ascii_digit())
            && !(fraction.is_empty() && (whole.is_empty() || !rest.is_empty()));
        let digits = Self { is_negative, whole, separator: rest.chars().next(), fraction };
        is_valid.then_some(digits).ok_or(EntryError::NotANumber)
    }

    /// The number without its digits after the first `decimals` places, and rounded half away from
    /// zero if `rounds`. Otherwise those digits must be zeros.
    fn scale(&self, decimals: u8, rounds: bool) -> Result<i64, EntryError> {
        let (kept, dropped) = self.fraction.split_at(self.fraction.len().min(decimals.into()));
        if !rounds && dropped.bytes().any(|digit| digit != b'0') {
            return Err(EntryError::TooManyDecimals { decimal_count: self.fraction.len() });
        }
        let padding = std::iter::repeat_n(b'0', usize::from(decimals) - kept.len());
        let mut digits = self.whole.bytes().chain(kept.bytes()).chain(padding);
        let magnitude = digits.try_fold(0u64, |number, digit| {
            number.checked_mul(10)?.checked_add((digit - b'0').into())
        });
        let magnitude = i128::from(magnitude.ok_or(EntryError::ValueOutOfRange)?)
            + i128::from(dropped.bytes().next() >= Some(b'5'));
        let amount = if self.is_negative { -magnitude } else { magnitude };
        amount.try_into().or(Err(EntryError::ValueOutOfRange))
    }
}

/// Parses a number of up to `decimals` places, with a decimal point or a decimal comma.
///
/// `1,250` is ambiguous and rejected. So is `1.250`, unless `decimals` is at least 3.
///
/// ```
/// assert_eq!(veilset_lists::parse_amount("-12.5", 2), Ok(-1250));
/// assert!(veilset_lists::parse_amount("12.505", 2).is_err());
/// ```
#[inline]
pub fn parse_amount(text: &str, decimals: u8) -> Result<i64, EntryError> {
    let digits = Digits::parse(trim(text))?;
    let may_be_thousands = digits.fraction.len() == 3
        && (1..=3).contains(&digits.whole.len())
        && !digits.whole.starts_with('0');
    if may_be_thousands && (digits.separator == Some(',') || decimals < 3) {
        return Err(EntryError::AmbiguousSeparator);
    }
    digits.scale(decimals, false)
}

/// Converts the text of a typed number, whose separator is never ambiguous. A float is rounded as
/// its shortest decimal form reads, unless `decimals` is 0, which is the default.
pub(crate) fn convert_number(text: &str, is_float: bool, decimals: u8) -> Result<i64, EntryError> {
    let rounds = is_float && decimals > 0;
    match text.contains(['e', 'E']).then(|| text.parse::<f64>()) {
        Some(Ok(number)) => Digits::parse(&number.to_string())?.scale(decimals, rounds),
        _ => Digits::parse(text)?.scale(decimals, rounds),
    }
}

/// Writes `amount`, which is in units of 10^-`decimals`, with exactly that many places.
///
/// ```
/// assert_eq!(veilset_lists::format_amount(-5, 2), "-0.05");
/// ```
pub fn format_amount(amount: impl Into<i128>, decimals: u8) -> String {
    let (amount, decimals): (i128, usize) = (amount.into(), decimals.into());
    let digits = format!("{:01$}", amount.unsigned_abs(), decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    let (sign, point) = (if amount < 0 { "-" } else { "" }, if decimals > 0 { "." } else { "" });
    format!("{sign}{whole}{point}{fraction}")
}
