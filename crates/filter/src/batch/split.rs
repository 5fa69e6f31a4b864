//! Splitting bytes at line endings with SIMD.
//!
//! One `memchr` call per line costs 4 ns, as much as hashing the line. The splitter therefore
//! locates about 64 short lines per scan, with no branch that depends on their offsets, and uses
//! `memchr` only for long lines.

use fearless_simd::{Simd, dispatch, prelude::*, u8x64};
use memchr::{memchr, memchr2};

use super::kernel::Kernel;

/// The number of bytes compared at a time.
const VECTOR_BYTES: usize = 64;
/// A scan stops once it has found this many line endings.
const SCAN_TARGET_COUNT: usize = 64;
/// Offsets are written in groups of this size, even if a vector has fewer line endings. One group
/// covers lines of 13 bytes or more, such as IPv4 addresses.
const GROUP_SIZE: usize = 5;

type EndOffsets = [u16; SCAN_TARGET_COUNT + VECTOR_BYTES];

/// Iterates over lines without their LF. If `SPLIT_AT_CR` is true, a CR or CRLF also ends a line.
pub(crate) struct LineSplitter<'a, const SPLIT_AT_CR: bool> {
    bytes: &'a [u8],
    /// The offset of the next line in `bytes`.
    line_start: usize,
    /// The offsets of the line endings that the last scan found, relative to `base_offset`.
    /// Boxed, so that the other fields can stay in registers.
    end_offsets: Box<EndOffsets>,
    base_offset: usize,
    /// The number of valid entries in `end_offsets`.
    found_count: usize,
    /// The number of entries in `end_offsets` that have been consumed.
    consumed_count: usize,
}

impl<'a, const SPLIT_AT_CR: bool> LineSplitter<'a, SPLIT_AT_CR> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            line_start: 0,
            end_offsets: Box::new([0; _]),
            base_offset: 0,
            found_count: 0,
            consumed_count: 0,
        }
    }

    /// Returns the bytes after the lines yielded so far.
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.line_start..).unwrap_or_default()
    }
}

impl<'a, const SPLIT_AT_CR: bool> Iterator for LineSplitter<'a, SPLIT_AT_CR> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.consumed_count >= self.found_count {
            if self.line_start >= self.bytes.len() {
                return None;
            }
            let rest = &self.bytes[self.line_start..];
            let (base_offset, found_count) =
                scan_line_endings::<SPLIT_AT_CR>(rest, &mut self.end_offsets);
            self.base_offset = self.line_start + base_offset;
            (self.found_count, self.consumed_count) = (found_count, 0);
        }
        let end = self.base_offset
            + usize::from(self.end_offsets[self.consumed_count % self.end_offsets.len()]);
        let (line, remainder) = self.bytes[self.line_start..].split_at(end - self.line_start);
        let ending_len = if SPLIT_AT_CR && remainder.starts_with(b"\r\n") {
            2
        } else {
            1
        };
        self.line_start = end + ending_len;
        self.consumed_count += ending_len;
        Some(line)
    }
}

/// Refills `end_offsets` with at least one entry. Returns the offset in `text` to which they are
/// relative, and their number. The end of `text` counts as a line ending.
#[inline(never)]
fn scan_line_endings<const SPLIT_AT_CR: bool>(
    text: &[u8],
    end_offsets: &mut EndOffsets,
) -> (usize, usize) {
    let found_count = dispatch!(Kernel::best().0, simd => {
        find_line_endings::<_, SPLIT_AT_CR>(simd, text, end_offsets)
    });
    if found_count > 0 {
        return (0, found_count);
    }
    let end = if SPLIT_AT_CR {
        memchr2(b'\n', b'\r', text)
    } else {
        memchr(b'\n', text)
    };
    end_offsets[0] = 0;
    (end.unwrap_or(text.len()), 1)
}

/// Writes the offsets of the line endings in the leading whole vectors of `text` to `end_offsets`,
/// and returns their number. Stops early if the lines average more than two vectors.
#[inline(always)]
fn find_line_endings<S: Simd, const SPLIT_AT_CR: bool>(
    simd: S,
    text: &[u8],
    end_offsets: &mut EndOffsets,
) -> usize {
    let mut found_count = 0;
    for (index, vector) in text.as_chunks::<VECTOR_BYTES>().0.iter().enumerate() {
        let vector = u8x64::load_array_ref(simd, vector);
        let mut newlines = vector.simd_eq(b'\n').to_bitmask();
        if SPLIT_AT_CR {
            newlines |= vector.simd_eq(b'\r').to_bitmask();
        }
        let total_count = found_count + newlines.count_ones() as usize;
        let mut written_count = found_count;
        loop {
            for end in &mut end_offsets[written_count..written_count + GROUP_SIZE] {
                *end = (index * VECTOR_BYTES) as u16 + newlines.trailing_zeros() as u16;
                newlines &= newlines.wrapping_sub(1);
            }
            written_count += GROUP_SIZE;
            if newlines == 0 {
                break;
            }
        }
        found_count = total_count;
        let are_lines_long = index > 2 * found_count + 1;
        if found_count >= SCAN_TARGET_COUNT || are_lines_long {
            break;
        }
    }
    found_count
}
