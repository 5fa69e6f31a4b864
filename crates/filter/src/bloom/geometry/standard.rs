//! The standard Bloom filter, in which an item sets `hash_count` bits anywhere in one array.
//!
//! The compatibility layouts derive the bit indices by double hashing; see Kirsch and
//! Mitzenmacher, "Less Hashing, Same Performance: Building a Better Bloom Filter" (2006). Unlike
//! the paper's formula, theirs wraps the sum to 64 or 63 bits before reducing it. The `CLASSIC`
//! layout remixes the hash for each index instead, because double hashing puts a lower bound on the
//! false-positive rate.
//!
//! The header fields are:
//!
//! ```text
//! u64 bit count | u16 hash count | u8 log2 of the used bits, or 0 | f64 bits per item
//! ```

use bitvec::prelude::*;
use bytes::{Buf, BufMut};
use fearless_simd::Simd;

use super::fill::FillModel;
use super::probe::{Geometry, Probe};
use super::{MAX_BLOCKS, SAMPLE_BLOCKS};
use crate::batch::hash::{Hash, fast_range};
use crate::engine::layer::FillEstimate;
use crate::error::{Result, ensure_valid_data};
use crate::storage::blocks::{BLOCK_BITS, BlockArray, popcount};
use crate::storage::segment::Block;

/// The limit for stored data. RedisBloom reaches 1,075 hashes before its false-positive rate
/// underflows.
const MAX_HASHES: u16 = 1_100;
const LARGEST_64_BIT_PRIME: u64 = u64::MAX - 58;

/// The derivation of an item's bit index number `i` from the halves `a` and `b` of its hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexStrategy {
    /// Each index comes from a separately mixed hash.
    Independent,
    /// `a + i * b`, wrapped to 64 bits, modulo the bit count.
    DoubleHashing64,
    /// `a + i * b`, wrapped to 63 bits, modulo the bit count.
    DoubleHashing63,
    /// `a`, then `b`, then `a + i * b`, wrapped to 64 bits, modulo 2^64 - 59; each modulo the bit
    /// count.
    Valkey,
}

/// The dimensions of a standard Bloom filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standard {
    /// The length of the array, a multiple of 8.
    pub bit_count: u64,
    pub hash_count: u16,
    pub index_strategy: IndexStrategy,
    /// If nonzero, only the first `2^log2_bits` bits are used, as in layers from early RedisBloom
    /// releases.
    pub log2_bits: u8,
    /// Stored only because RedisBloom validates this field when it loads a dump.
    pub bits_per_item: f64,
}

impl Standard {
    pub fn new(index_strategy: IndexStrategy, bit_count: u64, hash_count: u16) -> Self {
        Self {
            bit_count,
            hash_count,
            index_strategy,
            log2_bits: 0,
            bits_per_item: 0.0,
        }
    }

    #[inline(always)]
    fn used_bit_count(self) -> u64 {
        if self.log2_bits == 0 {
            self.bit_count
        } else {
            1 << self.log2_bits
        }
    }

    pub fn fill_model(self) -> FillModel {
        let bit_count = self.used_bit_count();
        FillModel {
            bit_count,
            fill_rate: -f64::from(self.hash_count) * libm::log1p(-1.0 / bit_count as f64),
        }
    }

    /// Appends the header fields to `out`.
    pub fn write(self, out: &mut Vec<u8>) {
        out.put_u64_le(self.bit_count);
        out.put_u16_le(self.hash_count);
        out.put_u8(self.log2_bits);
        out.put_f64_le(self.bits_per_item);
    }

    /// Reads and validates the header fields.
    pub fn read(index_strategy: IndexStrategy, bytes: &mut &[u8]) -> Result<Self> {
        let bit_count = bytes.try_get_u64_le()?;
        let hash_count = bytes.try_get_u16_le()?;
        let log2_bits = bytes.try_get_u8()?;
        let bits_per_item = bytes.try_get_f64_le()?;
        Self {
            bit_count,
            hash_count,
            index_strategy,
            log2_bits,
            bits_per_item,
        }
        .validate()
    }

