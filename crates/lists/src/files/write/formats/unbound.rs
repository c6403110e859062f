//! Unbound local zones, in a `server:` clause of their own.

use std::io;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Entry, FormatDescriptor, ItemEncoder, Layout, SubdomainRule, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "unbound",
    extensions: &["unbound"],
    item_kinds: Some(&[Kind::Domain]),
    subdomains: SubdomainRule::Always,
    row_overhead_bytes: 32,
    is_binary: false,
    create_encoder,
};

fn create_encoder<'a>(writer: &'a mut Writer, _: &Layout) -> io::Result<BoxedEncoder<'a>> {
    Ok(ItemEncoder::create(writer, "server:\n", |domain, buffer| {
        buffer.push(&["local-zone: \"", domain, ".\" always_nxdomain"]);
        Entry::Rule
    }))
}
