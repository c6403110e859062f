//! Converts the libraries' errors to the package's exceptions.

use std::io;

use pyo3::prelude::*;
use veilset::delivery::FilterError;
use veilset::lists::{ExclusionError, FileError};
use veilset::{ErrorClass, Failure, Report};

pyo3::import_exception!(veilset._errors, LocalError);
pyo3::import_exception!(veilset._errors, InputError);
pyo3::import_exception!(veilset._errors, NetworkError);
pyo3::import_exception!(veilset._errors, ConnectionLostError);
pyo3::import_exception!(veilset._errors, PeerError);
pyo3::import_exception!(veilset._errors, PolicyError);

pub type Result<T> = std::result::Result<T, Error>;

/// Why a call ends early.
pub enum Error {
    /// A run failed, and has a report.
    Run(Failure),
    /// A step before a run, or one step of a run on Ray, failed.
    Step(veilset::Error),
    Python(PyErr),
}

/// The [`veilset::OptionFormatter`] that writes Python keywords.
pub fn format_keyword(name: &str, value: Option<&str>) -> String {
    match (name, value) {
        ("no_header", None) => "header=False".into(),
        (
            "header" | "ipv4_only" | "post_quantum" | "skip_invalid" | "subdomains" | "with_counts",
            None,
        ) => {
            format!("{name}=True")
        }
        (_, None) => name.into(),
        (_, Some(number)) if number.parse::<u64>().is_ok() => format!("{name}={number}"),
        (_, Some(text)) => format!("{name}={text:?}"),
    }
}

pub fn serialize_report(report: &Report) -> String {
    serde_json::to_string(report).expect("a report is plain data")
}

/// Sets the `report` attribute of `exception`.
pub fn attach_report(py: Python, exception: &PyErr, report: &Report) -> PyResult<()> {
    let report = py.import("json")?.call_method1("loads", (serialize_report(report),))?;
    exception.value(py).setattr("report", report)
}

fn create_exception(error: &veilset::Error) -> PyErr {
    let message = error.format_message(format_keyword);
    match error.class() {
        ErrorClass::Input => InputError::new_err(message),
        ErrorClass::Network => NetworkError::new_err(message),
        ErrorClass::Peer => PeerError::new_err(message),
        ErrorClass::Policy => PolicyError::new_err(message),
        // A cancellation comes with its own exception.
        ErrorClass::Local | ErrorClass::Cancelled => LocalError::new_err(message),
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Python(exception) => exception,
            Error::Step(error) if error.is_connection_loss() => {
                ConnectionLostError::new_err(error.format_message(format_keyword))
            }
            Error::Step(error) => create_exception(&error),
            Error::Run(Failure { error, mut report }) => {
                let exception = create_exception(&error);
                report.error = Some(error.format_message(format_keyword));
                Python::attach(|py| attach_report(py, &exception, &report))
                    .err()
                    .unwrap_or(exception)
            }
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Run(failure)
    }
}

impl From<veilset::Error> for Error {
    fn from(error: veilset::Error) -> Self {
        Self::Step(error)
    }
}

impl From<veilset::channel::Error> for Error {
    fn from(error: veilset::channel::Error) -> Self {
        Self::Step(error.into())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Step(error.into())
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Spill { error } => error.into(),
            _ => InputError::new_err(error.format_message(format_keyword)).into(),
        }
    }
}

impl From<ExclusionError> for Error {
    fn from(error: ExclusionError) -> Self {
        match error {
            ExclusionError::Spill { error } => error.into(),
            _ => InputError::new_err(error.format_message(format_keyword)).into(),
        }
    }
}

impl From<FilterError> for Error {
    fn from(error: FilterError) -> Self {
        match error {
            FilterError::Exclusion(error) => error.into(),
            FilterError::Library(error) => error.into(),
        }
    }
}

impl From<PyErr> for Error {
    fn from(exception: PyErr) -> Self {
        Self::Python(exception)
    }
}
