//! Rebuilds: a loader fills a new generation while the old ones still serve queries, and the old
//! ones are then dropped. An initial load is a rebuild with no old generation.
//!
//! A copy of a filter stays equal to the original by replaying every write. Once it has missed one,
//! it is replaced by a diverged placeholder, which accepts inserts and rejects queries. Its initial
//! load cannot be taken over: only a new rebuild that states every parameter replaces it.

use std::num::NonZeroU64;

use super::config::{
    CuckooParams, FilterConfig, Growth, LayoutId, MAX_CAPACITY, MAX_EXPANSION, MIN_FP_RATE,
};
use super::filter::Engine;
use super::generation::Generation;
use super::generation_set::update_rebuild_record;
use super::layout::Family;
use super::rebuild_state::{RebuildId, RebuildRecord, RebuildState};
use super::window_state::MAX_GENERATIONS;
use crate::error::{Result, Rule, ensure_valid_argument};
use crate::storage::budget::{Budget, unlimited};

/// The parameters of the diverged placeholder are constants, so that every copy has the same bytes.
const PLACEHOLDER_CAPACITY: u64 = 100;
const PLACEHOLDER_FP_RATE: f64 = 0.01;

/// The parameters that fully determine a rebuild's new generation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RebuildParams {
    /// The id that finishing the rebuild requires.
    pub id: RebuildId,
    /// The hash seed of the new generation.
    pub seed: u64,
    /// The size of the new generation.
    pub size: GenerationSize,
    /// The remaining parameters. `None` copies them from the current generation.
    pub inherited: Option<InheritedParams>,
}

/// The parameters that a rebuild carries over from the current generation. A diverged copy has lost
/// them, so it can start only a rebuild that states them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InheritedParams {
    /// The behavior of the new generation at its capacity.
    pub growth: Growth,
    /// The parameters of a cuckoo filter.
    pub cuckoo_params: Option<CuckooParams>,
    /// See [`Engine::ignores_case`]. Only a diverged filter's value can change.
    pub ignores_case: bool,
}

/// The parameters from which a generation is sized.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GenerationSize {
    /// The target false-positive rate.
    pub fp_rate: f64,
    /// The capacity of the first layer.
    pub capacity: u64,
    /// If the rebuild will be finished from a prebuilt ribbon filter, the layout of that filter.
    pub layout: Option<LayoutId>,
}

impl<F: Family> Engine<F> {
    /// Creates the placeholder for a diverged filter. It occupies less than a kilobyte.
    pub fn new_diverged() -> Result<Self> {
        let config =
            FilterConfig::new(F::DEFAULT_LAYOUT, PLACEHOLDER_CAPACITY, PLACEHOLDER_FP_RATE);
        let mut placeholder = Self::new(&config.validate()?, &unlimited)?;
        placeholder
            .edit()
            .update_rebuild_record(|record| record.state = RebuildState::Diverged);
        Ok(placeholder)
    }

    /// Returns true if this is the placeholder of [`new_diverged`](Self::new_diverged), and no
    /// rebuild has started since.
    pub fn is_diverged(&self) -> bool {
        self.rebuild_state() == RebuildState::Diverged
    }

    /// Returns the id of the rebuild in progress.
    #[inline]
    pub fn rebuild_id(&self) -> Option<RebuildId> {
        Some(self.rebuild_state().active_rebuild()?.id)
    }

    /// Records that the session `session_id` owns the rebuild in progress, until that is finished or
    /// taken over.
    pub fn set_loader_session(&mut self, session_id: NonZeroU64) {
        update_rebuild_record(&mut self.generation_set, |record| {
            record.loader_session = Some(session_id)
        });
    }

    /// Returns the id of the last [`set_loader_session`](Self::set_loader_session).
    pub fn loader_session(&self) -> Option<NonZeroU64> {
        self.rebuild_record()?.loader_session
    }

    /// Returns true if the initial load has not finished, so that a negative result may be false.
    #[inline(always)]
    pub fn is_initializing(&self) -> bool {
        self.rebuild_state().is_initializing()
    }

