//! Fuzzes the decoders of RedisBloom's RDB values and `SCANDUMP` chunks.
#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use bloomgate_filter::Growth;
use bloomgate_filter::embed::{
    BloomTable, COMPAT_HEADER_CURSOR, ChunkDecoder, CuckooTable, FilterConfig, LayoutId, RdbReader,
    Value, layouts,
};
use bloomgate_fuzz::{
    DUMP_ID, FuzzFamily, Mutation, apply_mutations, check_invariants, create_seed_filter,
    is_within_memory_limit,
};

#[derive(Arbitrary, Debug)]
struct FuzzInput {
    /// If even, an RDB value is decoded, with the encoding version `selector / 2 % 6`. If odd,
    /// `SCANDUMP` chunks are decoded.
    selector: u8,
    /// The mutations of the RDB value or of the header chunk.
    mutations: Vec<Mutation>,
    /// The cursor and the length of each data chunk to send after the header.
    data_chunks: Vec<(u16, u8)>,
    /// True to send consecutive 8-byte chunks afterwards, which can complete the load.
    completes_load: bool,
}

/// A mock RDB stream in which each field has eight bytes. A string's field is its length.
struct MockRdbReader<'a>(&'a [u8]);

impl RdbReader for MockRdbReader<'_> {
    type Bytes = Vec<u8>;

    fn read_unsigned(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn read_double(&mut self) -> Option<f64> {
        self.read_unsigned().map(f64::from_bits)
    }

    fn read_string(&mut self) -> Option<Vec<u8>> {
        Some(vec![0x35; self.read_unsigned()? as u16 as usize])
    }
}

static BLOOM_HEADER: LazyLock<Vec<u8>> =
    LazyLock::new(|| create_header_chunk::<BloomTable>(layouts::REDISBLOOM));
static CUCKOO_HEADER: LazyLock<Vec<u8>> =
    LazyLock::new(|| create_header_chunk::<CuckooTable>(layouts::CUCKOO_REDISBLOOM));

libfuzzer_sys::fuzz_target!(|input: FuzzInput| {
    if input.selector.is_multiple_of(2) {
        // The fields of a valid two-layer filter of each family.
        let layer_fields = [10, 0.005f64.to_bits(), 8, 11.03f64.to_bits(), 128, 0, 16, 4];
        let bloom_fields = [&[8, 2, 5, 2][..], &layer_fields, &layer_fields].concat();
        let cuckoo_fields = [2, 4, 20, 1, 2, 20, 2, 4, 8, 8, 16];
        fuzz_rdb_value::<BloomTable>(&bloom_fields, &input);
        fuzz_rdb_value::<CuckooTable>(&cuckoo_fields, &input);
    } else {
        fuzz_chunks::<BloomTable>(&BLOOM_HEADER, &input);
        fuzz_chunks::<CuckooTable>(&CUCKOO_HEADER, &input);
    }
});

/// Mutates the valid RDB `fields`, and checks the filter if they still decode.
fn fuzz_rdb_value<F: FuzzFamily>(fields: &[u64], input: &FuzzInput) {
    let valid_bytes = fields
        .iter()
        .flat_map(|field| field.to_le_bytes())
        .collect();
    let bytes = apply_mutations(valid_bytes, &input.mutations);
    let encoding_version = u64::from(input.selector / 2 % 6);
    let mut reader = MockRdbReader(&bytes);
    if let Ok(value) =
        Value::<F>::restore_compat(&mut reader, encoding_version, &is_within_memory_limit)
    {
        check_invariants(value);
    }
}

/// Mutates the valid `header` chunk. If it still decodes, sends data chunks and checks the result.
fn fuzz_chunks<F: FuzzFamily>(header: &[u8], input: &FuzzInput) {
    let header = apply_mutations(header.to_vec(), &input.mutations);
    let Ok(decoder) =
        ChunkDecoder::<F>::new(COMPAT_HEADER_CURSOR, &header, &is_within_memory_limit)
    else {
        return;
    };
    let mut value = Value::Loading(Box::new(decoder));
    let consecutive_chunks = (1..60)
        .filter(|_| input.completes_load)
        .map(|word_count| (word_count * 8 + 1, 8));
    for (cursor, chunk_len) in input.data_chunks.iter().copied().chain(consecutive_chunks) {
        _ = value.load_chunk(cursor.into(), &vec![0x53; chunk_len.into()]);
    }
    check_invariants(value);
}

/// Returns the first `SCANDUMP` chunk of a filter that has grown.
fn create_header_chunk<F: FuzzFamily>(layout: LayoutId) -> Vec<u8> {
    let config = FilterConfig::new(layout, 16, 0.01).growth(Growth::Expansion(1));
    let (_, header) = create_seed_filter::<F>(config)
        .dump_step(0, DUMP_ID)
        .unwrap();
    header
}
