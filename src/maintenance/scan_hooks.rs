//! The operations that the scans perform on one key, for each family.

use bloomgate_filter::embed::Clock;

use crate::epoch;
use crate::error::Result;
use crate::expiry_schedule;
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::forkless::ExclusiveAccess;
use crate::ffi::key::Keyspace;
use crate::ffi::scan::ScannedKey;
use crate::ffi::server;
use crate::replication::commit::commit_write;
use crate::replication::origin::format_failure;
use crate::replication::propagation::WriteContext;
use crate::staleness;
use crate::syntax::rotate::RotateAction;
use crate::value::FilterValue;

/// This file's functions for one family, with its type erased.
#[derive(Clone, Copy)]
pub struct ScanHooks {
    pub(super) get_committed_bytes: fn(&mut ScannedKey) -> Option<u64>,
    pub(super) poll_expiry:
        fn(&mut ScannedKey, &ExclusiveAccess, Clock, min_expiry_bytes: u64) -> bool,
    pub(super) expire_window: fn(&Call, &mut Keyspace),
}

impl ScanHooks {
    pub const fn new<F: Family>() -> Self {
        Self {
            get_committed_bytes: get_committed_bytes::<F>,
            poll_expiry: poll_expiry::<F>,
            expire_window: expire_window::<F>,
        }
    }
}

/// Returns the allocated and reserved memory of `key`, or `None` if it is not of the family `F`.
fn get_committed_bytes<F: Family>(key: &mut ScannedKey) -> Option<u64> {
    Some(
        key.value::<FilterValue<F>>()?
            .inner()
            .totals()
            .committed_bytes(),
    )
}

/// Returns true if `key` has a window whose stale mark has expired; or one with an expired
/// generation, where expiry will in total free at least `min_expiry_bytes`. For any other window, it
/// schedules the next scan.
fn poll_expiry<F: Family>(
    key: &mut ScannedKey,
    access: &ExclusiveAccess,
    clock: Clock,
    min_expiry_bytes: u64,
) -> bool {
    let Some(filter) = key
        .value_mut::<FilterValue<F>>(access)
        .and_then(FilterValue::window_mut)
    else {
        return false;
    };
    let now_ms = filter.advance_clock(clock);
    let stale_end_ms = epoch::find_mark(filter).map(|event| filter.compute_stale_end_ms(event));
    let is_due = stale_end_ms.is_some_and(|end_ms| end_ms <= now_ms)
        || filter.next_expiry().is_some_and(|expiry| {
            expiry.expires_at_ms <= now_ms && expiry.memory_bytes >= min_expiry_bytes
        });
    if !is_due {
        expiry_schedule::schedule_expiry(filter, clock);
    }
    is_due
}

/// Drops the expired generations and stale mark of the call's key, and propagates that. After a failure, the next
/// insert or scan retries.
fn expire_window<F: Family>(call: &Call, keyspace: &mut Keyspace) {
    let mut write = WriteContext::<F>::new(keyspace, &call.args[0]);
    // The key may have been deleted or replaced since the scan visited it, which needs no warning.
    if let Err(error) = drop_expired_generations(&mut write)
        && !error.depends_on_key_state()
    {
        server::log_warning(&format_failure("Window expiry", call, &error));
    }
    commit_write(call, &mut write, staleness::observe_write);
}

fn drop_expired_generations<F: Family>(write: &mut WriteContext<F>) -> Result<()> {
    write.key.open_no_touch()?;
    let value = write.require_value()?;
    let Some(filter) = value.window_mut() else {
        return Ok(());
    };
    let clock = expiry_schedule::read_clock();
    let now_ms = filter.advance_clock(clock);
    let result = value.modify_filter(|filter| filter.expire(now_ms));
    expiry_schedule::schedule_expiry(value.filter()?, clock);
    let has_changed = result?;
    if has_changed {
        write.propagate_as_rotate(RotateAction::Expire { now_ms });
    }
    Ok(())
}
