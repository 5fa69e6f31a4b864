//! Tests of loading a rebuild from the bits that a client has set.

use std::assert_matches;

use bloomgate_filter::embed::{BitBuilder, BitRange, unlimited};
use bloomgate_filter::{Error, Rule};

use crate::{
    FIRST_ABSENT, Filter, assert_fp_rate, blocked_config, count_present, for_each_batch,
    insert_range, new_filter, new_rebuild_id,
};

const CAPACITY: u64 = 500_000;

/// Returns a filter with the rebuild 1, and the bits of `item_count` items for that rebuild.
fn start_rebuild(item_count: u64) -> (Filter, BitBuilder) {
    let config = blocked_config(CAPACITY, 0.01).seed(99);
    let mut filter = new_filter(config);
    filter
        .start_rebuild(filter.default_rebuild(new_rebuild_id(1), 0), &unlimited)
        .unwrap();
    let mut builder = BitBuilder::new(&config.validate().unwrap()).unwrap();
    for_each_batch(0..item_count, |items| {
        builder.insert_hashes(&builder.hash_items(items))
    })
    .unwrap();
    (filter, builder)
}

#[test]
fn merged_bits_equal_inserted_items_and_are_idempotent() {
    let (mut filter, builder) = start_rebuild(CAPACITY);
    let mut expected = filter.try_clone(&unlimited).unwrap();
    insert_range(&mut expected, 0..CAPACITY);
    for is_first_pass in [true, false] {
        let result = builder.try_for_each_range(|range| {
            let has_changed = filter.merge_bit_range(new_rebuild_id(1), range, &unlimited);
            has_changed.map(|has_changed| assert_eq!(has_changed, is_first_pass))
        });
        result.unwrap();
    }
    // Other clients' inserts make a filter dirty, unlike the bits.
    for filter in [&mut filter, &mut expected] {
        insert_range(filter, CAPACITY..CAPACITY + 10);
    }
    assert!(filter.to_bytes() == expected.to_bytes());
}

#[test]
fn inserts_between_ranges_keep_the_false_positive_rate() {
    let (mut filter, builder) = start_rebuild(CAPACITY / 2);
    insert_range(&mut filter, CAPACITY..CAPACITY + 1_000);
    let mut next_number = CAPACITY + 1_000;
    let result = builder.try_for_each_range(|range| {
        filter.merge_bit_range(new_rebuild_id(1), range, &unlimited)?;
        insert_range(&mut filter, next_number..next_number + CAPACITY / 3);
        next_number += CAPACITY / 3;
        Ok::<_, Error>(())
    });
    result.unwrap();
    filter.finish_rebuild(new_rebuild_id(1)).unwrap();
    for numbers in [0..CAPACITY / 2, CAPACITY..next_number] {
        assert_eq!(
            count_present(&filter, numbers.clone()),
            numbers.end - numbers.start
        );
    }
    let positive_count = count_present(&filter, FIRST_ABSENT..FIRST_ABSENT + 1_000_000);
    assert_fp_rate(positive_count, 1_000_000, 0.01, "bits and inserts");
}

#[test]
fn invalid_range_changes_nothing() {
    let (mut filter, builder) = start_rebuild(10);
    let initial_bytes = filter.to_bytes();
    let range = BitRange {
        bits: &[1; 128],
        ..builder.get_empty_range()
    };
    assert_matches!(
        filter.merge_bit_range(new_rebuild_id(2), range, &unlimited),
        Err(Error::Refused(Rule::UnknownRebuild))
    );
    for (invalid_range, expected_error) in [
        (
            BitRange {
                shape_id: range.shape_id ^ 1,
                ..range
            },
            "are for shape",
        ),
        (
            BitRange {
                bits: &[1; 100],
                ..range
            },
            "whole blocks",
        ),
        (
            BitRange {
                first_block: u64::MAX,
                ..range
            },
            "whole blocks",
        ),
        (
            BitRange {
                item_count: u64::MAX,
                ..range
            },
            "exceed the capacity",
        ),
    ] {
        let error = filter
            .merge_bit_range(new_rebuild_id(1), invalid_range, &unlimited)
            .unwrap_err();
        assert!(error.to_string().contains(expected_error), "{error}");
    }
    assert!(filter.to_bytes() == initial_bytes);
}
