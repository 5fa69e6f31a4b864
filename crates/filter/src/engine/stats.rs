//! A filter's statistics, and size estimates for a new filter. The cost of these methods does not
//! depend on the size of a layer.

use super::filter::Engine;
use super::layer::FillEstimate;
use super::layout::{Family, ValidatedConfig};
use super::loss_event::LossEvent;
use super::staleness::Freshness;
use crate::error::Result;

/// A filter's parameters and counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    /// The name of the current generation's layout.
    pub layout: &'static str,
    /// True if the filter counts duplicates.
    pub is_multiset: bool,
    /// The target false-positive rate. During a rebuild, that of the new generation.
    pub fp_rate: f64,
    /// The total capacity of the existing layers. During a rebuild, that of the new generation.
    pub capacity: u64,
    /// The number of unexpired items that were new when inserted. In a multiset, all inserts minus
    /// removals.
    pub item_count: u64,
    /// The estimated number of distinct items. During a rebuild, the maximum over the generations.
    pub distinct_count: u64,
    /// The number of layers that a lookup may probe.
    pub layer_count: usize,
    /// The current memory usage.
    pub memory_bytes: u64,
    /// The expansion factor, if the filter grows.
    pub expansion: Option<u32>,
    /// The hash seed, if the layout uses one.
    pub seed: Option<u64>,
    /// The length of the window in seconds.
    pub window_seconds: Option<u64>,
    /// The steady-state memory of a window whose inserts arrive uniformly at its capacity.
    pub window_bytes: Option<u64>,
    /// True if a rebuild is in progress.
    pub is_rebuilding: bool,
    /// True if the initial load has not finished.
    pub is_initializing: bool,
    /// True for the placeholder of a diverged filter, whose parameters are unknown.
    pub is_diverged: bool,
    /// See [`Engine::is_dirty`].
    pub is_dirty: bool,
    /// See [`Engine::ignores_case`].
    pub ignores_case: bool,
    /// See [`Engine::is_tracked`].
    pub is_tracked: bool,
    /// The event because of which a negative result may be false.
    pub stale_event: Option<LossEvent>,
    /// True for a window in which inserting a present item does not extend its lifetime.
    pub no_refresh: bool,
}

/// The statistics that a server sums over all filters. They include expired generations, and so do
/// not depend on the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The allocated memory.
    pub memory_bytes: u64,
    /// The memory that the budget has allowed but that is not allocated yet: a window's future
    /// generations, or the chunks that have not arrived.
    pub reserved_bytes: u64,
    /// The total item count of all layers.
    pub item_count: u64,
    /// The total capacity of all layers.
    pub capacity: u64,
    /// The load in progress.
    pub pending_load: Option<PendingLoad>,
    /// Whether the filter is tracked, and marked stale.
    pub freshness: Freshness,
}

/// The kind of an unfinished load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingLoad {
    /// The initial load of the filter's items.
    Initial,
    /// A rebuild of a filter that already has its items.
    Rebuild,
    /// A restore from the chunks of a dump.
    Dump,
}

impl Totals {
    /// Returns the sum of the allocated and the reserved memory.
    #[inline]
    pub fn committed_bytes(&self) -> u64 {
        self.memory_bytes.saturating_add(self.reserved_bytes)
    }
}

/// The parameters of one layer, for debugging.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerInfo {
    /// The length of the bit array.
    pub bit_count: u64,
    /// The number of bits per item.
    pub hash_count: u32,
    /// The number of items that the layer was sized for.
    pub capacity: u64,
    /// The number of items in the layer.
    pub item_count: u64,
    /// The layer's part of the filter's target false-positive rate.
    pub fp_rate: f64,
}

impl<F: Family> Engine<F> {
    /// Returns the [`Summary`] of a new filter with `config`, without allocating its tables.
    pub fn plan(config: &ValidatedConfig<F>) -> Result<Summary> {
        Ok(Self::new_unallocated(config)?.summary(0))
    }

    /// Returns the memory of a filter with `config` that has grown to fit `item_count` items,
    /// without allocating its tables.
    pub fn plan_growth(config: &ValidatedConfig<F>, item_count: u64) -> Result<u64> {
        let mut engine = Self::new_unallocated(config)?;
        while engine.summary(0).capacity < item_count {
            let layer = engine.current.plan_next_layer()?;
            engine.current.append(layer);
        }
        Ok(engine.steady_state_bytes())
    }

