//! RedisBloom's RDB value and `SCANDUMP` header for cuckoo filters.
//!
//! ```text
//! RDB value, in unsigned integers (U) and strings (S):
//!     U table count | U first table's bucket count | U item count | U delete count
//!     U bucket size | U max iterations | U expansion
//!     for each table: U bucket count | S slots
//!
//! SCANDUMP header, little-endian:
//!     u64 item count | u64 first table's bucket count | u64 delete count | u64 table count
//!     u16 bucket size | u16 max iterations | u16 expansion
//! ```

use bytes::{Buf, BufMut};

use super::layout::{CUCKOO_REDISBLOOM, new_layer};
use crate::codec::table_codec::RdbReader;
use crate::cuckoo::table::CuckooTable;
use crate::engine::config::{CuckooParams, FilterConfig, Growth, MAX_EXPANSION};
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::Family;
use crate::error::{Error, Result, TRUNCATED, ensure_valid_data};
use crate::storage::budget::{Budget, try_reserve};

const VERSION: u64 = 4;
const HEADER_BYTES: usize = 38;

/// The filter-level fields of both formats.
struct FilterFields {
    table_count: u64,
    bucket_count: u64,
    item_count: u64,
    delete_count: u64,
    bucket_size: u64,
    max_iterations: u64,
    expansion: u64,
}

impl FilterFields {
    /// Validates the fields and builds a generation, calling `load_table` on each unallocated
    /// layer.
    fn into_generation(
        self,
        mut load_table: impl FnMut(&mut Layer<CuckooTable>) -> Result<()>,
    ) -> Result<Generation<CuckooTable>> {
        let cuckoo_params = CuckooParams {
            bucket_size: self.bucket_size.try_into().unwrap_or(0),
            max_iterations: self.max_iterations.try_into().unwrap_or(0),
        };
        ensure_valid_data!(
            cuckoo_params.is_in_range(),
            "RedisBloom's filter has bucket_size={} and max_iterations={}; \
             expected 1 to {} and 1 to {}",
            self.bucket_size,
            self.max_iterations,
            u8::MAX,
            u16::MAX
        )?;
        let is_valid_expansion = self.expansion == 0
            || (self.expansion.is_power_of_two() && self.expansion <= MAX_EXPANSION.into());
        ensure_valid_data!(
            is_valid_expansion,
            "RedisBloom's filter has expansion={}; \
             expected 0 or a power of two up to {MAX_EXPANSION}",
            self.expansion,
        )?;
        ensure_valid_data!(
            (1..=CuckooTable::MAX_LAYERS.into()).contains(&self.table_count),
            "RedisBloom's filter has table_count={}; expected 1 to {}",
            self.table_count,
            CuckooTable::MAX_LAYERS,
        )?;
        let mut layers = Vec::new();
        let mut bucket_count = self.bucket_count;
        for _ in 0..self.table_count {
            let mut layer = new_layer(bucket_count, cuckoo_params)?;
            load_table(&mut layer)?;
            layers.push(layer);
            bucket_count = bucket_count.saturating_mul(self.expansion);
        }
        let first_layer = &mut layers[0];
        first_layer.item_count = self.item_count;
        first_layer.table.delete_count = self.delete_count;
        let config =
            FilterConfig::new(CUCKOO_REDISBLOOM, first_layer.capacity, first_layer.fp_rate)
                .growth(Growth::Expansion(self.expansion as u32));
        Ok(Generation::from_layers(&config, layers))
    }
}

/// Reads an RDB value that RedisBloom saved with encoding `version`.
pub fn read_value(
    reader: &mut impl RdbReader,
    version: u64,
    budget: Budget,
) -> Result<Generation<CuckooTable>> {
    if version != VERSION {
        return Err(Error::Version {
            format: "RedisBloom cuckoo encoding",
            version,
            advice: "expected 4, because RedisBloom 2.0 maps items to different buckets; \
                     add the items to a new filter",
        });
    }
    let mut read_unsigned = || reader.read_unsigned().ok_or(TRUNCATED);
    let filter_fields = FilterFields {
        table_count: read_unsigned()?,
        bucket_count: read_unsigned()?,
        item_count: read_unsigned()?,
        delete_count: read_unsigned()?,
        bucket_size: read_unsigned()?,
        max_iterations: read_unsigned()?,
        expansion: read_unsigned()?,
    };
    let mut current_bytes = 0;
    filter_fields.into_generation(|layer| {
        let bucket_count = reader.read_unsigned().ok_or(TRUNCATED)?;
        let slots = reader.read_string().ok_or(TRUNCATED)?;
        let slot_count = slots.as_ref().len() as u64;
        ensure_valid_data!(
            bucket_count == layer.table.bucket_count() && slot_count == layer.capacity,
            "a table has {bucket_count} buckets and {slot_count} slots; expected {} and {}",
            layer.table.bucket_count(),
            layer.capacity,
        )?;
        try_reserve(budget, current_bytes, layer.memory_bytes())?;
        current_bytes += layer.memory_bytes();
        let block_count = layer.table.block_count();
        layer
            .table
            .blocks_mut()
            .write(block_count, 0, slots.as_ref())
    })
}

/// Decodes a `SCANDUMP` header into an unallocated generation.
pub fn read_header(mut header: &[u8]) -> Result<Generation<CuckooTable>> {
    ensure_valid_data!(
        header.len() == HEADER_BYTES,
        "the chunk is neither a Bloomgate header nor a RedisBloom cuckoo header: \
         its length is {} bytes; expected {HEADER_BYTES}",
        header.len(),
    )?;
    let filter_fields = FilterFields {
        item_count: header.try_get_u64_le()?,
        bucket_count: header.try_get_u64_le()?,
        delete_count: header.try_get_u64_le()?,
        table_count: header.try_get_u64_le()?,
        bucket_size: header.try_get_u16_le()?.into(),
        max_iterations: header.try_get_u16_le()?.into(),
        expansion: header.try_get_u16_le()?.into(),
    };
    filter_fields.into_generation(|_| Ok(()))
}

/// Encodes the `SCANDUMP` header of `generation`, which must have RedisBloom's layout.
pub fn write_header(generation: &Generation<CuckooTable>) -> Vec<u8> {
    let first_table = &generation.layers[0].table;
    // The overflow tables of a non-scaling filter all have the same size, which is expansion 1.
    let min_expansion = u32::from(generation.layers.len() > 1);
    let mut out = Vec::new();
    out.put_u64_le(generation.item_count());
    out.put_u64_le(first_table.bucket_count());
    out.put_u64_le(first_table.delete_count);
    out.put_u64_le(generation.layers.len() as u64);
    out.put_u16_le(first_table.cuckoo_params.bucket_size.into());
    out.put_u16_le(first_table.cuckoo_params.max_iterations);
    out.put_u16_le(generation.expansion.max(min_expansion) as u16);
    out
}
