//! JSON Lines: one object, string or number a line.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::leftovers::is_code_fence;
use crate::files::read::table::{TableReader, TableTraits};
use crate::kind::Kind;
use serde::de::IgnoredAny;

use crate::canonical::spelling::trim;
use crate::files::line_error::LineError;
use crate::files::read::input::{FormatClass, FormatReader, Input, Sample};
use crate::files::read::json::JsonColumns;
use crate::files::record::Record;

pub struct JsonLines;

impl FormatReader for JsonLines {
    /// A single line is left to the reader of documents.
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let mut lines = sample.iter_statements();
        let is_object = |line: &str| {
            line.starts_with("{\"") && line.ends_with('}')
                || line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok()
        };
        (options.kind != Kind::Text || options.requires_table())
            && lines.next().is_some_and(is_object)
            && lines.next().is_some()
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        let mut table = TableReader::new(builder.options, TableTraits::default());
        let mut columns = JsonColumns::new(builder.options, "value");
        let (mut text, mut record) = (input.into_text()?, Record::default());
        while let Some(line) = text.next_line()? {
            record.start(line.number);
            match str::from_utf8(line.bytes) {
                Ok(_) if is_code_fence(line.bytes) => {}
                Ok(json) => columns.parse_record(trim(json), &mut record)?,
                Err(_) => record.error = Some(LineError::Encoding),
            }
            table.push_record(&record, Some(&columns.names), builder)?;
        }
        table.finish(Some(&columns.names), builder)
    }

    fn class(&self) -> FormatClass {
        FormatClass::Table
    }
}
