//! Filters, describes and writes the result of a group's run.

use indicatif::HumanCount;
use veilset::delivery::write_group_result;
use veilset::lists::AnyList;
use veilset::multiparty::GroupOutcome;
use veilset::{BatchSource, Operation, Options};

use super::outputs::GroupOutputs;
use crate::error::{Result, format_count, format_flag};
use crate::input::Input;
use crate::runner::Runner;
use crate::summary;

pub struct GroupResult<'a> {
    pub operation: Operation,
    pub outcome: GroupOutcome,
    pub input: &'a Input,
    pub previous: Option<&'a AnyList>,
    pub options: &'a Options,
    pub with_counts: bool,
}

impl GroupResult<'_> {
    /// Applies `--exclude` and the policy, prints the summary and writes every output.
    pub fn deliver(mut self, runner: &Runner, outputs: GroupOutputs) -> Result<()> {
        let console = &runner.console;
        if let Some(message) = self.outcome.previous_status.format_message(format_flag) {
            console.print_warning(message);
        }
        let GroupOutputs { result, new_only, added: added_output, removed: removed_output } =
            outputs;
        let filter =
            self.input.create_result_filter(self.options, added_output.iter().chain([&result]));
        if filter.filter_group_outcome(&mut self.outcome, self.previous)? && self.previous.is_some()
        {
            console.print_warning(
                "--exclude changed the result, so it will not match the other members' --previous",
            );
        }
        self.print_summary(runner);

        let (Self { operation, outcome, with_counts, .. }, list) = (&self, &self.input.list);
        let violation = outcome.summary.policy_violation.clone();
        // Every file is attempted. The result comes last, as the next run may read it as --previous.
        let changes = [(added_output, &outcome.added), (removed_output, &outcome.removed)];
        let written_changes = changes.map(|(output, items)| {
            output.map_or(Ok(()), |output| {
                runner.write_result(output, violation.clone(), &|output| {
                    output.write_set(items, list)
                })
            })
        });
        let mut written = runner.write_result(result, violation, &|output| match new_only {
            true => output.write_set(&outcome.added, list),
            false => write_group_result(output, outcome, list, *operation, *with_counts),
        });
        for error in written_changes.into_iter().filter_map(Result::err) {
            match written {
                Ok(()) => written = Err(error),
                Err(_) => console.print_warning(error),
            }
        }
        written?;
        summary::warn_of_covered_domains(
            console,
            self.input,
            filter.covers_subdomains().then_some((&outcome.all).into()).as_slice(),
        )
    }

    fn print_summary(&self, runner: &Runner) {
        let GroupOutcome { all, added, removed, summary, .. } = &self.outcome;
        let mut names = summary.report.members.clone().unwrap_or_default();
        names.sort_unstable();
        runner.console.print_info(format_args!("Members: {}", names.join(", ")));
        if let Some(absent @ [_, ..]) = summary.report.absent_members.as_deref() {
            runner.console.print_warning(format_args!(
                "ran without {}, so no item was removed",
                absent.join(", ")
            ));
        }
        let size = format_count(all.item_count(), "item");
        let [added, removed] = [added, removed].map(|set| HumanCount(set.item_count() as u64));
        runner.console.print_info(match (self.operation, self.previous) {
            (Operation::Intersect, _) => format!("All lists share {size}"),
            (_, Some(_)) => format!(
                "The union has {size}; since --previous, {added} added and {removed} removed"
            ),
            (_, None) => format!("The union has {size}; the other members added {added}"),
        });
    }
}
