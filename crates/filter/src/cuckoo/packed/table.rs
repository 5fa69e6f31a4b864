//! Lookup, insertion and removal in a packed cuckoo table.

use std::hint::select_unpredictable;

use super::duplicates::DuplicateCounts;
use super::kick_out;
use super::shape::{Bucket, Candidates, Key, SLOTS_PER_BUCKET, Shape, SlotMatches, toggle_slot};
use crate::batch::buffer::{BatchBuffer, fill_buffer};
use crate::batch::hash::Hash;
use crate::batch::kernel::PREFETCH_LOOKAHEAD;
use crate::batch::mask::{BitMask, InsertResult};
use crate::engine::layer::{FillEstimate, OnDuplicate};
use crate::error::Result;
use crate::storage::blocks::{BlockArray, is_cached};
use crate::storage::budget::{Budget, allocation_size};

/// The capacity of the stash. Only items chosen with knowledge of the seed overflow it. Each
/// stashed key slows lookups.
pub const MAX_STASH_LEN: usize = 64;
/// The keys per bucket from which kick-out searches are prefetched. At this load, one insert in ten
/// finds both buckets full.
const HIGH_LOAD_THRESHOLD: u64 = 3;
/// A table with fewer 1 MiB segments fits in a CPU cache, where staged prefetching gains little.
const MIN_LARGE_TABLE_SEGMENTS: usize = 4;
/// For at most this many items, prefetching both buckets is faster than first determining whether
/// the second is needed.
const PREFETCH_ALL_THRESHOLD: usize = 8;

/// The candidates of the selected items of one batch.
type CandidateBatch = BatchBuffer<Candidates>;

/// Calls the instance of `$method` for the table's number of words per bucket.
macro_rules! dispatch_word_count {
    ($table:ident.$method:ident($($argument:expr),*)) => {
        match $table.shape.words_per_bucket() {
            1 => $table.$method::<1>($($argument),*),
            2 => $table.$method::<2>($($argument),*),
            _ => $table.$method::<4>($($argument),*),
        }
    };
}

/// A cuckoo table with bit-packed fingerprints.
#[derive(Debug)]
pub struct PackedTable {
    pub shape: Shape,
    pub blocks: BlockArray,
    /// The sorted keys for which no kick-out path was found although the table was not full. This
    /// is rare, and happens in small tables.
    pub(super) stash: Box<[Key]>,
    /// Boxed, because lookups do not read it.
    pub(super) counts: Box<Counts>,
}

#[derive(Clone, Debug)]
pub(super) struct Counts {
    /// The number of keys at which the layer reaches its false-positive rate.
    pub(super) max_key_count: u64,
    pub(super) key_count: u64,
    pub(super) duplicates: DuplicateCounts,
}

impl PackedTable {
    pub fn new(shape: Shape, max_key_count: u64) -> Self {
        Self {
            shape,
            blocks: BlockArray::default(),
            stash: Box::default(),
            counts: Box::new(Counts {
                max_key_count,
                key_count: 0,
                duplicates: DuplicateCounts::new(),
            }),
        }
    }

    pub fn empty_like(&self) -> Self {
        Self::new(self.shape, self.counts.max_key_count)
    }

    /// Returns a copy of the table that uses `blocks` as its slots.
    pub fn with_blocks(&self, blocks: BlockArray) -> Self {
        Self {
            shape: self.shape,
            blocks,
            stash: self.stash.clone(),
            counts: self.counts.clone(),
        }
    }

    pub fn allocate_duplicates(&mut self) -> Result<()> {
        self.counts.duplicates.allocate(self.shape.bucket_count)
    }

    /// Returns the memory usage excluding `blocks`, once the table is allocated.
    #[inline]
    pub fn overhead_bytes(&self) -> u64 {
        allocation_size(size_of::<Counts>())
            + self.counts.duplicates.memory_bytes(self.shape.bucket_count)
    }

    /// Returns the current memory usage excluding `blocks`.
    pub fn allocated_overhead_bytes(&self) -> u64 {
        allocation_size(size_of::<Counts>()) + self.counts.duplicates.allocated_bytes()
    }

    #[inline]
    pub fn needs_memory(&self) -> bool {
        let duplicates = &self.counts.duplicates;
        duplicates.quota.is_exceeded_by(duplicates.entry_bytes())
    }

    pub fn reserve_memory(&mut self, budget: Budget, current_bytes: u64) -> Result<()> {
        let duplicates = &mut self.counts.duplicates;
        duplicates
            .quota
            .reserve_increment(duplicates.entry_bytes(), budget, current_bytes)
    }

    /// Returns the number of distinct keys in the table.
    #[inline]
    pub fn key_count(&self) -> u64 {
        self.counts.key_count
    }

    pub fn estimate_fill(&self) -> FillEstimate {
        let key_count = self.key_count() as f64;
        FillEstimate {
            fill_ratio: key_count / (self.shape.bucket_count * SLOTS_PER_BUCKET) as f64,
            fp_rate: key_count / self.shape.key_space_size(),
        }
    }

