//! Replay of the AOF and the replication stream. A replayed write that the server cannot allocate
//! or decode stops the server, and the cause is logged; `divergence.rs` tests the other failures.

use std::process::{Command, Stdio};

use bloomgate_harness::{Server, ServerBuilder, redis_cli_path, report_skipped};

use crate::support::{
    AOF_ARGS, add_items, assert_same_data, count_present, encode_command_lines, encode_commands,
    encode_dump_payload, get_digest, get_unix_time_ms, join_items, read_aof, read_fixture,
    start_from_aof, start_replica, strip_dump_footer,
};

const FATAL_REPLAY_MESSAGE: &str = "a write that was accepted elsewhere cannot be applied";

/// Returns true if `log` shows that the module stopped the server for lack of memory.
fn reports_allocation_failure(log: &str) -> bool {
    log.contains(FATAL_REPLAY_MESSAGE) && log.contains("more bytes")
}

/// Returns a builder for a server with 1 GB of address space.
fn configure_limited_address_space() -> ServerBuilder {
    ServerBuilder::new().wrapper("prlimit --as=1000000000 --core=0")
}

/// Command sequences that each allocate more than 1 GB by their last command.
const OVERSIZED_SEQUENCES: [&[&str]; 3] = [
    &["BF.RESERVE k 0.01 2000000000 SEED 1", "BF.ADD k a"],
    &[
        "BF.RESERVE k 1e-20 3000 EXPANSION 32768 SEED 1",
        "BF.MADD k {items}",
    ],
    &[
        "BF.RESERVE k 0.01 100 SEED 1",
        "BF.REBUILD k START 0.01 2000000000",
    ],
];

/// Replaces `{items}` in `command` with 4,000 items.
fn expand_items(command: &str) -> String {
    command.replace("{items}", &join_items(0..4_000, " "))
}

