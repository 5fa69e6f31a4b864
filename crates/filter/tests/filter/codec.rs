//! Tests of the stored format: complete values, incremental dumps and corrupt input.

use std::assert_matches;
use std::num::NonZeroU32;

use bloomgate_filter::embed::layouts::REDISBLOOM;
use bloomgate_filter::embed::{
    AllocationRequest, BloomTable, ChunkDecoder, CountingTable, CuckooTable, DumpId, Engine,
    FilterConfig, Kernel, TableCodec, Value, unlimited,
};
use bloomgate_filter::{Answers, Error, Rule};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    FIRST_ABSENT, Filter, blocked_config, count_present, counting_config, dispatch_family,
    dump_chunks, for_each_batch, insert_range, new_default_rebuild, new_engine, new_filter,
    new_rebuild_id, remove_range, sample_configs, try_insert_range,
};

const DUMP_ID: DumpId = DumpId {
    nonce: NonZeroU32::MIN,
    key_hash: 0,
};

/// Returns a filter with duplicates, and with several generations if `config` has a window.
fn new_populated_filter<F: TableCodec>(config: FilterConfig) -> Engine<F> {
    let mut filter = new_engine(config);
    for round in 0..3 {
        filter.rotate(round * 20_000, &unlimited).unwrap();
        (0..9).for_each(|_| drop(try_insert_range(&mut filter, round * 30..round * 30 + 40)));
    }
    filter
}

/// Calls the check for its family on a populated filter of each sample configuration, and on one
/// with a rebuild in progress.
fn check_samples(
    check_bloom: fn(Filter),
    check_counting: fn(Engine<CountingTable>),
    check_cuckoo: fn(Engine<CuckooTable>),
) {
    let [
        blocked,
        fixed,
        counting,
        window,
        classic,
        redisbloom,
        guava,
        packed,
        redisbloom_cuckoo,
    ] = sample_configs();
    for config in [blocked, fixed, window, classic, redisbloom, guava] {
        check_bloom(new_populated_filter(config));
    }
    check_counting(new_populated_filter(counting));
    check_cuckoo(new_populated_filter(packed));
    check_cuckoo(new_populated_filter(redisbloom_cuckoo));
    let mut rebuilding: Filter = new_populated_filter(redisbloom);
    rebuilding
        .start_rebuild(rebuilding.default_rebuild(new_rebuild_id(3), 4), &unlimited)
        .unwrap();
    check_bloom(rebuilding);
}

fn load_chunks<F: TableCodec>(chunks: &[(u64, Vec<u8>)]) -> Value<F> {
    let mut value = Value::Loading(Box::new(
        ChunkDecoder::new(chunks[0].0, &chunks[0].1, &unlimited).unwrap(),
    ));
    chunks[1..]
        .iter()
        .for_each(|(cursor, chunk)| value.load_chunk(*cursor, chunk).unwrap());
    value
}

fn save_chunks<F: TableCodec>(value: &Value<F>) -> Vec<Vec<u8>> {
    let mut chunks = Vec::new();
    value.save(None, &mut |_, chunk| chunks.push(chunk.to_vec()));
    chunks
}

fn restore_chunks<F: TableCodec>(chunks: &[Vec<u8>]) -> Result<Value<F>, Error> {
    let mut chunks = chunks.iter();
    Value::restore(|| chunks.next(), &|request: AllocationRequest| {
        request.total_bytes < 10_000_000
    })
}

#[test]
fn every_bit_flip_and_truncation_is_rejected() {
    check_samples(
        assert_corruption_is_rejected,
        assert_corruption_is_rejected,
        assert_corruption_is_rejected,
    );
}

