//! Tests of `remove`.

use crate::support::{generate_lines, start_server_and_cli};

#[test]
fn each_line_decrements_count_once() {
    let (_server, _, cli) = start_server_and_cli();
    for filter in ["one", "many --shards 3"] {
        cli.run_with_stdin(
            &format!("load {filter} --counting --error 1e-12"),
            generate_lines("id", 0..2_000) + "id:0\n",
        )
        .assert_success();
        let summary = cli
            .run_with_stdin(
                &format!("remove {filter}"),
                generate_lines("id", 0..1_000) + "absent\n",
            )
            .assert_success();
        assert!(
            summary.starts_with("Removed 1,000 items") && summary.ends_with("1 were absent\n"),
            "{summary}"
        );
        let remaining_items = cli
            .run_with_stdin(&format!("check {filter}"), generate_lines("id", 0..2_000))
            .assert_success();
        assert_eq!(
            remaining_items,
            "id:0\n".to_owned() + &generate_lines("id", 1_000..2_000)
        );
    }
}

#[test]
fn bloom_filter_is_rejected() {
    let (_server, _, cli) = start_server_and_cli();
    cli.run_with_stdin("load f", "ada\n").assert_success();
    cli.run_with_stdin("remove f", "ada\n")
        .assert_error_contains("not a counting filter");
}

#[test]
fn parse_error_at_end_of_file_changes_no_count() {
    let (_server, _, cli) = start_server_and_cli();
    cli.run_with_stdin("load f --counting", generate_lines("id", 0..100_000))
        .assert_success();
    cli.write_file("malformed", generate_lines("id", 0..100_000) + "\0");
    for args in ["remove f malformed", "load f malformed"] {
        cli.run(args).assert_error_contains("line 100001");
        assert_eq!(cli.read_stats("f")["items"], 100_000);
    }
}

#[test]
fn unterminated_last_record_of_stream_is_not_removed() {
    let (_server, mut client, cli) = start_server_and_cli();
    for kind in ["--counting", "--cuckoo", "--cuckoo --shards 2"] {
        for (format, input) in [
            ("", "500\n5"),
            ("--exact", "500\n5"),
            ("--format hosts", "h500\r\nh5"),
            ("--format json", "500\n5"),
            ("--column id", "name,id\nada,500\nbob,5"),
        ] {
            // A number is not a hostname.
            let prefix = if format.ends_with("hosts") { "h" } else { "" };
            let items = format!("{prefix}5\n{prefix}500\n");
            client.run_ok("FLUSHALL");
            cli.run_with_stdin(&format!("load f {kind} --error 1e-9"), &items)
                .assert_success();
            cli.run_with_stdin(&format!("remove f {format}"), input)
                .assert_error_contains("has no line terminator");
            assert_eq!(
                cli.run_with_stdin("check f", &items).assert_success(),
                format!("{prefix}5\n"),
                "{format}"
            );
        }
    }
}

#[test]
fn complete_last_record_needs_no_newline() {
    let (_server, _, cli) = start_server_and_cli();
    cli.run_with_stdin("load f --counting --error 1e-9", "a\nb\nc\nd\n")
        .assert_success();
    cli.write_file("unterminated", "a");
    cli.run("remove f unterminated").assert_success();
    cli.run_with_stdin("remove f --field id", r#"{"id":"b"}"#)
        .assert_success();
    cli.run_with_stdin("remove f", "c\n ").assert_success();
    assert_eq!(
        cli.run_with_stdin("check f", "a\nb\nc\nd\n")
            .assert_success(),
        "d\n"
    );
}
