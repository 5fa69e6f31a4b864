//! Encoding a filter as chunks: as a snapshot, or incrementally while the filter stays in use.

use std::ops::Range;

use bytes::BufMut;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::frame::{ChunkKind, FormatVersion, encode_frame, get_checksum, header_cursor};
use super::header::{self, Extent};
use super::header_state::HeaderState;
use super::table_codec::{
    CHUNK_BYTES, COMPAT_HEADER_CURSOR, CompatDump, TableCodec, is_compat, locate, stream_len,
};
use crate::engine::filter::{DumpId, Engine};
use crate::engine::loss_event::LossEvent;
use crate::error::{Result, Rule};

/// The initial buffer size, which fits the header or the data chunk of a small filter.
const INITIAL_BUFFER_BYTES: usize = 256;
/// An upper bound on the size of a data chunk excluding its body.
const MAX_OVERHEAD_BYTES: usize = 64;
/// The frame tag of a snapshot. It is constant, so that equal filters have equal bytes.
const SNAPSHOT_TAG: u64 = 0;

/// A callback that receives the cursor and bytes of each chunk, starting with the header.
pub type Emit<'a> = &'a mut dyn FnMut(u64, &[u8]);

impl<F: TableCodec> Engine<F> {
    /// Calls `emit` with every chunk. Equal filters produce equal chunks.
    pub fn save(&self, emit: Emit) {
        self.save_with_event(None, emit);
    }

    /// Like [`save`](Self::save) after [`mark_stale`](Self::mark_stale) with `unapplied_event`, but
    /// does not modify the filter.
    pub(super) fn save_with_event(&self, unapplied_event: Option<LossEvent>, emit: Emit) {
        let stream_bytes = stream_len(self);
        emit_chunks(
            self,
            HeaderState::from_filter(self, unapplied_event),
            SNAPSHOT_TAG,
            Extent::complete(stream_bytes),
            Some(0..stream_bytes),
            emit,
        );
    }

