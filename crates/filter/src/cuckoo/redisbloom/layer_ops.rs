//! RedisBloom's insertion, removal and compaction, which operate on all tables of a filter.
//!
//! RedisBloom's formats have one item count and one delete count per filter, so the first layer
//! stores both.

use super::table::{Entry, RedisBloomTable};
use crate::batch::hash::Hash;
use crate::batch::mask::{BitMask, InsertResult};
use crate::cuckoo::table::{CuckooTable, Slots};
use crate::engine::generation::Generation;
use crate::engine::layer::{Layer, OnDuplicate};
use crate::engine::layout::LayerOps;

pub const LAYER_OPS: LayerOps<CuckooTable> = LayerOps {
    insert: insert_batch,
    remove: remove_batch,
    count: count_matches,
};

/// A removal triggers compaction once the delete count exceeds this fraction of the item count.
const COMPACTION_THRESHOLD: f64 = 0.10;

/// The tables that a compaction processes, starting from the newest.
#[derive(Clone, Copy, PartialEq)]
pub enum CompactionScope {
    /// Stops at the first table that cannot be emptied. A removal triggers this scope.
    UntilNonEmpty,
    /// Processes every table.
    AllTables,
}

fn get_table(layer: &Layer<CuckooTable>) -> &RedisBloomTable {
    match &layer.table.slots {
        Slots::RedisBloom(table) => table,
        Slots::Packed(_) => unreachable!("layout REDISBLOOM has no packed tables"),
    }
}

fn get_table_mut(layer: &mut Layer<CuckooTable>) -> &mut RedisBloomTable {
    match &mut layer.table.slots {
        Slots::RedisBloom(table) => table,
        Slots::Packed(_) => unreachable!("layout REDISBLOOM has no packed tables"),
    }
}

/// Inserts `hashes[i]` for each index `i` in `mask`, in ascending order. Stops at the first item
/// that finds no slot or exceeds `max_insert_count`.
fn insert_batch(
    layers: &mut [Layer<CuckooTable>],
    hashes: &[Hash],
    mask: BitMask,
    on_duplicate: OnDuplicate,
    mut max_insert_count: u64,
) -> InsertResult {
    for layer in &*layers {
        get_table(layer).prefetch(hashes, mask);
    }
    let mut new_items = BitMask::EMPTY;
    for index in mask.indices() {
        let hash = hashes[index];
        let is_present = layers.iter().any(|layer| get_table(layer).contains(hash));
        if is_present && on_duplicate == OnDuplicate::Skip {
            continue;
        }
        if max_insert_count == 0 || !store_entry(layers, Entry::from_hash(hash)) {
            return InsertResult::stopped_at(index, new_items);
        }
        max_insert_count -= 1;
        layers[0].item_count = layers[0].item_count.saturating_add(1);
        new_items.set_if(index, !is_present);
    }
    InsertResult::complete(new_items)
}

/// Stores `entry` in the newest table that has an empty candidate slot, or else by kick-outs in the
/// newest table. Returns false if both fail.
fn store_entry(layers: &mut [Layer<CuckooTable>], entry: Entry) -> bool {
    let mut newest_first = layers.iter_mut().rev().map(get_table_mut);
    newest_first.any(|table| table.replace_first(entry, 0, entry.fingerprint))
        || layers.last_mut().is_some_and(|newest| {
            let max_iterations = newest.table.cuckoo_params.max_iterations;
            get_table_mut(newest).kick_out_insert(entry, max_iterations)
        })
}

/// Removes one occurrence of each hash selected by `mask`. Returns the subset that was present.
fn remove_batch(
    generation: &mut Generation<CuckooTable>,
    hashes: &[Hash],
    mask: BitMask,
) -> BitMask {
    let mut removed = BitMask::EMPTY;
    for index in mask.indices() {
        let entry = Entry::from_hash(hashes[index]);
        let layers = &mut generation.layers;
        let mut newest_first = layers.iter_mut().rev().map(get_table_mut);
        if !newest_first.any(|table| table.replace_first(entry, entry.fingerprint, 0)) {
            continue;
        }
        removed.set_if(index, true);
        let has_multiple_layers = layers.len() > 1;
        let first_layer = &mut layers[0];
        first_layer.item_count = first_layer.item_count.saturating_sub(1);
        first_layer.table.delete_count = first_layer.table.delete_count.saturating_add(1);
        if has_multiple_layers
            && first_layer.table.delete_count as f64
                > first_layer.item_count as f64 * COMPACTION_THRESHOLD
        {
            compact(generation, CompactionScope::UntilNonEmpty);
        }
    }
    removed
}

/// Returns the number of candidate slots, in all tables, that contain the fingerprint of `hash`.
fn count_matches(layers: &[Layer<CuckooTable>], hash: Hash) -> u64 {
    let entry = Entry::from_hash(hash);
    let count_in_layer = |layer| {
        get_table(layer)
            .find_slots(entry, entry.fingerprint)
            .count() as u64
    };
    layers.iter().map(count_in_layer).sum()
}

/// Moves fingerprints to older tables, starting from the newest table, and frees the trailing
/// tables that become empty.
pub fn compact(generation: &mut Generation<CuckooTable>, scope: CompactionScope) {
    let layers = &mut generation.layers;
    let mut retained_count = layers.len();
    for index in (1..retained_count).rev() {
        let (older_layers, newer_layers) = layers.split_at_mut(index);
        let is_emptied = drain_table(get_table_mut(&mut newer_layers[0]), older_layers);
        if is_emptied && index + 1 == retained_count {
            retained_count = index;
        } else if !is_emptied && scope == CompactionScope::UntilNonEmpty {
            break;
        }
    }
    generation.edit_layers(|layers| layers.drain(retained_count..).for_each(Layer::free_async));
    generation.layers[0].table.delete_count = 0;
}

/// Moves the fingerprints of `source` into `older_layers`. Returns true if `source` is then empty.
fn drain_table(source: &mut RedisBloomTable, older_layers: &mut [Layer<CuckooTable>]) -> bool {
    let mut is_emptied = true;
    for bucket in 0..source.bucket_count {
        for slot in source.get_slot_range(bucket) {
            let fingerprint = source.get_slot(slot);
            if fingerprint == 0 {
                continue;
            }
            let entry = Entry {
                fingerprint,
                bucket_hash: bucket,
            };
            let mut oldest_first = older_layers.iter_mut().map(get_table_mut);
            if oldest_first.any(|table| table.replace_first(entry, 0, fingerprint)) {
                source.replace_slot(slot, 0);
            } else {
                is_emptied = false;
            }
        }
    }
    is_emptied
}
