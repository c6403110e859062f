//! Stream adapters: a socket shared between threads, and byte counters.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A socket that several threads use through one file descriptor.
#[derive(Clone)]
pub(crate) struct SharedSocket(Arc<TcpStream>);

impl SharedSocket {
    pub fn new(socket: TcpStream) -> Self {
        Self(Arc::new(socket))
    }

    /// Closes both directions, which wakes every thread blocked on the socket.
    pub fn shut_down(&self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

impl Deref for SharedSocket {
    type Target = TcpStream;

    fn deref(&self) -> &TcpStream {
        &self.0
    }
}

impl Read for SharedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for SharedSocket {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        (&*self.0).write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The bytes written to and read from a socket.
#[derive(Clone, Default)]
pub(crate) struct WireCounters {
    sent_bytes: Arc<AtomicU64>,
    received_bytes: Arc<AtomicU64>,
}

impl WireCounters {
    pub fn wrap_reader<S>(&self, stream: S) -> CountingStream<S> {
        CountingStream { stream, byte_count: self.received_bytes.clone() }
    }

    pub fn wrap_writer<S>(&self, stream: S) -> CountingStream<S> {
        CountingStream { stream, byte_count: self.sent_bytes.clone() }
    }

    /// The bytes sent and received.
    pub fn load_counts(&self) -> (u64, u64) {
        (self.sent_bytes.load(Ordering::Relaxed), self.received_bytes.load(Ordering::Relaxed))
    }
}

/// A stream that counts the bytes that pass through it.
pub(crate) struct CountingStream<S> {
    pub stream: S,
    byte_count: Arc<AtomicU64>,
}

impl<S> CountingStream<S> {
    pub fn add_bytes(&self, byte_count: usize) {
        self.byte_count.fetch_add(byte_count as u64, Ordering::Relaxed);
    }
}

impl<S: Read> Read for CountingStream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|&byte_count| self.add_bytes(byte_count))
    }
}

impl<S: Write> Write for CountingStream<S> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream.write(buffer).inspect(|&byte_count| self.add_bytes(byte_count))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