    /// Returns true if the current generation still awaits items from a loader.
    #[inline]
    pub fn is_load_in_progress(&self) -> bool {
        self.is_initializing() || self.rebuild_id().is_some()
    }

    /// Returns `self` if queries cannot return false negatives, and otherwise [`Rule::Filling`].
    #[inline(always)]
    pub fn ensure_queryable(&self) -> Result<&Self> {
        Rule::Filling.check(!self.is_initializing())?;
        Ok(self)
    }

    /// Fails unless the current generation has all items, and the filter has no window.
    pub(crate) fn ensure_single_generation(&self) -> Result<()> {
        Rule::HasWindow.check(self.window_seconds().is_none())?;
        self.ensure_queryable()?;
        Rule::Rebuilding.check(self.rebuild_id().is_none())?;
        Rule::Joined.check(!self.has_delta_generation())
    }

    /// Returns true if the last rebuild was finished from another filter, and the items inserted
    /// during that rebuild remain in an old generation.
    pub(crate) fn has_delta_generation(&self) -> bool {
        self.rebuild_record().is_some()
            && self.rebuild_id().is_none()
            && !self.old_generations().is_empty()
    }

    /// Returns a rebuild with the current false-positive rate and total capacity. `seed` is used
    /// only if the current layout is unseeded.
    pub fn default_rebuild(&self, id: RebuildId, seed: u64) -> RebuildParams {
        let current = &self.current;
        RebuildParams {
            id,
            seed: if current.layout().is_seeded {
                current.seed
            } else {
                seed
            },
            size: GenerationSize {
                fp_rate: current.fp_rate().max(MIN_FP_RATE),
                capacity: current.total_capacity().min(MAX_CAPACITY),
                layout: current
                    .layout()
                    .has_ribbon_layer
                    .then_some(current.layout_id),
            },
            // An initial load also inherits its layout, which `InheritedParams` cannot state.
            inherited: (!self.is_initializing() || self.is_diverged()).then(|| InheritedParams {
                growth: match current.growth() {
                    // A compatibility layout can have a larger factor.
                    Growth::Expansion(factor) => Growth::Expansion(factor.min(MAX_EXPANSION)),
                    Growth::Fixed => Growth::Fixed,
                },
                cuckoo_params: current.config().cuckoo_params,
                ignores_case: self.ignores_case(),
            }),
        }
    }

    /// Starts `rebuild`: inserts go to a new generation, while lookups read all generations.
    ///
    /// Fails if a rebuild is in progress, which must be [taken over](Self::take_over) instead. The
    /// exception is a rebuild whose generation is full and non-scaling, and so could never finish:
    /// that generation becomes an old one.
    pub fn start_rebuild(&mut self, rebuild: RebuildParams, budget: Budget) -> Result<()> {
        if self.is_diverged() {
            return self.replace_diverged(rebuild, budget);
        }
        Rule::WindowRebuild.check(self.window_seconds().is_none())?;
        Rule::Rebuilding.check(!self.is_load_in_progress() || self.is_full())?;
        Rule::TooManyRebuilds.check(self.old_generations().len() + 1 < MAX_GENERATIONS)?;
        let mut generation =
            self.plan_rebuild_generation(rebuild.size, rebuild.seed, rebuild.inherited)?;
        self.allocate_generation(&mut generation, 0, budget)?;

        let mut editor = self.edit();
        editor.start_rebuild(rebuild.id);
        editor.push_generation(generation);
        Ok(())
    }

    /// Starts `rebuild` as an initial load, in place of the placeholder for a diverged filter.
    fn replace_diverged(&mut self, rebuild: RebuildParams, budget: Budget) -> Result<()> {
        Rule::Filling.check(rebuild.inherited.is_some())?;
        let mut generation =
            self.plan_rebuild_generation(rebuild.size, rebuild.seed, rebuild.inherited)?;
        self.allocate_generation(&mut generation, self.current.memory_bytes(), budget)?;
        let mut editor = self.edit();
        editor.replace_current(generation);
        editor.start_rebuild(rebuild.id);
        Ok(())
    }

