//! The parameters of a new filter, and their limits.

use std::ops::Range;

use crate::batch::hash::nth_word;
use crate::error::{Result, ensure_valid_argument};

/// The maximum capacity of a filter or layer. It needs over a terabyte, and keeps sums of
/// capacities far from overflow.
pub const MAX_CAPACITY: u64 = 1 << 40;
/// The maximum ratio of a layer's capacity to its predecessor's, as in RedisBloom.
pub const MAX_EXPANSION: u32 = 32_768;
/// The minimum false-positive rate. Below it, collisions of the 128-bit hash dominate in a large
/// filter.
pub const MIN_FP_RATE: f64 = 1e-20;
/// Higher rates are capped to this value, as in RedisBloom, since they save almost no memory.
const MAX_FP_RATE: f64 = 0.25;
/// The valid stored rates of a layout that derives nothing from them.
pub const ANY_FP_RATE: Range<f64> = f64::from_bits(1)..1.0;
/// The maximum window length: 136 years, so that expiry times in milliseconds stay far below 2^64.
pub const MAX_WINDOW_SECONDS: u64 = 1 << 32;

/// A layout's id in the stored format, unique across all families.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayoutId(pub(crate) u8);

/// The behavior of a filter that has reached its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// Add a layer whose capacity is this factor times that of the newest layer. A factor of 0 is
    /// equivalent to `Fixed`.
    Expansion(u32),
    /// Reject new items.
    Fixed,
}

impl Growth {
    /// Converts the two fields in which a header stores the policy.
    pub(crate) fn new(grows: bool, expansion: u32) -> Self {
        if grows {
            Self::Expansion(expansion)
        } else {
            Self::Fixed
        }
    }

    /// Returns the expansion factor, or `None` if the filter does not grow.
    pub fn factor(self) -> Option<u32> {
        match self {
            Self::Expansion(0) | Self::Fixed => None,
            Self::Expansion(factor) => Some(factor),
        }
    }
}

/// The explicit size of a Bloom filter, as an alternative to a capacity and a false-positive rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimensions {
    /// The length of the bit array.
    pub bit_count: u64,
    /// The number of bit indices per item.
    pub hash_count: u16,
}

/// RedisBloom's cuckoo filter parameters. The RedisBloom layout uses them; the packed layout only
/// stores them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CuckooParams {
    /// The number of slots per bucket.
    pub bucket_size: u8,
    /// The maximum number of evictions per insert.
    pub max_iterations: u16,
}

impl CuckooParams {
    /// RedisBloom's defaults.
    pub const DEFAULT: Self = Self {
        bucket_size: 2,
        max_iterations: 20,
    };

    pub(crate) fn is_in_range(self) -> bool {
        self.bucket_size > 0 && self.max_iterations > 0
    }

    /// Returns the false-positive rate of a full RedisBloom table. A lookup compares one of 255
    /// fingerprints with the slots of two buckets.
    pub fn fp_rate(self) -> f64 {
        (2.0 * f64::from(self.bucket_size) / 255.0).min(0.99)
    }
}

impl Default for CuckooParams {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// The parameters that only valkey-bloom's layout has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValkeyParams {
    /// The keys of the two hash functions.
    pub seed: [u8; 32],
    /// The ratio of each layer's false-positive rate to that of its predecessor.
    pub tightening_ratio: f64,
}

impl ValkeyParams {
    /// Returns valkey-bloom's default ratio, with keys that are derived from `seed`.
    pub fn from_seed(seed: u64) -> Self {
        Self {
            seed: bytemuck::cast([1, 2, 3, 4].map(|index| nth_word(seed, index))),
            tightening_ratio: 0.5,
        }
    }
}

