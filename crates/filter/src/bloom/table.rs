//! The table of a non-counting Bloom filter: a bit array in the blocked or standard geometry, or a
//! ribbon filter.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Simd;

use super::geometry::blocked::Blocked;
use super::geometry::fill::FillModel;
use super::geometry::probe;
use super::geometry::standard::Standard;
use super::layouts::valkey::ValkeyShape;
pub use super::table_storage::{BloomTable, Shape};
use crate::batch::hash::Hash;
use crate::batch::mask::{BitMask, InsertResult};
use crate::engine::config::ValkeyParams;
use crate::engine::layer::{FillEstimate, OnDuplicate, Table};
use crate::error::Result;
use crate::ribbon::shape::Ribbon;
use crate::storage::blocks::{BLOCK_BITS, BlockArray, is_cached};
use crate::storage::budget::Budget;
use crate::storage::segment::{Block, Defragmenter, Segment};

/// The part of a [`Shape`] that maps hashes to bits.
#[derive(Clone, Copy)]
#[repr(u8)]
enum TableGeometry {
    Blocked(Blocked),
    Standard(Standard),
    Ribbon(Ribbon),
}

impl Shape<'_> {
    #[inline(always)]
    fn geometry(self) -> TableGeometry {
        match self {
            Self::Blocked(blocked) => TableGeometry::Blocked(blocked),
            Self::Sparse(sparse) => TableGeometry::Blocked(sparse.geometry()),
            Self::Standard(standard) => TableGeometry::Standard(standard),
            Self::Valkey(shape) => TableGeometry::Standard(shape.standard),
            Self::Ribbon(ribbon) => TableGeometry::Ribbon(ribbon),
        }
    }
}

/// Evaluates `$on_geometry` with `$geometry` bound to the table's geometry, monomorphized for each
/// kind. For a ribbon table, evaluates `$on_ribbon` instead. The table must not be sparse.
macro_rules! with_geometry {
    ($table:expr, $geometry:ident => $on_geometry:expr, $ribbon:pat => $on_ribbon:expr) => {
        match $table.shape().geometry() {
            TableGeometry::Blocked($geometry) => $on_geometry,
            TableGeometry::Standard(standard) => {
                let $geometry = standard.to_prober();
                $on_geometry
            }
            TableGeometry::Ribbon($ribbon) => $on_ribbon,
        }
    };
}

impl BloomTable {
    #[inline]
    pub(crate) fn from_blocked(shape: Blocked) -> Self {
        Self::new(Shape::Blocked(shape), BlockArray::default())
    }

    pub(crate) fn from_standard(shape: Standard) -> Self {
        Self::new(Shape::Standard(shape), BlockArray::default())
    }

    pub(crate) fn from_valkey(shape: ValkeyShape) -> Self {
        Self::new(Shape::Valkey(&shape), BlockArray::default())
    }

    pub(crate) fn from_ribbon(ribbon: Ribbon) -> Self {
        let blocks = BlockArray::with_segment_size(ribbon.segment_bytes());
        Self::new(Shape::Ribbon(ribbon), blocks)
    }

    /// Returns the blocks' segments.
    #[inline(always)]
    pub(crate) fn segments(&self) -> &[Segment] {
        self.blocks().segments()
    }

    #[inline(always)]
    pub(crate) fn segments_mut(&mut self) -> &mut [Segment] {
        self.blocks_mut().segments_mut()
    }

    #[inline(always)]
    pub(crate) fn block_count(&self) -> usize {
        self.stored_bit_count().div_ceil(BLOCK_BITS) as usize
    }

    /// Returns the length of the block array.
    #[inline]
    fn storage_block_count(&self) -> usize {
        match self.shape() {
            Shape::Sparse(_) => self.segments()[0].len(),
            _ => self.block_count(),
        }
    }

    /// Returns `None` for a ribbon table, whose set-bit count is independent of its item count.
    pub(crate) fn fill_model(&self) -> Option<FillModel> {
        match self.shape().geometry() {
            TableGeometry::Blocked(blocked) => Some(blocked.fill_model()),
            TableGeometry::Standard(standard) => Some(standard.fill_model()),
            TableGeometry::Ribbon(_) => None,
        }
    }

    /// Returns the blocks in `range`, which must lie within one segment of the default size.
    pub(crate) fn read_blocks(&self, range: Range<usize>) -> Cow<'_, [Block]> {
        if let Shape::Sparse(sparse) = self.shape() {
            return range
                .map(|index| sparse.read_block(self.blocks(), index))
                .collect();
        }
        let bytes = self.blocks().read(
            range.start * size_of::<Block>(),
            range.len() * size_of::<Block>(),
        );
        bytemuck::cast_slice(bytes).into()
    }

    pub(crate) fn write_shape(&self, out: &mut Vec<u8>) {
        match self.shape() {
            Shape::Blocked(blocked) => blocked.write(out),
            Shape::Sparse(sparse) => sparse.geometry().write(out),
            Shape::Standard(standard) => standard.write(out),
            Shape::Valkey(shape) => shape.write(out),
            Shape::Ribbon(ribbon) => ribbon.write(out),
        }
    }
}

impl Table for BloomTable {
    const IS_MULTISET: bool = false;

    fn empty_like(&self) -> Self {
        Self::new(self.shape().to_dense(), self.blocks().empty_like())
    }

