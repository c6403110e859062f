//! Waits for the peer on a port that anyone can reach.
//!
//! All handshakes advance concurrently on the caller's thread, so that none can delay another.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token, Waker};
use rustls::ServerConfig;
use socket2::{Domain, Socket, Type};

use super::address::resolve_address;
use super::options::{ConnectionEvent, ConnectionOptions, WaitTimer};
use crate::cancel::{CallbackGuard, CancellationToken};
use crate::channel::Channel;
use crate::error::{Error, Result, is_resource_exhaustion};
use crate::tls::config::start_server;
use crate::tls::credentials::Credentials;
use crate::tls::handshake::Handshake;
use crate::tls::keyring::Keyring;
use crate::transport::socket::SharedSocket;
use crate::transport::stream::ReadAhead;

/// The limit on unauthenticated connections: half of the smallest common limit on open files.
const MAX_PENDING_CONNECTIONS: usize = 128;
const LISTEN_BACKLOG: i32 = 1024;
/// The connections accepted before the pending handshakes are served again.
pub(crate) const ACCEPT_BATCH_SIZE: usize = 16;
/// The delay before the next `accept` after one has failed.
pub(crate) const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);
/// The token of the listening socket and of cancellation. Connections use the following tokens.
pub(crate) const LISTENER_TOKEN: Token = Token(0);

/// A bound port. Dropping it frees the port, and does not affect the channels accepted from it.
#[derive(Debug)]
pub struct Listener {
    socket: Socket,
    address: SocketAddr,
}

impl Listener {
    /// Listens on an address like `0.0.0.0:7000`, or `[::]:7000` for both IPv4 and IPv6. Port 0
    /// selects a free port.
    pub fn bind(address: impl Display) -> Result<Self> {
        let listener = Self::reserve(address)?;
        listener.start_listening()?;
        Ok(listener)
    }

    /// Like [`bind`](Self::bind), but the port refuses connections until the first call of
    /// [`start_listening`](Self::start_listening) or [`accept`](Self::accept).
    ///
    /// This reports an unusable address early, without letting a peer time the work that follows.
    pub fn reserve(address: impl Display) -> Result<Self> {
        let address = address.to_string();
        let mut result = Err(ErrorKind::AddrNotAvailable.into());
        for candidate in resolve_address(&address)? {
            result = result.or_else(|_| Self::bind_socket(candidate));
        }
        result.map_err(|error| convert_listen_error(error, address))
    }

    fn bind_socket(address: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // On Windows, the option would let another process take over the port.
        socket.set_reuse_address(cfg!(unix))?;
        if address.is_ipv6() {
            // The default differs between systems. OpenBSD has no dual-stack sockets.
            socket.set_only_v6(false).ok();
        }
        socket.bind(&address.into())?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?.as_socket().expect("the socket is IPv4 or IPv6");
        Ok(Self { socket, address })
    }

    /// Lets the system queue connections to the port. Idempotent.
    pub fn start_listening(&self) -> Result<()> {
        let result = self.socket.listen(LISTEN_BACKLOG);
        result.map_err(|error| convert_listen_error(error, self.address.to_string()))
    }

    /// The bound address.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Waits for the first connection that authenticates, and rejects all others.
    pub fn accept(
        &self,
        credentials: &Credentials,
        options: &ConnectionOptions,
    ) -> Result<Channel> {
        self.run_accept_loop(&credentials.server_config, options, |connection| {
            let token = options.cancellation_token.clone();
            ControlFlow::Break(connection.into_channel(options, token, ReadAhead::Full))
        })?
    }

    /// Calls `on_connection` for each connection that proves a secret of `keyring`, with that
    /// secret's index, until the wait is cancelled or times out. Each channel has its own
    /// cancellation token.
    ///
    /// No connection is accepted while `on_connection` runs; peers that connect meanwhile wait.
    pub fn accept_each(
        &self,
        keyring: &Keyring,
        options: &ConnectionOptions,
        mut on_connection: impl FnMut(usize, Channel),
    ) -> Result<Infallible> {
        self.run_accept_loop(&keyring.server_config, options, |connection| {
            let index =
                connection.handshake.peer_key().and_then(|key| keyring.find_peer_index(key));
            let index = index.expect("only the keyring's keys complete a handshake");
            let address = connection.address;
            match connection.into_channel(options, CancellationToken::new(), ReadAhead::Deferred) {
                Ok(channel) => on_connection(index, channel),
                Err(reason) => options.emit_event(ConnectionEvent::Rejected { address, reason }),
            }
            ControlFlow::Continue(())
        })
    }

    /// Starts listening, and returns a poller that a new connection or cancellation wakes.
    pub(crate) fn create_poller(&self, cancellation_token: &CancellationToken) -> Result<Poller> {
        self.start_listening()?;
        let create = || {
            let mut listener = mio::net::TcpListener::from_std(self.socket.try_clone()?.into());
            let poll = Poll::new()?;
            poll.registry().register(&mut listener, LISTENER_TOKEN, Interest::READABLE)?;
            let waker = Waker::new(poll.registry(), LISTENER_TOKEN)?;
            let _on_cancel = cancellation_token.on_cancel(move || drop(waker.wake()));
            Ok(Poller { listener, poll, last_token: LISTENER_TOKEN, _on_cancel })
        };
        create().map_err(Error::from_resource("wait for connections"))
    }

