//! Inserts. New items go to the newest layer of the current generation, which grows when that layer
//! is full.

use super::filter::Engine;
use super::layer::{Layer, OnDuplicate};
use super::layout::Family;
use crate::batch::answers::Answers;
use crate::batch::hash::{Hash, Hashes};
use crate::batch::items::{Batch, Items, Slices};
use crate::batch::kernel::Kernel;
use crate::batch::mask::{BitMask, InsertResult};
use crate::error::{Error, Result};
use crate::storage::budget::{Budget, try_reserve};

/// The options of a batch insert.
#[derive(Clone, Copy, Debug, Default)]
pub struct InsertOptions {
    /// True if the items come from a loader, and so do not make the filter
    /// [dirty](Engine::is_dirty).
    pub is_loader: bool,
    /// How a multiset handles an item that is already present.
    pub on_duplicate: OnDuplicate,
    /// For RedisBloom's cuckoo layout. The item that opens layer number `max_layer_count` is the
    /// last one inserted; each later item that needs a slot fails with [`Error::Full`].
    pub max_layer_count: Option<usize>,
}

/// The results of a batch so far. They are appended to `answers` on drop, so that `answers` is
/// correct even if the budget callback panics.
struct BatchProgress<'a> {
    answers: &'a mut Answers,
    item_count: usize,
    result: InsertResult,
    changed: bool,
}

impl Drop for BatchProgress<'_> {
    #[inline]
    fn drop(&mut self) {
        let processed_count = self.item_count.min(self.result.unprocessed.lowest_index());
        self.answers
            .push(processed_count, self.result.new, self.changed);
    }
}

impl<F: Family> Engine<F> {
    /// Inserts `item`, and returns true if it was new. A window must be [rotated](Self::rotate)
    /// first.
    #[inline]
    pub fn insert(&mut self, kernel: Kernel, item: &[u8], budget: Budget) -> Result<bool> {
        if let Some(is_new) = self.try_insert_fast(kernel, item) {
            return Ok(is_new);
        }
        let mut answers = Answers::count_only();
        self.insert_all(kernel, Slices(std::iter::once(item)), budget, &mut answers)?;
        Ok(answers.yes() == 1)
    }

    /// The fast path of [`insert`](Self::insert), which changes only bits and the item count.
    ///
    /// Returns `None` and changes nothing if the filter is a multiset, has a window or old
    /// generations, is marked clean or initializing, or its newest layer needs memory.
    #[inline]
    pub fn try_insert_fast(&mut self, kernel: Kernel, item: &[u8]) -> Option<bool> {
        let needs_slow_path = self.generation_set.is_some()
            && (self.window_seconds().is_some()
                || !self.old_generations().is_empty()
                || self.is_marked_clean()
                || self.is_initializing());
        if F::IS_MULTISET || needs_slow_path {
            return None;
        }
        let hash = self.current.hash(item);
        let result = F::insert_hash(kernel, &mut self.current.layers, hash);
        result
            .unprocessed
            .is_empty()
            .then_some(!result.new.is_empty())
    }

    /// Inserts `items`, and appends to `answers` whether each was new. After an error, exactly the
    /// items that `answers` covers have been inserted.
    pub fn insert_all(
        &mut self,
        kernel: Kernel,
        items: impl Items,
        budget: Budget,
        answers: &mut Answers,
    ) -> Result<()> {
        self.insert_all_with_options(InsertOptions::default(), kernel, items, budget, answers)
    }

    /// Like [`insert_all`](Self::insert_all), with explicit `options`.
    #[inline]
    pub fn insert_all_with_options(
        &mut self,
        options: InsertOptions,
        kernel: Kernel,
        items: impl Items,
        budget: Budget,
        answers: &mut Answers,
    ) -> Result<()> {
        let options = InsertOptions {
            // A loader's inserts do not make a dirty filter clean.
            is_loader: options.is_loader && !self.is_dirty(),
            ..options
        };
        items.for_each_batch(|batch| self.insert_batch(options, kernel, batch, budget, answers))
    }

    /// Appends a layer to a non-scaling filter, if its layout supports that.
    ///
    /// This serves to replay an insert that RedisBloom accepted, where the filter may have been
    /// larger.
    pub fn append_overflow_layer(&mut self, budget: Budget) -> Result<()> {
        self.append_layer(self.current.plan_overflow_layer()?, budget)
    }

    /// Allocates `layer` if `budget` allows it, and appends it to the current generation.
    fn append_layer(&mut self, mut layer: Layer<F>, budget: Budget) -> Result<()> {
        try_reserve(budget, self.memory_bytes(), layer.memory_bytes())?;
        layer.table.allocate_minimal()?;
        self.edit().current.append(layer);
        Ok(())
    }

