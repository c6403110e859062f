//! Plain values that every layer uses.

use serde::{Deserialize, Serialize};

/// The maximum number of items that a party may have or pad to.
pub const MAX_ITEMS: usize = 1 << 30;

/// Increases with every change to the messages. Both parties must have the same version.
pub const WIRE_VERSION: u32 = 2;

/// A party's role in the membership test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Its items are tested, and then transferred or summed.
    Sender,
    /// The sender's items are tested against its set.
    Receiver,
}

/// Which party receives the result.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Recipient {
    /// This party only.
    Me,
    /// The peer only.
    Peer,
    /// Both parties. One has the result first, and could disconnect before the other has it.
    Both,
}

impl Recipient {
    /// Every recipient.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The value that the peer must pass.
    pub const fn to_peer_value(self) -> Self {
        match self {
            Self::Me => Self::Peer,
            Self::Peer => Self::Me,
            Self::Both => Self::Both,
        }
    }
}

/// The announced item counts of both parties.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub sender: usize,
    pub receiver: usize,
}

/// The predicted resource use of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Seconds of computation, with both parties on the two cores that the benchmarks use.
    pub seconds: f64,
    /// Bytes on the wire, in both directions together.
    pub bytes: f64,
    /// Bytes of memory at the party that needs more.
    pub memory: f64,
    /// The seconds that pipelining saves on the planned link.
    pub overlap_seconds: f64,
}

impl Cost {
    pub(crate) const fn new(nanoseconds: f64, bytes: f64, memory: f64) -> Self {
        Self { seconds: nanoseconds / 1e9, bytes, memory, overlap_seconds: 0.0 }
    }

    /// A cost that is linear in both item counts.
    pub(crate) fn from_linear_model(
        sizes: Sizes,
        fixed: Self,
        per_sender_item: Self,
        per_receiver_item: Self,
    ) -> Self {
        fixed + per_sender_item * sizes.sender + per_receiver_item * sizes.receiver
    }

    /// The cost of masking, sending and storing `byte_count` bytes.
    pub(crate) fn from_transfer(byte_count: usize) -> Self {
        Self::new(1.5, 1.0, 3.0) * byte_count
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            bytes: self.bytes + other.bytes,
            memory: self.memory + other.memory,
            overlap_seconds: self.overlap_seconds + other.overlap_seconds,
        }
    }
}

impl std::ops::Mul<usize> for Cost {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        let count = count as f64;
        Self {
            seconds: self.seconds * count,
            bytes: self.bytes * count,
            memory: self.memory * count,
            overlap_seconds: self.overlap_seconds * count,
        }
    }
}

impl std::ops::Not for Role {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Sender => Self::Receiver,
            Self::Receiver => Self::Sender,
        }
    }
}
