//! The options of a copy.

use crate::connection::ConnectionOptions;
use crate::family::Module;

/// The servers and the keys of a copy.
#[derive(Clone)]
pub struct CopyOptions {
    pub source: ConnectionOptions,
    /// `--to`. If it is the same database as `source`, the filters are converted in place.
    pub target: ConnectionOptions,
    /// The glob pattern that selects the filters.
    pub pattern: String,
    /// `--as-redisbloom` or `--as-valkey-bloom`: on a target with two modules, the one that
    /// receives the filters instead of Bloomgate.
    pub external_module: Option<Module>,
    /// `--force`: replace existing filters on the target.
    pub overwrite: bool,
}
