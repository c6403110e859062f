//! The registry of output formats. A new format is one module and one row of `FORMATS`.

mod adblock;
mod delimited;
mod dnsmasq;
mod hosts;
mod ipset;
mod json_lines;
mod misp;
mod nftables;
#[cfg(feature = "parquet")]
mod parquet;
mod rpz;
mod stix;
mod unbound;
mod xlsx;

use std::path::Path;
use std::{fmt, io};

use super::encoder::{BoxedEncoder, FormatDescriptor, Layout, ResultShape, SubdomainRule, Writer};

const FORMATS: &[&FormatDescriptor] = &[
    &delimited::LINES,
    &delimited::CSV,
    &delimited::TSV,
    &json_lines::FORMAT,
    #[cfg(feature = "parquet")]
    &parquet::FORMAT,
    &xlsx::FORMAT,
    &hosts::FORMAT,
    &adblock::FORMAT,
    &dnsmasq::FORMAT,
    &unbound::FORMAT,
    &rpz::FORMAT,
    &nftables::FORMAT,
    &ipset::FORMAT,
    &stix::FORMAT,
    &misp::FORMAT,
];

/// A format in which results can be written.
#[derive(Clone, Copy)]
pub struct OutputFormat(&'static FormatDescriptor);

impl OutputFormat {
    /// One item a line, which is the default.
    pub const LINES: Self = Self(&delimited::LINES);
    /// Comma-separated values.
    pub const CSV: Self = Self(&delimited::CSV);

    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        FORMATS.iter().copied().map(Self)
    }

    /// The format with this [`name`](Self::name), in either case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The format that has the longest extension with which `path` ends.
    pub fn from_path(path: &Path) -> Option<Self> {
        let file_name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let candidates = Self::all()
            .flat_map(|format| format.0.extensions.iter().map(move |suffix| (format, suffix)))
            .filter(|(_, suffix)| {
                file_name.strip_suffix(*suffix).is_some_and(|stem| stem.ends_with('.'))
            });
        candidates.max_by_key(|(_, suffix)| suffix.len()).map(|(format, _)| format)
    }

    /// The name, such as `rpz`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The usual extension, without the dot.
    pub fn extension(self) -> &'static str {
        self.0.extensions[0]
    }

    /// Whether the format holds whole rows, and not only items.
    pub fn is_table(self) -> bool {
        self.0.item_kinds.is_none()
    }

    /// Whether the program that loads this format always applies a domain to the names under it.
    pub fn always_covers_subdomains(self) -> bool {
        self.0.subdomains == SubdomainRule::Always
    }

    /// Whether the format can hold a result of this shape.
    pub fn can_hold(self, shape: ResultShape) -> bool {
        match (shape, self.0.item_kinds) {
            (ResultShape::Shares, _) => [Self::LINES, Self::CSV].contains(&self),
            (_, None) => true,
            (ResultShape::Items(schema), Some(kinds)) => {
                schema.columns == 1 && kinds.contains(&schema.kind)
            }
            (_, Some(_)) => false,
        }
    }

    /// A bound on the size of a file of `item_count` items whose canonical forms take `item_bytes`.
    pub fn bound_file_bytes(self, item_count: u64, item_bytes: u64) -> u64 {
        const HEADER_BYTES: u64 = 16 << 10;
        // Hexadecimal, quoting and a wildcard rule each double an item. An IPv6 network takes 9
        // bytes more than twice its canonical form.
        HEADER_BYTES + 2 * item_bytes + item_count * (9 + self.0.row_overhead_bytes)
    }

    pub(super) fn can_cover_subdomains(self) -> bool {
        self.0.subdomains != SubdomainRule::Never
    }

    pub(super) fn is_binary(self) -> bool {
        self.0.is_binary
    }

    pub(super) fn create_encoder<'a>(
        self,
        writer: &'a mut Writer,
        layout: &Layout,
    ) -> io::Result<BoxedEncoder<'a>> {
        (self.0.create_encoder)(writer, layout)
    }
}

impl PartialEq for OutputFormat {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for OutputFormat {}

impl fmt::Display for OutputFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for OutputFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
