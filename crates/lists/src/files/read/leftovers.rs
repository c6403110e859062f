//! Text that exporting programs leave in place of data.

use crate::error::EntryError;
use crate::kind::Kind;

/// Whether a trimmed cell is how databases, spreadsheets and data frames write a missing value.
///
/// `NA`, `None` and `nan` are also a country, a word and a name, so they stay keys in `text`.
pub fn is_null_marker(kind: Kind, cell: &str) -> bool {
    matches!(cell, "NULL" | "null" | "(null)" | "\\N" | "#N/A" | "N/A" | "<NA>" | "NaN" | "NaT")
        || kind != Kind::Text && matches!(cell, "NA" | "n/a" | "None" | "nan" | "-")
}

/// Whether a trimmed line is a Markdown code fence.
#[inline]
pub fn is_code_fence(line: &[u8]) -> bool {
    line.strip_prefix(b"```").is_some_and(|language| language.iter().all(u8::is_ascii_alphanumeric))
}

/// Whether a trimmed line is a database client's count, such as `(2 rows affected)` or `(1 row)`.
#[inline]
pub fn is_row_count(line: &[u8]) -> bool {
    let [b'(', inner @ .., b')'] = line else { return false };
    let digit_count = inner.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digit_count > 0
        && matches!(
            &inner[digit_count..],
            b" row" | b" rows" | b" row affected" | b" rows affected" | b" row(s) affected"
        )
}

/// Whether a trimmed cell belongs to a line under a header, such as `----` or Markdown's `:---`.
pub fn is_underline(cell: &str) -> bool {
    cell.contains("--") && cell.bytes().all(|byte| b"-+:| ".contains(&byte))
}

/// Whether a trimmed cell is a number such as `4.47701E+11`, whose last digits are lost.
#[inline]
pub fn is_scientific_notation(cell: &[u8]) -> bool {
    let mantissa = match cell {
        [mantissa @ .., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9']
        | [mantissa @ .., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] => mantissa,
        // Java and Spark leave out the sign of the exponent.
        [mantissa @ .., b'E', b'1'..=b'9', b'0'..=b'9'] | [mantissa @ .., b'E', b'7'..=b'9']
            if mantissa.get(1) == Some(&b'.') =>
        {
            mantissa
        }
        _ => return false,
    };
    match mantissa.strip_prefix(b"-").unwrap_or(mantissa) {
        [b'1'..=b'9'] => true,
        [b'1'..=b'9', b'.' | b',', fraction @ ..] => fraction.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// The key that a trimmed cell of a spreadsheet or a CSV file stands for; empty for a null.
#[inline]
pub fn clean_key(kind: Kind, cell: &str) -> Result<&str, EntryError> {
    match cell {
        _ if is_null_marker(kind, cell) => Ok(""),
        "#REF!" | "#VALUE!" | "#DIV/0!" | "#NAME?" | "#NUM!" | "#NULL!" | "#SPILL!" | "#CALC!" => {
            Err(EntryError::SpreadsheetError)
        }
        _ if is_scientific_notation(cell.as_bytes()) => Err(EntryError::ScientificNotation),
        _ => Ok(strip_text_guard(cell).unwrap_or(cell)),
    }
}

/// `="00123"` and `'00123` keep a spreadsheet from dropping leading zeros.
#[inline]
fn strip_text_guard(cell: &str) -> Option<&str> {
    match cell.as_bytes() {
        [b'=', b'"', inner @ .., b'"'] if !inner.contains(&b'"') => Some(&cell[2..cell.len() - 1]),
        [b'\'', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            Some(&cell[1..])
        }
        _ => None,
    }
}
