//! The format of Guava's `BloomFilter.writeTo` and `readFrom`. All integers are big-endian.
//!
//! ```text
//! u8 strategy | u8 hash count | i32 word count | the 64-bit words
//! ```

use bytes::{Buf, BufMut};

use crate::bloom::layouts::guava::{GUAVA, new_imported_layer};
use crate::bloom::table::BloomTable;
use crate::engine::config::{FilterConfig, Growth};
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::layer::Table;
use crate::error::{Error, Result, Rule, ensure_valid_data};
use crate::storage::blocks::popcount;
use crate::storage::budget::{Budget, try_reserve};

/// The ordinal of `MURMUR128_MITZ_64`, Guava's default strategy.
const STRATEGY: u8 = 1;
const HEADER_BYTES: usize = 6;

/// Decodes the output of `BloomFilter.writeTo`. The format has no item count, so the count is
/// estimated from the set bits.
pub fn import(mut bytes: &[u8], budget: Budget) -> Result<Engine<BloomTable>> {
    reject_other_java_formats(bytes)?;
    let strategy = bytes.try_get_u8()?;
    let hash_count = bytes.try_get_u8()?;
    let word_count = bytes.try_get_i32()?;
    if strategy != STRATEGY {
        return Err(Error::Version {
            format: "Guava strategy",
            version: strategy.into(),
            advice: "expected 1 (MURMUR128_MITZ_64); build the filter with Guava 17 or later",
        });
    }
    ensure_valid_data!(
        hash_count > 0 && word_count > 0,
        "a Guava filter needs hashes and words, but the header has hash_count={hash_count} and \
         word_count={word_count}; both must be at least 1",
    )?;
    ensure_valid_data!(
        bytes.len() == word_count as usize * 8,
        "the length of Guava's bit array is {} bytes; expected {} for word_count={word_count}",
        bytes.len(),
        word_count as usize * 8,
    )?;

    let mut layer = new_imported_layer(bytes.len() as u64 * 8, hash_count.into());
    try_reserve(budget, 0, layer.memory_bytes())?;
    layer.table.allocate()?;
    let segments = layer.table.segments_mut().iter_mut();
    let table_words = segments.flat_map(|segment| segment.as_flattened_mut());
    for (word, word_bytes) in table_words.zip(bytes.as_chunks().0) {
        *word = u64::from_be_bytes(*word_bytes);
    }
    let set_bit_count = layer.table.blocks().iter_from(0).map(popcount).sum();
    layer.item_count = layer
        .table
        .fill_model()
        .map_or(0, |model| model.estimate_item_count(set_bit_count));
    let config = FilterConfig::new(GUAVA, layer.capacity, layer.fp_rate).growth(Growth::Fixed);
    Ok(Engine::from_parts(
        Generation::from_layers(&config, [layer]),
        None,
    ))
}

/// Recognizes other Bloom filter formats that Java programs write, and returns a specific error for
/// each.
fn reject_other_java_formats(bytes: &[u8]) -> Result<()> {
    let message = match bytes {
        [0xac, 0xed, ..] => {
            "the data is in Java's object serialisation format; \
             save the filter with BloomFilter.writeTo instead"
        }
        // Spark's format starts with a 4-byte version. In Guava's header, these bytes would mean a
        // hash count of 0.
        [0, 0, 0, 1 | 2, ..] => {
            "the data is in Spark's Bloom filter format, whose hash differs from Guava's; \
             load its items instead"
        }
        _ => return Ok(()),
    };
    Err(Error::Invalid(message.into()))
}

/// Encodes `filter` for `BloomFilter.readFrom`. Fails if `budget` rejects the output buffer.
pub fn export(filter: &Engine<BloomTable>, budget: Budget) -> Result<Vec<u8>> {
    filter.ensure_single_generation()?;
    Rule::NotGuava.check(filter.layout() == GUAVA)?;
    let table = &filter.current.newest().table;
    let (hash_count, word_count) = (table.hash_count(), table.stored_bit_count().div_ceil(64));
    let (Ok(hash_count), Ok(word_count)) = (u8::try_from(hash_count), i32::try_from(word_count))
    else {
        let message = format!(
            "the filter has hash_count={hash_count} and word_count={word_count}; \
             the limits of Guava's format are {} and {}",
            u8::MAX,
            i32::MAX
        );
        return Err(Error::Invalid(message.into()));
    };

    let byte_count = HEADER_BYTES + word_count as usize * 8;
    try_reserve(budget, 0, byte_count as u64)?;
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(byte_count)
        .map_err(|_| Error::OutOfMemory(byte_count as u64))?;
    bytes.put_slice(&[STRATEGY, hash_count]);
    bytes.put_i32(word_count);
    for word in table
        .blocks()
        .iter_from(0)
        .flatten()
        .take(word_count as usize)
    {
        bytes.put_u64(*word);
    }
    Ok(bytes)
}
