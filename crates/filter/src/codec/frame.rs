//! The frame around every chunk. All numbers in the format are little-endian.
//!
//! ```text
//! "BLMGAT" | u8 format version | u8 kind | u64 tag | body | u64 XXH3-64 of the preceding bytes
//! ```
//!
//! The tag associates data chunks and cursors with their header. It is 0 in a snapshot, so that
//! equal filters have equal bytes.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result, TRUNCATED, ensure_valid_data};

const MAGIC: &[u8] = b"BLMGAT";
/// The range of the offset that a tag adds to a dump's cursors. A stream is shorter than half of
/// this, so every cursor is below 2^53 and exact as an `f64`.
pub const CURSOR_SPAN: u64 = 1 << 52;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChunkKind {
    Header = 1,
    Data = 2,
}

/// The format version of a chunk. Data chunks are identical in all versions, and always declare
/// version 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FormatVersion {
    V1 = 1,
    V2 = 2,
    V3 = 3,
}

impl FormatVersion {
    pub fn decode(bytes: &mut &[u8]) -> Result<Self> {
        match bytes.try_get_u8()? {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            version => Err(Error::Version {
                format: "Bloomgate format",
                version: version.into(),
                advice: "upgrade Bloomgate",
            }),
        }
    }
}

/// A decoded frame whose checksum is valid.
pub struct Frame<'a> {
    pub version: FormatVersion,
    pub kind: ChunkKind,
    pub tag: u64,
    pub body: &'a [u8],
}

/// Replaces the contents of `output` with a frame around the bytes that `write_body` appends.
/// Returns the result of `write_body`.
pub fn encode_frame<T>(
    output: &mut Vec<u8>,
    version: FormatVersion,
    kind: ChunkKind,
    tag: u64,
    write_body: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    output.clear();
    output.put_slice(MAGIC);
    output.put_slice(&[version as u8, kind as u8]);
    output.put_u64_le(tag);
    let result = write_body(output);
    append_checksum(output);
    result
}

pub fn append_checksum(output: &mut Vec<u8>) {
    output.put_u64_le(xxh3_64(output));
}

/// Validates the checksum at the end of `bytes`, and returns the bytes before it.
pub fn strip_checksum(bytes: &[u8]) -> Result<&[u8]> {
    let (checksummed_bytes, checksum) = bytes.split_last_chunk().ok_or(TRUNCATED)?;
    let (stored_checksum, computed_checksum) =
        (u64::from_le_bytes(*checksum), xxh3_64(checksummed_bytes));
    ensure_valid_data!(
        stored_checksum == computed_checksum,
        "the checksum is {stored_checksum:#018x}, expected {computed_checksum:#018x}; \
         pass chunks as bytes, not text",
    )?;
    Ok(checksummed_bytes)
}

/// Returns the checksum bytes of the encoded frame `chunk`.
pub fn get_checksum(chunk: &[u8]) -> &[u8] {
    &chunk[chunk.len() - size_of::<u64>()..]
}

/// Returns the kind that `bytes` declare, without validating them, or `None` if they do not start
/// with [`MAGIC`].
pub fn peek_kind(bytes: &[u8]) -> Option<ChunkKind> {
    match bytes.strip_prefix(MAGIC)? {
        [_version, kind, ..] if *kind == ChunkKind::Header as u8 => Some(ChunkKind::Header),
        _ => Some(ChunkKind::Data),
    }
}

/// Validates the magic bytes, checksum, version and kind of the frame in `bytes`.
pub fn decode_frame(bytes: &[u8]) -> Result<Frame<'_>> {
    let kind = peek_kind(bytes).ok_or(Error::Corrupt(
        "the data is not a Bloomgate chunk; expected the prefix BLMGAT".into(),
    ))?;
    let mut body = strip_checksum(bytes)?.get(MAGIC.len()..).ok_or(TRUNCATED)?;
    let version = FormatVersion::decode(&mut body)?;
    let kind_byte = body.try_get_u8()?;
    ensure_valid_data!(
        kind_byte == kind as u8,
        "chunk kind {kind_byte} is unknown; expected 1 (header) or 2 (data)",
    )?;
    let tag = body.try_get_u64_le()?;
    Ok(Frame {
        version,
        kind,
        tag,
        body,
    })
}

/// Returns the cursor of the header chunk. A data chunk's cursor is this value plus its end offset.
/// It is never 0, which ends a dump, or 1, which marks a compat header.
pub fn header_cursor(tag: u64) -> u64 {
    2 + tag % CURSOR_SPAN
}
