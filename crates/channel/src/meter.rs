//! Time, bytes, messages and rounds, by phase.

use std::time::Instant;

use crate::frame::count_framed_bytes;

/// The phase that holds any traffic before the first call of `Channel::start_phase`.
const FIRST_PHASE: &str = "start";

/// The time and traffic of a channel or a group.
///
/// Bytes are messages plus framing, so equal runs give equal metrics; only `seconds` and the
/// `wire_` metrics vary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meter {
    /// Time since the channel was opened.
    pub seconds: f64,
    /// Bytes sent, over all phases.
    pub bytes_sent: u64,
    /// Bytes received, over all phases.
    pub bytes_received: u64,
    /// Messages sent, over all phases.
    pub messages_sent: u64,
    /// Messages received, over all phases.
    pub messages_received: u64,
    /// Times that a receive followed a send, over all phases. Pipelined rounds count once.
    pub rounds: u64,
    /// Bytes written to the socket, TLS and keep-alives included. In memory, `bytes_sent`.
    pub wire_bytes_sent: u64,
    /// Bytes read from the socket, TLS and keep-alives included. In memory, `bytes_received`.
    pub wire_bytes_received: u64,
    /// The phases, in the order of their first start. Traffic before the first is under `start`.
    pub phases: Vec<Phase>,
}

/// The metrics of one named phase in a [`Meter`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Phase {
    /// The name given to [`Channel::start_phase`](crate::Channel::start_phase).
    pub name: &'static str,
    /// Time spent in this phase, waiting included.
    pub seconds: f64,
    /// Bytes sent.
    pub bytes_sent: u64,
    /// Bytes received.
    pub bytes_received: u64,
    /// Messages sent.
    pub messages_sent: u64,
    /// Messages received.
    pub messages_received: u64,
    /// Times that a receive in this phase followed a send.
    pub rounds: u64,
}

impl Meter {
    /// Adds the traffic of a channel that ran concurrently. Times and rounds take the maximum.
    pub(crate) fn merge_concurrent(mut self, other: Self) -> Self {
        for phase in other.phases {
            let Some(merged) = self.phases.iter_mut().find(|own| own.name == phase.name) else {
                self.phases.push(phase);
                continue;
            };
            merged.seconds = merged.seconds.max(phase.seconds);
            merged.rounds = merged.rounds.max(phase.rounds);
            merged.bytes_sent += phase.bytes_sent;
            merged.bytes_received += phase.bytes_received;
            merged.messages_sent += phase.messages_sent;
            merged.messages_received += phase.messages_received;
        }
        self.phases.sort_by_key(|phase| phase.name != FIRST_PHASE);
        let wire_bytes = (
            self.wire_bytes_sent + other.wire_bytes_sent,
            self.wire_bytes_received + other.wire_bytes_received,
        );
        Self::from_phases(self.phases, self.seconds.max(other.seconds), Some(wire_bytes))
    }

    fn from_phases(phases: Vec<Phase>, seconds: f64, wire_bytes: Option<(u64, u64)>) -> Self {
        let sum_metric = |get_metric: fn(&Phase) -> u64| phases.iter().map(get_metric).sum();
        let (bytes_sent, bytes_received) =
            (sum_metric(|p| p.bytes_sent), sum_metric(|p| p.bytes_received));
        let (wire_bytes_sent, wire_bytes_received) =
            wire_bytes.unwrap_or((bytes_sent, bytes_received));
        Self {
            seconds,
            bytes_sent,
            bytes_received,
            messages_sent: sum_metric(|p| p.messages_sent),
            messages_received: sum_metric(|p| p.messages_received),
            rounds: sum_metric(|p| p.rounds),
            wire_bytes_sent,
            wire_bytes_received,
            phases,
        }
    }
}

pub(crate) struct MeterRecorder {
    phases: Vec<Phase>,
    current_index: usize,
    phase_start_time: Instant,
    pub was_last_operation_send: bool,
}

impl MeterRecorder {
    pub fn new() -> Self {
        let phases = vec![Phase { name: FIRST_PHASE, ..Phase::default() }];
        Self {
            phases,
            current_index: 0,
            phase_start_time: Instant::now(),
            was_last_operation_send: false,
        }
    }

    pub fn start_phase(&mut self, name: &'static str) {
        let now = Instant::now();
        self.phases[self.current_index].seconds += (now - self.phase_start_time).as_secs_f64();
        self.phase_start_time = now;
        self.current_index = self.phases.iter().position(|p| p.name == name).unwrap_or_else(|| {
            self.phases.push(Phase { name, ..Phase::default() });
            self.phases.len() - 1
        });
    }

    pub fn record_send(&mut self, message_bytes: usize) {
        let phase = &mut self.phases[self.current_index];
        phase.bytes_sent += count_framed_bytes(message_bytes);
        phase.messages_sent += 1;
        self.was_last_operation_send = true;
    }

    pub fn record_receive(&mut self, message_bytes: usize) {
        let phase = &mut self.phases[self.current_index];
        phase.bytes_received += count_framed_bytes(message_bytes);
        phase.messages_received += 1;
        phase.rounds += u64::from(std::mem::take(&mut self.was_last_operation_send));
    }

    /// The metrics so far, given the bytes sent and received on the wire if there is one.
    pub fn create_meter(&self, wire_bytes: Option<(u64, u64)>) -> Meter {
        let mut phases = self.phases.clone();
        phases[self.current_index].seconds += self.phase_start_time.elapsed().as_secs_f64();
        let seconds = phases.iter().map(|phase| phase.seconds).sum();
        if phases[0].messages_sent + phases[0].messages_received == 0 {
            phases.remove(0);
        }
        Meter::from_phases(phases, seconds, wire_bytes)
    }
}
