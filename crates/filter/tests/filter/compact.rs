//! Tests of the `COMPACT` layout: false-positive rate, size, stored bytes, and operations on a
//! built filter.

use std::assert_matches;
use std::ops::Range;

use bloomgate_filter::embed::layouts::{COMPACT, REDISBLOOM};
use bloomgate_filter::embed::{
    BloomTable, GenerationSize, Kernel, RebuildParams, Slices, Value, unlimited,
};
use bloomgate_filter::{Answers, Error, ListBuilder, Rule};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    FIRST_ABSENT, Filter, assert_fp_rate, blocked_config, contains_item, count_present,
    insert_range, new_filter, new_rebuild_id, plan_filter,
};

const FP_RATES: [f64; 7] = [0.05, 0.01, 0.0078125, 1e-3, 1e-4, 1e-6, 1e-9];

fn build_ribbon(numbers: Range<u64>, fp_rate: f64, seed: u64) -> Filter {
    let mut builder = ListBuilder::new(fp_rate, seed).unwrap();
    builder.insert_all(numbers.map(u64::to_le_bytes)).unwrap();
    builder.build_engine().unwrap()
}

fn count_false_positives(filter: &Filter, query_count: u64) -> u64 {
    count_present(filter, FIRST_ABSENT..FIRST_ABSENT + query_count)
}

#[test]
fn every_size_has_all_items_and_meets_rate_and_size_bounds() {
    let item_counts = (0..40).chain((0..32).map(|step| (40.0 * 1.25_f64.powi(step)) as u64));
    for (seed, item_count) in (0..).zip(item_counts) {
        for fp_rate in FP_RATES {
            let context = format!("{item_count} items at fp_rate={fp_rate}");
            let ribbon = build_ribbon(0..item_count, fp_rate, seed);
            assert_eq!(
                count_present(&ribbon, 0..item_count),
                item_count,
                "{context}"
            );
            assert_fp_rate(
                count_false_positives(&ribbon, 60_000),
                60_000,
                fp_rate,
                &context,
            );
            // The computed rate covers the targets that are too low to measure with 60,000 queries.
            assert!(ribbon.estimate_fill(0).fp_rate <= fp_rate, "{context}");
            assert!(
                ribbon.memory_bytes()
                    <= plan_filter(blocked_config(item_count.max(1), fp_rate))
                        .unwrap()
                        .memory_bytes,
                "{context}"
            );
        }
    }
}

#[test]
fn fp_rate_is_met_for_each_seed_and_column_group() {
    for seed in 0..40 {
        assert_fp_rate(
            count_false_positives(&build_ribbon(0..3_000, 0.01, seed), 200_000),
            200_000,
            0.01,
            "one ribbon shard",
        );
    }
    for fp_rate in [1e-3, 1e-4, 3e-6] {
        let query_count = 20_000_000;
        assert_fp_rate(
            count_false_positives(&build_ribbon(0..70_000, fp_rate, 1), query_count),
            query_count,
            fp_rate,
            "several ribbon shards",
        );
    }
}

#[test]
fn large_filter_is_within_15_percent_of_lower_bound() {
    for fp_rate in FP_RATES.into_iter().chain([0.04, 0.035, 0.025]) {
        let builder = ListBuilder::new(fp_rate, 0).unwrap();
        for item_count in (0..170).map(|step| 1e6 * 1.05_f64.powi(step)) {
            let bit_count = builder.plan(item_count as u64).unwrap().memory_bytes as f64 * 8.0;
            assert!(
                bit_count <= 1.15 * item_count * -fp_rate.log2(),
                "{item_count} items at fp_rate={fp_rate}"
            );
        }
    }
    let ribbon = build_ribbon(0..1_000_000, 0.01, 1);
    assert_eq!(
        ribbon.summary(0),
        ListBuilder::new(0.01, 1)
            .unwrap()
            .plan(1_000_000)
            .map(|planned| {
                bloomgate_filter::embed::Summary {
                    item_count: 1_000_000,
                    distinct_count: 1_000_000,
                    is_dirty: true,
                    ..planned
                }
            })
            .unwrap()
    );
    assert_eq!(count_present(&ribbon, 0..1_000_000), 1_000_000);
    assert_fp_rate(
        count_false_positives(&ribbon, 2_000_000),
        2_000_000,
        0.01,
        "one million items",
    );
}

