//! The end-to-end TLS stream to one peer, with credit-based flow control. It does no I/O.
//!
//! All peers share one TCP connection, so the reader can never pause for one of them. Instead,
//! each side tells the other up to which total cost it may send frames.

use std::io::{self, BufRead, ErrorKind, Write};
use std::time::Duration;

use rustls::Connection;

use super::packet::{MAX_PAYLOAD_BYTES, Packet, PacketKind};
use crate::error::{Error, MemberFault, Result};
use crate::frame::{Frame, FrameAssembler, FrameKind};
use crate::queue::FrameQueues;
use crate::tls::handshake::convert_handshake_error;
use crate::tls::stream::write_records;

/// Added to each frame's length, so that empty frames also use up the window.
const FRAME_OVERHEAD_COST: u64 = 96;
/// How much one peer may write before the next peer's turn.
const BYTES_PER_TURN: usize = 32 << 10;

/// The amount of the receive window that `frame` occupies.
pub(super) fn compute_cost(frame: &Frame) -> u64 {
    frame.payload().len() as u64 + FRAME_OVERHEAD_COST
}

/// The last frame of a peer's stream.
pub(super) enum StreamEnd {
    Goodbye(Frame),
    Abort { member_index: usize, fault: MemberFault },
}

pub(super) struct PeerStream {
    peer_index: u8,
    tls: Connection,
    queues: FrameQueues,
    assembler: FrameAssembler,
    sent_cost: u64,
    /// A frame may be sent while `sent_cost` is below this.
    send_limit: u64,
    received_cost: u64,
    /// The peer's `send_limit`.
    granted_limit: u64,
    /// Whether the last frame has been written, or the stream has failed.
    pub is_output_finished: bool,
}

impl PeerStream {
    pub fn new(peer_index: u8, mut tls: Connection, queues: FrameQueues, window: u64) -> Self {
        // Frames are written one at a time, which already bounds the buffer.
        tls.set_buffer_limit(None);
        Self {
            peer_index,
            tls,
            queues,
            assembler: FrameAssembler::default(),
            sent_cost: 0,
            send_limit: window,
            received_cost: 0,
            granted_limit: window,
            is_output_finished: false,
        }
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    /// Decrypts `records` into the incoming queue. Sets `has_new_output` if the peer's data made
    /// output possible, and returns the stream's last frame if it has arrived.
    pub fn read_records(
        &mut self,
        mut records: &[u8],
        has_new_output: &mut bool,
    ) -> Result<Option<StreamEnd>> {
        while !records.is_empty() {
            let was_handshaking = self.tls.is_handshaking();
            *has_new_output |= was_handshaking;
            if self.tls.read_tls(&mut records).map_err(Error::from_stream)? == 0 {
                return Err(Error::Closed);
            }
            self.tls.process_new_packets().map_err(|error| match was_handshaking {
                true => convert_handshake_error(error),
                false => Error::from_stream(io::Error::other(error)),
            })?;
            while let Some(frame) = self.read_frame()? {
                *has_new_output |= frame.kind() == FrameKind::Credit;
                if let Some(end) = self.handle_frame(frame)? {
                    return Ok(Some(end));
                }
            }
        }
        Ok(None)
    }

    fn read_frame(&mut self) -> Result<Option<Frame>> {
        let mut reader = self.tls.reader();
        loop {
            let plaintext = match reader.fill_buf() {
                Ok([]) => return Err(Error::Closed),
                Ok(plaintext) => plaintext,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(Error::from_stream(error)),
            };
            let (consumed_bytes, frame) =
                self.assembler.push_bytes(plaintext, &self.queues.pool)?;
            reader.consume(consumed_bytes);
            if frame.is_some() {
                return Ok(frame);
            }
        }
    }

    fn handle_frame(&mut self, frame: Frame) -> Result<Option<StreamEnd>> {
        match (frame.kind(), frame.payload()) {
            (FrameKind::KeepAlive, _) => {}
            (FrameKind::Goodbye, _) => return Ok(Some(StreamEnd::Goodbye(frame))),
            (FrameKind::Abort, payload) => {
                let fault = MemberFault::from_repr(payload[1]).unwrap_or(MemberFault::Stopped);
                return Ok(Some(StreamEnd::Abort { member_index: payload[0].into(), fault }));
            }
            (FrameKind::Credit, payload) => {
                let limit = payload.try_into().expect("the header check requires 8 bytes");
                self.send_limit = u64::from_le_bytes(limit);
            }
            (FrameKind::Fragment | FrameKind::LastFragment, _) => {
                if self.received_cost >= self.granted_limit {
                    return Err(Error::WindowExceeded);
                }
                self.received_cost += compute_cost(&frame);
                // A closed queue drops frames, and reading continues to the goodbye.
                self.queues.incoming.push(frame).ok();
            }
        }
        Ok(None)
    }

    /// Appends one turn's packets to `output`, including a credit frame if `limit` exceeds what
    /// the peer was granted. Returns whether there may be more to write.
    pub fn write_packets(
        &mut self,
        output: &mut Vec<u8>,
        limit: u64,
        member_names: &[String],
    ) -> bool {
        let end_length = output.len() + BYTES_PER_TURN;
        loop {
            write_records(&mut self.tls, &mut PacketWriter { output, peer_index: self.peer_index })
                .expect("writing to memory does not fail");
            if output.len() >= end_length {
                return true;
            }
            let Some(frame) = self.take_next_frame(limit, member_names) else { return false };
            self.tls.writer().write_all(frame.as_bytes()).expect("the buffer has no limit");
            self.queues.pool.recycle_frame(frame);
        }
    }

    fn take_next_frame(&mut self, limit: u64, member_names: &[String]) -> Option<Frame> {
        let FrameQueues { outgoing, pool, .. } = &self.queues;
        if self.is_output_finished || self.tls.is_handshaking() {
            return None;
        } else if limit > self.granted_limit {
            self.granted_limit = limit;
            return Some(pool.create_frame(FrameKind::Credit, &limit.to_le_bytes()));
        }
        let create_abort = |reason: Error| {
            let (name, fault) = reason.find_member_fault()?;
            let index = member_names.iter().position(|member_name| member_name == name)?;
            Some(pool.create_frame(FrameKind::Abort, &[index as u8, fault as u8]))
        };
        let last_frame = if self.sent_cost >= self.send_limit && !outgoing.is_empty() {
            // An abort does not wait for the messages that the peer has no room for.
            create_abort(outgoing.check_open().err()?)?
        } else {
            match outgoing.pop_timeout(Duration::ZERO) {
                Ok(frame) => return frame.inspect(|frame| self.sent_cost += compute_cost(frame)),
                Err(reason) => create_abort(reason).unwrap_or_else(|| self.queues.create_goodbye()),
            }
        };
        self.is_output_finished = true;
        Some(last_frame)
    }
}

/// Wraps each write in a data packet.
struct PacketWriter<'a> {
    output: &'a mut Vec<u8>,
    peer_index: u8,
}

