//! The commands, their help, and the errors of usage.

mod bench;
mod flags;
mod group;
mod matching;
mod policy;
mod serve;
mod values;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use veilset::Operation;
use veilset::lists::{Source, suggest_kind};

pub use self::bench::{BenchArgs, Sample};
pub use self::flags::{
    CheckArgs, ConvertArgs, InputArgs, OutputArgs, RunArgs, get_default_recipient,
};
pub use self::group::RelayArgs;
pub use self::serve::ServeArgs;
use crate::error::format_flag;

/// Private set union, intersection, count, sum and Private-ID between organisations
#[derive(Parser)]
#[command(name = "veilset", bin_name = "veilset", version, after_help = OVERVIEW)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Stop, with exit status 3, if the command has taken this long, like 90s or 2h
    #[arg(long, global = true, help_heading = "General", value_name = "TIME")]
    #[arg(value_parser = values::parse_deadline)]
    pub deadline: Option<Duration>,
    /// Trace the start and the duration of each phase
    #[arg(long, short, global = true, help_heading = "General")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// The items of either list, without showing which are shared
    #[command(after_help = format_example(
        "union ours.txt --kind ip --result me --output all.txt",
        "union theirs.txt --kind ip --result peer",
    ) + group::UNION_EXAMPLE)]
    Union(RunArgs),
    /// The items of both lists; of a table, the whole rows
    #[command(after_help = format_example(
        "intersect customers.csv --column email --kind email --result me",
        "intersect leaked.txt --kind email --result peer",
    ))]
    Intersect(RunArgs),
    /// How many items are in both lists
    #[command(after_help = format_example(
        "count ours.txt --kind domain --result both",
        "count theirs.txt --kind domain --result both",
    ))]
    Count(RunArgs),
    /// That count, and the sum of one side's values over those items
    #[command(after_help = format_example(
        "sum viewers.txt --kind email --result me",
        "sum sales.csv --column email --value-column cents --kind email --result peer",
    ))]
    Sum(RunArgs),
    /// XOR shares of the items of both lists and their values, for another MPC tool
    #[command(after_help = format_example(
        "shares ours.txt --kind ip --result both --output ours.shares.csv",
        "shares theirs.txt --kind ip --result both --output theirs.shares.csv",
    ))]
    Shares(RunArgs),
    /// Private-ID: one list of random identifiers for the union, beside each side's own rows
    #[command(after_help = format_example(
        "id ours.csv --column email --kind email --result both --output ours.ids.csv",
        "id theirs.csv --column email --kind email --result both --output theirs.ids.csv",
    ))]
    Id(RunArgs),
    /// Take a union from each of many clients, with a list that is read and prepared once
    #[command(after_help = serve::EXAMPLE)]
    Serve(ServeArgs),
    /// Run both sides of a union on bundled lists, over loopback TLS
    #[command(after_help = "Example:\n  veilset demo\n  veilset demo --members 5")]
    Demo {
        /// Run a group of this many members through a relay, in place of two parties
        #[arg(long, value_name = "N", value_parser = group::parse_member_count)]
        members: Option<usize>,
    },
    /// Make the secret with which two parties authenticate each other
    #[command(after_help = "Example:\n  veilset secret pair.secret")]
    Secret {
        /// A file that does not exist yet, or - for standard output
        file: PathBuf,
    },
    /// Make a member's private key for a group, and print its public key
    #[command(after_help = "Example:\n  veilset keygen north.key")]
    Keygen {
        /// A file that does not exist yet
        file: PathBuf,
    },
    /// Forward ciphertext between parties that only connect outward; holds no key and no list
    #[command(after_help = "Example:\n  veilset relay --listen 0.0.0.0:7000")]
    Relay(RelayArgs),
    /// Read lists without connecting: account for every line, and estimate a run
    #[command(after_help = "Example:\n  veilset check ours.txt --kind ip --peer-items 1000000")]
    Check(CheckArgs),
    /// Read lists and write their items in another format, without a peer
    #[command(after_help = "Example:\n  veilset convert feed.txt --kind domain --output feed.rpz")]
    Convert(ConvertArgs),
    /// Time two processes on random sets over loopback TLS, and check their result
    #[command(after_help = "Example:\n  veilset bench --items 2^20 --link 100mbit,80ms")]
    Bench(BenchArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(veilset completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command
    #[command(after_help = "Example:\n  veilset man ~/.local/share/man/man1")]
    Man {
        /// The output directory, which is created if it does not exist
        directory: PathBuf,
    },
}

const OVERVIEW: &str = "\
Start with `veilset demo`, then `veilset union --help`.

Exit status: 0 done, 1 this machine failed, 2 usage or input, 3 network or authentication,
4 the other side disagrees or broke the protocol, 5 stopped by policy, 130 interrupted.";

/// The flags that only some operations take. The help of the others hides them.
const OPERATION_FLAGS: [(&str, &[Operation]); 19] = {
    use Operation::{Count, Intersect, Shares, Sum, Union};
    [
        ("new_only", &[Union]),
        ("widest", &[Union]),
        ("group", &[Union, Intersect]),
        ("identity", &[Union, Intersect]),
        ("topic", &[Union, Intersect]),
        ("previous", &[Union]),
        ("added", &[Union]),
        ("removed", &[Union]),
        ("min_members", &[Union]),
        ("with_counts", &[Union]),
        ("max_new", &[Union]),
        ("epsilon", &[Count, Sum]),
        ("max_value", &[Sum]),
        ("group_by", &[Sum]),
        ("match_any", &[Intersect, Count, Sum]),
        ("decimals", &[Sum, Shares]),
        ("value_column", &[Sum, Shares]),
        ("subdomains", &[Union, Intersect, Count, Sum, Shares]),
        ("max_labels", &[Union, Intersect, Count, Sum, Shares]),
    ]
};

fn format_example(listener: &str, connector: &str) -> String {
    format!(
        "Example, a command for each side:\n  \
         veilset {listener} \\\n      --secret pair.secret --listen 0.0.0.0:7000\n  \
         veilset {connector} \\\n      --secret pair.secret --connect partner.example:7000"
    )
}

/// Each flag that `operation` does not take, with the operations that do.
fn list_inapplicable_flags(
    operation: Operation,
) -> impl Iterator<Item = (&'static str, &'static [Operation])> {
    OPERATION_FLAGS.into_iter().filter(move |(_, operations)| !operations.contains(&operation))
}

pub fn build_command() -> clap::Command {
    Arguments::command().mut_subcommands(|command| match command.get_name().parse() {
        Ok(operation) => list_inapplicable_flags(operation)
            .fold(command, |command, (flag, _)| command.mut_arg(flag, |arg| arg.hide(true))),
        Err(_) => command,
    })
}

pub fn parse_arguments(args: &[OsString]) -> Result<Arguments, clap::Error> {
    let matches =
        build_command().try_get_matches_from(args).map_err(|error| add_kind_tip(error, args))?;
    if let Some((name, flags)) = matches.subcommand()
        && let Ok(operation) = name.parse()
    {
        reject_inapplicable_flags(operation, flags)?;
    }
    matches.subcommand().map_or(Ok(()), |(_, flags)| policy::check_max_value(flags))?;
    Arguments::from_arg_matches(&matches)
}

/// The operation and `--report` of a command line that clap has rejected.
pub fn find_report_path(args: &[OsString]) -> Option<(Operation, PathBuf)> {
    // clap stops at the first unknown flag or invalid value, even when it ignores errors.
    let operation = args.iter().skip(1).find_map(|word| word.to_str()?.parse().ok())?;
    let separate =
        args.array_windows().find(|[flag, _]| flag == "--report").map(|[_, path]| path.into());
    let joined =
        || args.iter().find_map(|word| Some(word.to_str()?.strip_prefix("--report=")?.into()));
    Some((operation, separate.or_else(joined)?))
}

fn reject_inapplicable_flags(operation: Operation, flags: &ArgMatches) -> Result<(), clap::Error> {
    let is_given = |flag| flags.value_source(flag) == Some(ValueSource::CommandLine);
    let Some((flag, operations)) =
        list_inapplicable_flags(operation).find(|&(flag, _)| is_given(flag))
    else {
        return Ok(());
    };
    let names = Vec::from_iter(operations.iter().map(|operation| operation.name())).join(", ");
    let message =
        format!("{} does not apply to {operation}, only to {names}\n", format_flag(flag, None));
    Err(clap::Error::raw(ErrorKind::ArgumentConflict, message))
}

/// If `--kind` is missing, adds the kind that the first file seems to have.
fn add_kind_tip(mut error: clap::Error, args: &[OsString]) -> clap::Error {
    let create_tip = || {
        let matches = build_command().ignore_errors(true).try_get_matches_from(args).ok()?;
        let (_, flags) = matches.subcommand()?;
        let source = Source::from(flags.try_get_one::<PathBuf>("files").ok()??);
        let is_interactive = matches!(source, Source::Stdin) && std::io::stdin().is_terminal();
        if flags.contains_id("kind") || flags.contains_id("match_any") || is_interactive {
            return None;
        }
        Some(format!("{source} looks like --kind {}", suggest_kind(source.clone())?))
    };
    if error.kind() == ErrorKind::MissingRequiredArgument
        && let Some(tip) = create_tip()
    {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
