//! The keys of a filter on a server, and their types. `bloomgate_protocol::shards` defines the
//! shard keys and the manifest.

use std::num::{NonZeroU16, NonZeroU64};

use anyhow::{Result, bail, ensure};
use bloomgate_input::escape_bytes;
use bloomgate_protocol::family::Family;
use bloomgate_protocol::shards::{Manifest, list_shard_keys};
use redis::{Cmd, cmd};

use crate::connection::{Client, RetryPolicy};
use crate::error::ClientError;
use crate::family::KeyType;

/// The length of the prefix that is read from a string key. Every manifest is shorter.
const MANIFEST_READ_BYTES: usize = 64;

/// The name of a filter, with the keys that store it.
pub struct ShardedKey {
    /// The key of an unsharded filter, or the key of a sharded filter's manifest.
    pub name: String,
    /// `None` if the filter is unsharded.
    pub shard_count: Option<NonZeroU16>,
    /// Indexed by shard. For an unsharded filter, `name` is the only element.
    pub shard_keys: Vec<String>,
}

impl ShardedKey {
    pub fn new(name: &str, shard_count: Option<NonZeroU16>) -> Self {
        Self {
            name: name.to_owned(),
            shard_count,
            shard_keys: list_shard_keys(name, shard_count),
        }
    }

    /// Uses `shard_count` if it is given, and otherwise the count in the manifest at `name`.
    pub fn resolve(
        client: &mut Client,
        name: &str,
        shard_count: Option<NonZeroU16>,
    ) -> Result<Self> {
        let shard_count = match shard_count {
            Some(_) => shard_count,
            None => read_shard_count(client, name)?,
        };
        Ok(Self::new(name, shard_count))
    }

    /// Returns true if a filter with this name exists. Fails if it has a different shard count, or
    /// if the key is neither a filter nor a manifest.
    pub(crate) fn exists(&self, client: &mut Client) -> Result<bool> {
        let stored_count = read_shard_count(client, &self.name)?;
        if stored_count.is_none() && read_key_type(client, &self.name)?.is_none() {
            return Ok(false);
        }
        ensure_shard_count(&self.name, stored_count, self.shard_count)?;
        Ok(true)
    }

    /// Fails if the filter has a manifest that disagrees with `ignores_case`. Applications route
    /// items by the manifest, so they would query the wrong shards.
    pub(crate) fn ensure_manifest_case(
        &self,
        client: &mut Client,
        ignores_case: bool,
    ) -> Result<()> {
        if self.shard_count.is_some()
            && let Some(manifest) = read_manifest(client, &self.name)?
        {
            let remedy = if ignores_case { "leave out" } else { "give" };
            ensure!(
                manifest.ignores_case == ignores_case,
                "{} has the manifest \"{manifest}\"; {remedy} --ignore-case, or delete the filter first",
                self.name
            );
        }
        Ok(())
    }

    /// Creates the manifest of a sharded filter, whose shards must all exist. Unless `overwrite` is
    /// set, it fails if another client has created a different one.
    pub(crate) fn create_manifest(
        &self,
        client: &mut Client,
        ignores_case: bool,
        ttl_seconds: Option<NonZeroU64>,
        overwrite: bool,
    ) -> Result<()> {
        if let Some(shard_count) = self.shard_count {
            let manifest = Manifest {
                shard_count,
                ignores_case,
            };
            let expiry = ttl_seconds.map(|seconds| ("EX", seconds.get()));
            let args = (manifest.to_string(), (!overwrite).then_some("NX"), expiry);
            let key = self.name.as_bytes();
            client.execute_on_key::<()>(cmd("SET"), key, args, RetryPolicy::Idempotent)?;
            self.exists(client)?;
            self.ensure_manifest_case(client, ignores_case)?;
        }
        Ok(())
    }
}

/// Fails unless `stored_count` equals `requested_count`. `subject` names the filter or its file.
pub fn ensure_shard_count(
    subject: &str,
    stored_count: Option<NonZeroU16>,
    requested_count: Option<NonZeroU16>,
) -> Result<()> {
    if stored_count == requested_count {
        return Ok(());
    }
    let (state, remedy) = match stored_count {
        Some(count) => (
            format!("has {count} shards"),
            format!("give --shards {count}"),
        ),
        None => ("is not sharded".to_owned(), "leave out --shards".to_owned()),
    };
    let request = requested_count.map_or_default(|count| format!(", but --shards is {count}"));
    bail!(ClientError::from_rejection(format!(
        "shard count mismatch: {subject} {state}{request}; {remedy}"
    )))
}

/// Returns the type of the filter at `key`, or `None` if `key` does not exist. Fails if `key` is
/// not a filter.
pub fn read_key_type(client: &mut Client, key: impl AsRef<[u8]>) -> Result<Option<KeyType>> {
    let type_name = client.read_type_name(key.as_ref())?;
    let mut key_types = client.module.list_key_types();
    match key_types.find(|(name, _)| name.to_bytes() == type_name.as_bytes()) {
        Some((_, key_type)) => Ok(Some(key_type)),
        None if type_name == "none" => Ok(None),
        None => bail!(ClientError::from_rejection(format!(
            "{} holds a {type_name}, not a filter",
            escape_bytes(key.as_ref())
        ))),
    }
}

/// Returns the family of the filter at `key`, or `None` if `key` does not exist. Fails if `key` is
/// not one of Bloomgate's filters.
pub fn read_bloomgate_family(client: &mut Client, key: &str) -> Result<Option<Family>> {
    let Some(key_type) = read_key_type(client, key)? else {
        return Ok(None);
    };
    ensure_bloomgate_type(key, key_type)?;
    Ok(Some(key_type.family))
}

pub fn ensure_bloomgate_type(key: &str, key_type: KeyType) -> Result<()> {
    ensure!(
        !key_type.is_external(),
        "{key} is {}'s filter; use another key, or convert it with `copy`",
        key_type.module.name()
    );
    Ok(())
}

/// Returns the shard count if `key` contains a manifest.
pub fn read_shard_count(client: &mut Client, key: &str) -> Result<Option<NonZeroU16>> {
    Ok(read_manifest(client, key)?.map(|manifest| manifest.shard_count))
}

fn read_manifest(client: &mut Client, key: &str) -> Result<Option<Manifest>> {
    if client.read_type_name(key.as_bytes())? != "string" {
        return Ok(None);
    }
    let query = build_manifest_query(key);
    let value: Vec<u8> = client.execute_routed(key.as_bytes(), &query, RetryPolicy::Idempotent)?;
    Ok(Manifest::parse(&value))
}

/// Returns the command that reads the first [`MANIFEST_READ_BYTES`] of the string at `key`.
pub fn build_manifest_query(key: &str) -> Cmd {
    cmd("GETRANGE")
        .arg((key, 0, MANIFEST_READ_BYTES - 1))
        .take()
}
