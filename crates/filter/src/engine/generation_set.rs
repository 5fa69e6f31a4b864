//! A filter's old generations, the window or rebuild for which it keeps them, and its stale mark.

use super::generation::Generation;
use super::layout::Family;
use super::loss_event::LossEvent;
use super::rebuild_state::{RebuildId, RebuildRecord};
use super::window_state::WindowState;
use crate::error::Result;
use crate::storage::budget::allocation_size;

/// The expiry time of a generation that does not expire.
pub const NEVER_EXPIRES: u64 = u64::MAX;
/// The expiry time of a window's first generation, until the first rotation assigns one.
pub const EXPIRY_UNSET: u64 = 0;

/// The state of a filter other than its current generation. It is allocated separately, so that a
/// filter without a window or a rebuild does not pay for it.
#[derive(Debug)]
pub struct GenerationSet<F> {
    /// Ordered from oldest to newest.
    pub old_generations: Vec<OldGeneration<F>>,
    /// The expiry time of the current generation, in Unix milliseconds.
    pub current_expires_at_ms: u64,
    /// The part of the current generation's item count that is reserved for a loader's bits that have
    /// not arrived. It occupies capacity, but is not reported.
    pub reserved_item_count: u64,
    /// `None` if the set exists only for `stale_event`.
    pub mode: Option<Mode>,
    /// The last event in which the filter may have lost inserts.
    pub stale_event: Option<LossEvent>,
}

/// A generation that serves queries, but no longer receives inserts.
#[derive(Debug)]
pub struct OldGeneration<F> {
    pub generation: Generation<F>,
    pub expires_at_ms: u64,
    /// The number of its items that were inserted again, and are counted by a newer generation.
    pub reinserted_count: u64,
}

/// The reason why a filter can have several generations.
#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Window(WindowState),
    Rebuild(RebuildRecord),
}

impl<F: Family> GenerationSet<F> {
    /// Creates a set with no old generations.
    pub fn new(mode: Option<Mode>) -> Box<Self> {
        let current_expires_at_ms = match mode {
            Some(Mode::Window(_)) => EXPIRY_UNSET,
            Some(Mode::Rebuild(_)) | None => NEVER_EXPIRES,
        };
        Box::new(Self {
            old_generations: Vec::new(),
            current_expires_at_ms,
            reserved_item_count: 0,
            mode,
            stale_event: None,
        })
    }

    pub fn try_clone(&self) -> Result<Box<Self>> {
        let clone_generation = |old: &OldGeneration<F>| {
            Ok(OldGeneration {
                generation: old.generation.try_clone()?,
                ..*old
            })
        };
        let clones = self.old_generations.iter().map(clone_generation);
        Ok(Box::new(Self {
            old_generations: clones.collect::<Result<_>>()?,
            ..*self
        }))
    }

    pub fn memory_bytes(&self) -> u64 {
        let generation_bytes = self
            .old_generations
            .iter()
            .map(|old| size_of::<OldGeneration<F>>() as u64 + old.generation.layers.heap_bytes());
        allocation_size(size_of::<Self>()) + generation_bytes.sum::<u64>()
    }

    /// Replaces `current` with `new_generation`, and keeps it as the newest old generation.
    pub fn push_generation(&mut self, current: &mut Generation<F>, new_generation: Generation<F>) {
        // An old generation receives no inserts, so it needs no reservation.
        let item_count = &mut current.layers[0].item_count;
        *item_count = item_count.saturating_sub(std::mem::take(&mut self.reserved_item_count));
        self.old_generations.push(OldGeneration {
            generation: std::mem::replace(current, new_generation),
            expires_at_ms: self.current_expires_at_ms,
            reinserted_count: 0,
        });
    }

    /// Frees the old generations that satisfy `predicate`, oldest first.
    pub fn drop_generations_if(&mut self, mut predicate: impl FnMut(&OldGeneration<F>) -> bool) {
        for old in self.old_generations.extract_if(.., |old| predicate(old)) {
            old.generation.free_async();
        }
        self.old_generations.shrink_to_fit();
    }
}

