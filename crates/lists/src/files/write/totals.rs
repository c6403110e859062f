//! Writes counts and sums.

use super::encoder::{ColumnType, Header, Layout, ResultShape, WriteStatistics};
use super::error::WriteError;
use super::output::Output;
use crate::amount::format_amount;
use crate::files::formula::is_formula;
use crate::files::record::{Cell, CellType};
use crate::kind::Kind;

/// The columns of a table of totals.
#[derive(Clone, Copy, Debug, Default)]
pub struct TotalsColumns {
    /// Whether each row starts with a group's label.
    pub is_grouped: bool,
    /// The number of sums after the count.
    pub value_count: usize,
    /// Each sum is in units of 10^-`decimals`.
    pub decimals: u8,
}

/// A group's label, if there are groups, its count and its sums.
pub type TotalsRow<'a> = (Option<&'a str>, u64, &'a [i64]);

impl TotalsColumns {
    /// `group` if there are groups, `count`, and then `sum`, or `sum1`, `sum2` and so on.
    pub fn list_names(self) -> Vec<String> {
        let sums = (1..=self.value_count).map(|number| match self.value_count {
            1 => "sum".to_owned(),
            _ => format!("sum{number}"),
        });
        let first_names = self.is_grouped.then_some("group").into_iter().chain(["count"]);
        first_names.map(String::from).chain(sums).collect()
    }

    /// A sum with decimals is text, which is exact.
    fn list_types(self) -> Vec<ColumnType> {
        let sum_type = if self.decimals == 0 { ColumnType::Integer } else { ColumnType::Text };
        let first_types = self.is_grouped.then_some(ColumnType::Text).into_iter();
        first_types.chain([ColumnType::Integer]).chain(vec![sum_type; self.value_count]).collect()
    }
}

impl Output {
    /// Writes a count, and a sum if there is one, as one row. Delimited text gets no header.
    pub fn write_totals(self, count: u64, sum: Option<i64>) -> Result<WriteStatistics, WriteError> {
        // A bare number is valid in every text format.
        if sum.is_none() && !self.format().is_binary() {
            self.check_shape(ResultShape::Totals)?;
            return self.write_with(|writer| writeln!(writer, "{count}").map(|()| 1));
        }
        let columns = TotalsColumns { value_count: sum.iter().len(), ..TotalsColumns::default() };
        self.write_totals_rows(columns, &[(None, count, sum.as_slice())])
    }

    /// Like [`write_totals`](Self::write_totals), for any number of rows and sums.
    pub fn write_totals_rows(
        self,
        columns: TotalsColumns,
        rows: &[TotalsRow],
    ) -> Result<WriteStatistics, WriteError> {
        self.check_shape(ResultShape::Totals)?;
        let layout = Layout {
            kind: Kind::Text,
            column_names: columns.list_names(),
            column_types: columns.list_types(),
            header: Header::Absent,
            source_delimiter: None,
            subdomains: false,
            buffer_bytes: self.options.buffer_bytes,
        };
        self.write(&|writer, format| {
            let mut encoder = format.create_encoder(writer, &layout)?;
            let mut statistics =
                WriteStatistics { row_count: rows.len() as u64, ..Default::default() };
            for &(label, count, sums) in rows {
                // A label may be the peer's text.
                let is_unsafe = encoder.needs_formula_guard()
                    && label.is_some_and(|label| is_formula(label.trim_start_matches(['\'', ' '])));
                statistics.escaped_count += u64::from(is_unsafe);
                let label = label.map(|label| [if is_unsafe { "'" } else { "" }, label].concat());
                let sums = sums.iter().map(|&sum| format_amount(sum, columns.decimals));
                let numbers = Vec::from_iter([count.to_string()].into_iter().chain(sums));
                let numbers = numbers.iter().map(|text| Cell { text, cell_type: CellType::Json });
                encoder
                    .write_row(&mut label.as_deref().map(Cell::text).into_iter().chain(numbers))?;
            }
            encoder.finish(&mut statistics).map(|()| statistics)
        })
    }
}
