//! Errors that a party detects before it connects.

use veilset_lists::Kind;

use super::message::{MemoryShortage, OptionFormatter, display_with_field_names};

/// Why a job's options do not fit its operation or its list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation explains its fields")]
pub enum JobError {
    /// No protocol has this `name`.
    UnknownProtocol { name: String, known_names: Vec<&'static str> },
    /// The value of `option` is not within `min..=max`.
    OutOfRange { option: &'static str, min: usize, max: usize },
    /// The text for `option` is not the `expected` form.
    InvalidValue { option: &'static str, expected: &'static str },
    /// `option` has no meaning for `operation`, or for this party's part in it, which `reason` explains.
    NotApplicable { option: &'static str, operation: &'static str, reason: &'static str },
    /// `protocol` has no shared bits on which `option` could work. `is_default` says that the
    /// option was not passed.
    ProtocolLacksSharedBits { protocol: &'static str, option: &'static str, is_default: bool },
    /// `operation` always gives both parties a result.
    ResultMustBeBoth { operation: &'static str },
    /// `subdomains` was set for another kind, several columns, or an operation that cannot cover.
    SubdomainsNotApplicable,
    /// `max_labels` was set without `subdomains`.
    MaxLabelsWithoutSubdomains,
    /// `ipv4_only` was set for a list with an IPv6 entry.
    UnexpectedIpv6,
    /// `widest` was set where it has no effect.
    WidestNotApplicable,
    /// `mean_item_bytes` was set for a `kind` of fixed width.
    MeanItemBytesNotApplicable { kind: Kind },
    /// Under covering, `operation` can give its result to one party only.
    CoveringWithBoth { operation: &'static str, subdomains: bool },
    /// `protocol` cannot hide which entries are covered.
    ProtocolCannotCover { protocol: &'static str, subdomains: bool },
    /// `protocol` cannot compute `operation`.
    UnsupportedOperation { protocol: &'static str, operation: &'static str },
    /// `post_quantum` is set, and `protocol` rests on an elliptic curve.
    ProtocolNotPostQuantum { protocol: &'static str },
    /// `protocol` has open bits, so it cannot hide the sender's item count.
    ProtocolCannotPad { protocol: &'static str },
    /// `protocol` has open bits, so it cannot hide a client's item count in a server's batch.
    ProtocolCannotBatch { protocol: &'static str },
    /// `protocol` would show the count to a party that is not to receive the result.
    ProtocolRevealsCount { protocol: &'static str },
    /// The list has values, which `operation` does not use.
    UnexpectedValues { operation: &'static str },
    /// `value_count` differs from `item_count`.
    ValueCountMismatch { value_count: usize, item_count: usize },
    /// The sum of a subset of the values would overflow.
    SumOverflow,
    /// `pad_to` is less than `item_count`.
    PaddingTooSmall { pad_to: usize, item_count: usize },
    /// The list or `pad_to` exceeds `max_items`.
    TooManyItems { max_items: usize },
    /// The items need a `mean_item_bytes` of `required_mean`, not `announced_mean`.
    ItemsTooLong { announced_mean: usize, required_mean: usize },
    /// A domain needs a `max_labels` of `required_labels`, not `max_labels`.
    TooManyLabels { max_labels: usize, required_labels: usize },
    /// The run exceeds the memory limit, which `concurrent_runs` of a server share.
    InsufficientMemory { shortage: MemoryShortage, concurrent_runs: Option<usize> },
    /// The call needs a list that is in memory.
    ListNotInMemory,
    /// A server's job must be a union whose result goes to the server only.
    NotAServerJob,
    /// The bytes are not a ticket of a sharded run.
    InvalidTicket,
}

impl JobError {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let format_name = |name| format_option(name, None);
        let format_covering = |subdomains: bool| match subdomains {
            true => format_name("subdomains"),
            false => format_option("kind", Some("cidr")),
        };
        let omit_protocol = format!("leave out {}", format_name("protocol"));
        match self {
            Self::UnknownProtocol { name, known_names } => {
                format!("there is no protocol {name}; choose one of {}", known_names.join(", "))
            }
            Self::OutOfRange { option, min, max } => {
                format!("{} is from {min} to {max}", format_name(option))
            }
            Self::InvalidValue { option, expected } => {
                format!("{} is {expected}", format_name(option))
            }
            Self::NotApplicable { option, operation, reason } => {
                format!("{} does not apply to this {operation}: {reason}", format_name(option))
            }
            Self::ProtocolLacksSharedBits { protocol, option, is_default } => {
                let message =
                    format!("protocol {protocol} does not support {}", format_name(option));
                match is_default {
                    true => format!(
                        "{message}, which a sum has by default; {omit_protocol}, or pass {}",
                        format_option(option, Some("0"))
                    ),
                    false => format!("{message}; {omit_protocol}"),
                }
            }
            Self::ResultMustBeBoth { operation } => format!(
                "{operation} gives both sides a result: pass {}",
                format_option("result", Some("both"))
            ),
            Self::SubdomainsNotApplicable => format!(
                "{} needs {} with one column, and does not apply to id",
                format_name("subdomains"),
                format_option("kind", Some("domain"))
            ),
            Self::MaxLabelsWithoutSubdomains => {
                format!("{} needs {}", format_name("max_labels"), format_name("subdomains"))
            }
            Self::UnexpectedIpv6 => {
                format!(
                    "the list has an IPv6 entry, which {} does not allow",
                    format_name("ipv4_only")
                )
            }
            Self::WidestNotApplicable => format!(
                "{} is for the side that receives a union with {}; the value 0 also applies to {} \
                 and {}",
                format_name("widest"),
                format_option("kind", Some("cidr")),
                format_option("kind", Some("ip")),
                format_option("kind", Some("domain"))
            ),
            Self::MeanItemBytesNotApplicable { kind } => format!(
                "{} does not apply: items of {} have one length",
                format_name("mean_item_bytes"),
                format_option("kind", Some(kind.name()))
            ),
            Self::CoveringWithBoth { operation, subdomains } => format!(
                "with {} only one side can get the result of {operation}: it depends on whose \
                 entries cover whose, and the sender must not learn which of its own are covered",
                format_covering(*subdomains)
            ),
            Self::ProtocolCannotCover { protocol, subdomains } => format!(
                "protocol {protocol} cannot hide what is covered, as {} must; {omit_protocol}",
                format_covering(*subdomains)
            ),
            Self::UnsupportedOperation { protocol, operation } => {
                format!("protocol {protocol} cannot compute {operation}; {omit_protocol}")
            }
            Self::ProtocolNotPostQuantum { protocol } => format!(
                "protocol {protocol} rests on an elliptic curve, which {} forbids; {omit_protocol}",
                format_name("post_quantum")
            ),
            Self::ProtocolCannotPad { protocol } => format!(
                "protocol {protocol} cannot hide a sender's size, as {} must; {omit_protocol}",
                format_name("pad_to")
            ),
            Self::ProtocolCannotBatch { protocol } => {
                format!(
                    "protocol {protocol} cannot hide a client's size in a batch; {omit_protocol}"
                )
            }
            Self::ProtocolRevealsCount { protocol } => format!(
                "protocol {protocol} shows the count to the side without values, which {} does \
                 not name; {omit_protocol}",
                format_name("result")
            ),
            Self::UnexpectedValues { operation } => format!(
                "{operation} takes no values: {} is for sum and shares",
                format_name("value_column")
            ),
            Self::ValueCountMismatch { value_count, item_count } => {
                format!("there are {value_count} values for {item_count} items")
            }
            Self::SumOverflow => veilset_lists::SumOverflow.to_string(),
            Self::PaddingTooSmall { pad_to, item_count } => format!(
                "{} is less than the list's {item_count} distinct items",
                format_option("pad_to", Some(&pad_to.to_string()))
            ),
            Self::TooManyItems { max_items } => {
                format!("a side may have at most {max_items} items")
            }
            Self::ItemsTooLong { announced_mean, required_mean } => format!(
                "the items are too long to hide their lengths in {announced_mean} bytes an item: \
                 pass {}",
                format_option("mean_item_bytes", Some(&required_mean.to_string()))
            ),
            Self::TooManyLabels { max_labels, required_labels } => format!(
                "a domain has more than {max_labels} labels: pass {}",
                format_option("max_labels", Some(&required_labels.to_string()))
            ),
            Self::InsufficientMemory { shortage, concurrent_runs } => {
                let message = shortage.format_with_limit(&format_name("memory"));
                let Some(run_count) = concurrent_runs else { return message };
                let at_once = format_option("at_once", Some(&run_count.to_string()));
                format!("{message} for each of {at_once}")
            }
            Self::ListNotInMemory => "this call needs a list that fits in memory".to_owned(),
            Self::NotAServerJob => {
                "a server runs only unions whose result goes to the server alone".to_owned()
            }
            Self::InvalidTicket => "the bytes are not the ticket of a sharded run".to_owned(),
        }
    }
}

display_with_field_names!(JobError);

impl std::error::Error for JobError {}
