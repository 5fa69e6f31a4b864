//! A heap allocation of blocks that is aligned to a cache line with any allocator.
//!
//! A block that straddles two cache lines doubles the cost of a lookup. jemalloc aligns these
//! allocations by itself, and would round a padded one up by a quarter. glibc does not align them,
//! and the allocator of a program that embeds the library may not support alignment requests. A
//! segment is therefore padded only if its first allocation was unaligned. No type here is
//! over-aligned: alignment affects speed, never soundness.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// The number of 64-bit words in a [`Block`].
pub const LANES: usize = 8;
/// 512 bits: one cache line, and the unit that a kernel loads as one vector.
pub type Block = [u64; LANES];

/// A segment with fewer blocks stays in the L1 cache, so aligning it does not justify a second
/// allocation.
const MIN_ALIGNED_BLOCKS: usize = 64;
/// From this size on, one `madvise` call costs less than a page fault for each page.
#[cfg(target_os = "linux")]
const MIN_MADVISE_BYTES: usize = 60 << 10;

/// An allocator callback that moves allocations to reduce fragmentation.
pub trait Defragmenter {
    /// May replace `allocation` with an equal slice at another address.
    fn relocate_slice<T>(&mut self, allocation: &mut Box<[T]>);
    /// May move the value in `allocation` to another address.
    fn relocate_box<T>(&mut self, allocation: &mut Box<T>);
}

/// A `Box<[u64]>` stored as raw parts, so that accessing its blocks needs no alignment arithmetic.
#[derive(Debug)]
pub struct Segment {
    first_block: NonNull<Block>,
    block_count: u32,
    /// The number of padding words before `first_block`.
    leading_words: u16,
    /// The total number of padding words: 0 or 7.
    padding_words: u16,
}

// SAFETY: the segment owns its words exclusively, as the `Box<[u64]>` did, and that is `Send`.
unsafe impl Send for Segment {}
// SAFETY: the words are written only through `&mut self`, so shared references can only read.
unsafe impl Sync for Segment {}

impl Segment {
    /// Allocates `block_count` zeroed blocks. Returns `None` if the allocation fails.
    pub fn zeroed(block_count: usize) -> Option<Self> {
        let mut words = bytemuck::try_zeroed_slice_box::<u64>(block_count * LANES).ok()?;
        if block_count >= MIN_ALIGNED_BLOCKS
            && !words.as_ptr().addr().is_multiple_of(size_of::<Block>())
        {
            drop(words);
            words = bytemuck::try_zeroed_slice_box(block_count * LANES + LANES - 1).ok()?;
        }
        Some(Self::from_words(words))
    }

    fn from_words(words: Box<[u64]>) -> Self {
        let block_count =
            u32::try_from(words.len() / LANES).expect("a segment has fewer than 2^32 blocks");
        let padding_words = words.len() % LANES;
        let bytes_to_alignment = words.as_ptr().addr().wrapping_neg() % size_of::<Block>();
        let leading_words = (bytes_to_alignment / size_of::<u64>()).min(padding_words);
        // SAFETY: `leading_words <= padding_words <= words.len()`, so the pointer stays within the
        // allocation.
        let first_block =
            unsafe { Box::into_non_null(words).cast::<u64>().add(leading_words) }.cast();
        Self {
            first_block,
            block_count,
            leading_words: leading_words as u16,
            padding_words: padding_words as u16,
        }
    }

    /// Reassembles the box and returns it, leaving `self` empty.
    fn take_words(&mut self) -> Box<[u64]> {
        let Self {
            first_block,
            block_count,
            leading_words,
            padding_words,
        } = *std::mem::ManuallyDrop::new(std::mem::take(self));
        // SAFETY: the pointer and length are those that `from_words` took from the box, and
        // `ManuallyDrop` prevents the previous owner from freeing it.
        unsafe {
            let start = first_block.cast::<u64>().sub(leading_words.into());
            let word_count = block_count as usize * LANES + usize::from(padding_words);
            Box::from_non_null(NonNull::slice_from_raw_parts(start, word_count))
        }
    }

    /// Frees the segment and returns its pages to the OS immediately. The allocator would otherwise
    /// retain them for several seconds, and then zero them while blocking a caller that requests
    /// zeroed memory.
    pub fn release_pages(self) {
        // SAFETY: the range lies within the segment, whose words are never read again.
        #[cfg(target_os = "linux")]
        unsafe {
            PageRange::from_slice(&self).advise(libc::MADV_DONTNEED);
        }
    }

    /// Offers the allocation to `defragmenter`, unless it is padded.
    pub fn relocate(&mut self, defragmenter: &mut impl Defragmenter) {
        // At another address, the blocks of a padded allocation would have to be shifted.
        if self.padding_words == 0 {
            let mut words = self.take_words();
            defragmenter.relocate_slice(&mut words);
            *self = Self::from_words(words);
        }
    }
}

impl Default for Segment {
    fn default() -> Self {
        Self::from_words(Box::default())
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        drop(self.take_words());
    }
}

impl Deref for Segment {
    type Target = [Block];

    #[inline(always)]
    fn deref(&self) -> &[Block] {
        // SAFETY: the allocation has `block_count` initialized blocks from `first_block` on.
        unsafe { std::slice::from_raw_parts(self.first_block.as_ptr(), self.block_count as usize) }
    }
}

impl DerefMut for Segment {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Block] {
        // SAFETY: the allocation has `block_count` initialized blocks from `first_block` on, and
        // `&mut self` guarantees exclusive access.
        unsafe {
            std::slice::from_raw_parts_mut(self.first_block.as_ptr(), self.block_count as usize)
        }
    }
}