    /// Inserts one batch, growing the filter as often as necessary.
    fn insert_batch(
        &mut self,
        options: InsertOptions,
        kernel: Kernel,
        mut batch: Batch,
        budget: Budget,
        answers: &mut Answers,
    ) -> Result<()> {
        while let Some(index) = self
            .current
            .layers
            .iter()
            .position(|layer| layer.table.needs_memory())
        {
            let current_bytes = self.memory_bytes();
            self.current.layers[index]
                .table
                .reserve_memory(budget, current_bytes)?;
        }
        let result = InsertResult::stopped_at(0, BitMask::EMPTY);
        let mut progress = BatchProgress {
            answers,
            item_count: batch.items.len(),
            result,
            changed: false,
        };
        let mut has_grown = false;
        loop {
            let is_at_layer_limit = options
                .max_layer_count
                .is_some_and(|limit| self.current.layers.len() >= limit);
            let max_insert_count = if is_at_layer_limit {
                has_grown.into()
            } else {
                u64::MAX
            };
            let (result, changed) =
                self.insert_until_full(kernel, options, batch, max_insert_count);
            progress.result.new |= result.new;
            progress.result.unprocessed = result.unprocessed;
            progress.changed |= changed;
            if !batch.mask.without(result.unprocessed).is_empty() {
                progress.changed |= self.set_clean(options.is_loader);
            }
            if result.unprocessed.is_empty() {
                return Ok(());
            }
            if is_at_layer_limit {
                return Err(Error::Full);
            }
            batch.mask = batch.mask & result.unprocessed;
            if !self.expand_newest_layer(batch.mask.len(), budget)? {
                self.append_layer(self.current.plan_next_layer()?, budget)?;
                has_grown = true;
            }
        }
    }

    /// [Expands](super::layer::Table::expand) the newest layer's table for `item_count` items.
    /// Returns false if the layer is full.
    fn expand_newest_layer(&mut self, item_count: u64, budget: Budget) -> Result<bool> {
        let current_bytes = self.memory_bytes();
        match self.current.layers.last_mut() {
            Some(layer) if layer.item_count < layer.capacity => {
                layer.table.expand(item_count, budget, current_bytes)
            }
            _ => Ok(false),
        }
    }

    /// Inserts `batch` until the newest layer is full. Also returns whether the filter changed.
    /// `max_insert_count` applies only to a layout with custom operations.
    #[inline(always)]
    fn insert_until_full(
        &mut self,
        kernel: Kernel,
        options: InsertOptions,
        batch: Batch,
        max_insert_count: u64,
    ) -> (InsertResult, bool) {
        let mut hashes = Hashes::new();
        self.current.hash_all(batch.items, &mut hashes);
        let selected = self.select_inserts(kernel, &hashes, batch.mask);
        let custom_ops = self.current.custom_ops();
        let layers = &mut self.current.layers;
        let mut result = match custom_ops {
            Some(ops) => (ops.insert)(
                layers,
                &hashes,
                selected,
                options.on_duplicate,
                max_insert_count,
            ),
            None => F::insert_hashes(kernel, layers, &hashes, selected, options.on_duplicate),
        };
        let counted = match options.on_duplicate {
            OnDuplicate::Count => selected.without(result.unprocessed),
            OnDuplicate::Skip => result.new,
        };
        let has_counted = F::IS_MULTISET && !counted.is_empty();
        if has_counted {
            // Unlike set bits, changed counts invalidate a dump.
            self.edit();
        }
        let changed = has_counted || !result.new.is_empty();

        // An item that an old generation contains is refreshed, and is not reported as new.
        let mut hashed_generation = &self.current;
        for old in self
            .generation_set
            .iter_mut()
            .flat_map(|set| set.old_generations.iter_mut().rev())
        {
            if !hashed_generation.has_same_hash(&old.generation) {
                old.generation.hash_all(batch.items, &mut hashes);
            }
            let refreshed = F::contains_hashes(kernel, &old.generation.layers, &hashes, result.new);
            old.reinserted_count = old.reinserted_count.saturating_add(refreshed.len());
            result.new = result.new.without(refreshed);
            hashed_generation = &old.generation;
        }
        (result, changed)
    }

    /// Returns the indices in `mask` to insert into the current generation. A window with
    /// `no_refresh` excludes the items that an old generation contains.
    #[inline(always)]
    fn select_inserts(&self, kernel: Kernel, hashes: &[Hash], mask: BitMask) -> BitMask {
        let mut selected = mask;
        if self.window_state().is_some_and(|window| window.no_refresh) {
            // All generations of such a window have the same hash function.
            for old in self.old_generations() {
                selected = selected.without(F::contains_hashes(
                    kernel,
                    &old.generation.layers,
                    hashes,
                    selected,
                ));
            }
        }
        selected
    }
}
