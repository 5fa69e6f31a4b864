//! Filters in this process's memory, sharded or not, and the filter files that store them. The CLI
//! and the Python package share this crate.

pub mod file;
mod filter;
mod memory;
mod seed;
mod shard;
mod spec;

pub use self::filter::{LocalFilter, predict_stats};
pub use self::memory::{MemoryLimitError, has_spare_memory};
pub use self::seed::generate_seed;
pub use self::shard::Shard;
pub use self::spec::{
    FilterSpec, KindOptions, WindowOptions, compute_shard_capacity, count_shards,
};
