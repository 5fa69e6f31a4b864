//! Tests of the CLI against a real RedisBloom module, with and without Bloomgate in the same
//! server.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bloomgate_harness::{Client, Mode, Server, ServerBuilder, generate_items, redisbloom_path};
use serde_json::{Value, json};

use crate::proxy::start_proxy;
use crate::support::{Cli, generate_lines};

const ITEM_COUNT: u64 = 5_000;

fn start_redisbloom_server() -> Server {
    ServerBuilder::new()
        .module(Some(&redisbloom_path().expect("REDISBLOOM_SO")))
        .start()
}

fn build_coexisting_server() -> ServerBuilder {
    ServerBuilder::new().coexisting_with(Some(&redisbloom_path().expect("REDISBLOOM_SO")), true)
}

/// Creates three filters and a count-min sketch with RedisBloom's commands. Returns a client that
/// does not rewrite command names.
fn create_filters(server: &Server) -> Client {
    let mut client = server.connect().with_mode(Mode::DropIn);
    client.count_positive("BF.MADD bloom", generate_items("item", 0..ITEM_COUNT));
    client.count_positive(
        "CF.INSERT cuckoo ITEMS",
        generate_items("item", 0..ITEM_COUNT),
    );
    client.run_ok("CF.RESERVE empty 3000 BUCKETSIZE 3 EXPANSION 2");
    client.run_ok("CMS.INITBYDIM sketch 10 2");
    client.run("EXPIRE bloom 5000");
    client
}

/// Asserts that the module whose commands start with `prefix` has the three filters of
/// `create_filters`. `prefix` is `G` for Bloomgate in coexistence mode, and otherwise empty.
#[track_caller]
fn assert_filters_exist(server: &Server, prefix: &str) {
    let mut client = server.connect().with_mode(Mode::DropIn);
    for command in ["BF.MEXISTS bloom", "CF.MEXISTS cuckoo"] {
        assert_eq!(
            client.count_positive(
                &format!("{prefix}{command}"),
                generate_items("item", 0..ITEM_COUNT)
            ),
            ITEM_COUNT
        );
    }
    let debug_line = client.run(&format!("{prefix}CF.DEBUG empty")).to_text();
    assert!(
        debug_line.starts_with("bktsize:3 buckets:1024 items:0")
            && debug_line.ends_with("expansion:2"),
        "{debug_line}"
    );
    assert!((4_000..=5_000).contains(&client.run("TTL bloom").to_int()));
    assert_eq!(client.run("TTL cuckoo").to_int(), -1);
    assert!(client.run("KEYS *import*").to_list().is_empty());
}

#[test]
#[ignore = "needs REDISBLOOM_SO: make test-redisbloom"]
fn list_check_and_export_read_redisbloom_filters() {
    let bloomgate_server = ServerBuilder::new().start();
    for server in [start_redisbloom_server(), build_coexisting_server().start()] {
        let (mut client, cli) = (create_filters(&server), Cli::new(&server.url()));
        let entries: Vec<Value> = serde_json::from_str(&cli.run("list --json").stdout()).unwrap();
        let summarize_entry = |key: &str| {
            let entry = entries.iter().find(|entry| entry["key"] == key).unwrap();
            json!([
                entry["kind"],
                entry["items"],
                entry["problems"],
                entry["foreign"]
            ])
        };
        assert_eq!(
            summarize_entry("bloom"),
            json!(["plain", client.run("BF.CARD bloom").to_int(), [], true])
        );
        assert_eq!(
            summarize_entry("cuckoo"),
            json!(["cuckoo", ITEM_COUNT, ["overfull"], true])
        );
        assert_eq!(summarize_entry("empty"), json!(["cuckoo", 0, [], true]));
        assert_eq!(
            summarize_entry("sketch"),
            json!(["sketch", 0, ["cannot-move"], true])
        );

        for (family, key) in [("BF", "bloom"), ("CF", "cuckoo"), ("CF", "empty")] {
            let generate_queries = || generate_items("item", 0..2 * ITEM_COUNT + 3);
            let results = client
                .run_with(&format!("{family}.MEXISTS {key}"), generate_queries())
                .to_ints();
            let present = generate_queries()
                .zip(results)
                .filter(|(_, result)| *result == 1);
            let expected: String = present.map(|(item, _)| item + "\n").collect();
            cli.write_file("queries", generate_lines("item", 0..2 * ITEM_COUNT + 3));
            assert_eq!(
                cli.run(&format!("check {key} queries")).assert_success(),
                expected
            );
            cli.run(&format!("export {key} {key}.bloom"))
                .assert_success();
            cli.run(&format!(
                "import {key} {key}.bloom --force --assume-current --url {}",
                bloomgate_server.url()
            ))
            .assert_success();
            assert_eq!(
                cli.run(&format!(
                    "check {key} queries --url {}",
                    bloomgate_server.url()
                ))
                .assert_success(),
                expected
            );
        }
        let stderr = cli.run("load bloom queries").stderr();
        assert!(
            stderr.contains("is RedisBloom's") || stderr.contains("does not have the Bloomgate")
        );
    }
}

