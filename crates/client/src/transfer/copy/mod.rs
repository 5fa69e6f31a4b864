//! Copies filters with their TTLs to another server, or converts them for the other module of the
//! same server.

mod conversion;
mod loading;
mod options;
mod pool;
mod replacement;
mod worker;

pub use self::options::CopyOptions;
pub use self::pool::{CopyReport, copy_filters};
