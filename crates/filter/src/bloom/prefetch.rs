//! Prefetching for lookups in several filters, so that their cache misses overlap.

use super::geometry::probe::Geometry;
use super::table::{BloomTable, Shape};
use crate::batch::hash::Hash;
use crate::batch::kernel::prefetch;
use crate::engine::filter::Engine;
use crate::storage::blocks::block;

/// Addresses that are prefetched together. A loop that only prefetches keeps far more page walks in
/// flight than one that also computes the addresses.
#[derive(Default)]
pub struct PrefetchQueue(Vec<*const u8>);

impl PrefetchQueue {
    /// Appends the first address that a lookup of `item` reads in each layer of `filter`.
    pub fn push_lookup(&mut self, filter: &Engine<BloomTable>, item: &[u8]) {
        for generation in filter.generations() {
            let hash = generation.hash(item);
            for layer in generation.layers.iter() {
                self.0.extend(layer.table.locate_first_probe(hash));
            }
        }
    }

    /// Starts loading every address, and empties the queue.
    pub fn flush(&mut self) {
        self.0.drain(..).for_each(prefetch);
    }
}

impl BloomTable {
    #[inline]
    fn locate_first_probe(&self, hash: Hash) -> Option<*const u8> {
        match self.shape() {
            Shape::Blocked(blocked) => {
                let block_index = blocked.locate_probe(hash, 0).block_index;
                Some(block(self.segments(), block_index).as_ptr().cast())
            }
            Shape::Sparse(sparse) => {
                let block_index = sparse.geometry().locate_probe(hash, 0).block_index;
                Some(sparse.estimate_block_address(self.blocks(), block_index))
            }
            // A lookup in these reads several cache lines, which already overlap.
            Shape::Standard(_) | Shape::Valkey(_) | Shape::Ribbon(_) => None,
        }
    }
}