    /// Like [`save`](Self::save), but stops calling `emit` after its first error, and returns that
    /// error.
    pub fn try_save<E>(
        &self,
        mut emit: impl FnMut(u64, &[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut result = Ok(());
        self.save(&mut |cursor, chunk| {
            if result.is_ok() {
                result = emit(cursor, chunk);
            }
        });
        result
    }

    /// Returns the concatenated checksums of all chunks, for comparing filters.
    pub fn checksums(&self) -> Vec<u8> {
        let mut checksums = Vec::new();
        self.save(&mut |_, chunk| checksums.extend(get_checksum(chunk)));
        checksums
    }

    /// Returns the next cursor and chunk of an incremental dump. A dump starts with `cursor` 0, and
    /// ends when the result is cursor 0 with an empty chunk. `new_id` identifies the dump unless
    /// one is already in progress.
    ///
    /// Inserts that only set bits of a standard Bloom filter may occur between steps. After any
    /// other mutation, the dump fails with [`Rule::StaleDump`]. A filter in RedisBloom's layout is
    /// dumped in RedisBloom's format.
    pub fn dump_step(&self, cursor: u64, new_id: DumpId) -> Result<(u64, Vec<u8>)> {
        self.dump_step_with_event(cursor, new_id, None)
    }

    /// Like [`dump_step`](Self::dump_step) after [`mark_stale`](Self::mark_stale) with
    /// `unapplied_event`. The cursors of a native dump are valid only with the same event.
    pub fn dump_step_with_event(
        &self,
        cursor: u64,
        new_id: DumpId,
        unapplied_event: Option<LossEvent>,
    ) -> Result<(u64, Vec<u8>)> {
        let compat_format = F::COMPAT_DUMP.filter(|_| self.generations().any(is_compat));
        if compat_format.is_some() {
            self.ensure_single_generation()?;
        }
        // A compat cursor is a bare offset, so only `key_hash` can reveal that it belongs to
        // another filter.
        let active_id = self
            .dump_id()
            .filter(|id| compat_format.is_none() || id.key_hash == new_id.key_hash);
        let id = match active_id {
            Some(id) => id,
            None if cursor == 0 => new_id,
            None => return Err(Rule::StaleDump.into()),
        };
        self.set_dump_id(id);
        match compat_format {
            Some(format) => encode_compat_step(self, &format, cursor),
            None => encode_native_step(self, id, cursor, unapplied_event),
        }
    }

    /// Returns the id of the dumps in progress if they are in RedisBloom's format, whose cursors
    /// cannot encode it.
    pub fn compat_dump_id(&self) -> Option<DumpId> {
        self.dump_id().filter(|_| is_compat(&self.current))
    }
}

fn encode_native_step<F: TableCodec>(
    filter: &Engine<F>,
    id: DumpId,
    cursor: u64,
    unapplied_event: Option<LossEvent>,
) -> Result<(u64, Vec<u8>)> {
    let tag_seed = filter.current.seed ^ unapplied_event.map_or(0, LossEvent::to_bits);
    let tag = xxh3_64_with_seed(&id.nonce.get().to_le_bytes(), tag_seed);
    let base_cursor = header_cursor(tag);
    let stream_bytes = stream_len(filter);
    let mut chunk = Vec::new();
    if cursor == 0 {
        let (state, extent) = (
            HeaderState::from_filter(filter, unapplied_event),
            Extent::complete(stream_bytes),
        );
        encode_header_chunk(filter, state, tag, extent, &mut chunk);
        return Ok((base_cursor, chunk));
    }
    let offset = cursor.checked_sub(base_cursor).ok_or(Rule::StaleDump)?;
    Rule::StaleDump.check(offset <= stream_bytes && offset.is_multiple_of(F::CHUNK_ALIGNMENT))?;
    let end_offset = encode_data_chunk(filter, tag, offset..stream_bytes, &mut chunk);
    Ok((
        end_offset.map_or(0, |end_offset| base_cursor + end_offset),
        chunk,
    ))
}

fn encode_compat_step<F: TableCodec>(
    filter: &Engine<F>,
    format: &CompatDump<F>,
    cursor: u64,
) -> Result<(u64, Vec<u8>)> {
    let Some(offset) = cursor.checked_sub(COMPAT_HEADER_CURSOR) else {
        return Ok((COMPAT_HEADER_CURSOR, (format.write_header)(&filter.current)));
    };
    let Some(position) = locate(filter, offset) else {
        Rule::StaleDump.check(offset == stream_len(filter))?;
        return Ok((0, Vec::new()));
    };
    let body = (format.blocks)(&position.layer.table).read(
        position.table_offset,
        position.remaining_bytes.min(CHUNK_BYTES),
    );
    Ok((cursor + body.len() as u64, body.to_vec()))
}

/// Calls `emit` with the header chunk, and then with the data chunks that cover the stream
/// `ranges`.
pub(super) fn emit_chunks<F: TableCodec>(
    filter: &Engine<F>,
    state: HeaderState,
    tag: u64,
    extent: Extent,
    ranges: impl IntoIterator<Item = Range<u64>>,
    emit: Emit,
) {
    let mut chunk = Vec::with_capacity(INITIAL_BUFFER_BYTES);
    encode_header_chunk(filter, state, tag, extent, &mut chunk);
    emit(header_cursor(tag), &chunk);
    for mut range in ranges {
        while let Some(end_offset) = encode_data_chunk(filter, tag, range.clone(), &mut chunk) {
            emit(header_cursor(tag) + end_offset, &chunk);
            range.start = end_offset;
        }
    }
}

fn encode_header_chunk<F: TableCodec>(
    filter: &Engine<F>,
    state: HeaderState,
    tag: u64,
    extent: Extent,
    chunk: &mut Vec<u8>,
) {
    encode_frame(chunk, state.version, ChunkKind::Header, tag, |output| {
        header::encode_header(filter, state, extent, output)
    });
}

/// Encodes the first data chunk of the stream `range` into `chunk`, and returns its end offset.
/// Returns `None` if no bytes remain.
fn encode_data_chunk<F: TableCodec>(
    filter: &Engine<F>,
    tag: u64,
    range: Range<u64>,
    chunk: &mut Vec<u8>,
) -> Option<u64> {
    if range.is_empty() {
        return None;
    }
    let position = locate(filter, range.start)?;
    let max_bytes = ((range.end - range.start) as usize)
        .min(position.remaining_bytes)
        .min(CHUNK_BYTES);
    let covered_bytes = encode_frame(chunk, FormatVersion::V1, ChunkKind::Data, tag, |output| {
        output.reserve(max_bytes + MAX_OVERHEAD_BYTES);
        output.put_u64_le(range.start);
        output.put_u64_le(position.layer.item_count);
        position
            .layer
            .table
            .encode_body(position.table_offset, max_bytes, output)
    });
    Some(range.start + covered_bytes as u64)
}
