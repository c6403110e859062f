//! One row of a table, whatever its format.

use super::line_error::LineError;
use crate::amount::convert_number;
use crate::canonical::spelling::trim;
use crate::error::EntryError;
use crate::value::Value;

/// What a cell's text stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellType {
    /// Itself.
    Text,
    /// A JSON number, truth value, array or object.
    Json,
    /// Bytes, in hexadecimal.
    Binary,
    /// No value; the text is empty.
    Null,
}

/// A cell of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub cell_type: CellType,
}

impl<'a> Cell<'a> {
    pub const NULL: Self = Self { text: "", cell_type: CellType::Null };

    pub fn text(text: &'a str) -> Self {
        Self { text, cell_type: CellType::Text }
    }
}

/// Cells packed into one buffer.
#[derive(Clone, Default)]
pub(super) struct Cells {
    text: String,
    ends: Vec<usize>,
    types: Vec<CellType>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.types.clear();
    }

    #[inline]
    pub fn push(&mut self, cell: Cell) {
        self.text.push_str(cell.text);
        self.ends.push(self.text.len());
        self.types.push(cell.cell_type);
    }

    /// The total length of the cells' text.
    pub fn text_len(&self) -> usize {
        self.text.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.text.len() + self.len() * (size_of::<usize>() + size_of::<CellType>())
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The cell at `index`, or a null past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Cell<'_> {
        let Some(&end) = self.ends.get(index) else { return Cell::NULL };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Cell { text: &self.text[start..end], cell_type: self.types[index] }
    }

    /// The text at `index`, without surrounding white space.
    #[inline]
    pub fn trimmed(&self, index: usize) -> &str {
        trim(self.get(index).text)
    }

    pub fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The indices of the cells that are not blank.
    pub fn iter_filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.len()).filter(|&index| !self.trimmed(index).is_empty())
    }
}

/// A row as it was read.
#[derive(Clone, Default)]
pub(super) struct Record {
    /// Where it starts, from 1.
    pub line: u64,
    pub cells: Cells,
    /// For Parquet rows that are kept, each cell's physical form after its length.
    pub native_cells: Vec<u8>,
    /// Why it could not be split into cells.
    pub error: Option<LineError>,
    /// Whether the row starts as a comment does.
    pub has_comment_marker: bool,
    pub is_first_cell_quoted: bool,
    /// The columns whose text is not exact, and so cannot be a key.
    cell_errors: Vec<(usize, EntryError)>,
    /// The columns whose numbers are of a decimal type, and so must not be rounded as floats are.
    decimal_columns: Vec<usize>,
}

impl Record {
    /// Empties the record for the row that starts at `line`.
    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.cells.clear();
        self.native_cells.clear();
        self.error = None;
        (self.has_comment_marker, self.is_first_cell_quoted) = (false, false);
        self.cell_errors.clear();
        self.decimal_columns.clear();
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.error.is_none()
            && self.cell_errors.is_empty()
            && self.cells.iter_filled().next().is_none()
    }

    /// Records that the cell that is pushed next cannot be a key.
    pub fn mark_next_cell(&mut self, cause: EntryError) {
        self.cell_errors.push((self.cells.len(), cause));
    }

    /// Adds a text cell, which is marked if `bytes` are not UTF-8.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.cells.push(Cell::text(text)),
            Err(_) => {
                self.mark_next_cell(EntryError::NotUnicode);
                self.cells.push(Cell::text(&String::from_utf8_lossy(bytes)));
            }
        }
    }

    /// Adds a typed cell. `buffer` is scratch space.
    #[inline]
    pub fn push_value(&mut self, value: Value, buffer: &mut String) {
        let cell_type = match value.simplify() {
            Value::Null => return self.cells.push(Cell::NULL),
            Value::Text(text) => return self.cells.push(Cell::text(text)),
            Value::Bytes(_) => CellType::Binary,
            Value::Boolean(_) | Value::Integer(_) => CellType::Json,
            Value::Decimal { .. } => {
                self.decimal_columns.push(self.cells.len());
                CellType::Json
            }
            Value::Float(number) if number.is_finite() => CellType::Json,
            Value::Float32(number) if number.is_finite() => CellType::Json,
            _ => CellType::Text,
        };
        buffer.clear();
        match value.write_text(buffer) {
            Err(cause) => self.mark_next_cell(cause),
            Ok(()) if value.is_inexact() => self.mark_next_cell(EntryError::InexactFloat),
            Ok(()) => {}
        }
        self.cells.push(Cell { text: buffer, cell_type });
    }

    #[inline]
    pub fn get_cell_error(&self, column: usize) -> Option<EntryError> {
        self.cell_errors.iter().find(|error| error.0 == column).map(|error| error.1)
    }

    /// The cell in `column` as a value, in units of 10^-`decimals`.
    #[inline]
    pub fn parse_value(&self, column: usize, decimals: u8) -> Result<i64, EntryError> {
        let Cell { text, cell_type } = self.cells.get(column);
        match (self.get_cell_error(column), cell_type) {
            (Some(EntryError::InexactFloat), _) => Err(EntryError::ValueOutOfRange),
            (Some(_), _) | (_, CellType::Binary) => Err(EntryError::NotANumber),
            (_, CellType::Json) => {
                convert_number(text, !self.decimal_columns.contains(&column), decimals)
            }
            _ => Value::Text(text).to_summand(decimals),
        }
    }

    /// The first column whose bytes are not valid in the file's encoding.
    #[inline]
    pub fn find_invalid_text(&self) -> Option<usize> {
        self.cell_errors.iter().find(|error| error.1 == EntryError::NotUnicode).map(|error| error.0)
    }

    /// Why the row, or part of it, could not be read.
    pub fn get_error(&self) -> Option<LineError> {
        self.error.clone().or_else(|| self.find_invalid_text().map(|_| LineError::Encoding))
    }
}
