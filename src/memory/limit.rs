//! Decides whether a command may allocate more memory. The server's `deny-oom` flag only checks
//! whether the server is already over `maxmemory`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bloomgate_filter::embed::{AllocationRequest, background};

use super::{blessed, evictable};
use crate::ffi::bless;
use crate::ffi::call::Call;
use crate::ffi::memory::{self, EvictionPolicy, MemoryInfo};
use crate::metrics;

/// For a smaller value, as for any other key, only the server's own `maxmemory` check applies.
const MIN_CHECKED_VALUE_BYTES: u64 = 64 << 10;
/// The system's memory is checked once per this many bytes, since the check takes longer than
/// creating a small filter.
const SYSTEM_CHECK_INTERVAL_BYTES: u64 = 1 << 20;
/// The memory that must remain available after a request, since the server aborts if it cannot
/// allocate its next buffer.
const HEADROOM_BYTES: u64 = 32 << 20;
/// Approximately the time that freeing a megabyte takes.
const LAZY_FREE_POLL_INTERVAL: Duration = Duration::from_micros(100);

/// The bytes that were allowed since the last check of the system's memory.
static UNCHECKED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Returns true if `request`, for a new value, is within the limits.
#[inline]
pub fn can_allocate(request: AllocationRequest) -> bool {
    retry_after_lazy_free(|| is_within_limits(request, 0, None))
}

/// Returns true if `request` is within the limits for the key that is the first argument of `call`.
/// `reserved_bytes` is the memory that is already reserved for that key's value.
#[inline]
pub fn can_allocate_for_key(call: &Call, request: AllocationRequest, reserved_bytes: u64) -> bool {
    retry_after_lazy_free(|| is_within_limits(request, reserved_bytes, Some(call)))
}

/// Returns true if the system has the memory for `request`, regardless of `maxmemory`.
#[inline]
pub fn can_system_allocate(request: AllocationRequest) -> bool {
    retry_after_lazy_free(|| is_within_system_limit(request, 0))
}

/// Returns true if the process has the address space for `request` and [`HEADROOM_BYTES`], which is
/// the only limit on a replayed write. Exhausting the address space can deadlock the allocator of
/// Redis 6.2, so that the server neither serves nor exits.
#[cold]
pub fn can_replay_allocate(request: AllocationRequest) -> bool {
    retry_after_lazy_free(|| has_address_space(request))
}

/// Waits for the lazy-free queue if the server is over `maxmemory`. It follows each write that may
/// have dropped tables: the server counts them until they are freed, and must not evict keys or
/// reject writes because of them.
#[inline]
pub fn wait_if_over_maxmemory() {
    if background::is_freeing() && memory::is_over_maxmemory() {
        wait_for_lazy_free();
    }
}

/// Returns true if `condition` is true now, or after the lazy-free queue has drained.
#[inline]
fn retry_after_lazy_free(condition: impl Fn() -> bool) -> bool {
    let was_freeing = background::is_freeing();
    let is_satisfied = condition();
    if is_satisfied || !was_freeing {
        return is_satisfied;
    }
    wait_for_lazy_free();
    condition()
}

/// Blocks until the lazy-free queue is empty. Returning as soon as `used_memory < maxmemory` would
/// let the next command exceed `maxmemory`.
#[cold]
fn wait_for_lazy_free() {
    while background::is_freeing() {
        std::thread::sleep(LAZY_FREE_POLL_INTERVAL);
    }
}

#[inline]
fn is_within_limits(request: AllocationRequest, reserved_bytes: u64, call: Option<&Call>) -> bool {
    if request.total_bytes < MIN_CHECKED_VALUE_BYTES || !memory::has_maxmemory() {
        return is_within_system_limit(request, reserved_bytes);
    }
    let info = MemoryInfo::read();
    is_within_maxmemory(&info, request, reserved_bytes, call)
        && has_system_memory(&info, request, reserved_bytes)
}

