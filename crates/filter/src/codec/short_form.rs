//! The short form of a small filter in an RDB file: one string, in which a sparse table keeps its
//! form. The time of a save is mostly the server's compression, which is proportional to the length.
//!
//! ```text
//! u8 0 | header | each table's contents, oldest first | u64 XXH3-64 of the preceding bytes
//! header: u8 0 | a single-layer header
//!     or: u8 format version | u16 header length | packed header body
//! ```
//!
//! Packing replaces each 8 bytes with a bitmask of the nonzero ones, followed by those.

use bytes::{Buf, BufMut};

use super::frame::{FormatVersion, append_checksum, strip_checksum};
use super::header::{Extent, decode_header, encode_header};
use super::header_state::HeaderState;
use super::single_layer::SingleLayerHeader;
use super::table_codec::{TableCodec, stream_len};
use crate::engine::filter::Engine;
use crate::engine::loss_event::LossEvent;
use crate::error::{Result, TRUNCATED, ensure_valid_data};
use crate::storage::budget::{Budget, try_reserve};

/// The first byte, by which the short form differs from a frame.
const MARKER: u8 = 0;
/// The first byte of a single-layer header, which is not a format version.
const SINGLE_LAYER_TAG: u8 = 0;
/// The maximum memory of a filter that is saved in the short form. Above it, frames cost little.
const MAX_MEMORY_BYTES: u64 = 32 << 10;
/// The initial buffer size, which fits the header of a filter with one layer.
const INITIAL_HEADER_BYTES: usize = 128;
const GROUP_BYTES: usize = u8::BITS as usize;

/// Returns the short form of `filter` as if it were marked stale with `unapplied_event`, or `None` if
/// it has none.
pub fn encode<F: TableCodec>(
    filter: &Engine<F>,
    unapplied_event: Option<LossEvent>,
) -> Option<Vec<u8>> {
    let memory_bytes = filter.memory_bytes();
    if memory_bytes > MAX_MEMORY_BYTES || !filter.layers().all(|layer| layer.table.has_short_form())
    {
        return None;
    }
    let mut output = Vec::with_capacity(memory_bytes as usize);
    output.put_u8(MARKER);
    match SingleLayerHeader::from_filter(filter) {
        Some(header) if unapplied_event.is_none() => {
            output.put_u8(SINGLE_LAYER_TAG);
            header.encode(&mut output);
        }
        _ => encode_packed_header(filter, unapplied_event, &mut output),
    }
    for layer in filter.layers() {
        layer.table.encode_short_form(&mut output);
    }
    append_checksum(&mut output);
    Some(output)
}

/// Decodes and validates `bytes`. Returns `None` if they are not in the short form.
pub fn decode<F: TableCodec>(bytes: &[u8], budget: Budget) -> Result<Option<Engine<F>>> {
    if bytes.first() != Some(&MARKER) {
        return Ok(None);
    }
    let mut body = strip_checksum(bytes)?.get(1..).ok_or(TRUNCATED)?;
    let mut filter = match body.strip_prefix(&[SINGLE_LAYER_TAG]) {
        Some(rest) => {
            body = rest;
            SingleLayerHeader::decode_filter::<F>(&mut body)?
        }
        None => decode_packed_header(&mut body)?,
    };
    for layer in filter.layers_mut() {
        layer.table.decode_short_form(&mut body)?;
    }
    ensure_valid_data!(
        body.is_empty(),
        "a short form has {} trailing bytes; expected none",
        body.len()
    )?;
    // The tables' size is bounded by the input, but a window also reserves its later generations.
    try_reserve(budget, 0, filter.steady_state_bytes())?;
    Ok(Some(filter))
}

fn encode_packed_header<F: TableCodec>(
    filter: &Engine<F>,
    unapplied_event: Option<LossEvent>,
    output: &mut Vec<u8>,
) {
    let state = HeaderState::from_filter(filter, unapplied_event);
    let mut header = Vec::with_capacity(INITIAL_HEADER_BYTES);
    encode_header(
        filter,
        state,
        Extent::complete(stream_len(filter)),
        &mut header,
    );
    output.put_u8(state.version as u8);
    output.put_u16_le(header.len() as u16);
    pack_bytes(&header, output);
}

/// Decodes and validates a packed header into an unallocated filter.
fn decode_packed_header<F: TableCodec>(body: &mut &[u8]) -> Result<Engine<F>> {
    let version = FormatVersion::decode(body)?;
    let header_len = body.try_get_u16_le()?.into();
    let (filter, extent) = decode_header::<F>(version, &unpack_bytes(body, header_len)?)?;
    let (saved_bytes, stream_bytes) = (extent.saved_bytes, stream_len(&filter));
    ensure_valid_data!(
        saved_bytes == stream_bytes,
        "a short form has saved_bytes={saved_bytes}; expected {stream_bytes}"
    )?;
    Ok(filter)
}

fn pack_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    for group in bytes.chunks(GROUP_BYTES) {
        let (mut packed, mut packed_len) = ([0; 1 + GROUP_BYTES], 1);
        for (index, byte) in group.iter().enumerate() {
            packed[0] |= u8::from(*byte != 0) << index;
            packed[packed_len] = *byte;
            packed_len += usize::from(*byte != 0);
        }
        output.put_slice(&packed[..packed_len]);
    }
}

/// Reads the packed form of `byte_count` bytes.
fn unpack_bytes(packed: &mut &[u8], byte_count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; byte_count.next_multiple_of(GROUP_BYTES)];
    for group in bytes.as_chunks_mut::<GROUP_BYTES>().0 {
        let mut mask = packed.try_get_u8()?;
        while let Some(index) = mask.lowest_one() {
            group[index as usize] = packed.try_get_u8()?;
            mask &= mask - 1;
        }
    }
    bytes.truncate(byte_count);
    Ok(bytes)
}
