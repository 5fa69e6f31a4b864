//! The layout of Guava's `BloomFilter` with its default strategy: MurmurHash3, and one bit array
//! that does not grow.

use std::f64::consts::LN_2;

use super::sizing::{compute_standard_capacity, compute_standard_fp_rate};
use crate::batch::hash::{Hash, hash_each};
use crate::bloom::geometry::standard::{IndexStrategy, Standard};
use crate::bloom::table::BloomTable;
use crate::engine::config::{ANY_FP_RATE, FilterConfig, Growth, LayoutId};
use crate::engine::layer::Layer;
use crate::engine::layout::LayoutDef;
use crate::error::{Result, ensure_valid_argument};

/// The bit positions and sizing of Guava's `BloomFilter`, which does not grow.
pub const GUAVA: LayoutId = LayoutId(4);

pub const LAYOUT: LayoutDef<BloomTable> = LayoutDef {
    id: GUAVA,
    name: "GUAVA",
    is_seeded: false,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: true,
    hash: |item, _| hash_item(item),
    hash_all: |items, _, hashes| hash_each(items, hashes, hash_item),
    normalize,
    first_layer: new_first_layer,
    first_layer_fp_fraction: |_| 1.0,
    next_layer: None,
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: ANY_FP_RATE,
    write_shape: BloomTable::write_shape,
    read_shape: |bytes| {
        Standard::read(IndexStrategy::DoubleHashing63, bytes).map(BloomTable::from_standard)
    },
};

#[inline]
fn hash_item(item: &[u8]) -> Hash {
    let (first, second) = mur3::murmurhash3_x64_128(item, 0);
    Hash(first, second)
}

fn normalize(config: &mut FilterConfig) -> Result<()> {
    config.growth = Growth::Fixed;
    config.normalize()
}

/// Returns a layer with the dimensions that `BloomFilter.create` computes.
fn new_first_layer(config: &FilterConfig) -> Result<Layer<BloomTable>> {
    let capacity = config.capacity as f64;
    let bit_count = (-capacity * libm::log(config.fp_rate) / (LN_2 * LN_2)) as u64;
    let hash_count = libm::round(bit_count as f64 / capacity * LN_2).max(1.0) as u16;
    let fits_java_array = bit_count.div_ceil(64) <= i32::MAX as u64;
    ensure_valid_argument!(
        fits_java_array,
        "capacity {} needs {bit_count} bits, but layout GUAVA is limited to 2^37; \
         lower the capacity",
        config.capacity,
    )?;
    Ok(Layer::new(
        config.capacity,
        config.fp_rate,
        new_table(bit_count.next_multiple_of(64), hash_count),
    ))
}

/// Returns the layer for an array written by Guava, whose format stores no capacity or rate.
///
/// The capacity is the largest for which Guava's sizing rounds to `hash_count`, so it is at least
/// the original capacity. The false-positive rate is the rate at that capacity.
pub fn new_imported_layer(bit_count: u64, hash_count: u16) -> Layer<BloomTable> {
    let capacity = compute_standard_capacity(bit_count, f64::from(hash_count) - 0.5);
    Layer::new(
        capacity,
        compute_standard_fp_rate(bit_count, hash_count, capacity),
        new_table(bit_count, hash_count),
    )
}

fn new_table(bit_count: u64, hash_count: u16) -> BloomTable {
    BloomTable::from_standard(Standard::new(
        IndexStrategy::DoubleHashing63,
        bit_count,
        hash_count,
    ))
}
