//! Lookups in a ribbon table, which evaluate an item's equation one column group at a time.

use arrayvec::ArrayVec;
use fearless_simd::{Simd, prelude::*, u32x8};

use super::shape::{
    COLUMN_GROUP_SIZE, EQUATION_ROW_GROUPS, Equation, ROW_GROUP_SIZE, Ribbon, WORD_BYTES, get_key,
    xor_selected_rows,
};
use crate::batch::hash::Hash;
use crate::batch::kernel;
use crate::batch::mask::{BATCH_SIZE, BitMask};
use crate::storage::blocks::bytes_from;
use crate::storage::segment::Segment;

/// The maximum number of bytes that a lookup reads from one column group.
const MAX_READ_BYTES: usize = EQUATION_ROW_GROUPS * COLUMN_GROUP_SIZE * WORD_BYTES;
/// The number of items that are prefetched together. With fewer, page walks do not overlap; with
/// many more, the CPU drops prefetches.
const PREFETCH_BATCH_SIZE: usize = 8;
/// The number of items that are prefetched between an item's prefetch and its test.
const PREFETCH_DISTANCE: usize = 48;

/// A borrowed ribbon table.
#[derive(Clone, Copy)]
struct View<'a> {
    ribbon: Ribbon,
    segments: &'a [Segment],
    /// The base-2 logarithm of the segment size in bytes.
    segment_shift: u32,
}

/// An item's equation, restricted to one column group.
struct Probe<'a> {
    /// The byte offset in the table of the first of the four row groups.
    offset: usize,
    /// The table's bytes from `offset` to the end of that segment.
    bytes: &'a [u8],
    /// The width of the column group, or 0 if the item's shard does not have this column group.
    column_count: usize,
    coeff_row: [u32; EQUATION_ROW_GROUPS],
    fingerprint: u32,
    /// The item's index in its batch.
    item_index: u32,
}

impl Ribbon {
    #[inline(always)]
    fn to_view(self, segments: &[Segment]) -> View<'_> {
        View {
            ribbon: self,
            segments,
            segment_shift: self.segment_bytes().ilog2(),
        }
    }

    /// Iterates over the index of the first column of each column group.
    #[inline(always)]
    fn iter_column_groups(self) -> impl Iterator<Item = usize> {
        (0..self.get_column_count(0)).step_by(COLUMN_GROUP_SIZE)
    }

    #[inline(always)]
    pub fn contains<S: Simd>(self, simd: S, segments: &[Segment], hash: Hash) -> bool {
        let view = self.to_view(segments);
        for first_column in self.iter_column_groups() {
            if !view.is_match(simd, &view.locate_probe(hash, first_column, 0)) {
                return false;
            }
        }
        true
    }

    /// Returns the subset of `mask` whose equations hold.
    #[inline(always)]
    pub fn contains_batch<S: Simd>(
        self,
        simd: S,
        segments: &[Segment],
        hashes: &[Hash],
        mut mask: BitMask,
    ) -> BitMask {
        let view = self.to_view(segments);
        for first_column in self.iter_column_groups() {
            mask = view.contains_batch(simd, hashes, mask, first_column);
        }
        mask
    }
}

impl Probe<'_> {
    #[inline(always)]
    fn prefetch(&self) {
        // The last vector load extends past the last column.
        let last_offset =
            ((EQUATION_ROW_GROUPS - 1) * self.column_count + COLUMN_GROUP_SIZE) * WORD_BYTES - 1;
        for offset in [0, last_offset / 2, last_offset] {
            kernel::prefetch(self.bytes.as_ptr().wrapping_add(offset));
        }
    }

    /// Returns true if the XOR of the selected rows in `bytes` equals the fingerprint.
    #[inline(always)]
    fn is_match<S: Simd>(&self, simd: S, bytes: &[u8; MAX_READ_BYTES]) -> bool {
        let mut row_groups = [u32x8::splat(simd, 0); EQUATION_ROW_GROUPS];
        for (index, row_group) in row_groups.iter_mut().enumerate() {
            let offset = index * self.column_count.min(COLUMN_GROUP_SIZE) * WORD_BYTES;
            let words = bytemuck::pod_read_unaligned(
                &bytes[offset..offset + COLUMN_GROUP_SIZE * WORD_BYTES],
            );
            *row_group = u32x8::load_array(simd, words);
        }
        let top_bits = xor_selected_rows(simd, row_groups, self.coeff_row).simd_gt(u32::MAX >> 1);
        let sum = top_bits.to_bitmask() as u32;
        (sum ^ self.fingerprint) & ((1 << self.column_count) - 1) == 0
    }
}

