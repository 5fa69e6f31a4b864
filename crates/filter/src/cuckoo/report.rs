//! The statistics and the compaction operation that only cuckoo filters have.

use super::redisbloom::layer_ops;
use super::redisbloom::layout::CUCKOO_REDISBLOOM;
use super::table::CuckooTable;
use crate::engine::config::CuckooParams;
use crate::engine::filter::Engine;

/// The cuckoo-specific statistics of RedisBloom's `CF.INFO` and `CF.DEBUG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CuckooInfo {
    /// The number of buckets in the first layer.
    pub bucket_count: u64,
    /// The number of removals since the last compaction, from the layers that still exist.
    pub delete_count: u64,
    /// The parameters that the filter was created with.
    pub cuckoo_params: CuckooParams,
}

impl Engine<CuckooTable> {
    /// Returns the statistics of the current generation.
    pub fn cuckoo_info(&self) -> CuckooInfo {
        let first_table = &self.current.layers[0].table;
        let delete_counts = self
            .current
            .layers
            .iter()
            .map(|layer| layer.table.delete_count);
        CuckooInfo {
            bucket_count: first_table.bucket_count(),
            delete_count: delete_counts.fold(0, u64::saturating_add),
            cuckoo_params: first_table.cuckoo_params,
        }
    }

    /// Resets the delete count. In RedisBloom's layout, also moves fingerprints to older layers;
    /// the packed layout does not need that, because it frees a layer as soon as it is empty.
    /// Returns true if the filter may have changed.
    pub fn compact(&mut self) -> bool {
        if self.layout() == CUCKOO_REDISBLOOM {
            layer_ops::compact(&mut self.current, layer_ops::CompactionScope::AllTables);
            self.current.reset_opened_layer_count();
        } else if self.cuckoo_info().delete_count == 0 {
            return false;
        }
        for layer in self.edit().current.layers.iter_mut() {
            layer.table.delete_count = 0;
        }
        true
    }
}
