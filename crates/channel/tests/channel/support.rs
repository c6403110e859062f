//! Listeners, ports and TCP forwarders for the tests.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use veilset_channel::relay::{self, RelayEvent, RelayOptions};
use veilset_channel::{
    CancellationToken, Channel, ConnectionEvent, ConnectionOptions, Credentials, Error, Listener,
    Secret, connect,
};

pub const LOOPBACK: &str = "127.0.0.1:0";
pub const SECOND: Duration = Duration::from_secs(1);

pub static CREDENTIALS: LazyLock<Credentials> = LazyLock::new(generate_credentials);

pub fn generate_credentials() -> Credentials {
    Credentials::from_secret(&Secret::generate().unwrap())
}

pub fn create_options() -> ConnectionOptions {
    ConnectionOptions { wait_timeout: 20 * SECOND, ..ConnectionOptions::default() }
}

pub fn create_short_timeout_options() -> ConnectionOptions {
    ConnectionOptions { idle_timeout: SECOND, ..create_options() }
}

/// Adds a callback, and returns the events that it receives.
pub fn record_events(options: ConnectionOptions) -> (ConnectionOptions, Receiver<ConnectionEvent>) {
    let (sender, events) = mpsc::channel();
    let on_event = Arc::new(move |event| drop(sender.send(event)));
    (ConnectionOptions { on_event: Some(on_event), ..options }, events)
}

/// A listener that is waiting on another thread.
pub struct TestListener {
    pub address: SocketAddr,
    events: Receiver<ConnectionEvent>,
    thread: JoinHandle<Result<Channel, Error>>,
}

impl TestListener {
    pub fn start(
        address: impl ToString,
        credentials: &Credentials,
        options: ConnectionOptions,
    ) -> Self {
        let listener = Listener::bind(address.to_string()).unwrap();
        let ((options, events), credentials) = (record_events(options), credentials.clone());
        let address = listener.local_addr();
        let thread = thread::spawn(move || listener.accept(&credentials, &options));
        Self { address, events, thread }
    }

    pub fn start_default() -> Self {
        Self::start(LOOPBACK, &CREDENTIALS, create_options())
    }

    pub fn wait_for_rejection(&self) -> Error {
        let find_rejection = |event| match event {
            ConnectionEvent::Rejected { reason, .. } => Some(reason),
            _ => None,
        };
        self.events.iter().find_map(find_rejection).unwrap()
    }

    pub fn result(self) -> Result<Channel, Error> {
        self.thread.join().unwrap()
    }

    /// Connects the peer through `address`. Returns its channel, then the listener's.
    pub fn connect_via(
        self,
        address: impl ToString,
        options: &ConnectionOptions,
    ) -> (Channel, Channel) {
        (connect(address.to_string(), &CREDENTIALS, options).unwrap(), self.result().unwrap())
    }
}

pub fn create_tls_pair(
    connecting: ConnectionOptions,
    listening: ConnectionOptions,
) -> (Channel, Channel) {
    let listener = TestListener::start(LOOPBACK, &CREDENTIALS, listening);
    let address = listener.address;
    listener.connect_via(address, &connecting)
}

