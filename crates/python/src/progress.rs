//! Sends a run's events to the caller's thread, as the fields of the package's `Progress`.

use std::sync::{Arc, Mutex, PoisonError, mpsc};

use bytesize::ByteSize;
use veilset::SessionEvent;
use veilset::channel::{ConnectionEvent, ProgressEvent};

use crate::error::format_keyword;

/// The phase, its finished and total units, and a note.
pub type Progress = (&'static str, u64, u64, String);

/// The sending end of a queue in which `None` marks the end of the work.
#[derive(Clone)]
pub struct ProgressSender {
    queue: mpsc::Sender<Option<Progress>>,
    current_phase: Arc<Mutex<&'static str>>,
}

impl ProgressSender {
    pub fn new(queue: mpsc::Sender<Option<Progress>>) -> Self {
        Self { queue, current_phase: Arc::default() }
    }

    pub fn send_note(&self, phase: &'static str, note: String) {
        self.queue.send(Some((phase, 0, 0, note))).ok();
    }

    pub fn send_session_event(&self, event: SessionEvent) {
        match event {
            SessionEvent::Waiting(event) => self.send_connection_event(event),
            SessionEvent::Progress(event) => self.send_phase_event(event),
            SessionEvent::Negotiated(estimate) => {
                let (traffic, disk) =
                    (ByteSize(estimate.traffic_bytes), ByteSize(estimate.disk_bytes));
                let seconds = estimate.seconds;
                self.send_note(
                    "estimate",
                    format!("traffic {traffic}, disk {disk}, {seconds:.1} s"),
                );
            }
            SessionEvent::Reconnecting { cause, timeout } => {
                let (cause, seconds) =
                    (cause.format_message(format_keyword), timeout.as_secs_f64());
                let note =
                    format!("{cause}; the run continues if the peer is back within {seconds} s");
                self.send_note("reconnecting", note);
            }
            _ => {}
        }
    }

    pub fn send_connection_event(&self, event: ConnectionEvent) {
        match event {
            ConnectionEvent::Waiting { last_failure, .. } => {
                let note = last_failure.map(|error| error.to_string());
                self.send_note("waiting", note.unwrap_or_default());
            }
            ConnectionEvent::WaitingForMembers { awaited_names, last_failure, .. } => {
                let names = || format!("waiting for {}", awaited_names.join(", "));
                self.send_note(
                    "waiting",
                    last_failure.map_or_else(names, |error| error.to_string()),
                );
            }
            ConnectionEvent::GroupFileMismatch { name } => {
                let note = format!("member {name} connected with a different group file");
                self.send_note("wrong credentials", note);
            }
            ConnectionEvent::Rejected { address, reason } => {
                let phase = if reason.is_authentication_failure() {
                    "wrong credentials"
                } else {
                    "stranger"
                };
                self.send_note(phase, format!("rejected {address} ({reason})"));
            }
            _ => {}
        }
    }

    pub fn send_phase_event(&self, event: ProgressEvent) {
        let mut phase = self.current_phase.lock().unwrap_or_else(PoisonError::into_inner);
        let (done, total) = match event {
            ProgressEvent::Phase(name) => {
                *phase = name;
                (0, 0)
            }
            ProgressEvent::Progress { done, total } => (done, total),
        };
        self.queue.send(Some((*phase, done, total, String::new()))).ok();
    }
}
