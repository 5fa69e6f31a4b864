//! Decoding native and RedisBloom chunks into a filter. Every field of a chunk is untrusted.

use bytes::Buf;
use rangemap::RangeSet;

use super::dump::{Emit, emit_chunks};
use super::frame::{self, CURSOR_SPAN, ChunkKind, Frame, header_cursor};
use super::header::{self, Extent, validate_item_count};
use super::header_state::HeaderState;
use super::table_codec::{
    COMPAT_HEADER_CURSOR, StreamPosition, TableCodec, is_compat, locate, stream_len,
};
use crate::engine::filter::Engine;

use crate::engine::layer::Layer;
use crate::engine::stats::{PendingLoad, Summary, Totals};
use crate::error::{Error, Result, Rule, ensure_valid_data};
use crate::storage::budget::{Budget, try_reserve};

/// The memory of one entry of `received_ranges`, including its part of a half-full tree node.
const RANGE_BYTES: u64 = 32;

/// A filter that is being restored from chunks. The chunks may arrive in any order, and memory is
/// allocated only as they do.
#[derive(Debug)]
pub struct ChunkDecoder<F> {
    /// The filter, whose tables are allocated only where chunks have been stored.
    filter: Engine<F>,
    tag: u64,
    /// True if the data chunks are in RedisBloom's unframed format.
    pub(super) is_compat: bool,
    received_ranges: RangeSet<u64>,
    /// The total length of `received_ranges`.
    pub(super) received_bytes: u64,
}

/// Returns true if `cursor` and `chunk` are the header of a native or RedisBloom dump.
pub fn is_header(cursor: u64, chunk: &[u8]) -> bool {
    match frame::peek_kind(chunk) {
        Some(kind) => kind == ChunkKind::Header,
        None => cursor == COMPAT_HEADER_CURSOR,
    }
}

/// A constraint on the stream offset of a native data chunk.
#[derive(Clone, Copy)]
pub(super) enum ExpectedOffset {
    /// No constraint.
    Any,
    /// The chunk's end offset must correspond to this cursor.
    Cursor(u64),
    /// The chunk must start where the previous one ended.
    Sequential,
}

impl<F: TableCodec> ChunkDecoder<F> {
    /// Starts a restore from the `header` chunk and its `cursor`, if `budget` allows the whole
    /// filter.
    pub fn new(cursor: u64, header: &[u8], budget: Budget) -> Result<Self> {
        if frame::peek_kind(header).is_none() {
            let filter = Engine::from_parts(F::read_compat_header(header)?, None);
            return Self::from_unallocated(filter, 0, true, budget);
        }
        let (decoder, _) = Self::from_header(header, budget)?;
        validate_cursor(cursor, header_cursor(decoder.tag))?;
        Ok(decoder)
    }

    /// Decodes a native header. Returns the decoder, and the number of stream bytes that were saved
    /// with the header.
    pub(super) fn from_header(header: &[u8], budget: Budget) -> Result<(Self, u64)> {
        let Frame {
            version,
            kind,
            tag,
            body,
        } = frame::decode_frame(header)?;
        ensure_valid_data!(
            kind == ChunkKind::Header,
            "the header is missing; the first chunk is a data chunk"
        )?;
        let (filter, extent) = header::decode_header(version, body)?;
        let saved_bytes = extent.saved_bytes;
        let stream_bytes = stream_len(&filter);
        ensure_valid_data!(
            saved_bytes <= stream_bytes,
            "the header has saved_bytes={saved_bytes}; expected at most {stream_bytes}",
        )?;
        let decoder = Self::from_unallocated(filter, tag, extent.is_compat, budget)?;
        Ok((decoder, saved_bytes))
    }

    fn from_unallocated(
        filter: Engine<F>,
        tag: u64,
        is_compat: bool,
        budget: Budget,
    ) -> Result<Self> {
        let stream_bytes = stream_len(&filter);
        ensure_valid_data!(
            stream_bytes < CURSOR_SPAN / 2,
            "the layers have {stream_bytes} bytes; expected less than {}",
            CURSOR_SPAN / 2,
        )?;
        try_reserve(budget, 0, filter.steady_state_bytes())?;
        Ok(Self {
            filter,
            tag,
            is_compat,
            received_ranges: RangeSet::new(),
            received_bytes: 0,
        })
    }

