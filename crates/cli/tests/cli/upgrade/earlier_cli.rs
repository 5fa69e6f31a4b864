//! Tests of the earlier release's CLI against the current module.
//!
//! That CLI recognises several error replies by substring. Each such test asserts a message or a
//! behaviour that the CLI produces only after a match, so rewording one of those replies fails it.

use bloomgate_harness::{Client, Server, generate_items, wait_until};
use serde_json::{Value, json};

use super::create_earlier_cli;
use crate::proxy::start_proxy;
use crate::support::{Cli, CliProcess, RunOutput, generate_lines};

const ITEM_COUNT: u64 = 5_000;
/// The key, the `--shards` option and the creation options of one filter of each kind.
const FILTERS: [(&str, &str, &str); 7] = [
    ("bloom", "", ""),
    ("counting", "", "--counting"),
    ("cuckoo", "", "--cuckoo"),
    ("static", "", "--compact"),
    ("window", "", "--window 1d"),
    ("sharded", "--shards 3", ""),
    ("sharded-static", "--shards 3", "--compact"),
];

/// Starts a server with the current module. Returns it with a client and the earlier CLI, whose
/// directory has a file `ids` of `ITEM_COUNT` items.
fn start_server_and_earlier_cli() -> (Server, Client, Cli) {
    let (server, client) = Server::start("");
    let cli = create_earlier_cli(&server.url());
    cli.write_file("ids", generate_lines("id", 0..ITEM_COUNT));
    (server, client, cli)
}

fn load_every_kind(cli: &Cli) {
    for (key, shards, options) in FILTERS {
        let summary = cli
            .run(&format!("load {key} ids --error 1e-9 {shards} {options}"))
            .assert_success();
        assert!(
            summary.starts_with("Loaded 5,000 items"),
            "{key}: {summary}"
        );
    }
}

/// Asserts that `check` reports every loaded item of `filter` as present, and 100 others as absent.
#[track_caller]
fn assert_contains_only_ids(cli: &Cli, filter: &str) {
    let queries = generate_lines("id", 0..ITEM_COUNT + 100);
    let present_items = cli
        .run_with_stdin(&format!("check {filter}"), queries)
        .assert_success();
    assert!(
        present_items == generate_lines("id", 0..ITEM_COUNT),
        "{filter}"
    );
}

/// Starts `load f` with `options`, and waits until it has inserted `item` from its standard input.
fn start_partial_load(cli: &Cli, client: &mut Client, options: &str, item: &str) -> CliProcess {
    let initial_count = client.run("BF.CARD f").to_int();
    let mut load = cli.spawn(&format!("load f {options}"));
    load.write_stdin(&format!("{item}\n"));
    wait_until("the first item", || {
        client.run("BF.CARD f").to_int() > initial_count
    });
    load
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn load_check_stats_and_list_support_every_kind() {
    let (_server, _, cli) = start_server_and_earlier_cli();
    load_every_kind(&cli);
    let entries: Vec<Value> =
        serde_json::from_str(&cli.run("list --json").assert_success()).unwrap();
    assert_eq!(entries.len(), FILTERS.len());
    for (key, shards, options) in FILTERS {
        let filter = format!("{key} {shards}");
        assert_contains_only_ids(&cli, &filter);
        let stats = cli.read_stats(&filter);
        assert_eq!(stats["items"], ITEM_COUNT, "{key}");
        assert_eq!(stats["error"], 1e-9, "{key}");
        assert_eq!(
            stats["layout"] == "COMPACT",
            options == "--compact",
            "{key}"
        );
        let entry = entries.iter().find(|entry| entry["key"] == key).unwrap();
        assert_eq!(entry["bytes"], stats["bytes"], "{key}");
        assert_eq!(entry["problems"], json!([]), "{key}");
    }
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn reload_replaces_items_of_every_kind() {
    let (_server, _, cli) = start_server_and_earlier_cli();
    load_every_kind(&cli);
    let new_ids = generate_lines("id", 1_000..ITEM_COUNT + 2_000);
    cli.write_file("new", &new_ids);
    for (key, shards, _) in FILTERS.into_iter().filter(|(key, ..)| *key != "window") {
        let filter = format!("{key} {shards}");
        cli.run(&format!("load {filter} new --replace"))
            .assert_success();
        assert_eq!(cli.count_absent(&filter, &new_ids), 0, "{key}");
        assert_eq!(
            cli.count_absent(&filter, &generate_lines("id", 0..1_000)),
            1_000,
            "{key}"
        );
    }
}

/// The CLI matches "others have added" in the reply to `REBUILD START ... UNTOUCHED`.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn reload_detects_insert_during_preflight_checks() {
    let (server, mut client, cli) = start_server_and_earlier_cli();
    cli.run("load f ids --error 1e-9").assert_success();
    // The insert follows the CLI's own check of `STATS`, so only the server can detect it.
    let mut writer = server.connect();
    let proxy_url = start_proxy(&server, "UNTOUCHED", move |_| {
        writer.run("BF.ADD f late").to_int();
    });
    cli.run(&format!("load f ids --replace --url {proxy_url}"))
        .assert_error_contains("run the export with --from-command, or give --allow adds");
    assert_eq!(client.run("BF.CHECK f late").to_int(), 1);

    cli.run("load f ids --replace")
        .assert_error_contains("give --allow adds");
    cli.run("load f ids --replace --allow adds")
        .assert_success();
    assert_eq!(client.run("BF.CHECK f late").to_int(), 0);
}

/// The CLI matches "has another size" in the reply to `REBUILD START`.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn reload_detects_open_rebuild_of_different_size() {
    let (_server, mut client, cli) = start_server_and_earlier_cli();
    cli.run("load f ids --error 1e-9").assert_success();
    client.run("BF.REBUILD f START").to_int();
    client.run("BF.ADD f live").to_int();
    cli.run("load f ids --replace --error 1e-6")
        .assert_error_contains("without --error and --capacity");

    // A larger input requests a larger capacity, and the CLI then falls back to the rebuild's size.
    let new_ids = generate_lines("id", 0..2 * ITEM_COUNT);
    cli.write_file("new", &new_ids);
    cli.run("load f new --replace").assert_success();
    assert_eq!(cli.count_absent("f", &(new_ids + "live\n")), 0);
}

