//! Combines the statistics of a filter's shards.

use std::ffi::CStr;
use std::num::NonZeroU16;

use crate::stats::{FilterStats, StatValue};

/// The statistics of a whole filter.
///
/// Counts and sizes are sums over the shards, estimates are means, the layer count is the maximum,
/// and a state flag is set if any shard has it. Every other field is a parameter, on which the
/// shards may disagree.
#[derive(Clone, Debug)]
pub struct CombinedStats {
    /// A parameter on which the shards disagree has its default value here.
    pub totals: FilterStats,
    /// The fields in reply order. A parameter on which the shards disagree is null here.
    pub fields: Vec<(&'static CStr, StatValue)>,
    /// `None` if the filter is unsharded.
    pub shard_count: Option<NonZeroU16>,
}

impl CombinedStats {
    /// `shards` must not be empty.
    pub fn from_shards(shards: &[FilterStats], shard_count: Option<NonZeroU16>) -> Self {
        let aggregates = aggregate_shards(shards);
        // The aggregates are equal in every element, so only parameters can differ.
        let mut shard_fields = shards
            .iter()
            .map(|stats| copy_parameters(stats, &aggregates).to_fields());
        let mut fields = shard_fields.next().map_or_default(Vec::from);
        for other_fields in shard_fields {
            for ((_, value), (_, other_value)) in fields.iter_mut().zip(other_fields) {
                if *value != other_value {
                    *value = StatValue::Null;
                }
            }
        }
        let non_null_fields = fields
            .iter()
            .filter(|(_, value)| *value != StatValue::Null)
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.clone()));
        Self {
            totals: FilterStats::from_fields(non_null_fields)
                .expect("`to_fields` returns values of the types that `from_fields` accepts"),
            fields,
            shard_count,
        }
    }
}

/// Computes every field that is not a parameter.
fn aggregate_shards(shards: &[FilterStats]) -> FilterStats {
    let compute_sum = |get_field: fn(&FilterStats) -> u64| shards.iter().map(get_field).sum();
    // A lookup reads one shard, so the filter's estimates are the means of the shards' estimates.
    let compute_mean = |get_field: fn(&FilterStats) -> f64| {
        shards.iter().map(get_field).sum::<f64>() / shards.len() as f64
    };
    let last_stale_shard = shards.iter().max_by_key(|stats| stats.stale_since_ms);
    let layer_counts = shards.iter().map(|stats| stats.layer_count);
    FilterStats {
        capacity: compute_sum(|stats| stats.capacity),
        item_count: compute_sum(|stats| stats.item_count),
        distinct_count: compute_sum(|stats| stats.distinct_count),
        memory_bytes: compute_sum(|stats| stats.memory_bytes),
        window_bytes: compute_sum(|stats| stats.window_bytes),
        layer_count: layer_counts.max().unwrap_or(0),
        fill_ratio: compute_mean(|stats| stats.fill_ratio),
        estimated_fp_rate: compute_mean(|stats| stats.estimated_fp_rate),
        is_rebuilding: shards.iter().any(|stats| stats.is_rebuilding),
        is_loading_chunks: shards.iter().any(|stats| stats.is_loading_chunks),
        is_initializing: shards.iter().any(|stats| stats.is_initializing),
        is_dirty: shards.iter().any(|stats| stats.is_dirty),
        is_diverged: shards.iter().any(|stats| stats.is_diverged),
        is_stale: shards.iter().any(|stats| stats.is_stale),
        stale_cause: last_stale_shard.and_then(|stats| stats.stale_cause.clone()),
        stale_since_ms: last_stale_shard.and_then(|stats| stats.stale_since_ms),
        is_tracked: shards.iter().any(|stats| stats.is_tracked),
        is_loader_connected: shards.iter().any(|stats| stats.is_loader_connected),
        ..FilterStats::default()
    }
}

/// Returns `aggregates` with the parameters of `shard`.
fn copy_parameters(shard: &FilterStats, aggregates: &FilterStats) -> FilterStats {
    FilterStats {
        layout: shard.layout.clone(),
        is_multiset: shard.is_multiset,
        fp_rate: shard.fp_rate,
        expansion: shard.expansion,
        seed: shard.seed.clone(),
        window_seconds: shard.window_seconds,
        no_refresh: shard.no_refresh,
        ignores_case: shard.ignores_case,
        ..aggregates.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_summed_and_differing_parameters_are_null() {
        let first = FilterStats {
            fp_rate: 0.01,
            expansion: 2,
            item_count: 3,
            layer_count: 2,
            fill_ratio: 0.25,
            ..FilterStats::default()
        };
        let second = FilterStats {
            fp_rate: 0.02,
            layer_count: 1,
            fill_ratio: 0.75,
            is_dirty: true,
            ..first.clone()
        };
        let combined = CombinedStats::from_shards(&[first, second], NonZeroU16::new(2));
        let expected = FilterStats {
            expansion: 2,
            item_count: 6,
            layer_count: 2,
            fill_ratio: 0.5,
            is_dirty: true,
            ..FilterStats::default()
        };
        assert_eq!(combined.totals, expected);
        assert!(combined.fields.contains(&(c"error", StatValue::Null)));
    }

    #[test]
    fn zero_shards_give_default_totals() {
        let combined = CombinedStats::from_shards(&[], NonZeroU16::new(2));
        assert_eq!(combined.totals, FilterStats::default());
    }
}
