//! The background thread, which prefaults the pages of new tables and frees dropped tables.
//!
//! A page fault costs as much as hundreds of inserts, and freeing a gigabyte takes up to 100 ms.
//! Before [`start`] is called, and in the child of a fork, the thread does not exist and the
//! calling thread bears both costs. No stored byte depends on the thread.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use super::segment::PageRange;

/// Freeing less memory takes about as long as waking the thread.
const MIN_ASYNC_FREE_BYTES: u64 = 1 << 20;

struct TaskQueues {
    free_queue: Vec<Box<dyn Send>>,
    prefault_queue: VecDeque<PrefaultTask>,
}

struct PrefaultTask {
    ranges: Vec<PageRange>,
    /// Expires when the table is dropped, after which its pages must not be faulted in again.
    owner: Weak<()>,
}

/// A mutex replaces a channel here, because a channel needs an alignment that the server's
/// allocator does not support.
static TASK_QUEUES: Mutex<TaskQueues> = Mutex::new(TaskQueues {
    free_queue: Vec::new(),
    prefault_queue: VecDeque::new(),
});
static TASK_AVAILABLE: Condvar = Condvar::new();
/// The id of the process in which the thread runs, or 0 before [`start`].
static THREAD_PROCESS_ID: AtomicU32 = AtomicU32::new(0);
/// The number of values that are queued or being freed.
static PENDING_FREE_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The number of tables that are queued or being prefaulted.
static PENDING_PREFAULT_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local!(static IS_BACKGROUND_THREAD: Cell<bool> = const { Cell::new(false) });

/// Starts the background thread, which runs until the process exits. It is not inlined, so that a
/// leak checker can attribute the thread's allocations in a forked child.
#[inline(never)]
pub fn start() -> std::io::Result<()> {
    let builder = thread::Builder::new().name("bloomgate".to_owned());
    builder.spawn(run_tasks)?;
    THREAD_PROCESS_ID.store(std::process::id(), SeqCst);
    Ok(())
}

fn is_thread_running() -> bool {
    THREAD_PROCESS_ID.load(SeqCst) == std::process::id()
}

/// Returns true if the background thread has dropped tables left to free.
#[inline]
pub fn is_freeing() -> bool {
    PENDING_FREE_COUNT.load(SeqCst) > 0 && is_thread_running()
}

/// Returns the number of new tables whose pages are not all resident yet.
pub fn pending_prefault_count() -> usize {
    PENDING_PREFAULT_COUNT.load(SeqCst)
}

/// Returns true if called on the background thread, where slow work blocks no command.
pub(super) fn is_background_thread() -> bool {
    IS_BACKGROUND_THREAD.get()
}

/// Drops `value`: on the background thread if `memory_bytes` is at least [`MIN_ASYNC_FREE_BYTES`],
/// and otherwise immediately.
pub(crate) fn free_async(memory_bytes: u64, value: impl Send + 'static) {
    if memory_bytes >= MIN_ASYNC_FREE_BYTES && is_thread_running() {
        PENDING_FREE_COUNT.fetch_add(1, SeqCst);
        lock_queues().free_queue.push(Box::new(value));
        TASK_AVAILABLE.notify_one();
    }
}

/// Queues `ranges` for prefaulting, which stops early if `owner` expires.
pub(super) fn prefault_async(ranges: impl Iterator<Item = PageRange>, owner: Weak<()>) {
    if is_thread_running() {
        let ranges = ranges.collect();
        PENDING_PREFAULT_COUNT.fetch_add(1, SeqCst);
        lock_queues()
            .prefault_queue
            .push_back(PrefaultTask { ranges, owner });
        TASK_AVAILABLE.notify_one();
    }
}

fn lock_queues() -> MutexGuard<'static, TaskQueues> {
    TASK_QUEUES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the queued tasks. Freeing has priority, so that a table and its replacement are not both
/// resident.
fn run_tasks() {
    IS_BACKGROUND_THREAD.set(true);
    loop {
        let mut queues = lock_queues();
        if let Some(value) = queues.free_queue.pop() {
            drop(queues);
            drop(value);
            PENDING_FREE_COUNT.fetch_sub(1, SeqCst);
        } else if let Some(mut task) = queues.prefault_queue.pop_front() {
            drop(queues);
            // Round-robin, so that a large table does not delay a small one.
            if task.prefault_next_range() {
                lock_queues().prefault_queue.push_back(task);
            } else {
                PENDING_PREFAULT_COUNT.fetch_sub(1, SeqCst);
            }
        } else {
            drop(TASK_AVAILABLE.wait(queues));
        }
    }
}

impl PrefaultTask {
    /// Prefaults one range. Returns false if none is left or the table was dropped.
    fn prefault_next_range(&mut self) -> bool {
        let range = self.ranges.pop().filter(|_| self.owner.strong_count() > 0);
        range.map(PageRange::prefault).is_some()
    }
}
