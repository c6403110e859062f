//! The table of input formats, and the choice among them.

use std::str::FromStr;

use super::formats::*;
use super::input::{FormatClass, FormatReader, Sample};
use crate::files::filter::OptionParseError;
use crate::files::options::{InputFormat, ReadOptions};
use crate::kind::Kind;

pub struct FormatDescriptor {
    pub name: &'static str,
    extensions: &'static [&'static str],
    pub reader: &'static dyn FormatReader,
}

const fn register(
    name: &'static str,
    extensions: &'static [&'static str],
    reader: &'static dyn FormatReader,
) -> FormatDescriptor {
    FormatDescriptor { name, extensions, reader }
}

const LINES: FormatDescriptor = register("lines", &[], &line_list::LineList);

/// In the order of recognition. The last row with an extension is that extension's default.
static FORMATS: &[FormatDescriptor] = &[
    register("parquet", &["parquet", "pq"], &parquet::Parquet),
    register("xlsx", &["xlsx", "xlsm"], &xlsx::Xlsx),
    register("stix", &["stix", "stix2", "json"], &stix::Stix),
    register("misp", &["misp", "json"], &misp::Misp),
    register("ip-ranges", &["json"], &ip_ranges::IpRanges),
    register("jsonl", &["jsonl", "ndjson", "json"], &json_lines::JsonLines),
    register("json", &["json"], &json::Json),
    register("csv", &["csv"], &delimited::CSV),
    register("tsv", &["tsv", "tab"], &delimited::TSV),
    register("rpz", &["rpz", "zone"], &rpz::Rpz),
    register("unbound", &["unbound"], &unbound::Unbound),
    register("dnsmasq", &["dnsmasq"], &dnsmasq::Dnsmasq),
    register("nftables", &["nft", "nftables"], &nftables::Nftables),
    register("ipset", &["ipset"], &ipset::Ipset),
    register("nginx", &[], &nginx::Nginx),
    register("emule", &[], &emule::Emule),
    register("adblock", &["adblock"], &adblock::Adblock),
    register("hosts", &["hosts"], &line_list::Hosts),
    LINES,
];

/// Selects the format of a file that has this `extension` and starts with `sample`.
///
/// Also returns whether `options.format` decided.
pub fn select_format(
    sample: &Sample,
    extension: &str,
    options: &ReadOptions,
    is_only_source: bool,
) -> (&'static FormatDescriptor, bool) {
    let recognize = |format: &&FormatDescriptor| format.reader.recognize(sample, options);
    let is_list = |format: &&FormatDescriptor| format.reader.class() == FormatClass::List;
    let by_extension = || FORMATS.iter().filter(|format| format.extensions.contains(&extension));
    if let Some(requested) = options.format
        && let Some(format) = FORMATS.iter().find(|format| format.name == requested.name)
        && (is_only_source
            || format.extensions.contains(&extension)
            || by_extension().all(|format| is_list(&format)))
    {
        return (format, true);
    }
    let binary = FORMATS.iter().filter(|format| format.reader.class() == FormatClass::Binary);
    let is_plain = || options.kind == Kind::Text || LINES.reader.recognize(sample, options);
    let format = (binary.chain(by_extension()).find(recognize))
        .or_else(|| by_extension().next_back().filter(|format| !is_list(format) || !is_plain()))
        .or_else(|| FORMATS.iter().find(recognize));
    (format.unwrap_or(&LINES), false)
}

impl InputFormat {
    /// The names of all input formats.
    pub fn list_names() -> Vec<&'static str> {
        FORMATS.iter().map(|format| format.name).collect()
    }
}

/// An extension is accepted in place of a name.
impl FromStr for InputFormat {
    type Err = OptionParseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let requested = &*name.to_ascii_lowercase();
        let is_match = |format: &&FormatDescriptor| {
            format.name == requested || format.extensions.contains(&requested)
        };
        let format = FORMATS.iter().rfind(is_match).map(|format| Self { name: format.name });
        format.ok_or_else(|| OptionParseError::UnknownFormat {
            name: name.into(),
            available: Self::list_names(),
        })
    }
}
