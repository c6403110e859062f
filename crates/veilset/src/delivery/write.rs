//! Writes the result of each operation.

use std::io::{self, BufWriter, Write};

use veilset_lists::{
    AnyList, Identifiers, Output, ResultShape, Schema, SortedItems, SpillContext, TotalsColumns,
    WriteError, WriteStatistics,
};

use crate::collector::CollectedResult;
use crate::multiparty::{GroupOutcome, ResultSet};
use crate::operation::Operation;
use crate::output::{OperationOutput, Shares, Totals};

/// The first line of a file of shares.
pub const SHARES_HEADER: &str = "member,length,item,value";

/// The last extension of a result that a policy kept from replacing the output.
pub const HELD_SUFFIX: &str = "held";

/// What the output of `operation` on a list with `schema` must be able to hold.
pub fn get_result_shape(operation: Operation, schema: Schema, with_counts: bool) -> ResultShape {
    match operation {
        _ if with_counts => ResultShape::CountedItems,
        Operation::Count | Operation::Sum => ResultShape::Totals,
        Operation::Shares => ResultShape::Shares,
        Operation::Id => ResultShape::Identifiers,
        _ => ResultShape::Items(schema),
    }
}

impl<'a> From<&'a ResultSet> for SortedItems<'a> {
    fn from(set: &'a ResultSet) -> Self {
        match set {
            ResultSet::Memory(batch) => batch.into(),
            ResultSet::Spilled(set) => set.into(),
        }
    }
}

/// Writes the whole result of a group's `operation` on `list`.
pub fn write_group_result(
    output: Output,
    outcome: &GroupOutcome,
    list: &AnyList,
    operation: Operation,
    with_counts: bool,
) -> Result<WriteStatistics, WriteError> {
    match operation {
        Operation::Intersect => output.write_rows(list, &outcome.all),
        _ if with_counts => output.write_counts(&outcome.all, list),
        _ => output.write_set(&outcome.all, list),
    }
}

/// Writes the `result` of a two-party run on `list`; with `new_only`, only what the peer added to a
/// union. Panics if this party got no result.
pub fn write_result(
    output: Output,
    result: &CollectedResult,
    list: &AnyList,
    spill: &SpillContext,
    new_only: bool,
) -> Result<WriteStatistics, WriteError> {
    let in_memory = match result {
        CollectedResult::Memory(in_memory) => in_memory,
        CollectedResult::Added(added) if new_only => return output.write_set(added, list),
        CollectedResult::Added(added) => return output.write_union(list, added),
        CollectedResult::Intersection(shared) => return output.write_rows(list, shared),
        CollectedResult::Ids(ids) => {
            let file = output.name().to_owned();
            let ids = ids.join_rows(list, spill);
            let ids = ids.map_err(|error| WriteError::Io { file, error, saved_path: None })?;
            return output.write_ids(Identifiers::Joined { list, ids: &ids });
        }
        CollectedResult::Shares(parts) => {
            return output.write_with(|writer| {
                writeln!(writer, "{SHARES_HEADER}")?;
                parts.read_batches().map(|shares| write_shares(writer, &shares?)).sum()
            });
        }
    };
    match (in_memory, list) {
        (OperationOutput::Union(union), _) => {
            output.write_set(if new_only { &union.added } else { &union.all }, list)
        }
        (OperationOutput::Intersection(shared), _) => output.write_rows(list, shared),
        (OperationOutput::MatchingRecords(indices), AnyList::Memory(list)) => {
            output.write_record_rows(list, indices)
        }
        (OperationOutput::Count(count), _) => output.write_totals(*count, None),
        (OperationOutput::Sum { count, sum }, _) => output.write_totals(*count, Some(*sum)),
        (OperationOutput::Totals(totals), _) => {
            let Totals { is_grouped, value_count, decimals, ref groups, .. } = *totals;
            let rows = groups.iter().map(|row| (row.label.as_deref(), row.count, &row.sums[..]));
            let columns = TotalsColumns { is_grouped, value_count, decimals };
            output.write_totals_rows(columns, &Vec::from_iter(rows))
        }
        (OperationOutput::Shares(shares), _) => output.write_with(|writer| {
            writeln!(writer, "{SHARES_HEADER}")?;
            write_shares(writer, shares)
        }),
        (OperationOutput::Ids(ids), AnyList::Memory(list)) => {
            output.write_ids(Identifiers::Indexed { list, ids: &ids.ids, own: &ids.own })
        }
        _ => unreachable!("a party without a result has no output, and a spilled list is sharded"),
    }
}

/// Writes the rows without a header, and returns their number.
fn write_shares(writer: &mut dyn Write, shares: &Shares) -> io::Result<u64> {
    let mut writer = BufWriter::with_capacity(256 << 10, writer);
    let mut line = Vec::new();
    for share in shares.rows() {
        line.clear();
        line.push(b'0' + u8::from(share.member));
        for field in [&share.length.to_be_bytes(), share.item, &share.value.to_be_bytes()] {
            line.push(b',');
            let start = line.len();
            line.resize(start + 2 * field.len(), 0);
            base16ct::lower::encode(field, &mut line[start..]).expect("two digits for each byte");
        }
        line.push(b'\n');
        writer.write_all(&line)?;
    }
    writer.flush().map(|()| shares.rows().len() as u64)
}
