//! Tests that snapshots, AOFs, dumps, exported files and the replication stream are compatible
//! between the earlier release and the current one.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bloomgate_harness::{Client, Server, ServerBuilder, generate_items, module_path, wait_until};

use super::{build_earlier_server, create_earlier_cli};
use crate::support::{Cli, generate_lines};

/// The command family, the key and the `RESERVE` arguments of each filter.
const FILTERS: [(&str, &str, &str); 11] = [
    ("BF", "grown", "0.01 10"),
    ("BF", "sparse", "0.01 40000"),
    ("BF", "nonscaling", "1e-9 1000000 NONSCALING"),
    ("BF", "window", "0.01 1000 WINDOW 3600"),
    ("BF", "classic", "BITS 8000000 HASHES 4"),
    ("BF", "guava", "0.01 1000000 LAYOUT GUAVA"),
    ("BF", "redisbloom", "0.01 100 LAYOUT REDISBLOOM"),
    ("BF", "rebuilding", "0.01 100"),
    ("CBF", "counting", "0.01 100"),
    ("CF", "cuckoo", "1000"),
    ("CF", "redisbloom-cuckoo", "1000000 LAYOUT REDISBLOOM"),
];
const BATCH_SIZE: u64 = 100;

/// Inserts the batch `batch_index` twice into each filter. Returns false if the server has become a
/// replica.
fn insert_batch(client: &mut Client, batch_index: u64) -> bool {
    let batch = generate_items(
        "id",
        batch_index * BATCH_SIZE..(batch_index + 1) * BATCH_SIZE,
    );
    FILTERS.iter().chain(&FILTERS).all(|(family, key, _)| {
        let command = match *family {
            "CF" => format!("CF.INSERT {key} ITEMS"),
            _ => format!("{family}.MADD {key}"),
        };
        let error = client.run_with(&command, batch.clone()).try_error();
        assert!(
            error
                .as_ref()
                .is_none_or(|error| error.starts_with("READONLY")),
            "{error:?}"
        );
        error.is_none()
    })
}

/// Creates `FILTERS` with `batch_count` batches each, and leaves a rebuild open on `rebuilding`.
fn create_filters(client: &mut Client, batch_count: u64) {
    for (family, key, reserve_args) in FILTERS {
        client.run_ok(&format!("{family}.RESERVE {key} {reserve_args}"));
    }
    assert!(insert_batch(client, 0));
    client.run("BF.REBUILD rebuilding START").to_int();
    assert!((1..batch_count).all(|batch_index| insert_batch(client, batch_index)));
}

