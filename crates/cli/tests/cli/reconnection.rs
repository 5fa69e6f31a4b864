//! Tests of a standalone server that closes idle connections, fails over to its replica, is busy or
//! evicts keys.

use std::io::Write;

use bloomgate_harness::{Client, Server, wait_until};

use crate::support::{Cli, CliProcess, RunOutput, generate_lines, start_server_and_cli};

/// Writes one item to `process`, and waits until `card_command` returns 1.
fn send_first_item(process: &mut CliProcess, client: &mut Client, card_command: &str) {
    process.write_stdin("first\n");
    wait_until("the first item", || client.run(card_command).to_int() == 1);
}

/// Sets the server's idle timeout to one second, and waits until only `client` is connected.
fn close_idle_connections(client: &mut Client) {
    client.run_ok("CONFIG SET timeout 1");
    wait_until("the idle connections to be closed", || {
        client.read_info("clients", "connected_clients") == "1"
    });
}

#[test]
fn idle_stream_reconnects() {
    let (_server, mut client, cli) = start_server_and_cli();
    let mut processes = ["dedupe seen", "load ids", "load ends"].map(|args| cli.spawn(args));
    for (process, key) in processes.iter_mut().zip(["seen", "ids", "ends"]) {
        send_first_item(process, &mut client, &format!("BF.CARD {key}"));
    }
    close_idle_connections(&mut client);
    for process in &mut processes[..2] {
        process.write_stdin("first\nsecond\n");
    }
    let [dedupe_stdout, ..] = processes.map(|process| process.close_and_wait().assert_success());
    assert_eq!(dedupe_stdout, "first\nsecond\n");
    assert_eq!(
        cli.count_absent("ids", "first\nsecond\n") + cli.count_absent("ends", "first\n"),
        0
    );
}

#[test]
fn restart_during_disconnection_is_detected() {
    let (mut server, mut client, cli) = start_server_and_cli();
    client.run_ok("BF.RESERVE f 1e-9 100");
    client.run_ok("SAVE");
    let mut load = cli.spawn("load f");
    send_first_item(&mut load, &mut client, "BF.CARD f");
    close_idle_connections(&mut client);
    server.restart();
    load.write_stdin("second\n");
    load.close_and_wait()
        .assert_error_contains("may have restarted");
}

#[test]
fn running_commands_survive_manual_failover() {
    let ((primary, mut client, cli), (replica, mut replica_client)) =
        (start_server_and_cli(), Server::start(""));
    replica.replicate_from(&primary);
    client.run_ok("CBF.RESERVE counts 1e-9 100");
    client.run("BF.ADD ids obsolete");
    let mut processes = ["dedupe seen", "load counts"].map(|args| cli.spawn(args));
    send_first_item(&mut processes[0], &mut client, "BF.CARD seen");
    send_first_item(&mut processes[1], &mut client, "CBF.CARD counts");
    let producer = "echo first; touch started; until [ -e go ]; do sleep 0.01; done; echo second";
    let reload = cli
        .build_load_from_command("ids --replace", producer)
        .spawn()
        .unwrap();
    wait_until("the reload", || cli.resolve_path("started").exists());

    client.run_ok("FAILOVER");
    wait_until("the failover", || {
        client.read_info("replication", "role") == "slave"
    });
    cli.write_file("go", "");
    let [dedupe_stdout, _] = processes.map(|mut process| {
        process.write_stdin("first\nsecond\n");
        process.close_and_wait().assert_success()
    });
    RunOutput::from_child(reload).assert_success();
    assert_eq!(dedupe_stdout, "first\nsecond\n");
    assert_eq!(replica_client.run("CBF.CARD counts").to_int(), 3);
    assert_eq!(
        replica_client
            .run("BF.MCHECK ids first second obsolete")
            .to_ints(),
        [1, 1, 0]
    );
}

#[test]
fn demotion_with_unreplicated_writes_fails_stream() {
    let ((primary, mut client, cli), (replica, mut replica_client)) =
        (start_server_and_cli(), Server::start(""));
    client.run_ok("BF.RESERVE f 1e-9 100");
    replica.replicate_from(&primary);
    replica_client.run_ok("REPLICAOF NO ONE");
    let mut load = cli.spawn("load f");
    send_first_item(&mut load, &mut client, "BF.CARD f");
    primary.replicate_from(&replica);
    load.write_stdin("second\n");
    load.close_and_wait()
        .assert_error_contains("repeat the whole load");
}

#[test]
fn busy_server_is_retried_until_timeout() {
    let (server, mut client) = Server::start("--lua-time-limit 10");
    let clis = [server.url(), format!("{}/1", server.url())].map(|url| Cli::new(&url));
    let mut running_load = clis[0].spawn("load f");
    send_first_item(&mut running_load, &mut client, "BF.CARD f");
    let mut script_client = server.connect();
    let script_thread = std::thread::spawn(move || {
        script_client
            .run_with("EVAL", ["while true do end", "0"])
            .assert_error_contains("killed")
    });
    wait_until("the script", || client.run("PING").try_error().is_some());
    running_load.write_stdin("second\n");
    let new_loads = clis.each_ref().map(|cli| cli.spawn("load g --allow empty"));
    clis[0]
        .run("stats f --timeout 1")
        .assert_error_contains("BUSY");
    client.run_ok("SCRIPT KILL");
    script_thread.join().unwrap();
    for load in new_loads.into_iter().chain([running_load]) {
        load.close_and_wait().assert_success();
    }
    assert_eq!(clis[0].count_absent("f", "first\nsecond\n"), 0);
}

#[test]
fn import_reports_evicted_temporary_key() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin(
        "load big --shards 2 --capacity 10M",
        generate_lines("id", 0..1_000),
    )
    .assert_success();
    cli.run("export big dump --shards 2").assert_success();
    cli.run("delete big").assert_success();
    let dump = std::fs::read(cli.resolve_path("dump")).unwrap();
    // The eviction happens during the first shard (0.4), or after that shard is complete (0.9).
    for fraction in [0.4, 0.9] {
        let (prefix, suffix) = dump.split_at((dump.len() as f64 * fraction) as usize);
        let mut import = cli.spawn("import big /dev/stdin --shards 2");
        import.stdin.write_all(prefix).unwrap();
        wait_until("a key with a TTL", || {
            client.read_info("keyspace", "db0").contains("expires=")
                && !client.read_info("keyspace", "db0").contains("expires=0")
        });
        client.run_ok("CONFIG SET maxmemory-policy volatile-lru");
        client.run_ok("CONFIG SET maxmemory 1");
        wait_until("the eviction", || client.run("DBSIZE").to_int() == 0);
        client.run_ok("CONFIG SET maxmemory 0");
        _ = import.stdin.write_all(suffix);
        import
            .close_and_wait()
            .assert_error_contains("its temporary key was evicted");
        assert_eq!(client.run("DBSIZE").to_int(), 0);
    }
}
