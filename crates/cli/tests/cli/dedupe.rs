//! Tests of `dedupe`.

use crate::support::{generate_lines, start_server_and_cli};

#[test]
fn each_line_is_printed_once_in_order_across_runs() {
    let (_server, _, cli) = start_server_and_cli();
    for filter in [
        "one --error 1e-12",
        "many --error 1e-12 --shards 5 --window 3600",
    ] {
        let input = "id:0\n".repeat(3)
            + &generate_lines("id", 0..60_000)
            + &generate_lines("id", 30_000..90_000);
        assert!(
            cli.run_with_stdin(&format!("dedupe {filter}"), input)
                .assert_success()
                == generate_lines("id", 0..90_000)
        );
        assert_eq!(
            cli.run_with_stdin(&format!("dedupe {filter}"), generate_lines("id", 0..90_001))
                .assert_success(),
            "id:90000\n"
        );
    }
}

#[test]
fn line_is_printed_before_next_line_arrives() {
    let (_server, _, cli) = start_server_and_cli();
    let mut dedupe = cli.spawn("dedupe f");
    for (input, expected) in [("a\n", "a\n"), ("a\nbob\ncy", "bob\n"), ("d\n", "cyd\n")] {
        dedupe.write_stdin(input);
        assert_eq!(dedupe.read_line(), expected);
    }
    assert_eq!(dedupe.close_and_wait().assert_success(), "");
}

#[test]
fn full_filter_drops_no_inserted_line() {
    let (_server, mut client, cli) = start_server_and_cli();
    client.run_ok("BF.RESERVE f 1e-9 100 NONSCALING");
    let run = cli.run_with_stdin("dedupe f", generate_lines("id", 0..1_000));
    run.assert_error_contains("filter is full");
    assert_eq!(run.stdout(), generate_lines("id", 0..100));
}

#[test]
fn high_fp_rate_needs_explicit_error_option() {
    let (_server, _, cli) = start_server_and_cli();
    cli.write_file("first", generate_lines("id", 0..10_000));
    cli.run("load seen first").assert_success();
    let rejected = cli.run_with_stdin("dedupe seen", generate_lines("id", 10_000..20_000));
    rejected.assert_error_contains("give --error 0.01");
    assert_eq!(rejected.stdout(), "");
    assert_eq!(
        cli.run_with_stdin("dedupe seen --error 0.01", "id:1\n")
            .assert_success(),
        ""
    );
}

#[test]
fn removed_line_is_printed_again() {
    let (_server, mut client, cli) = start_server_and_cli();
    client.run_ok("CBF.RESERVE seen 1e-9 100");
    assert_eq!(
        cli.run_with_stdin("dedupe seen", "ada\nada\nbob\n")
            .assert_success(),
        "ada\nbob\n"
    );
    assert_eq!(
        cli.run_with_stdin("dedupe seen", "ada\n").assert_success(),
        ""
    );
    cli.run_with_stdin("remove seen", "ada\n").assert_success();
    assert_eq!(
        cli.run_with_stdin("dedupe seen", "ada\nbob\n")
            .assert_success(),
        "ada\n"
    );

    client.run("CBF.REBUILD seen START").to_int();
    cli.run_with_stdin("remove seen", "ada\n")
        .assert_error_contains("removes nothing");
}

#[test]
fn several_columns_or_fields_form_composite_key() {
    let (_server, mut client, cli) = start_server_and_cli();
    let table = "a,b,n\nx,yz,1\nxy,z,2\nx,yz,3\nx,,4\n,x,5\nx,,6\n";
    assert_eq!(
        cli.run_with_stdin("dedupe f --column a --column b", table)
            .assert_success(),
        "a,b,n\nx,yz,1\nxy,z,2\nx,,4\n,x,5\n"
    );
    // Stored filters depend on this encoding of the key.
    assert_eq!(client.run("BF.EXISTS f 1:x2:yz").to_int(), 1);

    let records = [
        r#"{"a":"x","b":{"c":"yz"}}"#,
        r#"{"a":"n","b":{"c":null}}"#,
        r#"{"a":"n","b":{"c":""}}"#,
        r#"{"b":{"c":null},"a":"n"}"#,
    ];
    let dedupe = cli.run_with_stdin("dedupe f --field a --field b.c", records.join("\n"));
    assert_eq!(dedupe.assert_success(), records[1..3].join("\n") + "\n");
    cli.run_with_stdin("load g --column a --column b", table)
        .assert_error_contains("only dedupe accepts several");
}

#[test]
fn new_filter_is_sized_for_its_files() {
    let (_server, _, cli) = start_server_and_cli();
    for (key, line_count, expected_capacity) in
        [("small", 10, 1_000_000), ("large", 1_500_000, 1_500_000)]
    {
        cli.write_file("ids", generate_lines("id", 0..line_count));
        cli.run(&format!("dedupe {key} ids")).assert_success();
        let stats = cli.read_stats(key);
        assert_eq!(
            (&stats["capacity"], &stats["layers"]),
            (&expected_capacity.into(), &1.into())
        );
    }
}
