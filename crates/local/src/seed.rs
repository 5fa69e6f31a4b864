//! Hash seeds for the filters that this process builds.

use std::hash::{BuildHasher, RandomState};

/// Returns an unpredictable seed. The standard library keys `RandomState` from the operating
/// system's random source.
pub fn generate_seed() -> u64 {
    RandomState::new().hash_one(())
}
