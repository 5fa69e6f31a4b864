//! Selects the parser for a source. Each format has its own module.

mod csv;
mod hosts;
mod json;
mod lines;
mod structure_check;
mod tokens;

use anyhow::{Result, ensure};

use self::csv::CsvParser;
use self::hosts::HostsParser;
use self::json::JsonParser;
use self::lines::LinesParser;
use crate::block::Block;
use crate::error::ParseError;
use crate::options::{Format, Operation, ReadOptions};
use crate::sink::ItemSink;

/// The parser of one source, with the state that it keeps between blocks.
pub enum Parser {
    Lines(LinesParser),
    Hosts(HostsParser),
    Csv(Box<CsvParser>),
    Json(JsonParser),
}

impl Parser {
    /// Creates the parser for the format that `options` or `file_name` select. The default format
    /// is [`Format::Lines`].
    pub fn new(file_name: &str, options: &ReadOptions, operation: Operation) -> Result<Self> {
        let allows_whole_records = operation == Operation::Dedupe;
        ensure!(
            allows_whole_records || options.columns.len().max(options.field_paths.len()) <= 1,
            "only dedupe accepts several --column or --field options, which form a composite key"
        );
        let create_csv_parser = |default_delimiter| {
            // A file that is named as CSV and has none of CSV's delimiters has a single column.
            let is_csv_file = file_name.ends_with(".csv");
            let parser = CsvParser::new(
                options,
                default_delimiter,
                is_csv_file,
                allows_whole_records,
            );
            Self::Csv(Box::new(parser))
        };
        Ok(match select_format(file_name, options)? {
            None => {
                let checks_structure = !(allows_whole_records || options.is_exact);
                Self::Lines(LinesParser::new(options.is_exact, checks_structure))
            }
            Some(Format::Lines) => Self::Lines(LinesParser::new(options.is_exact, false)),
            Some(Format::Hosts) => Self::Hosts(HostsParser::default()),
            Some(Format::Csv) => create_csv_parser(b','),
            Some(Format::Tsv) => create_csv_parser(b'\t'),
            Some(Format::Json) => Self::Json(JsonParser::new(options, allows_whole_records)),
        })
    }

    /// Passes the complete records of `block` to `sink`, and returns the number of bytes consumed.
    pub fn parse_block(
        &mut self,
        block: Block,
        sink: &mut impl ItemSink,
    ) -> Result<usize, ParseError> {
        match self {
            Self::Lines(parser) => parser.parse_block(block, sink),
            Self::Hosts(parser) => parser.parse_block(block, sink),
            Self::Csv(parser) => parser.parse_block(block, sink),
            Self::Json(parser) => parser.parse_block(block, sink),
        }
    }

    /// Returns a parser in the same state, or `None` while the first records still determine it.
    pub fn try_fork(&self) -> Option<Self> {
        Some(match self {
            Self::Lines(parser) => Self::Lines(parser.try_fork()?),
            Self::Hosts(parser) => Self::Hosts(parser.clone()),
            Self::Csv(parser) => Self::Csv(Box::new(parser.try_fork()?)),
            Self::Json(parser) => Self::Json(parser.clone()),
        })
    }

    /// Returns true if this [fork](Self::try_fork) would parse any further text as `original` does.
    pub fn has_same_state(&self, original: &Self) -> bool {
        match (self, original) {
            (Self::Hosts(fork), Self::Hosts(original)) => fork == original,
            (Self::Json(fork), Self::Json(original)) => fork.has_same_state(original),
            (Self::Csv(fork), Self::Csv(original)) => fork.has_same_state(original),
            // A line parser's state is final once it can be forked.
            _ => true,
        }
    }

    /// Returns the remedy to suggest for a record that exceeds the maximum length.
    pub fn get_long_record_hint(&self) -> &'static str {
        match self {
            Self::Lines(parser) => parser.get_long_record_hint(),
            Self::Hosts(_) => "put one hostname on each line",
            Self::Csv(_) => "check that its quotes are closed",
            Self::Json(_) => "if the records are in an array within it, select that with --records",
        }
    }
}

/// Returns `options.format`, or else the format that the other options imply, or else the format of
/// `file_name`. Fails if an option does not apply to that format.
fn select_format(file_name: &str, options: &ReadOptions) -> Result<Option<Format>> {
    let file_name_format = match file_name.rsplit_once('.') {
        Some((_, "csv")) => Some(Format::Csv),
        Some((_, "tsv")) => Some(Format::Tsv),
        Some((_, "json" | "jsonl" | "ndjson" | "geojson")) => Some(Format::Json),
        _ => (file_name == "hosts").then_some(Format::Hosts),
    };
    let has_csv_option =
        !options.columns.is_empty() || options.has_header || options.delimiter.is_some();
    let has_json_option = !options.field_paths.is_empty() || options.records_path.is_some();
    let format = match options.format {
        Some(format) => Some(format),
        None if has_json_option => Some(Format::Json),
        None if has_csv_option && file_name_format != Some(Format::Tsv) => Some(Format::Csv),
        None => file_name_format,
    };
    ensure!(
        !has_csv_option || matches!(format, Some(Format::Csv | Format::Tsv)),
        "--column, --header and --delimiter need --format csv or tsv"
    );
    ensure!(
        !has_json_option || format == Some(Format::Json),
        "--field needs --format json, and so does --records"
    );
    Ok(format)
}
