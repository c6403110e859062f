//! Timeouts and callbacks for connection setup.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::proxy::Proxy;
use crate::cancel::CancellationToken;
use crate::error::{Error, Result};

/// Four keep-alives fit in the shortest idle timeout.
pub(crate) const MIN_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const EVENT_INTERVAL: Duration = Duration::from_secs(1);

/// The timeouts, proxy and callbacks of a connection.
#[derive(Clone)]
pub struct ConnectionOptions {
    /// How long to wait for the peer: 10 minutes by default, [`Duration::MAX`] for no limit.
    pub wait_timeout: Duration,
    /// How long the link may be silent: 30 seconds by default, and at least one. A peer that is
    /// computing still sends keep-alives.
    pub idle_timeout: Duration,
    /// Cancels the wait and, later, the channel.
    pub cancellation_token: CancellationToken,
    /// An HTTP proxy to connect through; by default, [`Proxy::from_environment`]. A listener
    /// ignores it.
    pub proxy: Option<Proxy>,
    /// Called on the waiting thread for each event of the wait.
    pub on_event: Option<Arc<dyn Fn(ConnectionEvent) + Send + Sync>>,
}

/// An event during the wait for a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionEvent {
    /// Another second has passed without the peer.
    Waiting {
        /// The time since the wait began.
        elapsed: Duration,
        /// On the connecting side, why the latest attempt failed.
        last_failure: Option<Error>,
    },
    /// Another second has passed without some members of a group.
    WaitingForMembers {
        /// The time since the wait began.
        elapsed: Duration,
        /// The members that are not connected, in alphabetical order.
        awaited_names: Vec<String>,
        /// Why the relay cannot be reached, if it cannot.
        last_failure: Option<Error>,
    },
    /// A member has connected with other keys in its group file. The wait continues without it.
    GroupFileMismatch {
        /// That member's name in this member's group file.
        name: String,
    },
    /// The listener has rejected a connection, and continues to wait.
    Rejected {
        /// The connection's source address.
        address: SocketAddr,
        /// [`Error::Authentication`] for wrong credentials; any other error for unrelated traffic.
        reason: Error,
    },
}

impl ConnectionOptions {
    pub(crate) fn effective_idle_timeout(&self) -> Duration {
        self.idle_timeout.max(MIN_IDLE_TIMEOUT)
    }

    /// The proxy through which to reach `address`, if any.
    pub(crate) fn select_proxy(&self, address: &str) -> Result<Option<Proxy>> {
        match &self.proxy {
            Some(proxy) => Ok(Some(proxy.clone())),
            None => Ok(Proxy::from_environment(address)?),
        }
    }

    pub(crate) fn emit_event(&self, event: ConnectionEvent) {
        if let Some(on_event) = &self.on_event {
            on_event(event);
        }
    }
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        Self {
            wait_timeout: Duration::from_secs(600),
            idle_timeout: Duration::from_secs(30),
            cancellation_token: CancellationToken::new(),
            proxy: None,
            on_event: None,
        }
    }
}

impl fmt::Debug for ConnectionOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ConnectionOptions");
        fields.field("wait_timeout", &self.wait_timeout).field("idle_timeout", &self.idle_timeout);
        fields.field("proxy", &self.proxy).finish_non_exhaustive()
    }
}

/// Tracks one wait for a peer: its timeout, its cancellation and its periodic events.
pub(crate) struct WaitTimer<'a> {
    options: &'a ConnectionOptions,
    address: String,
    start_time: Instant,
    next_event_time: Duration,
    pub last_failure: Option<Error>,
    /// For a group, the members to name in events.
    pub awaited_names: Option<Vec<String>>,
}

impl<'a> WaitTimer<'a> {
    pub fn start(options: &'a ConnectionOptions, address: impl fmt::Display) -> Self {
        Self {
            options,
            address: address.to_string(),
            start_time: Instant::now(),
            next_event_time: EVENT_INTERVAL,
            last_failure: None,
            awaited_names: None,
        }
    }

    /// Emits any event that is due, and returns the time until the next one. Fails if the wait is
    /// cancelled or has timed out.
    pub fn poll_timeout(&mut self) -> Result<Duration> {
        let elapsed = self.start_time.elapsed();
        if elapsed >= self.next_event_time {
            let last_failure = self.last_failure.clone();
            self.options.emit_event(match self.awaited_names.clone() {
                Some(awaited_names) => {
                    ConnectionEvent::WaitingForMembers { elapsed, awaited_names, last_failure }
                }
                None => ConnectionEvent::Waiting { elapsed, last_failure },
            });
            self.next_event_time = elapsed + EVENT_INTERVAL;
        }
        self.options.cancellation_token.check()?;
        let wait_timeout = self.options.wait_timeout;
        if elapsed >= wait_timeout {
            let (address, last_failure) = (self.address.clone(), self.last_failure.clone());
            let last_failure = last_failure.map(Box::new);
            return Err(Error::WaitTimeout { address, wait_timeout, last_failure });
        }
        Ok(self.next_event_time.min(wait_timeout) - elapsed)
    }
}
