//! Results that a policy stops.

use super::message::{OptionFormatter, display_with_field_names};

/// Why a policy stopped a run, or why its result must not be used as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation explains its fields")]
pub enum PolicyViolation {
    /// A union's additions cover `per_mille` thousandths of the public IPv4 addresses.
    Ipv4Coverage { per_mille: u64 },
    /// A union's additions cover as many IPv6 addresses as a network of `prefix_length`.
    Ipv6Coverage { prefix_length: u32 },
    /// A union's additions include `suffix`, under which anybody can register domains.
    PublicSuffix { suffix: String },
    /// A list of single names has `suffix`, and its new format would block the names under it.
    ConvertedPublicSuffix { suffix: String },
    /// At least one of the `local` and the `peer` policies does not hold. Neither party knows which.
    ReleaseWithheld { local: Vec<PolicySetting>, peer: Vec<PolicySetting> },
    /// A party announced `item_count` items, where the other allows `max_peer_items`. `is_local`
    /// says whether the limit is this party's.
    TooManyItems { item_count: usize, max_peer_items: u64, is_local: bool },
}

/// A release policy that a party has set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicySetting {
    /// The snake-case name of its option.
    pub option: &'static str,
    /// Its value, unless that is the peer's secret.
    pub value: Option<String>,
}

impl PolicyViolation {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let coverage = match self {
            Self::ReleaseWithheld { local, peer } => {
                let settings =
                    [(local, "here"), (peer, "there")].into_iter().flat_map(|(settings, side)| {
                        settings.iter().map(move |PolicySetting { option, value }| {
                            format!("{} {side}", format_option(option, value.as_deref()))
                        })
                    });
                return format!(
                    "the result was withheld, because not every release policy holds: {}",
                    Vec::from_iter(settings).join(", ")
                );
            }
            Self::TooManyItems { item_count, max_peer_items, is_local } => {
                let (announcer, owner) =
                    if *is_local { ("the other", "this") } else { ("this", "the other") };
                let limit = format_option("max_peer_items", Some(&max_peer_items.to_string()));
                return format!(
                    "{announcer} side announced {item_count} items, and {owner} side has {limit}"
                );
            }
            Self::ConvertedPublicSuffix { suffix } => {
                return format!(
                    "the output format would block every name under the public suffix {suffix}; \
                     {} leaves that entry out, and {} accepts it",
                    format_option("exclude", None),
                    format_option("subdomains", None)
                );
            }
            Self::Ipv4Coverage { per_mille } => {
                format!("{}.{}% of the public IPv4 addresses", per_mille / 10, per_mille % 10)
            }
            Self::Ipv6Coverage { prefix_length } => {
                format!("as many IPv6 addresses as a /{prefix_length}")
            }
            Self::PublicSuffix { suffix } => format!("the public suffix {suffix}"),
        };
        let widest = format_option("widest", Some("0"));
        format!("the union's added entries cover {coverage}; {widest} accepts such a union")
    }
}

display_with_field_names!(PolicyViolation);

impl std::error::Error for PolicyViolation {}
