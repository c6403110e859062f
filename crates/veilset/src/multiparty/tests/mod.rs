//! Tests of whole runs. They are unit tests because some fix the seed or narrow the tags.

mod exactness;
mod failures;
mod privacy;

use std::collections::BTreeSet;

use rand::RngExt;
use veilset_blocks::Prg;
use veilset_channel::group::Group;
use veilset_lists::{ItemSet, Items, Kind};

use super::job::run_in_groups;
use super::{GroupJob, GroupOptions, GroupOutcome, ResultSet};
use crate::{BatchSource, Failure, Operation};

type RunResult = Result<GroupOutcome, Failure>;

fn create_options() -> GroupOptions {
    GroupOptions { memory: Some(1 << 30), threads: 1.try_into().ok(), ..GroupOptions::default() }
}

fn parse_set(kind: Kind, entries: &str) -> ItemSet {
    ItemSet::parse(kind, entries.split_whitespace()).unwrap()
}

/// About `count` items of `kind`, with lengths on both sides of the 16 bytes of a head.
fn generate_set(kind: Kind, count: usize, seed: u128) -> ItemSet {
    let mut rng = Prg::from_key(seed);
    let generate_entry = |index: usize| {
        let hex = format!("{:032x}{:032x}", rng.random::<u128>(), rng.random::<u128>());
        let word = &hex[..1 + index % 50];
        match kind {
            Kind::Ip if index.is_multiple_of(2) => {
                std::net::Ipv4Addr::from(rng.random::<u32>()).to_string()
            }
            Kind::Ip => format!("2001:db8::{}:{index:x}", &hex[..4]),
            Kind::Cidr => format!("10.{}.{}.0/24", rng.random::<u8>(), rng.random::<u8>()),
            Kind::Text => word.repeat(1 + index % 3),
            Kind::Domain => format!("{word}.example"),
            Kind::Url => format!("https://example.com/{word}"),
            Kind::Email => format!("{word}@example.com"),
            Kind::Hash => hex[..[32, 40, 64][index % 3]].to_owned(),
            Kind::Md5 => hex[..32].to_owned(),
            Kind::Sha1 => hex[..40].to_owned(),
            Kind::Sha256 => hex,
            Kind::Phone => format!("+4479{:08}", rng.random_range(0..100_000_000)),
        }
    };
    ItemSet::parse(kind, (0..count).map(generate_entry)).unwrap()
}

/// Gives member k the items for whose index `get_holders` sets bit k.
fn deal_items(
    union: &ItemSet,
    member_count: usize,
    get_holders: impl Fn(usize) -> usize,
) -> Vec<ItemSet> {
    let deal_list = |member: usize| {
        let mut indices = 0..;
        union.filter(|_| get_holders(indices.next().unwrap()) >> member & 1 == 1)
    };
    (0..member_count).map(deal_list).collect()
}

/// Deals the items to every non-empty subset of the members in turn.
fn deal_to_all_subsets(union: &ItemSet, member_count: usize) -> Vec<ItemSet> {
    deal_items(union, member_count, |index| 1 + index % ((1 << member_count) - 1))
}

fn create_set<T: AsRef<[u8]>>(kind: Kind, items: impl IntoIterator<Item = T>) -> ItemSet {
    let mut all = Items::new(kind.width());
    all.extend(items);
    ItemSet::new(kind, all)
}

fn create_jobs<'a>(
    lists: &'a [ItemSet],
    previous: Option<&'a ItemSet>,
    options: &GroupOptions,
) -> Vec<GroupJob<'a>> {
    let create_job = |list| match previous {
        None => GroupJob::new(Operation::Union, list, options.clone()),
        Some(previous) => GroupJob::with_previous(list, previous, options.clone()),
    };
    lists.iter().map(|list| create_job(list).unwrap()).collect()
}

fn run_jobs_over(jobs: &[GroupJob], groups: Vec<Group>) -> Vec<RunResult> {
    run_in_groups(&Vec::from_iter(jobs), groups)
}

fn run_jobs(jobs: &[GroupJob]) -> Vec<RunResult> {
    super::run_locally(&Vec::from_iter(jobs))
}

fn create_groups_with_absent_member(member_count: usize) -> Vec<Group> {
    let groups = Group::create_in_memory(member_count).into_iter();
    groups.map(|group| group.with_absent_names(vec!["west".to_owned()])).collect()
}

fn collect_items(source: &dyn BatchSource) -> BTreeSet<Vec<u8>> {
    let batches = source.read_batches().map(Result::unwrap);
    batches.flat_map(|batch| Vec::from_iter(batch.items.iter().map(<[u8]>::to_vec))).collect()
}

fn load_strings(set: ResultSet) -> Vec<String> {
    set.load().unwrap().items.to_strings()
}