    /// Returns the parameters and counts, ignoring the generations that have expired at `now_ms`.
    pub fn summary(&self, now_ms: u64) -> Summary {
        let current = &self.current;
        let item_counts = self.live_generations(now_ms).map(|live| {
            live.generation
                .item_count()
                .saturating_sub(live.reinserted_count + live.reserved_count)
        });
        let layer_counts = self
            .live_generations(now_ms)
            .map(|live| live.generation.layers.len());
        let distinct_counts = self.live_generations(now_ms).map(|live| {
            live.generation
                .distinct_count()
                .saturating_sub(live.reserved_count)
        });
        let mut summary = Summary {
            layout: current.layout().name,
            is_multiset: F::IS_MULTISET,
            fp_rate: current.fp_rate(),
            capacity: current.total_capacity(),
            item_count: item_counts.fold(0, u64::saturating_add),
            distinct_count: distinct_counts.max().unwrap_or(0),
            layer_count: layer_counts.sum::<usize>().max(1),
            memory_bytes: self.memory_bytes(),
            expansion: current.growth().factor(),
            seed: current.layout().is_seeded.then_some(current.seed),
            window_seconds: self.window_seconds(),
            window_bytes: None,
            is_rebuilding: self.rebuild_id().is_some(),
            is_initializing: self.is_initializing(),
            is_diverged: self.is_diverged(),
            is_dirty: self.is_dirty(),
            ignores_case: self.ignores_case(),
            is_tracked: self.is_tracked(),
            stale_event: self
                .stale_event()
                .filter(|event| now_ms < self.compute_stale_end_ms(*event)),
            no_refresh: false,
        };
        if let Some(window) = self.window_state() {
            let capacities = self
                .live_generations(now_ms)
                .map(|live| live.generation.total_capacity());
            let extra_capacities =
                capacities.map(|capacity| capacity.saturating_sub(window.base_capacity()));
            summary.fp_rate = window.fp_rate;
            summary.distinct_count = summary.item_count;
            summary.no_refresh = window.no_refresh;
            summary.capacity = extra_capacities.fold(window.capacity, u64::saturating_add);
            summary.window_bytes = Some(window.steady_state_bytes());
        }
        summary
    }

    /// Estimates the fill ratio and false-positive rate at `now_ms` from a sample of the bits.
    pub fn estimate_fill(&self, now_ms: u64) -> FillEstimate {
        let mut total_bit_count = 0.0;
        let mut set_bit_count = 0.0;
        let mut fp_rate = 0.0;
        for layer in self
            .live_generations(now_ms)
            .flat_map(|live| live.generation.layers.iter())
        {
            let estimate = layer.table.estimate_fill();
            let bit_count = layer.table.bit_count() as f64;
            total_bit_count += bit_count;
            set_bit_count += bit_count * estimate.fill_ratio;
            fp_rate += estimate.fp_rate * (1.0 - fp_rate);
        }
        let fill_ratio = if set_bit_count > 0.0 {
            set_bit_count / total_bit_count
        } else {
            0.0
        };
        FillEstimate {
            fill_ratio,
            fp_rate,
        }
    }

    /// Returns the memory, item count and capacity of all layers.
    #[inline(always)]
    pub fn totals(&self) -> Totals {
        let memory_bytes = self.memory_bytes();
        let steady_state_bytes = self
            .window_state()
            .map_or(0, |window| window.steady_state_bytes());
        let mut totals = Totals {
            memory_bytes,
            reserved_bytes: steady_state_bytes.saturating_sub(memory_bytes),
            item_count: self.current.item_count(),
            capacity: self.current.total_capacity(),
            pending_load: self.pending_load(),
            freshness: self.freshness(),
        };
        for old in self.old_generations() {
            totals.item_count = totals
                .item_count
                .saturating_add(old.generation.item_count());
            totals.capacity = totals
                .capacity
                .saturating_add(old.generation.total_capacity());
        }
        totals
    }

    #[inline]
    fn pending_load(&self) -> Option<PendingLoad> {
        if self.is_initializing() {
            Some(PendingLoad::Initial)
        } else {
            self.rebuild_id().map(|_| PendingLoad::Rebuild)
        }
    }

    /// Returns the number of layers that growth has added to the current generation.
    pub fn growth_count(&self) -> u64 {
        u64::from(self.current.opened_layer_count) - 1
    }

    /// Returns the number of layers in the current generation.
    #[inline]
    pub fn layer_count(&self) -> usize {
        self.current.layers.len()
    }

    /// Iterates over the layers of all generations, oldest first.
    pub fn layer_infos(&self) -> impl Iterator<Item = LayerInfo> {
        self.layers().map(|layer| LayerInfo {
            bit_count: layer.table.stored_bit_count(),
            hash_count: layer.table.hash_count(),
            capacity: layer.capacity,
            item_count: layer.item_count,
            fp_rate: layer.fp_rate,
        })
    }
}
