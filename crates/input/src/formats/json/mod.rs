//! Parses JSON records: concatenated values, the elements of a top-level array, or the elements of
//! the array at `--records`.
//!
//! Only one record is in memory at a time. This file steps through the containers around the
//! records, and `jiter` parses every key and value.

mod hints;
mod record;
mod syntax;

use memchr::memchr2;

use self::record::RecordParser;
pub use self::syntax::looks_like_json;
use self::syntax::{
    PathMatch, match_index, match_key, measure_leading_whitespace, parse_key, parse_value,
};
use crate::block::Block;
use crate::error::ParseError;
use crate::options::ReadOptions;
use crate::quoting::quote_list;
use crate::sink::ItemSink;

/// The maximum nesting of the containers that are open between blocks. It is also `jiter`'s limit.
const MAX_DEPTH: usize = 200;
/// The number of paths that the error for a wrong `--records` can list.
const MAX_CANDIDATE_COUNT: usize = 31;

#[derive(Clone)]
pub struct JsonParser {
    record_parser: RecordParser,
    /// The dot-separated path of the array of records in each top-level value.
    records_path: Option<String>,
    /// The containers that enclose the parser's position, outermost first.
    containers: Vec<Container>,
    /// True if the current top-level value has had an array at `records_path`.
    has_found_records: bool,
    /// The paths of the containers that were passed in the search for `records_path`.
    candidate_paths: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
struct Container {
    closing_byte: u8,
    content: Content,
    /// The number of members that the parser has entered. For records, it stops at 1.
    member_count: usize,
    /// True if the last token was a member, so that `,` or `closing_byte` must follow.
    is_after_member: bool,
}

/// What a container's members are.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Records,
    /// One of them may lead to the records, by `records_path` from this byte offset.
    PathFrom(usize),
    Irrelevant,
}

/// What the value at the parser's position is.
#[derive(Clone, Copy)]
enum Role {
    Record,
    /// It should be a container with this content.
    Container(Content),
}

impl JsonParser {
    pub fn new(options: &ReadOptions, allows_whole_records: bool) -> Self {
        Self {
            record_parser: RecordParser::new(options.field_paths.clone(), allows_whole_records),
            records_path: options.records_path.clone(),
            containers: Vec::new(),
            has_found_records: false,
            candidate_paths: Vec::new(),
        }
    }

    pub fn has_same_state(&self, other: &Self) -> bool {
        self.containers == other.containers
            && self.has_found_records == other.has_found_records
            && self.candidate_paths == other.candidate_paths
    }

    /// Passes the complete records of `block` to `sink`, and returns the number of bytes consumed.
    pub fn parse_block(
        &mut self,
        block: Block,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        let mut offset = 0;
        loop {
            offset += measure_leading_whitespace(&block.text[offset..]);
            if offset == block.text.len() {
                break;
            }
            let end_offset = match self.containers.last() {
                // JSON Lines, the most common case, needs none of the checks below.
                None if block.text[offset] == b'{' && self.records_path.is_none() => {
                    self.record_parser.parse_record(block, offset, true, sink)?
                }
                None => self.parse_top_level(block, offset, sink)?,
                Some(&container) => self.parse_in_container(container, block, offset, sink)?,
            };
            match end_offset {
                Some(end_offset) => offset = end_offset,
                None if block.is_last => break,
                None => return Ok(offset),
            }
        }
        match self.containers.last() {
            Some(container) if block.is_last => Err(ParseError::for_source(format!(
                "the input is truncated: it has no closing `{}`",
                char::from(container.closing_byte)
            ))),
            _ => Ok(offset),
        }
    }

