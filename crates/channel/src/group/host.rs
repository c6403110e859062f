//! The relay that a listening member runs for its group.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::cancel::{CallbackGuard, CancellationToken};
use crate::error::{AuthenticationError, Error, RelayFailure, Result};
use crate::identity::PublicKey;
use crate::net::listen::Listener;
use crate::net::options::{ConnectionEvent, ConnectionOptions};
use crate::relay::server::{RelayEvent, RelayOptions, serve_one_run};
use crate::system::spawn_thread;

/// How long a failed run's relay keeps forwarding, so that the others learn the cause.
const ABORT_LINGER_TIMEOUT: Duration = Duration::from_secs(2);
/// Room for every member, and for unauthenticated connections beside them.
const MAX_CONNECTIONS: usize = 160;

pub(super) struct HostedRelay {
    /// The address at which this member reaches its own relay.
    pub local_address: SocketAddr,
    stop_token: CancellationToken,
    /// Disconnects when the relay's thread exits.
    exit_signal: Receiver<Infallible>,
    _on_cancel: CallbackGuard,
}

impl HostedRelay {
    pub fn start(
        listener: Listener,
        public_keys: &[PublicKey],
        own_index: u8,
        options: &ConnectionOptions,
    ) -> Result<Self> {
        let stop_token = CancellationToken::new();
        let event_options = options.clone();
        let relay_options = RelayOptions {
            max_connections: MAX_CONNECTIONS,
            allowed_groups: vec![public_keys.into()],
            cancellation_token: stop_token.clone(),
            on_event: Some(Arc::new(move |event| forward_event(event, &event_options))),
        };
        let poller = listener.create_poller(&stop_token)?;
        let (exit_sender, exit_signal) = mpsc::channel();
        spawn_thread("veilset-relay", move || {
            // Every member observes a failure as a lost connection.
            serve_one_run(poller, &relay_options, own_index).ok();
            drop(exit_sender);
        })?;
        let mut local_address = listener.local_addr();
        if local_address.ip().is_unspecified() {
            // `[::]` is dual-stack, and a container may have no IPv6 loopback address.
            local_address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let _on_cancel = options.cancellation_token.on_cancel({
            let stop_token = stop_token.clone();
            move || stop_token.cancel()
        });
        Ok(Self { local_address, stop_token, exit_signal, _on_cancel })
    }

    /// Waits until the other members have finished their exchanges with each other.
    pub fn wait_for_exit(&self) {
        let Err(_) = self.exit_signal.recv();
    }

    /// Gives the other members a short time to receive the cause of a failure.
    pub fn linger_after_abort(&self) {
        let Err(_) = self.exit_signal.recv_timeout(ABORT_LINGER_TIMEOUT);
    }
}

impl Drop for HostedRelay {
    fn drop(&mut self) {
        self.stop_token.cancel();
        self.wait_for_exit();
    }
}

fn forward_event(event: RelayEvent, options: &ConnectionOptions) {
    let RelayEvent::ConnectionDropped { address, reason } = event else { return };
    let reason = match reason {
        RelayFailure::NotAllowed => AuthenticationError::GroupMismatch.into(),
        RelayFailure::InvalidRequest | RelayFailure::UnsupportedVersion => Error::UnknownProtocol,
        _ => return,
    };
    options.emit_event(ConnectionEvent::Rejected { address, reason });
}