#[test]
fn bytes_ignore_order_duplicates_memory_and_thread_count() {
    for item_count in [30, 1_500, 200_000] {
        let expected = build_ribbon(0..item_count, 0.001, 7).to_bytes();
        for thread_count in [1, 2, 5] {
            let mut builder = ListBuilder::with_room(0.001, 7, 0, std::env::temp_dir()).unwrap();
            let numbers = (0..item_count)
                .rev()
                .chain(0..item_count / 2)
                .chain(std::iter::repeat_n(3, 50_000));
            builder.insert_all(numbers.map(u64::to_le_bytes)).unwrap();
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(thread_count)
                .build()
                .unwrap();
            assert!(pool.install(|| builder.build_engine()).unwrap().to_bytes() == expected);
        }
    }
}

#[test]
fn digest_and_false_positives_match_golden_values() {
    let mut ribbon = build_ribbon(0..40_000, 0.002, 7);
    insert_range(&mut ribbon, 40_000..41_000);
    let false_positives: Vec<u64> = (0..3_000)
        .filter(|number| contains_item(&ribbon, &(FIRST_ABSENT + number).to_le_bytes()))
        .collect();
    assert_eq!(
        (xxh3_64(&ribbon.to_bytes()), false_positives),
        (9_614_308_588_188_336_830, vec![649, 653, 1_702, 1_881])
    );
}

#[test]
fn batch_lookup_equals_single_lookups_in_every_kernel() {
    let ribbon = build_ribbon(0..300_000, 1e-5, 3);
    let queries: Vec<[u8; 8]> = (200_000..400_000).map(u64::to_le_bytes).collect();
    for kernel in Kernel::available() {
        let mut answers = Answers::with_bitmap();
        ribbon.contains_all(
            kernel,
            Slices(queries.iter().map(|item| &item[..])),
            0,
            &mut answers,
        );
        assert!(
            answers
                .iter()
                .eq(queries.iter().map(|item| ribbon.contains(kernel, item, 0)))
        );
        assert!(answers.iter().take(100_000).all(|is_present| is_present));
    }
}

#[test]
fn builder_fails_permanently_after_write_error() {
    let mut builder = ListBuilder::with_room(0.01, 1, 0, "/no/such/directory".into()).unwrap();
    let error = builder
        .insert_all((0..100_000).map(u64::to_le_bytes))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("temporary file in /no/such/directory")
    );
    assert!(builder.insert("another").is_err() && builder.build().is_err());
    assert!(ListBuilder::new(1e-10, 1).is_err());
}

#[test]
fn inserts_after_build_preserve_fp_rate() {
    for item_count in [0, 5, 50_000] {
        let mut ribbon = build_ribbon(0..item_count, 0.01, 2);
        assert_eq!(
            (
                insert_range(&mut ribbon, 0..item_count),
                ribbon.summary(0).layer_count
            ),
            (0, 1)
        );
        insert_range(&mut ribbon, item_count..300_000);
        assert_eq!(count_present(&ribbon, 0..300_000), 300_000);
        assert_fp_rate(
            count_false_positives(&ribbon, 1_000_000),
            1_000_000,
            0.01,
            "after inserts",
        );
        assert_eq!(
            ribbon.try_clone(&unlimited).unwrap().to_bytes(),
            ribbon.to_bytes()
        );
        assert_eq!(
            Filter::union(&[&ribbon], &unlimited).unwrap_err(),
            Rule::Compact.into()
        );

        assert!(ribbon.clear(&unlimited).unwrap());
        assert_eq!(
            (count_false_positives(&ribbon, 10_000), ribbon.layout()),
            (0, COMPACT)
        );
        assert!(ribbon.memory_bytes() < 2_000);
    }
}

