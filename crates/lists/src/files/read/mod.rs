//! Reads files into a [`List`].

mod container;
mod formats;
mod indicator;
mod input;
mod json;
mod leftovers;
mod limits;
mod line_entry;
mod network_extent;
mod registry;
mod rules;
mod suggest;
mod table;
mod text;

pub use self::limits::{MAX_COLUMNS, MAX_LINE_BYTES};
pub use self::suggest::suggest_kind;
use super::builder::Builder;
use super::error::FileError;
use super::list::{AnyList, List};
use super::options::{InputFormat, ReadOptions, Source};
use crate::large::SpillContext;

/// Reads `sources` into one list, and counts each of their lines.
///
/// ```no_run
/// use veilset_lists::{Kind, ReadOptions, read_list};
///
/// let list = read_list(["ours.txt", "more.csv.gz"], &ReadOptions::new(Kind::Ip))?;
/// println!("{} addresses", list.set.len());
/// # Ok::<(), veilset_lists::FileError>(())
/// ```
pub fn read_list<S: Into<Source>>(
    sources: impl IntoIterator<Item = S>,
    options: &ReadOptions,
) -> Result<List, FileError> {
    match read_list_with_limit(sources, options, usize::MAX, &SpillContext::in_memory())? {
        AnyList::Memory(list) => Ok(list),
        AnyList::Large(_) => unreachable!("no list exceeds a memory limit of usize::MAX"),
    }
}

/// Like [`read_list`], but a list that takes more than `memory_limit` bytes to sort goes to `spill`.
///
/// The decoders of Parquet, Excel and compressed files may take up to twice as much again.
pub fn read_list_with_limit<S: Into<Source>>(
    sources: impl IntoIterator<Item = S>,
    options: &ReadOptions,
    memory_limit: usize,
    spill: &SpillContext,
) -> Result<AnyList, FileError> {
    let sources = Vec::from_iter(sources.into_iter().map(Into::into));
    let mut builder = Builder::new(options, memory_limit, spill);
    builder.enable_records()?;
    for source in &sources {
        match source {
            Source::Path(path) if path.is_dir() => {
                let files = container::list_dataset(path);
                for file in files.map_err(|error| error.with_file(source.to_string()))? {
                    let origin = Origin::Dataset { partitions: &file.partitions };
                    read_file(&Source::Path(file.path), origin, &mut builder)?;
                }
            }
            _ => read_file(source, Origin::Argument { is_only: sources.len() == 1 }, &mut builder)?,
        }
    }
    builder.finish()
}

/// How a file came to be read.
enum Origin<'a> {
    Argument { is_only: bool },
    Dataset { partitions: &'a [(String, String)] },
}

fn read_file(source: &Source, origin: Origin, builder: &mut Builder) -> Result<(), FileError> {
    let options = builder.options;
    builder.start_file(source.to_string());
    let sha256 = container::open_source(
        source,
        options,
        builder.memory_limit,
        &mut |mut input, extension| {
            let (format, is_explicit) = match origin {
                Origin::Argument { is_only } => {
                    registry::select_format(&input.sample, extension, options, is_only)
                }
                Origin::Dataset { partitions } => {
                    input.partitions = partitions.to_vec();
                    let options = ReadOptions {
                        format: "parquet".parse::<InputFormat>().ok(),
                        ..options.clone()
                    };
                    registry::select_format(&input.sample, extension, &options, true)
                }
            };
            (builder.current.format, input.is_format_explicit) = (format.name, is_explicit);
            format.reader.read(input, builder)
        },
    )
    .map_err(|error| error.with_file(source.to_string()))?;
    builder.current.sha256 = sha256;
    builder.end_file();
    Ok(())
}