    /// Takes one step from `offset`, outside all containers. Like the methods below, it returns the
    /// offset after that step, or `None` with no change of state if it needs more text.
    fn parse_top_level(
        &mut self,
        block: Block,
        offset: usize,
        sink: &mut impl ItemSink,
    ) -> Result<Option<usize>, ParseError> {
        let text = &block.text[offset..];
        let role = match text {
            // A comment, a Markdown code fence, or too little of one to decide.
            [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', ..] | [b'/' | b'`'] => {
                let comment_len =
                    memchr2(b'\n', b'\r', text).or(block.is_last.then_some(text.len()));
                return Ok(comment_len.map(|len| offset + len));
            }
            [b'[' | b'{', ..] if self.records_path.is_some() => {
                self.has_found_records = false;
                Role::Container(Content::PathFrom(0))
            }
            _ if self.records_path.is_some() => return Err(self.build_path_error()),
            // With an index as the field, an array that starts with a scalar is one record.
            [b'[', elements @ ..] if self.record_parser.selects_index() => {
                match elements.trim_ascii_start() {
                    [] if !block.is_last => return Ok(None),
                    [] | [b'[' | b'{' | b']', ..] => Role::Container(Content::Records),
                    _ => Role::Record,
                }
            }
            [b'[', ..] => Role::Container(Content::Records),
            _ => Role::Record,
        };
        self.parse_role(role, block, offset, sink)
    }

    #[inline]
    fn parse_in_container(
        &mut self,
        container: Container,
        block: Block,
        offset: usize,
        sink: &mut impl ItemSink,
    ) -> Result<Option<usize>, ParseError> {
        let depth = self.containers.len();
        let byte = block.text[offset];
        if byte == container.closing_byte
            && (container.is_after_member || container.member_count == 0)
        {
            self.containers.pop();
            if depth == 1 && self.records_path.is_some() && !self.has_found_records {
                return Err(self.build_path_error());
            }
            return Ok(Some(offset + 1));
        }
        if container.is_after_member {
            if byte != b',' {
                let closing = char::from(container.closing_byte);
                let reason = format!("is not JSON: expected `,` or `{closing}`");
                return Err(ParseError::for_line(offset, reason));
            }
            self.containers[depth - 1].is_after_member = false;
            return Ok(Some(offset + 1));
        }
        let end_offset = match container.content {
            Content::Records => self.parse_role(Role::Record, block, offset, sink)?,
            _ => self.parse_member(container, block, offset, sink)?,
        };
        if end_offset.is_some() {
            self.containers[depth - 1].is_after_member = true;
            self.containers[depth - 1].member_count = match container.content {
                Content::Records => 1,
                _ => container.member_count + 1,
            };
        }
        Ok(end_offset)
    }

    /// Parses the key of a member that is not a record, and enters or skips its value.
    fn parse_member(
        &mut self,
        container: Container,
        block: Block,
        mut offset: usize,
        sink: &mut impl ItemSink,
    ) -> Result<Option<usize>, ParseError> {
        let mut key = None;
        if container.closing_byte == b'}' {
            let Some((text, value_offset)) = parse_key(block, offset)? else {
                return Ok(None);
            };
            (key, offset) = (Some(text), value_offset);
        }
        let mut content = Content::Irrelevant;
        if let (Content::PathFrom(path_offset), Some(path)) =
            (container.content, &self.records_path)
        {
            let (matched_path, remaining_path) = path.split_at(path_offset);
            let path_match = match &key {
                Some(key) => match_key(remaining_path, key),
                None => match_index(remaining_path, container.member_count),
            };
            match (path_match, block.text[offset]) {
                (PathMatch::Complete, b'[') => content = Content::Records,
                (PathMatch::Prefix(rest), _) => {
                    content = Content::PathFrom(path.len() - rest.len())
                }
                (_, b'[' | b'{') if self.candidate_paths.len() < MAX_CANDIDATE_COUNT => {
                    let segment = key.unwrap_or_else(|| container.member_count.to_string());
                    self.candidate_paths
                        .push(format!("{matched_path}{segment}"));
                }
                _ => {}
            }
        }
        self.parse_role(Role::Container(content), block, offset, sink)
    }

    /// Parses, enters or skips the value at `offset`.
    #[inline]
    fn parse_role(
        &mut self,
        role: Role,
        block: Block,
        offset: usize,
        sink: &mut impl ItemSink,
    ) -> Result<Option<usize>, ParseError> {
        let Role::Container(content) = role else {
            let is_top_level = self.containers.is_empty();
            return self
                .record_parser
                .parse_record(block, offset, is_top_level, sink);
        };
        let closing_byte = match block.text[offset] {
            b'[' => Some(b']'),
            b'{' => Some(b'}'),
            _ => None,
        };
        // An irrelevant container is entered only if it continues beyond the block.
        if closing_byte.is_none() || matches!(content, Content::Irrelevant) {
            let skipped = parse_value(block, offset, |jiter| jiter.next_skip())?;
            if skipped.is_some() || closing_byte.is_none() {
                return Ok(skipped.map(|((), end_offset)| end_offset));
            }
        }
        if self.containers.len() == MAX_DEPTH {
            let reason = format!("has more than {MAX_DEPTH} nested arrays and objects");
            return Err(ParseError::for_line(offset, reason));
        }
        self.has_found_records |= matches!(content, Content::Records);
        self.containers
            .extend(closing_byte.map(|closing_byte| Container {
                closing_byte,
                content,
                member_count: 0,
                is_after_member: false,
            }));
        Ok(Some(offset + 1))
    }

    #[cold]
    fn build_path_error(&self) -> ParseError {
        let path = self.records_path.as_deref().unwrap_or_default();
        let candidates = match &self.candidate_paths[..] {
            [] => String::new(),
            paths => format!("; its arrays and objects there are {}", quote_list(paths)),
        };
        ParseError::for_source(format!(
            "the input has no array at --records {path:?}{candidates}"
        ))
    }
}
