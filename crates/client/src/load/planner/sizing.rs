//! Chooses the false-positive rate and the capacity of a new filter or generation.

use bloomgate_input::ItemCounts;
use bloomgate_local::compute_shard_capacity;
use bloomgate_protocol::stats::FilterStats;

use super::plan::ShardSize;
use crate::spec::{DEFAULT_STREAM_CAPACITY, SizeOptions};

pub const DEFAULT_FP_RATE: f64 = 0.01;
/// The module's default capacity. A filter for a very small input then does not grow immediately.
const MIN_CAPACITY: u64 = 100;

/// Returns the total capacity of a new filter. `counts` is `None` if the input was not counted.
pub fn choose_initial_capacity(size: SizeOptions, counts: Option<ItemCounts>) -> u64 {
    match (size.capacity, counts) {
        (Some(capacity), _) => capacity.get(),
        (None, Some(counts)) => counts.total.max(MIN_CAPACITY),
        (None, None) => DEFAULT_STREAM_CAPACITY,
    }
}

/// Returns true if `shards` have the capacity that [`choose_initial_capacity`] derives from files
/// with `item_count` items.
pub fn is_sized_for(shards: &[FilterStats], item_count: u64) -> bool {
    let expected_capacity = compute_shard_capacity(item_count, shards.len());
    // All smaller inputs get the minimum capacity, so that value identifies none of them.
    expected_capacity > compute_shard_capacity(MIN_CAPACITY, shards.len())
        && shards
            .iter()
            .all(|stats| !stats.is_compact() && stats.capacity == expected_capacity)
}

/// Returns the size of each shard's new generation.
pub fn choose_rebuild_sizes(
    size: SizeOptions,
    shards: &[FilterStats],
    counts: Option<ItemCounts>,
) -> Vec<ShardSize> {
    let to_shard_capacity = |total| compute_shard_capacity(total, shards.len());
    let choose_size = |stats: &FilterStats| {
        let fp_rate = size.fp_rate.unwrap_or(stats.fp_rate);
        let capacity = match (size.capacity, counts) {
            (Some(capacity), _) => to_shard_capacity(capacity.get()),
            (None, Some(counts)) => fit_capacity(stats, to_shard_capacity(counts.total)),
            (None, None) => fit_capacity(stats, stats.distinct_count),
        };
        ShardSize {
            fp_rate,
            capacity,
            is_required: fp_rate != stats.fp_rate || size.capacity.is_some(),
        }
    };
    shards.iter().map(choose_size).collect()
}

/// Returns a capacity for `item_count` items that is at least the shard's current one. A dirty
/// shard gets 10% headroom, because other clients insert into it.
fn fit_capacity(stats: &FilterStats, item_count: u64) -> u64 {
    let headroom = if stats.is_dirty {
        item_count.div_ceil(10)
    } else {
        0
    };
    stats.capacity.max(item_count + headroom)
}
