//! Typed messages over a transport of frames.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;

use bytemuck::Pod;

use crate::cancel::{CallbackGuard, CancellationToken};
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameKind};
use crate::meter::{Meter, MeterRecorder};
use crate::progress::{ProgressEvent, ProgressReporter};
use crate::queue::FrameQueues;

/// The size of the send queue at which [`Channel::wait_for_capacity`] returns.
const SEND_QUEUE_TARGET_BYTES: usize = 4 << 20;

/// Moves frames between the queues of two channels.
pub(crate) trait Transport: Send + Sync {
    /// Accepts a message without waiting for the peer.
    fn send_message(&self, message: &[u8]) -> Result<()>;
    /// Called when the channel has consumed an incoming frame.
    fn on_frame_consumed(&self, _frame: &Frame) {}
    /// Called when the channel has closed its queues.
    fn on_queues_closed(&self) {}
    /// Waits until the peer confirms every message of the closed outgoing queue.
    fn wait_for_delivery(&self) -> Result<()>;
    /// Waits briefly for the goodbye exchange, then closes the connection. Idempotent.
    fn disconnect(&self);
    /// Closes the connection immediately, which wakes every thread blocked on it.
    fn interrupt(&self);
    /// The bytes written to and read from the socket, if there is one.
    fn wire_bytes(&self) -> Option<(u64, u64)>;
}

/// Converts each error of a channel before the caller sees it.
pub(crate) type ErrorMapper = Box<dyn Fn(Error) -> Error + Send>;

/// One party's end of an ordered, reliable exchange of messages.
///
/// Finish with [`shutdown`](Self::shutdown) or [`close`](Self::close). Dropping the channel instead
/// gives queued messages half a second to arrive; the peer's calls then fail with [`Error::Closed`].
pub struct Channel {
    queues: FrameQueues,
    transport: Arc<dyn Transport>,
    pub(crate) recorder: MeterRecorder,
    pub(crate) reporter: ProgressReporter,
    pub(crate) error_mapper: Option<ErrorMapper>,
    pub(crate) is_responder: bool,
    cancellation_token: CancellationToken,
    _on_cancel: CallbackGuard,
    /// A failed receive may stop inside a message, so all later ones fail too.
    receive_error: Option<Error>,
    shutdown_result: Option<Result<()>>,
}

impl Channel {
    pub(crate) fn new(
        queues: FrameQueues,
        transport: Arc<dyn Transport>,
        cancellation_token: CancellationToken,
    ) -> Self {
        let on_cancel = cancellation_token.on_cancel({
            let (queues, transport) = (queues.clone(), transport.clone());
            move || {
                queues.close(Error::Closed);
                transport.interrupt();
            }
        });
        Self {
            queues,
            transport,
            recorder: MeterRecorder::new(),
            reporter: ProgressReporter::default(),
            error_mapper: None,
            is_responder: false,
            cancellation_token,
            _on_cancel: on_cancel,
            receive_error: None,
            shutdown_result: None,
        }
    }