    #[inline]
    fn allocate(&mut self) -> Result<()> {
        let block_count = self.storage_block_count();
        self.blocks_mut().allocate_all(block_count)
    }

    #[inline]
    fn allocate_minimal(&mut self) -> Result<()> {
        self.allocate_sparse_or_dense()
    }

    fn expand(&mut self, item_count: u64, budget: Budget, current_bytes: u64) -> Result<bool> {
        let Shape::Sparse(sparse) = self.shape() else {
            return Ok(false);
        };
        self.expand_sparse(sparse, item_count, budget, current_bytes)?;
        Ok(true)
    }

    fn shrink(&mut self, item_count: u64) {
        if let Some(table) = self.try_to_sparse(item_count) {
            *self = table;
        }
    }

    fn try_clone(&self) -> Result<Self> {
        let blocks = self.blocks().try_clone(self.storage_block_count())?;
        Ok(Self::new(self.shape(), blocks))
    }

    #[inline]
    fn memory_bytes(&self) -> u64 {
        let block_count = self.storage_block_count();
        let block_bytes = match self.shape() {
            Shape::Ribbon(ribbon) => {
                BlockArray::memory_bytes_with_segment_size(ribbon.segment_bytes(), block_count)
            }
            _ => BlockArray::memory_bytes(block_count),
        };
        block_bytes + self.boxed_bytes()
    }

    fn allocated_bytes(&self) -> u64 {
        self.blocks().allocated_bytes()
    }

    fn relocate(&mut self, defragmenter: &mut impl Defragmenter) {
        self.relocate_shape(defragmenter);
        self.blocks_mut().relocate(defragmenter);
    }

    #[inline(always)]
    fn contains<S: Simd>(&self, simd: S, hash: Hash) -> bool {
        if let Shape::Sparse(sparse) = self.shape() {
            return !sparse
                .contains_batch(self.blocks(), &[hash], BitMask::SINGLE)
                .is_empty();
        }
        with_geometry!(self, geometry => probe::contains(simd, geometry, self.segments(), hash),
            ribbon => ribbon.contains(simd, self.segments(), hash))
    }

    #[inline(always)]
    fn contains_batch<S: Simd>(&self, simd: S, hashes: &[Hash], mask: BitMask) -> BitMask {
        if let Shape::Sparse(sparse) = self.shape() {
            return sparse.contains_batch(self.blocks(), hashes, mask);
        }
        with_geometry!(
            self,
            geometry => probe::contains_batch(simd, geometry, self.segments(), hashes, mask),
            ribbon => ribbon.contains_batch(simd, self.segments(), hashes, mask)
        )
    }

    #[inline(always)]
    fn prefetch(&self, hashes: &[Hash], mask: BitMask) {
        let segments = self.segments();
        if !is_cached(segments) {
            with_geometry!(
                self,
                geometry => probe::prefetch(geometry, segments, hashes, mask),
                _ => ()
            );
        }
    }

    #[inline(always)]
    fn insert<S: Simd>(
        &mut self,
        simd: S,
        hashes: &[Hash],
        mask: BitMask,
        remaining_capacity: u64,
        _: OnDuplicate,
    ) -> InsertResult {
        if let Some((sparse, blocks)) = self.as_sparse_mut() {
            return sparse.insert(blocks, hashes, mask, remaining_capacity);
        }
        with_geometry!(
            self,
            geometry => {
                probe::insert(simd, geometry, self.segments_mut(), hashes, mask, remaining_capacity)
            },
            // A ribbon table is immutable, so the first absent item needs another layer.
            ribbon => match mask.without(ribbon.contains_batch(simd, self.segments(), hashes, mask)) {
                BitMask::EMPTY => InsertResult::complete(BitMask::EMPTY),
                absent => InsertResult::stopped_at(absent.lowest_index(), BitMask::EMPTY),
            }
        )
    }

    fn bit_count(&self) -> u64 {
        self.fill_model()
            .map_or(self.stored_bit_count(), |model| model.bit_count)
    }

    #[inline(always)]
    fn stored_bit_count(&self) -> u64 {
        match self.shape().geometry() {
            TableGeometry::Blocked(blocked) => blocked.block_count() * BLOCK_BITS,
            TableGeometry::Standard(standard) => standard.bit_count,
            TableGeometry::Ribbon(ribbon) => ribbon.block_count() * BLOCK_BITS,
        }
    }

    fn hash_count(&self) -> u32 {
        match self.shape().geometry() {
            TableGeometry::Blocked(blocked) => blocked.hash_count(),
            TableGeometry::Standard(standard) => standard.hash_count.into(),
            TableGeometry::Ribbon(ribbon) => ribbon.column_count.into(),
        }
    }

    fn estimate_fill(&self) -> FillEstimate {
        match self.shape().geometry() {
            TableGeometry::Blocked(blocked) => {
                blocked.estimate_fill(|index| self.read_blocks(index..index + 1)[0])
            }
            TableGeometry::Standard(standard) => standard.estimate_fill(self.blocks()),
            TableGeometry::Ribbon(ribbon) => FillEstimate {
                fill_ratio: 0.5,
                fp_rate: ribbon.fp_rate(),
            },
        }
    }

    fn valkey_params(&self) -> Option<ValkeyParams> {
        match self.shape() {
            Shape::Valkey(shape) => Some(shape.params),
            _ => None,
        }
    }
}
