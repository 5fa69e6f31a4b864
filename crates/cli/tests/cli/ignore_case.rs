//! Tests of `--ignore-case`, on a server and in a filter file.

use crate::support::{generate_lines, start_server_and_cli};

#[test]
fn every_kind_of_filter_ignores_case_also_after_reload() {
    let (_server, mut client, cli) = start_server_and_cli();
    let text = generate_lines("Ada@Example.COM", 0..3_000);
    cli.write_file("list", &text);
    for kind in ["", "--counting", "--cuckoo", "--compact"] {
        for (location, shards) in [
            ("", ""),
            ("", "--shards 3"),
            ("--local", ""),
            ("--local", "--shards 3"),
        ] {
            let creation = format!("--ignore-case --error 1e-9 {kind} {shards}");
            for options in [&creation, "--replace"] {
                cli.run(&format!("load f list {location} {options}"))
                    .assert_success();
                let filter = format!("f {location}");
                assert_eq!(cli.read_stats(&filter)["nocase"], true, "{creation}");
                let queries = text.to_lowercase() + &text.to_uppercase() + "other\n";
                assert_eq!(
                    cli.count_absent(&filter, &queries),
                    1,
                    "{location} {creation}"
                );
            }
            client.run_ok("FLUSHALL");
            _ = std::fs::remove_file(cli.resolve_path("f"));
        }
    }
}

#[test]
fn shards_are_routed_by_lowercase_item_in_every_command() {
    let (_server, mut client, cli) = start_server_and_cli();
    let text = generate_lines("Id", 0..100);
    cli.run_with_stdin(
        "load f --ignore-case --shards 3 --counting --error 1e-9",
        &text,
    )
    .assert_success();
    cli.run("export f f.bloom").assert_success();
    cli.run("import g f.bloom --assume-current")
        .assert_success();
    for key in ["f", "g"] {
        assert_eq!(
            client.run(&format!("GET {key}")).to_text(),
            "bloomgate shards 3 nocase"
        );
        cli.run_with_stdin(&format!("remove {key}"), text.to_uppercase())
            .assert_success();
        assert_eq!(cli.count_absent(key, &text), 100);
    }
    let first_output = cli.run_with_stdin("dedupe seen --ignore-case --shards 3", &text);
    assert_eq!(first_output.assert_success(), text);
    let second_output = cli.run_with_stdin("dedupe seen", text.to_uppercase());
    assert_eq!(second_output.assert_success(), "");
}

#[test]
fn option_is_rejected_for_case_sensitive_filter() {
    let (_server, _, cli) = start_server_and_cli();
    cli.write_file("list", "Ada\n");
    for filter in ["f", "f.bloom --local"] {
        cli.run(&format!("load {filter} list --error 1e-9"))
            .assert_success();
        for options in ["", "--replace"] {
            cli.run(&format!("load {filter} list --ignore-case {options}"))
                .assert_error_contains("is case-sensitive");
        }
        assert_eq!(cli.count_absent(filter, "Ada\nada\n"), 1);
    }
    cli.run("dedupe f list --ignore-case")
        .assert_error_contains("is case-sensitive");
}

#[test]
fn lost_shards_are_recreated_only_as_their_manifest_states() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.write_file("list", generate_lines("Id", 0..100));
    cli.run("load f list --ignore-case --shards 2")
        .assert_success();
    let reload = "load f list --replace --error 0.01";
    client.run("DEL f:0/2");
    cli.run(reload).assert_success();
    assert_eq!(cli.count_absent("f", &generate_lines("ID", 0..100)), 0);
    client.run("DEL f:0/2 f:1/2");
    cli.run(reload).assert_error_contains("give --ignore-case");
}