/// The CLI matches "no rebuild has that id" in the reply to `REBUILD FINISH`.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn reload_detects_takeover_by_later_reload() {
    let (_server, mut client, cli) = start_server_and_earlier_cli();
    cli.run_with_stdin("load f --error 1e-9", "old\n")
        .assert_success();
    let [first_reload, second_reload] = ["first", "second"].map(|item| {
        let mut reload = cli.spawn("load f --replace --allow pipe");
        reload.write_stdin(&format!("{item}\n"));
        wait_until("the item", || {
            client.run_with("BF.CHECK f", [item]).to_int() == 1
        });
        reload
    });
    first_reload
        .close_and_wait()
        .assert_error_contains("a later reload has taken over");
    assert_eq!(client.run("BF.CHECK f old").to_int(), 1);
    second_reload.close_and_wait().assert_success();
    assert_eq!(client.run("BF.MCHECK f old second").to_ints(), [0, 1]);
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn load_takes_over_killed_initial_load() {
    let (_server, mut client, cli) = start_server_and_earlier_cli();
    let mut load = start_partial_load(&cli, &mut client, "--error 1e-9", "id:0");
    load.child.kill().unwrap();
    load.close_and_wait();
    cli.run("check f ids").assert_error_contains("filling");
    cli.run("load f ids").assert_success();
    assert_contains_only_ids(&cli, "f");
}

