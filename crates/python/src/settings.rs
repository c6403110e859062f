//! Converts a job's keyword arguments to the libraries' options.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::SystemTime;

use bytesize::ByteSize;
use pyo3::prelude::*;
use veilset::channel::CancellationToken;
use veilset::lists::{DuplicateKeyPolicy, Kind, OutputFormat, ReadOptions, SpillContext};
use veilset::multiparty::PROTOCOL_NAME;
use veilset::{Operation, Options, Recipient, Security};

use crate::error::{InputError, Result};
use crate::keywords::{Keywords, parse_keyword};
use crate::policy::apply_policies;

/// What one party requests. The deadline counts from when this is created.
#[pyclass(frozen, module = "veilset._native")]
#[derive(Clone)]
pub struct JobSettings {
    pub operation: Operation,
    pub kind: Kind,
    pub options: Options,
    /// The options that apply to the entries of files and of columns alike.
    pub entry_options: ReadOptions,
    pub start_time: SystemTime,
    pub spill: SpillContext,
    /// A list is spilled if reading it takes more bytes than this.
    pub read_memory_limit: usize,
    pub token: CancellationToken,
    pub has_group: bool,
    /// Whether `protocol` names `trie`, which is no [`veilset::Protocol`].
    pub is_trie: bool,
    pub with_counts: bool,
    keep_rows: bool,
}

#[pymethods]
impl JobSettings {
    #[new]
    fn new(keywords: Keywords) -> Result<Self> {
        let (options, token) = (extract_options(&keywords)?, CancellationToken::new());
        if let Some(deadline) = keywords.get_duration("deadline")? {
            token.set_deadline(deadline)?;
        }
        let spill_directory: Option<PathBuf> = keywords.get("spill_dir")?;
        let spill = options.create_spill_context(spill_directory.clone());
        // Most runs spill nothing, and must not need the default directory.
        if spill_directory.is_some() {
            spill
                .check_directory()
                .map_err(|error| InputError::new_err(format!("spill_dir: {error}")))?;
        }
        Ok(Self {
            operation: keywords.parse_required("operation")?,
            kind: keywords.parse_required("kind")?,
            entry_options: extract_entry_options(&keywords)?,
            start_time: SystemTime::now(),
            spill,
            read_memory_limit: options.get_read_memory_limit(),
            options,
            token,
            has_group: keywords.get::<Bound<PyAny>>("group")?.is_some(),
            is_trie: keywords.get::<String>("protocol")?.is_some_and(|name| name == PROTOCOL_NAME),
            with_counts: keywords.get_or_default("with_counts")?,
            keep_rows: keywords.get_or_default("keep_rows")?,
        })
    }

    #[getter(operation)]
    fn get_operation_name(&self) -> &str {
        self.operation.name()
    }

    #[getter(kind)]
    fn get_kind_name(&self) -> &str {
        self.kind.name()
    }

    /// Whether this party's result refers to its rows.
    #[getter]
    pub fn needs_rows(&self) -> bool {
        self.operation.selects_rows() && self.options.result != Recipient::Peer
    }

    /// Raises `NetworkError` if the deadline has passed.
    fn check_deadline(&self) -> Result<()> {
        Ok(self.token.check()?)
    }
}

impl JobSettings {
    pub fn extract_read_options(&self, keywords: &Keywords) -> PyResult<ReadOptions> {
        let mut value_columns = keywords.parse_list("value_column")?.into_iter();
        Ok(ReadOptions {
            columns: keywords.parse_list("column")?,
            value_column: value_columns.next(),
            extra_value_columns: value_columns.collect(),
            group_by: keywords.parse("group_by")?,
            computes_sha256: true,
            filters: keywords.parse_list("where")?,
            header: keywords.get("header")?,
            format: keywords.parse("format")?,
            sheet: keywords.get::<Bound<PyAny>>("sheet")?.map(|sheet| sheet.to_string()),
            encoding: keywords.parse("encoding")?,
            skip_invalid: keywords.get_or_default("skip_invalid")?,
            keep_rows: self.keep_rows || self.needs_rows(),
            duplicate_keys: match self.operation {
                Operation::Id => DuplicateKeyPolicy::RequireIdenticalRows,
                _ => DuplicateKeyPolicy::Merge,
            },
            ..self.entry_options.clone()
        })
    }
}

pub fn extract_entry_options(keywords: &Keywords) -> PyResult<ReadOptions> {
    Ok(ReadOptions {
        any_kinds: keywords.parse_list("any_kinds")?,
        region: keywords.parse("region")?,
        hash: keywords.parse("hash")?,
        decimals: keywords.get_or_default("decimals")?,
        subdomains: keywords.get_or_default("subdomains")?,
        ..ReadOptions::new(keywords.parse_required("kind")?)
    })
}

pub fn extract_options(keywords: &Keywords) -> PyResult<Options> {
    let defaults = apply_policies(keywords, Options::new(extract_recipient(keywords)?))?;
    let protocol =
        keywords.get::<String>("protocol")?.filter(|name| name != "auto" && name != PROTOCOL_NAME);
    let to_thread_count =
        |count| NonZeroUsize::new(count).ok_or(InputError::new_err("threads must be at least 1"));
    Ok(Options {
        protocol: protocol.map(|name| parse_keyword("protocol", &name)).transpose()?,
        bandwidth: keywords.parse("bandwidth")?.unwrap_or(defaults.bandwidth),
        round_trip: keywords.get_duration("round_trip")?,
        security: extract_security(keywords)?,
        post_quantum: keywords.get_or_default("post_quantum")?,
        pad_to: keywords.get("pad_to")?,
        mean_item_bytes: keywords.get("mean_item_bytes")?,
        subdomains: keywords.get_or_default("subdomains")?,
        max_labels: keywords.get("max_labels")?,
        ipv4_only: keywords.get_or_default("ipv4_only")?,
        widest: keywords.get("widest")?,
        threads: keywords.get("threads")?.map(to_thread_count).transpose()?,
        memory: keywords.get("memory")?.map(parse_memory).transpose()?,
        ..defaults
    })
}

fn extract_recipient(keywords: &Keywords) -> PyResult<Recipient> {
    let name: String = keywords.get_or_default("result")?;
    name.parse().map_err(|_| {
        let names =
            Vec::from_iter(Recipient::ALL.iter().map(|recipient| recipient.name())).join(", ");
        InputError::new_err(format!("result={name:?} is invalid: choose one of {names}"))
    })
}

fn extract_security(keywords: &Keywords) -> PyResult<Security> {
    let Some(name) = keywords.get::<String>("security")? else { return Ok(Security::default()) };
    name.parse().map_err(|_| {
        let names = Vec::from_iter(Security::ALL.iter().map(|model| model.name())).join(", ");
        InputError::new_err(format!("security={name:?} is invalid: choose one of {names}"))
    })
}

fn parse_memory(size: Bound<PyAny>) -> PyResult<u64> {
    let bytes = size.str()?.to_str()?.parse::<ByteSize>().map(|size| size.as_u64());
    bytes.map_err(|_| InputError::new_err("memory must be a byte count, or a size like \"2GiB\""))
}

pub fn extract_output_format(keywords: &Keywords) -> PyResult<Option<OutputFormat>> {
    let find_format = |name: String| {
        OutputFormat::from_name(&name).ok_or_else(|| {
            let names = Vec::from_iter(OutputFormat::all().map(OutputFormat::name)).join(", ");
            InputError::new_err(format!("output_format={name:?} is not one of {names}"))
        })
    };
    keywords.get("output_format")?.map(find_format).transpose()
}
