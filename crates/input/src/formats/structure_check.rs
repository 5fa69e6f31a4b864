//! Rejects input with no stated format whose first lines are evidently structured. Its whole lines
//! would load without an error, and the filter would lack the values that they list.
//!
//! The check never changes how input is read. It needs strong evidence, since plain lists contain
//! commas, colons and spaces too.

use bloomgate_filter::embed::text::TextLines;

use super::csv::delimiter::split_unquoted;
use super::hosts::{self, rules};
use super::json;
use super::tokens::{
    is_digest, is_domain, is_hostname, is_number, is_sinkhole_address, parse_address, split_tokens,
};
use crate::block::Block;
use crate::error::ParseError;
use crate::quoting::quote_truncated;

/// The number of entries, which are the lines other than comments, after which the check ends.
const SAMPLE_ENTRY_COUNT: usize = 20;
/// The check also ends after this much text, and reads no more of one line.
const MAX_SAMPLE_BYTES: usize = 64 << 10;
/// An incomplete first line is checked for JSON once it has this many bytes.
const MIN_JSON_PREFIX_BYTES: usize = 4096;
/// The number of lines such as `word 12` that are evidence of columns. Fewer can be names.
const MIN_WORD_COUNT_LINES: usize = 10;

const HOSTS_HINT: &str = "pass --format hosts to load its hostnames or addresses";
const COLUMN_HINT: &str = "select one by its number or its name, as in --column 1";

/// Returns the line that is evidence of one kind of structure.
type FindEvidence = for<'a> fn(&Sample<'a>) -> Option<&'a [u8]>;

/// Each kind of structure, its detector, and the remedy.
const STRUCTURES: [(&str, FindEvidence, &str); 6] = [
    (
        "an SQL client's table",
        find_table_border,
        "print only the values, with psql -At or mysql -BN",
    ),
    (
        "a hosts file or a blocklist",
        find_blocklist_line,
        HOSTS_HINT,
    ),
    ("a table with columns", find_delimited_row, COLUMN_HINT),
    ("a table with columns", find_value_with_count, COLUMN_HINT),
    (
        "a table with columns",
        |sample| find_consistent_row(sample, b'|'),
        "pass --delimiter '|', and select one, as in --column 1",
    ),
    (
        "a column of quoted values",
        find_quoted_value,
        "pass --format csv to remove the quotes",
    ),
];

/// The text that the check has seen so far. A stream can deliver it over several blocks.
#[derive(Default)]
pub struct StructureCheck {
    text: Vec<u8>,
}

/// The first trimmed, non-blank lines.
struct Sample<'a> {
    /// The untrimmed text.
    text: &'a [u8],
    lines: Vec<&'a [u8]>,
    /// The lines that are not comments.
    entries: Vec<&'a [u8]>,
}

impl StructureCheck {
    /// Checks the complete lines of `block`, with the earlier ones. Returns true if it needs more.
    pub fn check_block(&mut self, block: Block) -> Result<bool, ParseError> {
        let new_text = block.complete_lines();
        if new_text.is_empty() && block.text.len() < MIN_JSON_PREFIX_BYTES {
            return Ok(true);
        }
        let is_inconclusive = |line: &[u8]| hosts::is_comment(line) || matches!(line, b"[" | b"{");
        if TextLines::new(&self.text).flatten().all(is_inconclusive) && json::looks_like_json(block)
        {
            let hint = "select a field with --field and a nested array with --records, or pass \
                        --format json for scalar values";
            let line = TextLines::new(block.text).flatten().next();
            return Err(build_error("JSON", line.unwrap_or_default(), hint));
        }
        let free_len = MAX_SAMPLE_BYTES - self.text.len();
        self.text.extend(&new_text[..new_text.len().min(free_len)]);
        let sample = Sample::new(&self.text);
        for (structure, find_evidence, hint) in STRUCTURES {
            if let Some(line) = find_evidence(&sample) {
                return Err(build_error(structure, line, hint));
            }
        }
        Ok(sample.entries.len() < SAMPLE_ENTRY_COUNT && self.text.len() < MAX_SAMPLE_BYTES)
    }
}

