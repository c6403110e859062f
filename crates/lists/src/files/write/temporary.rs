//! A temporary file that gets a name only when it is complete and on the disk.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// The usual limit of 255 bytes, less room for a counter.
const MAX_NAME_BYTES: usize = 240;
/// The name of a result that has no file name to derive one from.
pub(super) const DEFAULT_NAME: &str = "veilset-result";

/// Who may access a new file.
#[derive(Clone, Debug)]
pub(super) enum Access {
    /// Only the user.
    Private,
    /// The same accounts as for this path if it exists, and otherwise what the umask allows.
    Like(PathBuf),
}

#[derive(Debug)]
pub(super) struct TemporaryFile {
    pub file: File,
    directory: PathBuf,
    /// Only where the system has no unnamed files.
    path: Option<TempPath>,
}

impl TemporaryFile {
    pub fn create(directory: &Path, access: &Access) -> io::Result<Self> {
        let (template, mode) = match access {
            Access::Like(path) if path.exists() => (Some(path), 0o600),
            Access::Like(_) => (None, 0o666),
            Access::Private => (None, 0o600),
        };
        let (file, path) = match system::create_unnamed(directory, mode) {
            Some(file) => (file, None),
            None => {
                let mut options = OpenOptions::new();
                options.write(true).create_new(true);
                #[cfg(unix)]
                std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
                let (file, path) = tempfile::Builder::new()
                    .prefix(".veilset-")
                    .make_in(directory, |path| options.open(path))?
                    .into_parts();
                (file, Some(path))
            }
        };
        template.map_or(Ok(()), |template| copy_access(template, &file))?;
        Ok(Self { file, directory: directory.to_owned(), path })
    }

    /// Allocates `byte_count` bytes on the disk, where the file system can.
    pub fn reserve_space(&self, byte_count: u64) -> io::Result<()> {
        system::allocate(&self.file, byte_count).or_else(ignore_unsupported)
    }

    /// Syncs what was written, and gives it the first unused name of `name`, `name-2` and so on.
    pub fn persist(mut self, mut name: OsString) -> io::Result<PathBuf> {
        let length = self.file.stream_position()?;
        if self.file.metadata()?.len() > length {
            self.file.set_len(length)?;
        }
        sync_file(&self.file)?;
        if name.len() > MAX_NAME_BYTES {
            name = DEFAULT_NAME.into();
        }
        let mut path = self.directory.join(&name);
        for number in 2u64.. {
            match self.link(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                linked => return linked.map(|()| path),
            }
            path = self.directory.join(&name);
            path.as_mut_os_string().push(format!("-{number}"));
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    fn link(&mut self, path: &Path) -> io::Result<()> {
        let Some(temporary_path) = self.path.take() else {
            return system::link_unnamed(&self.file, path);
        };
        temporary_path.persist_noclobber(path).map_err(|failure| {
            self.path = Some(failure.path);
            failure.error
        })
    }
}

/// Gives `file` the owner, group, ACL and permissions of `template`, as far as the user may.
fn copy_access(template: &Path, file: &File) -> io::Result<()> {
    let metadata = template.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        let has_group = fchown(file, None, Some(metadata.gid())).is_ok();
        // Another group must not gain the old group's rights.
        let group_bits = if has_group { metadata.mode() } else { metadata.mode() << 3 } & 0o070;
        let mode = metadata.mode() & 0o707 | group_bits;
        system::copy_acl(template, file);
        file.set_permissions(PermissionsExt::from_mode(mode)).or_else(ignore_unsupported)?;
        // Only a privileged user can give a file away.
        fchown(file, Some(metadata.uid()), None).ok();
        Ok(())
    }
    #[cfg(not(unix))]
    file.set_permissions(metadata.permissions())
}

/// Like [`File::sync_all`], but succeeds on a file system that does not support syncing.
pub fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all().or_else(ignore_unsupported)
}

/// Makes the entries of `directory` survive a power failure. Only Unix can open a directory.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    if cfg!(unix) { sync_file(&File::open(directory)?) } else { Ok(()) }
}

fn ignore_unsupported(error: io::Error) -> io::Result<()> {
    // macOS gives these two for network file systems.
    #[cfg(unix)]
    if let Some(rustix::io::Errno::NOTSUP | rustix::io::Errno::NOTTY) =
        rustix::io::Errno::from_io_error(&error)
    {
        return Ok(());
    }
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{self, AtFlags, CWD, FallocateFlags, Mode, OFlags, XattrFlags};

    const ACL_ATTRIBUTE: &str = "system.posix_acl_access";
    const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

    fn get_proc_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// `None` if the file system lacks `O_TMPFILE`, or if `/proc`, which linking needs, is absent.
    pub fn create_unnamed(directory: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(fs::open(directory, flags, Mode::from_raw_mode(mode)).ok()?);
        get_proc_path(&file).exists().then_some(file)
    }

    pub fn link_unnamed(file: &File, path: &Path) -> io::Result<()> {
        Ok(fs::linkat(CWD, get_proc_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn allocate(file: &File, byte_count: u64) -> io::Result<()> {
        Ok(fs::fallocate(file, FallocateFlags::empty(), 0, byte_count)?)
    }

    pub fn copy_acl(template: &Path, file: &File) {
        let mut acl = vec![0; MAX_ATTRIBUTE_BYTES];
        match fs::getxattr(template, ACL_ATTRIBUTE, &mut acl[..]) {
            Ok(length) => fs::fsetxattr(file, ACL_ATTRIBUTE, &acl[..length], XattrFlags::empty()),
            // The file may have inherited its directory's default ACL.
            Err(_) => fs::fremovexattr(file, ACL_ATTRIBUTE),
        }
        .ok();
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io::{self, ErrorKind, Read, Seek};
    use std::path::Path;

    pub fn create_unnamed(_directory: &Path, _mode: u32) -> Option<File> {
        None
    }

    pub fn link_unnamed(_file: &File, _path: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn allocate(mut file: &File, byte_count: u64) -> io::Result<()> {
        io::copy(&mut io::repeat(0).take(byte_count), &mut file)?;
        file.rewind()
    }

    #[cfg(unix)]
    pub fn copy_acl(_template: &Path, _file: &File) {}
}
