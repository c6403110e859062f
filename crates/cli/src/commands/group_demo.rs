//! `veilset demo --members N`: a group's union in one process, through a relay on loopback.

use std::thread::{self, Builder};

use veilset::channel::group::GroupFile;
use veilset::channel::{CancellationToken, Identity};
use veilset::connection::{ConnectionConfig, GroupSource, IdentitySource};
use veilset::lists::{AnyList, Kind, Output, ReadOptions, Source, SpillContext, read_list};
use veilset::multiparty::{GroupJob, GroupOptions, GroupOutcome};
use veilset::{ConnectionError, ErrorClass, Operation, Options, Recipient, Session};

use super::group::{GroupOutputs, GroupResult};
use super::relay::LocalRelay;
use crate::console::Console;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::runner::Runner;
use crate::signal;

const FIRST_NAMES: [&str; 5] = ["north", "south", "east", "west", "central"];

pub fn run_demo(member_count: usize) -> Result<()> {
    let console = Console::new(false);
    console.print_info(format_args!(
        "{member_count} members merge their blocklists. Each gets the union, and none learns who \
         supplied\nan address. All run here, over TLS through a relay on loopback.\n"
    ));
    let (group, identities) = generate_group(member_count)?;
    let read_input = |index| {
        let addresses = list_addresses(index);
        console.print_info(format_args!(
            "    {:<11}{}",
            get_member_name(index),
            addresses.join("  ")
        ));
        let source =
            Source::Memory { name: get_member_name(index), bytes: addresses.join("\n").into() };
        let list = AnyList::Memory(read_list([source], &ReadOptions::new(Kind::Ip))?);
        Ok(Input { list, exclusion: None, spill: SpillContext::in_memory() })
    };
    let inputs = (0..member_count).map(read_input).collect::<Result<Vec<_>>>()?;

    let relay = LocalRelay::start()?;
    let configs = identities.into_iter().map(|identity| ConnectionConfig {
        relay: Some(relay.address.to_string()),
        group: Some(GroupSource::Value(group.clone())),
        identity: Some(IdentitySource::Value(identity)),
        ..ConnectionConfig::default()
    });
    let mut outcome = run_members(configs.zip(&inputs))?;
    // The lists consist of documentation addresses, of which a real run warns.
    outcome.summary.warnings.clear();

    console.print_info(format_args!("\nAt {}:", get_member_name(0)));
    let runner = Runner::new(Console::new(false), Operation::Union.name(), None, false);
    runner.record_outcome(Ok(&outcome.summary))?;
    let (operation, options) = (Operation::Union, &Options::new(Recipient::Both));
    let result = GroupResult {
        operation,
        outcome,
        input: &inputs[0],
        previous: None,
        options,
        with_counts: false,
    };
    let outputs =
        GroupOutputs { result: Output::stdout(), new_only: false, added: None, removed: None };
    runner.finish(result.deliver(&runner, outputs))?;
    console
        .print_info("\nFor a real group, see `veilset keygen --help` and `veilset union --help`.");
    Ok(())
}

/// Returns a group of new members, and their identities.
pub fn generate_group(member_count: usize) -> Result<(GroupFile, Vec<Identity>), veilset::Error> {
    let identities = (0..member_count).map(|_| Identity::generate()).collect::<Result<Vec<_>, _>>();
    let identities = identities.map_err(ConnectionError::Identity)?;
    let members = (0..).map(get_member_name).zip(identities.iter().map(Identity::public_key));
    Ok((GroupFile::new(members).map_err(ConnectionError::GroupFile)?, identities))
}

fn get_member_name(index: usize) -> String {
    FIRST_NAMES.get(index).map_or_else(|| format!("member-{}", index + 1), |&name| name.into())
}

/// An address that all members hold, one that two members hold, and one of this member alone.
fn list_addresses(index: usize) -> [String; 3] {
    [
        "192.0.2.1".into(),
        format!("198.51.100.{}", index / 2 + 1),
        format!("203.0.113.{}", index + 1),
    ]
}

/// Runs each member on its own thread, and returns the first member's outcome.
fn run_members<'a>(
    members: impl Iterator<Item = (ConnectionConfig, &'a Input)>,
) -> Result<GroupOutcome> {
    let token = &signal::enter_cancellable_stage();
    let mut results: Vec<Result<_>> = thread::scope(|scope| {
        let threads = Vec::from_iter(members.map(|(config, input)| {
            let run = move || run_member(config, input, token).inspect_err(|_| token.cancel());
            Builder::new().spawn_scoped(scope, run).inspect_err(|_| token.cancel())
        }));
        threads.into_iter().map(|thread| thread?.join().expect("a run does not panic")).collect()
    });
    // A member that was cancelled only followed another's failure, which is the one to report.
    let is_cause = |error: &Error| error.class() != ErrorClass::Cancelled;
    let index = results.iter().position(|result| result.as_ref().is_err_and(is_cause));
    results.swap_remove(index.unwrap_or(0))
}

fn run_member(
    config: ConnectionConfig,
    input: &Input,
    token: &CancellationToken,
) -> Result<GroupOutcome> {
    let job = GroupJob::new(Operation::Union, &input.list, GroupOptions::default())?;
    let outcome = Session::new(config.open()?, token.clone()).run_group_job(&job);
    Ok(outcome.map_err(|failure| failure.error)?)
}
