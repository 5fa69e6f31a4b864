//! A local filter with all its shards: creating, querying, reading and writing it.

use std::cell::Cell;
use std::num::NonZeroU16;

use anyhow::Result;
use bloomgate_filter::ListBuilder;
use bloomgate_filter::embed::{AllocationRequest, BloomTable, Engine, FillEstimate, FilterConfig};
use bloomgate_protocol::combined_stats::CombinedStats;
use bloomgate_protocol::family::Family;
use bloomgate_protocol::shards::Routing;
use bloomgate_protocol::stats::FilterStats;

use crate::file::{FileMetadata, FileReader, FileWriter, finish_reading};
use crate::memory::{ensure_allocatable, is_allocatable};
use crate::shard::{Shard, build_shard_config, create_shard, predict_summary, read_shard};
use crate::spec::{FilterSpec, count_shards};

/// A filter in this process's memory.
pub struct LocalFilter {
    pub metadata: FileMetadata,
    shards: Vec<Box<dyn Shard>>,
}

impl LocalFilter {
    /// Reads the rest of a file that was just opened. A shard that cannot fit in memory is rejected
    /// before it is allocated.
    pub fn from_reader(mut reader: FileReader, metadata: FileMetadata) -> Result<Self> {
        let allocated_bytes = Cell::new(0_u64);
        let budget = |request: AllocationRequest| {
            allocated_bytes.update(|bytes| bytes.saturating_add(request.extra_bytes));
            is_allocatable(allocated_bytes.get(), request.extra_bytes)
        };
        let shards = (0..count_shards(metadata.shard_count))
            .map(|_| read_shard(metadata.family, &mut reader, &budget))
            .collect::<Result<_>>()?;
        finish_reading(reader)?;
        Ok(Self { metadata, shards })
    }

    /// Allocates an empty filter for `spec`, which must not be compact.
    pub fn from_spec(spec: &FilterSpec, shard_count: Option<NonZeroU16>) -> Result<Self> {
        let config_count = count_shards(shard_count);
        let configs: Vec<_> = (0..config_count)
            .map(|_| build_shard_config(spec, config_count))
            .collect();
        let metadata = FileMetadata {
            family: spec.kind.family,
            shard_count,
        };
        Self::from_configs(metadata, &configs, spec.capacity)
    }

    /// Creates a filter whose shards are the compact filters `engines`.
    pub fn from_compact_shards(
        engines: Vec<Engine<BloomTable>>,
        shard_count: Option<NonZeroU16>,
    ) -> Self {
        let shards = engines.into_iter().map(|engine| Box::new(engine) as _);
        Self {
            metadata: FileMetadata {
                family: Family::Bloom,
                shard_count,
            },
            shards: shards.collect(),
        }
    }

    /// Frees this filter, and then allocates an empty one with the same seeds and growth.
    /// `shard_sizes` yields each shard's new false-positive rate and capacity.
    pub fn into_empty_replacement(
        self,
        shard_sizes: impl Iterator<Item = (f64, u64)>,
    ) -> Result<Self> {
        let configs: Vec<_> = self
            .shards
            .into_iter()
            .zip(shard_sizes)
            .map(|(shard, (fp_rate, capacity))| shard.derive_replacement_config(fp_rate, capacity))
            .collect();
        let capacities = configs.iter().map(|config| config.capacity);
        let total_capacity = capacities.fold(0, u64::saturating_add);
        Self::from_configs(self.metadata, &configs, total_capacity)
    }

    /// Allocates one shard for each of `configs`. `total_capacity` is used only in error messages.
    fn from_configs(
        metadata: FileMetadata,
        configs: &[FilterConfig],
        total_capacity: u64,
    ) -> Result<Self> {
        let mut required_bytes: u64 = 0;
        // There can be thousands of shards, so each run of equal sizes is computed only once.
        let get_size = |config: &FilterConfig| (config.fp_rate, config.capacity);
        for run in configs.chunk_by(|left, right| get_size(left) == get_size(right)) {
            let shard_bytes = predict_summary(metadata.family, run[0])?.memory_bytes;
            required_bytes =
                required_bytes.saturating_add(shard_bytes.saturating_mul(run.len() as u64));
        }
        ensure_allocatable(required_bytes, total_capacity, configs[0].fp_rate)?;
        let shards = configs
            .iter()
            .map(|config| create_shard(metadata.family, *config))
            .collect::<Result<_>>()?;
        Ok(Self { metadata, shards })
    }

    /// Returns how items are assigned to the shards.
    pub fn get_routing(&self) -> Routing {
        Routing {
            shard_count: self.shards.len(),
            ignores_case: self.shards[0].ignores_case(),
        }
    }

    /// Records that every item has come from one load. Unless `is_tracked` is set, the filter is
    /// then a static list.
    pub fn record_full_load(&mut self, is_tracked: bool) {
        for shard in &mut self.shards {
            shard.record_full_load(is_tracked);
        }
    }

    /// Returns the statistics of the whole filter.
    pub fn compute_stats(&self) -> CombinedStats {
        CombinedStats::from_shards(&self.compute_shard_stats(), self.metadata.shard_count)
    }

    pub fn compute_shard_stats(&self) -> Vec<FilterStats> {
        self.shards
            .iter()
            .map(|shard| shard.compute_stats())
            .collect()
    }

    /// Returns the shard that [`get_routing`](Self::get_routing) calls `index`.
    #[inline]
    pub fn get_shard(&self, index: usize) -> &dyn Shard {
        &*self.shards[index]
    }

    #[inline]
    pub fn get_shard_mut(&mut self, index: usize) -> &mut dyn Shard {
        &mut *self.shards[index]
    }

    /// Writes every shard to a file whose header is this filter's `metadata`.
    pub fn write_shards(&self, writer: &mut FileWriter) -> Result<()> {
        self.shards
            .iter()
            .try_for_each(|shard| shard.write_to(writer))
    }
}

/// Returns the statistics that a new filter for `spec` would have, without allocating it.
pub fn predict_stats(spec: &FilterSpec, shard_count: Option<NonZeroU16>) -> Result<CombinedStats> {
    let key_count = count_shards(shard_count);
    let mut summary = if spec.kind.is_compact {
        ListBuilder::new(spec.fp_rate, 0)?.plan(spec.capacity.div_ceil(key_count as u64))?
    } else {
        predict_summary(spec.kind.family, build_shard_config(spec, key_count))?
    };
    // The seed is not known until the filter is created.
    summary.seed = None;
    summary.ignores_case = spec.kind.ignores_case;
    let shard_stats = FilterStats::from_summary(&summary, FillEstimate::default());
    let shards = vec![shard_stats; key_count];
    Ok(CombinedStats::from_shards(&shards, shard_count))
}