    /// Returns true if a loader that requests `size` must call [`take_over`](Self::take_over)
    /// rather than [`start_rebuild`](Self::start_rebuild).
    pub fn should_take_over(&self, size: Option<GenerationSize>) -> bool {
        let requests_more_capacity =
            size.is_some_and(|size| size.capacity > self.current.total_capacity());
        self.is_load_in_progress()
            && !self.is_diverged()
            && !(self.is_full() && requests_more_capacity)
    }

    /// Continues the initial load or rebuild in progress under a new `id`, so that the previous
    /// loader cannot finish it.
    ///
    /// The current generation is kept, since no other has the items inserted since the start. A
    /// different `size` is therefore accepted only while it is empty.
    pub fn take_over(
        &mut self,
        id: RebuildId,
        size: Option<GenerationSize>,
        budget: Budget,
    ) -> Result<()> {
        Rule::UnknownRebuild.check(self.is_load_in_progress() && !self.is_diverged())?;
        if let Some(size) = size.filter(|size| !self.has_size(*size)) {
            Rule::RebuildSize.check(self.current.item_count() == 0)?;
            let mut generation = self.plan_rebuild_generation(size, self.current.seed, None)?;
            self.allocate_generation(&mut generation, self.current.memory_bytes(), budget)?;
            self.edit().replace_current(generation);
        }
        self.edit().start_rebuild(id);
        Ok(())
    }

    /// Returns true if the current generation is non-scaling and at its capacity.
    fn is_full(&self) -> bool {
        !self.current.flags.grows() && self.current.item_count() >= self.current.total_capacity()
    }

    fn has_size(&self, size: GenerationSize) -> bool {
        let current = &self.current;
        let capacities = [current.capacity(), current.total_capacity()];
        size.fp_rate == current.fp_rate()
            && capacities.contains(&size.capacity)
            && size.layout.is_none_or(|layout| layout == current.layout_id)
    }

    /// Returns the unallocated generation for a rebuild. Unless `size` has a layout, a rebuild
    /// converts the filter to the family's default layout, and an initial load keeps the current
    /// one.
    fn plan_rebuild_generation(
        &self,
        size: GenerationSize,
        seed: u64,
        inherited: Option<InheritedParams>,
    ) -> Result<Generation<F>> {
        let layout = if self.is_initializing() {
            self.layout()
        } else {
            F::DEFAULT_LAYOUT
        };
        let mut config = FilterConfig {
            layout: size.layout.unwrap_or(layout),
            seed,
            capacity: size.capacity,
            fp_rate: size.fp_rate,
            ..self.current.config()
        };
        if let Some(InheritedParams {
            growth,
            cuckoo_params,
            ignores_case,
        }) = inherited
        {
            ensure_valid_argument!(
                ignores_case == self.ignores_case() || self.is_diverged(),
                "a rebuild cannot change whether the filter ignores case"
            )?;
            config.ignores_case = ignores_case;
            config.growth = growth;
            config.cuckoo_params = cuckoo_params;
        }
        Generation::new_unallocated(&*config.validate::<F>()?)
    }

    /// Finishes the rebuild `id`, dropping every item that was not inserted since its start.
    /// Returns false if `id` was already finished.
    pub fn finish_rebuild(&mut self, id: RebuildId) -> Result<bool> {
        let record = self.rebuild_record().ok_or(Rule::UnknownRebuild)?;
        if self.rebuild_id() != Some(id) {
            Rule::UnknownRebuild.check(record.last_finished_id == Some(id))?;
            return Ok(false);
        }
        if self.is_rebuild_after_event() {
            self.clear_stale();
        }
        let mut editor = self.edit();
        editor.update_rebuild_record(RebuildRecord::finish_rebuild);
        editor.drop_old_generations();
        Ok(true)
    }
}