/// Copies `source` to `destination`, whose pages are probably not resident yet.
pub fn prefault_and_copy(destination: &mut [u8], source: &[u8]) {
    PageRange::from_slice(destination).prefault();
    destination.copy_from_slice(source);
}

/// The address range of the whole pages within a slice. It does not keep the memory allocated.
#[derive(Clone, Copy)]
pub struct PageRange {
    start: usize,
    byte_count: usize,
}

impl PageRange {
    pub fn from_slice<T>(memory: &[T]) -> Self {
        let page_bytes = page_size::get();
        let addresses = memory.as_ptr_range();
        let start = addresses
            .start
            .expose_provenance()
            .next_multiple_of(page_bytes);
        let end = addresses.end.addr() / page_bytes * page_bytes;
        Self {
            start,
            byte_count: end.saturating_sub(start),
        }
    }

    /// Faults in all pages with one system call, which is faster than one page fault each.
    pub fn prefault(self) {
        // SAFETY: `MADV_POPULATE_WRITE` does not modify memory, even if the range has been freed or
        // reused.
        #[cfg(target_os = "linux")]
        unsafe {
            self.advise(libc::MADV_POPULATE_WRITE);
        }
    }

    /// Calls `madvise`, and ignores failure: the advice is only an optimization, and Linux before
    /// 5.14 rejects `MADV_POPULATE_WRITE`.
    ///
    /// # Safety
    ///
    /// `advice` must not modify memory that is read afterwards.
    #[cfg(target_os = "linux")]
    unsafe fn advise(self, advice: libc::c_int) {
        if self.byte_count >= MIN_MADVISE_BYTES {
            let start = std::ptr::with_exposed_provenance_mut(self.start);
            // SAFETY: the caller guarantees that `advice` modifies no live data.
            unsafe { libc::madvise(start, self.byte_count, advice) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Moves every allocation, and counts the moves.
    struct CountingDefragmenter(usize);

    impl Defragmenter for CountingDefragmenter {
        fn relocate_slice<T>(&mut self, allocation: &mut Box<[T]>) {
            // The new allocation is made before the old one is freed, so their addresses differ.
            let mut moved = Vec::with_capacity(allocation.len());
            moved.extend(std::mem::take(allocation));
            *allocation = moved.into_boxed_slice();
            self.0 += 1;
        }

        fn relocate_box<T>(&mut self, _: &mut Box<T>) {
            unreachable!("a segment is a slice");
        }
    }

    fn sequential_words(word_count: usize) -> Box<[u64]> {
        (0..word_count as u64).collect()
    }

    fn is_aligned(segment: &Segment) -> bool {
        segment.as_ptr().addr().is_multiple_of(size_of::<Block>())
    }

    #[test]
    fn new_segment_is_zeroed_and_aligned_if_large() {
        // All segments stay allocated, so that their addresses have many different alignments.
        let segments: Vec<Segment> = (0..300)
            .map(|block_count| Segment::zeroed(block_count).unwrap())
            .collect();
        for (block_count, segment) in segments.iter().enumerate() {
            assert_eq!(**segment, vec![[0; LANES]; block_count]);
            assert!(
                block_count < MIN_ALIGNED_BLOCKS || is_aligned(segment),
                "{block_count} blocks"
            );
        }
    }

    #[test]
    fn padded_allocation_yields_aligned_blocks() {
        let new_padded =
            |block_count| Segment::from_words(sequential_words(block_count * LANES + LANES - 1));
        let segments: Vec<Segment> = (1..100).map(new_padded).collect();
        for (block_count, mut segment) in (1..).zip(segments) {
            assert!(is_aligned(&segment));
            let first_word = u64::from(segment.leading_words);
            let expected: Vec<u64> = (first_word..).take(block_count * LANES).collect();
            assert_eq!(segment.as_flattened(), expected);
            assert_eq!(
                segment.take_words(),
                sequential_words(block_count * LANES + LANES - 1)
            );
            assert!(segment.is_empty());
        }
    }

    #[test]
    fn relocation_preserves_blocks() {
        let mut segment = Segment::from_words(sequential_words(3 * LANES));
        segment[2][7] = 99;
        let (blocks, address) = (segment.to_vec(), segment.as_ptr());
        segment.relocate(&mut CountingDefragmenter(0));
        assert_ne!(segment.as_ptr(), address);
        assert_eq!(*segment, blocks);
    }

    #[test]
    fn padded_segment_is_not_relocated() {
        let mut segment = Segment::from_words(sequential_words(3 * LANES + LANES - 1));
        let mut defragmenter = CountingDefragmenter(0);
        segment.relocate(&mut defragmenter);
        assert_eq!((defragmenter.0, segment.len()), (0, 3));
    }

    #[test]
    fn oversized_allocation_fails() {
        assert!(Segment::zeroed(1 << 56).is_none());
    }

    #[test]
    fn copy_is_exact_at_any_length_and_offset() {
        let source: Vec<u8> = (0..200_000u32).map(|number| (number % 251) as u8).collect();
        for (offset, byte_count) in [(0, 0), (1, 100), (0, 65_536), (7, 65_537), (4_095, 190_000)] {
            let mut destination = vec![0; source.len()];
            prefault_and_copy(
                &mut destination[offset..][..byte_count],
                &source[..byte_count],
            );
            let expected = [
                &vec![0; offset],
                &source[..byte_count],
                &vec![0; source.len() - offset - byte_count],
            ];
            assert!(
                destination == expected.concat(),
                "{byte_count} bytes at {offset}"
            );
        }
    }
}
