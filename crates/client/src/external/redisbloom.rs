//! Reads the statistics and the dumps of filters that belong to RedisBloom.

use std::num::NonZeroU32;

use ahash::HashMap;
use anyhow::Result;
use bloomgate_filter::Growth;
use bloomgate_filter::embed::{
    BloomTable, ChunkDecoder, CuckooParams, CuckooTable, DumpId, Engine, FilterConfig, layouts,
    unlimited,
};
use bloomgate_protocol::family::Family;
use bloomgate_protocol::stats::FilterStats;

use super::estimate_fill;
use crate::connection::{Client, NO_ARGS, RetryPolicy};
use crate::error::{ClientError, RejectionReason};
use crate::family::{KeyType, Module};

/// Derives the statistics of the filter at `key` from the header of its dump.
pub fn read_stats(client: &mut Client, key: &[u8], family: Family) -> Result<FilterStats> {
    let command = KeyType::new(family, Module::RedisBloom).build_command("SCANDUMP");
    let (cursor, header): (u64, Option<Vec<u8>>) =
        client.execute_on_key(command, key, 0, RetryPolicy::Idempotent)?;
    let header = header.unwrap_or_default();
    let summary = match family {
        Family::Cuckoo if cursor == 0 => {
            Engine::<CuckooTable>::plan(&read_cuckoo_config(client, key)?.validate()?)
        }
        Family::Cuckoo => ChunkDecoder::<CuckooTable>::new(cursor, &header, &unlimited)
            .map(|decoder| decoder.summary(0)),
        Family::Bloom | Family::Counting => {
            ChunkDecoder::<BloomTable>::new(cursor, &header, &unlimited)
                .map(|decoder| decoder.summary(0))
        }
    };
    let summary = summary.map_err(|cause| ClientError::Rejected {
        reason: RejectionReason::UnsupportedFilter,
        message: format!("Bloomgate cannot read RedisBloom's filter: {cause}"),
    })?;
    Ok(FilterStats::from_summary(&summary, estimate_fill(&summary)))
}

/// Calls `on_chunk` with each cursor and chunk of the empty cuckoo filter at `key`. The chunks are
/// generated locally, because RedisBloom dumps none for such a filter.
pub fn dump_empty_cuckoo(
    client: &mut Client,
    key: &[u8],
    mut on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let config = read_cuckoo_config(client, key)?.validate()?;
    let engine = Engine::<CuckooTable>::new(&config, &unlimited)?;
    let dump_id = DumpId {
        nonce: NonZeroU32::MIN,
        key_hash: 0,
    };
    let (mut cursor, mut chunk) = engine.dump_step(0, dump_id)?;
    while cursor != 0 {
        on_chunk(cursor, &chunk)?;
        (cursor, chunk) = engine.dump_step(cursor, dump_id)?;
    }
    Ok(())
}

/// Returns the parameters of the cuckoo filter at `key`, from `CF.INFO`.
fn read_cuckoo_config(client: &mut Client, key: &[u8]) -> Result<FilterConfig> {
    let command = KeyType::new(Family::Cuckoo, Module::RedisBloom).build_command("INFO");
    let info: HashMap<String, u64> =
        client.execute_on_key(command, key, NO_ARGS, RetryPolicy::Idempotent)?;
    let get_field = |name: &str| info.get(name).copied().unwrap_or(0);
    let slot_count = get_field("Number of buckets") * get_field("Bucket size");
    Ok(FilterConfig {
        growth: Growth::Expansion(get_field("Expansion rate").try_into()?),
        cuckoo_params: Some(CuckooParams {
            bucket_size: get_field("Bucket size").try_into()?,
            max_iterations: get_field("Max iterations").try_into()?,
        }),
        ..FilterConfig::new(
            layouts::CUCKOO_REDISBLOOM,
            slot_count,
            CuckooParams::DEFAULT.fp_rate(),
        )
    })
}
