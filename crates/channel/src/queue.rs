//! Frame queues, each with one producer and one consumer.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::frame::{Frame, FrameKind, FramePool, split_message};
use crate::system::lock;

/// Within a message, a blocked consumer is woken only once this many bytes are queued.
const WAKE_THRESHOLD_BYTES: usize = 512 << 10;

/// The outgoing and incoming frames of one channel.
#[derive(Clone, Default)]
pub(crate) struct FrameQueues {
    pub outgoing: Arc<FrameQueue>,
    pub incoming: Arc<FrameQueue>,
    pub pool: Arc<FramePool>,
}

impl FrameQueues {
    pub fn enqueue_message(&self, message: &[u8]) -> Result<()> {
        split_message(message).try_for_each(|(kind, payload)| {
            self.outgoing.push(self.pool.create_frame(kind, payload)).map(drop)
        })
    }

    /// Closes both queues. Queued frames remain available.
    pub fn close(&self, reason: Error) {
        self.outgoing.close(reason.clone());
        self.incoming.close(reason);
    }

    /// Handles the peer's goodbye frame. Fails if the peer has not received every message.
    pub fn handle_goodbye(&self, goodbye: &Frame) -> Result<()> {
        // Closing the outgoing queue makes the writer reply with its own goodbye.
        self.outgoing.close_and_clear(Error::Closed);
        self.incoming.close(Error::Closed);
        let is_delivered = goodbye.payload() == self.outgoing.message_count().to_le_bytes();
        if is_delivered { Ok(()) } else { Err(Error::Closed) }
    }

    pub fn create_goodbye(&self) -> Frame {
        self.pool.create_frame(FrameKind::Goodbye, &self.incoming.message_count().to_le_bytes())
    }
}

#[derive(Default)]
pub(crate) struct FrameQueue {
    state: Mutex<State>,
    frame_added: Condvar,
    frame_removed: Condvar,
}

#[derive(Default)]
struct State {
    frames: VecDeque<Frame>,
    queued_bytes: usize,
    message_count: u64,
    close_reason: Option<Error>,
    // A notification is a system call, so a blocked thread records that it needs one.
    is_consumer_blocked: bool,
    producer_wake_bytes: Option<usize>,
}

impl FrameQueue {
    /// Adds a frame without blocking, and returns the number of bytes now queued.
    pub fn push(&self, frame: Frame) -> Result<usize> {
        let mut state = lock(&self.state);
        state.check_open()?;
        state.queued_bytes += frame.allocated_bytes();
        let queued_bytes = state.queued_bytes;
        state.message_count += u64::from(frame.kind() == FrameKind::LastFragment);
        let should_wake =
            frame.kind() != FrameKind::Fragment || queued_bytes >= WAKE_THRESHOLD_BYTES;
        state.frames.push_back(frame);
        if should_wake && std::mem::take(&mut state.is_consumer_blocked) {
            drop(state);
            self.frame_added.notify_one();
        }
        Ok(queued_bytes)
    }

    /// Waits for the next frame. Fails once the queue is closed and empty.
    pub fn pop(&self) -> Result<Frame> {
        let mut state = lock(&self.state);
        while state.is_idle() {
            state.is_consumer_blocked = true;
            state = self.frame_added.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        let frame = self.take_frame(state)?;
        Ok(frame.expect("an open queue that is not idle has a frame"))
    }

    /// Like [`pop`](Self::pop), but blocks at most once, for at most `timeout`.
    pub fn pop_timeout(&self, timeout: Duration) -> Result<Option<Frame>> {
        let mut state = lock(&self.state);
        if state.is_idle() && !timeout.is_zero() {
            state.is_consumer_blocked = true;
            let result = self.frame_added.wait_timeout(state, timeout);
            state = result.unwrap_or_else(PoisonError::into_inner).0;
        }
        self.take_frame(state)
    }

    /// Waits until at most `max_bytes` are queued. Fails if the queue is closed first.
    pub fn wait_until_drained(&self, max_bytes: usize) -> Result<()> {
        let mut state = lock(&self.state);
        while state.queued_bytes > max_bytes {
            state.check_open()?;
            state.producer_wake_bytes = Some(max_bytes);
            state = self.frame_removed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }

    /// If the consumer is blocked on an empty queue, counts one message and returns `true`. The
    /// producer must then process that message in place of the consumer.
    pub fn try_bypass(&self) -> bool {
        let mut state = lock(&self.state);
        let is_granted = state.is_consumer_blocked && state.is_idle();
        state.message_count += u64::from(is_granted);
        is_granted
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.state).frames.is_empty()
    }

    /// The number of complete messages ever added.
    pub fn message_count(&self) -> u64 {
        lock(&self.state).message_count
    }

    /// Fails once the queue is closed.
    pub fn check_open(&self) -> Result<()> {
        lock(&self.state).check_open()
    }

    /// Rejects further frames with the first `reason` given. Queued frames remain available.
    pub fn close(&self, reason: Error) {
        self.close_locked(lock(&self.state), reason);
    }

    /// Closes the queue and discards its frames.
    pub fn close_and_clear(&self, reason: Error) {
        let mut state = lock(&self.state);
        state.frames.clear();
        self.close_locked(state, reason);
    }

    fn take_frame(&self, mut state: MutexGuard<'_, State>) -> Result<Option<Frame>> {
        state.is_consumer_blocked = false;
        let Some(frame) = state.frames.pop_front() else {
            return state.check_open().map(|()| None);
        };
        state.queued_bytes -= frame.allocated_bytes();
        let queued_bytes = state.queued_bytes;
        if state.producer_wake_bytes.take_if(|max_bytes| queued_bytes <= *max_bytes).is_some() {
            drop(state);
            self.frame_removed.notify_one();
        }
        Ok(Some(frame))
    }

    fn close_locked(&self, mut state: MutexGuard<'_, State>, reason: Error) {
        state.close_reason.get_or_insert(reason);
        drop(state);
        self.frame_added.notify_all();
        self.frame_removed.notify_all();
    }
}

impl State {
    fn is_idle(&self) -> bool {
        self.frames.is_empty() && self.close_reason.is_none()
    }

    fn check_open(&self) -> Result<()> {
        self.close_reason.clone().map_or(Ok(()), Err)
    }
}