    /// Returns `self`, or an error if a field is out of range.
    pub fn validate(self) -> Result<Self> {
        const MAX_BITS: u64 = MAX_BLOCKS * BLOCK_BITS;
        let Self {
            bit_count,
            hash_count,
            log2_bits,
            ..
        } = self;
        ensure_valid_data!(
            (1..=MAX_BITS).contains(&bit_count) && bit_count.is_multiple_of(8),
            "a layer has bit_count={bit_count}; expected a multiple of 8 from 8 to {MAX_BITS}"
        )?;
        ensure_valid_data!(
            (1..=MAX_HASHES).contains(&hash_count),
            "a layer has hash_count={hash_count}; expected 1 to {MAX_HASHES}"
        )?;
        ensure_valid_data!(
            u32::from(log2_bits) <= bit_count.ilog2(),
            "a layer has log2_bits={log2_bits}; expected at most {} for bit_count={bit_count}",
            bit_count.ilog2()
        )?;
        Ok(self)
    }

    /// Estimates the fill ratio and false-positive rate from the first blocks.
    pub fn estimate_fill(self, blocks: &BlockArray) -> FillEstimate {
        let set_bit_count: u64 = blocks
            .iter_from(0)
            .take(SAMPLE_BLOCKS as usize)
            .map(popcount)
            .sum();
        let sampled_bit_count = self.used_bit_count().min(SAMPLE_BLOCKS * BLOCK_BITS);
        let fill_ratio = (set_bit_count as f64 / sampled_bit_count as f64).min(1.0);
        FillEstimate {
            fill_ratio,
            fp_rate: fill_ratio.powi(self.hash_count.into()),
        }
    }

    #[inline(always)]
    pub fn to_prober(self) -> StandardProber {
        let modulus = self.used_bit_count();
        StandardProber {
            modulus,
            reciprocal: u64::MAX / modulus,
            hash_count: self.hash_count,
            index_strategy: self.index_strategy,
        }
    }
}

/// A [`Standard`] with the reciprocal of its modulus precomputed, so that a whole batch needs only
/// one division.
#[derive(Clone, Copy)]
pub struct StandardProber {
    modulus: u64,
    reciprocal: u64,
    hash_count: u16,
    index_strategy: IndexStrategy,
}

impl StandardProber {
    /// Returns `word % self.modulus`, by Barrett reduction.
    #[inline(always)]
    fn reduce_modulo(self, word: u64) -> u64 {
        // The estimated quotient is too small by at most 1.
        let remainder = word - fast_range(word, self.reciprocal) * self.modulus;
        remainder.min(remainder.wrapping_sub(self.modulus))
    }
}

impl Geometry for StandardProber {
    const IS_FIRST_PROBE_SELECTIVE: bool = false;

    #[inline(always)]
    fn probe_count(self) -> u32 {
        self.hash_count.into()
    }

    #[inline(always)]
    fn locate_probe(self, hash: Hash, probe_index: u32) -> Probe {
        let combined_hash = hash.0.wrapping_add(hash.1.wrapping_mul(probe_index.into()));
        let bit_index = match self.index_strategy {
            IndexStrategy::DoubleHashing64 => self.reduce_modulo(combined_hash),
            IndexStrategy::DoubleHashing63 => self.reduce_modulo(combined_hash & (u64::MAX >> 1)),
            IndexStrategy::Valkey => self.reduce_modulo(match probe_index {
                0 => hash.0,
                1 => hash.1,
                _ => combined_hash.min(combined_hash.wrapping_sub(LARGEST_64_BIT_PRIME)),
            }),
            IndexStrategy::Independent => {
                let Hash(low, high) = hash.for_probe(probe_index);
                fast_range(low ^ high, self.modulus)
            }
        };
        Probe {
            block_index: (bit_index / BLOCK_BITS) as usize,
            pattern: bit_index % BLOCK_BITS,
        }
    }

    #[inline(always)]
    fn contains<S: Simd>(self, _: S, block: &Block, bit_index: u64) -> bool {
        block.view_bits::<Lsb0>()[bit_index as usize]
    }

    #[inline(always)]
    fn set_bits<S: Simd>(self, _: S, block: &mut Block, bit_index: u64) -> bool {
        !block
            .view_bits_mut::<Lsb0>()
            .replace(bit_index as usize, true)
    }
}
