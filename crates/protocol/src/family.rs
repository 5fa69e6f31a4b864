//! The filter families, as a value that a client reads from a key's type or a file's header.

use bloomgate_filter::embed::{BloomTable, CountingTable, CuckooTable, TableCodec};

use crate::names::{self, FamilyNames};

/// The data structure of a filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    /// A Bloom filter, or a compact (ribbon) filter.
    #[default]
    Bloom,
    Cuckoo,
    Counting,
}

impl Family {
    pub const ALL: [Self; 3] = [Self::Bloom, Self::Cuckoo, Self::Counting];

    /// Returns the name that listings and messages use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bloom => "plain",
            Self::Cuckoo => "cuckoo",
            Self::Counting => "counting",
        }
    }

    /// Returns true if duplicate inserts are counted, and items can be removed.
    pub fn is_multiset(self) -> bool {
        self != Self::Bloom
    }

    /// Returns the number that identifies the family in a filter file.
    pub fn type_id(self) -> u8 {
        match self {
            Self::Bloom => BloomTable::TYPE_ID,
            Self::Cuckoo => CuckooTable::TYPE_ID,
            Self::Counting => CountingTable::TYPE_ID,
        }
    }

    /// Returns the family's command prefixes and type names.
    pub fn names(self) -> FamilyNames {
        match self {
            Self::Bloom => names::BLOOM,
            Self::Cuckoo => names::CUCKOO,
            Self::Counting => names::COUNTING,
        }
    }
}
