//! The packets between a client and the relay.
//!
//! A packet is a kind byte, an index byte, a 16-bit little-endian payload length, and the payload.

use std::io::{self, Read};

use crate::error::RelayFailure;

/// The largest number of members in a group.
pub const MAX_MEMBERS: usize = MemberMask::BITS as usize;
const HEADER_BYTES: usize = 4;
pub(super) const MAX_PAYLOAD_BYTES: usize = u16::MAX as usize;
const MAX_PACKET_BYTES: usize = HEADER_BYTES + MAX_PAYLOAD_BYTES;
const BUFFER_BYTES: usize = 128 << 10;
pub(super) const PROTOCOL_NAME: &[u8] = b"veilset-relay/1";
pub(super) const NONCE_BYTES: usize = 32;
/// The index byte of a `Presence` packet if the relay is not a member of the group.
pub(super) const NO_HOST: u8 = u8::MAX;

/// A set of members: bit `i` stands for the member with index `i`.
pub(super) type MemberMask = u32;

/// The indices of the members in `mask`, in ascending order.
pub(super) fn list_members(mask: MemberMask) -> impl Iterator<Item = usize> + Clone {
    (0..MAX_MEMBERS).filter(move |index| mask >> index & 1 == 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(super) enum PacketKind {
    /// The client's first packet. The payload is [`PROTOCOL_NAME`].
    Greeting = 1,
    /// The relay's first packet. The payload is a nonce.
    Challenge = 2,
    /// The client's signed request to join a run.
    Hello = 3,
    /// The relay closes the connection. The index is a [`RejectionCode`].
    Rejection = 4,
    /// The payload is the mask of the waiting members. The index is the member that runs the relay.
    /// For a two-party run, the mask is 1 if a party with other credentials is waiting, and else 0.
    Presence = 5,
    /// The member at the index has connected with a different list of keys.
    GroupMismatch = 6,
    /// The client's wait has timed out, and it asks to start with the members that are present.
    StartRequest = 7,
    /// Too few members are present. The index is the number required.
    StartDenied = 8,
    /// The run starts. The index is the recipient's, and the payload is the mask of the members.
    Start = 9,
    /// TLS records. The index is the recipient towards the relay, and the sender from it.
    Data = 10,
    /// The connection of the member at the index has closed.
    Disconnected = 11,
    /// The connection of the member at the index was silent for the idle timeout.
    TimedOut = 12,
    KeepAlive = 13,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(super) enum RejectionCode {
    UnsupportedVersion = 1,
    InvalidRequest = 2,
    NotAllowed = 3,
    Replaced = 4,
    AtCapacity = 5,
}

impl From<RejectionCode> for RelayFailure {
    fn from(code: RejectionCode) -> Self {
        match code {
            RejectionCode::UnsupportedVersion => Self::UnsupportedVersion,
            RejectionCode::InvalidRequest => Self::InvalidRequest,
            RejectionCode::NotAllowed => Self::NotAllowed,
            RejectionCode::Replaced => Self::Replaced,
            RejectionCode::AtCapacity => Self::AtCapacity,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Packet<'a> {
    pub kind: PacketKind,
    pub index: u8,
    pub payload: &'a [u8],
}

/// A header with an unknown kind, or with a length that its kind does not allow.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct InvalidPacket;

impl<'a> Packet<'a> {
    pub fn new(kind: PacketKind, index: u8, payload: &'a [u8]) -> Self {
        Self { kind, index, payload }
    }

    /// Parses the packet at the start of `bytes`. Returns `None` if it is incomplete.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, InvalidPacket> {
        use PacketKind::*;
        let Some((&[code, index, low, high], rest)) = bytes.split_first_chunk() else {
            return Ok(None);
        };
        let kind = PacketKind::from_repr(code).ok_or(InvalidPacket)?;
        let length = usize::from(u16::from_le_bytes([low, high]));
        let is_valid = match kind {
            Greeting | Hello | Data => length > 0,
            Challenge => length == NONCE_BYTES,
            Presence | Start => length == size_of::<MemberMask>(),
            Rejection | GroupMismatch | StartRequest | StartDenied | Disconnected | TimedOut
            | KeepAlive => length == 0,
        };
        if !is_valid {
            return Err(InvalidPacket);
        }
        Ok(rest.get(..length).map(|payload| Self { kind, index, payload }))
    }

    pub fn encoded_bytes(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }

    pub fn append_to(&self, output: &mut impl for<'b> Extend<&'b u8>) {
        let length = u16::try_from(self.payload.len()).expect("callers limit the payload");
        let [low, high] = length.to_le_bytes();
        output.extend(&[self.kind as u8, self.index, low, high]);
        output.extend(self.payload);
    }

    /// The payload of a `Presence` or `Start` packet.
    pub fn parse_mask(&self) -> MemberMask {
        MemberMask::from_le_bytes(self.payload.try_into().expect("`parse` checks the length"))
    }
}

/// The bytes read from a socket that have not been consumed as packets.
#[derive(Default)]
pub(super) struct PacketBuffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl PacketBuffer {
    /// Reads from `reader` once. Call it only when the buffer holds no complete packet.
    pub fn read_from(&mut self, mut reader: impl Read) -> io::Result<usize> {
        if self.bytes.is_empty() {
            self.bytes = vec![0; BUFFER_BYTES];
        }
        if self.start == self.end || self.start + MAX_PACKET_BYTES > BUFFER_BYTES {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        reader.read(&mut self.bytes[self.end..]).inspect(|byte_count| self.end += byte_count)
    }

    pub fn peek_packet(&self) -> Result<Option<Packet<'_>>, InvalidPacket> {
        Packet::parse(&self.bytes[self.start..self.end])
    }

    pub fn pop_packet(&mut self) -> Result<Option<Packet<'_>>, InvalidPacket> {
        let packet = Packet::parse(&self.bytes[self.start..self.end])?;
        self.start += packet.map_or(0, |packet| packet.encoded_bytes());
        Ok(packet)
    }
}
