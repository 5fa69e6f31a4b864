//! valkey-bloom's RDB value, and the payload of its `BF.LOAD`.
//!
//! ```text
//! RDB value, in unsigned integers (U), doubles (D) and strings (S):
//!     U layer count | U expansion, or 0 | D fp rate | D tightening ratio | U 1 unless the seed is fixed
//!     for each layer: U capacity | in the last layer only, U item count | S bitmap
//!
//! Payload, little-endian:
//!     u8 1 | u32 expansion, or 0 | f64 fp rate | f64 tightening ratio | u8 1 unless the seed is fixed
//!     u64 layer count
//!     for each layer: u64 bitmap length | bitmap | i64 item count | i64 capacity
//!
//! Bitmap, little-endian:
//!     u8 1 | u64 length of the bit array in bytes | u32 hash count | 32 bytes of seed | bit array
//! ```

use bytes::{Buf, BufMut};

use crate::bloom::layouts::valkey::{VALKEY, ValkeyShape, size_bit_array};
use crate::bloom::table::BloomTable;
use crate::codec::table_codec::RdbReader;
use crate::engine::config::{FilterConfig, Growth, ValkeyParams};
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::{Layer, Table};
use crate::engine::layout::Family;
use crate::error::{Error, Result, TRUNCATED, ensure_valid_argument, ensure_valid_data};
use crate::storage::budget::{Budget, try_reserve};

/// The version of the RDB value, the payload and the bitmap.
pub const ENCODING_VERSION: u64 = 1;
/// The seed of every filter under `bloom-use-random-seed no`.
const FIXED_SEED: [u8; 32] = *b"\x59\x0f\xf5\x22\xea\x78\x11\xda\xa7\x14\xd8\x09\x3b\x3e\x7b\xd9\
                                \x1d\x89\x8a\x73\x3e\x98\x88\x87\x30\x7f\x97\xcd\x28\x07\x33\x83";

/// One field of an RDB value.
pub enum RdbField {
    /// An unsigned integer.
    Unsigned(u64),
    /// A double.
    Double(f64),
    /// A string.
    String(Vec<u8>),
}

/// The filter-level fields of both formats.
struct FilterFields {
    layer_count: u64,
    expansion: u64,
    fp_rate: f64,
    tightening_ratio: f64,
    has_random_seed: bool,
}

/// The per-layer fields of both formats.
struct LayerFields<B> {
    capacity: u64,
    item_count: u64,
    bitmap: B,
}

/// A decoded bitmap.
struct Bitmap<'a> {
    hash_count: u32,
    seed: [u8; 32],
    bit_array: &'a [u8],
}

/// Decodes an RDB value that valkey-bloom saved with encoding `version`.
pub fn read_value(
    reader: &mut impl RdbReader,
    version: u64,
    budget: Budget,
) -> Result<Engine<BloomTable>> {
    check_version("valkey-bloom encoding", version)?;
    let fields = FilterFields {
        layer_count: reader.read_unsigned().ok_or(TRUNCATED)?,
        expansion: reader.read_unsigned().ok_or(TRUNCATED)?,
        fp_rate: reader.read_double().ok_or(TRUNCATED)?,
        tightening_ratio: reader.read_double().ok_or(TRUNCATED)?,
        has_random_seed: reader.read_unsigned().ok_or(TRUNCATED)? != 0,
    };
    fields.decode_layers(budget, |is_last| {
        let capacity = reader.read_unsigned().ok_or(TRUNCATED)?;
        let item_count = if is_last {
            reader.read_unsigned().ok_or(TRUNCATED)?
        } else {
            capacity
        };
        Ok(LayerFields {
            capacity,
            item_count,
            bitmap: reader.read_string().ok_or(TRUNCATED)?,
        })
    })
}

