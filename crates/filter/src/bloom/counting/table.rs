//! The table of a counting Bloom filter: insertion, removal and counting.

use fearless_simd::{Simd, prelude::*};

use super::spill::Spill;
use super::spill_table::{SPILLED, SpillTable, iter_counters};
use super::{BlockCounts, unary};
use crate::batch::hash::Hash;
use crate::batch::kernel::{self, PREFETCH_LOOKAHEAD};
use crate::batch::mask::{BitMask, InsertResult};
use crate::bloom::geometry::blocked::Blocked;
use crate::bloom::geometry::probe::{self, Geometry};
use crate::engine::layer::{FillEstimate, OnDuplicate, SupportsRemove, Table};
use crate::error::Result;
use crate::storage::blocks::{BLOCK_BITS, BlockArray, block, block_mut, is_cached, popcount};
use crate::storage::budget::{Budget, allocation_size};
use crate::storage::segment::{Block, Defragmenter};

/// Spills are prefetched if more than one block in this many has spilled. Below that fraction, the
/// spill table lookups cost more than prefetching saves.
const SPILL_PREFETCH_DIVISOR: usize = 8;

/// One table of a counting Bloom filter, and the type that identifies that family.
#[derive(Debug)]
pub struct CountingTable {
    pub(crate) shape: Blocked,
    pub(super) blocks: BlockArray,
    /// Boxed, so that all layer fields that a lookup reads fit in one cache line.
    pub(super) counts: Box<Counts>,
}

/// The state that lookups do not read.
#[derive(Debug)]
pub(super) struct Counts {
    /// The number of set bits at which the layer reaches its false-positive rate.
    max_set_bits: u64,
    pub set_bit_count: u64,
    /// The unary code block for each block of bits.
    pub codes: BlockArray,
    pub spills: SpillTable,
}

impl CountingTable {
    /// Returns an unallocated table that is full at `max_set_bits` set bits.
    pub(crate) fn new(shape: Blocked, max_set_bits: u64) -> Self {
        let counts = Counts {
            max_set_bits,
            set_bit_count: 0,
            codes: BlockArray::default(),
            spills: SpillTable::new(),
        };
        Self {
            shape,
            blocks: BlockArray::default(),
            counts: Box::new(counts),
        }
    }

    pub(crate) fn max_set_bits(&self) -> u64 {
        self.counts.max_set_bits
    }

    #[inline(always)]
    pub(super) fn block_count(&self) -> usize {
        self.shape.block_count() as usize
    }

    /// Prefetches the spills of the hashes selected by `mask`. Accessing a spill takes three
    /// dependent cache misses, which this loop overlaps across items.
    #[inline(never)]
    fn prefetch_spills(&self, hashes: &[Hash], mask: BitMask) {
        for probe_index in 0..self.shape.probe_count() {
            let block_indices = mask.indices().map(|index| {
                self.shape
                    .locate_probe(hashes[index], probe_index)
                    .block_index
            });
            block_indices
                .filter_map(|block_index| self.counts.spills.get(block_index))
                .for_each(Spill::prefetch);
        }
    }

    /// Prefetches the first blocks of the hash that is [`PREFETCH_LOOKAHEAD`] after `index`.
    #[inline(always)]
    fn prefetch_ahead(&self, hashes: &[Hash], index: usize) {
        if let Some(hash) = hashes.get(index + PREFETCH_LOOKAHEAD) {
            let block_index = self.shape.locate_probe(*hash, 0).block_index;
            kernel::prefetch(block(self.blocks.segments(), block_index));
            kernel::prefetch(block(self.counts.codes.segments(), block_index));
        }
    }

    /// Increments all counters of `hash` if `IS_INCREMENT`. Otherwise decrements them, and all must
    /// be nonzero.
    #[inline(always)]
    fn update_counters<S: Simd, const IS_INCREMENT: bool>(&mut self, simd: S, hash: Hash) {
        let shape = self.shape;
        let counts = &mut *self.counts;
        for probe_index in 0..shape.probe_count() {
            let probe = shape.locate_probe(hash, probe_index);
            let mask = shape.expand_mask(simd, probe.pattern);
            let bits = block_mut(self.blocks.segments_mut(), probe.block_index);
            let code = block_mut(counts.codes.segments_mut(), probe.block_index);
            let unary_flip_count = if code[0] == SPILLED[0] {
                None
            } else if IS_INCREMENT {
                unary::increment(simd, bits, code, mask)
            } else {
                Some(unary::decrement(simd, bits, code, mask))
            };
            let flip_count = match unary_flip_count {
                Some(flip_count) => flip_count,
                None => counts.spills.update_counters(
                    probe.block_index,
                    bits,
                    code,
                    mask.to_array(),
                    IS_INCREMENT,
                ),
            };
            if IS_INCREMENT {
                counts.set_bit_count += flip_count;
            } else {
                counts.set_bit_count -= flip_count;
            }
        }
    }

    /// Decodes the counts of the block at `index`.
    pub(super) fn decode_counts(&self, index: usize) -> BlockCounts {
        let bits: &Block = block(self.blocks.segments(), index);
        match self.counts.spills.get(index) {
            Some(spill) => spill.unpack_counts(popcount(bits) as usize),
            None => unary::decode(bits, block(self.counts.codes.segments(), index)),
        }
    }
}

impl Table for CountingTable {
    const IS_MULTISET: bool = true;

    fn empty_like(&self) -> Self {
        Self::new(self.shape, self.max_set_bits())
    }

