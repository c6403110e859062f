//! The allowlist of the `exclude` keyword.

use std::path::PathBuf;

use pyo3::prelude::*;
use veilset::InputReport;
use veilset::lists::{self, Batch};

use crate::error::Result;
use crate::keywords::Keywords;
use crate::settings::JobSettings;

/// Items that are removed from the input before a run, and from the result after it.
#[pyclass(frozen, module = "veilset._native")]
pub struct Exclusion(pub lists::Exclusion, pub Vec<lists::ReadStatistics>);

#[pymethods]
impl Exclusion {
    #[staticmethod]
    fn from_files(
        py: Python,
        settings: &JobSettings,
        paths: Vec<PathBuf>,
        keywords: Keywords,
    ) -> Result<Self> {
        let options = settings.extract_read_options(&keywords)?;
        let (exclusion, statistics) =
            py.detach(|| lists::Exclusion::read_files(&paths, &options))?;
        Ok(Self(exclusion, statistics))
    }

    /// The kind of the items and their encoding, for the workers of Ray.
    fn encode_items(&self) -> (&'static str, Vec<u8>) {
        (self.0.items().kind().name(), Batch::from(self.0.items().clone()).to_bytes())
    }

    /// The `exclusions` of a report, as JSON.
    fn serialize_sources(&self) -> String {
        let sources = Vec::from_iter(self.1.iter().map(InputReport::from));
        serde_json::to_string(&sources).expect("a report is plain data")
    }
}
