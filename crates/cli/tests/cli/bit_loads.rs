//! Tests of loads that send the filter's bits instead of its items.

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use bloomgate_harness::{Client, Server, generate_items, wait_until};

use crate::proxy::{start_proxy, start_switchable_proxy};
use crate::support::{Cli, RunOutput, generate_lines, run_after_builtin, start_server_and_cli};

const ITEM_COUNT: u64 = 400_000;
/// A part of each request that has a range of bits.
const BITS_PATTERN: &str = "\r\nBITS\r\n";

fn write_ids(cli: &Cli) {
    cli.write_file("ids", generate_lines("user-id", 0..ITEM_COUNT));
}

#[track_caller]
fn assert_contains_ids(cli: &Cli, filter: &str) {
    assert_eq!(
        cli.run(&format!("check {filter} ids --absent"))
            .assert_success(),
        ""
    );
}

fn read_replication_offset(client: &mut Client) -> f64 {
    client.read_info_number("replication", "master_repl_offset")
}

#[test]
fn replica_receives_little_more_than_the_filter() {
    let (primary, mut client, cli) = start_server_and_cli();
    let (replica, mut replica_client) = Server::start("");
    replica.replicate_from(&primary);
    write_ids(&cli);
    client.run_ok(&format!("BF.RESERVE fixed 1e-6 {ITEM_COUNT} NONSCALING"));
    for (filter, options) in [
        ("plain", "--error 1e-6"),
        ("plain", "--replace"),
        ("fixed", "--replace"),
        ("nocase", "--error 1e-6 --ignore-case"),
    ] {
        let start_offset = read_replication_offset(&mut client);
        cli.run(&format!("load {filter} ids {options}"))
            .assert_success();
        let replicated_bytes = read_replication_offset(&mut client) - start_offset;
        let filter_bytes = client.run(&format!("MEMORY USAGE {filter}")).to_int() as f64;
        assert!(
            replicated_bytes < 1.5 * filter_bytes,
            "{filter} {options}: {replicated_bytes} bytes"
        );
        assert_contains_ids(&cli, filter);
    }
    assert_eq!(client.run("BF.EXISTS nocase USER-ID:399999").to_int(), 1);
    replica.wait_for_sync_with(&primary);
    assert_eq!(
        replica_client.run("DEBUG DIGEST").to_text(),
        client.run("DEBUG DIGEST").to_text()
    );
}

#[test]
fn bits_give_the_same_filter_as_items() {
    let (_server, mut client, cli) = start_server_and_cli();
    write_ids(&cli);
    // With the smaller capacity, the items after the first layer's are sent as items.
    for capacity in [ITEM_COUNT, ITEM_COUNT / 2] {
        client.run_ok("FLUSHALL");
        cli.run(&format!("load bits ids --capacity {capacity}"))
            .assert_success();
        let seed = client.run("BF.STATS bits").get_field("seed").to_text();
        client.run_ok(&format!("BF.RESERVE items 0.01 {capacity} SEED {seed}"));
        client.count_positive("BF.MADD items", generate_items("user-id", 0..ITEM_COUNT));
        let [bits, items] = ["bits", "items"].map(|key| {
            let absent_lines = generate_lines("absent", 0..100_000);
            let false_positives = cli.run_with_stdin(&format!("check {key}"), absent_lines);
            (
                client.run(&format!("BF.CARD {key}")).to_int(),
                false_positives.assert_success(),
            )
        });
        assert!(
            bits == items,
            "capacity {capacity}: {} and {} items",
            bits.0,
            items.0
        );
    }
}

