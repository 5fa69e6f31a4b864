//! The stale state: a filter may have lost inserts in a [`LossEvent`], so a negative result may be
//! false.
//!
//! An event affects only *tracked* filters. The others are static lists: a loader has built them
//! from a fixed input, and no other client has ever written to them.
//!
//! The state ends with a rebuild that was started or taken over after the event, with
//! [`clear`](Engine::clear) or [`clear_stale`](Engine::clear_stale), and for a window once every
//! item from before the event has expired.

use super::filter::Engine;
use super::generation_set::{NEVER_EXPIRES, update_rebuild_record};
use super::layout::Family;
use super::loss_event::LossEvent;
use super::rebuild_state::RebuildState;

/// A filter's stored relation to loss events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// Loss events do not affect the filter.
    #[default]
    Untracked,
    /// The filter is tracked, and was not stale in this [epoch](Engine::epoch).
    Fresh(u16),
    /// The filter is marked stale.
    Stale,
}

impl<F: Family> Engine<F> {
    /// Returns true unless the filter is a static list, or is empty and awaits a loader.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        let Some(record) = self.rebuild_record() else {
            return true;
        };
        let awaits_loader =
            record.state == RebuildState::Uninitialized && self.current.item_count() == 0;
        record.is_tracked || self.stale_event().is_some() || !(record.is_clean || awaits_loader)
    }

    /// Returns true if clients other than loaders have written to the filter, or are expected to.
    pub fn has_other_writers(&self) -> bool {
        self.is_marked_tracked() || self.is_dirty()
    }

    /// Keeps the filter tracked even while it is clean. Like the clean flag, this does not
    /// invalidate a dump.
    pub fn mark_tracked(&mut self) {
        update_rebuild_record(&mut self.generation_set, |record| record.is_tracked = true);
    }

    pub(crate) fn is_marked_tracked(&self) -> bool {
        self.rebuild_record()
            .is_some_and(|record| record.is_tracked)
    }

    /// Returns the event with which the filter is marked stale. For a window, the mark has no
    /// effect from [`compute_stale_end_ms`](Self::compute_stale_end_ms) on.
    #[inline(always)]
    pub fn stale_event(&self) -> Option<LossEvent> {
        self.generation_set.as_ref()?.stale_event
    }

    /// Returns the time by which every item that `event` may have lost has expired.
    pub fn compute_stale_end_ms(&self, event: LossEvent) -> u64 {
        self.window_state().map_or(NEVER_EXPIRES, |window| {
            event.time_ms() + window.generation_lifetime_ms()
        })
    }

    /// Returns `event` as [`mark_stale`](Self::mark_stale) would store it. A window's time can be
    /// ahead of the clock that dated the event, and the event follows the window's last rotation.
    pub fn align_event(&self, event: LossEvent) -> LossEvent {
        let time_ms = event.time_ms().max(self.last_rotation_ms());
        LossEvent::new(event.cause(), time_ms)
    }

    /// Marks the filter stale, in place of any earlier event. A rebuild in progress does not end
    /// the state, unless it is taken over.
    pub fn mark_stale(&mut self, event: LossEvent) {
        let event = self.align_event(event);
        self.edit().set_stale_event(Some(event));
    }

    /// Ends the stale state, and returns true if the filter was marked.
    pub fn clear_stale(&mut self) -> bool {
        let was_stale = self.stale_event().is_some();
        if was_stale {
            self.edit().set_stale_event(None);
        }
        was_stale
    }

    /// Marks this filter with the event of `source`, whose items it receives, unless its own event
    /// is at least as recent. Returns true if the filter changed.
    pub(crate) fn inherit_staleness(&mut self, source: &Self) -> bool {
        let newer_event = source
            .stale_event()
            .filter(|event| Some(*event) > self.stale_event());
        newer_event.map(|event| self.mark_stale(event)).is_some()
    }

    /// Returns true if finishing the rebuild in progress ends the stale state.
    pub(crate) fn is_rebuild_after_event(&self) -> bool {
        self.rebuild_record()
            .is_some_and(|record| record.is_rebuild_after_event)
    }

    /// Returns the value of [`set_epoch`](Self::set_epoch), or 0 for a new filter.
    #[inline(always)]
    pub fn epoch(&self) -> u16 {
        self.epoch
    }

    /// Records how many loss events the host has applied to this filter, so that it can apply later
    /// ones lazily. The value is not serialized.
    #[inline(always)]
    pub fn set_epoch(&mut self, epoch: u16) {
        self.epoch = epoch;
    }

    #[inline]
    pub(super) fn freshness(&self) -> Freshness {
        if self.stale_event().is_some() {
            Freshness::Stale
        } else if self.is_tracked() {
            Freshness::Fresh(self.epoch)
        } else {
            Freshness::Untracked
        }
    }
}
