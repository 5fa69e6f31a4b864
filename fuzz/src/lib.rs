//! Code shared by the fuzz targets: seed filters, byte mutations, and the invariants that every
//! successfully decoded filter must satisfy.

use std::num::NonZeroU32;

use arbitrary::Arbitrary;
use bloomgate_filter::Answers;
use bloomgate_filter::embed::{
    AllocationRequest, BloomTable, CountingTable, CuckooTable, DumpId, Engine, FilterConfig,
    Kernel, RebuildId, SupportsRemove, TableCodec, Value, Values, guava, unlimited, valkey_bloom,
};

/// A fixed dump ID, which keeps the targets deterministic.
pub const DUMP_ID: DumpId = DumpId {
    nonce: NonZeroU32::MIN,
    key_hash: 0,
};
const MEMORY_LIMIT_BYTES: u64 = 4 << 20;

/// A memory budget that stands in for a server's limit.
pub fn is_within_memory_limit(request: AllocationRequest) -> bool {
    request.total_bytes < MEMORY_LIMIT_BYTES
}

/// An edit to valid serialized data. Random bytes rarely pass header validation, so the targets
/// also mutate valid data.
#[derive(Arbitrary, Debug)]
pub struct Mutation {
    kind: MutationKind,
    /// The byte offset of the edit, modulo one more than the length of the data.
    offset: u16,
}

#[derive(Arbitrary, Debug)]
enum MutationKind {
    OverwriteBytes(Vec<u8>),
    /// Overwrites eight bytes with a little-endian integer.
    OverwriteInteger(u64),
    InsertBytes(Vec<u8>),
    Truncate,
}

impl Mutation {
    pub fn apply_to(&self, data: &mut Vec<u8>) {
        let offset = usize::from(self.offset) % (data.len() + 1);
        match &self.kind {
            MutationKind::OverwriteBytes(bytes) => overwrite_prefix(&mut data[offset..], bytes),
            MutationKind::OverwriteInteger(value) => {
                overwrite_prefix(&mut data[offset..], &value.to_le_bytes());
            }
            MutationKind::InsertBytes(bytes) => {
                _ = data.splice(offset..offset, bytes.iter().copied())
            }
            MutationKind::Truncate => data.truncate(offset),
        }
    }
}

pub fn apply_mutations(mut bytes: Vec<u8>, mutations: &[Mutation]) -> Vec<u8> {
    for mutation in mutations {
        mutation.apply_to(&mut bytes);
    }
    bytes
}

/// Copies as many bytes of `source` as fit to the start of `destination`.
fn overwrite_prefix(destination: &mut [u8], source: &[u8]) {
    let len = destination.len().min(source.len());
    destination[..len].copy_from_slice(&source[..len]);
}

/// Creates a filter with 120 inserts of 40 distinct items over 60 seconds, so that a small one has
/// several layers or generations, and duplicates.
pub fn create_seed_filter<F: TableCodec>(config: FilterConfig) -> Engine<F> {
    let mut filter = Engine::new(&config.validate().unwrap(), &unlimited).unwrap();
    for index in 0..120u64 {
        let now_ms = index * 500;
        filter.rotate(now_ms, &unlimited).unwrap();
        let item = if index % 3 == 0 { index as u8 } else { 0 };
        _ = filter.insert(Kernel::best(), &[item], &unlimited);
    }
    filter
}

/// Starts a rebuild with the default parameters, if the state of `filter` allows one.
pub fn try_start_rebuild<F: TableCodec>(filter: &mut Engine<F>) {
    let (rebuild_id, seed) = (RebuildId::new(1).unwrap(), 1);
    let rebuild = filter.default_rebuild(rebuild_id, seed);
    _ = filter.start_rebuild(rebuild, &is_within_memory_limit);
}

/// A filter family that the targets can fuzz.
pub trait FuzzFamily: TableCodec {
    /// Calls the operations that only this family supports. None of them may panic.
    fn run_family_operations(filter: &mut Engine<Self>);
}

impl FuzzFamily for BloomTable {
    fn run_family_operations(filter: &mut Engine<Self>) {
        _ = Engine::union(&[filter, filter], &is_within_memory_limit);
        _ = valkey_bloom::write_value(filter);
        _ = guava::export(filter, &is_within_memory_limit);
    }
}

impl FuzzFamily for CountingTable {
    fn run_family_operations(filter: &mut Engine<Self>) {
        count_and_remove_items(filter);
    }
}

impl FuzzFamily for CuckooTable {
    fn run_family_operations(filter: &mut Engine<Self>) {
        count_and_remove_items(filter);
        filter.compact();
    }
}

fn count_and_remove_items<F: TableCodec + SupportsRemove>(filter: &mut Engine<F>) {
    filter.count(Kernel::best(), &[0]);
    for index in 0..60 {
        filter.remove(Kernel::best(), &[index % 20]);
    }
}

/// Asserts that no operation on the decoded `value` panics, that its inserts have no false
/// negative, and that it can be saved and restored afterwards.
pub fn check_invariants<F: FuzzFamily>(mut value: Value<F>) {
    if let Ok(filter) = value.ready_mut() {
        run_operations(filter);
    }
    let mut chunks = Vec::new();
    value.save_compactly(None, &mut |chunk| chunks.push(chunk.to_vec()));
    let mut remaining_chunks = chunks.iter();
    let restored = Value::<F>::restore(|| remaining_chunks.next(), &unlimited).unwrap();
    assert_eq!(restored.totals().item_count, value.totals().item_count);
    assert!(remaining_chunks.next().is_none());
}

/// Calls each kind of operation on `filter`, and asserts that every inserted item is found.
fn run_operations<F: FuzzFamily>(filter: &mut Engine<F>) {
    // This is later than every insert of `create_seed_filter`.
    const NOW_MS: u64 = 70_000;
    let budget = &is_within_memory_limit;
    _ = (
        filter.summary(NOW_MS),
        filter.estimate_fill(NOW_MS),
        filter.layer_infos().count(),
    );
    F::run_family_operations(filter);
    let mut cursor = 0;
    while let Ok((next_cursor @ 1.., _)) = filter.dump_step(cursor, DUMP_ID) {
        cursor = next_cursor;
    }
    for round in 0..2 {
        let mut items = [[round; 2], [7, 7], [8, 9]].repeat(2);
        items.extend((0..70).map(|index| [round, index]));
        let mut results = Answers::count_only();
        if filter.rotate(NOW_MS, budget).is_ok() {
            _ = filter.insert_all(Kernel::best(), Values(items.iter()), budget, &mut results);
        }
        let is_present = |item: &[u8; 2]| filter.contains(Kernel::best(), item, NOW_MS);
        assert!(items[..results.len()].iter().all(is_present));
        try_start_rebuild(filter);
    }
    _ = filter
        .try_clone(budget)
        .map(|mut clone| clone.clear(budget));
}