/// Calls `operation` while another thread adds `live:<index>` items to the filter `f` with
/// `shard_args`. Returns the lines of the acknowledged items.
fn run_during_adds(cli: &Cli, shard_args: &str, operation: impl FnOnce()) -> String {
    let is_stopping = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut dedupe = cli.spawn(&format!("dedupe f {shard_args}"));
            let mut acknowledged_lines = String::new();
            for line in
                generate_items("live", 0..u64::MAX).take_while(|_| !is_stopping.load(SeqCst))
            {
                dedupe.write_stdin(&format!("{line}\n"));
                acknowledged_lines += &dedupe.read_line();
                thread::sleep(std::time::Duration::from_millis(1));
            }
            dedupe.close_and_wait().assert_success();
            acknowledged_lines
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(operation));
        is_stopping.store(true, SeqCst);
        result.unwrap();
        writer.join().unwrap()
    })
}

#[test]
fn reload_that_is_killed_at_any_stage_loses_nothing() {
    for (shard_args, shard_count) in [("", 1), ("--shards 2", 2)] {
        let (server, _, cli) = start_server_and_cli();
        let filter = format!("f {shard_args}");
        let old_lines = generate_lines("old", 0..100);
        cli.run_with_stdin(&format!("load {filter} --error 1e-12"), &old_lines)
            .assert_success();
        write_ids(&cli);
        let reload_args = format!("load {filter} ids --replace --allow adds");
        let kill_reload = |(pattern, skipped_count)| {
            kill_load_at_request(&server, &cli, &reload_args, pattern, skipped_count);
            assert_eq!(
                cli.count_absent(&filter, &old_lines),
                0,
                "{pattern:?} {skipped_count}"
            );
        };
        // `--allow adds` drops what was added before the rebuild started, so the adds begin afterwards.
        [("\r\nSTART\r\n", 0), (BITS_PATTERN, 0)]
            .into_iter()
            .for_each(kill_reload);
        // Each shard first receives an empty range, so the later ones are in the middle of the bits.
        let stages = [
            ("BULKADD", 0),
            (BITS_PATTERN, shard_count + 3),
            (BITS_PATTERN, shard_count + 9),
            ("\r\nFINISH\r\n", 0),
        ];
        let live_lines = run_during_adds(&cli, shard_args, || {
            stages.into_iter().for_each(kill_reload);
            cli.run(&reload_args).assert_success();
        });
        assert_contains_ids(&cli, &filter);
        assert_eq!(cli.count_absent(&filter, &live_lines), 0);
        let stats = cli.read_stats(&filter);
        assert_eq!(stats["rebuilding"], false);
        assert!(
            stats["items"].as_u64().unwrap() < ITEM_COUNT + ITEM_COUNT / 20,
            "{stats}"
        );
    }
}

#[test]
fn items_after_interrupted_bits_are_counted_once() {
    // With the lower rate, an item has bits in several partitions.
    for (fp_rate, sent_range_count) in [("0.001", 1), ("1e-12", 2), ("1e-12", 10)] {
        let (server, mut client, cli) = start_server_and_cli();
        write_ids(&cli);
        cli.run(&format!("load f ids --error {fp_rate}"))
            .assert_success();
        let expected_count = client.run("BF.CARD f").to_int();
        // The first request with bits has an empty range.
        kill_load_at_request(
            &server,
            &cli,
            "load f ids --replace",
            BITS_PATTERN,
            1 + sent_range_count,
        );
        client.run_ok("DEBUG RELOAD");
        let lines = generate_lines("user-id", 0..ITEM_COUNT);
        cli.run_with_stdin("load f --replace --allow pipe", lines)
            .assert_success();
        let item_count = client.run("BF.CARD f").to_int();
        assert!(
            item_count.abs_diff(expected_count) < ITEM_COUNT / 100,
            "{fp_rate}, {sent_range_count} ranges: {item_count} items"
        );
        assert_contains_ids(&cli, "f");
        cli.run("load f ids --replace").assert_success();
    }
}

