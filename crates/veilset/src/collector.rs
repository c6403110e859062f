//! Assembles a result from its shards, in spill files if need be.

use std::io;

use veilset_lists::{
    Batch, ExternalSorter, ItemSet, Items, Kind, LargeSet, Schema, SpillContext, SpillStore,
};

use crate::output::{Ids, OperationOutput, ResultSink, ShardOutput, Shares, Union};

/// The [`ResultSink`] that assembles a whole result.
pub struct ResultCollector {
    spill: SpillContext,
    partial: Option<PartialResult>,
}

enum PartialResult {
    Complete(OperationOutput),
    Added(ExternalSorter),
    Intersection(ExternalSorter),
    Ids { by_item: ExternalSorter, peer_only: ExternalSorter },
    Shares(SpilledShares),
}

/// One party's whole result. That of a sharded run need not fit in memory.
#[derive(Debug)]
pub enum CollectedResult {
    /// The result of a run that was not sharded, or a count or a sum.
    Memory(OperationOutput),
    /// The items that the peer added to a union.
    Added(LargeSet),
    /// The items of an intersection.
    Intersection(LargeSet),
    /// The result of Private-ID.
    Ids(SpilledIds),
    /// This party's shares.
    Shares(SpilledShares),
}

/// The identifiers of a sharded Private-ID.
#[derive(Debug)]
pub struct SpilledIds {
    /// This party's items, each with its identifier as its payload.
    by_item: LargeSet,
    /// The identifiers of the items that only the peer has.
    peer_only: LargeSet,
}

/// The shares of a sharded run, in the order that both parties have.
pub struct SpilledShares {
    store: SpillStore,
    item_bytes: usize,
    row_count: usize,
}

impl ResultCollector {
    /// A collector that keeps a sharded result in `spill`.
    pub fn new(spill: &SpillContext) -> Self {
        Self { spill: spill.clone(), partial: None }
    }

    /// The result, after a run has succeeded.
    pub fn finish(self) -> io::Result<CollectedResult> {
        Ok(match self.partial.unwrap_or(PartialResult::Complete(OperationOutput::Nothing)) {
            PartialResult::Complete(output) => CollectedResult::Memory(output),
            PartialResult::Added(sorter) => CollectedResult::Added(sorter.finish()?),
            // These are this party's own items, each of which is in one shard.
            PartialResult::Intersection(sorter) => {
                CollectedResult::Intersection(sorter.finish_distinct()?)
            }
            PartialResult::Ids { by_item, peer_only } => CollectedResult::Ids(SpilledIds {
                by_item: by_item.finish()?,
                peer_only: peer_only.finish()?,
            }),
            PartialResult::Shares(shares) => CollectedResult::Shares(shares),
        })
    }
}

impl PartialResult {
    /// An empty result of the same variant as `output`.
    fn new(output: &OperationOutput, schema: Schema, spill: &SpillContext) -> Self {
        let create_sorter = |schema: Schema| ExternalSorter::new(schema, spill);
        match output {
            OperationOutput::Union(_) => Self::Added(create_sorter(schema)),
            OperationOutput::Intersection(_) => Self::Intersection(create_sorter(schema)),
            OperationOutput::Ids(_) => Self::Ids {
                by_item: create_sorter(schema),
                peer_only: create_sorter(Kind::Md5.into()),
            },
            OperationOutput::Shares(Shares { item_bytes, .. }) => Self::Shares(SpilledShares {
                store: SpillStore::new(spill),
                item_bytes: *item_bytes,
                row_count: 0,
            }),
            _ => Self::Complete(OperationOutput::Nothing),
        }
    }
}

impl ResultSink for ResultCollector {
    fn write_shard(
        &mut self,
        ShardOutput { items, output, is_complete }: ShardOutput,
    ) -> io::Result<()> {
        if is_complete {
            self.partial = Some(PartialResult::Complete(output));
            return Ok(());
        }
        let partial = self
            .partial
            .get_or_insert_with(|| PartialResult::new(&output, items.schema(), &self.spill));
        match (partial, output) {
            (PartialResult::Added(sorter), OperationOutput::Union(Union { added: items, .. }))
            | (PartialResult::Intersection(sorter), OperationOutput::Intersection(items)) => {
                sorter.push(items.into())
            }
            (PartialResult::Ids { by_item, peer_only }, OperationOutput::Ids(Ids { ids, own })) => {
                let mut id_indices = vec![0; items.len()];
                for (id_index, item_index) in own.iter().enumerate() {
                    item_index.inspect(|&item_index| id_indices[item_index] = id_index);
                }
                let mut payload = Items::new(Batch::PAYLOAD_WIDTH);
                payload.extend(id_indices.into_iter().map(|id_index| ids.get(id_index)));
                by_item.push(Batch {
                    items: items.clone(),
                    values: None,
                    payload: Some(payload),
                })?;
                let mut owners = own.iter();
                peer_only.push(ids.filter(|_| owners.next() == Some(&None)).into())
            }
            (PartialResult::Shares(spilled), OperationOutput::Shares(shares)) => {
                spilled.row_count += shares.rows().len();
                spilled.store.push(&[&shares.rows]).map(drop)
            }
            _ => Err(io::Error::other("the shards have outputs of different operations")),
        }
    }
}

