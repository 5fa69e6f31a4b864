//! The [`TableCodec`] implementations of the two Bloom families, which convert tables to and from
//! data chunks.

use bytes::{Buf, BufMut};

use super::compat::redisbloom;
use super::counting::chunk::{self, ChunkBody};
use super::counting::table::CountingTable;
use super::layouts::redisbloom::REDISBLOOM;
use super::table::{BloomTable, Shape};
use crate::codec::table_codec::{CHUNK_BYTES, CompatDump, RdbReader, TableCodec};
use crate::engine::generation::Generation;
use crate::error::{Error, Result, Rule, TRUNCATED};
use crate::storage::blocks::BLOCK_BYTES;
use crate::storage::budget::Budget;

/// The first byte of a table's short form.
const DENSE_FORM: u8 = 0;
const SPARSE_FORM: u8 = 1;

impl TableCodec for BloomTable {
    type ChunkBody<'a> = &'a [u8];

    const TYPE_ID: u8 = 0;
    const CHUNK_ALIGNMENT: u64 = 1;
    const CHUNKS_MAY_OVERLAP: bool = true;
    const COMPAT_DUMP: Option<CompatDump<Self>> = Some(CompatDump {
        layout: REDISBLOOM,
        write_header: redisbloom::write_header,
        blocks: BloomTable::blocks,
        wrap_body: |bits| bits,
    });

    /// A standard Bloom filter imported from RedisBloom or Guava can be over capacity.
    fn may_exceed_capacity(&self) -> bool {
        match self.shape() {
            Shape::Blocked(_) | Shape::Sparse(_) | Shape::Valkey(_) | Shape::Ribbon(_) => false,
            Shape::Standard(_) => true,
        }
    }

    fn encode_body(&self, offset: usize, max_bytes: usize, out: &mut Vec<u8>) -> usize {
        let expanded_blocks;
        let bits = if let Shape::Sparse(_) = self.shape() {
            expanded_blocks = self.read_blocks(0..self.block_count());
            &bytemuck::cast_slice(&expanded_blocks)[offset..][..max_bytes]
        } else {
            self.blocks().read(offset, max_bytes)
        };
        out.put_slice(bits);
        bits.len()
    }

    fn has_short_form(&self) -> bool {
        matches!(self.shape(), Shape::Blocked(_) | Shape::Sparse(_))
    }

    fn has_shape_of(&self, other: &Self) -> bool {
        self.shape().to_dense() == other.shape()
    }

    fn encode_short_form(&self, out: &mut Vec<u8>) {
        if let Shape::Sparse(sparse) = self.shape() {
            out.put_u8(SPARSE_FORM);
            self.encode_entries(sparse, out);
        } else {
            out.put_u8(DENSE_FORM);
            out.put_slice(self.blocks().read(0, usize::MAX));
        }
    }

    fn decode_short_form(&mut self, bytes: &mut &[u8]) -> Result<()> {
        match (self.shape(), bytes.try_get_u8()?) {
            (Shape::Blocked(blocked), SPARSE_FORM) => *self = Self::decode_entries(blocked, bytes)?,
            (Shape::Blocked(blocked), DENSE_FORM) => {
                let byte_count = blocked.block_count() * BLOCK_BYTES;
                self.store_body(0, bytes.split_off(..byte_count as usize).ok_or(TRUNCATED)?)?;
            }
            (_, form) => {
                let message = format!(
                    "a layer has the short form {form}; expected 0 (dense) or 1 (sparse), in layout BLOCKED"
                );
                return Err(Error::Corrupt(message.into()));
            }
        }
        Ok(())
    }

    fn decode_body(bytes: &[u8]) -> Result<(&[u8], usize)> {
        Ok((bytes, bytes.len()))
    }

    fn store_body(&mut self, offset: usize, bits: &[u8]) -> Result<()> {
        let block_count = self.block_count();
        self.blocks_mut().write(block_count, offset, bits)
    }

    fn read_compat_header(header: &[u8]) -> Result<Generation<Self>> {
        redisbloom::read_header(header)
    }

    fn read_compat_value(
        reader: &mut impl RdbReader,
        version: u64,
        budget: Budget,
    ) -> Result<Generation<Self>> {
        redisbloom::read_value(reader, version, budget)
    }
}

impl TableCodec for CountingTable {
    type ChunkBody<'a> = ChunkBody<'a>;

    const TYPE_ID: u8 = 1;
    const CHUNK_ALIGNMENT: u64 = BLOCK_BYTES;
    const CHUNKS_MAY_OVERLAP: bool = false;
    const COMPAT_DUMP: Option<CompatDump<Self>> = None;

    /// Duplicates are included in the item count, so it can exceed the capacity.
    fn may_exceed_capacity(&self) -> bool {
        true
    }

    fn encode_body(&self, offset: usize, max_bytes: usize, out: &mut Vec<u8>) -> usize {
        chunk::write_body(self, offset, max_bytes, CHUNK_BYTES, out)
    }

    fn decode_body(bytes: &[u8]) -> Result<(ChunkBody<'_>, usize)> {
        let body = ChunkBody::read(bytes)?;
        let byte_count = body.bits.len();
        Ok((body, byte_count))
    }

    fn store_body(&mut self, offset: usize, body: ChunkBody) -> Result<()> {
        body.store(self, offset)
    }

    /// Always fails, because no compatible format has counting filters. A valid RedisBloom header
    /// is reported as a type mismatch, not as corruption.
    fn read_compat_header(header: &[u8]) -> Result<Generation<Self>> {
        redisbloom::read_header(header)?;
        Err(Rule::OtherKind.into())
    }

    fn read_compat_value(_: &mut impl RdbReader, _: u64, _: Budget) -> Result<Generation<Self>> {
        Err(Rule::OtherKind.into())
    }
}
