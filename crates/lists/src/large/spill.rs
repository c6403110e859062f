//! Records that stay in memory within a budget, and go to an encrypted file after that.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use zeroize::Zeroizing;

/// Where [`SpillStore`]s put their records. Clones share one budget.
#[derive(Clone, Debug)]
pub struct SpillContext(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    directory: PathBuf,
    budget: usize,
    /// What is left of the budget.
    free: AtomicUsize,
    written: AtomicU64,
}

impl SpillContext {
    /// Lets all stores together hold `budget` bytes in memory. The rest goes to `directory`, by
    /// default the system's temporary one.
    pub fn new(directory: Option<PathBuf>, budget: usize) -> Self {
        let directory = directory.unwrap_or_else(std::env::temp_dir);
        Self(Arc::new(Shared { directory, budget, free: budget.into(), written: 0.into() }))
    }

    /// Never touches the disk.
    pub fn in_memory() -> Self {
        Self::new(None, usize::MAX)
    }

    /// Where the files go.
    pub fn directory(&self) -> &Path {
        &self.0.directory
    }

    /// How many bytes have gone to files so far.
    pub fn bytes_written(&self) -> u64 {
        self.0.written.load(Relaxed)
    }

    /// Checks that a file can be made, so that a wrong directory is found before a run.
    pub fn check_directory(&self) -> io::Result<()> {
        EncryptedFile::new(self.directory()).map(drop).map_err(|error| self.add_context(error))
    }

    pub(super) fn budget(&self) -> usize {
        self.0.budget
    }

    fn reserve(&self, bytes: usize) -> bool {
        let mut free = self.0.free.load(Relaxed);
        while let Some(left) = free.checked_sub(bytes) {
            match self.0.free.compare_exchange(free, left, Relaxed, Relaxed) {
                Ok(_) => return true,
                Err(now) => free = now,
            }
        }
        false
    }

    fn add_context(&self, error: io::Error) -> io::Error {
        let directory = self.directory().display();
        io::Error::new(error.kind(), format!("cannot keep spill files in {directory}: {error}"))
    }
}

/// A sequence of byte records, which can be added to and read in any order.
///
/// Its file has no name, so the system removes it however the process ends, and is encrypted under
/// a key that exists in memory only. Dropping the store wipes the key and the records in memory.
pub struct SpillStore {
    spill: SpillContext,
    records: Vec<Record>,
    file: Option<EncryptedFile>,
}

enum Record {
    Memory(Vec<u8>),
    File { offset: u64, len: usize },
}

impl SpillStore {
    /// An empty store. It makes no file until it needs one.
    pub fn new(spill: &SpillContext) -> Self {
        Self { spill: spill.clone(), records: Vec::new(), file: None }
    }

    /// Adds one record, made of `parts` back to back, and gives its index.
    pub fn push(&mut self, parts: &[&[u8]]) -> io::Result<usize> {
        let record = if self.spill.reserve(parts.iter().map(|part| part.len()).sum()) {
            Record::Memory(parts.concat())
        } else {
            self.write(parts).map_err(|error| self.spill.add_context(error))?
        };
        self.records.push(record);
        Ok(self.records.len() - 1)
    }

    /// The record at `index`. Panics if there is none.
    pub fn read(&self, index: usize) -> io::Result<Vec<u8>> {
        match self.records[index] {
            Record::Memory(ref bytes) => Ok(bytes.clone()),
            Record::File { offset, len } => {
                let file = self.file.as_ref().expect("the file of a written record");
                file.read(offset, len).map_err(|error| self.spill.add_context(error))
            }
        }
    }

    /// Calls `visit` on the record at `index`, and leaves no copy of it. Panics if there is none.
    pub fn visit_record<T>(&self, index: usize, visit: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
        if let Record::Memory(bytes) = &self.records[index] {
            return Ok(visit(bytes));
        }
        let mut bytes = self.read(index)?;
        let output = visit(&bytes);
        zeroize::zeroize_bytes(&mut bytes);
        Ok(output)
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(super) fn spill(&self) -> &SpillContext {
        &self.spill
    }

    fn write(&mut self, parts: &[&[u8]]) -> io::Result<Record> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(EncryptedFile::new(self.spill.directory())?),
        };
        let (offset, len) = file.write(parts)?;
        self.spill.0.written.fetch_add(len as u64, Relaxed);
        Ok(Record::File { offset, len })
    }
}

impl Drop for SpillStore {
    fn drop(&mut self) {
        for record in &mut self.records {
            if let Record::Memory(bytes) = record {
                zeroize::zeroize_bytes(bytes);
                self.spill.0.free.fetch_add(bytes.len(), Relaxed);
            }
        }
    }
}

/// An unlinked file of records under AES-256-GCM. A record's nonce is its offset.
struct EncryptedFile {
    file: Mutex<File>,
    key: Zeroizing<[u8; 32]>,
    end: u64,
    /// The last record written, as ciphertext; kept for its memory.
    buffer: Vec<u8>,
}

impl EncryptedFile {
    fn new(directory: &Path) -> io::Result<Self> {
        let file = tempfile::tempfile_in(directory)?;
        // On Linux, a file that never had a name starts with the usual permissions.
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        let mut key = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *key).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { file: file.into(), key, end: 0, buffer: Vec::new() })
    }

    /// Expanded for each record, because the library does not wipe a key that it holds.
    fn create_cipher(&self, offset: u64) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&AES_256_GCM, &*self.key).expect("a key of the right length");
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&offset.to_le_bytes());
        (LessSafeKey::new(key), Nonce::assume_unique_for_key(nonce))
    }

    fn write(&mut self, parts: &[&[u8]]) -> io::Result<(u64, usize)> {
        let offset = self.end;
        let (key, nonce) = self.create_cipher(offset);
        self.buffer.clear();
        let len: usize = parts.iter().map(|part| part.len()).sum();
        self.buffer.reserve_exact(len + AES_256_GCM.tag_len());
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut self.buffer)
            .map_err(|_| io::Error::other("a record is too long"))?;
        // Before writing, so that no nonce comes twice even after a failure.
        self.end += self.buffer.len() as u64;
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&self.buffer).map(|()| (offset, self.buffer.len()))
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        {
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes)?;
        }
        let (key, nonce) = self.create_cipher(offset);
        let changed = |_| io::Error::new(ErrorKind::InvalidData, "a file was changed on the disk");
        let len = key.open_in_place(nonce, Aad::empty(), &mut bytes).map_err(changed)?.len();
        bytes.truncate(len);
        Ok(bytes)
    }
}
