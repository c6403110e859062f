//! The SHA-256 of inputs and outputs. Files are hashed on another thread, so that a run does not
//! wait for it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use aws_lc_rs::digest::{Context, SHA256};

const CHUNK_BYTES: usize = 256 << 10;
const MAX_QUEUED_CHUNKS: usize = 8;

pub(super) struct Hasher(Context);

impl Hasher {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> [u8; 32] {
        self.0.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

/// A digest that another thread computes. It has none if that thread could not start or read.
pub(super) struct PendingDigest(Option<JoinHandle<Option<[u8; 32]>>>);

impl PendingDigest {
    fn spawn(feed: impl FnOnce(&mut Hasher) -> Option<()> + Send + 'static) -> Self {
        let mut hasher = Hasher::new();
        Self(thread::Builder::new().spawn(move || feed(&mut hasher).map(|()| hasher.finish())).ok())
    }

    /// Hashes a regular file through a handle of its own, since some formats seek.
    pub fn from_file(path: &Path) -> io::Result<Self> {
        let (mut file, mut buffer) = (File::open(path)?, vec![0; CHUNK_BYTES]);
        Ok(Self::spawn(move |hasher| {
            while let length @ 1.. = file.read(&mut buffer).ok()? {
                hasher.update(&buffer[..length]);
            }
            Some(())
        }))
    }

    /// Hashes the chunks that are sent, until the sender is dropped.
    pub fn from_chunks() -> (SyncSender<Vec<u8>>, Self) {
        let (sender, chunks) = mpsc::sync_channel::<Vec<u8>>(MAX_QUEUED_CHUNKS);
        let feed = move |hasher: &mut Hasher| {
            chunks.iter().for_each(|chunk| hasher.update(&chunk));
            Some(())
        };
        (sender, Self::spawn(feed))
    }

    pub fn wait(self) -> Option<[u8; 32]> {
        self.0?.join().ok()?
    }
}

/// Passes each write on, and a copy of it to a [`PendingDigest`] if there is one.
pub(super) struct HashingWriter<W> {
    pub writer: W,
    pub chunks: Option<SyncSender<Vec<u8>>>,
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.writer.write(bytes)?;
        if let Some(chunks) = &self.chunks {
            chunks.send(bytes[..length].to_vec()).ok();
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Hashes a stream as it is read, if there is a hasher.
pub(super) struct HashingReader<R> {
    pub reader: R,
    pub hasher: Option<Hasher>,
    /// A terminal would wait for a second end of input.
    pub is_at_end: bool,
}

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.is_at_end |= length == 0 && !buffer.is_empty();
        self.hasher.iter_mut().for_each(|hasher| hasher.update(&buffer[..length]));
        Ok(length)
    }
}

impl<R: Read> HashingReader<R> {
    /// Reads what the format has left unread, and returns the digest.
    pub fn finish(mut self) -> io::Result<Option<[u8; 32]>> {
        if self.hasher.is_some() && !self.is_at_end {
            io::copy(&mut self, &mut io::sink())?;
        }
        Ok(self.hasher.map(Hasher::finish))
    }
}
