//! The representation of a [`BloomTable`]: its shape and its blocks, in 24 bytes.
//!
//! The shapes of the default layout are stored inline, and the larger ones are boxed, which keeps the
//! header of a small filter at 80 bytes.

use super::geometry::blocked::Blocked;
use super::geometry::standard::Standard;
use super::layouts::valkey::ValkeyShape;
use super::sparse::Sparse;
use crate::ribbon::shape::Ribbon;
use crate::storage::blocks::BlockArray;
use crate::storage::budget::allocation_size;
use crate::storage::segment::Defragmenter;

/// One table of a non-counting Bloom filter, and the type that identifies that family.
#[derive(Debug)]
pub struct BloomTable(Storage);

/// The kind and dimensions of a [`BloomTable`]. With an explicit tag, the compiler reduces a match on
/// it to one on the table's own tag.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Shape<'a> {
    Blocked(Blocked),
    /// A blocked table whose blocks contain a list of entries instead of the bits.
    Sparse(Sparse),
    Standard(Standard),
    Valkey(&'a ValkeyShape),
    Ribbon(Ribbon),
}

#[derive(Debug)]
enum Storage {
    Blocked(PackedBlocked, BlockArray),
    Sparse(Sparse, BlockArray),
    Standard(Box<(Standard, BlockArray)>),
    Valkey(Box<(ValkeyShape, BlockArray)>),
    Ribbon(Box<(Ribbon, BlockArray)>),
}

/// A [`Blocked`] in 7 bytes, so that it shares a word with the tag of [`Storage`].
#[derive(Clone, Copy, Debug)]
struct PackedBlocked {
    /// Little-endian. A table has at most 2^38 blocks.
    blocks_per_partition: [u8; 5],
    partition_count: u8,
    lane_count: u8,
}

impl From<Blocked> for PackedBlocked {
    #[inline]
    fn from(blocked: Blocked) -> Self {
        let [blocks_per_partition @ .., 0, 0, 0] = blocked.blocks_per_partition.to_le_bytes()
        else {
            unreachable!("{blocked:?} has 2^40 or more blocks per partition")
        };
        Self {
            blocks_per_partition,
            partition_count: blocked.partition_count,
            lane_count: blocked.lane_count,
        }
    }
}

impl From<&PackedBlocked> for Blocked {
    #[inline(always)]
    fn from(packed: &PackedBlocked) -> Self {
        let [low_bytes @ .., high_byte] = packed.blocks_per_partition;
        Self {
            blocks_per_partition: u64::from(u32::from_le_bytes(low_bytes))
                | (u64::from(high_byte) << u32::BITS),
            partition_count: packed.partition_count,
            lane_count: packed.lane_count,
        }
    }
}

impl Shape<'_> {
    /// Returns the shape of the same table in the dense form.
    #[inline]
    pub fn to_dense(self) -> Self {
        match self {
            Self::Sparse(sparse) => Self::Blocked(sparse.geometry()),
            shape => shape,
        }
    }
}

impl BloomTable {
    #[inline(always)]
    pub(crate) fn new(shape: Shape, blocks: BlockArray) -> Self {
        Self(match shape {
            Shape::Blocked(blocked) => Storage::Blocked(blocked.into(), blocks),
            Shape::Sparse(sparse) => Storage::Sparse(sparse, blocks),
            Shape::Standard(standard) => Storage::Standard(Box::new((standard, blocks))),
            Shape::Valkey(shape) => Storage::Valkey(Box::new((*shape, blocks))),
            Shape::Ribbon(ribbon) => Storage::Ribbon(Box::new((ribbon, blocks))),
        })
    }

    #[inline(always)]
    pub(crate) fn shape(&self) -> Shape<'_> {
        match &self.0 {
            Storage::Blocked(packed, _) => Shape::Blocked(packed.into()),
            Storage::Sparse(sparse, _) => Shape::Sparse(*sparse),
            Storage::Standard(boxed) => Shape::Standard(boxed.0),
            Storage::Valkey(boxed) => Shape::Valkey(&boxed.0),
            Storage::Ribbon(boxed) => Shape::Ribbon(boxed.0),
        }
    }

    #[inline(always)]
    pub(crate) fn blocks(&self) -> &BlockArray {
        match &self.0 {
            Storage::Blocked(_, blocks) | Storage::Sparse(_, blocks) => blocks,
            Storage::Standard(boxed) => &boxed.1,
            Storage::Valkey(boxed) => &boxed.1,
            Storage::Ribbon(boxed) => &boxed.1,
        }
    }

    #[inline(always)]
    pub(crate) fn blocks_mut(&mut self) -> &mut BlockArray {
        match &mut self.0 {
            Storage::Blocked(_, blocks) | Storage::Sparse(_, blocks) => blocks,
            Storage::Standard(boxed) => &mut boxed.1,
            Storage::Valkey(boxed) => &mut boxed.1,
            Storage::Ribbon(boxed) => &mut boxed.1,
        }
    }

    /// Returns the dimensions and the blocks of a sparse table.
    #[inline(always)]
    pub(super) fn as_sparse_mut(&mut self) -> Option<(&mut Sparse, &mut BlockArray)> {
        match &mut self.0 {
            Storage::Sparse(sparse, blocks) => Some((sparse, blocks)),
            _ => None,
        }
    }

    /// Returns the memory of the box that contains the shape, or 0 for an inline shape.
    #[inline]
    pub(super) fn boxed_bytes(&self) -> u64 {
        match &self.0 {
            Storage::Blocked(..) | Storage::Sparse(..) => 0,
            Storage::Standard(boxed) => allocation_size(size_of_val(&**boxed)),
            Storage::Valkey(boxed) => allocation_size(size_of_val(&**boxed)),
            Storage::Ribbon(boxed) => allocation_size(size_of_val(&**boxed)),
        }
    }

    /// Offers the box that contains the shape to `defragmenter`.
    pub(super) fn relocate_shape(&mut self, defragmenter: &mut impl Defragmenter) {
        match &mut self.0 {
            Storage::Blocked(..) | Storage::Sparse(..) => {}
            Storage::Standard(boxed) => defragmenter.relocate_box(boxed),
            Storage::Valkey(boxed) => defragmenter.relocate_box(boxed),
            Storage::Ribbon(boxed) => defragmenter.relocate_box(boxed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_preserves_every_block_count_up_to_the_limit() {
        for blocks_per_partition in [
            1,
            255,
            256,
            u32::MAX.into(),
            1 << 32,
            (1 << 38) - 3,
            1 << 38,
        ] {
            let shape = Shape::Blocked(Blocked {
                blocks_per_partition,
                partition_count: 3,
                lane_count: 7,
            });
            assert_eq!(BloomTable::new(shape, BlockArray::default()).shape(), shape);
        }
    }
}
