//! A stream whose next bytes can be inspected before they are read.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

pub struct Lookahead {
    stream: Box<dyn Read>,
    buffer: Vec<u8>,
    /// The part of `buffer` that precedes the rest of `stream`.
    unread: Range<usize>,
}

impl Lookahead {
    pub fn new(stream: Box<dyn Read>) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            unread: 0..0,
        }
    }

    /// Puts `prefix` back in front of the stream, and returns at least its next `byte_count` bytes,
    /// or all of them if it ends earlier.
    pub fn peek_after(&mut self, prefix: &[u8], byte_count: usize) -> io::Result<&[u8]> {
        let filled_len = prefix.len() + self.unread.len();
        let min_len = filled_len.max(byte_count);
        self.buffer.resize(min_len.max(self.buffer.len()), 0);
        self.buffer.copy_within(self.unread.clone(), prefix.len());
        self.buffer[..prefix.len()].copy_from_slice(prefix);
        self.unread = 0..filled_len;
        while self.unread.end < min_len {
            match self.stream.read(&mut self.buffer[self.unread.end..min_len]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => self.unread.end += result?,
            }
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    /// Skips `byte_count` of the bytes that [`peek_after`](Self::peek_after) has returned.
    pub fn consume(&mut self, byte_count: usize) {
        self.unread.start += byte_count;
    }
}

impl Read for Lookahead {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            return self.stream.read(output);
        }
        let bytes_read = (&self.buffer[self.unread.clone()]).read(output)?;
        self.consume(bytes_read);
        Ok(bytes_read)
    }
}
