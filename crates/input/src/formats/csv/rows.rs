//! Splits CSV text into rows and fields, using `csv-core`.
//!
//! `csv-core` never reports an error, so one unbalanced quote could silently merge rows. A row
//! whose quoting does not conform to RFC 4180 is therefore parsed again, with each field validated.

use bloomgate_filter::embed::text::trim;
use csv_core::{ReadFieldResult, ReadRecordResult, Reader, ReaderBuilder};
use memchr::memchr_iter;

use crate::block::Block;
use crate::error::ParseError;
use crate::options::Delimiter;

const QUOTE: u8 = b'"';

/// Parses rows into reusable buffers.
pub struct RowReader {
    delimiter: u8,
    /// True for [`Delimiter::Spaces`].
    merges_delimiters: bool,
    quoting_parser: Reader,
    /// The fallback for TSV, in which a quote that does not enclose a field is a literal character.
    literal_parser: Reader,
    /// The concatenated, unescaped fields of the current row.
    field_bytes: Vec<u8>,
    /// The first `field_count` elements are the fields' end offsets in `field_bytes`.
    field_ends: Vec<usize>,
    field_count: usize,
}

/// One parsed row.
pub struct Row<'a> {
    /// The row's byte offset in its block.
    pub offset: usize,
    /// The row's original text, including its line terminator.
    pub text: &'a [u8],
    field_bytes: &'a [u8],
    field_ends: &'a [usize],
}

/// The result of parsing one row from the available text.
#[derive(Clone, Copy)]
enum RowStatus {
    /// The row is complete, and has this many bytes.
    Complete(usize),
    /// The row continues beyond the available text.
    Incomplete,
    /// A field starts with a quote, but does not end with the matching quote.
    InvalidQuoting,
}

impl RowReader {
    pub fn new(delimiter: Delimiter) -> Self {
        let (delimiter, merges_delimiters) = match delimiter {
            Delimiter::Byte(byte) => (byte, false),
            Delimiter::Spaces => (b' ', true),
        };
        let build_parser = |uses_quoting| {
            ReaderBuilder::new()
                .delimiter(delimiter)
                .quoting(uses_quoting)
                .build()
        };
        Self {
            delimiter,
            merges_delimiters,
            quoting_parser: build_parser(true),
            literal_parser: build_parser(false),
            field_bytes: Vec::new(),
            field_ends: Vec::new(),
            field_count: 0,
        }
    }

