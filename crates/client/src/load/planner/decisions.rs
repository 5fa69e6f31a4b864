//! The planner's decisions, in the order in which a backend requests them.

use bloomgate_filter::embed::{BloomTable, FilterConfig, layouts};
use bloomgate_input::ItemCounts;
use bloomgate_local::{FilterSpec, KindOptions};
use bloomgate_protocol::family::Family;
use bloomgate_protocol::stats::FilterStats;

use super::error::{LoadError, SafetyViolation};
use super::plan::{Backend, CountMode, InputKind, InsertPlan, LoadPlan, RebuildFlags, RebuildPlan};
use super::safety::SafetyChecks;
use super::sizing::{DEFAULT_FP_RATE, choose_initial_capacity, choose_rebuild_sizes, is_sized_for};
use crate::load::options::LoadOptions;
use crate::spec::ensure_matching_parameters;
use crate::stats::FilterState;

/// Plans one load.
///
/// For a missing filter, a backend calls `plan_counting_for_creation` and `plan_creation`. For an
/// existing filter, it calls `check_existing_filter`, `plan_counting` and `plan_load`. Before it
/// completes a filter or drops items, it calls `check_item_counts`.
pub struct LoadPlanner<'a> {
    /// The name of the filter or its file, for error messages.
    name: &'a str,
    options: &'a LoadOptions,
    input_kind: InputKind,
    backend: Backend,
}

