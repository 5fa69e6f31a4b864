//! The sparse form of a small blocked table, whose memory is proportional to its items.
//!
//! It has the same bits as the dense form, so no result, digest or dump depends on the form. The
//! table's memory contains a list of entries, sorted by block index. A block is the union of its
//! entries, and each entry sets at most one bit per lane:
//!
//! ```text
//! u16 block index | for each of the 8 lanes: u8 bit index, or 64 for no bit
//! ```

use bytes::{Buf, BufMut};
use fearless_simd::{Simd, dispatch, prelude::*};

use super::geometry::blocked::Blocked;
use super::geometry::probe::Geometry;
use super::table::{BloomTable, Shape};
use crate::batch::hash::Hash;
use crate::batch::kernel::{Kernel, prefetch};
use crate::batch::mask::{BitMask, InsertResult};
use crate::engine::layer::Table;
use crate::error::{Result, TRUNCATED, ensure_valid_data};
use crate::storage::blocks::{BLOCK_BYTES, BlockArray, block_mut};
use crate::storage::budget::{Budget, allocation_size, try_reserve};
use crate::storage::segment::{Block, LANES};

/// A larger table, from 64 KiB, is always dense, so that creating it reserves its memory.
const MAX_BLOCK_COUNT: u64 = 1_023;
/// Bounds the time of an insert, which moves half of the entries on average.
const MAX_SPARSE_BYTES: u64 = 6 << 10;
/// The number of cache lines that an insert prefetches. The CPU streams any later ones itself.
const MAX_PREFETCH_LINE_COUNT: usize = 16;
const NO_BIT: u8 = 64;
const INDEX_BYTES: usize = size_of::<u16>();

type Entry = [u8; INDEX_BYTES + LANES];

/// The dimensions of a sparse table: those of [`Blocked`], and the number of entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sparse {
    blocks_per_partition: u16,
    partition_count: u8,
    lane_count: u8,
    entry_count: u16,
}

impl Sparse {
    #[inline(always)]
    pub fn geometry(self) -> Blocked {
        Blocked {
            blocks_per_partition: self.blocks_per_partition.into(),
            partition_count: self.partition_count,
            lane_count: self.lane_count,
        }
    }

    #[inline]
    fn get_entries(self, storage: &BlockArray) -> &[Entry] {
        let bytes: &[u8] = bytemuck::cast_slice(&storage.segments()[0]);
        &bytes.as_chunks().0[..self.entry_count.into()]
    }

    /// Returns the approximate index of the entries of `block_index`. Entries are distributed
    /// uniformly, so a search from there reads fewer cache lines than a binary search.
    #[inline]
    fn estimate_entry_index(self, block_index: usize) -> usize {
        let block_count = self.geometry().block_count() as u32;
        (block_index as u32 * u32::from(self.entry_count) / block_count) as usize
    }

    /// Returns the block at `block_index`, and the index after its last entry.
    #[inline(always)]
    fn find_block(self, storage: &BlockArray, block_index: usize) -> (Block, usize) {
        let entries = self.get_entries(storage);
        let mut index = self.estimate_entry_index(block_index);
        while index > 0 && get_block_index(&entries[index - 1]) >= block_index {
            index -= 1;
        }
        let mut block = Block::default();
        while let Some(entry) = entries
            .get(index)
            .filter(|entry| get_block_index(entry) <= block_index)
        {
            if get_block_index(entry) == block_index {
                set_entry_bits(&mut block, entry);
            }
            index += 1;
        }
        (block, index)
    }

    pub fn read_block(self, storage: &BlockArray, block_index: usize) -> Block {
        self.find_block(storage, block_index).0
    }

    pub fn estimate_block_address(self, storage: &BlockArray, block_index: usize) -> *const u8 {
        let entries = self.get_entries(storage).as_ptr();
        entries
            .wrapping_add(self.estimate_entry_index(block_index))
            .cast()
    }

    /// Prefetches the entries that an insert of `hash` moves, so that their cache misses overlap with
    /// that of its search.
    #[inline]
    fn prefetch_moved_entries(self, storage: &BlockArray, hash: Hash) {
        let block_index = self.geometry().locate_probe(hash, 0).block_index;
        let first_index = self.estimate_entry_index(block_index);
        let bytes = self.get_entries(storage)[first_index..].as_flattened();
        for line in bytes
            .chunks(size_of::<Block>())
            .take(MAX_PREFETCH_LINE_COUNT)
        {
            prefetch(line.as_ptr());
        }
    }

    #[inline(always)]
    fn contains<S: Simd>(self, simd: S, storage: &BlockArray, hash: Hash) -> bool {
        let geometry = self.geometry();
        for probe_index in 0..geometry.probe_count() {
            let probe = geometry.locate_probe(hash, probe_index);
            if !geometry.contains(
                simd,
                &self.find_block(storage, probe.block_index).0,
                probe.pattern,
            ) {
                return false;
            }
        }
        true
    }

