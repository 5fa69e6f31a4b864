//! Tests of JSON input.

use std::io::Write;

use bloomgate_harness::read_peak_memory;

use crate::support::start_server_and_cli;

#[test]
fn field_is_extracted_from_json_lines_and_arrays() {
    let (_server, _, cli) = start_server_and_cli();
    let records = [
        r#"{"n":[1,{"user":{"id":"no"}}],"user":{"id":" jos\u00e9 \"\n"}}"#,
        r#"{"user": {"name": null, "id": 12345678901234567890123}}"#,
        r#"{"user.id": 1.50e3}"#,
        r#"{"user":{"id":null}}"#,
        "{\n  \"user\": {\n    \"i\\u0064\": true\n  }\n}",
    ];
    let items = [" josé \"\n", "12345678901234567890123", "1.50e3", "true"];
    let inputs = [
        records.join("\n"),
        format!("```json\n// Users\n{}\n```", records.join("\n")),
        format!("\u{feff}{}\r\n\r\n", records.join("\r\n \r\n\u{feff}")),
        format!("[{}]", records.join(",")),
        format!("[\n  {}\n]\n[]\n", records.join(" ,\n  ")),
    ];
    for input in inputs {
        cli.assert_loads_items("users --field user.id", input, &items);
    }
    for name in [
        "list.json",
        "list.JSONL",
        "list.ndjson",
        "list --format json",
    ] {
        cli.assert_loads_items(
            name,
            "[\"a.example\", -7]\n\"b\" 8",
            &["a.example", "-7", "b", "8"],
        );
    }
}

/// Shifts a record byte by byte, so that each kind of token crosses a read buffer boundary.
#[test]
fn json_tokens_may_cross_read_boundaries() {
    let (_server, _, cli) = start_server_and_cli();
    let numbers: Vec<String> = (0..250_000)
        .map(|number| format!("-{number}.5e-1"))
        .collect();
    let items: Vec<&str> = numbers.iter().map(String::as_str).collect();
    cli.assert_loads_items("numbers.json", format!("[{}]", numbers.join(",")), &items);
    let record = r#"{"a":[true,false,null,-1.5e+3],"é":"\ud83d\ude00é\n","id":-10.25E-2}"#;
    for offset in 0..=record.len() {
        let text = format!(
            "[{}{record},{record}]",
            " ".repeat((256 << 10) - 1 - offset)
        );
        cli.assert_loads_items("shifted.json --field é", text, &["😀é\n"; 2]);
    }
}

#[test]
fn invalid_json_is_rejected_with_line_number() {
    let (_server, _, cli) = start_server_and_cli();
    let cases = [
        (
            "a.jsonl",
            r#"{"url":"a","by":{"id":1}}"#,
            "with --field; its fields are \"url\", \"by.id\"",
        ),
        (
            "a.json --field id",
            "[{\"id\":1},\n{\"ID\":2}]",
            "line 2 has no field \"id\"; its fields are \"ID\"",
        ),
        (
            "a.json --field id",
            "\n{\"id\":[1]}",
            "line 2 has an array or an object as \"id\"",
        ),
        (
            "a.json --field id",
            "{\"id\":1}\n{\"id\":2,}",
            "line 2 is not JSON",
        ),
        (
            "a.json --field id",
            "{\"id\":1}\n{\"id\":2",
            "line 2 is truncated",
        ),
        ("a.json", "[1,2,", "it has no closing `]`"),
        ("a.json", "[1,2", "it has no closing `]`"),
        ("a.json", "[1 2]", "expected `,`"),
        ("a.json", "10.0.0.1\n", "line 1 is not JSON"),
        ("a.json", "1\n/a/b\n", "line 2 is not JSON"),
        (
            "a.json --field a",
            &"{\"a\":".repeat(100_000),
            "line 1 is not JSON",
        ),
    ];
    for (name, content, expected_error) in cases {
        cli.assert_load_fails(name, content, expected_error);
    }
}

