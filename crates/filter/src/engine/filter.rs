//! The [`Engine`] type: its lifecycle, its memory, and access to its generations and state.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

use super::config::{FilterConfig, LayoutId, MAX_CAPACITY, ValkeyParams, validate_capacity};
use super::generation::Generation;
use super::generation_set::{
    EXPIRY_UNSET, GenerationEditor, GenerationSet, Mode, NEVER_EXPIRES, OldGeneration,
};
use super::layer::Layer;
use super::layout::{Family, ValidatedConfig};
use super::rebuild_state::{RebuildRecord, RebuildState};
use super::window_state::WindowState;
use crate::error::Result;
use crate::storage::budget::{Budget, allocation_size, try_reserve};
use crate::storage::segment::Defragmenter;

/// A filter of the family `F`. It has no false negatives, and keeps its target false-positive rate
/// as it grows.
///
/// An insert goes to the current generation, and a lookup reads every live generation.
#[derive(Debug)]
pub struct Engine<F> {
    pub(crate) current: Generation<F>,
    /// Present if the filter has a window, is stale, or has ever been loaded or rebuilt.
    pub(super) generation_set: Option<Box<GenerationSet<F>>>,
    /// The [`DumpId`] of the dumps in progress, or 0 after [`edit`](Self::edit). It is not
    /// serialized, and is atomic so that a dump can start while another thread saves the filter.
    dump_nonce: AtomicU32,
    dump_key_hash: AtomicU16,
    /// See [`set_epoch`](Self::set_epoch).
    pub(super) epoch: u16,
}

/// Identifies the incremental dumps of one filter, until a mutation invalidates them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DumpId {
    /// A random value, chosen when a dump starts.
    pub nonce: NonZeroU32,
    /// A hash of the filter's location, such as the name of its key.
    pub key_hash: u16,
}

/// A generation that has not expired.
pub(crate) struct LiveGeneration<'a, F> {
    pub generation: &'a Generation<F>,
    /// See [`OldGeneration::reinserted_count`].
    pub reinserted_count: u64,
    /// See [`GenerationSet::reserved_item_count`].
    pub reserved_count: u64,
}

impl<F: Family> Engine<F> {
    /// Creates an empty filter, if `budget` allows its steady-state size.
    #[inline]
    pub fn new(config: &ValidatedConfig<F>, budget: Budget) -> Result<Self> {
        let mut engine = Self::new_unallocated(config)?;
        try_reserve(budget, 0, engine.steady_state_bytes())?;
        engine.current.allocate()?;
        Ok(engine)
    }

    /// Creates a filter whose tables are sized but not allocated. It must not be probed.
    #[inline]
    pub(crate) fn new_unallocated(config: &ValidatedConfig<F>) -> Result<Self> {
        let (generation, mode) = match config.window_seconds {
            Some(length_seconds) => {
                let (window, generation) =
                    WindowState::with_first_generation(config, length_seconds)?;
                (generation, Some(Mode::Window(window)))
            }
            None => {
                let record = config.is_initializing.then(|| RebuildRecord {
                    state: RebuildState::Uninitialized,
                    ..RebuildRecord::default()
                });
                (
                    Generation::new_unallocated(config)?,
                    record.map(Mode::Rebuild),
                )
            }
        };
        let generation_set = mode.map(|mode| GenerationSet::new(Some(mode)));
        Ok(Self::from_parts(generation, generation_set))
    }

    #[inline]
    pub(crate) fn from_parts(
        current: Generation<F>,
        generation_set: Option<Box<GenerationSet<F>>>,
    ) -> Self {
        Self {
            current,
            generation_set,
            dump_nonce: AtomicU32::new(0),
            dump_key_hash: AtomicU16::new(0),
            epoch: 0,
        }
    }

    /// Moves the contents into a new filter. `self` is left with no layers, and must be dropped.
    pub(crate) fn take_contents(&mut self) -> Self {
        let current = Generation {
            layers: std::mem::take(&mut self.current.layers),
            ..self.current
        };
        Self::from_parts(current, self.generation_set.take())
    }

    /// Returns a deep copy, if `budget` allows it.
    pub fn try_clone(&self, budget: Budget) -> Result<Self> {
        try_reserve(budget, 0, self.steady_state_bytes())?;
        let generation_set = self
            .generation_set
            .as_deref()
            .map(GenerationSet::try_clone)
            .transpose()?;
        Ok(Self::from_parts(self.current.try_clone()?, generation_set))
    }

