//! A first-in, first-out queue of clients' connections.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use veilset::channel::{self, CancellationToken};

use crate::console::lock;
use crate::signal::POLL_INTERVAL;

#[derive(Default)]
pub struct AdmissionQueue {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    last_number: u64,
}

struct Entry {
    number: u64,
    client_index: usize,
    token: CancellationToken,
    /// Set once the connection has closed: when the entry leaves the queue.
    expiry: Option<Instant>,
}

/// A position in an [`AdmissionQueue`], which is given up when the ticket is dropped.
pub struct Ticket {
    queue: Arc<AdmissionQueue>,
    number: u64,
}

impl AdmissionQueue {
    fn lock_state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.remove_expired();
        state
    }

    /// Appends an entry, unless the client has `max_entries` already.
    pub fn enqueue(
        self: &Arc<Self>,
        client_index: usize,
        max_entries: usize,
        token: CancellationToken,
    ) -> Option<Ticket> {
        let mut state = self.lock_state();
        let own_entries = state.entries.iter().filter(|entry| entry.client_index == client_index);
        if own_entries.count() >= max_entries {
            return None;
        }
        state.last_number += 1;
        let number = state.last_number;
        state.entries.push(Entry { number, client_index, token, expiry: None });
        Some(Ticket { queue: self.clone(), number })
    }

    pub fn has_open_connections(&self) -> bool {
        self.lock_state().entries.iter().any(|entry| entry.expiry.is_none())
    }

    pub fn cancel_all(&self) {
        self.lock_state().entries.iter().for_each(|entry| entry.token.cancel());
    }
}

impl State {
    fn remove_expired(&mut self) {
        let now = Instant::now();
        self.entries.retain(|entry| entry.expiry.is_none_or(|expiry| expiry > now));
    }

    fn count_before(&self, number: u64) -> usize {
        self.entries.partition_point(|entry| entry.number < number)
    }
}

impl Ticket {
    /// The number of entries ahead of this one.
    pub fn get_position(&self) -> usize {
        self.queue.lock_state().count_before(self.number)
    }

    /// Waits until this entry is among the first `slot_count`, or until `check` fails.
    pub fn wait_for_slot(
        &self,
        slot_count: usize,
        check: impl Fn() -> channel::Result<()>,
    ) -> channel::Result<()> {
        let mut state = self.queue.lock_state();
        while check().map(|()| state.count_before(self.number) >= slot_count)? {
            let waited = self.queue.has_changed.wait_timeout(state, POLL_INTERVAL);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.remove_expired();
        }
        Ok(())
    }

    /// Gives up the position after exactly `delay`, whenever the ticket is dropped. Only the first
    /// call has an effect.
    pub fn release_after(&self, delay: Duration) {
        let mut state = self.queue.lock_state();
        let entry = state.entries.iter_mut().find(|entry| entry.number == self.number);
        if let Some(entry) = entry.filter(|entry| entry.expiry.is_none()) {
            entry.expiry = Some(Instant::now() + delay);
            self.queue.has_changed.notify_all();
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.release_after(Duration::ZERO);
    }
}
