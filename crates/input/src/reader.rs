//! Reads text in blocks, validates it and passes it to a parser. An incomplete record at the end of
//! a block is buffered for the next block.

use std::io::{ErrorKind, Read};

use anyhow::{Error, Result};
use bloomgate_filter::embed::text::{LineCount, trim};
use memchr::{memchr2, memrchr, memrchr2};

use crate::block::{Block, MAX_RECORD_BYTES};
use crate::error::{InvalidTextError, ParseError};
use crate::formats::Parser;
use crate::lookahead::Lookahead;
use crate::options::{Operation, ReadOptions, TextEncoding};
use crate::parallel::ParallelParser;
use crate::quoting::quote_truncated;
use crate::sink::ItemSink;
use crate::validation::TextValidator;

/// The length of the longest record with a CRLF.
const MAX_BUFFER_BYTES: usize = MAX_RECORD_BYTES + 2;
/// An incomplete record up to this length is parsed again after every read.
const SHORT_RECORD_BYTES: usize = 1 << 20;

/// Parses the text of one source, one block at a time.
pub struct BlockReader {
    stream: Lookahead,
    parser: Parser,
    /// `None` if the text must be parsed as it arrives.
    parallel_parser: Option<ParallelParser>,
    validator: TextValidator,
    block_bytes: usize,
    /// The first `buffered_len` bytes are text that the parser has not consumed.
    buffer: Vec<u8>,
    buffered_len: usize,
    /// The number of bytes that the parser left unconsumed when it last ran.
    incomplete_len: usize,
    /// The number of lines that precede the buffer.
    line_count: LineCount,
    requires_terminator: bool,
    /// True if the stream has ended, and the buffer contains a record without a line terminator.
    is_truncated: bool,
}

impl BlockReader {
    /// Creates a reader that requests at most `block_bytes` per read from `stream`, which must
    /// already be decompressed and decoded. The lower-case `file_name` selects the format, unless
    /// `options` do. Fails if `options` conflict with the format.
    pub fn new(
        stream: Box<dyn Read>,
        file_name: &str,
        options: &ReadOptions,
        operation: Operation,
        block_bytes: usize,
    ) -> Result<Self> {
        Ok(Self {
            stream: Lookahead::new(stream),
            parallel_parser: None,
            parser: Parser::new(file_name, options, operation)?,
            validator: TextValidator {
                is_exact: options.is_exact,
                source_encoding: None,
                has_non_ascii_text: false,
            },
            block_bytes,
            buffer: Vec::new(),
            buffered_len: 0,
            incomplete_len: 0,
            line_count: LineCount::default(),
            requires_terminator: false,
            is_truncated: false,
        })
    }

    pub(crate) fn set_source_encoding(&mut self, encoding: Option<TextEncoding>) {
        self.validator.source_encoding = encoding;
    }

    /// Makes it an error if only the end of the stream delimits the last record. The preceding
    /// records are still delivered.
    pub(crate) fn require_terminator(&mut self) {
        self.requires_terminator = true;
    }

    /// Lets [`read_blocks`](Self::read_blocks) read ahead, and parse on all cores.
    pub fn enable_parallel_parsing(&mut self) {
        self.parallel_parser = ParallelParser::new();
    }

    /// Like [`read_block`](Self::read_block), for any number of blocks. Each gets a sink from
    /// `create_sink`, and they are returned in order.
    pub fn read_blocks<S: ItemSink + Send>(
        &mut self,
        create_sink: impl Fn() -> S + Sync,
    ) -> Result<(Vec<S>, bool)> {
        if let Some(parallel_parser) = &mut self.parallel_parser
            && self.buffered_len < self.block_bytes
            && parallel_parser.prepare_round(&self.parser)
        {
            let incomplete_record = &self.buffer[..self.buffered_len];
            let round_bytes = parallel_parser.block_count * self.block_bytes;
            let text = self.stream.peek_after(incomplete_record, round_bytes)?;
            (self.buffered_len, self.incomplete_len) = (0, 0);
            let (sinks, consumed_len) = parallel_parser.parse_round(
                text,
                self.block_bytes,
                &self.parser,
                &mut self.validator,
                create_sink,
            );
            self.line_count = self.line_count.advance(&text[..consumed_len]);
            self.stream.consume(consumed_len);
            return Ok((sinks, true));
        }
        let mut sink = create_sink();
        let has_more = self.read_block(&mut sink)?;
        Ok((vec![sink], has_more))
    }

