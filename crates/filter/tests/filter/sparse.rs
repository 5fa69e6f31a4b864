//! The sparse form of a small table differs from the dense form only in its size.

use std::assert_matches;
use std::ops::Range;

use bloomgate_filter::embed::{FilterConfig, Kernel, Value, unlimited};
use bloomgate_filter::{Answers, Error, Growth};
use proptest::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    FIRST_ABSENT, Filter, blocked_config, count_present, dump_chunks, for_each_batch, insert_item,
    insert_range, new_default_rebuild, new_filter, new_proptest_config, plan_filter,
    try_insert_range,
};

#[derive(Clone, Debug)]
enum Operation {
    InsertOne(u64),
    InsertBatch(Range<u64>),
    /// Merges a filter that contains these numbers.
    Merge(Range<u64>),
    Rotate,
    /// Starts a rebuild, or finishes the one in progress.
    Rebuild,
    Clear,
    ReloadShortForm,
    ReloadChunks,
}

fn generate_operation() -> impl Strategy<Value = Operation> {
    let generate_range = || (0..3_000u64, 1..60u64).prop_map(|(start, len)| start..start + len);
    prop_oneof![
        12 => (0..3_000u64).prop_map(Operation::InsertOne),
        12 => generate_range().prop_map(Operation::InsertBatch),
        2 => generate_range().prop_map(Operation::Merge),
        1 => prop_oneof![Just(Operation::Rotate), Just(Operation::Rebuild), Just(Operation::Clear)],
        2 => prop_oneof![Just(Operation::ReloadShortForm), Just(Operation::ReloadChunks)],
    ]
}

fn generate_config() -> impl Strategy<Value = FilterConfig> {
    let capacity = prop_oneof![1..300u64, 300..20_000u64];
    let fp_rate = prop::sample::select(&[0.1, 0.01, 1e-3, 1e-9]);
    (capacity, fp_rate, 0..3, any::<u64>()).prop_map(|(capacity, fp_rate, kind, seed)| {
        let config = blocked_config(capacity, fp_rate).seed(seed);
        [config, config.growth(Growth::Fixed), config.window(4)][kind as usize]
    })
}

fn encode_short_form(filter: &Filter) -> Vec<Vec<u8>> {
    let mut strings = Vec::new();
    let value = Value::Ready(filter.try_clone(&unlimited).unwrap());
    value.save_compactly(None, &mut |string| strings.push(string.to_vec()));
    strings
}

fn restore_filter(strings: &[Vec<u8>]) -> bloomgate_filter::Result<Filter> {
    let mut strings = strings.iter();
    Value::restore(|| strings.next(), &unlimited)?
        .ready()?
        .try_clone(&unlimited)
}

/// Applies `operation` at the time `now_ms`, and returns its result as text. If `is_dense`, no table
/// is left sparse.
fn apply_operation(
    filter: &mut Filter,
    config: FilterConfig,
    operation: &Operation,
    now_ms: u64,
    is_dense: bool,
) -> String {
    let expand_tables = |filter: &mut Filter| {
        if is_dense {
            filter.expand_tables(&unlimited).unwrap();
        }
    };
    expand_tables(filter);
    let result = match operation.clone() {
        Operation::InsertOne(number) => format!("{:?}", insert_item(filter, &number.to_le_bytes())),
        Operation::InsertBatch(numbers) => {
            let mut answers = Answers::with_bitmap();
            let result = for_each_batch(numbers, |items| {
                filter.insert_all(Kernel::best(), items, &unlimited, &mut answers)
            });
            format!("{result:?} {:?}", answers.bitmap())
        }
        Operation::Merge(numbers) => {
            let mut source = new_filter(config);
            _ = try_insert_range(&mut source, numbers);
            expand_tables(&mut source);
            format!("{:?}", filter.merge(&[&source], &unlimited))
        }
        Operation::Rotate => format!("{:?}", filter.rotate(now_ms, &unlimited)),
        Operation::Rebuild => match filter.rebuild_id() {
            Some(id) => format!("{:?}", filter.finish_rebuild(id)),
            None => format!(
                "{:?}",
                filter.start_rebuild(new_default_rebuild(filter), &unlimited)
            ),
        },
        Operation::Clear => format!("{:?}", filter.clear(&unlimited)),
        Operation::ReloadShortForm => {
            *filter = restore_filter(&encode_short_form(filter)).unwrap();
            String::new()
        }
        Operation::ReloadChunks => {
            let chunks: Vec<_> = dump_chunks(filter, 1)
                .into_iter()
                .map(|(_, chunk)| chunk)
                .collect();
            *filter = restore_filter(&chunks).unwrap();
            String::new()
        }
    };
    expand_tables(filter);
    result
}

