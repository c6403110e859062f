//! Unwraps compression and archives, and lists the files of a directory.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::input::{Input, SeekableInput};
use super::limits::{
    MAX_COMPRESSION_RATIO, MAX_CONTAINER_DEPTH, MAX_WINDOW_BYTES, check_expansion, check_limit,
};
use crate::files::content_error::{ContentError, Limit};
use crate::files::error::ReadError;
use crate::files::options::{ReadOptions, Source};
use crate::files::sha256::{Hasher, HashingReader, PendingDigest};
use crate::message::quote_excerpt;

const COMPRESSION_EXTENSIONS: [&str; 6] = ["gz", "gzip", "xz", "bz2", "zst", "zstd"];
/// The window that xz uses by default, and some slack.
const MIN_WINDOW_BYTES: usize = 16 << 20;

/// Receives the innermost file, with the lower-case extension of its name.
pub type Consumer<'a> = dyn FnMut(Input, &str) -> Result<(), ReadError> + 'a;

/// Opens `source`, and passes the one file inside its containers to `consume`. Returns the
/// source's SHA-256, if the options ask for it.
pub fn open_source(
    source: &Source,
    options: &ReadOptions,
    memory_limit: usize,
    consume: &mut Consumer,
) -> Result<Option<[u8; 32]>, ReadError> {
    let (reader, seekable, name): (Box<dyn Read>, _, &Path) = match source {
        Source::Path(path) => {
            let file = File::open(path)?;
            let seekable = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
            (Box::new(file), seekable.map(SeekableInput::File), path)
        }
        Source::Memory { name, bytes } => (Box::new(bytes.as_slice()), None, Path::new(name)),
        Source::Stdin => (Box::new(io::stdin().lock()), None, Path::new("")),
    };
    let unwrapper = Unwrapper { options, memory_limit, source_bytes: Cell::new(0) };
    // `/dev/stdin` and its like can share their position with every other handle.
    let is_reopenable = seekable.is_some() && !name.starts_with("/dev/fd") && name != "/dev/stdin";
    let file_digest =
        (options.computes_sha256 && is_reopenable).then(|| PendingDigest::from_file(name));
    let hasher = (options.computes_sha256 && !is_reopenable).then(Hasher::new);
    let seekable = seekable.filter(|_| hasher.is_none());
    let mut hashing_reader = HashingReader { reader, hasher, is_at_end: false };
    let reader =
        Box::new(CountingReader { reader: &mut hashing_reader, count: &unwrapper.source_bytes });
    unwrapper.unwrap_layer(Input::new(reader, seekable, options)?, name, 0, consume)?;
    Ok(hashing_reader.finish()?.or(file_digest.transpose()?.and_then(PendingDigest::wait)))
}

struct Unwrapper<'a> {
    options: &'a ReadOptions,
    memory_limit: usize,
    /// How much of the source has been read, which bounds the size of every inner layer.
    source_bytes: Cell<u64>,
}