    /// Reads from the stream once, and passes the complete records to `sink`. It does not wait for
    /// a full block, which would delay a slow stream's records. Returns false at the end.
    pub fn read_block(&mut self, sink: &mut impl ItemSink) -> Result<bool> {
        if self.is_truncated {
            let reason = format!(
                "({}) has no line terminator, so the stream may be truncated and this record was skipped; \
                 if the record is complete, send it again with a newline, without the other records",
                quote_truncated(&self.buffer[..self.buffered_len])
            );
            return Err(self.format_error(&ParseError::for_line(0, reason)));
        }
        let read_end = (self.buffered_len + self.block_bytes).min(MAX_BUFFER_BYTES);
        if self.buffer.len() < read_end {
            self.buffer.resize(read_end, 0);
        }
        let bytes_read = match self
            .stream
            .read(&mut self.buffer[self.buffered_len..read_end])
        {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(true),
            read_result => read_result?,
        };
        let filled_len = self.buffered_len + bytes_read;
        let is_last = bytes_read == 0;
        if !is_last && !self.is_parse_due(filled_len) {
            self.buffered_len = filled_len;
            return Ok(true);
        }
        let unterminated_offset = (is_last && self.requires_terminator)
            .then(|| self.find_unterminated_record())
            .flatten();
        self.is_truncated = unterminated_offset.is_some();
        let consumed_len = match unterminated_offset {
            Some(0) => 0,
            offset => self
                .parse_buffer(offset.unwrap_or(filled_len), is_last, sink)
                .map_err(|error| self.format_error(&error))?,
        };
        self.line_count = self.line_count.advance(&self.buffer[..consumed_len]);
        self.buffer.copy_within(consumed_len..filled_len, 0);
        self.buffered_len = filled_len - consumed_len;
        self.incomplete_len = self.buffered_len;
        Ok(!is_last || self.is_truncated)
    }

    /// Returns false if a long record is probably still incomplete, after a read that has filled the
    /// buffer to `filled_len`. Parsing it after every read would take quadratic time.
    fn is_parse_due(&self, filled_len: usize) -> bool {
        let has_terminator = |text| memchr2(b'\n', b'\r', text).is_some();
        let (old_text, new_text) = self.buffer[..filled_len].split_at(self.buffered_len);
        self.incomplete_len <= SHORT_RECORD_BYTES
            || filled_len >= (2 * self.incomplete_len).min(MAX_BUFFER_BYTES)
            || (has_terminator(new_text) && !has_terminator(old_text))
    }

    /// Returns the offset of the buffered text after the last line terminator, unless it is blank.
    fn find_unterminated_record(&self) -> Option<usize> {
        let text = &self.buffer[..self.buffered_len];
        let terminator_offset = if self.validator.is_exact {
            memrchr(b'\n', text)
        } else {
            memrchr2(b'\n', b'\r', text)
        };
        let record_offset = terminator_offset.map_or(0, |offset| offset + 1);
        let record = &text[record_offset..];
        let is_blank = record.is_empty() || (!self.validator.is_exact && trim(record).is_empty());
        (!is_blank).then_some(record_offset)
    }

    /// Parses the first `filled_len` bytes of the buffer, and returns the number of bytes consumed.
    fn parse_buffer(
        &mut self,
        filled_len: usize,
        is_last: bool,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        let block = Block {
            text: self
                .validator
                .validate_text(&self.buffer[..filled_len], is_last)?,
            is_last,
            is_full: filled_len == MAX_BUFFER_BYTES,
        };
        let consumed_len = self.parser.parse_block(block, sink)?;
        if block.is_full && consumed_len == 0 {
            let reason = format!(
                "is longer than {} MiB; {}",
                MAX_RECORD_BYTES >> 20,
                self.parser.get_long_record_hint()
            );
            return Err(ParseError::for_line(0, reason));
        }
        Ok(consumed_len)
    }

    /// Formats `error`, with the line number of its offset in the buffer.
    fn format_error(&self, error: &ParseError) -> Error {
        let message = match error.offset {
            Some(offset) => {
                let line_number = self
                    .line_count
                    .advance(&self.buffer[..offset])
                    .line_number();
                format!("line {line_number} {}", error.reason)
            }
            None => error.reason.to_string(),
        };
        InvalidTextError(message).into()
    }
}
