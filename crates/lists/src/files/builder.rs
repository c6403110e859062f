//! Collects what the readers find, and spills it in sorted runs when memory is short.

use super::duplicates::{DuplicateCounter, Origins};
use super::error::FileError;
use super::line_error::LineError;
use super::list::{AnyList, LargeList, List};
use super::options::{DuplicateKeyPolicy, ReadOptions};
use super::record::{Cell, Record};
use super::record_collector::{RecordCollector, RecordField};
use super::rows::{Row, Tables};
use super::statistics::ReadStatistics;
use crate::error::EntryError;
use crate::items::Items;
use crate::large::columns::{Columns, PAYLOAD_WIDTH, resize_payloads};
use crate::large::{ExternalSorter, SpillContext};
use crate::set::ItemSet;
use crate::sum_bounds::SumBounds;

/// How many bytes of items and rows are added between two checks of the memory limit.
const CHECK_BYTES: usize = 4096;

/// Collects the items of all files in reading order.
pub(super) struct Builder<'a> {
    pub options: &'a ReadOptions,
    /// What has been read since the last spill. Only items and values are always up to date.
    pub pending: Columns,
    /// Takes the rows in place of `pending`, if the list is one of records.
    pub records: Option<RecordCollector>,
    pub tables: Tables,
    /// The statistics of the file being read, in which duplicate lines still count as accepted.
    pub current: ReadStatistics,
    /// The statistics of the earlier files.
    pub statistics: Vec<ReadStatistics>,
    /// If set, a table reader stores the text of its first rows here, and stops.
    pub sampled_rows: Option<Vec<String>>,
    pub memory_limit: usize,
    pub spill: &'a SpillContext,
    /// Whether [`keep_keys_as_rows`](Self::keep_keys_as_rows) has made rows for the current file.
    has_key_rows: bool,
    origins: Origins,
    next_check: usize,
    sorter: Option<ExternalSorter>,
    scratch: Vec<u8>,
    row: Vec<u8>,
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a ReadOptions, memory_limit: usize, spill: &'a SpillContext) -> Self {
        let values = options.value_column.as_ref().map(|_| Vec::new());
        Self {
            options,
            pending: Columns { values, ..Columns::new(options.get_key_schema(0).width()) },
            records: None,
            has_key_rows: false,
            tables: Tables::default(),
            current: ReadStatistics::default(),
            statistics: Vec::new(),
            origins: Origins::default(),
            memory_limit,
            sampled_rows: None,
            next_check: 0,
            spill,
            sorter: None,
            scratch: Vec::new(),
            row: Vec::new(),
        }
    }

    /// Counts a bad line, and discards the items from index `first` on that it gave.
    pub fn reject_line(&mut self, line: u64, first: usize, get_cause: impl FnOnce() -> LineError) {
        self.pending.items.truncate(first);
        self.current.reject_line(line, get_cause);
    }

    /// Like [`reject_line`](Self::reject_line), for a cell that was rejected for `cause`.
    pub fn reject_cell(
        &mut self,
        line: u64,
        first: usize,
        cause: EntryError,
        get_error: impl FnOnce() -> LineError,
    ) {
        if !cause.is_bad_value() {
            return self.reject_line(line, first, get_error);
        }
        self.pending.items.truncate(first);
        self.current.reject_value(line, get_error);
    }

    /// Adds a row to `records`: see [`RecordCollector::push_row`].
    pub fn push_record(
        &mut self,
        push_key: impl FnMut(usize, &mut Items) -> Result<(), EntryError>,
        get_value: impl Fn(usize) -> Result<i64, EntryError>,
        label: Result<&str, EntryError>,
    ) -> Result<(), (RecordField, EntryError)> {
        let records = self.records.as_mut().expect("the options ask for records");
        self.current.skipped_cell_count +=
            records.push_row(self.options, push_key, get_value, label)?;
        Ok(())
    }

    /// Starts to collect records, if the options ask for them.
    pub fn enable_records(&mut self) -> Result<(), FileError> {
        let records = self.options.has_records().then(|| RecordCollector::new(self.options));
        self.records = records.transpose().map_err(|cause| FileError::Records { cause })?;
        Ok(())
    }

    /// Counts a line that gave the items from index `first` on.
    #[inline]
    pub fn accept_line(&mut self, first: usize) {
        self.current.accepted_count += 1;
        if self.pending.len() > first + 1 {
            self.origins.mark_line(&mut self.pending, first);
        }
    }

    /// With a value column, adds the value of the line that gave the items from index `first` on.
    #[inline]
    pub fn push_summand(
        &mut self,
        first: usize,
        get_summand: impl FnOnce() -> Result<i64, EntryError>,
    ) -> Result<(), EntryError> {
        if self.pending.values.is_none() {
            return Ok(());
        }
        if self.pending.items.len() > first + 1 {
            return Err(EntryError::SeveralNetworks);
        }
        let summand =
            self.options.fill_missing_value(get_summand(), &mut self.current.skipped_cell_count)?;
        self.pending.values.iter_mut().for_each(|values| values.push(summand));
        Ok(())
    }

    /// Keeps a row of the table being read, which gave the items from index `first` on.
    pub fn keep_row(&mut self, record: &Record, first: usize) {
        let items = self.pending.len() - first;
        Row::encode(record, self.tables.len(), items > 1, &mut self.row);
        if let Some(records) = &mut self.records {
            return records.rows.push(&self.row);
        }
        let rows = resize_payloads(&mut self.pending.payload, first);
        (0..items).for_each(|_| rows.push(&self.row));
    }

    /// Spills if memory is short. Call it between lines.
    #[inline]
    pub fn spill_if_full(&mut self) -> Result<(), FileError> {
        let rows = self.pending.payload.as_ref().map_or(0, |rows| rows.as_bytes().len());
        let records = self.records.as_ref().map_or(0, RecordCollector::count_memory_bytes);
        let bytes = self.pending.items.as_bytes().len() + rows + records;
        if bytes < self.next_check { Ok(()) } else { self.check_memory(bytes) }
    }

    #[cold]
    fn check_memory(&mut self, bytes: usize) -> Result<(), FileError> {
        self.next_check = bytes + CHECK_BYTES;
        // Records cannot be spilled, so they may take more than a list before it spills.
        if self.records.is_some() && bytes / 2 > self.memory_limit {
            return Err(FileError::RecordsExceedMemory);
        }
        self.complete_columns();
        // Once the list is known not to fit, shorter runs leave the allocator less to hold on to.
        let limit = if self.sorter.is_some() { self.memory_limit / 4 } else { self.memory_limit };
        if self.pending.bytes_to_sort() > limit { self.spill_run() } else { Ok(()) }
    }

    /// Gives each item that has no row its own text as one, since a digest would not identify it.
    fn keep_keys_as_rows(&mut self) {
        let schema = self.options.get_key_schema(0);
        let rows = self.pending.payload.get_or_insert_with(|| Items::new(PAYLOAD_WIDTH));
        let mut record = Record::default();
        for item in self.pending.items.iter().skip(rows.len()) {
            record.start(0);
            record.cells.push(Cell::text(&schema.render(item)));
            Row::encode(&record, self.tables.len(), false, &mut self.row);
            rows.push(&self.row);
            self.has_key_rows = true;
        }
    }

    /// Sorts `pending`, after hashing its items if the options say so.
    fn sort_pending(&mut self) -> Result<(), FileError> {
        if let Some(hash) = self.options.hash {
            self.pending.items =
                hash.hash_items(self.options.get_key_schema(0), &self.pending.items);
        }
        Ok(self.pending.sort(&mut self.scratch)?)
    }

    fn complete_columns(&mut self) {
        if self.options.hash.is_some() && self.options.keep_rows {
            self.keep_keys_as_rows();
        }
        self.origins.mark_rest(&mut self.pending);
        self.pending.align();
    }

    fn spill_run(&mut self) -> Result<(), FileError> {
        self.sort_pending()?;
        let new = || ExternalSorter::new(self.options.schema(), self.spill);
        self.sorter
            .get_or_insert_with(new)
            .push_sorted(self.pending.view())
            .map_err(FileError::from_spill_error)?;
        self.pending.clear();
        if self.options.hash.is_some() {
            self.pending.items = Items::new(self.options.get_key_schema(0).width());
        }
        self.next_check = 0;
        Ok(())
    }

    pub fn start_file(&mut self, name: String) {
        self.current.file = name;
        self.origins.start_file(&mut self.pending);
    }

    pub fn end_file(&mut self) {
        self.complete_columns();
        if std::mem::take(&mut self.has_key_rows) {
            self.tables.end_table(self.statistics.len(), &[self.options.kind.to_string()], &[0]);
        }
        self.origins.end_file();
        self.statistics.push(std::mem::take(&mut self.current));
    }

    pub fn finish(mut self) -> Result<AnyList, FileError> {
        if let Some(records) = self.records {
            let table = records.finish(&mut self.statistics);
            check_bad_lines(self.options, &mut self.statistics)?;
            let list = List::new(ItemSet::empty(self.options.schema()));
            let (statistics, tables) = (self.statistics, self.tables);
            return Ok(AnyList::Memory(List {
                records: Some(table?.into()),
                statistics,
                tables,
                ..list
            }));
        }
        match self.sorter {
            Some(_) => self.spill_run()?,
            None => self.sort_pending()?,
        }
        let Self { options, pending, tables, mut statistics, .. } = self;
        let mut counter = DuplicateCounter::new(
            self.origins,
            (options.duplicate_keys == DuplicateKeyPolicy::RequireIdenticalRows).then_some(&tables),
        );
        let check_lines = |counter: DuplicateCounter, statistics: &mut Vec<ReadStatistics>| {
            counter.update_statistics(statistics);
            check_bad_lines(options, statistics)
        };
        if let Some(sorter) = self.sorter {
            drop((pending, self.scratch));
            let set = sorter
                .finish_with(|items| counter.add(items))
                .map_err(FileError::from_spill_error)?;
            check_lines(counter, &mut statistics)?;
            return Ok(AnyList::Large(LargeList { set, statistics, tables }));
        }
        counter.add(pending.view());
        check_lines(counter, &mut statistics)?;
        SumBounds::from_values(pending.values.as_deref().unwrap_or_default()).check_overflow()?;
        let batch = pending.into_batch(options.schema());
        let (set, values, rows) = (batch.items, batch.values, batch.payload);
        Ok(AnyList::Memory(List { set, values, records: None, statistics, tables, rows }))
    }
}

fn check_bad_lines(
    options: &ReadOptions,
    statistics: &mut Vec<ReadStatistics>,
) -> Result<(), FileError> {
    let is_fatal = |file: &ReadStatistics| {
        file.bad_value_count > 0 || file.bad_count > 0 && !options.skip_invalid
    };
    match statistics.iter().any(is_fatal) {
        true => Err(FileError::BadLines { statistics: std::mem::take(statistics) }),
        false => Ok(()),
    }
}
