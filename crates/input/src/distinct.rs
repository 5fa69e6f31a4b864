//! Counts distinct items in constant memory, by adaptive sampling (Flajolet, "On adaptive
//! sampling", Computing 43, 1990).

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use crate::sink::ItemSink;

/// The count is exact up to this many distinct items. Above it, the standard error is under 0.6%.
const MAX_SAMPLE_SIZE: usize = 1 << 16;
/// The sampling test starts at this bit of a hash, because `HashTable` indexes by the lower bits.
const SAMPLING_BIT_OFFSET: u32 = 20;

/// Estimates the number of distinct items inserted.
#[derive(Default)]
pub struct DistinctCounter {
    /// The distinct hashes for which `hash & sampling_mask` is 0.
    sampled_hashes: HashTable<u64>,
    /// Each set bit halves the sampling probability.
    sampling_mask: u64,
}

/// The hashes of some items that a [`DistinctCounter`] may sample, which one thread collects.
pub struct Sample {
    /// The number of items, including duplicates.
    pub item_count: u64,
    hashes: Vec<u64>,
    sampling_mask: u64,
}

impl ItemSink for Sample {
    #[inline]
    fn push_item(&mut self, item: &[u8]) {
        self.item_count += 1;
        let hash = xxh3_64(item);
        if hash & self.sampling_mask == 0 {
            self.hashes.push(hash);
        }
    }
}

impl DistinctCounter {
    pub fn start_sample(&self) -> Sample {
        Sample {
            item_count: 0,
            hashes: Vec::new(),
            sampling_mask: self.sampling_mask,
        }
    }

    pub fn merge_sample(&mut self, sample: Sample) {
        for hash in sample.hashes {
            if hash & self.sampling_mask == 0 {
                self.insert_hash(hash);
            }
        }
    }

    /// Returns the sample size divided by the sampling probability.
    pub fn estimate_count(&self) -> u64 {
        (self.sampled_hashes.len() as u64) << self.sampling_mask.count_ones()
    }

    /// Adds `hash` to the sample, and halves the sampling probability if the sample overflows.
    fn insert_hash(&mut self, hash: u64) {
        self.sampled_hashes
            .entry(hash, |stored| *stored == hash, |stored| *stored)
            .or_insert(hash);
        if self.sampled_hashes.len() > MAX_SAMPLE_SIZE {
            self.sampling_mask = (self.sampling_mask << 1) | (1 << SAMPLING_BIT_OFFSET);
            self.sampled_hashes
                .retain(|stored| *stored & self.sampling_mask == 0);
        }
    }
}
