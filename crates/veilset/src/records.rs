//! Records: rows that have several keys, several values or a group.
//!
//! The membership test runs on the distinct keys. An extended permutation then gives each record
//! the shared bits of its keys, and those are ORed. For a grouped sum the records are also sorted
//! by group, and each group is padded to whole blocks, whose number is public.

use veilset_blocks::compare::or_shares;
use veilset_blocks::hashing::EMPTY;
use veilset_blocks::ot::OtRole;
use veilset_blocks::permute::gather::{self, GatherPlan};
use veilset_blocks::{Buffer, Party, Prg, bits};
use veilset_lists::RecordSet;

use crate::error::Result;
use crate::input::LocalInput;
use crate::protocol::descriptor::MembershipBits;
use crate::spec::PartyParameters;
use crate::types::Cost;

/// The public layout of a party's records after the gather.
#[derive(Clone, Copy)]
pub struct RecordShape {
    key_count: usize,
    /// Positions in a block, all of which belong to one group.
    pub block_len: usize,
    pub block_count: usize,
    group_count: usize,
}

/// What a party computes from its records before connecting.
pub struct PreparedRecords<'a> {
    pub records: &'a RecordSet,
    /// Absent if each record has one key of its own, so that its slot can stand for it.
    plan: Option<GatherPlan>,
    /// The record at each position, or `EMPTY`; without a plan, that of each item of the input.
    position_records: Buffer<u32>,
    /// For each block, the index in `group_order` of its group.
    pub block_groups: Buffer<u32>,
    /// The groups in a random order, so that an index says nothing about a withheld label.
    pub group_order: Buffer<u32>,
}

impl RecordShape {
    /// `None` if the party's slots can stand for its records.
    pub fn new(party: &PartyParameters) -> Option<Self> {
        let (record_count, key_count) = (party.item_count, party.terms.get_keys_per_item());
        let Some(group_count) = party.terms.get_group_count() else {
            let shape = Self { key_count, block_len: record_count, block_count: 1, group_count: 0 };
            return (party.terms.any_key_count > 0).then_some(shape);
        };
        // This balances the padding, G blocks, against routing each block to G groups.
        let block_len = (record_count / 4).isqrt().max(1);
        Some(Self {
            key_count,
            block_len,
            block_count: record_count / block_len + group_count,
            group_count,
        })
    }

    pub fn get_position_count(self) -> usize {
        self.block_len * self.block_count
    }

    /// The cost in addition to the membership test, with `column_count` sums.
    pub fn estimate_cost(self, column_count: usize) -> Cost {
        Cost::new(600.0, 24.0, 60.0) * (self.key_count * self.get_position_count())
            + Cost::new(40.0, 11.0, 60.0) * (column_count * self.group_count * self.block_count)
    }
}

impl<'a> PreparedRecords<'a> {
    /// `input` has the records' keys, each with its index in the record set as its value.
    pub fn new(
        records: &'a RecordSet,
        party: &PartyParameters,
        input: &LocalInput,
    ) -> Result<Self> {
        let group_order =
            Prg::from_os()?.random_permutation(party.terms.get_group_count().unwrap_or(1));
        let Some(shape) = RecordShape::new(party) else {
            let records_by_item = (0..input.items.len()).map(|item| {
                if item < input.real_count { input.values[item] as u32 } else { EMPTY }
            });
            let (position_records, block_groups) =
                (Buffer::collect(records_by_item), Buffer::default());
            return Ok(Self { records, plan: None, position_records, block_groups, group_order });
        };

        let mut members = vec![Vec::new(); group_order.len()];
        (0..records.len())
            .for_each(|record| members[records.get_group(record)].push(record as u32));
        let mut position_records =
            Buffer::collect(std::iter::repeat_n(EMPTY, shape.get_position_count()));
        let (mut block_groups, mut block) = (Buffer::zeroed(shape.block_count), 0);
        for (index, &group) in group_order.iter().enumerate() {
            for chunk in members[group as usize].chunks(shape.block_len.max(1)) {
                position_records[block * shape.block_len..][..chunk.len()].copy_from_slice(chunk);
                (block_groups[block], block) = (index as u32, block + 1);
            }
        }

        let mut item_indices = vec![0; input.real_count];
        (0..input.real_count)
            .for_each(|item| item_indices[input.values[item] as usize] = item as u32);
        let get_item = |record: u32, column| {
            let key =
                (record != EMPTY).then(|| records.get_key_index(record as usize, column)).flatten();
            key.map_or(EMPTY, |key| item_indices[key as usize])
        };
        let cells = (0..shape.key_count).flat_map(|column| {
            position_records.iter().map(move |&record| get_item(record, column))
        });
        let plan = Some(GatherPlan::new(&Vec::from_iter(cells), input.items.len()));
        Ok(Self { records, plan, position_records, block_groups, group_order })
    }

    /// The record that an entry of `MembershipBits::item_indices` stands for, if any.
    pub fn find_record(&self, index: u32) -> Option<usize> {
        self.position_records
            .get(index as usize)
            .filter(|&&record| record != EMPTY)
            .map(|&record| record as usize)
    }
}

/// Turns a bit for each key's slot into a bit for each record's position. `local` is the sender's.
pub fn gather_records(
    party: &mut Party,
    shape: RecordShape,
    local: Option<&PreparedRecords>,
    bits: &MembershipBits,
) -> Result<MembershipBits> {
    party.channel.start_phase("gather");
    let (slot_count, plan) =
        (shape.get_position_count(), local.and_then(|local| local.plan.as_ref()));
    let (cells, role) = match plan {
        Some(plan) => (
            gather::gather_as_programmer(party, plan, &bits.item_indices, &bits.shares)?,
            OtRole::Receiver,
        ),
        None => {
            let cell_count = shape.key_count * slot_count;
            (
                gather::gather_as_helper(party, bits.slot_count, cell_count, &bits.shares)?,
                OtRole::Sender,
            )
        }
    };
    let cells = &*cells;
    let get_column = |column| {
        bits::from_fn(slot_count, |position| bits::get_bit(cells, column * slot_count + position))
    };
    let mut shares = get_column(0);
    for column in 1..shape.key_count {
        shares = or_shares(party, role, &shares, &get_column(column))?;
    }
    Ok(MembershipBits { slot_count, shares, item_indices: Buffer::collect(0..slot_count as u32) })
}