/// Decodes the payload of `BF.LOAD`.
pub fn read_payload(mut payload: &[u8], budget: Budget) -> Result<Engine<BloomTable>> {
    check_version("valkey-bloom payload", payload.try_get_u8()?.into())?;
    let fields = FilterFields {
        expansion: payload.try_get_u32_le()?.into(),
        fp_rate: payload.try_get_f64_le()?,
        tightening_ratio: payload.try_get_f64_le()?,
        has_random_seed: payload.try_get_u8()? != 0,
        layer_count: payload.try_get_u64_le()?,
    };
    let filter = fields.decode_layers(budget, |_| {
        let bitmap_bytes = payload.try_get_u64_le()? as usize;
        Ok(LayerFields {
            bitmap: payload.split_off(..bitmap_bytes).ok_or(TRUNCATED)?,
            item_count: payload.try_get_u64_le()?,
            capacity: payload.try_get_u64_le()?,
        })
    })?;
    ensure_valid_data!(
        payload.is_empty(),
        "the payload has {} trailing bytes; expected none",
        payload.len()
    )?;
    Ok(filter)
}

/// Returns the fields of valkey-bloom's RDB value for `filter`.
pub fn write_value(filter: &Engine<BloomTable>) -> Result<Vec<RdbField>> {
    filter.ensure_single_generation()?;
    let generation = &filter.current;
    ensure_valid_argument!(
        filter.layout() == VALKEY,
        "valkey-bloom can read only its own layout, and the filter has layout {}; \
         add the items to a new valkey-bloom filter",
        generation.layout().name
    )?;
    let params = get_params(generation.newest());
    let mut fields = vec![
        RdbField::Unsigned(generation.layers.len() as u64),
        RdbField::Unsigned(generation.growth().factor().unwrap_or(0).into()),
        RdbField::Double(generation.fp_rate()),
        RdbField::Double(params.tightening_ratio),
        RdbField::Unsigned((params.seed != FIXED_SEED).into()),
    ];
    for (index, layer) in generation.layers.iter().enumerate() {
        fields.push(RdbField::Unsigned(layer.capacity));
        if index + 1 == generation.layers.len() {
            fields.push(RdbField::Unsigned(layer.item_count));
        }
        fields.push(RdbField::String(encode_bitmap(layer)));
    }
    Ok(fields)
}

impl FilterFields {
    /// Builds the filter. `read_layer` is called for each layer, with true for the last one. A layer
    /// is allocated only once its bytes have been read and validated.
    fn decode_layers<B: AsRef<[u8]>>(
        self,
        budget: Budget,
        mut read_layer: impl FnMut(bool) -> Result<LayerFields<B>>,
    ) -> Result<Engine<BloomTable>> {
        let max_layer_count = match self.expansion {
            0 => 1,
            _ => BloomTable::MAX_LAYERS.into(),
        };
        ensure_valid_data!(
            (1..=max_layer_count).contains(&self.layer_count),
            "valkey-bloom's filter has {} layers; expected 1 to {max_layer_count}",
            self.layer_count
        )?;
        let mut decoded: Option<Generation<BloomTable>> = None;
        let mut current_bytes = 0;
        for layer_number in 1..=self.layer_count {
            let fields = read_layer(layer_number == self.layer_count)?;
            let bitmap = Bitmap::decode(fields.bitmap.as_ref())?;
            let generation = match &mut decoded {
                None => decoded.insert(self.plan_generation(fields.capacity, bitmap.seed)?),
                Some(generation) => {
                    generation.append(generation.plan_next_layer().map_err(convert_to_corrupt)?);
                    generation
                }
            };
            let layer = &mut generation.layers[layer_number as usize - 1];
            fields.apply_to_layer(&bitmap, layer)?;
            try_reserve(budget, current_bytes, layer.memory_bytes())?;
            current_bytes += layer.memory_bytes();
            let block_count = layer.table.block_count();
            layer
                .table
                .blocks_mut()
                .write(block_count, 0, bitmap.bit_array)?;
        }
        Ok(Engine::from_parts(decoded.ok_or(TRUNCATED)?, None))
    }