#[test]
#[ignore = "needs REDISBLOOM_SO: make test-redisbloom"]
fn copy_round_trips_between_redisbloom_and_bloomgate() {
    let source = start_redisbloom_server();
    create_filters(&source);
    for (target, prefix) in [
        (ServerBuilder::new().mode(Mode::DropIn).start(), ""),
        (build_coexisting_server().start(), "G"),
    ] {
        let run = Cli::new(&source.url()).run(&format!("copy * --to {}", target.url()));
        run.assert_error_contains("cannot copy sketch: it is a sketch key");
        assert_filters_exist(&target, prefix);

        target.connect().run("BF.ADD blocked a");
        target.connect().run("CBF.ADD counting a");
        let rollback_target = start_redisbloom_server();
        let run = Cli::new(&target.url()).run(&format!("copy * --to {}", rollback_target.url()));
        for key in ["blocked", "counting"] {
            run.assert_error_contains(&format!(
                "cannot copy {key}: RedisBloom can read only its own layout"
            ));
        }
        assert_filters_exist(&rollback_target, "");
    }
}

#[test]
#[ignore = "needs REDISBLOOM_SO: make test-redisbloom"]
fn in_place_conversion_under_writes_loses_no_item() {
    let mut server = build_coexisting_server()
        .args("--appendonly yes --appendfsync always")
        .start();
    let replica = build_coexisting_server().start();
    replica.replicate_from(&server);
    let (mut client, cli) = (create_filters(&server), Cli::new(&server.url()));
    client.run("DEL sketch");
    client.run_ok("BF.RESERVE busy 0.001 20000000");
    let copy_args = format!("copy * --to redis://localhost:{}", server.port);
    cli.run(&copy_args)
        .assert_error_contains("BF.EXISTS no longer finds");

    let is_stopped = AtomicBool::new(false);
    let (added_count, runs) = std::thread::scope(|scope| {
        // The writer follows the manual: after an error, it retries with the other module's
        // command.
        let writer = scope.spawn(|| {
            let mut client = server.connect().with_mode(Mode::DropIn);
            let items =
                generate_items("item", 0..u64::MAX).take_while(|_| !is_stopped.load(Relaxed));
            let insert_item = |item: &String| {
                let mut commands = ["BF.ADD busy", "GBF.ADD busy"].iter().cycle();
                commands.any(|command| client.run_with(command, [item]).try_error().is_none())
            };
            items.filter(insert_item).count() as u64
        });
        let runs = ["", "--as-redisbloom", ""]
            .map(|option| cli.run(&format!("{copy_args} --force {option}")));
        is_stopped.store(true, Relaxed);
        (writer.join().unwrap(), runs)
    });
    assert!(
        runs.iter()
            .all(|run| run.assert_success().starts_with("Handed 4 filters"))
    );
    replica.wait_for_sync_with(&server);
    server.restart_in(Mode::DropIn).unwrap();
    for server in [&server, &replica] {
        assert_filters_exist(server, "G");
        assert_eq!(
            server
                .connect()
                .count_positive("BF.MCHECK busy", generate_items("item", 0..added_count)),
            added_count
        );
    }
}

#[test]
#[ignore = "needs REDISBLOOM_SO: make test-redisbloom"]
fn cuckoo_export_under_writes_is_complete() {
    for server in [start_redisbloom_server(), build_coexisting_server().start()] {
        let (mut writer, mut new_items) =
            (create_filters(&server), generate_items("late", 0..u64::MAX));
        let cli = Cli::new(&start_proxy(&server, "SCANDUMP", move |_| {
            writer.run_with("CF.ADD cuckoo", new_items.next()).to_int();
        }));
        cli.run("export cuckoo dump").assert_success();
        assert_eq!(
            cli.count_absent("dump --local", &generate_lines("item", 0..ITEM_COUNT)),
            0
        );
        assert_filters_exist(&server, "");
    }
}

mod redis_8_12 {
    use super::*;
    use crate::support::{list_no_evict_keys, set_no_evict};

    #[test]
    #[ignore = "needs Redis 8.12 and REDISBLOOM_SO"]
    fn in_place_conversion_keeps_no_evict() {
        let server = build_coexisting_server().start();
        let (mut client, cli) = (create_filters(&server), Cli::new(&server.url()));
        client.run("DEL sketch");
        set_no_evict(&mut client, &["bloom", "empty"]);
        client.run_ok("ACL SETUSER loader on >pw ~* +@all -@dangerous");
        let restricted_url = cli.url.replace("//", "//loader:pw@");
        cli.run(&format!("copy bloom --force --to {restricted_url}"))
            .assert_error_contains("+bless|set");
        assert_filters_exist(&server, "");
        for (option, prefix) in [("", "G"), ("--as-redisbloom", "")] {
            cli.run(&format!("copy * --force {option} --to {}", cli.url))
                .assert_success();
            assert_filters_exist(&server, prefix);
            assert_eq!(list_no_evict_keys(&mut client), ["bloom", "empty"]);
        }
    }
}