impl CollectedResult {
    /// The result in memory. `items` is this party's list.
    pub fn load(self, items: &ItemSet) -> io::Result<OperationOutput> {
        Ok(match self {
            Self::Memory(output) => output,
            Self::Added(added) => {
                let (added, left_out) = (load_set(&added)?, ItemSet::empty(items.schema()));
                OperationOutput::Union(Union { all: items.union(&added), added, left_out })
            }
            Self::Intersection(shared) => OperationOutput::Intersection(load_set(&shared)?),
            Self::Ids(ids) => OperationOutput::Ids(ids.load()?),
            Self::Shares(shares) => OperationOutput::Shares(Shares::concatenate(
                shares.read_batches().collect::<Result<_, _>>()?,
            )),
        })
    }
}

fn load_set(set: &LargeSet) -> io::Result<ItemSet> {
    let mut items = Items::new(set.schema().width());
    set.batches().try_for_each(|batch| batch.map(|batch| items.append(&batch.items)))?;
    Ok(ItemSet::new(set.schema(), items))
}

impl SpilledIds {
    /// The number of identifiers in the union.
    pub fn id_count(&self) -> usize {
        self.by_item.len() + self.peer_only.len()
    }

    /// The identifier of each of this party's items, in the order of the items.
    fn read_local_ids(&self) -> impl Iterator<Item = io::Result<[u8; 16]>> {
        self.by_item.batches().flat_map(|batch| match batch {
            Ok(Batch { payload, .. }) => {
                let ids =
                    payload.as_ref().map_or(&[][..], |payload| payload.as_bytes().as_chunks().0);
                ids.iter().copied().map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        })
    }

    fn load(&self) -> io::Result<Ids> {
        let mut unsorted = Items::new(Kind::Md5.width());
        self.read_local_ids().try_for_each(|id| id.map(|id| unsorted.push(&id)))?;
        unsorted.append(&load_set(&self.peer_only)?.into_items());
        let (ids, id_indices) = ItemSet::with_positions(Kind::Md5, &unsorted);
        let mut own = vec![None; ids.len()];
        for (item_index, &id_index) in id_indices[..self.by_item.len()].iter().enumerate() {
            own[id_index] = Some(item_index);
        }
        Ok(Ids { ids, own })
    }

    /// The identifiers in order, each with its item and that item's rows from `list`, in the form
    /// that the writers take.
    #[cfg(feature = "files")]
    pub fn join_rows(
        &self,
        list: &veilset_lists::AnyList,
        spill: &SpillContext,
    ) -> io::Result<LargeSet> {
        use crate::input::BatchSource;

        let batches = match list {
            veilset_lists::AnyList::Large(list) => Box::new(list.set.batches()),
            list => list.read_batches(),
        };
        let (mut sorter, mut local_ids) =
            (ExternalSorter::new(Kind::Md5, spill), self.read_local_ids());
        for batch in batches {
            let (batch, mut unsorted) = (batch?, Items::new(Kind::Md5.width()));
            local_ids
                .by_ref()
                .take(batch.len())
                .try_for_each(|id| id.map(|id| unsorted.push(&id)))?;
            let (ids, id_indices) = ItemSet::with_positions(Kind::Md5, &unsorted);
            let mut own = vec![None; ids.len()];
            id_indices
                .iter()
                .enumerate()
                .for_each(|(index, &id_index)| own[id_index] = Some(index));
            sorter.push(list.identify(ids, &own, &batch.items, batch.payload.as_ref()))?;
        }
        let no_items = ItemSet::empty(list.schema());
        for batch in self.peer_only.batches() {
            let ids = batch?.items;
            let own = vec![None; ids.len()];
            sorter.push(list.identify(ids, &own, &no_items, None))?;
        }
        sorter.finish()
    }
}

impl SpilledShares {
    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The rows in order, one shard at a time.
    pub fn read_batches(&self) -> impl Iterator<Item = io::Result<Shares>> {
        (0..self.store.len()).map(|record| {
            let rows = self.store.visit_record(record, |bytes| bytes.into())?;
            Ok(Shares { rows, item_bytes: self.item_bytes })
        })
    }
}

/// Shows the size only, since shares are secret.
impl std::fmt::Debug for SpilledShares {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "SpilledShares({} rows)", self.row_count)
    }
}
