//! The default layout: seeded XXH3, the blocked geometry, and layers whose false-positive rates sum
//! to less than the target rate.
//!
//! Growth follows Almeida, Baquero, Preguiça and Hutchison, "Scalable Bloom Filters" (2007), except
//! that the rate of layer `i` is proportional to `1 / i²` instead of decreasing geometrically.

use std::cell::RefCell;
use std::f64::consts::LN_2;
use std::ops::Range;

use libm::{ceil, exp, log, pow};

use super::sizing::{SOLVER_ITERATIONS, add_capacity_margin, compute_new_item_fraction};
use crate::bloom::geometry::blocked::{Blocked, binomial};
use crate::bloom::table::BloomTable;
use crate::engine::config::{FilterConfig, LayoutId, MAX_CAPACITY};
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::{LayoutDef, NextLayer};
use crate::storage::blocks::BLOCK_BITS;
use crate::storage::segment;

/// The default layout, in which an item sets several bits in each of a few cache lines.
pub const BLOCKED: LayoutId = LayoutId(0);

pub const LAYOUT: LayoutDef<BloomTable> = LayoutDef {
    id: BLOCKED,
    name: "BLOCKED",
    is_seeded: true,
    supports_window: true,
    has_ribbon_layer: false,
    has_exact_item_count: true,
    hash: Generation::hash_xxh3,
    hash_all: Generation::hash_all_xxh3,
    normalize: FilterConfig::normalize,
    first_layer: |config| Ok(new_layer(size_first_layer(config))),
    first_layer_fp_fraction: |_| FIRST_LAYER_FP_FRACTION,
    next_layer: Some(|next| Ok(new_layer(size_next_layer(next)))),
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: STORED_FP_RATES,
    write_shape: BloomTable::write_shape,
    read_shape: |bytes| Blocked::read(bytes).map(BloomTable::from_blocked),
};

/// The valid target rates of a stored generation, from which growth sizes new layers. A window's
/// generation has a fifth of the filter's rate.
pub const STORED_FP_RATES: Range<f64> = 1e-21..0.26;
/// Layer `i` gets this fraction of the target rate, divided by `i²`. The sum of `1 / i²` is 1.645,
/// so the total stays below the target. This needs far fewer bits than halving the rate per layer.
pub const FIRST_LAYER_FP_FRACTION: f64 = 0.6;
/// After this many layers, each new layer at least doubles the total capacity, which bounds the
/// number of layers that a lookup probes.
const FORCED_DOUBLING_THRESHOLD: u16 = 32;
/// A large layer is sized for this fraction of its rate, so that a measured rate does not exceed
/// the target.
const TARGET_FP_FRACTION: f64 = 0.98;
/// The maximum size relative to an optimal standard Bloom filter: the documented 8% overhead, less
/// an allowance for the capacity margin and for allocation rounding.
const MAX_SIZE_VS_STANDARD: f64 = 1.078;
/// The maximum size relative to RedisBloom: the documented 5% overhead, less the same allowance as
/// in [`MAX_SIZE_VS_STANDARD`].
const MAX_SIZE_VS_REDISBLOOM: f64 = 1.049;
/// The ratio of [`FIRST_LAYER_FP_FRACTION`] to the 0.5 of RedisBloom's first layer.
const REDISBLOOM_FP_RATIO: f64 = 1.2;
/// One block per item suffices for rates down to about 2^-10. At lower rates, the variance of the
/// block load costs too many bits.
const RATE_BITS_PER_BLOCK: f64 = 10.0;
/// The number of partition counts to try, from the minimum upward. More partitions would cost more
/// time than the saved memory justifies.
const PARTITION_SEARCH_WIDTH: u8 = 5;
const LANES: u8 = segment::LANES as u8;

/// The capacity and false-positive rate that a layer is sized for.
#[derive(Clone, Copy)]
pub struct LayerSize {
    pub capacity: u64,
    pub fp_rate: f64,
}

