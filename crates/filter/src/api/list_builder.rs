//! The builder of ribbon filters, which the manual calls compact lists.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::non_expiring::Filter;
use crate::batch::hash::Hash;
use crate::batch::kernel::Kernel;
use crate::bloom::layouts::blocked;
use crate::bloom::layouts::compact::{COMPACT, RIBBON_FP_FRACTION};
use crate::bloom::table::{BloomTable, Shape};
use crate::engine::config::FilterConfig;
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;

use crate::engine::layer::{Kernels, Layer, Table};
use crate::engine::stats::Summary;
use crate::error::{Error, Result, ensure_valid_argument};
use crate::ribbon::build::{self, SolvedTable};
use crate::ribbon::keys::KeyStore;
use crate::ribbon::shape::get_key;

/// The default size of the buffer that collects items.
const DEFAULT_BUFFER_BYTES: usize = 32 << 20;
const MIN_BUFFER_BYTES: usize = 64 << 10;
/// Each item occupies one 8-byte key in the buffer, and one in its sorted copy.
const BYTES_PER_ITEM: usize = 16;
/// From this item count on, a ribbon filter is smaller than a blocked Bloom filter at every
/// false-positive rate.
const RIBBON_THRESHOLD: usize = 2_048;

/// Builds a compact list: a [`Filter`] whose initial items are stored in a ribbon filter, in two
/// thirds of the memory of a Bloom filter. The result accepts further inserts.
///
/// ```
/// use bloomgate_filter::ListBuilder;
///
/// let mut builder = ListBuilder::new(0.01, 42)?;
/// builder.insert_all((0..100_000).map(|id| format!("spammer{id}@example.com")))?;
/// let spam = builder.build()?;
/// assert!(spam.contains("spammer7@example.com"));
/// assert!(spam.bytes() < 100_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Beyond four million items, the builder stores 8 bytes per item in an unnamed temporary file,
/// which the OS deletes. It builds on all threads of the current `rayon` pool. The same items and
/// seed produce the same bytes, regardless of order and duplicates.
pub struct ListBuilder {
    config: FilterConfig,
    /// `None` after a write to the temporary file has failed, since keys were lost.
    keys: Option<KeyStore>,
    /// All distinct hashes, while there are fewer than [`RIBBON_THRESHOLD`].
    distinct_hashes: Option<BTreeSet<Hash>>,
    /// The lower-cased item, if the filter ignores case. The allocation is reused for every item.
    lowercase_item: Vec<u8>,
}

impl ListBuilder {
    /// Creates a builder with the target false-positive rate `fp_rate`, which must be at least
    /// 1e-9. Choose `seed` at random if untrusted parties can choose the items.
    pub fn new(fp_rate: f64, seed: u64) -> Result<Self> {
        Self::with_room(fp_rate, seed, DEFAULT_BUFFER_BYTES, std::env::temp_dir())
    }

    /// Like [`new`](Self::new), but buffers about `buffer_bytes` in memory, and spills to a
    /// temporary file in `temp_dir`. Building needs up to 130 MB more, in addition to the filter.
    pub fn with_room(
        fp_rate: f64,
        seed: u64,
        buffer_bytes: usize,
        temp_dir: PathBuf,
    ) -> Result<Self> {
        Ok(Self {
            config: *FilterConfig::new(COMPACT, 1, fp_rate)
                .seed(seed)
                .validate::<BloomTable>()?,
            keys: Some(KeyStore::new(
                buffer_bytes.max(MIN_BUFFER_BYTES) / BYTES_PER_ITEM,
                temp_dir,
            )),
            distinct_hashes: Some(BTreeSet::new()),
            lowercase_item: Vec::new(),
        })
    }

    /// Makes the filter [ignore case](crate::Spec::ignore_case). Fails if an item has been inserted.
    pub fn ignore_case(mut self) -> Result<Self> {
        ensure_valid_argument!(
            self.distinct_hashes
                .as_ref()
                .is_some_and(BTreeSet::is_empty),
            "ignore_case must precede the first insert"
        )?;
        self.config.ignores_case = true;
        Ok(self)
    }

