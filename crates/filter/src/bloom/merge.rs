//! The layer-by-layer union of Bloom filters that have equal parameters.

use fearless_simd::dispatch;

use super::layouts::compact::COMPACT;
use super::table::{BloomTable, Shape};
use crate::batch::kernel::Kernel;
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::{Layer, Table};
use crate::error::{Error, Result, Rule, ensure_valid_argument};
use crate::storage::blocks::popcount;
use crate::storage::budget::{Budget, try_reserve};
use crate::storage::segment::Block;

/// The number of blocks whose union is counted at a time. The union stays in the L1 cache while
/// each source is read once.
const BLOCKS_PER_PASS: usize = 256;

impl Engine<BloomTable> {
    /// Returns a new filter that contains the items of all `sources`; see [`merge`](Self::merge).
    pub fn union(sources: &[&Self], budget: Budget) -> Result<Self> {
        let (first_source, other_sources) = sources.split_first().ok_or(Error::Invalid(
            "a merge requires at least 1 source; got 0".into(),
        ))?;
        ensure_compatible(&first_source.current, sources)?;
        try_reserve(budget, 0, first_source.memory_bytes())?;
        let mut union = Self::from_parts(first_source.current.try_clone()?, None);
        union.inherit_staleness(first_source);
        union.merge(other_sources, budget)?;
        Ok(union)
    }

    /// Inserts the items of all `sources`, and returns true if the filter changed. The item count
    /// is re-estimated from the set bits. Fails without modifying the filter if a layer would
    /// exceed its false-positive rate. A stale source makes the filter stale.
    pub fn merge(&mut self, sources: &[&Self], budget: Budget) -> Result<bool> {
        self.ensure_single_generation()?;
        ensure_compatible(&self.current, sources)?;
        let max_layer_count = sources
            .iter()
            .map(|source| source.current.layers.len())
            .max();

        let mut item_counts = Vec::new();
        let mut new_layers = Vec::new();
        for index in 0..max_layer_count.unwrap_or(0) {
            let destination = self.current.layers.get(index);
            let layers: Vec<_> = destination
                .into_iter()
                .chain(iter_layers_at(sources, index))
                .collect();
            item_counts.push(estimate_union_item_count(&layers, destination.is_some())?);
            if destination.is_none() {
                new_layers.push(layers[0].empty_like());
            }
        }
        for index in 0..self.current.layers.len().min(item_counts.len()) {
            let current_bytes = self.memory_bytes();
            if item_counts[index].is_some() {
                self.current.layers[index]
                    .table
                    .convert_to_dense(budget, current_bytes)?;
            }
        }
        self.append_layers(new_layers, budget)?;

        let mut is_changed = false;
        for (index, (layer, item_count)) in
            self.current.layers.iter_mut().zip(item_counts).enumerate()
        {
            let Some(item_count) = item_count else {
                continue;
            };
            for source in iter_layers_at(sources, index) {
                let mut start = 0;
                for destination in layer.table.segments_mut() {
                    let source_blocks = source.table.read_blocks(start..start + destination.len());
                    dispatch!(Kernel::best().0, _simd => or_assign(destination, &source_blocks));
                    start += destination.len();
                }
            }
            layer.item_count = item_count;
            layer.table.shrink(item_count);
            is_changed = true;
        }
        if is_changed {
            self.edit();
        }
        for source in sources {
            is_changed |= self.inherit_staleness(source);
        }
        let became_dirty = self.set_clean(false);
        Ok(is_changed || became_dirty)
    }

    /// Allocates and appends all of `new_layers`, or none of them on failure.
    fn append_layers(
        &mut self,
        mut new_layers: Vec<Layer<BloomTable>>,
        budget: Budget,
    ) -> Result<()> {
        if new_layers.is_empty() {
            return Ok(());
        }
        try_reserve(
            budget,
            self.memory_bytes(),
            new_layers.iter().map(Layer::memory_bytes).sum(),
        )?;
        for layer in &mut new_layers {
            layer.table.allocate()?;
        }
        self.edit()
            .current
            .edit_layers(|layers| layers.extend(new_layers));
        self.current.opened_layer_count = self.current.layers.len() as u16;
        Ok(())
    }
}

/// Iterates over layer `index` of each source that has such a layer.
fn iter_layers_at<'a>(
    sources: &[&'a Engine<BloomTable>],
    index: usize,
) -> impl Iterator<Item = &'a Layer<BloomTable>> {
    sources
        .iter()
        .filter_map(move |source| source.current.layers.get(index))
}

