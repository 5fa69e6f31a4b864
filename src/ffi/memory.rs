//! Memory usage and limits of the server, its container and the system.

use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use redis_module::raw;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::info::InfoSection;
use super::server::log_warning;

/// The class of `maxmemory-policy`, which selects the keys that the server may evict.
#[derive(Clone, Copy, PartialEq)]
pub enum EvictionPolicy {
    NoEviction,
    /// Only keys with a TTL.
    Volatile,
    AllKeys,
}

pub struct MemoryInfo {
    pub used_bytes: u64,
    /// The usage that counts against `maxmemory`, which excludes the replication buffers.
    pub counted_bytes: u64,
    /// 0 if there is no limit.
    pub maxmemory_bytes: u64,
    pub eviction_policy: EvictionPolicy,
    /// The smaller of the physical memory and the container's limit.
    pub system_bytes: u64,
}

impl MemoryInfo {
    /// Reads `INFO memory`, which takes tens of microseconds.
    #[cold]
    pub fn read() -> Self {
        let section = InfoSection::read(c"memory");
        let get_bytes = |field| section.get_integer(field).unwrap_or(0);
        let used_bytes = get_bytes(c"used_memory");
        let eviction_policy = match section.get_text(c"maxmemory_policy") {
            Some(policy) if policy.starts_with(b"volatile") => EvictionPolicy::Volatile,
            Some(policy) if policy.starts_with(b"allkeys") => EvictionPolicy::AllKeys,
            _ => EvictionPolicy::NoEviction,
        };
        let physical_bytes = match get_bytes(c"total_system_memory") {
            0 => u64::MAX,
            bytes => bytes,
        };
        Self {
            used_bytes,
            counted_bytes: used_bytes.saturating_sub(get_bytes(c"mem_not_counted_for_evict")),
            maxmemory_bytes: get_bytes(c"maxmemory"),
            eviction_policy,
            system_bytes: physical_bytes.min(get_cached_cgroup_limit()),
        }
    }
}

/// Returns true if `maxmemory` is set. It is much faster than [`MemoryInfo::read`].
#[inline]
pub fn has_maxmemory() -> bool {
    // SAFETY: the function takes no arguments. It returns 0 when there is no limit.
    unsafe { api!(RedisModule_GetUsedMemoryRatio)() != 0.0 }
}

/// Returns true if the server would now evict keys or reject writes.
pub fn is_over_maxmemory() -> bool {
    // SAFETY: the function takes no arguments.
    unsafe { api!(RedisModule_GetUsedMemoryRatio)() >= 1.0 }
}

/// Returns the memory limit of the server's control group, in bytes. The limit rarely changes, and
/// reading it opens a dozen files.
fn get_cached_cgroup_limit() -> u64 {
    const CACHE_TTL: Duration = Duration::from_secs(5);
    static CACHE: Mutex<Option<(Instant, u64)>> = Mutex::new(None);
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    cache.take_if(|(read_at, _)| read_at.elapsed() > CACHE_TTL);
    let (_, limit_bytes) =
        cache.get_or_insert_with(|| (Instant::now(), read_cgroup_limit().unwrap_or(u64::MAX)));
    *limit_bytes
}

fn read_cgroup_limit() -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let refresh_kind = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, refresh_kind);
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}

/// Returns true if an allocation of `size` bytes would succeed now; under `ulimit -v` it may not.
/// The test accesses no page.
///
/// Before Redis 7.4 the server aborts when `calloc` fails, and Rust's collections abort on a failed
/// allocation on any server.
pub fn can_allocate(size: usize) -> bool {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
    // SAFETY: each allocation is new, is never read or written, and is released by the function
    // that matches its allocator.
    unsafe {
        let mapping = libc::mmap(null_mut(), size, protection, flags, -1, 0);
        if mapping != libc::MAP_FAILED {
            if libc::munmap(mapping, size) != 0 {
                log_warning(&format!("munmap of {size} unused bytes failed"));
            }
            return true;
        }
        // The server's allocator may have retained the address space of freed memory.
        let allocation = { raw::RedisModule_TryAlloc }.map_or(null_mut(), |alloc| alloc(size));
        api!(RedisModule_Free)(allocation);
        !allocation.is_null()
    }
}