    /// Invalidates the dumps in progress, and returns mutable access to the generations.
    ///
    /// An incremental dump sends the header first and the tables later. It stays correct while a
    /// standard Bloom filter gains bits, and while only dirty flags or unserialized fields change.
    /// Every other mutation must go through this method, once it can no longer be rejected.
    #[inline(always)]
    pub(crate) fn edit(&mut self) -> GenerationEditor<'_, F> {
        *self.dump_nonce.get_mut() = 0;
        GenerationEditor {
            current: &mut self.current,
            generation_set: &mut self.generation_set,
        }
    }

    /// Returns the id of the dumps in progress, or `None` if there are none or they are invalidated.
    pub(crate) fn dump_id(&self) -> Option<DumpId> {
        Some(DumpId {
            nonce: NonZeroU32::new(self.dump_nonce.load(Relaxed))?,
            key_hash: self.dump_key_hash.load(Relaxed),
        })
    }

    pub(crate) fn set_dump_id(&self, id: DumpId) {
        self.dump_nonce.store(id.nonce.get(), Relaxed);
        self.dump_key_hash.store(id.key_hash, Relaxed);
    }

    /// Removes all items, frees the layers that growth added, and ends the stale state. Returns true
    /// if the filter changed.
    pub fn clear(&mut self, budget: Budget) -> Result<bool> {
        let mut new_generation = match self.window_state() {
            Some(window) => self.plan_generation(window.base_capacity())?,
            None => self.current.empty_like()?,
        };
        let is_empty = self.current.item_count() == 0 && self.current.layout().has_exact_item_count;
        let has_one_layer =
            self.old_generations().is_empty() && self.current.opened_layer_count == 1;
        if is_empty && has_one_layer && self.current.capacity() == new_generation.capacity() {
            return Ok(self.clear_stale());
        }
        self.allocate_generation(&mut new_generation, self.generation_bytes(), budget)?;
        let mut editor = self.edit();
        editor.replace_current(new_generation);
        editor.drop_old_generations();
        editor.set_stale_event(None);
        Ok(true)
    }

    /// Returns an unallocated generation with `capacity` and the current one's other parameters.
    pub(super) fn plan_generation(&self, capacity: u64) -> Result<Generation<F>> {
        Generation::new_unallocated(&FilterConfig {
            capacity: validate_capacity(capacity)?,
            ..self.current.config()
        })
    }

    /// Allocates `generation`, if `budget` allows its size minus the `freed_bytes` that it replaces.
    pub(super) fn allocate_generation(
        &self,
        generation: &mut Generation<F>,
        freed_bytes: u64,
        budget: Budget,
    ) -> Result<()> {
        let extra_bytes = generation.memory_bytes().saturating_sub(freed_bytes);
        if extra_bytes > 0 {
            try_reserve(budget, self.memory_bytes(), extra_bytes)?;
        }
        generation.allocate()
    }

    /// Returns the layout of the current generation.
    pub fn layout(&self) -> LayoutId {
        self.current.layout_id
    }

    /// Returns the parameters of a filter in valkey-bloom's layout.
    pub fn valkey_params(&self) -> Option<ValkeyParams> {
        self.current.newest().table.valkey_params()
    }

    /// Returns true if items that differ only in the case of ASCII letters are equal. All
    /// generations agree on that.
    pub fn ignores_case(&self) -> bool {
        self.current.flags.ignores_case()
    }

    /// Returns the length of the window in seconds, if the filter has one.
    #[inline]
    pub fn window_seconds(&self) -> Option<u64> {
        self.window_state().map(|window| window.length_seconds)
    }

    #[inline(always)]
    pub(crate) fn has_generation_set(&self) -> bool {
        self.generation_set.is_some()
    }

    #[inline(always)]
    pub(crate) fn mode(&self) -> Option<&Mode> {
        self.generation_set.as_ref()?.mode.as_ref()
    }

    #[inline]
    pub(crate) fn window_state(&self) -> Option<&WindowState> {
        match self.mode()? {
            Mode::Window(window) => Some(window),
            Mode::Rebuild(_) => None,
        }
    }

    #[inline(always)]
    pub(super) fn rebuild_record(&self) -> Option<&RebuildRecord> {
        match self.mode()? {
            Mode::Rebuild(record) => Some(record),
            Mode::Window(_) => None,
        }
    }

    /// Returns the rebuild state, which is `Idle` for a filter with no rebuild record.
    #[inline(always)]
    pub(super) fn rebuild_state(&self) -> RebuildState {
        self.rebuild_record()
            .map_or(RebuildState::Idle, |record| record.state)
    }

    /// Returns the filter's memory usage, including the allocator's rounding.
    #[inline]
    pub fn memory_bytes(&self) -> u64 {
        let set_bytes = self
            .generation_set
            .as_deref()
            .map_or(0, GenerationSet::memory_bytes);
        allocation_size(size_of::<Self>()) + self.current.layers.heap_bytes() + set_bytes
    }

    /// Returns the memory usage, or a window's steady-state usage if that is higher.
    #[inline]
    pub(crate) fn steady_state_bytes(&self) -> u64 {
        self.memory_bytes().max(
            self.window_state()
                .map_or(0, WindowState::steady_state_bytes),
        )
    }

    /// Returns the memory of the layers of all generations.
    pub(super) fn generation_bytes(&self) -> u64 {
        self.generations().map(Generation::memory_bytes).sum()
    }

    /// Offers the filter's small allocations to `defragmenter`. The cost is proportional to the
    /// number of layers, not to their size.
    pub fn relocate(&mut self, defragmenter: &mut impl Defragmenter) {
        if let Some(set) = &mut self.generation_set {
            defragmenter.relocate_box(set);
        }
        for generation in self.generations_mut() {
            generation.layers.relocate(defragmenter);
        }
    }

    /// Gives each table its full size, which changes no result.
    pub fn expand_tables(&mut self, budget: Budget) -> Result<()> {
        let current_bytes = self.memory_bytes();
        for layer in self.layers_mut() {
            layer.table.expand(MAX_CAPACITY, budget, current_bytes)?;
        }
        Ok(())
    }

    /// Converts each table to its smallest form, which changes no result.
    pub(crate) fn shrink_tables(&mut self) {
        for layer in self.layers_mut() {
            layer.table.shrink(layer.item_count);
        }
    }

    /// Returns the generations before the current one, oldest first.
    #[inline(always)]
    pub(crate) fn old_generations(&self) -> &[OldGeneration<F>] {
        self.generation_set
            .as_ref()
            .map_or(&[], |set| &set.old_generations)
    }

    /// Returns the expiry time of the current generation.
    #[inline(always)]
    pub(crate) fn expires_at_ms(&self) -> u64 {
        self.generation_set
            .as_ref()
            .map_or(NEVER_EXPIRES, |set| set.current_expires_at_ms)
    }

    /// Returns [`GenerationSet::reserved_item_count`].
    #[inline(always)]
    pub(crate) fn reserved_item_count(&self) -> u64 {
        self.generation_set
            .as_ref()
            .map_or(0, |set| set.reserved_item_count)
    }

    /// Returns true if the current generation has expired at `now_ms`.
    #[inline(always)]
    pub(super) fn is_expired(&self, now_ms: u64) -> bool {
        now_ms >= self.expires_at_ms() && self.expires_at_ms() != EXPIRY_UNSET
    }

    /// Iterates over the generations that have not expired at `now_ms`, newest first.
    #[inline(always)]
    pub(super) fn live_generations(
        &self,
        now_ms: u64,
    ) -> impl Iterator<Item = LiveGeneration<'_, F>> {
        let current = (!self.is_expired(now_ms)).then_some(LiveGeneration {
            generation: &self.current,
            reinserted_count: 0,
            reserved_count: self.reserved_item_count(),
        });
        let old_generations = self
            .old_generations()
            .iter()
            .rev()
            .filter(move |old| now_ms < old.expires_at_ms)
            .map(|old| LiveGeneration {
                generation: &old.generation,
                reinserted_count: old.reinserted_count,
                reserved_count: 0,
            });
        current.into_iter().chain(old_generations)
    }

    /// Iterates over all generations, oldest first.
    pub(crate) fn generations(&self) -> impl Iterator<Item = &Generation<F>> {
        self.old_generations()
            .iter()
            .map(|old| &old.generation)
            .chain([&self.current])
    }

    fn generations_mut(&mut self) -> impl Iterator<Item = &mut Generation<F>> {
        self.generation_set
            .iter_mut()
            .flat_map(|set| &mut set.old_generations)
            .map(|old| &mut old.generation)
            .chain([&mut self.current])
    }

    /// Iterates over the layers of all generations, oldest first, which is their order in a dump.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer<F>> {
        self.generations()
            .flat_map(|generation| generation.layers.iter())
    }

    /// Like [`layers`](Self::layers). The caller must not invalidate a dump; see [`edit`](Self::edit).
    pub(crate) fn layers_mut(&mut self) -> impl Iterator<Item = &mut Layer<F>> {
        self.generations_mut()
            .flat_map(|generation| generation.layers.iter_mut())
    }

    /// Invalidates the dumps in progress, and returns the layer at `index` of
    /// [`layers`](Self::layers).
    pub(crate) fn edit_layer(&mut self, index: usize) -> Option<&mut Layer<F>> {
        self.edit();
        self.layers_mut().nth(index)
    }
}
