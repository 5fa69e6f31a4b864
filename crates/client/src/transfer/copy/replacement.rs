//! Copies all keys of one filter, so that the target ends up with a current copy or with none.
//!
//! The source's dump headers are compared before the renames, so a failure normally leaves the
//! target unchanged. They are compared again afterwards, because a rename discards any write that
//! an application has sent to both servers since the first comparison.

use std::collections::BTreeSet;

use anyhow::{Error, Result, bail};
use bloomgate_input::escape_bytes;
use bloomgate_protocol::errors::ErrorKind;
use redis::cmd;

use super::loading::load_staging_key;
use crate::connection::{Client, NO_ARGS, RetryPolicy};
use crate::error::{ClientError, ErrorExt};
use crate::family::{KeyType, Module};
use crate::remote::read_key_stats;
use crate::transfer::dump::{DumpHeader, DumpSource, is_redisbloom_layout};
use crate::transfer::eviction::has_no_evict_flag;
use crate::transfer::staging::StagingKey;

/// The maximum number of attempts to copy a filter that other clients are writing to.
pub const MAX_ATTEMPTS: usize = 10;

/// The replacement of one filter on the target.
pub struct Replacement<'a> {
    pub source: &'a mut Client,
    pub target: &'a mut Client,
    /// The module that receives the filter.
    pub target_module: Module,
    pub overwrite: bool,
    /// Collects the routing keys of the writes to `target`.
    pub unreplicated_keys: &'a mut BTreeSet<Vec<u8>>,
}

/// The key that stores a filter's shard count.
#[derive(Clone, Copy)]
pub struct Manifest<'a> {
    pub key: &'a [u8],
    pub exists_on_target: bool,
}

/// The progress of one key. An unsharded filter has one.
struct ShardCopy<'a> {
    key: &'a [u8],
    key_type: KeyType,
    /// The source's header at the time of the copy. `None` if the copy is missing or outdated.
    header: Option<DumpHeader>,
    staging: Option<StagingKey<'a>>,
    /// True if `key` on the target is a copy that this replacement has made.
    is_renamed: bool,
}

