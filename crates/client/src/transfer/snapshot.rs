//! A point-in-time dump of a filter that other clients are writing to.
//!
//! The preferred method dumps a `COPY` of the key. Where that is impossible, one read-only script
//! returns all chunks, which blocks the server for longer and needs twice the memory.

use anyhow::{Context, Result, bail, ensure};
use bloomgate_input::escape_bytes;
use bloomgate_protocol::errors::ErrorKind;
use indicatif::HumanBytes;
use redis::{Cmd, FromRedisValue, InfoDict, cmd};

use super::dump::{DumpSource, is_redisbloom_layout};
use super::temporary_key::{TEMPORARY_TTL_SECONDS, generate_temporary_key};
use crate::connection::{Client, RetryPolicy};
use crate::error::{ClientError, ErrorExt, RejectionReason};
use crate::external::redisbloom::dump_empty_cuckoo;

const SNAPSHOT_SCRIPT: &str = include_str!("snapshot.lua");
const MEMORY_HINT: &str =
    "free memory or raise maxmemory, export from a replica, or pause the writers";

/// Calls `on_chunk` with each cursor and chunk of the filter as it was at one instant.
pub fn read_snapshot(
    source: &mut DumpSource,
    on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    // RedisBloom has no `COPY`, and may be the module of a replica while a filter has its layout.
    let supports_copy = !is_redisbloom_layout(source.key_type.family, source.read_header()?.cursor);
    let snapshot_key = generate_temporary_key(source.key);
    if supports_copy && is_writable(source.client, &snapshot_key) {
        ensure_free_memory(source, 1)?;
        match create_copy(source, &snapshot_key) {
            Err(error) if error.is_acl_denied() => {}
            copy_result => {
                let read_result =
                    copy_result.and_then(|()| read_copy(source, &snapshot_key, on_chunk));
                let unlink_result = source.client.unlink_key(&snapshot_key).with_context(|| {
                    format!(
                        "cannot delete the snapshot key {}, which expires in {TEMPORARY_TTL_SECONDS} s",
                        escape_bytes(&snapshot_key)
                    )
                });
                return read_result.and(unlink_result);
            }
        }
    }
    // The script needs one copy in the Lua heap, and one in the output buffer.
    ensure_free_memory(source, 2)?;
    read_with_script(source, on_chunk)
}

/// Returns false on a read-only replica, and if the user could not clean up `snapshot_key`.
fn is_writable(client: &mut Client, snapshot_key: &[u8]) -> bool {
    let expire_command = build_expire_command(snapshot_key);
    client.unlink_key(snapshot_key).is_ok()
        && client
            .execute_routed::<()>(snapshot_key, &expire_command, RetryPolicy::Idempotent)
            .is_ok()
}

fn build_expire_command(snapshot_key: &[u8]) -> Cmd {
    cmd("EXPIRE")
        .arg(snapshot_key)
        .arg(TEMPORARY_TTL_SECONDS)
        .take()
}

/// Fails if `copy_count` copies of the filter would exceed a memory limit. Under an eviction policy
/// the server would accept them and evict other keys, possibly the filter itself.
fn ensure_free_memory(source: &mut DumpSource, copy_count: u64) -> Result<()> {
    let usage_command = cmd("MEMORY").arg("USAGE").arg(source.key).take();
    let filter_bytes = query_if_permitted::<Option<u64>>(source, &usage_command)?.flatten();
    let info = query_if_permitted::<InfoDict>(source, cmd("INFO").arg("memory"))?;
    let (Some(filter_bytes), Some(info)) = (filter_bytes, info) else {
        return Ok(());
    };
    let get_field = |name| info.get::<u64>(name).unwrap_or(0);
    let required_bytes = filter_bytes.saturating_mul(copy_count);
    let used_bytes = get_field("used_memory");
    for limit_name in ["maxmemory", "total_system_memory"] {
        let limit_bytes = get_field(limit_name);
        ensure!(
            limit_bytes == 0 || required_bytes <= limit_bytes.saturating_sub(used_bytes),
            "not enough memory for a snapshot of {}: used_memory is {} and {limit_name} is {}; {MEMORY_HINT}",
            HumanBytes(required_bytes),
            HumanBytes(used_bytes),
            HumanBytes(limit_bytes)
        );
    }
    Ok(())
}

