//! One filter in a listing: its main statistics and its problems.

use std::num::NonZeroU16;

use bloomgate_protocol::combined_stats::CombinedStats;
use bloomgate_protocol::stats::FilterStats;

use crate::family::KeyType;
use crate::keys::ShardedKey;

/// A filter that cannot grow is nearly full from this fraction of its capacity.
const NEARLY_FULL_FRACTION: f64 = 0.9;

/// A condition of a filter that needs an operator's attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The filter exceeds its capacity and its target false-positive rate.
    OverCapacity,
    /// The filter cannot grow, and has at least 90% of its capacity.
    NearlyFull,
    /// The initial load is unfinished.
    Initializing,
    /// A rebuild is unfinished.
    Rebuilding,
    /// The last chunk of a dump has not arrived.
    LoadingChunks,
    /// The filter may have lost items.
    Stale,
    /// The key of at least one shard does not exist.
    MissingShard,
    /// The key belongs to another module, and Bloomgate cannot load it.
    Unsupported,
}

impl Problem {
    /// Returns the name in the CLI's output, which users' scripts rely on.
    pub fn name(self) -> &'static str {
        match self {
            Self::OverCapacity => "overfull",
            Self::NearlyFull => "nearly-full",
            Self::Initializing => "filling",
            Self::Rebuilding => "rebuilding",
            Self::LoadingChunks => "loading",
            Self::Stale => "stale",
            Self::MissingShard => "shard-lost",
            Self::Unsupported => "cannot-move",
        }
    }
}

/// One filter. This is much smaller than [`FilterStats`], because a listing can have millions.
#[derive(Debug, Default)]
pub struct ListEntry {
    pub key: Vec<u8>,
    /// The name of the family, `window`, `compact`, `unknown`, or the name of an unsupported type.
    pub kind: &'static str,
    /// True if the key belongs to a module other than Bloomgate.
    pub is_external: bool,
    /// `None` if the filter is unsharded.
    pub shard_count: Option<NonZeroU16>,
    pub memory_bytes: u64,
    pub item_count: u64,
    pub capacity: u64,
    /// The target false-positive rate.
    pub fp_rate: f64,
    pub estimated_fp_rate: f64,
    pub problems: Vec<Problem>,
}

impl ListEntry {
    pub(super) fn from_stats(key: Vec<u8>, key_type: KeyType, stats: &FilterStats) -> Self {
        let kind = if stats.has_window() {
            "window"
        } else if stats.is_compact() {
            "compact"
        } else {
            key_type.family.name()
        };
        Self {
            key,
            kind,
            is_external: key_type.is_external(),
            shard_count: None,
            memory_bytes: stats.memory_bytes,
            item_count: stats.item_count,
            capacity: stats.capacity,
            fp_rate: stats.fp_rate,
            estimated_fp_rate: stats.estimated_fp_rate,
            problems: detect_problems(stats),
        }
    }

    /// Combines the statistics of the `shards` that exist. The entry has every shard's problems.
    pub(super) fn from_shards(key: &ShardedKey, key_type: KeyType, shards: &[FilterStats]) -> Self {
        let mut problems: Vec<_> = shards.iter().flat_map(detect_problems).collect();
        problems.extend((shards.len() < key.shard_keys.len()).then_some(Problem::MissingShard));
        problems.sort_unstable_by_key(|problem| problem.name());
        problems.dedup();
        let totals = CombinedStats::from_shards(shards, key.shard_count).totals;
        let entry = Self::from_stats(key.name.clone().into_bytes(), key_type, &totals);
        Self {
            // The manifest does not record the kind.
            kind: if shards.is_empty() {
                "unknown"
            } else {
                entry.kind
            },
            shard_count: key.shard_count,
            problems,
            ..entry
        }
    }

    /// Creates the entry for another module's key that Bloomgate cannot load.
    pub(super) fn from_unsupported_key(key: Vec<u8>, kind: &'static str) -> Self {
        Self {
            key,
            kind,
            is_external: true,
            problems: vec![Problem::Unsupported],
            ..Self::default()
        }
    }

    /// Returns true if the filter has no problem other than [`Problem::Unsupported`].
    pub fn is_healthy(&self) -> bool {
        self.problems
            .iter()
            .all(|problem| *problem == Problem::Unsupported)
    }
}

fn detect_problems(stats: &FilterStats) -> Vec<Problem> {
    let (distinct_count, capacity) = (stats.distinct_count as f64, stats.capacity as f64);
    // Both the count and the rate must be too high: a small filter's estimated rate varies
    // randomly, and a window exceeds its capacity by design. RedisBloom's cuckoo filter is an
    // exception, because growth raises its rate.
    let is_over_capacity = (distinct_count > capacity || stats.is_redisbloom_cuckoo())
        && stats.estimated_fp_rate > stats.fp_rate
        && !stats.is_rebuilding;
    let is_nearly_full = stats.expansion == 0 && distinct_count >= NEARLY_FULL_FRACTION * capacity;
    [
        (Problem::OverCapacity, is_over_capacity),
        (Problem::NearlyFull, is_nearly_full && !is_over_capacity),
        (Problem::Initializing, stats.is_initializing),
        (
            Problem::Rebuilding,
            stats.is_rebuilding && !stats.is_initializing,
        ),
        (Problem::LoadingChunks, stats.is_loading_chunks),
        (Problem::Stale, stats.is_stale),
    ]
    .into_iter()
    .filter_map(|(problem, is_present)| is_present.then_some(problem))
    .collect()
}
