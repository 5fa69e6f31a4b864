//! A filter on a server, sharded or not: opening it, creating it, and running commands on its keys.

use anyhow::{Context, Result, ensure};
use bloomgate_input::Batch;
use bloomgate_local::{FilterSpec, compute_shard_capacity};
use bloomgate_protocol::combined_stats::CombinedStats;
use bloomgate_protocol::family::Family;
use bloomgate_protocol::shards::Routing;
use bloomgate_protocol::stats::FilterStats;
use redis::{Cmd, FromRedisValue, ToRedisArgs};

use crate::connection::{Client, NO_ARGS, RetryPolicy};
use crate::external::{self, redisbloom, valkey_bloom};
use crate::family::{KeyType, Module};
use crate::keys::{ShardedKey, ensure_bloomgate_type, read_bloomgate_family, read_key_type};
use crate::stats::{FilterState, decode_stats};

/// A filter on a server.
pub struct RemoteFilter<'a> {
    pub(crate) client: &'a mut Client,
    pub(crate) key: &'a ShardedKey,
    pub(crate) key_type: KeyType,
}

impl<'a> RemoteFilter<'a> {
    /// Opens one of Bloomgate's filters. Fails unless all its shards exist.
    pub fn open(client: &'a mut Client, key: &'a ShardedKey) -> Result<Self> {
        let filter = Self::open_for_reading(client, key)?;
        ensure_bloomgate_type(&key.name, filter.key_type)?;
        Ok(filter)
    }

    /// Like [`open`](Self::open), but also accepts a filter that belongs to RedisBloom.
    pub fn open_for_reading(client: &'a mut Client, key: &'a ShardedKey) -> Result<Self> {
        ensure!(key.exists(client)?, "there is no filter {}", key.name);
        let mut key_types = Vec::new();
        for shard_key in &key.shard_keys {
            key_types.push(read_key_type(client, shard_key)?.with_context(|| {
                format!(
                    "the shard {shard_key} is lost; restore it with `load --replace` of all items, \
                     or with `import --force`"
                )
            })?);
        }
        let key_type = key_types[0];
        ensure!(
            key_types.iter().all(|shard_type| *shard_type == key_type),
            "the shards of {} differ in their kind or their module",
            key.name
        );
        Ok(Self {
            client,
            key,
            key_type,
        })
    }

    /// Creates each shard that does not exist, and opens the filter. If another client creates it
    /// concurrently, its parameters may differ from `spec`.
    pub(crate) fn create(
        client: &'a mut Client,
        key: &'a ShardedKey,
        spec: &FilterSpec,
    ) -> Result<Self> {
        let key_type = client.get_key_type(spec.kind.family);
        let policy = RetryPolicy::Idempotent;
        key.ensure_manifest_case(client, spec.kind.ignores_case)?;
        for shard_key in &key.shard_keys {
            let reserve = build_reserve_command(key_type, shard_key, spec, key.shard_keys.len());
            let Err(error) = client.execute_routed::<()>(shard_key.as_bytes(), &reserve, policy)
            else {
                continue;
            };
            if read_bloomgate_family(client, shard_key)? != Some(key_type.family) {
                return Err(error.context(format!("cannot create {shard_key}")));
            }
            let card_command = key_type.build_command("CARD");
            let item_count: u64 =
                client.execute_on_key(card_command, shard_key.as_bytes(), NO_ARGS, policy)?;
            ensure!(
                item_count == 0 || key.exists(client)?,
                "{shard_key} is left from an earlier filter {}; remove that with `delete` and the \
                 same --shards",
                key.name
            );
        }
        key.create_manifest(client, spec.kind.ignores_case, spec.ttl_seconds, false)?;
        Self::open(client, key)
    }

    /// Returns the number of keys that store items, which is 1 for an unsharded filter.
    pub fn shard_count(&self) -> usize {
        self.key.shard_keys.len()
    }

    /// Returns how items are assigned to the shards.
    pub fn read_routing(&mut self) -> Result<Routing> {
        let shard_count = self.shard_count();
        let ignores_case = shard_count > 1
            && !self.key_type.is_external()
            && self
                .read_shard_stats(0, RetryPolicy::Idempotent)?
                .ignores_case;
        Ok(Routing {
            shard_count,
            ignores_case,
        })
    }

    /// Returns the statistics of the whole filter.
    pub fn read_stats(&mut self) -> Result<CombinedStats> {
        let shards = self.read_state()?.shards;
        Ok(CombinedStats::from_shards(&shards, self.key.shard_count))
    }

    pub(crate) fn read_state(&mut self) -> Result<FilterState> {
        self.read_state_with_policy(RetryPolicy::Idempotent)
    }

    pub(crate) fn read_state_with_policy(&mut self, policy: RetryPolicy) -> Result<FilterState> {
        let shards = (0..self.shard_count())
            .map(|shard_index| self.read_shard_stats(shard_index, policy))
            .collect::<Result<_>>()?;
        Ok(FilterState {
            family: self.key_type.family,
            shards,
        })
    }

