//! Detects the delimiter, the header and the selected columns' indices from the first rows of a CSV
//! source.

use std::ops::Range;

use bloomgate_filter::embed::text::{TextLines, trim};
use memchr::memchr2;
use unicode_normalization::UnicodeNormalization;

use super::delimiter::{
    FALLBACK_DELIMITERS, FallbackPolicy, STANDARD_DELIMITERS, detect_delimiter,
};
use super::rows::{Row, RowReader};
use crate::block::Block;
use crate::error::ParseError;
use crate::options::{Column, Delimiter};
use crate::quoting::quote_list;

/// The number of rows to search for a header. Published feeds have dozens of comment lines first.
const MAX_HEADER_SEARCH_ROWS: usize = 100;

/// The options that determine a [`CsvLayout`].
#[derive(Clone)]
pub struct LayoutDetector {
    pub columns: Vec<Column>,
    pub has_header: bool,
    /// The delimiter that `--delimiter` specifies.
    pub delimiter: Option<Delimiter>,
    /// A comma for CSV, and a tab for TSV.
    pub default_delimiter: u8,
    /// True if the source is named as CSV, so that its first column has no fallback delimiter.
    pub is_csv_file: bool,
}

/// The structure of one CSV source. Offsets are relative to the block in which it was detected.
#[derive(Clone)]
pub struct CsvLayout {
    pub delimiter: Delimiter,
    /// The 0-based index of each selected column, or of the only one. It is never empty.
    pub column_indices: Vec<usize>,
    /// True if a row needs several fields, so that a line that starts with `#` can be a comment.
    pub has_multiple_columns: bool,
    /// The expected number of fields per row, if it is known.
    pub field_count: Option<usize>,
    /// The byte range of the header row, if there is one.
    pub header_range: Option<Range<usize>>,
    /// The byte offset of the first data row.
    pub data_offset: usize,
}

impl LayoutDetector {
    /// Returns the layout, or `None` if `block` is blank or detection needs more text.
    pub fn detect_layout(&self, block: Block) -> Result<Option<CsvLayout>, ParseError> {
        if TextLines::new(block.complete_lines())
            .flatten()
            .next()
            .is_none()
        {
            return Ok(None);
        }
        // Excel declares the delimiter with a first line such as `sep=;`.
        let (declared_delimiter, start_offset) = match block.text {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => {
                (Some(Delimiter::Byte(*delimiter)), 6)
            }
            _ => (None, 0),
        };
        let delimiter = self.delimiter.or(declared_delimiter);
        let first_name = self.columns.iter().find_map(|column| match column {
            Column::Name(name) => Some(name),
            Column::Number(_) => None,
        });
        match first_name {
            Some(name) => self.detect_by_name(block, start_offset, delimiter, name),
            None => self.detect_by_index(block, start_offset, delimiter),
        }
    }

    /// Finds the header, which is the first row with a field equal to `column_name`. If `delimiter`
    /// is `None`, every candidate is tried, and the default delimiter takes precedence in a tie.
    fn detect_by_name(
        &self,
        block: Block,
        start_offset: usize,
        delimiter: Option<Delimiter>,
        column_name: &str,
    ) -> Result<Option<CsvLayout>, ParseError> {
        let mut candidates = STANDARD_DELIMITERS;
        candidates.sort_by_key(|candidate| *candidate != self.default_delimiter);
        let candidates = candidates.map(Delimiter::Byte).to_vec();
        let mut earliest_layout: Option<CsvLayout> = None;
        // The fields of the row with the most fields, which the error message lists.
        let mut widest_row = Vec::new();
        let mut is_search_complete = true;
        for delimiter in delimiter.map_or(candidates, |delimiter| vec![delimiter]) {
            let mut row_reader = RowReader::new(delimiter);
            let mut offset = start_offset;
            for _ in 0..MAX_HEADER_SEARCH_ROWS {
                let row = match row_reader.read_row(block, &mut offset) {
                    Ok(Some(row)) => row,
                    Ok(None) => {
                        is_search_complete &= block.is_last || block.is_full;
                        break;
                    }
                    // The line is a title, or a row with a different delimiter.
                    Err(_) => {
                        offset += measure_first_line(&block.text[offset..]);
                        continue;
                    }
                };
                if earliest_layout
                    .as_ref()
                    .is_some_and(|layout| layout.data_offset <= offset)
                {
                    break;
                }
                if find_column(column_name, &row)?.is_some() {
                    earliest_layout = Some(self.create_layout_with_header(&row, delimiter)?);
                    break;
                }
                if row.field_count() > widest_row.len() {
                    widest_row = row.fields().map(|field| trim(field).to_vec()).collect();
                }
            }
        }
        if earliest_layout.is_none() && is_search_complete {
            // A title or a value can contain the name as a word, so only the first row is tried.
            if delimiter.is_none() && !self.is_csv_file && widest_row.len() <= 1 {
                for delimiter in FALLBACK_DELIMITERS {
                    if let Ok(Some(layout)) = self.read_first_header(block, start_offset, delimiter)
                    {
                        return Ok(Some(layout));
                    }
                }
            }
            return Err(ParseError::for_source(format!(
                "the input has no column {column_name:?}; its columns seem to be {}. If it has no header, pass the column's number",
                quote_list(widest_row)
            )));
        }
        Ok(earliest_layout)
    }

