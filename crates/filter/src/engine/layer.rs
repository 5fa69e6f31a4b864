//! A layer: a fixed-size table with the capacity and false-positive rate that it was sized for.
//! Also the traits that a table type implements.

use std::fmt::Debug;

use fearless_simd::Simd;

use super::config::{CuckooParams, ValkeyParams};
use crate::batch::hash::Hash;
use crate::batch::kernel::Kernel;
use crate::batch::mask::{BitMask, InsertResult};
use crate::error::{Result, ensure_valid_data};
use crate::storage::background;
use crate::storage::budget::Budget;
use crate::storage::segment::Defragmenter;

/// Statistics estimated from a sample of a filter's bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FillEstimate {
    /// The fraction of bits that are set, or of slots that are occupied.
    pub fill_ratio: f64,
    /// The false-positive rate at the current fill ratio.
    pub fp_rate: f64,
}

/// How a multiset table handles the insert of an item that it already contains.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnDuplicate {
    /// Increment the item's count.
    #[default]
    Count,
    /// Leave the table unchanged.
    Skip,
}

/// The data structure that stores a layer's items. For planning and loading, a table can be sized
/// but unallocated; it must not be probed in that state.
pub trait Table: Sized + Debug + Send + Sync + 'static {
    /// True if the table counts duplicates, so that inserting a present item modifies it.
    const IS_MULTISET: bool;

    /// Returns an unallocated table of the same shape.
    fn empty_like(&self) -> Self;
    /// Allocates the parts that are still unallocated, as empty.
    fn allocate(&mut self) -> Result<()>;
    /// Like [`allocate`](Self::allocate), but may choose a smaller form that
    /// [`expand`](Self::expand) enlarges as items arrive.
    #[inline]
    fn allocate_minimal(&mut self) -> Result<()> {
        self.allocate()
    }
    /// Returns a deep copy.
    fn try_clone(&self) -> Result<Self>;
    /// Returns the memory usage of the table's current form, when fully allocated.
    fn memory_bytes(&self) -> u64;
    /// Returns the memory allocated so far.
    fn allocated_bytes(&self) -> u64;
    /// Offers the table's small allocations to `defragmenter`.
    fn relocate(&mut self, defragmenter: &mut impl Defragmenter);

    /// Returns true if the table may contain `hash`.
    fn contains<S: Simd>(&self, simd: S, hash: Hash) -> bool;
    /// Returns the indices in `mask` whose hash the table may contain.
    fn contains_batch<S: Simd>(&self, simd: S, hashes: &[Hash], mask: BitMask) -> BitMask;
    /// Prefetches the memory that inserting or removing the hashes in `mask` would access.
    fn prefetch(&self, hashes: &[Hash], mask: BitMask);
    /// Inserts `hashes[i]` for each index `i` in `mask`, in ascending order. Stops at the first new
    /// item that exceeds `remaining_capacity` or does not fit.
    fn insert<S: Simd>(
        &mut self,
        simd: S,
        hashes: &[Hash],
        mask: BitMask,
        remaining_capacity: u64,
        on_duplicate: OnDuplicate,
    ) -> InsertResult;

    /// Returns true if [`reserve_memory`](Self::reserve_memory) must be called before the next
    /// batch of inserts.
    #[inline(always)]
    fn needs_memory(&self) -> bool {
        false
    }
    /// Reserves memory for side tables from the budget, for a filter that uses `current_bytes`.
    fn reserve_memory(&mut self, _budget: Budget, _current_bytes: u64) -> Result<()> {
        Ok(())
    }

    /// Enlarges a table in a smaller form for `item_count` more items, in a filter that uses
    /// `current_bytes`. Returns false if the table already has its full size.
    #[inline]
    fn expand(&mut self, _item_count: u64, _budget: Budget, _current_bytes: u64) -> Result<bool> {
        Ok(false)
    }
    /// Converts a table of `item_count` items to a smaller form, if it has one.
    #[inline]
    fn shrink(&mut self, _item_count: u64) {}

    /// Estimates the number of distinct items, given the layer's `item_count`.
    fn distinct_count(&self, item_count: u64) -> u64 {
        item_count
    }
    /// Returns the number of bits that a lookup can address.
    fn bit_count(&self) -> u64;
    /// Returns the length of the bit array, which can include unused padding.
    fn stored_bit_count(&self) -> u64;
    /// Returns the number of bits per item.
    fn hash_count(&self) -> u32;
    /// Estimates the fill ratio and false-positive rate from a sample of bounded size.
    fn estimate_fill(&self) -> FillEstimate;
    /// Returns a cuckoo table's parameters, which later layers and generations inherit.
    fn cuckoo_params(&self) -> Option<CuckooParams> {
        None
    }
    /// Returns the parameters of a table in valkey-bloom's layout, which later layers inherit.
    fn valkey_params(&self) -> Option<ValkeyParams> {
        None
    }
}

