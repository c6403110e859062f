//! The client's side of the relay protocol, until its run starts.

use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustls::sign::CertifiedKey;

use super::hello::{Claim, Hello};
use super::packet::{
    InvalidPacket, MemberMask, PROTOCOL_NAME, Packet, PacketBuffer, PacketKind, RejectionCode,
    list_members,
};
use crate::error::{Error, RelayFailure, Result};
use crate::net::dial::{MAX_RETRY_DELAY, dial_with_retry, is_retryable};
use crate::net::options::{ConnectionEvent, ConnectionOptions, WaitTimer};
use crate::net::proxy::Proxy;
use crate::transport::socket::{SharedSocket, WireCounters};
use crate::transport::stream::KEEP_ALIVE_INTERVAL;

/// A client's connection to the relay.
pub(crate) struct RelayConnection {
    address: String,
    pub(super) socket: SharedSocket,
    pub(super) counters: WireCounters,
    pub(super) idle_timeout: Duration,
    input: PacketBuffer,
    last_input_time: Instant,
}

impl RelayConnection {
    fn new(address: String, socket: SharedSocket, idle_timeout: Duration) -> Result<Self> {
        socket.set_read_timeout(Some(KEEP_ALIVE_INTERVAL)).map_err(Error::from_stream)?;
        let (counters, input) = Default::default();
        Ok(Self { address, socket, counters, idle_timeout, input, last_input_time: Instant::now() })
    }

    pub(super) fn create_error(&self, failure: RelayFailure) -> Error {
        Error::Relay { address: self.address.clone(), failure }
    }

    /// Returns the next packet, or `None` if none is complete after one short wait for input.
    pub(super) fn poll_packet(&mut self) -> Result<Option<Packet<'_>>, RelayFailure> {
        if self.input.peek_packet() == Ok(None) {
            match self
                .input
                .read_from(self.counters.wrap_reader(&*self.socket))
                .map_err(|e| e.kind())
            {
                Ok(1..) => self.last_input_time = Instant::now(),
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                    if self.last_input_time.elapsed() > self.idle_timeout {
                        return Err(RelayFailure::TimedOut);
                    }
                }
                _ => return Err(RelayFailure::Disconnected),
            }
        }
        match self.input.pop_packet() {
            Ok(Some(Packet { kind: PacketKind::Rejection, index, .. })) => {
                Err(RejectionCode::from_repr(index)
                    .map_or(RelayFailure::InvalidResponse, Into::into))
            }
            Ok(packet) => Ok(packet),
            Err(InvalidPacket) => Err(RelayFailure::InvalidResponse),
        }
    }

    /// A write error is ignored: the next read reports it, after any reason that the relay sent.
    fn send_packet(&self, kind: PacketKind, payload: &[u8]) {
        let mut bytes = Vec::new();
        Packet::new(kind, 0, payload).append_to(&mut bytes);
        self.counters.wrap_writer(&*self.socket).write_all(&bytes).ok();
    }

    fn send_hello(&mut self, hello: &Hello, key: &CertifiedKey) -> Result<()> {
        self.send_packet(PacketKind::Greeting, PROTOCOL_NAME);
        let payload = loop {
            match self.poll_packet() {
                Ok(None) => {}
                Ok(Some(Packet { kind: PacketKind::Challenge, payload: nonce, .. })) => {
                    break hello.sign_payload(key, nonce)?;
                }
                Ok(Some(_)) => return Err(self.create_error(RelayFailure::InvalidResponse)),
                Err(failure) => return Err(self.create_error(failure)),
            }
        };
        self.send_packet(PacketKind::Hello, &payload);
        Ok(())
    }
}

/// The parties of a run, as the relay announces them.
pub(crate) struct Roster {
    pub own_index: usize,
    /// In ascending order, including `own_index`.
    pub member_indices: Vec<usize>,
    /// The member that runs the relay, if one does.
    pub host_index: Option<usize>,
}

