//! Fuzzes the input formats. The items of a text must not depend on how it is split into reads.
#![no_main]

use std::io::Cursor;
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use bloomgate_input::{BlockReader, Column, Delimiter, Format, ItemSink, Operation, ReadOptions};

static OPTION_SETS: LazyLock<[ReadOptions; 18]> = LazyLock::new(|| {
    let select_format = |format| ReadOptions {
        format: Some(format),
        ..ReadOptions::default()
    };
    let select_column = |column| ReadOptions {
        columns: vec![column],
        ..ReadOptions::default()
    };
    let select_id_column = || select_column(Column::Name("id".to_owned()));
    let select_column_number =
        |number| select_column(Column::Number(NonZeroUsize::new(number).unwrap()));
    let select_records = |records_path: Option<&str>, field_paths: &[&str]| ReadOptions {
        records_path: records_path.map(str::to_owned),
        field_paths: field_paths.iter().copied().map(str::to_owned).collect(),
        ..ReadOptions::default()
    };
    [
        // With no format, the structure check runs.
        ReadOptions::default(),
        select_column_number(1),
        ReadOptions {
            delimiter: Some(Delimiter::Spaces),
            ..select_column_number(2)
        },
        ReadOptions {
            columns: vec![
                Column::Name("id".to_owned()),
                Column::Number(NonZeroUsize::MIN),
            ],
            ..ReadOptions::default()
        },
        select_records(Some("a.0"), &[]),
        select_records(Some("a"), &["b", "0"]),
        select_records(None, &["0"]),
        select_format(Format::Lines),
        ReadOptions {
            is_exact: true,
            ..ReadOptions::default()
        },
        select_format(Format::Hosts),
        select_format(Format::Json),
        ReadOptions {
            field_paths: vec!["a.b".to_owned()],
            ..ReadOptions::default()
        },
        select_format(Format::Csv),
        select_id_column(),
        ReadOptions {
            has_header: true,
            ..select_column_number(2)
        },
        ReadOptions {
            delimiter: Some(Delimiter::Byte(b';')),
            ..select_column_number(2)
        },
        ReadOptions {
            format: Some(Format::Tsv),
            ..select_id_column()
        },
        ReadOptions {
            delimiter: Some(Delimiter::Byte(b',')),
            is_exact: true,
            ..select_column_number(1)
        },
    ]
});

struct ItemCollector(Vec<Vec<u8>>);

impl ItemSink for ItemCollector {
    fn push_item(&mut self, item: &[u8]) {
        self.0.push(item.to_vec());
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &[u8])| {
    let (selector, block_bytes, text) = input;
    let Some(options) = OPTION_SETS.get(usize::from(selector / 2)) else {
        return;
    };
    let operation = [Operation::Load, Operation::Dedupe][usize::from(selector % 2)];
    let expected = read_items(text, options, operation, text.len() + 1);
    let actual = read_items(text, options, operation, usize::from(block_bytes) + 1);
    if let (Some(expected), Some(actual)) = (expected, actual)
        && !detects_delimiter(options)
    {
        assert_eq!(expected, actual);
    }
});

/// Parses `text` in reads of at most `block_bytes`. Returns `None` if the text is rejected.
fn read_items(
    text: &[u8],
    options: &ReadOptions,
    operation: Operation,
    block_bytes: usize,
) -> Option<Vec<Vec<u8>>> {
    let stream = Box::new(Cursor::new(text.to_vec()));
    let mut reader = BlockReader::new(stream, "input", options, operation, block_bytes).ok()?;
    let mut collector = ItemCollector(Vec::new());
    while reader.read_block(&mut collector).ok()? {}
    Some(collector.0)
}

/// Returns true if the CSV delimiter is detected from the first read. The reader does not wait for
/// more of a stream, so with these options the items can depend on the size of that read.
fn detects_delimiter(options: &ReadOptions) -> bool {
    options.delimiter.is_none()
        && matches!(
            (options.format, &options.columns[..]),
            (Some(Format::Csv), []) | (None, [Column::Number(_)])
        )
}
