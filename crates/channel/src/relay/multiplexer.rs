//! Carries a party's channels to all its peers over its one connection to the relay.
//!
//! One reader and one writer thread serve all peers.

use std::io::Write;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::client::{RelayConnection, Roster};
use super::packet::{MemberMask, Packet, PacketKind, list_members};
use super::peer_stream::{PeerStream, StreamEnd, compute_cost};
use crate::cancel::CancellationToken;
use crate::channel::{Channel, Transport};
use crate::error::{Error, RelayFailure, Result};
use crate::frame::{Frame, FramePool};
use crate::queue::FrameQueues;
use crate::system::{lock, spawn_thread};
use crate::tls::config::start_server;
use crate::tls::credentials::Credentials;
use crate::transport::socket::{SharedSocket, WireCounters};
use crate::transport::stream::{KEEP_ALIVE_INTERVAL, LINGER_TIMEOUT, READ_AHEAD_BYTES};

/// The size at which the writer passes its buffer to the socket.
const WRITE_BATCH_BYTES: usize = 128 << 10;
/// How long after one peer has failed the channels to the others fail too. Until then they
/// deliver the messages in transit, which may explain the failure better.
const FAILURE_GRACE_PERIOD: Duration = Duration::from_secs(1);

struct Multiplexer {
    /// In ascending order of `Peer::index`.
    peers: Vec<Peer>,
    /// A group's names by member index; empty for a two-party run.
    member_names: Vec<String>,
    /// The receive window of each peer.
    window: u64,
    socket: SharedSocket,
    counters: WireCounters,
    writer_signal: Mutex<WriterSignal>,
    writer_woken: Condvar,
    status: Mutex<Status>,
    status_changed: Condvar,
}

struct Peer {
    index: usize,
    queues: FrameQueues,
    stream: Mutex<PeerStream>,
    /// The cost of the frames that the channel has consumed; `u64::MAX` once it discards them.
    consumed_cost: AtomicU64,
}

#[derive(Default)]
struct WriterSignal {
    /// The positions in `peers` that may have output.
    ready: MemberMask,
    is_writer_blocked: bool,
    /// Set once every channel has disconnected.
    should_finish: bool,
}

struct Status {
    /// For each peer whose input has ended, whether it confirmed every message.
    deliveries: Vec<Option<Result<()>>>,
    first_failure: Option<(Error, Instant)>,
    connected_count: usize,
    has_reader_exited: bool,
}

/// Starts the TLS handshakes with the peers of `roster`, and returns their channels in order of
/// index. A channel transmits once its handshake is complete.
pub(crate) fn open_channels(
    connection: RelayConnection,
    roster: &Roster,
    member_names: &[String],
    get_credentials: impl Fn(usize) -> Credentials,
    cancellation_token: &CancellationToken,
) -> Result<Vec<Channel>> {
    let window = (READ_AHEAD_BYTES / (roster.member_indices.len() - 1)) as u64;
    let pool = Arc::new(FramePool::default());
    let create_peer = |index: usize| {
        let credentials = get_credentials(index);
        let tls = match roster.own_index < index {
            true => credentials.start_client()?,
            false => start_server(&credentials.server_config)?,
        };
        let queues = FrameQueues { pool: pool.clone(), ..FrameQueues::default() };
        let stream = Mutex::new(PeerStream::new(index as u8, tls, queues.clone(), window));
        Ok(Peer { index, queues, stream, consumed_cost: AtomicU64::new(0) })
    };
    let peer_indices =
        roster.member_indices.iter().copied().filter(|&index| index != roster.own_index);
    let peers = peer_indices.map(create_peer).collect::<Result<Vec<_>>>()?;
    let multiplexer = Arc::new(Multiplexer {
        status: Mutex::new(Status {
            deliveries: vec![None; peers.len()],
            first_failure: None,
            connected_count: peers.len(),
            has_reader_exited: false,
        }),
        writer_signal: Mutex::new(WriterSignal {
            ready: (1 << peers.len()) - 1,
            ..Default::default()
        }),
        peers,
        member_names: member_names.into(),
        window,
        socket: connection.socket.clone(),
        counters: connection.counters.clone(),
        writer_woken: Condvar::new(),
        status_changed: Condvar::new(),
    });
    // Created first, so that dropping them stops the first thread if the second cannot start.
    let channels = Vec::from_iter(multiplexer.peers.iter().enumerate().map(|(position, peer)| {
        let transport = PeerTransport {
            multiplexer: multiplexer.clone(),
            position,
            is_disconnected: false.into(),
        };
        let mut channel =
            Channel::new(peer.queues.clone(), Arc::new(transport), cancellation_token.clone());
        channel.is_responder = roster.own_index > peer.index;
        channel
    }));
    let (reader, host_index) =
        (multiplexer.clone(), roster.host_index.filter(|&index| index != roster.own_index));
    spawn_thread("veilset-read", move || reader.run_reader(connection, host_index))?;
    spawn_thread("veilset-write", move || multiplexer.run_writer())?;
    Ok(channels)
}

