//! The file of the `output` keyword.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use veilset::delivery::get_result_shape;
use veilset::lists::{Output, OutputOptions, WriteError, WriteStatistics};

use crate::error::{Error, InputError, LocalError, format_keyword};
use crate::input::ParsedInput;
use crate::keywords::Keywords;
use crate::settings::{JobSettings, extract_output_format};

/// An output that is opened before the run, so that a wrong path or format is found in time.
#[pyclass(frozen, module = "veilset._native")]
pub struct Destination(Mutex<Option<Output>>);

#[pymethods]
impl Destination {
    /// The output must not replace any of `read_paths`. If `is_recoverable`, a result that cannot
    /// be written is saved in the temporary directory.
    #[new]
    fn new(
        settings: &JobSettings,
        input: &ParsedInput,
        keywords: Keywords,
        read_paths: Vec<PathBuf>,
        is_recoverable: bool,
    ) -> PyResult<Self> {
        let defaults = OutputOptions::default();
        let options = OutputOptions {
            format: extract_output_format(&keywords)?,
            subdomains: settings.options.subdomains,
            recovery_directory: defaults.recovery_directory.clone().filter(|_| is_recoverable),
            computes_sha256: true,
            ..defaults
        };
        let shape = get_result_shape(settings.operation, input.list.schema(), settings.with_counts);
        let output = Output::open_with(keywords.get_or_default::<PathBuf>("output")?, options)
            .and_then(|output| output.check_shape(shape).map(|()| output))
            .map_err(|error| InputError::new_err(error.format_message(format_keyword)))?;
        if read_paths.iter().any(|path| output.replaces_file(path)) {
            let name = output.name();
            return Err(InputError::new_err(format!(
                "output would replace {name}, which this call reads"
            )));
        }
        Ok(Self(Some(output).into()))
    }

    /// Writes the items of `input`, with their rows if it has kept any. Returns the warnings.
    fn write_input(
        &self,
        py: Python,
        input: &ParsedInput,
        subdomains: bool,
    ) -> PyResult<Vec<String>> {
        let output = self.take()?;
        if !subdomains && output.format().always_covers_subdomains() {
            py.detach(|| veilset::reject_public_suffixes(&input.list)).map_err(Error::from)?;
        }
        let statistics = py.detach(|| output.write_rows(&input.list, &input.list));
        Ok(list_write_warnings(&statistics.map_err(convert_write_error)?))
    }
}

impl Destination {
    pub fn take(&self) -> PyResult<Output> {
        let output = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        output.ok_or_else(|| LocalError::new_err("the output was already written"))
    }
}

pub fn convert_write_error(error: WriteError) -> PyErr {
    LocalError::new_err(error.format_message(format_keyword))
}

pub fn list_write_warnings(statistics: &WriteStatistics) -> Vec<String> {
    let changes = [
        (statistics.escaped_count, "cells got a leading ' so that no spreadsheet runs them"),
        (statistics.commented_count, "items are comments, since the format cannot represent them"),
    ];
    let changes = changes.into_iter().filter(|&(count, _)| count > 0);
    changes.map(|(count, change)| format!("in the output, {count} {change}")).collect()
}
