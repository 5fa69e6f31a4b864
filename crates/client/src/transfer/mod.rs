//! Transfers filters as dump chunks: from a key to a file, from a file to a key, and between keys.

mod copy;
mod dump;
mod eviction;
mod export;
mod import;
mod snapshot;
mod staging;
mod temporary_key;

pub use self::copy::{CopyOptions, CopyReport, copy_filters};
pub use self::export::export_filter;
pub use self::import::{ImportOptions, import_filter};
pub(crate) use self::staging::StagingKey;