/// A request to join a run at the relay.
pub(crate) struct JoinRequest<'a> {
    pub address: &'a str,
    pub proxy: Option<Proxy>,
    pub claim: Claim,
    pub key: Arc<CertifiedKey>,
    /// The names of a group's members by index; empty for a two-party run.
    pub member_names: &'a [String],
    pub options: &'a ConnectionOptions,
}

/// What the relay has reported about the other members during one wait.
#[derive(Default)]
struct Attendance {
    present: MemberMask,
    ever_present: MemberMask,
    with_other_group_file: MemberMask,
    required_count: Option<usize>,
}

impl Attendance {
    /// Why a two-party run has not started. A peer with wrong credentials may have left already.
    fn get_pair_failure(&self) -> RelayFailure {
        match self.ever_present {
            0 => RelayFailure::NoMatchingPeer,
            _ => RelayFailure::UnmatchedPeer,
        }
    }
}

impl JoinRequest<'_> {
    /// Waits until the relay starts the run. A lost connection to the relay is opened again.
    pub fn wait_for_run(&self, timer: &mut WaitTimer) -> Result<(RelayConnection, Roster)> {
        let mut attendance = Attendance::default();
        loop {
            attendance.present = 0;
            self.update_awaited_names(timer, &attendance);
            let result = self.connect_to_relay(timer).and_then(|mut connection| {
                let roster = self.wait_for_start(&mut connection, timer, &mut attendance)?;
                Ok((connection, roster))
            });
            match result.or_else(|error| self.options.cancellation_token.check().and(Err(error))) {
                Err(error) if is_retryable(&error) => {
                    timer.last_failure = Some(error);
                    sleep(MAX_RETRY_DELAY);
                }
                Err(Error::WaitTimeout { wait_timeout, last_failure, .. })
                    if !self.member_names.is_empty() =>
                {
                    // A member whose own wait ended earlier is not the cause.
                    let never_present = self.list_peer_names(!attendance.ever_present);
                    let names = match never_present[..] {
                        [] => self.list_peer_names(!attendance.present),
                        _ => never_present,
                    };
                    let mismatched = attendance.with_other_group_file & !attendance.ever_present;
                    let was_alone =
                        last_failure.is_none() && attendance.ever_present.count_ones() == 1;
                    return Err(Error::MembersAbsent {
                        names,
                        mismatched_names: self.list_peer_names(mismatched),
                        was_alone,
                        required_count: attendance.required_count,
                        wait_timeout,
                        last_failure,
                    });
                }
                result => return result,
            }
        }
    }

    fn connect_to_relay(&self, timer: &mut WaitTimer) -> Result<RelayConnection> {
        let idle_timeout = self.options.effective_idle_timeout();
        let hello = Hello { claim: self.claim.clone(), idle_timeout };
        let (address, key) = (self.address.to_owned(), self.key.clone());
        dial_with_retry(self.address, self.proxy.clone(), self.options, timer, move |socket| {
            let mut connection = RelayConnection::new(address.clone(), socket, idle_timeout)?;
            connection.send_hello(&hello, &key)?;
            Ok(connection)
        })
    }

    fn wait_for_start(
        &self,
        connection: &mut RelayConnection,
        timer: &mut WaitTimer,
        attendance: &mut Attendance,
    ) -> Result<Roster> {
        let socket = connection.socket.clone();
        let _on_cancel = self.options.cancellation_token.on_cancel(move || socket.shut_down());
        let is_pair = self.member_names.is_empty();
        timer.last_failure =
            is_pair.then(|| connection.create_error(attendance.get_pair_failure()));
        let (mut host_index, mut last_keep_alive_time) = (None, Instant::now());
        // The wait's timeout error, and when it was replaced by a request to start.
        let mut expiry: Option<(Error, Instant)> = None;
        loop {
            match (&expiry, timer.poll_timeout()) {
                (None, Err(error @ Error::WaitTimeout { .. })) => {
                    connection.send_packet(PacketKind::StartRequest, &[]);
                    expiry = Some((error, Instant::now()));
                }
                (Some((error, time)), _) if time.elapsed() > connection.idle_timeout => {
                    return Err(error.clone());
                }
                _ => self.options.cancellation_token.check()?,
            }
            if last_keep_alive_time.elapsed() >= KEEP_ALIVE_INTERVAL {
                connection.send_packet(PacketKind::KeepAlive, &[]);
                last_keep_alive_time = Instant::now();
            }
            let packet = match connection.poll_packet() {
                Ok(Some(packet)) => packet,
                Ok(None) => continue,
                Err(failure) => return Err(connection.create_error(failure)),
            };
            let index = usize::from(packet.index);
            match (packet.kind, &expiry) {
                (PacketKind::KeepAlive, _) => {}
                (PacketKind::Presence, _) => {
                    host_index = (index < self.member_names.len()).then_some(index);
                    attendance.present = packet.parse_mask();
                    attendance.ever_present |= attendance.present;
                    self.update_awaited_names(timer, attendance);
                    if is_pair {
                        timer.last_failure =
                            Some(connection.create_error(attendance.get_pair_failure()));
                    }
                }
                (PacketKind::GroupMismatch, _) if index < self.member_names.len() => {
                    if attendance.with_other_group_file >> index & 1 == 0 {
                        let name = self.member_names[index].clone();
                        self.options.emit_event(ConnectionEvent::GroupFileMismatch { name });
                    }
                    attendance.with_other_group_file |= 1 << index;
                }
                (PacketKind::StartDenied, Some((error, _))) => {
                    attendance.required_count = Some(index);
                    return Err(error.clone());
                }
                (PacketKind::Start, _) if self.is_valid_roster(index, packet.parse_mask()) => {
                    let member_indices = list_members(packet.parse_mask()).collect();
                    return Ok(Roster { own_index: index, member_indices, host_index });
                }
                _ => return Err(connection.create_error(RelayFailure::InvalidResponse)),
            }
        }
    }

    /// Whether this client agreed to a run with these members. The relay is not trusted.
    fn is_valid_roster(&self, index: usize, mask: MemberMask) -> bool {
        let Claim::Group { keys, own_index, min_members, .. } = &self.claim else {
            return mask == 0b11 && index < 2;
        };
        index == usize::from(*own_index)
            && mask >> index & 1 == 1
            && list_members(mask).all(|member_index| member_index < keys.len())
            && mask.count_ones() >= u32::from(*min_members)
    }

    fn update_awaited_names(&self, timer: &mut WaitTimer, attendance: &Attendance) {
        let is_group = !self.member_names.is_empty();
        timer.awaited_names = is_group.then(|| self.list_peer_names(!attendance.present));
    }

    /// The sorted names of the other members in `mask`.
    fn list_peer_names(&self, mask: MemberMask) -> Vec<String> {
        let Claim::Group { own_index, .. } = self.claim else { return Vec::new() };
        let indices = list_members(mask & !(1 << own_index));
        let mut names =
            Vec::from_iter(indices.filter_map(|index| self.member_names.get(index).cloned()));
        names.sort_unstable();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::PublicKey;
    use crate::tls::config::create_raw_key;

    #[test]
    fn relay_cannot_start_a_run_that_the_member_did_not_agree_to() {
        let keys = Vec::from_iter((0..4).map(|byte| PublicKey([byte; 32])));
        let request = JoinRequest {
            address: "",
            proxy: None,
            claim: Claim::Group { keys, topic: [0; 32], own_index: 1, min_members: 3 },
            key: create_raw_key(&[0; 32]),
            member_names: &[],
            options: &ConnectionOptions::default(),
        };
        assert!(request.is_valid_roster(1, 0b1111) && request.is_valid_roster(1, 0b1011));
        for (index, mask) in [(1, 0b0011), (1, 0b1101), (0, 0b1111), (1, 0b10011), (200, !0)] {
            assert!(!request.is_valid_roster(index, mask), "index {index}, mask {mask:b}");
        }
    }
}
