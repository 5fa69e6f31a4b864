//! Scans the keyspace for filters, in pages that are too small to delay other clients noticeably.

use std::collections::BTreeSet;
use std::iter;
use std::num::NonZeroU16;

use anyhow::Result;
use bloomgate_protocol::shards::{Manifest, parse_shard_key};
use redis::{Value, cmd};

use crate::connection::{Client, NodeId, convert_error_reply};
use crate::error::{ErrorExt, RejectionReason};
use crate::family::{KeyType, Module};
use crate::keys::{ShardedKey, build_manifest_query, read_shard_count};

/// The `COUNT` of each `SCAN`.
const SCAN_PAGE_SIZE: usize = 500;

/// The `TYPE` reply and the display name of each type of RedisBloom that Bloomgate cannot load.
const UNSUPPORTED_TYPES: [(&str, &str); 3] = [
    ("CMSk-TYPE", "sketch"),
    ("TopK-TYPE", "top-k"),
    ("TDIS-TYPE", "t-digest"),
];

/// The filters whose names match a pattern.
pub struct Inventory {
    pub unsharded: Vec<KeyGroup>,
    /// The sharded filters that have a manifest and at least one shard.
    pub sharded: Vec<ShardedKey>,
    /// The keys of other modules that Bloomgate cannot load, each with its type's display name.
    pub unsupported: Vec<(Vec<u8>, &'static str)>,
}

/// The keys of one type on one node.
pub struct KeyGroup {
    pub node: NodeId,
    pub key_type: KeyType,
    pub keys: Vec<Vec<u8>>,
}

impl Inventory {
    /// Scans every primary for the glob `pattern`.
    pub fn scan(client: &mut Client, pattern: &str) -> Result<Self> {
        let mut groups = scan_filter_keys(client, pattern)?;
        let mut candidates = collect_sharded_names(&groups);
        if !pattern.ends_with('*') {
            let shard_groups = scan_filter_keys(client, &format!("{pattern}:*/*"))?;
            candidates.extend(collect_sharded_names(&shard_groups));
        }
        let mut sharded_names = BTreeSet::new();
        for (name, shard_count) in candidates {
            let manifest_count = match read_shard_count(client, &name) {
                Err(error) if error.is_rejected_for(RejectionReason::KeyDenied) => None,
                result => result?,
            };
            if manifest_count == Some(shard_count) {
                sharded_names.insert((name, shard_count));
            }
        }
        // A key that is named like a shard but has no manifest counts as an unsharded filter.
        for group in &mut groups {
            group.keys.retain(|key| {
                parse_sharded_name(key).is_none_or(|name| !sharded_names.contains(&name))
            });
        }
        Ok(Self {
            unsharded: groups,
            sharded: sharded_names
                .iter()
                .map(|(name, shard_count)| ShardedKey::new(name, Some(*shard_count)))
                .collect(),
            unsupported: scan_unsupported_keys(client, pattern)?,
        })
    }
}

fn scan_filter_keys(client: &mut Client, pattern: &str) -> Result<Vec<KeyGroup>> {
    let mut groups = Vec::new();
    for node in client.list_primaries()? {
        for (type_name, key_type) in client.module.list_key_types() {
            groups.push(KeyGroup {
                node,
                key_type,
                keys: scan_keys(client, node, pattern, &type_name.to_string_lossy())?,
            });
        }
    }
    Ok(groups)
}

fn scan_unsupported_keys(
    client: &mut Client,
    pattern: &str,
) -> Result<Vec<(Vec<u8>, &'static str)>> {
    let mut unsupported = Vec::new();
    // In drop-in mode, RedisBloom cannot be loaded.
    if client.module != Module::DROP_IN {
        for node in client.list_primaries()? {
            for (type_name, display_name) in UNSUPPORTED_TYPES {
                let keys = scan_keys(client, node, pattern, type_name)?;
                unsupported.extend(keys.into_iter().map(|key| (key, display_name)));
            }
        }
    }
    Ok(unsupported)
}

/// Returns the sharded filters whose manifest key matches `pattern`, including those with no shard
/// left. This reads a prefix of every matching string.
pub fn scan_manifests(client: &mut Client, pattern: &str) -> Result<Vec<ShardedKey>> {
    let mut sharded_keys = Vec::new();
    for node in client.list_primaries()? {
        // This keeps the reads from changing the eviction order. Servers before 7.2 reject it.
        let no_touch_command = cmd("CLIENT").arg(("NO-TOUCH", "ON")).take();
        client.send_pipeline_to_node(node, iter::once(no_touch_command))?;
        scan_pages(client, node, pattern, "string", |client, keys| {
            sharded_keys.extend(read_manifests(client, node, &keys)?);
            Ok(())
        })?;
    }
    Ok(sharded_keys)
}

/// Returns a sharded filter for each of the string `keys` on `node` that contains a manifest.
fn read_manifests(client: &mut Client, node: NodeId, keys: &[Vec<u8>]) -> Result<Vec<ShardedKey>> {
    let keys: Vec<&str> = keys
        .iter()
        .filter_map(|key| str::from_utf8(key).ok())
        .collect();
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let queries = keys.iter().map(|key| build_manifest_query(key));
    let replies = client.send_pipeline_to_node(node, queries)?;
    let mut sharded_keys = Vec::new();
    for (key, reply) in keys.into_iter().zip(replies) {
        let shard_count = match reply {
            Value::BulkString(value) => {
                Manifest::parse(&value).map(|manifest| manifest.shard_count)
            }
            Value::ServerError(reply) if convert_error_reply(&reply).is_acl_denied() => None,
            // The key has moved or changed its type since the scan, or the server is busy.
            _ => read_shard_count(client, key)?,
        };
        sharded_keys.extend(shard_count.map(|count| ShardedKey::new(key, Some(count))));
    }
    Ok(sharded_keys)
}

/// Returns the distinct keys on `node` that match `pattern` and have the type `type_name`.
fn scan_keys(
    client: &mut Client,
    node: NodeId,
    pattern: &str,
    type_name: &str,
) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    scan_pages(client, node, pattern, type_name, |_, page| {
        keys.extend(page);
        Ok(())
    })?;
    // `SCAN` can return a key more than once.
    keys.sort_unstable();
    keys.dedup();
    Ok(keys)
}