impl Multiplexer {
    fn run_reader(&self, mut connection: RelayConnection, host_index: Option<usize>) {
        let mut handshake_deadline = Instant::now().checked_add(connection.idle_timeout);
        let failure = loop {
            let result = connection
                .poll_packet()
                .and_then(|packet| packet.map_or(Ok(()), |packet| self.handle_packet(packet)));
            if let Err(failure) = result {
                break failure;
            }
            // The relay's keep-alives and the read timeout make this run several times a second.
            let now = Instant::now();
            if handshake_deadline.take_if(|deadline| now > *deadline).is_some() {
                self.fail_pending_handshakes();
            }
            self.propagate_failure(now);
        };
        let error = match (host_index, failure) {
            (Some(index), RelayFailure::Disconnected) => self.attribute_error(index, Error::Closed),
            (Some(index), RelayFailure::TimedOut) => {
                self.attribute_error(index, Error::IdleTimeout)
            }
            (_, failure) => connection.create_error(failure),
        };
        (0..self.peers.len()).for_each(|position| self.fail_peer(position, error.clone()));
        self.socket.shut_down();
        self.wake_writer(|signal| signal.should_finish = true);
        lock(&self.status).has_reader_exited = true;
        self.status_changed.notify_all();
    }

    fn handle_packet(&self, packet: Packet) -> Result<(), RelayFailure> {
        let index = usize::from(packet.index);
        let position = self.peers.binary_search_by_key(&index, |peer| peer.index);
        let (position, result) = match (packet.kind, position) {
            (PacketKind::KeepAlive, _) => return Ok(()),
            (PacketKind::Data, Ok(position)) => {
                (position, self.read_records(position, packet.payload))
            }
            (PacketKind::Disconnected, Ok(position)) => (position, Err(Error::Closed)),
            (PacketKind::TimedOut, Ok(position)) => (position, Err(Error::IdleTimeout)),
            _ => return Err(RelayFailure::InvalidResponse),
        };
        if let Err(error) = result {
            self.fail_peer(position, self.attribute_error(index, error));
        }
        Ok(())
    }

    fn read_records(&self, position: usize, records: &[u8]) -> Result<()> {
        if lock(&self.status).deliveries[position].is_some() {
            return Ok(());
        }
        let (peer, mut has_new_output) = (&self.peers[position], false);
        let end = lock(&peer.stream).read_records(records, &mut has_new_output)?;
        match end {
            Some(StreamEnd::Goodbye(goodbye)) => {
                let delivery = peer.queues.handle_goodbye(&goodbye);
                lock(&self.status).deliveries[position] = Some(delivery);
                self.status_changed.notify_all();
                has_new_output = true;
            }
            Some(StreamEnd::Abort { member_index, fault }) => {
                let member = self.member_names.get(member_index).ok_or(Error::Closed)?.clone();
                let reporter = self.member_names[peer.index].clone();
                return Err(Error::Aborted { reporter, member, fault });
            }
            None => {}
        }
        if has_new_output {
            self.mark_ready(position);
        }
        Ok(())
    }

