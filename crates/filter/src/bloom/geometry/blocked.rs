//! The blocked Bloom filter, in which an item sets several bits in each of a few 64-byte blocks.
//!
//! See Putze, Sanders and Singler, "Cache-, Hash- and Space-Efficient Bloom Filters" (2007). Unlike
//! the paper's blocked filter, this one sets at most one bit per 64-bit lane, and computes a
//! block's mask with two vector shifts instead of reading a table of precomputed patterns.
//!
//! A table consists of `partition_count` equal partitions, and an item maps to one block in each. A
//! block has eight lanes, and the item sets one bit in each of `lane_count` of them. An item's bits
//! therefore never coincide, which keeps the counters of a counting filter exact. One 64-bit hash
//! word selects the block. The other is the pattern:
//!
//! ```text
//!  63      56 55      48 47    42        11     6 5      0
//! | lane set |  unused  | lane 7 |  ...  | lane 1 | lane 0 |
//! ```
//!
//! The header fields are:
//!
//! ```text
//! u64 blocks per partition | u8 partition count | u8 lane count
//! ```

use bytes::{Buf, BufMut};
use fearless_simd::{Simd, i64x8, prelude::*, u64x8};

use super::fill::FillModel;
use super::probe::{Geometry, Probe};
use super::{MAX_BLOCKS, SAMPLE_BLOCKS};
use crate::batch::hash::{Hash, fast_range};
use crate::batch::kernel;
use crate::engine::layer::FillEstimate;
use crate::error::{Result, ensure_valid_data};
use crate::storage::blocks::{BLOCK_BITS, popcount};
use crate::storage::segment::{Block, LANES};

/// The limit for stored data. The lowest false-positive rate needs fewer than 20 partitions.
const MAX_PARTITIONS: u8 = 32;
/// The offset in a pattern of each lane's 6-bit index.
const LANE_SHIFTS: [u64; LANES] = [0, 6, 12, 18, 24, 30, 36, 42];

/// The dimensions of a blocked Bloom filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub blocks_per_partition: u64,
    pub partition_count: u8,
    /// The number of lanes per block in which an item sets a bit, from 1 to 8.
    pub lane_count: u8,
}

/// `LANE_SETS[lane_count - 1][byte]` is the bitmask of the lanes selected by a pattern whose top
/// byte is `byte`.
static LANE_SETS: [[u8; 256]; LANES] = {
    let mut table = [[0; 256]; LANES];
    let mut row = 0;
    while row < LANES {
        table[row] = build_lane_sets(row as u32 + 1);
        row += 1;
    }
    table
};

/// `LANE_FLAGS[lane_set]` has a 1 in each lane of the bitmask `lane_set`, and a 0 in the others.
/// Before AVX-512, loading it is faster than computing it.
static LANE_FLAGS: AlignedBlocks = {
    let mut table = [[0; LANES]; 256];
    let mut index = 0;
    while index < 256 * LANES {
        let (lane_set, lane) = (index / LANES, index % LANES);
        table[lane_set][lane] = (lane_set >> lane) as u64 & 1;
        index += 1;
    }
    AlignedBlocks(table)
};

#[repr(align(64))]
struct AlignedBlocks([Block; 256]);

/// Returns the bytes with `lane_count` set bits in ascending order, repeated evenly to fill 256
/// entries.
const fn build_lane_sets(lane_count: u32) -> [u8; 256] {
    let mut sets = [0; 256];
    let mut set_count = 0;
    let mut byte = 0usize;
    while byte < 256 {
        if byte.count_ones() == lane_count {
            sets[set_count] = byte as u8;
            set_count += 1;
        }
        byte += 1;
    }
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 {
        table[index] = sets[index * set_count / 256];
        index += 1;
    }
    table
}

impl Blocked {
    #[inline(always)]
    pub fn block_count(self) -> u64 {
        self.blocks_per_partition * u64::from(self.partition_count)
    }

    /// Returns the number of bits that an item sets.
    pub fn hash_count(self) -> u32 {
        u32::from(self.partition_count) * u32::from(self.lane_count)
    }

    pub fn fill_model(self) -> FillModel {
        let hit_probability =
            f64::from(self.lane_count) / (self.blocks_per_partition * BLOCK_BITS) as f64;
        FillModel {
            bit_count: self.block_count() * BLOCK_BITS,
            fill_rate: -libm::log1p(-hit_probability),
        }
    }

    /// Appends the header fields to `out`.
    pub fn write(self, out: &mut Vec<u8>) {
        out.put_u64_le(self.blocks_per_partition);
        out.put_slice(&[self.partition_count, self.lane_count]);
    }

