//! A generation: a list of layers that share a hash function and a target false-positive rate. It
//! grows by appending layers (Almeida et al., "Scalable Bloom Filters", 2007).

use super::config::{FilterConfig, Growth, LayoutId};
use super::layer::{Layer, SupportsRemove};
use super::layer_list::{LayerList, Sizing};
use super::layout::{Family, LayerOps, LayoutDef, NextLayer, SizeLayerFn};
use crate::batch::hash::{Hash, Hashes, xxh3_all};
use crate::batch::lowercase::with_lowercase_items;
use crate::error::{Error, Result, Rule, ensure_valid_argument};

/// The `expansion` stored for a non-scaling filter, as in RedisBloom's header.
const UNUSED_EXPANSION: u32 = 2;

/// The field types are chosen so that an [`Engine`](super::filter::Engine) of Bloom tables occupies
/// 80 bytes, which is an allocator size class.
#[derive(Debug)]
pub struct Generation<F> {
    pub seed: u64,
    /// Ordered from oldest to newest, and never empty. Only the newest layer receives new items.
    pub layers: LayerList<F>,
    pub expansion: u32,
    /// The number of layers created so far, including freed ones.
    pub opened_layer_count: u16,
    /// Must not change after creation, like `layout_id`: the [`Sizing`] may be derived from both.
    pub flags: GenerationFlags,
    /// The id of one of `F::LAYOUTS`.
    pub layout_id: LayoutId,
}

/// A generation's boolean parameters, in one byte.
#[derive(Clone, Copy, Debug)]
pub struct GenerationFlags(u8);

impl GenerationFlags {
    const GROWS: u8 = 1;
    const IGNORES_CASE: u8 = 2;

    #[inline]
    fn new(grows: bool, ignores_case: bool) -> Self {
        Self((Self::GROWS * u8::from(grows)) | (Self::IGNORES_CASE * u8::from(ignores_case)))
    }

    #[inline(always)]
    pub fn grows(self) -> bool {
        self.0 & Self::GROWS != 0
    }

    #[inline(always)]
    pub fn ignores_case(self) -> bool {
        self.0 & Self::IGNORES_CASE != 0
    }
}

impl<F: Family> Generation<F> {
    /// Creates a generation with one unallocated layer.
    #[inline]
    pub fn new_unallocated(config: &FilterConfig) -> Result<Self> {
        let layout = F::layout(config.layout).ok_or(Rule::OtherKind)?;
        let first_layer = (layout.first_layer)(config)?;
        Ok(Self::from_layers(config, [first_layer]))
    }

    #[inline]
    pub fn from_layers(config: &FilterConfig, layers: impl IntoIterator<Item = Layer<F>>) -> Self {
        let mut generation = Self {
            seed: config.seed,
            layers: LayerList::default(),
            expansion: match config.growth {
                Growth::Expansion(factor) => factor,
                Growth::Fixed => UNUSED_EXPANSION,
            },
            opened_layer_count: 0,
            flags: GenerationFlags::new(config.growth.factor().is_some(), config.ignores_case),
            layout_id: config.layout,
        };
        let sizing = Sizing {
            capacity: config.capacity,
            fp_rate: config.fp_rate,
        };
        generation.set_layers(layers, sizing);
        generation.reset_opened_layer_count();
        generation
    }

    /// Returns a generation with `layers` and this one's parameters.
    fn with_layers(&self, layers: impl IntoIterator<Item = Layer<F>>) -> Self {
        let mut generation = Self {
            layers: LayerList::default(),
            ..*self
        };
        generation.set_layers(layers, self.sizing());
        generation
    }

    /// Applies `edit` to the list of layers, which it may resize.
    pub fn edit_layers(&mut self, edit: impl FnOnce(&mut Vec<Layer<F>>)) {
        let sizing = self.sizing();
        let mut layers = std::mem::take(&mut self.layers).into_vec();
        edit(&mut layers);
        self.set_layers(layers, sizing);
    }