    #[inline(always)]
    pub fn contains(&self, hash: Hash) -> bool {
        dispatch_word_count!(self.contains_candidates(self.shape.locate_candidates(hash)))
    }

    /// Returns the subset of `mask` whose hashes the table contains.
    #[inline(always)]
    pub fn contains_batch(&self, hashes: &[Hash], mask: BitMask) -> BitMask {
        dispatch_word_count!(self.contains_each(hashes, mask))
    }

    /// Inserts `hashes[i]` for each index `i` in `mask`, in ascending order. Stops at the first new
    /// key that does not fit.
    #[inline(always)]
    pub fn insert(
        &mut self,
        hashes: &[Hash],
        mask: BitMask,
        on_duplicate: OnDuplicate,
    ) -> InsertResult {
        dispatch_word_count!(self.insert_each(hashes, mask, on_duplicate))
    }

    /// Removes one occurrence of each hash selected by `mask`. Returns the subset that was present.
    #[inline(always)]
    pub fn remove(&mut self, hashes: &[Hash], mask: BitMask) -> BitMask {
        dispatch_word_count!(self.remove_each(hashes, mask))
    }

    #[inline(always)]
    fn load_buckets<const WORDS: usize>(&self, candidates: Candidates) -> [Bucket<WORDS>; 2] {
        let (shape, segments) = (self.shape, self.blocks.segments());
        [
            shape.load_bucket(segments, candidates.buckets[0]),
            shape.load_bucket(segments, candidates.buckets[1]),
        ]
    }

    #[inline(always)]
    fn contains_candidates<const WORDS: usize>(&self, candidates: Candidates) -> bool {
        let [first, second] = self.load_buckets::<WORDS>(candidates);
        first.contains(candidates.fingerprint)
            | second.contains(candidates.fingerprint)
            | self.is_stashed(candidates)
    }

    #[inline(always)]
    fn is_stashed(&self, candidates: Candidates) -> bool {
        !self.stash.is_empty() && self.stash.binary_search(&candidates.key()).is_ok()
    }

    /// Appends the candidates of the hashes selected by `mask` to `batch`, in ascending index
    /// order.
    #[inline(always)]
    fn locate_batch(&self, hashes: &[Hash], mask: BitMask, batch: &mut CandidateBatch) {
        let shape = self.shape;
        fill_buffer(batch, &mut mask.indices(), |index| {
            shape.locate_candidates(hashes[index])
        });
    }

    /// Prefetches both buckets of each item. A loop that only prefetches keeps far more page walks
    /// in flight.
    #[inline(always)]
    fn prefetch<const WORDS: usize>(&self, batch: &[Candidates]) {
        let (shape, segments) = (self.shape, self.blocks.segments());
        if !is_cached(segments) {
            for candidates in batch {
                shape.prefetch::<WORDS>(segments, candidates.buckets[0]);
                shape.prefetch::<WORDS>(segments, candidates.buckets[1]);
            }
        }
    }

    #[inline(always)]
    fn contains_each<const WORDS: usize>(&self, hashes: &[Hash], mask: BitMask) -> BitMask {
        let mut batch = CandidateBatch::new();
        self.locate_batch(hashes, mask, &mut batch);
        let (shape, segments) = (self.shape, self.blocks.segments());
        if segments.len() < MIN_LARGE_TABLE_SEGMENTS
            || batch.len() <= PREFETCH_ALL_THRESHOLD
            || !self.stash.is_empty()
        {
            self.prefetch::<WORDS>(&batch);
            return mask.filter_by(
                &batch,
                #[inline(always)]
                |candidates| self.contains_candidates::<WORDS>(*candidates),
            );
        }
        // Test every first bucket before any second bucket, so that half of the hits need only one
        // memory access.
        let mut missing = BitMask::first_n(batch.len());
        for choice in 0..2 {
            for index in missing.indices() {
                shape.prefetch::<WORDS>(segments, batch[index].buckets[choice]);
            }
            missing = missing.filter(
                #[inline(always)]
                |index| {
                    let bucket = shape.load_bucket::<WORDS>(segments, batch[index].buckets[choice]);
                    !bucket.contains(batch[index].fingerprint)
                },
            );
        }
        if mask == BitMask::first_n(batch.len()) {
            return mask.without(missing);
        }
        let mut indices = 0..;
        mask.filter(|_| indices.next().is_some_and(|index| !missing.contains(index)))
    }

