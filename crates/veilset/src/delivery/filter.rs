//! Subtracts the allowlist from a result, and repeats the policy's verdict on what remains.

use std::borrow::Cow;

use veilset_lists::{
    AnyList, Exclusion, ExclusionError, ItemSet, Kind, Output, SortedItems, SpillContext,
};

use crate::alerts::UnionInspector;
use crate::collector::CollectedResult;
use crate::error::{Error, PolicyViolation};
use crate::input::BatchSource;
use crate::multiparty::{GroupOutcome, GroupRequest, ResultSet};
use crate::options::Options;
use crate::output::OperationOutput;

/// Why a result could not be filtered.
#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    /// The allowlist could not be applied.
    #[error(transparent)]
    Exclusion(#[from] ExclusionError),
    /// The result exceeds the memory limit, or a spill file failed.
    #[error(transparent)]
    Library(#[from] Error),
}

/// Subtracts `exclusion` from the items of a union or an intersection.
pub fn exclude_from_output(exclusion: &Exclusion, output: &mut OperationOutput) {
    match output {
        OperationOutput::Union(union) => {
            union.all = exclusion.filter_set(&union.all);
            union.added = exclusion.filter_set(&union.added);
        }
        OperationOutput::Intersection(items) => *items = exclusion.filter_set(items),
        _ => {}
    }
}

/// What a run's own verdict does not know: the allowlist, and the formats of the outputs.
pub struct ResultFilter<'a> {
    list: &'a AnyList,
    exclusion: Option<&'a Exclusion>,
    options: &'a Options,
    spill: &'a SpillContext,
    covers_subdomains: bool,
}

impl<'a> ResultFilter<'a> {
    /// A filter for the result of a run on `list`, which will be written to `outputs`.
    pub fn new<'o>(
        list: &'a AnyList,
        exclusion: Option<&'a Exclusion>,
        options: &'a Options,
        spill: &'a SpillContext,
        outputs: impl IntoIterator<Item = &'o Output>,
    ) -> Self {
        let format_covers =
            outputs.into_iter().any(|output| output.format().always_covers_subdomains());
        let covers_subdomains =
            list.schema() == Kind::Domain.into() && (options.subdomains || format_covers);
        Self { list, exclusion, options, spill, covers_subdomains }
    }

    /// Filters a two-party `result`, and updates the run's `violation` to match.
    pub fn filter_result(
        &self,
        result: &mut CollectedResult,
        violation: &mut Option<PolicyViolation>,
    ) -> Result<(), FilterError> {
        if let Some(exclusion) = self.exclusion {
            match result {
                CollectedResult::Memory(output) => exclude_from_output(exclusion, output),
                CollectedResult::Added(added) => {
                    *added = exclusion.filter_large_set(added, self.spill)?;
                }
                _ => {}
            }
        }
        let added: &dyn BatchSource = match result {
            _ if self.is_verdict_final() => return Ok(()),
            CollectedResult::Memory(OperationOutput::Union(union)) => &union.added,
            CollectedResult::Added(added) => added,
            _ => return Ok(()),
        };
        *violation = self.inspect_additions(added)?;
        Ok(())
    }

    /// Filters a group's `outcome` with its changes against `previous`, and updates its policy
    /// violation. Returns whether the allowlist removed anything.
    pub fn filter_group_outcome(
        &self,
        outcome: &mut GroupOutcome,
        previous: Option<&AnyList>,
    ) -> Result<bool, FilterError> {
        let options = GroupRequest::default().to_group_options(self.options, self.spill);
        let mut is_changed = false;
        if let Some(exclusion) = self.exclusion {
            let filtered = match &outcome.all {
                ResultSet::Memory(batch) => ResultSet::Memory(exclusion.filter_batch(batch)?),
                ResultSet::Spilled(set) => {
                    ResultSet::Spilled(exclusion.filter_large_set(set, self.spill)?)
                }
            };
            is_changed = options.compute_difference(&outcome.all, &filtered)?.item_count() > 0;
            if is_changed {
                outcome.added =
                    options.compute_difference(&filtered, previous.unwrap_or(self.list))?;
                if let Some(previous) = previous {
                    outcome.removed = options.compute_difference(previous, &filtered)?;
                }
                outcome.all = filtered;
            }
        }
        if !self.is_verdict_final() {
            // With a previous union, `added` lacks what the other members supplied before.
            let added = options.compute_difference(&outcome.all, self.list)?;
            outcome.summary.policy_violation = self.inspect_additions(&added)?;
        }
        Ok(is_changed)
    }

    /// The parts of a two-party union whose domains block the names under them, for
    /// [`Exclusion::find_covered_domains`].
    pub fn list_covering_sets<'r>(&self, result: &'r CollectedResult) -> Vec<SortedItems<'r>>
    where
        'a: 'r,
    {
        match result {
            _ if !self.covers_subdomains => Vec::new(),
            CollectedResult::Memory(OperationOutput::Union(union)) => vec![(&union.all).into()],
            CollectedResult::Added(added) => vec![self.list.into(), added.into()],
            _ => Vec::new(),
        }
    }

    /// Whether a domain of the result blocks the names under it, by an option or by a format.
    pub fn covers_subdomains(&self) -> bool {
        self.covers_subdomains
    }

    fn is_verdict_final(&self) -> bool {
        self.exclusion.is_none() && self.covers_subdomains == self.options.subdomains
    }

    fn inspect_additions(&self, added: &dyn BatchSource) -> Result<Option<PolicyViolation>, Error> {
        // Only networks need the own list, and they are never spilled.
        let own_items = match self.list {
            AnyList::Memory(list) => Cow::Borrowed(&list.set),
            AnyList::Large(_) => Cow::Owned(ItemSet::empty(self.list.schema())),
        };
        let mut inspector = UnionInspector::new(self.covers_subdomains, self.options.widest);
        match added.as_memory() {
            // Networks must come in one call.
            Some(added) => inspector.inspect_additions(&own_items, added.items),
            None => {
                for batch in added.read_batches() {
                    inspector.inspect_additions(&own_items, &batch?.items);
                }
            }
        }
        Ok(inspector.get_policy_violation())
    }
}
