//! Errors that the peer's settings or messages cause.

use veilset_lists::Kind;

use super::message::{MemoryShortage, OptionFormatter, display_with_field_names};

/// A setting that must be equal on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// The version of the messages.
    WireVersion,
    /// The operation.
    Operation,
    /// The version of the kind's canonical form.
    NormalisationVersion,
    /// The number of key columns.
    ColumnCount,
    /// The option with this snake-case name.
    Option(&'static str),
}

impl Setting {
    /// The name, with option names spelled by `format_option`.
    pub fn format_name(self, format_option: OptionFormatter) -> String {
        match self {
            Self::WireVersion => "the wire version".to_owned(),
            Self::Operation => "the operation".to_owned(),
            Self::NormalisationVersion => "the normalisation version".to_owned(),
            Self::ColumnCount => "the number of key columns".to_owned(),
            Self::Option(name) => format_option(name, None),
        }
    }
}

/// Why the two parties' jobs cannot run against each other.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation explains its fields")]
pub enum Mismatch {
    /// The parties have incompatible values for `setting`. Both values are safe to print.
    Setting { setting: Setting, local_value: String, peer_value: String },
    /// The operation needs values, and neither party has any.
    NoValues,
    /// Both parties have values.
    BothHaveValues,
    /// The run exceeds this party's memory limit if `is_local`, and else the peer's.
    Memory { local_items: usize, peer_items: usize, is_local: bool, shortage: MemoryShortage },
    /// One party asks for noise, and the one with the values has no `max_value`; or the reverse.
    NoiseWithoutBound,
    /// One party asks for noise, and the other for a grouped sum.
    NoiseWithGroups,
    /// One party asks for malicious security, which `reason` rules out.
    MaliciousSecurity { reason: &'static str },
    /// The parties derived different plans from the same parameters.
    Plan,
    /// The peer's spill directory cannot hold the run.
    PeerDiskSpace,
    /// `item_count`, which is `pad_to` if `is_padded`, exceeds the server's `batch_size`.
    BatchTooSmall { batch_size: usize, item_count: usize, is_padded: bool },
    /// The client disconnected after it received the server's `batch_size`.
    ClientExceedsBatch { batch_size: usize },
    /// The peer accepts one connection only, and this party needs one for each shard.
    SingleConnection,
}

impl Mismatch {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let value_column = format_option("value_column", None);
        match self {
            Self::Setting { setting, local_value, peer_value } => {
                let advice = match setting {
                    Setting::WireVersion | Setting::NormalisationVersion => {
                        "; upgrade Veilset on the side with the lower version"
                    }
                    Setting::Option("result") => "; me goes with peer, and both with both",
                    _ => "",
                };
                format!(
                    "the two sides disagree on {}: {local_value} here, {peer_value} there{advice}",
                    setting.format_name(format_option)
                )
            }
            Self::NoValues => format!("neither side has {value_column}, and sum needs it on one"),
            Self::BothHaveValues => format!("both sides have {value_column}, and only one may"),
            Self::Memory { local_items, peer_items, is_local, shortage } => {
                let side = if *is_local { "this" } else { "the other" };
                let limit_name = format!("{side} side's {}", format_option("memory", None));
                format!(
                    "with {local_items} items here and {peer_items} there {}",
                    shortage.format_with_limit(&limit_name)
                )
            }
            Self::NoiseWithoutBound => format!(
                "a noisy sum needs {} on either side, and {} on the side with the values",
                format_option("epsilon", None),
                format_option("max_value", None)
            ),
            Self::NoiseWithGroups => format!(
                "one side has {} and the other {}, under which one item can change many totals",
                format_option("epsilon", None),
                format_option("group_by", None)
            ),
            Self::MaliciousSecurity { reason } => format!(
                "one side has {}, which the other side's options rule out: {reason}",
                format_option("security", Some("malicious"))
            ),
            Self::Plan => "the two sides derived different plans from the same settings; run the \
                           same release of Veilset on both"
                .to_owned(),
            Self::PeerDiskSpace => format!(
                "the other side has too little disk space for a run of this size; lower {}, or \
                 ask it to free some",
                format_option("pad_to", None)
            ),
            Self::BatchTooSmall { batch_size, item_count, is_padded } => {
                let cause = match is_padded {
                    true => format!("{} is {item_count}", format_option("pad_to", None)),
                    false => format!("the list has {item_count} distinct items"),
                };
                format!(
                    "the server takes batches of at most {batch_size} items, and {cause}; that \
                     number was not sent, and the secret is not spent"
                )
            }
            Self::ClientExceedsBatch { batch_size } => format!(
                "the client disconnected after the batch size, as it does with more than \
                 {batch_size} items"
            ),
            Self::SingleConnection => "the other side accepts one connection only, and this side \
                                       needs one for each shard"
                .to_owned(),
        }
    }
}

display_with_field_names!(Mismatch);

impl std::error::Error for Mismatch {}

/// A message that the protocol does not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains it and its fields")]
pub enum PeerViolation {
    #[error("its first message is not a Veilset handshake")]
    InvalidHello,
    #[error("it sent this side's own message back")]
    ReflectedMessage,
    #[error("it announced {value} {quantity}, outside {min} to {max}")]
    ParameterOutOfRange { quantity: &'static str, value: u64, min: usize, max: usize },
    #[error("it has values for an operation without them")]
    UnexpectedValues,
    #[error("it states a batch size, which only a server of unions does")]
    UnexpectedBatchSize,
    #[error("it announced {item_count} items, not the batch size of {batch_size}")]
    BatchSizeIgnored { item_count: usize, batch_size: usize },
    #[error("it sent the unknown status code {code}")]
    UnknownStatus { code: u8 },
    #[error("its policies or its table's dimensions are out of range")]
    InvalidTerms,
    #[error("it sent a group label that is not plain text")]
    InvalidLabel,
    #[error("it sent more items than it announced")]
    TooManyItems,
    #[error("its items are longer than it announced")]
    ItemsTooLong,
    #[error("it sent an item that is not {}", kind.description())]
    InvalidItem { kind: Kind },
    #[error("its copy of the result is malformed")]
    MalformedReply,
    #[error("it gave two items one identifier")]
    DuplicateIdentifier,
    #[error("the count {count} is larger than the sender's {item_count} items")]
    CountTooLarge { count: u64, item_count: usize },
    #[error("its shard request is malformed")]
    MalformedRequest,
    #[error("it requested shard task {task}, which is not in the current stage")]
    TaskOutOfOrder { task: usize },
    #[error("shard task {task} would have to be repeated after the release has begun")]
    AttemptAfterRelease { task: usize },
    #[error("it compared shards {reconciliation_count} times without finishing them")]
    NoShardProgress { reconciliation_count: usize },
}

/// Why a server does not run with an authenticated client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::FromRepr)]
#[non_exhaustive]
#[repr(u8)]
#[allow(missing_docs, reason = "each variant's message explains it")]
pub enum Rejection {
    #[error("the secret is spent; each is valid for one run, so get a new one")]
    Spent = 1,
    #[error("another connection with the same secret is in progress")]
    InUse = 2,
    #[error("the run needs more memory than one side's limit allows")]
    Memory = 3,
    #[error("it cannot write its files; try again later")]
    Unavailable = 4,
}
