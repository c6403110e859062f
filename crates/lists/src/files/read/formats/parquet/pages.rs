//! Enforces memory limits on Parquet pages. The library allocates whatever a page header claims.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length, RowGroupReader};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::record::reader::RowIter;
use parquet::schema::types::Type;

use crate::files::content_error::{ContentError, Limit};
use crate::files::read::input::SeekableInput;
use crate::files::read::limits::check_limit;
use crate::large::encoding::take_len;

/// DuckDB writes the largest pages, of about 100 MB.
const MAX_PAGE_BYTES: usize = 256 << 20;
/// The memory for one decoded value and its levels.
const BYTES_PER_VALUE: usize = size_of::<ByteArray>() + 2 * size_of::<i16>();
/// Thrift's compact encoding of "the next field is an i32".
const NEXT_I32_FIELD: u8 = 0x15;

/// A Parquet file, and the memory budget that the pages of all its columns share.
pub struct LimitedFile {
    input: SeekableInput,
    len: u64,
    pub budget: Arc<Budget>,
}

pub struct Budget {
    max_bytes: usize,
    used_bytes: AtomicUsize,
    /// The limit that was exceeded. The library turns errors into text, so it is kept here.
    pub error: OnceLock<ContentError>,
    /// Counts the rows that were read, so that a page reader can tell when a row spans pages.
    pub row_index: AtomicUsize,
}

impl Budget {
    fn check_available(&self, bytes: usize) -> io::Result<()> {
        let total = self.used_bytes.load(Relaxed).saturating_add(bytes);
        self.record_error(check_limit(Limit::DecoderMemory, total, self.max_bytes))
    }

    fn record_error(&self, result: Result<(), ContentError>) -> io::Result<()> {
        result.map_err(|error| io::Error::other(self.error.get_or_init(|| error).clone()))
    }
}

impl LimitedFile {
    pub fn new(input: SeekableInput, max_bytes: usize) -> io::Result<Self> {
        let budget =
            Budget { max_bytes, used_bytes: 0.into(), error: OnceLock::new(), row_index: 0.into() };
        Ok(Self { len: input.get_len()?, input, budget: budget.into() })
    }

    pub fn read_metadata(&self) -> Result<parquet::file::metadata::ParquetMetaData> {
        let reader = parquet::file::metadata::ParquetMetaDataReader::new();
        match &self.input {
            SeekableInput::File(file) => reader.parse_and_finish(file),
            SeekableInput::Memory(bytes) => reader.parse_and_finish(bytes),
        }
    }
}

impl Length for LimitedFile {
    fn len(&self) -> u64 {
        self.len
    }
}

/// A page reader calls `get_read` for page headers, and `get_bytes` for their data.
impl ChunkReader for LimitedFile {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> Result<HeaderReader> {
        let reader: Box<dyn Read> = match &self.input {
            SeekableInput::File(file) => Box::new(file.get_read(start)?),
            SeekableInput::Memory(bytes) => Box::new(bytes.get_read(start)?),
        };
        Ok(HeaderReader { reader, unchecked: Some(self.budget.clone()) })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        if start.saturating_add(len as u64) > self.len {
            return Err(ParquetError::EOF("a page ends after the file".into()));
        }
        match &self.input {
            SeekableInput::File(file) => file.get_bytes(start, len),
            SeekableInput::Memory(bytes) => bytes.get_bytes(start, len),
        }
    }
}

/// Checks the sizes at the start of a page header when it is first read.
pub struct HeaderReader {
    reader: Box<dyn Read>,
    unchecked: Option<Arc<Budget>>,
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(budget) = self.unchecked.take() {
            let mut start = Vec::new();
            self.reader.by_ref().take(18).read_to_end(&mut start)?;
            let [_page_type, decompressed, compressed] = parse_header_start(&start)
                .ok_or_else(|| io::Error::other("a page header is malformed"))?;
            budget.record_error(check_limit(
                Limit::PageBytes,
                decompressed.max(compressed),
                MAX_PAGE_BYTES,
            ))?;
            budget.check_available(decompressed + compressed)?;
            let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            self.reader = Box::new(io::Cursor::new(start).chain(rest));
        }
        self.reader.read(buffer)
    }
}

/// The three required fields that a `PageHeader` starts with, which are zigzag varints.
fn parse_header_start(mut header: &[u8]) -> Option<[usize; 3]> {
    let mut take_field = || {
        header = header.strip_prefix(&[NEXT_I32_FIELD])?;
        take_len(&mut header).map(|zigzag| zigzag / 2)
    };
    Some([take_field()?, take_field()?, take_field()?])
}

/// A row group whose page readers charge their pages to the file's budget.
pub struct LimitedRowGroup<'a> {
    pub file: &'a Arc<LimitedFile>,
    pub metadata: &'a RowGroupMetaData,
}

impl RowGroupReader for LimitedRowGroup<'_> {
    fn metadata(&self) -> &RowGroupMetaData {
        self.metadata
    }

    fn num_columns(&self) -> usize {
        self.metadata.num_columns()
    }

    fn get_column_page_reader(&self, index: usize) -> Result<Box<dyn PageReader>> {
        let column = self.metadata.column(index);
        let pages = SerializedPageReader::new(
            self.file.clone(),
            column,
            self.metadata.num_rows() as usize,
            None,
        )?;
        Ok(Box::new(LimitedPageReader {
            pages,
            budget: self.file.budget.clone(),
            is_repeated: column.column_descr().max_rep_level() > 0,
            dictionary_bytes: 0,
            page_bytes: 0,
            row_index: usize::MAX,
        }))
    }

    fn get_column_bloom_filter(&self, _: usize) -> Option<&Sbbf> {
        None
    }

    fn get_row_iter(&self, projection: Option<Type>) -> Result<RowIter<'_>> {
        RowIter::from_row_group(projection, self)
    }
}

struct LimitedPageReader {
    pages: SerializedPageReader<LimitedFile>,
    budget: Arc<Budget>,
    is_repeated: bool,
    dictionary_bytes: usize,
    /// The data pages that the current row spans.
    page_bytes: usize,
    /// The row during which the last page was read.
    row_index: usize,
}

impl PageReader for LimitedPageReader {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        let row_index = self.budget.row_index.load(Relaxed);
        if std::mem::replace(&mut self.row_index, row_index) != row_index {
            self.budget.used_bytes.fetch_sub(std::mem::take(&mut self.page_bytes), Relaxed);
        }
        let bytes_per_value = match page.encoding() {
            // All values of a dictionary are decoded at once, and all of a list may be in one row.
            _ if page.is_dictionary_page() || self.is_repeated => BYTES_PER_VALUE,
            Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY => 2 * size_of::<i32>(),
            _ => 0,
        };
        let bytes = page.buffer().len() + page.num_values() as usize * bytes_per_value;
        self.budget.check_available(bytes)?;
        self.budget.used_bytes.fetch_add(bytes, Relaxed);
        *(if page.is_dictionary_page() {
            &mut self.dictionary_bytes
        } else {
            &mut self.page_bytes
        }) += bytes;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for LimitedPageReader {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl Drop for LimitedPageReader {
    fn drop(&mut self) {
        self.budget.used_bytes.fetch_sub(self.dictionary_bytes + self.page_bytes, Relaxed);
    }
}
