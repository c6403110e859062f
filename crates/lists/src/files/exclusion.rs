//! An allowlist that is subtracted from a list before a run, and from the result after it.

use std::io;
use std::path::PathBuf;

use super::rows::Row;
use super::write::SortedItems;
use super::{AnyList, FileError, LargeList, List, ReadOptions, ReadStatistics, read_list};
use crate::message::impl_error;
use crate::{
    Batch, ExternalSorter, ItemSet, Items, Kind, LargeSet, Network, OptionFormatter, SpillContext,
    parent_domains,
};

/// Items that are neither contributed to a run nor accepted from it.
///
/// A network excludes the addresses in it, and splits a wider network into the parts outside it.
/// With `subdomains`, a domain also excludes the names under it.
///
/// ```
/// use veilset_lists::{Exclusion, ItemSet, Kind};
///
/// let exclusion = Exclusion::new(ItemSet::parse(Kind::Cidr, ["192.0.2.64/26"])?, false);
/// let rest = exclusion.filter_set(&ItemSet::parse(Kind::Cidr, ["192.0.2.0/24"])?);
/// assert_eq!(rest.to_strings(), ["192.0.2.0/26", "192.0.2.128/25"]);
/// # Ok::<(), veilset_lists::BadEntry>(())
/// ```
pub struct Exclusion {
    items: ItemSet,
    /// For addresses and networks, the disjoint sorted networks of IPv6 and of IPv4.
    networks: Option<[Vec<Network>; 2]>,
    subdomains: bool,
}

/// Why an [`Exclusion`] could not be applied to a list.
#[derive(Debug)]
#[non_exhaustive]
pub enum ExclusionError {
    /// A network that has a value is excluded only in part, so the rest has no defined value.
    PartlyExcludedValue {
        /// The network.
        network: Network,
    },
    /// Reading or writing a spill file failed.
    Spill {
        /// The cause.
        error: io::Error,
    },
}

impl ExclusionError {
    /// The message, with options spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        match self {
            Self::PartlyExcludedValue { network } => format!(
                "{} removes only part of {network}, whose value cannot be divided; \
                 exclude all of it or none",
                format_option("exclude", None)
            ),
            Self::Spill { error } => error.to_string(),
        }
    }
}

impl_error!(ExclusionError);

impl From<io::Error> for ExclusionError {
    fn from(error: io::Error) -> Self {
        Self::Spill { error }
    }
}

impl Exclusion {
    /// Excludes `items`, which have the list's schema. Networks may be excluded from addresses.
    /// For records with several keys, they are the [`keys`](crate::RecordSet::keys) of other records.
    pub fn new(items: ItemSet, subdomains: bool) -> Self {
        let networks = is_address_set(&items).then(|| {
            let networks = ItemSet::from_networks(items.iter().map(to_network));
            let (ipv4, ipv6) =
                networks.aggregate_networks().networks().partition(|network| network.is_ipv4());
            [ipv6, ipv4]
        });
        let subdomains = subdomains && items.schema() == Kind::Domain.into();
        Self { items, networks, subdomains }
    }

    /// Reads an allowlist for a list that is read with `list_options`.
    ///
    /// A bad line is always an error, because an entry that is skipped would end up blocked.
    /// The list's key columns are used only if the files cannot be read without them, or if a
    /// record matches by any of them.
    pub fn read_files(
        paths: &[PathBuf],
        list_options: &ReadOptions,
    ) -> Result<(Self, Vec<ReadStatistics>), FileError> {
        let (schema, subdomains) = (list_options.schema(), list_options.subdomains);
        let kind = if schema == Kind::Ip.into() { Kind::Cidr } else { list_options.kind };
        let plain = ReadOptions {
            subdomains,
            encoding: list_options.encoding,
            region: list_options.region.clone(),
            hash: list_options.hash,
            computes_sha256: list_options.computes_sha256,
            ..ReadOptions::new(kind)
        };
        let read_columns = || {
            let (columns, any_kinds) =
                (list_options.columns.clone(), list_options.any_kinds.clone());
            read_list(
                paths,
                &ReadOptions { columns, any_kinds, header: list_options.header, ..plain.clone() },
            )
        };
        let list = match list_options.columns.len() {
            _ if !list_options.any_kinds.is_empty() => read_columns(),
            0 => read_list(paths, &plain),
            1 => read_list(paths, &plain).or_else(|error| read_columns().or(Err(error))),
            _ => read_columns(),
        }?;
        let items = list.records.map_or(list.set, |records| records.set.keys().clone());
        Ok((Self::new(items, subdomains), list.statistics))
    }

    /// The excluded items.
    pub fn items(&self) -> &ItemSet {
        &self.items
    }

    /// Whether nothing is excluded.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// What remains of `set`.
    pub fn filter_set(&self, set: &ItemSet) -> ItemSet {
        let mut items = Items::new(set.width());
        set.iter().for_each(|item| self.push_remainder(item, &mut items));
        ItemSet::new(set.schema(), items)
    }

    /// What remains of `batch`, with the values and rows of those items.
    pub fn filter_batch(&self, batch: &Batch) -> Result<Batch, ExclusionError> {
        self.filter_columns(&batch.items, batch.values.as_deref(), batch.payload.as_ref())
    }

    /// What remains of `set`, with the values and rows of those items.
    pub fn filter_large_set(
        &self,
        set: &LargeSet,
        spill: &SpillContext,
    ) -> Result<LargeSet, ExclusionError> {
        let mut sorter = ExternalSorter::new(set.schema(), spill);
        for batch in set.batches() {
            sorter.push(self.filter_batch(&batch?)?)?;
        }
        Ok(sorter.finish()?)
    }

