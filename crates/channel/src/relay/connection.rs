//! The relay's side of one client connection: its state, its buffers and its timeouts.

use std::collections::VecDeque;
use std::io::{ErrorKind, IoSlice, Write};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mio::Token;
use mio::net::TcpStream;

use super::packet::{MAX_MEMBERS, NONCE_BYTES, Packet, PacketBuffer};
use crate::transport::stream::KEEP_ALIVE_INTERVAL;

/// How long a new connection has to prove its key.
const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(10);
/// While this much output is queued, the connections that send to this one are not read.
const OUTPUT_HIGH_WATER_BYTES: usize = 160 << 10;
/// Data never fills the output this far, so a client that reaches it is ignoring control packets.
pub(super) const MAX_OUTPUT_BYTES: usize = 256 << 10;

/// The connections of a run, by member index.
pub(super) type RunMembers = [Option<Token>; MAX_MEMBERS];

pub(super) enum ClientState {
    Authenticating { nonce: [u8; NONCE_BYTES], has_greeted: bool },
    Waiting,
    Running { own_index: u8, members: Rc<RunMembers> },
}

pub(super) struct ClientConnection {
    pub socket: TcpStream,
    pub address: SocketAddr,
    pub state: ClientState,
    pub idle_timeout: Duration,
    pub input: PacketBuffer,
    /// Whether the connection is in the server's queue of connections to read.
    pub is_scheduled: bool,
    /// Whether the next input packet is addressed to a connection whose output is full.
    pub is_blocked: bool,
    /// The connections that are blocked on this one's output.
    pub blocked_senders: VecDeque<Token>,
    pub last_input_time: Instant,
    output: VecDeque<u8>,
    last_output_time: Instant,
    accept_time: Instant,
}

impl ClientConnection {
    pub fn new(socket: TcpStream, address: SocketAddr, nonce: [u8; NONCE_BYTES]) -> Self {
        let now = Instant::now();
        Self {
            socket,
            address,
            state: ClientState::Authenticating { nonce, has_greeted: false },
            idle_timeout: AUTHENTICATION_TIMEOUT,
            input: PacketBuffer::default(),
            is_scheduled: false,
            is_blocked: false,
            blocked_senders: VecDeque::new(),
            last_input_time: now,
            output: VecDeque::new(),
            last_output_time: now,
            accept_time: now,
        }
    }

    pub fn start_run(&mut self, own_index: u8, members: Rc<RunMembers>, idle_timeout: Duration) {
        self.state = ClientState::Running { own_index, members };
        self.idle_timeout = idle_timeout;
        self.output.reserve_exact(MAX_OUTPUT_BYTES.saturating_sub(self.output.len()));
    }

    /// The unit by which capacity is shared: an IPv4 address or an IPv6 /64.
    pub fn source_network(&self) -> IpAddr {
        match self.address.ip() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }

    pub fn enqueue_packet(&mut self, packet: Packet) {
        packet.append_to(&mut self.output);
    }

    pub fn output_bytes(&self) -> usize {
        self.output.len()
    }

    pub fn is_output_full(&self) -> bool {
        self.output.len() >= OUTPUT_HIGH_WATER_BYTES
    }

    /// Writes as much output as the socket accepts.
    pub fn flush_output(&mut self) {
        while !self.output.is_empty() {
            let (first, second) = self.output.as_slices();
            match self.socket.write_vectored(&[first, second].map(IoSlice::new)) {
                Ok(written_bytes) => {
                    self.output.drain(..written_bytes);
                    self.last_output_time = Instant::now();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // The connection stays until its input ends, which may still hold data for others.
                Err(_) => self.output.clear(),
            }
        }
    }

    pub fn needs_keep_alive(&self, now: Instant) -> bool {
        !matches!(self.state, ClientState::Authenticating { .. })
            && self.output.is_empty()
            && now - self.last_output_time >= KEEP_ALIVE_INTERVAL
    }

    pub fn has_timed_out(&self, now: Instant) -> bool {
        let last_activity_time = match self.state {
            ClientState::Authenticating { .. } => self.accept_time,
            // Its input is not being read, so only the acceptance of output shows that it is alive.
            _ if self.is_blocked => self.last_output_time,
            _ => self.last_input_time,
        };
        now - last_activity_time > self.idle_timeout
    }
}
