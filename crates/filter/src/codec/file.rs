//! Serializing a whole filter to a byte stream: its chunks in order, each preceded by its length as
//! a little-endian `u32`.

use std::io::{self, Read, Write};
use std::num::NonZeroU16;

use super::decoder::{ChunkDecoder, ExpectedOffset};
use super::export::{self, FileHeader};
use super::table_codec::TableCodec;
use crate::engine::filter::Engine;
use crate::error::{Error, Result, Rule, TRUNCATED, ensure_valid_argument, ensure_valid_data};
use crate::storage::budget::unlimited;

/// Every valid chunk is shorter than this, so a corrupt length is rejected before it causes an
/// allocation.
const CHUNK_LIMIT_BYTES: u32 = 1 << 20;

impl<F: TableCodec> Engine<F> {
    /// Writes the filter to `output`, one chunk at a time.
    pub fn write_to(&self, mut output: impl Write) -> io::Result<()> {
        self.try_save(|_, chunk| {
            output.write_all(&(chunk.len() as u32).to_le_bytes())?;
            output.write_all(chunk)
        })
    }

    /// Writes an unsharded [export file](crate::embed::export) to `output`.
    pub fn export_to(&self, output: impl Write) -> io::Result<()> {
        let mut writer = export::Writer::new(
            output,
            FileHeader {
                type_id: F::TYPE_ID,
                shard_count: None,
            },
        )?;
        writer.write_filter(self)?;
        writer.finish()
    }

    /// Reads the output of [`write_to`](Self::write_to) or [`export_to`](Self::export_to), and
    /// consumes no bytes after it. Memory is allocated as the data arrives, regardless of the sizes
    /// in the header.
    pub fn read_from(mut input: impl Read) -> io::Result<Self> {
        let mut prefix = [0; size_of::<u32>()];
        input.read_exact(&mut prefix)?;
        // Read as a length, the first four bytes of `MAGIC` exceed `CHUNK_LIMIT_BYTES`.
        if export::MAGIC.starts_with(&prefix) {
            Self::read_export(prefix.chain(input))
        } else {
            Self::read_chunks(prefix.chain(input))
        }
    }

    fn read_export(input: impl Read) -> io::Result<Self> {
        let (mut reader, header) = export::Reader::new(input)?;
        Rule::OtherKind.check(header.type_id == F::TYPE_ID)?;
        ensure_valid_argument!(
            header.shard_count.is_none(),
            "the file has a filter in {} shards; only the CLI reads sharded files",
            header.shard_count.map_or(0, NonZeroU16::get),
        )?;
        let filter = reader.read_filter(&unlimited)?;
        reader.finish()?;
        Ok(filter)
    }

    fn read_chunks(mut input: impl Read) -> io::Result<Self> {
        let mut chunk = Vec::new();
        read_chunk(&mut input, &mut chunk)?;
        let (mut decoder, _) = ChunkDecoder::from_header(&chunk, &unlimited)?;
        loop {
            read_chunk(&mut input, &mut chunk)?;
            decoder.accept_frame(ExpectedOffset::Sequential, &chunk)?;
            if let Some(filter) = decoder.take_complete() {
                return Ok(filter);
            }
        }
    }

    /// Returns the output of [`write_to`](Self::write_to) as a vector.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.memory_bytes() as usize);
        self.write_to(&mut bytes)
            .expect("writing to a Vec cannot fail");
        bytes
    }

    /// Like [`read_from`](Self::read_from), but fails if `bytes` has trailing data.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let into_filter_error = |error: io::Error| error.downcast::<Error>().unwrap_or(TRUNCATED);
        let filter = Self::read_from(&mut bytes).map_err(into_filter_error)?;
        ensure_valid_data!(
            bytes.is_empty(),
            "{} trailing bytes follow the filter; expected none",
            bytes.len()
        )?;
        Ok(filter)
    }
}

fn read_chunk(input: &mut impl Read, chunk: &mut Vec<u8>) -> io::Result<()> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    ensure_valid_data!(
        length < CHUNK_LIMIT_BYTES,
        "chunk length {length} is out of range; expected less than {CHUNK_LIMIT_BYTES}"
    )?;
    chunk.resize(length as usize, 0);
    input.read_exact(chunk)
}