    /// Stores a data chunk that was dumped with `cursor`. A rejected chunk changes nothing.
    pub(super) fn accept(&mut self, cursor: u64, chunk: &[u8]) -> Result<()> {
        if self.is_compat && frame::peek_kind(chunk).is_none() {
            let (body, byte_count) = decode_compat_body::<F>(chunk)?;
            self.store_range(
                compat_cursor_to_offset(cursor, byte_count)?,
                byte_count,
                body,
            )?;
            return Ok(());
        }
        self.accept_frame(ExpectedOffset::Cursor(cursor), chunk)
    }

    /// Stores a native data chunk whose offset satisfies `expected`.
    pub(super) fn accept_frame(&mut self, expected: ExpectedOffset, chunk: &[u8]) -> Result<()> {
        let Frame {
            kind,
            tag,
            body: mut fields,
            ..
        } = frame::decode_frame(chunk)?;
        ensure_valid_data!(
            kind == ChunkKind::Data && tag == self.tag,
            "the chunk belongs to another dump; start again from its header",
        )?;
        let offset = fields.try_get_u64_le()?;
        let item_count = fields.try_get_u64_le()?;
        validate_item_count(locate_range(&self.filter, offset, 1)?.layer, item_count)?;
        let (body, byte_count) = F::decode_body(fields)?;
        match expected {
            ExpectedOffset::Any => {}
            ExpectedOffset::Cursor(cursor) => {
                validate_cursor(cursor, header_cursor(tag) + offset + byte_count as u64)?
            }
            ExpectedOffset::Sequential => ensure_valid_data!(
                offset == self.received_bytes,
                "a chunk is out of order: its offset is {offset}, expected {}",
                self.received_bytes
            )?,
        }
        let layer = self.store_range(offset, byte_count, body)?;
        layer.item_count = layer.item_count.max(item_count);
        Ok(())
    }

    /// Stores `body`, which covers `byte_count` bytes from the stream `offset`. Returns its layer.
    fn store_range(
        &mut self,
        offset: u64,
        byte_count: usize,
        body: F::ChunkBody<'_>,
    ) -> Result<&mut Layer<F>> {
        let (layer, table_offset) = edit_range(&mut self.filter, offset, byte_count)?;
        let range = offset..offset + byte_count as u64;
        let new_bytes: u64 = self
            .received_ranges
            .gaps(&range)
            .map(|gap| gap.end - gap.start)
            .sum();
        // A native duplicate comes from a sender's retry, and is ignored. In RedisBloom, a later
        // chunk overwrites an earlier one.
        if new_bytes == 0 && !self.is_compat {
            return Ok(layer);
        }
        ensure_valid_data!(
            (table_offset as u64).is_multiple_of(F::CHUNK_ALIGNMENT),
            "the chunk starts at table offset {table_offset}; expected a multiple of {}",
            F::CHUNK_ALIGNMENT,
        )?;
        ensure_valid_data!(
            F::CHUNKS_MAY_OVERLAP || new_bytes == byte_count as u64,
            "the chunk at stream offsets {range:?} overlaps another",
        )?;
        layer.table.store_body(table_offset, body)?;
        self.received_ranges.insert(range);
        self.received_bytes += new_bytes;
        Ok(layer)
    }

    /// Returns the [`Summary`] that the header describes.
    pub fn summary(&self, now_ms: u64) -> Summary {
        self.filter.summary(now_ms)
    }

    /// Returns the memory allocated so far, with the remainder of the filter as reserved.
    pub(super) fn totals(&self) -> Totals {
        let allocated_bytes =
            |layer: &Layer<F>| size_of::<Layer<F>>() as u64 + layer.table.allocated_bytes();
        let layer_bytes: u64 = self.filter.layers().map(allocated_bytes).sum();
        let memory_bytes = size_of::<Self>() as u64
            + layer_bytes
            + self.received_ranges.len() as u64 * RANGE_BYTES;
        Totals {
            memory_bytes,
            reserved_bytes: self
                .filter
                .steady_state_bytes()
                .saturating_sub(memory_bytes),
            pending_load: Some(PendingLoad::Dump),
            ..Totals::default()
        }
    }

