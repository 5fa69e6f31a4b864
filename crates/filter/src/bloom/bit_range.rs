//! Loading a rebuild from bits that a client has set, instead of from items.
//!
//! A [`BitBuilder`] fills a layer that is identical to the first layer of the rebuild's generation.
//! Each [`BitRange`] of it is ORed into that layer, so the items that other clients insert meanwhile
//! are retained, and sending a range twice changes nothing.

use std::ops::Range;

use bytes::BufMut;
use fearless_simd::dispatch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::geometry::fill::FillModel;
use super::layouts::blocked::BLOCKED;
use super::table::{BloomTable, Shape};
use crate::batch::hash::{Hash, Hashes};
use crate::batch::items::Items;
use crate::batch::kernel::Kernel;
use crate::batch::mask::{BATCH_SIZE, BitMask};
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::{Kernels, OnDuplicate, Table};
use crate::engine::layout::ValidatedConfig;
use crate::engine::rebuild_state::RebuildId;
use crate::error::{Error, Result, Rule, ensure_valid_argument};
use crate::storage::blocks::{block, block_mut, popcount};
use crate::storage::budget::Budget;
use crate::storage::segment::Block;

/// The maximum length of a range: 256 KiB, which blocks a server about as long as a bulk add.
const MAX_RANGE_BLOCKS: usize = 4_096;
/// The number of standard deviations by which an estimated item count may exceed the capacity.
const TOLERANCE_STDDEVS: f64 = 4.0;

/// Consecutive blocks of a [`BitBuilder`]'s layer.
#[derive(Clone, Copy)]
pub struct BitRange<'a> {
    /// Identifies the hash function and the layer's dimensions.
    pub shape_id: u64,
    /// The number of items in the whole layer.
    pub item_count: u64,
    /// The index of the first block.
    pub first_block: u64,
    /// The blocks' bytes.
    pub bits: &'a [u8],
}

/// The hashes of items, for [`BitBuilder::insert_hashes`].
pub struct ItemHashes(Vec<Hash>);

/// The first layer of a generation, in a client's memory.
pub struct BitBuilder(Generation<BloomTable>);

impl BitBuilder {
    /// Allocates the first layer of a filter with `config`.
    pub fn new(config: &ValidatedConfig<BloomTable>) -> Result<Self> {
        let mut generation = Generation::<BloomTable>::new_unallocated(config)?;
        generation.layers[0].table.allocate()?;
        Ok(Self(generation))
    }

    /// Returns the number of inserted items that were new.
    pub fn item_count(&self) -> u64 {
        self.0.item_count()
    }

    /// Hashes `items`, none of which may be skipped. Several threads can call this at once.
    pub fn hash_items(&self, items: impl Items) -> ItemHashes {
        let (mut all_hashes, mut hashes) = (Vec::new(), Hashes::new());
        let _infallible = items.for_each_batch(|batch| {
            self.0.hash_all(batch.items, &mut hashes);
            all_hashes.extend_from_slice(&hashes);
            Ok(())
        });
        ItemHashes(all_hashes)
    }

    /// Sets the bits of `hashes`. Fails with [`Error::Full`] beyond the layer's
    /// capacity.
    pub fn insert_hashes(&mut self, hashes: &ItemHashes) -> Result<()> {
        for hashes in hashes.0.chunks(BATCH_SIZE) {
            let (layers, mask) = (&mut self.0.layers, BitMask::first_n(hashes.len()));
            let result =
                BloomTable::insert_hashes(Kernel::best(), layers, hashes, mask, OnDuplicate::Skip);
            if !result.unprocessed.is_empty() {
                return Err(Error::Full);
            }
        }
        Ok(())
    }

    /// Returns a range with no bits, which only tests whether a rebuild accepts this layer.
    pub fn get_empty_range(&self) -> BitRange<'static> {
        BitRange {
            shape_id: compute_shape_id(&self.0),
            item_count: self.item_count(),
            first_block: 0,
            bits: &[],
        }
    }

    /// Calls `emit` with each range until it fails. The ranges have nearly equal lengths, because a
    /// short one would give an imprecise estimate of the item count.
    pub fn try_for_each_range<E>(
        &self,
        mut emit: impl FnMut(BitRange) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let table = &self.0.newest().table;
        let (block_count, segments) = (table.block_count(), table.segments());
        let range_count = block_count.div_ceil(MAX_RANGE_BLOCKS);
        let get_boundary =
            |index: usize| (index as u128 * block_count as u128 / range_count as u128) as usize;
        let mut blocks = Vec::<Block>::new();
        (0..range_count).try_for_each(|range_index| {
            let indices = get_boundary(range_index)..get_boundary(range_index + 1);
            blocks.clear();
            blocks.extend(indices.clone().map(|index| block(segments, index)));
            emit(BitRange {
                first_block: indices.start as u64,
                bits: bytemuck::cast_slice(&blocks),
                ..self.get_empty_range()
            })
        })
    }
}