/// Calls [`has_system_memory`] once per [`SYSTEM_CHECK_INTERVAL_BYTES`], and otherwise returns
/// true.
#[inline]
fn is_within_system_limit(request: AllocationRequest, reserved_bytes: u64) -> bool {
    let unchecked_bytes = UNCHECKED_BYTES
        .load(Relaxed)
        .saturating_add(request.extra_bytes);
    if unchecked_bytes < SYSTEM_CHECK_INTERVAL_BYTES {
        UNCHECKED_BYTES.store(unchecked_bytes, Relaxed);
        return true;
    }
    has_system_memory(&MemoryInfo::read(), request, reserved_bytes)
}

fn has_system_memory(info: &MemoryInfo, request: AllocationRequest, reserved_bytes: u64) -> bool {
    let available_bytes = info.system_bytes.saturating_sub(info.used_bytes);
    let has_memory = get_required_bytes(request, reserved_bytes) <= available_bytes
        && has_address_space(request);
    if has_memory {
        UNCHECKED_BYTES.store(0, Relaxed);
    }
    has_memory
}

fn has_address_space(request: AllocationRequest) -> bool {
    memory::can_allocate(request.extra_bytes.saturating_add(HEADROOM_BYTES) as usize)
}

/// Returns the unused memory that `request` needs, including other values' reservations. A request
/// within its own `reserved_bytes` ignores those, even if not all reservations fit any more.
fn get_required_bytes(request: AllocationRequest, reserved_bytes: u64) -> u64 {
    let other_reserved_bytes = if request.extra_bytes <= reserved_bytes {
        0
    } else {
        metrics::get_reserved_bytes().saturating_sub(reserved_bytes)
    };
    request.extra_bytes.saturating_add(other_reserved_bytes)
}

fn is_within_maxmemory(
    info: &MemoryInfo,
    request: AllocationRequest,
    reserved_bytes: u64,
    call: Option<&Call>,
) -> bool {
    // A cache is always near `maxmemory`, and frees memory by eviction. Filters may use 90% of it,
    // which leaves the rest for the server and the cached values.
    let quota_bytes = info.maxmemory_bytes / 10 * 9;
    let unreserved_bytes = request.extra_bytes.saturating_sub(reserved_bytes);
    let fits_with =
        |bytes: u64| unreserved_bytes == 0 || bytes.saturating_add(unreserved_bytes) <= quota_bytes;
    let is_bless_irrelevant =
        || fits_with(metrics::get_committed_bytes()) || !bless::has_blessed_keys();
    match info.eviction_policy {
        EvictionPolicy::NoEviction => {
            get_required_bytes(request, reserved_bytes)
                <= info.maxmemory_bytes.saturating_sub(info.counted_bytes)
        }
        EvictionPolicy::AllKeys => {
            let fits_with_blessed = || {
                let blessed_bytes = blessed::get_max_bytes();
                // The whole filter must fit, but if it is blessed, `blessed_bytes` includes it.
                let current_bytes = request.total_bytes.saturating_sub(unreserved_bytes);
                fits_with(blessed_bytes.saturating_add(current_bytes))
                    || (fits_with(blessed_bytes)
                        && call.is_some_and(|call| call.is_key_blessed(&call.args[0])))
            };
            request.total_bytes <= quota_bytes && (is_bless_irrelevant() || fits_with_blessed())
        }
        EvictionPolicy::Volatile => {
            if metrics::get_committed_bytes().saturating_add(unreserved_bytes) > quota_bytes / 2 {
                evictable::request_scan();
            }
            // This bound already includes everything that was allocated since the last scan
            // started.
            let bytes_without_ttl = evictable::get_max_bytes_without_ttl();
            let blessed_bytes =
                blessed::get_max_bytes_with_ttl(evictable::get_cumulative_bytes_at_scan());
            request.total_bytes <= quota_bytes
                && fits_with(bytes_without_ttl)
                && (fits_with(bytes_without_ttl.saturating_add(blessed_bytes))
                    || is_bless_irrelevant())
        }
    }
}
