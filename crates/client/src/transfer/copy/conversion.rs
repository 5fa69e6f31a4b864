//! Converts a key in place for the other module of its server, so that no write can be lost between
//! the dump and the rename.

use anyhow::{Result, bail};
use bloomgate_protocol::errors::ErrorKind;
use redis::cmd;

use super::loading::{ensure_compatible_layout, load_staging_key};
use super::replacement::{MAX_ATTEMPTS, build_contention_error};
use crate::connection::{Client, NO_ARGS, RetryPolicy};
use crate::error::ErrorExt;
use crate::family::{KeyType, Module};
use crate::transfer::dump::DumpSource;
use crate::transfer::eviction::{ensure_can_set_no_evict_flag, has_no_evict_flag};
use crate::transfer::staging::StagingKey;
use crate::transfer::temporary_key::generate_temporary_key;

const CONVERSION_SCRIPT: &str = include_str!("conversion.lua");
const SWAP_SCRIPT: &str = include_str!("swap.lua");

/// Gives the filter `source` to the module of `target_type`. `client` is another client of the same
/// database.
pub fn convert_in_place(
    source: &mut DumpSource,
    client: &mut Client,
    target_type: KeyType,
) -> Result<()> {
    if [source.key_type.module, target_type.module].contains(&Module::ValkeyBloom) {
        return convert_through_client(source, client, target_type);
    }
    ensure_compatible_layout(target_type, source.read_header()?.cursor)?;
    convert_with_script(client, source.key, source.key_type, target_type)
}

/// Copies the filter, and swaps the copy in if the item count has not changed. Every add that sets a
/// bit increments that count.
fn convert_through_client(
    source: &mut DumpSource,
    client: &mut Client,
    target_type: KeyType,
) -> Result<()> {
    let key = source.key;
    let card_command = format!("{}.CARD", source.key_type.prefix());
    for _ in 0..MAX_ATTEMPTS {
        let item_count: u64 =
            client.execute_on_key(cmd(&card_command), key, NO_ARGS, RetryPolicy::Idempotent)?;
        let staging = StagingKey::new(client, key, target_type)?;
        let swap_command = cmd("EVAL")
            .arg((SWAP_SCRIPT, 2, key, staging.temporary_key()))
            .arg((&card_command, item_count))
            .take();
        let result = load_staging_key(source, client, &staging)
            .and_then(|_| client.execute_routed(key, &swap_command, RetryPolicy::FollowRedirects));
        staging.discard(client);
        match result {
            Ok(true) => return Ok(()),
            Err(error) if !error.is_module_error(ErrorKind::DumpInvalidated) => return Err(error),
            _ => {}
        }
    }
    bail!(build_contention_error())
}

/// Dumps, loads and renames the filter in one atomic script.
fn convert_with_script(
    client: &mut Client,
    key: &[u8],
    source_type: KeyType,
    target_type: KeyType,
) -> Result<()> {
    let is_no_evict = has_no_evict_flag(client, key)?;
    if is_no_evict {
        ensure_can_set_no_evict_flag(client, key)?;
    }
    let command = cmd("EVAL")
        .arg((CONVERSION_SCRIPT, 2, key, &generate_temporary_key(key)[..]))
        .arg((source_type.prefix(), target_type.prefix(), is_no_evict))
        .take();
    client.execute_routed(key, &command, RetryPolicy::FollowRedirects)
}
