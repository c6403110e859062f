//! dnsmasq options. The address `#` answers with 0.0.0.0 or `::`.

use std::io;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Entry, FormatDescriptor, ItemEncoder, Layout, SubdomainRule, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "dnsmasq",
    extensions: &["dnsmasq"],
    item_kinds: Some(&[Kind::Domain]),
    subdomains: SubdomainRule::Always,
    row_overhead_bytes: 12,
    is_binary: false,
    create_encoder,
};

fn create_encoder<'a>(writer: &'a mut Writer, _: &Layout) -> io::Result<BoxedEncoder<'a>> {
    Ok(ItemEncoder::create(writer, "", |domain, buffer| {
        buffer.push(&["address=/", domain, "/#"]);
        Entry::Rule
    }))
}