/// The CLI matches the whole reply "ERR not found".
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn load_detects_deleted_filter() {
    let (_server, mut client, cli) = start_server_and_earlier_cli();
    let mut load = start_partial_load(&cli, &mut client, "", "ada");
    client.run("DEL f");
    load.write_stdin("bob\n");
    load.close_and_wait()
        .assert_error_contains("the filter is gone");
    assert_eq!(client.run("DBSIZE").to_int(), 0);
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn failed_source_command_drops_no_item() {
    let (_server, _, cli) = start_server_and_earlier_cli();
    cli.run("load f ids --compact --error 1e-9")
        .assert_success();
    RunOutput::from_command(&mut cli.build_load_from_command("f --replace", "echo ada; exit 1"))
        .assert_error_contains("failed");
    assert_contains_only_ids(&cli, "f");
    RunOutput::from_command(&mut cli.build_load_from_command("f --replace", "cat ids; echo ada"))
        .assert_success();
    assert_eq!(cli.count_absent("f", "id:0\nada\n"), 0);
}

/// The CLI matches "is full" in the reply to a bulk insert.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn dedupe_detects_full_filter_and_prints_inserted_lines() {
    let (_server, mut client, cli) = start_server_and_earlier_cli();
    for (family, reserve_args) in [
        ("BF", "1e-9 100 NONSCALING"),
        ("CBF", "1e-9 100 NONSCALING"),
        ("CF", "100 ERROR 1e-9 EXPANSION 0"),
    ] {
        client.run_ok("FLUSHALL");
        client.run_ok(&format!("{family}.RESERVE f {reserve_args}"));
        let dedupe = cli.run("dedupe f ids");
        dedupe.assert_error_contains("f: the filter is full");
        let inserted_count = cli.read_stats("f")["items"].as_u64().unwrap();
        assert!(inserted_count >= 100, "{family}: {inserted_count}");
        assert_eq!(
            dedupe.stdout(),
            generate_lines("id", 0..inserted_count),
            "{family}"
        );
    }
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn remove_deletes_only_given_items() {
    let (_server, _, cli) = start_server_and_earlier_cli();
    cli.write_file("extra", generate_lines("id", ITEM_COUNT..ITEM_COUNT + 100));
    for (filter, options) in [
        ("counting", "--counting"),
        ("cuckoo --shards 3", "--cuckoo"),
    ] {
        cli.run(&format!("load {filter} ids extra --error 1e-9 {options}"))
            .assert_success();
        let summary = cli.run(&format!("remove {filter} extra")).assert_success();
        assert!(summary.starts_with("Removed 100 items"), "{summary}");
        assert_contains_only_ids(&cli, filter);
    }
}

/// Creates a cuckoo filter `f` whose dump has several chunks. Returns the URL of a proxy that
/// inserts the item "late" before the third `SCANDUMP` request, which invalidates the dump.
fn start_dump_invalidating_proxy(server: &Server) -> String {
    let mut writer = server.connect();
    writer.run_ok("CF.RESERVE f 3000000");
    writer.count_positive("CF.INSERT f ITEMS", generate_items("id", 0..ITEM_COUNT));
    let mut request_count = 0;
    start_proxy(server, "SCANDUMP", move |_| {
        request_count += 1;
        if request_count == 3 {
            writer.run("CF.ADD f late").to_int();
        }
    })
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn export_during_write_fails_and_leaves_no_file() {
    let (server, _, cli) = start_server_and_earlier_cli();
    let export_args = format!(
        "export f dump --url {}",
        start_dump_invalidating_proxy(&server)
    );
    cli.run(&export_args)
        .assert_error_contains("the filter changed during the dump");
    assert!(!cli.resolve_path("dump").exists());
    cli.run(&export_args).assert_success();
    let expected_items = generate_lines("id", 0..ITEM_COUNT) + "late\n";
    assert_eq!(cli.count_absent("dump --local", &expected_items), 0);
}

/// The CLI matches "the filter changed during the dump" in the reply to `SCANDUMP`.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn copy_retries_after_write_invalidates_dump() {
    let ((source, mut client), (target, _, target_cli)) =
        (Server::start(""), start_server_and_earlier_cli());
    let cli = create_earlier_cli(&start_dump_invalidating_proxy(&source));
    cli.run(&format!("copy f --to {}", target.url()))
        .assert_success();
    let command_stats = client.run("INFO commandstats").to_text().to_lowercase();
    let has_failed_dump = command_stats
        .lines()
        .any(|line| line.contains("cf.scandump") && line.contains("failed_calls=1"));
    assert!(has_failed_dump, "{command_stats}");
    let expected_items = generate_lines("id", 0..ITEM_COUNT) + "late\n";
    assert_eq!(target_cli.count_absent("f", &expected_items), 0);
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn export_import_and_copy_preserve_every_kind() {
    let (_server, _, cli) = start_server_and_earlier_cli();
    let (target, _, target_cli) = start_server_and_earlier_cli();
    load_every_kind(&cli);
    let summary = cli
        .run(&format!("copy * --to {}", target.url()))
        .assert_success();
    assert_eq!(summary, format!("Copied {} filters\n", FILTERS.len()));
    for (key, shards, _) in FILTERS {
        assert_contains_only_ids(&target_cli, &format!("{key} {shards}"));
        cli.run(&format!("export {key} {key}.bloom {shards}"))
            .assert_success();
        cli.run(&format!("import imported-{key} {key}.bloom {shards}"))
            .assert_success();
        assert_contains_only_ids(&cli, &format!("imported-{key} {shards}"));
    }
}

/// That CLI would route an item by its original case, and so query the wrong shard.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn sharded_filter_that_ignores_case_is_rejected() {
    let (server, _, earlier_cli) = start_server_and_earlier_cli();
    Cli::new(&server.url())
        .run_with_stdin("load f --ignore-case --shards 3", "Ada\n")
        .assert_success();
    for command in ["check f ids", "load f ids", "dedupe f ids"] {
        for shards in ["", "--shards 3"] {
            let run = earlier_cli.run(&format!("{command} {shards}"));
            assert_eq!(run.status.code(), Some(1), "{command} {shards}");
        }
    }
}
