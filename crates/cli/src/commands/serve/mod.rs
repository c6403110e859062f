//! `veilset serve`: one list, read and prepared once, takes a union from each of many clients.

mod clients;
mod connection;
mod queue;
mod registry;
mod run_files;

use std::sync::Arc;
use std::time::Duration;

use veilset::channel::{ConnectionEvent, ConnectionOptions, Keyring, Listener};
use veilset::lists::{AnyList, OutputFormat, ResultShape, Width};
use veilset::server::Server;
use veilset::{Job, Operation, Options, Recipient};

use self::connection::Service;
use self::queue::Ticket;
use self::registry::Registry;
use self::run_files::RunFileSpec;
pub use self::run_files::{REPORT_FILE, UNION_STEM};
use crate::args::ServeArgs;
use crate::console::{Console, lock};
use crate::error::{Error, Result, UsageError, format_count};
use crate::input::Input;
use crate::{output, signal, summary};

/// Each takes three file descriptors. Further clients retry until there is room.
const MAX_CONNECTIONS: usize = 128;
/// Keeps one client from using them all.
const MAX_CONNECTIONS_PER_SECRET: usize = 4;
/// The time allowed for merging and writing a result, for each item of both announced sizes.
const HOLD_TIME_PER_ITEM: Duration = Duration::from_nanos(500);
/// The time allowed for syncing the result and the report.
const MIN_HOLD_TIME: Duration = Duration::from_millis(50);

pub fn run_server(args: &ServeArgs) -> Result<()> {
    let console = Arc::new(Console::new(args.quiet));
    veilset::connection::validate_timeout(args.timeout)?;
    if args.settings.spill_dir.is_some() {
        let reason = "serve works in memory";
        return Err(UsageError::InapplicableFlag { flag: "--spill-dir", reason }.into());
    }
    let listener = Listener::reserve(&args.listen)?;
    let clients = clients::read_clients(&args.secrets).map_err(|error| Error::Path {
        flag: "--secrets",
        path: args.secrets.clone(),
        error,
    })?;
    let unspent_count = clients.iter().filter(|client| !client.is_spent()).count();
    if unspent_count == 0 {
        return Err(UsageError::AllSecretsSpent(args.secrets.clone()).into());
    }
    clients::create_writable_directory(&args.output_dir).map_err(|error| Error::Path {
        flag: "--output-dir",
        path: args.output_dir.clone(),
        error,
    })?;
    if args.settings.tuning.protocol.is_trie() {
        let reason = "it gives every party the result, and a server's clients get none";
        return Err(UsageError::InapplicableFlag { flag: "--protocol trie", reason }.into());
    }
    let options = args.settings.to_options(Recipient::Me);
    let mut file_spec = RunFileSpec {
        options: output::create_output_options(args.output_format, &options),
        shape: ResultShape::Items(args.input.get_schema()),
        new_only: args.new_only,
        result_bytes: 0,
    };
    file_spec.options.computes_sha256 = true;
    file_spec.options.buffer_bytes /= args.at_once;
    // This rejects an unsuitable format before the list is read.
    file_spec.open_result(&args.output_dir)?;

    console.show_activity("Reading");
    let mut read_options = args.input.to_read_options(Operation::Union, &options);
    read_options.computes_sha256 = true;
    let input = &Input::read_in_memory(&args.input, &read_options)?;
    summary::print_input(&console, input);
    console.show_activity("Preparing");
    file_spec.result_bytes = bound_result_bytes(args, &input.list, &options);
    let item_count = options.pad_to.unwrap_or(input.list.len()) + args.batch;
    let slot_hold_time = MIN_HOLD_TIME + HOLD_TIME_PER_ITEM.mul_f64(item_count as f64);
    let job = Job::new(Operation::Union, &input.list, options)?;
    let server = Server::new(job, args.batch, args.at_once)?;
    console.clear_progress();

    // The port opens only now, so that no client can time the work above.
    let registry = Arc::new(Registry::new(clients, signal::enter_cancellable_stage()));
    listener.start_listening()?;
    console.print_info(format_args!("{}{}", summary::LISTENING_PREFIX, listener.local_addr()));
    console.print_info(format_args!(
        "Serving {} of up to {} by protocol {}{}",
        format_count(unspent_count, "client"),
        format_count(args.batch, "item"),
        server.plan().protocol,
        if server.has_table() { ", with a prepared table" } else { "" },
    ));
    let failures = Default::default();
    let service = Service { args, input, server, registry, file_spec, slot_hold_time, failures };
    accept_connections(&service, listener, console.clone())?;
    console.print_info("Every secret is spent");
    let (client_names, classes): (Vec<_>, Vec<_>) = lock(&service.failures).drain(..).unzip();
    classes.first().map_or(Ok(()), |&class| Err(Error::RunsFailed { client_names, class }))
}

/// The size of a result to which a client adds a whole batch of items of the bounded mean length.
fn bound_result_bytes(args: &ServeArgs, list: &AnyList, options: &Options) -> u64 {
    let mean_item_bytes = match list.schema().width() {
        Width::Fixed(width) => width,
        Width::Variable { default_mean, .. } => {
            default_mean.max(options.mean_item_bytes.unwrap_or(0))
        }
    };
    let (own_count, own_bytes) = match list {
        AnyList::Memory(list) if !args.new_only => (list.set.len(), list.set.as_bytes().len()),
        _ => (0, 0),
    };
    let item_bytes = own_bytes as u64 + args.batch as u64 * mean_item_bytes as u64;
    let format = args.output_format.unwrap_or(OutputFormat::LINES);
    format.bound_file_bytes((own_count + args.batch) as u64, item_bytes)
}

/// Serves connections until every secret has had its run, or a signal arrives.
fn accept_connections(service: &Service, listener: Listener, console: Arc<Console>) -> Result<()> {
    let registry = &service.registry;
    let keyring = Keyring::new(registry.clients.iter().map(|client| &client.secret))
        .map_err(std::io::Error::other)?;
    let options = ConnectionOptions {
        wait_timeout: Duration::MAX,
        idle_timeout: service.args.timeout,
        cancellation_token: registry.stop_token.clone(),
        on_event: Some(Arc::new(move |event| {
            if let ConnectionEvent::Rejected { .. } = event {
                console.show_connection_event(event);
            }
        })),
        ..ConnectionOptions::default()
    };
    std::thread::scope(|scope| {
        let Err(cause) = listener.accept_each(&keyring, &options, |client_index, channel| {
            let token = channel.cancellation_token();
            let has_room = |ticket: &Ticket| {
                ticket.wait_for_slot(MAX_CONNECTIONS, || registry.stop_token.check()).is_ok()
            };
            let ticket = registry.connections.enqueue(
                client_index,
                MAX_CONNECTIONS_PER_SECRET,
                token.clone(),
            );
            let Some(ticket) = ticket.filter(has_room) else {
                // Otherwise dropping the channel would wait for the client's close frame.
                return token.cancel();
            };
            // Without a thread the connection is dropped, and its secret is not spent.
            let serve = move || service.serve_connection(client_index, channel, ticket);
            std::thread::Builder::new().spawn_scoped(scope, serve).ok();
        });
        drop(listener);
        // The remaining threads only write results, or tell clients why they are rejected.
        if registry.is_complete() {
            return Ok(());
        }
        registry.connections.cancel_all();
        Err(cause.into())
    })
}
