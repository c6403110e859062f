//! The state that all of a server's connections share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use veilset::channel::CancellationToken;

use super::clients::Client;
use super::queue::AdmissionQueue;

pub struct Registry {
    pub clients: Vec<Client>,
    /// Every open connection.
    pub connections: Arc<AdmissionQueue>,
    /// The connections that have negotiated a run. The first `--at-once` are running.
    pub runs: Arc<AdmissionQueue>,
    /// Stops the listener.
    pub stop_token: CancellationToken,
    is_complete: AtomicBool,
}

impl Registry {
    pub fn new(clients: Vec<Client>, stop_token: CancellationToken) -> Self {
        let (connections, runs, is_complete) = Default::default();
        Self { clients, connections, runs, stop_token, is_complete }
    }

    /// Stops the listener if every secret is spent and every run's connection has closed.
    pub fn stop_if_complete(&self) {
        if self.clients.iter().all(Client::is_spent) && !self.runs.has_open_connections() {
            self.is_complete.fetch_or(self.stop_token.check().is_ok(), Ordering::SeqCst);
            self.stop_token.cancel();
        }
    }

    /// Whether [`stop_if_complete`](Self::stop_if_complete), and not a signal, stopped the listener.
    pub fn is_complete(&self) -> bool {
        self.is_complete.load(Ordering::SeqCst)
    }
}
