//! Tests of `export` and `import`.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;

use bloomgate_harness::{Client, Cluster, Server, generate_items, wait_until};

use crate::proxy::{start_proxy, start_writing_proxy};
use crate::support::{Cli, RunOutput, generate_lines, signal_child, start_server_and_cli};

const ITEM_COUNT: u64 = 5_000;

#[test]
fn every_kind_round_trips_unchanged() {
    let (_server, mut client, cli) = start_server_and_cli();
    client.run_ok("BF.RESERVE redisbloom 0.01 1000 LAYOUT REDISBLOOM");
    let kinds = [
        ("plain", "", ""),
        ("counts", "", "--counting"),
        ("window", "", "--window 3600"),
        ("redisbloom", "", ""),
        ("many", "--shards 3", ""),
    ];
    for (key, shards, options) in kinds {
        cli.run_with_stdin(
            &format!("load {key} {shards} {options}"),
            generate_lines("id", 0..50_000),
        )
        .assert_success();
        cli.run(&format!("export {key} {key} {shards}"))
            .assert_success();
        cli.run(&format!("import {key}2 {key} {shards} --assume-current"))
            .assert_success();
        let check_items = |suffix| {
            cli.run_with_stdin(
                &format!("check {key}{suffix} {shards}"),
                generate_lines("id", 0..100_000),
            )
            .assert_success()
        };
        assert!(
            check_items("2") == check_items("")
                && check_items("2").starts_with(&generate_lines("id", 0..50_000)),
            "{key}"
        );
    }
    assert_eq!(
        (
            client.run("DBSIZE").to_int(),
            client.run("TTL plain2").to_int()
        ),
        (16, -1)
    );
    cli.run("import other many --shards 2")
        .assert_error_contains("give --shards 3");
}

#[test]
fn overwrite_needs_force() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin("load f", "ada\n").assert_success();
    cli.run_with_stdin("load g", "bob\n").assert_success();
    cli.write_file("dump", "original");
    cli.run("export f dump").assert_error_contains("--force");
    assert_eq!(
        std::fs::read(cli.resolve_path("dump")).unwrap(),
        b"original"
    );
    cli.run("export f dump --force").assert_success();
    cli.run("import g dump").assert_error_contains("--force");
    assert_eq!(client.run("BF.MEXISTS g ada bob").to_ints(), [0, 1]);
    cli.run("import g dump --force").assert_success();
    assert_eq!(client.run("BF.MEXISTS g ada bob").to_ints(), [1, 0]);
    client.run_ok("SET text original");
    cli.run("import text dump --force")
        .assert_error_contains("not a filter");
}

#[test]
fn failed_import_leaves_no_key_and_keeps_old_filter() {
    let (_server, mut client, cli) = start_server_and_cli();
    client.run_ok("BF.RESERVE f 0.01 1000000 LAYOUT REDISBLOOM");
    cli.run("export f dump").assert_success();
    client.run("BF.ADD f later");
    let valid_dump = std::fs::read(cli.resolve_path("dump")).unwrap();
    let mut corrupt_dump = valid_dump.clone();
    corrupt_dump[100_000] ^= 1;
    for (bytes, expected_error) in [
        (&valid_dump[..valid_dump.len() - 100], "truncated"),
        (&corrupt_dump, "corrupt"),
        (b"ada\n", "not a file that"),
    ] {
        cli.write_file("bad", bytes);
        cli.run("import g bad")
            .assert_error_contains(expected_error);
        cli.run("import f bad --force")
            .assert_error_contains(expected_error);
        assert_eq!(
            (
                client.run("DBSIZE").to_int(),
                client.run("BF.EXISTS f later").to_int()
            ),
            (1, 1)
        );
    }
}

