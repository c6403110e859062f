//! `veilset demo`: both parties of a union in one process, over loopback TLS.

use veilset::channel::CancellationToken;
use veilset::connection::{ConnectionConfig, Endpoint, SecretSource, create_secret};
use veilset::lists::{AnyList, Kind, Output, ReadOptions, Source, SpillContext, read_list};
use veilset::{CollectedResult, ErrorClass, Job, Operation, Options, Outcome, Recipient, Session};

use crate::console::Console;
use crate::error::Result;
use crate::input::Input;
use crate::runner::Runner;
use crate::{signal, summary};

const NORTH_LIST: &str = include_str!("../../demo/north.txt");
const SOUTH_LIST: &str = include_str!("../../demo/south.txt");

pub fn run_demo() -> Result<()> {
    let console = Console::new(false);
    console.print_info("North and South merge their blocklists. North gets the union, and neither");
    console.print_info("learns which addresses they share. Both run here, over TLS on loopback.");
    let north = read_input(&console, "North", NORTH_LIST)?;
    let south = read_input(&console, "South", SOUTH_LIST)?;
    let north_job = Job::new(Operation::Union, &north.list, Options::new(Recipient::Me))?;
    let south_job = Job::new(Operation::Union, &south.list, Options::new(Recipient::Peer))?;

    let secret = Some(SecretSource::Value(create_secret(None)?));
    let config = ConnectionConfig { secret, ..ConnectionConfig::default() };
    let listen = Some("127.0.0.1:0".into());
    let listener = ConnectionConfig { listen, ..config.clone() }.open()?;
    listener.start_listening()?;
    let connect = listener.local_addr().map(|address| address.to_string());
    let connector = ConnectionConfig { connect, ..config }.open()?;
    let token = signal::enter_cancellable_stage();
    let (north_run, south_run) = std::thread::scope(|scope| {
        let south_thread = std::thread::Builder::new()
            .spawn_scoped(scope, || run_party(&south_job, connector, &token))?;
        let north_run = run_party(&north_job, listener, &token);
        Result::<_>::Ok((north_run, south_thread.join().expect("a run does not panic")))
    })?;

    // A party that was cancelled only followed the other's failure, which is the one to report.
    let (mut north_run, south_run) = match (north_run, south_run) {
        (Err(error), Err(cause)) if error.class() == ErrorClass::Cancelled => return Err(cause),
        (north_run, south_run) => (north_run?, south_run?),
    };
    // The lists consist of documentation addresses, of which a real run warns.
    north_run.summary.warnings.clear();

    let parties = [
        ("South", (&south, south_job.spec()), south_run, None),
        ("North", (&north, north_job.spec()), north_run, Some(Output::stdout())),
    ];
    for (name, party, outcome, output) in parties {
        console.print_info(format_args!("\nAt {name}:"));
        let runner = Runner::new(Console::new(false), Operation::Union.name(), None, false);
        runner.record_outcome(Ok(&outcome.summary))?;
        let result = CollectedResult::Memory(outcome.output);
        runner.finish(runner.deliver_result(result, None, party, output, false))?;
    }
    console.print_info("\nFor a run with a real peer, see `veilset union --help`.");
    Ok(())
}

fn read_input(console: &Console, owner: &str, text: &str) -> Result<Input> {
    let source = Source::Memory { name: format!("{owner}'s list"), bytes: text.into() };
    console.print_info(format_args!("\n{source}:"));
    text.lines().for_each(|line| console.print_info(format_args!("    {line}")));
    let list = AnyList::Memory(read_list([source], &ReadOptions::new(Kind::Ip))?);
    let input = Input { list, exclusion: None, spill: SpillContext::in_memory() };
    summary::print_input(console, &input);
    Ok(input)
}

/// Runs one party. If it fails, `token` stops the other.
fn run_party(job: &Job, endpoint: Endpoint, token: &CancellationToken) -> Result<Outcome> {
    let outcome = Session::new(endpoint, token.clone()).run_in_memory(job);
    outcome.map_err(|failure| failure.error.into()).inspect_err(|_| token.cancel())
}
