//! Executes a load plan on a server, without losing items to crashes, failovers or other loaders.

mod bit_upload;
mod identity;
mod if_stale;
mod loader;
mod open;
mod passes;
mod rebuild;

pub use self::if_stale::wait_until_reload_is_due;
pub use self::loader::load_key;