impl Replacement<'_> {
    /// Copies the filter that consists of `typed_keys`, and of `manifest` if it is sharded.
    pub fn copy_filter(
        &mut self,
        typed_keys: &[(&[u8], KeyType)],
        manifest: Option<Manifest>,
    ) -> Result<()> {
        let mut shards: Vec<ShardCopy> = typed_keys
            .iter()
            .map(|&(key, key_type)| ShardCopy {
                key,
                key_type,
                header: None,
                staging: None,
                is_renamed: false,
            })
            .collect();
        let result = match manifest {
            Some(manifest) => self.copy_with_manifest(&mut shards, manifest),
            None => self.copy_until_unchanged(&mut shards),
        };
        result.map_err(|error| self.roll_back(&shards, error))
    }

    /// Renames the manifest last, so that no reader finds only some of the shards.
    fn copy_with_manifest(&mut self, shards: &mut [ShardCopy], manifest: Manifest) -> Result<()> {
        let key = manifest.key;
        let value: Option<Vec<u8>> =
            self.source
                .execute_on_key(cmd("GET"), key, NO_ARGS, RetryPolicy::Idempotent)?;
        let value = value.ok_or_else(ClientError::new_filter_not_found)?;
        let staging = self.create_staging_key(key, shards[0].key_type)?;
        staging
            .store_manifest(self.target, &value)
            .and_then(|()| self.copy_no_evict_flag(&staging, key))
            .and_then(|()| self.copy_until_unchanged(shards))
            .and_then(|()| self.copy_ttl(&staging, key))
            .and_then(|()| staging.rename_to_final_key(self.target, manifest.exists_on_target))
            .inspect_err(|_| staging.discard(self.target))
    }

    /// On success the target has every write that the source had received before the last rename.
    fn copy_until_unchanged(&mut self, shards: &mut [ShardCopy]) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            for shard in shards.iter_mut().filter(|shard| shard.header.is_none()) {
                match self.stage_shard(shard) {
                    Err(error) if error.is_module_error(ErrorKind::DumpInvalidated) => {}
                    result => result?,
                }
            }
            if self.verify_headers(shards)? {
                self.rename_shards(shards)?;
                if self.verify_headers(shards)? {
                    return Ok(());
                }
            }
        }
        bail!(build_contention_error())
    }

    fn create_staging_key<'k>(
        &mut self,
        key: &'k [u8],
        key_type: KeyType,
    ) -> Result<StagingKey<'k>> {
        let staging = StagingKey::new(
            self.target,
            key,
            KeyType::new(key_type.family, self.target_module),
        )?;
        self.unreplicated_keys
            .insert(staging.temporary_key().to_owned());
        Ok(staging)
    }

    /// Dumps `shard` from the source into a new staging key on the target.
    fn stage_shard(&mut self, shard: &mut ShardCopy) -> Result<()> {
        if let Some(outdated) = shard.staging.take() {
            outdated.discard(self.target);
        }
        let staging = shard
            .staging
            .insert(self.create_staging_key(shard.key, shard.key_type)?);
        let target_type = KeyType::new(shard.key_type.family, self.target_module);
        let mut source = DumpSource {
            client: self.source,
            key: shard.key,
            key_type: shard.key_type,
        };
        let header = load_staging_key(&mut source, self.target, staging)?;
        // A dump in RedisBloom's format cannot carry the stale state.
        if is_redisbloom_layout(target_type.family, header.cursor)
            && !(shard.key_type.is_external() || target_type.is_external())
            && read_key_stats(
                self.source,
                shard.key,
                shard.key_type,
                RetryPolicy::Idempotent,
            )?
            .is_stale
        {
            staging.set_stale(self.target, true)?;
        }
        self.copy_no_evict_flag(staging, shard.key)?;
        shard.header = Some(header);
        Ok(())
    }

    /// Clears `header` of each shard whose source has changed. Returns true if all are current.
    fn verify_headers(&mut self, shards: &mut [ShardCopy]) -> Result<bool> {
        for shard in shards.iter_mut() {
            let mut source = DumpSource {
                client: self.source,
                key: shard.key,
                key_type: shard.key_type,
            };
            let current_header = source.read_header()?;
            shard.header.take_if(|header| *header != current_header);
        }
        Ok(shards.iter().all(|shard| shard.header.is_some()))
    }

    fn rename_shards(&mut self, shards: &mut [ShardCopy]) -> Result<()> {
        for shard in shards.iter() {
            if let Some(staging) = &shard.staging {
                self.copy_ttl(staging, shard.key)?;
            }
        }
        for shard in shards {
            if let Some(staging) = &shard.staging {
                let result =
                    staging.rename_to_final_key(self.target, self.overwrite || shard.is_renamed);
                shard.is_renamed |= match &result {
                    Ok(()) => true,
                    Err(error) if error.is_rejection() => false,
                    // The reply was lost, so the command may have run.
                    Err(_) => !staging.exists(self.target)?,
                };
                result?;
                shard.staging = None;
            }
        }
        Ok(())
    }

    /// Sets `NO-EVICT` on `staging` if the source `key`, or the key to be replaced, has that flag.
    fn copy_no_evict_flag(&mut self, staging: &StagingKey, key: &[u8]) -> Result<()> {
        if has_no_evict_flag(self.source, key)? {
            staging.set_no_evict_flag(self.target)
        } else if self.overwrite {
            staging.inherit_no_evict_flag(self.target)
        } else {
            Ok(())
        }
    }

    /// Copies the remaining TTL of `key`, so that the two servers' clocks need not agree.
    fn copy_ttl(&mut self, staging: &StagingKey, key: &[u8]) -> Result<()> {
        let ttl_ms: i64 =
            self.source
                .execute_on_key(cmd("PTTL"), key, NO_ARGS, RetryPolicy::Idempotent)?;
        match ttl_ms {
            -1 => staging.set_final_ttl(self.target, None),
            1.. => staging.set_final_ttl(self.target, Some(ttl_ms as u64)),
            _ => bail!(ClientError::new_filter_not_found()),
        }
    }

    /// Deletes every key that this replacement has written, and adds the target's state to `error`.
    fn roll_back(&mut self, shards: &[ShardCopy], error: Error) -> Error {
        for staging in shards.iter().filter_map(|shard| shard.staging.as_ref()) {
            staging.discard(self.target);
        }
        let mut renamed_shards = shards.iter().filter(|shard| shard.is_renamed).peekable();
        if renamed_shards.peek().is_none() {
            return error;
        }
        for ShardCopy { key, .. } in renamed_shards {
            if let Err(unlink_error) = self.target.unlink_key(key) {
                return unlink_error.context(format!(
                    "{error:#}; the copy may lack items, so delete the filter from the target; \
                     UNLINK {} failed",
                    escape_bytes(key)
                ));
            }
        }
        error.context("the copy may have lacked items, and was deleted from the target")
    }
}

pub fn build_contention_error() -> ClientError {
    ClientError::from_rejection(format!(
        "the source key changed during each of {MAX_ATTEMPTS} attempts; stop its writers, or run \
         `CLIENT PAUSE <milliseconds> WRITE` on the source server, and copy again"
    ))
}
