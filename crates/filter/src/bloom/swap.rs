//! Finishing a rebuild by swapping in a filter that was built separately.

use super::layouts::compact::{COMPACT, DELTA_FP_FRACTION};
use super::table::BloomTable;
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::Table;
use crate::engine::rebuild_state::RebuildId;
use crate::error::{Result, Rule, ensure_valid_argument};

/// The fraction of its target rate that a blocked filter leaves unused at any layer count.
const BLOCKED_UNUSED_FP_FRACTION: f64 = 0.03;

impl Engine<BloomTable> {
    /// Estimates the false-positive rate of the items inserted since the rebuild started.
    pub fn estimate_delta_fp_rate(&self) -> f64 {
        let layers = self.current.layers.iter();
        layers
            .map(|layer| layer.table.estimate_fill().fp_rate.min(layer.fp_rate))
            .sum()
    }

    /// Returns the part of its target false-positive rate that this filter leaves unused. A delta
    /// generation within that rate can be kept when this filter finishes a rebuild.
    pub fn unused_fp_rate(&self) -> f64 {
        let unused_fraction = if self.layout() == COMPACT {
            DELTA_FP_FRACTION
        } else {
            BLOCKED_UNUSED_FP_FRACTION
        };
        unused_fraction * self.current.fp_rate()
    }

    /// Returns the error that [`finish_rebuild_from`](Self::finish_rebuild_from) would return,
    /// without modifying either filter.
    pub fn validate_finish_from(&self, id: RebuildId, source: &Self) -> Result<()> {
        Rule::UnknownRebuild.check(self.rebuild_id() == Some(id))?;
        source.ensure_single_generation()?;
        ensure_valid_argument!(
            self.ignores_case() == source.ignores_case(),
            "cannot finish a rebuild from a source that differs in case sensitivity"
        )?;
        ensure_valid_argument!(
            self.current.layout().is_seeded && source.current.layout().is_seeded,
            "cannot finish a rebuild in layout {} from a source in layout {}; \
             neither layout may be REDISBLOOM, VALKEY or GUAVA",
            self.current.layout().name,
            source.current.layout().name,
        )
    }

    /// Finishes rebuild `id` by taking the layers and parameters of `source`. The items inserted
    /// since the rebuild started remain in a delta generation until the next rebuild.
    ///
    /// On success, `source` has no layers and must be dropped.
    pub fn finish_rebuild_from(&mut self, id: RebuildId, source: &mut Self) -> Result<()> {
        self.validate_finish_from(id, source)?;
        let was_clean = !self.is_dirty();
        self.finish_rebuild(id)?;
        self.set_clean(was_clean);
        self.inherit_staleness(source);
        let new_generation = Generation {
            layers: std::mem::take(&mut source.current.layers),
            ..source.current
        };
        if self.current.item_count() > 0 {
            self.edit().push_generation(new_generation);
        } else {
            self.edit().replace_current(new_generation);
        }
        Ok(())
    }
}
