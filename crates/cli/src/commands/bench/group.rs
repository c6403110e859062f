//! `veilset bench --members N`: one process for each member, through a relay, file to file.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::{fmt, fs};

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use veilset::blocks::Backend;
use veilset::channel::IDENTITY_VARIABLE;
use veilset::channel::group::GroupFile;
use veilset::{Operation, Report};

use super::figures::{format_mebibytes, to_mebibytes};
use super::processes::{OwnCommand, run_concurrently, wrap_error};
use super::sets::Sets;
use super::trial::add_settings;
use crate::args::BenchArgs;
use crate::commands::group_demo::generate_group;
use crate::commands::relay::LocalRelay;
use crate::error::{Result, format_count};
use crate::measurement::{Measurements, WRITE_PHASE};

const GROUP_FILE: &str = "group.toml";
const PREVIOUS_FILE: &str = "previous.txt";

/// The run of median time.
#[derive(Serialize)]
pub struct GroupFigures {
    operation: &'static str,
    protocol: String,
    kind: &'static str,
    members: usize,
    /// Of each member.
    items: usize,
    result_items: usize,
    /// The share of each list that was replaced since `--previous`.
    replaced: Option<f64>,
    backend: &'static str,
    link: Option<String>,
    /// From the start of the first process to the last exit.
    seconds: f64,
    seconds_of_all_runs: Vec<f64>,
    /// From the handshake to the result, at the slowest member.
    protocol_seconds: f64,
    /// User and system time of all members' processes, without the relay.
    cpu_seconds: Option<f64>,
    /// The sum over the members' reports.
    bytes_sent: u64,
    /// The same with TLS and the relay's packet headers.
    wire_bytes: u64,
    rounds: u64,
    /// Of the member that needed the most.
    peak_memory: Option<u64>,
    parties: Vec<MemberFigures>,
}

#[derive(Serialize, Deserialize)]
struct MemberFigures {
    #[serde(flatten)]
    report: Report,
    measured: Measurements,
}

/// The members' lists, as numbers that `sets` formats.
struct Lists {
    sets: Sets,
    current: Vec<Vec<u128>>,
    /// The union before `--replace`.
    previous: Option<Vec<u128>>,
}

pub fn measure_group(
    args: &BenchArgs,
    member_count: usize,
    own_command: &OwnCommand,
) -> Result<GroupFigures> {
    let runs = (0..args.get_run_count()).map(|_| run_once(args, member_count, own_command));
    let mut runs = runs.collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let seconds_of_all_runs = runs.iter().map(|run| run.seconds).collect();
    Ok(GroupFigures { seconds_of_all_runs, ..runs.swap_remove(runs.len() / 2) })
}

fn run_once(
    args: &BenchArgs,
    member_count: usize,
    own_command: &OwnCommand,
) -> Result<GroupFigures> {
    let directory = tempfile::tempdir().map_err(wrap_error)?;
    let get_path =
        |index: usize, extension: &str| directory.path().join(format!("{index}.{extension}"));
    let (lists, (group, identities)) =
        (Lists::generate(args, member_count), generate_group(member_count)?);
    fs::write(directory.path().join(GROUP_FILE), format_group_file(&group)).map_err(wrap_error)?;
    if let Some(previous) = &lists.previous {
        fs::write(directory.path().join(PREVIOUS_FILE), lists.format_items(previous))
            .map_err(wrap_error)?;
    }
    let relay = LocalRelay::start()?;
    let emulator = args.link.map(|link| link.start_emulator(relay.address)).transpose()?;
    let address = emulator.as_ref().map_or(relay.address, |emulator| emulator.local_addr());

    let create_command = |index: usize| {
        fs::write(get_path(index, "in"), lists.format_items(&lists.current[index]))
            .map_err(wrap_error)?;
        let mut command = own_command.create_command();
        command.env(IDENTITY_VARIABLE, identities[index].expose_text());
        command.arg(args.operation.name()).arg(get_path(index, "in"));
        command
            .arg("--output")
            .arg(get_path(index, "txt"))
            .arg("--report")
            .arg(get_path(index, "json"));
        command.arg(format!("--relay={address}"));
        add_group_flags(&mut command, args, directory.path());
        Ok(command)
    };
    let commands = (0..member_count).map(create_command).collect::<Result<_>>()?;
    let seconds = run_concurrently(commands)?.as_secs_f64();

    let result = compute_result(args.operation, &lists.current);
    let expected = lists.format_items(&result);
    let read_file =
        |index, extension| fs::read_to_string(get_path(index, extension)).map_err(wrap_error);
    let read_member = |index| -> Result<MemberFigures> {
        if read_file(index, "txt")? != expected {
            return Err(wrap_error("the result differs from plain set arithmetic"));
        }
        serde_json::from_str(&read_file(index, "json")?).map_err(wrap_error)
    };
    let parties = (0..member_count).map(read_member).collect::<Result<Vec<_>>>()?;
    let (reports, measurements) =
        (parties.iter().map(|p| &p.report), parties.iter().map(|p| &p.measured));
    Ok(GroupFigures {
        operation: args.operation.name(),
        protocol: parties[0].report.protocol.clone().unwrap_or_default(),
        kind: args.get_sample().to_kind().name(),
        members: member_count,
        items: lists.current[0].len(),
        result_items: result.len(),
        replaced: args.replace,
        backend: Backend::current().name(),
        link: args.link.map(|link| link.to_string()),
        seconds,
        seconds_of_all_runs: Vec::new(),
        protocol_seconds: reports.clone().filter_map(|report| report.seconds).fold(0.0, f64::max),
        cpu_seconds: measurements.clone().map(|measured| measured.cpu_seconds).sum(),
        bytes_sent: reports.clone().filter_map(|report| report.bytes_sent).sum(),
        wire_bytes: measurements.clone().map(|measured| measured.wire_bytes_sent).sum(),
        rounds: reports.filter_map(|report| report.rounds).max().unwrap_or(0),
        peak_memory: measurements
            .filter_map(|measured| measured.peak_memory.get(WRITE_PHASE))
            .max()
            .copied(),
        parties,
    })
}