    /// Stores `layers`: inline if there is one, and `sizing` can be derived from it.
    #[inline(always)]
    fn set_layers(&mut self, layers: impl IntoIterator<Item = Layer<F>>, sizing: Sizing) {
        let mut layers = layers.into_iter().fuse();
        self.layers = match (layers.next(), layers.next()) {
            (Some(layer), None) if self.derive_sizing(&layer) == sizing => LayerList::Inline(layer),
            (first, second) => {
                let layers = first.into_iter().chain(second).chain(layers);
                LayerList::Boxed(layers.collect(), sizing)
            }
        };
    }

    /// Returns the sizing that would give `first_layer`. Rounding makes the rate inexact for about
    /// one in ten random rates.
    #[inline]
    fn derive_sizing(&self, first_layer: &Layer<F>) -> Sizing {
        let fp_fraction = if self.flags.grows() {
            (self.layout().first_layer_fp_fraction)(&first_layer.table)
        } else {
            1.0
        };
        Sizing {
            capacity: first_layer.capacity,
            fp_rate: first_layer.fp_rate / fp_fraction,
        }
    }

    #[inline]
    fn sizing(&self) -> Sizing {
        match &self.layers {
            LayerList::Inline(layer) => self.derive_sizing(layer),
            LayerList::Boxed(_, sizing) => *sizing,
        }
    }

    /// Returns the capacity of the first layer, even if that has been freed.
    #[inline]
    pub fn capacity(&self) -> u64 {
        self.sizing().capacity
    }

    /// Returns the target false-positive rate.
    #[inline]
    pub fn fp_rate(&self) -> f64 {
        self.sizing().fp_rate
    }