    fn attribute_error(&self, index: usize, error: Error) -> Error {
        match self.member_names.get(index) {
            Some(name) => error.attribute_to_member(name),
            None => error,
        }
    }

    /// Ends a peer's stream in both directions. If its input has not ended yet, its channel fails
    /// with the run's first failure, of which later ones are usually consequences.
    fn fail_peer(&self, position: usize, error: Error) {
        let peer = &self.peers[position];
        lock(&peer.stream).is_output_finished = true;
        let mut status = lock(&self.status);
        if status.deliveries[position].is_none() {
            let error = status.first_failure.get_or_insert((error, Instant::now())).0.clone();
            peer.queues.outgoing.close_and_clear(error.clone());
            peer.queues.incoming.close(error.clone());
            status.deliveries[position] = Some(Err(error));
            self.status_changed.notify_all();
        }
        drop(status);
        self.mark_ready(position);
    }

    fn fail_pending_handshakes(&self) {
        for (position, peer) in self.peers.iter().enumerate() {
            if lock(&peer.stream).is_handshaking() {
                self.fail_peer(position, self.attribute_error(peer.index, Error::HandshakeTimeout));
            }
        }
    }

    /// After the grace period, closes every channel, so that no thread waits for a healthy peer
    /// that is itself waiting for the failed one.
    fn propagate_failure(&self, now: Instant) {
        let status = lock(&self.status);
        let Some((error, time)) = &status.first_failure else { return };
        if now - *time >= FAILURE_GRACE_PERIOD {
            for (position, peer) in self.peers.iter().enumerate() {
                peer.queues.close(error.clone());
                self.mark_ready(position);
            }
        }
    }

    fn run_writer(&self) {
        let mut socket = self.counters.wrap_writer(&*self.socket);
        let mut output = Vec::with_capacity(2 * WRITE_BATCH_BYTES);
        let (mut ready, mut last_write_time) = (0, Instant::now());
        loop {
            let may_block = ready == 0 && output.is_empty();
            let timeout = KEEP_ALIVE_INTERVAL.saturating_sub(last_write_time.elapsed());
            let (newly_ready, should_finish) = self.take_signal(may_block.then_some(timeout));
            ready |= newly_ready;
            let is_idle = ready == 0;
            for position in list_members(ready) {
                let peer = &self.peers[position];
                let limit = self.compute_limit(peer.consumed_cost.load(Ordering::Relaxed));
                if !lock(&peer.stream).write_packets(&mut output, limit, &self.member_names) {
                    ready &= !(1 << position);
                }
            }
            if output.is_empty() && last_write_time.elapsed() >= KEEP_ALIVE_INTERVAL {
                Packet::new(PacketKind::KeepAlive, 0, &[]).append_to(&mut output);
            }
            if output.len() >= WRITE_BATCH_BYTES || (is_idle && !output.is_empty()) {
                // The reader reports the failure, after any data that is still in transit.
                if socket.write_all(&output).is_err() {
                    return;
                }
                output.clear();
                last_write_time = Instant::now();
            }
            let is_finished = |peer: &Peer| lock(&peer.stream).is_output_finished;
            // This holds before the writer would block again, which would delay the close.
            let is_drained = ready == 0 && output.is_empty();
            if should_finish && is_drained && self.peers.iter().all(is_finished) {
                // The relay closes its side once it has forwarded everything.
                self.socket.shutdown(Shutdown::Write).ok();
                return;
            }
        }
    }

