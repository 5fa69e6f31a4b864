//! An array of 64-byte blocks, allocated in segments of 1 MiB.
//!
//! The allocator would round a single large allocation up by as much as a quarter, and a decoder
//! would have to make it on the basis of an untrusted header.

use std::sync::Arc;

use super::background;
use super::budget::allocation_size;
use super::segment::{Block, Defragmenter, PageRange, Segment, prefault_and_copy};
use crate::error::{Error, Result};

pub const BLOCK_BYTES: u64 = size_of::<Block>() as u64;
pub const BLOCK_BITS: u64 = 8 * BLOCK_BYTES;
/// The default segment size. 1 MiB is an allocator size class, and the segment list of a 1 GiB
/// array fits in the L1 cache.
pub const SEGMENT_BYTES: usize = 1 << 20;
const BLOCKS_PER_SEGMENT: usize = SEGMENT_BYTES / size_of::<Block>();

/// The segment size for an array that cannot afford up to 128 KiB of rounding in its last segment.
pub const SMALL_SEGMENT_BYTES: usize = 64 << 10;

/// An array of blocks. Its owner stores the block count. A segment is empty until it is allocated
/// or written.
#[derive(Debug)]
pub enum BlockArray {
    Single(Segment),
    /// Boxed, so that the layer of a small filter fits in 48 bytes.
    Multiple(Box<SegmentList>),
}

#[derive(Debug)]
pub struct SegmentList {
    list: Vec<Segment>,
    segment_bytes: usize,
    /// The [`background`] thread stops prefaulting when this is dropped.
    liveness: Arc<()>,
}

impl Drop for SegmentList {
    fn drop(&mut self) {
        if background::is_background_thread() {
            self.list.drain(..).for_each(Segment::release_pages);
        }
    }
}

impl Default for BlockArray {
    fn default() -> Self {
        Self::Single(Segment::default())
    }
}

impl BlockArray {
    /// Creates an unallocated array with segments of `segment_bytes`. Unless that is
    /// [`SEGMENT_BYTES`], only [`read`](Self::read) and [`bytes_from`] index it correctly.
    pub fn with_segment_size(segment_bytes: usize) -> Self {
        Self::Multiple(Box::new(SegmentList {
            list: Vec::new(),
            segment_bytes,
            liveness: Arc::new(()),
        }))
    }

    #[inline]
    fn segment_bytes(&self) -> usize {
        match self {
            Self::Single(_) => SEGMENT_BYTES,
            Self::Multiple(segments) => segments.segment_bytes,
        }
    }

    /// Returns an unallocated array with the same segment size.
    pub fn empty_like(&self) -> Self {
        match self.segment_bytes() {
            SEGMENT_BYTES => Self::default(),
            segment_bytes => Self::with_segment_size(segment_bytes),
        }
    }

    /// Allocates the missing segments of an array of `block_count` blocks.
    pub fn allocate_all(&mut self, block_count: usize) -> Result<()> {
        for index in 0..(block_count * size_of::<Block>()).div_ceil(self.segment_bytes()) {
            self.allocate_segment(block_count, index)?;
        }
        if let Self::Multiple(segments) = self {
            let ranges = segments
                .list
                .iter()
                .map(|segment| PageRange::from_slice(segment));
            background::prefault_async(ranges, Arc::downgrade(&segments.liveness));
        }
        Ok(())
    }

    pub fn try_clone(&self, block_count: usize) -> Result<Self> {
        let mut copy = self.empty_like();
        for (index, segment) in self.segments().iter().enumerate() {
            copy.write(
                block_count,
                index * self.segment_bytes(),
                bytemuck::cast_slice(segment),
            )?;
        }
        Ok(copy)
    }

    /// Returns the memory of `block_count` blocks in segments of the default size.
    #[inline]
    pub fn memory_bytes(block_count: usize) -> u64 {
        Self::memory_bytes_with_segment_size(SEGMENT_BYTES, block_count)
    }

    /// Returns the memory of `block_count` blocks in segments of `segment_bytes`.
    #[inline]
    pub fn memory_bytes_with_segment_size(segment_bytes: usize, block_count: usize) -> u64 {
        let total_bytes = block_count * size_of::<Block>();
        let full_segment_bytes =
            total_bytes / segment_bytes * (segment_bytes + size_of::<Segment>());
        full_segment_bytes as u64 + allocation_size(total_bytes % segment_bytes)
    }

    /// Returns the memory of the allocated segments.
    pub fn allocated_bytes(&self) -> u64 {
        self.segments()
            .iter()
            .map(|segment| Self::memory_bytes(segment.len()))
            .sum()
    }

    #[inline(always)]
    pub fn segments(&self) -> &[Segment] {
        match self {
            Self::Single(segment) => std::slice::from_ref(segment),
            Self::Multiple(segments) => &segments.list,
        }
    }

    #[inline(always)]
    pub fn segments_mut(&mut self) -> &mut [Segment] {
        match self {
            Self::Single(segment) => std::slice::from_mut(segment),
            Self::Multiple(segments) => &mut segments.list,
        }
    }

    /// Iterates over the allocated blocks, starting at `start_index`.
    pub fn iter_from(&self, start_index: usize) -> impl Iterator<Item = &Block> {
        let segments = self
            .segments()
            .iter()
            .skip(start_index / BLOCKS_PER_SEGMENT);
        segments
            .flat_map(|segment| segment.iter())
            .skip(start_index % BLOCKS_PER_SEGMENT)
    }

