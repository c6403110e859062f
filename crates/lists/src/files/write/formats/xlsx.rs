//! An Excel workbook with one worksheet. Text is stored as string cells, which are never run.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};

use rust_xlsxwriter::{Workbook, XlsxError};

use crate::files::record::{Cell, CellType};
use crate::files::write::encoder::{
    BoxedEncoder, Cells, Encoder, FormatDescriptor, FormatLimit, Header, Layout, SubdomainRule,
    WriteStatistics, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "xlsx",
    extensions: &["xlsx"],
    item_kinds: None,
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 32,
    is_binary: true,
    create_encoder,
};

/// Excel rounds a number to this many significant digits.
const MAX_EXACT_DIGITS: usize = 15;

/// The workbook streams its rows, so memory is constant and no plaintext goes to a temporary file.
struct XlsxEncoder<'a> {
    writer: &'a mut Writer<'a>,
    workbook: Workbook,
    /// The workbook must own its writer, so its bytes reach `writer` through a queue.
    chunks: Receiver<Vec<u8>>,
    row_index: u32,
}

struct QueueWriter(Sender<Vec<u8>>);

impl Write for QueueWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The receiver is gone only when the output is being abandoned.
        self.0.send(bytes.to_vec()).ok();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn create_encoder<'a>(writer: &'a mut Writer, layout: &Layout) -> io::Result<BoxedEncoder<'a>> {
    let (mut workbook, (sender, chunks)) = (Workbook::new(), mpsc::channel());
    workbook.save_to_writer_start(QueueWriter(sender)).map_err(convert_error)?;
    workbook.add_worksheet_with_streaming().map_err(convert_error)?;
    let mut encoder = XlsxEncoder { writer, workbook, chunks, row_index: 0 };
    if layout.header != Header::Absent {
        encoder.write_row(&mut layout.column_names.iter().map(|name| Cell::text(name)))?;
    }
    Ok(Box::new(encoder))
}

/// The queue never fails, so every error of the workbook is a limit of the format.
fn convert_error(error: XlsxError) -> io::Error {
    FormatLimit(match error {
        XlsxError::RowColumnLimitError => "a worksheet holds at most 1,048,576 rows".into(),
        XlsxError::MaxStringLengthExceeded => "a cell holds at most 32,767 characters".into(),
        error => error.to_string(),
    })
    .into()
}

/// The value of a JSON number that reads back from a worksheet as the same text.
fn parse_exact_number(text: &str) -> Option<f64> {
    let number = text.parse::<f64>().ok().filter(|number| number.to_string() == text)?;
    (text.bytes().filter(u8::is_ascii_digit).count() <= MAX_EXACT_DIGITS).then_some(number)
}

impl XlsxEncoder<'_> {
    fn write_chunks(&mut self) -> io::Result<()> {
        self.chunks.try_iter().try_for_each(|chunk| self.writer.write_all(&chunk))
    }
}

impl Encoder for XlsxEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        let worksheet = self.workbook.worksheet_from_index(0).map_err(convert_error)?;
        for (column_index, cell) in (0..).zip(cells) {
            let number = (cell.cell_type == CellType::Json).then(|| parse_exact_number(cell.text));
            match number.flatten() {
                Some(number) => worksheet.write_number(self.row_index, column_index, number),
                None => worksheet.write_string(self.row_index, column_index, cell.text),
            }
            .map_err(convert_error)?;
        }
        self.row_index += 1;
        self.write_chunks()
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        self.workbook.save_to_writer_finish().map_err(convert_error)?;
        self.write_chunks()
    }
}
