//! The public builder for the parameters of a new filter.

use crate::bloom::layouts::{blocked, classic, guava, redisbloom};
use crate::engine::config::{FilterConfig, Growth};
use crate::engine::layout::{Family, ValidatedConfig};
use crate::error::{Error, Result, Rule};

/// The mapping from items to bits in a standard Bloom filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// A blocked Bloom filter, which confines an item's bits to a few cache lines. This is the
    /// default, and the fastest.
    Blocked,
    /// RedisBloom's hashing, sizing and growth. The seed is ignored.
    RedisBloom,
    /// The hashing and sizing of Guava's `BloomFilter`. The seed is ignored, and the filter does
    /// not grow.
    Guava,
}

/// The parameters of a new filter. They are validated when the filter is created.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec(FilterConfig);

impl Spec {
    /// Specifies a filter for `capacity` items with a false-positive rate of at most `fp_rate`.
    /// Beyond `capacity`, the filter grows and keeps that rate.
    ///
    /// `capacity` must be from 1 to 2^40, and `fp_rate` from 1e-20 to below 1. A rate above 0.25 is
    /// capped to 0.25.
    pub fn new(capacity: u64, fp_rate: f64) -> Self {
        Self(FilterConfig::new(blocked::BLOCKED, capacity, fp_rate))
    }

    /// Specifies a classic, non-scaling Bloom filter. It has `bit_count` bits, rounded up to a
    /// multiple of 512, and sets `hash_count` independent bits per item.
    pub fn classic(bit_count: u64, hash_count: u64) -> Result<Self> {
        classic::new_classic_config(bit_count, hash_count).map(Self)
    }

    /// Sets the hash seed, which defaults to 0. Choose it at random if untrusted parties can choose
    /// the items, so that they cannot compute false positives. Merging requires equal seeds.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self(self.0.seed(seed))
    }

    /// Sets the behavior at capacity. By default, the filter adds a layer with twice the capacity.
    #[must_use]
    pub fn growth(self, growth: Growth) -> Self {
        Self(self.0.growth(growth))
    }

    /// Makes items equal if they differ only in the case of ASCII letters. [`Layout::RedisBloom`] and
    /// [`Layout::Guava`] do not support this.
    #[must_use]
    pub fn ignore_case(self) -> Self {
        Self(FilterConfig {
            ignores_case: true,
            ..self.0
        })
    }

    /// Sets the layout of a standard Bloom filter, for exchanging it with RedisBloom or Guava.
    #[must_use]
    pub fn layout(self, layout: Layout) -> Self {
        Self(self.0.layout(match layout {
            Layout::Blocked => blocked::BLOCKED,
            Layout::RedisBloom => redisbloom::REDISBLOOM,
            Layout::Guava => guava::GUAVA,
        }))
    }

    /// Validates the parameters for the family `F`. [`Layout::Blocked`] selects that family's
    /// default layout.
    pub(super) fn validate<F: Family>(
        self,
        window_seconds: Option<u64>,
    ) -> Result<ValidatedConfig<F>> {
        let mut config = FilterConfig {
            window_seconds,
            ..self.0
        };
        if config.layout == blocked::BLOCKED {
            config.layout = F::DEFAULT_LAYOUT;
        }
        config.validate().map_err(|error| match error {
            Error::Refused(Rule::OtherKind) => Error::Invalid(
                "only a plain filter supports a layout other than the default".into(),
            ),
            other => other,
        })
    }
}
