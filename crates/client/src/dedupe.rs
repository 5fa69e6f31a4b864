//! Deduplication: inserting items, and reporting which of them were new.
//!
//! One command both tests and inserts each item, so concurrent clients can share a filter.

use std::num::NonZeroU64;

use anyhow::{Result, ensure};
use bloomgate_input::{Batch, Input};
use bloomgate_local::{FilterSpec, KindOptions, WindowOptions};
use bloomgate_protocol::errors::ErrorKind;
use bloomgate_protocol::payload::Payload;
use bloomgate_protocol::shards::Routing;
use redis::Value;

use crate::connection::{Client, RetryPolicy, convert_error_reply};
use crate::error::ErrorExt;
use crate::hooks::Phase;
use crate::keys::ShardedKey;
use crate::remote::RemoteFilter;
use crate::spec::{DEFAULT_STREAM_CAPACITY, SizeOptions, ensure_matching_parameters};

/// The default is low, because each false positive drops a new record.
const DEFAULT_FP_RATE: f64 = 1e-6;

/// A filter that was validated for deduplication.
pub struct Deduplicator<'a> {
    filter: RemoteFilter<'a>,
}

/// The result of [`Deduplicator::insert_batch`]. Every field is valid after an error too.
pub struct BatchInsertResult {
    /// For each shard, a bitmap of the items that were new. The filter now contains those items, so
    /// it does not report them as new again.
    pub new_item_bitmaps: Vec<Vec<u8>>,
    /// The index of the shard whose reply was lost. Its items may or may not have been inserted.
    pub unacknowledged_shard: Option<usize>,
    /// The error that stopped the batch.
    pub error: Option<anyhow::Error>,
}

impl<'a> Deduplicator<'a> {
    /// Opens the filter `key`, or creates it from `size`, `window` and `ignores_case`. Without a
    /// capacity, it is sized for the files of `input`.
    pub fn open(
        client: &'a mut Client,
        key: &'a ShardedKey,
        input: &Input,
        size: SizeOptions,
        window: WindowOptions,
        ignores_case: bool,
    ) -> Result<Self> {
        let mut spec = FilterSpec {
            kind: KindOptions {
                window,
                ignores_case,
                ..KindOptions::default()
            },
            fp_rate: size.fp_rate.unwrap_or(DEFAULT_FP_RATE),
            capacity: size
                .capacity
                .map_or(DEFAULT_STREAM_CAPACITY, NonZeroU64::get),
            ttl_seconds: size.ttl_seconds,
            is_initializing: false,
        };
        let mut filter = if key.exists(client)? {
            RemoteFilter::open(client, key)?
        } else {
            if size.capacity.is_none()
                && let Some(counts) =
                    input.count_items(client.hooks.start_pass(Phase::Counting, input))?
            {
                // The default stays the minimum, because later runs usually add to the filter.
                spec.capacity = spec.capacity.max(counts.total);
            }
            RemoteFilter::create(client, key, &spec)?
        };
        ensure_matching_parameters(&key.name, &filter.read_state()?, spec.kind, None)?;
        for shard_index in 0..filter.shard_count() {
            validate_shard(&mut filter, shard_index, spec.fp_rate)?;
        }
        Ok(Self { filter })
    }

    pub fn read_routing(&mut self) -> Result<Routing> {
        self.filter.read_routing()
    }

    /// Inserts the items of `batch`, one shard after another, and stops at the first error.
    pub fn insert_batch(&mut self, batch: &Batch) -> BatchInsertResult {
        let mut result = BatchInsertResult {
            new_item_bitmaps: vec![Vec::new(); self.filter.shard_count()],
            unacknowledged_shard: None,
            error: None,
        };
        for (shard_index, payload) in batch.shard_payloads() {
            let bitmap = &mut result.new_item_bitmaps[shard_index];
            if let Err(error) = self.insert_payload(shard_index, payload, bitmap) {
                result.unacknowledged_shard = error.is_interruption().then_some(shard_index);
                result.error = Some(error);
                break;
            }
        }
        result
    }

    /// Inserts `payload`, and sets `new_item_bitmap` even if only some items were inserted.
    ///
    /// The command is never resent, because its second reply would report every item as a
    /// duplicate. An earlier insert that a failover has lost only lets a duplicate through.
    fn insert_payload(
        &mut self,
        shard_index: usize,
        payload: &Payload,
        new_item_bitmap: &mut Vec<u8>,
    ) -> Result<()> {
        // `NX` does not count duplicates, so one removal makes an item new again.
        let args = ("PREFIXED", "NOCREATE", "NX", "PARTIAL", payload.as_bytes());
        let reply: Value =
            self.filter
                .execute_on_shard(shard_index, "BULKADD", args, RetryPolicy::AtMostOnce)?;
        if let Some([bitmap, Value::ServerError(error_reply)]) = reply.as_sequence() {
            *new_item_bitmap = redis::from_redis_value_ref(bitmap)?;
            let shard_key = &self.filter.key.shard_keys[shard_index];
            let error = convert_error_reply(error_reply);
            ensure!(
                !error.is_module_error(ErrorKind::Full),
                "{shard_key}: the filter is full and cannot grow; use a new key"
            );
            return Err(error.context(shard_key.clone()));
        }
        *new_item_bitmap = redis::from_redis_value(reply)?;
        Ok(())
    }
}

/// Fails if the shard rejects queries, or has a target false-positive rate above `max_fp_rate`.
fn validate_shard(filter: &mut RemoteFilter, shard_index: usize, max_fp_rate: f64) -> Result<()> {
    let stats = filter.read_shard_stats(shard_index, RetryPolicy::Idempotent)?;
    let (name, fp_rate) = (&filter.key.name, stats.fp_rate);
    ensure!(
        !stats.is_initializing,
        "{name} is still filling, so it cannot identify new records; finish its initial load with \
         `load`"
    );
    ensure!(
        fp_rate <= max_fp_rate,
        "{name} exists with the error rate {fp_rate}, so it would drop up to that fraction of new \
         records; give --error {fp_rate} to accept that, or use a filter created with \
         --error {max_fp_rate}"
    );
    Ok(())
}
