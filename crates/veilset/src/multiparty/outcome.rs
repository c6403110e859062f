//! What a run among a group gives a member, and what it has disclosed.

use super::sets::ResultSet;
use crate::conclusion::RunSummary;
use crate::error::OptionFormatter;
use crate::error::message::format_count;

/// The result of a run, which is the same for every member apart from the changes and the summary.
#[derive(Debug)]
#[non_exhaustive]
pub struct GroupOutcome {
    /// The union or the intersection. With counts, each item's value is its number of holders.
    /// With covering, it has the entries that no other entry covers; neighbours are not merged.
    pub all: ResultSet,
    /// The items of a union that the previous union lacks or, without one, that this member lacks.
    pub added: ResultSet,
    /// The items of the previous union that `all` lacks.
    pub removed: ResultSet,
    /// Whether the run was an update.
    pub previous_status: PreviousStatus,
    /// The report, the warnings and the policy verdict.
    pub summary: RunSummary,
}

/// The outcome of comparing the members' previous unions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PreviousStatus {
    /// This member's job has no previous union, and no other member has one.
    NotUsed,
    /// All members have the same one, so only the changes were walked.
    Matched,
    /// It is missing or different somewhere, so the members ran in full.
    Differed {
        /// The members that lack the most common one.
        member_names: Vec<String>,
    },
}

impl PreviousStatus {
    /// The notice for the user, if there is one, with option names spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> Option<String> {
        let Self::Differed { member_names } = self else { return None };
        Some(format!(
            "{} is missing or different at {}, so the members ran in full",
            format_option("previous", None),
            member_names.join(", ")
        ))
    }
}

/// How far a run has come. All of it is public.
#[derive(Default)]
pub struct Progress {
    pub has_sent_settings: bool,
    pub has_sent_parameters: bool,
    /// After the handshake: whether the base OTs are hybrid.
    pub post_quantum: Option<bool>,
    /// Whether this member has contributed to an opened value.
    pub is_released: bool,
    pub is_complete: bool,
    pub opened_item_count: usize,
    pub part_count: usize,
    /// The parts in which two items passed as one.
    pub repeated_part_count: usize,
}

impl Progress {
    /// What a union has disclosed to the other members, beyond the settings.
    pub fn describe_union(&self, has_previous: bool, with_counts: bool) -> Vec<String> {
        let hidden = match with_counts {
            true => "and how many members hold each item, but not which",
            false => "but not which members hold an item, how many do, or the size of any list",
        };
        let opened = match self.is_complete {
            true => format!("the union, {hidden}"),
            false => format!(
                "a part of the union: {} in full, prefixes of others{}, {hidden}",
                format_count(self.opened_item_count, "item"),
                if has_previous { ", possibly which previous items remain" } else { "" }
            ),
        };
        let previous = "which members have the same previous union as this one";
        let collision = "after a singleton test collided, which of two items the first of their \
                         holders has; an honest group sees that in under one run in 2^42";
        let disclosures = [
            (self.has_sent_parameters && has_previous, previous.to_owned()),
            (self.is_released, opened),
            (self.repeated_part_count > 0, collision.to_owned()),
        ];
        disclosures.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }

    /// What an intersection has disclosed to the other members, beyond the settings.
    pub fn describe_intersection(&self, announced_count: usize, is_padded: bool) -> Vec<String> {
        let bound = if is_padded { "at most " } else { "" };
        let size = format!(
            "that this member has {bound}{}",
            format_count(announced_count, "distinct item")
        );
        let result = match self.is_complete {
            true => "the items that all members hold",
            false => {
                "possibly the items that all members hold, which the first member learns first"
            }
        };
        let disclosures = [(self.has_sent_parameters, size), (self.is_released, result.to_owned())];
        disclosures.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }
}
