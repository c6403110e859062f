//! A reader and a writer thread that move frames between a channel's queues and a byte stream.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::socket::WireCounters;
use crate::cancel::CancellationToken;
use crate::channel::{Channel, Transport};
use crate::error::{Error, Result};
use crate::frame::{Frame, FrameKind, MAX_PAYLOAD_BYTES};
use crate::queue::FrameQueues;
use crate::system::{lock, spawn_thread};

/// Fixed and short, so that it suits any idle timeout that the peer has chosen.
pub(crate) const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(250);
pub(crate) const READ_AHEAD_BYTES: usize = 64 << 20;
/// Once the read-ahead is full, reading resumes at this size.
const RESUME_READING_BYTES: usize = READ_AHEAD_BYTES - (1 << 20);
const DEFERRED_READ_AHEAD_BYTES: usize = 1 << 20;
/// How long a dropped channel waits for its queued messages to arrive.
pub(crate) const LINGER_TIMEOUT: Duration = Duration::from_millis(500);

impl Channel {
    /// Creates a channel over the two halves of a byte stream that the caller has secured.
    ///
    /// The channel adds framing and keep-alives, but **no encryption or authentication**. A read
    /// timeout ends the run, so give `reader` a timeout of a second or more. `close_stream` must
    /// make blocked reads and writes return, as shutting down a socket does; it may be called
    /// more than once.
    pub fn from_stream(
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
        close_stream: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let counters = WireCounters::default();
        let reader = BufReader::new(counters.wrap_reader(reader));
        let writer = BufWriter::new(counters.wrap_writer(writer));
        let (close_stream, token) = (Box::new(close_stream), CancellationToken::new());
        start_channel(reader, writer, close_stream, counters, token, ReadAhead::Full)
    }
}

/// How much a new channel reads before its owner starts to receive.
#[derive(Clone, Copy)]
pub(crate) enum ReadAhead {
    Full,
    /// A small amount, for a channel that waits in a server's queue among many others.
    Deferred,
}

/// The buffered, writing half of a stream.
pub(crate) trait FrameWriter: Write + Send {
    /// Whether [`write_nonblocking`](Self::write_nonblocking) may be called.
    fn can_write_nonblocking(&self) -> bool {
        false
    }

    /// Buffers `frame` and transmits what it can without blocking. Returns whether that was all.
    fn write_nonblocking(&mut self, _frame: &[u8]) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl<W: Write + Send> FrameWriter for BufWriter<W> {}

struct StreamTransport {
    queues: FrameQueues,
    writer: Mutex<Box<dyn FrameWriter>>,
    received_count_at_last_send: AtomicU64,
    close_stream: Box<dyn Fn() + Send + Sync>,
    counters: WireCounters,
    status: Mutex<ThreadStatus>,
    status_changed: Condvar,
}

#[derive(Default)]
struct ThreadStatus {
    /// Set when the reader exits: whether the peer confirmed every message.
    delivery: Option<Result<()>>,
    has_writer_exited: bool,
    is_disconnected: bool,
}

/// Starts the reader and writer threads. `reader` should be buffered.
pub(crate) fn start_channel(
    reader: impl Read + Send + 'static,
    writer: impl FrameWriter + 'static,
    close_stream: Box<dyn Fn() + Send + Sync>,
    counters: WireCounters,
    cancellation_token: CancellationToken,
    read_ahead: ReadAhead,
) -> Result<Channel> {
    let transport = Arc::new(StreamTransport {
        queues: FrameQueues::default(),
        writer: Mutex::new(Box::new(writer)),
        received_count_at_last_send: AtomicU64::new(0),
        close_stream,
        counters,
        status: Mutex::default(),
        status_changed: Condvar::new(),
    });
    // Created first, so that dropping it stops the first thread if the second cannot start.
    let channel = Channel::new(transport.queues.clone(), transport.clone(), cancellation_token);
    spawn_thread("veilset-read", {
        let transport = transport.clone();
        move || {
            let delivery = match transport.read_until_goodbye(reader, read_ahead) {
                Ok(goodbye) => transport.queues.handle_goodbye(&goodbye),
                Err(error) => {
                    transport.queues.close(error.clone());
                    transport.interrupt();
                    Err(error)
                }
            };
            lock(&transport.status).delivery = Some(delivery);
            transport.status_changed.notify_all();
        }
    })?;
    spawn_thread("veilset-write", move || {
        // The reader continues, as the peer's last messages may still be in transit.
        if let Err(error) = transport.write_frames() {
            transport.queues.outgoing.close_and_clear(Error::from_stream(error));
        }
        lock(&transport.status).has_writer_exited = true;
        transport.status_changed.notify_all();
    })?;
    Ok(channel)
}

impl StreamTransport {
    /// Fills the incoming queue, and returns the peer's goodbye frame.
    fn read_until_goodbye(
        &self,
        mut reader: impl Read,
        mut read_ahead: ReadAhead,
    ) -> Result<Frame> {
        let FrameQueues { incoming, pool, .. } = &self.queues;
        loop {
            let frame = pool.read_frame(&mut reader)?;
            match frame.kind() {
                FrameKind::KeepAlive => {}
                FrameKind::Goodbye => return Ok(frame),
                kind @ (FrameKind::Credit | FrameKind::Abort) => {
                    let payload_bytes = frame.payload().len();
                    return Err(Error::InvalidFrame { kind: kind as u8, payload_bytes });
                }
                // A closed queue drops frames, and reading continues to the goodbye.
                FrameKind::Fragment | FrameKind::LastFragment => {
                    let (max_bytes, resume_bytes) = match read_ahead {
                        ReadAhead::Full => (READ_AHEAD_BYTES, RESUME_READING_BYTES),
                        ReadAhead::Deferred => (DEFERRED_READ_AHEAD_BYTES, 0),
                    };
                    if incoming.push(frame).is_ok_and(|queued_bytes| queued_bytes >= max_bytes) {
                        incoming.wait_until_drained(resume_bytes).ok();
                        read_ahead = ReadAhead::Full;
                    }
                }
            }
        }
    }

