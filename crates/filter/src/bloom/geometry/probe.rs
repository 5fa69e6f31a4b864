//! The loops that test and set the bits of a batch of hashes, generic over the geometry and the
//! instruction set.
//!
//! Every function is inlined into the [kernels](crate::engine::kernels).

use std::ops::Range;

use fearless_simd::Simd;

use crate::batch::buffer::{BatchBuffer, fill_buffer};
use crate::batch::hash::Hash;
use crate::batch::kernel::{self, PREFETCH_LOOKAHEAD};
use crate::batch::mask::{BitMask, InsertResult};
use crate::storage::blocks::{block, block_mut, is_cached};
use crate::storage::segment::{Block, Segment};

/// If at most this many probes remain, prefetching all of their blocks is faster than first
/// determining which are needed.
const PREFETCH_ALL_THRESHOLD: u64 = 16;

/// A table of at most this many blocks, 256 KiB, stays in the L2 cache even beside larger layers.
const MAX_SMALL_TABLE_BLOCKS: usize = 4_096;

/// One memory access of an item: a block, and the pattern from which the geometry derives the bits
/// in that block.
#[derive(Clone, Copy)]
pub struct Probe {
    pub block_index: usize,
    pub pattern: u64,
}

/// A mapping from hashes to bits. Locating a block is separate from accessing it, so that a batch
/// can prefetch in between.
pub trait Geometry: Copy {
    /// True if nearly every item that matches its first probe matches all probes.
    const IS_FIRST_PROBE_SELECTIVE: bool;

    /// Returns the number of probes per item.
    fn probe_count(self) -> u32;
    /// Returns probe number `probe_index` of `hash`.
    fn locate_probe(self, hash: Hash, probe_index: u32) -> Probe;
    /// Returns true if all bits of `pattern` are set in `block`.
    fn contains<S: Simd>(self, simd: S, block: &Block, pattern: u64) -> bool;
    /// Sets the bits of `pattern` in `block`. Returns true if any of them was unset.
    fn set_bits<S: Simd>(self, simd: S, block: &mut Block, pattern: u64) -> bool;
}

/// Prefetches every block of the hashes selected by `mask`.
#[inline(always)]
pub fn prefetch(geometry: impl Geometry, segments: &[Segment], hashes: &[Hash], mask: BitMask) {
    // The loop of the first probe is shorter with a constant index.
    prefetch_probes(geometry, segments, hashes, mask, 0..1);
    prefetch_probes(geometry, segments, hashes, mask, 1..geometry.probe_count());
}

/// Prefetches the blocks of the probes in `probe_indices`. A loop that only prefetches keeps far
/// more page walks in flight than one that also hashes or tests.
#[inline(always)]
fn prefetch_probes(
    geometry: impl Geometry,
    segments: &[Segment],
    hashes: &[Hash],
    mask: BitMask,
    probe_indices: Range<u32>,
) {
    for probe_index in probe_indices {
        for index in mask.indices() {
            let probe = geometry.locate_probe(hashes[index], probe_index);
            kernel::prefetch(block(segments, probe.block_index));
        }
    }
}

/// Returns true if all bits of `hash` are set.
#[inline(always)]
pub fn contains<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &[Segment],
    hash: Hash,
) -> bool {
    // With a constant index, the first probe needs no remixed hash.
    let probe = geometry.locate_probe(hash, 0);
    geometry.contains(simd, block(segments, probe.block_index), probe.pattern)
        && matches_probes_from(simd, geometry, segments, hash, 1)
}

/// Returns true if the bits of all probes from `first_probe` on are set.
#[inline(always)]
fn matches_probes_from<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &[Segment],
    hash: Hash,
    first_probe: u32,
) -> bool {
    for probe_index in first_probe..geometry.probe_count() {
        let probe = geometry.locate_probe(hash, probe_index);
        if !geometry.contains(simd, block(segments, probe.block_index), probe.pattern) {
            return false;
        }
    }
    true
}

/// Returns the subset of `mask` whose hashes have all their bits set.
///
/// The outer loop is over probes, not items, so no branch depends on a result and an absent item
/// rarely accesses a second block.
#[inline(always)]
pub fn contains_batch<S: Simd, G: Geometry>(
    simd: S,
    geometry: G,
    segments: &[Segment],
    hashes: &[Hash],
    mut mask: BitMask,
) -> BitMask {
    let probe_count = geometry.probe_count();
    for probe_index in 0..probe_count {
        let remaining_count = mask.len();
        if remaining_count == 0 {
            break;
        }
        let has_few_probes =
            remaining_count * u64::from(probe_count - probe_index) <= PREFETCH_ALL_THRESHOLD;
        if has_few_probes && (probe_index == 0 || G::IS_FIRST_PROBE_SELECTIVE) {
            prefetch_probes(geometry, segments, hashes, mask, probe_index..probe_count);
            return mask.filter(
                #[inline(always)]
                |index| matches_probes_from(simd, geometry, segments, hashes[index], probe_index),
            );
        }
        let is_dense_mask = remaining_count as usize * 4 >= hashes.len() * 3;
        // Most lookups end at the first probe, whose loops are shorter with a constant index.
        mask = match (is_dense_mask, probe_index) {
            (true, 0) => mask & match_all_hashes(simd, geometry, segments, hashes, 0),
            (true, _) => mask & match_all_hashes(simd, geometry, segments, hashes, probe_index),
            (false, 0) => match_selected_hashes(simd, geometry, segments, hashes, mask, 0),
            (false, _) => {
                match_selected_hashes(simd, geometry, segments, hashes, mask, probe_index)
            }
        };
    }
    mask
}

