//! The checks against a load that would drop items, or finish an initial load without them.

use bloomgate_input::ItemCounts;
use bloomgate_protocol::stats::FilterStats;

use super::error::{MIN_DISTINCT_PERCENT, SafetyViolation};
use super::plan::InputKind;
use crate::load::options::{LoadOptions, Risk};

pub struct SafetyChecks<'a> {
    pub options: &'a LoadOptions,
    pub input_kind: InputKind,
    /// Each shard's statistics from before the load. Empty if the filter does not exist.
    pub shards: &'a [FilterStats],
}

impl SafetyChecks<'_> {
    /// Returns every violation that is known before the load. `counts` is `None` if the input was
    /// not counted.
    pub fn run_preflight_checks(&self, counts: Option<ItemCounts>) -> Vec<SafetyViolation> {
        let mut violations = counts.map_or_default(|counts| self.check_item_counts(counts));
        violations.extend(self.check_stale());
        if self.options.replace {
            let replace_violations = [
                self.check_stream(),
                self.check_dirty(),
                self.check_layout(),
                self.check_fp_rate(),
            ];
            violations.extend(replace_violations.into_iter().flatten());
        }
        violations
    }

    /// Returns the violations that depend on the number of items.
    pub fn check_item_counts(&self, counts: ItemCounts) -> Vec<SafetyViolation> {
        // The total is an upper bound. It is used only for files whose distinct items were checked
        // before the load, and for a filter that the load has just created.
        let distinct_count = counts.distinct.unwrap_or(counts.total);
        let violations = [
            self.check_empty_input(counts.total),
            self.check_shrink(distinct_count),
        ];
        violations.into_iter().flatten().collect()
    }

    /// Returns true if a rebuild must not start on a dirty filter. A command lists its items after
    /// the rebuild has started, so it cannot miss an earlier insert.
    pub fn rejects_dirty(&self) -> bool {
        self.input_kind != InputKind::Command && !self.is_allowed(Risk::Dirty)
    }

    fn is_allowed(&self, risk: Risk) -> bool {
        self.options.allowed_risks.contains(&risk)
    }

    fn check_empty_input(&self, item_count: u64) -> Option<SafetyViolation> {
        (item_count == 0 && !self.is_allowed(Risk::EmptyInput))
            .then_some(SafetyViolation::EmptyInput)
    }

    fn check_shrink(&self, input_count: u64) -> Option<SafetyViolation> {
        let stored_count: u64 = self.shards.iter().map(|stats| stats.distinct_count).sum();
        let is_too_small = u128::from(input_count) * 100
            < u128::from(stored_count) * u128::from(MIN_DISTINCT_PERCENT);
        (is_too_small && !self.is_allowed(Risk::Shrink)).then(|| SafetyViolation::Shrink {
            input_count,
            stored_count,
            includes_duplicates: self.shards.iter().any(FilterStats::is_redisbloom_cuckoo),
        })
    }

    fn check_stream(&self) -> Option<SafetyViolation> {
        (self.input_kind == InputKind::Stream && !self.is_allowed(Risk::Stream))
            .then_some(SafetyViolation::Stream)
    }

    /// Any load that finishes a rebuild ends the stale state.
    fn check_stale(&self) -> Option<SafetyViolation> {
        (self.rejects_dirty() && self.shards.iter().any(|stats| stats.is_stale))
            .then_some(SafetyViolation::Stale)
    }

    /// An unfinished rebuild retains every insert since its start, so it is not a violation here.
    /// If that rebuild started on a dirty filter, the server rejects the takeover.
    fn check_dirty(&self) -> Option<SafetyViolation> {
        let can_lose_inserts =
            |stats: &FilterStats| stats.is_dirty && !stats.is_stale && !stats.is_load_in_progress();
        (self.rejects_dirty() && self.shards.iter().any(can_lose_inserts))
            .then_some(SafetyViolation::Dirty)
    }

    /// An initial load keeps the filter's layout, and any other rebuild uses the native one.
    fn check_layout(&self) -> Option<SafetyViolation> {
        let mut complete_shards = self.shards.iter().filter(|stats| !stats.is_initializing);
        let system = complete_shards.find_map(FilterStats::get_external_system)?;
        (!self.is_allowed(Risk::LayoutChange)).then_some(SafetyViolation::LayoutChange(system))
    }

    /// A reload keeps the filter's parameters, and a missing or diverged filter has none to keep.
    fn check_fp_rate(&self) -> Option<SafetyViolation> {
        if self.options.size.fp_rate.is_some() {
            None
        } else if self.shards.is_empty() {
            Some(SafetyViolation::MissingFilter)
        } else {
            let is_diverged = self.shards.iter().any(|stats| stats.is_diverged);
            is_diverged.then_some(SafetyViolation::DivergedFilter)
        }
    }
}
