//! RedisBloom's layout: two MurmurHash64A hashes, double hashing into one bit array, and a
//! false-positive rate that halves with each layer.

use crate::batch::hash::{Hash, hash_each};
use crate::bloom::geometry::standard::{IndexStrategy, Standard};
use crate::bloom::table::BloomTable;
use crate::engine::config::{ANY_FP_RATE, FilterConfig, LayoutId, MIN_FP_RATE};
use crate::engine::layer::Layer;
use crate::engine::layout::{LayoutDef, NextLayer};
use crate::error::{Result, Rule};

/// RedisBloom's bit positions, sizing and growth.
pub const REDISBLOOM: LayoutId = LayoutId(3);

pub const LAYOUT: LayoutDef<BloomTable> = LayoutDef {
    id: REDISBLOOM,
    name: "REDISBLOOM",
    is_seeded: false,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: false,
    hash: |item, _| hash_item(item),
    hash_all: |items, _, hashes| hash_each(items, hashes, hash_item),
    normalize,
    first_layer: new_first_layer,
    first_layer_fp_fraction: |_| 1.0 / TIGHTENING_FACTOR,
    next_layer: Some(|next| new_layer(next.capacity, next.newest_fp_rate / TIGHTENING_FACTOR)),
    overflow_layer: Some(new_overflow_layer),
    custom_ops: None,
    stored_fp_rates: ANY_FP_RATE,
    write_shape: BloomTable::write_shape,
    read_shape: |bytes| Standard::read(INDEX_STRATEGY, bytes).map(BloomTable::from_standard),
};

pub const INDEX_STRATEGY: IndexStrategy = IndexStrategy::DoubleHashing64;
/// The ratio of each layer's rate to the next layer's, and of the target rate to the first layer's.
pub const TIGHTENING_FACTOR: f64 = 2.0;
/// The seed of the first hash. The second hash is seeded with the first hash.
const SEED: u64 = 0xc6a4_a793_5bd1_e995;
/// `ln(2)` and its square, with exactly the digits that RedisBloom's sizing uses.
#[expect(
    clippy::approx_constant,
    reason = "the format uses exactly these digits"
)]
const LN_2: f64 = 0.693147180559945;
const LN_2_SQUARED: f64 = 0.480453013918201;

#[inline]
fn hash_item(item: &[u8]) -> Hash {
    let first = murmur2::murmur64a(item, SEED);
    Hash(first, murmur2::murmur64a(item, first))
}

/// Validates `config`, but preserves a rate below [`MIN_FP_RATE`] and an expansion of 0. RedisBloom
/// has no minimum rate, and its header distinguishes expansion 0 from non-scaling. A filter that
/// replays RedisBloom's commands must do the same.
fn normalize(config: &mut FilterConfig) -> Result<()> {
    let requested = *config;
    let is_below_min_fp_rate = requested.fp_rate > 0.0 && requested.fp_rate < MIN_FP_RATE;
    if is_below_min_fp_rate {
        config.fp_rate = MIN_FP_RATE;
    }
    config.normalize()?;
    config.fp_rate = config.fp_rate.min(requested.fp_rate);
    config.growth = requested.growth;
    Ok(())
}

fn new_first_layer(config: &FilterConfig) -> Result<Layer<BloomTable>> {
    match config.growth.factor() {
        Some(_) => new_layer(config.capacity, config.fp_rate / TIGHTENING_FACTOR),
        None => new_layer(config.capacity, config.fp_rate),
    }
}

/// Returns a layer that doubles the total capacity and adds little to the false-positive rate.
///
/// RedisBloom propagates rejected inserts in the same form as accepted ones. Its filter can also be
/// larger than the one that its commands create here, because of different defaults or an older
/// rule for rates.
fn new_overflow_layer(next: &NextLayer) -> Result<Layer<BloomTable>> {
    /// All overflow layers together add 1/15 to the false-positive rate.
    const OVERFLOW_TIGHTENING: f64 = 16.0;
    /// Prevents underflow. RedisBloom's growth ends when halving the rate gives 0.
    const MIN_OVERFLOW_FP_RATE: f64 = 1e-300;
    new_layer(
        next.total_capacity,
        (next.newest_fp_rate / OVERFLOW_TIGHTENING).max(MIN_OVERFLOW_FP_RATE),
    )
}

fn new_layer(capacity: u64, fp_rate: f64) -> Result<Layer<BloomTable>> {
    // `f_log` is correctly rounded, so it is identical on every platform and, unlike `libm::log`,
    // agrees with the C library that RedisBloom uses.
    let bits_per_item = -pxfm::f_log(fp_rate) / LN_2_SQUARED;
    // The upper bound only prevents overflow in `next_multiple_of`.
    let bit_count = ((capacity as f64 * bits_per_item) as u64)
        .clamp(1, 1 << 62)
        .next_multiple_of(64);
    let shape = Standard {
        bits_per_item,
        ..Standard::new(INDEX_STRATEGY, bit_count, compute_hash_count(bits_per_item))
    };
    let shape = shape.validate().map_err(|_| Rule::EndOfGrowth)?;
    Ok(Layer::new(
        capacity,
        fp_rate,
        BloomTable::from_standard(shape),
    ))
}

/// Returns the hash count that RedisBloom derives from `bits_per_item`.
pub fn compute_hash_count(bits_per_item: f64) -> u16 {
    libm::ceil(LN_2 * bits_per_item) as u16
}
