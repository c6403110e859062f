//! A group's union: a full walk, or an update of the previous union.
//!
//! An update opens one OR for each previous item, and walks only the other items.

use veilset_lists::{ItemSet, Kind, Network};

use super::handshake::NO_PREVIOUS;
use super::options::{GroupOptions, MemoryLimits};
use super::sets::{self, ResultSet, SetBuilder};
use super::walk::context::{self, Context};
use super::walk::index::{CoveringIndex, Index};
use crate::alerts::UnionInspector;
use crate::error::{Inconsistency, Result};
use crate::input::BatchSource;

/// What a run does with the previous union.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It ignores it.
    Full,
    /// It keeps the previous items that some member still holds.
    Update,
    /// It keeps all previous items, so as not to show which only an absent member holds.
    Extend,
}

/// All that a member computes for a union before it connects.
pub struct UnionInput<'a> {
    own: &'a dyn BatchSource,
    /// Both the full index and that for an update are ready, since only the handshake tells which
    /// is needed, and the time to build one shows the list's size.
    indexes: Indexes,
    previous: Option<Previous<'a>>,
}

enum Indexes {
    Flat { full: Box<Index>, new_items: Option<Box<Index>> },
    Covering(Box<Covering>),
}

struct Covering {
    /// This member's entries that none of its others covers.
    entries: ItemSet,
    /// Its networks that are wider than the agreed limit.
    left_out: ItemSet,
    previous: ItemSet,
    full: CoveringIndex,
    /// The entries that the previous union does not cover.
    new_entries: Option<CoveringIndex>,
}

struct Previous<'a> {
    source: &'a dyn BatchSource,
    digest: [u8; 32],
    /// For each previous item, 1 if this member holds it and else 0.
    is_held: Vec<u8>,
}

/// A union with the changes that it makes.
pub struct UnionOutput {
    pub all: ResultSet,
    pub added: ResultSet,
    pub removed: ResultSet,
    pub inspector: UnionInspector,
}

impl<'a> UnionInput<'a> {
    pub fn new(
        own: &'a dyn BatchSource,
        previous: Option<&'a dyn BatchSource>,
        options: &GroupOptions,
        limits: &MemoryLimits,
    ) -> Result<Self> {
        let update = previous.filter(|previous| previous.item_count() > 0);
        let indexes = if is_covering(own, options) {
            Indexes::Covering(Box::new(Covering::new(own, update, options, limits)?))
        } else {
            let index_new_items =
                |previous| Index::new(&sets::compute_difference(own, previous, limits)?, limits);
            Indexes::Flat {
                full: Box::new(Index::new(own, limits)?),
                new_items: update.map(index_new_items).transpose()?.map(Box::new),
            }
        };
        let held_items = match &indexes {
            Indexes::Flat { .. } => own,
            Indexes::Covering(covering) => &covering.entries,
        };
        let previous =
            previous.map(|source| Previous::new(source, held_items, limits)).transpose()?;
        Ok(Self { own, indexes, previous })
    }

    pub fn get_previous_digest(&self) -> Option<[u8; 32]> {
        self.previous.as_ref().map(|previous| previous.digest)
    }

    /// Whether the job has a previous union that is not empty.
    pub fn has_previous(&self) -> bool {
        self.get_previous_digest().is_some_and(|digest| digest != NO_PREVIOUS)
    }

    /// Runs the protocol. Returns the holder count of each previous item, which is 0 if the item is
    /// removed. Without counts, it is 1 for all others.
    pub fn open_union(&self, context: &mut Context, mode: Mode) -> Result<Vec<u8>> {
        let previous = self.previous.as_ref().filter(|_| mode != Mode::Full);
        let is_held = previous.map_or(&[][..], |previous| &previous.is_held);
        context.member.reserve_ots(if mode == Mode::Update { is_held.len() } else { 0 })?;
        context.member.start_phase("walk");
        match &self.indexes {
            Indexes::Flat { new_items: Some(index), .. } if mode != Mode::Full => {
                index.open_union(context)?;
                open_previous_counts(context, is_held.to_vec(), mode)
            }
            Indexes::Flat { full, .. } => full.open_union(context).map(|()| Vec::new()),
            Indexes::Covering(covering) => covering.open_union(context, is_held, mode),
        }
    }

