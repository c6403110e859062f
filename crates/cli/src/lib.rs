//! The `veilset` command as a library, so that the Python package can ship it too.
#![forbid(unsafe_code)]

mod args;
mod commands;
mod console;
mod error;
mod input;
mod measurement;
mod output;
mod report;
mod runner;
mod signal;
mod summary;

use std::ffi::OsString;

use veilset::ErrorClass;

/// Runs the command with `args`, the first being its name, and returns the exit status.
///
/// This is a whole program: it prints, handles SIGINT, SIGTERM and SIGHUP, and may end the process
/// on one of them. A host that has its own handlers for them should remove those first.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    match args::parse_arguments(&args) {
        Ok(arguments) => commands::run_command(arguments, &args)
            .map_or_else(|error| console::print_error(&error), |()| 0),
        Err(usage) if !usage.use_stderr() => {
            usage.print().map_or(ErrorClass::Local.exit_status(), |()| 0)
        }
        Err(usage) => {
            usage.print().ok();
            if let Some((operation, path)) = args::find_report_path(&args) {
                report::replace_stale_report(&path, operation.name(), Some("invalid command line"));
            }
            ErrorClass::Input.exit_status()
        }
    }
}
