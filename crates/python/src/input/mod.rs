//! A list, parsed from columns or from files.

mod columns;
mod files;

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use veilset::lists::{self, AnyList, ItemSet, Items, ReadOptions, SpillContext};
use veilset::{BatchSource, Report};

pub use self::columns::TableColumns;
use crate::array::ItemType;
use crate::error::Result;
use crate::exclusion::Exclusion;
use crate::items::ResultItems;
use crate::keywords::Keywords;
use crate::settings::{JobSettings, extract_output_format};
use crate::worker::run_abandonable;

/// A parsed list.
#[pyclass(frozen, module = "veilset._native")]
pub struct ParsedInput {
    pub list: AnyList,
    /// The type in which the items of each key column are returned.
    pub item_types: Vec<ItemType>,
    /// How many rows were left out.
    #[pyo3(get)]
    pub skipped_count: u64,
    /// Why one of those rows was left out.
    #[pyo3(get)]
    pub skipped_cause: Option<String>,
    /// The source of a list from columns, if the result refers to its rows.
    table: Option<(Arc<TableColumns>, ReadOptions)>,
    /// The allowlist that was subtracted from `list`.
    exclusion: Option<Py<Exclusion>>,
}

#[pymethods]
impl ParsedInput {
    #[staticmethod]
    fn from_files(
        py: Python,
        settings: &JobSettings,
        paths: Vec<PathBuf>,
        keywords: Keywords,
        exclusion: Option<Py<Exclusion>>,
    ) -> Result<Self> {
        let (options, settings) = (settings.extract_read_options(&keywords)?, settings.clone());
        run_abandonable(py, settings.token.clone(), move || {
            files::read_files(&paths, &options, &settings)?
                .apply_exclusion(exclusion, &settings.spill)
        })
    }

    #[staticmethod]
    fn from_columns(
        py: Python,
        settings: &JobSettings,
        table: TableColumns,
        exclusion: Option<Py<Exclusion>>,
    ) -> Result<Self> {
        let (table, settings) = (Arc::new(table), settings.clone());
        run_abandonable(py, settings.token.clone(), move || {
            let options = settings.entry_options.clone();
            let input =
                table.parse(options.clone(), settings.read_memory_limit, &settings.spill)?;
            let table = settings.needs_rows().then_some((table, options));
            Self { table, ..input }.apply_exclusion(exclusion, &settings.spill)
        })
    }

    /// Reads the file that an earlier run on a list like this one wrote.
    fn read_previous(
        &self,
        py: Python,
        settings: &JobSettings,
        path: PathBuf,
        keywords: Keywords,
    ) -> Result<Self> {
        let format = extract_output_format(&keywords)?;
        py.detach(|| files::read_previous(&path, format, self.list.schema(), settings))
    }

    /// An allowlist of this list's items, or of the keys of its records.
    fn to_exclusion(&self, settings: &JobSettings) -> Result<Exclusion> {
        let items = match self.list.as_records() {
            Some(records) => records.keys().clone(),
            None => self.load_items()?.into_owned(),
        };
        Ok(Exclusion(lists::Exclusion::new(items, settings.options.subdomains), Vec::new()))
    }

    fn load_result_items(&self, py: Python) -> Result<ResultItems> {
        let items = py.detach(|| self.load_items().map(Cow::into_owned))?;
        Ok(ResultItems { items: items.into(), item_types: self.item_types.clone() })
    }

    /// Whether several rows have the same key.
    #[getter]
    fn has_duplicates(&self) -> bool {
        self.list.statistics().iter().any(|statistics| statistics.duplicate_count > 0)
    }

    /// The column names of the files, if they have a header.
    #[getter]
    fn header(&self) -> Option<&[String]> {
        self.list.header()
    }
}

impl ParsedInput {
    fn new(list: AnyList, item_types: Vec<ItemType>, skipped_cause: Option<String>) -> Self {
        let counts = list.statistics().iter().map(|file| file.bad_count + file.empty_key_count);
        Self {
            skipped_count: counts.sum(),
            list,
            item_types,
            skipped_cause,
            table: None,
            exclusion: None,
        }
    }

    fn apply_exclusion(
        self,
        exclusion: Option<Py<Exclusion>>,
        spill: &SpillContext,
    ) -> Result<Self> {
        let Some(exclusion) = exclusion else { return Ok(self) };
        let list = exclusion.get().0.filter_list(self.list, spill)?;
        Ok(Self { list, exclusion: Some(exclusion), ..self })
    }

    pub fn get_exclusion(&self) -> Option<&lists::Exclusion> {
        self.exclusion.as_ref().map(|exclusion| &exclusion.get().0)
    }

    /// Records the files, or the rows in memory, that this list and its allowlist came from.
    pub fn record_sources(&self, report: &mut Report) {
        let exclusions = self.exclusion.iter().flat_map(|exclusion| &exclusion.get().1);
        report.inputs = self.list.statistics().iter().map(Into::into).collect();
        report.exclusions = exclusions.map(Into::into).collect();
    }

    /// All items, in memory.
    pub fn load_items(&self) -> io::Result<Cow<'_, ItemSet>> {
        let set = match &self.list {
            AnyList::Memory(list) => return Ok(Cow::Borrowed(&list.set)),
            AnyList::Large(list) => &list.set,
        };
        let mut items = Items::new(set.schema().width());
        for batch in set.key_batches() {
            items.append(&batch?.items);
        }
        Ok(Cow::Owned(ItemSet::new(set.schema(), items)))
    }

    /// For a list from columns, the same list with its row indices. Most callers never read the
    /// rows, so they are not recorded before the run.
    pub fn parse_with_rows(&self) -> Result<Option<AnyList>> {
        let Some((table, options)) = &self.table else { return Ok(None) };
        let spill = SpillContext::in_memory();
        let input =
            table.parse(ReadOptions { keep_rows: true, ..options.clone() }, usize::MAX, &spill)?;
        Ok(Some(match self.get_exclusion() {
            Some(exclusion) => exclusion.filter_list(input.list, &spill)?,
            None => input.list,
        }))
    }
}