#[test]
fn reload_loses_nothing_if_primary_fails_between_ranges() {
    let (mut primary, mut writer, mut cli) = start_server_and_cli();
    let (replica, mut replica_client) = Server::start("");
    replica.replicate_from(&primary);
    cli.run_with_stdin("load f --error 1e-12", "obsolete\n")
        .assert_success();
    write_ids(&cli);
    let port = Arc::new(AtomicU16::new(primary.port));
    let (proxy_port, replica_port, mut request_count) = (Arc::clone(&port), replica.port, 0);
    cli.url = start_switchable_proxy(proxy_port, BITS_PATTERN, move |request| {
        // Empty ranges keep the connection alive, and are short.
        request_count += usize::from(request.len() > 1_000);
        if request_count == 4 && port.swap(replica_port, SeqCst) != replica_port {
            writer.run("BF.ADD f live").to_int();
            assert_eq!(writer.run("WAIT 1 0").to_int(), 1);
            primary.kill();
            replica_client.run_ok("REPLICAOF NO ONE");
        }
    });
    let load = cli.run("load f ids --replace");
    load.assert_success();
    assert!(
        load.stderr().contains("loading everything again"),
        "{}",
        load.stderr()
    );
    // A load that was running at a promotion leaves the filter stale.
    cli.run("assume-current f").assert_success();
    assert_contains_ids(&cli, "f");
    let absent_lines = cli.run_with_stdin("check f --absent", "obsolete\nlive\n");
    assert_eq!(absent_lines.assert_success(), "obsolete\n");
    let item_count = replica.connect().run("BF.CARD f").to_int();
    assert!(
        (item_count as u64).abs_diff(ITEM_COUNT) < ITEM_COUNT / 100,
        "{item_count} items"
    );
}

/// Runs the CLI with `args`, and kills it before the server receives the request with `pattern` that
/// follows `skipped_count` others.
fn kill_load_at_request(
    server: &Server,
    cli: &Cli,
    args: &str,
    pattern: &'static str,
    skipped_count: usize,
) {
    let (sender, receiver) = mpsc::channel();
    let mut request_count = 0;
    let proxy_url = start_proxy(server, pattern, move |_| {
        request_count += 1;
        if request_count > skipped_count {
            sender.send(()).unwrap();
            loop {
                thread::park();
            }
        }
    });
    let mut load = cli
        .build_command(args)
        .env("REDIS_URL", proxy_url)
        .spawn()
        .unwrap();
    wait_until(pattern, || receiver.try_recv().is_ok());
    load.kill().unwrap();
    load.wait().unwrap();
}

#[test]
fn items_are_sent_if_concurrent_adds_would_overfill_the_layer() {
    let (server, mut client, cli) = start_server_and_cli();
    client.run_ok(&format!("BF.RESERVE f 0.01 {}", ITEM_COUNT + 50_000));
    write_ids(&cli);
    let mut writer = Some(server.connect());
    let proxy_url = start_proxy(&server, "BULKADD", move |_| {
        if let Some(mut writer) = writer.take() {
            writer.count_positive("BF.MADD f", generate_items("live", 0..100_000));
        }
    });
    let load = RunOutput::from_command(
        cli.build_command("load f ids --replace")
            .env("REDIS_URL", proxy_url),
    );
    load.assert_success();
    assert!(
        load.stderr().contains("loading everything again, as items"),
        "{}",
        load.stderr()
    );
    assert_contains_ids(&cli, "f");
    assert_eq!(
        cli.count_absent("f", &generate_lines("live", 0..100_000)),
        0
    );
    assert!(cli.count_absent("f", &generate_lines("absent", 0..100_000)) >= 99_000);
}

#[test]
#[cfg(target_os = "linux")]
fn items_are_sent_if_the_client_lacks_memory() {
    let (server, _, mut cli) = start_server_and_cli();
    let (sender, receiver) = mpsc::channel();
    cli.url = start_proxy(&server, BITS_PATTERN, move |_| sender.send(()).unwrap());
    write_ids(&cli);
    // The filter has 420 MB.
    run_after_builtin(&cli, "ulimit -v 700000", "load f ids --capacity 300000000").assert_success();
    assert!(receiver.try_recv().is_err());
    assert_contains_ids(&cli, "f");
}