    /// Skips empty lines at `offset`, parses the next row and advances `offset` past it. Returns
    /// `None` if `block` has no further complete row.
    #[inline]
    pub fn read_row<'a>(
        &'a mut self,
        block: Block<'a>,
        offset: &mut usize,
    ) -> Result<Option<Row<'a>>, ParseError> {
        while matches!(block.text.get(*offset), Some(b'\n' | b'\r')) {
            *offset += 1;
        }
        let row_offset = *offset;
        let text = &block.text[row_offset..];
        if text.is_empty() {
            return Ok(None);
        }
        if self.field_bytes.len() <= text.len() {
            // A new zeroed allocation, unlike `resize`, commits no page until it is written.
            self.field_bytes = vec![0; 2 * text.len()];
            self.field_ends = vec![0; 2 * text.len()];
        }
        let status = if self.merges_delimiters {
            self.parse_space_delimited_row(text, block.is_last)
        } else {
            self.parse_quoted_row(text, block.is_last, block.is_full && row_offset == 0)
        };
        let row_len = match status {
            RowStatus::Complete(len) if text[len - 1..].starts_with(b"\r\n") => len + 1,
            // The LF of a CRLF may be in the next block.
            RowStatus::Complete(len) if text[len - 1..] == *b"\r" && !block.is_last => {
                return Ok(None);
            }
            RowStatus::Complete(len) => len,
            RowStatus::Incomplete => return Ok(None),
            RowStatus::InvalidQuoting => {
                let reason = "has a quoted field that does not end with a closing quote; escape a quote within a field by doubling it";
                return Err(ParseError::for_line(row_offset, reason));
            }
        };
        *offset += row_len;
        Ok(Some(Row {
            offset: row_offset,
            text: &text[..row_len],
            field_bytes: &self.field_bytes,
            field_ends: &self.field_ends[..self.field_count],
        }))
    }

    /// Parses the first row of `text`, and validates its quoting. `fills_buffer` is true if `text`
    /// cannot become longer.
    #[inline]
    fn parse_quoted_row(&mut self, text: &[u8], is_last: bool, fills_buffer: bool) -> RowStatus {
        let mut status = self.parse_row(text, is_last, true);
        let is_standard = match status {
            RowStatus::Complete(row_len) => {
                self.is_simple_row(&text[..row_len]) || self.has_standard_quoting(&text[..row_len])
            }
            _ => self.has_standard_quoting(text),
        };
        if !is_standard {
            status = self.parse_row_lenient(text, is_last);
            let exceeds_buffer = fills_buffer && matches!(status, RowStatus::Incomplete);
            if self.delimiter == b'\t'
                && (exceeds_buffer || matches!(status, RowStatus::InvalidQuoting))
            {
                status = self.parse_row(text, is_last, false);
            }
        }
        status
    }

    /// Parses the first row of `text` without quoting, and drops its empty fields.
    fn parse_space_delimited_row(&mut self, text: &[u8], is_last: bool) -> RowStatus {
        let status = self.parse_row(text, is_last, false);
        let (mut kept_count, mut previous_end) = (0, 0);
        for index in 0..self.field_count {
            let field_end = self.field_ends[index];
            self.field_ends[kept_count] = field_end;
            kept_count += usize::from(field_end > previous_end);
            previous_end = field_end;
        }
        self.field_count = kept_count;
        status
    }

    /// Parses the first row of `text` in one call to `csv-core`, without validating its quoting.
    #[inline]
    fn parse_row(&mut self, text: &[u8], is_last: bool, uses_quoting: bool) -> RowStatus {
        let parser = if uses_quoting {
            &mut self.quoting_parser
        } else {
            &mut self.literal_parser
        };
        parser.reset();
        let (result, row_len, _, field_count) =
            parser.read_record(text, &mut self.field_bytes, &mut self.field_ends);
        self.field_count = field_count;
        if result != ReadRecordResult::Record {
            if !is_last {
                return RowStatus::Incomplete;
            }
            // An empty input signals EOF, at which `csv-core` completes the last field.
            let (_, _, _, final_field_count) =
                parser.read_record(&[], &mut [], &mut self.field_ends[field_count..]);
            self.field_count += final_field_count;
        }
        RowStatus::Complete(row_len)
    }

    /// Parses the first row of `text` field by field, and validates each quoted field. Spaces may
    /// surround a quoted field. A quote within an unquoted field is a literal character.
    #[cold]
    fn parse_row_lenient(&mut self, text: &[u8], is_last: bool) -> RowStatus {
        self.quoting_parser.reset();
        self.field_count = 0;
        let (mut offset, mut output_len) = (0, 0);
        loop {
            let space_count = text[offset..]
                .iter()
                .take_while(|byte| **byte == b' ')
                .count();
            let is_quoted = text.get(offset + space_count) == Some(&QUOTE);
            let field_offset = if is_quoted {
                offset + space_count
            } else {
                offset
            };
            let (result, consumed_len, field_len) = self
                .quoting_parser
                .read_field(&text[field_offset..], &mut self.field_bytes[output_len..]);
            offset = field_offset + consumed_len;
            output_len += field_len;
            self.field_ends[self.field_count] = output_len;
            self.field_count += 1;

            let is_terminated = consumed_len > 0 && matches!(result, ReadFieldResult::Field { .. });
            if !is_terminated && !is_last {
                return RowStatus::Incomplete;
            }
            let raw_field =
                text[field_offset..offset - usize::from(is_terminated)].trim_ascii_end();
            if is_quoted && !self.has_standard_quoting(raw_field) {
                return RowStatus::InvalidQuoting;
            }
            if !is_terminated || result == (ReadFieldResult::Field { record_end: true }) {
                return RowStatus::Complete(offset);
            }
        }
    }

    /// Returns true if `text` consists of exactly the parsed fields, each unquoted or enclosed in
    /// quotes with no escapes. This fast path covers most rows, and does not scan the text.
    #[inline]
    fn is_simple_row(&self, text: &[u8]) -> bool {
        let (mut offset, mut field_start) = (0, 0);
        for &field_end in &self.field_ends[..self.field_count] {
            let field = &self.field_bytes[field_start..field_end];
            let closing_offset = offset + 1 + field.len();
            offset += match text.get(offset) {
                Some(&QUOTE)
                    if text.get(closing_offset) == Some(&QUOTE) && !field.ends_with(&[QUOTE]) =>
                {
                    field.len() + 3
                }
                Some(&QUOTE | b' ') => return false,
                _ => field.len() + 1,
            };
            field_start = field_end;
        }
        offset == text.len()
    }

    /// Returns true if the quotes in `text` are paired, and each end of each pair is adjacent to a
    /// field boundary or to another pair.
    fn has_standard_quoting(&self, text: &[u8]) -> bool {
        let is_boundary = |byte: Option<&u8>| {
            byte.is_none_or(|&byte| byte == self.delimiter || matches!(byte, QUOTE | b'\r' | b'\n'))
        };
        let mut quote_offsets = memchr_iter(QUOTE, text);
        while let Some(opening_offset) = quote_offsets.next() {
            let is_closed = quote_offsets
                .next()
                .is_some_and(|closing_offset| is_boundary(text.get(closing_offset + 1)));
            if !is_closed || !is_boundary(text[..opening_offset].last()) {
                return false;
            }
        }
        true
    }
}

impl Row<'_> {
    #[inline]
    pub fn field_count(&self) -> usize {
        self.field_ends.len()
    }

    /// Returns the unescaped field at the 0-based `index`.
    #[inline]
    pub fn get_field(&self, index: usize) -> Option<&[u8]> {
        let end = *self.field_ends.get(index)?;
        let start = index
            .checked_sub(1)
            .map_or(0, |previous_index| self.field_ends[previous_index]);
        Some(&self.field_bytes[start..end])
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.field_count()).filter_map(|index| self.get_field(index))
    }

    /// Returns the row's original text without its line terminator.
    pub fn strip_terminator(&self) -> &[u8] {
        self.text.trim_suffix(b"\n").trim_suffix(b"\r")
    }

    pub fn is_blank(&self) -> bool {
        self.fields().all(|field| trim(field).is_empty())
    }

    /// Returns true if the row has a single field, and [`is_comment`] is true for its text.
    pub fn is_comment(&self) -> bool {
        self.field_count() == 1 && is_comment(self.text)
    }
}

/// Returns true if `line` starts with `#` or with a Markdown code fence.
pub fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"#") || line.starts_with(b"```")
}
