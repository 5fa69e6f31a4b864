//! Detects the delimiter of a CSV source from its first lines.

use std::cmp::Reverse;

use super::rows::is_comment;
use crate::error::ParseError;
use crate::formats::tokens::{is_digest, is_number, parse_address, split_tokens};
use crate::options::Delimiter;

pub const STANDARD_DELIMITERS: [u8; 3] = *b",;\t";
/// These also occur within ordinary values, so they apply only if no standard delimiter does.
pub const FALLBACK_DELIMITERS: [Delimiter; 2] = [Delimiter::Spaces, Delimiter::Byte(b':')];
/// The number of lines that detection inspects.
const SAMPLE_LINE_COUNT: usize = 20;

/// The evidence that a source needs for one of [`FALLBACK_DELIMITERS`].
#[derive(Clone, Copy, PartialEq)]
pub enum FallbackPolicy {
    Never,
    /// The source may have a single column, whose values must not be split.
    IfEvident,
    /// The source has several columns.
    IfConsistent,
}

/// Returns the delimiter of `text`, and the number of fields if all sampled lines agree on it. Returns
/// `None` for a single column, and fails if two standard delimiters tie.
pub fn detect_delimiter(
    text: &[u8],
    policy: FallbackPolicy,
) -> Result<Option<(Delimiter, Option<usize>)>, ParseError> {
    let lines: Vec<&[u8]> = text
        .split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter(|line| !line.is_empty() && !is_comment(line))
        .take(SAMPLE_LINE_COUNT)
        .collect();
    let mut scores =
        STANDARD_DELIMITERS.map(|byte| (score_delimiter(Delimiter::Byte(byte), &lines), byte));
    scores.sort_by_key(|(score, _)| Reverse(*score));
    match scores {
        // Without a majority, the fields of a single column may contain semicolons.
        [(best_score, _), ..] if best_score * 2 <= lines.len() => {
            Ok(detect_fallback(&lines, policy))
        }
        [(best_score, first), (second_score, second), _] if best_score == second_score => {
            Err(ParseError::for_source(format!(
                "the delimiter may be {:?} or {:?}; pass --delimiter",
                char::from(first),
                char::from(second)
            )))
        }
        [(_, byte), ..] => Ok(Some((Delimiter::Byte(byte), None))),
    }
}

fn detect_fallback(lines: &[&[u8]], policy: FallbackPolicy) -> Option<(Delimiter, Option<usize>)> {
    FALLBACK_DELIMITERS.into_iter().find_map(|delimiter| {
        let rows: Vec<_> = lines
            .iter()
            .map(|line| split_fields(line, delimiter))
            .collect();
        let score = score_delimiter(delimiter, lines);
        let is_accepted = match policy {
            FallbackPolicy::Never => false,
            FallbackPolicy::IfEvident => has_evident_columns(lines, &rows, delimiter),
            FallbackPolicy::IfConsistent => {
                score * 2 > lines.len() || has_evident_columns(lines, &rows, delimiter)
            }
        };
        // A later row with more fields has a value that contains the delimiter.
        is_accepted.then(|| (delimiter, (score == lines.len()).then(|| rows[0].len())))
    })
}

/// Returns true if `delimiter` separates `lines` into `rows` of columns, and is not a part of values
/// such as `user:42`, `12:30`, a URL or a name.
fn has_evident_columns(lines: &[&[u8]], rows: &[Vec<&[u8]>], delimiter: Delimiter) -> bool {
    let mut values: Vec<_> = rows.iter().filter_map(|row| row.first()).collect();
    values.sort_unstable();
    values.dedup();
    let has_distinct_values = rows.len() > 1 && values.len() == rows.len();
    let is_evident = |line: &[u8], row: &[&[u8]]| match (row, delimiter) {
        ([value, _, ..], _) if is_digest(value) => true,
        ([value, _, ..], Delimiter::Spaces) if parse_address(value).is_some() => true,
        ([value, other], Delimiter::Spaces) => {
            let is_aligned = line.trim_ascii().len() > value.len() + other.len() + 1;
            is_aligned || (is_number(other) && has_distinct_values)
        }
        ([value, other], Delimiter::Byte(_)) => {
            // The value before a time's colon has no lower-case letter.
            let is_time =
                !value.iter().any(u8::is_ascii_lowercase) && parse_address(value).is_none();
            has_distinct_values && !is_time && !other.starts_with(b"/") && !line.contains(&b' ')
        }
        _ => false,
    };
    let evident_count = (lines.iter().zip(rows))
        .filter(|(line, row)| is_evident(line, row))
        .count();
    evident_count * 2 > lines.len()
}

/// Returns the largest number of `lines` that have equally many fields, and at least two.
fn score_delimiter(delimiter: Delimiter, lines: &[&[u8]]) -> usize {
    let field_counts: Vec<usize> = lines
        .iter()
        .map(|line| split_fields(line, delimiter).len())
        .filter(|count| *count > 1)
        .collect();
    let count_matching_lines = |expected| {
        field_counts
            .iter()
            .filter(|count| *count == expected)
            .count()
    };
    field_counts
        .iter()
        .map(count_matching_lines)
        .max()
        .unwrap_or(0)
}

fn split_fields(line: &[u8], delimiter: Delimiter) -> Vec<&[u8]> {
    match delimiter {
        Delimiter::Byte(byte) => split_unquoted(line, byte),
        Delimiter::Spaces => split_tokens(line).collect(),
    }
}

/// Splits `line` at each `delimiter` outside double quotes.
pub fn split_unquoted(line: &[u8], delimiter: u8) -> Vec<&[u8]> {
    let mut is_quoted = false;
    let fields = line.split(|byte| {
        is_quoted ^= *byte == b'"';
        *byte == delimiter && !is_quoted
    });
    fields.collect()
}
