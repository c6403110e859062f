//! Small text files: keys, certificates and the group file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use zeroize::Zeroizing;

/// Reads a file in UTF-8, or in UTF-16 with a byte order mark. Invalid bytes become U+FFFD.
/// Returns `None` if the file is larger than `max_bytes`.
pub(crate) fn read_text_file(
    path: &Path,
    max_bytes: usize,
) -> io::Result<Option<Zeroizing<String>>> {
    let file = File::open(path)?;
    // The spare capacity prevents a reallocation, which would leave a copy of a key in memory.
    let mut bytes = Zeroizing::new(Vec::with_capacity(max_bytes + 64));
    file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    let decode = || Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.into_owned());
    Ok((bytes.len() <= max_bytes).then(decode))
}

/// Writes `line` to a new file that, on Unix, only its owner can read. Never overwrites a file.
pub(crate) fn create_private_file(path: &Path, line: &str) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    let result = writeln!(file, "{line}").and_then(|()| sync_if_supported(&file));
    drop(file);
    result.inspect_err(|_| drop(fs::remove_file(path)))?;
    // The directory entry must also survive a power failure, where a directory can be opened.
    let directory = Path::new(".").join(path).with_file_name("");
    File::open(directory).and_then(|directory| directory.sync_all()).ok();
    Ok(())
}

fn sync_if_supported(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}
