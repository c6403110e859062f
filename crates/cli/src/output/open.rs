//! Opens the outputs of a run, so that a wrong path or format is found before connecting.

use std::path::Path;

use veilset::Options;
use veilset::lists::{Output, OutputFormat, OutputOptions, ResultShape};

use crate::args::{OutputArgs, RunArgs};
use crate::error::{Error, Result, UsageError};
use crate::signal;

/// An encoder may buffer one such part of `--memory`.
const BUFFER_PARTS: u64 = 8;
const MAX_BUFFER_BYTES: u64 = 128 << 20;

pub fn create_output_options(format: Option<OutputFormat>, options: &Options) -> OutputOptions {
    let buffer_bytes = (options.get_memory_limit() / BUFFER_PARTS).min(MAX_BUFFER_BYTES) as usize;
    OutputOptions { format, subdomains: options.subdomains, buffer_bytes, ..Default::default() }
}

/// The options of a run's outputs, which are hashed only for a report.
pub fn create_run_output_options(args: &RunArgs, options: &Options) -> OutputOptions {
    let defaults = create_output_options(args.output.output_format, options);
    OutputOptions { computes_sha256: args.report.is_some(), ..defaults }
}

/// Opens `path` for a result of this shape.
pub fn open_output(path: &Path, options: OutputOptions, shape: ResultShape) -> Result<Output> {
    // Opening creates and removes a temporary file.
    let _guard = signal::defer_exit();
    let output = Output::open_with(path, options).map_err(Error::OpenOutput)?;
    output.check_shape(shape).map_err(Error::OpenOutput)?;
    Ok(output)
}

/// Opens `--output` if there is a result, and checks that neither it nor `report` replaces the
/// other or one of `read_files`. Those are the files that the command reads, each with its use.
pub fn open_outputs(
    args: &OutputArgs,
    result: Option<(OutputOptions, ResultShape)>,
    report: Option<&Output>,
    read_files: &[(&'static str, &Path)],
) -> Result<Option<Output>> {
    let conflict = |file: &str, first_use, second_use| {
        Err(UsageError::ConflictingUses { file: file.to_owned(), first_use, second_use }.into())
    };
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let output = result.map(|(options, shape)| open_output(path, options, shape)).transpose()?;
    for (flag, output) in [("--output", output.as_ref()), ("--report", report)] {
        let Some(output) = output else { continue };
        if let Some((read_use, _)) = read_files.iter().find(|(_, path)| output.replaces_file(path))
        {
            return conflict(output.name(), read_use, flag);
        }
    }
    if let (Some(output), Some(report)) = (&output, report)
        && (output.conflicts_with(report)
            || path == Path::new("-") && output.name() == report.name())
    {
        return conflict(report.name(), "--output", "--report");
    }
    Ok(output)
}
