//! Loads a filter file into staging keys, which are renamed only when all of them are complete.

use std::num::NonZeroU16;
use std::path::Path;

use anyhow::{Result, ensure};
use bloomgate_local::file::{FileReader, finish_reading};
use bloomgate_protocol::stats::FilterStats;

use super::staging::{StagingKey, build_key_exists_error};
use crate::connection::Client;
use crate::filter_file::open_filter_file;
use crate::keys::{ShardedKey, read_bloomgate_family};

#[derive(Clone, Copy)]
pub struct ImportOptions {
    /// `--shards`: if it is given, the file must have this many shards.
    pub expected_shard_count: Option<NonZeroU16>,
    /// `--force`: replace an existing filter.
    pub overwrite: bool,
    /// `--assume-current`: the file has every item, so the filter is not stale.
    pub assumes_current: bool,
}

/// Creates the filter `name` from the file at `path`. Returns true if the filter is stale, as a
/// tracked one is by default: applications may have inserted items since the export.
pub fn import_filter(
    client: &mut Client,
    name: &str,
    path: &Path,
    options: ImportOptions,
) -> Result<bool> {
    let overwrite = options.overwrite;
    let (reader, metadata) = open_filter_file(path, options.expected_shard_count)?;
    let key = ShardedKey::new(name, metadata.shard_count);
    ensure!(
        !key.exists(client)? || overwrite,
        build_key_exists_error(name)
    );
    for shard_key in &key.shard_keys {
        let exists = read_bloomgate_family(client, shard_key)?.is_some();
        ensure!(!exists || overwrite, build_key_exists_error(shard_key));
    }
    let key_type = client.get_key_type(metadata.family);
    let staging_keys: Vec<StagingKey> = key
        .shard_keys
        .iter()
        .map(|shard_key| StagingKey::new(client, shard_key.as_bytes(), key_type))
        .collect::<Result<_>>()?;
    let hooks = client.hooks.clone();
    StagingKey::run_critical_section(&hooks, || {
        let import_shards = || {
            let shards = upload_shards(client, &staging_keys, reader)?;
            let is_stale = !options.assumes_current
                && shards
                    .iter()
                    .any(|stats| stats.is_tracked || stats.is_stale);
            let ignores_case = shards[0].ignores_case;
            for (staging, stats) in staging_keys.iter().zip(shards) {
                if stats.is_stale != is_stale {
                    staging.set_stale(client, is_stale)?;
                }
            }
            prepare_rename(client, &staging_keys, overwrite)?;
            rename_shards(client, &key, &staging_keys, ignores_case, overwrite).map(|()| is_stale)
        };
        let is_stale = import_shards().inspect_err(|_| {
            staging_keys
                .iter()
                .for_each(|staging| staging.discard(client))
        })?;
        // The writes were routed by the temporary keys.
        let routing_keys: Vec<_> = staging_keys.iter().map(StagingKey::temporary_key).collect();
        client.wait_for_replicas(&routing_keys)?;
        Ok(is_stale)
    })
}

/// Loads the file into `staging_keys`, and returns the statistics of each.
fn upload_shards(
    client: &mut Client,
    staging_keys: &[StagingKey],
    mut reader: FileReader,
) -> Result<Vec<FilterStats>> {
    for staging in staging_keys {
        while let Some((cursor, chunk)) = reader.read_chunk()? {
            client.hooks.ensure_not_cancelled()?;
            staging.load_chunk(client, cursor, &chunk)?;
        }
    }
    finish_reading(reader)?;
    let mut shards = Vec::new();
    for (shard_index, staging) in staging_keys.iter().enumerate() {
        let stats = staging.read_stats(client)?;
        ensure!(
            !stats.is_loading_chunks,
            "the file lacks the last chunks of shard {shard_index}; export the filter again"
        );
        shards.push(stats);
    }
    Ok(shards)
}

/// Sets the flags and TTLs of all shards before the first rename, so that an error replaces none.
fn prepare_rename(client: &mut Client, staging_keys: &[StagingKey], overwrite: bool) -> Result<()> {
    for staging in staging_keys {
        if overwrite {
            staging.inherit_no_evict_flag(client)?;
        }
        // With no TTL, a `volatile-*` policy cannot evict the key before the last rename.
        staging.set_final_ttl(client, None)?;
    }
    Ok(())
}

/// Renames every shard, and creates the manifest. Unless `overwrite` is set, an error deletes the
/// shards that were already renamed.
fn rename_shards(
    client: &mut Client,
    key: &ShardedKey,
    staging_keys: &[StagingKey],
    ignores_case: bool,
    overwrite: bool,
) -> Result<()> {
    let mut renamed_count = 0;
    let result = staging_keys
        .iter()
        .try_for_each(|staging| {
            staging.rename_to_final_key(client, overwrite)?;
            renamed_count += 1;
            Ok(())
        })
        .and_then(|()| key.create_manifest(client, ignores_case, None, overwrite));
    if result.is_err() && !overwrite {
        for shard_key in &key.shard_keys[..renamed_count] {
            _ = client.unlink_key(shard_key.as_bytes());
        }
    }
    result
}
