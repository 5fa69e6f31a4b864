//! Parses single JSON tokens from a block that may end within them, and matches them with paths.

use bloomgate_filter::embed::text::trim;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};

use crate::block::Block;
use crate::error::ParseError;

/// How a member's key or index compares with the start of a dot-separated path.
pub enum PathMatch<'a> {
    None,
    Complete,
    /// The path continues within the member, with this remainder.
    Prefix(&'a str),
}

/// A key may itself contain dots.
#[inline]
pub fn match_key<'a>(path: &'a str, key: &str) -> PathMatch<'a> {
    match path.strip_prefix(key) {
        Some("") => PathMatch::Complete,
        Some(rest) => rest
            .strip_prefix('.')
            .map_or(PathMatch::None, PathMatch::Prefix),
        None => PathMatch::None,
    }
}

pub fn match_index(path: &str, index: usize) -> PathMatch<'_> {
    let segment = path.split('.').next().unwrap_or_default();
    if segment.parse() == Ok(index) {
        match_key(path, segment)
    } else {
        PathMatch::None
    }
}

/// Accepts `NaN` and `Infinity`, which Python writes.
#[inline]
pub fn create_jiter(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

/// Calls `parse` to consume the value at `offset`. Returns its result and the offset after the value,
/// or `None` if the value may continue in the next block.
#[inline]
pub fn parse_value<T>(
    block: Block,
    offset: usize,
    parse: impl FnOnce(&mut Jiter) -> Result<T, JiterError>,
) -> Result<Option<(T, usize)>, ParseError> {
    let mut jiter = create_jiter(&block.text[offset..]);
    let result = match parse(&mut jiter) {
        Ok(result) => result,
        Err(error) if is_unexpected_eof(&error) && !block.is_last => return Ok(None),
        Err(error) => return Err(convert_syntax_error(&error, offset)),
    };
    let end_offset = offset + jiter.current_index();
    match &block.text[end_offset - 1..] {
        [b'}' | b']' | b'"', ..] => {}
        // A number can have more digits in the next block.
        [_] if !block.is_last => return Ok(None),
        [_] | [_, b',' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n', ..] => {}
        _ => {
            return Err(ParseError::for_line(
                offset,
                "is not JSON: a string must be quoted",
            ));
        }
    }
    Ok(Some((result, end_offset)))
}

/// Parses `"key":` at `offset`. Returns the key and the offset of its value, or `None` if the block
/// ends before that.
pub fn parse_key(block: Block, offset: usize) -> Result<Option<(String, usize)>, ParseError> {
    let build_error = || ParseError::for_line(offset, "is not JSON: expected a quoted key and `:`");
    if block.text[offset] != b'"' {
        return Err(build_error());
    }
    let read_key = |jiter: &mut Jiter| jiter.next_str().map(str::to_owned);
    let Some((key, end_offset)) = parse_value(block, offset, read_key)? else {
        return Ok(None);
    };
    match block.text[end_offset..].trim_ascii_start() {
        [] => Ok(None),
        [b':', rest @ ..] => {
            let value_offset = block.text.len() - rest.trim_ascii_start().len();
            Ok((value_offset < block.text.len()).then_some((key, value_offset)))
        }
        _ => Err(build_error()),
    }
}

/// Returns true if `block` starts with an object or an array that no other text follows on its last
/// line, or with an incomplete one.
pub fn looks_like_json(block: Block) -> bool {
    let text = &block.text[measure_leading_whitespace(block.text)..];
    let mut jiter = create_jiter(text);
    matches!(text, [b'{' | b'[', ..])
        && match jiter.next_skip() {
            Ok(()) => {
                let mut remaining_lines =
                    text[jiter.current_index()..].split(|byte| *byte == b'\n');
                remaining_lines
                    .next()
                    .is_none_or(|line| trim(line).is_empty())
            }
            // A single bracket with no text after it yet may be an ordinary item.
            Err(error) => {
                is_unexpected_eof(&error) && !block.is_last && text.trim_ascii().len() > 1
            }
        }
}

/// Returns the length of the whitespace and byte-order marks at the start of `text`. Concatenated
/// files have byte-order marks between their records.
#[inline]
pub fn measure_leading_whitespace(text: &[u8]) -> usize {
    let mut remaining = text.trim_ascii_start();
    while let Some(after_bom) = remaining.strip_prefix("\u{feff}".as_bytes()) {
        remaining = after_bom.trim_ascii_start();
    }
    text.len() - remaining.len()
}

fn is_unexpected_eof(error: &JiterError) -> bool {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue
        )
    )
}

/// Converts an `error` in the record that starts at `record_offset` in the block.
#[cold]
fn convert_syntax_error(error: &JiterError, record_offset: usize) -> ParseError {
    if is_unexpected_eof(error) {
        return ParseError::for_line(
            record_offset,
            "is truncated: the input ends within its record",
        );
    }
    let reason = format!("is not JSON: {}", error.error_type);
    ParseError::for_line(record_offset + error.index, reason)
}
