//! The counting layout, which has the hash, sizing and growth of the [blocked] layout. A table's
//! header fields are those of the blocked geometry, followed by:
//!
//! ```text
//! u64 number of set bits at which the table is full
//! ```

use bytes::{Buf, BufMut};

use super::blocked::{self, LayerSize, size_first_layer, size_next_layer};
use crate::bloom::counting::table::CountingTable;
use crate::bloom::geometry::blocked::Blocked;
use crate::engine::config::{FilterConfig, LayoutId};
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::LayoutDef;
use crate::error::Result;

/// The blocked layout with an exact counter for each bit, so that items can be removed.
pub const COUNTING: LayoutId = LayoutId(1);

pub const LAYOUT: LayoutDef<CountingTable> = LayoutDef {
    id: COUNTING,
    name: blocked::LAYOUT.name,
    is_seeded: true,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: true,
    hash: Generation::hash_xxh3,
    hash_all: Generation::hash_all_xxh3,
    normalize: FilterConfig::normalize,
    first_layer: |config| Ok(new_layer(size_first_layer(config))),
    first_layer_fp_fraction: |_| blocked::FIRST_LAYER_FP_FRACTION,
    next_layer: Some(|next| Ok(new_layer(size_next_layer(next)))),
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: blocked::STORED_FP_RATES,
    write_shape,
    read_shape,
};

fn new_layer(size: LayerSize) -> Layer<CountingTable> {
    let shape = size.to_shape();
    let max_set_bits = shape.fill_model().compute_max_set_bits(size.capacity);
    Layer::new(
        size.capacity,
        size.fp_rate,
        CountingTable::new(shape, max_set_bits),
    )
}

fn write_shape(table: &CountingTable, out: &mut Vec<u8>) {
    table.shape.write(out);
    out.put_u64_le(table.max_set_bits());
}

fn read_shape(bytes: &mut &[u8]) -> Result<CountingTable> {
    let shape = Blocked::read(bytes)?;
    Ok(CountingTable::new(shape, bytes.try_get_u64_le()?))
}
