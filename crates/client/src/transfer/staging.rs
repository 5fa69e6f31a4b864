//! A temporary key that receives a filter's chunks, and is renamed when it is complete.

use anyhow::{Result, bail, ensure};
use bloomgate_input::escape_bytes;
use bloomgate_protocol::errors::ErrorKind;
use bloomgate_protocol::stats::FilterStats;
use redis::{Cmd, FromRedisValue, ToRedisArgs, cmd};

use super::eviction::{SetFlagResult, has_no_evict_flag, set_no_evict_flag};
use super::temporary_key::{TEMPORARY_TTL_SECONDS, generate_temporary_key};
use crate::connection::{Client, NO_ARGS, RetryPolicy};
use crate::error::{ClientError, ErrorExt};
use crate::family::KeyType;
use crate::hooks::Hooks;
use crate::stats::decode_stats;

pub struct StagingKey<'a> {
    final_key: &'a [u8],
    temporary_key: Vec<u8>,
    pub key_type: KeyType,
}

/// Returns the error for a destination `key` that exists, when `--force` is not given.
pub fn build_key_exists_error(key: impl AsRef<[u8]>) -> ClientError {
    let key = escape_bytes(key.as_ref());
    ClientError::from_rejection(format!("{key} exists; give --force to overwrite it"))
}

impl<'a> StagingKey<'a> {
    /// Chooses a temporary key for `final_key`. The first chunk creates it.
    pub fn new(client: &mut Client, final_key: &'a [u8], key_type: KeyType) -> Result<Self> {
        let temporary_key = generate_temporary_key(final_key);
        // The command follows any redirects, so that later writes go directly to the key's node.
        client.read_type_name(&temporary_key)?;
        Ok(Self {
            final_key,
            temporary_key,
            key_type,
        })
    }

    /// Runs an `operation` that writes staging keys, and that discards them if it is cancelled.
    /// There is no timeout handler: if the server does not respond, the keys expire by their TTL.
    pub fn run_critical_section<T>(
        hooks: &Hooks,
        operation: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        hooks.run_critical_section(|| {}, operation)
    }

    pub fn temporary_key(&self) -> &[u8] {
        &self.temporary_key
    }

    /// Loads one chunk, and resets the temporary TTL.
    pub fn load_chunk(&self, client: &mut Client, cursor: u64, chunk: &[u8]) -> Result<()> {
        let command = self.key_type.build_command("LOADCHUNK");
        self.execute_command::<()>(client, command, (cursor, chunk))?;
        self.execute_expiry_command(client, cmd("EXPIRE"), TEMPORARY_TTL_SECONDS)
    }

    /// Creates the key from a `DUMP` payload, with the temporary TTL.
    pub fn restore_payload(&self, client: &mut Client, payload: &[u8]) -> Result<()> {
        self.execute_command(
            client,
            cmd("RESTORE"),
            (TEMPORARY_TTL_SECONDS * 1_000, payload),
        )
    }

    /// Stores a shard manifest instead of a filter.
    pub fn store_manifest(&self, client: &mut Client, manifest: &[u8]) -> Result<()> {
        self.execute_command(client, cmd("SET"), (manifest, "EX", TEMPORARY_TTL_SECONDS))
    }

    pub fn exists(&self, client: &mut Client) -> Result<bool> {
        client.execute_on_key(
            cmd("EXISTS"),
            &self.temporary_key,
            NO_ARGS,
            RetryPolicy::Idempotent,
        )
    }

    pub fn read_stats(&self, client: &mut Client) -> Result<FilterStats> {
        decode_stats(self.execute_command(client, self.key_type.build_command("STATS"), NO_ARGS)?)
    }

    pub fn set_stale(&self, client: &mut Client, is_stale: bool) -> Result<()> {
        let state = if is_stale { "YES" } else { "NO" };
        self.execute_command(client, self.key_type.build_command("SETSTALE"), state)
    }

    /// Sets `NO-EVICT` if the key that the rename will replace has that flag.
    pub fn inherit_no_evict_flag(&self, client: &mut Client) -> Result<()> {
        if has_no_evict_flag(client, self.final_key)? {
            self.set_no_evict_flag(client)?;
        }
        Ok(())
    }

    /// Sets `NO-EVICT`, or reports a warning if the server does not support that flag.
    pub fn set_no_evict_flag(&self, client: &mut Client) -> Result<()> {
        match set_no_evict_flag(client, &self.temporary_key, self.final_key)? {
            SetFlagResult::Set => {}
            SetFlagResult::KeyMissing => bail!(build_eviction_error()),
            SetFlagResult::Unsupported => client.hooks.report_warning(&format!(
                "the copy of {} has no NO-EVICT flag, because the target server has no BLESS \
                 command; protect it with maxmemory-policy",
                escape_bytes(self.final_key)
            )),
        }
        Ok(())
    }

    /// Replaces the temporary TTL with `ttl_ms`, or removes it if `ttl_ms` is `None`.
    pub fn set_final_ttl(&self, client: &mut Client, ttl_ms: Option<u64>) -> Result<()> {
        let command_name = ttl_ms.map_or("PERSIST", |_| "PEXPIRE");
        self.execute_expiry_command(client, cmd(command_name), ttl_ms)
    }

    /// Renames the temporary key. Unless `overwrite` is set, this fails if the final key exists.
    pub fn rename_to_final_key(&self, client: &mut Client, overwrite: bool) -> Result<()> {
        let command = cmd(if overwrite { "RENAME" } else { "RENAMENX" });
        let is_renamed: bool = self.execute_command(client, command, self.final_key)?;
        ensure!(is_renamed, build_key_exists_error(self.final_key));
        Ok(())
    }

    /// Deletes the temporary key. An error is ignored, so that it cannot hide the earlier error
    /// that caused the cleanup.
    pub fn discard(&self, client: &mut Client) {
        _ = client.unlink_key(&self.temporary_key);
    }

    fn execute_expiry_command(
        &self,
        client: &mut Client,
        command: Cmd,
        ttl: impl ToRedisArgs,
    ) -> Result<()> {
        let key_exists: bool = self.execute_command(client, command, ttl)?;
        ensure!(key_exists, build_eviction_error());
        Ok(())
    }

    fn execute_command<T: FromRedisValue>(
        &self,
        client: &mut Client,
        command: Cmd,
        args: impl ToRedisArgs,
    ) -> Result<T> {
        let policy = RetryPolicy::FollowRedirects;
        match client.execute_on_key(command, &self.temporary_key, args, policy) {
            Err(error) if error.is_module_error(ErrorKind::NotFound) => {
                bail!(build_eviction_error())
            }
            result => result,
        }
    }
}

fn build_eviction_error() -> ClientError {
    ClientError::from_rejection(
        "its temporary key was evicted or deleted, and nothing was imported; free memory or raise \
         maxmemory, and retry",
    )
}
