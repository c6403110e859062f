//! Turns one party's list and settings into a job of the library, and its result into an output.

use std::io;

use pyo3::prelude::*;
use veilset::lists::{Batch, ItemSet};
use veilset::multiparty::{GroupJob, GroupOutcome, GroupRequest};
use veilset::{
    CollectedResult, Failure, Job, Operation, OperationOutput, Report, ResultCollector, RunSummary,
    Union,
};

use crate::delivery::Delivery;
use crate::destination::Destination;
use crate::error::{Result, format_keyword};
use crate::input::ParsedInput;
use crate::output::RunOutput;
use crate::settings::JobSettings;

/// All that one party brings to a run.
pub struct Party {
    pub settings: JobSettings,
    pub input: Py<ParsedInput>,
    pub previous: Option<Py<ParsedInput>>,
    pub destination: Option<Py<Destination>>,
}

impl Party {
    /// Whether the party needs a [`GroupJob`]. Fails if a keyword does not fit that choice.
    pub fn is_group_job(&self) -> Result<bool> {
        let JobSettings { operation, options, .. } = &self.settings;
        Ok(self.create_request().is_group_job(
            *operation,
            self.input.get().list.schema(),
            options,
        )?)
    }

    fn create_request(&self) -> GroupRequest {
        let JobSettings { is_trie, has_group, with_counts, .. } = self.settings;
        GroupRequest { has_group, is_trie, has_previous: self.previous.is_some(), with_counts }
    }

    pub fn create_job(&self) -> Result<Job<'_>> {
        let JobSettings { operation, options, spill, .. } = &self.settings;
        Ok(Job::with_spill(*operation, &self.input.get().list, options.clone(), spill)?)
    }

    pub fn create_group_job(&self) -> Result<GroupJob<'_>> {
        let JobSettings { operation, options, spill, .. } = &self.settings;
        let options = self.create_request().to_group_options(options, spill);
        let list = &self.input.get().list;
        Ok(match &self.previous {
            Some(previous) => GroupJob::with_previous(list, &previous.get().list, options),
            None => GroupJob::new(*operation, list, options),
        }?)
    }

    /// Calls `run` with a sink, and delivers the result.
    pub fn collect_output(
        &self,
        run: impl FnOnce(&mut ResultCollector) -> std::result::Result<RunSummary, Failure>,
    ) -> Result<RunOutput> {
        let mut collector = ResultCollector::new(&self.settings.spill);
        let mut summary = run(&mut collector).map_err(|failure| self.complete_failure(failure))?;
        self.complete_report(&mut summary.report);
        let create_failure =
            |error: io::Error, report: &Report| Failure::new(error.into(), report.clone());
        let mut result =
            collector.finish().map_err(|error| create_failure(error, &summary.report))?;
        let delivery = self.start_delivery()?.deliver_result(&mut result, &mut summary);
        let output =
            self.load_result(result).map_err(|error| create_failure(error, &summary.report))?;
        Ok(RunOutput { output, summary, removed: None, counts: None, delivery })
    }

    /// Delivers the result of a [`GroupJob`], and loads it.
    pub fn collect_group_output(
        &self,
        outcome: std::result::Result<GroupOutcome, Failure>,
    ) -> Result<RunOutput> {
        let mut outcome = outcome.map_err(|failure| self.complete_failure(failure))?;
        self.complete_report(&mut outcome.summary.report);
        let previous = self.previous.as_ref().map(|previous| &previous.get().list);
        let mut delivery = self.start_delivery()?.deliver_group_outcome(&mut outcome, previous);
        let GroupOutcome { all, added, removed, previous_status, summary, .. } = outcome;
        let load_sets =
            || io::Result::Ok((all.load()?, added.load()?.items, removed.load()?.items));
        let (Batch { items: all, values: counts, .. }, added, removed) =
            load_sets().map_err(|error| Failure::new(error.into(), summary.report.clone()))?;
        let output = match self.settings.operation {
            Operation::Intersect => OperationOutput::Intersection(all),
            _ => {
                OperationOutput::Union(Union { left_out: ItemSet::empty(all.schema()), all, added })
            }
        };
        let absent_names = summary.report.absent_members.as_ref().filter(|names| !names.is_empty());
        let absence = absent_names
            .map(|names| format!("ran without {}, so no item was removed", names.join(", ")));
        delivery
            .warnings
            .splice(..0, previous_status.format_message(format_keyword).into_iter().chain(absence));
        Ok(RunOutput { output, summary, removed: previous.map(|_| removed), counts, delivery })
    }

    fn load_result(&self, result: CollectedResult) -> io::Result<OperationOutput> {
        let input = self.input.get();
        // Only a union needs this party's items, which may be spilled.
        match result {
            CollectedResult::Added(_) => result.load(&*input.load_items()?),
            _ => result.load(&ItemSet::empty(input.list.schema())),
        }
    }

    fn complete_report(&self, report: &mut Report) {
        report.set_start_time(self.settings.start_time);
        self.input.get().record_sources(report);
    }

    fn complete_failure(&self, mut failure: Failure) -> Failure {
        self.complete_report(&mut failure.report);
        failure
    }

    fn start_delivery(&self) -> Result<Delivery<'_>> {
        let output =
            self.destination.as_ref().map(|destination| destination.get().take()).transpose()?;
        Ok(Delivery::new(&self.settings, self.input.get(), output))
    }
}
