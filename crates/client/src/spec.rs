//! The requested size of a filter, and the comparison of options with an existing filter.

use std::num::NonZeroU64;

use bloomgate_local::KindOptions;
use bloomgate_protocol::combined_stats::CombinedStats;
use bloomgate_protocol::family::Family;

use crate::stats::FilterState;

/// The default capacity for an input of unknown length. The filter grows beyond it.
pub const DEFAULT_STREAM_CAPACITY: u64 = 1_000_000;

/// The requested size and lifetime of a filter. Each operation has its own defaults.
#[derive(Clone, Copy, Debug, Default)]
pub struct SizeOptions {
    /// `--error`: the target false-positive rate.
    pub fp_rate: Option<f64>,
    /// `--capacity`: the total for all shards.
    pub capacity: Option<NonZeroU64>,
    /// `--ttl`: the lifetime of a new filter's keys.
    pub ttl_seconds: Option<NonZeroU64>,
}

/// The options request a parameter that the existing filter `key` does not have.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ParameterMismatch {
    #[error(
        "{key} exists and is a {} filter, not a {} filter; use another key",
        actual.name(),
        requested.name()
    )]
    Family {
        key: String,
        actual: Family,
        requested: Family,
    },
    #[error("{key} exists without a window of {seconds} s; use another key, or change --window")]
    Window { key: String, seconds: NonZeroU64 },
    #[error(
        "{key} exists and refreshes the expiry of duplicate items; use another key, or leave out \
         --no-renew"
    )]
    Refresh { key: String },
    #[error(
        "{key} exists and is case-sensitive; delete it, use another key, or leave out --ignore-case"
    )]
    Case { key: String },
    #[error(
        "{key} exists with the error rate {actual}, above --error {requested}; use \
         `load --replace`, or another key"
    )]
    FpRate {
        key: String,
        actual: f64,
        requested: f64,
    },
}

/// Fails unless the existing filter `key` has the family, the window and the case handling that
/// `kind` requests, and a target false-positive rate of at most `max_fp_rate`.
pub fn ensure_matching_parameters(
    key: &str,
    state: &FilterState,
    kind: KindOptions,
    max_fp_rate: Option<f64>,
) -> Result<(), ParameterMismatch> {
    let key = key.to_owned();
    let totals = CombinedStats::from_shards(&state.shards, None).totals;
    if kind.family != state.family && kind.family != Family::Bloom {
        return Err(ParameterMismatch::Family {
            key,
            actual: state.family,
            requested: kind.family,
        });
    }
    if let Some(seconds) = kind.window.seconds
        && seconds.get() != totals.window_seconds
    {
        return Err(ParameterMismatch::Window { key, seconds });
    }
    if kind.window.no_refresh && !totals.no_refresh {
        return Err(ParameterMismatch::Refresh { key });
    }
    if kind.ignores_case && !totals.ignores_case {
        return Err(ParameterMismatch::Case { key });
    }
    if let Some(requested) = max_fp_rate
        && totals.fp_rate > requested
    {
        return Err(ParameterMismatch::FpRate {
            key,
            actual: totals.fp_rate,
            requested,
        });
    }
    Ok(())
}
