//! Emulates a link's bandwidth and latency in user space, for benchmarks.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::bandwidth::{Bandwidth, parse_quantity};
use crate::cancel::CancellationToken;
use crate::error::{ConfigError, Error, Result};
use crate::system::spawn_thread;

const MAX_ROUND_TRIP: Duration = Duration::from_secs(10);
/// How far the emulator reads ahead of the rate, so that a late wake-up does not idle the link.
const QUEUE_DURATION: Duration = Duration::from_millis(50);
/// A packet holds about a millisecond of data, within these bounds.
const MIN_PACKET_BYTES: usize = 1500;
const MAX_PACKET_BYTES: usize = 128 << 10;
/// The packets buffered for a stalled receiver, in addition to those in flight.
const BUFFERED_PACKET_COUNT: usize = 1024;

/// A link's bandwidth and latency, written like `100mbit,80ms`, or `100mbit` for no latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkProfile {
    /// The bandwidth of each direction.
    pub bandwidth: Bandwidth,
    /// The round-trip time.
    pub round_trip: Duration,
}

/// A loopback port that forwards to another port with the limits of a [`LinkProfile`].
///
/// Dropping it closes the port. Established connections are not affected.
#[derive(Debug)]
pub struct LinkEmulator {
    address: SocketAddr,
    cancellation_token: CancellationToken,
}

/// The arrival time and the bytes of a packet.
type Packet = (Instant, Vec<u8>);

impl LinkProfile {
    /// Starts an emulator in front of `target`. Each connection through it has a link of its own,
    /// so one emulator in front of a relay gives every member of a group this profile.
    pub fn start_emulator(self, target: SocketAddr) -> Result<LinkEmulator> {
        let (address, listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|listener| Ok((listener.local_addr()?, listener)))
            .map_err(Error::from_resource("start the link emulator"))?;
        let token = CancellationToken::new();
        let emulator = LinkEmulator { address, cancellation_token: token.clone() };
        spawn_thread("veilset-link", move || {
            while let Ok((client, _)) = listener.accept()
                && token.check().is_ok()
            {
                // The client observes a failure as a closed connection.
                self.forward_connection(client, target).ok();
            }
        })?;
        Ok(emulator)
    }

    fn forward_connection(self, client: TcpStream, target: SocketAddr) -> Result<()> {
        let server = TcpStream::connect(target).map_err(Error::from_stream)?;
        client.set_nodelay(true).and(server.set_nodelay(true)).map_err(Error::from_stream)?;
        let (client, server) = (Arc::new(client), Arc::new(server));
        let bytes_in_flight =
            self.bandwidth.bytes_per_second() * self.round_trip.as_secs_f64() / 2.0;
        let capacity = bytes_in_flight as usize / self.packet_bytes() + BUFFERED_PACKET_COUNT;
        for (source, destination) in [(client.clone(), server.clone()), (server, client)] {
            let (sender, receiver) = sync_channel(capacity);
            spawn_thread("veilset-link", move || drop(deliver_packets(&receiver, &destination)))?;
            spawn_thread("veilset-link", move || self.read_packets(&source, &sender))?;
        }
        Ok(())
    }

    fn packet_bytes(self) -> usize {
        let bytes_per_millisecond = (self.bandwidth.bytes_per_second() / 1e3) as usize;
        bytes_per_millisecond.clamp(MIN_PACKET_BYTES, MAX_PACKET_BYTES)
    }

    /// Reads at the link's bandwidth, and assigns each packet its arrival time.
    fn read_packets(self, mut source: &TcpStream, packets: &SyncSender<Packet>) {
        let mut buffer = vec![0; self.packet_bytes()];
        let mut busy_until = Instant::now();
        loop {
            let length = match source.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result.unwrap_or(0),
            };
            let now = Instant::now();
            let transmission_seconds = length as f64 / self.bandwidth.bytes_per_second();
            busy_until = busy_until.max(now) + Duration::from_secs_f64(transmission_seconds);
            let packet = (busy_until + self.round_trip / 2, buffer[..length].to_vec());
            if packets.send(packet).is_err() || length == 0 {
                return;
            }
            if busy_until - now > QUEUE_DURATION {
                sleep(busy_until - now - QUEUE_DURATION / 2);
            }
        }
    }
}

fn deliver_packets(packets: &Receiver<Packet>, mut destination: &TcpStream) -> io::Result<()> {
    for (arrival_time, bytes) in packets {
        sleep(arrival_time.saturating_duration_since(Instant::now()));
        destination.write_all(&bytes)?;
    }
    destination.shutdown(Shutdown::Write)
}

impl LinkEmulator {
    /// The address to connect to in place of the target.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for LinkEmulator {
    fn drop(&mut self) {
        self.cancellation_token.cancel();
        // Wakes the thread that is blocked in `accept`.
        TcpStream::connect(self.address).ok();
    }
}

impl FromStr for LinkProfile {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let (bandwidth, latency) = text.split_once(',').unwrap_or((text, "0ms"));
        let round_trip = parse_quantity(latency, &[("ms", 1e6), ("us", 1e3), ("s", 1e9)])
            .map(|nanoseconds| Duration::from_nanos(nanoseconds.round() as u64))
            .filter(|&round_trip| round_trip <= MAX_ROUND_TRIP)
            .ok_or_else(|| ConfigError::InvalidRoundTrip {
                text: latency.into(),
                max_round_trip: MAX_ROUND_TRIP,
            })?;
        Ok(Self { bandwidth: bandwidth.parse()?, round_trip })
    }
}

impl fmt::Display for LinkProfile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let milliseconds = self.round_trip.as_nanos() as f64 / 1e6;
        formatter.pad(&format!("{},{milliseconds}ms", self.bandwidth))
    }
}