#[track_caller]
fn assert_batches_present(client: &mut Client, batch_count: u64) {
    for (family, key, _) in FILTERS {
        let present_count = client.count_positive(
            &format!("{family}.MEXISTS {key}"),
            generate_items("id", 0..batch_count * BATCH_SIZE),
        );
        assert_eq!(present_count, batch_count * BATCH_SIZE, "{key}");
    }
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn earlier_snapshots_and_aofs_load_unchanged() {
    for (server_args, save_command) in [
        ("", Some("SAVE")),
        ("--appendonly yes --appendfsync always", None),
        (
            "--appendonly yes --aof-use-rdb-preamble no",
            Some("BGREWRITEAOF"),
        ),
    ] {
        let mut server = build_earlier_server().args(server_args).start();
        let mut client = server.connect();
        create_filters(&mut client, 100);
        match save_command {
            Some("BGREWRITEAOF") => server.rewrite_aof(),
            Some(command) => client.run_ok(command),
            None => {}
        }
        let digest = client.run("DEBUG DIGEST");
        let mut client = server.restart_with(module_path());
        assert_eq!(client.run("DEBUG DIGEST"), digest);
        assert_batches_present(&mut client, 100);
        assert_eq!(client.read_module_info("stale"), "0");
    }
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn earlier_dumps_and_exports_load_every_item() {
    let earlier_server = build_earlier_server().start();
    let mut source = earlier_server.connect();
    create_filters(&mut source, 100);
    let (server, mut target) = Server::start("");
    let (earlier_cli, cli) = (
        create_earlier_cli(&earlier_server.url()),
        Cli::new(&server.url()),
    );
    let transfer_file = |key: &str, options: &str| {
        earlier_cli
            .run(&format!("export {key} {key} {options}"))
            .assert_success();
        std::fs::copy(earlier_cli.resolve_path(key), cli.resolve_path(key)).unwrap();
        cli.run(&format!("import {key} {key} {options}"))
            .assert_success();
    };
    for method in ["DUMP", "SCANDUMP", "export"] {
        target.run_ok("FLUSHALL");
        for (family, key, _) in FILTERS {
            match method {
                "DUMP" => {
                    let payload = source.run(&format!("DUMP {key}")).to_bytes();
                    target
                        .run_with(&format!("RESTORE {key} 0"), [payload])
                        .to_text();
                }
                "SCANDUMP" => target.load_chunks(family, key, &source.scan_dump(family, key)),
                _ => transfer_file(key, ""),
            }
        }
        assert_batches_present(&mut target, 100);
    }
    let ids = generate_lines("id", 0..10_000);
    earlier_cli.write_file("ids", &ids);
    earlier_cli
        .run("load sharded ids --shards 3")
        .assert_success();
    transfer_file("sharded", "--shards 3");
    assert_eq!(cli.count_absent("sharded --shards 3", &ids), 0);
    assert_eq!(cli.count_absent("grown --local", &ids), 0);
    earlier_cli
        .run("load static ids --compact")
        .assert_success();
    transfer_file("static", "");
    assert_eq!(cli.count_absent("static", &ids), 0);
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn replica_of_earlier_primary_syncs_and_is_promoted() {
    let (primary, replica) = (build_earlier_server().start(), ServerBuilder::new().start());
    create_filters(&mut primary.connect(), 1);
    let batch_count = AtomicU64::new(1);
    let wait_for_batches = |additional_count| {
        let min_count = batch_count.load(SeqCst) + additional_count;
        wait_until("more writes", || batch_count.load(SeqCst) >= min_count);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = primary.connect();
            while insert_batch(&mut client, batch_count.load(SeqCst)) {
                batch_count.fetch_add(1, SeqCst);
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        wait_for_batches(20);
        replica.replicate_from(&primary);
        wait_for_batches(100);
        primary.connect().run_ok("FAILOVER");
    });
    let (mut client, batch_count) = (replica.connect(), batch_count.load(SeqCst));
    wait_until("the promotion", || {
        client.read_info("replication", "role") == "master"
    });
    assert_eq!(
        client.run("DEBUG DIGEST"),
        primary.connect().run("DEBUG DIGEST")
    );
    assert_eq!(client.read_module_info("stale"), "0");
    assert!(insert_batch(&mut client, batch_count));
    assert_batches_present(&mut client, batch_count + 1);
}

/// A filter that needs no newer format is exported in the earlier release's. An RDB value always has
/// the newer encoding version, by which a start tells a crash from an upgrade.
#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn earlier_release_imports_current_exports_and_rejects_rdb_values() {
    let earlier_server = build_earlier_server().start();
    let mut earlier_client = earlier_server.connect();
    let (server, mut client) = Server::start("");
    let (earlier_cli, cli) = (
        create_earlier_cli(&earlier_server.url()),
        Cli::new(&server.url()),
    );
    let ids = generate_lines("id", 0..10_000);
    cli.write_file("ids", &ids);
    for options in [
        "",
        "--compact",
        "--cuckoo",
        "--counting",
        "--window 3600 --no-renew",
    ] {
        client.run_ok("FLUSHALL");
        cli.run(&format!("load k ids {options}")).assert_success();
        earlier_client.run_ok("FLUSHALL");
        let payload = client.run("DUMP k").to_bytes();
        earlier_client
            .run_with("RESTORE k 0", [payload])
            .assert_error_contains("Bad data");

        cli.run("export k file --force").assert_success();
        std::fs::copy(cli.resolve_path("file"), earlier_cli.resolve_path("file")).unwrap();
        earlier_cli.run("import k file").assert_success();
        assert_eq!(earlier_cli.count_absent("k", &ids), 0, "{options}");
        assert_eq!(
            earlier_client.run("DEBUG DIGEST"),
            client.run("DEBUG DIGEST"),
            "{options}"
        );
    }
}

#[test]
#[ignore = "needs release 0.2.0: make test-upgrade"]
fn sparse_replica_has_the_bits_of_a_dense_primary() {
    let mut primary = build_earlier_server()
        .args("--appendonly yes --appendfsync always")
        .start();
    let (replica, mut replica_client) = Server::start("");
    replica.replicate_from(&primary);
    let mut client = primary.connect();
    for item_count in [1, 7, 30, 100, 600, 2_000] {
        for (capacity, fp_rate) in [(100, 0.01), (5_000, 0.01), (5_000, 1e-6)] {
            let command = format!(
                "BF.INSERT {item_count}:{capacity}:{fp_rate} CAPACITY {capacity} ERROR {fp_rate} ITEMS"
            );
            client.count_positive(&command, generate_items("id", 0..item_count));
        }
    }
    replica.wait_for_sync_with(&primary);
    let digest = client.run("DEBUG DIGEST");
    assert_eq!(replica_client.run("DEBUG DIGEST"), digest);
    assert!(
        replica_client.read_module_info_number("bytes")
            < client.read_module_info_number("bytes") / 2.0
    );
    assert_eq!(
        primary.restart_with(module_path()).run("DEBUG DIGEST"),
        digest
    );
}
