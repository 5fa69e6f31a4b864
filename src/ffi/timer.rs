//! One-shot timers, which the server runs between commands.

use std::ffi::{c_int, c_void};

use redis_module::raw;

use super::call::Call;
use super::key::Keyspace;
use super::panic::catch_panic;
use super::server::get_detached_context;
use super::string::OwnedString;

/// The context of a running timer callback.
pub struct TimerContext(Keyspace);

/// Runs `callback` once, after `delay_ms`. With a delay of 0, it runs before the server sends the
/// replies to the commands that it is currently processing.
pub fn start_timer(delay_ms: i64, callback: fn(&mut TimerContext)) {
    let (ctx, data) = (get_detached_context(), callback as *mut c_void);
    // CreateTimer cannot fail. Its result is an id for StopTimer, and no timer is ever stopped.
    // SAFETY: the detached context is valid for the module's lifetime, and `run_callback` casts
    // `data` back to the type of `callback`.
    unsafe { api!(RedisModule_CreateTimer)(ctx, delay_ms, Some(run_callback), data) };
}

unsafe extern "C" fn run_callback(ctx: *mut raw::RedisModuleCtx, data: *mut c_void) {
    // SAFETY: `start_timer` passed a function of this type as `data`.
    let callback = unsafe { std::mem::transmute::<*mut c_void, fn(&mut TimerContext)>(data) };
    catch_panic(|| callback(&mut TimerContext(Keyspace(ctx))));
}

impl TimerContext {
    pub(super) fn as_ptr(&mut self) -> *mut raw::RedisModuleCtx {
        self.0.0
    }

    /// Returns false if `database` does not exist.
    #[must_use]
    pub(super) fn select_database(&mut self, database: c_int) -> bool {
        // SAFETY: the context is valid while the timer runs.
        unsafe { api!(RedisModule_SelectDb)(self.as_ptr(), database) == 0 }
    }

    /// Runs `handler` like a command whose only argument is `key`. The call has no client to reply
    /// to, and cannot be propagated verbatim.
    pub fn run_with_key<T>(
        &mut self,
        database: c_int,
        key: &[u8],
        handler: impl FnOnce(&Call, &mut Keyspace) -> T,
    ) -> T {
        assert!(
            self.select_database(database),
            "database {database} does not exist"
        );
        let key = OwnedString::new(key);
        let call = Call {
            ctx: self.as_ptr(),
            name: key.as_arg(),
            args: std::slice::from_ref(key.as_arg()),
        };
        handler(&call, &mut self.0)
    }

    /// Like [`run_with_key`](Self::run_with_key), for a server event that occurs between commands.
    /// `handler` must not propagate anything. Returns `None` if `database` does not exist.
    pub fn run_detached<T>(
        database: c_int,
        key: &[u8],
        handler: impl FnOnce(&Call, &mut Keyspace) -> T,
    ) -> Option<T> {
        let mut context = Self(Keyspace(get_detached_context()));
        let has_database = context.select_database(database);
        has_database.then(|| context.run_with_key(database, key, handler))
    }
}