/// The parameters of a new filter of any kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterConfig {
    /// The number of items at which the filter grows or is full. With a window, the number of
    /// distinct items per window.
    pub capacity: u64,
    /// The target false-positive rate.
    pub fp_rate: f64,
    /// The behavior at `capacity`.
    pub growth: Growth,
    /// The hash seed, if the layout uses one.
    pub seed: u64,
    /// The layout, which defines hashing and sizing.
    pub layout: LayoutId,
    /// The length of the sliding window in seconds.
    pub window_seconds: Option<u64>,
    /// True if inserting a present item does not extend its lifetime in the window.
    pub no_refresh: bool,
    /// True if the filter rejects queries until its initial load has finished.
    pub is_initializing: bool,
    /// True if ASCII letters are lower-cased before an item is hashed.
    pub ignores_case: bool,
    /// The explicit size, for the classic layout.
    pub dimensions: Option<Dimensions>,
    /// The parameters of a cuckoo filter.
    pub cuckoo_params: Option<CuckooParams>,
    /// The parameters of valkey-bloom's layout.
    pub valkey_params: Option<ValkeyParams>,
}

impl FilterConfig {
    /// Creates a configuration with seed 0 and an expansion factor of 2.
    pub fn new(layout: LayoutId, capacity: u64, fp_rate: f64) -> Self {
        Self {
            capacity,
            fp_rate,
            growth: Growth::Expansion(2),
            seed: 0,
            layout,
            window_seconds: None,
            no_refresh: false,
            is_initializing: false,
            ignores_case: false,
            dimensions: None,
            cuckoo_params: None,
            valkey_params: None,
        }
    }

    /// Sets the seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the growth policy.
    pub fn growth(self, growth: Growth) -> Self {
        Self { growth, ..self }
    }

    /// Sets the layout.
    pub fn layout(self, layout: LayoutId) -> Self {
        Self { layout, ..self }
    }

    /// Sets the length of the sliding window.
    pub fn window(self, length_seconds: u64) -> Self {
        Self {
            window_seconds: Some(length_seconds),
            ..self
        }
    }

    /// Normalizes the parameters of a layout that is sized by `fp_rate`: caps the rate, and
    /// replaces `Expansion(0)` with `Fixed`.
    #[inline]
    pub(crate) fn normalize(&mut self) -> Result<()> {
        ensure_valid_argument!(
            self.dimensions.is_none(),
            "bit and hash counts are valid only for a classic filter; give a capacity and an error rate",
        )?;
        self.fp_rate = validate_fp_rate(self.fp_rate)?;
        self.valkey_params = None;
        if self.growth.factor().is_none() {
            self.growth = Growth::Fixed;
        }
        Ok(())
    }

    /// Validates and returns `cuckoo_params`, after setting them to the defaults if they are
    /// `None`.
    pub(crate) fn normalize_cuckoo_params(&mut self) -> Result<CuckooParams> {
        let cuckoo_params = *self.cuckoo_params.get_or_insert_default();
        ensure_valid_argument!(
            cuckoo_params.is_in_range(),
            "bucket size and max iterations must be at least 1, got {} and {}",
            cuckoo_params.bucket_size,
            cuckoo_params.max_iterations,
        )?;
        Ok(cuckoo_params)
    }
}

/// Validates `fp_rate`, and returns it capped to 0.25.
#[inline]
pub fn validate_fp_rate(fp_rate: f64) -> Result<f64> {
    ensure_valid_argument!(
        (MIN_FP_RATE..1.0).contains(&fp_rate),
        "error rate must be from 1e-20 to below 1, got {fp_rate:?}",
    )?;
    Ok(fp_rate.min(MAX_FP_RATE))
}

/// Returns `capacity` if it is from 1 to 2^40.
#[inline]
pub fn validate_capacity(capacity: impl Into<i128>) -> Result<u64> {
    let capacity = capacity.into();
    ensure_valid_argument!(
        (1..=MAX_CAPACITY.into()).contains(&capacity),
        "capacity must be from 1 to 2^40, got {capacity}",
    )?;
    Ok(capacity as u64)
}

/// Returns `factor` if it is from 0 to 32,768.
#[inline]
pub fn validate_expansion(factor: impl Into<i128>) -> Result<u32> {
    let factor = factor.into();
    ensure_valid_argument!(
        (0..=MAX_EXPANSION.into()).contains(&factor),
        "expansion must be from 0 to {MAX_EXPANSION}, got {factor}"
    )?;
    Ok(factor as u32)
}
