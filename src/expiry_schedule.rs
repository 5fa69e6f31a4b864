//! The clocks, and the deadlines at which a keyspace scan must drop a window's expired
//! generations or stale mark.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bloomgate_filter::embed::{Clock, Engine, Family};

use crate::epoch;
use crate::ffi::server;

/// A smaller expiry does not justify a write, unless the server is over `maxmemory`.
pub const LARGE_EXPIRY_BYTES: u64 = 64 << 10;
/// A scan can miss a key that is renamed during it, so each scan schedules the next within an hour.
const MAX_SCAN_INTERVAL_MS: u64 = 3_600_000;
const NEVER: u64 = u64::MAX;
const IMMEDIATELY: u64 = 0;

/// The monotonic time of the next expiry that frees at least [`LARGE_EXPIRY_BYTES`], or that ends
/// the stale state.
static LARGE_EXPIRY_DEADLINE_MS: AtomicU64 = AtomicU64::new(NEVER);
/// The monotonic time of the next expiry of any size.
static ANY_EXPIRY_DEADLINE_MS: AtomicU64 = AtomicU64::new(NEVER);

/// True if the server has ever had a window.
static HAS_WINDOW: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn read_clock() -> Clock {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Clock {
        wall_ms: server::get_unix_time_ms(),
        monotonic_ms: START.elapsed().as_millis() as u64,
    }
}

/// Schedules a scan for the next expiry of `filter`, whose window has changed.
pub fn schedule_expiry<T: Family>(filter: &Engine<T>, clock: Clock) {
    let schedule_scan = |time_ms: u64, is_large: bool| {
        let delay_ms = time_ms.saturating_sub(filter.current_time_ms(clock));
        let deadline_ms = clock.monotonic_ms.saturating_add(delay_ms);
        ANY_EXPIRY_DEADLINE_MS.fetch_min(deadline_ms, Relaxed);
        if is_large {
            LARGE_EXPIRY_DEADLINE_MS.fetch_min(deadline_ms, Relaxed);
        }
    };
    if let Some(expiry) = filter.next_expiry() {
        schedule_scan(
            expiry.expires_at_ms,
            expiry.memory_bytes >= LARGE_EXPIRY_BYTES,
        );
    }
    // `INFO` counts a filter as stale until its mark is dropped.
    if let Some(event) = epoch::find_mark(filter) {
        schedule_scan(filter.compute_stale_end_ms(event), true);
    }
}

/// Schedules an immediate scan if `filter` has a window. It is for a filter whose times do not come
/// from this server's clock.
#[inline]
pub fn schedule_immediate_scan<T: Family>(filter: &Engine<T>) {
    if filter.window_seconds().is_some() {
        record_window();
        schedule_scan_of_windows();
    }
}

/// Records that a window was created or loaded.
pub fn record_window() {
    HAS_WINDOW.store(true, Relaxed);
}

/// Schedules an immediate scan if there may be any window.
pub fn schedule_scan_of_windows() {
    if HAS_WINDOW.load(Relaxed) {
        LARGE_EXPIRY_DEADLINE_MS.store(IMMEDIATELY, Relaxed);
    }
}

/// Schedules an immediate scan if there is any deadline, since a wall-clock jump invalidates it.
pub fn handle_clock_jump() {
    if ANY_EXPIRY_DEADLINE_MS.load(Relaxed) != NEVER {
        LARGE_EXPIRY_DEADLINE_MS.store(IMMEDIATELY, Relaxed);
    }
}

pub fn is_scan_due(clock: Clock, is_over_maxmemory: bool) -> bool {
    let has_passed = |deadline_ms: &AtomicU64| deadline_ms.load(Relaxed) <= clock.monotonic_ms;
    has_passed(&LARGE_EXPIRY_DEADLINE_MS)
        || (is_over_maxmemory && has_passed(&ANY_EXPIRY_DEADLINE_MS))
}

/// Resets the deadlines at the start of a scan, which schedules every window again.
pub fn reset_deadlines(clock: Clock) {
    LARGE_EXPIRY_DEADLINE_MS.store(clock.monotonic_ms + MAX_SCAN_INTERVAL_MS, Relaxed);
    ANY_EXPIRY_DEADLINE_MS.store(NEVER, Relaxed);
}