    fn allocate(&mut self) -> Result<()> {
        let block_count = self.block_count();
        self.blocks.allocate_all(block_count)?;
        self.counts.codes.allocate_all(block_count)
    }

    fn try_clone(&self) -> Result<Self> {
        let blocks = self.blocks.try_clone(self.block_count())?;
        let codes = self.counts.codes.try_clone(self.block_count())?;
        let counts = Counts {
            codes,
            spills: self.counts.spills.clone(),
            ..*self.counts
        };
        Ok(Self {
            shape: self.shape,
            blocks,
            counts: Box::new(counts),
        })
    }

    #[inline]
    fn memory_bytes(&self) -> u64 {
        allocation_size(size_of::<Counts>())
            + 2 * BlockArray::memory_bytes(self.block_count())
            + self.counts.spills.memory_bytes()
    }

    fn allocated_bytes(&self) -> u64 {
        let block_bytes = self.blocks.allocated_bytes() + self.counts.codes.allocated_bytes();
        allocation_size(size_of::<Counts>()) + block_bytes + self.counts.spills.memory_bytes()
    }

    fn relocate(&mut self, defragmenter: &mut impl Defragmenter) {
        self.blocks.relocate(defragmenter);
        self.counts.codes.relocate(defragmenter);
    }

    #[inline(always)]
    fn contains<S: Simd>(&self, simd: S, hash: Hash) -> bool {
        probe::contains(simd, self.shape, self.blocks.segments(), hash)
    }

    #[inline(always)]
    fn contains_batch<S: Simd>(&self, simd: S, hashes: &[Hash], mask: BitMask) -> BitMask {
        probe::contains_batch(simd, self.shape, self.blocks.segments(), hashes, mask)
    }

    #[inline(always)]
    fn prefetch(&self, hashes: &[Hash], mask: BitMask) {
        if is_cached(self.blocks.segments()) {
            return;
        }
        probe::prefetch(self.shape, self.blocks.segments(), hashes, mask);
        probe::prefetch(self.shape, self.counts.codes.segments(), hashes, mask);
        if self.counts.spills.len() > self.block_count() / SPILL_PREFETCH_DIVISOR {
            self.prefetch_spills(hashes, mask);
        }
    }

    /// Stops at a new item only if `remaining_capacity` is used up and the table has `max_set_bits`
    /// set bits, so neither duplicates nor insert/remove churn make the table full.
    #[inline(always)]
    fn insert<S: Simd>(
        &mut self,
        simd: S,
        hashes: &[Hash],
        mask: BitMask,
        remaining_capacity: u64,
        on_duplicate: OnDuplicate,
    ) -> InsertResult {
        let mut new_items = BitMask::EMPTY;
        let mut inserted_count = 0;
        for index in mask.indices() {
            self.prefetch_ahead(hashes, index);
            if on_duplicate == OnDuplicate::Skip && self.contains(simd, hashes[index]) {
                continue;
            }
            let set_bits_before = self.counts.set_bit_count;
            let is_full =
                inserted_count >= remaining_capacity && set_bits_before >= self.max_set_bits();
            if is_full && !self.contains(simd, hashes[index]) {
                return InsertResult::stopped_at(index, new_items);
            }
            self.update_counters::<S, true>(simd, hashes[index]);
            inserted_count += 1;
            new_items.set_if(index, self.counts.set_bit_count != set_bits_before);
        }
        InsertResult::complete(new_items)
    }

    #[inline]
    fn needs_memory(&self) -> bool {
        self.counts.spills.needs_memory()
    }

    fn reserve_memory(&mut self, budget: Budget, current_bytes: u64) -> Result<()> {
        self.counts.spills.reserve_memory(budget, current_bytes)
    }

    fn bit_count(&self) -> u64 {
        self.stored_bit_count()
    }

    fn stored_bit_count(&self) -> u64 {
        self.shape.block_count() * BLOCK_BITS
    }

    fn hash_count(&self) -> u32 {
        self.shape.hash_count()
    }

    fn distinct_count(&self, item_count: u64) -> u64 {
        item_count.min(
            self.shape
                .fill_model()
                .estimate_item_count(self.counts.set_bit_count),
        )
    }

    fn estimate_fill(&self) -> FillEstimate {
        self.shape
            .estimate_fill(|index| *block(self.blocks.segments(), index))
    }
}

impl SupportsRemove for CountingTable {
    #[inline(always)]
    fn remove<S: Simd>(&mut self, simd: S, hashes: &[Hash], mask: BitMask) -> BitMask {
        let mut removed = BitMask::EMPTY;
        for index in mask.indices() {
            self.prefetch_ahead(hashes, index);
            if self.contains(simd, hashes[index]) {
                self.update_counters::<S, false>(simd, hashes[index]);
                removed.set_if(index, true);
            }
        }
        removed
    }

    /// Returns the minimum of the counters of `hash`.
    fn count<S: Simd>(&self, simd: S, hash: Hash) -> u64 {
        // A closure would be compiled without the kernel's instruction set.
        let mut min_count = None;
        for probe_index in 0..self.shape.probe_count() {
            let probe = self.shape.locate_probe(hash, probe_index);
            let bits = *block(self.blocks.segments(), probe.block_index);
            let mask = self.shape.expand_mask(simd, probe.pattern).to_array();
            let counts = self.decode_counts(probe.block_index);
            min_count = iter_counters(bits, mask)
                .map(|counter| counts[counter.rank])
                .chain(min_count)
                .min();
        }
        min_count.unwrap_or(0)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.counts.set_bit_count == 0
    }
}
