//! The two halves of an established TLS connection, for the reader and the writer thread.
//!
//! Neither half holds the connection's lock while it blocks on the socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};

use rustls::Connection;

use crate::system::lock;
use crate::transport::socket::{CountingStream, SharedSocket, WireCounters};
use crate::transport::stream::FrameWriter;

/// The size of socket reads and writes: few system calls, and still within the L2 cache.
const SOCKET_BUFFER_BYTES: usize = 256 << 10;

/// Returns the reader, the writer, and a function that closes the socket.
pub(super) fn split_stream(
    mut tls: Connection,
    socket: SharedSocket,
    counters: &WireCounters,
) -> (TlsReader, TlsWriter, Box<dyn Fn() + Send + Sync>) {
    // The writer passes one frame at a time, which already bounds the buffer.
    tls.set_buffer_limit(None);
    let tls = Arc::new(Mutex::new(tls));
    let reader = TlsReader {
        tls: tls.clone(),
        socket: BufReader::with_capacity(SOCKET_BUFFER_BYTES, counters.wrap_reader(socket.clone())),
    };
    let writer =
        TlsWriter { tls, socket: counters.wrap_writer(socket.clone()), records: Vec::new() };
    (reader, writer, Box::new(move || socket.shut_down()))
}

/// Writes all pending TLS records to `writer`.
pub(crate) fn write_records(tls: &mut Connection, writer: &mut impl Write) -> io::Result<()> {
    while tls.wants_write() {
        tls.write_tls(writer)?;
    }
    Ok(())
}

pub(super) struct TlsReader {
    tls: Arc<Mutex<Connection>>,
    socket: BufReader<CountingStream<SharedSocket>>,
}

impl Read for TlsReader {
    fn read(&mut self, plaintext: &mut [u8]) -> io::Result<usize> {
        let mut tls = lock(&self.tls);
        loop {
            match tls.reader().read(plaintext) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.socket.buffer().is_empty() {
                drop(tls);
                if self.socket.fill_buf()?.is_empty() {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                tls = lock(&self.tls);
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

pub(super) struct TlsWriter {
    tls: Arc<Mutex<Connection>>,
    socket: CountingStream<SharedSocket>,
    records: Vec<u8>,
}

impl Write for TlsWriter {
    fn write(&mut self, plaintext: &[u8]) -> io::Result<usize> {
        if self.records.len() >= SOCKET_BUFFER_BYTES {
            self.flush()?;
        }
        let mut tls = lock(&self.tls);
        let written_bytes = tls.writer().write(plaintext)?;
        write_records(&mut tls, &mut self.records)?;
        Ok(written_bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.records)?;
        self.records.clear();
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
impl FrameWriter for TlsWriter {}

#[cfg(target_os = "linux")]
impl FrameWriter for TlsWriter {
    fn can_write_nonblocking(&self) -> bool {
        self.records.is_empty()
    }

    fn write_nonblocking(&mut self, frame: &[u8]) -> io::Result<bool> {
        self.write_all(frame)?;
        let socket = socket2::SockRef::from(&*self.socket.stream);
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // The next flush reports any error.
        let written_bytes = socket.send_with_flags(&self.records, flags).unwrap_or(0);
        self.socket.add_bytes(written_bytes);
        self.records.drain(..written_bytes);
        Ok(self.records.is_empty())
    }
}
