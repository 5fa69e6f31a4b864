//! Reads the statistics of every filter that matches a pattern.

use std::cmp::Reverse;

use anyhow::Result;
use bloomgate_protocol::family::Family;
use redis::Value;

use super::entry::ListEntry;
use super::scan::{Inventory, KeyGroup, scan_manifests};
use crate::connection::{Client, RetryPolicy};
use crate::error::{ErrorExt, RejectionReason};
use crate::keys::{ShardedKey, read_key_type};
use crate::remote::read_key_stats;
use crate::stats::decode_stats;

/// The number of `STATS` commands in one round trip. Each samples its filter's bits.
const PIPELINE_DEPTH: usize = 50;

/// Returns the filters whose names match the glob `pattern`, by descending size and then by key.
pub fn list_filters(client: &mut Client, pattern: &str) -> Result<Vec<ListEntry>> {
    let inventory = Inventory::scan(client, pattern)?;
    let mut entries = Vec::new();
    for group in inventory.unsharded {
        append_group_entries(client, group, &mut entries)?;
    }
    // The inventory finds a sharded filter by its shards, so it lacks one that has lost them all.
    let mut sharded_keys = inventory.sharded;
    sharded_keys.extend(scan_manifests(client, pattern)?);
    sharded_keys.sort_unstable_by(|left, right| left.name.cmp(&right.name));
    sharded_keys.dedup_by(|left, right| left.name == right.name);
    for key in &sharded_keys {
        entries.push(read_sharded_entry(client, key)?);
    }
    for (key, kind) in inventory.unsupported {
        entries.push(ListEntry::from_unsupported_key(key, kind));
    }

    // A key that migrates during the scan can be found on two nodes.
    entries.sort_unstable_by(|left, right| left.key.cmp(&right.key));
    entries.dedup_by(|left, right| left.key == right.key);
    entries.sort_by_key(|entry| Reverse(entry.memory_bytes));
    Ok(entries)
}

/// Appends an entry for each key of `group` that still exists and that the user may read.
fn append_group_entries(
    client: &mut Client,
    group: KeyGroup,
    entries: &mut Vec<ListEntry>,
) -> Result<()> {
    let KeyGroup {
        node,
        key_type,
        mut keys,
    } = group;
    while !keys.is_empty() {
        let page = keys.split_off(keys.len().saturating_sub(PIPELINE_DEPTH));
        let replies = if key_type.is_external() {
            // An external module has no `STATS`, so each key is read individually below.
            vec![Value::Nil; page.len()]
        } else {
            let build_command = |key| key_type.build_command("STATS").arg(key).take();
            client.send_pipeline_to_node(node, page.iter().map(build_command))?
        };
        for (key, reply) in page.into_iter().zip(replies) {
            let result = match reply {
                Value::Array(_) => decode_stats(reply),
                // The key has moved or was deleted since the scan, or the server is busy.
                _ => read_key_stats(client, &key, key_type, RetryPolicy::Idempotent),
            };
            match result {
                Ok(stats) => entries.push(ListEntry::from_stats(key, key_type, &stats)),
                Err(error) if error.is_filter_missing() => {}
                Err(error) => match error.rejection_reason() {
                    Some(RejectionReason::KeyDenied) => {}
                    Some(RejectionReason::UnsupportedFilter) => {
                        entries.push(ListEntry::from_unsupported_key(key, key_type.family.name()));
                    }
                    _ => return Err(error),
                },
            }
        }
    }
    Ok(())
}

fn read_sharded_entry(client: &mut Client, key: &ShardedKey) -> Result<ListEntry> {
    let mut shards = Vec::new();
    let mut key_type = client.get_key_type(Family::Bloom);
    for shard_key in key.shard_keys.iter().map(String::as_bytes) {
        if let Some(shard_type) = read_key_type(client, shard_key)? {
            key_type = shard_type;
            let stats = read_key_stats(client, shard_key, key_type, RetryPolicy::Idempotent)?;
            shards.push(stats);
        }
    }
    Ok(ListEntry::from_shards(key, key_type, &shards))
}
