//! Reads all chunks of one key, and verifies that they are consistent.
//!
//! Bloomgate fails a dump that a write has invalidated. RedisBloom continues such a dump, so the
//! consistency of its filters is checked here. A filter of valkey-bloom is read in one step, and
//! dumped locally in the native format.

use anyhow::{Result, ensure};
use bloomgate_filter::embed::COMPAT_HEADER_CURSOR;
use bloomgate_protocol::errors::ErrorKind;
use bloomgate_protocol::family::Family;

use crate::connection::{Client, RetryPolicy};
use crate::error::{ClientError, RejectionReason};
use crate::external::redisbloom::dump_empty_cuckoo;
use crate::external::valkey_bloom;
use crate::family::{KeyType, Module};

/// The first reply of a dump, or valkey-bloom's counts. It changes with every write that changes a lookup's result.
#[derive(PartialEq)]
pub struct DumpHeader {
    pub cursor: u64,
    bytes: Vec<u8>,
}

/// A key to dump.
pub struct DumpSource<'a> {
    pub client: &'a mut Client,
    pub key: &'a [u8],
    pub key_type: KeyType,
}

/// Returns true if a dump whose header has `header_cursor` is in RedisBloom's format.
pub fn is_redisbloom_layout(family: Family, header_cursor: u64) -> bool {
    family != Family::Counting && header_cursor <= COMPAT_HEADER_CURSOR
}

impl DumpSource<'_> {
    pub fn read_header(&mut self) -> Result<DumpHeader> {
        if self.key_type.module == Module::ValkeyBloom {
            let stats = valkey_bloom::read_stats(self.client, self.key)?;
            return Ok(DumpHeader {
                cursor: COMPAT_HEADER_CURSOR + 1,
                bytes: [stats.item_count, stats.capacity]
                    .map(u64::to_le_bytes)
                    .concat(),
            });
        }
        let (cursor, bytes) = self.read_chunk(0)?;
        Ok(DumpHeader { cursor, bytes })
    }

    /// Calls `on_chunk` with each cursor and chunk, starting with the header, which is also
    /// returned. The chunks contain at least the items that were present when the header was read.
    /// Fails with [`ErrorKind::DumpInvalidated`] if a concurrent write made them inconsistent.
    pub fn read_all_chunks(
        &mut self,
        mut on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<DumpHeader> {
        let header = self.read_header()?;
        if self.key_type.module == Module::ValkeyBloom {
            valkey_bloom::read_filter(self.client, self.key)?.try_save(on_chunk)?;
            return Ok(header);
        }
        if header.cursor == 0 {
            dump_empty_cuckoo(self.client, self.key, on_chunk)?;
            return Ok(header);
        }
        on_chunk(header.cursor, &header.bytes)?;
        if !self.key_type.is_external() {
            self.read_data_chunks(&header, on_chunk)?;
            return Ok(header);
        }
        let checksum_result = self.checksum_data_chunks(&header, on_chunk);
        // A concurrent write can make a chunk fail, so it is reported in preference to that error.
        ensure!(
            self.is_consistent(&header, checksum_result.as_ref().ok().copied())?,
            ClientError::Rejected {
                reason: RejectionReason::Module(ErrorKind::DumpInvalidated),
                message: ErrorKind::DumpInvalidated.fragment().to_owned(),
            }
        );
        checksum_result.map(|_| header)
    }

    /// Calls `on_chunk` with each chunk after `header`.
    fn read_data_chunks(
        &mut self,
        header: &DumpHeader,
        mut on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut cursor, mut chunk) = self.read_chunk(header.cursor)?;
        while cursor != 0 {
            on_chunk(cursor, &chunk)?;
            (cursor, chunk) = self.read_chunk(cursor)?;
        }
        Ok(())
    }

    /// Like [`read_data_chunks`](Self::read_data_chunks), but returns the CRC-32 of the chunks.
    fn checksum_data_chunks(
        &mut self,
        header: &DumpHeader,
        mut on_chunk: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<u32> {
        let mut hasher = crc32fast::Hasher::new();
        self.read_data_chunks(header, |cursor, chunk| {
            hasher.update(chunk);
            on_chunk(cursor, chunk)
        })?;
        Ok(hasher.finalize())
    }

    /// Returns true if the RedisBloom dump that started with `header` lacks no item. `checksum` is
    /// `None` if that dump failed.
    ///
    /// Inserts into a Bloom filter only set bits, until a new layer lengthens the header. A cuckoo
    /// filter's fingerprints move between chunks, and its counts can return to earlier values, so
    /// its chunks are read a second time and compared.
    fn is_consistent(&mut self, header: &DumpHeader, checksum: Option<u32>) -> Result<bool> {
        let current_header = self.read_header()?;
        if !self.key_type.family.is_multiset() {
            return Ok(current_header.bytes.len() == header.bytes.len());
        }
        match checksum {
            Some(checksum) if current_header == *header => {
                Ok(self.checksum_data_chunks(header, |_, _| Ok(()))? == checksum)
            }
            _ => Ok(current_header == *header),
        }
    }

    /// Executes `SCANDUMP`, and returns the next cursor and the chunk.
    fn read_chunk(&mut self, cursor: u64) -> Result<(u64, Vec<u8>)> {
        let command = self.key_type.build_command("SCANDUMP");
        let (next_cursor, chunk): (u64, Option<Vec<u8>>) =
            self.client
                .execute_on_key(command, self.key, cursor, RetryPolicy::Idempotent)?;
        Ok((next_cursor, chunk.unwrap_or_default()))
    }
}
