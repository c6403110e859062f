//! The directory and the files of one run of a server.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use veilset::lists::{Output, OutputFormat, OutputOptions, ResultShape, sync_directory};

use crate::error::{Error, Result};
use crate::output::open_output;
use crate::report::open_report;

pub const UNION_STEM: &str = "union";
const ADDED_STEM: &str = "added";
pub const REPORT_FILE: &str = "report.json";
const REPORT_BYTES: u64 = 16 << 10;

/// What the files of every run have in common.
pub struct RunFileSpec {
    pub options: OutputOptions,
    pub shape: ResultShape,
    pub new_only: bool,
    /// The disk space to reserve for the result. It does not depend on the client's items.
    pub result_bytes: u64,
}

pub struct RunFiles {
    pub directory: PathBuf,
    pub result: Output,
    pub report: Output,
}

impl RunFileSpec {
    pub fn open_result(&self, directory: &Path) -> Result<Output> {
        let stem = if self.new_only { ADDED_STEM } else { UNION_STEM };
        let extension = self.options.format.unwrap_or(OutputFormat::LINES).extension();
        open_output(
            &directory.join(stem).with_extension(extension),
            self.options.clone(),
            self.shape,
        )
    }

    /// Creates a numbered directory in `client_directory`, and reserves space for the run's files.
    pub fn create_files(&self, client_directory: &Path) -> Result<RunFiles> {
        let directory = create_numbered_directory(client_directory)?;
        let open_files = || {
            let mut result = self.open_result(&directory)?;
            let mut report = open_report(&directory.join(REPORT_FILE))?;
            result.reserve_space(self.result_bytes).map_err(Error::Write)?;
            report.reserve_space(REPORT_BYTES).map_err(Error::Write)?;
            // The result's own sync does not cover NAME, --output-dir and its parent.
            for ancestor in std::path::absolute(&directory)?.ancestors().skip(1).take(3) {
                sync_directory(ancestor).ok();
            }
            Ok(RunFiles { directory: directory.clone(), result, report })
        };
        open_files().inspect_err(|_| drop(fs::remove_dir(&directory)))
    }
}

impl RunFiles {
    /// Frees the space and removes the directory of a run that will not happen.
    pub fn discard(self) {
        drop((self.result, self.report));
        fs::remove_dir(self.directory).ok();
    }
}

/// Creates the first of the directories `1`, `2` and so on that `parent` lacks.
fn create_numbered_directory(parent: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut number = 1u64;
    loop {
        let directory = parent.join(number.to_string());
        match fs::create_dir(&directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|()| directory),
        }
    }
}
