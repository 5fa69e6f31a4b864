//! The periodic timer that starts and advances the scans, and refreshes the marker.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bloomgate_filter::embed::Clock;

use super::blessed_scan::BlessedScan;
use super::keyspace_scan::KeyspaceScan;
use super::scan_hooks::ScanHooks;
use crate::expiry_schedule;
use crate::ffi::context::ContextFlags;
use crate::ffi::scan::ScannedKey;
use crate::ffi::server;
use crate::ffi::timer::{TimerContext, start_timer};
use crate::memory::{blessed, evictable};
use crate::staleness;

/// The period of the server's own cron at its default frequency.
const PERIOD_MS: i64 = 100;
/// The time that a scan may use in each period. A bulk command blocks the server for about as long.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// The time slice while the server rejects all writes until memory is freed.
const URGENT_TIME_SLICE: Duration = Duration::from_millis(10);
/// The minimum time from the end of one scan to the start of the next, so that short windows do not
/// make a small server scan continuously.
const MIN_SCAN_INTERVAL_MS: u64 = 500;
/// A larger change of the clock offset within one period is a wall-clock jump. A smaller one can be
/// a scheduling delay.
const CLOCK_JUMP_THRESHOLD_MS: u64 = 1_000;

/// The hooks of every family.
static FAMILY_HOOKS: OnceLock<Vec<ScanHooks>> = OnceLock::new();

/// The state between timer callbacks. Its deadlines use the monotonic clock.
struct CronState {
    keyspace_scan: Option<KeyspaceScan>,
    next_keyspace_scan_at_ms: u64,
    blessed_scan: Option<BlessedScan>,
    next_blessed_scan_at_ms: u64,
    /// The wall clock minus the monotonic clock, at the previous callback.
    clock_offset_ms: u64,
}

pub fn start_cron(family_hooks: Vec<ScanHooks>) {
    FAMILY_HOOKS.get_or_init(|| family_hooks);
    start_timer(PERIOD_MS, handle_timer);
}

fn handle_timer(timer: &mut TimerContext) {
    static STATE: Mutex<CronState> = Mutex::new(CronState {
        keyspace_scan: None,
        next_keyspace_scan_at_ms: 0,
        blessed_scan: None,
        next_blessed_scan_at_ms: 0,
        clock_offset_ms: 0,
    });
    // The timer restarts first, so that a panic does not stop it.
    start_timer(PERIOD_MS, handle_timer);
    staleness::refresh_marker();
    STATE
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .run_cycle(timer);
}

impl CronState {
    fn run_cycle(&mut self, timer: &mut TimerContext) {
        let clock = expiry_schedule::read_clock();
        let flags = ContextFlags::read_global();
        let clock_offset_ms = clock.wall_ms.saturating_sub(clock.monotonic_ms);
        if self.clock_offset_ms.abs_diff(clock_offset_ms) > CLOCK_JUMP_THRESHOLD_MS {
            expiry_schedule::handle_clock_jump();
        }
        self.clock_offset_ms = clock_offset_ms;
        if flags.is_replica() || server::are_writes_paused() {
            return;
        }
        if flags.is_eviction_enabled() {
            self.advance_blessed_scan(timer, clock);
        }
        self.advance_keyspace_scan(timer, clock, flags);
    }

    /// Scans the blessed keys for one time slice. The scan repeats while there are any, since they
    /// can be deleted, unblessed or given a TTL.
    fn advance_blessed_scan(&mut self, timer: &mut TimerContext, clock: Clock) {
        if self.blessed_scan.is_none() && clock.monotonic_ms >= self.next_blessed_scan_at_ms {
            self.blessed_scan =
                BlessedScan::start(|key| blessed::record_bless_event(get_committed_bytes(key)));
        }
        let start_time = Instant::now();
        while let Some(scan) = &mut self.blessed_scan
            && start_time.elapsed() < TIME_SLICE
        {
            if !scan.visit_next_keys(timer, get_committed_bytes) {
                self.blessed_scan = None;
                self.next_blessed_scan_at_ms = clock.monotonic_ms + MIN_SCAN_INTERVAL_MS;
            }
        }
    }

    /// Scans the keyspace for one time slice, if a scan is in progress or due. A forkless save
    /// suspends it.
    fn advance_keyspace_scan(
        &mut self,
        timer: &mut TimerContext,
        clock: Clock,
        flags: ContextFlags,
    ) {
        let is_over_maxmemory = flags.is_over_maxmemory();
        let is_due = expiry_schedule::is_scan_due(clock, is_over_maxmemory)
            || evictable::is_scan_requested();
        if is_due
            && self.keyspace_scan.is_none()
            && clock.monotonic_ms >= self.next_keyspace_scan_at_ms
        {
            expiry_schedule::reset_deadlines(clock);
            self.keyspace_scan = Some(KeyspaceScan::new(FAMILY_HOOKS.wait()));
        }
        let Some(access) =
            (self.keyspace_scan.as_ref()).and_then(|_| timer.acquire_exclusive_access())
        else {
            return;
        };
        let rejects_writes = is_over_maxmemory && !flags.is_eviction_enabled();
        let time_slice = if rejects_writes {
            URGENT_TIME_SLICE
        } else {
            TIME_SLICE
        };
        let min_expiry_bytes = if is_over_maxmemory {
            1
        } else {
            expiry_schedule::LARGE_EXPIRY_BYTES
        };
        let start_time = Instant::now();
        while let Some(scan) = &mut self.keyspace_scan
            && start_time.elapsed() < time_slice
        {
            if !scan.visit_next_keys(timer, &access, clock, min_expiry_bytes) {
                self.keyspace_scan = None;
                self.next_keyspace_scan_at_ms = clock.monotonic_ms + MIN_SCAN_INTERVAL_MS;
            }
        }
    }
}

/// Returns the allocated and reserved memory of `key`, or 0 if it is not a filter.
fn get_committed_bytes(key: &mut ScannedKey) -> u64 {
    let mut family_hooks = FAMILY_HOOKS.wait().iter();
    family_hooks
        .find_map(|hooks| (hooks.get_committed_bytes)(key))
        .unwrap_or(0)
}
