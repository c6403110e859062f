//! The relay server: one thread that serves all connections without blocking on any.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::convert::Infallible;
use std::fmt;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Events, Token};

use super::connection::{ClientConnection, ClientState, MAX_OUTPUT_BYTES, RunMembers};
use super::hello::Hello;
use super::matcher::{Action, Matcher, create_mask};
use super::packet::{
    MAX_MEMBERS, NO_HOST, PROTOCOL_NAME, Packet, PacketBuffer, PacketKind, RejectionCode,
};
use crate::cancel::CancellationToken;
use crate::error::{RelayFailure, Result, is_resource_exhaustion};
use crate::identity::PublicKey;
use crate::net::listen::{ACCEPT_BATCH_SIZE, ACCEPT_RETRY_DELAY, Listener, Poller};
use crate::system::generate_nonce;

/// How often keep-alives and timeouts are checked.
const TIMER_INTERVAL: Duration = Duration::from_millis(100);

/// The limits and callbacks of a relay.
#[derive(Clone)]
pub struct RelayOptions {
    /// The limit on simultaneous connections: 1,000 by default.
    pub max_connections: usize,
    /// If not empty, only the groups with these members' keys are served, and no two-party run.
    pub allowed_groups: Vec<Vec<PublicKey>>,
    /// Stops the relay, and closes all its connections.
    pub cancellation_token: CancellationToken,
    /// Called on the relay's thread for each event. It must not block.
    pub on_event: Option<Arc<dyn Fn(RelayEvent) + Send + Sync>>,
}

/// An event at the relay, for its log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelayEvent {
    /// The relay has matched the parties of a run.
    RunStarted {
        /// The parties' source addresses.
        addresses: Vec<SocketAddr>,
    },
    /// The relay has closed a connection that the client had not closed.
    ConnectionDropped {
        /// The connection's source address.
        address: SocketAddr,
        /// Why it was closed.
        reason: RelayFailure,
    },
}

impl Default for RelayOptions {
    fn default() -> Self {
        Self {
            max_connections: 1000,
            allowed_groups: Vec::new(),
            cancellation_token: CancellationToken::new(),
            on_event: None,
        }
    }
}

impl fmt::Debug for RelayOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("RelayOptions");
        fields.field("max_connections", &self.max_connections);
        fields.field("allowed_groups", &self.allowed_groups).finish_non_exhaustive()
    }
}

/// Runs a relay on `listener` until `options.cancellation_token` is cancelled.
pub fn serve(listener: &Listener, options: &RelayOptions) -> Result<Infallible> {
    let mut server =
        Server::new(listener.create_poller(&options.cancellation_token)?, options, NO_HOST);
    loop {
        server.run_iteration()?;
    }
}

/// Runs the relay of the group member `host_index`, until every member of its run has left.
pub(crate) fn serve_one_run(poller: Poller, options: &RelayOptions, host_index: u8) -> Result<()> {
    let mut server = Server::new(poller, options, host_index);
    let is_running =
        |client: &ClientConnection| matches!(client.state, ClientState::Running { .. });
    while !server.has_started_run || server.connections.values().any(is_running) {
        server.run_iteration()?;
    }
    Ok(())
}

enum CloseReason {
    ClosedByClient,
    TimedOut,
    Rejected(RejectionCode),
}

const INVALID_REQUEST: CloseReason = CloseReason::Rejected(RejectionCode::InvalidRequest);

struct Server<'a> {
    options: &'a RelayOptions,
    host_index: u8,
    poller: Poller,
    events: Events,
    matcher: Matcher,
    connections: BTreeMap<Token, ClientConnection>,
    /// The connections that may have input to process, in the order of their turns.
    read_queue: VecDeque<Token>,
    /// The connections with output that has not been offered to their socket.
    flush_set: BTreeSet<Token>,
    /// Deferred, since an action can close a connection, which causes further actions.
    pending_actions: VecDeque<Action>,
    next_timer_time: Instant,
    /// Whether a run that includes the member `host_index` has started.
    has_started_run: bool,
}