    /// What remains of `list`. A record is removed if any of its keys is excluded.
    pub fn filter_list(
        &self,
        list: AnyList,
        spill: &SpillContext,
    ) -> Result<AnyList, ExclusionError> {
        Ok(match list {
            AnyList::Memory(mut list) if list.records.is_some() => {
                let records = list.records.take().expect("the guard has checked");
                let is_removed = self.flag_excluded_keys(records.set.keys())?;
                list.records = Some(records.remove_records_by_key(&is_removed).into());
                AnyList::Memory(list)
            }
            AnyList::Memory(list) => {
                let Batch { items: set, values, payload: rows } =
                    self.filter_columns(&list.set, list.values.as_deref(), list.rows.as_ref())?;
                AnyList::Memory(List { set, values, rows, ..list })
            }
            AnyList::Large(list) => {
                AnyList::Large(LargeList { set: self.filter_large_set(&list.set, spill)?, ..list })
            }
        })
    }

    /// The excluded domains that lie under a domain of `result`. No format can leave such a gap,
    /// so they are still blocked wherever a domain covers the names under it.
    pub fn find_covered_domains<'a>(
        &self,
        result: impl Into<SortedItems<'a>>,
    ) -> io::Result<ItemSet> {
        if self.items.schema() != Kind::Domain.into() {
            return Ok(ItemSet::empty(self.items.schema()));
        }
        let mut parents = Items::new(self.items.width());
        parents.extend(self.items.iter().flat_map(parent_domains));
        let parents = ItemSet::new(Kind::Domain, parents);
        let mut listed = Items::new(parents.width());
        result.into().visit_batches(|batch| {
            listed.extend(batch.items.iter().filter(|domain| parents.contains(domain)));
            Ok(())
        })?;
        let listed = ItemSet::new(Kind::Domain, listed);
        Ok(self.items.filter(|domain| parent_domains(domain).any(|parent| listed.contains(parent))))
    }

    /// For each of the `keys` of records, whether it is excluded.
    fn flag_excluded_keys(&self, keys: &ItemSet) -> Result<Vec<bool>, ExclusionError> {
        let mut remainder = Items::new(keys.width());
        let is_excluded = |key: &[u8]| {
            remainder.truncate(0);
            self.push_remainder(key, &mut remainder);
            match remainder.iter().next() {
                Some(part) if part != key => {
                    Err(ExclusionError::PartlyExcludedValue { network: to_network(key) })
                }
                part => Ok(part.is_none()),
            }
        };
        keys.iter().map(is_excluded).collect()
    }

    fn filter_columns(
        &self,
        set: &ItemSet,
        values: Option<&[i64]>,
        rows: Option<&Items>,
    ) -> Result<Batch, ExclusionError> {
        let mut kept_items = Items::new(set.width());
        let (mut kept_values, mut kept_rows) = (Vec::new(), Items::new(Batch::PAYLOAD_WIDTH));
        for (index, item) in set.iter().enumerate() {
            let start = kept_items.len();
            self.push_remainder(item, &mut kept_items);
            let part_count = kept_items.len() - start;
            if part_count == 0 {
                continue;
            }
            if let Some(values) = values {
                if kept_items.get(start) != item {
                    return Err(ExclusionError::PartlyExcludedValue { network: to_network(item) });
                }
                kept_values.push(values[index]);
            }
            match rows.map(|rows| rows.get(index)) {
                Some(rows) if part_count == 1 => kept_rows.push(rows),
                Some(rows) => {
                    kept_rows.extend(std::iter::repeat_n(Row::mark_shared(rows), part_count));
                }
                None => {}
            }
        }
        let (values, rows) = (values.map(|_| kept_values), rows.map(|_| kept_rows));
        let batch = Batch::from_unsorted(set.schema(), kept_items, values, rows);
        Ok(batch.expect("items with values stay distinct, so no values are added"))
    }

    /// Appends what remains of `item`: nothing, the item, or the parts of a network.
    fn push_remainder(&self, item: &[u8], remainder: &mut Items) {
        let Some(families) = &self.networks else {
            let is_excluded = self.items.contains(item)
                || self.subdomains && parent_domains(item).any(|name| self.items.contains(name));
            return remainder.extend((!is_excluded).then_some(item));
        };
        let network = to_network(item);
        let excluded = &families[usize::from(network.is_ipv4())];
        subtract_networks(network, excluded, &mut |part| {
            remainder.push(&part.to_bytes()[..item.len()]);
        });
    }
}

/// Calls `emit` with the fewest networks that make up `network` without `excluded`, which is sorted
/// and disjoint. The recursion is at most 128 deep.
fn subtract_networks(network: Network, excluded: &[Network], emit: &mut impl FnMut(Network)) {
    let start = excluded.partition_point(|other| other.last_address() < network.first_address());
    match excluded.get(start).filter(|other| other.first_address() <= network.last_address()) {
        None => emit(network),
        Some(other) if other.contains(network) => {}
        Some(_) => network
            .subnets(network.prefix_len() + 1)
            .for_each(|half| subtract_networks(half, &excluded[start..], emit)),
    }
}

fn is_address_set(set: &ItemSet) -> bool {
    set.schema().columns == 1 && matches!(set.kind(), Kind::Ip | Kind::Cidr)
}

/// The network of a canonical item of kind `ip` or `cidr`.
fn to_network(item: &[u8]) -> Network {
    match item.try_into() {
        Ok(address) => Network::host(u128::from_be_bytes(address)),
        Err(_) => Network::from_bytes(item).expect("an address or a canonical network"),
    }
}
