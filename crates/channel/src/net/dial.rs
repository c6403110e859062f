//! Opens an outgoing connection, retrying until the other end responds.
//!
//! Name resolution and `connect` cannot be interrupted, so they run on a separate thread, which
//! the caller abandons when the wait is cancelled or times out.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::address::{resolve_address, validate_address};
use super::options::{ConnectionOptions, WaitTimer};
use super::proxy::Proxy;
use crate::cancel::CancellationToken;
use crate::error::{Error, ProxyFailure, RelayFailure, Result};
use crate::system::spawn_thread;
use crate::transport::socket::SharedSocket;

/// The delay between attempts is a tenth of the elapsed time, within these bounds.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(2);
pub(crate) const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long one of a host's addresses may delay the attempt on the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// Connects to `address` and runs `handshake` on the socket, until that succeeds, fails with an
/// error that is not retryable, or `timer` expires.
pub(crate) fn dial_with_retry<T: Send + 'static>(
    address: &str,
    proxy: Option<Proxy>,
    options: &ConnectionOptions,
    timer: &mut WaitTimer,
    handshake: impl Fn(SharedSocket) -> Result<T> + Send + 'static,
) -> Result<T> {
    validate_address(address)?;
    let dialer = Dialer {
        address: address.into(),
        proxy,
        idle_timeout: options.effective_idle_timeout(),
        stop_token: CancellationToken::new(),
    };
    let stop_token = dialer.stop_token.clone();
    let (sender, results) = mpsc::channel();
    // Wakes the loop below, whose timer then reports the cancellation.
    let _on_cancel = options.cancellation_token.on_cancel({
        let sender = sender.clone();
        move || drop(sender.send(Err(Error::HandshakeInterrupted)))
    });
    spawn_thread("veilset-connect", move || {
        dialer.run_attempts(resolve_address, handshake, &sender)
    })?;
    let mut wait_for_result = || loop {
        match results.recv_timeout(timer.poll_timeout()?) {
            Ok(Err(error)) if is_retryable(&error) => timer.last_failure = Some(error),
            Ok(result) => return result,
            Err(_) => {}
        }
    };
    wait_for_result().inspect_err(|_| stop_token.cancel())
}

/// Whether the other end may simply not be ready yet.
pub(crate) fn is_retryable(error: &Error) -> bool {
    error.is_connection_lost()
        || matches!(
            error,
            // A container's name often resolves only once the container is running.
            Error::Resolve { .. }
                | Error::Connect { .. }
                | Error::HandshakeTimeout
                | Error::Relay { failure: RelayFailure::AtCapacity, .. }
                // A TCP forwarder accepts and then closes while the listener behind it is down.
                | Error::HandshakeInterrupted
                | Error::Proxy {
                    failure: ProxyFailure::NoResponse { .. } | ProxyFailure::Unavailable { .. },
                    ..
                }
        )
}

struct Dialer {
    address: String,
    proxy: Option<Proxy>,
    idle_timeout: Duration,
    stop_token: CancellationToken,
}

impl Dialer {
    /// Sends the result of each attempt, until one is final or the receiver is dropped.
    fn run_attempts<T>(
        &self,
        mut resolve: impl FnMut(&str) -> Result<Vec<SocketAddr>>,
        handshake: impl Fn(SharedSocket) -> Result<T>,
        results: &Sender<Result<T>>,
    ) {
        let start_time = Instant::now();
        let first_hop = self.proxy.as_ref().map_or(&*self.address, Proxy::address);
        loop {
            // Resolved again each time, since a restarted peer may have a new address.
            let candidates = match resolve(first_hop) {
                Ok(candidates) => candidates.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            };
            for candidate in candidates {
                let result =
                    candidate.and_then(|candidate| self.run_attempt(candidate, &handshake));
                let should_retry = result.as_ref().is_err_and(is_retryable);
                if results.send(result).is_err() || !should_retry {
                    return;
                }
            }
            sleep((start_time.elapsed() / 10).clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY));
        }
    }

    fn run_attempt<T>(
        &self,
        candidate: SocketAddr,
        handshake: impl Fn(SharedSocket) -> Result<T>,
    ) -> Result<T> {
        self.stop_token.check()?;
        let socket = self.open_socket(candidate).map_err(|error| {
            Error::from_socket(error, |cause| Error::Connect {
                address: candidate.to_string(),
                cause,
            })
        })?;
        let _on_stop = self.stop_token.on_cancel({
            let socket = socket.clone();
            move || socket.shut_down()
        });
        if let Some(proxy) = &self.proxy {
            proxy.open_tunnel(&socket, &self.address)?;
        }
        handshake(socket)
    }

    fn open_socket(&self, candidate: SocketAddr) -> io::Result<SharedSocket> {
        let socket = TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT)?;
        // Repeated attempts on an unused local port eventually connect a socket to itself.
        if socket.local_addr()? == candidate {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(self.idle_timeout))?;
        Ok(SharedSocket::new(socket))
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn host_name_is_resolved_for_each_attempt() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [old_address, new_address] = listeners.each_ref().map(|l| l.local_addr().unwrap());
        let cause = io::Error::other("unknown name").into();
        let failure = Error::Resolve { address: "peer:1".into(), cause };
        let mut answers =
            [Err(failure.clone()), Ok(vec![old_address]), Ok(vec![new_address])].into_iter();
        let dialer = Dialer {
            address: "peer:1".into(),
            proxy: None,
            idle_timeout: CONNECT_TIMEOUT,
            stop_token: CancellationToken::new(),
        };
        let handshake = |socket: SharedSocket| {
            let is_new = socket.peer_addr().unwrap() == new_address;
            if is_new { Ok(()) } else { Err(Error::HandshakeInterrupted) }
        };
        let (sender, results) = mpsc::channel();
        dialer.run_attempts(|_| answers.next().unwrap(), handshake, &sender);
        let expected = [Err(failure), Err(Error::HandshakeInterrupted), Ok(())];
        assert_eq!(Vec::from_iter(results.try_iter()), expected);
    }
}
