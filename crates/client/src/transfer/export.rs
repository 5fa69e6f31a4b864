//! Writes a filter from a server to a file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bloomgate_local::file::{FileMetadata, FileWriter};
use bloomgate_protocol::errors::ErrorKind;
use tempfile::NamedTempFile;

use super::dump::DumpSource;
use super::snapshot::read_snapshot;
use crate::error::ErrorExt;
use crate::filter_file::write_filter_file;
use crate::hooks::Hooks;
use crate::remote::RemoteFilter;

/// The dump of a snapshot can still fail, after a failover or when a window's generation expires.
const MAX_SNAPSHOT_ATTEMPTS: usize = 3;

/// Atomically writes `filter` to `path`. Unless `overwrite` is set, an existing file is an error.
pub fn export_filter(filter: &mut RemoteFilter, path: &Path, overwrite: bool) -> Result<()> {
    if let Ok(metadata) = path.symlink_metadata() {
        ensure!(
            metadata.is_file(),
            "the path exists and is not a regular file"
        );
        ensure!(overwrite, "the file exists; give --force to overwrite it");
    }
    let persist_file = |file: NamedTempFile| {
        let result = if overwrite {
            file.persist(path)
        } else {
            file.persist_noclobber(path)
        };
        result.map_err(|failure| failure.error)?;
        Ok(())
    };
    let metadata = FileMetadata {
        family: filter.key_type.family,
        shard_count: filter.key.shard_count,
    };
    let hooks = filter.client.hooks.clone();
    let mut write_file = |uses_snapshot| {
        let write_shards =
            |writer: &mut FileWriter| dump_shards(filter, uses_snapshot, writer, &hooks);
        write_filter_file(path, metadata, &hooks, write_shards, persist_file)
    };
    // A direct dump needs no server memory and only read permissions, so it is tried first.
    let mut result = write_file(false);
    for _ in 0..MAX_SNAPSHOT_ATTEMPTS {
        match &result {
            Err(error) if error.is_module_error(ErrorKind::DumpInvalidated) => {
                result = write_file(true);
            }
            _ => break,
        }
    }
    result
}

fn dump_shards(
    filter: &mut RemoteFilter,
    uses_snapshot: bool,
    writer: &mut FileWriter,
    hooks: &Hooks,
) -> Result<()> {
    for shard_key in &filter.key.shard_keys {
        let mut source = DumpSource {
            client: filter.client,
            key: shard_key.as_bytes(),
            key_type: filter.key_type,
        };
        let write_chunk = |cursor, chunk: &[u8]| {
            hooks.ensure_not_cancelled()?;
            Ok(writer.write_chunk(cursor, chunk)?)
        };
        let result = if uses_snapshot {
            read_snapshot(&mut source, write_chunk)
        } else {
            source.read_all_chunks(write_chunk).map(drop)
        };
        result.with_context(|| shard_key.clone())?;
        // The cursor 0 terminates a shard.
        writer.write_chunk(0, &[])?;
    }
    Ok(())
}