fn build_error(structure: &str, line: &[u8], hint: &str) -> ParseError {
    ParseError::for_source(format!(
        "the input looks like {structure}, as in the line {}; {hint}. With --format lines, each whole \
         line is an item",
        quote_truncated(line)
    ))
}

impl<'a> Sample<'a> {
    fn new(text: &'a [u8]) -> Self {
        let (mut lines, mut entries) = (Vec::new(), Vec::new());
        for line in TextLines::new(text).flatten() {
            lines.push(line);
            entries.extend((!hosts::is_comment(line)).then_some(line));
            if entries.len() == SAMPLE_ENTRY_COUNT {
                break;
            }
        }
        Self {
            text,
            lines,
            entries,
        }
    }

    /// Returns the first entry that satisfies `is_match`, if at least `min_count` do, and all but a
    /// title or a header, or else four fifths of all entries.
    fn find_typical_entry(
        &self,
        min_count: usize,
        is_match: impl Fn(&[u8]) -> bool,
    ) -> Option<&'a [u8]> {
        let iterate_matches = || self.entries.iter().copied().filter(|entry| is_match(entry));
        let match_count = iterate_matches().count();
        let has_only_heading =
            match_count >= 2 && self.entries[1..].iter().all(|entry| is_match(entry));
        let is_typical = has_only_heading || 5 * match_count >= 4 * self.entries.len();
        iterate_matches()
            .next()
            .filter(|_| match_count >= min_count && is_typical)
    }
}

/// Finds mysql's `+----+` on the first line, or psql's `----+----` below its centred header.
fn find_table_border<'a>(sample: &Sample<'a>) -> Option<&'a [u8]> {
    let is_border = |line: &[u8]| line.len() >= 3 && line.iter().all(|byte| b"-+".contains(byte));
    match sample.lines[..] {
        [border, [b'|', ..], ..] if is_border(border) => Some(border),
        [_, border, ..] if is_border(border) && sample.text.starts_with(b" ") => Some(border),
        _ => None,
    }
}

fn find_blocklist_line<'a>(sample: &Sample<'a>) -> Option<&'a [u8]> {
    let is_host = |token: &[u8]| is_domain(token) || parse_address(token).is_some();
    let is_rule = |line: &&[u8]| {
        let mut tokens = split_tokens(hosts::strip_comment(line)).peekable();
        let has_comment = |first: &[u8]| {
            line[first.len()..]
                .first()
                .is_some_and(u8::is_ascii_whitespace)
                && line.len() > hosts::strip_comment(line).len()
        };
        let is_hosts_line = match (tokens.next(), tokens.peek()) {
            (Some(first), None) => is_host(first) && has_comment(first),
            (Some(first), Some(_)) => {
                first != b"0" && is_sinkhole_address(first) && tokens.all(is_hostname)
            }
            _ => false,
        };
        is_hosts_line
            || line.starts_with(b"[Adblock")
            || rules::parse_adblock_rule(line).flatten().is_some()
            || rules::parse_dnsmasq_line(line).is_some()
    };
    let find_rule = || sample.entries.iter().copied().find(is_rule);
    // Comments and wildcards are evidence only if every entry names a host.
    let is_host_list = !sample.entries.is_empty()
        && (sample.entries.iter()).all(|entry| is_host(entry.trim_prefix(b"*.")));
    let find_decoration = || {
        let mut lines = sample.lines.iter().copied();
        lines.find(|line| is_host_list && (hosts::is_comment(line) || line.starts_with(b"*.")))
    };
    find_rule().or_else(find_decoration)
}

fn find_delimited_row<'a>(sample: &Sample<'a>) -> Option<&'a [u8]> {
    sample
        .find_typical_entry(1, |entry| entry.contains(&b'\t'))
        .or_else(|| find_consistent_row(sample, b','))
        .or_else(|| find_consistent_row(sample, b';'))
}

