//! One shard of a local filter, with the family's table type erased.

use std::num::NonZeroU64;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use bloomgate_filter::embed::{
    BloomTable, Budget, CountingTable, CuckooTable, Engine, Family as _, FilterConfig,
    InsertOptions, Kernel, RebuildId, Slices, Summary, SupportsRemove, TableCodec, unlimited,
};
use bloomgate_filter::{Answers, Error as FilterError, Growth, Result as FilterResult};
use bloomgate_protocol::family::Family;
use bloomgate_protocol::payload::Payload;
use bloomgate_protocol::stats::FilterStats;

use crate::file::{FileReader, FileWriter};
use crate::seed::generate_seed;
use crate::spec::{FilterSpec, compute_shard_capacity};

pub trait Shard: Send + Sync {
    /// Returns true if `item` was new. The shard becomes dirty.
    fn insert_item(&mut self, item: &[u8]) -> FilterResult<bool>;

    /// Returns whether each item was new. Unless `is_loader` is set, the shard becomes dirty.
    fn insert_payload(&mut self, payload: &Payload, is_loader: bool) -> FilterResult<Answers>;

    /// Returns true if `item` may be present. The caller must have rejected a shard that is stale or
    /// has an unfinished initial load.
    fn contains_item(&self, item: &[u8]) -> bool;

    /// Returns whether each item may be present. Fails if a stale shard lacks one.
    fn query_payload(&self, payload: &Payload) -> FilterResult<Answers>;

    /// Removes one occurrence of each item, and returns whether it was present. Returns `None` if
    /// the family does not support removal.
    fn remove_payload(&mut self, payload: &Payload) -> Option<Answers>;

    fn record_full_load(&mut self, is_tracked: bool);

    fn ignores_case(&self) -> bool;

    fn compute_stats(&self) -> FilterStats;

    /// Returns the parameters of an empty shard that replaces this one. It inherits the seed, the
    /// growth, the case handling and the cuckoo parameters, as a rebuild on a server does.
    fn derive_replacement_config(&self, fp_rate: f64, capacity: u64) -> FilterConfig;

    fn write_to(&self, writer: &mut FileWriter) -> Result<()>;
}

/// A family's table type, with its implementation of [`Shard::remove_payload`].
trait ShardTable: TableCodec + Send + Sync {
    const REMOVE_PAYLOAD: Option<fn(&mut Engine<Self>, &Payload) -> Answers>;
}

impl ShardTable for BloomTable {
    const REMOVE_PAYLOAD: Option<fn(&mut Engine<Self>, &Payload) -> Answers> = None;
}

impl ShardTable for CuckooTable {
    const REMOVE_PAYLOAD: Option<fn(&mut Engine<Self>, &Payload) -> Answers> = Some(remove_items);
}

impl ShardTable for CountingTable {
    const REMOVE_PAYLOAD: Option<fn(&mut Engine<Self>, &Payload) -> Answers> = Some(remove_items);
}

impl<F: ShardTable> Shard for Engine<F> {
    fn insert_item(&mut self, item: &[u8]) -> FilterResult<bool> {
        advance_window(self)?;
        self.insert(Kernel::best(), item, &unlimited)
    }

    fn insert_payload(&mut self, payload: &Payload, is_loader: bool) -> FilterResult<Answers> {
        advance_window(self)?;
        let mut results = Answers::with_bitmap();
        let options = InsertOptions {
            is_loader,
            ..InsertOptions::default()
        };
        let items = Slices(payload.items());
        self.insert_all_with_options(options, Kernel::best(), items, &unlimited, &mut results)?;
        Ok(results)
    }

    fn contains_item(&self, item: &[u8]) -> bool {
        // Reading the clock takes longer than a lookup, and only a window needs it.
        let now_ms = self.window_seconds().map_or(0, |_| read_clock_ms());
        self.contains(Kernel::best(), item, now_ms)
    }

    fn query_payload(&self, payload: &Payload) -> FilterResult<Answers> {
        let now_ms = read_clock_ms();
        let mut results = Answers::with_bitmap();
        let items = Slices(payload.items());
        self.ensure_queryable()?
            .contains_all(Kernel::best(), items, now_ms, &mut results);
        if results.yes() < results.len() as u64 && self.summary(now_ms).stale_event.is_some() {
            return Err(FilterError::Stale);
        }
        Ok(results)
    }

    fn remove_payload(&mut self, payload: &Payload) -> Option<Answers> {
        F::REMOVE_PAYLOAD.map(|remove| remove(self, payload))
    }

