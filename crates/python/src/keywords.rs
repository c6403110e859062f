//! Typed access to a call's keyword arguments.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::InputError;

/// A dictionary of keyword arguments, in which a missing keyword equals `None`.
#[derive(FromPyObject)]
pub struct Keywords<'py>(Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    /// Extracts the keyword `name`. An error names it.
    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let Some(value) = self.0.get_item(name)?.filter(|value| !value.is_none()) else {
            return Ok(None);
        };
        value.extract::<T>().map(Some).map_err(|error| {
            let (py, error): (_, PyErr) = (value.py(), error.into());
            if error.is_instance_of::<PyOverflowError>(py) {
                InputError::new_err(format!("{name}={value} is out of range"))
            } else {
                PyTypeError::new_err(format!("{name} has the wrong type: {}", error.value(py)))
            }
        })
    }

    /// Extracts a keyword whose default is its type's.
    pub fn get_or_default<T: FromPyObjectOwned<'py> + Default>(&self, name: &str) -> PyResult<T> {
        self.get(name).map(Option::unwrap_or_default)
    }

    /// Extracts the string `name`, and parses it.
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        self.get::<String>(name)?.map(|text| parse_keyword(name, &text)).transpose()
    }

    /// Like [`parse`](Self::parse), for a keyword that has no default.
    pub fn parse_required<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<T> {
        self.parse(name)?.ok_or_else(|| PyTypeError::new_err(format!("{name} is required")))
    }

    /// Extracts a number of seconds, which may be infinite.
    pub fn get_duration(&self, name: &str) -> PyResult<Option<Duration>> {
        let to_duration = |seconds| match seconds {
            f64::INFINITY => Ok(Duration::MAX),
            _ => Duration::try_from_secs_f64(seconds).map_err(|_| {
                InputError::new_err(format!("{name}={seconds} is not a number of seconds"))
            }),
        };
        self.get(name)?.map(to_duration).transpose()
    }

    /// Extracts the list of strings `name`, and parses each.
    pub fn parse_list<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Vec<T>> {
        let texts: Vec<String> = self.get_or_default(name)?;
        texts.iter().map(|text| parse_keyword(name, text)).collect()
    }
}

/// Parses the value of the keyword `name`. The error omits `text`, which may hold a password.
pub fn parse_keyword<T: FromStr<Err: Display>>(name: &str, text: &str) -> PyResult<T> {
    text.parse().map_err(|error| InputError::new_err(format!("{name}: {error}")))
}
