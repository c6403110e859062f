//! Delimited text: CSV, TSV, and lines of several columns.

use std::io::{self, Write};

use crate::files::formula::is_formula;
use crate::files::record::Cell;
use crate::files::write::encoder::{
    BoxedEncoder, Cells, Encoder, FormatDescriptor, Header, Layout, LineBuffer, SubdomainRule,
    WriteStatistics, Writer,
};

/// A table keeps its own delimiter and header, and other rows are separated by tabs.
pub(super) const LINES: FormatDescriptor = FormatDescriptor {
    name: "lines",
    extensions: &["txt", "lines"],
    item_kinds: None,
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 8,
    is_binary: false,
    create_encoder: |writer, layout| {
        let delimiter = layout.source_delimiter.unwrap_or(b'\t');
        create_encoder(writer, layout, delimiter, false)
    },
};

pub(super) const CSV: FormatDescriptor = FormatDescriptor {
    name: "csv",
    extensions: &["csv"],
    item_kinds: None,
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 8,
    is_binary: false,
    create_encoder: |writer, layout| create_encoder(writer, layout, b',', true),
};

pub(super) const TSV: FormatDescriptor = FormatDescriptor {
    name: "tsv",
    extensions: &["tsv", "tab"],
    item_kinds: None,
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 8,
    is_binary: false,
    create_encoder: |writer, layout| create_encoder(writer, layout, b'\t', true),
};

struct DelimitedEncoder<'a> {
    buffer: LineBuffer<'a>,
    delimiter: u8,
}

fn create_encoder<'a>(
    writer: &'a mut Writer,
    layout: &Layout,
    delimiter: u8,
    generates_header: bool,
) -> io::Result<BoxedEncoder<'a>> {
    let buffer = LineBuffer::new(writer);
    let mut encoder = DelimitedEncoder { buffer, delimiter };
    if layout.header == Header::FromSource || layout.header == Header::Generated && generates_header
    {
        encoder.write_row(&mut layout.column_names.iter().map(|name| Cell::text(name)))?;
    }
    Ok(Box::new(encoder))
}

impl Encoder for DelimitedEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        // The csv crate quotes for one delimiter only, but a spreadsheet splits at that of its
        // locale: a bare `a;=1+1` would put a formula in the next cell.
        let is_tsv = self.delimiter == b'\t';
        let needs_quotes = |text: &str| {
            !is_tsv
                || text.contains(['"', '\t', '\n', '\r'])
                || text.split([',', ';', '|']).skip(1).any(is_formula)
        };
        let line = &mut self.buffer.bytes;
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                line.push(self.delimiter);
            }
            if cell.text.bytes().any(is_special) && needs_quotes(cell.text) {
                write!(line, "\"{}\"", cell.text.replace('"', "\"\""))?;
            } else {
                line.extend_from_slice(cell.text.as_bytes());
            }
        }
        self.buffer.end_line()
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        self.buffer.flush()
    }

    fn needs_formula_guard(&self) -> bool {
        true
    }
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'"' | b'\t' | b'\n' | b'\r' | b',' | b';' | b'|')
}
