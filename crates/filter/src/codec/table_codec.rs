//! The serialization interface of a table family, and the mapping from stream offsets to tables.

use crate::engine::config::LayoutId;
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::Layer;
use crate::engine::layout::Family;
use crate::error::{Result, Rule};
use crate::storage::blocks::BlockArray;
use crate::storage::budget::Budget;

/// A chunk ends once its body has this many bytes. With one more block and the frame, it stays well
/// below 1 MiB, the lowest message size limit that a transport may have.
pub const CHUNK_BYTES: usize = 512 << 10;
/// The cursor of the header in a RedisBloom dump.
pub const COMPAT_HEADER_CURSOR: u64 = 1;

/// A family whose tables can be serialized. A table occupies
/// [`stored_bit_count`](crate::embed::Table::stored_bit_count) bits of the stream.
pub trait TableCodec: Family {
    /// The body of a data chunk, validated but not yet stored in a table.
    type ChunkBody<'a>;

    /// The family's id in an export file.
    const TYPE_ID: u8;
    /// The offset of every chunk body is a multiple of this many bytes.
    const CHUNK_ALIGNMENT: u64;
    /// True if a body can be stored over a range that is already partly loaded.
    const CHUNKS_MAY_OVERLAP: bool;
    /// True if format version 1 supports this family.
    const IS_IN_FORMAT_1: bool = true;
    /// The layout that is dumped in RedisBloom's format, if the family has one.
    const COMPAT_DUMP: Option<CompatDump<Self>>;

    /// Returns true if the layer's item count may exceed its capacity.
    fn may_exceed_capacity(&self) -> bool;
    /// Appends to `output` a body that covers 1 to `max_bytes` bytes of the table from `offset`.
    /// Returns the number of bytes covered.
    fn encode_body(&self, offset: usize, max_bytes: usize, output: &mut Vec<u8>) -> usize;
    /// Validates a body, and returns it with the number of stream bytes that it covers.
    fn decode_body(bytes: &[u8]) -> Result<(Self::ChunkBody<'_>, usize)>;
    /// Stores `body` at byte `offset` of the table, allocating only the memory that it writes to.
    fn store_body(&mut self, offset: usize, body: Self::ChunkBody<'_>) -> Result<()>;

    /// Returns true if the table can be part of a filter's short form.
    fn has_short_form(&self) -> bool {
        false
    }
    /// Returns true if a table that has a short form has the dimensions of the unallocated `_other`.
    fn has_shape_of(&self, _other: &Self) -> bool {
        false
    }
    /// Appends the contents of a small table that [has a short form](Self::has_short_form).
    fn encode_short_form(&self, _output: &mut Vec<u8>) {}
    /// Reads and validates the contents of this unallocated table.
    fn decode_short_form(&mut self, _bytes: &mut &[u8]) -> Result<()> {
        Err(Rule::OtherKind.into())
    }

    /// Decodes the header of a RedisBloom dump into an unallocated generation.
    fn read_compat_header(header: &[u8]) -> Result<Generation<Self>>;
    /// Decodes a RedisBloom RDB value with the encoding version `version`.
    fn read_compat_value(
        reader: &mut impl RdbReader,
        version: u64,
        budget: Budget,
    ) -> Result<Generation<Self>>;
}

/// The functions that encode and decode a RedisBloom dump.
pub struct CompatDump<F: TableCodec> {
    /// The layout that is dumped in this format.
    pub layout: LayoutId,
    /// Encodes the header chunk.
    pub write_header: fn(&Generation<F>) -> Vec<u8>,
    /// Returns the array whose raw bytes are the data chunks.
    pub blocks: fn(&F) -> &BlockArray,
    /// Converts a raw data chunk to a chunk body.
    pub wrap_body: for<'a> fn(&'a [u8]) -> F::ChunkBody<'a>,
}

/// Reads the typed fields of an RDB value. Each method returns `None` if the next field is missing
/// or has another type.
pub trait RdbReader {
    /// The buffer of a string field.
    type Bytes: AsRef<[u8]>;

    /// Reads an unsigned integer.
    fn read_unsigned(&mut self) -> Option<u64>;
    /// Reads a double.
    fn read_double(&mut self) -> Option<f64>;
    /// Reads a string.
    fn read_string(&mut self) -> Option<Self::Bytes>;
}

/// A stream offset, resolved to a layer.
pub struct StreamPosition<'a, F> {
    /// The index of `layer` in [`Engine::layers`].
    pub layer_index: usize,
    pub layer: &'a Layer<F>,
    /// The byte offset within the layer's table.
    pub table_offset: usize,
    /// The number of bytes from `table_offset` to the end of the table.
    pub remaining_bytes: usize,
}

fn table_len<F: Family>(layer: &Layer<F>) -> u64 {
    layer.table.stored_bit_count() / 8
}

/// Returns the total length of the filter's tables in bytes.
pub fn stream_len<F: Family>(filter: &Engine<F>) -> u64 {
    filter.layers().map(table_len).sum()
}

/// Resolves the stream `offset`. Returns `None` if it is at or beyond the end of the stream.
pub fn locate<F: Family>(filter: &Engine<F>, mut offset: u64) -> Option<StreamPosition<'_, F>> {
    for (layer_index, layer) in filter.layers().enumerate() {
        let len = table_len(layer);
        if offset < len {
            return Some(StreamPosition {
                layer_index,
                layer,
                table_offset: offset as usize,
                remaining_bytes: (len - offset) as usize,
            });
        }
        offset -= len;
    }
    None
}

/// Returns true if `generation` is dumped in RedisBloom's format.
pub fn is_compat<F: TableCodec>(generation: &Generation<F>) -> bool {
    F::COMPAT_DUMP.is_some_and(|dump| dump.layout == generation.layout_id)
}
