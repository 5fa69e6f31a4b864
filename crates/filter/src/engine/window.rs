//! Sliding-window expiry.
//!
//! A window opens a generation every quarter of its length, and drops the generations that have
//! expired. Only the methods in this module write times into a filter, so a copy that replays each
//! [`Rotation`] stays equal without reading a clock.

use std::num::NonZeroU64;

use super::config::MAX_CAPACITY;
use super::filter::Engine;
use super::generation_set::{EXPIRY_UNSET, Mode};
use super::layout::Family;
use super::window_state::{MAX_GENERATIONS, WindowState};
use crate::error::{Error, Result};
use crate::storage::budget::Budget;

/// The capacity of an enlarged generation beyond the item count of its predecessors, in percent.
/// The base capacity has the same headroom.
const HEADROOM_PERCENT: u64 = 8;
/// Rotations never leave more old generations than this, but decoded expiry times can.
const MAX_OLD_GENERATIONS: usize = MAX_GENERATIONS - 1;

/// The current time according to two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The Unix time in milliseconds, which can step forward or backward.
    pub wall_ms: u64,
    /// The milliseconds since an arbitrary instant, by a monotonic clock.
    pub monotonic_ms: u64,
}

/// The memory that a window will release if it receives no more inserts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// The earliest time at which some of the memory can be freed, in Unix milliseconds.
    pub expires_at_ms: u64,
    /// The total memory that will be freed.
    pub memory_bytes: u64,
}

/// The parameters that fully determine one rotation of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotation {
    /// The time of the rotation, in Unix milliseconds.
    pub now_ms: u64,
    /// The capacity of the new generation, or `None` for the base capacity.
    pub capacity: Option<u64>,
}

impl<F: Family> Engine<F> {
    /// Returns the window's time: the wall clock's, unless that has stepped back since the last
    /// [`advance_clock`](Self::advance_clock).
    #[inline]
    pub fn current_time_ms(&self, clock: Clock) -> u64 {
        let clock_offset_ms = self
            .window_state()
            .map_or(0, |window| window.clock_offset_ms);
        clock
            .wall_ms
            .max(clock.monotonic_ms.saturating_add(clock_offset_ms))
    }

    /// Returns the window's time, and anchors it to the monotonic clock so that it keeps advancing
    /// if the wall clock steps back.
    ///
    /// A window that has seen a future date thus keeps expiring items at the correct rate. Expiry
    /// times never decrease, since a copy with a correct clock would then expire items early.
    pub fn advance_clock(&mut self, clock: Clock) -> u64 {
        if self.window_state().is_none() {
            return clock.wall_ms;
        }
        let now_ms = self.current_time_ms(clock).max(self.last_rotation_ms());
        self.set_clock_offset(now_ms - clock.monotonic_ms);
        now_ms
    }

    /// Returns the time at which a window opened its current generation, or 0 if there is none.
    pub(super) fn last_rotation_ms(&self) -> u64 {
        self.window_state().map_or(0, |window| {
            self.expires_at_ms()
                .saturating_sub(window.generation_lifetime_ms())
        })
    }

    /// Undoes [`advance_clock`](Self::advance_clock), for a copy that replays the rotations of
    /// another filter.
    pub fn reset_clock_offset(&mut self) {
        self.set_clock_offset(0);
    }

    fn set_clock_offset(&mut self, clock_offset_ms: u64) {
        if let Some(window) = self.window_state_mut() {
            window.clock_offset_ms = clock_offset_ms;
        }
    }

    /// Records that the session `session_id` is replaying an AOF into this window, and so supplies
    /// the times of its rotations. The record is dropped with the filter.
    pub fn set_replay_session(&mut self, session_id: NonZeroU64) {
        if let Some(window) = self.window_state_mut() {
            window.replay_session = Some(session_id);
        }
    }

    /// Returns the id of the last [`set_replay_session`](Self::set_replay_session).
    #[inline]
    pub fn replay_session(&self) -> Option<NonZeroU64> {
        self.window_state()?.replay_session
    }

    /// Returns the window for updating its unserialized fields, which does not invalidate a dump.
    fn window_state_mut(&mut self) -> Option<&mut WindowState> {
        match self.generation_set.as_mut()?.mode.as_mut()? {
            Mode::Window(window) => Some(window),
            Mode::Rebuild(_) => None,
        }
    }

    /// Advances a window to the Unix time `now_ms`, and returns true if the filter changed. Call
    /// this before inserting.
    ///
    /// An item then stays for at least one window length after its last insert, and expires within
    /// 1.25 lengths. If `now_ms` steps back, the current generation receives all inserts until the
    /// time has caught up, so no item expires early.
    pub fn rotate(&mut self, now_ms: u64, budget: Budget) -> Result<bool> {
        let Some(rotation) = self.due_rotation(now_ms) else {
            return Ok(false);
        };
        self.rotate_with_fallback(rotation, budget)?;
        Ok(true)
    }

    /// Returns the rotation that advances a window to `now_ms`, or `None` if none is needed.
    #[inline]
    pub fn due_rotation(&self, now_ms: u64) -> Option<Rotation> {
        let window = self.window_state()?;
        if self.is_generation_due(window, now_ms) {
            return Some(Rotation {
                now_ms,
                capacity: self.next_capacity(window, now_ms),
            });
        }
        let has_expired_generation = self
            .old_generations()
            .iter()
            .any(|old| old.expires_at_ms <= now_ms);
        has_expired_generation.then_some(Rotation {
            now_ms,
            capacity: None,
        })
    }