    /// Reads and validates the header fields.
    pub fn read(bytes: &mut &[u8]) -> Result<Self> {
        let blocks_per_partition = bytes.try_get_u64_le()?;
        let partition_count = bytes.try_get_u8()?;
        let lane_count = bytes.try_get_u8()?;
        ensure_valid_data!(
            (1..=MAX_PARTITIONS).contains(&partition_count),
            "partition_count={partition_count} is out of range; expected 1 to {MAX_PARTITIONS}"
        )?;
        ensure_valid_data!(
            (1..=LANES).contains(&lane_count.into()),
            "lane_count={lane_count} is out of range; expected 1 to {LANES}"
        )?;
        let max_blocks = MAX_BLOCKS / u64::from(partition_count);
        ensure_valid_data!(
            (1..=max_blocks).contains(&blocks_per_partition),
            "blocks_per_partition={blocks_per_partition} is out of range; \
             expected 1 to {max_blocks}"
        )?;
        Ok(Self {
            blocks_per_partition,
            partition_count,
            lane_count,
        })
    }

    /// Returns the bits of a block that `pattern` selects.
    #[inline(always)]
    pub fn expand_mask<S: Simd>(self, simd: S, pattern: u64) -> u64x8<S> {
        let lane_flags = &LANE_FLAGS.0[usize::from(self.get_lane_set(pattern))];
        u64x8::load_array_ref(simd, lane_flags) << (shift_to_lanes(simd, pattern) & 63)
    }

    /// Returns the bitmask of the lanes that `pattern` selects.
    #[inline(always)]
    fn get_lane_set(self, pattern: u64) -> u8 {
        // `% LANES` never changes the index, but eliminates a bounds check.
        let row = usize::from(self.lane_count.wrapping_sub(1)) % LANES;
        LANE_SETS[row][(pattern >> 56) as usize]
    }

    /// Estimates the fill ratio and false-positive rate from the first blocks of each partition.
    pub fn estimate_fill(self, read_block: impl Fn(usize) -> Block) -> FillEstimate {
        let sampled_block_count = self.blocks_per_partition.min(SAMPLE_BLOCKS);
        let mut set_bit_count = 0;
        let mut fp_rate = 1.0;
        for partition in 0..u64::from(self.partition_count) {
            let first_index = partition * self.blocks_per_partition;
            let mut probability_sum = 0.0;
            for index in first_index..first_index + sampled_block_count {
                let block = read_block(index as usize);
                set_bit_count += popcount(&block);
                probability_sum += self.compute_match_probability(&block);
            }
            fp_rate *= probability_sum / sampled_block_count as f64;
        }
        let sampled_bit_count = sampled_block_count * u64::from(self.partition_count) * BLOCK_BITS;
        FillEstimate {
            fill_ratio: set_bit_count as f64 / sampled_bit_count as f64,
            fp_rate,
        }
    }

    /// Returns the probability that all bits of a random mask are set in `block`.
    fn compute_match_probability(self, block: &Block) -> f64 {
        // `sums[size]` is the sum, over all sets of `size` lanes, of the product of their fill
        // ratios.
        let mut sums = [0.0; LANES + 1];
        sums[0] = 1.0;
        for lane in block {
            let fill_ratio = f64::from(lane.count_ones()) / 64.0;
            for size in (1..sums.len()).rev() {
                sums[size] += sums[size - 1] * fill_ratio;
            }
        }
        sums[usize::from(self.lane_count)] / binomial(LANES as u8, self.lane_count)
    }
}

impl Geometry for Blocked {
    const IS_FIRST_PROBE_SELECTIVE: bool = true;

    #[inline(always)]
    fn probe_count(self) -> u32 {
        self.partition_count.into()
    }

    #[inline(always)]
    fn locate_probe(self, hash: Hash, probe_index: u32) -> Probe {
        let Hash(pattern, block_hash) = hash.for_probe(probe_index);
        let block_index = u64::from(probe_index) * self.blocks_per_partition
            + fast_range(block_hash, self.blocks_per_partition);
        Probe {
            block_index: block_index as usize,
            pattern,
        }
    }

    #[inline(always)]
    fn contains<S: Simd>(self, simd: S, block: &Block, pattern: u64) -> bool {
        // A left shift by 63 - index moves each lane's bit to the sign, which one instruction reads.
        let shifts = !shift_to_lanes(simd, pattern) & 63;
        let shifted: i64x8<S> = (u64x8::load_array_ref(simd, block) << shifts).bitcast();
        let set_lanes = shifted.simd_lt(0).to_bitmask() as u8;
        self.get_lane_set(pattern) & !set_lanes == 0
    }

    #[inline(always)]
    fn set_bits<S: Simd>(self, simd: S, block: &mut Block, pattern: u64) -> bool {
        let mask = self.expand_mask(simd, pattern);
        let bits = u64x8::load_array_ref(simd, block);
        (bits | mask).store_array(block);
        !kernel::is_zero(simd, mask & !bits)
    }
}

/// Returns a vector in which the low 6 bits of each lane are that lane's index in `pattern`.
#[inline(always)]
fn shift_to_lanes<S: Simd>(simd: S, pattern: u64) -> u64x8<S> {
    u64x8::splat(simd, pattern) >> u64x8::load_array(simd, LANE_SHIFTS)
}

/// Returns the binomial coefficient C(`n`, `k`).
pub fn binomial(n: u8, k: u8) -> f64 {
    (0..k).fold(1.0, |product, index| {
        product * f64::from(n.saturating_sub(index)) / f64::from(index + 1)
    })
}
