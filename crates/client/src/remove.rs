//! Removes items from a filter, or deletes a whole filter.

use anyhow::{Context, Result, ensure};
use bloomgate_input::Input;
use indicatif::HumanCount;

use crate::connection::{Client, RetryPolicy};
use crate::hooks::Phase;
use crate::keys::{ShardedKey, read_key_type};
use crate::remote::RemoteFilter;

/// The result of [`remove_items`].
#[derive(Clone, Copy, Debug)]
pub struct RemoveReport {
    pub removed_count: u64,
    /// The number of items that the filter did not contain.
    pub absent_count: u64,
}

/// Removes the items of `input` from a cuckoo or counting filter. No command is sent twice, because
/// a second removal can remove a different item.
pub fn remove_items(filter: &mut RemoteFilter, input: &Input) -> Result<RemoveReport> {
    let name = &filter.key.name;
    let hooks = filter.client.hooks.clone();
    ensure!(
        filter.key_type.family.is_multiset(),
        "{name} is not a counting filter or a cuckoo filter; to drop items from a plain filter, \
         use `load --replace`"
    );
    ensure!(
        !filter.read_state()?.is_load_in_progress(),
        "{name} is being loaded, and removes nothing until that load is finished; retry then"
    );
    // The operation cannot be repeated, so a malformed file must fail before the first removal.
    input.count_items(hooks.start_pass(Phase::Counting, input))?;
    let routing = filter.read_routing()?;
    let (mut item_count, mut removed_count) = (0, 0);
    let progress = hooks.start_pass(Phase::Removing, input);
    input
        .read_batches(routing, 1, progress, |batches| {
            let policy = RetryPolicy::FollowRedirects;
            removed_count += filter.execute_bulk_count("BULKDEL", &[], &batches, policy)?;
            item_count += batches[0].item_count();
            Ok(())
        })
        .and_then(|()| filter.wait_for_replicas())
        .with_context(|| {
            format!(
                "stopped after {} items (removing those again could cause false negatives)",
                HumanCount(item_count)
            )
        })?;
    // `BULKDEL` treats a missing key as an empty filter, so this also detects a deleted key.
    ensure!(
        !filter.read_state()?.is_load_in_progress(),
        "a reload of {name} started during the removal, so some items may remain until the next \
         reload"
    );
    Ok(RemoveReport {
        removed_count,
        absent_count: item_count - removed_count,
    })
}

/// Deletes the filter `key`, with all its shards and its manifest.
pub fn delete_filter(client: &mut Client, key: &ShardedKey) -> Result<()> {
    let mut exists = key.exists(client)?;
    // This fails before any deletion if a key is not a filter. Shards can exist without a manifest.
    for shard_key in &key.shard_keys {
        exists |= read_key_type(client, shard_key)?.is_some();
    }
    ensure!(exists, "there is no filter {}", key.name);
    // The manifest is deleted last, so that a retry still finds the shards.
    let manifest_key = key.shard_count.map(|_| &key.name);
    let all_keys: Vec<&String> = key.shard_keys.iter().chain(manifest_key).collect();
    for key in &all_keys {
        client.unlink_key(key.as_bytes())?;
    }
    client.wait_for_replicas(&all_keys)
}