#[test]
fn failed_export_leaves_no_file() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin("load f --shards 2", "ada\n")
        .assert_success();
    // Replace the second shard with an incomplete `LOADCHUNK` sequence, which cannot be dumped.
    let chunks = client.scan_dump("BF", "f:1/2");
    client.run("DEL f:1/2");
    client.load_chunks("BF", "f:1/2", &chunks[..1]);
    cli.run("export f dump --shards 2")
        .assert_error_contains("still loading");
    assert_eq!(std::fs::read_dir(cli.dir.path()).unwrap().count(), 0);
}

/// Starts a server whose cuckoo filter `f` takes several chunks and about 4 MB.
fn start_with_cuckoo_filter() -> (Server, Client, Cli) {
    let (server, mut client, cli) = start_server_and_cli();
    client.run_ok("CF.RESERVE f 3000000");
    client.count_positive("CF.INSERT f ITEMS", generate_items("id", 0..ITEM_COUNT));
    (server, client, cli)
}

/// Exports `filter` from `url`, and asserts that the file has the first `ITEM_COUNT` ids.
#[track_caller]
fn assert_complete_export(url: &str, filter: &str) {
    let cli = Cli::new(url);
    cli.run(&format!("export {filter} dump")).assert_success();
    let (_, options) = filter.split_once(' ').unwrap_or_default();
    let ids = generate_lines("id", 0..ITEM_COUNT);
    assert_eq!(
        cli.count_absent(&format!("dump --local {options}"), &ids),
        0
    );
    assert_eq!(cli.dir.path().read_dir().unwrap().count(), 1);
}

#[test]
fn export_under_writes_is_complete_for_every_family() {
    for (prefix, parameters, expects_copy) in [
        ("CF", "3000000", true),
        ("CBF", "0.001 500000", true),
        ("CF", "3000000 LAYOUT REDISBLOOM", false),
    ] {
        let (server, mut client, _) = start_server_and_cli();
        client.run_ok(&format!("{prefix}.RESERVE f {parameters}"));
        client.count_positive(
            &format!("{prefix}.INSERT f ITEMS"),
            generate_items("id", 0..ITEM_COUNT),
        );
        let url = start_writing_proxy(&server, "SCANDUMP", &server, &format!("{prefix}.ADD f"));
        assert_complete_export(&url, "f");
        assert_eq!(client.run("DBSIZE").to_int(), 1);
        // A replica with RedisBloom could not apply a `COPY`.
        let has_copied = !client.read_info("commandstats", "cmdstat_copy").is_empty();
        assert_eq!(has_copied, expects_copy, "{prefix} {parameters}");
    }
}

#[test]
fn export_is_complete_if_bloom_filter_grows() {
    for parameters in ["", "WINDOW 86400", "LAYOUT REDISBLOOM"] {
        let (server, mut client, _) = start_server_and_cli();
        client.run_ok(&format!("BF.RESERVE f 0.001 {ITEM_COUNT} {parameters}"));
        client.count_positive("BF.MADD f", generate_items("id", 0..ITEM_COUNT));
        let mut request_count = 0;
        let url = start_proxy(&server, "SCANDUMP", move |_| {
            request_count += 1;
            if request_count == 2 {
                client.count_positive("BF.MADD f", generate_items("late", 0..4 * ITEM_COUNT));
            }
        });
        assert_complete_export(&url, "f");
    }
}

#[test]
fn export_under_writes_works_on_replica() {
    let ((primary, mut client, _), (replica, _)) = (start_with_cuckoo_filter(), Server::start(""));
    replica.replicate_from(&primary);
    let url = start_writing_proxy(&replica, "SCANDUMP", &primary, "CF.ADD f");
    assert_complete_export(&url, "f");
    assert_eq!(client.run("DBSIZE").to_int(), 1);
}