    pub(crate) fn read_shard_stats(
        &mut self,
        shard_index: usize,
        policy: RetryPolicy,
    ) -> Result<FilterStats> {
        let shard_key = &self.key.shard_keys[shard_index];
        read_key_stats(self.client, shard_key.as_bytes(), self.key_type, policy)
            .with_context(|| shard_key.clone())
    }

    /// Returns a bitmap of the items that may be present, for each shard payload of each batch.
    pub fn query_batches(&mut self, batches: &[Batch]) -> Result<Vec<Vec<u8>>> {
        if !self.key_type.is_external() {
            return self.execute_bulk("BULKEXISTS", &["BITMAP"], batches, RetryPolicy::Idempotent);
        }
        batches
            .iter()
            .flat_map(Batch::shard_payloads)
            .map(|(shard_index, payload)| {
                let shard_key = &self.key.shard_keys[shard_index];
                external::query_payload(self.client, shard_key, self.key_type, payload)
            })
            .collect()
    }

    /// Executes `<prefix>.<verb> <shard key> <args>`.
    pub(crate) fn execute_on_shard<T: FromRedisValue>(
        &mut self,
        shard_index: usize,
        verb: &str,
        args: impl ToRedisArgs,
        policy: RetryPolicy,
    ) -> Result<T> {
        let shard_key = &self.key.shard_keys[shard_index];
        let command = self.key_type.build_command(verb);
        self.client
            .execute_on_key(command, shard_key.as_bytes(), args, policy)
            .with_context(|| shard_key.clone())
    }

    /// Pipelines a bulk command for each shard payload of each batch, and returns the replies in
    /// that order.
    fn execute_bulk<T: FromRedisValue>(
        &mut self,
        verb: &str,
        options: &[&str],
        batches: &[Batch],
        policy: RetryPolicy,
    ) -> Result<Vec<T>> {
        let shard_keys = &self.key.shard_keys;
        let (keys, payloads): (Vec<&[u8]>, Vec<&[u8]>) = batches
            .iter()
            .flat_map(Batch::shard_payloads)
            .map(|(shard_index, payload)| (shard_keys[shard_index].as_bytes(), payload.as_bytes()))
            .unzip();
        let key_type = self.key_type;
        let build_command = |index: usize| {
            let args = (keys[index], "PREFIXED", options, payloads[index]);
            key_type.build_command(verb).arg(args).take()
        };
        self.client.execute_pipelined(&keys, build_command, policy)
    }

    /// Executes a bulk command that replies with a count, and returns the sum for all `batches`.
    pub(crate) fn execute_bulk_count(
        &mut self,
        verb: &str,
        options: &[&str],
        batches: &[Batch],
        policy: RetryPolicy,
    ) -> Result<u64> {
        let counts: Vec<u64> = self.execute_bulk(verb, options, batches, policy)?;
        Ok(counts.iter().sum())
    }

    pub(crate) fn wait_for_replicas(&mut self) -> Result<()> {
        self.client.wait_for_replicas(&self.key.shard_keys)
    }
}

/// Returns the statistics of the single key `key`.
pub fn read_key_stats(
    client: &mut Client,
    key: &[u8],
    key_type: KeyType,
    policy: RetryPolicy,
) -> Result<FilterStats> {
    match key_type.module {
        Module::Bloomgate(_) => {
            let command = key_type.build_command("STATS");
            decode_stats(client.execute_on_key(command, key, NO_ARGS, policy)?)
        }
        Module::RedisBloom => redisbloom::read_stats(client, key, key_type.family),
        Module::ValkeyBloom => valkey_bloom::read_stats(client, key),
    }
}

/// Returns the `RESERVE` command for one of the `shard_count` shards of `spec`.
fn build_reserve_command(
    key_type: KeyType,
    shard_key: &str,
    spec: &FilterSpec,
    shard_count: usize,
) -> Cmd {
    let capacity = compute_shard_capacity(spec.capacity, shard_count);
    let mut command = key_type.build_command("RESERVE");
    match key_type.family {
        Family::Bloom | Family::Counting => command.arg((shard_key, spec.fp_rate, capacity)),
        Family::Cuckoo => command.arg((shard_key, capacity, "ERROR", spec.fp_rate)),
    };
    let window = spec.kind.window;
    command
        .arg(window.seconds.map(|seconds| ("WINDOW", seconds.get())))
        .arg(window.no_refresh.then_some("NORENEW"))
        .arg(spec.kind.is_compact.then_some(("LAYOUT", "COMPACT")))
        .arg(spec.kind.ignores_case.then_some("NOCASE"))
        .arg(spec.is_initializing.then_some("FILLING"))
        .arg(spec.ttl_seconds.map(|seconds| ("TTL", seconds.get())))
        .take()
}
