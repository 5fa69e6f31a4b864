//! Tests that relocating all allocations of a filter, as active defragmentation does, preserves the
//! filter.

use bloomgate_filter::embed::{Defragmenter, FilterConfig, TableCodec};

use crate::{count_present, dispatch_family, insert_range, new_engine, sample_configs};

/// A defragmenter that relocates every slice, and counts the non-empty allocations.
#[derive(Default)]
struct CountingDefragmenter {
    relocated_count: usize,
}

impl Defragmenter for CountingDefragmenter {
    fn relocate_slice<T>(&mut self, allocation: &mut Box<[T]>) {
        self.relocated_count += usize::from(!allocation.is_empty());
        let mut relocated = Vec::with_capacity(allocation.len());
        relocated.extend(std::mem::take(allocation));
        *allocation = relocated.into_boxed_slice();
    }

    fn relocate_box<T>(&mut self, _: &mut Box<T>) {
        self.relocated_count += 1;
    }
}

fn assert_relocation_preserves_filter<F: TableCodec>(config: FilterConfig) {
    let (mut relocated, mut reference) = (new_engine::<F>(config), new_engine::<F>(config));
    for round in 0..6 {
        // Every round reinserts all earlier items, so a counting filter reaches large counts.
        let items = 0..30 * (round + 1);
        assert_eq!(
            insert_range(&mut relocated, items.clone()),
            insert_range(&mut reference, items.clone())
        );
        let mut defragmenter = CountingDefragmenter::default();
        relocated.relocate(&mut defragmenter);
        // Each table is an allocation, and so is a list of several layers.
        let expected_count = relocated.layer_count() + usize::from(relocated.layer_count() > 1);
        assert!(
            defragmenter.relocated_count >= expected_count,
            "{config:?}: relocated {} allocations; expected at least {expected_count}",
            defragmenter.relocated_count
        );
        assert_eq!(count_present(&relocated, items.clone()), items.end);
        assert!(relocated.to_bytes() == reference.to_bytes(), "{config:?}");
        assert_eq!(relocated.memory_bytes(), reference.memory_bytes());
    }
}

#[test]
fn relocation_preserves_bytes_and_behaviour() {
    for config in sample_configs() {
        dispatch_family!(assert_relocation_preserves_filter(config));
    }
}
