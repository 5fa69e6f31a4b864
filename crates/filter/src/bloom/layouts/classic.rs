//! The `CLASSIC` layout: a standard Bloom filter with seeded XXH3, independent bit indices, and a
//! bit count and hash count given by the user.

use super::sizing::{compute_standard_capacity, compute_standard_fp_rate};
use crate::bloom::geometry::standard::{IndexStrategy, Standard};
use crate::bloom::table::BloomTable;
use crate::engine::config::{ANY_FP_RATE, Dimensions, FilterConfig, Growth, LayoutId};
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::LayoutDef;
use crate::error::{Error, Result, Rule};
use crate::storage::blocks::BLOCK_BITS;

/// A standard Bloom filter with explicit dimensions; see [`new_classic_config`].
pub const CLASSIC: LayoutId = LayoutId(2);

pub const LAYOUT: LayoutDef<BloomTable> = LayoutDef {
    id: CLASSIC,
    name: "CLASSIC",
    is_seeded: true,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: true,
    hash: Generation::hash_xxh3,
    hash_all: Generation::hash_all_xxh3,
    normalize,
    first_layer: new_first_layer,
    first_layer_fp_fraction: |_| 1.0,
    next_layer: None,
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: ANY_FP_RATE,
    write_shape: BloomTable::write_shape,
    read_shape: |bytes| {
        Standard::read(IndexStrategy::Independent, bytes).map(BloomTable::from_standard)
    },
};

/// 8 TiB, half of the limit for a stored table.
const MAX_BITS: u64 = 1 << 46;
/// Enough for a false-positive rate of about 1e-19, which is near the lowest that the hash
/// supports.
const MAX_HASHES: u64 = 64;

/// Returns the configuration of a non-scaling filter of `bit_count` bits, rounded up to whole
/// blocks, in which an item sets `hash_count` independent bits.
pub fn new_classic_config(bit_count: u64, hash_count: u64) -> Result<FilterConfig> {
    Rule::Bits.check((1..=MAX_BITS).contains(&bit_count))?;
    Rule::Hashes.check((1..=MAX_HASHES).contains(&hash_count))?;
    let bit_count = bit_count.next_multiple_of(BLOCK_BITS);
    let hash_count = hash_count as u16;
    let capacity = compute_standard_capacity(bit_count, f64::from(hash_count));
    let mut config = FilterConfig::new(
        CLASSIC,
        capacity,
        compute_standard_fp_rate(bit_count, hash_count, capacity),
    );
    config.dimensions = Some(Dimensions {
        bit_count,
        hash_count,
    });
    Ok(config.growth(Growth::Fixed))
}

fn get_dimensions(config: &FilterConfig) -> Result<Dimensions> {
    config.dimensions.ok_or(Error::Invalid(
        "layout CLASSIC requires a bit count and a hash count".into(),
    ))
}

/// Derives the capacity and false-positive rate from the dimensions.
fn normalize(config: &mut FilterConfig) -> Result<()> {
    let Dimensions {
        bit_count,
        hash_count,
    } = get_dimensions(config)?;
    *config = FilterConfig {
        seed: config.seed,
        window_seconds: config.window_seconds,
        no_refresh: config.no_refresh,
        is_initializing: config.is_initializing,
        ignores_case: config.ignores_case,
        ..new_classic_config(bit_count, hash_count.into())?
    };
    Ok(())
}

fn new_first_layer(config: &FilterConfig) -> Result<Layer<BloomTable>> {
    let Dimensions {
        bit_count,
        hash_count,
    } = get_dimensions(config)?;
    let shape = Standard::new(IndexStrategy::Independent, bit_count, hash_count);
    Ok(Layer::new(
        config.capacity,
        config.fp_rate,
        BloomTable::from_standard(shape),
    ))
}
