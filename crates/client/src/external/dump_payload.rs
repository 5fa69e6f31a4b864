//! The payload of `DUMP` and `RESTORE` for a module's value.
//!
//! ```text
//! u8 7 | type id | for each field: opcode, value | opcode 0 | u16 RDB version | u64 CRC-64
//! ```
//!
//! The type id, the opcodes and the integers are in RDB's length encoding. The low 10 bits of the
//! type id are the encoding version.

use std::borrow::Cow;

use bloomgate_filter::embed::RdbReader;
use bloomgate_filter::embed::valkey_bloom::RdbField;
use crc::{CRC_64_REDIS, Crc, Table};

const MODULE_VALUE_TYPE: u8 = 7;
const VERSION_MASK: u64 = (1 << 10) - 1;
/// Every server with modules accepts this version.
const RDB_VERSION: u16 = 9;

const END_OPCODE: u8 = 0;
const UNSIGNED_OPCODE: u8 = 2;
const DOUBLE_OPCODE: u8 = 4;
const STRING_OPCODE: u8 = 5;

const LENGTH_32_MARKER: u8 = 0x80;
const LENGTH_64_MARKER: u8 = 0x81;
const LZF_STRING_MARKER: u8 = 0xc3;
/// An upper bound on LZF's compression ratio, which bounds the allocation for a string.
const MAX_LZF_RATIO: usize = 128;

/// Reads the fields of a payload.
pub struct PayloadReader<'a>(&'a [u8]);

impl<'a> PayloadReader<'a> {
    /// Returns the reader and the encoding version, or `None` unless `payload` has a module's value.
    pub fn new(payload: &'a [u8]) -> Option<(Self, u64)> {
        let mut reader = Self(payload);
        reader.expect_byte(MODULE_VALUE_TYPE)?;
        let type_id = reader.read_length()?;
        Some((reader, type_id & VERSION_MASK))
    }

    /// Consumes the next byte if it is `expected`.
    fn expect_byte(&mut self, expected: u8) -> Option<()> {
        self.0 = self.0.strip_prefix(&[expected])?;
        Some(())
    }

    fn read_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn read_length(&mut self) -> Option<u64> {
        match self.read_array()? {
            [length @ 0..0x40] => Some(length.into()),
            [high @ 0x40..0x80] => {
                let [low] = self.read_array()?;
                Some(u16::from_be_bytes([high & 0x3f, low]).into())
            }
            [LENGTH_32_MARKER] => Some(u32::from_be_bytes(self.read_array()?).into()),
            [LENGTH_64_MARKER] => Some(u64::from_be_bytes(self.read_array()?)),
            _ => None,
        }
    }
}

impl<'a> RdbReader for PayloadReader<'a> {
    type Bytes = Cow<'a, [u8]>;

    fn read_unsigned(&mut self) -> Option<u64> {
        self.expect_byte(UNSIGNED_OPCODE)?;
        self.read_length()
    }

    fn read_double(&mut self) -> Option<f64> {
        self.expect_byte(DOUBLE_OPCODE)?;
        self.read_array().map(f64::from_le_bytes)
    }

    fn read_string(&mut self) -> Option<Self::Bytes> {
        self.expect_byte(STRING_OPCODE)?;
        let is_compressed = self.expect_byte(LZF_STRING_MARKER).is_some();
        let stored_bytes = self.read_length()? as usize;
        if !is_compressed {
            return self.0.split_off(..stored_bytes).map(Cow::Borrowed);
        }
        let string_bytes = self.read_length()? as usize;
        let compressed = self.0.split_off(..stored_bytes)?;
        let max_bytes = string_bytes.min(MAX_LZF_RATIO * stored_bytes);
        lzf::decompress(compressed, max_bytes).ok().map(Cow::Owned)
    }
}

/// Returns the payload of a value of the type `type_id`.
pub fn encode_payload(type_id: u64, fields: Vec<RdbField>) -> Vec<u8> {
    static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);
    let encode_length = |length: u64| [LENGTH_64_MARKER].into_iter().chain(length.to_be_bytes());
    let mut payload = vec![MODULE_VALUE_TYPE];
    payload.extend(encode_length(type_id));
    for field in fields {
        match field {
            RdbField::Unsigned(number) => {
                payload.push(UNSIGNED_OPCODE);
                payload.extend(encode_length(number));
            }
            RdbField::Double(number) => {
                payload.push(DOUBLE_OPCODE);
                payload.extend(number.to_le_bytes());
            }
            RdbField::String(bytes) => {
                payload.push(STRING_OPCODE);
                payload.extend(encode_length(bytes.len() as u64));
                payload.extend(bytes);
            }
        }
    }
    payload.push(END_OPCODE);
    payload.extend(RDB_VERSION.to_le_bytes());
    payload.extend(CHECKSUM.checksum(&payload).to_le_bytes());
    payload
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_round_trip() {
        let fields = vec![
            RdbField::Unsigned(u64::MAX),
            RdbField::Double(0.25),
            RdbField::String(b"bits".to_vec()),
        ];
        let payload = encode_payload(5 << 10 | 3, fields);
        let (mut reader, version) = PayloadReader::new(&payload).unwrap();
        assert_eq!(version, 3);
        assert_eq!(reader.read_double(), None);
        assert_eq!(reader.read_unsigned(), Some(u64::MAX));
        assert_eq!(reader.read_double(), Some(0.25));
        assert_eq!(reader.read_string().as_deref(), Some(&b"bits"[..]));
    }

    #[test]
    fn short_lengths_and_compressed_strings_are_decoded() {
        let compressed = lzf::compress(&[0; 300]).unwrap();
        let header = [
            STRING_OPCODE,
            LZF_STRING_MARKER,
            compressed.len() as u8,
            0x41,
            0x2c,
        ];
        let bytes = [&header[..], &compressed].concat();
        assert_eq!(
            PayloadReader(&bytes).read_string().as_deref(),
            Some(&[0; 300][..])
        );
        assert_eq!(PayloadReader(&bytes[..bytes.len() - 1]).read_string(), None);
    }
}