proptest! {
    #![proptest_config(new_proptest_config(150))]

    #[test]
    fn sparse_filter_equals_dense_filter(
        config in generate_config(),
        operations in prop::collection::vec(generate_operation(), 1..80),
    ) {
        let (mut sparse, mut dense) = (new_filter(config), new_filter(config));
        for (now_ms, operation) in (1_000..).step_by(100).zip(&operations) {
            prop_assert_eq!(
                apply_operation(&mut sparse, config, operation, now_ms, false),
                apply_operation(&mut dense, config, operation, now_ms, true)
            );
            prop_assert_eq!(sparse.checksums(), dense.checksums());
            prop_assert_eq!(sparse.summary(now_ms).item_count, dense.summary(now_ms).item_count);
            prop_assert!(sparse.memory_bytes() <= dense.memory_bytes());
            let [sparse_results, dense_results] = [&sparse, &dense].map(|filter| {
                let mut answers = Answers::with_bitmap();
                let numbers = now_ms % 2_500..now_ms % 2_500 + 500;
                for_each_batch(numbers, |items| {
                    filter.contains_all(Kernel::best(), items, now_ms, &mut answers);
                    Ok(())
                })
                .unwrap();
                answers.bitmap().to_vec()
            });
            prop_assert_eq!(sparse_results, dense_results);
        }
        prop_assert_eq!(sparse.estimate_fill(0), dense.estimate_fill(0));
        let absent_numbers = FIRST_ABSENT..FIRST_ABSENT + 5_000;
        prop_assert_eq!(count_present(&sparse, absent_numbers.clone()), count_present(&dense, absent_numbers));
    }
}

#[test]
fn memory_follows_the_item_count_up_to_the_dense_size() {
    let config = blocked_config(10_000, 0.01);
    let (mut filter, dense_bytes) = (
        new_filter(config),
        plan_filter(config).unwrap().memory_bytes,
    );
    assert_eq!(filter.memory_bytes(), 144);
    for item_count in 1..=500 {
        insert_item(&mut filter, &u64::to_le_bytes(item_count)).unwrap();
        assert!(
            filter.memory_bytes() <= 144 + 13 * item_count,
            "{item_count} items"
        );
    }
    let reloaded = Filter::from_bytes(&filter.to_bytes()).unwrap();
    assert!(reloaded.memory_bytes() <= filter.memory_bytes());
    insert_range(&mut filter, 0..1_000);
    assert_eq!(filter.memory_bytes(), dense_bytes);
    filter.clear(&unlimited).unwrap();
    assert_eq!(filter.memory_bytes(), 144);
}

#[test]
fn insert_without_memory_changes_nothing() {
    let mut filter = new_filter(blocked_config(1_000, 0.01));
    let mut failure_count = 0;
    for number in 0..1_000u64 {
        let (item, initial_checksums) = (number.to_le_bytes(), filter.checksums());
        if let Err(error) = filter.insert(Kernel::best(), &item, &|_| false) {
            assert_matches!(error, Error::OutOfMemory(_));
            assert_eq!(filter.checksums(), initial_checksums);
            assert_eq!(insert_item(&mut filter, &item), Ok(true));
            failure_count += 1;
        }
    }
    assert!(failure_count > 5, "{failure_count} expansions");
    assert_eq!(count_present(&filter, 0..1_000), 1_000);
}

#[test]
fn altered_short_form_with_valid_checksum_is_rejected_or_usable() {
    for item_count in [20, 1_000] {
        let mut filter = new_filter(blocked_config(300, 0.01));
        insert_range(&mut filter, 0..item_count);
        let [bytes] = &encode_short_form(&filter)[..] else {
            panic!("a small filter must be one string");
        };
        let bytes = &bytes[..bytes.len() - size_of::<u64>()];
        let restore_filter =
            |bytes: &[u8]| restore_filter(&[[bytes, &xxh3_64(bytes).to_le_bytes()].concat()]);
        assert_eq!(
            restore_filter(bytes).unwrap().checksums(),
            filter.checksums()
        );
        for offset in 0..bytes.len() {
            assert!(restore_filter(&bytes[..offset]).is_err(), "{offset} bytes");
            let mut damaged_bytes = bytes.to_vec();
            damaged_bytes[offset] ^= 0x41;
            if let Ok(mut damaged) = restore_filter(&damaged_bytes) {
                let inserted_count = try_insert_range(&mut damaged, 5_000..5_010).0.len() as u64;
                assert_eq!(
                    count_present(&damaged, 5_000..5_000 + inserted_count),
                    inserted_count
                );
            }
        }
    }
}
