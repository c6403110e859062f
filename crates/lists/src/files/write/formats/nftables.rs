//! A script for `nft -f` that replaces the contents of one set for each address family.

use std::io;

use crate::files::write::encoder::{
    ADDRESS_KINDS, BoxedEncoder, Cells, Encoder, FormatDescriptor, Layout, LineBuffer,
    SubdomainRule, WriteStatistics, Writer, get_item, is_ipv6,
};

pub(super) const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "nftables",
    extensions: &["nft", "nftables"],
    item_kinds: Some(ADDRESS_KINDS),
    subdomains: SubdomainRule::Optional,
    row_overhead_bytes: 4,
    is_binary: false,
    create_encoder,
};

const IPV4_SET: &str = "blocklist_v4";
const IPV6_SET: &str = "blocklist_v6";

struct NftablesEncoder<'a> {
    buffer: LineBuffer<'a>,
    /// The set whose `add element` command is open.
    open_set: Option<&'static str>,
}

fn create_encoder<'a>(writer: &'a mut Writer, _: &Layout) -> io::Result<BoxedEncoder<'a>> {
    let mut buffer = LineBuffer::new(writer);
    buffer.write_line(&["table inet veilset {"])?;
    for (set, element_type) in [(IPV4_SET, "ipv4_addr"), (IPV6_SET, "ipv6_addr")] {
        // Without `auto-merge`, nft rejects networks that overlap.
        let flags = "\n\t\tflags interval\n\t\tauto-merge\n\t}";
        buffer.write_line(&["\tset ", set, " {\n\t\ttype ", element_type, flags])?;
    }
    buffer.write_line(&["}"])?;
    for set in [IPV4_SET, IPV6_SET] {
        buffer.write_line(&["flush set inet veilset ", set])?;
    }
    Ok(Box::new(NftablesEncoder { buffer, open_set: None }))
}

impl NftablesEncoder<'_> {
    fn close_command(&mut self) {
        if self.open_set.take().is_some() {
            self.buffer.push(&["}\n"]);
        }
    }
}

impl Encoder for NftablesEncoder<'_> {
    fn write_row(&mut self, cells: Cells) -> io::Result<()> {
        let network = get_item(cells);
        let set = if is_ipv6(network) { IPV6_SET } else { IPV4_SET };
        if self.open_set != Some(set) {
            self.close_command();
            self.buffer.write_line(&["add element inet veilset ", set, " {"])?;
            self.open_set = Some(set);
        }
        self.buffer.write_line(&["\t", network, ","])
    }

    fn finish(&mut self, _: &mut WriteStatistics) -> io::Result<()> {
        self.close_command();
        self.buffer.flush()
    }
}
