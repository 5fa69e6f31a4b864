//! EXISTSIN, which looks items up in several filters.
//!
//! Each stage prefetches for all keys before the next one reads, so that their cache misses overlap.

use bloomgate_filter::embed::{BloomTable, PrefetchQueue, prefetch};

use super::access::get_query_time_ms;
use crate::error::Result;
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::key::Keyspace;
use crate::ffi::reply::Reply;
use crate::metrics;
use crate::settings::get_kernel;
use crate::syntax::values::split_counted_keys;
use crate::value::FilterValue;

/// The number of lookups that are prefetched together, unless one item needs more.
const PREFETCH_COUNT: usize = 64;

pub fn handle_existsin<F: Family<Table = BloomTable>>(
    call: &Call,
    keyspace: &mut Keyspace,
) -> Result<()> {
    let (key_names, items) = split_counted_keys(call.args)?;
    let values = keyspace.borrow_values(key_names, |value: *const FilterValue<F>| {
        // The value spans several cache lines.
        prefetch(value);
        prefetch(value.wrapping_add(1).wrapping_byte_sub(1));
    })?;
    let mut filters = Vec::with_capacity(values.len());
    for (key_number, value) in (1..).zip(values) {
        if let Some(value) = value {
            let filter = value.filter()?.ensure_queryable()?;
            filters.push((key_number, filter, get_query_time_ms(filter)));
        }
    }

    call.start_array_reply(items.len());
    let (kernel, mut positive_count) = (get_kernel(), 0);
    let mut prefetch_queue = PrefetchQueue::default();
    for items in items.chunks(PREFETCH_COUNT.div_ceil(key_names.len())) {
        for item in items.iter().map(|item| item.as_bytes()) {
            for (_, filter, _) in &filters {
                prefetch_queue.push_lookup(filter, item);
            }
        }
        prefetch_queue.flush();
        for item in items.iter().map(|item| item.as_bytes()) {
            let first_match = filters
                .iter()
                .find(|(_, filter, now_ms)| filter.contains(kernel, item, *now_ms));
            positive_count += u64::from(first_match.is_some());
            call.reply_with(Reply::Unsigned(
                first_match.map_or(0, |(key_number, ..)| *key_number),
            ));
        }
    }
    metrics::record_lookups(items.len(), positive_count);
    Ok(())
}