#[test]
fn export_under_writes_needs_only_copy_or_script_permission() {
    let (server, mut client, cli) = start_with_cuckoo_filter();
    let add_user = |url: &str| url.replace("//", "//backup:pw@");
    let url = add_user(&start_writing_proxy(
        &server, "SCANDUMP", &server, "CF.ADD f",
    ));
    for rules in [
        "-@write -@dangerous",
        "-copy",
        "-unlink",
        "-expire",
        "-@scripting",
    ] {
        client.run_ok(&format!(
            "ACL SETUSER backup reset on >pw ~f* +@all {rules}"
        ));
        assert_complete_export(&url, "f");
        assert_eq!(client.run("DBSIZE").to_int(), 1, "{rules}");
    }
    client.run_ok("ACL SETUSER backup -@write");
    Cli::new(&url)
        .run("export f dump")
        .assert_error_contains("grant +eval_ro");
    assert_complete_export(&add_user(&cli.url), "f");
}

#[test]
fn export_without_snapshot_memory_fails_and_evicts_nothing() {
    for (policy, rules) in [
        ("allkeys-lru", ""),
        ("noeviction", ""),
        ("noeviction", "-info"),
    ] {
        let (server, mut client, _) = start_with_cuckoo_filter();
        client.run_ok(&format!("ACL SETUSER backup on >pw ~* +@all {rules}"));
        let limit_bytes = client.read_info_number("memory", "used_memory")
            + client.run("MEMORY USAGE f").to_int() as f64 * 0.9;
        client.run_ok(&format!("CONFIG SET maxmemory-policy {policy}"));
        client.run_ok(&format!("CONFIG SET maxmemory {limit_bytes:.0}"));
        let url = start_writing_proxy(&server, "SCANDUMP", &server, "CF.ADD f");
        let cli = Cli::new(&url.replace("//", "//backup:pw@"));
        cli.run("export f dump")
            .assert_error_contains("not enough memory for a snapshot");
        assert_eq!(client.run("DBSIZE").to_int(), 1);
        assert_eq!(client.read_info("stats", "evicted_keys"), "0");
        assert_eq!(cli.dir.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn interrupted_export_leaves_no_snapshot_key() {
    for interruption in ["signal", "eviction"] {
        let (server, mut client, _) = start_with_cuckoo_filter();
        let (key_sender, key_receiver) = mpsc::channel();
        let (resume_sender, resume_receiver) = mpsc::channel::<()>();
        let mut writer = server.connect();
        let url = start_proxy(&server, "SCANDUMP", move |request| {
            writer.run("CF.ADD f late").to_int();
            if let Some(key) = request.lines().find(|line| line.contains(":import:")) {
                _ = key_sender.send(key.to_owned());
                _ = resume_receiver.recv();
            }
        });
        let cli = Cli::new(&url);
        let mut export = cli.build_command("export f dump").spawn().unwrap();
        let mut snapshot_key = None;
        wait_until("the snapshot key", || {
            assert_eq!(export.try_wait().unwrap(), None);
            snapshot_key = key_receiver.try_recv().ok();
            snapshot_key.is_some()
        });
        assert!(client.run_with("TTL", &snapshot_key).to_int() > 0);
        if interruption == "signal" {
            signal_child(&export, "TERM");
        } else {
            client.run_with("DEL", &snapshot_key).to_int();
        }
        drop(resume_sender);
        let run = RunOutput::from_child(export);
        if interruption == "signal" {
            assert_eq!(run.status.signal(), Some(15));
            // The export may have completed before the signal was handled.
            _ = std::fs::remove_file(cli.resolve_path("dump"));
        } else {
            run.assert_error_contains("was evicted or deleted");
        }
        assert_eq!(client.run("DBSIZE").to_int(), 1);
        assert_eq!(cli.dir.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn export_under_writes_is_complete_for_cluster_shards() {
    let cluster = Cluster::start(0);
    let cli = Cli::new(&cluster.nodes[0].url());
    cli.run_with_stdin(
        "load f --counting --shards 4 --capacity 8M",
        generate_lines("id", 0..ITEM_COUNT),
    )
    .assert_success();
    let is_stopped = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let mut writer = cluster.find_owner("f:3/4").connect();
        let is_stopped = &is_stopped;
        scope.spawn(move || {
            while !is_stopped.load(Relaxed) {
                writer.run("CBF.ADD f:3/4 late").to_int();
                writer.run("CBF.DEL f:3/4 late").to_int();
            }
        });
        let exporter = scope.spawn(|| assert_complete_export(&cli.url, "f --shards 4"));
        let result = exporter.join();
        is_stopped.store(true, Relaxed);
        result.unwrap();
    });
    let key_counts = cluster
        .nodes
        .iter()
        .map(|node| node.connect().run("DBSIZE").to_int());
    assert_eq!(key_counts.sum::<i64>(), 5);
}

mod redis_8_12 {
    use super::*;
    use crate::support::{list_no_evict_keys, set_no_evict};

    #[test]
    #[ignore = "needs Redis 8.12"]
    fn import_keeps_no_evict_at_every_step() {
        for options in ["", "--counting", "--cuckoo", "--window 1d", "--compact"] {
            let (server, mut client, cli) = start_server_and_cli();
            cli.write_file("ids", generate_lines("id", 0..ITEM_COUNT));
            cli.run(&format!("load f ids --shards 3 {options}"))
                .assert_success();
            cli.run("export f dump --shards 3").assert_success();
            let expected = ["f", "f:0/3", "f:2/3"];
            set_no_evict(&mut client, &expected);
            let (mut observer, (sender, receiver)) = (server.connect(), mpsc::channel());
            let url = start_proxy(&server, "", move |_| {
                sender.send(list_no_evict_keys(&mut observer)).unwrap();
            });
            cli.run(&format!("import f dump --shards 3 --force --url {url}"))
                .assert_success();
            assert_eq!(list_no_evict_keys(&mut client), expected);
            for keys in receiver.try_iter() {
                assert!(
                    expected.iter().all(|key| keys.contains(&(*key).to_owned())),
                    "{keys:?}"
                );
            }
        }
    }

    #[test]
    #[ignore = "needs Redis 8.12"]
    fn import_without_bless_permission_replaces_nothing() {
        let (_server, mut client, cli) = start_server_and_cli();
        cli.run_with_stdin("load f --shards 2", "ada\n")
            .assert_success();
        cli.run("export f dump --shards 2").assert_success();
        cli.run_with_stdin("load f --shards 2", generate_lines("id", 0..100))
            .assert_success();
        set_no_evict(&mut client, &["f:1/2"]);
        let digest = client.run("DEBUG DIGEST").to_text();
        let url = cli.url.replace("//", "//loader:pw@");
        let import_args = format!("import f dump --shards 2 --force --url {url}");
        for (rules, hint) in [("-bless", "+bless|get"), ("-@dangerous", "+bless|set")] {
            client.run_ok(&format!("ACL SETUSER loader on >pw ~* +@all {rules}"));
            cli.run(&import_args).assert_error_contains(hint);
            assert_eq!(client.run("DEBUG DIGEST").to_text(), digest);
            assert_eq!(list_no_evict_keys(&mut client), ["f:1/2"]);
        }
        client.run("BLESS CLEAR f:1/2 NO-EVICT").to_int();
        cli.run(&import_args).assert_success();
    }

    #[test]
    #[ignore = "needs Redis 8.12"]
    fn reload_keeps_no_evict() {
        let (_server, mut client, cli) = start_server_and_cli();
        cli.write_file("ids", generate_lines("id", 0..ITEM_COUNT));
        cli.run("load f ids").assert_success();
        set_no_evict(&mut client, &["f"]);
        for options in ["", "--compact", "--compact --error 0.001"] {
            cli.run(&format!("load f ids --replace {options}"))
                .assert_success();
            assert_eq!(list_no_evict_keys(&mut client), ["f"]);
        }
    }
}