    /// Returns a generation with one unallocated layer of `capacity`.
    fn plan_generation(&self, capacity: u64, seed: [u8; 32]) -> Result<Generation<BloomTable>> {
        ensure_valid_data!(
            self.has_random_seed || seed == FIXED_SEED,
            "valkey-bloom's filter declares the fixed seed, but has another one"
        )?;
        let expansion = self.expansion;
        ensure_valid_data!(
            expansion <= u32::MAX.into(),
            "valkey-bloom's filter has expansion={expansion}; expected at most {}",
            u32::MAX
        )?;
        let config = FilterConfig {
            growth: Growth::Expansion(expansion as u32),
            valkey_params: Some(ValkeyParams {
                seed,
                tightening_ratio: self.tightening_ratio,
            }),
            ..FilterConfig::new(VALKEY, capacity, self.fp_rate)
        };
        (config.validate::<BloomTable>())
            .and_then(|config| Generation::new_unallocated(&config))
            .map_err(convert_to_corrupt)
    }
}

impl<B> LayerFields<B> {
    /// Checks these fields and `bitmap` against the planned, unallocated `layer`, and stores their
    /// dimensions and item count in it.
    fn apply_to_layer(&self, bitmap: &Bitmap, layer: &mut Layer<BloomTable>) -> Result<()> {
        let (capacity, item_count) = (self.capacity, self.item_count);
        ensure_valid_data!(
            capacity == layer.capacity && item_count <= capacity,
            "a layer has capacity={capacity} and item_count={item_count}; \
             expected capacity={} and no more items",
            layer.capacity
        )?;
        let byte_count = bitmap.bit_array.len() as u64;
        let expected_byte_count = layer.table.stored_bit_count() / 8;
        // The logarithm in valkey-bloom's sizing depends on its C library, and so can the rounding.
        ensure_valid_data!(
            byte_count.abs_diff(expected_byte_count) <= 1,
            "a layer of capacity {capacity} has {byte_count} bytes; expected {expected_byte_count}"
        )?;
        let shape = ValkeyShape {
            standard: size_bit_array(byte_count * 8, capacity)?,
            params: get_params(layer),
        };
        ensure_valid_data!(
            bitmap.hash_count == shape.standard.hash_count.into(),
            "a layer has hash_count={}; expected {}",
            bitmap.hash_count,
            shape.standard.hash_count
        )?;
        ensure_valid_data!(
            bitmap.seed == shape.params.seed,
            "a layer's seed differs from the first layer's"
        )?;
        layer.table = BloomTable::from_valkey(shape);
        layer.item_count = item_count;
        Ok(())
    }
}

impl<'a> Bitmap<'a> {
    fn decode(mut bytes: &'a [u8]) -> Result<Self> {
        check_version("valkey-bloom bitmap", bytes.try_get_u8()?.into())?;
        let byte_count = bytes.try_get_u64_le()?;
        let hash_count = bytes.try_get_u32_le()?;
        let mut seed = [0; _];
        bytes.try_copy_to_slice(&mut seed)?;
        ensure_valid_data!(
            bytes.len() as u64 == byte_count,
            "a bitmap declares {byte_count} bytes, but has {}",
            bytes.len()
        )?;
        Ok(Self {
            hash_count,
            seed,
            bit_array: bytes,
        })
    }
}

fn encode_bitmap(layer: &Layer<BloomTable>) -> Vec<u8> {
    let byte_count = layer.table.stored_bit_count() as usize / 8;
    let mut bitmap = vec![ENCODING_VERSION as u8];
    bitmap.put_u64_le(byte_count as u64);
    bitmap.put_u32_le(layer.table.hash_count());
    bitmap.put_slice(&get_params(layer).seed);
    let bitmap_bytes = bitmap.len() + byte_count;
    for segment in layer.table.segments() {
        bitmap.put_slice(bytemuck::cast_slice(segment));
    }
    bitmap.truncate(bitmap_bytes);
    bitmap
}

fn get_params(layer: &Layer<BloomTable>) -> ValkeyParams {
    let params = layer.table.valkey_params();
    params.expect("layout VALKEY has only such tables")
}

fn check_version(format: &'static str, version: u64) -> Result<()> {
    if version == ENCODING_VERSION {
        return Ok(());
    }
    Err(Error::Version {
        format,
        version,
        advice: "expected 1",
    })
}

fn convert_to_corrupt(cause: Error) -> Error {
    Error::Corrupt(format!("valkey-bloom's filter has invalid parameters: {cause}").into())
}
