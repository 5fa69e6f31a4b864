//! Parses hosts files and the other syntaxes of domain blocklists. Each hostname is an item.
//!
//! A line is a rule in the syntax of Adblock or dnsmasq, or else a list of hostnames and addresses
//! with an optional comment.

pub mod rules;

use bloomgate_filter::embed::text::{TextLines, trim};
use memchr::memchr2;

use super::tokens::{is_domain, is_hostname, is_sinkhole_address, parse_address, split_tokens};
use crate::block::Block;
use crate::error::ParseError;
use crate::quoting::quote_truncated;
use crate::sink::ItemSink;

#[derive(Clone, Default, PartialEq)]
pub struct HostsParser {
    /// True after an Adblock list's header. In such a list, any text is a valid rule.
    is_adblock_list: bool,
}

impl HostsParser {
    /// Passes the complete lines of `block` to `sink`, and returns the number of bytes consumed.
    pub fn parse_block(
        &mut self,
        block: Block,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        let text = block.complete_lines();
        let mut items = Vec::new();
        for line in TextLines::new(text).flatten() {
            items.clear();
            let has_no_host = match self.parse_line(line, &mut items) {
                Ok(is_rule) => is_rule && items.is_empty(),
                Err(_) if self.is_adblock_list => true,
                Err(token) => {
                    let offset = line.as_ptr().addr() - text.as_ptr().addr();
                    return Err(ParseError::for_line(offset, describe_token(token, line)));
                }
            };
            if has_no_host {
                sink.skip_rule();
            } else if !items.is_empty() {
                items.iter().for_each(|item| sink.push_item(item));
                sink.end_record(line);
            }
        }
        Ok(text.len())
    }

    /// Appends the items of `line`, and returns true if it is a rule. The error is an invalid token.
    fn parse_line<'a>(
        &mut self,
        line: &'a [u8],
        items: &mut Vec<&'a [u8]>,
    ) -> Result<bool, &'a [u8]> {
        if rules::is_adblock_header(line) {
            self.is_adblock_list = true;
        } else if let Some(name) = rules::parse_adblock_rule(line) {
            items.extend(name);
            return Ok(true);
        } else if let Some(names) = rules::parse_dnsmasq_line(line) {
            for name in names {
                items.push(parse_host(name).ok_or(name)?);
            }
            return Ok(true);
        } else if !is_comment(line) {
            // In an Adblock list, a fragment such as `-banner.` is a pattern.
            if self.is_adblock_list && is_hostname(line) && !is_domain(line) {
                return Ok(true);
            }
            parse_hosts_line(line, items)?;
        }
        Ok(false)
    }
}

/// Appends the hostnames of `line`, or if it has none, its addresses other than sinkholes.
fn parse_hosts_line<'a>(line: &'a [u8], items: &mut Vec<&'a [u8]>) -> Result<(), &'a [u8]> {
    let iterate_tokens = || {
        split_tokens(strip_comment(line))
            .map(trim)
            .filter(|token| !token.is_empty())
    };
    for token in iterate_tokens() {
        match parse_name(token) {
            Some(name) => items.push(name),
            None if token == b"0" || parse_address(token).is_some() => {}
            None => return Err(token),
        }
    }
    if items.is_empty() {
        items.extend(iterate_tokens().filter(|token| !is_sinkhole_address(token)));
    }
    Ok(())
}

/// Returns the hostname of `name`, `*.name` or `.name`.
fn parse_name(token: &[u8]) -> Option<&[u8]> {
    let name = token.strip_prefix(b"*.").unwrap_or(token.trim_prefix(b"."));
    is_hostname(name).then_some(name)
}

/// Returns the hostname or the address that a rule names.
fn parse_host(token: &[u8]) -> Option<&[u8]> {
    parse_name(token).or_else(|| parse_address(token).map(|_| token))
}

pub fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#' | b';' | b'!', ..])
}

/// Returns the part of `line` before any `#` or `;`.
pub fn strip_comment(line: &[u8]) -> &[u8] {
    &line[..memchr2(b'#', b';', line).unwrap_or(line.len())]
}

#[cold]
fn describe_token(token: &[u8], line: &[u8]) -> String {
    let hint = if strip_comment(line).trim_ascii_end() == token && line.contains(&b';') {
        "to load it as it is, pass --column 1 --delimiter ';' in place of the format hosts"
    } else if token == line {
        "to load each line as it is, pass --format lines"
    } else {
        "if the lines have columns, pass --format csv and select one, as in --column 1"
    };
    format!(
        "has {}, which is neither a hostname nor an address; {hint}",
        quote_truncated(token)
    )
}