impl<'a> Server<'a> {
    fn new(poller: Poller, options: &'a RelayOptions, host_index: u8) -> Self {
        Self {
            options,
            host_index,
            poller,
            events: Events::with_capacity(1024),
            matcher: Matcher::new(options.allowed_groups.clone()),
            connections: BTreeMap::new(),
            read_queue: VecDeque::new(),
            flush_set: BTreeSet::new(),
            pending_actions: VecDeque::new(),
            next_timer_time: Instant::now(),
            has_started_run: false,
        }
    }

    fn run_iteration(&mut self) -> Result<()> {
        self.options.cancellation_token.check()?;
        let mut timeout = self.accept_batch()?;
        self.apply_changes();
        if !self.read_queue.is_empty() {
            timeout = Duration::ZERO;
        } else if !self.connections.is_empty() {
            timeout = timeout.min(self.next_timer_time.saturating_duration_since(Instant::now()));
        }
        self.poller.poll_events(&mut self.events, timeout)?;
        for token in Vec::from_iter(self.events.iter().map(|event| event.token())) {
            self.schedule_read(token);
            self.flush_set.insert(token);
        }
        // Each connection gets one read per iteration, so that none can starve the others.
        for token in std::mem::take(&mut self.read_queue) {
            self.read_connection(token);
            self.apply_changes();
        }
        self.run_timers();
        Ok(())
    }

    /// Accepts some new connections, and returns the time after which to call it again.
    fn accept_batch(&mut self) -> Result<Duration> {
        for _ in 0..ACCEPT_BATCH_SIZE {
            let (token, socket, address) = match self.poller.accept_connection() {
                Ok(Some(connection)) => connection,
                Ok(None) => return Ok(Duration::from_secs(60)),
                Err(error) => {
                    if is_resource_exhaustion(&error) {
                        self.evict_connection();
                    }
                    return Ok(ACCEPT_RETRY_DELAY);
                }
            };
            let nonce = generate_nonce()?;
            self.connections.insert(token, ClientConnection::new(socket, address, nonce));
            self.send_packet(token, Packet::new(PacketKind::Challenge, 0, &nonce));
            if self.connections.len() > self.options.max_connections {
                self.evict_connection();
            }
        }
        Ok(Duration::ZERO)
    }

    /// Closes a connection of the source network that has the most: the oldest that has not
    /// authenticated, or else the oldest that is waiting. The newest connection is the last resort.
    /// A run is interrupted only if its network holds over a quarter of the capacity.
    fn evict_connection(&mut self) {
        let mut counts = HashMap::<IpAddr, usize>::new();
        for connection in self.connections.values() {
            *counts.entry(connection.source_network()).or_default() += 1;
        }
        let newest = self.connections.keys().next_back().copied();
        let max_share = (self.options.max_connections / 4).max(MAX_MEMBERS);
        let ranks = self.connections.iter().filter_map(|(&token, connection)| {
            let count = counts[&connection.source_network()];
            let priority = match connection.state {
                ClientState::Authenticating { .. } if Some(token) != newest => 0,
                ClientState::Waiting => 1,
                ClientState::Authenticating { .. } => 2,
                ClientState::Running { .. } if count > max_share => 3,
                ClientState::Running { .. } => return None,
            };
            Some((Reverse(count), priority, token))
        });
        if let Some((_, _, token)) = ranks.min() {
            self.close_connection(token, CloseReason::Rejected(RejectionCode::AtCapacity));
        }
    }

    fn schedule_read(&mut self, token: Token) {
        if let Some(connection) = self.connections.get_mut(&token)
            && !connection.is_blocked
            && !std::mem::replace(&mut connection.is_scheduled, true)
        {
            self.read_queue.push_back(token);
        }
    }

