//! A job without its items, as Ray passes it to each task.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use veilset::channel::Meter;
use veilset::lists::{Batch, Exclusion, ItemSet, Kind, ReadOptions, Schema};
use veilset::shard::{ListSummary, ShardSession};
use veilset::{Job, JobSpec, Operation, Options, Report};

use crate::error::{LocalError, Result, serialize_report};
use crate::keywords::{Keywords, parse_keyword};
use crate::settings::{extract_entry_options, extract_options};

/// The package's `ShardedJob`.
pub struct ShardedJob {
    operation: Operation,
    pub schema: Schema,
    pub entry_options: ReadOptions,
    options: Options,
    summary: ListSummary,
    /// The kind of the excluded items, and their encoding.
    exclusion: Option<(String, PyBackedBytes)>,
    /// Empty until the handshake.
    ticket: PyBackedBytes,
}

impl<'py> FromPyObject<'_, 'py> for ShardedJob {
    type Error = PyErr;

    fn extract(job: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let keywords: Keywords = job.getattr("keywords")?.extract()?;
        let (kind, columns) = (keywords.parse_required("kind")?, job.getattr("key_names")?.len()?);
        let entry_options = extract_entry_options(&keywords)?;
        let schema =
            entry_options.hash.map_or(Schema { kind, columns }, |hash| hash.to_kind().into());
        // A list without parts must still say whether it has values.
        let values = keywords.get::<Bound<PyAny>>("value_column")?.map(|_| Vec::new());
        let mut summary =
            ListSummary::from_source(&Batch { values, ..ItemSet::empty(schema).into() })?;
        for part in job.getattr("part_summaries")?.extract::<Vec<String>>()? {
            summary = summary.merge(serde_json::from_str(&part).map_err(convert_json_error)?);
        }
        Ok(Self {
            operation: keywords.parse_required("operation")?,
            schema,
            entry_options,
            exclusion: job.getattr("exclusion")?.extract()?,
            options: extract_options(&keywords)?,
            summary,
            ticket: job.getattr("ticket")?.extract()?,
        })
    }
}

impl ShardedJob {
    /// The schema of the items in `stage`. The second stage of `id` runs on identifiers.
    pub fn get_stage_schema(&self, stage: usize) -> Schema {
        if stage == 0 { self.schema } else { Kind::Md5.into() }
    }

    pub fn decode_exclusion(&self) -> Result<Option<Exclusion>> {
        let Some((kind, bytes)) = &self.exclusion else { return Ok(None) };
        let schema = Schema { kind: parse_keyword("exclude", kind)?, ..self.schema };
        Ok(Some(Exclusion::new(Batch::from_bytes(schema, bytes)?.items, false)))
    }

    pub fn create_spec(&self) -> Result<JobSpec> {
        Ok(Job::validate_summary(self.operation, self.schema, self.summary, self.options.clone())?)
    }

    /// Runs `step` in the negotiated session, without the GIL and on the job's threads.
    pub fn run_step<T: Send>(
        &self,
        py: Python,
        step: impl FnOnce(&ShardSession) -> Result<T> + Send,
    ) -> Result<T> {
        py.detach(|| {
            let spec = self.create_spec()?;
            let session = ShardSession::from_ticket(&spec, &self.ticket)?;
            spec.run_in_thread_pool(|| step(&session))?
        })
    }
}

/// Runs every check that needs no peer.
#[pyfunction]
pub fn validate_spec(job: ShardedJob) -> Result<()> {
    job.create_spec().map(drop)
}

/// The report of the negotiated run, without any traffic.
#[pyfunction]
pub fn create_report(py: Python, job: ShardedJob, released: bool) -> Result<String> {
    job.run_step(py, |session| {
        Ok(serialize_report(&session.create_report(&Meter::default(), released)))
    })
}

/// Adds the traffic of `other_reports` to `report`, and sets its duration to `seconds`.
#[pyfunction]
pub fn merge_reports(report: &str, other_reports: Vec<String>, seconds: f64) -> PyResult<String> {
    let parse = |text| serde_json::from_str::<Report>(text).map_err(convert_json_error);
    let mut report = parse(report)?;
    for other in &other_reports {
        report.add_connection(&parse(other)?);
    }
    report.seconds = Some(seconds);
    Ok(serialize_report(&report))
}

fn convert_json_error(error: serde_json::Error) -> PyErr {
    LocalError::new_err(format!("a worker runs another version of Veilset: {error}"))
}
