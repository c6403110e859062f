//! `veilset union` and `intersect` for a member of a group, and for two parties under `trie`.

mod outputs;
mod previous;
mod result;

use std::sync::Arc;

use veilset::multiparty::{GroupJob, GroupRequest};
use veilset::{Operation, Options};

pub use self::outputs::GroupOutputs;
pub use self::result::GroupResult;
use super::party;
use crate::args::RunArgs;
use crate::error::{Result, UsageError};
use crate::runner::Runner;

/// Whether `args` ask for a [`GroupJob`]. Fails if they have a flag that does not fit that job, or
/// that fits only that job and do not ask for it.
pub fn is_group_job(operation: Operation, args: &RunArgs, options: &Options) -> Result<bool> {
    let request = create_request(args);
    if !request.is_group_job(operation, args.input.get_schema(), options)? {
        return Ok(false);
    }
    let reason = match args.new_only {
        true if request.has_previous => "with --previous, use --added",
        true if request.with_counts => "--with-counts writes the whole union",
        _ => return Ok(true),
    };
    Err(UsageError::InapplicableFlag { flag: "--new-only", reason }.into())
}

fn create_request(args: &RunArgs) -> GroupRequest {
    GroupRequest {
        has_group: args.group.group.is_some(),
        is_trie: args.settings.tuning.protocol.is_trie(),
        has_previous: args.group.previous.is_some(),
        with_counts: args.group.with_counts,
    }
}

pub fn run_member(
    operation: Operation,
    args: &RunArgs,
    options: &Options,
    outputs: GroupOutputs,
    runner: &Arc<Runner>,
) -> Result<()> {
    let endpoint = party::open_endpoint(args, &runner.console)?;
    let input = party::read_input(operation, args, options, runner)?;
    let previous = args.group.previous.as_deref();
    let previous = previous
        .map(|path| previous::read_previous(path, args, options, &input, &runner.console))
        .transpose()?;
    let group_options = create_request(args).to_group_options(options, &input.spill);
    runner.console.show_activity("Preparing");
    let job = match &previous {
        Some(previous) => GroupJob::with_previous(&input.list, previous, group_options),
        None => GroupJob::new(operation, &input.list, group_options),
    }?;

    let session = party::start_session(endpoint, job.hides_size(), args, &input, runner)?;
    let outcome = session.run_group_job(&job);
    runner.record_outcome(outcome.as_ref().map(|outcome| &outcome.summary))?;
    let outcome = outcome.map_err(|failure| failure.error)?;
    let result = GroupResult {
        operation,
        outcome,
        input: &input,
        previous: previous.as_ref(),
        options,
        with_counts: args.group.with_counts,
    };
    result.deliver(runner, outputs)
}
