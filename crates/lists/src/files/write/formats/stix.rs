//! A STIX 2.1 bundle with one indicator for each item.

use std::io::{self, Write};

use uuid::Uuid;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Cells, Encoder, FormatDescriptor, INDICATOR_KINDS, Layout, LineBuffer,
    SubdomainRule, WriteStatistics, Writer, format_current_time, get_item, is_ipv6,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "stix",
    extensions: &["stix", "stix2", "stix.json", "stix2.json"],
    item_kinds: Some(INDICATOR_KINDS),
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 320,
    is_binary: false,
    create_encoder,
};

struct StixEncoder<'a> {
    buffer: LineBuffer<'a>,
    kind: Kind,
    time: String,
    is_empty: bool,
}

fn create_encoder<'a>(writer: &'a mut Writer, layout: &Layout) -> io::Result<BoxedEncoder<'a>> {
    let mut buffer = LineBuffer::new(writer);
    write!(buffer.bytes, r#"{{"type":"bundle","id":"bundle--{}""#, Uuid::new_v4())?;
    let time = format_current_time();
    Ok(Box::new(StixEncoder { buffer, kind: layout.kind, time, is_empty: true }))
}

/// The object path that a pattern compares with `item`.
fn get_object_path(kind: Kind, item: &str) -> &'static str {
    match (kind, item.len() * 4) {
        (Kind::Ip | Kind::Cidr, _) if is_ipv6(item) => "ipv6-addr:value",
        (Kind::Ip | Kind::Cidr, _) => "ipv4-addr:value",
        (Kind::Domain, _) => "domain-name:value",
        (Kind::Url, _) => "url:value",
        (Kind::Email, _) => "email-addr:value",
        (_, 128) => "file:hashes.MD5",
        (_, 160) => "file:hashes.'SHA-1'",
        (_, 224) => "file:hashes.'SHA-224'",
        (_, 256) => "file:hashes.'SHA-256'",
        (_, 384) => "file:hashes.'SHA-384'",
        _ => "file:hashes.'SHA-512'",
    }
}

impl Encoder for StixEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        let item = get_item(cells);
        // These are the only escapes of a pattern's string literal.
        let literal = item.replace('\\', r"\\").replace('\'', r"\'");
        let pattern = format!("[{} = '{literal}']", get_object_path(self.kind, item));
        // The specification forbids an empty list, so `objects` starts with the first item.
        let is_first = std::mem::take(&mut self.is_empty);
        self.buffer.write_line(&[if is_first { r#","objects":["# } else { "," }])?;
        let (id, time) = (Uuid::new_v4(), &self.time);
        write!(
            self.buffer.bytes,
            r#"{{"type":"indicator","spec_version":"2.1","id":"indicator--{id}","created":"{time}","modified":"{time}","valid_from":"{time}","pattern_type":"stix","pattern":"#
        )?;
        serde_json::to_writer(&mut self.buffer.bytes, &pattern)?;
        self.buffer.push(&["}"]);
        Ok(())
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        self.buffer.write_line(&[if self.is_empty { "}" } else { "\n]}" }])?;
        self.buffer.flush()
    }
}
