//! The commands.

mod bench;
mod check;
mod convert;
mod demo;
mod group;
mod group_demo;
mod keygen;
mod man;
mod party;
mod relay;
mod run;
mod secret;
mod serve;

use std::ffi::OsString;
use std::thread;

use veilset::Operation;
use veilset::channel::seed_random_generator;

use crate::args::{Arguments, Command, build_command};
use crate::error::Result;
use crate::{console, signal};

/// `invocation` is the command line from which `arguments` were parsed.
pub fn run_command(arguments: Arguments, invocation: &[OsString]) -> Result<()> {
    let Arguments { command, deadline, verbose } = arguments;
    if verbose {
        console::enable_tracing();
    }
    // A server applies its deadline to each run.
    signal::start_monitor(deadline.filter(|_| !matches!(command, Command::Serve(_))))?;
    thread::scope(|scope| {
        if may_connect(&command) {
            thread::Builder::new().spawn_scoped(scope, seed_random_generator).ok();
        }
        dispatch_command(command, invocation)
    })
}

fn may_connect(command: &Command) -> bool {
    use Command::{Check, Completions, Convert, Man};
    !matches!(command, Check(_) | Completions { .. } | Convert(_) | Man { .. })
}

fn dispatch_command(command: Command, invocation: &[OsString]) -> Result<()> {
    match command {
        Command::Union(args) => run::run_operation(Operation::Union, &args),
        Command::Intersect(args) => run::run_operation(Operation::Intersect, &args),
        Command::Count(args) => run::run_operation(Operation::Count, &args),
        Command::Sum(args) => run::run_operation(Operation::Sum, &args),
        Command::Shares(args) => run::run_operation(Operation::Shares, &args),
        Command::Id(args) => run::run_operation(Operation::Id, &args),
        Command::Serve(args) => serve::run_server(&args),
        Command::Demo { members: None } => demo::run_demo(),
        Command::Demo { members: Some(member_count) } => group_demo::run_demo(member_count),
        Command::Secret { file } => secret::create_secret(&file),
        Command::Keygen { file } => keygen::create_identity(&file),
        Command::Relay(args) => relay::run_relay(&args),
        Command::Check(args) => check::check_list(&args),
        Command::Convert(args) => convert::convert_list(&args),
        Command::Bench(args) => bench::run_benchmark(&args, invocation),
        Command::Completions { shell } => print_completions(shell),
        Command::Man { directory } => man::write_pages(&directory),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // clap_complete panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut build_command(), "veilset", &mut script);
    console::print_stdout(script)
}
