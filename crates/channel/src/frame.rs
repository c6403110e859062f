//! The frame format, and the buffers that hold frames.
//!
//! A frame is a 24-bit little-endian payload length, a kind byte, and the payload.

use std::io::Read;
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::system::lock;

pub(crate) const HEADER_BYTES: usize = 4;
/// A full frame fills exactly four TLS records.
const FULL_FRAME_BYTES: usize = 64 << 10;
pub(crate) const MAX_PAYLOAD_BYTES: usize = FULL_FRAME_BYTES - HEADER_BYTES;
/// Limits the buffers kept for reuse to 32 MiB.
const MAX_FREE_BUFFERS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum FrameKind {
    /// A full fragment of a message that continues.
    Fragment = 1,
    /// The last, or only, fragment of a message.
    LastFragment = 2,
    KeepAlive = 3,
    /// The last frame. The payload is the number of messages received, as a `u64`.
    Goodbye = 4,
    /// Through a relay: the total cost up to which the recipient may send frames, as a `u64`.
    Credit = 5,
    /// In a group: the last frame of a failed run, with the index of the member at fault and the
    /// code of its fault.
    Abort = 6,
}

pub(crate) struct Frame {
    kind: FrameKind,
    buffer: Box<[u8]>,
    length: usize,
}

impl Frame {
    pub fn kind(&self) -> FrameKind {
        self.kind
    }

    /// The header and the payload.
    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn payload(&self) -> &[u8] {
        &self.as_bytes()[HEADER_BYTES..]
    }

    pub fn payload_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[HEADER_BYTES..self.length]
    }

    /// The memory that this frame occupies, so that empty frames also fill a queue.
    pub fn allocated_bytes(&self) -> usize {
        self.buffer.len() + 2 * size_of::<Self>()
    }
}

/// Splits a message into the kinds and payloads of its frames.
pub(crate) fn split_message(message: &[u8]) -> impl Iterator<Item = (FrameKind, &[u8])> {
    let (full, last) = message.split_at((count_frames(message.len()) - 1) * MAX_PAYLOAD_BYTES);
    let fragments = full.chunks(MAX_PAYLOAD_BYTES).map(|payload| (FrameKind::Fragment, payload));
    fragments.chain([(FrameKind::LastFragment, last)])
}

/// The size of a message including its frame headers.
pub(crate) fn count_framed_bytes(message_bytes: usize) -> u64 {
    message_bytes as u64 + (HEADER_BYTES * count_frames(message_bytes)) as u64
}

fn count_frames(message_bytes: usize) -> usize {
    message_bytes.div_ceil(MAX_PAYLOAD_BYTES).max(1)
}

/// Creates frames and reuses large buffers, since page faults cost more than encryption.
#[derive(Default)]
pub(crate) struct FramePool {
    free_buffers: Mutex<Vec<Box<[u8]>>>,
}

impl FramePool {
    pub fn create_frame(&self, kind: FrameKind, payload: &[u8]) -> Frame {
        let mut frame = self.allocate_frame(kind, payload.len());
        frame.payload_mut().copy_from_slice(payload);
        frame
    }

    /// Validates a received header, and returns a frame whose payload the caller must fill.
    pub fn parse_header(&self, header: [u8; HEADER_BYTES]) -> Result<Frame> {
        let [low, middle, high, code] = header;
        let payload_bytes = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let kind = FrameKind::from_repr(code).filter(|kind| match kind {
            FrameKind::Fragment => payload_bytes == MAX_PAYLOAD_BYTES,
            FrameKind::LastFragment => payload_bytes <= MAX_PAYLOAD_BYTES,
            FrameKind::KeepAlive => payload_bytes == 0,
            FrameKind::Goodbye | FrameKind::Credit => payload_bytes == 8,
            FrameKind::Abort => payload_bytes == 2,
        });
        let kind = kind.ok_or(Error::InvalidFrame { kind: code, payload_bytes })?;
        Ok(self.allocate_frame(kind, payload_bytes))
    }

    /// Reads and validates one frame.
    pub fn read_frame(&self, reader: &mut impl Read) -> Result<Frame> {
        let mut header = [0; HEADER_BYTES];
        reader.read_exact(&mut header).map_err(Error::from_stream)?;
        let mut frame = self.parse_header(header)?;
        reader.read_exact(frame.payload_mut()).map_err(Error::from_stream)?;
        Ok(frame)
    }

    pub fn recycle_frame(&self, frame: Frame) {
        if frame.buffer.len() == FULL_FRAME_BYTES {
            let mut free_buffers = lock(&self.free_buffers);
            if free_buffers.len() < MAX_FREE_BUFFERS {
                free_buffers.push(frame.buffer);
            }
        }
    }

    /// Returns a frame with its header written and its payload unspecified.
    fn allocate_frame(&self, kind: FrameKind, payload_bytes: usize) -> Frame {
        let length = HEADER_BYTES + payload_bytes;
        let mut buffer = if length < FULL_FRAME_BYTES / 2 {
            vec![0; length].into()
        } else {
            let free_buffer = lock(&self.free_buffers).pop();
            free_buffer.unwrap_or_else(|| vec![0; FULL_FRAME_BYTES].into())
        };
        let header = payload_bytes as u32 | (kind as u32) << 24;
        buffer[..HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
        Frame { kind, buffer, length }
    }
}

/// Reassembles frames from bytes that arrive in pieces of any size.
#[derive(Default)]
pub(crate) struct FrameAssembler {
    header: [u8; HEADER_BYTES],
    /// The current frame, once its header is complete.
    frame: Option<Frame>,
    filled_bytes: usize,
}

impl FrameAssembler {
    /// Consumes a prefix of `bytes`. Returns its length, and the frame if it is now complete.
    pub fn push_bytes(&mut self, bytes: &[u8], pool: &FramePool) -> Result<(usize, Option<Frame>)> {
        let unfilled = match &mut self.frame {
            Some(frame) => &mut frame.buffer[self.filled_bytes..frame.length],
            None => &mut self.header[self.filled_bytes..],
        };
        let byte_count = unfilled.len().min(bytes.len());
        unfilled[..byte_count].copy_from_slice(&bytes[..byte_count]);
        self.filled_bytes += byte_count;
        if self.frame.is_none() && self.filled_bytes == HEADER_BYTES {
            self.frame = Some(pool.parse_header(self.header)?);
        }
        let frame = self.frame.take_if(|frame| frame.length == self.filled_bytes);
        if frame.is_some() {
            self.filled_bytes = 0;
        }
        Ok((byte_count, frame))
    }
}
