//! Reads and creates filters that belong to valkey-bloom. It has no incremental dump, so a filter
//! moves as one `DUMP` payload. Its `BF.LOAD` is not used: release 1.0 propagates that command
//! wrongly, and the replicas and the AOF would lack the items.

use ahash::HashMap;
use anyhow::{Context, Result};
use bloomgate_filter::Growth;
use bloomgate_filter::embed::{
    BloomTable, Engine, FilterConfig, Summary, layouts, unlimited, valkey_bloom,
};
use bloomgate_protocol::stats::FilterStats;
use redis::{FromRedisValue, Value, cmd};

use super::dump_payload::{PayloadReader, encode_payload};
use super::estimate_fill;
use crate::connection::{Client, NO_ARGS, RetryPolicy};
use crate::error::{ClientError, RejectionReason};

/// The type `bloomfltr` with its encoding version, as an RDB file has it.
const TYPE_ID: u64 = 0x6e5a_2899_f96d_ac00 | valkey_bloom::ENCODING_VERSION;

/// Returns the statistics of the filter at `key`, from `BF.INFO`.
pub fn read_stats(client: &mut Client, key: &[u8]) -> Result<FilterStats> {
    let info = client.execute_on_key(cmd("BF.INFO"), key, NO_ARGS, RetryPolicy::Idempotent)?;
    let expansion: Option<u32> = parse_field(&info, "Expansion rate")?;
    let config = FilterConfig::new(layouts::VALKEY, 1, parse_field(&info, "Error rate")?)
        .growth(Growth::Expansion(expansion.unwrap_or(0)));
    let item_count = parse_field(&info, "Number of items inserted")?;
    let summary = Summary {
        capacity: parse_field(&info, "Capacity")?,
        item_count,
        distinct_count: item_count,
        layer_count: parse_field(&info, "Number of filters")?,
        memory_bytes: parse_field(&info, "Size")?,
        is_dirty: item_count > 0,
        ..Engine::<BloomTable>::plan(&config.validate()?)?
    };
    Ok(FilterStats::from_summary(&summary, estimate_fill(&summary)))
}

fn parse_field<T: FromRedisValue>(info: &HashMap<String, Value>, name: &str) -> Result<T> {
    let value = info.get(name).unwrap_or(&Value::Nil);
    T::from_redis_value_ref(value).with_context(|| format!("the field {name} of BF.INFO"))
}

/// Reads the filter at `key` into memory.
pub fn read_filter(client: &mut Client, key: &[u8]) -> Result<Engine<BloomTable>> {
    let payload: Option<Vec<u8>> =
        client.execute_on_key(cmd("DUMP"), key, NO_ARGS, RetryPolicy::Idempotent)?;
    let payload = payload.ok_or_else(ClientError::new_filter_not_found)?;
    let (mut reader, version) =
        PayloadReader::new(&payload).ok_or_else(ClientError::new_filter_not_found)?;
    let filter = valkey_bloom::read_value(&mut reader, version, &unlimited);
    Ok(filter.map_err(|cause| ClientError::Rejected {
        reason: RejectionReason::UnsupportedFilter,
        message: format!("Bloomgate cannot read valkey-bloom's filter: {cause}"),
    })?)
}

/// Returns the `RESTORE` payload that gives `filter` to valkey-bloom.
pub fn encode_filter(filter: &Engine<BloomTable>) -> Result<Vec<u8>> {
    let fields = valkey_bloom::write_value(filter)
        .map_err(|cause| ClientError::from_rejection(cause.to_string()))?;
    Ok(encode_payload(TYPE_ID, fields))
}