    /// Detects the delimiter if `delimiter` is `None`, for columns that are selected by number.
    fn detect_by_index(
        &self,
        block: Block,
        start_offset: usize,
        delimiter: Option<Delimiter>,
    ) -> Result<Option<CsvLayout>, ParseError> {
        let column_indices = self.resolve_columns(None)?;
        let selects_later_column = column_indices.iter().any(|index| *index > 0);
        let policy = if selects_later_column {
            FallbackPolicy::IfConsistent
        } else if self.columns.is_empty() || self.is_csv_file {
            FallbackPolicy::Never
        } else {
            FallbackPolicy::IfEvident
        };
        let detected = match delimiter {
            None if self.default_delimiter != b'\t' => {
                detect_delimiter(&block.complete_lines()[start_offset..], policy)?
            }
            _ => None,
        };
        let default_delimiter = delimiter.unwrap_or(Delimiter::Byte(self.default_delimiter));
        let (delimiter, field_count) = detected.unwrap_or((default_delimiter, None));
        let mut layout = Some(CsvLayout {
            delimiter,
            column_indices,
            has_multiple_columns: selects_later_column
                || (detected.is_some() && !self.columns.is_empty()),
            field_count,
            header_range: None,
            data_offset: start_offset,
        });
        if self.has_header {
            layout = self.read_first_header(block, start_offset, delimiter)?;
        }
        if let Some(layout) = layout.as_mut().filter(|_| self.columns.is_empty()) {
            (layout.field_count, layout.has_multiple_columns) = (Some(1), false);
        }
        Ok(layout)
    }

    /// Takes the first row from `offset` that is neither blank nor a comment as the header.
    fn read_first_header(
        &self,
        block: Block,
        mut offset: usize,
        delimiter: Delimiter,
    ) -> Result<Option<CsvLayout>, ParseError> {
        let mut row_reader = RowReader::new(delimiter);
        while let Some(row) = row_reader.read_row(block, &mut offset)? {
            let is_comment =
                row.is_comment() || (delimiter == Delimiter::Spaces && row.text.starts_with(b"#"));
            if !row.is_blank() && !is_comment {
                return self.create_layout_with_header(&row, delimiter).map(Some);
            }
        }
        Ok(None)
    }

    fn create_layout_with_header(
        &self,
        header: &Row,
        delimiter: Delimiter,
    ) -> Result<CsvLayout, ParseError> {
        let column_indices = self.resolve_columns(Some(header))?;
        let data_offset = header.offset + header.text.len();
        Ok(CsvLayout {
            delimiter,
            has_multiple_columns: header.field_count() > 1 || column_indices != [0],
            column_indices,
            field_count: Some(header.field_count()),
            header_range: Some(header.offset..data_offset),
            data_offset,
        })
    }

    /// Returns the index of each selected column, or of the first if none is selected.
    fn resolve_columns(&self, header: Option<&Row>) -> Result<Vec<usize>, ParseError> {
        if self.columns.is_empty() {
            return Ok(vec![0]);
        }
        let resolve_column = |column: &Column| match column {
            Column::Number(number) => Ok(number.get() - 1),
            Column::Name(name) => {
                let index = header.map(|row| find_column(name, row)).transpose()?;
                index.flatten().ok_or_else(|| {
                    let names = quote_list(header.into_iter().flat_map(Row::fields).map(trim));
                    ParseError::for_source(format!(
                        "the input has no column {name:?}; its columns are {names}"
                    ))
                })
            }
        };
        self.columns.iter().map(resolve_column).collect()
    }
}

/// Returns the index of the field of `row` that equals `column_name`. Without an exact match, the
/// names are compared after [`normalize_name`]. Fails if several fields match.
fn find_column(column_name: &str, row: &Row) -> Result<Option<usize>, ParseError> {
    let find_indices = |is_match: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
        row.fields()
            .enumerate()
            .filter_map(|(index, field)| is_match(trim(field)).then_some(index))
            .collect()
    };
    let mut indices = find_indices(&|field| field == column_name.as_bytes());
    if indices.is_empty() {
        let normalized_name = normalize_name(column_name.as_bytes());
        // A header may start with `#`, but such a line without a delimiter is only a comment.
        indices =
            find_indices(&|field| !row.is_comment() && normalize_name(field) == normalized_name);
    }
    match indices[..] {
        [] => Ok(None),
        [index] => Ok(Some(index)),
        [first_index, second_index, ..] => Err(ParseError::for_line(
            row.offset,
            format!(
                "has {column_name:?} as the columns {} and {}; pass --header, and --column with a number",
                first_index + 1,
                second_index + 1
            ),
        )),
    }
}

/// Strips a leading `#` and surrounding whitespace, and converts `name` to lower case and NFC.
fn normalize_name(name: &[u8]) -> String {
    let name = trim(name.trim_prefix(b"#"));
    String::from_utf8_lossy(name).to_lowercase().nfc().collect()
}

/// Returns the length of the first line of `text`, without its terminator.
fn measure_first_line(text: &[u8]) -> usize {
    memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}
