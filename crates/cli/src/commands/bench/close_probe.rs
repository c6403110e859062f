//! A loopback forwarder that times the end of a connection, as an eavesdropper could.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Keep-alives, close frames and the release key are all shorter than this.
const MIN_DATA_BYTES: usize = 512;

pub struct CloseProbe {
    pub address: SocketAddr,
    thread: JoinHandle<io::Result<Duration>>,
}

/// The times at which one direction last carried protocol data, and at which it closed.
struct DirectionTimes {
    last_data: Instant,
    close: Instant,
}

impl CloseProbe {
    /// Forwards one connection to `target`.
    pub fn start(target: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let thread = thread::Builder::new().spawn(move || {
            loop {
                // Until the target listens, the client sees a closed connection and retries.
                if let (client, Ok(server)) = (listener.accept()?.0, TcpStream::connect(target)) {
                    return time_connection(&client, &server);
                }
            }
        })?;
        Ok(Self { address, thread })
    }

    /// The time from the last protocol data in either direction to the target's TCP close.
    pub fn wait_for_close_delay(self) -> io::Result<Duration> {
        self.thread.join().expect("forwarding does not panic")
    }
}

fn time_connection(client: &TcpStream, server: &TcpStream) -> io::Result<Duration> {
    thread::scope(|scope| {
        let upstream =
            thread::Builder::new().spawn_scoped(scope, || forward_bytes(client, server))?;
        let downstream = forward_bytes(server, client);
        let upstream = upstream.join().expect("forwarding does not panic");
        Ok(downstream.close - upstream.last_data.max(downstream.last_data))
    })
}

fn forward_bytes(mut source: &TcpStream, mut destination: &TcpStream) -> DirectionTimes {
    destination.set_nodelay(true).ok();
    let (mut buffer, mut last_data) = (vec![0; 256 << 10], Instant::now());
    while let Ok(length @ 1..) = source.read(&mut buffer) {
        if length >= MIN_DATA_BYTES {
            last_data = Instant::now();
        }
        // The source's close is awaited even if the destination has left.
        destination.write_all(&buffer[..length]).ok();
    }
    let close = Instant::now();
    destination.shutdown(Shutdown::Write).ok();
    DirectionTimes { last_data, close }
}
