//! Fuzzes the decoder of the native storage format. Checksums are recomputed after each mutation,
//! so that the mutated chunks reach the validation behind them.
#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use bloomgate_filter::embed::layouts::{
    BLOCKED, COUNTING, CUCKOO_REDISBLOOM, GUAVA, PACKED, REDISBLOOM, new_classic_config,
};
use bloomgate_filter::embed::{
    BloomTable, CountingTable, CuckooTable, Engine, FilterConfig, Kernel, LayoutId, TableCodec,
    Value,
};
use bloomgate_filter::{Growth, ListBuilder};
use bloomgate_fuzz::{
    FuzzFamily, Mutation, check_invariants, create_seed_filter, is_within_memory_limit,
    try_start_rebuild,
};
use xxhash_rust::xxh3::xxh3_64;

const CHECKSUM_BYTES: usize = size_of::<u64>();
const MAX_DUPLICATED_CHUNKS: usize = 4;

/// The chunks of one saved filter, without their checksums.
type ChunkBodies = Vec<Vec<u8>>;

/// Each index is reduced modulo the length of the collection that it selects from.
#[derive(Arbitrary, Debug)]
struct FuzzInput<'a> {
    /// An index into [`SEED_DUMPS`].
    seed_index: u8,
    /// Each mutation with the index of the chunk that it applies to.
    mutations: Vec<(u8, Mutation)>,
    /// The indices of the chunks to insert again after the header.
    duplicated_chunk_indices: Vec<u8>,
    /// Unstructured bytes for `Engine::from_bytes`.
    raw_bytes: &'a [u8],
}

/// Valid dumps of each layout, of a sliding window, of two rebuild states, and in the short form.
static SEED_DUMPS: LazyLock<Vec<ChunkBodies>> = LazyLock::new(|| {
    let bloom_configs = [
        create_small_config(BLOCKED),
        create_small_config(REDISBLOOM),
        create_small_config(GUAVA),
        create_small_config(BLOCKED).window(60),
        new_classic_config(512, 3).unwrap(),
    ];
    let cuckoo_configs = [PACKED, CUCKOO_REDISBLOOM]
        .map(|layout| create_small_config(layout).growth(Growth::Expansion(1)));
    let mut dumps = bloom_configs.map(save_seed_filter::<BloomTable>).to_vec();
    dumps.push(save_seed_filter::<CountingTable>(create_small_config(
        COUNTING,
    )));
    dumps.extend(cuckoo_configs.map(save_seed_filter::<CuckooTable>));
    dumps.push(save_chunk_bodies(&create_rebuilding_filter(REDISBLOOM)));
    dumps.push(save_chunk_bodies(&create_ribbon_filter_with_delta()));
    dumps.extend([10, 1_000].map(save_short_form));
    dumps
});

libfuzzer_sys::fuzz_target!(|input: FuzzInput| {
    let mut chunks = SEED_DUMPS[usize::from(input.seed_index) % SEED_DUMPS.len()].clone();
    for &chunk_index in input
        .duplicated_chunk_indices
        .iter()
        .take(MAX_DUPLICATED_CHUNKS)
    {
        chunks.insert(1, chunks[usize::from(chunk_index) % chunks.len()].clone());
    }
    for (chunk_index, mutation) in input.mutations {
        let chunk_index = usize::from(chunk_index) % chunks.len();
        mutation.apply_to(&mut chunks[chunk_index]);
    }
    decode_and_check::<BloomTable>(&chunks, input.raw_bytes);
    decode_and_check::<CountingTable>(&chunks, input.raw_bytes);
    decode_and_check::<CuckooTable>(&chunks, input.raw_bytes);
});

/// Decodes `raw_bytes` and `chunk_bodies` as the family `F`, and checks a restored filter.
fn decode_and_check<F: FuzzFamily>(chunk_bodies: &ChunkBodies, raw_bytes: &[u8]) {
    _ = Engine::<F>::from_bytes(raw_bytes);
    _ = Engine::<F>::from_bytes(&[b"bloomgate dump 1\n", raw_bytes].concat());
    let append_checksum = |body: &Vec<u8>| [&body[..], &xxh3_64(body).to_le_bytes()].concat();
    let mut chunks = chunk_bodies.iter().map(append_checksum);
    if let Ok(value) = Value::<F>::restore(|| chunks.next(), &is_within_memory_limit) {
        check_invariants(value);
    }
}

fn create_small_config(layout: LayoutId) -> FilterConfig {
    FilterConfig::new(layout, 10, 0.01)
}

fn create_rebuilding_filter(layout: LayoutId) -> Engine<BloomTable> {
    let mut filter = create_seed_filter(create_small_config(layout));
    try_start_rebuild(&mut filter);
    filter
}

/// Creates a ribbon filter with a delta generation, which has the item inserted during its rebuild.
fn create_ribbon_filter_with_delta() -> Engine<BloomTable> {
    let mut builder = ListBuilder::new(0.001, 1).unwrap();
    builder.insert_all((0..600).map(u16::to_le_bytes)).unwrap();
    let mut filter = create_rebuilding_filter(BLOCKED);
    filter
        .insert(Kernel::best(), b"concurrent", &is_within_memory_limit)
        .unwrap();
    let rebuild_id = filter.rebuild_id().unwrap();
    filter
        .finish_rebuild_from(rebuild_id, &mut builder.build_engine().unwrap())
        .unwrap();
    filter
}

fn save_seed_filter<F: TableCodec>(config: FilterConfig) -> ChunkBodies {
    save_chunk_bodies(&create_seed_filter::<F>(config))
}

fn save_chunk_bodies<F: TableCodec>(filter: &Engine<F>) -> ChunkBodies {
    let mut bodies = Vec::new();
    filter.save(&mut |_, chunk| bodies.push(chunk[..chunk.len() - CHECKSUM_BYTES].to_vec()));
    bodies
}

/// The filter's tables are dense with a small `capacity`, and sparse with a large one.
fn save_short_form(capacity: u64) -> ChunkBodies {
    let filter = create_seed_filter::<BloomTable>(FilterConfig::new(BLOCKED, capacity, 0.01));
    let mut bodies = Vec::new();
    Value::Ready(filter).save_compactly(None, &mut |chunk| {
        bodies.push(chunk[..chunk.len() - CHECKSUM_BYTES].to_vec())
    });
    bodies
}
