//! The unit of text that a parser receives, and its size limits.

use memchr::{memrchr, memrchr2};

/// The size of one read, and so the text of one bulk command: about 10,000 email addresses, which
/// block the server for well under a millisecond.
pub const BLOCK_BYTES: usize = 256 << 10;
/// The maximum length of a record, excluding its line terminator.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// Text that starts at a record boundary, and may end within a record.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub text: &'a [u8],
    /// True if the source ends with this block.
    pub is_last: bool,
    /// True if the buffer has no capacity for more text until the parser consumes some.
    pub is_full: bool,
}

impl<'a> Block<'a> {
    /// Returns the text through its last LF or CR, or all the text of the last block.
    pub fn complete_lines(self) -> &'a [u8] {
        self.truncate_after(memrchr2(b'\n', b'\r', self.text))
    }

    /// Like [`complete_lines`](Self::complete_lines), but only LF terminates a line.
    pub fn complete_lf_lines(self) -> &'a [u8] {
        self.truncate_after(memrchr(b'\n', self.text))
    }

    fn truncate_after(self, terminator_offset: Option<usize>) -> &'a [u8] {
        if self.is_last {
            return self.text;
        }
        &self.text[..terminator_offset.map_or(0, |offset| offset + 1)]
    }
}