/// Returns an unallocated blocked layer of `size`.
#[inline]
pub fn new_layer(size: LayerSize) -> Layer<BloomTable> {
    Layer::new(
        size.capacity,
        size.fp_rate,
        BloomTable::from_blocked(size.to_shape()),
    )
}

/// Returns the size of the first layer. In a non-scaling filter, that layer gets the whole target
/// rate.
#[inline]
pub fn size_first_layer(config: &FilterConfig) -> LayerSize {
    let fp_rate = match config.growth.factor() {
        Some(_) => compute_layer_fp_rate(config.fp_rate, 1),
        None => config.fp_rate,
    };
    LayerSize {
        capacity: config.capacity,
        fp_rate,
    }
}

/// Returns the size of the layer that growth adds next.
pub fn size_next_layer(next: &NextLayer) -> LayerSize {
    let min_capacity = if next.layer_number > FORCED_DOUBLING_THRESHOLD {
        next.total_capacity
    } else {
        0
    };
    LayerSize {
        capacity: next.capacity.max(min_capacity).min(MAX_CAPACITY),
        fp_rate: compute_layer_fp_rate(next.target_fp_rate, next.layer_number),
    }
}

fn compute_layer_fp_rate(target_fp_rate: f64, layer_number: u16) -> f64 {
    FIRST_LAYER_FP_FRACTION * target_fp_rate / (f64::from(layer_number) * f64::from(layer_number))
}

impl LayerSize {
    /// Returns the dimensions that meet `fp_rate` after `capacity` new items.
    #[inline]
    pub fn to_shape(self) -> Blocked {
        let Density {
            partition_count,
            lane_count,
            load,
        } = Density::get_cached(self.fp_rate);
        let blocks_per_partition = ceil(add_capacity_margin(self.capacity) / load) as u64;
        Blocked {
            blocks_per_partition,
            partition_count,
            lane_count,
        }
    }
}

/// The geometry parameters for a false-positive rate, which are independent of the capacity.
#[derive(Clone, Copy)]
struct Density {
    partition_count: u8,
    lane_count: u8,
    /// The mean number of new items per block in a full layer.
    load: f64,
}

impl Density {
    /// Returns [`Self::find_optimal`] of `fp_rate` from a thread-local cache. The search takes
    /// about 20 µs, which would otherwise be added to the creation of every small filter.
    #[inline]
    fn get_cached(fp_rate: f64) -> Self {
        /// A prime, so that every bit of `fp_rate` affects the cache index.
        const CACHE_SIZE: usize = 61;
        thread_local! {
            static CACHE: RefCell<[Option<(f64, Density)>; CACHE_SIZE]> =
                const { RefCell::new([None; CACHE_SIZE]) };
        }
        CACHE.with_borrow_mut(|cache| {
            let slot = &mut cache[fp_rate.to_bits() as usize % CACHE_SIZE];
            slot.take_if(|(cached_fp_rate, _)| *cached_fp_rate != fp_rate);
            slot.get_or_insert_with(|| (fp_rate, Self::find_optimal(fp_rate)))
                .1
        })
    }

    /// Finds the lowest partition count whose size is within [`MAX_SIZE_VS_STANDARD`] and
    /// [`MAX_SIZE_VS_REDISBLOOM`].
    #[cold]
    fn find_optimal(fp_rate: f64) -> Self {
        let standard_bits = |fp_rate: f64| -log(fp_rate) / (LN_2 * LN_2);
        let standard_limit = MAX_SIZE_VS_STANDARD * standard_bits(fp_rate);
        let redisbloom_limit =
            MAX_SIZE_VS_REDISBLOOM * standard_bits(fp_rate / REDISBLOOM_FP_RATIO);
        let max_bits_per_item = standard_limit.min(redisbloom_limit);
        let min_partition_count = (compute_rate_bits(fp_rate) / RATE_BITS_PER_BLOCK) as u8 + 1;
        let mut candidates = (min_partition_count..min_partition_count + PARTITION_SEARCH_WIDTH)
            .map(|partition_count| Self::optimize_lane_count(partition_count, fp_rate));
        let within_limit = candidates.find(|density| density.bits_per_item() <= max_bits_per_item);
        // No candidate is within the limit if `fp_rate` exceeds 0.1, because false positives
        // consume no capacity.
        within_limit.unwrap_or_else(|| Self::optimize_lane_count(min_partition_count, fp_rate))
    }