/// Estimates the item count of the union of `layers`. Returns `None` if `layers[0]` is the
/// destination and already has every bit of the union. Fails if the union is too full.
fn estimate_union_item_count(
    layers: &[&Layer<BloomTable>],
    includes_destination: bool,
) -> Result<Option<u64>> {
    let (union_bit_count, layer_bit_counts) = count_set_bits(layers);
    let capacity = layers[0].capacity;
    let fill_model = layers[0].table.fill_model().ok_or(Rule::Compact)?;
    // If the union has as many set bits as one of the layers, it equals that layer, whose item
    // count is exact.
    match layer_bit_counts
        .iter()
        .position(|&set_bit_count| set_bit_count == union_bit_count)
    {
        Some(0) if includes_destination => Ok(None),
        Some(index) => Ok(Some(layers[index].item_count)),
        None => {
            let max_set_bits = fill_model.compute_max_set_bits(capacity);
            ensure_valid_argument!(
                union_bit_count <= max_set_bits,
                "the union would exceed the error rate: a layer of capacity {capacity} would have \
                 {union_bit_count} set bits, and the limit is {max_set_bits}; create the sources \
                 with a capacity for all items",
            )?;
            let item_count = fill_model.estimate_item_count(union_bit_count);
            Ok(Some(item_count.min(capacity)))
        }
    }
}

/// Fails unless every source has a single generation with the parameters of `reference`.
fn ensure_compatible(
    reference: &Generation<BloomTable>,
    sources: &[&Engine<BloomTable>],
) -> Result<()> {
    // A layout that never grows is defined by its bit count and hash count. Its capacity and rate
    // may be derived values, so they are not compared.
    let is_sized_by_rate = reference.layout().next_layer.is_some();
    let mut longest = reference;
    for source in sources {
        source.ensure_single_generation()?;
        let other = &source.current;
        Rule::Compact.check(reference.layout_id != COMPACT && other.layout_id != COMPACT)?;
        let mut layer_pairs = longest.layers.iter().zip(other.layers.iter());
        let differences = [
            (other.layout_id != reference.layout_id, "layout"),
            (
                is_sized_by_rate && other.fp_rate() != reference.fp_rate(),
                "error rate",
            ),
            (
                is_sized_by_rate && other.capacity() != reference.capacity(),
                "capacity",
            ),
            (other.growth() != reference.growth(), "expansion"),
            (
                other.config().valkey_params != reference.config().valkey_params,
                "seed or tightening ratio",
            ),
            (
                !layer_pairs.all(|(left, right)| has_same_geometry(left, right)),
                "bits or hashes",
            ),
            (other.seed != reference.seed, "seed"),
            (
                other.flags.ignores_case() != reference.flags.ignores_case(),
                "case sensitivity",
            ),
        ];
        if let Some((_, name)) = differences.into_iter().find(|(differs, _)| *differs) {
            return Err(Error::Differs(name));
        }
        if other.layers.len() > longest.layers.len() {
            longest = other;
        }
    }
    Ok(())
}

/// Returns true if the two layers map every hash to the same bits.
fn has_same_geometry(left: &Layer<BloomTable>, right: &Layer<BloomTable>) -> bool {
    match (
        left.table.shape().to_dense(),
        right.table.shape().to_dense(),
    ) {
        (Shape::Blocked(left_shape), Shape::Blocked(right_shape)) => {
            left_shape == right_shape && left.capacity == right.capacity
        }
        (Shape::Standard(left), Shape::Standard(right)) => {
            (left.bit_count, left.hash_count, left.log2_bits)
                == (right.bit_count, right.hash_count, right.log2_bits)
        }
        (Shape::Valkey(left), Shape::Valkey(right)) => left == right,
        _ => false,
    }
}

/// Returns the number of set bits in the union of `layers`, and in each layer.
fn count_set_bits(layers: &[&Layer<BloomTable>]) -> (u64, Vec<u64>) {
    let mut union_bit_count = 0;
    let mut layer_bit_counts = vec![0; layers.len()];
    let block_count = layers[0].table.block_count();
    for start in (0..block_count).step_by(BLOCKS_PER_PASS) {
        let range = start..block_count.min(start + BLOCKS_PER_PASS);
        let union_blocks = &mut [Block::default(); BLOCKS_PER_PASS][..range.len()];
        dispatch!(Kernel::best().0, _simd => {
            for (layer, set_bit_count) in layers.iter().zip(&mut layer_bit_counts) {
                let blocks = layer.table.read_blocks(range.clone());
                or_assign(union_blocks, &blocks);
                *set_bit_count += popcount_blocks(&blocks);
            }
            union_bit_count += popcount_blocks(union_blocks);
        });
    }
    (union_bit_count, layer_bit_counts)
}

#[inline(always)]
fn or_assign(destination: &mut [Block], source_blocks: &[Block]) {
    for (word, source_word) in destination
        .as_flattened_mut()
        .iter_mut()
        .zip(source_blocks.as_flattened())
    {
        *word |= source_word;
    }
}

#[inline(always)]
fn popcount_blocks(blocks: &[Block]) -> u64 {
    let mut set_bit_count = 0;
    for block in blocks {
        set_bit_count += popcount(block);
    }
    set_bit_count
}
