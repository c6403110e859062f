//! Decides from a frontend's options whether it runs a group's job, and rejects those that do not fit.

use veilset_lists::{Kind, Schema, SpillContext};

use super::options::GroupOptions;
use crate::error::{GroupError, Result};
use crate::operation::Operation;
use crate::options::Options;
use crate::types::Recipient;

/// What a user has passed beyond [`Options`] that concerns groups.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupRequest {
    /// Whether the run is among the members of a group file.
    pub has_group: bool,
    /// Whether the protocol was named as [`PROTOCOL_NAME`](super::PROTOCOL_NAME).
    pub is_trie: bool,
    /// Whether there is a previous union.
    pub has_previous: bool,
    /// See [`GroupOptions::with_counts`].
    pub with_counts: bool,
}

impl GroupRequest {
    /// Whether the run needs a [`GroupJob`](super::GroupJob), and not a [`Job`](crate::Job). Fails
    /// if an option does not fit that choice.
    pub fn is_group_job(
        &self,
        operation: Operation,
        schema: Schema,
        options: &Options,
    ) -> Result<bool> {
        // Only trie can update a union, or give both sides a union with covering.
        let is_mutual_union = operation == Operation::Union && options.result == Recipient::Both;
        let is_covering = options.subdomains || schema == Kind::Cidr.into();
        let requires_trie =
            is_mutual_union && options.protocol.is_none() && (self.has_previous || is_covering);
        if self.has_group || self.is_trie || requires_trie {
            options.reject_policies(operation.name())?;
            self.check_group_options(operation, options)?;
            Ok(true)
        } else if self.has_previous || self.with_counts {
            let option = if self.has_previous { "previous" } else { "with_counts" };
            Err(GroupError::GroupRequired { option }.into())
        } else {
            Ok(false)
        }
    }

    /// The options of the group's job, which puts what exceeds its memory in `spill`.
    pub fn to_group_options(&self, options: &Options, spill: &SpillContext) -> GroupOptions {
        GroupOptions {
            subdomains: options.subdomains,
            with_counts: self.with_counts,
            widest: options.widest,
            pad_to: options.pad_to,
            post_quantum: options.post_quantum,
            threads: options.threads,
            memory: options.memory,
            spill: Some(spill.clone()),
        }
    }

    fn check_group_options(
        &self,
        operation: Operation,
        options: &Options,
    ) -> Result<(), GroupError> {
        let is_union = operation == Operation::Union;
        let conflicts = [
            (self.is_trie && !is_union, "protocol", "trie computes only a union"),
            (
                options.protocol.is_some(),
                "protocol",
                "a group's union uses trie, and its intersection opprf",
            ),
            (self.has_previous && !is_union, "previous", "only a union can be updated"),
            (
                options.mean_item_bytes.is_some(),
                "mean_item_bytes",
                "every party gets the items, so their lengths are not hidden",
            ),
            (options.ipv4_only, "ipv4_only", "trie already walks IPv4 by its 32 bits"),
            (options.max_labels.is_some(), "max_labels", "trie needs no bound on the labels"),
        ];
        match conflicts.into_iter().find(|&(is_conflict, ..)| is_conflict) {
            Some((_, option, reason)) => Err(GroupError::ConflictingOption { option, reason }),
            None if options.result != Recipient::Both => Err(GroupError::ResultNotMutual),
            None => Ok(()),
        }
    }
}