impl Write for PacketWriter<'_> {
    fn write(&mut self, records: &[u8]) -> io::Result<usize> {
        let payload = &records[..records.len().min(MAX_PAYLOAD_BYTES)];
        Packet::new(PacketKind::Data, self.peer_index, payload).append_to(self.output);
        Ok(payload.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;
    use crate::tls::config::start_server;
    use crate::tls::credentials::Credentials;

    const WINDOW: u64 = 10 * FRAME_OVERHEAD_COST;

    fn transfer_packets(
        sender: &mut PeerStream,
        receiver: &mut PeerStream,
        limit: u64,
    ) -> Result<()> {
        let mut output = Vec::new();
        while sender.write_packets(&mut output, limit, &[]) {}
        let mut bytes = &output[..];
        while let Some(packet) = Packet::parse(bytes).unwrap() {
            receiver.read_records(packet.payload, &mut false)?;
            bytes = &bytes[packet.encoded_bytes()..];
        }
        Ok(())
    }

    #[test]
    fn sender_stops_at_the_limit_and_receiver_enforces_it() {
        let credentials = Credentials::from_secret(&Secret::generate().unwrap());
        let [mut sender, mut receiver] =
            [credentials.start_client(), start_server(&credentials.server_config)]
                .map(|tls| PeerStream::new(0, tls.unwrap(), FrameQueues::default(), WINDOW));
        (0..30).for_each(|_| sender.queues.enqueue_message(&[]).unwrap());
        for (limit, expected_count) in [(WINDOW, 10), (2 * WINDOW, 20)] {
            transfer_packets(&mut sender, &mut receiver, WINDOW).unwrap();
            transfer_packets(&mut receiver, &mut sender, limit).unwrap();
            transfer_packets(&mut sender, &mut receiver, WINDOW).unwrap();
            assert_eq!(receiver.queues.incoming.message_count(), expected_count);
        }
        sender.send_limit = u64::MAX;
        assert_eq!(
            transfer_packets(&mut sender, &mut receiver, WINDOW),
            Err(Error::WindowExceeded)
        );
    }
}
