//! One client's connection, from its negotiation to its files.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use veilset::channel::{self, Channel, ProgressEvent};
use veilset::server::{PendingRun, Server};
use veilset::{CollectedResult, ErrorClass, Operation, PeerIdentity, Rejection};

use super::clients::Client;
use super::queue::Ticket;
use super::registry::Registry;
use super::run_files::{RunFileSpec, RunFiles};
use crate::args::ServeArgs;
use crate::console::{Console, lock};
use crate::error::{Error, Result, format_count};
use crate::input::Input;
use crate::runner::Runner;

/// The library's first phase after the connection has closed.
const MERGE_PHASE: &str = "merge";

pub struct Service<'a> {
    pub args: &'a ServeArgs,
    pub input: &'a Input,
    pub server: Server<'a>,
    pub registry: Arc<Registry>,
    pub file_spec: RunFileSpec,
    /// How long a run keeps its slot after its connection has closed.
    pub slot_hold_time: Duration,
    /// The name of each client whose secret was spent on a run that failed.
    pub failures: Mutex<Vec<(String, ErrorClass)>>,
}

/// A client whose secret has just been spent.
struct AdmittedRun<'a> {
    pending: PendingRun<'a>,
    slot: Ticket,
    files: RunFiles,
}

impl Service<'_> {
    /// Serves one connection, which holds `ticket` in [`Registry::connections`].
    pub fn serve_connection(&self, client_index: usize, mut channel: Channel, ticket: Ticket) {
        let client = &self.registry.clients[client_index];
        let console = Console::with_prefix(&client.name, self.args.quiet);
        match self.admit_client(client_index, &mut channel, &console) {
            Ok(admitted) => {
                if let Err(error) = self.run_union(admitted, &mut channel, ticket, client) {
                    console.print_warning(format_args!(
                        "the run failed, and its secret is spent: {error}"
                    ));
                    lock(&self.failures).push((client.name.clone(), error.class()));
                }
            }
            Err(error) if client.is_spent() => console.print_warning(error),
            Err(error) => console.print_warning(format_args!("{error}; its secret is not spent")),
        }
        self.registry.stop_if_complete();
    }

    fn admit_client(
        &self,
        client_index: usize,
        channel: &mut Channel,
        console: &Console,
    ) -> Result<AdmittedRun<'_>> {
        let (client, token) = (&self.registry.clients[client_index], channel.cancellation_token());
        // A client that sends only keep-alives looks like one that computes, so this needs a
        // deadline. It takes no slot, so a client can hold one only by spending its secret.
        token.set_deadline(self.args.timeout)?;
        let pending = self.server.negotiate(channel).map_err(|error| match error {
            veilset::Error::Channel(channel::Error::DeadlineExceeded { deadline }) => {
                Error::NegotiationTimeout(deadline)
            }
            error => error.into(),
        })?;
        token.set_deadline(Duration::MAX)?;
        if client.is_spent() {
            return Err(pending.reject(channel, Rejection::Spent).into());
        }
        let Some(slot) = self.registry.runs.enqueue(client_index, 1, token.clone()) else {
            return Err(pending.reject(channel, Rejection::InUse).into());
        };
        let (position, slot_count) = (slot.get_position(), self.args.at_once.get());
        if position >= slot_count {
            console.print_info(format_args!("Waits behind {}", format_count(position, "client")));
        }
        slot.wait_for_slot(slot_count, || channel.check_open())?;
        token.set_deadline(self.args.deadline)?;

        let spend_secret = |files: RunFiles| match client.spend_secret() {
            Ok(true) => Ok(Some(files)),
            spent => {
                files.discard();
                Ok(spent.map(|_| None)?)
            }
        };
        let directory = self.args.output_dir.join(&client.name);
        match self.file_spec.create_files(&directory).and_then(spend_secret) {
            Ok(Some(files)) => Ok(AdmittedRun { pending, slot, files }),
            Ok(None) => Err(pending.reject(channel, Rejection::Spent).into()),
            Err(error) => {
                console.print_warning(format_args!("cannot prepare the run's files: {error}"));
                Err(pending.reject(channel, Rejection::Unavailable).into())
            }
        }
    }

    fn run_union(
        &self,
        AdmittedRun { pending, slot, files }: AdmittedRun,
        channel: &mut Channel,
        connection_ticket: Ticket,
        client: &Client,
    ) -> Result<()> {
        let console = Console::with_prefix(&client.name, self.args.quiet);
        console.print_info("Running");
        let runner =
            Runner::new(console, Operation::Union.name(), Some(files.report), self.args.measure);
        runner.record_input(self.input);
        runner.record_peer(PeerIdentity::SecretFingerprint(client.secret.fingerprint()));
        runner.start_waiting(self.input.list.len());

        // The merge and the write take longer the more items are new. So all that a client can
        // observe (the connection limit, the next admission, the port) follows from the close alone.
        let (registry, hold_time) = (self.registry.clone(), self.slot_hold_time);
        let handle_close = Arc::new(move || {
            connection_ticket.release_after(Duration::ZERO);
            slot.release_after(hold_time);
            registry.stop_if_complete();
        });
        let (observer, on_close) = (runner.clone(), handle_close.clone());
        channel.set_observer(Box::new(move |event| {
            if event == ProgressEvent::Phase(MERGE_PHASE) {
                on_close();
            }
            observer.record_progress(event);
        }));
        let outcome = pending.run(channel);
        handle_close();

        let recorded = runner.record_outcome(outcome.as_ref().map(|outcome| &outcome.summary));
        runner.finish(recorded.and_then(|()| {
            let outcome = outcome.map_err(|failure| failure.error)?;
            runner.deliver_result(
                CollectedResult::Memory(outcome.output),
                outcome.summary.policy_violation,
                (self.input, self.server.job().spec()),
                Some(files.result),
                self.args.new_only,
            )
        }))
    }
}
