//! The default cuckoo layout: seeded XXH3, and the smallest table that meets each layer's
//! false-positive rate.
//!
//! The sizing uses only operations that IEEE 754 defines exactly, so it is identical on every
//! platform.

use super::shape::{FINGERPRINT_BITS_RANGE, SLOTS_PER_BUCKET, Shape};
use super::table::PackedTable;
use crate::cuckoo::table::{CuckooTable, Slots};
use crate::engine::config::{CuckooParams, FilterConfig, LayoutId, MAX_CAPACITY};
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::{LayoutDef, NextLayer};
use crate::error::{Result, ensure_valid_argument};

/// Bit-packed fingerprints whose width is derived from the false-positive rate.
pub const PACKED: LayoutId = LayoutId(5);

pub const LAYOUT: LayoutDef<CuckooTable> = LayoutDef {
    id: PACKED,
    name: "PACKED",
    is_seeded: true,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: true,
    hash: Generation::hash_xxh3,
    hash_all: Generation::hash_all_xxh3,
    normalize,
    first_layer: new_first_layer,
    first_layer_fp_fraction: |_| FIRST_LAYER_FP_FRACTION,
    next_layer: Some(new_next_layer),
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: MIN_FP_RATE..0.26,
    write_shape: CuckooTable::write_shape,
    read_shape: |bytes| {
        CuckooTable::read_shape(bytes, |bytes, _| {
            PackedTable::read_shape(bytes).map(Slots::Packed)
        })
    },
};

/// The lowest target rate. The widest fingerprint still suffices for the 40th layer at this rate.
const MIN_FP_RATE: f64 = 1e-12;
/// The fraction of the target rate that the first layer of a scaling filter gets. At the default
/// rate of 0.01, this is just enough for 10-bit fingerprints.
const FIRST_LAYER_FP_FRACTION: f64 = 0.75;
/// Layer `i`, for `i` from 2, gets this fraction of the target rate divided by `i²`. The sum of
/// those `1 / i²` is 0.645, so the total stays below the target.
const LATER_LAYER_FP_FRACTION: f64 = 0.38;
/// The bits per item that are reserved for empty slots. More empty slots make inserts faster.
const SPARE_BITS_PER_ITEM: f64 = 1.3;
/// Four slots per bucket allow a load factor of 0.98, but kick-out searches get long above this
/// one.
const MAX_LOAD_FACTOR: f64 = 0.94;
/// A layer is sized for this fraction of its rate, so that a measured rate does not exceed the
/// target.
const TARGET_FP_FRACTION: f64 = 0.98;

fn normalize(config: &mut FilterConfig) -> Result<()> {
    config.normalize()?;
    config.normalize_cuckoo_params()?;
    ensure_valid_argument!(
        config.fp_rate >= MIN_FP_RATE,
        "error rate {:e} is too low for a cuckoo filter; expected at least {MIN_FP_RATE:e}",
        config.fp_rate,
    )
}

fn new_first_layer(config: &FilterConfig) -> Result<Layer<CuckooTable>> {
    let fp_fraction = config
        .growth
        .factor()
        .map_or(1.0, |_| FIRST_LAYER_FP_FRACTION);
    Ok(new_layer(
        config.capacity,
        fp_fraction * config.fp_rate,
        config.cuckoo_params,
    ))
}

/// Returns a layer with at least twice the capacity of the newest one, so that lookups probe few
/// layers.
fn new_next_layer(next: &NextLayer) -> Result<Layer<CuckooTable>> {
    let capacity = next.capacity.max(next.newest_capacity.saturating_mul(2));
    let layer_number = f64::from(next.layer_number);
    let fp_rate = LATER_LAYER_FP_FRACTION * next.target_fp_rate / (layer_number * layer_number);
    Ok(new_layer(
        capacity.min(MAX_CAPACITY),
        fp_rate,
        next.cuckoo_params,
    ))
}

fn new_layer(
    capacity: u64,
    fp_rate: f64,
    cuckoo_params: Option<CuckooParams>,
) -> Layer<CuckooTable> {
    // A lookup compares its fingerprint with the occupied slots of two buckets.
    let load_factor = |fingerprint_bits: u8| {
        let fingerprint_count = ((1_u64 << fingerprint_bits) - 1) as f64;
        let fp_rate_limit =
            TARGET_FP_FRACTION * fp_rate * fingerprint_count / (2 * SLOTS_PER_BUCKET) as f64;
        let spare_bits_limit =
            f64::from(fingerprint_bits) / (f64::from(fingerprint_bits) + SPARE_BITS_PER_ITEM);
        fp_rate_limit.min(spare_bits_limit).min(MAX_LOAD_FACTOR)
    };
    let bits_per_item =
        |fingerprint_bits: u8| f64::from(fingerprint_bits) / load_factor(fingerprint_bits);
    let mut fingerprint_bits = *FINGERPRINT_BITS_RANGE.start();
    while fingerprint_bits < *FINGERPRINT_BITS_RANGE.end()
        && bits_per_item(fingerprint_bits + 1) < bits_per_item(fingerprint_bits)
    {
        fingerprint_bits += 1;
    }
    // A small table fills unevenly, so it gets slots for `2 * sqrt(capacity)` extra items.
    let slot_count = (capacity + 2 * capacity.isqrt()) as f64 / load_factor(fingerprint_bits);
    let bucket_count = (slot_count as u64 / SLOTS_PER_BUCKET + 1).next_multiple_of(2);
    let table = PackedTable::new(Shape::new(bucket_count, fingerprint_bits), capacity);
    Layer::new(
        capacity,
        fp_rate,
        CuckooTable::new(Slots::Packed(table), cuckoo_params.unwrap_or_default()),
    )
}