    /// Reads from a connection at most once, and processes packets until one cannot be forwarded.
    fn read_connection(&mut self, token: Token) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        connection.is_scheduled = false;
        let mut input = std::mem::take(&mut connection.input);
        if input.peek_packet() == Ok(None) {
            match input.read_from(&connection.socket) {
                Ok(1..) => connection.last_input_time = Instant::now(),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    connection.input = input;
                    return;
                }
                _ => return self.close_connection(token, CloseReason::ClosedByClient),
            }
        }
        if let Err(reason) = self.process_packets(token, &mut input) {
            return self.close_connection(token, reason);
        }
        self.get_connection(token).input = input;
        self.schedule_read(token);
    }

    fn process_packets(
        &mut self,
        token: Token,
        input: &mut PacketBuffer,
    ) -> Result<(), CloseReason> {
        // Pending actions may change this connection's state, so they are applied first.
        while self.pending_actions.is_empty()
            && let Some(packet) = input.peek_packet().or(Err(INVALID_REQUEST))?
            && self.process_packet(token, packet)?.is_continue()
        {
            input.pop_packet().or(Err(INVALID_REQUEST))?;
        }
        Ok(())
    }

    /// Breaks if the packet must wait for its recipient's output to drain.
    fn process_packet(
        &mut self,
        token: Token,
        packet: Packet,
    ) -> Result<ControlFlow<()>, CloseReason> {
        let connection = self.get_connection(token);
        match (&mut connection.state, packet.kind) {
            (ClientState::Authenticating { has_greeted, .. }, PacketKind::Greeting) => {
                if packet.payload != PROTOCOL_NAME {
                    return Err(CloseReason::Rejected(RejectionCode::UnsupportedVersion));
                }
                *has_greeted = true;
            }
            (ClientState::Authenticating { nonce, has_greeted: true }, PacketKind::Hello) => {
                let hello = Hello::verify_payload(packet.payload, nonce).ok_or(INVALID_REQUEST)?;
                connection.state = ClientState::Waiting;
                connection.idle_timeout = hello.idle_timeout;
                self.pending_actions.extend(self.matcher.add_client(token, hello.claim));
            }
            (ClientState::Waiting, PacketKind::StartRequest) => {
                self.pending_actions.extend(self.matcher.request_start(token));
            }
            (ClientState::Running { own_index, members }, PacketKind::Data) => {
                let recipient = members.get(usize::from(packet.index)).copied().flatten();
                let recipient =
                    recipient.filter(|&recipient| recipient != token).ok_or(INVALID_REQUEST)?;
                let packet = Packet { index: *own_index, ..packet };
                return Ok(self.forward_packet(token, recipient, packet));
            }
            // A start request may cross the start of the run.
            (ClientState::Running { .. }, PacketKind::StartRequest)
            | (ClientState::Waiting | ClientState::Running { .. }, PacketKind::KeepAlive) => {}
            _ => return Err(INVALID_REQUEST),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn forward_packet(
        &mut self,
        sender: Token,
        recipient: Token,
        packet: Packet,
    ) -> ControlFlow<()> {
        if let Some(connection) = self.connections.get_mut(&recipient)
            && connection.is_output_full()
        {
            connection.blocked_senders.push_back(sender);
            self.get_connection(sender).is_blocked = true;
            return ControlFlow::Break(());
        }
        self.send_packet(recipient, packet);
        ControlFlow::Continue(())
    }

    /// Queues `packet`, unless its recipient has left.
    fn send_packet(&mut self, token: Token, packet: Packet) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        if connection.output_bytes() + packet.encoded_bytes() > MAX_OUTPUT_BYTES {
            let code = RejectionCode::InvalidRequest;
            return self.pending_actions.push_back(Action::Reject { client: token, code });
        }
        connection.enqueue_packet(packet);
        self.flush_set.insert(token);
    }

    /// Applies the pending actions, and writes the queued output.
    fn apply_changes(&mut self) {
        while let Some(action) = self.pending_actions.pop_front() {
            self.apply_action(action);
        }
        while let Some(token) = self.flush_set.pop_first() {
            let Some(connection) = self.connections.get_mut(&token) else { continue };
            connection.flush_output();
            if !connection.is_output_full() {
                let senders = std::mem::take(&mut connection.blocked_senders);
                self.unblock_senders(senders);
            }
        }
    }

    fn unblock_senders(&mut self, mut senders: VecDeque<Token>) {
        // The first sender may fill the output again, so that position rotates.
        senders.rotate_left(senders.len().min(1));
        for token in senders {
            if let Some(connection) = self.connections.get_mut(&token) {
                connection.is_blocked = false;
                connection.last_input_time = Instant::now();
                self.schedule_read(token);
            }
        }
    }

    fn apply_action(&mut self, action: Action) {
        match action {
            Action::SendPresence { client, mask } => {
                let mask = mask.to_le_bytes();
                self.send_packet(client, Packet::new(PacketKind::Presence, self.host_index, &mask));
            }
            Action::SendGroupMismatch { client, member_index } => {
                self.send_packet(client, Packet::new(PacketKind::GroupMismatch, member_index, &[]));
            }
            Action::DenyStart { client, required_count } => {
                self.send_packet(client, Packet::new(PacketKind::StartDenied, required_count, &[]));
            }
            Action::Reject { client, code } => {
                self.close_connection(client, CloseReason::Rejected(code))
            }
            Action::StartRun { members } => self.start_run(&members),
        }
    }

    fn start_run(&mut self, members: &[(u8, Token)]) {
        let mut tokens = RunMembers::default();
        members.iter().for_each(|&(index, token)| tokens[usize::from(index)] = Some(token));
        let (tokens, mask) = (Rc::new(tokens), create_mask(members).to_le_bytes());
        let connections = members.iter().filter_map(|(_, token)| self.connections.get(token));
        // The shortest timeout applies, so that no member waits longer than it asked to.
        let idle_timeout = connections.clone().map(|connection| connection.idle_timeout).min();
        self.emit_event(RelayEvent::RunStarted {
            addresses: connections.map(|c| c.address).collect(),
        });
        for &(index, token) in members {
            if let Some((connection, timeout)) = self.connections.get_mut(&token).zip(idle_timeout)
            {
                connection.start_run(index, tokens.clone(), timeout);
                self.send_packet(token, Packet::new(PacketKind::Start, index, &mask));
            }
        }
        self.has_started_run |= members.iter().any(|&(index, _)| index == self.host_index);
    }

    fn run_timers(&mut self) {
        let now = Instant::now();
        if now < self.next_timer_time {
            return;
        }
        self.next_timer_time = now + TIMER_INTERVAL;
        for token in Vec::from_iter(self.connections.keys().copied()) {
            let connection = &self.connections[&token];
            if connection.has_timed_out(now) {
                self.close_connection(token, CloseReason::TimedOut);
            } else if connection.needs_keep_alive(now) {
                self.send_packet(token, Packet::new(PacketKind::KeepAlive, 0, &[]));
            } else if connection.output_bytes() > 0 {
                // A slow socket accepts some output long before it reports being writable.
                self.flush_set.insert(token);
            }
        }
        self.apply_changes();
    }

    fn close_connection(&mut self, token: Token, reason: CloseReason) {
        let Some(mut connection) = self.connections.remove(&token) else { return };
        let (notification, failure) = match reason {
            CloseReason::ClosedByClient => (PacketKind::Disconnected, None),
            CloseReason::TimedOut => (PacketKind::TimedOut, Some(RelayFailure::ClientTimedOut)),
            CloseReason::Rejected(code) => {
                connection.enqueue_packet(Packet::new(PacketKind::Rejection, code as u8, &[]));
                connection.flush_output();
                (PacketKind::Disconnected, Some(code.into()))
            }
        };
        if let Some(reason) = failure {
            self.emit_event(RelayEvent::ConnectionDropped { address: connection.address, reason });
        }
        match connection.state {
            ClientState::Authenticating { .. } => {}
            ClientState::Waiting => self.pending_actions.extend(self.matcher.remove_client(token)),
            ClientState::Running { own_index, members } => {
                for &member in members.iter().flatten() {
                    self.send_packet(member, Packet::new(notification, own_index, &[]));
                }
            }
        }
        self.unblock_senders(connection.blocked_senders);
    }

    fn get_connection(&mut self, token: Token) -> &mut ClientConnection {
        self.connections.get_mut(&token).expect("a connection stays open while it is being read")
    }

    fn emit_event(&self, event: RelayEvent) {
        if let Some(on_event) = &self.options.on_event {
            on_event(event);
        }
    }
}