    fn record_full_load(&mut self, is_tracked: bool) {
        self.begin_load();
        if is_tracked {
            self.mark_tracked();
        }
    }

    fn ignores_case(&self) -> bool {
        Engine::ignores_case(self)
    }

    fn compute_stats(&self) -> FilterStats {
        let now_ms = read_clock_ms();
        FilterStats::from_summary(&self.summary(now_ms), self.estimate_fill(now_ms))
    }

    fn derive_replacement_config(&self, fp_rate: f64, capacity: u64) -> FilterConfig {
        // The rebuild is never started, so its ID is irrelevant.
        let rebuild = self.default_rebuild(RebuildId(NonZeroU64::MIN), generate_seed());
        let mut config = FilterConfig::new(F::DEFAULT_LAYOUT, capacity, fp_rate);
        config.seed = rebuild.seed;
        config.ignores_case = self.ignores_case();
        if let Some(inherited) = rebuild.inherited {
            config.growth = inherited.growth;
            config.cuckoo_params = inherited.cuckoo_params;
        }
        config
    }

    fn write_to(&self, writer: &mut FileWriter) -> Result<()> {
        Ok(writer.write_filter(self)?)
    }
}

fn remove_items<F: TableCodec + SupportsRemove>(
    engine: &mut Engine<F>,
    payload: &Payload,
) -> Answers {
    let mut results = Answers::with_bitmap();
    engine.remove_all(Kernel::best(), Slices(payload.items()), &mut results);
    results
}

/// Starts a window's next generation if it is due, so that an insert lasts for a whole window.
#[inline]
fn advance_window<F: TableCodec>(engine: &mut Engine<F>) -> FilterResult<()> {
    if engine.window_seconds().is_some() {
        engine.rotate(read_clock_ms(), &unlimited)?;
    }
    Ok(())
}

/// Returns the Unix time in milliseconds, which determines the expired items of a window.
fn read_clock_ms() -> u64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_millis() as u64
}

/// Returns the parameters that a server with default settings would give to one of the
/// `shard_count` shards of `spec`. Each call generates a new seed.
pub fn build_shard_config(spec: &FilterSpec, shard_count: usize) -> FilterConfig {
    let (layout, expansion) = match spec.kind.family {
        Family::Bloom => (BloomTable::DEFAULT_LAYOUT, 2),
        Family::Cuckoo => (CuckooTable::DEFAULT_LAYOUT, 1),
        Family::Counting => (CountingTable::DEFAULT_LAYOUT, 2),
    };
    let capacity = compute_shard_capacity(spec.capacity, shard_count);
    FilterConfig {
        growth: Growth::Expansion(expansion),
        seed: generate_seed(),
        window_seconds: spec.kind.window.seconds.map(Into::into),
        no_refresh: spec.kind.window.no_refresh,
        ignores_case: spec.kind.ignores_case,
        is_initializing: spec.is_initializing,
        ..FilterConfig::new(layout, capacity, spec.fp_rate)
    }
}

/// Returns the summary of an empty shard, without allocating it.
pub fn predict_summary(family: Family, config: FilterConfig) -> Result<Summary> {
    Ok(match family {
        Family::Bloom => Engine::<BloomTable>::plan(&config.validate()?)?,
        Family::Cuckoo => Engine::<CuckooTable>::plan(&config.validate()?)?,
        Family::Counting => Engine::<CountingTable>::plan(&config.validate()?)?,
    })
}

/// Allocates an empty shard.
pub fn create_shard(family: Family, config: FilterConfig) -> Result<Box<dyn Shard>> {
    Ok(match family {
        Family::Bloom => Box::new(Engine::<BloomTable>::new(&config.validate()?, &unlimited)?),
        Family::Cuckoo => Box::new(Engine::<CuckooTable>::new(&config.validate()?, &unlimited)?),
        Family::Counting => Box::new(Engine::<CountingTable>::new(
            &config.validate()?,
            &unlimited,
        )?),
    })
}

/// Reads the next shard of a filter file.
pub fn read_shard(
    family: Family,
    reader: &mut FileReader,
    budget: Budget,
) -> Result<Box<dyn Shard>> {
    Ok(match family {
        Family::Bloom => Box::new(reader.read_filter::<BloomTable>(budget)?),
        Family::Cuckoo => Box::new(reader.read_filter::<CuckooTable>(budget)?),
        Family::Counting => Box::new(reader.read_filter::<CountingTable>(budget)?),
    })
}
