//! RedisBloom's cuckoo layout: MurmurHash64A, and bucket counts that are powers of two. The
//! false-positive rate is determined by the bucket size, and increases with each table.

use bytes::Buf;

use super::layer_ops::LAYER_OPS;
use super::table::RedisBloomTable;
use crate::batch::hash::{Hash, hash_each};
use crate::cuckoo::table::{CuckooTable, Slots};
use crate::engine::config::{
    ANY_FP_RATE, CuckooParams, FilterConfig, Growth, LayoutId, validate_capacity,
    validate_expansion,
};
use crate::engine::layer::Layer;
use crate::engine::layout::LayoutDef;
use crate::error::{Result, Rule};

/// RedisBloom's cuckoo tables, sizing and algorithms.
pub const CUCKOO_REDISBLOOM: LayoutId = LayoutId(6);

pub const LAYOUT: LayoutDef<CuckooTable> = LayoutDef {
    id: CUCKOO_REDISBLOOM,
    name: "REDISBLOOM",
    is_seeded: false,
    supports_window: false,
    has_ribbon_layer: false,
    has_exact_item_count: false,
    hash: |item, _| hash_item(item),
    hash_all: |items, _, hashes| hash_each(items, hashes, hash_item),
    normalize,
    first_layer: |config| new_layer_with_slots(config.capacity, config.cuckoo_params),
    first_layer_fp_fraction: |_| 1.0,
    next_layer: Some(|next| new_layer_with_slots(next.capacity, next.cuckoo_params)),
    // RedisBloom propagates a single-item insert only if it succeeded, so if the replay finds the
    // filter full, RedisBloom's filter has more capacity than this one.
    overflow_layer: Some(|next| new_layer_with_slots(next.newest_capacity, next.cuckoo_params)),
    custom_ops: Some(LAYER_OPS),
    stored_fp_rates: ANY_FP_RATE,
    write_shape: CuckooTable::write_shape,
    read_shape: |bytes| CuckooTable::read_shape(bytes, read_slots),
};

#[inline]
fn hash_item(item: &[u8]) -> Hash {
    Hash(murmur2::murmur64a(item, 0), 0)
}

/// Rounds the capacity to the slot count of the first table, and the expansion up to a power of
/// two.
fn normalize(config: &mut FilterConfig) -> Result<()> {
    let cuckoo_params = config.normalize_cuckoo_params()?;
    let bucket_size = cuckoo_params.bucket_size;
    let bucket_count =
        (validate_capacity(config.capacity)? / u64::from(bucket_size)).next_power_of_two();
    config.capacity = bucket_count * u64::from(bucket_size);
    config.fp_rate = cuckoo_params.fp_rate();
    config.growth = Growth::Expansion(match config.growth.factor() {
        Some(factor) => validate_expansion(factor)?.next_power_of_two(),
        None => 0,
    });
    Ok(())
}

fn new_layer_with_slots(
    slot_count: u64,
    cuckoo_params: Option<CuckooParams>,
) -> Result<Layer<CuckooTable>> {
    let cuckoo_params = cuckoo_params.unwrap_or_default();
    new_layer(
        slot_count / u64::from(cuckoo_params.bucket_size),
        cuckoo_params,
    )
    .map_err(|_| Rule::EndOfGrowth.into())
}

/// Returns an unallocated layer of `bucket_count` buckets.
pub fn new_layer(bucket_count: u64, cuckoo_params: CuckooParams) -> Result<Layer<CuckooTable>> {
    let table = RedisBloomTable::new(bucket_count, cuckoo_params.bucket_size)?;
    Ok(Layer::new(
        table.slot_count(),
        cuckoo_params.fp_rate(),
        CuckooTable::new(Slots::RedisBloom(table), cuckoo_params),
    ))
}

fn read_slots(bytes: &mut &[u8], cuckoo_params: CuckooParams) -> Result<Slots> {
    RedisBloomTable::new(bytes.try_get_u64_le()?, cuckoo_params.bucket_size).map(Slots::RedisBloom)
}
