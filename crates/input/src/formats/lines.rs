//! Parses text with one item per line.

use bloomgate_filter::embed::text::TextLines;
use memchr::memchr_iter;

use super::structure_check::StructureCheck;
use crate::block::Block;
use crate::error::ParseError;
use crate::sink::ItemSink;

const CARRIAGE_RETURN_HINT: &str = "if its lines end in carriage returns alone, omit --exact";

pub struct LinesParser {
    /// True if lines are split only at LF, and are neither trimmed nor skipped when empty.
    is_exact: bool,
    /// `None` if the format is stated, and once the first lines have passed the check.
    structure_check: Option<StructureCheck>,
    /// True once a line has been parsed in exact mode.
    has_parsed_line: bool,
}

impl LinesParser {
    pub fn new(is_exact: bool, checks_structure: bool) -> Self {
        Self {
            is_exact,
            structure_check: checks_structure.then(StructureCheck::default),
            has_parsed_line: false,
        }
    }

    pub fn try_fork(&self) -> Option<Self> {
        let is_final = self.structure_check.is_none() && self.has_parsed_line == self.is_exact;
        is_final.then_some(Self {
            structure_check: None,
            ..*self
        })
    }

    /// Passes the complete lines of `block` to `sink`, and returns the number of bytes consumed.
    pub fn parse_block(
        &mut self,
        block: Block,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        if self.is_exact {
            return self.parse_exact_lines(block, sink);
        }
        let text = block.complete_lines();
        if let Some(check) = &mut self.structure_check
            && !check.check_block(block)?
        {
            self.structure_check = None;
        }
        // `flatten` would prevent `TextLines::next` from being inlined, which doubles its time.
        for line in TextLines::new(text) {
            let Some(item) = line else { continue };
            sink.push_item(item);
        }
        Ok(text.len())
    }

    fn parse_exact_lines(
        &mut self,
        block: Block,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        let text = block.complete_lf_lines();
        if block.is_last && !self.has_parsed_line && text.trim_ascii_end().contains(&b'\r') {
            return Err(ParseError::for_source(format!(
                "the input has no line feed; {CARRIAGE_RETURN_HINT}"
            )));
        }
        let mut line_start = 0;
        for line_end in memchr_iter(b'\n', text) {
            sink.push_item(&text[line_start..line_end]);
            line_start = line_end + 1;
        }
        if line_start < text.len() {
            sink.push_item(&text[line_start..]);
        }
        self.has_parsed_line |= !text.is_empty();
        Ok(text.len())
    }

    /// Returns the remedy to suggest for a line that exceeds the maximum length.
    pub fn get_long_record_hint(&self) -> &'static str {
        if self.is_exact {
            CARRIAGE_RETURN_HINT
        } else {
            "put one item on each line"
        }
    }
}