    /// Inserts `item`. After a write to the temporary file fails, every later call fails too.
    #[inline]
    pub fn insert(&mut self, item: impl AsRef<[u8]>) -> io::Result<()> {
        let mut item = item.as_ref();
        if self.config.ignores_case {
            item.clone_into(&mut self.lowercase_item);
            self.lowercase_item.make_ascii_lowercase();
            item = &self.lowercase_item;
        }
        let hash = Hash::xxh3(item, self.config.seed);
        if let Some(distinct_hashes) = &mut self.distinct_hashes
            && distinct_hashes.insert(hash)
            && distinct_hashes.len() == RIBBON_THRESHOLD
        {
            self.distinct_hashes = None;
        }
        let keys = self.keys.as_mut().ok_or_else(lost_items_error)?;
        keys.push(get_key(hash)).inspect_err(|_| self.keys = None)
    }

    /// [Inserts](Self::insert) each of `items`.
    pub fn insert_all(&mut self, items: impl IntoIterator<Item: AsRef<[u8]>>) -> io::Result<()> {
        items.into_iter().try_for_each(|item| self.insert(item))
    }

    /// Builds the filter of all inserted items.
    pub fn build(self) -> io::Result<Filter> {
        let mut engine = self.build_engine()?;
        // Every item comes from this builder, so the filter is a static list.
        engine.begin_load();
        Ok(Filter::from_engine(engine)?)
    }

    #[doc(hidden)]
    pub fn build_engine(self) -> io::Result<Engine<BloomTable>> {
        let mut keys = self.keys.ok_or_else(lost_items_error)?;
        keys.finish()?;
        let mut layer = plan_layer(&self.config, build::estimate_distinct_count(&keys)?)?;
        if let Shape::Ribbon(ribbon) = layer.table.shape() {
            let SolvedTable {
                blocks,
                distinct_count,
            } = build::solve_table(&keys, ribbon)?;
            *layer.table.blocks_mut() = blocks;
            layer.capacity = distinct_count;
            layer.item_count = distinct_count;
        }
        layer.table.allocate()?;
        if let Shape::Blocked(_) = layer.table.shape() {
            for hash in self.distinct_hashes.into_iter().flatten() {
                BloomTable::insert_hash(Kernel::best(), std::slice::from_mut(&mut layer), hash);
            }
        }
        Ok(create_engine(&self.config, layer))
    }

    /// Returns the [`Summary`] of a filter built from `distinct_count` distinct items.
    #[doc(hidden)]
    pub fn plan(&self, distinct_count: u64) -> Result<Summary> {
        Ok(create_engine(&self.config, plan_layer(&self.config, distinct_count)?).summary(0))
    }
}

/// Returns the unallocated layer for `distinct_count` items: a ribbon filter, unless a blocked
/// Bloom filter is no larger.
fn plan_layer(config: &FilterConfig, distinct_count: u64) -> Result<Layer<BloomTable>> {
    let capacity = distinct_count.max(1);
    let fp_rate = config.fp_rate * RIBBON_FP_FRACTION;
    let ribbon_layer = Layer::new(
        capacity,
        fp_rate,
        BloomTable::from_ribbon(build::size_table(capacity, fp_rate)?),
    );
    let bloom_layer = blocked::new_layer(blocked::size_first_layer(&FilterConfig {
        capacity,
        ..*config
    }));
    let prefers_bloom = distinct_count < RIBBON_THRESHOLD as u64
        && bloom_layer.memory_bytes() <= ribbon_layer.memory_bytes();
    Ok(if prefers_bloom {
        bloom_layer
    } else {
        ribbon_layer
    })
}

fn create_engine(config: &FilterConfig, layer: Layer<BloomTable>) -> Engine<BloomTable> {
    let config = FilterConfig {
        capacity: layer.capacity,
        ..*config
    };
    Engine::from_parts(Generation::from_layers(&config, [layer]), None)
}

fn lost_items_error() -> io::Error {
    let message = "an earlier write to the temporary file lost items; create a new builder";
    Error::Invalid(message.into()).into()
}
