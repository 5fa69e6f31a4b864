//! Reads filters that belong to RedisBloom or valkey-bloom, which have no bulk commands and no
//! `STATS`.

mod dump_payload;
pub mod redisbloom;
pub mod valkey_bloom;

use anyhow::{Context, Result};
use bloomgate_filter::embed::{FillEstimate, Summary};
use bloomgate_protocol::payload::Payload;

use crate::connection::{Client, RetryPolicy};
use crate::error::ClientError;
use crate::family::KeyType;
use crate::keys::read_key_type;

/// The number of items in one `MEXISTS`, which blocks the server for about 0.3 ms. It is a multiple
/// of 8, so that the replies convert to whole bytes of a bitmap.
const ITEMS_PER_LOOKUP: usize = 1_024;

/// Returns a bitmap of the items of `payload` that may be present, in the format of `BULKEXISTS`.
pub fn query_payload(
    client: &mut Client,
    key: &str,
    key_type: KeyType,
    payload: &Payload,
) -> Result<Vec<u8>> {
    let items: Vec<&[u8]> = payload.items().collect();
    let item_chunks: Vec<_> = items.chunks(ITEMS_PER_LOOKUP).collect();
    let build_command = |index: usize| {
        let args = (key, item_chunks[index]);
        key_type.build_command("MEXISTS").arg(args).take()
    };
    let routing_keys = vec![key.as_bytes(); item_chunks.len()];
    let replies: Vec<Vec<bool>> =
        client.execute_pipelined(&routing_keys, build_command, RetryPolicy::Idempotent)?;
    // The module returns negative results for a key that was deleted or converted to Bloomgate.
    if read_key_type(client, key)? != Some(key_type) {
        return Err(ClientError::new_filter_not_found()).context(key.to_owned());
    }
    let bit_groups = replies.iter().flat_map(|results| results.chunks(8));
    Ok(bit_groups.map(pack_bits).collect())
}

/// Packs up to 8 `bits` into a byte, starting at the most significant bit.
fn pack_bits(bits: &[bool]) -> u8 {
    bits.iter()
        .enumerate()
        .map(|(index, bit)| u8::from(*bit) << (7 - index))
        .sum()
}

/// Estimates the fill from the counts, because the bits are not read. A full Bloom layer has
/// half of its bits set, and each full cuckoo table adds the whole target false-positive rate.
fn estimate_fill(summary: &Summary) -> FillEstimate {
    let load_factor = summary.item_count as f64 / summary.capacity as f64;
    if summary.is_multiset {
        let fp_rate = summary.fp_rate * load_factor * summary.layer_count as f64;
        return FillEstimate {
            fill_ratio: load_factor,
            fp_rate: fp_rate.min(1.0),
        };
    }
    let fill_ratio = 1.0 - 0.5_f64.powf(load_factor);
    FillEstimate {
        fill_ratio,
        fp_rate: fill_ratio.powf(-summary.fp_rate.log2()),
    }
}
