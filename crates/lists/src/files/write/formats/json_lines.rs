//! JSON Lines: one object for each row.

use std::io;

use crate::files::record::CellType;
use crate::files::write::encoder::{
    BoxedEncoder, Cells, Encoder, FormatDescriptor, Layout, LineBuffer, SubdomainRule,
    WriteStatistics, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "jsonl",
    extensions: &["jsonl", "ndjson", "json"],
    item_kinds: None,
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 32,
    is_binary: false,
    create_encoder,
};

struct JsonLinesEncoder<'a> {
    buffer: LineBuffer<'a>,
    /// The column names as JSON strings.
    keys: Vec<String>,
}

fn create_encoder<'a>(writer: &'a mut Writer, layout: &Layout) -> io::Result<BoxedEncoder<'a>> {
    let names = layout.get_unique_names();
    let keys = names.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    Ok(Box::new(JsonLinesEncoder { buffer: LineBuffer::new(writer), keys }))
}

impl Encoder for JsonLinesEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        for (index, (key, cell)) in self.keys.iter().zip(cells).enumerate() {
            self.buffer.push(&[if index == 0 { "{" } else { "," }, key, ":"]);
            match cell.cell_type {
                CellType::Null => self.buffer.push(&["null"]),
                CellType::Json => self.buffer.push(&[cell.text]),
                _ => serde_json::to_writer(&mut self.buffer.bytes, cell.text)?,
            }
        }
        self.buffer.write_line(&["}"])
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        self.buffer.flush()
    }
}
