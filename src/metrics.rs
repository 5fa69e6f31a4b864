//! The metrics of the module's `INFO` section.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bloomgate_filter::embed::{PendingLoad, Totals, background};

use crate::epoch;
use crate::settings;

/// The Unix time of this server's last promotion that may have lost writes, or 0.
pub static PROMOTED_AT_MS: AtomicU64 = AtomicU64::new(0);

/// A sum over all values. Updates are atomic, because any thread may free a value.
pub struct Gauge(AtomicU64);

impl Gauge {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Records that one value's contribution has changed from `before` to `after`.
    #[inline]
    pub fn apply_change(&self, before: u64, after: u64) {
        if before != after {
            self.0.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }
}

/// A count of events. Only the server's main thread increments it, so it needs no locked
/// instruction.
pub struct Counter(AtomicU64);

impl Counter {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub fn add(&self, increment: u64) {
        self.0
            .store(self.0.load(Relaxed).wrapping_add(increment), Relaxed);
    }

    /// Like [`add`](Self::add), but any thread may call it with an `increment` of 0.
    #[inline]
    fn add_if_nonzero(&self, increment: u64) {
        if increment > 0 {
            self.add(increment);
        }
    }
}

pub static FILTER_COUNT: Gauge = Gauge::new();
static MEMORY_BYTES: Gauge = Gauge::new();
static RESERVED_BYTES: Gauge = Gauge::new();
static CUMULATIVE_COMMITTED_BYTES: Counter = Counter::new();
static ITEM_COUNT: Gauge = Gauge::new();
static CAPACITY: Gauge = Gauge::new();
static INITIALIZING_COUNT: Gauge = Gauge::new();
static REBUILDING_COUNT: Gauge = Gauge::new();
static LOADING_COUNT: Gauge = Gauge::new();
static POSITIVE_LOOKUPS: Counter = Counter::new();
static NEGATIVE_LOOKUPS: Counter = Counter::new();
pub static MISSING_KEY_LOOKUPS: Counter = Counter::new();
pub static GROWTHS: Counter = Counter::new();
pub static FULL_REJECTIONS: Counter = Counter::new();
pub static MEMORY_REJECTIONS: Counter = Counter::new();

/// Records that one value's totals have changed from `before` to `after`.
#[inline]
pub fn update_totals(before: Totals, after: Totals) {
    MEMORY_BYTES.apply_change(before.memory_bytes, after.memory_bytes);
    RESERVED_BYTES.apply_change(before.reserved_bytes, after.reserved_bytes);
    CUMULATIVE_COMMITTED_BYTES.add_if_nonzero(
        after
            .committed_bytes()
            .saturating_sub(before.committed_bytes()),
    );
    ITEM_COUNT.apply_change(before.item_count, after.item_count);
    CAPACITY.apply_change(before.capacity, after.capacity);
    if before.pending_load != after.pending_load {
        update_pending_loads(before.pending_load, after.pending_load);
    }
    if before.freshness != after.freshness {
        epoch::update_counts(before.freshness, after.freshness);
    }
}

#[cold]
fn update_pending_loads(before: Option<PendingLoad>, after: Option<PendingLoad>) {
    let gauges = [
        (PendingLoad::Initial, &INITIALIZING_COUNT),
        (PendingLoad::Rebuild, &REBUILDING_COUNT),
        (PendingLoad::Dump, &LOADING_COUNT),
    ];
    for (kind, gauge) in gauges {
        gauge.apply_change((before == Some(kind)).into(), (after == Some(kind)).into());
    }
}

/// Returns the memory that is allocated or reserved for all values.
pub fn get_committed_bytes() -> u64 {
    MEMORY_BYTES
        .0
        .load(Relaxed)
        .saturating_add(get_reserved_bytes())
}

/// Returns the memory that is reserved for all values but not yet allocated.
pub fn get_reserved_bytes() -> u64 {
    RESERVED_BYTES.0.load(Relaxed)
}

/// Returns the sum of every increase in committed memory since the module loaded. It never
/// decreases.
pub fn get_cumulative_bytes() -> u64 {
    CUMULATIVE_COMMITTED_BYTES.0.load(Relaxed)
}

#[inline]
pub fn record_lookups(lookup_count: usize, positive_count: u64) {
    POSITIVE_LOOKUPS.add(positive_count);
    NEGATIVE_LOOKUPS.add(lookup_count as u64 - positive_count);
}

/// Calls `emit` with the name and value of each `INFO` field.
pub fn report_info_fields(emit: &mut dyn FnMut(&CStr, &str)) {
    let fields = [
        (c"filters", &FILTER_COUNT.0),
        (c"bytes", &MEMORY_BYTES.0),
        (c"items", &ITEM_COUNT.0),
        (c"capacity", &CAPACITY.0),
        (c"filling", &INITIALIZING_COUNT.0),
        (c"rebuilding", &REBUILDING_COUNT.0),
        (c"loading", &LOADING_COUNT.0),
        (c"lookups_yes", &POSITIVE_LOOKUPS.0),
        (c"lookups_no", &NEGATIVE_LOOKUPS.0),
        (c"lookups_not_found", &MISSING_KEY_LOOKUPS.0),
        (c"growths", &GROWTHS.0),
        (c"refusals_full", &FULL_REJECTIONS.0),
        (c"refusals_memory", &MEMORY_REJECTIONS.0),
    ];
    for (name, value) in fields {
        emit(name, &value.load(Relaxed).to_string());
    }
    emit(c"stale", &epoch::count_stale_filters().to_string());
    emit(c"promoted_at_ms", &PROMOTED_AT_MS.load(Relaxed).to_string());
    emit(
        c"warming",
        &background::pending_prefault_count().to_string(),
    );
    emit(c"kernel", settings::get_kernel().name());
}