/// A table that supports removing items.
pub trait SupportsRemove: Table + RemovalKernels {
    /// Decrements the count of each hash in `mask`, in ascending order. Returns the indices whose
    /// hash was present at that point.
    fn remove<S: Simd>(&mut self, simd: S, hashes: &[Hash], mask: BitMask) -> BitMask;
    /// Returns an upper bound on the count of `hash`, which the table must
    /// [contain](Table::contains).
    fn count<S: Simd>(&self, simd: S, hash: Hash) -> u64;
    /// Returns true if the table matches no item.
    fn is_empty(&self) -> bool;
}

/// Queries and inserts over the layers of one generation. `mask` selects indices of `hashes`.
pub trait Kernels: Sized {
    /// Returns true if any of `layers` may contain `hash`.
    fn contains_hash(kernel: Kernel, layers: &[Layer<Self>], hash: Hash) -> bool;
    /// Returns the indices in `mask` whose hash any of `layers` may contain.
    fn contains_hashes(
        kernel: Kernel,
        layers: &[Layer<Self>],
        hashes: &[Hash],
        mask: BitMask,
    ) -> BitMask;
    /// Inserts `hash` unless it is present. Only for a family that does not count duplicates.
    fn insert_hash(kernel: Kernel, layers: &mut [Layer<Self>], hash: Hash) -> InsertResult;
    /// Inserts the hashes in `mask` in ascending order, until the newest layer is full.
    fn insert_hashes(
        kernel: Kernel,
        layers: &mut [Layer<Self>],
        hashes: &[Hash],
        mask: BitMask,
        on_duplicate: OnDuplicate,
    ) -> InsertResult;
}

/// Removals and counts over the layers of one generation.
pub trait RemovalKernels: Kernels {
    /// Removes one count of `hash`, and returns true if there was one.
    fn remove_hash(kernel: Kernel, layers: &mut [Layer<Self>], hash: Hash) -> bool;
    /// Removes one count of each hash in `mask`, and returns the indices that had one.
    fn remove_hashes(
        kernel: Kernel,
        layers: &mut [Layer<Self>],
        hashes: &[Hash],
        mask: BitMask,
    ) -> BitMask;
    /// Returns the count of `hash` in the oldest layer that matches it.
    fn count_hash(kernel: Kernel, layers: &[Layer<Self>], hash: Hash) -> u64;
}

/// A table with its capacity, item count and target false-positive rate.
#[derive(Debug)]
pub struct Layer<T> {
    pub capacity: u64,
    /// The number of new items inserted. In a multiset, all inserts minus removals.
    pub item_count: u64,
    pub fp_rate: f64,
    pub table: T,
}

impl<T: Table> Layer<T> {
    pub fn new(capacity: u64, fp_rate: f64, table: T) -> Self {
        Self {
            capacity,
            item_count: 0,
            fp_rate,
            table,
        }
    }

    /// Creates a layer from decoded fields, validating `capacity` and `fp_rate`.
    pub fn from_decoded(capacity: u64, item_count: u64, fp_rate: f64, table: T) -> Result<Self> {
        ensure_valid_data!(capacity > 0, "a layer has capacity=0; expected at least 1")?;
        ensure_valid_data!(
            fp_rate > 0.0 && fp_rate < 1.0,
            "a layer's fp_rate={fp_rate:?} is out of range; expected above 0 and below 1",
        )?;
        Ok(Self {
            capacity,
            item_count,
            fp_rate,
            table,
        })
    }

    /// Returns an unallocated layer of the same shape.
    pub fn empty_like(&self) -> Self {
        Self::new(self.capacity, self.fp_rate, self.table.empty_like())
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            table: self.table.try_clone()?,
            ..*self
        })
    }

    /// Drops the layer, on the background thread if it is large.
    pub fn free_async(self) {
        background::free_async(self.memory_bytes(), self);
    }

    /// Returns the memory usage when fully allocated.
    #[inline]
    pub fn memory_bytes(&self) -> u64 {
        size_of::<Self>() as u64 + self.table.memory_bytes()
    }

    /// Inserts the hashes in `mask` in ascending order, until the layer is full.
    #[inline(always)]
    pub fn insert<S: Simd>(
        &mut self,
        simd: S,
        hashes: &[Hash],
        mask: BitMask,
        on_duplicate: OnDuplicate,
    ) -> InsertResult {
        let remaining_capacity = self.capacity.saturating_sub(self.item_count);
        let result = self
            .table
            .insert(simd, hashes, mask, remaining_capacity, on_duplicate);
        let counted = if T::IS_MULTISET && on_duplicate == OnDuplicate::Count {
            mask.without(result.unprocessed)
        } else {
            result.new
        };
        self.item_count = self.item_count.saturating_add(counted.len());
        result
    }

    /// Decrements the count of each hash in `mask`, and returns the indices whose hash was present.
    #[inline(always)]
    pub fn remove<S: Simd>(&mut self, simd: S, hashes: &[Hash], mask: BitMask) -> BitMask
    where
        T: SupportsRemove,
    {
        self.table.prefetch(hashes, mask);
        let removed = self.table.remove(simd, hashes, mask);
        self.item_count = self.item_count.saturating_sub(removed.len());
        removed
    }
}