    #[inline(always)]
    pub fn layout(&self) -> &'static LayoutDef<F> {
        F::layout(self.layout_id).expect("layout_id was validated when the generation was created")
    }

    pub fn growth(&self) -> Growth {
        Growth::new(self.flags.grows(), self.expansion)
    }

    pub fn config(&self) -> FilterConfig {
        FilterConfig {
            seed: self.seed,
            growth: self.growth(),
            ignores_case: self.flags.ignores_case(),
            cuckoo_params: self.newest().table.cuckoo_params(),
            valkey_params: self.newest().table.valkey_params(),
            ..FilterConfig::new(self.layout_id, self.capacity(), self.fp_rate())
        }
    }

    /// Returns an unallocated generation with the shape that this one had when it was created.
    pub fn empty_like(&self) -> Result<Self> {
        let has_freed_layers = self.layers.len() < usize::from(self.opened_layer_count);
        if has_freed_layers || self.layout().has_ribbon_layer {
            return Self::new_unallocated(&*self.config().validate::<F>()?);
        }
        Ok(Self {
            opened_layer_count: 1,
            ..self.with_layers([self.layers[0].empty_like()])
        })
    }

    #[inline]
    pub fn allocate(&mut self) -> Result<()> {
        self.layers
            .iter_mut()
            .try_for_each(|layer| layer.table.allocate_minimal())
    }

    /// Drops the generation, freeing large layers on the background thread.
    pub fn free_async(self) {
        self.layers.free_async();
    }

    pub fn try_clone(&self) -> Result<Self> {
        let layers = self
            .layers
            .iter()
            .map(Layer::try_clone)
            .collect::<Result<Vec<_>>>()?;
        Ok(self.with_layers(layers))
    }

    #[inline(always)]
    pub fn hash(&self, item: &[u8]) -> Hash {
        if self.flags.ignores_case() {
            return self.hash_lowercase(item);
        }
        match F::layout(F::DEFAULT_LAYOUT) {
            // The default layout is a constant, so the compiler can inline its hash function.
            Some(layout) if self.layout_id == F::DEFAULT_LAYOUT => (layout.hash)(item, self),
            _ => (self.layout().hash)(item, self),
        }
    }

    #[inline(never)]
    fn hash_lowercase(&self, item: &[u8]) -> Hash {
        (self.layout().hash)(&item.to_ascii_lowercase(), self)
    }

    #[inline(always)]
    pub fn hash_all(&self, items: &[&[u8]], hashes: &mut Hashes) {
        let mut hash_items = |items: &[&[u8]]| (self.layout().hash_all)(items, self, hashes);
        if self.flags.ignores_case() {
            with_lowercase_items(items, &mut hash_items);
        } else {
            hash_items(items);
        }
    }

    /// The [`LayoutDef::hash`] of the native layouts.
    #[inline(always)]
    pub fn hash_xxh3(item: &[u8], generation: &Self) -> Hash {
        Hash::xxh3(item, generation.seed)
    }

    /// The [`LayoutDef::hash_all`] of the native layouts.
    pub fn hash_all_xxh3(items: &[&[u8]], generation: &Self, hashes: &mut Hashes) {
        xxh3_all(items, generation.seed, hashes);
    }

    /// Returns true if an item has the same hash in both generations of one filter.
    pub fn has_same_hash(&self, other: &Self) -> bool {
        self.seed == other.seed && self.layout_id == other.layout_id
    }

    #[inline(always)]
    pub fn newest(&self) -> &Layer<F> {
        &self.layers[self.layers.len() - 1]
    }

    #[inline]
    pub fn memory_bytes(&self) -> u64 {
        self.layers.iter().map(Layer::memory_bytes).sum()
    }

    #[inline]
    pub fn item_count(&self) -> u64 {
        self.layers
            .iter()
            .map(|layer| layer.item_count)
            .fold(0, u64::saturating_add)
    }

    pub fn distinct_count(&self) -> u64 {
        self.layers
            .iter()
            .map(|layer| layer.table.distinct_count(layer.item_count))
            .fold(0, u64::saturating_add)
    }

    #[inline]
    pub fn total_capacity(&self) -> u64 {
        self.layers
            .iter()
            .map(|layer| layer.capacity)
            .fold(0, u64::saturating_add)
    }

    /// Returns the unallocated layer that growth would append, or [`Error::Full`] if the generation
    /// does not grow.
    pub fn plan_next_layer(&self) -> Result<Layer<F>> {
        match self.layout().next_layer {
            Some(size_layer) if self.flags.grows() => self.plan_layer(size_layer),
            _ => Err(Error::Full),
        }
    }

    /// Returns the unallocated layer for
    /// [`Engine::append_overflow_layer`](super::filter::Engine::append_overflow_layer), or
    /// [`Error::Full`] if the layout has none.
    pub fn plan_overflow_layer(&self) -> Result<Layer<F>> {
        self.plan_layer(self.layout().overflow_layer.ok_or(Error::Full)?)
    }

    fn plan_layer(&self, size_layer: SizeLayerFn<F>) -> Result<Layer<F>> {
        let layer = size_layer(&NextLayer {
            layer_number: self.opened_layer_count.saturating_add(1),
            capacity: self.newest().capacity.saturating_mul(self.expansion.into()),
            total_capacity: self.total_capacity(),
            target_fp_rate: self.fp_rate(),
            newest_capacity: self.newest().capacity,
            newest_fp_rate: self.newest().fp_rate,
            cuckoo_params: self.newest().table.cuckoo_params(),
            valkey_params: self.newest().table.valkey_params(),
        })?;
        ensure_valid_argument!(
            self.layers.len() < F::MAX_LAYERS.into(),
            "the filter has reached the limit of {} layers; rebuild it with a larger capacity",
            F::MAX_LAYERS,
        )?;
        Ok(layer)
    }

    pub fn append(&mut self, layer: Layer<F>) {
        self.edit_layers(|layers| layers.push(layer));
        self.opened_layer_count = self.opened_layer_count.saturating_add(1);
    }

    /// Stops counting freed layers, for a layout that frees its newest layers and later recreates
    /// them with the same sizes.
    pub fn reset_opened_layer_count(&mut self) {
        self.opened_layer_count = self.layers.len() as u16;
    }

    /// Returns the layout's [`LayerOps`]. Only multiset families have any, so the check compiles
    /// away for the others.
    #[inline(always)]
    pub fn custom_ops(&self) -> Option<&'static LayerOps<F>> {
        if !F::IS_MULTISET || self.layout_id == F::DEFAULT_LAYOUT {
            return None;
        }
        self.layout().custom_ops.as_ref()
    }

    /// Frees the layers that match no item, except the newest.
    #[inline]
    pub fn free_empty_layers(&mut self)
    where
        F: SupportsRemove,
    {
        while let [older @ .., _newest] = &*self.layers
            && let Some(index) = older.iter().position(|layer| layer.table.is_empty())
        {
            self.edit_layers(|layers| layers.remove(index).free_async());
        }
    }
}