impl Unwrapper<'_> {
    fn unwrap_layer(
        &self,
        input: Input,
        name: &Path,
        depth: usize,
        consume: &mut Consumer,
    ) -> Result<(), ReadError> {
        check_limit(Limit::ContainerDepth, depth, MAX_CONTAINER_DEPTH)?;
        let window_bytes =
            self.memory_limit.saturating_mul(2).clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES);
        let decoder: Box<dyn Read> = match input.sample.bytes[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(input.into_stream())),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                let (stream, limit_kib) =
                    (io::BufReader::new(input.into_stream()), window_bytes >> 10);
                Box::new(lzma_rust2::XzReader::new_mem_limit(stream, true, limit_kib as u32))
            }
            // After the level comes the magic number of a block, or of the end of the stream.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, ..] => {
                Box::new(bzip2::read::MultiBzDecoder::new(input.into_stream()))
            }
            // A frame, or a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::new(input.into_stream())?;
                decoder.window_log_max(window_bytes.ilog2())?;
                Box::new(decoder)
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                return self.unwrap_zip(input, depth, consume);
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => return Err(ContentError::LegacyWorkbook.into()),
            _ if is_tar(&input.sample.bytes) => return self.unwrap_tar(input, depth, consume),
            _ => return consume(input, &get_extension(name)),
        };
        self.unwrap_member(decoder, name, depth, consume)
    }

    fn unwrap_member(
        &self,
        reader: impl Read,
        name: &Path,
        depth: usize,
        consume: &mut Consumer,
    ) -> Result<(), ReadError> {
        let reader =
            ExpansionLimiter { reader, expanded_bytes: 0, source_bytes: &self.source_bytes };
        self.unwrap_layer(
            Input::new(Box::new(reader), None, self.options)?,
            name,
            depth + 1,
            consume,
        )
    }

    fn unwrap_zip(
        &self,
        input: Input,
        depth: usize,
        consume: &mut Consumer,
    ) -> Result<(), ReadError> {
        let malformed = |error| ContentError::from_parser_error("zip", error);
        let seekable = input.into_seekable(self.memory_limit)?;
        if depth == 0 {
            self.source_bytes.set(seekable.get_len()?);
        }
        let mut archive = zip::ZipArchive::new(seekable.reopen()?).map_err(malformed)?;
        if archive.index_for_name("[Content_Types].xml").is_some() {
            drop(archive);
            return consume(Input::from_seekable(seekable, self.options)?, "xlsx");
        }
        let names = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned());
        let mut members = names.enumerate().filter(|(_, name)| is_list_name(name));
        let (index, name) = members.next().ok_or(ContentError::EmptyArchive)?;
        if let Some((_, other)) = members.next() {
            return Err(report_several_members(&name, &other));
        }
        drop(members);
        self.unwrap_member(
            archive.by_index(index).map_err(malformed)?,
            Path::new(&name),
            depth,
            consume,
        )
    }

    fn unwrap_tar(
        &self,
        input: Input,
        depth: usize,
        consume: &mut Consumer,
    ) -> Result<(), ReadError> {
        let mut archive = tar::Archive::new(input.into_stream());
        let mut first: Option<String> = None;
        for member in archive.entries()? {
            let member = member?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            if !member.header().entry_type().is_file() || !is_list_name(&name) {
                continue;
            }
            if let Some(first) = first {
                return Err(report_several_members(&first, &name));
            }
            self.unwrap_member(member, Path::new(&name), depth, consume)?;
            first = Some(name);
        }
        // The checksum of a compressed archive follows the end of its members.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        first.map(drop).ok_or_else(|| ContentError::EmptyArchive.into())
    }
}

fn is_tar(head: &[u8]) -> bool {
    matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head[..257].contains(&0)
}

fn report_several_members(first: &str, second: &str) -> ReadError {
    ContentError::SeveralMembers { first: quote_excerpt(first), second: quote_excerpt(second) }
        .into()
}

/// False for an archive's directories, hidden files and documentation.
fn is_list_name(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    !matches!(stem, "" | "readme" | "license" | "licence" | "copying" | "thumbs")
}

/// The extension of `name`, before that of any compression.
fn get_extension(name: &Path) -> String {
    let name = name.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let extensions = name.split_once('.').map_or("", |(_, extensions)| extensions);
    let mut extensions = extensions.rsplit('.');
    extensions.find(|extension| !COMPRESSION_EXTENSIONS.contains(extension)).unwrap_or("").into()
}

struct CountingReader<'a, R> {
    reader: R,
    count: &'a Cell<u64>,
}

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|&len| self.count.update(|count| count + len as u64))
    }
}

struct ExpansionLimiter<'a, R> {
    reader: R,
    expanded_bytes: u64,
    source_bytes: &'a Cell<u64>,
}

impl<R: Read> Read for ExpansionLimiter<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        self.expanded_bytes += len as u64;
        check_expansion(self.source_bytes.get(), self.expanded_bytes, MAX_COMPRESSION_RATIO)
            .map_err(io::Error::other)?;
        Ok(len)
    }
}

/// A file of a Parquet dataset.
pub struct DatasetFile {
    pub path: PathBuf,
    /// The names and values of the directories called `name=value` above it.
    pub partitions: Vec<(String, String)>,
}

/// The files under `directory` in the order of their paths, except hidden and marker files.
pub fn list_dataset(directory: &Path) -> Result<Vec<DatasetFile>, ReadError> {
    let mut files = Vec::new();
    let mut pending = vec![DatasetFile { path: directory.into(), partitions: Vec::new() }];
    while let Some(parent) = pending.pop() {
        for entry in fs::read_dir(&parent.path)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // These tables keep deleted rows in their files, and list the live files elsewhere.
            if matches!(&*name, "_delta_log" | ".hoodie") || name.ends_with(".metadata.json") {
                return Err(ContentError::VersionedTable.into());
            }
            let mut child =
                DatasetFile { path: entry.path(), partitions: parent.partitions.clone() };
            if name.starts_with('.') || name.starts_with('_') && !name.contains('=') {
                continue;
            } else if !entry.file_type()?.is_dir() {
                files.push(child);
                continue;
            }
            if let Some((column, value)) = name.split_once('=') {
                let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value };
                child
                    .partitions
                    .push((column.into(), percent_decode_str(value).decode_utf8_lossy().into()));
            }
            pending.push(child);
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    if files.is_empty() { Err(ContentError::EmptyArchive.into()) } else { Ok(files) }
}
