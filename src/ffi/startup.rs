//! `RedisModule_OnLoad`, and the operations that are possible only during it.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use redis_module::raw;

use super::context::set_must_obey_client;
use super::panic::catch_panic;
use super::server::{log_message, log_warning, set_detached_context};
use super::string::Arg;

/// Valkey rejects atomic slot migration unless every module sets this option. Redis ignores it.
const VALKEY_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;
/// Valkey forks for every save unless every module sets this option; see `forkless.rs`.
const VALKEY_FORKLESS: u32 = 1 << 6;

/// The context of `RedisModule_OnLoad`, which is needed to register commands, types and settings.
pub struct Startup(pub(super) *mut raw::RedisModuleCtx);

/// Defines `RedisModule_OnLoad`. It calls `$initialize: fn(&Startup, &[Arg]) -> Result<(), String>`
/// and, if that succeeds, `$start_tasks: fn()`, which may start timers.
macro_rules! define_on_load {
    ($initialize:path, $start_tasks:path) => {
        /// Loads the module.
        ///
        /// # Safety
        /// Only a server may call it, with a valid context and `argc` strings.
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn RedisModule_OnLoad(
            ctx: *mut redis_module::raw::RedisModuleCtx,
            argv: *mut *mut redis_module::raw::RedisModuleString,
            argc: std::ffi::c_int,
        ) -> std::ffi::c_int {
            // SAFETY: these are the arguments of `RedisModule_OnLoad`, as `load_module` requires.
            unsafe { $crate::ffi::startup::load_module(ctx, argv, argc, $initialize, $start_tasks) }
        }
    };
}
pub(crate) use define_on_load;

/// # Safety
/// `ctx`, `argv` and `argc` are the arguments of `RedisModule_OnLoad`.
pub unsafe fn load_module(
    ctx: *mut raw::RedisModuleCtx,
    argv: *mut *mut raw::RedisModuleString,
    argc: c_int,
    initialize: fn(&Startup, &[Arg]) -> Result<(), String>,
    start_tasks: fn(),
) -> c_int {
    // InitAPI sets the API's function pointers, so it must precede every allocation.
    // SAFETY: the caller passes the valid context of a loading module, and `argc` strings that
    // outlive this call.
    let args = unsafe {
        raw::Export_RedisModule_InitAPI(ctx);
        Arg::from_argv(argv, argc)
    };
    let startup = Startup(ctx);
    let result = catch_panic(|| initialize(&startup, args))
        .unwrap_or_else(|| Err("loading failed with an internal error".into()));
    if let Err(message) = result {
        startup.log_message(c"warning", &message);
        return raw::REDISMODULE_ERR as c_int;
    }
    std::panic::set_hook(Box::new(|panic| log_warning(&panic.to_string())));
    // SAFETY: the context is valid, and `initialize` has registered its module.
    set_detached_context(unsafe { api!(RedisModule_GetDetachedThreadSafeContext)(ctx) });
    start_tasks();
    raw::REDISMODULE_OK as c_int
}

impl Startup {
    /// Registers the module as `name`. Returns false if another module has that name.
    #[must_use]
    pub fn register_module(&self, name: &CStr, version: c_int) -> bool {
        let mut options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD;
        if self.is_valkey() {
            options |= VALKEY_ATOMIC_SLOT_MIGRATION | VALKEY_FORKLESS;
        }
        let api_version = raw::REDISMODULE_APIVER_1 as c_int;
        // SAFETY: the context is valid, and has a module once Init has succeeded.
        unsafe {
            if raw::Export_RedisModule_Init(self.0, name.as_ptr(), version, api_version) != 0 {
                return false;
            }
            api!(RedisModule_SetModuleOptions)(self.0, options as c_int);
        }
        if let Some(function) = self.find_api_function(c"ValkeyModule_MustObeyClient") {
            // SAFETY: the server returned this address for the required function's name.
            unsafe { set_must_obey_client(function) };
        }
        true
    }

    pub(super) fn is_valkey(&self) -> bool {
        self.find_api_function(c"ValkeyModule_Alloc").is_some()
    }

    pub fn log_message(&self, level: &CStr, message: &str) {
        log_message(self.0, level, message);
    }

    /// Looks up an API function that `redis_module::raw` does not declare.
    fn find_api_function(&self, name: &CStr) -> Option<*mut c_void> {
        let mut function: *mut c_void = null_mut();
        // SAFETY: GetApi writes at most one pointer.
        let status = unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) };
        (status == 0 && !function.is_null()).then_some(function)
    }
}
