//! Tests that a rebuild causes no false negatives and drops obsolete items.

use std::assert_matches;

use bloomgate_filter::embed::layouts::BLOCKED;
use bloomgate_filter::embed::{BloomTable, Family, GenerationSize, RebuildParams, unlimited};
use bloomgate_filter::{Error, Rule};

use crate::{
    Filter, assert_fp_rate, count_present, fixed_config, insert_range, new_default_rebuild,
    new_filter, new_rebuild_id, sample_configs, try_insert_range,
};

/// Starts rebuild `id_number` with `capacity`, and returns true on success.
fn try_start_rebuild(filter: &mut Filter, id_number: u64, capacity: u64) -> bool {
    filter
        .start_rebuild(
            RebuildParams {
                size: GenerationSize {
                    layout: None,
                    capacity,
                    fp_rate: 1e-4,
                },
                ..filter.default_rebuild(new_rebuild_id(id_number), 99)
            },
            &unlimited,
        )
        .is_ok()
}

#[test]
fn rebuild_drops_obsolete_items_in_every_bloom_layout() {
    for config in sample_configs()
        .into_iter()
        .filter(|config| BloomTable::layout(config.layout).is_some())
    {
        let mut filter = new_filter(config);
        if config.window_seconds.is_some() {
            assert_matches!(
                filter.start_rebuild(new_default_rebuild(&filter), &unlimited),
                Err(Error::Refused(Rule::WindowRebuild))
            );
            continue;
        }
        let inserted_count = try_insert_range(&mut filter, 0..1_000).0.len() as u64;
        assert!(try_start_rebuild(&mut filter, 7, 5_000) && !try_start_rebuild(&mut filter, 8, 9));
        assert_eq!(
            (
                filter.rebuild_id(),
                insert_range(&mut filter, 100..inserted_count)
            ),
            (Some(new_rebuild_id(7)), 0)
        );
        insert_range(&mut filter, 2_000..4_000);
        filter = Filter::from_bytes(&filter.to_bytes()).unwrap();
        assert_eq!(
            count_present(&filter, 0..inserted_count) + count_present(&filter, 2_000..4_000),
            inserted_count + 2_000
        );
        assert!(filter.finish_rebuild(new_rebuild_id(8)).is_err());
        assert_eq!(
            (
                filter.finish_rebuild(new_rebuild_id(7)),
                filter.finish_rebuild(new_rebuild_id(7))
            ),
            (Ok(true), Ok(false))
        );
        assert_eq!(
            (
                count_present(&filter, 100..inserted_count) + count_present(&filter, 2_000..4_000),
                filter.layout()
            ),
            (inserted_count + 1_900, BLOCKED)
        );
        assert_fp_rate(count_present(&filter, 0..100), 100, 1e-4, "obsolete items");
    }
}

#[test]
fn full_rebuild_restarts_with_larger_capacity() {
    let mut filter = new_filter(fixed_config(100, 1e-4));
    insert_range(&mut filter, 0..100);
    assert!(try_start_rebuild(&mut filter, 1, 50));
    assert_eq!(try_insert_range(&mut filter, 500..600).1, Err(Error::Full));
    assert!(
        try_start_rebuild(&mut filter, 2, 1_000)
            && filter.finish_rebuild(new_rebuild_id(1)).is_err()
    );
    assert_eq!(
        count_present(&filter, 0..100) + count_present(&filter, 500..550),
        150
    );
    insert_range(&mut filter, 500..600);
    assert_eq!(
        (
            filter.finish_rebuild(new_rebuild_id(2)),
            count_present(&filter, 0..600),
            filter.summary(0).layer_count
        ),
        (Ok(true), 100, 1)
    );
}
