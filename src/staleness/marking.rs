//! Propagates a loss event as `GBF.MARKSTALE cause unix-ms`, and applies it.
//!
//! A server event cannot propagate a command on every supported server. So the event is pending
//! until a timer runs, or until a client sends a command that ends the stale state.

use std::sync::atomic::Ordering::Relaxed;

use bloomgate_filter::embed::{LossCause, LossEvent};

use crate::epoch;
use crate::ffi::call::Call;
use crate::ffi::server;
use crate::ffi::string::OwnedString;
use crate::ffi::timer::{TimerContext, start_timer};
use crate::names::MARK_STALE_COMMAND;
use crate::replication::deferred::PAUSE_RETRY_MS;
use crate::replication::origin::Origin;
use crate::{expiry_schedule, metrics, settings};

pub(super) fn is_detection_enabled() -> bool {
    !settings::assumes_durability() && !settings::prefers_compat_layout()
}

/// Makes an event with `cause` pending, and commits it after `delay_ms` unless it is cancelled.
/// Does nothing if the settings disable detection.
pub(super) fn record_loss(cause: LossCause, delay_ms: i64) {
    if !is_detection_enabled() {
        return;
    }
    let event = LossEvent::new(cause, server::get_unix_time_ms());
    if cause == LossCause::Promotion {
        metrics::PROMOTED_AT_MS.store(event.time_ms(), Relaxed);
    }
    if epoch::count_tracked_filters() > 0 {
        epoch::set_pending_event(Some(event));
        start_timer(delay_ms, commit_from_timer);
    }
}

/// Discards the pending event, because no write was lost or because another primary now decides.
pub(super) fn cancel_loss() {
    epoch::set_pending_event(None);
    metrics::PROMOTED_AT_MS.store(0, Relaxed);
}

/// Commits any pending event before a command that ends the stale state, which that event would
/// otherwise undo. A script is excluded, since it may have turned propagation off.
pub fn commit_before_command(call: &Call) {
    if epoch::get_pending_event().is_some() && Origin::detect(call) == Origin::Client {
        commit_pending_event(call);
    }
}

fn commit_from_timer(timer: &mut TimerContext) {
    // A timer's command would not reach a replica in a forkless sync.
    if server::are_writes_paused() || timer.acquire_exclusive_access().is_none() {
        return start_timer(PAUSE_RETRY_MS, commit_from_timer);
    }
    timer.run_with_key(0, b"", |call, _| commit_pending_event(call));
}

fn commit_pending_event(call: &Call) {
    if let Some(event) = epoch::get_pending_event() {
        mark_all_filters(call, event);
        epoch::set_pending_event(None);
    }
}

/// Marks every tracked filter stale with `event`, and propagates that.
pub fn mark_all_filters(call: &Call, event: LossEvent) {
    let cause_name = event.cause().name();
    let args = [cause_name, &event.time_ms().to_string()].map(OwnedString::new);
    if !call.propagate_command(MARK_STALE_COMMAND, 0, &args, &[]) {
        server::exit_server(
            "Stopping, because the stale state could not be propagated, and the replicas and the AOF would lack it",
        );
    }
    epoch::start_epoch(event);
    expiry_schedule::schedule_scan_of_windows();
    server::log_warning(&format!(
        "{} filters are stale, because the last writes may have been lost ({cause_name}). CHECK returns a STALE \
         error instead of a negative result until each is reloaded; see docs/durability.md",
        epoch::count_tracked_filters()
    ));
}