    /// Treats all missing ranges as zeroes.
    pub(super) fn complete_with_zeroes(&mut self) -> Result<()> {
        self.filter.current.allocate()?;
        self.received_bytes = stream_len(&self.filter);
        Ok(())
    }

    /// Returns the filter if all chunks have arrived. The decoder must then be dropped.
    pub(super) fn take_complete(&mut self) -> Option<Engine<F>> {
        (self.received_bytes >= stream_len(&self.filter)).then(|| {
            self.filter.shrink_tables();
            self.filter.take_contents()
        })
    }

    /// Calls `emit` with chunks that bring a new decoder to the same state.
    pub(super) fn save(&self, emit: Emit) {
        let extent = Extent {
            saved_bytes: self.received_bytes,
            is_compat: self.is_compat,
        };
        emit_chunks(
            &self.filter,
            HeaderState::from_filter(&self.filter, None),
            self.tag,
            extent,
            self.received_ranges.iter().cloned(),
            emit,
        );
    }
}

/// Overwrites a range of the complete `filter` with a RedisBloom data chunk.
pub(super) fn overwrite_compat_range<F: TableCodec>(
    filter: &mut Engine<F>,
    cursor: u64,
    chunk: &[u8],
) -> Result<()> {
    filter.ensure_single_generation()?;
    ensure_valid_data!(
        is_compat(&filter.current),
        "the chunk is in RedisBloom's format, but the filter has layout {}",
        filter.current.layout().name,
    )?;
    let (body, byte_count) = decode_compat_body::<F>(chunk)?;
    let (layer, table_offset) = edit_range(
        filter,
        compat_cursor_to_offset(cursor, byte_count)?,
        byte_count,
    )?;
    layer.table.store_body(table_offset, body)
}

fn decode_compat_body<F: TableCodec>(chunk: &[u8]) -> Result<(F::ChunkBody<'_>, usize)> {
    let format = F::COMPAT_DUMP.ok_or(Rule::OtherKind)?;
    Ok(((format.wrap_body)(chunk), chunk.len()))
}

/// Returns the stream offset of a RedisBloom data chunk of `byte_count` bytes.
fn compat_cursor_to_offset(cursor: u64, byte_count: usize) -> Result<u64> {
    let min_cursor = COMPAT_HEADER_CURSOR + byte_count as u64;
    ensure_valid_data!(
        cursor >= min_cursor,
        "cursor {cursor} is too low for a chunk of {byte_count} bytes; expected at least {min_cursor}",
    )?;
    Ok(cursor - min_cursor)
}

fn validate_cursor(cursor: u64, expected_cursor: u64) -> Result<()> {
    ensure_valid_data!(
        cursor == expected_cursor,
        "cursor {cursor} does not belong to this chunk; expected {expected_cursor}",
    )
}

/// Resolves the stream `offset`, if a non-empty range of `byte_count` bytes from there lies within
/// one layer.
fn locate_range<F: TableCodec>(
    filter: &Engine<F>,
    offset: u64,
    byte_count: usize,
) -> Result<StreamPosition<'_, F>> {
    locate(filter, offset)
        .filter(|position| (1..=position.remaining_bytes).contains(&byte_count))
        .ok_or_else(|| {
            let message = format!(
                "the chunk at offset {offset} does not lie within one layer of this filter of {} bytes",
                stream_len(filter),
            );
            Error::Corrupt(message.into())
        })
}

/// Returns the layer that contains the range of `byte_count` bytes from the stream `offset`, and the
/// offset of that range within its table.
fn edit_range<F: TableCodec>(
    filter: &mut Engine<F>,
    offset: u64,
    byte_count: usize,
) -> Result<(&mut Layer<F>, usize)> {
    let StreamPosition {
        layer_index,
        table_offset,
        ..
    } = locate_range(filter, offset, byte_count)?;
    let layer = filter
        .edit_layer(layer_index)
        .expect("locate returns a valid layer index");
    Ok((layer, table_offset))
}
