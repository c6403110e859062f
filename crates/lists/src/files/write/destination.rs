//! Where output goes: a file is replaced atomically, and a stream is written directly.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::encoder::Writer;
use super::temporary::{Access, TemporaryFile, sync_directory};
use super::terminal::TerminalWriter;

/// The number of symbolic links that Linux follows.
const MAX_LINKS: usize = 40;
/// The last extension of a complete result that could not be written to its destination.
pub(super) const RECOVERED_SUFFIX: &str = "recovered";

#[derive(Debug)]
pub(super) enum Destination {
    Stdout,
    /// A device, or an inherited descriptor.
    Stream {
        file: File,
        path: PathBuf,
    },
    /// A named pipe. Opening it blocks until there is a reader, so it is opened only to write.
    #[cfg(unix)]
    Pipe(PathBuf),
    /// A regular file, which need not exist yet. `path` is canonical.
    File {
        path: PathBuf,
        reserved: Option<TemporaryFile>,
    },
    /// A file that replaces no other: a counter is appended to `name` if it is in use.
    NewFile {
        directory: PathBuf,
        name: OsString,
        access: Access,
    },
}

/// How a write that produced all of its contents ended.
pub(super) enum Committed {
    /// The contents are at the destination.
    InPlace,
    /// The contents are in this new file.
    Created(PathBuf),
    /// The contents are at `saved_path`, because renaming it to the destination failed.
    NotRenamed { saved_path: PathBuf, error: io::Error },
}

impl Destination {
    /// Checks that `path` can be written, and creates nothing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let open_to_append = |path: &Path| OpenOptions::new().append(true).open(path);
        let open_stream = |path: PathBuf| Ok(Self::Stream { file: open_to_append(&path)?, path });
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if path == Path::new("/dev/stdout") {
                return Ok(Self::Stdout);
            }
            // Such a link may lead to a regular file that the shell has opened for appending.
            if path.starts_with("/dev/fd") || path.starts_with("/proc") {
                return open_stream(path);
            }
            let Ok(target) = fs::read_link(&path) else { break };
            path = get_directory(&path).join(target);
        }
        match fs::metadata(&path) {
            #[cfg(unix)]
            Ok(metadata) if std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type()) => {
                return Ok(Self::Pipe(path));
            }
            Ok(metadata) if !metadata.is_file() => return open_stream(path),
            // Renaming would succeed even over a read-only file.
            Ok(_) => path = open_to_append(&path).and_then(|_| path.canonicalize())?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(error) => {
                let name = get_file_name(&path).ok_or(error)?;
                path = get_directory(&path).canonicalize()?.join(name);
            }
        }
        drop(create_replacement(&path)?);
        Ok(Self::File { path, reserved: None })
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Stream { file, .. } => file.is_terminal(),
            _ => false,
        }
    }

    /// The canonical path of the file that receives the output, if it has one.
    pub fn resolve_path(&self) -> Option<PathBuf> {
        match self {
            Self::Stdout => fs::canonicalize("/dev/stdout").ok(),
            Self::Stream { path, .. } => path.canonicalize().ok(),
            Self::File { path, .. } => Some(path.clone()),
            _ => None,
        }
    }

    pub fn reserve_space(&mut self, byte_count: u64) -> io::Result<()> {
        if let Self::File { path, reserved } = self {
            let temporary = create_replacement(path)?;
            temporary.reserve_space(byte_count)?;
            *reserved = Some(temporary);
        }
        Ok(())
    }

    /// A new file next to this one, with the extension `suffix` added. For a stream, it is
    /// `stream_name` with that extension in the working directory.
    pub fn divert(&self, stream_name: &str, suffix: &str) -> Self {
        let (path, access) = match self {
            Self::File { path, .. } => (path.clone(), Access::Like(path.clone())),
            _ => (stream_name.into(), Access::Private),
        };
        let directory = get_directory(&path).to_owned();
        Self::NewFile { directory, name: append_extension(&path, suffix), access }
    }

    /// Lets `write_contents` write. A file appears only if it succeeds, and is then on the disk.
    pub fn write<T>(
        self,
        write_contents: impl FnOnce(&mut Writer) -> io::Result<T>,
    ) -> io::Result<(T, Committed)> {
        let is_terminal = self.is_terminal();
        let (mut temporary, name, target) = match self {
            Self::Stdout => return write_stream(io::stdout(), is_terminal, write_contents),
            Self::Stream { file, .. } => return write_stream(file, is_terminal, write_contents),
            #[cfg(unix)]
            Self::Pipe(path) => {
                let pipe = OpenOptions::new().write(true).open(path)?;
                return write_stream(pipe, false, write_contents);
            }
            Self::File { path, reserved } => {
                let temporary = reserved.map_or_else(|| create_replacement(&path), Ok)?;
                (temporary, append_extension(&path, RECOVERED_SUFFIX), Some(path))
            }
            Self::NewFile { directory, name, access } => {
                (TemporaryFile::create(&directory, &access)?, name, None)
            }
        };
        let value = write_contents(&mut temporary.file)?;
        // The first name is the one under which the file stays if the rename fails.
        let saved_path = temporary.persist(name)?;
        let renamed = target.map(|target| fs::rename(&saved_path, target));
        // The file is complete, and a writable directory need not be readable.
        sync_directory(get_directory(&saved_path)).ok();
        let committed = match renamed {
            None => Committed::Created(saved_path),
            Some(Ok(())) => Committed::InPlace,
            Some(Err(error)) => Committed::NotRenamed { saved_path, error },
        };
        Ok((value, committed))
    }
}

fn write_stream<T>(
    mut stream: impl Write + Send,
    is_terminal: bool,
    write_contents: impl FnOnce(&mut Writer) -> io::Result<T>,
) -> io::Result<(T, Committed)> {
    let value = match is_terminal {
        true => write_contents(&mut TerminalWriter(&mut stream))?,
        false => write_contents(&mut stream)?,
    };
    stream.flush().map(|()| (value, Committed::InPlace))
}

/// Whether writes to standard output would vanish without an error.
///
/// `io::stdout` ignores `EBADF`, and the Rust runtime replaces a closed descriptor with `/dev/null`
/// opened for reading and writing. A shell's `>/dev/null` opens it for writing only.
pub(super) fn is_stdout_closed() -> bool {
    #[cfg(unix)]
    {
        use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, stat};
        let is_null_device = || match (fstat(io::stdout()), stat("/dev/null")) {
            (Ok(stdout), Ok(null)) => {
                FileType::from_raw_mode(stdout.st_mode) == FileType::CharacterDevice
                    && stdout.st_rdev == null.st_rdev
            }
            _ => false,
        };
        match fcntl_getfl(io::stdout()).map(|flags| flags & OFlags::RWMODE) {
            Ok(OFlags::WRONLY) => false,
            Ok(OFlags::RDWR) => is_null_device(),
            _ => true,
        }
    }
    #[cfg(not(unix))]
    false
}

fn create_replacement(path: &Path) -> io::Result<TemporaryFile> {
    TemporaryFile::create(get_directory(path), &Access::Like(path.to_owned()))
}

fn append_extension(path: &Path, extension: &str) -> OsString {
    path.with_added_extension(extension).file_name().unwrap_or_default().to_owned()
}

/// `None` for `results/` and `results/.`, which can only be directories.
fn get_file_name(path: &Path) -> Option<&std::ffi::OsStr> {
    let bytes = path.as_os_str().as_encoded_bytes();
    path.file_name().filter(|name| bytes.ends_with(name.as_encoded_bytes()))
}

fn get_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
