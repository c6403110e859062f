//! `veilset bench`: two real `veilset` processes on fresh random sets, timed and verified.

mod close_probe;
mod figures;
mod group;
mod leaks;
mod processes;
mod sets;
mod trial;
mod verify;

use std::ffi::OsString;
use std::fmt::Display;

use serde::Serialize;
use veilset::{Operation, Options, Recipient};

use self::figures::Figures;
use self::processes::{OwnCommand, wrap_error};
use self::trial::Trial;
use crate::args::BenchArgs;
use crate::error::{Result, UsageError};
use crate::{console, signal};

/// `invocation` is the command line of this process.
pub fn run_benchmark(args: &BenchArgs, invocation: &[OsString]) -> Result<()> {
    let own_command = OwnCommand::find(invocation)?;
    // Unwinding, and not an abrupt exit, stops the two processes and removes their files.
    signal::enter_cancellable_stage();
    if let Some(member_count) = args.members {
        args.policies
            .apply_to(Options::new(Recipient::Both))
            .reject_policies(args.operation.name())?;
        return print_figures(&group::measure_group(args, member_count, &own_command)?, args.json);
    } else if args.tuning.protocol.is_trie() {
        let reason = "time it with --members 2";
        return Err(UsageError::InapplicableFlag { flag: "--protocol trie", reason }.into());
    } else if args.group_by.is_some() && args.operation != Operation::Sum {
        let reason = "it needs --operation sum";
        return Err(UsageError::InapplicableFlag { flag: "--group-by", reason }.into());
    } else if args.leaks {
        return print_figures(&leaks::measure_leaks(args, &own_command)?, args.json);
    }
    let trial = Trial::new(args);
    let runs = (0..args.get_run_count()).map(|_| trial.run_once(&own_command));
    print_figures(&Figures::new(args, runs.collect::<Result<_>>()?), args.json)
}

fn print_figures(figures: &(impl Serialize + Display), as_json: bool) -> Result<()> {
    let text = match as_json {
        true => serde_json::to_string(figures).map_err(wrap_error)?,
        false => figures.to_string(),
    };
    console::print_stdout(text + "\n")
}
