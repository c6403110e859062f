//! The steps before a run that are the same for one of two parties and for a member of a group.

use std::sync::Arc;

use veilset::connection::Endpoint;
use veilset::{Operation, Options, Recipient, Session};

use crate::args::RunArgs;
use crate::console::Console;
use crate::error::Result;
use crate::input::Input;
use crate::runner::Runner;
use crate::{signal, summary};

/// Loads the credentials and reserves the port, so that a mistake is found before the list is read.
pub fn open_endpoint(args: &RunArgs, console: &Console) -> Result<Endpoint> {
    let endpoint = args.to_connection_config()?.open()?;
    if let Some(address) = endpoint.local_addr().filter(|_| args.measure) {
        console.print_always(format_args!("{}{address}", summary::RESERVED_PREFIX));
    }
    Ok(endpoint)
}

pub fn read_input(
    operation: Operation,
    args: &RunArgs,
    options: &Options,
    runner: &Runner,
) -> Result<Input> {
    let console = &runner.console;
    console.show_activity("Reading");
    let mut read_options = args.input.to_read_options(operation, options);
    read_options.keep_rows &= options.result != Recipient::Peer;
    read_options.computes_sha256 = args.report.is_some();
    let input =
        Input::read(&args.input, &read_options, options, args.settings.spill_dir.as_deref())?;
    summary::print_input(console, &input);
    runner.record_input(&input);
    Ok(input)
}

/// Opens the port. Call it after preparing the job, so that a peer cannot time that work.
pub fn start_session(
    endpoint: Endpoint,
    hides_size: bool,
    args: &RunArgs,
    input: &Input,
    runner: &Arc<Runner>,
) -> Result<Session> {
    runner.start_waiting(input.list.len());
    let token = signal::enter_cancellable_stage();
    if hides_size {
        endpoint.pad_preparation_time(&token)?;
    }
    endpoint.start_listening()?;
    if let Some(address) = endpoint.local_addr() {
        runner.console.print_info(format_args!("{}{address}", summary::LISTENING_PREFIX));
    } else if let Some(address) =
        args.connection.connect.as_ref().or(args.connection.relay.as_ref())
    {
        runner.console.print_info(format_args!("Connecting to {address}"));
    }
    let observer = runner.clone();
    Ok(Session::new(endpoint, token)
        .with_observer(move |event| observer.handle_session_event(event)))
}
