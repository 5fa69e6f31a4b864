//! The library's tests, one file per behaviour, and their shared helpers. All files except
//! `public_api` test through the `embed` module.

mod bit_range;
mod budget;
mod codec;
mod compact;
mod counting;
mod cuckoo;
mod defrag;
mod header_size;
mod kernels;
mod merge;
mod payload;
mod public_api;
mod rates;
mod rebuild;
mod rebuild_model;
mod sparse;
mod staleness;
mod window;

use std::num::NonZeroU32;
use std::ops::Range;

use bloomgate_filter::embed::layouts::{
    BLOCKED, COUNTING, CUCKOO_REDISBLOOM, GUAVA, PACKED, REDISBLOOM, new_classic_config,
};
use bloomgate_filter::embed::{
    BloomTable, DumpId, Engine, Family, FilterConfig, Kernel, RebuildId, RebuildParams, Slices,
    Summary, SupportsRemove, TableCodec, unlimited,
};
use bloomgate_filter::{Answers, Growth, Result};
use proptest::test_runner::{Config, RngSeed};

/// The first of the numbers that tests use as absent items.
const FIRST_ABSENT: u64 = 1 << 60;

/// Returns a deterministic proptest configuration that runs `case_count` cases.
fn new_proptest_config(case_count: u32) -> Config {
    Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

type Filter = Engine<BloomTable>;

/// Calls `$function` with the family of `$config` as its type parameter.
macro_rules! dispatch_family {
    ($function:ident($config:expr $(, $argument:expr)*)) => {{
        use bloomgate_filter::embed::{BloomTable, CountingTable, CuckooTable, Family, layouts};
        if $config.layout == layouts::COUNTING {
            $function::<CountingTable>($config $(, $argument)*)
        } else if <CuckooTable as Family>::layout($config.layout).is_some() {
            $function::<CuckooTable>($config $(, $argument)*)
        } else {
            $function::<BloomTable>($config $(, $argument)*)
        }
    }};
}
use dispatch_family;

fn new_engine<F: Family>(config: FilterConfig) -> Engine<F> {
    Engine::new(&config.validate().unwrap(), &unlimited).unwrap()
}

fn new_filter(config: FilterConfig) -> Filter {
    new_engine(config)
}

fn plan_filter(config: FilterConfig) -> Result<Summary> {
    Filter::plan(&config.validate()?)
}

fn blocked_config(capacity: u64, fp_rate: f64) -> FilterConfig {
    FilterConfig::new(BLOCKED, capacity, fp_rate)
}

fn fixed_config(capacity: u64, fp_rate: f64) -> FilterConfig {
    blocked_config(capacity, fp_rate).growth(Growth::Fixed)
}

fn counting_config(capacity: u64, fp_rate: f64) -> FilterConfig {
    FilterConfig::new(COUNTING, capacity, fp_rate)
}

fn cuckoo_config(capacity: u64, fp_rate: f64) -> FilterConfig {
    FilterConfig::new(PACKED, capacity, fp_rate)
}

/// Returns a small configuration for each Bloom and cuckoo layout except `COMPACT`, including a
/// non-scaling filter and a window.
fn sample_configs() -> [FilterConfig; 9] {
    let small_config = blocked_config(20, 0.01).seed(5);
    [
        small_config,
        fixed_config(200, 1e-7),
        counting_config(20, 0.01),
        small_config.window(60),
        new_classic_config(2_048, 5).unwrap(),
        small_config.layout(REDISBLOOM),
        FilterConfig::new(GUAVA, 200, 0.01),
        cuckoo_config(20, 0.01),
        // In this layout each duplicate uses a slot, so an expansion of 2 would soon exhaust
        // memory.
        FilterConfig::new(CUCKOO_REDISBLOOM, 64, 0.01).growth(Growth::Expansion(1)),
    ]
}

fn new_rebuild_id(number: u64) -> RebuildId {
    RebuildId::new(number).unwrap()
}

fn new_default_rebuild<F: Family>(filter: &Engine<F>) -> RebuildParams {
    filter.default_rebuild(new_rebuild_id(1), 1)
}

fn insert_item<F: Family>(filter: &mut Engine<F>, item: &[u8]) -> Result<bool> {
    filter.insert(Kernel::best(), item, &unlimited)
}

fn contains_item<F: Family>(filter: &Engine<F>, item: &[u8]) -> bool {
    filter.contains(Kernel::best(), item, 0)
}

/// Calls `on_batch` with `numbers` encoded as 8-byte items, in batches of 16,384.
fn for_each_batch(
    numbers: Range<u64>,
    mut on_batch: impl FnMut(Slices<std::slice::Chunks<u8>>) -> Result<()>,
) -> Result<()> {
    numbers.clone().step_by(1 << 14).try_for_each(|first| {
        let batch: Vec<[u8; 8]> = (first..numbers.end.min(first + (1 << 14)))
            .map(u64::to_le_bytes)
            .collect();
        on_batch(Slices(batch.as_flattened().chunks(8)))
    })
}

/// Inserts `numbers` until an error occurs. Returns the results of the processed items, and the
/// error.
fn try_insert_range<F: TableCodec>(
    filter: &mut Engine<F>,
    numbers: Range<u64>,
) -> (Answers, Result<()>) {
    let mut answers = Answers::count_only();
    let result = for_each_batch(numbers, |items| {
        filter.insert_all(Kernel::best(), items, &unlimited, &mut answers)
    });
    (answers, result)
}

/// Inserts `numbers`, and returns the number of items that were reported as new.
#[track_caller]
fn insert_range<F: TableCodec>(filter: &mut Engine<F>, numbers: Range<u64>) -> u64 {
    let (answers, result) = try_insert_range(filter, numbers);
    result.unwrap();
    answers.yes()
}

/// Removes `numbers`, and returns the number of items that were present.
fn remove_range<F: Family + SupportsRemove>(filter: &mut Engine<F>, numbers: Range<u64>) -> u64 {
    let mut answers = Answers::count_only();
    for_each_batch(numbers, |items| {
        filter.remove_all(Kernel::best(), items, &mut answers);
        Ok(())
    })
    .unwrap();
    answers.yes()
}

/// Returns how many of `numbers` the filter contains at `now_ms`.
fn count_present_at<F: TableCodec>(filter: &Engine<F>, numbers: Range<u64>, now_ms: u64) -> u64 {
    let mut answers = Answers::count_only();
    let result = for_each_batch(numbers, |items| {
        filter.contains_all(Kernel::best(), items, now_ms, &mut answers);
        Ok(())
    });
    result.map(|()| answers.yes()).unwrap()
}

fn count_present<F: TableCodec>(filter: &Engine<F>, numbers: Range<u64>) -> u64 {
    count_present_at(filter, numbers, 0)
}

/// Asserts that `positive_count` of `query_count` absent items is consistent with a false-positive
/// rate of at most `fp_rate`, within four standard deviations.
#[track_caller]
fn assert_fp_rate(positive_count: u64, query_count: u64, fp_rate: f64, context: &str) {
    let expected = query_count as f64 * fp_rate;
    assert!(
        positive_count as f64 <= expected + 4.0 * expected.sqrt(),
        "{context}: {positive_count} false positives in {query_count} queries exceed \
         fp_rate={fp_rate}"
    );
}

/// Returns every cursor and chunk of a complete dump with `nonce`.
fn dump_chunks<F: TableCodec>(filter: &mut Engine<F>, nonce: u32) -> Vec<(u64, Vec<u8>)> {
    let dump_id = DumpId {
        nonce: NonZeroU32::new(nonce).unwrap(),
        key_hash: 0,
    };
    let first = filter.dump_step(0, dump_id).unwrap();
    std::iter::successors(Some(first), |(cursor, _)| {
        Some(filter.dump_step(*cursor, dump_id).unwrap()).filter(|next| next.0 != 0)
    })
    .collect()
}
