//! The summary of a run: what was read, what came out and what was disclosed.

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use veilset::lists::{AnyList, Kind, SortedItems, WriteStatistics, format_amount};
use veilset::{BatchSource, CollectedResult, OperationOutput, Report, RunEstimate, Union};

use crate::console::Console;
use crate::error::{Result, format_count, format_flag};
use crate::input::Input;

/// The start of the line that says that a port accepts connections.
pub const LISTENING_PREFIX: &str = "Listening on ";
/// The start of the line that names a bound port under `--measure`, before the list is read.
pub const RESERVED_PREFIX: &str = "Reserved ";
/// An estimate of at least this duration is shown even under `--quiet`.
const LONG_RUN: Duration = Duration::from_secs(600);
/// How many domains a warning names.
const MAX_EXAMPLES: usize = 3;

/// The lines that account for `--exclude`, if it was given.
pub fn format_exclusion(input: &Input) -> Vec<String> {
    let Some(applied) = &input.exclusion else { return Vec::new() };
    let files = applied.statistics.iter().map(|statistics| format!("Excluding {statistics}"));
    let count = format_count(applied.original_item_count, "distinct item");
    files.chain([format!("Before --exclude, the list had {count}")]).collect()
}

pub fn format_list_size(list: &AnyList) -> String {
    match list.len() {
        0 => "The list is empty".into(),
        record_count if list.as_records().is_some() => {
            format!("The list has {}", format_count(record_count, "distinct record"))
        }
        item_count => format!("The list has {}", format_count(item_count, "distinct item")),
    }
}

pub fn print_input(console: &Console, input: &Input) {
    for statistics in input.list.statistics() {
        console.print_info(format_args!("Read {statistics}"));
        if let Some(first) = statistics.bad_lines.first() {
            console.print_warning(format_args!(
                "skipped {}, starting at {}",
                format_count(statistics.bad_count, "bad line"),
                first.format_message(format_flag)
            ));
        }
        if statistics.skipped_cell_count > 0 {
            console.print_warning(format_args!(
                "kept the rows of {} in {}: a bad key matches nothing, and a missing value is 0",
                format_count(statistics.skipped_cell_count, "invalid cell"),
                statistics.file
            ));
        }
    }
    format_exclusion(input).iter().for_each(|line| console.print_info(line));
    if input.get_exclusion().is_some_and(|exclusion| exclusion.is_empty()) {
        console.print_warning("the files of --exclude hold no item");
    }
    match input.list.is_empty() {
        true => console.print_warning("the list is empty"),
        false => console.print_info(format_list_size(&input.list)),
    }
}

/// The words to append for a run of several shards.
pub fn format_shards(shard_count: usize) -> String {
    match shard_count {
        0 | 1 => String::new(),
        _ => format!(" in {}", format_count(shard_count, "shard")),
    }
}

pub fn print_estimate(console: &Console, estimate: &RunEstimate) {
    let duration = Duration::from_secs(estimate.seconds.ceil() as u64);
    let line = format!(
        "Estimated against {}{}: about {} of traffic, {} of disk and {}",
        format_count(estimate.peer_item_count, "item"),
        format_shards(estimate.shard_count),
        ByteSize(estimate.traffic_bytes),
        ByteSize(estimate.disk_bytes),
        humantime::format_duration(duration),
    );
    if duration >= LONG_RUN { console.print_always(line) } else { console.print_info(line) }
}

/// Names the guarantees beyond the semi-honest, classical ones, in parentheses after a space.
pub fn format_models(security: Option<&str>, post_quantum: bool) -> &'static str {
    match (security == Some(veilset::Security::Malicious.name()), post_quantum) {
        (false, false) => "",
        (false, true) => " (post-quantum)",
        (true, false) => " (malicious-secure)",
        (true, true) => " (malicious-secure, post-quantum)",
    }
}

pub fn format_run(report: &Report) -> String {
    let peer = report.peer_items.map(|count| format!(" against {}", format_count(count, "item")));
    format!(
        "Ran {} by protocol {}{}{}{} in {:.2} s: sent {}, received {}",
        report.operation,
        report.protocol.as_deref().unwrap_or_default(),
        format_models(report.security.as_deref(), report.post_quantum == Some(true)),
        format_shards(report.shards.unwrap_or(1)),
        peer.unwrap_or_default(),
        report.seconds.unwrap_or_default(),
        ByteSize(report.bytes_sent.unwrap_or_default()),
        ByteSize(report.bytes_received.unwrap_or_default()),
    )
}

