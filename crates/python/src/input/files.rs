//! Reads a list from files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use veilset::lists::{self, FileError, OutputFormat, ReadOptions, Schema};

use super::ParsedInput;
use crate::array::ItemType;
use crate::error::{Result, format_keyword};
use crate::settings::JobSettings;

pub fn read_files(
    paths: &[PathBuf],
    options: &ReadOptions,
    settings: &JobSettings,
) -> std::result::Result<ParsedInput, FileError> {
    let list =
        lists::read_list_with_limit(paths, options, settings.read_memory_limit, &settings.spill)?;
    let skipped_cause = list.statistics().iter().find_map(|file| match file.bad_lines.first() {
        Some(line) => Some(line.format_message(format_keyword)),
        None => (file.empty_key_count > 0).then(|| format!("a key in {} is empty", file.file)),
    });
    let item_types = vec![ItemType::Text; list.schema().columns];
    Ok(ParsedInput::new(list, item_types, skipped_cause))
}

/// Reads the output of an earlier run. A file that does not exist is an empty list.
pub fn read_previous(
    path: &Path,
    format: Option<OutputFormat>,
    schema: Schema,
    settings: &JobSettings,
) -> Result<ParsedInput> {
    let options = ReadOptions::for_output(path, format, schema, settings.with_counts);
    let options = ReadOptions { subdomains: settings.options.subdomains, ..options };
    Ok(match read_files(&[path.to_owned()], &options, settings) {
        Err(FileError::Read { error, .. }) if error.kind() == ErrorKind::NotFound => {
            read_files(&[], &options, settings)
        }
        result => result,
    }?)
}
