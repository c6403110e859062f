//! The destination and format of one result, and recovery if writing it fails.

use std::io;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::destination::{Committed, Destination, RECOVERED_SUFFIX, is_stdout_closed};
use super::encoder::{FormatLimit, ResultShape, WriteStatistics, Writer};
use super::error::WriteError;
use super::formats::OutputFormat;
use super::temporary::{Access, DEFAULT_NAME};
use super::terminal::escape_for_terminal;
use crate::files::filter::Column;
use crate::files::options::ReadOptions;
use crate::files::sha256::{HashingWriter, PendingDigest};
use crate::schema::Schema;

/// Formats that are read or widely known, so that plain lines under these names would mislead.
const UNSUPPORTED_EXTENSIONS: [&str; 17] = [
    "xls", "xlsb", "xlsm", "ods", "zip", "xz", "bz2", "zst", "zstd", "br", "7z", "tar", "tgz",
    "arrow", "feather", "avro", "orc",
];

/// How an [`Output`] is written.
#[derive(Clone, Debug)]
pub struct OutputOptions {
    /// The format. By default the file's extension selects it, or else it is lines.
    pub format: Option<OutputFormat>,
    /// Whether each domain also stands for the names under it.
    pub subdomains: bool,
    /// The memory in bytes that a format may use for buffers, such as a Parquet row group.
    pub buffer_bytes: usize,
    /// Where the result is saved if it cannot be written to its destination; by default the
    /// temporary directory. Use `None` for contents that can be computed again without a peer.
    pub recovery_directory: Option<PathBuf>,
    /// Computes [`WriteStatistics::sha256`].
    pub computes_sha256: bool,
}

impl Default for OutputOptions {
    fn default() -> Self {
        let recovery_directory = Some(std::env::temp_dir());
        Self {
            format: None,
            subdomains: false,
            buffer_bytes: 32 << 20,
            recovery_directory,
            computes_sha256: false,
        }
    }
}

/// The destination of one result. Open it before the run, so that a wrong path is found in time.
///
/// A file appears, or is replaced, only once all of it is on the disk.
#[derive(Debug)]
pub struct Output {
    name: String,
    destination: Destination,
    format: OutputFormat,
    is_gzip: bool,
    pub(super) options: OutputOptions,
}

impl Output {
    /// Standard output, as lines and without recovery.
    pub fn stdout() -> Self {
        Self {
            name: "standard output".into(),
            destination: Destination::Stdout,
            format: OutputFormat::LINES,
            is_gzip: false,
            options: OutputOptions { recovery_directory: None, ..OutputOptions::default() },
        }
    }

