//! `veilset union`, `intersect`, `count`, `sum`, `shares` and `id`: one party, from files to files.

use std::sync::Arc;

use veilset::delivery::get_result_shape;
use veilset::lists::Output;
use veilset::{Job, Operation, Options, Recipient, ResultCollector};

use super::group::{self, GroupOutputs};
use super::party;
use crate::args::RunArgs;
use crate::console::Console;
use crate::error::{Result, UsageError};
use crate::output;
use crate::report::{open_report, replace_stale_report};
use crate::runner::Runner;

/// The files that a run writes, apart from its report.
enum Outputs {
    Pair(Option<Output>),
    Group(Box<GroupOutputs>),
}

pub fn run_operation(operation: Operation, args: &RunArgs) -> Result<()> {
    let options = args.settings.to_options(args.result.unwrap_or(Recipient::Both));
    let replace_report = |error: Option<&str>| {
        args.report.iter().for_each(|path| replace_stale_report(path, operation.name(), error));
    };
    replace_report(None);
    let (outputs, report_output) = open_outputs(operation, args, &options)
        .inspect_err(|error| replace_report(Some(&error.to_string())))?;
    let runner =
        Runner::new(Console::new(args.quiet), operation.name(), report_output, args.measure);
    runner.supervise(|| match outputs {
        Outputs::Pair(output) => run_party(operation, args, options, output, &runner),
        Outputs::Group(outputs) => group::run_member(operation, args, &options, *outputs, &runner),
    })
}

/// Opens the outputs for the result, if this party gets one, and for the report.
fn open_outputs(
    operation: Operation,
    args: &RunArgs,
    options: &Options,
) -> Result<(Outputs, Option<Output>)> {
    let is_group_job = group::is_group_job(operation, args, options)?;
    let gets_result = options.result != Recipient::Peer;
    let result_flags = [
        ("--new-only", args.new_only),
        ("--output", args.output.output.is_some()),
        ("--output-format", args.output.output_format.is_some()),
    ];
    if let Some((flag, _)) =
        result_flags.into_iter().find(|&(_, is_given)| is_given && !gets_result)
    {
        let reason = "with --result peer this side gets nothing";
        return Err(UsageError::InapplicableFlag { flag, reason }.into());
    }
    let credential_files = Vec::from_iter(args.list_credential_files());
    args.input.reject_credential_files(&credential_files)?;
    let read_files = Vec::from_iter(credential_files.into_iter().chain(args.input.list_files()));
    let result = gets_result.then(|| {
        let shape = get_result_shape(operation, args.input.get_schema(), args.group.with_counts);
        (output::create_run_output_options(args, options), shape)
    });
    let report = args.report.as_deref().map(open_report).transpose()?;
    let outputs = match output::open_outputs(&args.output, result, report.as_ref(), &read_files)? {
        Some(output) if is_group_job => {
            Outputs::Group(GroupOutputs::open(args, options, output, report.as_ref())?.into())
        }
        output => Outputs::Pair(output),
    };
    Ok((outputs, report))
}

fn run_party(
    operation: Operation,
    args: &RunArgs,
    options: Options,
    output: Option<Output>,
    runner: &Arc<Runner>,
) -> Result<()> {
    let endpoint = party::open_endpoint(args, &runner.console)?;
    let input = party::read_input(operation, args, &options, runner)?;
    runner.console.show_activity("Preparing");
    let hides_size = options.pad_to.is_some();
    let job = Job::with_spill(operation, &input.list, options, &input.spill)?;
    let session = party::start_session(endpoint, hides_size, args, &input, runner)?;
    let mut collector = ResultCollector::new(&input.spill);
    let outcome = session.run_job(&job, &mut collector);
    runner.record_outcome(outcome.as_ref())?;
    let violation = outcome.ok().and_then(|run| run.policy_violation);
    runner.deliver_result(
        collector.finish()?,
        violation,
        (&input, job.spec()),
        output,
        args.new_only,
    )
}
