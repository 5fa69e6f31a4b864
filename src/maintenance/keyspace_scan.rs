//! The scan of all keys, which expires windows and measures the filters without a TTL.

use bloomgate_filter::embed::Clock;

use super::scan_hooks::ScanHooks;
use crate::ffi::forkless::ExclusiveAccess;
use crate::ffi::scan::KeyspaceCursor;
use crate::ffi::timer::TimerContext;
use crate::memory::evictable::EvictableTotals;

pub struct KeyspaceScan {
    cursor: KeyspaceCursor,
    family_hooks: &'static [ScanHooks],
    /// `None` unless the memory limit has requested a measurement.
    evictable_totals: Option<EvictableTotals>,
}

impl KeyspaceScan {
    pub fn new(family_hooks: &'static [ScanHooks]) -> Self {
        Self {
            cursor: KeyspaceCursor::new(),
            family_hooks,
            evictable_totals: EvictableTotals::start_if_requested(),
        }
    }

    /// Visits the next few keys, and expires each window that can free `min_expiry_bytes`. Returns
    /// false once the scan is complete.
    pub fn visit_next_keys(
        &mut self,
        timer: &mut TimerContext,
        access: &ExclusiveAccess,
        clock: Clock,
        min_expiry_bytes: u64,
    ) -> bool {
        // A visitor must not write keys, so the windows are expired after it has returned.
        let mut due_windows = Vec::new();
        let has_more = self.cursor.visit_next_keys(timer, &mut |key| {
            for hooks in self.family_hooks {
                let Some(committed_bytes) = (hooks.get_committed_bytes)(key) else {
                    continue;
                };
                if let Some(totals) = &mut self.evictable_totals {
                    totals.add_filter(committed_bytes, key.has_ttl());
                }
                if (hooks.poll_expiry)(key, access, clock, min_expiry_bytes) {
                    due_windows.push((key.database, key.name.to_owned(), hooks.expire_window));
                }
            }
        });
        for (database, name, expire_window) in due_windows {
            timer.run_with_key(database, &name, expire_window);
        }
        if !has_more && let Some(totals) = self.evictable_totals.take() {
            totals.update_bound();
        }
        has_more
    }
}
