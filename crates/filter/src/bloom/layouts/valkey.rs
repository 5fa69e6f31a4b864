//! valkey-bloom's layout: two keyed SipHash-1-3 hashes into one bit array, and a false-positive rate
//! that is multiplied by the tightening ratio with each layer.
//!
//! The first layer gets the whole target rate `p`, so with the ratio `r` the rate of a grown filter
//! tends to `p / (1 - r)`. A layer's header fields are those of [`Standard`], followed by:
//!
//! ```text
//! 32 bytes of seed | f64 tightening ratio
//! ```

use std::f64::consts::LN_2;
use std::hash::Hasher;

use bytes::{Buf, BufMut};
use siphasher::sip::SipHasher13;

use crate::batch::hash::{Hash, hash_each};
use crate::bloom::geometry::standard::{IndexStrategy, Standard};
use crate::bloom::table::BloomTable;
use crate::engine::config::{ANY_FP_RATE, FilterConfig, Growth, LayoutId, ValkeyParams};
use crate::engine::generation::Generation;
use crate::engine::layer::{Layer, Table};
use crate::engine::layout::LayoutDef;
use crate::error::{Result, Rule, ensure_valid_argument, ensure_valid_data};

/// valkey-bloom's bit positions, sizing and growth.
pub const VALKEY: LayoutId = LayoutId(8);

pub const LAYOUT: LayoutDef<BloomTable> = LayoutDef {
    id: VALKEY,
    name: "VALKEY",
    is_seeded: false,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: true,
    hash: |item, generation| hash_item(item, create_hashers(generation)),
    hash_all: |items, generation, hashes| {
        let hashers = create_hashers(generation);
        hash_each(items, hashes, |item| hash_item(item, hashers));
    },
    normalize,
    first_layer: |config| new_layer(0, config.capacity, config.fp_rate, config.valkey_params),
    first_layer_fp_fraction: |_| 1.0,
    next_layer: Some(|next| {
        let index = next.layer_number - 1;
        new_layer(
            index,
            next.capacity,
            next.target_fp_rate,
            next.valkey_params,
        )
    }),
    overflow_layer: None,
    custom_ops: None,
    stored_fp_rates: ANY_FP_RATE,
    write_shape: BloomTable::write_shape,
    read_shape: |bytes| ValkeyShape::read(bytes).map(BloomTable::from_valkey),
};

const MAX_CAPACITY: u64 = i64::MAX as u64;

/// The dimensions of a layer, with the parameters that do not fit in a [`Generation`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValkeyShape {
    pub standard: Standard,
    pub params: ValkeyParams,
}

impl ValkeyShape {
    /// Appends the header fields to `output`.
    pub fn write(&self, output: &mut Vec<u8>) {
        self.standard.write(output);
        output.put_slice(&self.params.seed);
        output.put_f64_le(self.params.tightening_ratio);
    }

    /// Reads and validates the header fields.
    fn read(bytes: &mut &[u8]) -> Result<Self> {
        let standard = Standard::read(IndexStrategy::Valkey, bytes)?;
        let mut seed = [0; _];
        bytes.try_copy_to_slice(&mut seed)?;
        let tightening_ratio = bytes.try_get_f64_le()?;
        ensure_valid_data!(
            ANY_FP_RATE.contains(&tightening_ratio),
            "a layer has tightening_ratio={tightening_ratio:?}; expected above 0 and below 1"
        )?;
        let params = ValkeyParams {
            seed,
            tightening_ratio,
        };
        Ok(Self { standard, params })
    }
}

/// Returns the two hashers, each keyed with one half of the seed.
fn create_hashers(generation: &Generation<BloomTable>) -> [SipHasher13; 2] {
    let params = generation.newest().table.valkey_params();
    let seed = params.expect("layout VALKEY has only such tables").seed;
    let keys: [[u8; 16]; 2] = bytemuck::cast(seed);
    keys.each_ref().map(SipHasher13::new_with_key)
}

/// The message is the item's length as a little-endian `u64`, followed by the item.
#[inline(always)]
fn hash_item(item: &[u8], hashers: [SipHasher13; 2]) -> Hash {
    let [first, second] = hashers.map(|mut hasher| {
        hasher.write_u64(item.len() as u64);
        hasher.write(item);
        hasher.finish()
    });
    Hash(first, second)
}

/// Accepts valkey-bloom's ranges, which are wider than those of the other layouts.
fn normalize(config: &mut FilterConfig) -> Result<()> {
    let (capacity, fp_rate) = (config.capacity, config.fp_rate);
    let params = (config.valkey_params).get_or_insert(ValkeyParams::from_seed(config.seed));
    let tightening_ratio = params.tightening_ratio;
    ensure_valid_argument!(
        ANY_FP_RATE.contains(&fp_rate) && ANY_FP_RATE.contains(&tightening_ratio),
        "the error rate and the tightening ratio must be above 0 and below 1, \
         got {fp_rate:?} and {tightening_ratio:?}"
    )?;
    ensure_valid_argument!(
        (1..=MAX_CAPACITY).contains(&capacity),
        "capacity must be from 1 to 2^63 - 1, got {capacity}"
    )?;
    if config.growth.factor().is_none() {
        config.growth = Growth::Fixed;
    }
    Ok(())
}

/// Returns the unallocated layer at `index` of a filter whose first layer has `first_fp_rate`.
fn new_layer(
    index: u16,
    capacity: u64,
    first_fp_rate: f64,
    params: Option<ValkeyParams>,
) -> Result<Layer<BloomTable>> {
    let params = params.expect("normalize sets valkey_params, and every table stores them");
    let fp_rate = first_fp_rate * raise_to_power(params.tightening_ratio, index);
    Rule::EndOfGrowth.check(index == 0 || fp_rate > f64::MIN_POSITIVE)?;
    Rule::EndOfGrowth.check(capacity <= MAX_CAPACITY)?;
    // `f_log` is correctly rounded, and so identical on every platform.
    let byte_count = libm::ceil(capacity as f64 * pxfm::f_log(fp_rate) / (-8.0 * (LN_2 * LN_2)));
    let bit_count = (byte_count as u64).saturating_mul(8);
    let standard = size_bit_array(bit_count, capacity).map_err(|_| Rule::EndOfGrowth)?;
    let table = BloomTable::from_valkey(ValkeyShape { standard, params });
    Ok(Layer::new(capacity, fp_rate, table))
}

/// Returns the shape of an array of `bit_count` bits, with the optimal hash count for `capacity`.
pub fn size_bit_array(bit_count: u64, capacity: u64) -> Result<Standard> {
    let hash_count = libm::round(bit_count as f64 / capacity as f64 * LN_2).max(1.0);
    Standard::new(IndexStrategy::Valkey, bit_count, hash_count as u16).validate()
}

/// Computes the power by repeated squaring. `f64::powi` may round differently on each platform.
fn raise_to_power(mut base: f64, mut exponent: u16) -> f64 {
    let mut result = 1.0;
    while exponent > 0 {
        if exponent % 2 == 1 {
            result *= base;
        }
        base *= base;
        exponent /= 2;
    }
    result
}
