//! The marker: a file beside the RDB file, in which the server states what its data files contain.
//!
//! ```text
//! a line with the claim: shutdown, appending or superseded
//! for each file, a line: rdb or aof, inode, creation time, length, modification time
//! a line with the CRC-32 of the preceding lines and of the marker's own inode and creation time
//! ```
//!
//! The checksum makes a copy of a marker invalid, so a restored backup cannot carry one.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::data_files::{FileId, FileVersion};
use super::durable_io::replace_durably;

/// A valid marker is far shorter.
const MAX_MARKER_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// These versions of the files contain every write.
    Shutdown,
    /// The server syncs every write to an AOF that begins with these versions of its files. The list
    /// is empty while a rewrite may replace them.
    Appending,
    /// The server has loaded these files, which an earlier release or another module wrote, and has
    /// accepted writes since.
    Superseded,
}

const CLAIM_NAMES: [(Claim, &str); 3] = [
    (Claim::Shutdown, "shutdown"),
    (Claim::Appending, "appending"),
    (Claim::Superseded, "superseded"),
];

/// The files from which a server can start. Each list is sorted.
#[derive(Clone, PartialEq)]
pub struct DataFiles {
    pub rdb: Vec<FileVersion>,
    pub aof: Vec<FileVersion>,
}

#[derive(Clone, PartialEq)]
pub struct Marker {
    pub claim: Claim,
    pub files: DataFiles,
}

impl DataFiles {
    pub const EMPTY: Self = Self {
        rdb: Vec::new(),
        aof: Vec::new(),
    };

    fn iter_ids(&self) -> impl Iterator<Item = FileId> {
        self.rdb.iter().chain(&self.aof).map(|file| file.id)
    }
}

impl Marker {
    /// Returns true if `loaded`, which has either the RDB file or the AOF, contains every write.
    pub fn proves_complete(&self, loaded: &DataFiles) -> bool {
        let is_continued = |recorded: &FileVersion| {
            let mut files = loaded.aof.iter();
            files.any(|file| file.id == recorded.id && file.len >= recorded.len)
        };
        match self.claim {
            Claim::Shutdown if loaded.aof.is_empty() => {
                !loaded.rdb.is_empty() && loaded.rdb == self.files.rdb
            }
            Claim::Shutdown => loaded.aof == self.files.aof,
            Claim::Appending => !loaded.aof.is_empty() && self.files.aof.iter().all(is_continued),
            Claim::Superseded => false,
        }
    }

    /// Returns true if a server has accepted writes after it loaded one of the files in `loaded`.
    pub fn supersedes(&self, loaded: &DataFiles) -> bool {
        let is_recorded = |id| self.files.iter_ids().any(|recorded_id| recorded_id == id);
        self.claim == Claim::Superseded && loaded.iter_ids().any(is_recorded)
    }

    /// Returns `None` if the marker at `path` is missing, damaged or a copy.
    pub fn read(path: &Path) -> Option<Self> {
        let id = FileVersion::read(path)?.id;
        let text = io::read_to_string(File::open(path).ok()?.take(MAX_MARKER_BYTES)).ok()?;
        let marker = Self::parse(&text)?;
        (marker.format(id) == text).then_some(marker)
    }

    /// Replaces the marker at `path` atomically and durably.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        replace_durably(path, |file| {
            let id = FileVersion::from_metadata(&file.metadata()?).id;
            Ok(self.format(id).into_bytes())
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        let (claim_name, _checksum) = (lines.next()?, lines.next_back()?);
        let (claim, _) = CLAIM_NAMES
            .into_iter()
            .find(|(_, name)| *name == claim_name)?;
        let mut files = DataFiles::EMPTY;
        for line in lines {
            let (kind, numbers) = line.split_once(' ')?;
            let mut numbers = numbers.split(' ').map(|number| number.parse().ok());
            let mut read_number = || numbers.next().flatten();
            let list = if kind == "rdb" {
                &mut files.rdb
            } else {
                &mut files.aof
            };
            list.push(FileVersion {
                id: FileId {
                    inode: read_number()?,
                    created_ns: read_number()?,
                },
                len: read_number()?,
                modified_ns: read_number()?,
            });
        }
        Some(Self { claim, files })
    }

    /// Returns the contents for a marker file that has `marker_id`.
    fn format(&self, marker_id: FileId) -> String {
        let (_, claim_name) = CLAIM_NAMES[self.claim as usize];
        let mut text = format!("{claim_name}\n");
        for (kind, list) in [("rdb", &self.files.rdb), ("aof", &self.files.aof)] {
            for FileVersion {
                id,
                len,
                modified_ns,
            } in list
            {
                _ = writeln!(
                    text,
                    "{kind} {} {} {len} {modified_ns}",
                    id.inode, id.created_ns
                );
            }
        }
        let checked_text = format!("{text}{} {}", marker_id.inode, marker_id.created_ns);
        text + &format!("{:08x}\n", crc32fast::hash(checked_text.as_bytes()))
    }
}

/// Returns the absolute path of the marker that belongs to the RDB file at `rdb_path`.
pub fn build_marker_path(rdb_path: &Path) -> PathBuf {
    let directory = std::env::current_dir().unwrap_or_default();
    directory.join(rdb_path).with_added_extension("bloomgate")
}
