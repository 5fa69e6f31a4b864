//! The extension module `bloomgate._native`: filters in the Python process, and the encoding and
//! decoding that the package's remote classes need. It does no network I/O.

mod errors;
mod filter;
mod filter_kinds;
mod items;
mod remote;
mod results;
mod stats;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::errors::convert_error_reply;
    #[pymodule_export]
    use crate::filter::{Filter, MultisetFilter};
    #[pymodule_export]
    use crate::filter_kinds::{BloomFilter, CountingFilter, CuckooFilter, build_compact, load};
    #[pymodule_export]
    use crate::items::encode_item;
    #[pymodule_export]
    use crate::remote::{Batch, ShardMap, find_command_prefix};
    #[pymodule_export]
    use crate::stats::combine_stats;
}
