//! Finds, from the sorted items, which lines were repeats and which rows conflict.

use std::collections::{BTreeMap, HashSet};

use super::line_error::LineError;
use super::rows::{Row, Tables};
use super::statistics::ReadStatistics;
use crate::large::columns::{Columns, View, resize_numbers};

/// Labels items with their origin: `2 * file`, or `2 * n + 1` for the `n`th line of several items.
///
/// So the usual list, one file with an item a line, needs no column of origins.
#[derive(Default)]
pub(super) struct Origins {
    /// How many lines of several items there have been.
    lines: usize,
    /// How many there were at the end of each earlier file.
    ends: Vec<usize>,
}

impl Origins {
    /// Labels the items from `first` on as those of one line.
    pub fn mark_line(&mut self, items: &mut Columns, first: usize) {
        self.mark_until(items, first);
        resize_numbers(&mut items.origins, first)
            .resize(items.items.len(), 2 * self.lines as u64 + 1);
        self.lines += 1;
    }

    /// Labels the items that have no label as single ones of this file.
    pub fn mark_rest(&self, items: &mut Columns) {
        self.mark_until(items, items.len());
    }

    fn mark_until(&self, items: &mut Columns, end: usize) {
        if let Some(origins) = &mut items.origins {
            origins.resize(end, 2 * self.ends.len() as u64);
        }
    }

    pub fn start_file(&self, items: &mut Columns) {
        if !self.ends.is_empty() {
            resize_numbers(&mut items.origins, items.items.len());
        }
    }

    pub fn end_file(&mut self) {
        self.ends.push(self.lines);
    }
}

#[derive(Default)]
struct FileCounts {
    /// Lines that brought a new item.
    new_count: u64,
    conflict_count: u64,
    /// The first conflicting lines, each with the file and line of the row that it contradicts.
    listed: BTreeMap<u64, (usize, u64)>,
}

pub(super) struct DuplicateCounter<'a> {
    origins: Origins,
    /// With one row for each item, the tables whose rows are compared.
    tables: Option<&'a Tables>,
    files: Vec<FileCounts>,
    /// For each line of several items, whether one was new.
    has_new_item: Vec<bool>,
    /// The file and line of the rows of several items that were found to conflict.
    conflicting: HashSet<(usize, u64)>,
}

impl<'a> DuplicateCounter<'a> {
    pub fn new(origins: Origins, tables: Option<&'a Tables>) -> Self {
        let files = origins.ends.iter().map(|_| FileCounts::default()).collect();
        let has_new_item = vec![false; origins.lines];
        Self { origins, tables, files, has_new_item, conflicting: HashSet::new() }
    }

    /// Takes some of the distinct items.
    pub fn add(&mut self, items: View) {
        match (items.origins, self.files.first_mut()) {
            (None, Some(file)) => file.new_count += items.items.len() as u64,
            _ => {
                items.origins.into_iter().flatten().for_each(|&origin| self.count_new_item(origin))
            }
        }
        if let (Some(tables), Some(payload)) = (self.tables, items.payload) {
            payload.iter().for_each(|rows| self.compare_rows(tables, rows));
        }
    }

    fn count_new_item(&mut self, origin: u64) {
        let number = (origin / 2) as usize;
        if origin.is_multiple_of(2) {
            self.files[number].new_count += 1;
        } else if !std::mem::replace(&mut self.has_new_item[number], true) {
            self.files[self.origins.ends.partition_point(|&end| end <= number)].new_count += 1;
        }
    }

    fn compare_rows(&mut self, tables: &Tables, rows: &[u8]) {
        let mut rows = Row::decode_all(rows);
        let Some(first) = rows.next() else { return };
        let texts = |row| tables.cells(row).map(|cell| cell.text);
        for row in rows.filter(|&row| !texts(row).eq(texts(first))) {
            let ((file, line), earlier) = (tables.get_origin(row), tables.get_origin(first));
            let counts = &mut self.files[file];
            counts.conflict_count +=
                u64::from(!row.is_shared || self.conflicting.insert((file, line)));
            let listed = counts.listed.entry(line).or_insert(earlier);
            *listed = earlier.min(*listed);
            if counts.listed.len() > ReadStatistics::MAX_LISTED_LINES {
                counts.listed.pop_last();
            }
        }
    }

    /// Reclassifies the accepted lines that were duplicates or conflicts.
    pub fn update_statistics(self, statistics: &mut [ReadStatistics]) {
        for (file, counts) in self.files.into_iter().enumerate() {
            let unlisted = counts.conflict_count - counts.listed.len() as u64;
            for (line, (first_file, first_line)) in counts.listed {
                let name = statistics[first_file].file.clone();
                statistics[file]
                    .reject_line(line, || LineError::DuplicateKey { file: name, line: first_line });
            }
            let file_statistics = &mut statistics[file];
            file_statistics.bad_count += unlisted;
            // A range can repeat one network and still bring others.
            let valid_count = file_statistics.accepted_count - counts.conflict_count;
            file_statistics.accepted_count = counts.new_count.min(valid_count);
            file_statistics.duplicate_count = valid_count - file_statistics.accepted_count;
        }
    }
}
