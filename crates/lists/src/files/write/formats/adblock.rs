//! Adblock filter rules, as AdGuard Home, Pi-hole and browser extensions load them.

use std::io;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Entry, FormatDescriptor, ItemEncoder, Layout, SubdomainRule, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "adblock",
    extensions: &["adblock"],
    item_kinds: Some(&[Kind::Domain]),
    subdomains: SubdomainRule::Always,
    row_overhead_bytes: 4,
    is_binary: false,
    create_encoder,
};

fn create_encoder<'a>(writer: &'a mut Writer, _: &Layout) -> io::Result<BoxedEncoder<'a>> {
    Ok(ItemEncoder::create(writer, "[Adblock Plus 2.0]\n", |domain, buffer| {
        buffer.push(&["||", domain, "^"]);
        Entry::Rule
    }))
}