#[test]
fn json_records_are_printed_unchanged() {
    let (_server, _, cli) = start_server_and_cli();
    let (record, duplicate, null_record) =
        ("{ \"id\": 1 }\r\n", "{\"id\":\"1\"}\n", "{\"id\":null}\n");
    let text = [record, duplicate, null_record, record].concat();
    assert_eq!(
        cli.run_with_stdin("dedupe f --field id", &text)
            .assert_success(),
        [record, null_record].concat()
    );
    assert_eq!(
        cli.run_with_stdin("dedupe g --format json", &text)
            .assert_success(),
        [record, duplicate, null_record].concat()
    );
    assert_eq!(
        cli.run_with_stdin("check f --field id", "[{\"id\":2},{\"id\":1}]")
            .assert_success(),
        "{\"id\":1}\n"
    );
    let mut dedupe = cli.spawn("dedupe h --field id");
    dedupe.write_stdin(duplicate);
    assert_eq!(dedupe.read_line(), duplicate);
    dedupe.close_and_wait().assert_success();
}

#[test]
fn nested_records_are_rejected_with_option_that_reads_them() {
    let (_server, _, cli) = start_server_and_cli();
    let geojson = r#"{"type":"FeatureCollection","bbox":[1,2],"features":[
        {"properties":{"id":"a"},"geometry":{"coordinates":[[1,2]]}},
        {"properties":{"id":"b"},"geometry":null}],"crs":{"name":"x"}}"#;
    let cases = [
        (
            r#"{"list":["a","b"]}"#,
            r#"--records with one of "list""#,
            "--records list",
        ),
        (
            geojson,
            r#""features""#,
            "--records features --field properties.id",
        ),
        (
            r#"[["a",1],["b",2]]"#,
            r#"its fields are "0", "1""#,
            "--field 0",
        ),
        ("[\"a\",1]\n[\"b\",2]\n", "", "--field 0"),
        (
            r#"{"data":{"pages":[{"ids":["x"]},{"ids":["a","b"]}]}}"#,
            "data.pages",
            "--records data.pages.1.ids",
        ),
        (
            "{\"list\":[\"a\"]}\n{\"list\":[\"b\"]}\n",
            "--records",
            "--records list",
        ),
        (
            r#"[{"tags":["x","a"]},{"tags":["y","b"]}]"#,
            "append an index",
            "--field tags.1",
        ),
    ];
    for (content, expected_error, options) in cases {
        if !expected_error.is_empty() {
            cli.assert_load_fails("a.json", content, expected_error);
        }
        cli.assert_loads_items(&format!("a.json {options}"), content, &["a", "b"]);
    }
    cli.assert_load_fails(
        "a.geojson --records feature",
        geojson,
        r#"no array at --records "feature"; its arrays and objects there are "bbox", "features", "crs""#,
    );
    cli.assert_load_fails(
        "a.json --records list",
        r#"{"list":["a"]"#,
        "no closing `}`",
    );
}

#[test]
fn non_finite_number_is_an_error_only_as_item() {
    let (_server, _, cli) = start_server_and_cli();
    let content = "{\"id\":\"a\",\"score\":NaN}\n{\"score\":[Infinity,-Infinity],\"id\":\"b\"}\n";
    cli.assert_loads_items("a.jsonl --field id", content, &["a", "b"]);
    cli.assert_load_fails(
        "a.jsonl --field score",
        content,
        "line 1 is not JSON: its item is NaN",
    );
}

#[test]
fn dedupe_accepts_record_above_one_mebibyte() {
    let (_server, _, cli) = start_server_and_cli();
    let record = format!("{{\"body\":\"{}\",\"id\":1}}\n", "x".repeat(1_200_000));
    let text = format!("{record}{record}{{\"id\":2}}\n");
    let output = cli
        .run_with_stdin("dedupe f --field id", text)
        .assert_success();
    assert!(output == record + "{\"id\":2}\n");
}

#[test]
fn document_is_streamed_in_constant_memory() {
    let (_server, _, cli) = start_server_and_cli();
    let mut load = cli.spawn("load f --records data.rows --field id");
    let padding = "x".repeat(1_000);
    let chunk = format!("{{\"padding\":\"{padding}\",\"id\":7}},").repeat(1_000);
    // Each of the two arrays is longer than a record may be. The first is skipped.
    for opening in ["{\"data\":{\"skipped\":[", "{}],\"rows\":["] {
        load.write_stdin(opening);
        for _ in 0..70 {
            load.stdin.write_all(chunk.as_bytes()).unwrap();
        }
    }
    let peak_bytes = read_peak_memory(load.child.id());
    load.write_stdin("{\"id\":8}]}}");
    let summary = load.close_and_wait().assert_success();
    assert!(summary.starts_with("Loaded 70,001 items"), "{summary}");
    assert!(
        peak_bytes.is_none_or(|bytes| bytes < 48e6),
        "{peak_bytes:?}"
    );
}