    /// Implements [`Table::contains_batch`].
    #[inline(never)]
    pub fn contains_batch(self, storage: &BlockArray, hashes: &[Hash], mask: BitMask) -> BitMask {
        dispatch!(Kernel::best().0, simd => mask.filter(
            #[inline(always)]
            |index| self.contains(simd, storage, hashes[index]),
        ))
    }

    /// Implements [`Table::insert`]. Also stops at a new item for which `storage` is too small.
    #[inline(never)]
    pub fn insert(
        &mut self,
        storage: &mut BlockArray,
        hashes: &[Hash],
        mask: BitMask,
        remaining_capacity: u64,
    ) -> InsertResult {
        if let [hash] = hashes {
            self.prefetch_moved_entries(storage, *hash);
        }
        let max_entry_count = size_of_val(&*storage.segments()[0]) / size_of::<Entry>();
        let mut new_items = BitMask::EMPTY;
        dispatch!(Kernel::best().0, simd => {
            for index in mask.indices() {
                let fits = new_items.len() < remaining_capacity
                    && usize::from(self.entry_count) + usize::from(self.partition_count) <= max_entry_count;
                if fits {
                    new_items.set_if(index, self.insert_one(simd, storage, hashes[index]));
                } else if !self.contains(simd, storage, hashes[index]) {
                    return InsertResult::stopped_at(index, new_items);
                }
            }
            InsertResult::complete(new_items)
        })
    }

    /// Adds an entry for each probe of `hash` that has unset bits. Returns true if there was one.
    #[inline(always)]
    fn insert_one<S: Simd>(&mut self, simd: S, storage: &mut BlockArray, hash: Hash) -> bool {
        let (geometry, initial_count) = (self.geometry(), self.entry_count);
        for probe_index in 0..geometry.probe_count() {
            let probe = geometry.locate_probe(hash, probe_index);
            let (block, entry_index) = self.find_block(storage, probe.block_index);
            if !geometry.contains(simd, &block, probe.pattern) {
                let mut bits = geometry.expand_mask(simd, probe.pattern).to_array();
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut storage.segments_mut()[0]);
                let entries: &mut [Entry] = bytes.as_chunks_mut().0;
                entries.copy_within(entry_index..self.entry_count.into(), entry_index + 1);
                entries[entry_index] = take_entry(probe.block_index, &mut bits);
                self.entry_count += 1;
            }
        }
        self.entry_count != initial_count
    }
}

