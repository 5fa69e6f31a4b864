//! RedisBloom's RDB value and `SCANDUMP` header for Bloom filters.
//!
//! ```text
//! RDB value, in unsigned integers (U), doubles (D) and strings (S):
//!     U item count | U layer count | U flags | U expansion (since version 4)
//!     for each layer:
//!         U capacity | D fp rate | U hash count | D bits per item | U bit count | U log2 bits
//!         S bit array | U item count
//!
//! SCANDUMP header, little-endian:
//!     u64 item count | u32 layer count | u32 flags | u32 expansion
//!     for each layer:
//!         u64 byte count | u64 bit count | u64 item count | f64 fp rate | f64 bits per item
//!         u32 hash count | u64 capacity | u8 log2 bits
//! ```

use bytes::{Buf, BufMut};

use crate::bloom::geometry::standard::Standard;
use crate::bloom::layouts::redisbloom::{
    INDEX_STRATEGY, REDISBLOOM, TIGHTENING_FACTOR, compute_hash_count,
};
use crate::bloom::table::{BloomTable, Shape};
use crate::codec::table_codec::RdbReader;
use crate::engine::config::{FilterConfig, Growth};
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::Family;
use crate::error::{Error, Result, TRUNCATED, ensure_valid_data};
use crate::storage::budget::{Budget, try_reserve};

/// Bit counts are not rounded up to a power of two.
const FLAG_UNROUNDED: u64 = 1;
/// Items are hashed with the 64-bit hash function.
const FLAG_HASH_64: u64 = 4;
/// The filter does not grow.
const FLAG_NON_SCALING: u64 = 8;
const KNOWN_FLAGS: u64 = FLAG_UNROUNDED | FLAG_HASH_64 | FLAG_NON_SCALING;
/// The size of one layer's fields in a `SCANDUMP` header.
const LAYER_FIELDS_BYTES: u64 = 53;
/// The expansion of encoding versions 2 and 3, which do not store one.
const LEGACY_EXPANSION: u64 = 2;

/// The filter-level fields of both formats.
struct FilterFields {
    item_count: u64,
    layer_count: u64,
    flags: u64,
    expansion: u64,
}

/// The per-layer fields of both formats.
struct LayerFields {
    byte_count: u64,
    bit_count: u64,
    item_count: u64,
    fp_rate: f64,
    bits_per_item: f64,
    hash_count: u64,
    capacity: u64,
    log2_bits: u64,
}

impl LayerFields {
    /// Validates the fields and returns an unallocated layer.
    fn into_layer(self) -> Result<Layer<BloomTable>> {
        // RedisBloom 2.0 stores only `log2_bits`, and later releases leave `bit_count` at 0 in such
        // a layer.
        let bit_count = if self.bit_count == 0 && self.log2_bits > 0 {
            self.byte_count.saturating_mul(8)
        } else {
            self.bit_count
        };
        let hash_count = compute_hash_count(self.bits_per_item);
        ensure_valid_data!(
            bit_count / 8 == self.byte_count,
            "a layer's bit_count={bit_count} and byte_count={} disagree; expected byte_count={}",
            self.byte_count,
            bit_count / 8
        )?;
        ensure_valid_data!(
            self.hash_count == u64::from(hash_count),
            "a layer's hash_count={} and bits_per_item={:?} disagree; \
             expected hash_count={hash_count}",
            self.hash_count,
            self.bits_per_item
        )?;
        ensure_valid_data!(
            self.log2_bits < 64,
            "a layer has log2_bits={}; expected 0 to 63",
            self.log2_bits
        )?;
        let shape = Standard {
            bit_count,
            hash_count,
            index_strategy: INDEX_STRATEGY,
            log2_bits: self.log2_bits as u8,
            bits_per_item: self.bits_per_item,
        };
        Layer::from_decoded(
            self.capacity,
            self.item_count,
            self.fp_rate,
            BloomTable::from_standard(shape.validate()?),
        )
    }
}

impl FilterFields {
    /// Validates the fields and builds a generation, calling `read_layer` once per layer.
    fn into_generation(
        self,
        mut read_layer: impl FnMut() -> Result<Layer<BloomTable>>,
    ) -> Result<Generation<BloomTable>> {
        ensure_valid_data!(
            (1..=BloomTable::MAX_LAYERS.into()).contains(&self.layer_count),
            "the number of layers in RedisBloom's filter is {}; expected 1 to {}",
            self.layer_count,
            BloomTable::MAX_LAYERS,
        )?;

        ensure_valid_data!(
            self.flags & !KNOWN_FLAGS == 0,
            "RedisBloom's filter has flags={:#x}; the known flags are {KNOWN_FLAGS:#x}",
            self.flags,
        )?;
        ensure_valid_data!(
            self.flags & FLAG_HASH_64 != 0,
            "the filter uses the 32-bit hash of RedisBloom 1; add its items to a new filter",
        )?;
        ensure_valid_data!(
            self.expansion <= u32::MAX.into(),
            "RedisBloom's filter has expansion={}; expected at most {}",
            self.expansion,
            u32::MAX
        )?;
        let expansion = self.expansion as u32;
        let layers: Vec<_> = (0..self.layer_count)
            .map(|_| read_layer())
            .collect::<Result<_>>()?;

        let grows = self.flags & FLAG_NON_SCALING == 0 && expansion > 0;
        let target_fp_rate = if grows {
            layers[0].fp_rate * TIGHTENING_FACTOR
        } else {
            layers[0].fp_rate
        };
        let config = FilterConfig::new(
            REDISBLOOM,
            layers[0].capacity,
            target_fp_rate.min(1.0 - f64::EPSILON),
        )
        .growth(Growth::new(grows, expansion));
        let generation = Generation {
            expansion,
            ..Generation::from_layers(&config, layers)
        };
        ensure_valid_data!(
            generation.item_count() == self.item_count,
            "RedisBloom's filter has item_count={}, but the item counts of its layers add up to {}",
            self.item_count,
            generation.item_count(),
        )?;
        Ok(generation)
    }
}

