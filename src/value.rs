//! The value of a filter's key. Every change to it first applies the last loss event, and updates
//! the `INFO` totals.

use bloomgate_filter::embed::{TableCodec, Totals, Value};

use crate::epoch;
use crate::error::{Error, Result};
use crate::family::{Family, Filter};
use crate::ffi::key::OpenKeyError;
use crate::memory::limit;
use crate::staleness::journal;
use crate::{metrics, settings};

pub struct FilterValue<F: Family>(Value<F::Table>);

/// Updates the totals when it is dropped, and therefore also after a panic.
struct MutationGuard<'a, T: TableCodec> {
    value: &'a mut Value<T>,
    totals_before: Totals,
}

impl<T: TableCodec> Drop for MutationGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // The mutation may have replaced the filter, or completed its load.
        set_current_epoch(self.value);
        let totals_after = self.value.totals();
        metrics::update_totals(self.totals_before, totals_after);
        journal::observe_mutation(&self.totals_before, &totals_after);
        limit::wait_if_over_maxmemory();
    }
}

#[inline(always)]
fn set_current_epoch<T: TableCodec>(value: &mut Value<T>) {
    if let Value::Ready(filter) = value {
        filter.set_epoch(epoch::get_epoch());
    }
}

impl<F: Family> FilterValue<F> {
    /// Wraps `value`, which no earlier loss event affects.
    #[inline]
    pub fn new(mut value: Value<F::Table>) -> Self {
        set_current_epoch(&mut value);
        metrics::FILTER_COUNT.apply_change(0, 1);
        metrics::update_totals(Totals::default(), value.totals());
        Self(value)
    }

    #[inline]
    pub fn inner(&self) -> &Value<F::Table> {
        &self.0
    }

    /// Returns the filter, or an error while its chunks are still loading.
    #[inline]
    pub fn filter(&self) -> Result<&Filter<F>> {
        Ok(self.0.ready()?)
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        matches!(self.0, Value::Loading(_))
    }

    /// Returns the filter unless it is loading. The caller must change neither the totals nor any
    /// persisted state.
    #[inline]
    pub fn untracked_filter_mut(&mut self) -> Option<&mut Filter<F>> {
        match &mut self.0 {
            Value::Ready(filter) => Some(filter),
            Value::Loading(_) => None,
        }
    }

    /// Returns the filter if it has a window, so that the caller can update its clock. The
    /// restrictions of [`untracked_filter_mut`](Self::untracked_filter_mut) apply.
    #[inline]
    pub fn window_mut(&mut self) -> Option<&mut Filter<F>> {
        self.untracked_filter_mut()
            .filter(|filter| filter.window_seconds().is_some())
    }

    /// Returns the memory that is reserved for the value but not yet allocated.
    #[inline]
    pub fn reserved_bytes(&self) -> u64 {
        match &self.0 {
            Value::Ready(filter) if filter.window_seconds().is_none() => 0,
            value => value.totals().reserved_bytes,
        }
    }

    /// Runs `mutation` on the value, and updates the totals.
    #[inline]
    pub fn modify_value<T>(&mut self, mutation: impl FnOnce(&mut Value<F::Table>) -> T) -> T {
        let totals_before = self.0.totals();
        let guard = MutationGuard {
            value: &mut self.0,
            totals_before,
        };
        if let Value::Ready(filter) = guard.value
            && let Some(event) = epoch::find_event_for_write(filter)
        {
            filter.mark_stale(event);
        }
        mutation(guard.value)
    }

    /// Stores the mark of the last loss event, if that affects the filter, so that the library sees
    /// it. The value is logically unchanged.
    pub fn store_mark(&mut self) {
        self.modify_value(|_| ());
    }

    /// Runs `mutation` on the filter, and updates the totals. Fails while the filter is loading.
    #[inline]
    pub fn modify_filter<T>(
        &mut self,
        mutation: impl FnOnce(&mut Filter<F>) -> bloomgate_filter::Result<T>,
    ) -> Result<T> {
        Ok(self.modify_value(|value| mutation(value.ready_mut()?))?)
    }

    /// Calls [`Filter::try_insert_fast`], and updates only the item count. Summing the layers
    /// twice, as [`modify_value`](Self::modify_value) does, would cost as much as the insert.
    #[inline(always)]
    pub fn try_insert_fast(&mut self, item: &[u8]) -> Option<bool> {
        let Value::Ready(filter) = &mut self.0 else {
            return None;
        };
        let is_new = filter.try_insert_fast(settings::get_kernel(), item)?;
        let increase = Totals {
            item_count: is_new.into(),
            ..Totals::default()
        };
        metrics::update_totals(Totals::default(), increase);
        Some(is_new)
    }
}

impl<F: Family> Drop for FilterValue<F> {
    fn drop(&mut self) {
        metrics::FILTER_COUNT.apply_change(1, 0);
        metrics::update_totals(self.0.totals(), Totals::default());
    }
}

impl From<OpenKeyError> for Error {
    fn from(error: OpenKeyError) -> Self {
        match error {
            OpenKeyError::WrongType => Self::WrongType,
            OpenKeyError::NotFound => Self::NotFound,
            OpenKeyError::Locked => Self::KeyLocked,
        }
    }
}
