//! The directory of the clients' secrets, and the record of which are spent.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use veilset::channel::Secret;
use veilset::lists::{sync_directory, sync_file};

/// In the directory of secrets: an empty file for each spent one, named by its fingerprint. So
/// neither a restart nor a rename makes a secret valid again, and a new secret may reuse a name.
const SPENT_DIRECTORY: &str = ".spent";
/// Each connection is tried against every secret.
const MAX_CLIENTS: usize = 10_000;

pub struct Client {
    pub name: String,
    pub secret: Secret,
    spent_record: PathBuf,
}

/// Reads every file in `directory` that is not hidden, in the order of their names.
pub fn read_clients(directory: &Path) -> io::Result<Vec<Client>> {
    let reject = |message: String| Err(io::Error::other(message));
    let file_names = list_visible_files(directory)?;
    if file_names.is_empty() {
        let example = directory.join("NAME.secret");
        return reject(format!("it has none; run `veilset secret {}`", example.display()));
    } else if file_names.len() > MAX_CLIENTS {
        return reject(format!("it has more than {MAX_CLIENTS} files"));
    }
    let (mut files_by_name, mut files_by_fingerprint) = (HashMap::new(), HashMap::new());
    let mut clients = Vec::new();
    for file in &file_names {
        let secret = Secret::read_file(directory.join(file))
            .map_err(|error| io::Error::other(format!("{file}: {error}")))?;
        let (name, fingerprint) =
            (file.strip_suffix(".secret").unwrap_or(file), secret.fingerprint());
        let spent_record = directory.join(SPENT_DIRECTORY).join(&fingerprint);
        if let Some(other) = files_by_name.insert(name, file) {
            return reject(format!("{other} and {file} name the same client"));
        } else if let Some(other) = files_by_fingerprint.insert(fingerprint, file) {
            return reject(format!("{other} and {file} hold the same secret"));
        }
        clients.push(Client { name: name.to_owned(), secret, spent_record });
    }
    create_spent_directory(directory).map_err(|error| {
        let message = format!("spent secrets cannot be recorded in {SPENT_DIRECTORY}: {error}");
        io::Error::new(error.kind(), message)
    })?;
    Ok(clients)
}

fn list_visible_files(directory: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && !entry.path().is_dir() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

fn create_spent_directory(directory: &Path) -> io::Result<()> {
    create_writable_directory(&directory.join(SPENT_DIRECTORY))?;
    sync_directory(directory)
}

/// Creates `directory` if it is missing, and checks that it accepts files.
pub fn create_writable_directory(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    tempfile::tempfile_in(directory).map(drop)
}

impl Client {
    pub fn is_spent(&self) -> bool {
        self.spent_record.exists()
    }

    /// Spends the secret durably. Returns `false` if it was spent already, by any process.
    pub fn spend_secret(&self) -> io::Result<bool> {
        let record = match File::create_new(&self.spent_record) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            created => created?,
        };
        let directory = self.spent_record.parent().expect("a record is in a directory");
        let synced = sync_file(&record).and_then(|()| sync_directory(directory));
        synced.inspect_err(|_| drop(fs::remove_file(&self.spent_record))).map(|()| true)
    }
}
