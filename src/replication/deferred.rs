//! A command that is propagated once after a write, from a timer.
//!
//! The timer runs between commands and before any reply is sent. Inside the write's transaction, a
//! command that a replica does not know would make it discard the write too.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::ffi::call::Call;
use crate::ffi::key::Keyspace;
use crate::ffi::server;
use crate::ffi::timer::{TimerContext, start_timer};

/// The retry interval of a timer that finds writes paused.
pub const PAUSE_RETRY_MS: i64 = 10;

pub struct DeferredCommand {
    /// True if a consumer may not have received the command.
    is_needed: AtomicBool,
    /// The database and the key of the scheduled command. It needs a key, because a command without
    /// one would abort Valkey's slot migration.
    pending_key: Mutex<Option<(i32, Vec<u8>)>>,
    /// Calls [`run`](Self::run) on this value.
    timer_callback: fn(&mut TimerContext),
}

impl DeferredCommand {
    pub const fn new(timer_callback: fn(&mut TimerContext)) -> Self {
        Self {
            is_needed: AtomicBool::new(false),
            pending_key: Mutex::new(None),
            timer_callback,
        }
    }

    #[inline(always)]
    pub fn is_needed(&self) -> bool {
        self.is_needed.load(Relaxed)
    }

    pub fn set_needed(&self, is_needed: bool) {
        self.is_needed.store(is_needed, Relaxed);
    }

    /// Schedules the command with the key of `call`.
    pub fn schedule(&self, call: &Call) {
        let key = (call.get_database(), call.args[0].as_bytes().to_owned());
        if self.lock_pending_key().replace(key).is_none() {
            start_timer(0, self.timer_callback);
        }
    }

    /// Calls `propagate` with the scheduled key, or restarts the timer if writes are paused.
    pub fn run(&self, timer: &mut TimerContext, propagate: fn(&Call, &mut Keyspace)) {
        if server::are_writes_paused() {
            return start_timer(PAUSE_RETRY_MS, self.timer_callback);
        }
        if let Some((database, key)) = self.lock_pending_key().take() {
            self.set_needed(false);
            timer.run_with_key(database, &key, propagate);
        }
    }

    fn lock_pending_key(&self) -> MutexGuard<'_, Option<(i32, Vec<u8>)>> {
        self.pending_key
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
