//! File operations whose result survives a power failure.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Atomically replaces the file at `path`. `build_contents` receives the new, still empty file.
pub fn replace_durably(
    path: &Path,
    build_contents: impl FnOnce(&File) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let temporary_path = path.with_added_extension("tmp");
    let mut file = File::create(&temporary_path)?;
    let contents = build_contents(&file)?;
    file.write_all(&contents)?;
    file.sync_all()?;
    fs::rename(temporary_path, path)?;
    sync_parent_directory(path)
}

/// Removes the file at `path`, if there is one.
pub fn remove_durably(path: &Path) -> io::Result<()> {
    if !path.try_exists()? {
        return Ok(());
    }
    fs::remove_file(path)?;
    sync_parent_directory(path)
}

pub fn sync_parent_directory(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
