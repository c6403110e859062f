//! Errors of jobs and runs among the members of a group.

use veilset_lists::Kind;

use super::message::{OptionFormatter, display_with_field_names};
use super::peer::Setting;

/// Why a group's job was rejected or its run stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation explains its fields")]
pub enum GroupError {
    /// A group cannot compute `operation`.
    UnsupportedOperation { operation: &'static str },
    /// `option` has no meaning for a group's `operation`.
    OptionNotApplicable { option: &'static str, operation: &'static str },
    /// `option` applies only to a group's job.
    GroupRequired { option: &'static str },
    /// `option` cannot be set for a group's job, which `reason` explains.
    ConflictingOption { option: &'static str, reason: &'static str },
    /// A group's job was requested with a result for one party only.
    ResultNotMutual,
    /// An intersection was requested for networks, which cover each other.
    CoveringIntersection,
    /// The previous union has another kind or another number of columns than the list.
    PreviousSchema,
    /// A run cannot have `member_count` members.
    MemberCount { member_count: usize },
    /// The members have different `values` for `setting`. Each value comes with its members' names.
    SettingMismatch { setting: Setting, values: Vec<(String, Vec<String>)> },
    /// `member` has another list of members, or another position in it.
    RosterMismatch { member: String },
    /// The run cannot proceed without `absent_members`. `with_counts` tells whether that option is
    /// the reason, and not the lack of a common previous union. `outdated_members` lack the most
    /// common one.
    AbsentMembers { absent_members: Vec<String>, outdated_members: Vec<String>, with_counts: bool },
    /// `member` sent a message that the protocol does not allow.
    InvalidMessage { member: String, description: String },
    /// `member` confirmed other opened values, or another result, than this member has from `opener`.
    Equivocation { member: String, opener: String },
    /// The values that `opener` sent are not those of any result.
    Inconsistent { opener: String, cause: Inconsistency },
    /// The union exceeds `max_items`.
    TooManyItems { max_items: usize },
    /// The result, or the part of it in progress, does not fit this member's `limit_bytes`.
    MemoryExceeded { limit_bytes: u64 },
}

/// The contradiction in a run's opened values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains it and its fields")]
pub enum Inconsistency {
    #[error("a live trie node has no live child")]
    EmptyNode,
    #[error("the covered and the live trie nodes contradict each other")]
    Covering,
    #[error("a singleton test contradicts the items below its node")]
    SingletonTest,
    #[error("an item contradicts its length or its tag")]
    InvalidBody,
    #[error("an item is not {}", kind.description())]
    InvalidItem { kind: Kind },
    #[error("a network is wider than the agreed limit")]
    WideNetwork,
    #[error("a holder count is out of range")]
    InvalidCount,
    #[error("the result has an item twice")]
    DuplicateItem,
    #[error("the union lacks an item of a member's list")]
    MissingItem,
    #[error("the intersection exceeds a member's list")]
    ForeignItem,
}

impl GroupError {
    /// The message, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let format_name = |name| format_option(name, None);
        match self {
            Self::UnsupportedOperation { operation } => {
                format!("a group computes union and intersect, not {operation}")
            }
            Self::OptionNotApplicable { option, operation } => {
                format!("{} does not apply to a group's {operation}", format_name(option))
            }
            Self::GroupRequired { option } => format!(
                "{} does not apply: it needs {}, or {} with {}",
                format_name(option),
                format_name("group"),
                format_option("protocol", Some("trie")),
                format_option("result", Some("both"))
            ),
            Self::ConflictingOption { option, reason } => {
                format!("{} does not apply: {reason}", format_name(option))
            }
            Self::ResultNotMutual => format!(
                "{} does not apply: in a group and under {}, every party gets the result, as with {}",
                format_name("result"),
                format_option("protocol", Some("trie")),
                format_option("result", Some("both"))
            ),
            Self::CoveringIntersection => format!(
                "a group's intersect compares whole items, so it does not take {}, whose networks \
                 cover each other",
                format_option("kind", Some("cidr"))
            ),
            Self::PreviousSchema => format!(
                "{} has another kind or another number of key columns than the list",
                format_name("previous")
            ),
            Self::MemberCount { member_count } => {
                format!("a group has 2 to 32 members, not {member_count}")
            }
            Self::SettingMismatch { setting, values } => {
                let values =
                    values.iter().map(|(value, names)| format!("{value} at {}", names.join(", ")));
                let name = setting.format_name(format_option);
                format!("the members disagree on {name}: {}", Vec::from_iter(values).join("; "))
            }
            Self::RosterMismatch { member } => {
                format!("member {member} has another list of the members that take part")
            }
            Self::AbsentMembers { absent_members, outdated_members, with_counts } => {
                let requirement = match with_counts {
                    true => format!("cannot use {}", format_name("with_counts")),
                    false => format!(
                        "must be a union with the same {} everywhere",
                        format_name("previous")
                    ),
                };
                let remedy = match outdated_members[..] {
                    [] => String::new(),
                    _ => format!(
                        "; it is missing or different at {}, so copy the group's last union there, \
                         or run with all members",
                        outdated_members.join(", ")
                    ),
                };
                format!(
                    "a run without {} {requirement}, or it would show which items only the absent \
                     members hold{remedy}",
                    absent_members.join(", ")
                )
            }
            Self::InvalidMessage { member, description } => {
                format!("member {member} broke the protocol: {description}")
            }
            Self::Equivocation { member, opener } if member == opener => format!(
                "member {opener} broke the protocol: it confirmed other values than it opened"
            ),
            Self::Equivocation { member, opener } => format!(
                "member {opener} or member {member} broke the protocol: {member} confirmed other \
                 values than {opener} opened here"
            ),
            Self::Inconsistent { opener, cause } => format!(
                "member {opener}, or a member that sent it a wrong share, broke the protocol: {cause}"
            ),
            Self::TooManyItems { max_items } => {
                format!("the union exceeds the limit of {max_items} items")
            }
            Self::MemoryExceeded { limit_bytes } => format!(
                "the result needs more than the {} MiB that {} allows",
                limit_bytes >> 20,
                format_name("memory")
            ),
        }
    }
}

display_with_field_names!(GroupError);

impl std::error::Error for GroupError {}
