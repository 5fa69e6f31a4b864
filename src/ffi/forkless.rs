//! Valkey's forkless saves and full syncs, in which another thread serializes the values.
//!
//! The server delays a write command until that thread has released the command's keys. A read
//! command runs concurrently, and so gets only a shared reference. A timer has no such protection.
//! Its write would also make a snapshot skip the key, and would not reach a syncing replica.

use super::info::InfoSection;
use super::timer::TimerContext;

/// Proof that no forkless save is in progress. None can start while a timer callback runs, so the
/// value must not outlive that callback.
pub struct ExclusiveAccess(());

impl TimerContext {
    /// Returns `None` during a forkless save.
    pub fn acquire_exclusive_access(&self) -> Option<ExclusiveAccess> {
        let info = InfoSection::read(c"persistence");
        let is_forkless = info.get_text(c"rdb_current_bgsave_type") == Some(b"forkless");
        (!is_forkless).then_some(ExclusiveAccess(()))
    }
}
