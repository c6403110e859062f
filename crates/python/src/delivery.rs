//! Applies the allowlist and the policy to a result, and writes it.

use std::path::PathBuf;

use veilset::delivery::{HELD_SUFFIX, ResultFilter, write_group_result, write_result};
use veilset::lists::{AnyList, Kind, Output, SortedItems, WriteError, WriteStatistics};
use veilset::multiparty::GroupOutcome;
use veilset::{CollectedResult, OutputReport, RunSummary};

use crate::destination::{convert_write_error, list_write_warnings};
use crate::error::{Error, Result};
use crate::input::ParsedInput;
use crate::settings::JobSettings;

/// What happened to a result after its run.
#[derive(Default)]
pub struct DeliveryStatus {
    /// The warnings other than the summary's.
    pub warnings: Vec<String>,
    /// Where the result was saved because of the summary's policy violation.
    pub held_path: Option<PathBuf>,
    /// An error after the result was complete. The exception then carries the result.
    pub late_error: Option<Error>,
}

/// The delivery of one party's result.
pub struct Delivery<'a> {
    settings: &'a JobSettings,
    input: &'a ParsedInput,
    filter: ResultFilter<'a>,
    output: Option<Output>,
    status: DeliveryStatus,
}

impl<'a> Delivery<'a> {
    pub fn new(settings: &'a JobSettings, input: &'a ParsedInput, output: Option<Output>) -> Self {
        let JobSettings { options, spill, .. } = settings;
        let filter = ResultFilter::new(&input.list, input.get_exclusion(), options, spill, &output);
        Self { settings, input, filter, output, status: DeliveryStatus::default() }
    }

    pub fn deliver_result(
        mut self,
        result: &mut CollectedResult,
        summary: &mut RunSummary,
    ) -> DeliveryStatus {
        let (list, spill) = (&self.input.list, &self.settings.spill);
        let mut deliver = || {
            self.filter.filter_result(result, &mut summary.policy_violation)?;
            self.warn_of_covered_domains(&self.filter.list_covering_sets(result))?;
            let written = self
                .write_output(summary, |output| write_result(output, result, list, spill, false));
            summary.report.outputs.extend(written?);
            Ok(())
        };
        let late_error = deliver().err();
        DeliveryStatus { late_error, ..self.status }
    }

    pub fn deliver_group_outcome(
        mut self,
        outcome: &mut GroupOutcome,
        previous: Option<&AnyList>,
    ) -> DeliveryStatus {
        let (list, &JobSettings { operation, with_counts, .. }) = (&self.input.list, self.settings);
        let mut deliver = || {
            if self.filter.filter_group_outcome(outcome, previous)? && previous.is_some() {
                let warning =
                    "exclude changed the result, so it will not match the other members' previous";
                self.status.warnings.push(warning.into());
            }
            let covering = self.filter.covers_subdomains().then_some((&outcome.all).into());
            self.warn_of_covered_domains(covering.as_slice())?;
            let written = self.write_output(&outcome.summary, |output| {
                write_group_result(output, outcome, list, operation, with_counts)
            });
            outcome.summary.report.outputs.extend(written?);
            Ok(())
        };
        let late_error = deliver().err();
        DeliveryStatus { late_error, ..self.status }
    }

    fn warn_of_covered_domains(&mut self, sets: &[SortedItems]) -> Result<()> {
        let Some(exclusion) = self.input.get_exclusion() else { return Ok(()) };
        for &items in sets {
            let covered = exclusion.find_covered_domains(items)?;
            if !covered.is_empty() {
                let (count, example) = (covered.len(), Kind::Domain.render(covered.get(0)));
                self.status.warnings.push(format!(
                    "the result still covers {count} of the excluded names through a parent domain, such as {example}"
                ));
            }
        }
        Ok(())
    }

    /// Calls `write` if there is an output, or with a file beside it if `summary` has a violation.
    fn write_output(
        &mut self,
        summary: &RunSummary,
        write: impl FnOnce(Output) -> std::result::Result<WriteStatistics, WriteError>,
    ) -> Result<Option<OutputReport>> {
        let Some(output) = self.output.take() else { return Ok(None) };
        let (output_name, is_held) = (output.name().to_owned(), summary.policy_violation.is_some());
        let output = if is_held { output.divert(HELD_SUFFIX) } else { output };
        let statistics = write(output).map_err(convert_write_error)?;
        let report = OutputReport::new(&output_name, &statistics);
        self.status.warnings.extend(list_write_warnings(&statistics));
        self.status.held_path = statistics.created_path.filter(|_| is_held);
        Ok(Some(report))
    }
}
