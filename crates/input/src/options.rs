//! The options that select an input's sources, format and encoding.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};

/// How to read an input. Error messages name these options by the CLI's flags.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The files to read, in order. An empty list, or the path `-`, selects standard input.
    pub paths: Vec<PathBuf>,
    /// `--format`. If `None`, it is inferred from the other options and from each file's name.
    pub format: Option<Format>,
    /// `--column`: the CSV column that contains the items. Several form a composite key.
    pub columns: Vec<Column>,
    /// `--header`: the first CSV row is a header. [`Column::Name`] implies this.
    pub has_header: bool,
    /// `--delimiter`: the CSV field delimiter. If `None`, it is detected.
    pub delimiter: Option<Delimiter>,
    /// `--field`: the dot-separated path of the item in a JSON record, such as `user.id`. Several
    /// form a composite key.
    pub field_paths: Vec<String>,
    /// `--records`: the path of the array of records in a JSON document.
    pub records_path: Option<String>,
    /// `--encoding`. If `None`, it is UTF-8, or the encoding that a byte-order mark declares.
    pub encoding: Option<TextEncoding>,
    /// `--exact`: keep whitespace, byte-order marks, invalid UTF-8 and empty items.
    pub is_exact: bool,
}

impl ReadOptions {
    /// Returns `encoding` unless it is UTF-8, which needs no decoder.
    pub(crate) fn non_utf8_encoding(&self) -> Option<TextEncoding> {
        self.encoding
            .filter(|encoding| *encoding != TextEncoding::Standard(UTF_8))
    }
}

/// The character encoding of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextEncoding {
    /// The Encoding Standard maps ASCII's labels to windows-1252, in which every byte is valid.
    Ascii,
    /// An encoding of the WHATWG Encoding Standard.
    Standard(&'static Encoding),
}

impl TextEncoding {
    /// Returns the encoding that `label` names, in any letter case.
    pub fn from_label(label: &str) -> Option<Self> {
        match label.trim().to_ascii_lowercase().as_str() {
            "ascii" | "us-ascii" | "ansi_x3.4-1968" => Some(Self::Ascii),
            label => Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Standard),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ascii => "ASCII",
            Self::Standard(encoding) => encoding.name(),
        }
    }
}

/// What separates the fields of a CSV row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    Byte(u8),
    /// One or more spaces. Fields cannot be quoted.
    Spaces,
}

/// The format of an input's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One item per line.
    Lines,
    /// Delimited fields.
    Csv,
    /// Fields delimited by tabs.
    Tsv,
    /// JSON records, concatenated or in an array.
    Json,
    /// A hosts file or a domain blocklist.
    Hosts,
}

/// Selects a CSV column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// The column's name in the header.
    Name(String),
    /// The column's 1-based position.
    Number(NonZeroUsize),
}

/// The operation that consumes the items. It selects the validation and the content of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    /// The last record of a stream must have a line terminator.
    Remove,
    /// Batches retain their records, for output.
    Check,
    /// Batches retain their records. If no column or field is selected, a whole record is the item,
    /// so text with no stated format may have any structure.
    Dedupe,
}