#[test]
fn finish_from_ribbon_preserves_inserts_since_rebuild_start() {
    for delta_count in [0, 10, 100_000] {
        let mut destination = new_filter(blocked_config(10_000, 0.01).seed(1));
        insert_range(&mut destination, 0..10_000);
        let size = GenerationSize {
            fp_rate: 0.01,
            capacity: 10_000,
            layout: Some(COMPACT),
        };
        destination
            .start_rebuild(
                RebuildParams {
                    id: new_rebuild_id(1),
                    seed: 1,
                    size,
                    inherited: None,
                },
                &unlimited,
            )
            .unwrap();
        insert_range(&mut destination, 100_000..100_000 + delta_count);
        let mut source = build_ribbon(5_000..50_000, 0.01, 2);
        assert_eq!(
            destination.finish_rebuild_from(new_rebuild_id(2), &mut source),
            Err(Rule::UnknownRebuild.into())
        );
        assert!(destination.estimate_delta_fp_rate() <= source.unused_fp_rate());
        destination
            .finish_rebuild_from(new_rebuild_id(1), &mut source)
            .unwrap();
        insert_range(&mut destination, 300_000..400_000);

        let destination = Filter::from_bytes(&destination.to_bytes()).unwrap();
        for retained in [
            5_000..50_000,
            100_000..100_000 + delta_count,
            300_000..400_000,
        ] {
            assert_eq!(
                count_present(&destination, retained.clone()),
                retained.end - retained.start
            );
        }
        assert_fp_rate(
            count_present(&destination, 0..5_000),
            5_000,
            0.01,
            "obsolete items",
        );
        assert_fp_rate(
            count_false_positives(&destination, 2_000_000),
            2_000_000,
            0.01,
            "with a delta generation",
        );
    }
}

#[test]
fn finish_from_rejects_unsuitable_sources() {
    let mut destination = new_filter(blocked_config(1_000, 0.01));
    destination
        .start_rebuild(
            destination.default_rebuild(new_rebuild_id(1), 1),
            &unlimited,
        )
        .unwrap();
    insert_range(&mut destination, 0..1_000);
    assert!(
        destination.estimate_delta_fp_rate() > build_ribbon(0..5_000, 0.01, 1).unused_fp_rate()
    );
    let mut redisbloom = new_filter(blocked_config(10, 0.01).layout(REDISBLOOM));
    assert_matches!(
        destination.finish_rebuild_from(new_rebuild_id(1), &mut redisbloom),
        Err(Error::Invalid(_))
    );
    let mut rebuilding = destination.try_clone(&unlimited).unwrap();
    assert_eq!(
        destination.finish_rebuild_from(new_rebuild_id(1), &mut rebuilding),
        Err(Rule::Rebuilding.into())
    );
}

#[test]
fn corrupt_ribbon_layer_is_rejected_or_safe_to_query() {
    let mut chunks = Vec::new();
    build_ribbon(0..3_000, 0.001, 1).save(&mut |_, chunk| chunks.push(chunk.to_vec()));
    let restore_chunks = |chunks: &[Vec<u8>]| {
        let mut chunks = chunks.iter();
        Value::<BloomTable>::restore(|| chunks.next(), &|request| request.total_bytes < 1 << 20)
    };
    for (chunk_index, offset) in
        (0..2).flat_map(|index| (0..chunks[index].len()).map(move |offset| (index, offset)))
    {
        let mut corrupted = chunks.clone();
        corrupted[chunk_index][offset] ^= 0x10;
        assert!(restore_chunks(&corrupted).is_err());
    }
    // The shape is the last 14 bytes of the header body. Even with a valid checksum, it must be
    // consistent with the length of the data chunk.
    let checksum_offset = chunks[0].len() - 8;
    for (offset, byte) in (checksum_offset - 14..checksum_offset)
        .flat_map(|offset| [0, 1, 3, 32, 255].map(|byte| (offset, byte)))
    {
        let mut corrupted = chunks.clone();
        corrupted[0][offset] = byte;
        let checksum = xxh3_64(&corrupted[0][..checksum_offset]);
        corrupted[0][checksum_offset..].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(Value::Ready(filter)) = restore_chunks(&corrupted) {
            count_present(&filter, 0..3_000);
            assert_eq!(
                filter.layer_infos().next().unwrap().bit_count,
                (chunks[1].len() as u64 - 40) * 8
            );
        }
    }
}
