//! EXISTS, CHECK, MEXISTS, MCHECK, BULKEXISTS and COUNT.

use bloomgate_filter::embed::{LossEvent, SupportsRemove, fill_negative};

use super::access::{get_filter, get_query_time_ms, open_for_read};
use super::batch::ItemSource;
use crate::epoch;
use crate::error::{Error, Result, quote_arg};
use crate::family::{Family, Filter};
use crate::ffi::call::Call;
use crate::ffi::key::Keyspace;
use crate::ffi::reply::Reply;
use crate::ffi::server;
use crate::metrics;
use crate::response::ReplyFormat;
use crate::settings::get_kernel;
use crate::syntax::bulk::{BASIC_FLAGS, BulkArgs};

/// What a lookup returns if the filter is stale and a result is negative.
#[derive(Clone, Copy, PartialEq)]
enum OnStale {
    /// The results, as RedisBloom's commands do.
    ReturnResults,
    Fail,
}

#[inline(always)]
pub fn handle_exists<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    query_item::<F>(call, get_filter(&key)?, OnStale::ReturnResults)
}

#[inline(always)]
pub fn handle_check<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let filter = ensure_exists::<F>(get_filter(&key)?)?;
    query_item::<F>(call, Some(filter), OnStale::Fail)
}

pub fn handle_mexists<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let items = ItemSource::Args(&call.args[1..]);
    query_items::<F>(
        call,
        get_filter(&key)?,
        items,
        ReplyFormat::Array,
        OnStale::ReturnResults,
    )
}

pub fn handle_mcheck<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let filter = ensure_exists::<F>(get_filter(&key)?)?;
    let items = ItemSource::Args(&call.args[1..]);
    query_items::<F>(call, Some(filter), items, ReplyFormat::Array, OnStale::Fail)
}

pub fn handle_bulkexists<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let args = BulkArgs::parse(&call.args[1..], BASIC_FLAGS)?;
    args.payload.validate_lines()?;
    let key = open_for_read::<F>(call, keyspace)?;
    let filter = ensure_exists::<F>(get_filter(&key)?)?;
    let format = ReplyFormat::from_bulk_flags(&args.flags);
    query_items::<F>(
        call,
        Some(filter),
        ItemSource::Payload(args.payload),
        format,
        OnStale::Fail,
    )
}

pub fn handle_count<F: Family<Table: SupportsRemove>>(
    call: &Call,
    keyspace: &mut Keyspace,
) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let filter = ensure_queryable::<F>(get_filter(&key)?)?;
    let count = filter.map_or(0, |filter| {
        filter.count(get_kernel(), call.args[1].as_bytes())
    });
    metrics::record_lookups(1, count.min(1));
    call.reply_with(Reply::Unsigned(count));
    Ok(())
}

/// Replies whether `filter` may contain the call's only item. A missing filter contains nothing.
#[inline]
fn query_item<F: Family>(call: &Call, filter: Option<&Filter<F>>, on_stale: OnStale) -> Result<()> {
    let filter = ensure_queryable::<F>(filter)?;
    let item = call.args[1].as_bytes();
    let is_positive =
        filter.is_some_and(|filter| filter.contains(get_kernel(), item, get_query_time_ms(filter)));
    if on_stale == OnStale::Fail && !is_positive {
        ensure_not_stale::<F>(call, filter)?;
    }
    metrics::record_lookups(1, is_positive.into());
    call.reply_with(Reply::Boolean(is_positive));
    Ok(())
}

/// Replies whether `filter` may contain each of `items`. A missing filter contains nothing.
fn query_items<F: Family>(
    call: &Call,
    filter: Option<&Filter<F>>,
    items: ItemSource,
    format: ReplyFormat,
    on_stale: OnStale,
) -> Result<()> {
    let mut results = format.create_results();
    match ensure_queryable::<F>(filter)? {
        Some(filter) => {
            filter.contains_all(get_kernel(), items, get_query_time_ms(filter), &mut results)
        }
        None => fill_negative(items, &mut results),
    }
    if on_stale == OnStale::Fail && results.yes() < results.len() as u64 {
        ensure_not_stale::<F>(call, filter)?;
    }
    metrics::record_lookups(results.len(), results.yes());
    format.send_results(call, &results);
    Ok(())
}

/// Fails if `filter` is missing, and counts that in `lookups_not_found`, for operators' alerts.
#[inline(always)]
fn ensure_exists<F: Family>(filter: Option<&Filter<F>>) -> Result<&Filter<F>> {
    filter.ok_or_else(|| {
        metrics::MISSING_KEY_LOOKUPS.add(1);
        Error::NotFound
    })
}

/// Fails if `filter` exists and could return false negatives, as during its initial load.
#[inline(always)]
fn ensure_queryable<F: Family>(filter: Option<&Filter<F>>) -> Result<Option<&Filter<F>>> {
    Ok(filter.map(Filter::<F>::ensure_queryable).transpose()?)
}

/// Fails if `filter` may have lost items. It precedes the reply of a negative result.
#[inline(always)]
fn ensure_not_stale<F: Family>(call: &Call, filter: Option<&Filter<F>>) -> Result<()> {
    let marked_filter = filter.filter(|filter| epoch::find_mark(filter).is_some());
    match marked_filter
        .and_then(|filter| epoch::find_stale_event(filter, get_query_time_ms(filter)))
    {
        Some(event) => Err(build_stale_error(call, event)),
        None => Ok(()),
    }
}

#[cold]
fn build_stale_error(call: &Call, event: LossEvent) -> Error {
    Error::Stale {
        key: quote_arg(call.args[0].as_bytes()),
        cause: event.cause(),
        age_seconds: server::get_unix_time_ms().saturating_sub(event.time_ms()) / 1_000,
    }
}
