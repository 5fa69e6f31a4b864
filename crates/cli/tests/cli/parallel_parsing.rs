//! Parsing on all cores gives the same items, records and errors as sequential parsing.

use std::io::Cursor;

use bloomgate_input::{BlockReader, Column, Format, ItemSink, Operation, ReadOptions};

/// Every call of a parser on its sink, in order.
#[derive(Default)]
struct EventLog(Vec<(&'static str, Vec<u8>)>);

impl ItemSink for EventLog {
    fn push_item(&mut self, item: &[u8]) {
        self.0.push(("item", item.to_vec()));
    }

    fn end_record(&mut self, text: &[u8]) {
        self.0.push(("record", text.trim_ascii().to_vec()));
    }

    fn skip_rule(&mut self) {
        self.0.push(("skipped", Vec::new()));
    }
}

/// Returns the events, or the error message.
fn parse_text(
    text: &[u8],
    options: &ReadOptions,
    block_bytes: usize,
    is_parallel: bool,
) -> Result<Vec<(&'static str, Vec<u8>)>, String> {
    let stream = Box::new(Cursor::new(text.to_vec()));
    let mut reader =
        BlockReader::new(stream, "input", options, Operation::Load, block_bytes).unwrap();
    if is_parallel {
        reader.enable_parallel_parsing();
    }
    let mut events = Vec::new();
    loop {
        let (logs, has_more) = reader
            .read_blocks(EventLog::default)
            .map_err(|error| error.to_string())?;
        events.extend(logs.into_iter().flat_map(|log| log.0));
        if !has_more {
            return Ok(events);
        }
    }
}

/// A kind of file. `#` in a record stands for its index.
struct Sample {
    options: ReadOptions,
    prefix: &'static str,
    common_record: &'static str,
    /// Records that span lines or change the parser's state.
    rare_records: &'static [&'static str],
    invalid_record: &'static str,
    suffix: &'static str,
}

fn list_samples() -> [Sample; 5] {
    let select_format = |format| ReadOptions {
        format: Some(format),
        ..ReadOptions::default()
    };
    let select_field = || ReadOptions {
        field_paths: vec!["id".to_owned()],
        ..ReadOptions::default()
    };
    [
        Sample {
            options: ReadOptions::default(),
            prefix: "",
            common_record: "user#\n",
            rare_records: &["\r\n", " é# \r\n", "a#\rb#\n"],
            invalid_record: "\0\n",
            suffix: "last",
        },
        Sample {
            options: ReadOptions {
                columns: vec![Column::Name("id".to_owned())],
                ..ReadOptions::default()
            },
            prefix: "name,id\n",
            common_record: "Ada,#\n",
            rare_records: &[
                "\"a\nb,c\nd,e\nf,g\n\",#\n",
                "\"\"\"\n\",\"x\n#\"\r\n",
                "\n",
            ],
            invalid_record: "a,b,c\n",
            suffix: "Bob,last",
        },
        Sample {
            options: select_field(),
            prefix: "",
            common_record: "{\"id\":#}\n",
            rare_records: &["{\"id\":#,\"a\":[\n{\"id\":1}\n,\n{\"id\":2}\n]}\n", "\n"],
            invalid_record: "{\"id\":}\n",
            suffix: "",
        },
        Sample {
            options: select_field(),
            prefix: "[\n",
            common_record: "{\"id\":#},\n",
            rare_records: &[
                "{\"id\":#,\"a\":[\n{\"id\":1},\n{\"id\":2},\n3]},\n",
                "{\"id\":#}\n,",
            ],
            invalid_record: "{\"id\":1} 2,\n",
            suffix: "{\"id\":0}]\n",
        },
        Sample {
            options: select_format(Format::Hosts),
            prefix: "",
            common_record: "0.0.0.0 host#.example\n",
            rare_records: &["||ads#.example^\n", "@@||good.example^\n", "! comment\n"],
            invalid_record: "\0\n",
            suffix: "",
        },
    ]
}

#[test]
fn parallel_parsing_equals_sequential_parsing() {
    const RECORD_COUNT: usize = 2_000;
    let mut rng = fastrand::Rng::with_seed(1);
    for sample in list_samples() {
        for has_error in [false, true].repeat(10) {
            let (rare_interval, error_index) = (rng.usize(2..200), rng.usize(200..RECORD_COUNT));
            let mut text = sample.prefix.to_owned();
            for index in 0..RECORD_COUNT {
                let record = match rng.usize(..rare_interval) {
                    _ if has_error && index == error_index => sample.invalid_record,
                    0 => sample.rare_records[rng.usize(..sample.rare_records.len())],
                    _ => sample.common_record,
                };
                text += &record.replace('#', &index.to_string());
            }
            text += sample.suffix;
            let block_bytes = rng.usize(30..300);
            let [expected, actual] = [false, true].map(|is_parallel| {
                parse_text(text.as_bytes(), &sample.options, block_bytes, is_parallel)
            });
            assert_eq!(
                expected.is_err(),
                has_error,
                "{:?}: {:?}",
                sample.common_record,
                expected.err()
            );
            assert!(
                actual == expected,
                "{:?}, in blocks of {block_bytes} bytes",
                sample.common_record
            );
        }
    }
}
