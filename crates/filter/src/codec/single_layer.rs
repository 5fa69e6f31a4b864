//! The header of a short form whose filter is a single layer with no other state. It has only the
//! creation parameters, from which the decoder sizes the layer again, as a replayed creation does.
//!
//! ```text
//! u8 1 if the filter ignores case | u16 expansion, or 0 | u32 capacity | u32 item count
//! f64 fp_rate | u64 seed
//! ```

use bytes::{Buf, BufMut};

use super::header::{decode_bool, validate_item_count};
use super::table_codec::TableCodec;
use crate::engine::config::{FilterConfig, Growth};
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::error::{Error, Result};

/// The fields of the header.
pub struct SingleLayerHeader {
    ignores_case: bool,
    expansion: u16,
    capacity: u32,
    item_count: u32,
    fp_rate: f64,
    seed: u64,
}

impl SingleLayerHeader {
    /// Returns `None` unless decoding the header would reproduce `filter` exactly.
    pub fn from_filter<F: TableCodec>(filter: &Engine<F>) -> Option<Self> {
        let generation = &filter.current;
        let [layer] = &*generation.layers else {
            return None;
        };
        if filter.has_generation_set() || generation.layout_id != F::DEFAULT_LAYOUT {
            return None;
        }
        let header = Self {
            ignores_case: filter.ignores_case(),
            expansion: generation.growth().factor().unwrap_or(0).try_into().ok()?,
            capacity: generation.capacity().try_into().ok()?,
            item_count: layer.item_count.try_into().ok()?,
            fp_rate: generation.fp_rate(),
            seed: generation.seed,
        };
        let planned = header.plan_generation::<F>().ok()?;
        let planned_layer = planned.newest();
        let list_fields = |generation: &Generation<F>| {
            (
                generation.fp_rate(),
                generation.expansion,
                generation.opened_layer_count,
            )
        };
        (list_fields(&planned) == list_fields(generation)
            && (planned_layer.capacity, planned_layer.fp_rate) == (layer.capacity, layer.fp_rate)
            && layer.table.has_shape_of(&planned_layer.table))
        .then_some(header)
    }

    pub fn encode(&self, output: &mut Vec<u8>) {
        output.put_u8(self.ignores_case.into());
        output.put_u16_le(self.expansion);
        output.put_u32_le(self.capacity);
        output.put_u32_le(self.item_count);
        output.put_f64_le(self.fp_rate);
        output.put_u64_le(self.seed);
    }

    /// Decodes and validates a header into an unallocated filter.
    #[inline]
    pub fn decode_filter<F: TableCodec>(body: &mut &[u8]) -> Result<Engine<F>> {
        let header = Self {
            ignores_case: decode_bool(body, "ignores_case")?,
            expansion: body.try_get_u16_le()?,
            capacity: body.try_get_u32_le()?,
            item_count: body.try_get_u32_le()?,
            fp_rate: body.try_get_f64_le()?,
            seed: body.try_get_u64_le()?,
        };
        let mut generation = header.plan_generation::<F>().map_err(|cause| {
            Error::Corrupt(format!("a short form has invalid parameters: {cause}").into())
        })?;
        let layer = &mut generation.layers[0];
        layer.item_count = header.item_count.into();
        validate_item_count(layer, layer.item_count)?;
        Ok(Engine::from_parts(generation, None))
    }

    #[inline]
    fn plan_generation<F: TableCodec>(&self) -> Result<Generation<F>> {
        let config = FilterConfig {
            seed: self.seed,
            growth: Growth::Expansion(self.expansion.into()),
            ignores_case: self.ignores_case,
            ..FilterConfig::new(F::DEFAULT_LAYOUT, self.capacity.into(), self.fp_rate)
        };
        Generation::new_unallocated(&*config.validate::<F>()?)
    }
}