    /// Returns the newly ready peers and `should_finish`, after waiting up to `timeout` for one.
    fn take_signal(&self, timeout: Option<Duration>) -> (MemberMask, bool) {
        let mut signal = lock(&self.writer_signal);
        if let Some(timeout) = timeout.filter(|_| signal.ready == 0) {
            signal.is_writer_blocked = true;
            let result = self.writer_woken.wait_timeout(signal, timeout);
            signal = result.unwrap_or_else(PoisonError::into_inner).0;
            signal.is_writer_blocked = false;
        }
        (std::mem::take(&mut signal.ready), signal.should_finish)
    }

    fn mark_ready(&self, position: usize) {
        self.wake_writer(|signal| signal.ready |= 1 << position);
    }

    fn wake_writer(&self, update: impl FnOnce(&mut WriterSignal)) {
        let mut signal = lock(&self.writer_signal);
        update(&mut signal);
        if std::mem::take(&mut signal.is_writer_blocked) {
            drop(signal);
            self.writer_woken.notify_one();
        }
    }

    /// The send limit to grant a peer. It advances in quarters of the window, to save frames.
    fn compute_limit(&self, consumed_cost: u64) -> u64 {
        (consumed_cost - consumed_cost % (self.window / 4)).saturating_add(self.window)
    }

    fn wait_until(&self, mut condition: impl FnMut(&Status) -> bool) -> MutexGuard<'_, Status> {
        let result =
            self.status_changed.wait_while(lock(&self.status), |status| !condition(status));
        result.unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes the connection to the relay, after the last frames have been forwarded.
    fn close_connection(&self) {
        self.wake_writer(|signal| {
            signal.should_finish = true;
            // Makes the writer notice this even if it is about to block.
            signal.ready |= 1;
        });
        let status = lock(&self.status);
        if status.deliveries.iter().all(|delivery| *delivery == Some(Ok(()))) {
            drop(status);
            drop(self.wait_until(|status| status.has_reader_exited));
        } else {
            drop(
                self.status_changed
                    .wait_timeout_while(status, LINGER_TIMEOUT, |status| !status.has_reader_exited),
            );
        }
        self.socket.shut_down();
    }
}

/// The transport of the channel to one peer.
struct PeerTransport {
    multiplexer: Arc<Multiplexer>,
    position: usize,
    is_disconnected: AtomicBool,
}

impl PeerTransport {
    fn peer(&self) -> &Peer {
        &self.multiplexer.peers[self.position]
    }
}

impl Transport for PeerTransport {
    fn send_message(&self, message: &[u8]) -> Result<()> {
        self.peer().queues.enqueue_message(message)?;
        self.multiplexer.mark_ready(self.position);
        Ok(())
    }

    fn on_frame_consumed(&self, frame: &Frame) {
        let cost = compute_cost(frame);
        let old_cost = self.peer().consumed_cost.fetch_add(cost, Ordering::Relaxed);
        if self.multiplexer.compute_limit(old_cost + cost)
            > self.multiplexer.compute_limit(old_cost)
        {
            self.multiplexer.mark_ready(self.position);
        }
    }

    fn on_queues_closed(&self) {
        // Otherwise two peers that both close with unread messages would wait for credit forever.
        self.peer().consumed_cost.store(u64::MAX, Ordering::Relaxed);
        self.multiplexer.mark_ready(self.position);
    }

    fn wait_for_delivery(&self) -> Result<()> {
        let status =
            self.multiplexer.wait_until(|status| status.deliveries[self.position].is_some());
        status.deliveries[self.position].clone().expect("the condition holds")
    }

    fn disconnect(&self) {
        if !self.is_disconnected.swap(true, Ordering::Relaxed) {
            let mut status = lock(&self.multiplexer.status);
            status.connected_count -= 1;
            if status.connected_count == 0 {
                drop(status);
                self.multiplexer.close_connection();
            }
        }
    }

    fn interrupt(&self) {
        self.multiplexer.socket.shut_down();
    }

    /// The first channel reports the whole connection, so that the sum over a group is right.
    fn wire_bytes(&self) -> Option<(u64, u64)> {
        Some(if self.position == 0 { self.multiplexer.counters.load_counts() } else { (0, 0) })
    }
}