impl<'a> LoadPlanner<'a> {
    pub fn new(
        name: &'a str,
        options: &'a LoadOptions,
        input_kind: InputKind,
        backend: Backend,
    ) -> Self {
        Self {
            name,
            options,
            input_kind,
            backend,
        }
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    /// For a missing filter, runs the checks that need no counts, and returns what to count.
    pub fn plan_counting_for_creation(&self) -> Result<CountMode, LoadError> {
        self.run_preflight_checks(&[], None)?;
        let LoadOptions { size, kind, .. } = self.options;
        // A compact filter determines its capacity while it is built.
        let needs_capacity = size.capacity.is_none() && !kind.is_compact;
        Ok(if self.options.replace {
            CountMode::REPLACE
        } else if needs_capacity || kind.family.is_multiset() {
            CountMode::Total
        } else {
            CountMode::Skip
        })
    }

    /// Returns the parameters of a new filter. `counts` is `None` if the input was not counted.
    pub fn plan_creation(&self, counts: Option<ItemCounts>) -> Result<FilterSpec, LoadError> {
        let LoadOptions { size, kind, .. } = *self.options;
        // A window has no initial load, so it may start empty.
        let has_initial_load = kind.window.seconds.is_none();
        if has_initial_load && let Some(counts) = counts {
            self.check_item_counts(&[], counts)?;
        }
        Ok(FilterSpec {
            kind,
            fp_rate: size.fp_rate.unwrap_or(DEFAULT_FP_RATE),
            capacity: choose_initial_capacity(size, counts),
            ttl_seconds: size.ttl_seconds,
            // A file cannot be queried before it is complete, so it needs no flag.
            is_initializing: has_initial_load && self.backend == Backend::Server,
        })
    }

    /// Returns the parameters with which `--replace` recreates missing shards, from the statistics
    /// of one surviving shard. Returns `None` for a window, which cannot be reloaded.
    pub fn plan_shard_recovery(
        &self,
        family: Family,
        survivor: &FilterStats,
        shard_count: usize,
    ) -> Option<FilterSpec> {
        (!survivor.has_window()).then(|| FilterSpec {
            kind: KindOptions {
                family,
                is_compact: survivor.is_compact(),
                window: self.options.kind.window,
                ignores_case: survivor.ignores_case,
            },
            fp_rate: survivor.fp_rate,
            capacity: survivor.capacity * shard_count as u64,
            ttl_seconds: self.options.size.ttl_seconds,
            is_initializing: true,
        })
    }

    /// Fails if the backend does not support the filter, or the options request a different one.
    pub fn check_existing_filter(&self, state: &FilterState) -> Result<(), LoadError> {
        if self.backend == Backend::File && (state.has_window() || state.is_load_in_progress()) {
            return Err(LoadError::RequiresServer(self.name.to_owned()));
        }
        // With `--replace`, `--error` sets a new rate instead of limiting the current one.
        let max_fp_rate = self.options.size.fp_rate.filter(|_| !self.options.replace);
        ensure_matching_parameters(self.name, state, self.options.kind, max_fp_rate)?;
        Ok(())
    }

    /// Returns what to count before loading into an existing filter.
    pub fn plan_counting(&self, state: &FilterState) -> Result<CountMode, LoadError> {
        if self.options.replace {
            Ok(CountMode::REPLACE)
        } else if state.is_initializing() {
            Ok(CountMode::Distinct)
        } else if self.options.kind.is_compact {
            Err(LoadError::CompactRequiresReplace(self.name.to_owned()))
        } else if state.family.is_multiset() && self.backend == Backend::Server {
            // A second run would count items twice, so a malformed file must fail before an insert.
            Ok(CountMode::Total)
        } else {
            Ok(CountMode::Skip)
        }
    }

    /// Returns the action on an existing filter. `counts` is `None` if the input was not counted.
    pub fn plan_load(
        &self,
        state: &FilterState,
        counts: Option<ItemCounts>,
    ) -> Result<LoadPlan, LoadError> {
        let LoadOptions {
            size,
            kind,
            replace,
            ..
        } = *self.options;
        let shards = &state.shards[..];
        if kind.is_compact && state.family != Family::Bloom {
            return Err(LoadError::CompactMultiset(
                self.name.to_owned(),
                state.family,
            ));
        }
        if !replace && !state.is_initializing() {
            return Ok(LoadPlan::Insert(plan_insert(state, self.input_kind)));
        }
        if !replace && !self.can_finish_initial_load(shards, counts) {
            // A stream cannot be read again, so rejecting it would lose its items.
            return match self.input_kind {
                InputKind::Stream => Ok(LoadPlan::InsertDuringInitialLoad(plan_insert(
                    state,
                    self.input_kind,
                ))),
                InputKind::Files | InputKind::Command => Err(LoadError::UnfinishedInitialLoad {
                    name: self.name.to_owned(),
                    inserted_count: None,
                }),
            };
        }

        self.run_preflight_checks(shards, counts)?;
        let rebuild = replace.then(|| RebuildPlan {
            shard_sizes: choose_rebuild_sizes(size, shards, counts),
        });
        if kind.is_compact || shards.iter().any(FilterStats::is_compact) {
            let new_fp_rate = size.fp_rate.filter(|_| replace);
            let fp_rate = new_fp_rate.unwrap_or(shards[0].fp_rate);
            // This rejects a rate that no compact filter supports, before anything changes.
            FilterConfig::new(layouts::COMPACT, 1, fp_rate).validate::<BloomTable>()?;
            return Ok(LoadPlan::BuildCompact { fp_rate, rebuild });
        }
        Ok(match rebuild {
            Some(rebuild) => LoadPlan::Replace(rebuild),
            None => LoadPlan::FinishInitialLoad {
                can_retry: !state.family.is_multiset()
                    || shards.iter().all(|stats| stats.is_initializing),
            },
        })
    }

    pub fn plan_rebuild_flags(&self) -> RebuildFlags {
        RebuildFlags {
            rejects_dirty: self.build_safety_checks(&[]).rejects_dirty(),
            is_tracked: self.input_kind == InputKind::Command,
        }
    }

    /// Fails if the input has too few items. For a stream or a command, `counts` is known only
    /// after the input was read. `shards` are the statistics from before the load, if any.
    pub fn check_item_counts(
        &self,
        shards: &[FilterStats],
        counts: ItemCounts,
    ) -> Result<(), LoadError> {
        self.reject_violations(self.build_safety_checks(shards).check_item_counts(counts))
    }

    fn run_preflight_checks(
        &self,
        shards: &[FilterStats],
        counts: Option<ItemCounts>,
    ) -> Result<(), LoadError> {
        if self.options.replace && shards.iter().any(FilterStats::has_window) {
            return Err(LoadError::ReplaceWindow(self.name.to_owned()));
        }
        self.reject_violations(
            self.build_safety_checks(shards)
                .run_preflight_checks(counts),
        )
    }

    fn build_safety_checks<'s>(&'s self, shards: &'s [FilterStats]) -> SafetyChecks<'s> {
        SafetyChecks {
            options: self.options,
            input_kind: self.input_kind,
            shards,
        }
    }

    fn reject_violations(&self, violations: Vec<SafetyViolation>) -> Result<(), LoadError> {
        if violations.is_empty() {
            Ok(())
        } else {
            Err(LoadError::Unsafe(self.name.to_owned(), violations))
        }
    }

    /// Returns true if a load without `--replace` may finish the initial load of `shards`.
    ///
    /// If another loader began it, this input may be incremental. The items that the other loader
    /// did not send would then be false negatives. Their number is unknown, because a compact load
    /// sends none before its last step.
    fn can_finish_initial_load(&self, shards: &[FilterStats], counts: Option<ItemCounts>) -> bool {
        if shards.iter().any(|stats| stats.is_diverged) {
            return false;
        }
        // A complete shard in an incomplete filter is also evidence of an earlier loader.
        let has_earlier_loader = shards
            .iter()
            .any(|stats| stats.is_rebuilding || !stats.is_initializing);
        // `--compact` is never incremental: it is an error on a complete filter.
        self.options.kind.is_compact
            || !has_earlier_loader
            || counts.is_some_and(|counts| is_sized_for(shards, counts.total))
    }
}

fn plan_insert(state: &FilterState, input_kind: InputKind) -> InsertPlan {
    // A later reload may lack the items of an incremental load, so they must make the filter dirty.
    let is_incremental =
        state.is_load_in_progress() || state.shards.iter().any(|stats| stats.item_count > 0);
    InsertPlan {
        // A clean filter would count as a static list, which a command's output is not.
        is_loader: !is_incremental && input_kind != InputKind::Command,
        can_retry: !state.family.is_multiset(),
    }
}
