//! Rejects a local filter that cannot fit in memory, before any of it is allocated.

use std::hint::black_box;

use indicatif::{DecimalBytes, HumanCount};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// A filter up to this size is not checked, since reading the limit takes longer than creating it.
const MAX_UNCHECKED_BYTES: u64 = 16 << 20;

/// A new filter needs more memory than the process can get.
#[derive(Debug, thiserror::Error)]
#[error(
    "the capacity {} at the error rate {fp_rate} needs {}, more than {limit_description}; \
     lower the capacity or raise the error rate",
    HumanCount(*capacity),
    DecimalBytes(*required_bytes)
)]
pub struct MemoryLimitError {
    capacity: u64,
    fp_rate: f64,
    required_bytes: u64,
    limit_description: String,
}

/// Fails if `required_bytes` cannot be allocated. `capacity` and `fp_rate` appear in the message.
pub fn ensure_allocatable(
    required_bytes: u64,
    capacity: u64,
    fp_rate: f64,
) -> Result<(), MemoryLimitError> {
    match describe_exceeded_limit(required_bytes, required_bytes) {
        Some(limit_description) => Err(MemoryLimitError {
            capacity,
            fp_rate,
            required_bytes,
            limit_description,
        }),
        None => Ok(()),
    }
}

/// Returns true if a filter can allocate `extra_bytes`, after which it has `total_bytes`.
pub fn is_allocatable(total_bytes: u64, extra_bytes: u64) -> bool {
    describe_exceeded_limit(total_bytes, extra_bytes).is_none()
}

/// Returns true if `required_bytes` are at most half of the unused memory, so that an optional
/// allocation does not endanger a server on the same machine.
pub fn has_spare_memory(required_bytes: u64) -> bool {
    required_bytes <= MAX_UNCHECKED_BYTES
        || (read_memory().is_some_and(|memory| 2 * required_bytes <= memory.available_bytes)
            && can_reserve(2 * required_bytes))
}

/// An allocation failure would not detect an exceeded limit in time: a table is allocated in 1 MiB
/// segments, each of which succeeds until memory is exhausted.
fn describe_exceeded_limit(total_bytes: u64, extra_bytes: u64) -> Option<String> {
    if total_bytes <= MAX_UNCHECKED_BYTES {
        return None;
    }
    match read_memory().map(|memory| memory.limit_bytes) {
        Some(limit_bytes) if total_bytes > limit_bytes => {
            Some(format!("the memory limit of {}", DecimalBytes(limit_bytes)))
        }
        _ => (!can_reserve(extra_bytes)).then(|| "this process may allocate".to_owned()),
    }
}

/// The memory of the machine or of the process's cgroup, whichever is lower.
struct Memory {
    limit_bytes: u64,
    available_bytes: u64,
}

fn read_memory() -> Option<Memory> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let refresh_kind = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, refresh_kind);
    let cgroup = system
        .process(pid)
        .and_then(|process| process.cgroup_limits());
    let limits = [
        Some(system.total_memory()),
        cgroup.as_ref().map(|limits| limits.total_memory),
    ];
    let limit_bytes = limits
        .into_iter()
        .flatten()
        .filter(|bytes| *bytes > 0)
        .min()?;
    // A cgroup's `free_memory` excludes the page cache, which the input's files fill.
    let cgroup_used_bytes = cgroup.map_or(0, |limits| limits.rss);
    Some(Memory {
        limit_bytes,
        available_bytes: system
            .available_memory()
            .min(limit_bytes.saturating_sub(cgroup_used_bytes)),
    })
}

/// Returns false if `ulimit -v` or strict overcommit prevents reserving `required_bytes`. No page
/// is faulted in.
fn can_reserve(required_bytes: u64) -> bool {
    let mut buffer = Vec::<u8>::new();
    let is_reserved =
        usize::try_from(required_bytes).is_ok_and(|bytes| buffer.try_reserve_exact(bytes).is_ok());
    // The optimizer may remove an unused allocation, and assume that it succeeded.
    black_box(&buffer);
    is_reserved
}