    /// Sends `values` as one message, of any length. Never waits for the peer.
    pub fn send<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        let message = bytemuck::cast_slice(values);
        self.run_operation(|| self.transport.send_message(message))?;
        self.recorder.record_send(message.len());
        Ok(())
    }

    /// Sends one value as a message.
    pub fn send_value<T: Pod>(&mut self, value: &T) -> Result<()> {
        self.send(bytemuck::bytes_of(value))
    }

    /// Waits until at most 4 MiB remain to be sent, to bound the memory of a one-way stream.
    ///
    /// Call it only while the peer is receiving: if both parties wait here, they can deadlock.
    pub fn wait_for_capacity(&mut self) -> Result<()> {
        self.run_operation(|| self.queues.outgoing.wait_until_drained(SEND_QUEUE_TARGET_BYTES))
    }

    /// Fails if the channel is closed, broken or cancelled. Does not block.
    pub fn check_open(&self) -> Result<()> {
        self.run_operation(|| self.queues.outgoing.check_open())
    }

    /// Receives a message that must fill `values` exactly.
    pub fn recv_into<T: Pod>(&mut self, values: &mut [T]) -> Result<()> {
        let buffer: &mut [u8] = bytemuck::cast_slice_mut(values);
        self.receive_message(buffer.len(), buffer.len(), &mut |offset, fragment| {
            buffer[offset..][..fragment.len()].copy_from_slice(fragment);
        })
    }

    /// Receives a message that must contain exactly `count` values.
    pub fn recv_vec<T: Pod>(&mut self, count: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::try_zeroed_vec(count).map_err(|()| {
            Error::from_resource("allocate a receive buffer")(ErrorKind::OutOfMemory.into())
        })?;
        self.recv_into(&mut values)?;
        Ok(values)
    }

    /// Receives a message that must contain exactly one value.
    pub fn recv_value<T: Pod>(&mut self) -> Result<T> {
        let mut value = T::zeroed();
        self.recv_into(bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// Receives a message of up to `max_bytes`. Memory grows only with the bytes that arrive.
    pub fn recv_at_most(&mut self, max_bytes: usize) -> Result<Vec<u8>> {
        let mut message = Vec::new();
        self.receive_message(0, max_bytes, &mut |_, fragment| message.extend_from_slice(fragment))?;
        Ok(message)
    }

    /// Starts a phase and its tracing span. If `name` recurs, its metrics accumulate.
    pub fn start_phase(&mut self, name: &'static str) {
        self.recorder.start_phase(name);
        self.reporter.report_event(ProgressEvent::Phase(name));
    }

    /// Sets whether the next receive counts as a round, as it does after a send, and returns the
    /// previous setting. A pipeline uses it to count overlapping rounds once.
    pub fn replace_pending_round(&mut self, is_pending: bool) -> bool {
        std::mem::replace(&mut self.recorder.was_last_operation_send, is_pending)
    }

    /// Reports to the observer that `done` of the current phase's `total` units are finished.
    pub fn report_progress(&mut self, done: u64, total: u64) {
        self.reporter.report_event(ProgressEvent::Progress { done, total });
    }

    /// Calls `observer` on the protocol's thread for each phase and progress report.
    pub fn set_observer(&mut self, observer: Box<dyn FnMut(ProgressEvent) + Send>) {
        self.reporter.observer = Some(observer);
    }

    /// The metrics so far. They remain available after [`shutdown`](Self::shutdown).
    pub fn meter(&self) -> Meter {
        self.recorder.create_meter(self.transport.wire_bytes())
    }

    /// Whether this side is the TLS server, or the second channel of a pair in memory. It is true
    /// for exactly one side, except on a channel [from a stream](Self::from_stream).
    pub fn is_responder(&self) -> bool {
        self.is_responder
    }

    /// The token with which another thread can cancel this channel.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.cancellation_token.clone()
    }

    /// Delivers the queued messages and closes the connection. Later calls return the same result.
    ///
    /// Nothing is transmitted after it returns, so call it before work whose duration is secret.
    /// The peer's program need not be closing too. Over a network, this fails if the peer closed
    /// before it had every message. Incoming messages that were not received are discarded.
    pub fn shutdown(&mut self) -> Result<()> {
        if let Some(result) = &self.shutdown_result {
            return result.clone();
        }
        self.close_queues(Error::Closed);
        let result = self.run_operation(|| self.transport.wait_for_delivery());
        self.transport.disconnect();
        self.shutdown_result.insert(result).clone()
    }

    /// Calls [`shutdown`](Self::shutdown) and returns the final metrics.
    pub fn close(mut self) -> Result<Meter> {
        self.shutdown().map(|()| self.meter())
    }

    /// Starts closing the channel without blocking. Later calls fail with the first `reason`.
    pub(crate) fn close_queues(&self, reason: Error) {
        self.queues.incoming.close_and_clear(reason.clone());
        self.queues.outgoing.close(reason);
        self.transport.on_queues_closed();
    }

    /// Runs `operation`. Cancellation closes the connection, so it overrides any other error.
    fn run_operation<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        self.cancellation_token.check()?;
        operation().or_else(|error| {
            self.cancellation_token.check()?;
            Err(match &self.error_mapper {
                Some(map_error) => map_error(error),
                None => error,
            })
        })
    }

    /// Passes each fragment of a message of `min_bytes..=max_bytes`, with its offset, to `store`.
    fn receive_message(
        &mut self,
        min_bytes: usize,
        max_bytes: usize,
        store: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.receive_error.clone().map_or(Ok(()), Err)?;
        let result = self.run_operation(|| {
            let mut received_bytes = 0;
            loop {
                let frame = self.queues.incoming.pop()?;
                let offset = received_bytes;
                let is_complete = frame.kind() == FrameKind::LastFragment;
                received_bytes += frame.payload().len();
                if received_bytes > max_bytes || (is_complete && received_bytes < min_bytes) {
                    return Err(Error::UnexpectedLength {
                        min_bytes,
                        max_bytes,
                        received_bytes,
                        is_complete,
                    });
                }
                store(offset, frame.payload());
                self.transport.on_frame_consumed(&frame);
                self.queues.pool.recycle_frame(frame);
                if is_complete {
                    return Ok(received_bytes);
                }
            }
        });
        let message_bytes = result.inspect_err(|error| self.receive_error = Some(error.clone()))?;
        self.recorder.record_receive(message_bytes);
        Ok(())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.close_queues(Error::Closed);
        self.transport.disconnect();
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Channel").finish_non_exhaustive()
    }
}
