//! Safe wrappers over the module API. They contain all of the module's `unsafe` code, and do not
//! depend on filters.
//!
//! They call `redis_module::raw` directly. The crate's own wrappers copy arguments, allocate for
//! replies, and unwrap functions that older servers lack; see `docs/development.md`.
#![allow(unsafe_code)]

/// Evaluates to an API function that every supported server has. It needs an `unsafe` block because
/// it reads a `static mut`, which is written only before any other code of the module runs.
macro_rules! api {
    ($name:ident) => {{ redis_module::raw::$name }.expect(stringify!($name))};
}

/// Calls an [`api!`] function that returns a status, and logs a warning if the call fails.
macro_rules! call_or_warn {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::ffi::server::warn_on_failure(stringify!($name), api!($name)($($argument),*))
    };
}

mod allocator;
pub mod bless;
pub mod call;
mod call_reply;
pub mod cluster;
pub mod command;
pub mod command_info;
pub mod config;
pub mod context;
pub mod data_type;
pub mod defrag;
pub mod events;
pub mod forkless;
pub mod info;
pub mod key;
pub mod memory;
pub mod panic;
pub mod rdb;
pub mod reply;
pub mod scan;
pub mod server;
pub mod server_config;
pub mod startup;
pub mod string;
pub mod timer;
