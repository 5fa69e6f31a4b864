//! Reads and writes filter files for an operation, with its expected shard count and its hooks.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use bloomgate_local::LocalFilter;
use bloomgate_local::file::{self, FileMetadata, FileReader, FileWriter};
use tempfile::NamedTempFile;

use crate::hooks::Hooks;
use crate::keys::ensure_shard_count;

/// Opens the file at `path`, and reads its header. Fails if `expected_shard_count` is given and
/// differs from the count in the file.
pub fn open_filter_file(
    path: &Path,
    expected_shard_count: Option<NonZeroU16>,
) -> Result<(FileReader, FileMetadata)> {
    let (reader, metadata) = file::open_filter_file(path)?;
    let shard_count = metadata.shard_count;
    ensure_shard_count(
        "the file",
        shard_count,
        expected_shard_count.or(shard_count),
    )?;
    Ok((reader, metadata))
}

/// Reads the whole file at `path`. Fails if `expected_shard_count` is given and differs from the
/// count in the file.
pub fn read_filter_file(
    path: &Path,
    expected_shard_count: Option<NonZeroU16>,
) -> Result<LocalFilter> {
    open_filter_file(path, expected_shard_count)
        .and_then(|(reader, metadata)| LocalFilter::from_reader(reader, metadata))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Calls `write_shards` to write a temporary file in the directory of `path`, and then
/// `persist_file` to rename it. An error or a cancellation leaves no file.
pub fn write_filter_file(
    path: &Path,
    metadata: FileMetadata,
    hooks: &Hooks,
    write_shards: impl FnOnce(&mut FileWriter) -> Result<()>,
    persist_file: impl FnOnce(NamedTempFile) -> Result<()>,
) -> Result<()> {
    let temporary_path = Arc::new(OnceLock::<PathBuf>::new());
    let path_to_remove = Arc::clone(&temporary_path);
    let remove_file = move || _ = path_to_remove.get().map(std::fs::remove_file);
    hooks.run_critical_section(remove_file, || {
        let file = file::create_temporary_file(path)?;
        temporary_path.get_or_init(|| file.path().to_owned());
        file::write_contents(file.as_file(), metadata, write_shards)?;
        persist_file(file)
    })
}
