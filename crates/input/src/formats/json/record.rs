//! Extracts the item of one JSON record.

use jiter::{Jiter, JiterError, Peek};

use super::hints::describe_missing_item;
use super::syntax::{PathMatch, match_index, match_key, parse_value};
use crate::block::Block;
use crate::composite::append_key_part;
use crate::error::ParseError;
use crate::sink::ItemSink;

#[derive(Clone)]
pub struct RecordParser {
    /// The dot-separated paths of the item's values. If there is none, the record is the item.
    field_paths: Vec<String>,
    /// True if an object or an array can be an item when `field_paths` is empty.
    allows_whole_records: bool,
    /// The value at one path, and a composite key. The allocations are reused for every record.
    value_buffer: Vec<u8>,
    key_buffer: Vec<u8>,
}

/// The kind of value that a record has at a field path.
#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    /// A string, a finite number or a boolean.
    Scalar,
    Null,
    /// `NaN` or an infinity.
    NonFinite,
    /// An object or an array.
    Container,
    Missing,
}

impl RecordParser {
    pub fn new(field_paths: Vec<String>, allows_whole_records: bool) -> Self {
        Self {
            field_paths,
            allows_whole_records,
            value_buffer: Vec::new(),
            key_buffer: Vec::new(),
        }
    }

    /// Returns true if the first field path starts with a number, which can be an array index.
    pub fn selects_index(&self) -> bool {
        let segment = self
            .field_paths
            .first()
            .and_then(|path| path.split('.').next());
        segment.is_some_and(|segment| segment.parse::<usize>().is_ok())
    }

    /// Parses the record at `offset`, and returns the offset after it, or `None` if it may continue
    /// in the next block.
    #[inline(always)]
    pub fn parse_record(
        &mut self,
        block: Block,
        offset: usize,
        is_top_level: bool,
        sink: &mut impl ItemSink,
    ) -> Result<Option<usize>, ParseError> {
        if self.field_paths.len() > 1 {
            self.parse_fields::<true>(block, offset, is_top_level, sink)
        } else {
            self.parse_fields::<false>(block, offset, is_top_level, sink)
        }
    }

    /// `IS_COMPOSITE` is a constant so that the common case of one path compiles without a loop.
    #[inline(always)]
    fn parse_fields<const IS_COMPOSITE: bool>(
        &mut self,
        block: Block,
        offset: usize,
        is_top_level: bool,
        sink: &mut impl ItemSink,
    ) -> Result<Option<usize>, ParseError> {
        let path_count = if IS_COMPOSITE {
            self.field_paths.len()
        } else {
            1
        };
        let (mut end_offset, mut has_item) = (offset, false);
        self.key_buffer.clear();
        // The record is parsed once for each path.
        for index in 0..path_count {
            let (path, value) = (self.field_paths.get(index), &mut self.value_buffer);
            let extract = |jiter: &mut Jiter| {
                let token = jiter.peek()?;
                match path {
                    Some(path) => extract_field(jiter, token, path, value),
                    None => extract_value(jiter, token, value),
                }
            };
            let Some(parsed) = parse_value(block, offset, extract)? else {
                return Ok(None);
            };
            let value_kind;
            (value_kind, end_offset) = parsed;
            let record = &block.text[offset..end_offset];
            let value = match value_kind {
                ValueKind::Scalar => Some(&self.value_buffer[..]),
                ValueKind::Null => None,
                ValueKind::Container if path.is_none() && self.allows_whole_records => Some(record),
                ValueKind::NonFinite => {
                    let reason =
                        "is not JSON: its item is NaN or infinite; write null for a missing value";
                    return Err(ParseError::for_line(offset, reason));
                }
                _ => {
                    let is_container = value_kind == ValueKind::Container;
                    let reason = describe_missing_item(record, path, is_container, is_top_level);
                    return Err(ParseError::for_line(offset, reason));
                }
            };
            if IS_COMPOSITE {
                append_key_part(&mut self.key_buffer, value);
                has_item |= value.is_some();
            } else if let Some(item) = value {
                sink.push_item(item);
            }
        }
        if has_item {
            sink.push_item(&self.key_buffer);
        }
        // A CRLF is part of the record's text, so that the output preserves it.
        let terminator_len = if block.text[end_offset..].starts_with(b"\r\n") {
            2
        } else {
            0
        };
        sink.end_record(&block.text[offset..end_offset + terminator_len]);
        Ok(Some(end_offset))
    }
}

/// Consumes the value that starts with `token`, and copies its scalar at `path` to `item`.
fn extract_field(
    jiter: &mut Jiter,
    token: Peek,
    path: &str,
    item: &mut Vec<u8>,
) -> Result<ValueKind, JiterError> {
    let mut value_kind = ValueKind::Missing;
    let mut visit_member = |jiter: &mut Jiter, path_match| -> Result<(), JiterError> {
        let token = jiter.peek()?;
        let member_kind = match path_match {
            PathMatch::Complete => extract_value(jiter, token, item)?,
            PathMatch::Prefix(nested_path) => extract_field(jiter, token, nested_path, item)?,
            PathMatch::None => return jiter.known_skip(token),
        };
        if member_kind != ValueKind::Missing {
            value_kind = member_kind;
        }
        Ok(())
    };
    match token {
        Peek::Object => {
            let mut path_match = jiter.known_object()?.map(|key| match_key(path, key));
            while let Some(member_match) = path_match {
                visit_member(jiter, member_match)?;
                path_match = jiter.next_key()?.map(|key| match_key(path, key));
            }
        }
        Peek::Array => {
            let (mut next_token, mut index) = (jiter.known_array()?, 0);
            while next_token.is_some() {
                visit_member(jiter, match_index(path, index))?;
                (next_token, index) = (jiter.array_step()?, index + 1);
            }
        }
        _ => jiter.known_skip(token)?,
    }
    Ok(value_kind)
}

/// Consumes the value that starts with `token`, and copies it to `item` if it is a scalar. A string
/// is unescaped; a number or a boolean is copied verbatim.
fn extract_value(
    jiter: &mut Jiter,
    token: Peek,
    item: &mut Vec<u8>,
) -> Result<ValueKind, JiterError> {
    item.clear();
    if token == Peek::String {
        item.extend_from_slice(jiter.known_str()?.as_bytes());
        return Ok(ValueKind::Scalar);
    }
    let start = jiter.current_index();
    jiter.known_skip(token)?;
    Ok(match jiter.slice_to_current(start) {
        [b'n', ..] => ValueKind::Null,
        [b'[' | b'{', ..] => ValueKind::Container,
        [b'N' | b'I', ..] | [b'-', b'I', ..] => ValueKind::NonFinite,
        literal => {
            item.extend_from_slice(literal);
            ValueKind::Scalar
        }
    })
}
