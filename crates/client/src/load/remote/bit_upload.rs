//! Sets the bits of a standard Bloom filter in this process, and sends those instead of the items.
//! They are about a fifteenth of the bytes, for the server, its AOF and each replica.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bloomgate_filter::Growth;
use bloomgate_filter::embed::{
    BitBuilder, BitRange, BloomTable, Engine, FilterConfig, Slices, ValidatedConfig, layouts,
};
use bloomgate_input::{Batch, Input};
use bloomgate_local::has_spare_memory;
use bloomgate_protocol::family::Family;
use bloomgate_protocol::stats::FilterStats;
use rayon::prelude::*;

use super::rebuild::RebuildSession;
use crate::connection::RetryPolicy;
use crate::error::ErrorExt;
use crate::load::report::PassStats;
use crate::remote::RemoteFilter;

/// Items are also sent until their bytes exceed the filter's divided by this value. An input that is
/// small for its filter therefore never sends the bits.
const ITEM_BYTES_DIVISOR: u64 = 8;
/// If other clients insert, the capacity divided by this value is left for their items.
const HEADROOM_DIVISOR: u64 = 32;
/// The interval of the empty ranges that keep the connections from timing out.
const KEEPALIVE_INTERVAL: Duration = Duration::from_millis(250);

/// The context of an error after which the items must be sent instead.
#[derive(Debug, thiserror::Error)]
#[error("the server did not accept the filter's bits")]
pub struct BitsRejected;

/// The bits of every shard, for one pass.
pub struct BitUpload {
    shards: Vec<ShardBits>,
    policy: RetryPolicy,
    /// The number of further payload bytes that are sent as items too.
    remaining_item_bytes: u64,
    /// True once a batch was inserted without being sent.
    has_unsent_items: bool,
    /// True if the filter has old items, which only the server can recognize as not new.
    has_old_items: bool,
    last_command_at: Instant,
}

struct ShardBits {
    rebuild_id: u64,
    builder: BitBuilder,
    max_item_count: u64,
}

impl BitUpload {
    /// Returns `None` if the items must be sent: the filter or the server does not support bits, the
    /// memory is lacking, or `input` could not be read again after a rejection.
    pub fn start(
        filter: &mut RemoteFilter,
        session: &RebuildSession,
        input: &Input,
        policy: RetryPolicy,
    ) -> Result<Option<Self>> {
        if filter.key_type.family != Family::Bloom || input.has_stream() {
            return Ok(None);
        }
        let state = filter.read_state_with_policy(policy)?;
        let configs: Option<Vec<_>> = state.shards.iter().map(derive_config).collect();
        let (Some(configs), Some(rebuild_ids)) = (configs, session.list_ids()) else {
            return Ok(None);
        };
        let mut filter_bytes = 0;
        for config in &configs {
            filter_bytes += Engine::plan(config)?.memory_bytes;
        }
        if !has_spare_memory(filter_bytes) {
            return Ok(None);
        }
        let mut shards = Vec::new();
        for ((config, stats), rebuild_id) in configs.iter().zip(&state.shards).zip(rebuild_ids) {
            let has_other_writers = input.is_command() || stats.is_tracked;
            let headroom = u64::from(has_other_writers) * config.capacity / HEADROOM_DIVISOR;
            shards.push(ShardBits {
                rebuild_id,
                builder: BitBuilder::new(config)?,
                max_item_count: config.capacity - headroom,
            });
        }
        let mut upload = Self {
            shards,
            policy,
            remaining_item_bytes: filter_bytes / ITEM_BYTES_DIVISOR,
            has_unsent_items: false,
            has_old_items: !state.is_initializing(),
            last_command_at: Instant::now(),
        };
        match upload.send_empty_ranges(filter) {
            Err(error) if error.is::<BitsRejected>() => Ok(None),
            result => result.map(|()| Some(upload)),
        }
    }

    /// Returns true if the first layer of every shard can take its items of `batches`.
    pub fn has_capacity_for(&self, batches: &[Batch]) -> bool {
        let total_count: u64 = batches.iter().map(Batch::item_count).sum();
        self.shards.iter().enumerate().all(|(shard_index, shard)| {
            let remaining_count = shard.max_item_count - shard.builder.item_count();
            let payloads = batches.iter().flat_map(Batch::shard_payloads);
            let shard_payloads = payloads.filter(|(index, _)| *index == shard_index);
            let items = shard_payloads.flat_map(|(_, payload)| payload.items());
            total_count <= remaining_count || items.count() as u64 <= remaining_count
        })
    }