    /// [`open_with`](Self::open_with) the default options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, WriteError> {
        Self::open_with(path, OutputOptions::default())
    }

    /// Checks that `path` can be written; `-` is standard output. A final `.gz` compresses.
    pub fn open_with(path: impl AsRef<Path>, options: OutputOptions) -> Result<Self, WriteError> {
        let path = path.as_ref();
        let is_gzip = has_extension(path, "gz");
        let inner_path = remove_gzip_extension(path);
        let mut output = Self { is_gzip, ..Self::stdout() };
        if path != Path::new("-") {
            output.name = escape_for_terminal(&path.to_string_lossy()).into_owned();
            output.destination =
                Destination::open(path).map_err(|error| output.wrap_error(error))?;
        }
        let format = match options.format.or_else(|| OutputFormat::from_path(&inner_path)) {
            Some(format) => format,
            None if is_unsupported(&inner_path) => {
                return Err(WriteError::UnsupportedExtension { file: output.name });
            }
            None => OutputFormat::LINES,
        };
        let is_irreplaceable = options.recovery_directory.is_some();
        match output.destination {
            _ if format.is_binary() && is_gzip => Err(WriteError::AlreadyCompressed { format }),
            _ if format.is_binary() && output.destination.is_terminal() => {
                Err(WriteError::BinaryToTerminal { format })
            }
            _ if options.subdomains && !format.can_cover_subdomains() => {
                Err(WriteError::UnsupportedSubdomains { format })
            }
            Destination::Stdout if is_irreplaceable && is_stdout_closed() => {
                Err(WriteError::StdoutClosed)
            }
            _ => Ok(Self { format, options, ..output }),
        }
    }

    /// The path or "standard output", for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The format in which items and rows are written.
    pub fn format(&self) -> OutputFormat {
        self.format
    }

    /// Whether this is a regular file, so that writing never blocks on a reader.
    pub fn is_file(&self) -> bool {
        matches!(self.destination, Destination::File { .. } | Destination::NewFile { .. })
    }

    /// Whether writing replaces the existing file at `path`, after following symbolic links.
    pub fn replaces_file(&self, path: &Path) -> bool {
        self.is_file() && path.canonicalize().is_ok_and(|path| self.has_path(path))
    }

    /// Whether writing one of the two outputs would destroy what was written to the other.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.is_file() || other.is_file())
            && other.destination.resolve_path().is_some_and(|path| self.has_path(path))
    }

    fn has_path(&self, canonical_path: PathBuf) -> bool {
        self.destination.resolve_path() == Some(canonical_path)
    }

    /// Checks that the format can hold a result of this shape. Call it before the run.
    pub fn check_shape(&self, shape: ResultShape) -> Result<(), WriteError> {
        let format = self.format;
        format.can_hold(shape).then_some(()).ok_or(WriteError::UnsupportedShape { format, shape })
    }

    /// Allocates disk space for a file now, so that a full disk is found before the run.
    pub fn reserve_space(&mut self, byte_count: u64) -> Result<(), WriteError> {
        self.destination.reserve_space(byte_count).map_err(|error| self.wrap_error(error))
    }

    /// An output that leaves this destination unchanged, and creates a file next to it whose name
    /// has the extension `suffix` added. For a stream, that file is in the working directory.
    /// [`WriteStatistics::created_path`] gives its path.
    pub fn divert(self, suffix: &str) -> Self {
        let destination = self.destination.divert(&self.get_default_name(self.format), suffix);
        Self { name: format!("the {suffix} copy of {}", self.name), destination, ..self }
    }

    /// An output to a new private file in the recovery directory, if there is one.
    pub fn create_recovery_output(&self) -> Option<Self> {
        self.create_recovery_output_as(self.format)
    }

    fn create_recovery_output_as(&self, format: OutputFormat) -> Option<Self> {
        let name = format!("{}.{RECOVERED_SUFFIX}", self.get_default_name(format)).into();
        let directory = self.options.recovery_directory.clone()?;
        Some(Self {
            name: format!("a file in {}", directory.display()),
            destination: Destination::NewFile { directory, name, access: Access::Private },
            options: OutputOptions { recovery_directory: None, ..self.options.clone() },
            format,
            is_gzip: self.is_gzip,
        })
    }

    fn get_default_name(&self, format: OutputFormat) -> String {
        format!("{DEFAULT_NAME}.{}{}", format.extension(), if self.is_gzip { ".gz" } else { "" })
    }

    /// Writes `bytes` unchanged, whatever the format.
    pub fn write_bytes(self, bytes: &[u8]) -> Result<WriteStatistics, WriteError> {
        self.write_with(|writer| writer.write_all(bytes).map(|()| 0))
    }

    /// Writes what `write_contents` produces, whatever the format. It returns the number of rows,
    /// and is called a second time if the result has to be saved in the recovery directory.
    pub fn write_with(
        self,
        write_contents: impl Fn(&mut dyn io::Write) -> io::Result<u64>,
    ) -> Result<WriteStatistics, WriteError> {
        self.write(&|writer, _| {
            Ok(WriteStatistics { row_count: write_contents(writer)?, ..Default::default() })
        })
    }

    pub(super) fn write(self, encode: &Encode) -> Result<WriteStatistics, WriteError> {
        let file = self.name.clone();
        let [recovery, csv_recovery] =
            [self.format, OutputFormat::CSV].map(|format| self.create_recovery_output_as(format));
        let (error, saved_path) = match self.write_once(encode) {
            Ok((statistics, Committed::InPlace)) => return Ok(statistics),
            Ok((statistics, Committed::Created(path))) => {
                return Ok(WriteStatistics { created_path: Some(path), ..statistics });
            }
            Ok((_, Committed::NotRenamed { saved_path, error })) => (error, Some(saved_path)),
            Err(error) => {
                let exceeds_format = error.get_ref().is_some_and(|cause| cause.is::<FormatLimit>());
                let recovery = if exceeds_format { csv_recovery } else { recovery };
                (error, recovery.and_then(|output| output.write(encode).ok()?.created_path))
            }
        };
        Err(WriteError::Io { file, error, saved_path })
    }

    fn write_once(self, encode: &Encode) -> io::Result<(WriteStatistics, Committed)> {
        let (chunks, digest) =
            self.options.computes_sha256.then(PendingDigest::from_chunks).unzip();
        let (statistics, committed) = self.destination.write(|writer| {
            let writer = &mut HashingWriter { writer, chunks };
            if !self.is_gzip {
                return encode(writer, self.format);
            }
            let mut compressor = GzEncoder::new(writer, Compression::fast());
            let statistics = encode(&mut compressor, self.format)?;
            compressor.finish().map(|_| statistics)
        })?;
        Ok((
            WriteStatistics { sha256: digest.and_then(PendingDigest::wait), ..statistics },
            committed,
        ))
    }

    fn wrap_error(&self, error: io::Error) -> WriteError {
        WriteError::Io { file: self.name.clone(), error, saved_path: None }
    }
}

/// Writes a whole result in the given format.
type Encode<'a> = dyn Fn(&mut Writer, OutputFormat) -> io::Result<WriteStatistics> + 'a;

impl ReadOptions {
    /// The options that read back the items which an [`Output`] at `path` wrote. `format` is that
    /// of its [`OutputOptions`], and `has_counts` says whether it wrote a column of counts.
    pub fn for_output(
        path: &Path,
        format: Option<OutputFormat>,
        schema: Schema,
        has_counts: bool,
    ) -> Self {
        let format = format.or_else(|| OutputFormat::from_path(&remove_gzip_extension(path)));
        let format = format.unwrap_or(OutputFormat::LINES);
        let has_tabs = format == OutputFormat::LINES && (has_counts || schema.columns > 1);
        let mut options = Self::new(schema.kind);
        options.format = if has_tabs { "tsv" } else { format.name() }.parse().ok();
        if has_tabs || format != OutputFormat::LINES && format.is_table() {
            options.columns = (1..=schema.columns).map(Column::Number).collect();
            options.header = Some(!has_tabs);
        }
        options
    }
}

fn remove_gzip_extension(path: &Path) -> PathBuf {
    if has_extension(path, "gz") { path.with_extension("") } else { path.to_owned() }
}

fn has_extension(path: &Path, expected: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(expected))
}

/// A format that this build lacks, such as Parquet, counts too.
fn is_unsupported(path: &Path) -> bool {
    let mut extensions = UNSUPPORTED_EXTENSIONS.iter().chain(&["parquet", "pq"]);
    extensions.any(|extension| has_extension(path, extension))
}