impl Engine<BloomTable> {
    /// ORs `range` into the first layer of the rebuild `id`, and returns true if the filter changed.
    ///
    /// The layer's item count is raised at once to that of the whole union, so that later inserts
    /// cannot overfill it. That increase is only reserved until the ranges of its items arrive, since
    /// a loader may send those items again instead. If the union exceeds the capacity, this fails and
    /// changes nothing.
    pub fn merge_bit_range(
        &mut self,
        id: RebuildId,
        range: BitRange,
        budget: Budget,
    ) -> Result<bool> {
        Rule::UnknownRebuild.check(self.rebuild_id() == Some(id))?;
        let shape_id = compute_shape_id(&self.current);
        ensure_valid_argument!(
            self.layout() == BLOCKED && range.shape_id == shape_id,
            "the bits are for shape {}, but the rebuild has layout {} and shape {shape_id}",
            range.shape_id,
            self.current.layout().name
        )?;
        let block_count = self.current.layers[0].table.block_count();
        let (blocks, remainder) = range.bits.as_chunks::<{ size_of::<Block>() }>();
        let first_block = range.first_block as usize;
        ensure_valid_argument!(
            remainder.is_empty() && first_block.saturating_add(blocks.len()) <= block_count,
            "the range has {} bytes from block {first_block}; expected whole blocks of 64 bytes, \
             within the layer's {block_count}",
            range.bits.len()
        )?;
        if blocks.is_empty() {
            return Ok(false);
        }
        let (current_bytes, old_reserved_count) = (self.memory_bytes(), self.reserved_item_count());
        let layer = &mut self.current.layers[0];
        layer.table.convert_to_dense(budget, current_bytes)?;
        let indexed_blocks =
            || (first_block..).zip(blocks.iter().copied().map(bytemuck::cast::<_, Block>));

        let (mut old_bit_count, mut range_bit_count, mut union_bit_count) = (0, 0, 0);
        let segments = layer.table.segments();
        dispatch!(Kernel::best().0, _simd => {
            for (index, bits) in indexed_blocks() {
                let old_bits = block(segments, index);
                old_bit_count += popcount(old_bits);
                range_bit_count += popcount(&bits);
                union_bit_count += popcount(&unite_blocks(old_bits, &bits));
            }
        });
        let range_model = FillModel {
            bit_count: 8 * range.bits.len() as u64,
            ..layer.table.fill_model().ok_or(Rule::Compact)?
        };
        // The range is a sample of the layer. The count is exact unless other clients have inserted.
        let other_count = (range_model.estimate_item_count(union_bit_count))
            .saturating_sub(range_model.estimate_item_count(range_bit_count));
        let variance = other_count as f64 * (block_count as f64 / blocks.len() as f64 - 1.0);
        let tolerance = (TOLERANCE_STDDEVS * libm::sqrt(variance)) as u64;
        let union_count = range.item_count.saturating_add(other_count);
        ensure_valid_argument!(
            union_count.saturating_sub(tolerance) <= layer.capacity,
            "the {} items of the bits, with about {other_count} that other clients have added, \
             exceed the capacity of {}",
            range.item_count,
            layer.capacity
        )?;
        let item_count = union_count.clamp(1, layer.capacity).max(layer.item_count);
        let is_repeated = union_bit_count == old_bit_count && item_count == layer.item_count;
        let end_block = first_block + blocks.len();
        if is_repeated && (end_block < block_count || old_reserved_count == 0) {
            return Ok(false);
        }
        let reserved_count = reduce_reserved_count(
            old_reserved_count.saturating_add(item_count - layer.item_count),
            &layer.table,
            first_block..end_block,
        );

        let mut editor = self.edit();
        editor.set_reserved_item_count(reserved_count);
        let layer = &mut editor.current.layers[0];
        layer.item_count = item_count;
        let segments = layer.table.segments_mut();
        for (index, bits) in indexed_blocks() {
            let old_bits = block_mut(segments, index);
            *old_bits = unite_blocks(old_bits, &bits);
        }
        Ok(true)
    }
}

/// Returns the part of `reserved_count` whose items still lack bits, once `table` has received the
/// blocks before and in `range`. An item's last bits are in the last partition.
fn reduce_reserved_count(reserved_count: u64, table: &BloomTable, range: Range<usize>) -> u64 {
    let Shape::Blocked(blocked) = table.shape() else {
        return 0;
    };
    let count_missing_blocks = |received_count: usize| {
        u128::from(
            (blocked.block_count() - received_count as u64).min(blocked.blocks_per_partition),
        )
    };
    (u128::from(reserved_count) * count_missing_blocks(range.end)
        / count_missing_blocks(range.start)) as u64
}

#[inline(always)]
fn unite_blocks(left: &Block, right: &Block) -> Block {
    std::array::from_fn(|lane| left[lane] | right[lane])
}

/// Returns a 63-bit digest of everything that maps an item to the bits of the first layer.
fn compute_shape_id(generation: &Generation<BloomTable>) -> u64 {
    let mut fields = Vec::new();
    fields.put_slice(&[
        generation.layout_id.0,
        generation.flags.ignores_case().into(),
    ]);
    generation.layers[0].table.write_shape(&mut fields);
    xxh3_64_with_seed(&fields, generation.seed) >> 1
}
