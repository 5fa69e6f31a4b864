//! Copies filters sequentially, with one client for the source and one for the target.

use std::collections::BTreeSet;
use std::mem;

use anyhow::{Context, Result, ensure};
use redis::cmd;

use super::conversion::convert_in_place;
use super::options::CopyOptions;
use super::replacement::{Manifest, Replacement};
use crate::connection::{Client, RetryPolicy};
use crate::error::{ClientError, ErrorExt};
use crate::family::{KeyType, Module};
use crate::hooks::Hooks;
use crate::keys::{ShardedKey, read_key_type};
use crate::transfer::dump::DumpSource;
use crate::transfer::staging::build_key_exists_error;
use crate::transfer::temporary_key::generate_temporary_key;

/// The number of written keys after which a worker waits for the target's replicas.
const MAX_UNREPLICATED_KEYS: usize = 1_000;
/// The TTL of the key that tests whether the source and the target are the same database.
const PROBE_TTL_SECONDS: u32 = 60;

#[derive(Clone, Copy)]
pub enum CopyOutcome {
    Copied,
    /// The filter was converted in place for the other module.
    Converted,
    /// The filter was deleted after the scan, or already belongs to the target module.
    Skipped,
}

pub struct CopyWorker {
    source: Client,
    target: Client,
    /// The module that receives the filters.
    target_module: Module,
    overwrite: bool,
    /// `None` until a key is found on both the source and the target.
    is_same_database: Option<bool>,
    /// The routing keys of the writes that the target's replicas may not have received.
    unreplicated_keys: BTreeSet<Vec<u8>>,
}

impl CopyWorker {
    pub fn connect(options: &CopyOptions, hooks: &Hooks) -> Result<Self> {
        let target = Client::connect_to_any_module(&options.target, hooks).context("--to")?;
        if let Some(module) = options.external_module {
            ensure!(
                [module, Module::COEXISTENCE].contains(&target.module),
                "the server of --to does not have {}; leave out --as-{}",
                module.name(),
                module.name().to_lowercase()
            );
        }
        Ok(Self {
            source: Client::connect_to_any_module(&options.source, hooks)?,
            target_module: options.external_module.unwrap_or(target.module),
            target,
            overwrite: options.overwrite,
            is_same_database: None,
            unreplicated_keys: BTreeSet::new(),
        })
    }

    pub fn copy_sharded(&mut self, key: &ShardedKey) -> Result<CopyOutcome> {
        let manifest = Manifest {
            key: key.name.as_bytes(),
            exists_on_target: key.exists(&mut self.target)?,
        };
        let mut typed_keys = Vec::new();
        for shard_key in &key.shard_keys {
            let key_type = read_key_type(&mut self.source, shard_key)?.ok_or_else(|| {
                ClientError::from_rejection(format!("the shard {shard_key} is lost"))
            })?;
            typed_keys.push((shard_key.as_bytes(), key_type));
        }
        let result = self.copy_keys(&typed_keys, Some(manifest));
        self.skip_if_deleted(manifest.key, result)
    }

    pub fn copy_unsharded(&mut self, key: &[u8], key_type: KeyType) -> Result<CopyOutcome> {
        let result = self.copy_keys(&[(key, key_type)], None);
        self.skip_if_deleted(key, result)
    }

    /// Waits until the target's replicas have every write of this worker.
    pub fn wait_for_replicas(&mut self) -> Result<()> {
        let keys = Vec::from_iter(mem::take(&mut self.unreplicated_keys));
        self.target.wait_for_replicas(&keys)
    }

    /// Copies or converts the filter that consists of `typed_keys`.
    fn copy_keys(
        &mut self,
        typed_keys: &[(&[u8], KeyType)],
        manifest: Option<Manifest>,
    ) -> Result<CopyOutcome> {
        self.source.hooks.ensure_not_cancelled()?;
        if self.unreplicated_keys.len() >= MAX_UNREPLICATED_KEYS {
            self.wait_for_replicas()?;
        }
        for &(key, key_type) in typed_keys {
            let type_on_target = read_key_type(&mut self.target, key)?;
            if type_on_target == Some(key_type) && self.detect_same_database(key)? {
                return self.convert_keys(typed_keys);
            }
            ensure!(
                type_on_target.is_none() || self.overwrite,
                build_key_exists_error(key)
            );
        }
        let mut replacement = Replacement {
            source: &mut self.source,
            target: &mut self.target,
            target_module: self.target_module,
            overwrite: self.overwrite,
            unreplicated_keys: &mut self.unreplicated_keys,
        };
        replacement.copy_filter(typed_keys, manifest)?;
        Ok(CopyOutcome::Copied)
    }

    /// Converts the error in `result` to a skip if `key` has expired or was deleted since the scan.
    fn skip_if_deleted(&mut self, key: &[u8], result: Result<CopyOutcome>) -> Result<CopyOutcome> {
        if result.as_ref().is_err_and(ErrorExt::is_filter_missing)
            && self.source.read_type_name(key)? == "none"
        {
            return Ok(CopyOutcome::Skipped);
        }
        result
    }

    /// Returns true if the two URLs name one database. The first call tests whether a temporary key
    /// that is written to the target, in the slot of `key`, is visible on the source.
    fn detect_same_database(&mut self, key: &[u8]) -> Result<bool> {
        if let Some(is_same_database) = self.is_same_database {
            return Ok(is_same_database);
        }
        let probe_key = generate_temporary_key(key);
        let args = ("", "EX", PROBE_TTL_SECONDS);
        self.target
            .execute_on_key::<()>(cmd("SET"), &probe_key, args, RetryPolicy::Idempotent)?;
        let is_visible = self.source.read_type_name(&probe_key)? == "string";
        self.target.unlink_key(&probe_key)?;
        Ok(*self.is_same_database.insert(is_visible))
    }

    fn convert_keys(&mut self, typed_keys: &[(&[u8], KeyType)]) -> Result<CopyOutcome> {
        let mut outcome = CopyOutcome::Skipped;
        for &(key, source_type) in typed_keys {
            self.source.hooks.ensure_not_cancelled()?;
            let target_type = KeyType::new(source_type.family, self.target_module);
            if target_type != source_type {
                self.convert_key(key, source_type, target_type)?;
                outcome = CopyOutcome::Converted;
            }
        }
        Ok(outcome)
    }

    fn convert_key(
        &mut self,
        key: &[u8],
        source_type: KeyType,
        target_type: KeyType,
    ) -> Result<()> {
        ensure!(
            self.overwrite,
            ClientError::from_rejection(format!(
                "the key is already on the target server. --force converts it for the other \
                 module, after which {}.EXISTS no longer finds its items; first make applications \
                 query {}.EXISTS too",
                source_type.prefix(),
                target_type.prefix()
            ))
        );
        let mut source = DumpSource {
            client: &mut self.source,
            key,
            key_type: source_type,
        };
        convert_in_place(&mut source, &mut self.target, target_type)?;
        self.unreplicated_keys.insert(key.to_owned());
        Ok(())
    }
}