impl<'a> View<'a> {
    #[inline(always)]
    fn bytes_from(self, offset: usize) -> &'a [u8] {
        bytes_from(self.segments, self.segment_shift, offset)
    }

    #[inline(always)]
    fn locate_probe(self, hash: Hash, first_column: usize, item_index: usize) -> Probe<'a> {
        let (ribbon, key) = (self.ribbon, get_key(hash));
        let shard = ribbon.get_shard(key);
        let column_count = (ribbon.get_column_count(shard) - first_column).min(COLUMN_GROUP_SIZE);
        let Equation {
            start_row,
            coeff_row,
        } = ribbon.derive_equation(key, self.bytes_from(shard)[0]);
        let words_before = first_column * ribbon.row_groups_per_shard as usize
            + start_row / ROW_GROUP_SIZE * column_count;
        let offset = ribbon.get_shard_offset(shard) + words_before * WORD_BYTES;
        Probe {
            offset,
            bytes: self.bytes_from(offset),
            item_index: item_index as u32,
            column_count,
            coeff_row: bytemuck::cast(coeff_row),
            fingerprint: key as u32 >> first_column,
        }
    }

    /// Returns the subset of `mask` that matches in the column group at `first_column`. An item
    /// reads up to three cache lines, whose latency is about equal to the computation, so the loop
    /// prefetches later items while it tests earlier ones.
    #[inline(always)]
    fn contains_batch<S: Simd>(
        self,
        simd: S,
        hashes: &[Hash],
        mask: BitMask,
        first_column: usize,
    ) -> BitMask {
        let mut probes = ArrayVec::<Probe, BATCH_SIZE>::new();
        let mut indices = mask.indices();
        let item_count = mask.len() as usize;
        let (mut matched, mut tested_count) = (BitMask::EMPTY, 0);
        while tested_count < item_count {
            let prefetched_count = probes.len();
            for item_index in indices.by_ref().take(PREFETCH_BATCH_SIZE) {
                probes.push(self.locate_probe(hashes[item_index], first_column, item_index));
            }
            probes[prefetched_count..].iter().for_each(Probe::prefetch);
            let ready_count = if probes.len() == item_count {
                item_count
            } else {
                probes.len().saturating_sub(PREFETCH_DISTANCE)
            };
            for (index, probe) in (tested_count..).zip(&probes[tested_count..ready_count]) {
                if let Some(later_probe) = probes.get(index + kernel::PREFETCH_LOOKAHEAD) {
                    later_probe.prefetch();
                }
                matched.set_if(probe.item_index as usize, self.is_match(simd, probe));
            }
            tested_count = ready_count;
        }
        matched
    }

    #[inline(always)]
    fn is_match<S: Simd>(self, simd: S, probe: &Probe) -> bool {
        match probe.bytes.first_chunk() {
            Some(row_groups) => probe.is_match(simd, row_groups),
            None => probe.is_match(simd, &self.gather_bytes(probe.offset)),
        }
    }

    /// Copies the bytes at `offset`, for a read that crosses the end of a segment or of the table.
    #[cold]
    fn gather_bytes(self, offset: usize) -> [u8; MAX_READ_BYTES] {
        let mut buffer = [0; MAX_READ_BYTES];
        let head = self.bytes_from(offset);
        let tail = self.bytes_from(offset + head.len());
        let tail = &tail[..tail.len().min(MAX_READ_BYTES - head.len())];
        buffer[..head.len()].copy_from_slice(head);
        buffer[head.len()..][..tail.len()].copy_from_slice(tail);
        buffer
    }
}