/// A relay on another thread, which stops when this is dropped.
pub struct TestRelay {
    pub address: SocketAddr,
    pub events: Receiver<RelayEvent>,
    cancellation_token: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl TestRelay {
    pub fn start(address: impl ToString, options: RelayOptions) -> Self {
        let listener = Listener::bind(address.to_string()).unwrap();
        let (address, (sender, events)) = (listener.local_addr(), mpsc::channel());
        let on_event = Arc::new(move |event| drop(sender.send(event)));
        let options = RelayOptions { on_event: Some(on_event), ..options };
        let cancellation_token = options.cancellation_token.clone();
        let thread = thread::spawn(move || {
            assert_eq!(relay::serve(&listener, &options), Err(Error::Cancelled));
        });
        Self { address, events, cancellation_token, thread: Some(thread) }
    }

    pub fn start_default() -> Self {
        Self::start(LOOPBACK, RelayOptions::default())
    }
}

impl Drop for TestRelay {
    fn drop(&mut self) {
        self.cancellation_token.cancel();
        self.thread.take().unwrap().join().unwrap();
    }
}

/// The address of one relay that all tests share, and that therefore serves concurrent runs.
pub static SHARED_RELAY: LazyLock<SocketAddr> =
    LazyLock::new(|| std::mem::ManuallyDrop::new(TestRelay::start_default()).address);

/// Calls `function` on each of `inputs` concurrently, and returns the results in order.
pub fn run_concurrently<T: Send, R: Send>(
    inputs: impl IntoIterator<Item = T>,
    function: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads =
            Vec::from_iter(inputs.into_iter().map(|input| scope.spawn(|| function(input))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Connects two parties, each through its own address of a relay.
pub fn connect_through_relay(
    parties: [(SocketAddr, &Credentials, &ConnectionOptions); 2],
) -> (Channel, Channel) {
    let mut channels = run_concurrently(parties, |(address, credentials, options)| {
        relay::connect(address, credentials, options).unwrap()
    });
    (channels.remove(0), channels.remove(0))
}

pub fn create_relayed_pair() -> (Channel, Channel) {
    let credentials = generate_credentials();
    let [first, second] = [create_options(), create_options()];
    connect_through_relay([&first, &second].map(|options| (*SHARED_RELAY, &credentials, options)))
}

/// Checks that messages pass both ways and that both sides close cleanly.
pub fn assert_exchange_succeeds((mut first, mut second): (Channel, Channel)) {
    assert_ne!(first.is_responder(), second.is_responder());
    first.send(b"ping").unwrap();
    assert_eq!(second.recv_at_most(9).unwrap(), b"ping");
    second.send(b"pong").unwrap();
    second.close().unwrap();
    assert_eq!(first.recv_at_most(9).unwrap(), b"pong");
    first.close().unwrap();
}

/// Bytes in which a lost, repeated or swapped frame would show.
pub fn generate_pattern(length: usize) -> Vec<u8> {
    (0..length as u32).map(|index| (index.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect()
}

/// A port that refuses connections, held so that no other program can take it meanwhile.
pub fn reserve_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&LOOPBACK.parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// Serves each connection to a new port on a thread of its own.
pub fn start_server(handler: impl Fn(TcpStream) + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming() {
            let handler = handler.clone();
            thread::spawn(move || handler(socket.unwrap()));
        }
    });
    address
}

#[derive(Clone, Copy)]
pub enum Fault {
    Stall = 1,
    Disconnect,
    FlipBit,
}

/// A TCP forwarder that closes connections idle for a second, and can inject faults.
#[derive(Clone, Default)]
pub struct TcpForwarder(Arc<AtomicU8>);

impl TcpForwarder {
    pub fn start(&self, target: SocketAddr) -> SocketAddr {
        let forwarder = self.clone();
        start_server(move |client| forwarder.forward_connection(&client, target))
    }

    pub fn inject_fault(&self, fault: Fault) {
        self.0.store(fault as u8, Ordering::SeqCst);
    }

    pub fn forward_connection(&self, client: &TcpStream, target: SocketAddr) {
        let Ok(server) = &TcpStream::connect(target) else { return };
        thread::scope(|scope| {
            scope.spawn(|| self.forward_bytes(client, server));
            self.forward_bytes(server, client);
        });
    }

    fn forward_bytes(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let has_fault = |fault| self.0.load(Ordering::SeqCst) == fault as u8;
        from.set_read_timeout(Some(SECOND)).unwrap();
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            buffer[length - 1] ^= u8::from(has_fault(Fault::FlipBit));
            if has_fault(Fault::Stall) {
                return thread::sleep(60 * SECOND);
            } else if has_fault(Fault::Disconnect) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Write).ok();
    }
}

macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        match $result {
            Err($error) => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
    ($result:expr, $error:pat, $text:expr) => {
        match $result {
            Err(error @ $error) if error.to_string().contains($text) => {}
            other => panic!("expected {} with {:?}, got {other:?}", stringify!($error), $text),
        }
    };
}
pub(crate) use assert_fails;