    /// Returns up to `max_bytes` bytes from `offset`, stopping at the end of a segment.
    pub fn read(&self, offset: usize, max_bytes: usize) -> &[u8] {
        let rest = bytes_from(self.segments(), self.segment_bytes().ilog2(), offset);
        &rest[..rest.len().min(max_bytes)]
    }

    /// Copies `data` to byte `offset` of an array of `block_count` blocks. Allocates only the
    /// segments that it writes to.
    pub fn write(&mut self, block_count: usize, mut offset: usize, mut data: &[u8]) -> Result<()> {
        let segment_bytes = self.segment_bytes();
        while !data.is_empty() {
            let start = offset % segment_bytes;
            let (head, rest) = data.split_at(data.len().min(segment_bytes - start));
            let segment = self.allocate_segment(block_count, offset / segment_bytes)?;
            prefault_and_copy(
                &mut bytemuck::cast_slice_mut(segment)[start..start + head.len()],
                head,
            );
            offset += head.len();
            data = rest;
        }
        Ok(())
    }

    /// Offers the last segment to `defragmenter`. Full segments share no pages with other
    /// allocations, so they cause no fragmentation.
    pub fn relocate(&mut self, defragmenter: &mut impl Defragmenter) {
        if let Some(last) = self.segments_mut().last_mut() {
            last.relocate(defragmenter);
        }
    }

    /// Returns the segment at `index` of an array of `block_count` blocks, allocating it if
    /// necessary.
    fn allocate_segment(&mut self, block_count: usize, index: usize) -> Result<&mut [Block]> {
        let blocks_per_segment = self.segment_bytes() / size_of::<Block>();
        if block_count > blocks_per_segment && matches!(self, Self::Single(_)) {
            *self = Self::with_segment_size(SEGMENT_BYTES);
        }
        if let Self::Multiple(segments) = self
            && segments.list.len() <= index
        {
            segments.list.resize_with(index + 1, Segment::default);
        }
        let segment = &mut self.segments_mut()[index];
        if segment.is_empty() {
            let segment_len = (block_count - index * blocks_per_segment).min(blocks_per_segment);
            *segment = Segment::zeroed(segment_len)
                .ok_or_else(|| Error::OutOfMemory(Self::memory_bytes(block_count)))?;
        }
        Ok(segment)
    }
}

/// Returns the bytes from `offset` to the end of its segment, or an empty slice at the end of the
/// array. Each segment has `2^log2_segment_bytes` bytes.
#[inline(always)]
pub fn bytes_from(segments: &[Segment], log2_segment_bytes: u32, offset: usize) -> &[u8] {
    match segments.get(offset >> log2_segment_bytes) {
        Some(segment) => &bytemuck::cast_slice(segment)[offset & ((1 << log2_segment_bytes) - 1)..],
        None => &[],
    }
}

#[inline(always)]
pub fn block(segments: &[Segment], index: usize) -> &Block {
    &segments[index / BLOCKS_PER_SEGMENT][index % BLOCKS_PER_SEGMENT]
}

#[inline(always)]
pub fn block_mut(segments: &mut [Segment], index: usize) -> &mut Block {
    &mut segments[index / BLOCKS_PER_SEGMENT][index % BLOCKS_PER_SEGMENT]
}

#[inline(always)]
pub fn byte_at(segments: &[Segment], offset: usize) -> &u8 {
    &bytemuck::cast_slice(&segments[offset / SEGMENT_BYTES])[offset % SEGMENT_BYTES]
}

#[inline(always)]
pub fn byte_at_mut(segments: &mut [Segment], offset: usize) -> &mut u8 {
    &mut bytemuck::cast_slice_mut(&mut segments[offset / SEGMENT_BYTES])[offset % SEGMENT_BYTES]
}

/// Reads the little-endian `u64` at byte `offset`, which may span two segments.
#[inline(always)]
pub fn word_at(segments: &[Segment], offset: usize) -> u64 {
    #[cold]
    fn read_across_segments(segments: &[Segment], offset: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| {
            *byte_at(segments, offset + index)
        }))
    }
    let segment: &[u8] = bytemuck::cast_slice(&segments[offset / SEGMENT_BYTES]);
    let start = offset % SEGMENT_BYTES;
    match segment.get(start..start + size_of::<u64>()) {
        Some(word) => bytemuck::pod_read_unaligned(word),
        None => read_across_segments(segments, offset),
    }
}

/// XORs `mask` into the little-endian `u64` at byte `offset`, which may span two segments.
#[inline(always)]
pub fn flip_word_at(segments: &mut [Segment], offset: usize, mask: u64) {
    #[cold]
    fn flip_across_segments(segments: &mut [Segment], offset: usize, mask: u64) {
        for (index, bits) in mask.to_le_bytes().into_iter().enumerate() {
            *byte_at_mut(segments, offset + index) ^= bits;
        }
    }
    let segment: &mut [u8] = bytemuck::cast_slice_mut(&mut segments[offset / SEGMENT_BYTES]);
    let start = offset % SEGMENT_BYTES;
    match segment.get_mut(start..start + size_of::<u64>()) {
        Some(word) => {
            let flipped = bytemuck::pod_read_unaligned::<u64>(word) ^ mask;
            word.copy_from_slice(&flipped.to_le_bytes());
        }
        None => flip_across_segments(segments, offset, mask),
    }
}

/// Returns true for an array of one segment, which is probably in the CPU cache. Prefetching then
/// costs more than it saves.
#[inline(always)]
pub fn is_cached(segments: &[Segment]) -> bool {
    segments.len() == 1
}

/// Returns the number of set bits in `block`.
#[inline(always)]
pub fn popcount(block: &Block) -> u64 {
    block.iter().map(|lane| u64::from(lane.count_ones())).sum()
}
