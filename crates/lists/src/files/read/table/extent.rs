//! Networks that span two columns: an address, and its prefix length, netmask, end or size.

use crate::amount::parse_amount;
use crate::canonical::address::{parse_address, parse_netmask};
use crate::files::content_error::ContentError;
use crate::files::read::network_extent::Evidence;
use crate::files::record::Record;
use crate::kind::Kind;
use crate::network::Network;

/// Pairs of words that name the ends of a range, and whether they can also name two hosts.
const RANGE_WORDS: [(&str, &str, bool); 7] = [
    ("start", "end", false),
    ("start", "stop", false),
    ("begin", "end", false),
    ("min", "max", false),
    ("low", "high", false),
    ("first", "last", true),
    ("from", "to", true),
];

/// The column that completes the address in the key column. Earlier variants are preferred.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    End(usize),
    Start(usize),
    /// A prefix length or a netmask.
    Prefix(usize),
    Size(usize),
}

impl Extent {
    pub fn column(self) -> usize {
        let (Self::End(column) | Self::Start(column) | Self::Prefix(column) | Self::Size(column)) =
            self;
        column
    }

    /// The entry that `address` and this column of `record` make together; `None` if `address` is
    /// the whole entry.
    pub fn join(self, address: &str, record: &Record) -> Option<String> {
        let (first, other) = (parse_host(address)?, record.cells.trimmed(self.column()));
        // Without its extent, an address that ends in `.0` is more likely a network than a host.
        if other.is_empty() && first.trailing_zeros() < 8 {
            return None;
        }
        Some(match (self, parse_number(other)) {
            (Self::End(_), _) => format!("{address}-{other}"),
            (Self::Start(_), _) => format!("{other}-{address}"),
            (Self::Prefix(_), Some(prefix_len)) => format!("{address}/{prefix_len}"),
            (Self::Size(_), Some(size @ 1..)) => {
                format!("{address}-{}", Network::host(first.saturating_add(u128::from(size) - 1)))
            }
            (Self::Prefix(_), None) => format!("{address}/{other}"),
            (Self::Size(_), _) => format!("{address} + {other}"),
        })
    }
}

fn parse_host(cell: &str) -> Option<u128> {
    parse_address(cell).ok().filter(|_| !cell.contains(['/', '-']))
}

fn parse_number(cell: &str) -> Option<u64> {
    parse_amount(cell.strip_prefix('/').unwrap_or(cell), 0).ok()?.try_into().ok()
}

/// What the cells of one column are to the addresses in the key column.
#[derive(Default)]
struct ColumnProfile {
    filled_count: usize,
    number_count: usize,
    netmask_count: usize,
    address_count: usize,
    /// Rows in which the key is below this column's address, in the same /16 for `near_count`.
    below_count: usize,
    near_count: usize,
    above_count: usize,
    prefix: Evidence,
    size: Evidence,
    end: Evidence,
    start: Evidence,
}

impl ColumnProfile {
    fn observe(&mut self, address: u128, cell: &str) {
        self.filled_count += usize::from(!cell.is_empty());
        self.number_count += usize::from(
            parse_number(cell).is_none()
                && cell.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite),
        );
        if let Some(number) = parse_number(cell) {
            self.number_count += 1;
            self.prefix.observe_prefix_len(address, number);
            self.size.observe_count(address, number);
        } else if let Some(prefix_len) = parse_netmask(cell).filter(|_| cell.starts_with("255.")) {
            self.netmask_count += 1;
            self.prefix.observe_prefix_len(address, (prefix_len - Network::IPV4_OFFSET).into());
        } else if let Some(other) = parse_host(cell) {
            self.address_count += 1;
            self.below_count += usize::from(address < other);
            self.near_count += usize::from(address < other && (address ^ other) >> 16 == 0);
            self.above_count += usize::from(address > other);
            self.end.observe_range(address, other);
            self.start.observe_range(other, address);
        }
    }

    /// `Err` means that the column is ambiguous. Names are in lower case, and empty if absent.
    fn classify(
        &self,
        column: usize,
        name: &str,
        key_name: &str,
        kind: Kind,
    ) -> Result<Option<Extent>, ()> {
        let is_mostly = |count: usize| 2 * count > self.filled_count;
        let has_word = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let are_range_names = |first: &str, last: &str, is_ordered: bool| {
            RANGE_WORDS.iter().any(|&(start, end, can_be_hosts)| {
                first.contains(start)
                    && first.replacen(start, end, 1) == last
                    && (!can_be_hosts || is_ordered && kind == Kind::Cidr)
            })
        };
        if is_mostly(self.address_count) {
            return if self.end.is_supported()
                || are_range_names(key_name, name, self.above_count == 0)
            {
                Ok(Some(Extent::End(column)))
            } else if self.start.is_supported()
                || are_range_names(name, key_name, self.below_count == 0)
            {
                Ok(Some(Extent::Start(column)))
            } else if name.is_empty()
                && kind == Kind::Cidr
                && self.above_count == 0
                && self.near_count > 0
            {
                Err(())
            } else {
                Ok(None)
            };
        }
        let is_named_prefix = has_word(&["prefix", "mask", "cidr"])
            && (self.filled_count == 0 || self.number_count + self.netmask_count > 0);
        if is_named_prefix || is_mostly(self.netmask_count) {
            // An inventory lists hosts beside the masks of their subnets.
            return match (self.prefix.is_contradicted(), kind) {
                (false, _) => Ok(Some(Extent::Prefix(column))),
                (true, Kind::Cidr) => Err(()),
                (true, _) => Ok(None),
            };
        }
        match (self.prefix.is_supported(), self.size.is_supported()) {
            (true, _) if has_word(&["len", "bits", "subnet"]) => Ok(Some(Extent::Prefix(column))),
            (false, true) if has_word(&["count", "size", "hosts", "addresses"]) => {
                Ok(Some(Extent::Size(column)))
            }
            (false, false) => Ok(None),
            _ => Err(()),
        }
    }
}

/// Finds which of `columns` is the extent of the addresses in the column `key` of `rows`.
pub fn find_extent(
    rows: &[&Record],
    names: &[String],
    key: usize,
    columns: impl Iterator<Item = usize>,
    kind: Kind,
) -> Result<Option<Extent>, ContentError> {
    let with_address = |row: &&'_ Record| parse_host(row.cells.trimmed(key));
    let addresses = Vec::from_iter(rows.iter().map(with_address));
    if !matches!(kind, Kind::Ip | Kind::Cidr) || addresses.iter().all(Option::is_none) {
        return Ok(None);
    }
    let get_name =
        |column: usize| names.get(column).map(|name| name.to_lowercase()).unwrap_or_default();
    let (mut extents, mut ambiguous) = (Vec::new(), None);
    for column in columns.filter(|&column| column != key) {
        let mut profile = ColumnProfile::default();
        for (row, address) in rows.iter().zip(&addresses) {
            address.iter().for_each(|&address| profile.observe(address, row.cells.trimmed(column)));
        }
        match profile.classify(column, &get_name(column), &get_name(key), kind) {
            Ok(extent) => extents.extend(extent),
            Err(()) => ambiguous = ambiguous.or(Some(column)),
        }
    }
    match (extents.into_iter().min(), ambiguous) {
        (None, Some(column)) => Err(ContentError::AmbiguousExtent { column: column + 1 }),
        (extent, _) => Ok(extent),
    }
}