/// Calls `visit_page` with the keys of each `SCAN` reply.
fn scan_pages(
    client: &mut Client,
    node: NodeId,
    pattern: &str,
    type_name: &str,
    mut visit_page: impl FnMut(&mut Client, Vec<Vec<u8>>) -> Result<()>,
) -> Result<()> {
    let options = ("MATCH", pattern, "COUNT", SCAN_PAGE_SIZE, "TYPE", type_name);
    let mut cursor = 0_u64;
    loop {
        let command = cmd("SCAN").arg(cursor).arg(options).take();
        let (next_cursor, keys) = match client.execute_on_node(node, &command) {
            Err(error) if error.is_rejected_for(RejectionReason::UnknownType) => return Ok(()),
            result => result?,
        };
        visit_page(client, keys)?;
        cursor = next_cursor;
        if cursor == 0 {
            return Ok(());
        }
    }
}

fn collect_sharded_names(groups: &[KeyGroup]) -> BTreeSet<(String, NonZeroU16)> {
    let keys = groups.iter().flat_map(|group| &group.keys);
    keys.filter_map(|key| parse_sharded_name(key)).collect()
}

/// Returns the filter's name and shard count if `key` is named like a shard.
fn parse_sharded_name(key: &[u8]) -> Option<(String, NonZeroU16)> {
    let (name, shard_count) = parse_shard_key(str::from_utf8(key).ok()?)?;
    Some((name.to_owned(), shard_count))
}