    /// Finds the lane count that allows the highest load. A standard Bloom filter's optimal hash
    /// count is `-log2(fp_rate)`, so only the lane counts nearest to that total are tried.
    fn optimize_lane_count(partition_count: u8, fp_rate: f64) -> Self {
        let estimated_lane_count = (compute_rate_bits(fp_rate) / f64::from(partition_count)) as u8;
        let lane_counts = estimated_lane_count.saturating_sub(1).clamp(1, LANES)
            ..=(estimated_lane_count + 1).min(LANES);
        let candidates = lane_counts.map(|lane_count| Self {
            partition_count,
            lane_count,
            load: solve_block_load(fp_rate, partition_count, lane_count),
        });
        let best = candidates.max_by(|left, right| left.load.total_cmp(&right.load));
        best.expect("the range of lane counts is never empty")
    }

    fn bits_per_item(&self) -> f64 {
        BLOCK_BITS as f64 * f64::from(self.partition_count) / self.load
    }
}

/// Returns `-log2(fp_rate)`.
fn compute_rate_bits(fp_rate: f64) -> f64 {
    -log(fp_rate) / LN_2
}

/// Returns the number of new items per block at which `partition_count` blocks with `lane_count`
/// bits each give `fp_rate`, by bisection.
///
/// Block loads are Poisson distributed. By inclusion-exclusion over the `t` probed bits that are
/// unset, a block matches with probability `sum (-1)^t C(lane_count, t) exp(-load * h(t))`, where
/// `h` is [`compute_hit_probability`].
fn solve_block_load(fp_rate: f64, partition_count: u8, lane_count: u8) -> f64 {
    let compute_term = |bit_count: u8| {
        let sign = if bit_count.is_multiple_of(2) {
            1.0
        } else {
            -1.0
        };
        (
            sign * binomial(lane_count, bit_count),
            compute_hit_probability(bit_count, lane_count),
        )
    };
    let terms: Vec<(f64, f64)> = (0..=lane_count).map(compute_term).collect();
    let block_fp_rate = pow(
        fp_rate * TARGET_FP_FRACTION,
        1.0 / f64::from(partition_count),
    );
    let mut low = 0.0;
    let mut high = BLOCK_BITS as f64;
    for _ in 0..SOLVER_ITERATIONS {
        let load = (low + high) / 2.0;
        let match_probability: f64 = terms
            .iter()
            .map(|(weight, hit_probability)| weight * exp(-load * hit_probability))
            .sum();
        if match_probability <= block_fp_rate {
            low = load;
        } else {
            high = load;
        }
    }
    low * compute_new_item_fraction(fp_rate, f64::from(partition_count) * f64::from(lane_count))
}

/// Returns the probability that an item with `lane_count` bits in a block sets any of `bit_count`
/// given bits, which are in distinct lanes.
fn compute_hit_probability(bit_count: u8, lane_count: u8) -> f64 {
    let weigh_misses = |shared_lane_count: u8| {
        let combination_count = binomial(bit_count, shared_lane_count)
            * binomial(LANES - bit_count, lane_count - shared_lane_count);
        combination_count * pow(63.0 / 64.0, shared_lane_count.into())
    };
    1.0 - (0..=bit_count).map(weigh_misses).sum::<f64>() / binomial(LANES, lane_count)
}
