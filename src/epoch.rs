//! The server-wide epoch, through which a loss event reaches every filter in constant time.
//!
//! Each event starts a new epoch. A tracked filter from an earlier epoch is stale: reads and saves
//! derive that without changing it, and its next write stores the mark. Epochs are never stored or
//! propagated, so they need not agree between servers.
//!
//! An event is *pending* until it is propagated. Reads and saves already see it, but writes do not,
//! since a replica applies those before the event. A forkless save reads both on another thread, and
//! sees the new epoch once it sees that the event is no longer pending.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bloomgate_filter::embed::{Engine, Family, Freshness, LossEvent};

/// The epoch does not wrap around. In the last one, every tracked filter stays stale.
const LAST_EPOCH: u16 = u16::MAX;
const EPOCH_SHIFT: u32 = u64::BITS - u16::BITS;

/// The epoch, and in the lower bits the number of filters that are fresh in it. They share a word
/// because another thread may free a filter while the epoch changes.
static EPOCH_AND_FRESH_COUNT: AtomicU64 = AtomicU64::new(0);
static TRACKED_COUNT: AtomicU64 = AtomicU64::new(0);
/// The bits of the event that started the epoch, or 0.
static LAST_EVENT: AtomicU64 = AtomicU64::new(0);
/// The bits of the pending event, or 0.
static PENDING_EVENT: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn get_epoch() -> u16 {
    extract_epoch(EPOCH_AND_FRESH_COUNT.load(Acquire))
}

#[inline(always)]
fn extract_epoch(word: u64) -> u16 {
    (word >> EPOCH_SHIFT) as u16
}

/// Makes every tracked filter stale because of `event`.
pub(super) fn start_epoch(event: LossEvent) {
    LAST_EVENT.store(event.to_bits(), Relaxed);
    let new_epoch = get_epoch().saturating_add(1);
    EPOCH_AND_FRESH_COUNT.store(u64::from(new_epoch) << EPOCH_SHIFT, Release);
}

#[inline(always)]
pub(super) fn get_pending_event() -> Option<LossEvent> {
    LossEvent::from_bits(PENDING_EVENT.load(Acquire))
}

pub(super) fn set_pending_event(event: Option<LossEvent>) {
    PENDING_EVENT.store(event.map_or(0, LossEvent::to_bits), Release);
}

/// Returns the event with which `filter` must be marked before it is modified.
#[inline(always)]
pub fn find_event_for_write<T: Family>(filter: &Engine<T>) -> Option<LossEvent> {
    let epoch = get_epoch();
    if (filter.epoch() == epoch && epoch != LAST_EPOCH) || !filter.is_tracked() {
        return None;
    }
    LossEvent::from_bits(LAST_EVENT.load(Relaxed))
}

/// Returns the event that takes precedence over the stored mark of `filter`, when it is read.
#[inline(always)]
pub fn find_event_for_read<T: Family>(filter: &Engine<T>) -> Option<LossEvent> {
    match get_pending_event() {
        Some(event) if filter.is_tracked() => Some(event),
        _ => find_event_for_write(filter),
    }
}

/// Returns the event with which `filter` is marked, whether or not it stores that mark yet.
#[inline(always)]
pub fn find_mark<T: Family>(filter: &Engine<T>) -> Option<LossEvent> {
    match find_event_for_read(filter) {
        Some(event) => Some(filter.align_event(event)),
        None => filter.stale_event(),
    }
}

/// Returns the event because of which a negative result of `filter` at `now_ms` may be false.
#[inline(always)]
pub fn find_stale_event<T: Family>(filter: &Engine<T>, now_ms: u64) -> Option<LossEvent> {
    find_mark(filter).filter(|event| now_ms < filter.compute_stale_end_ms(*event))
}

/// Records that one filter has changed from `before` to `after`. Any thread may call it.
#[inline]
pub fn update_counts(before: Freshness, after: Freshness) {
    add_to_counts(before, -1);
    add_to_counts(after, 1);
}

#[inline]
fn add_to_counts(freshness: Freshness, increment: i64) {
    if freshness != Freshness::Untracked {
        TRACKED_COUNT.fetch_add(increment as u64, Relaxed);
    }
    if let Freshness::Fresh(epoch) = freshness
        && epoch != LAST_EPOCH
    {
        // A filter from an earlier epoch is no longer in the count, so the update is skipped.
        _ = EPOCH_AND_FRESH_COUNT.try_update(Relaxed, Relaxed, |word| {
            (extract_epoch(word) == epoch).then_some(word.wrapping_add_signed(increment))
        });
    }
}

pub(super) fn count_tracked_filters() -> u64 {
    TRACKED_COUNT.load(Relaxed)
}

/// Returns the number of marked filters.
pub fn count_stale_filters() -> u64 {
    let fresh_count = match get_pending_event() {
        Some(_) => 0,
        None => EPOCH_AND_FRESH_COUNT.load(Relaxed) & ((1 << EPOCH_SHIFT) - 1),
    };
    count_tracked_filters().saturating_sub(fresh_count)
}