    /// Writes the outgoing queue until it is closed, and then a goodbye frame.
    fn write_frames(&self) -> io::Result<()> {
        let FrameQueues { outgoing, pool, .. } = &self.queues;
        let write_frame = |frame: &Frame| lock(&self.writer).write_all(frame.as_bytes());
        // The first keep-alive tells the peer immediately that it is authenticated.
        write_frame(&pool.create_frame(FrameKind::KeepAlive, &[]))?;
        let mut timeout = Duration::ZERO;
        while let Ok(frame) = outgoing.pop_timeout(timeout) {
            if frame.is_none() && timeout.is_zero() {
                lock(&self.writer).flush()?;
                timeout = KEEP_ALIVE_INTERVAL;
            } else {
                let frame = frame.unwrap_or_else(|| pool.create_frame(FrameKind::KeepAlive, &[]));
                write_frame(&frame)?;
                pool.recycle_frame(frame);
                timeout = Duration::ZERO;
            }
        }
        write_frame(&self.queues.create_goodbye())?;
        lock(&self.writer).flush()
    }

    /// Whether a message has arrived since the last one was sent.
    fn is_reply(&self) -> bool {
        let received_count = self.queues.incoming.message_count();
        self.received_count_at_last_send.swap(received_count, Ordering::Relaxed) != received_count
    }
}

impl Transport for StreamTransport {
    fn send_message(&self, message: &[u8]) -> Result<()> {
        let FrameQueues { outgoing, pool, .. } = &self.queues;
        // The peer is probably waiting for a short reply, and waking the writer takes longer than
        // writing it here. Other messages are queued, so that they share system calls.
        if self.is_reply()
            && message.len() <= MAX_PAYLOAD_BYTES
            && let Ok(mut writer) = self.writer.try_lock()
            && writer.can_write_nonblocking()
            && outgoing.try_bypass()
        {
            let frame = pool.create_frame(FrameKind::LastFragment, message);
            let is_complete =
                writer.write_nonblocking(frame.as_bytes()).map_err(Error::from_stream)?;
            pool.recycle_frame(frame);
            if !is_complete {
                // Wakes the writer thread, which flushes the rest.
                outgoing.push(pool.create_frame(FrameKind::KeepAlive, &[]))?;
            }
            return Ok(());
        }
        self.queues.enqueue_message(message)
    }

    fn wait_for_delivery(&self) -> Result<()> {
        let mut status = lock(&self.status);
        loop {
            if let Some(delivery) = &status.delivery {
                return delivery.clone();
            }
            status = self.status_changed.wait(status).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn disconnect(&self) {
        let mut status = lock(&self.status);
        if !std::mem::replace(&mut status.is_disconnected, true) {
            drop(self.status_changed.wait_timeout_while(status, LINGER_TIMEOUT, |status| {
                status.delivery.is_none() || !status.has_writer_exited
            }));
            self.interrupt();
        }
    }

    fn interrupt(&self) {
        (self.close_stream)();
    }

    fn wire_bytes(&self) -> Option<(u64, u64)> {
        Some(self.counters.load_counts())
    }
}
