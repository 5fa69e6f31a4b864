//! The server's RDB and AOF files, and the identities by which a marker names them.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::ffi::server_config::ServerConfig;

/// Distinguishes a file from its copies and its successors, such as a restored backup. A rename or a
/// change of owner preserves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    pub inode: u64,
    /// In Unix nanoseconds, or 0 if the file system does not record it. Inode numbers are reused.
    pub created_ns: u64,
}

/// One version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileVersion {
    pub id: FileId,
    pub len: u64,
    pub modified_ns: u64,
}

impl FileVersion {
    pub fn from_metadata(metadata: &Metadata) -> Self {
        let to_unix_ns = |time: std::io::Result<SystemTime>| {
            let duration = time
                .ok()
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            duration.map_or(0, |duration| duration.as_nanos() as u64)
        };
        Self {
            id: FileId {
                inode: metadata.ino(),
                created_ns: to_unix_ns(metadata.created()),
            },
            len: metadata.len(),
            modified_ns: to_unix_ns(metadata.modified()),
        }
    }

    /// Returns `None` unless `path` is a readable regular file.
    pub fn read(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(Metadata::is_file)?;
        Some(Self::from_metadata(&metadata))
    }
}

/// Returns the path of the RDB file. Like the AOF's, it is relative to the working directory, which
/// is the server's `dir`.
pub fn read_rdb_path() -> PathBuf {
    get_path(&ServerConfig::read(c"dbfilename"), "dbfilename", "dump.rdb")
}

/// Returns true if Redis 8.12 is set to start from another file than its RDB file or its AOF.
pub fn has_preload_file() -> bool {
    let config = ServerConfig::read(c"preload-file");
    config
        .get_value("preload-file")
        .is_some_and(|value| !value.is_empty())
}

pub struct AofSettings {
    /// True if the server syncs each write to the disk before it replies.
    pub syncs_every_write: bool,
    file_name: PathBuf,
    directory: PathBuf,
}

impl AofSettings {
    pub fn read() -> Self {
        let config = ServerConfig::read(c"*append*");
        Self {
            syncs_every_write: config.get_value("appendfsync") == Some(b"always")
                && config.get_value("no-appendfsync-on-rewrite") == Some(b"no"),
            file_name: get_path(&config, "appendfilename", "appendonly.aof"),
            directory: get_path(&config, "appenddirname", "appendonlydir"),
        }
    }

    /// Returns the sorted files that contain the AOF's data: Redis 6.2's single file, or the base
    /// and incremental files of later servers. The manifest is excluded, since the server replaces
    /// it without changing the data.
    pub fn list_files(&self) -> Vec<FileVersion> {
        let is_data_file = |name: &OsStr| {
            let name = name.as_bytes();
            name.starts_with(self.file_name.as_os_str().as_bytes()) && !name.ends_with(b".manifest")
        };
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        let paths = entries
            .filter(|entry| is_data_file(&entry.file_name()))
            .map(|entry| entry.path())
            .chain([self.file_name.clone()]);
        let mut files: Vec<_> = paths.filter_map(|path| FileVersion::read(&path)).collect();
        files.sort();
        files
    }
}

/// Returns the setting `name`, or the server's `default` if it cannot be read.
fn get_path(config: &ServerConfig, name: &str, default: &str) -> PathBuf {
    let value = config.get_value(name).unwrap_or(default.as_bytes());
    OsStr::from_bytes(value).into()
}