/// Mutable access to the generations of a filter whose dumps have been invalidated. Only
/// [`Engine::edit`](super::filter::Engine::edit) creates one.
pub(crate) struct GenerationEditor<'a, F> {
    pub current: &'a mut Generation<F>,
    pub(super) generation_set: &'a mut Option<Box<GenerationSet<F>>>,
}

impl<F: Family> GenerationEditor<'_, F> {
    /// Makes `new_generation` current, and keeps its predecessor as an old generation.
    ///
    /// # Panics
    /// If the filter has neither a window nor a rebuild record.
    pub fn push_generation(&mut self, new_generation: Generation<F>) {
        self.generation_set
            .as_mut()
            .expect("a filter with several generations has a window or a rebuild record")
            .push_generation(self.current, new_generation);
    }

    /// Replaces the current generation, and frees it asynchronously.
    pub fn replace_current(&mut self, new_generation: Generation<F>) {
        std::mem::replace(self.current, new_generation).free_async();
        self.set_reserved_item_count(0);
    }

    /// Sets [`GenerationSet::reserved_item_count`], which only a filter with a rebuild record has.
    pub fn set_reserved_item_count(&mut self, item_count: u64) {
        if let Some(set) = self.generation_set {
            set.reserved_item_count = item_count;
        }
    }

    /// Frees all old generations.
    pub fn drop_old_generations(&mut self) {
        if let Some(set) = self.generation_set {
            set.drop_generations_if(|_| true);
        }
    }

    /// Frees the old generations that have expired at `now_ms`, and then the oldest ones beyond
    /// `max_old_count`.
    pub fn drop_expired_generations(&mut self, now_ms: u64, max_old_count: usize) {
        if let Some(set) = self.generation_set {
            set.drop_generations_if(|old| old.expires_at_ms <= now_ms);
            let excess_count = set.old_generations.len().saturating_sub(max_old_count);
            for old in set.old_generations.drain(..excess_count) {
                old.generation.free_async();
            }
        }
    }

    /// Sets the expiry time of a window's current generation.
    pub fn set_current_expiry(&mut self, expires_at_ms: u64) {
        if let Some(set) = self.generation_set {
            set.current_expires_at_ms = expires_at_ms;
        }
    }

    /// Sets or clears the stale mark. A rebuild in progress precedes the new event.
    pub fn set_stale_event(&mut self, event: Option<LossEvent>) {
        if event.is_some() {
            self.generation_set
                .get_or_insert_with(|| GenerationSet::new(None));
        }
        let Some(set) = self.generation_set else {
            return;
        };
        set.stale_event = event;
        match &mut set.mode {
            Some(Mode::Rebuild(record)) => record.is_rebuild_after_event = false,
            None if event.is_none() => *self.generation_set = None,
            _ => {}
        }
    }

    /// Starts the rebuild `id`, or assigns `id` to the rebuild in progress.
    pub fn start_rebuild(&mut self, id: RebuildId) {
        let is_stale = (self.generation_set.as_ref()).is_some_and(|set| set.stale_event.is_some());
        self.update_rebuild_record(|record| {
            record.start_rebuild(id);
            record.is_rebuild_after_event = is_stale;
        });
    }

    /// Applies `update` to the rebuild record; see [`update_rebuild_record`].
    pub fn update_rebuild_record(&mut self, update: impl FnOnce(&mut RebuildRecord)) {
        update_rebuild_record(self.generation_set, update);
    }
}

/// Applies `update` to the rebuild record in `generation_set`, which is created if it is `None`.
/// Does nothing for a window, which has no record.
pub(super) fn update_rebuild_record<F: Family>(
    generation_set: &mut Option<Box<GenerationSet<F>>>,
    update: impl FnOnce(&mut RebuildRecord),
) {
    let set = generation_set.get_or_insert_with(|| GenerationSet::new(None));
    if let Mode::Rebuild(record) = set
        .mode
        .get_or_insert(Mode::Rebuild(RebuildRecord::default()))
    {
        update(record);
    }
}
