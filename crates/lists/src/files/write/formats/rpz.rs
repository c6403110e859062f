//! A DNS response policy zone (draft-vixie-dnsop-dns-rpz) that answers NXDOMAIN.

use std::io;
use std::time::UNIX_EPOCH;

use crate::Kind;
use crate::files::write::encoder::{
    BoxedEncoder, Entry, FormatDescriptor, ItemEncoder, Layout, SubdomainRule, Writer,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "rpz",
    extensions: &["rpz", "zone"],
    item_kinds: Some(&[Kind::Domain]),
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 24,
    is_binary: false,
    create_encoder,
};

/// A name is relative to the zone, and one that exceeds 253 bytes with it stops the whole zone from
/// loading. This leaves room for `*.` and a zone name of 40 bytes.
const MAX_DOMAIN_BYTES: usize = 210;

fn create_encoder<'a>(writer: &'a mut Writer, layout: &Layout) -> io::Result<BoxedEncoder<'a>> {
    // Secondaries transfer a zone only if its serial number has grown, modulo 2^32.
    let serial = UNIX_EPOCH.elapsed().map_or(1, |time| time.as_secs() as u32);
    let header = format!(
        "$TTL 300\n@ IN SOA localhost. root.localhost. {serial} 3600 600 604800 300\n\
         @ IN NS localhost.\n"
    );
    let subdomains = layout.subdomains;
    Ok(ItemEncoder::create(writer, &header, move |domain, buffer| {
        // Under `rpz-ip`, `rpz-client-ip` and the like, a name is a rule for a whole network.
        let is_trigger = domain.rsplit('.').next().is_some_and(|label| label.starts_with("rpz-"));
        if is_trigger || domain.len() > MAX_DOMAIN_BYTES {
            buffer.push(&["; reserved or too long: ", domain]);
            return Entry::Comment;
        }
        buffer.push(&[domain, " CNAME ."]);
        if subdomains {
            buffer.push(&["\n*.", domain, " CNAME ."]);
        }
        Entry::Rule
    }))
}
