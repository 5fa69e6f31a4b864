//! Splits a batch into chunks, so that no step blocks a server or holds a lock for long.

use bloomgate_protocol::payload::{ShardedPayload, is_bit_set};
use bloomgate_protocol::shards::Routing;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A chunk ends at either limit, for each shard. A server processes that in about a millisecond.
const MAX_ITEM_COUNT: usize = 16_384;
const MAX_BYTES: usize = 512 << 10;
/// The limits grow with the shard count up to this factor, which bounds a skewed shard's payload.
const MAX_LIMIT_FACTOR: usize = 16;
/// The server's default limit for one argument is twice this.
const MAX_ITEM_BYTES: usize = 256 << 20;

/// Consecutive values of a batch.
pub struct Chunk {
    pub payload: ShardedPayload,
    /// The ascending indices of the nulls in the chunk's values. They are not in `payload`.
    pub null_indices: Vec<usize>,
}

impl Chunk {
    fn new(routing: Routing, item_count: usize, total_bytes: usize) -> Self {
        Self {
            payload: ShardedPayload::with_capacity(routing, item_count, total_bytes),
            null_indices: Vec::new(),
        }
    }

    pub fn from_item(routing: Routing, item: &[u8]) -> Self {
        let mut chunk = Self::new(routing, 1, 0);
        chunk.payload.push(item);
        chunk
    }

    /// Assigns the items to the shards of `routing`.
    pub fn reroute(&mut self, routing: Routing) {
        let mut payload = ShardedPayload::with_capacity(routing, self.payload.item_count(), 0);
        self.payload.items().for_each(|item| payload.push(item));
        self.payload = payload;
    }

    /// Appends one result for each value, which is false for a null. `bitmaps` is indexed by shard.
    pub fn append_results(&self, bitmaps: &[impl AsRef<[u8]>], results: &mut Vec<bool>) {
        let item_results = self.payload.map_in_input_order(|shard_index, item_index| {
            is_bit_set(bitmaps[shard_index].as_ref(), item_index)
        });
        let mut copied_count = 0;
        for (earlier_null_count, null_index) in self.null_indices.iter().enumerate() {
            let item_count = null_index - earlier_null_count;
            results.extend(&item_results[copied_count..item_count]);
            results.push(false);
            copied_count = item_count;
        }
        results.extend(&item_results[copied_count..]);
    }
}

/// Collects values, and passes each full chunk to a callback.
pub struct ChunkWriter<'a> {
    routing: Routing,
    chunk: Chunk,
    value_count: usize,
    item_bytes: usize,
    limit_factor: usize,
    consume: &'a mut dyn FnMut(Chunk) -> PyResult<()>,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(routing: Routing, consume: &'a mut dyn FnMut(Chunk) -> PyResult<()>) -> Self {
        Self {
            routing,
            chunk: Chunk::new(routing, 0, 0),
            value_count: 0,
            item_bytes: 0,
            limit_factor: routing.shard_count.min(MAX_LIMIT_FACTOR),
            consume,
        }
    }

    /// Appends an item, or a null.
    #[inline(always)]
    pub fn push(&mut self, value: Option<&[u8]>) -> PyResult<()> {
        match value {
            Some(item) if item.len() > MAX_ITEM_BYTES => {
                return Err(build_length_error(item.len()));
            }
            Some(item) => {
                self.chunk.payload.push(item);
                self.item_bytes += item.len();
            }
            None => self.chunk.null_indices.push(self.value_count),
        }
        self.value_count += 1;
        if self.value_count >= MAX_ITEM_COUNT * self.limit_factor
            || self.item_bytes >= MAX_BYTES * self.limit_factor
        {
            self.start_next_chunk()?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_integer(&mut self, integer: impl itoa::Integer) -> PyResult<()> {
        self.push(Some(itoa::Buffer::new().format(integer).as_bytes()))
    }

    #[inline(never)]
    fn start_next_chunk(&mut self) -> PyResult<()> {
        // The next chunk probably has about the same size. Each item also has a length prefix.
        let expected_bytes = (self.item_bytes + size_of::<u32>() * self.value_count) * 9 / 8;
        let next_chunk = Chunk::new(self.routing, self.value_count, expected_bytes);
        (self.value_count, self.item_bytes) = (0, 0);
        (self.consume)(std::mem::replace(&mut self.chunk, next_chunk))
    }

    /// Passes on the last chunk, which is empty if the others had every value.
    pub fn flush(self) -> PyResult<()> {
        (self.consume)(self.chunk)
    }
}

#[cold]
fn build_length_error(item_len: usize) -> PyErr {
    PyValueError::new_err(format!(
        "an item has {item_len} bytes; the limit is {MAX_ITEM_BYTES}"
    ))
}
