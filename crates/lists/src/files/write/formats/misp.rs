//! An unpublished MISP event with one attribute for each item.

use std::io::{self, Write};

use uuid::Uuid;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Cells, Encoder, FormatDescriptor, INDICATOR_KINDS, Layout, LineBuffer,
    SubdomainRule, WriteStatistics, Writer, format_current_time, get_item,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "misp",
    extensions: &["misp", "misp.json"],
    item_kinds: Some(INDICATOR_KINDS),
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 128,
    is_binary: false,
    create_encoder,
};

struct MispEncoder<'a> {
    buffer: LineBuffer<'a>,
    kind: Kind,
    is_empty: bool,
}

fn create_encoder<'a>(writer: &'a mut Writer, layout: &Layout) -> io::Result<BoxedEncoder<'a>> {
    let mut buffer = LineBuffer::new(writer);
    let (id, time) = (Uuid::new_v4(), format_current_time());
    let date = &time[.."YYYY-MM-DD".len()];
    // The codes mean an undefined threat level, a completed analysis and "your organisation only".
    write!(
        buffer.bytes,
        r#"{{"Event":{{"uuid":"{id}","info":"Veilset result","date":"{date}","threat_level_id":"4","analysis":"2","distribution":"0","published":false,"Attribute":["#
    )?;
    Ok(Box::new(MispEncoder { buffer, kind: layout.kind, is_empty: true }))
}

/// The attribute type of `item`, and that type's default category.
fn classify_item(kind: Kind, item: &str) -> (&'static str, &'static str) {
    const NETWORK: &str = "Network activity";
    const PAYLOAD: &str = "Payload delivery";
    match (kind, item.len() * 4) {
        (Kind::Ip | Kind::Cidr, _) => ("ip-dst", NETWORK),
        (Kind::Domain, _) => ("domain", NETWORK),
        (Kind::Url, _) => ("url", NETWORK),
        (Kind::Email, _) => ("email-src", PAYLOAD),
        (_, 128) => ("md5", PAYLOAD),
        (_, 160) => ("sha1", PAYLOAD),
        (_, 224) => ("sha224", PAYLOAD),
        (_, 256) => ("sha256", PAYLOAD),
        (_, 384) => ("sha384", PAYLOAD),
        _ => ("sha512", PAYLOAD),
    }
}

impl Encoder for MispEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        let item = get_item(cells);
        let (id, (attribute_type, category)) = (Uuid::new_v4(), classify_item(self.kind, item));
        self.buffer.write_line(&[if std::mem::take(&mut self.is_empty) { "" } else { "," }])?;
        write!(
            self.buffer.bytes,
            r#"{{"uuid":"{id}","type":"{attribute_type}","category":"{category}","to_ids":true,"value":"#
        )?;
        serde_json::to_writer(&mut self.buffer.bytes, item)?;
        self.buffer.push(&["}"]);
        Ok(())
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        self.buffer.write_line(&["\n]}}"])?;
        self.buffer.flush()
    }
}
