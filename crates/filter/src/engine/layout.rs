//! The interface between the engine and a table family with its layouts.

use std::marker::PhantomData;
use std::ops::{Deref, Range};

use super::config::{
    CuckooParams, FilterConfig, Growth, LayoutId, MAX_WINDOW_SECONDS, ValkeyParams,
    validate_capacity, validate_expansion,
};
use super::generation::Generation;
use super::layer::{Kernels, Layer, OnDuplicate, Table};
use crate::batch::hash::{Hash, Hashes};
use crate::batch::mask::{BitMask, InsertResult};
use crate::error::{Result, Rule, ensure_valid_argument};

/// A layout: how items are hashed into tables of type `T`, how the tables are sized, and how their
/// shapes are serialized. A released layout must never change, because stored filters and AOFs
/// depend on every part of it.
pub struct LayoutDef<T> {
    /// The layout's id in the stored format.
    pub id: LayoutId,
    /// The name shown to users.
    pub name: &'static str,
    /// True if the hash function uses the 64-bit seed.
    pub is_seeded: bool,
    /// True if a sliding window can use this layout.
    pub(crate) supports_window: bool,
    /// True if the first layer can be a prebuilt ribbon filter. Format 1 has no such layout.
    pub has_ribbon_layer: bool,
    /// True if an item count of 0 implies that no bit is set. A RedisBloom dump that was taken
    /// during inserts has more items than its header counts.
    pub(crate) has_exact_item_count: bool,
    /// Hashes one item.
    pub(crate) hash: fn(item: &[u8], &Generation<T>) -> Hash,
    /// Hashes a batch.
    pub(crate) hash_all: fn(items: &[&[u8]], &Generation<T>, &mut Hashes),
    /// Validates the false-positive rate and dimensions, and converts equivalent parameters to one
    /// canonical form.
    pub(crate) normalize: fn(&mut FilterConfig) -> Result<()>,
    /// Sizes the first layer.
    pub(crate) first_layer: fn(&FilterConfig) -> Result<Layer<T>>,
    /// Returns the ratio of a first layer's false-positive rate to that of its scaling generation.
    /// Where it is exact, the generation's rate is not stored, so it affects only memory usage.
    pub(crate) first_layer_fp_fraction: fn(&T) -> f64,
    /// Sizes each further layer. `None` if the layout cannot grow.
    pub(crate) next_layer: Option<SizeLayerFn<T>>,
    /// Sizes an extra layer for a non-scaling filter that must accept an insert; see
    /// [`Engine::append_overflow_layer`](super::filter::Engine::append_overflow_layer).
    pub(crate) overflow_layer: Option<SizeLayerFn<T>>,
    /// Set if the layout distributes items over layers as RedisBloom does.
    pub(crate) custom_ops: Option<LayerOps<T>>,
    /// The valid range of a decoded generation's `fp_rate`.
    pub(crate) stored_fp_rates: Range<f64>,
    /// Appends a table's shape to a header.
    pub(crate) write_shape: fn(&T, &mut Vec<u8>),
    /// Decodes and validates a shape, and returns an unallocated table.
    pub(crate) read_shape: fn(&mut &[u8]) -> Result<T>,
}

/// Returns the unallocated layer that a generation grows by.
pub type SizeLayerFn<T> = fn(&NextLayer) -> Result<Layer<T>>;

/// Operations that override the default rule, by which an item belongs to the oldest layer that
/// matches it.
pub struct LayerOps<T> {
    pub insert: InsertFn<T>,
    pub remove: RemoveFn<T>,
    pub count: fn(&[Layer<T>], Hash) -> u64,
}

/// Inserts the selected hashes in ascending order, until an item finds no slot or would exceed
/// `max_insert_count`.
type InsertFn<T> =
    fn(&mut [Layer<T>], &[Hash], BitMask, OnDuplicate, max_insert_count: u64) -> InsertResult;
/// Removes the selected hashes, and returns the indices that were present. May free the newest
/// layers.
type RemoveFn<T> = fn(&mut Generation<T>, &[Hash], BitMask) -> BitMask;

/// The inputs for sizing a generation's next layer.
pub struct NextLayer {
    /// The 1-based number of the new layer, counting freed layers.
    pub layer_number: u16,
    /// The newest layer's capacity multiplied by the expansion factor.
    pub capacity: u64,
    /// The total capacity of the existing layers.
    pub total_capacity: u64,
    /// The generation's target false-positive rate.
    pub target_fp_rate: f64,
    pub newest_capacity: u64,
    pub newest_fp_rate: f64,
    pub cuckoo_params: Option<CuckooParams>,
    pub valkey_params: Option<ValkeyParams>,
}

/// A table type together with its layouts.
pub trait Family: Table + Kernels {
    /// All layouts of the family.
    const LAYOUTS: &'static [LayoutDef<Self>];
    /// The default layout, to which a rebuild also converts a filter.
    const DEFAULT_LAYOUT: LayoutId;
    /// The maximum number of layers in a generation. The native layouts stay below 100, and
    /// RedisBloom's at 1,075. valkey-bloom's is unbounded, and this many fit in a header of 1 MiB.
    const MAX_LAYERS: u16 = 8_192;

    /// Returns the layout with `id`, or `None` if this family has no such layout.
    #[inline(always)]
    fn layout(id: LayoutId) -> Option<&'static LayoutDef<Self>> {
        Self::LAYOUTS.iter().find(|layout| layout.id == id)
    }
}

/// A [`FilterConfig`] that is normalized and within all limits of the family `F`.
pub struct ValidatedConfig<F>(FilterConfig, PhantomData<F>);

impl FilterConfig {
    /// Normalizes the parameters, and checks them against the limits of the family `F`.
    #[inline(always)]
    pub fn validate<F: Family>(mut self) -> Result<ValidatedConfig<F>> {
        let layout = F::layout(self.layout).ok_or(Rule::OtherKind)?;
        (layout.normalize)(&mut self)?;
        // valkey-bloom's layout has checked its own, wider limits.
        if self.valkey_params.is_none() {
            validate_capacity(self.capacity)?;
            validate_expansion(self.growth.factor().unwrap_or(0))?;
        }
        if !layout.is_seeded {
            ensure_valid_argument!(
                !self.ignores_case,
                "a filter in the layout {} cannot ignore case; use a native layout",
                layout.name
            )?;
            self.seed = 0;
        }
        if let Some(length_seconds) = self.window_seconds {
            Rule::WindowLength.check((1..=MAX_WINDOW_SECONDS).contains(&length_seconds))?;
            Rule::WindowLayout.check(layout.supports_window)?;
            Rule::WindowGrowth.check(self.growth != Growth::Fixed)?;
            Rule::WindowRebuild.check(!self.is_initializing)?;
        }
        Rule::NoRenewal.check(self.window_seconds.is_some() || !self.no_refresh)?;
        Ok(ValidatedConfig(self, PhantomData))
    }
}

impl<F> Deref for ValidatedConfig<F> {
    type Target = FilterConfig;

    fn deref(&self) -> &FilterConfig {
        &self.0
    }
}
