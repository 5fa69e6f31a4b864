//! `--if-stale`: decides whether a filter needs a reload, and delays that after a promotion.
//!
//! An old primary can accept inserts until it learns of its demotion. A reload that reads its source
//! before then would miss those items.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use bloomgate_protocol::stats::FilterStats;

use crate::connection::{Client, RetryPolicy};
use crate::keys::{ShardedKey, read_bloomgate_family};
use crate::remote::read_key_stats;

/// Returns true if the filter `key` is stale, missing or awaits its initial load, and no loader is
/// working on it. It first waits until the last promotion is `promotion_delay` old.
pub fn wait_until_reload_is_due(
    client: &mut Client,
    key: &ShardedKey,
    promotion_delay: Duration,
) -> Result<bool> {
    if !needs_reload(client, key)? {
        return Ok(false);
    }
    // Another loader may have started during the wait.
    Ok(!wait_after_promotion(client, key, promotion_delay)? || needs_reload(client, key)?)
}

fn needs_reload(client: &mut Client, key: &ShardedKey) -> Result<bool> {
    let shards = read_existing_shards(client, key)?;
    // Without this test, a load that outlasts the job's period would be taken over forever.
    if shards.iter().any(|stats| stats.is_loader_connected) {
        return Ok(false);
    }
    Ok(!key.exists(client)?
        || shards.len() < key.shard_keys.len()
        || shards
            .iter()
            .any(|stats| stats.is_stale || stats.is_initializing))
}

/// Waits until the last promotion that may have affected `key` is `delay` old. Returns true if that
/// took any time.
pub fn wait_after_promotion(
    client: &mut Client,
    key: &ShardedKey,
    delay: Duration,
) -> Result<bool> {
    let mut awaited_time_ms = None;
    loop {
        // A missing filter records no promotion, and a server knows only its own.
        let shards = read_existing_shards(client, key)?;
        let promoted_at_ms = (shards.iter().filter_map(FilterStats::get_promotion_time_ms))
            .chain(client.read_promotion_time_ms(&key.shard_keys)?)
            .max();
        let Some(time_ms) = promoted_at_ms.filter(|_| promoted_at_ms > awaited_time_ms) else {
            return Ok(awaited_time_ms.is_some());
        };
        let now_ms = client.read_server_time_ms(&key.shard_keys[0])?;
        let age_ms = now_ms.map_or(0, |now_ms| now_ms.saturating_sub(time_ms));
        let remaining = delay.saturating_sub(Duration::from_millis(age_ms));
        if remaining.is_zero() {
            return Ok(awaited_time_ms.is_some());
        }
        client.hooks.report_warning(&format!(
            "a replica was promoted {} s ago; waiting {} s for --promotion-delay, until the old \
             primary has stopped accepting writes",
            age_ms / 1_000,
            remaining.as_millis().div_ceil(1_000)
        ));
        thread::sleep(remaining);
        awaited_time_ms = Some(time_ms);
    }
}

fn read_existing_shards(client: &mut Client, key: &ShardedKey) -> Result<Vec<FilterStats>> {
    let mut shards = Vec::new();
    for shard_key in &key.shard_keys {
        if let Some(family) = read_bloomgate_family(client, shard_key)? {
            let (key_type, policy) = (client.get_key_type(family), RetryPolicy::Idempotent);
            shards.push(read_key_stats(
                client,
                shard_key.as_bytes(),
                key_type,
                policy,
            )?);
        }
    }
    Ok(shards)
}
