//! Removals and counts. Both use the oldest layer that matches the item, which is the layer that
//! its insert went to.
//!
//! While a load is in progress, a removal only looks the item up. The loader may not have inserted
//! the item yet, and decrementing for a false positive would cause a false negative for another
//! item.

use super::filter::Engine;
use super::layer::SupportsRemove;
use super::layout::Family;
use crate::batch::answers::Answers;
use crate::batch::hash::{Hash, Hashes};
use crate::batch::items::{Batch, Items};
use crate::batch::kernel::Kernel;
use crate::batch::mask::BitMask;

impl<F: Family + SupportsRemove> Engine<F> {
    /// Decrements the count of `item`, and returns true if it was present.
    #[inline]
    pub fn remove(&mut self, kernel: Kernel, item: &[u8]) -> bool {
        if self.is_load_in_progress() {
            return self.contains(kernel, item, 0);
        }
        let hashes = [self.current.hash(item)];
        !self
            .remove_hashed(kernel, &hashes, BitMask::SINGLE)
            .is_empty()
    }

    /// [Removes](Self::remove) each of `items`, and appends the results to `answers`.
    pub fn remove_all(&mut self, kernel: Kernel, items: impl Items, answers: &mut Answers) {
        if self.is_load_in_progress() {
            return self.contains_all(kernel, items, 0, answers);
        }
        let _infallible = items.for_each_batch(|batch| {
            let removed = self.remove_batch(kernel, batch);
            answers.push(batch.items.len(), removed, !removed.is_empty());
            Ok(())
        });
    }

    /// Returns the count of `item`, summed over all generations. It is never too low, and is too
    /// high with about the false-positive rate.
    pub fn count(&self, kernel: Kernel, item: &[u8]) -> u64 {
        let counts = self.generations().map(|generation| {
            let hash = generation.hash(item);
            match generation.custom_ops() {
                Some(ops) => (ops.count)(&generation.layers, hash),
                None => F::count_hash(kernel, &generation.layers, hash),
            }
        });
        counts.fold(0, u64::saturating_add)
    }

    fn remove_batch(&mut self, kernel: Kernel, batch: Batch) -> BitMask {
        let mut hashes = Hashes::new();
        self.current.hash_all(batch.items, &mut hashes);
        self.remove_hashed(kernel, &hashes, batch.mask)
    }

    #[inline(always)]
    fn remove_hashed(&mut self, kernel: Kernel, hashes: &[Hash], mask: BitMask) -> BitMask {
        let removed;
        if let Some(ops) = self.current.custom_ops() {
            removed = (ops.remove)(&mut self.current, hashes, mask);
            self.current.reset_opened_layer_count();
        } else {
            let layers = &mut self.current.layers;
            removed = match hashes {
                [hash] if !mask.is_empty() && F::remove_hash(kernel, layers, *hash) => mask,
                [_] => BitMask::EMPTY,
                _ => F::remove_hashes(kernel, layers, hashes, mask),
            };
        }
        if !removed.is_empty() {
            self.edit().current.free_empty_layers();
            if self.is_marked_clean() {
                // A removal leaves the filter clean, but shows that it is not a static list.
                self.mark_tracked();
            }
        }
        removed
    }
}
