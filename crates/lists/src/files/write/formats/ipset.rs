//! Commands for `ipset restore` that replace the contents of one set for each address family.

use std::io;

use crate::files::write::encoder::{
    ADDRESS_KINDS, BoxedEncoder, Entry, FormatDescriptor, ItemEncoder, Layout, SubdomainRule,
    Writer, is_ipv6,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "ipset",
    extensions: &["ipset"],
    item_kinds: Some(ADDRESS_KINDS),
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 16,
    is_binary: false,
    create_encoder,
};

/// `maxelem` is constant because `-exist` accepts an existing set only with the same parameters.
const HEADER: &str = "\
create veilset-v4 hash:net family inet maxelem 1073741824 -exist
create veilset-v6 hash:net family inet6 maxelem 1073741824 -exist
flush veilset-v4
flush veilset-v6
";

fn create_encoder<'a>(writer: &'a mut Writer, _: &Layout) -> io::Result<BoxedEncoder<'a>> {
    Ok(ItemEncoder::create(writer, HEADER, |network, buffer| {
        // `hash:net` cannot store a prefix length of 0.
        match network {
            "0.0.0.0/0" => buffer.push(&["add veilset-v4 0.0.0.0/1\nadd veilset-v4 128.0.0.0/1"]),
            "::/0" => buffer.push(&["add veilset-v6 ::/1\nadd veilset-v6 8000::/1"]),
            _ if is_ipv6(network) => buffer.push(&["add veilset-v6 ", network]),
            _ => buffer.push(&["add veilset-v4 ", network]),
        }
        Entry::Rule
    }))
}
