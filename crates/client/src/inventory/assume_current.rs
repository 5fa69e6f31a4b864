//! Clears the stale state of every filter that matches a pattern.

use anyhow::Result;
use redis::Value;

use super::scan::{Inventory, KeyGroup};
use crate::connection::{Client, RetryPolicy};
use crate::error::ErrorExt;
use crate::family::KeyType;
use crate::keys::read_key_type;
use crate::remote::read_key_stats;

/// The number of `SETSTALE` commands in one round trip.
const PIPELINE_DEPTH: usize = 500;

/// Clears the stale state of Bloomgate's filters whose names match the glob `pattern`. Returns the
/// number of matching filters, stale or not.
pub fn assume_current(client: &mut Client, pattern: &str) -> Result<usize> {
    let inventory = Inventory::scan(client, pattern)?;
    let mut filter_count = inventory.sharded.len();
    for key in &inventory.sharded {
        for shard_key in key.shard_keys.iter().map(String::as_bytes) {
            if let Some(key_type) = read_key_type(client, shard_key)? {
                clear_key(client, shard_key, key_type)?;
            }
        }
        client.wait_for_replicas(&key.shard_keys)?;
    }
    for group in &inventory.unsharded {
        if !group.key_type.is_external() {
            clear_group(client, group)?;
            client.wait_for_replicas(&group.keys)?;
            filter_count += group.keys.len();
        }
    }
    Ok(filter_count)
}

fn clear_group(client: &mut Client, group: &KeyGroup) -> Result<()> {
    for page in group.keys.chunks(PIPELINE_DEPTH) {
        let build_command = |key| {
            group
                .key_type
                .build_command("SETSTALE")
                .arg((key, "NO"))
                .take()
        };
        let replies = client.send_pipeline_to_node(group.node, page.iter().map(build_command))?;
        for (key, reply) in page.iter().zip(replies) {
            // The key has moved or was deleted since the scan, or the server is busy.
            if reply != Value::Okay {
                clear_key(client, key, group.key_type)?;
            }
        }
    }
    Ok(())
}

/// Does nothing for a key that no longer exists, is still loading, or belongs to RedisBloom.
fn clear_key(client: &mut Client, key: &[u8], key_type: KeyType) -> Result<()> {
    let policy = RetryPolicy::Idempotent;
    match read_key_stats(client, key, key_type, policy) {
        Ok(stats) if stats.is_stale && !stats.is_loading_chunks => {
            client.execute_on_key(key_type.build_command("SETSTALE"), key, "NO", policy)
        }
        Err(error) if !error.is_filter_missing() => Err(error),
        _ => Ok(()),
    }
}