    /// Passes each authenticated connection to `on_authenticated`, until that breaks.
    fn run_accept_loop<T>(
        &self,
        config: &Arc<ServerConfig>,
        options: &ConnectionOptions,
        mut on_authenticated: impl FnMut(PendingConnection) -> ControlFlow<T>,
    ) -> Result<T> {
        let poller = self.create_poller(&options.cancellation_token)?;
        // Without a file descriptor for even one connection, the wait could only time out.
        self.socket.try_clone().map_err(Error::from_resource("accept a connection"))?;
        let mut acceptor = Acceptor { poller, connections: BTreeMap::new(), config, options };
        let mut timer = WaitTimer::start(options, self.address);
        let mut events = Events::with_capacity(MAX_PENDING_CONNECTIONS);
        loop {
            let timeout = timer.poll_timeout()?.min(acceptor.accept_batch()?);
            acceptor.poller.poll_events(&mut events, timeout)?;
            for event in &events {
                if let Some(connection) = acceptor.advance_connection(event.token())
                    && let ControlFlow::Break(result) = on_authenticated(connection)
                {
                    return Ok(result);
                }
            }
            acceptor.reject_expired();
        }
    }
}

fn convert_listen_error(error: io::Error, address: String) -> Error {
    Error::from_socket(error, |cause| Error::Listen { address, cause })
}

/// A listening socket and the readiness events of the connections accepted from it.
pub(crate) struct Poller {
    listener: mio::net::TcpListener,
    poll: Poll,
    last_token: Token,
    _on_cancel: CallbackGuard,
}

impl Poller {
    /// Accepts and registers one connection, if any is queued. Tokens increase and never repeat.
    pub fn accept_connection(
        &mut self,
    ) -> io::Result<Option<(Token, mio::net::TcpStream, SocketAddr)>> {
        let (mut socket, mut address) = match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            result => result?,
        };
        address.set_ip(address.ip().to_canonical());
        socket.set_nodelay(true)?;
        self.last_token.0 += 1;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut socket, self.last_token, interest)?;
        Ok(Some((self.last_token, socket, address)))
    }

    pub fn poll_events(&mut self, events: &mut Events, timeout: Duration) -> Result<()> {
        match self.poll.poll(events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            result => result.map_err(Error::from_resource("wait for connections")),
        }
    }
}

/// The connections that have yet to authenticate, oldest first.
struct Acceptor<'a> {
    poller: Poller,
    connections: BTreeMap<Token, PendingConnection>,
    config: &'a Arc<ServerConfig>,
    options: &'a ConnectionOptions,
}

struct PendingConnection {
    socket: mio::net::TcpStream,
    address: SocketAddr,
    accept_time: Instant,
    handshake: Handshake,
}

impl PendingConnection {
    fn into_channel(
        self,
        options: &ConnectionOptions,
        token: CancellationToken,
        read_ahead: ReadAhead,
    ) -> Result<Channel> {
        let socket = SharedSocket::new(self.socket.into());
        self.handshake.into_channel(socket, options.effective_idle_timeout(), token, read_ahead)
    }
}

impl Acceptor<'_> {
    /// Accepts some new connections, and returns the time after which to call it again.
    fn accept_batch(&mut self) -> Result<Duration> {
        for _ in 0..ACCEPT_BATCH_SIZE {
            let (token, socket, address) = match self.poller.accept_connection() {
                Ok(Some(connection)) => connection,
                Ok(None) => return Ok(Duration::MAX),
                // Unauthenticated connections that use up the descriptors must not end the wait.
                Err(error) => {
                    if is_resource_exhaustion(&error) {
                        self.evict_connection();
                    }
                    return Ok(ACCEPT_RETRY_DELAY);
                }
            };
            if self.connections.len() == MAX_PENDING_CONNECTIONS {
                self.evict_connection();
            }
            let handshake = Handshake::new(start_server(self.config)?);
            let accept_time = Instant::now();
            self.connections
                .insert(token, PendingConnection { socket, address, accept_time, handshake });
        }
        Ok(Duration::ZERO)
    }

    /// Advances one handshake, and returns its connection if the peer has authenticated.
    fn advance_connection(&mut self, token: Token) -> Option<PendingConnection> {
        let connection = self.connections.get_mut(&token)?;
        match connection.handshake.advance_handshake(&connection.socket, false) {
            Ok(true) => {
                // If this fails, the socket's events are ignored, as its token is never reused.
                self.poller.poll.registry().deregister(&mut connection.socket).ok();
                return self.connections.remove(&token);
            }
            Ok(false) => {}
            Err(reason) => self.reject_connection(token, reason),
        }
        None
    }

    /// Rejects the oldest connection that has not started a handshake, or else the oldest of all.
    fn evict_connection(&mut self) {
        let candidate = self.connections.iter().min_by_key(|(_, c)| c.handshake.has_started());
        if let Some((&token, _)) = candidate {
            self.reject_connection(token, Error::HandshakeTimeout);
        }
    }

    fn reject_expired(&mut self) {
        while let Some((&token, oldest)) = self.connections.first_key_value()
            && oldest.accept_time.elapsed() > self.options.effective_idle_timeout()
        {
            self.reject_connection(token, Error::HandshakeTimeout);
        }
    }

    fn reject_connection(&mut self, token: Token, reason: Error) {
        if let Some(PendingConnection { address, .. }) = self.connections.remove(&token) {
            self.options.emit_event(ConnectionEvent::Rejected { address, reason });
        }
    }
}
