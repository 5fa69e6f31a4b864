//! What handlers need to access a filter: its key, the time, a memory budget and random numbers.

use std::hash::{BuildHasher, RandomState};

use bloomgate_filter::embed::{self, AllocationRequest, Engine};

use crate::error::{Error, Result};
use crate::expiry_schedule;
use crate::family::{Family, Filter};
use crate::ffi::call::Call;
use crate::ffi::key::{Keyspace, ReadKey};
use crate::memory::limit;
use crate::replication::origin::Origin;
use crate::value::FilterValue;

/// Opens the key that is the call's first argument, for reading.
#[inline(always)]
pub fn open_for_read<'a, F: Family>(
    call: &Call,
    keyspace: &'a mut Keyspace,
) -> Result<ReadKey<'a, FilterValue<F>>> {
    Ok(keyspace.open_for_read(&call.args[0])?)
}

/// Returns the filter of `key`, or `None` if the key is empty.
#[inline(always)]
pub fn get_filter<'a, F: Family>(
    key: &'a ReadKey<FilterValue<F>>,
) -> Result<Option<&'a Filter<F>>> {
    key.value().map(FilterValue::filter).transpose()
}

/// Returns the filter of `key`, or [`Error::NotFound`] if the key is empty.
#[inline(always)]
pub fn require_filter<'a, F: Family>(key: &'a ReadKey<FilterValue<F>>) -> Result<&'a Filter<F>> {
    match key.value() {
        Some(value) => value.filter(),
        None => Err(Error::NotFound),
    }
}

/// Returns the memory budget of `call`, for a value that already has `reserved_bytes` reserved. The
/// budget rejects a replayed command only if [`limit::can_replay_allocate`] does.
#[inline]
pub fn create_budget<'a>(
    call: &'a Call,
    reserved_bytes: u64,
) -> impl Fn(AllocationRequest) -> bool + 'a {
    move |request| {
        limit::can_allocate_for_key(call, request, reserved_bytes)
            || (Origin::detect(call).is_replayed() && limit::can_replay_allocate(request))
    }
}

/// Returns the time at which to query `filter`. Without a window it is 0, which saves a clock read.
#[inline]
pub fn get_query_time_ms<T: embed::Family>(filter: &Engine<T>) -> u64 {
    if filter.window_seconds().is_some() {
        filter.current_time_ms(expiry_schedule::read_clock())
    } else {
        0
    }
}

/// Returns a number that cannot be predicted from earlier ones. It is a SipHash under a secret key
/// that changes with each call.
pub fn generate_random_u64() -> u64 {
    RandomState::new().hash_one(())
}