/// Executes `command` on the node of the filter. Returns `None` if the server rejects it.
fn query_if_permitted<T: FromRedisValue>(
    source: &mut DumpSource,
    command: &Cmd,
) -> Result<Option<T>> {
    match source
        .client
        .execute_routed(source.key, command, RetryPolicy::Idempotent)
    {
        Err(error) if error.is_rejection() => Ok(None),
        result => result.map(Some),
    }
}

/// Copies the filter to `snapshot_key`. `COPY` and `EXPIRE` are pipelined, so SIGKILL cannot leave
/// that key without a TTL.
fn create_copy(source: &mut DumpSource, snapshot_key: &[u8]) -> Result<()> {
    let commands = [
        cmd("COPY")
            .arg(source.key)
            .arg(snapshot_key)
            .arg("REPLACE")
            .take(),
        build_expire_command(snapshot_key),
    ];
    let get_command = |index: usize| commands[index].clone();
    match source.client.execute_pipelined::<bool>(
        &[source.key; 2],
        get_command,
        RetryPolicy::Idempotent,
    ) {
        Ok(replies) => ensure!(replies[0], ClientError::new_filter_not_found()),
        Err(error) if error.is_rejected_for(RejectionReason::OutOfMemory) => bail!(
            "not enough memory for a snapshot; {MEMORY_HINT} ({})",
            error.root_cause()
        ),
        Err(error) => return Err(error),
    }
    // After a redirect, the pipelined `EXPIRE` may have run before `COPY`.
    source
        .client
        .execute_routed(source.key, &commands[1], RetryPolicy::Idempotent)
}

fn read_copy(
    source: &mut DumpSource,
    snapshot_key: &[u8],
    on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut snapshot = DumpSource {
        client: source.client,
        key: snapshot_key,
        key_type: source.key_type,
    };
    match snapshot.read_all_chunks(on_chunk) {
        Err(error) if error.is_module_error(ErrorKind::NotFound) => bail!(
            "the snapshot key {} was evicted or deleted; {MEMORY_HINT}",
            escape_bytes(snapshot_key)
        ),
        result => result.map(drop),
    }
}

fn read_with_script(
    source: &mut DumpSource,
    mut on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    // `EVAL_RO` may be denied, and Redis 6.2 does not have it.
    let probe_reply = query_if_permitted::<()>(source, cmd("EVAL_RO").arg("return").arg(0))?;
    let eval_name = if probe_reply.is_some() {
        "EVAL_RO"
    } else {
        "EVAL"
    };
    let (command, prefix) = (
        cmd(eval_name).arg(SNAPSHOT_SCRIPT).arg(1).take(),
        source.key_type.prefix(),
    );
    let script_result =
        source
            .client
            .execute_on_key(command, source.key, prefix, RetryPolicy::Idempotent);
    let chunks: Vec<(u64, Vec<u8>)> = match script_result {
        Err(error) if error.is_acl_denied() => bail!(
            "the filter changed during the export, and the user may not take a snapshot; \
             grant +eval_ro (+eval on Redis 6.2), or pause the writers ({error})"
        ),
        result => result?,
    };
    // The server collects Lua garbage only as further scripts run. A failure here loses no data.
    _ = query_if_permitted::<()>(source, cmd(eval_name).arg("collectgarbage()").arg(0));
    if chunks.is_empty() {
        return dump_empty_cuckoo(source.client, source.key, on_chunk);
    }
    chunks
        .iter()
        .try_for_each(|(cursor, chunk)| on_chunk(*cursor, chunk))
}