/// Finds a row if the typical entry has as many fields as the last or the first one.
fn find_consistent_row<'a>(sample: &Sample<'a>, delimiter: u8) -> Option<&'a [u8]> {
    let count_fields = |entry: &[u8]| {
        let fields = split_unquoted(entry, delimiter);
        if is_single_value(entry, &fields) {
            1
        } else {
            fields.len()
        }
    };
    let references = [sample.entries.first(), sample.entries.last()];
    let field_counts = references
        .into_iter()
        .flatten()
        .map(|entry| count_fields(entry));
    field_counts
        .filter(|count| *count > 1)
        .find_map(|expected| sample.find_typical_entry(2, |entry| count_fields(entry) == expected))
}

/// Returns true if the delimiters between `fields` are probably a part of the value `entry`.
fn is_single_value(entry: &[u8], fields: &[&[u8]]) -> bool {
    let [first, others @ ..] = fields else {
        return true;
    };
    let is_digit_group = |field: &&[u8]| field.len() == 3 && is_number(field);
    let is_url_or_path = entry.starts_with(b"/") || first.windows(3).any(|bytes| bytes == b"://");
    let is_prose = others.iter().any(|field| field.starts_with(b" "));
    // As in an LDAP name, or a metric with tags.
    let has_attributes = others.iter().all(|field| field.contains(&b'='));
    // As in `1,000`, or in a time with milliseconds.
    let is_grouped_number = others.iter().all(is_digit_group)
        && ((first.len() <= 3 && is_number(first)) || first.contains(&b':'));
    is_url_or_path || is_prose || has_attributes || is_grouped_number
}

/// Finds a value with a count or a score, separated by a colon or by spaces.
fn find_value_with_count<'a>(sample: &Sample<'a>) -> Option<&'a [u8]> {
    let split_pair = |entry: &[u8]| match split_tokens(entry).collect::<Vec<_>>()[..] {
        [value, count] if is_number(count) => Some((value.len(), count.len())),
        _ => None,
    };
    let has_digest_column = |entry: &[u8]| {
        let offset = entry.iter().position(|byte| b": ".contains(byte));
        offset.is_some_and(|offset| is_digest(&entry[..offset]))
    };
    let is_aligned_pair = |entry: &[u8]| {
        split_pair(entry)
            .is_some_and(|(value_len, count_len)| entry.len() > value_len + count_len + 1)
    };
    let has_address_column = |entry: &[u8]| {
        split_pair(entry).is_some_and(|(value_len, _)| parse_address(&entry[..value_len]).is_some())
    };
    // `uniq -c` right-aligns a count before each value.
    let has_leading_count = |entry: &[u8]| {
        let tokens: Vec<_> = split_tokens(entry).collect();
        sample.text.starts_with(b"  ") && tokens.len() == 2 && is_number(tokens[0])
    };
    let has_distinct_values = || {
        let mut values: Vec<_> = sample
            .entries
            .iter()
            .map(|entry| split_tokens(entry).next())
            .collect();
        values.sort_unstable();
        values.windows(2).all(|pair| pair[0] != pair[1])
    };
    sample
        .find_typical_entry(1, |entry| {
            has_digest_column(entry) || is_aligned_pair(entry)
        })
        .or_else(|| {
            sample.find_typical_entry(2, |entry| {
                has_address_column(entry) || has_leading_count(entry)
            })
        })
        .or_else(|| {
            let entry = sample
                .find_typical_entry(MIN_WORD_COUNT_LINES, |entry| split_pair(entry).is_some());
            entry.filter(|_| has_distinct_values())
        })
}

fn find_quoted_value<'a>(sample: &Sample<'a>) -> Option<&'a [u8]> {
    sample.find_typical_entry(1, |entry| matches!(entry, [b'"', .., b'"']))
}
