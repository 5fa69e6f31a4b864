//! The export file, which the CLI writes: one dump for each key of a possibly sharded filter.
//!
//! ```text
//! "bloomgate dump 1\n" | u8 family: 0 plain, 1 counting, 2 cuckoo | u16 shards, 0 if not sharded
//! for each key, each step of its dump:   u64 cursor | u32 length | chunk
//!               and then the terminator:  u64 0 | u32 0
//! u32 CRC-32 of the preceding bytes
//! ```
//!
//! The checksum protects filters in RedisBloom's layout, whose chunks have none.

use std::io::{self, ErrorKind, Read, Write};
use std::num::NonZeroU16;

use crc32fast::Hasher;

use super::decoder::ChunkDecoder;
use super::table_codec::TableCodec;
use super::value::Value;
use crate::engine::filter::Engine;
use crate::error::{Error, Rule, ensure_valid_argument};
use crate::storage::budget::Budget;

pub(super) const MAGIC: &[u8; 17] = b"bloomgate dump 1\n";
/// Far above the length of any valid chunk. It bounds the allocation that a corrupt length can
/// cause.
const MAX_CHUNK_BYTES: usize = 32 << 20;

/// The header of an export file.
#[derive(Clone, Copy)]
pub struct FileHeader {
    /// The filter's [`TableCodec::TYPE_ID`].
    pub type_id: u8,
    /// The number of shards, or `None` if the filter is not sharded.
    pub shard_count: Option<NonZeroU16>,
}

/// Writes an export file, one key at a time.
pub struct Writer<W> {
    output: W,
    checksum: Hasher,
}

impl<W: Write> Writer<W> {
    /// Writes `header` to `output`, and returns the writer.
    pub fn new(output: W, header: FileHeader) -> io::Result<Self> {
        let mut writer = Self {
            output,
            checksum: Hasher::new(),
        };
        let shard_count = header.shard_count.map_or(0, NonZeroU16::get);
        writer
            .write_bytes(&[&MAGIC[..], &[header.type_id], &shard_count.to_le_bytes()].concat())?;
        Ok(writer)
    }

    /// Writes one step of a dump. Cursor 0 with an empty `chunk` ends the current key.
    pub fn write_chunk(&mut self, cursor: u64, chunk: &[u8]) -> io::Result<()> {
        self.write_bytes(
            &[
                &cursor.to_le_bytes()[..],
                &(chunk.len() as u32).to_le_bytes(),
            ]
            .concat(),
        )?;
        self.write_bytes(chunk)
    }

    /// Writes the complete dump of `filter` as one key.
    pub fn write_filter<F: TableCodec>(&mut self, filter: &Engine<F>) -> io::Result<()> {
        filter.try_save(|cursor, chunk| self.write_chunk(cursor, chunk))?;
        self.write_chunk(0, &[])
    }

    /// Writes the checksum, which ends the file.
    pub fn finish(mut self) -> io::Result<()> {
        self.output
            .write_all(&self.checksum.finalize().to_le_bytes())
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes)
    }
}

/// Reads an export file, one key at a time. The data is unverified until [`finish`](Self::finish)
/// succeeds.
pub struct Reader<R> {
    input: R,
    checksum: Hasher,
}

impl<R: Read> Reader<R> {
    /// Reads the file header from `input`, and returns it with the reader.
    pub fn new(input: R) -> io::Result<(Self, FileHeader)> {
        let mut reader = Self {
            input,
            checksum: Hasher::new(),
        };
        match reader.read_array() {
            Ok(magic) if magic == *MAGIC => {}
            Err(error) if error.kind() != ErrorKind::InvalidData => return Err(error),
            _ => {
                return Err(Error::Invalid(
                    "the input is not a file that `bloomgate export` wrote".into(),
                )
                .into());
            }
        }
        let [type_id] = reader.read_array()?;
        let shard_count = NonZeroU16::new(u16::from_le_bytes(reader.read_array()?));
        Ok((
            reader,
            FileHeader {
                type_id,
                shard_count,
            },
        ))
    }

    /// Reads the next cursor and chunk of the current key. Returns `None` at the end of the key.
    pub fn read_chunk(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        let cursor = u64::from_le_bytes(self.read_array()?);
        let length = u32::from_le_bytes(self.read_array()?) as usize;
        ensure_valid_argument!(
            length <= MAX_CHUNK_BYTES,
            "the file is corrupt: chunk length {length} exceeds the limit of {MAX_CHUNK_BYTES}",
        )?;
        let mut chunk = vec![0; length];
        self.read_bytes(&mut chunk)?;
        Ok((cursor != 0).then_some((cursor, chunk)))
    }

    /// Reads and decodes all chunks of the next key.
    pub fn read_filter<F: TableCodec>(&mut self, budget: Budget) -> io::Result<Engine<F>> {
        let (cursor, header) = self.read_chunk()?.ok_or(Error::Invalid(
            "the file is corrupt: a key has no header chunk".into(),
        ))?;
        let mut value = Value::Loading(Box::new(ChunkDecoder::new(cursor, &header, budget)?));
        while let Some((cursor, chunk)) = self.read_chunk()? {
            value.load_chunk(cursor, &chunk)?;
        }
        match value {
            Value::Ready(filter) => Ok(filter),
            Value::Loading(_) => Err(Error::from(Rule::Loading).into()),
        }
    }

    /// Verifies the checksum, and returns the remaining input.
    pub fn finish(mut self) -> io::Result<R> {
        let computed_checksum = self.checksum.clone().finalize();
        let stored_checksum = u32::from_le_bytes(self.read_array()?);
        ensure_valid_argument!(
            stored_checksum == computed_checksum,
            "the file is corrupt: its checksum is {stored_checksum:#010x}, expected {computed_checksum:#010x}",
        )?;
        Ok(self.input)
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_bytes(&mut bytes).map(|()| bytes)
    }

    fn read_bytes(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.input
            .read_exact(bytes)
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => Error::Invalid("the file is truncated".into()).into(),
                _ => error,
            })?;
        self.checksum.update(bytes);
        Ok(())
    }
}