impl BloomTable {
    /// Returns a sparse table with `entries`, in `storage_bytes` of memory.
    fn from_entries(geometry: Blocked, entries: &[Entry], storage_bytes: u64) -> Result<Self> {
        let (mut blocks, block_count) = (
            BlockArray::default(),
            (storage_bytes / BLOCK_BYTES) as usize,
        );
        blocks.allocate_all(block_count)?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut blocks.segments_mut()[0]);
        bytes[..size_of_val(entries)].copy_from_slice(entries.as_flattened());
        let shape = Shape::Sparse(Sparse {
            blocks_per_partition: geometry.blocks_per_partition as u16,
            partition_count: geometry.partition_count,
            lane_count: geometry.lane_count,
            entry_count: entries.len() as u16,
        });
        Ok(Self::new(shape, blocks))
    }

    /// Implements [`Table::allocate_minimal`].
    #[inline]
    pub(super) fn allocate_sparse_or_dense(&mut self) -> Result<()> {
        if let Shape::Blocked(geometry) = self.shape()
            && let Some(storage_bytes) = plan_storage(geometry, geometry.partition_count.into())
            && self.allocated_bytes() == 0
        {
            *self = Self::from_entries(geometry, &[], storage_bytes)?;
            return Ok(());
        }
        self.allocate()
    }

    /// Implements [`Table::expand`] for a sparse table, which is unchanged after an error.
    pub(super) fn expand_sparse(
        &mut self,
        sparse: Sparse,
        item_count: u64,
        budget: Budget,
        current_bytes: u64,
    ) -> Result<()> {
        let entry_count =
            u64::from(sparse.entry_count) + item_count * u64::from(sparse.partition_count);
        let Some(storage_bytes) = plan_storage(sparse.geometry(), entry_count) else {
            return self.convert_to_dense(budget, current_bytes);
        };
        try_reserve(
            budget,
            current_bytes,
            storage_bytes.saturating_sub(self.memory_bytes()),
        )?;
        *self = Self::from_entries(
            sparse.geometry(),
            sparse.get_entries(self.blocks()),
            storage_bytes,
        )?;
        Ok(())
    }

    /// Converts a sparse table of a filter that uses `current_bytes`. It is unchanged after an error.
    pub(crate) fn convert_to_dense(&mut self, budget: Budget, current_bytes: u64) -> Result<()> {
        let Shape::Sparse(sparse) = self.shape() else {
            return Ok(());
        };
        let mut dense = self.empty_like();
        try_reserve(
            budget,
            current_bytes,
            dense.memory_bytes().saturating_sub(self.memory_bytes()),
        )?;
        dense.allocate()?;
        for entry in sparse.get_entries(self.blocks()) {
            set_entry_bits(
                block_mut(dense.segments_mut(), get_block_index(entry)),
                entry,
            );
        }
        *self = dense;
        Ok(())
    }

    /// Returns the sparse form of a dense table with `item_count` items, if that is smaller.
    pub(super) fn try_to_sparse(&self, item_count: u64) -> Option<Self> {
        let Shape::Blocked(geometry) = self.shape() else {
            return None;
        };
        // An item needs at most one entry per partition. This avoids reading a full table.
        plan_storage(
            geometry,
            item_count.saturating_mul(geometry.partition_count.into()),
        )?;
        let mut entries = Vec::new();
        for (block_index, mut block) in self.blocks().iter_from(0).copied().enumerate() {
            while block != Block::default() {
                entries.push(take_entry(block_index, &mut block));
            }
        }
        Self::from_entries(
            geometry,
            &entries,
            plan_storage(geometry, entries.len() as u64)?,
        )
        .ok()
    }

    /// Appends `u16 entry count | entries` for a sparse table.
    pub(super) fn encode_entries(&self, sparse: Sparse, output: &mut Vec<u8>) {
        output.put_u16_le(sparse.entry_count);
        output.put_slice(sparse.get_entries(self.blocks()).as_flattened());
    }

    /// Reads and validates what [`encode_entries`](Self::encode_entries) has written.
    pub(super) fn decode_entries(geometry: Blocked, bytes: &mut &[u8]) -> Result<Self> {
        let entry_count = bytes.try_get_u16_le()?;
        let entry_bytes = bytes.split_off(..usize::from(entry_count) * size_of::<Entry>());
        let entries: &[Entry] = entry_bytes.ok_or(TRUNCATED)?.as_chunks().0;
        let (block_count, storage_bytes) = (
            geometry.block_count(),
            compute_storage_bytes(entry_count.into()),
        );
        ensure_valid_data!(
            block_count <= MAX_BLOCK_COUNT && storage_bytes <= MAX_SPARSE_BYTES,
            "a sparse layer has {block_count} blocks and {entry_count} entries; expected at most \
             {MAX_BLOCK_COUNT} blocks and {MAX_SPARSE_BYTES} bytes"
        )?;
        let is_in_range = |entry: &Entry| {
            (get_block_index(entry) as u64) < block_count
                && entry[INDEX_BYTES..]
                    .iter()
                    .all(|bit_index| *bit_index <= NO_BIT)
        };
        ensure_valid_data!(
            entries.is_sorted_by_key(get_block_index) && entries.iter().all(is_in_range),
            "a sparse layer has an invalid entry; expected ascending block indices below \
             {block_count}, and bit indices of at most {NO_BIT}"
        )?;
        Self::from_entries(geometry, entries, storage_bytes)
    }
}

/// Returns the memory for `entry_count` entries: whole blocks, and an allocator size class.
#[inline]
fn compute_storage_bytes(entry_count: u64) -> u64 {
    let entry_bytes = entry_count.max(1) * size_of::<Entry>() as u64;
    allocation_size(entry_bytes as usize).next_multiple_of(BLOCK_BYTES)
}

/// Returns the memory of a sparse table with `entry_count` entries, or `None` if it should be dense.
#[inline]
fn plan_storage(geometry: Blocked, entry_count: u64) -> Option<u64> {
    let block_count = geometry.block_count();
    let storage_bytes = compute_storage_bytes(entry_count.min(MAX_SPARSE_BYTES));
    let is_small = block_count <= MAX_BLOCK_COUNT && storage_bytes <= MAX_SPARSE_BYTES;
    (is_small && storage_bytes < block_count * BLOCK_BYTES).then_some(storage_bytes)
}

#[inline(always)]
fn get_block_index(entry: &Entry) -> usize {
    u16::from_le_bytes([entry[0], entry[1]]).into()
}

#[inline(always)]
fn set_entry_bits(block: &mut Block, entry: &Entry) {
    for (lane, bit_index) in block.iter_mut().zip(&entry[INDEX_BYTES..]) {
        *lane |= 1u64.unbounded_shl((*bit_index).into());
    }
}

/// Clears the lowest set bit of each lane of `block`, and returns the entry of those bits.
#[inline(always)]
fn take_entry(block_index: usize, block: &mut Block) -> Entry {
    let mut entry = Entry::default();
    entry[..INDEX_BYTES].copy_from_slice(&(block_index as u16).to_le_bytes());
    for (lane, bit_index) in block.iter_mut().zip(&mut entry[INDEX_BYTES..]) {
        *bit_index = lane.trailing_zeros() as u8;
        *lane &= lane.wrapping_sub(1);
    }
    entry
}