    /// Sets the bits of `batches`, and returns those that the caller must also send as items.
    ///
    /// They depend only on the input, so a repeated pass sends no item that the server has already
    /// counted for bits that were interrupted.
    pub fn insert_batches<'a>(
        &mut self,
        filter: &mut RemoteFilter,
        batches: &'a [Batch],
        pass: &mut PassStats,
    ) -> Result<&'a [Batch]> {
        let mut sent_count = 0;
        while sent_count < batches.len() && self.remaining_item_bytes > 0 {
            let payloads = batches[sent_count].shard_payloads();
            let payload_bytes = payloads.map(|(_, payload)| payload.as_bytes().len() as u64);
            self.remaining_item_bytes = self
                .remaining_item_bytes
                .saturating_sub(payload_bytes.sum());
            sent_count += 1;
        }
        let (sent_batches, unsent_batches) = batches.split_at(sent_count);
        self.set_bits(sent_batches)?;
        if !unsent_batches.is_empty() {
            self.has_unsent_items = true;
            pass.new_item_count += self.set_bits(unsent_batches)?;
            pass.is_new_count_unknown = self.has_old_items;
            if self.last_command_at.elapsed() >= KEEPALIVE_INTERVAL {
                self.send_empty_ranges(filter)?;
            }
        }
        Ok(sent_batches)
    }

    /// Returns the number of items that were new.
    fn set_bits(&mut self, batches: &[Batch]) -> Result<u64> {
        let payloads: Vec<_> = batches.iter().flat_map(Batch::shard_payloads).collect();
        // With two cores the parser occupies the other one, so this thread hashes by itself.
        let min_task_len = if rayon::current_num_threads() > 2 {
            1
        } else {
            payloads.len()
        };
        let hashed_payloads: Vec<_> = payloads
            .par_iter()
            .with_min_len(min_task_len)
            .map(|(shard_index, payload)| {
                let builder = &self.shards[*shard_index].builder;
                (*shard_index, builder.hash_items(Slices(payload.items())))
            })
            .collect();
        let initial_count = self.count_items();
        for (shard_index, hashes) in &hashed_payloads {
            self.shards[*shard_index].builder.insert_hashes(hashes)?;
        }
        Ok(self.count_items() - initial_count)
    }

    /// Sends the bits, unless the server has received every item.
    pub fn finish(self, filter: &mut RemoteFilter) -> Result<()> {
        if !self.has_unsent_items {
            return Ok(());
        }
        self.shards
            .iter()
            .enumerate()
            .try_for_each(|(shard_index, shard)| {
                let send_range = |range: BitRange| self.send_range(filter, shard_index, range);
                shard.builder.try_for_each_range(send_range)
            })
    }

    fn count_items(&self) -> u64 {
        self.shards
            .iter()
            .map(|shard| shard.builder.item_count())
            .sum()
    }

    fn send_empty_ranges(&mut self, filter: &mut RemoteFilter) -> Result<()> {
        for (shard_index, shard) in self.shards.iter().enumerate() {
            self.send_range(filter, shard_index, shard.builder.get_empty_range())?;
        }
        self.last_command_at = Instant::now();
        Ok(())
    }

    fn send_range(
        &self,
        filter: &mut RemoteFilter,
        shard_index: usize,
        range: BitRange,
    ) -> Result<()> {
        let id = self.shards[shard_index].rebuild_id;
        let args = (
            "BITS",
            id,
            range.shape_id,
            range.item_count,
            range.first_block,
            range.bits,
        );
        match filter.execute_on_shard(shard_index, "REBUILD", args, self.policy) {
            Err(error) if error.is_rejection() => Err(error).context(BitsRejected),
            result => result,
        }
    }
}

/// Returns the parameters of the generation that `stats` describes, if it has the blocked layout. If
/// it has grown, they are wrong and the server rejects the shape.
fn derive_config(stats: &FilterStats) -> Option<ValidatedConfig<BloomTable>> {
    let seed_text = stats.seed.as_ref().filter(|_| stats.layout == "BLOCKED")?;
    let config = FilterConfig {
        seed: seed_text.parse().ok()?,
        growth: Growth::Expansion(stats.expansion.try_into().ok()?),
        ignores_case: stats.ignores_case,
        ..FilterConfig::new(layouts::BLOCKED, stats.capacity, stats.fp_rate)
    };
    config.validate().ok()
}