    #[inline(always)]
    fn insert_each<const WORDS: usize>(
        &mut self,
        hashes: &[Hash],
        mask: BitMask,
        on_duplicate: OnDuplicate,
    ) -> InsertResult {
        let mut batch = CandidateBatch::new();
        self.locate_batch(hashes, mask, &mut batch);
        self.prefetch::<WORDS>(&batch);
        self.prefetch_kick_outs::<WORDS>(&batch);
        let mut new_items = BitMask::EMPTY;
        let mut lookahead = batch.chunks(1).skip(PREFETCH_LOOKAHEAD);
        for (index, &candidates) in mask.indices().zip(&batch) {
            self.prefetch::<WORDS>(lookahead.next().unwrap_or_default());
            let [first, second] = self.load_buckets::<WORDS>(candidates);
            if first.contains(candidates.fingerprint)
                | second.contains(candidates.fingerprint)
                | self.is_stashed(candidates)
            {
                if on_duplicate == OnDuplicate::Count {
                    let duplicates = &mut self.counts.duplicates;
                    duplicates.set(candidates.key(), duplicates.get(candidates.key()) + 1);
                }
            } else if self.counts.key_count < self.counts.max_key_count
                && self.store_key::<WORDS>(candidates, find_max_matches([first, second], 0))
            {
                self.counts.key_count += 1;
                new_items.set_if(index, true);
            } else {
                return InsertResult::stopped_at(index, new_items);
            }
        }
        InsertResult::complete(new_items)
    }

    /// Prefetches the first level of the kick-out search of each item whose buckets are both full,
    /// so that these cache misses overlap. Does nothing unless the table is large and highly
    /// loaded.
    #[inline(always)]
    fn prefetch_kick_outs<const WORDS: usize>(&self, batch: &[Candidates]) {
        let (shape, segments) = (self.shape, self.blocks.segments());
        if self.counts.key_count < HIGH_LOAD_THRESHOLD * shape.bucket_count
            || segments.len() < MIN_LARGE_TABLE_SEGMENTS
        {
            return;
        }
        let needs_kick_out = BitMask::from_predicate(
            batch,
            #[inline(always)]
            |candidates| {
                let [first, second] = self.load_buckets::<WORDS>(*candidates);
                !(first.contains(0) | second.contains(0))
            },
        );
        for index in needs_kick_out.indices() {
            kick_out::prefetch::<WORDS>(shape, segments, batch[index]);
        }
    }

    /// Stores a key that is not in the table. Returns false if neither a slot nor the stash can
    /// take it.
    ///
    /// `empty_slots` is from the bucket with more empty slots, because choosing that one delays
    /// kick-outs.
    #[inline(always)]
    fn store_key<const WORDS: usize>(
        &mut self,
        candidates: Candidates,
        empty_slots: SlotMatches,
    ) -> bool {
        let segments = self.blocks.segments_mut();
        if empty_slots.count > 0 {
            toggle_slot(segments, empty_slots.bit_offset, candidates.fingerprint);
            return true;
        }
        kick_out::insert::<WORDS>(self.shape, segments, candidates)
            || self.push_stash(candidates.key())
    }

    /// Adds `key` to the stash. Returns false if the stash is full.
    #[cold]
    fn push_stash(&mut self, key: Key) -> bool {
        let has_capacity = self.stash.len() < MAX_STASH_LEN;
        if has_capacity {
            self.stash = [&self.stash[..], &[key]].concat().into();
            self.stash.sort_unstable();
        }
        has_capacity
    }

    #[inline(always)]
    fn remove_each<const WORDS: usize>(&mut self, hashes: &[Hash], mask: BitMask) -> BitMask {
        let mut batch = CandidateBatch::new();
        self.locate_batch(hashes, mask, &mut batch);
        self.prefetch::<WORDS>(&batch);
        let mut removed = BitMask::EMPTY;
        for (index, &candidates) in mask.indices().zip(&batch) {
            let matches = find_max_matches(
                self.load_buckets::<WORDS>(candidates),
                candidates.fingerprint,
            );
            if matches.count > 0 || self.is_stashed(candidates) {
                self.remove_key(candidates.key(), matches);
                removed.set_if(index, true);
            }
        }
        removed
    }

    /// Removes one occurrence of `key`, which is in the first slot of `matches`, or in the stash if
    /// `matches` is empty.
    #[inline(always)]
    fn remove_key(&mut self, key: Key, matches: SlotMatches) {
        if let duplicate_count @ 1.. = self.counts.duplicates.get(key) {
            return self.counts.duplicates.set(key, duplicate_count - 1);
        }
        if matches.count > 0 {
            toggle_slot(
                self.blocks.segments_mut(),
                matches.bit_offset,
                key.fingerprint,
            );
        } else {
            let remaining_keys = self.stash.iter().filter(|other| **other != key);
            self.stash = remaining_keys.copied().collect();
        }
        self.counts.key_count = self.counts.key_count.saturating_sub(1);
    }

    /// Returns the multiplicity of `hash`, for which [`contains`](Self::contains) must be true.
    pub fn count(&self, hash: Hash) -> u64 {
        1 + self
            .counts
            .duplicates
            .get(self.shape.locate_candidates(hash).key())
    }
}

/// Returns the slots that contain `value` in whichever bucket has more of them.
#[inline(always)]
fn find_max_matches<const WORDS: usize>(
    [first, second]: [Bucket<WORDS>; 2],
    value: u64,
) -> SlotMatches {
    let (first, second) = (first.find(value), second.find(value));
    select_unpredictable(first.count >= second.count, first, second)
}
