//! A hosts file that maps each domain to 0.0.0.0.

use std::io;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Entry, FormatDescriptor, ItemEncoder, Layout, SubdomainRule, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "hosts",
    extensions: &["hosts"],
    item_kinds: Some(&[Kind::Domain]),
    subdomains: SubdomainRule::Never,
    row_overhead_bytes: 20,
    is_binary: false,
    create_encoder,
};

fn create_encoder<'a>(writer: &'a mut Writer, _: &Layout) -> io::Result<BoxedEncoder<'a>> {
    Ok(ItemEncoder::create(writer, "", |domain, buffer| {
        // An entry for such a name would redirect the machine's own loopback name.
        let is_loopback = domain.split_once('.').is_some_and(|(host, parent)| {
            host.starts_with("localhost") && parent.starts_with("localdomain")
        });
        buffer.push(&[if is_loopback { "# reserved name: " } else { "0.0.0.0 " }, domain]);
        if is_loopback { Entry::Comment } else { Entry::Rule }
    }))
}
