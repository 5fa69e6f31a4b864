//! Parses CSV and TSV: skips the rows that are not data, and extracts the item of each other row.

pub mod delimiter;
mod layout;
mod rows;

use bloomgate_filter::embed::text::trim;

use self::layout::{CsvLayout, LayoutDetector};
use self::rows::{Row, RowReader, is_comment};
use crate::block::Block;
use crate::composite::append_key_part;
use crate::error::ParseError;
use crate::options::{Column, ReadOptions};
use crate::quoting::quote_list;
use crate::sink::ItemSink;

pub struct CsvParser {
    detector: LayoutDetector,
    /// True if a row with several fields is itself the item when no column is selected.
    allows_whole_rows: bool,
    /// True if fields are not trimmed, and an empty field is an item.
    is_exact: bool,
    /// `None` until the layout has been detected.
    state: Option<(CsvLayout, RowReader)>,
    /// True once a row has had an item.
    has_data: bool,
    /// The composite key of the current row. The allocation is reused for every row.
    key_buffer: Vec<u8>,
}

impl CsvParser {
    pub fn new(
        options: &ReadOptions,
        default_delimiter: u8,
        is_csv_file: bool,
        allows_whole_rows: bool,
    ) -> Self {
        Self {
            detector: LayoutDetector {
                columns: options.columns.clone(),
                has_header: options.has_header,
                delimiter: options.delimiter,
                default_delimiter,
                is_csv_file,
            },
            allows_whole_rows,
            is_exact: options.is_exact,
            state: None,
            has_data: false,
            key_buffer: Vec::new(),
        }
    }

    pub fn try_fork(&self) -> Option<Self> {
        let (layout, _) = self.state.as_ref()?;
        Some(Self {
            detector: self.detector.clone(),
            state: Some((layout.clone(), RowReader::new(layout.delimiter))),
            key_buffer: Vec::new(),
            ..*self
        })
    }

    pub fn has_same_state(&self, original: &Self) -> bool {
        self.has_data == original.has_data
    }

    /// Passes the complete rows of `block` to `sink`, and returns the number of bytes consumed.
    pub fn parse_block(
        &mut self,
        block: Block,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        let mut offset = 0;
        let (layout, mut row_reader) = match self.state.take() {
            Some(state) => state,
            None => {
                let Some(layout) = self.detector.detect_layout(block)? else {
                    return Ok(0);
                };
                if let Some(header_range) = layout.header_range.clone() {
                    sink.set_header(&block.text[header_range]);
                }
                offset = layout.data_offset;
                let row_reader = RowReader::new(layout.delimiter);
                (layout, row_reader)
            }
        };
        while let Some(row) = row_reader.read_row(block, &mut offset)? {
            self.emit_row(&layout, &row, sink)
                .map_err(|reason| ParseError::for_line(row.offset, reason))?;
        }
        self.state = Some((layout, row_reader));
        Ok(offset)
    }

    /// Passes the item and the text of `row` to `sink`, unless the row is blank or a comment.
    #[inline]
    fn emit_row(
        &mut self,
        layout: &CsvLayout,
        row: &Row,
        sink: &mut impl ItemSink,
    ) -> Result<(), String> {
        if self.detector.columns.is_empty() && self.allows_whole_rows && row.field_count() > 1 {
            if !trim(row.strip_terminator()).is_empty() {
                sink.push_item(row.strip_terminator());
                sink.end_record(row.text);
            }
            return Ok(());
        }
        let get_value = |index: &usize| {
            let field = row.get_field(*index).unwrap_or_default();
            if self.is_exact { field } else { trim(field) }
        };
        let item = get_value(&layout.column_indices[0]);
        let is_composite = layout.column_indices.len() > 1;
        let is_well_formed = !item.is_empty()
            && layout
                .field_count
                .is_none_or(|expected| expected == row.field_count());
        if !(is_well_formed && self.has_data) || is_composite {
            let validation = self.validate_field_count(layout, row);
            // A row that starts with `#` can also be data, so it is a comment only with further
            // evidence: it is malformed, has one field, or is prose above the first item.
            let is_skipped_comment = layout.has_multiple_columns
                && is_comment(row.text)
                && (validation.is_err()
                    || row.is_comment()
                    || (!self.has_data && matches!(row.text, [b'#', b' ' | b'\t', ..])));
            if is_skipped_comment || (row.is_blank() && !is_well_formed) {
                return Ok(());
            }
            validation?;
        }
        let values = layout.column_indices.iter().map(get_value);
        if self.is_exact || !item.is_empty() || values.clone().any(|value| !value.is_empty()) {
            if is_composite {
                self.key_buffer.clear();
                values.for_each(|value| append_key_part(&mut self.key_buffer, Some(value)));
            }
            sink.push_item(if is_composite { &self.key_buffer } else { item });
            self.has_data = true;
        }
        sink.end_record(row.text);
        Ok(())
    }

    /// Rejects a row that lacks a selected field, or whose extra fields may have shifted it.
    #[cold]
    fn validate_field_count(&self, layout: &CsvLayout, row: &Row) -> Result<(), String> {
        let quote_fields = || quote_list(row.fields().map(trim));
        let has_extra_fields = |expected| {
            row.fields()
                .skip(expected)
                .any(|field| !trim(field).is_empty())
        };
        let columns = &self.detector.columns;
        let missing_column = (columns.iter().zip(&layout.column_indices))
            .find(|(_, index)| row.field_count() <= **index);
        match (layout.field_count, missing_column) {
            _ if columns.is_empty() && has_extra_fields(1) => Err(format!(
                "has several columns: {}; choose one with --column, by its name or its number",
                quote_fields()
            )),
            (Some(expected), _) if has_extra_fields(expected) => Err(format!(
                "has more fields than the {} {expected}: {}; quote any field that contains the delimiter, \
                 or pass the correct --delimiter",
                if layout.header_range.is_some() {
                    "header's"
                } else {
                    "first rows'"
                },
                quote_fields()
            )),
            (_, Some((Column::Name(name), _))) => Err(format!(
                "ends before the column {name:?}: {}",
                quote_fields()
            )),
            (_, Some((Column::Number(number), _))) => Err(format!(
                "has no column {number}: {}; if a title precedes the header, pass the column's name to --column",
                quote_fields()
            )),
            _ => Ok(()),
        }
    }
}
