//! The file that `--report` names.

use std::path::Path;

use serde_json::{Value, json};
use veilset::Report;
use veilset::lists::{Output, OutputFormat, OutputOptions};

use crate::error::{Error, Result};
use crate::measurement::Measurements;
use crate::signal;

/// A larger file is not a report.
const MAX_REPORT_BYTES: u64 = 1 << 20;
/// What a run that is under way, or was ended abruptly, can say about its disclosures.
pub const UNKNOWN_DISCLOSURE: &str = "unknown, up to all that a complete run discloses";

pub fn open_report(path: &Path) -> Result<Output> {
    // A report is JSON whatever its extension, and is not worth a recovery file.
    let format = Some(OutputFormat::LINES);
    let options = OutputOptions { format, recovery_directory: None, ..OutputOptions::default() };
    let _guard = signal::defer_exit();
    Output::open_with(path, options).map_err(Error::OpenOutput)
}

/// Writes `report`. If the run `is_unaccounted`, `released` and `disclosed` say that they are unknown.
pub fn write_report(
    output: Output,
    report: &Report,
    is_unaccounted: bool,
    measurements: Option<&Measurements>,
) -> Result<()> {
    let mut object = json!(report);
    if is_unaccounted {
        (object["released"], object["disclosed"]) = (Value::Null, json!([UNKNOWN_DISCLOSURE]));
    }
    if let Some(measurements) = measurements {
        object["measured"] = json!(measurements);
    }
    let _guard = output.is_file().then(signal::defer_exit);
    output.write_bytes(format!("{object:#}\n").as_bytes()).map(drop).map_err(Error::Write)
}

/// If `path` holds an earlier run's report, replaces it so that it cannot pass for this run's.
/// Without `error`, the new report says that the run has not finished, which survives SIGKILL.
pub fn replace_stale_report(path: &Path, operation: &str, error: Option<&str>) {
    let is_small_file =
        path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_REPORT_BYTES);
    let read_object = || serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok();
    let is_report =
        |object: Value| object["operation"].is_string() && object["disclosed"].is_array();
    if is_small_file
        && read_object().is_some_and(is_report)
        && let Ok(output) = open_report(path)
        && output.is_file()
    {
        let mut report = Report::new(operation);
        report.error = Some(error.unwrap_or("the run has not finished").to_owned());
        write_report(output, &report, error.is_none(), None).ok();
    }
}