#[test]
#[cfg(target_os = "linux")]
fn allocation_failure_stops_replica() {
    for sequence in OVERSIZED_SEQUENCES {
        let (primary, mut client) = Server::start("");
        let mut replica = configure_limited_address_space().start();
        replica.replicate_from(&primary);
        sequence
            .iter()
            .for_each(|command| assert_eq!(client.run(&expand_items(command)).try_error(), None));
        let log = replica.wait_for_exit();
        assert!(reports_allocation_failure(&log), "{log}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn allocation_failure_in_aof_stops_startup() {
    for sequence in OVERSIZED_SEQUENCES {
        let aof = encode_command_lines(sequence.iter().map(|command| expand_items(command)));
        let log = configure_limited_address_space()
            .args(AOF_ARGS)
            .file("appendonly.aof", &aof)
            .try_start()
            .err()
            .expect("startup must fail at the address-space limit");
        assert!(reports_allocation_failure(&log), "{log}");
    }
}

#[test]
fn undecodable_command_in_aof_stops_startup() {
    let reserve_nonscaling = "BF.RESERVE k 1e-9 1 NONSCALING SEED 1";
    let cases: [(&[&str], &str); 3] = [
        (
            &[reserve_nonscaling, "BF.BULKADD k FIXED 2 abc"],
            "malformed payload",
        ),
        (&["BF.LOADCHUNK k 1 junk"], "bad data"),
        (&["CBF.RESERVE k 0.01 10 SEED 1 FUTURE"], "unknown option"),
    ];
    for (aof_commands, expected_error) in cases {
        let log = ServerBuilder::new()
            .args(AOF_ARGS)
            .file("appendonly.aof", &encode_command_lines(aof_commands))
            .try_start()
            .err()
            .expect(expected_error);
        assert!(
            log.lines()
                .any(|line| [FATAL_REPLAY_MESSAGE, "the key 'k'", expected_error]
                    .iter()
                    .all(|fragment| line.contains(fragment))),
            "{log}"
        );
    }
}

#[test]
fn failed_restore_or_copy_stops_replica_only_if_replicated() {
    for (read_only, command) in [
        ("yes", "RESTORE"),
        ("yes", "COPY"),
        ("no", "RESTORE"),
        ("no", "COPY"),
    ] {
        let (primary, mut client) = Server::start("");
        client.run_ok("BF.RESERVE k 0.01 100000");
        let payload = client.run("DUMP k").to_bytes();
        let mut replica = ServerBuilder::new()
            .with_faults()
            .args(&format!("--replica-read-only {read_only}"))
            .start();
        replica.replicate_from(&primary);
        let mut replica_client = replica.connect();
        replica_client.run_ok("FAULT.ALLOC 50000");
        replica_client
            .run_with("RESTORE local 0", [&payload])
            .try_error()
            .unwrap();
        replica_client.run("COPY k local").try_error().unwrap();
        assert_same_data(&primary, &replica);

        match command {
            "COPY" => assert_eq!(client.run("COPY k copy").to_int(), 1),
            _ => assert_eq!(client.run_with("RESTORE copy 0", [payload]).to_text(), "OK"),
        }
        assert!(reports_allocation_failure(&replica.wait_for_exit()));
    }
}

#[test]
fn truncated_restore_in_aof_stops_server() {
    let (_server, mut client) = Server::start("");
    client.run("BF.ADD k a");
    let payload = client.run("DUMP k").to_bytes();
    let truncated_payload = encode_dump_payload(&strip_dump_footer(&payload)[..60]);
    let aof = encode_commands([vec![&b"RESTORE"[..], b"k", b"0", &truncated_payload]]);
    let log = ServerBuilder::new()
        .args(AOF_ARGS)
        .file("appendonly.aof", &aof)
        .try_start()
        .map(|mut server| server.wait_for_exit());
    let (Ok(log) | Err(log)) = log;
    assert!(log.contains(FATAL_REPLAY_MESSAGE), "{log}");
}

#[test]
fn replayed_script_receives_original_errors() {
    let script = "redis.pcall('BF.RESERVE', 'k', 0.01, 100) redis.call('BF.ADD', 'k', ARGV[1])";
    let server = start_from_aof(&encode_commands(
        ["a", "b"].map(|item| vec!["EVAL", script, "0", item]),
    ));
    assert_eq!(server.connect().run("BF.MEXISTS k a b").to_ints(), [1, 1]);
}

#[test]
fn verbatim_script_replication_rejects_nondeterministic_writes() {
    if Server::is_at_least(7, 0) {
        return report_skipped("this server replicates only a script's effects");
    }
    let (primary, mut client) = Server::start("--lua-replicate-commands no");
    let replica = start_replica(&primary);
    client.run_ok("BF.RESERVE plain 0.01 10");
    client.run_ok("BF.RESERVE window 0.01 10 WINDOW 60");
    let mut run_in_script = |call: &str| {
        client.run_with(
            "EVAL",
            ["return redis.call(unpack(ARGV))", "0"]
                .into_iter()
                .chain(call.split(' ')),
        )
    };
    for call in [
        "BF.ADD k a",
        "CBF.ADD k a",
        "BF.RESERVE k 0.01 10 SEED 1",
        "BF.REBUILD plain START",
        "BF.ADD window a",
    ] {
        run_in_script(call).assert_error_contains("lua-replicate-commands");
    }
    for call in [
        "BF.ADD plain a",
        "BF.INSERT k ERROR 0.01 CAPACITY 9 EXPANSION 2 SEED 1 ITEMS a",
    ] {
        assert_eq!(run_in_script(call).try_error(), None);
    }
    assert_same_data(&primary, &replica);
}

/// Starts a server, and sends `aof` to it as a client with `redis-cli --pipe`.
fn start_from_piped_aof(aof: &[u8]) -> Server {
    let server = ServerBuilder::new().file("commands.resp", aof).start();
    let input = std::fs::File::open(server.dir().join("commands.resp")).unwrap();
    let mut redis_cli = Command::new(redis_cli_path());
    let output = redis_cli
        .args(["-p", &server.port.to_string(), "--pipe"])
        .stdin(input)
        .stderr(Stdio::inherit())
        .output();
    assert!(
        String::from_utf8(output.unwrap().stdout)
            .unwrap()
            .contains("errors: 0,")
    );
    server
}

#[test]
fn piped_aof_produces_same_filters() {
    // The window's generations date from the last four hours. At a false-positive rate of 0.2, many
    // items set no new bit and are therefore not written to the AOF.
    let mut aof_commands = vec!["BF.RESERVE window 0.2 4000 WINDOW 14400 SEED 1".to_owned()];
    for hour in 0..3 {
        aof_commands.push(format!(
            "BF.ROTATE window {}",
            get_unix_time_ms() - (4 - hour) * 3_600_000
        ));
        aof_commands.push(format!(
            "BF.MADD window {}",
            join_items(hour * 1_000..(hour + 1) * 1_000, " ")
        ));
    }
    let server = ServerBuilder::new()
        .args(AOF_ARGS)
        .args("--aof-use-rdb-preamble no")
        .file("appendonly.aof", &encode_command_lines(aof_commands))
        .start();
    let mut client = server.connect();
    add_items(&mut client, "BF", "rebuilt", 0..100);
    let rebuild_id = client.run("BF.REBUILD rebuilt START 0.01 5000").to_int();
    add_items(&mut client, "BF", "rebuilt", 0..5_000);
    client.run_ok(&format!("BF.REBUILD rebuilt FINISH {rebuild_id}"));
    let piped_server = start_from_piped_aof(&read_aof(&server));
    assert_eq!(
        get_digest(&mut piped_server.connect()),
        get_digest(&mut client)
    );
    assert_eq!(
        [("rebuilt", 5_000), ("window", 3_000)].map(|(key, item_count)| count_present(
            &mut piped_server.connect(),
            "BF",
            key,
            0..item_count
        )),
        [5_000, 3_000]
    );

    // In a rewritten AOF, adds that follow the chunks belong to the generation that the chunks
    // contain.
    server.rewrite_aof();
    let appended_add = encode_command_lines(["BF.ADD window late"]);
    let aof = [read_aof(&server), appended_add].concat();
    let builder = ServerBuilder::new()
        .module_args("bf-assume-durable yes")
        .args(AOF_ARGS);
    assert_eq!(
        get_digest(&mut start_from_piped_aof(&aof).connect()),
        get_digest(&mut builder.file("appendonly.aof", &aof).start().connect())
    );

    // Connections other than the piping one use the wall clock.
    assert_eq!(piped_server.connect().run("BF.ADD window new").to_int(), 1);
    assert_eq!(
        piped_server
            .connect()
            .run("BF.STATS window")
            .get_field("layers")
            .to_int(),
        client.run("BF.STATS window").get_field("layers").to_int() + 1
    );
}

#[test]
fn rotate_enables_replay_mode_only_for_named_key() {
    let (server, mut client) = Server::start("");
    for key in ["replayed", "live"] {
        client.run_ok(&format!("BF.RESERVE {key} 0.01 100 WINDOW 60"));
    }
    // The generation of `live` has ended, and no add has rotated it since.
    let hour_ago_ms = get_unix_time_ms() - 3_600_000;
    server
        .connect()
        .run_ok(&format!("BF.ROTATE live {hour_ago_ms}"));
    client.run_ok(&format!("BF.ROTATE replayed {hour_ago_ms}"));
    client.run("BF.ADD live x");
    assert_eq!(client.run("BF.EXISTS live x").to_int(), 1);

    // A new filter under the same key name uses the wall clock again.
    client.run("DEL replayed");
    client.run_ok("BF.RESERVE replayed 0.01 100 WINDOW 60");
    server
        .connect()
        .run_ok(&format!("BF.ROTATE replayed {hour_ago_ms}"));
    client.run("BF.ADD replayed x");
    assert_eq!(client.run("BF.EXISTS replayed x").to_int(), 1);
}

#[test]
fn piped_format_1_aof_produces_same_filters() {
    let aof = read_fixture("format-1/commands.aof.gz");
    assert_eq!(
        get_digest(&mut start_from_piped_aof(&aof).connect()),
        get_digest(&mut start_from_aof(&aof).connect())
    );
}
