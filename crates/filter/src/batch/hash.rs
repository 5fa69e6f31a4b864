//! Item hashing, and the derivation of further pseudorandom words from a hash. These functions
//! determine stored bits, so their output must never change.
//!
//! A hasher for in-memory tables, such as `ahash`, must not be used here: its output differs
//! between CPUs and releases, so a copied filter would return false negatives.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::buffer::{BatchBuffer, fill_buffer};

/// 2^64 divided by the golden ratio. Its multiples are spread as evenly as possible.
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;
/// Prevents the product in [`mix`] from being a square. Any odd constant with about half of its
/// bits set would work.
const MIX_CONSTANT: u64 = 0xd6e8_feb8_6659_fd93;

/// The 128-bit hash of an item, as its low and high words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hash(pub u64, pub u64);

/// The hashes of a batch, indexed like its items.
pub type Hashes = BatchBuffer<Hash>;

impl Hash {
    /// Hashes `item` with XXH3-128.
    #[inline(always)]
    pub fn xxh3(item: &[u8], seed: u64) -> Self {
        let hash = xxh3_128_with_seed(item, seed);
        Self(hash as u64, (hash >> 64) as u64)
    }

    /// Derives an independent hash for the block number `probe_index` of an item. Double hashing
    /// would be cheaper, but imposes a lower bound on the false-positive rate.
    #[inline(always)]
    pub fn for_probe(self, probe_index: u32) -> Self {
        if probe_index == 0 {
            return self;
        }
        Self(
            nth_word(self.0, probe_index.into()),
            nth_word(self.1, probe_index.into()),
        )
    }
}

/// Returns element `index` of the pseudorandom sequence that `word` seeds.
#[inline(always)]
pub fn nth_word(word: u64, index: u64) -> u64 {
    mix(word.wrapping_add(index.wrapping_mul(GOLDEN_GAMMA)))
}

/// Replaces the contents of `hashes` with the hashes of `items`. `hash` is inlined into the loop.
#[inline(always)]
pub fn hash_each(items: &[&[u8]], hashes: &mut Hashes, hash: impl Fn(&[u8]) -> Hash) {
    hashes.clear();
    fill_buffer(
        hashes,
        &mut items.iter(),
        #[inline(always)]
        |item| hash(item),
    );
}

/// Replaces the contents of `hashes` with the [`Hash::xxh3`] of each of `items`.
pub fn xxh3_all(items: &[&[u8]], seed: u64, hashes: &mut Hashes) {
    hash_each(items, hashes, |item| Hash::xxh3(item, seed));
}

/// Mixes the bits of `word` with a folded multiply.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let product = u128::from(word) * u128::from(word ^ MIX_CONSTANT);
    product as u64 ^ (product >> 64) as u64
}

/// Maps a uniformly distributed `word` to `0..range` without a division (Lemire, "Fast Random
/// Integer Generation in an Interval", 2019).
#[inline(always)]
pub fn fast_range(word: u64, range: u64) -> u64 {
    ((u128::from(word) * u128::from(range)) >> 64) as u64
}

/// Parses `text` as a decimal `u64` seed. Any other text yields its XXH3-64 hash.
pub fn parse_seed(text: &[u8]) -> u64 {
    match str::from_utf8(text).map(str::parse) {
        Ok(Ok(seed)) => seed,
        _ => xxh3_64(text),
    }
}