pub fn format_result(result: &CollectedResult, list: &AnyList, is_covering: bool) -> String {
    const SHARES: &str = "This side has its shares, which alone show nothing";
    let format_overlap = |count: u64| match is_covering {
        true => {
            format!("The receiver's list covers {} of the sender's", format_count(count, "item"))
        }
        false => format!("The lists share {}", format_count(count, "item")),
    };
    let format_union = |all_count: usize, added_count: usize| {
        let all = format_count(all_count, "item");
        format!("The union has {all}; the peer added {}", HumanCount(added_count as u64))
    };
    let format_ids = |count: usize| format!("The union has {}", format_count(count, "identifier"));
    match result {
        CollectedResult::Added(added) => format_union(list.len() + added.len(), added.len()),
        CollectedResult::Intersection(shared) => format_overlap(shared.len() as u64),
        CollectedResult::Ids(ids) => format_ids(ids.id_count()),
        CollectedResult::Shares(_) => SHARES.into(),
        CollectedResult::Memory(output) => match output {
            OperationOutput::Union(Union { all, added, .. })
                if all.schema() == Kind::Cidr.into() =>
            {
                let (added, all) = (format_count(added.len(), "network"), all.len() as u64);
                format!("The peer added {added}; merged, the union has {}", HumanCount(all))
            }
            OperationOutput::Union(Union { all, added, .. }) => {
                format_union(all.len(), added.len())
            }
            OperationOutput::Intersection(shared) => format_overlap(shared.len() as u64),
            OperationOutput::Count(count) => format_overlap(*count),
            OperationOutput::Sum { count, sum } => {
                format!("{}, with a sum of {sum}", format_overlap(*count))
            }
            OperationOutput::Totals(totals) => match &totals.groups[..] {
                [all] if !totals.is_grouped => {
                    let sums = all.sums.iter().map(|&sum| format_amount(sum, totals.decimals));
                    let noun = if totals.value_count == 1 { "a sum" } else { "sums" };
                    let sums = Vec::from_iter(sums).join(" and ");
                    format!("{}, with {noun} of {sums}", format_overlap(all.count))
                }
                groups => format!("The result has {}", format_count(groups.len(), "group")),
            },
            OperationOutput::MatchingRecords(indices) => {
                format!("The peer's list matches {}", format_count(indices.len(), "record"))
            }
            OperationOutput::Shares(_) => SHARES.into(),
            OperationOutput::Ids(ids) => format_ids(ids.ids.len()),
            OperationOutput::Nothing => "The result went to the other side alone".into(),
        },
    }
}

pub fn print_write_statistics(console: &Console, statistics: &WriteStatistics, output_name: &str) {
    let rows = format_count(statistics.row_count, "row");
    match &statistics.created_path {
        Some(path) => console.print_info(format_args!("Wrote {rows} to {}", path.display())),
        None => console.print_info(format_args!("Wrote {rows} to {output_name}")),
    }
    if statistics.escaped_count > 0 {
        console.print_warning(format_args!(
            "put a ' before {} that a spreadsheet would run as a formula",
            format_count(statistics.escaped_count, "cell")
        ));
    }
    if statistics.commented_count > 0 {
        console.print_warning(format_args!(
            "commented out {} that the output format reserves or cannot hold",
            format_count(statistics.commented_count, "item")
        ));
    }
}

/// Warns of excluded domains that lie under a domain of `result`, which covers them.
pub fn warn_of_covered_domains(
    console: &Console,
    input: &Input,
    result: &[SortedItems],
) -> Result<()> {
    let Some(exclusion) = input.get_exclusion() else { return Ok(()) };
    for &items in result {
        let covered = exclusion.find_covered_domains(items)?;
        if !covered.is_empty() {
            let examples = covered.iter().take(MAX_EXAMPLES).map(|name| Kind::Domain.render(name));
            console.print_warning(format_args!(
                "the result still covers {} through a parent domain, such as {}",
                format_count(covered.len(), "excluded name"),
                Vec::from_iter(examples).join(", ")
            ));
        }
    }
    Ok(())
}

pub fn format_disclosures(disclosed: &[String], is_group: bool) -> String {
    if disclosed.is_empty() {
        return "Nothing was disclosed".into();
    }
    let audience = if is_group { "members" } else { "side" };
    format!("Disclosed to the other {audience}:\n  - {}", disclosed.join("\n  - "))
}
