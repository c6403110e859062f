//! The errors of the building blocks.

use veilset_kernels::ristretto::InvalidPoint;

/// The result of a building block.
pub type Result<T> = std::result::Result<T, Error>;

/// The reason why a building block failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The channel failed.
    #[error(transparent)]
    Channel(#[from] veilset_channel::Error),
    /// The peer sent a message that no correct implementation sends.
    #[error("the peer violated the protocol: {0}")]
    InvalidMessage(#[from] InvalidMessage),
    /// A member of a group sent a message that no correct implementation sends.
    #[error("member {member_index} violated the protocol: {defect}")]
    InvalidMemberMessage {
        /// The index of the member.
        member_index: usize,
        /// What is wrong with the message.
        defect: InvalidMessage,
    },
    /// An event of probability below 2^-40 occurred. A retry within the run would leak
    /// information about the items, so the run ends.
    #[error("{0}, which happens in fewer than one run in 2^40; run again")]
    StatisticalFailure(#[from] FailureEvent),
    /// The operating system's random number generator failed.
    #[error("the operating system's random number generator failed: {0}")]
    Randomness(#[from] getrandom::Error),
}

/// The defect in a message from the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidMessage {
    /// A group element is not a canonical ristretto255 encoding.
    #[error("a group element is not a valid ristretto255 encoding")]
    InvalidPoint,
    /// A member of a group has received other opened values than this one.
    #[error("its digest of the opened values differs")]
    TranscriptMismatch,
    /// A coefficient of a BFV ciphertext or an ML-KEM key is not below its prime.
    #[error("a lattice coefficient is not reduced modulo {modulus}")]
    UnreducedCoefficient {
        /// The prime.
        modulus: u64,
    },
    /// An encoded tag set does not hold the agreed number of tags.
    #[error("the tag set holds {actual} tags, expected {expected}")]
    TagCountMismatch {
        /// The agreed number of tags.
        expected: usize,
        /// The number of tags in the encoding.
        actual: usize,
    },
    /// A bin of an encoded tag set holds more tags than pseudorandom tags can produce.
    #[error("a bin of the tag set exceeds the limit of {max_load} tags")]
    TagBinOverflow {
        /// The maximum number of tags in a bin.
        max_load: u32,
    },
    /// The peer's nonce does not match its commitment.
    #[error("its nonce does not match its commitment")]
    CommitmentMismatch,
    /// The seeds of OT extension failed SoftSpokenOT's tree check.
    #[error("its seed trees for OT extension failed their check")]
    SeedCheckFailed,
    /// Extended OTs failed SoftSpokenOT's consistency check.
    #[error("its choices in OT extension failed the consistency check")]
    ExtensionCheckFailed,
    /// The trees of a silent round failed their check.
    #[error("its noise trees for silent OT or VOLE failed their check")]
    NoiseCheckFailed,
}

/// An event that the parameters make less likely than 2^-40 per run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FailureEvent {
    /// More elements hashed to one bucket than its public capacity.
    #[error("a bucket exceeded its capacity of {capacity} elements")]
    BucketOverflow {
        /// The public capacity of a bucket.
        capacity: usize,
    },
    /// No assignment of items to their candidate bins exists.
    #[error("cuckoo hashing into {bin_count} bins has no solution")]
    CuckooInsertion {
        /// The number of bins in the table.
        bin_count: usize,
    },
    /// The rows of an OKVS cluster are linearly dependent.
    #[error("the linear system of an OKVS cluster has no solution")]
    OkvsEncoding,
}

impl From<InvalidPoint> for Error {
    fn from(_: InvalidPoint) -> Self {
        InvalidMessage::InvalidPoint.into()
    }
}
