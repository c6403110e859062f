//! `veilset relay`: forwards ciphertext between parties that only connect outward.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use veilset::ConnectionError;
use veilset::channel::group::GroupFile;
use veilset::channel::relay::{self, RelayEvent, RelayOptions};
use veilset::channel::{self, CancellationToken, Listener};

use crate::args::RelayArgs;
use crate::console::{Console, lock};
use crate::error::{Result, format_count};
use crate::{signal, summary};

/// Anyone can cause events, so the log takes at most this many lines in each interval.
const MAX_LINES_PER_INTERVAL: usize = 60;
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub fn run_relay(args: &RelayArgs) -> Result<()> {
    let read_keys = |path| GroupFile::read_file(path).map(|file| file.public_keys().to_vec());
    let allowed_groups = args.group.iter().map(read_keys).collect::<Result<_, _>>();
    let allowed_groups =
        allowed_groups.map_err(|error| veilset::Error::from(ConnectionError::GroupFile(error)))?;
    let listener = Listener::bind(&args.listen)?;
    let (console, limiter) = (Console::new(args.quiet), Mutex::new(LogLimiter::new()));
    let cancellation_token = signal::enter_cancellable_stage();
    console.print_info(format_args!("{}{}", summary::LISTENING_PREFIX, listener.local_addr()));
    let on_event = move |event| {
        if let Some(line) = format_event(&event).and_then(|line| lock(&limiter).admit_line(line)) {
            console.print_info(line);
        }
    };
    let options = RelayOptions {
        max_connections: args.max_connections,
        allowed_groups,
        cancellation_token,
        on_event: Some(Arc::new(on_event)),
    };
    match relay::serve(&listener, &options) {
        // A signal is the normal way to stop a relay.
        Err(channel::Error::Cancelled) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn format_event(event: &RelayEvent) -> Option<String> {
    match event {
        RelayEvent::RunStarted { addresses } => {
            let list = Vec::from_iter(addresses.iter().map(ToString::to_string)).join(", ");
            Some(format!(
                "Started a run of {}: {list}",
                format_count(addresses.len(), "connection")
            ))
        }
        RelayEvent::ConnectionDropped { address, reason } => {
            Some(format!("Dropped {address}: the relay {reason}"))
        }
        _ => None,
    }
}

struct LogLimiter {
    interval_start: Instant,
    line_count: usize,
}

impl LogLimiter {
    fn new() -> Self {
        Self { interval_start: Instant::now(), line_count: 0 }
    }

    /// Returns what to print for `line`, if anything.
    fn admit_line(&mut self, line: String) -> Option<String> {
        if self.interval_start.elapsed() >= LOG_INTERVAL {
            *self = Self::new();
        }
        self.line_count += 1;
        match self.line_count.checked_sub(MAX_LINES_PER_INTERVAL) {
            None => Some(line),
            Some(0) => Some(format!("{line}\nNo more events are logged in this minute")),
            Some(_) => None,
        }
    }
}

/// A relay on loopback in this process, for `demo` and `bench`. Dropping it stops it.
pub struct LocalRelay {
    pub address: SocketAddr,
    cancellation_token: CancellationToken,
}

impl LocalRelay {
    pub fn start() -> Result<Self> {
        let (listener, options) = (Listener::bind("127.0.0.1:0")?, RelayOptions::default());
        let (address, cancellation_token) =
            (listener.local_addr(), options.cancellation_token.clone());
        // The members observe a failure as a lost connection.
        std::thread::Builder::new().spawn(move || relay::serve(&listener, &options))?;
        Ok(Self { address, cancellation_token })
    }
}

impl Drop for LocalRelay {
    fn drop(&mut self) {
        self.cancellation_token.cancel();
    }
}
