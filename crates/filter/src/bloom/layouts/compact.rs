//! The `COMPACT` layout: one ribbon layer for the items known at build time, and small blocked
//! layers for later inserts.
//!
//! | Fraction of the target rate | Used by |
//! |---|---|
//! | 0.9 | The ribbon layer |
//! | 0.028 | The blocked layers after the ribbon layer |
//! | 0.072 | The items inserted during the build; see [`Engine::finish_rebuild_from`] |
//!
//! The items inserted during the build are in a delta generation, which has this layout but no
//! ribbon layer. Its layers are sized by the same formula as those after a ribbon layer, which are
//! numbered from 2 and therefore sum to a lower rate.
//!
//! In a header, a table's shape follows a `u8` tag: 0 for blocked, 1 for ribbon.

use bytes::{Buf, BufMut};

use super::blocked;
use crate::bloom::geometry::blocked::Blocked;
use crate::bloom::table::{BloomTable, Shape};
use crate::engine::config::{FilterConfig, Growth, LayoutId};
#[cfg(doc)]
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::{LayoutDef, NextLayer};
use crate::error::{Error, Result, ensure_valid_argument};
use crate::ribbon::shape::Ribbon;

/// A static filter, built from all items at once, whose size is near the lower bound for its
/// false-positive rate.
pub const COMPACT: LayoutId = LayoutId(7);

pub const LAYOUT: LayoutDef<BloomTable> = LayoutDef {
    id: COMPACT,
    name: "COMPACT",
    is_seeded: true,
    supports_window: false,
    has_ribbon_layer: true,
    has_exact_item_count: true,
    hash: Generation::hash_xxh3,
    hash_all: Generation::hash_all_xxh3,
    normalize,
    first_layer: new_first_layer,
    first_layer_fp_fraction: |table| match table.shape() {
        Shape::Ribbon(_) => RIBBON_FP_FRACTION,
        _ => blocked::FIRST_LAYER_FP_FRACTION,
    },
    next_layer: Some(new_next_layer),
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: MIN_FP_RATE..blocked::STORED_FP_RATES.end,
    write_shape,
    read_shape,
};

/// The fraction of the target rate that the ribbon layer gets.
pub const RIBBON_FP_FRACTION: f64 = 0.9;
/// The fraction of the target rate from which the blocked layers are sized.
pub const DELTA_FP_FRACTION: f64 = 0.072;
/// The lowest supported rate, given 64-bit keys and fingerprints of at most 32 bits.
const MIN_FP_RATE: f64 = 1e-9;
/// The ratio of the ribbon layer's capacity to the first blocked layer's. That blocked layer adds
/// 2% to the memory, and four blocked layers add 10% to the capacity.
const DELTA_CAPACITY_DIVISOR: u64 = 128;
const MIN_DELTA_CAPACITY: u64 = 100;
const BLOCKED_TAG: u8 = 0;
const RIBBON_TAG: u8 = 1;

/// Validates `config` and enables growth, because a ribbon layer is full when it is built.
fn normalize(config: &mut FilterConfig) -> Result<()> {
    config.normalize()?;
    if config.growth == Growth::Fixed {
        config.growth = Growth::Expansion(2);
    }
    ensure_valid_argument!(
        config.fp_rate >= MIN_FP_RATE,
        "error rate {:e} is too low for layout COMPACT; expected {MIN_FP_RATE:e} or more",
        config.fp_rate,
    )
}

fn compute_delta_capacity(ribbon_capacity: u64) -> u64 {
    (ribbon_capacity / DELTA_CAPACITY_DIVISOR).max(MIN_DELTA_CAPACITY)
}

/// Returns the first layer of a generation that has no ribbon layer.
fn new_first_layer(config: &FilterConfig) -> Result<Layer<BloomTable>> {
    Ok(blocked::new_layer(blocked::size_first_layer(
        &FilterConfig {
            capacity: compute_delta_capacity(config.capacity),
            fp_rate: config.fp_rate * DELTA_FP_FRACTION,
            ..*config
        },
    )))
}

fn new_next_layer(next: &NextLayer) -> Result<Layer<BloomTable>> {
    let target_fp_rate = next.target_fp_rate * DELTA_FP_FRACTION;
    let follows_ribbon_layer = next.newest_fp_rate > target_fp_rate;
    let capacity = if follows_ribbon_layer {
        compute_delta_capacity(next.newest_capacity)
    } else {
        next.capacity
    };
    Ok(blocked::new_layer(blocked::size_next_layer(&NextLayer {
        capacity,
        target_fp_rate,
        ..*next
    })))
}

fn write_shape(table: &BloomTable, out: &mut Vec<u8>) {
    let is_ribbon = matches!(table.shape(), Shape::Ribbon(_));
    out.put_u8(if is_ribbon { RIBBON_TAG } else { BLOCKED_TAG });
    table.write_shape(out);
}

fn read_shape(bytes: &mut &[u8]) -> Result<BloomTable> {
    match bytes.try_get_u8()? {
        BLOCKED_TAG => Blocked::read(bytes).map(BloomTable::from_blocked),
        RIBBON_TAG => Ribbon::read(bytes).map(BloomTable::from_ribbon),
        tag => {
            let message = format!(
                "a table has tag {tag}; expected {BLOCKED_TAG} (blocked) or {RIBBON_TAG} (ribbon)"
            );
            Err(Error::Corrupt(message.into()))
        }
    }
}