    /// Applies `requested`, retrying with the base capacity if memory is insufficient. Returns the
    /// rotation that was applied.
    pub fn rotate_with_fallback(
        &mut self,
        requested: Rotation,
        budget: Budget,
    ) -> Result<Rotation> {
        match self.rotate_exactly(requested, budget) {
            Err(Error::OutOfMemory(_)) if requested.capacity.is_some() => self
                .rotate_with_fallback(
                    Rotation {
                        capacity: None,
                        ..requested
                    },
                    budget,
                ),
            result => result.map(|_| requested),
        }
    }

    /// Applies `rotation` with no fallback, and returns true if the filter changed.
    pub fn rotate_exactly(&mut self, rotation: Rotation, budget: Budget) -> Result<bool> {
        let now_ms = rotation.now_ms;
        let Some(&window) = self.window_state() else {
            return Ok(false);
        };
        if self.due_rotation(now_ms).is_none() {
            return Ok(false);
        }
        let is_generation_due = self.is_generation_due(&window, now_ms);
        // A current generation that is empty or has no expiry time yet is reused.
        let mut new_generation = None;
        if is_generation_due
            && self.expires_at_ms() != EXPIRY_UNSET
            && self.current.item_count() > 0
        {
            let mut generation =
                self.plan_generation(rotation.capacity.unwrap_or(window.base_capacity()))?;
            let live_bytes: u64 = self
                .live_generations(now_ms)
                .map(|live| live.generation.memory_bytes())
                .sum();
            self.allocate_generation(
                &mut generation,
                self.generation_bytes() - live_bytes,
                budget,
            )?;
            new_generation = Some(generation);
        }
        let mut editor = self.edit();
        if let Some(generation) = new_generation {
            editor.push_generation(generation);
        }
        if is_generation_due {
            editor.set_current_expiry(now_ms.saturating_add(window.generation_lifetime_ms()));
        }
        editor.drop_expired_generations(now_ms, MAX_OLD_GENERATIONS);
        Ok(true)
    }

    /// Returns true if the current generation has received inserts for a quarter of the window.
    fn is_generation_due(&self, window: &WindowState, now_ms: u64) -> bool {
        now_ms >= self.expires_at_ms().saturating_sub(window.length_ms())
    }

    /// Returns the capacity for the next generation if each of the last two had more items than the
    /// base capacity. Recurring items are in every generation, and growing to fit them each time
    /// would double the memory. A single burst has no effect.
    fn next_capacity(&self, window: &WindowState, now_ms: u64) -> Option<u64> {
        if now_ms >= self.expires_at_ms() {
            return None;
        }
        let previous_item_count = self
            .old_generations()
            .last()
            .map_or(window.capacity, |old| old.generation.item_count());
        let recurring_count = self.current.item_count().min(previous_item_count);
        if recurring_count <= window.base_capacity() {
            return None;
        }
        let max_capacity = if recurring_count <= window.capacity {
            window.capacity
        } else {
            MAX_CAPACITY
        };
        Some(
            recurring_count
                .saturating_add(recurring_count / 100 * HEADROOM_PERCENT)
                .min(max_capacity),
        )
    }

    /// Returns the memory that [`expire`](Self::expire) will be able to free, if any.
    pub fn next_expiry(&self) -> Option<Expiry> {
        let window = self.window_state()?;
        let has_grown = self.current.total_capacity() > window.base_capacity()
            && self.expires_at_ms() != EXPIRY_UNSET;
        let expiry_times = self
            .old_generations()
            .iter()
            .map(|old| old.expires_at_ms)
            .chain(has_grown.then_some(self.expires_at_ms()));
        Some(Expiry {
            expires_at_ms: expiry_times.min()?,
            memory_bytes: self
                .generation_bytes()
                .saturating_sub(window.base_generation_bytes),
        })
    }

    /// Drops the generations and the stale mark that have expired at `now_ms`, and returns true if
    /// the filter changed. The filter only shrinks, so no budget is needed.
    pub fn expire(&mut self, now_ms: u64) -> Result<bool> {
        let has_freed_generation = self.free_expired_generations(now_ms)?;
        let has_mark_expired = self
            .stale_event()
            .is_some_and(|event| self.compute_stale_end_ms(event) <= now_ms);
        Ok((has_mark_expired && self.clear_stale()) || has_freed_generation)
    }

    fn free_expired_generations(&mut self, now_ms: u64) -> Result<bool> {
        let Some(window) = self.window_state() else {
            return Ok(false);
        };
        if self
            .next_expiry()
            .is_none_or(|expiry| now_ms < expiry.expires_at_ms)
        {
            return Ok(false);
        }
        if self.is_expired(now_ms) {
            let mut new_generation = self.plan_generation(window.base_capacity())?;
            new_generation.allocate()?;
            self.edit().replace_current(new_generation);
        }
        self.edit()
            .drop_expired_generations(now_ms, MAX_OLD_GENERATIONS);
        Ok(true)
    }
}