    /// Assembles and checks the result. The time follows this member's list, so the group must be closed.
    pub fn assemble_output(
        &self,
        mut result: SetBuilder,
        mut previous_counts: &[u8],
        member_names: &[String],
        options: &GroupOptions,
        limits: &MemoryLimits,
    ) -> Result<UnionOutput> {
        if let Some(previous) = self.previous.as_ref().filter(|_| !previous_counts.is_empty()) {
            for batch in previous.source.read_batches() {
                let items = batch?.items;
                let counts =
                    previous_counts.split_off(..items.len()).expect("a count for each item");
                result.push_items(&items, counts)?;
            }
        }
        let pushed_count = result.get_pushed_count();
        context::check_item_count(pushed_count)?;
        let all = result.finish()?;
        if all.item_count() != pushed_count {
            return Err(context::create_inconsistency(member_names, Inconsistency::DuplicateItem));
        }

        let mut inspector = UnionInspector::new(options.subdomains, options.widest);
        let (foreign, has_own_items) = match &self.indexes {
            Indexes::Flat { .. } => {
                let foreign = sets::compute_difference(&all, self.own, limits)?;
                let none = ItemSet::empty(all.schema());
                sets::visit_items(&foreign, |items| {
                    inspector.inspect_additions(&none, items);
                    Ok(())
                })?;
                let has_own_items = foreign.item_count() + self.own.item_count() == pushed_count;
                (foreign, has_own_items)
            }
            Indexes::Covering(covering) => {
                let all = sets::load_items(&all)?;
                let foreign = all.difference(&covering.entries);
                inspector.inspect_additions(&covering.entries, &foreign);
                inspector.inspect_left_out(&covering.left_out);
                let has_own_items = remove_covered(&all.union(&covering.entries)) == *all;
                (ResultSet::Memory(foreign.into()), has_own_items)
            }
        };
        if !has_own_items {
            return Err(context::create_inconsistency(member_names, Inconsistency::MissingItem));
        }

        let (added, removed) = match &self.previous {
            None => (foreign, ResultSet::create_empty(all.schema())),
            Some(Previous { source, .. }) => {
                drop(foreign);
                let added = sets::compute_difference(&all, *source, limits)?;
                (added, sets::compute_difference(*source, &all, limits)?)
            }
        };
        Ok(UnionOutput { all, added, removed, inspector })
    }
}

impl Covering {
    fn new(
        own: &dyn BatchSource,
        previous: Option<&dyn BatchSource>,
        options: &GroupOptions,
        limits: &MemoryLimits,
    ) -> Result<Self> {
        [own]
            .into_iter()
            .chain(previous)
            .try_for_each(|source| CoveringIndex::check_memory(source, limits))?;
        let (none, own) = (ItemSet::empty(own.schema()), sets::load_items(own)?);
        let is_too_wide = |network: Network| network.is_wider_than(options.get_widest());
        let left_out = own.filter(|item| Network::from_bytes(item).is_some_and(is_too_wide));
        let entries = remove_covered(&own.difference(&left_out));
        let previous = sets::load_items(previous.unwrap_or(&none))?.into_owned();
        let new_entries = (!previous.is_empty()).then(|| {
            CoveringIndex::new(
                &remove_covered(&entries.union(&previous)).difference(&previous),
                &none,
            )
        });
        Ok(Self {
            full: CoveringIndex::new(&entries, &previous),
            entries,
            left_out,
            previous,
            new_entries,
        })
    }

    /// An update goes from the widest entries to the narrowest. Whether anybody still holds an entry
    /// that a new one covers is no function of the result, so that must not be opened.
    fn open_union(&self, context: &mut Context, is_held: &[u8], mode: Mode) -> Result<Vec<u8>> {
        let Some(new_entries) = self.new_entries.as_ref().filter(|_| mode != Mode::Full) else {
            return self.full.open_union(context).map(|()| Vec::new());
        };
        new_entries.open_union(context)?;

        let opened =
            ItemSet::new(self.previous.schema(), context.result.get_resident_items().clone());
        let mut uncovered_indices = Vec::new();
        let (outermost, mut first_index) = (remove_covered(&opened.union(&self.previous)), 0);
        sets::visit_membership(&self.previous, &outermost, |items, is_uncovered| {
            let indices = (first_index..).zip(is_uncovered).filter(|(_, bit)| **bit == 1);
            uncovered_indices.extend(indices.map(|(index, _)| index));
            first_index += items.len();
            Ok(())
        })?;
        let is_held = uncovered_indices.iter().map(|&index: &usize| is_held[index]).collect();
        let uncovered_counts = open_previous_counts(context, is_held, mode)?;

        let mut counts = vec![0; self.previous.len()];
        uncovered_indices
            .iter()
            .zip(uncovered_counts)
            .for_each(|(&index, count)| counts[index] = count);
        uncovered_indices.retain(|&index| counts[index] == 0);
        context.member.start_phase("walk");
        self.full.open_union_within(context, &self.previous, &uncovered_indices)?;
        Ok(counts)
    }
}

impl<'a> Previous<'a> {
    fn new(
        source: &'a dyn BatchSource,
        own: &dyn BatchSource,
        limits: &MemoryLimits,
    ) -> Result<Self> {
        limits.check_index(2 * source.item_count(), None)?;
        let mut hasher = blake3::Hasher::new_derive_key("veilset v1 previous union");
        let mut is_held = Vec::with_capacity(source.item_count());
        sets::visit_membership(source, own, |items, is_member| {
            sets::hash_items(&mut hasher, items);
            is_held.extend_from_slice(is_member);
            Ok(())
        })?;
        let digest = if is_held.is_empty() { NO_PREVIOUS } else { hasher.finalize().into() };
        Ok(Self { source, digest, is_held })
    }
}

/// Whether an entry of `source` stands for all that it covers.
pub fn is_covering(source: &dyn BatchSource, options: &GroupOptions) -> bool {
    options.subdomains || source.schema() == Kind::Cidr.into()
}

fn remove_covered(entries: &ItemSet) -> ItemSet {
    match entries.kind() {
        Kind::Domain => entries.without_subdomains(),
        _ => entries.without_nested(),
    }
}

fn open_previous_counts(
    context: &mut Context,
    mut is_held: Vec<u8>,
    mode: Mode,
) -> Result<Vec<u8>> {
    if mode == Mode::Extend {
        is_held.fill(1);
    } else {
        context.member.start_phase("update");
        context.open_holder_counts(&mut is_held)?;
    }
    Ok(is_held)
}