/// Returns the blocks of a table that is too small to gain from prefetching.
#[inline(always)]
fn get_small_table(segments: &[Segment]) -> Option<&[Block]> {
    match segments {
        [segment] if segment.len() <= MAX_SMALL_TABLE_BLOCKS => Some(segment),
        _ => None,
    }
}

/// Prefetched blocks, each with the pattern to test.
type PrefetchedProbes<'a> = BatchBuffer<(&'a Block, u64)>;

#[inline(always)]
fn prefetch_block(segments: &[Segment], probe: Probe) -> (&Block, u64) {
    let block = block(segments, probe.block_index);
    kernel::prefetch(block);
    (block, probe.pattern)
}

/// Returns the subset of `mask` whose hashes match probe number `probe_index`.
#[inline(always)]
fn match_selected_hashes<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &[Segment],
    hashes: &[Hash],
    mask: BitMask,
    probe_index: u32,
) -> BitMask {
    if let Some(segment) = get_small_table(segments) {
        return mask.filter(
            #[inline(always)]
            |index| {
                let probe = geometry.locate_probe(hashes[index], probe_index);
                geometry.contains(simd, &segment[probe.block_index], probe.pattern)
            },
        );
    }
    let mut prefetched = PrefetchedProbes::new();
    fill_buffer(
        &mut prefetched,
        &mut mask.indices(),
        #[inline(always)]
        |index| prefetch_block(segments, geometry.locate_probe(hashes[index], probe_index)),
    );
    match_prefetched(simd, geometry, &prefetched, mask)
}

/// Returns the mask of all `hashes` that match probe number `probe_index`. Iterating over a slice
/// takes half the instructions of iterating over a mask.
#[inline(always)]
fn match_all_hashes<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &[Segment],
    hashes: &[Hash],
    probe_index: u32,
) -> BitMask {
    if let Some(segment) = get_small_table(segments) {
        return BitMask::from_predicate(
            hashes,
            #[inline(always)]
            |hash| {
                let probe = geometry.locate_probe(*hash, probe_index);
                geometry.contains(simd, &segment[probe.block_index], probe.pattern)
            },
        );
    }
    let mut prefetched = PrefetchedProbes::new();
    fill_buffer(
        &mut prefetched,
        &mut hashes.iter(),
        #[inline(always)]
        |hash| prefetch_block(segments, geometry.locate_probe(*hash, probe_index)),
    );
    match_prefetched(simd, geometry, &prefetched, BitMask::first_n(hashes.len()))
}

/// Returns the subset of `mask` whose element of `prefetched` matches.
#[inline(always)]
fn match_prefetched<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    prefetched: &PrefetchedProbes,
    mask: BitMask,
) -> BitMask {
    let mut lookahead = prefetched
        .get(PREFETCH_LOOKAHEAD..)
        .unwrap_or_default()
        .iter();
    mask.filter_by(
        prefetched,
        #[inline(always)]
        |(block, pattern)| {
            if let Some((later_block, _)) = lookahead.next() {
                kernel::prefetch(*later_block);
            }
            geometry.contains(simd, block, *pattern)
        },
    )
}

/// Inserts `hashes[i]` for each index `i` in `mask`, in ascending order. Stops at the first new
/// item that exceeds `remaining_capacity`.
#[inline(always)]
pub fn insert<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &mut [Segment],
    hashes: &[Hash],
    mask: BitMask,
    remaining_capacity: u64,
) -> InsertResult {
    if mask.len() <= remaining_capacity && geometry.probe_count() == 1 {
        return InsertResult::complete(mask.filter(
            #[inline(always)]
            |index| set_probe_bits(simd, geometry, segments, hashes[index], 0),
        ));
    }
    if mask.len() <= remaining_capacity {
        return InsertResult::complete(mask.filter(
            #[inline(always)]
            |index| {
                if let Some(later_hash) = hashes
                    .get(index + PREFETCH_LOOKAHEAD)
                    .filter(|_| !is_cached(segments))
                {
                    prefetch(geometry, segments, &[*later_hash], BitMask::SINGLE);
                }
                insert_one(simd, geometry, segments, hashes[index])
            },
        ));
    }
    let mut new_items = BitMask::EMPTY;
    for index in mask.indices() {
        if new_items.len() == remaining_capacity
            && !contains(simd, geometry, segments, hashes[index])
        {
            return InsertResult::stopped_at(index, new_items);
        }
        new_items.set_if(index, insert_one(simd, geometry, segments, hashes[index]));
    }
    InsertResult::complete(new_items)
}

/// Sets all bits of `hash`. Returns true if any of them was unset.
#[inline(always)]
fn insert_one<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &mut [Segment],
    hash: Hash,
) -> bool {
    let mut is_new = set_probe_bits(simd, geometry, segments, hash, 0);
    for probe_index in 1..geometry.probe_count() {
        is_new |= set_probe_bits(simd, geometry, segments, hash, probe_index);
    }
    is_new
}

#[inline(always)]
fn set_probe_bits<S: Simd>(
    simd: S,
    geometry: impl Geometry,
    segments: &mut [Segment],
    hash: Hash,
    probe_index: u32,
) -> bool {
    let probe = geometry.locate_probe(hash, probe_index);
    geometry.set_bits(simd, block_mut(segments, probe.block_index), probe.pattern)
}
