//! The parameters of a new filter.

use std::num::{NonZeroU16, NonZeroU64};

use bloomgate_protocol::family::Family;

/// The sliding window of a filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WindowOptions {
    /// `--window`. If `None`, items do not expire.
    pub seconds: Option<NonZeroU64>,
    /// `--no-renew`: a duplicate insert does not refresh the item's expiry.
    pub no_refresh: bool,
}

/// The requested kind of filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindOptions {
    /// For an existing filter, the default of [`Family::Bloom`] accepts any family.
    pub family: Family,
    /// `--compact`: a static ribbon filter, which the client builds from all its items at once.
    pub is_compact: bool,
    pub window: WindowOptions,
    /// `--ignore-case`. If false, an existing filter that ignores case is accepted too.
    pub ignores_case: bool,
}

/// All parameters of a new filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterSpec {
    pub kind: KindOptions,
    /// The target false-positive rate.
    pub fp_rate: f64,
    /// The total for all shards.
    pub capacity: u64,
    pub ttl_seconds: Option<NonZeroU64>,
    /// If true, the filter rejects queries until its initial load is finished.
    pub is_initializing: bool,
}

/// Returns `shard_count`, or 1 for an unsharded filter.
pub fn count_shards(shard_count: Option<NonZeroU16>) -> usize {
    shard_count.map_or(1, |count| count.get().into())
}

/// Returns the capacity of each of `shard_count` shards that together store `total_capacity` items.
/// It is four standard deviations above the mean, so that uneven routing makes no shard grow.
pub fn compute_shard_capacity(total_capacity: u64, shard_count: usize) -> u64 {
    let mean = total_capacity.div_ceil(shard_count as u64);
    if shard_count == 1 {
        mean
    } else {
        mean + 4 * mean.isqrt()
    }
}