fn add_group_flags(command: &mut Command, args: &BenchArgs, directory: &Path) {
    command.arg("--group").arg(directory.join(GROUP_FILE));
    if args.replace.is_some() {
        command.arg("--previous").arg(directory.join(PREVIOUS_FILE));
    }
    command.args(["--kind", args.get_sample().to_kind().name()]);
    add_settings(command, args);
}

fn format_group_file(group: &GroupFile) -> String {
    let format_entry =
        |(name, key)| format!("[[member]]\nname = \"{name}\"\npublic_key = \"{key}\"\n");
    group.names().iter().zip(group.public_keys()).map(format_entry).collect()
}

/// The sorted result of `operation`, by plain set arithmetic.
fn compute_result(operation: Operation, lists: &[Vec<u128>]) -> Vec<u128> {
    let mut holder_counts = HashMap::<u128, usize>::new();
    lists.iter().flatten().for_each(|&number| *holder_counts.entry(number).or_default() += 1);
    holder_counts.retain(|_, count| operation == Operation::Union || *count == lists.len());
    let mut numbers = Vec::from_iter(holder_counts.into_keys());
    numbers.sort_unstable();
    numbers
}

impl Lists {
    /// The share `args.overlap` of each list is common to all members, and the rest is its own.
    fn generate(args: &BenchArgs, member_count: usize) -> Self {
        let item_count = args.get_item_counts()[0];
        let count_share = |share: f64| (item_count as f64 * share).round() as usize;
        let (common_count, replaced_count) =
            (count_share(args.overlap), count_share(args.replace.unwrap_or(0.0)));
        let own_count = item_count - common_count;
        let total_count = common_count + member_count * (own_count + replaced_count);
        let sets = Sets::generate(args.get_sample(), [total_count, 0], 0.0);
        let mut unused = sets.get_all();
        let mut take_numbers =
            |count: usize| unused.split_off(..count).expect("total_count includes them");

        let common = take_numbers(common_count);
        let mut current =
            Vec::from_iter((0..member_count).map(|_| [common, take_numbers(own_count)].concat()));
        let previous = args.replace.map(|_| compute_result(Operation::Union, &current));
        for list in &mut current {
            list.shuffle(&mut rand::rng());
            list[..replaced_count].copy_from_slice(take_numbers(replaced_count));
        }
        Self { sets, current, previous }
    }

    fn format_items(&self, numbers: &[u128]) -> String {
        numbers.iter().map(|&number| self.sets.format_item(number) + "\n").collect()
    }
}

impl fmt::Display for GroupFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operation, protocol, members, items, kind, result_items, backend, .. } = self;
        write!(f, "{operation} by {protocol}: {members} members with {items} {kind} items each")?;
        if let Some(share) = self.replaced {
            write!(f, ", {}% replaced since the previous union", 100.0 * share)?;
        }
        let link = self.link.as_deref().unwrap_or("loopback");
        writeln!(
            f,
            ", {result_items} in the result; {backend}, TLS through a relay over {link}\n"
        )?;

        writeln!(f, "{:<22}  seconds  MiB sent  rounds", "first member")?;
        for phase in &self.parties[0].report.phases {
            let sent = to_mebibytes(phase.bytes_sent);
            writeln!(
                f,
                "  {:<20}{:>9.3}{sent:>10.2}{:>8}",
                phase.name, phase.seconds, phase.rounds
            )?;
        }
        write!(f, "\ntime    {:.3} s, whole processes, file to file", self.seconds)?;
        if let all @ [fastest, .., slowest] = self.seconds_of_all_runs.as_slice() {
            write!(f, " (median of {}, from {fastest:.3} to {slowest:.3})", all.len())?;
        }
        if let Some(seconds) = self.cpu_seconds {
            write!(f, "\ncpu     {seconds:.2} s in all members' processes, user and system")?;
        }
        writeln!(
            f,
            "\nwire    {:.2} MiB sent by all members, {:.2} MiB with TLS, in {}",
            to_mebibytes(self.bytes_sent),
            to_mebibytes(self.wire_bytes),
            format_count(self.rounds, "round")
        )?;
        writeln!(
            f,
            "memory  {} MiB at the member that needs the most",
            format_mebibytes(self.peak_memory)
        )?;
        write!(f, "result  equal to plain set arithmetic at every member")
    }
}