/// Reads an RDB value that RedisBloom saved with encoding `version`.
pub fn read_value(
    reader: &mut impl RdbReader,
    version: u64,
    budget: Budget,
) -> Result<Generation<BloomTable>> {
    if !(2..=4).contains(&version) {
        return Err(Error::Version {
            format: "RedisBloom encoding",
            version,
            advice: "expected 2 to 4; add the items to a new filter",
        });
    }
    let mut read_unsigned = || reader.read_unsigned().ok_or(TRUNCATED);
    let filter_fields = FilterFields {
        item_count: read_unsigned()?,
        layer_count: read_unsigned()?,
        flags: read_unsigned()?,
        expansion: if version == 4 {
            read_unsigned()?
        } else {
            LEGACY_EXPANSION
        },
    };
    let mut current_bytes = 0;
    filter_fields.into_generation(|| {
        let (layer_fields, bit_array) = read_rdb_layer(reader).ok_or(TRUNCATED)?;
        let mut layer = layer_fields.into_layer()?;
        try_reserve(budget, current_bytes, layer.memory_bytes())?;
        current_bytes += layer.memory_bytes();
        let block_count = layer.table.block_count();
        layer
            .table
            .blocks_mut()
            .write(block_count, 0, bit_array.as_ref())?;
        Ok(layer)
    })
}

/// Reads one layer's fields and bit array. Returns `None` if the value is truncated.
fn read_rdb_layer<R: RdbReader>(reader: &mut R) -> Option<(LayerFields, R::Bytes)> {
    let capacity = reader.read_unsigned()?;
    let fp_rate = reader.read_double()?;
    let hash_count = reader.read_unsigned()?;
    let bits_per_item = reader.read_double()?;
    let bit_count = reader.read_unsigned()?;
    let log2_bits = reader.read_unsigned()?;
    let bit_array = reader.read_string()?;
    let item_count = reader.read_unsigned()?;
    let byte_count = bit_array.as_ref().len() as u64;
    Some((
        LayerFields {
            byte_count,
            bit_count,
            item_count,
            fp_rate,
            bits_per_item,
            hash_count,
            capacity,
            log2_bits,
        },
        bit_array,
    ))
}

/// Decodes a `SCANDUMP` header into an unallocated generation.
pub fn read_header(mut header: &[u8]) -> Result<Generation<BloomTable>> {
    let filter_fields = FilterFields {
        item_count: header.try_get_u64_le()?,
        layer_count: header.try_get_u32_le()?.into(),
        flags: header.try_get_u32_le()?.into(),
        expansion: header.try_get_u32_le()?.into(),
    };
    ensure_valid_data!(
        header.len() as u64 == filter_fields.layer_count * LAYER_FIELDS_BYTES,
        "the chunk is neither a Bloomgate header nor a header of RedisBloom 2.4 or later: \
         layer_count={} needs {} bytes of layer fields, but {} follow",
        filter_fields.layer_count,
        filter_fields.layer_count * LAYER_FIELDS_BYTES,
        header.len(),
    )?;
    filter_fields.into_generation(|| {
        let layer_fields = LayerFields {
            byte_count: header.try_get_u64_le()?,
            bit_count: header.try_get_u64_le()?,
            item_count: header.try_get_u64_le()?,
            fp_rate: header.try_get_f64_le()?,
            bits_per_item: header.try_get_f64_le()?,
            hash_count: header.try_get_u32_le()?.into(),
            capacity: header.try_get_u64_le()?,
            log2_bits: header.try_get_u8()?.into(),
        };
        layer_fields.into_layer()
    })
}

/// Encodes the `SCANDUMP` header of `generation`, which must have the `REDISBLOOM` layout.
pub fn write_header(generation: &Generation<BloomTable>) -> Vec<u8> {
    let flags = FLAG_UNROUNDED
        | FLAG_HASH_64
        | if generation.flags.grows() {
            0
        } else {
            FLAG_NON_SCALING
        };
    let mut out = Vec::new();
    out.put_u64_le(generation.item_count());
    out.put_u32_le(generation.layers.len() as u32);
    out.put_u32_le(flags as u32);
    out.put_u32_le(generation.expansion);
    for layer in generation.layers.iter() {
        let Shape::Standard(shape) = layer.table.shape() else {
            unreachable!("layout REDISBLOOM has only standard tables")
        };
        out.put_u64_le(shape.bit_count / 8);
        out.put_u64_le(shape.bit_count);
        out.put_u64_le(layer.item_count);
        out.put_f64_le(layer.fp_rate);
        out.put_f64_le(shape.bits_per_item);
        out.put_u32_le(shape.hash_count.into());
        out.put_u64_le(layer.capacity);
        out.put_u8(shape.log2_bits);
    }
    out
}