fn assert_corruption_is_rejected<F: TableCodec>(filter: Engine<F>) {
    let mut bytes = filter.to_bytes();
    assert_eq!(Engine::<F>::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    assert_eq!(filter.try_clone(&unlimited).unwrap().to_bytes(), bytes);
    for bit in 0..bytes.len() * 8 {
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Engine::<F>::from_bytes(&bytes).is_err(), "bit {bit}");
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    assert!((0..bytes.len()).all(|len| Engine::<F>::from_bytes(&bytes[..len]).is_err()));
}

/// A deliberate edit can recompute the checksum, so the decoder must validate every field.
#[test]
fn edited_header_with_valid_checksum_is_rejected_or_usable() {
    check_samples(
        assert_header_is_validated,
        assert_header_is_validated,
        assert_header_is_validated,
    );
}

fn assert_header_is_validated<F: TableCodec>(filter: Engine<F>) {
    let chunks = save_chunks(&Value::Ready(filter));
    let checksum_offset = chunks[0].len() - 8;
    let mut rejected_count = 0;
    for (offset, byte) in (6..checksum_offset)
        .flat_map(|offset| [0, 1, 2, 9, 0x40, 0x7f, 0xff].map(|byte| (offset, byte)))
    {
        let mut corrupted = chunks.clone();
        corrupted[0][offset] = byte;
        let checksum = xxh3_64(&corrupted[0][..checksum_offset]);
        corrupted[0][checksum_offset..].copy_from_slice(&checksum.to_le_bytes());
        let Ok(mut value) = restore_chunks::<F>(&corrupted) else {
            rejected_count += 1;
            continue;
        };
        if let Ok(filter) = value.ready_mut() {
            let small_budget = |request: AllocationRequest| request.total_bytes < 1_000_000;
            _ = filter.rotate(70_000, &small_budget);
            let mut answers = Answers::count_only();
            _ = for_each_batch(0..500, |items| {
                filter.insert_all(Kernel::best(), items, &small_budget, &mut answers)
            });
            assert_eq!(
                count_present(filter, 0..answers.len() as u64),
                answers.len() as u64
            );
            assert!(filter.estimate_fill(0).fp_rate <= 1.0 && filter.summary(0).layer_count > 0);
        }
        assert!(
            restore_chunks::<F>(&save_chunks(&value)).is_ok(),
            "offset {offset} set to {byte}"
        );
    }
    assert!(rejected_count > 100);
}

#[test]
fn load_accepts_any_chunk_order_and_resumes_after_save() {
    for config in [
        blocked_config(300_000, 1e-4),
        counting_config(300_000, 1e-4),
        blocked_config(300_000, 1e-4).layout(REDISBLOOM),
    ] {
        dispatch_family!(assert_load_accepts_any_order(config));
    }
}

fn assert_load_accepts_any_order<F: TableCodec>(config: FilterConfig) {
    let mut original = new_engine::<F>(config);
    insert_range(&mut original, 0..400_000);
    insert_range(&mut original, 0..200_000);
    let mut chunks = dump_chunks(&mut original, 1);
    assert!(
        chunks.len() > 4
            && chunks
                .iter()
                .all(|(cursor, chunk)| chunk.len() < 1 << 20 && *cursor < 1 << 53)
    );
    chunks[1..].reverse();
    let mut value = load_chunks::<F>(&chunks[..1]);
    for (index, (cursor, chunk)) in chunks.iter().enumerate().skip(1) {
        assert_eq!(value.ready().err(), Some(Rule::Loading.into()));
        value = restore_chunks(&save_chunks(&value))
            .unwrap()
            .try_clone(&unlimited)
            .unwrap();
        if index == 2 {
            value.load_chunk(chunks[1].0, &chunks[1].1).unwrap();
        }
        value.load_chunk(*cursor, chunk).unwrap();
    }
    assert!(value.ready().unwrap().to_bytes() == original.to_bytes());
}

#[test]
fn chunks_and_cursors_of_another_dump_are_rejected() {
    let [mut first_filter, mut second_filter] =
        [0; 2].map(|_| new_filter(blocked_config(100, 0.01)));
    let (first_dump, second_dump) = (
        dump_chunks(&mut first_filter, 1),
        dump_chunks(&mut second_filter, 2),
    );
    assert_eq!(
        second_filter.dump_step(first_dump[0].0, DUMP_ID),
        Err(Rule::StaleDump.into())
    );
    let mut value = load_chunks::<BloomTable>(&first_dump[..1]);
    for (cursor, chunk) in [
        (second_dump[1].0, &second_dump[1].1),
        (first_dump[1].0, &second_dump[1].1),
        (first_dump[1].0 + 1, &first_dump[1].1),
    ] {
        assert_matches!(value.load_chunk(cursor, chunk), Err(Error::Corrupt(_)));
    }
}

#[test]
fn dump_during_inserts_has_current_item_count() {
    let mut original = new_filter(blocked_config(1_000, 0.01));
    insert_range(&mut original, 0..100);
    let header = original.dump_step(0, DUMP_ID).unwrap();
    insert_range(&mut original, 100..1_000);
    let data = original.dump_step(header.0, DUMP_ID).unwrap();
    assert_eq!(
        load_chunks::<BloomTable>(&[header, data])
            .ready()
            .unwrap()
            .to_bytes(),
        original.to_bytes()
    );
}

#[test]
fn other_mutations_invalidate_dump() {
    type Mutation = fn(&mut Filter);
    let [bloom, _, counting, window, _, redisbloom, ..] = sample_configs();
    let grow: Mutation = |filter| _ = insert_range(filter, 0..100);
    let cases: [(FilterConfig, Mutation); 6] = [
        (bloom, grow),
        (redisbloom, grow),
        (bloom, |filter| _ = filter.clear(&unlimited)),
        (bloom, |filter| {
            _ = filter.start_rebuild(new_default_rebuild(filter), &unlimited)
        }),
        (bloom, |destination| {
            let mut source = new_filter(sample_configs()[0]);
            insert_range(&mut source, FIRST_ABSENT..FIRST_ABSENT + 1);
            destination.merge(&[&source], &unlimited).unwrap();
        }),
        (window, |filter| _ = filter.rotate(100_000, &unlimited)),
    ];
    for (config, mutate) in cases {
        assert_invalidates_dump(config, mutate);
    }
    assert_invalidates_dump::<CountingTable>(counting, |filter| _ = insert_range(filter, 0..1));
    assert_invalidates_dump::<CountingTable>(counting, |filter| _ = remove_range(filter, 0..1));
}

fn assert_invalidates_dump<F: TableCodec>(config: FilterConfig, mutate: fn(&mut Engine<F>)) {
    let mut filter = new_engine(config);
    insert_range(&mut filter, 0..5);
    let (cursor, _) = filter.dump_step(0, DUMP_ID).unwrap();
    mutate(&mut filter);
    assert_eq!(
        filter.dump_step(cursor, DUMP_ID),
        Err(Rule::StaleDump.into()),
        "{config:?}"
    );
}
