//! A write that modifies a key triggers `WATCH`, client tracking, keyspace notifications and
//! propagation. A command that modifies nothing triggers none of them, except that an add is always
//! propagated, so that `WAIT` covers it.

use bloomgate_harness::{Client, Reply, Server, wait_until};

use crate::support::{
    AOF_ARGS, add_items, create_sample_filters, get_digest, read_fixture,
    try_enable_defragmentation,
};

/// A sequence of commands on the key `k`, each with the `bloom.*` events that it emits. `-` marks a
/// command that modifies the key without a module event.
const STEPS: [(&str, &str); 29] = [
    ("BF.RESERVE k 1e-9 3 NONSCALING SEED 1", "reserve"),
    ("BF.CLEAR k", ""),
    ("BF.ADD k a", "add"),
    ("BF.ADD k a", ""),
    ("BF.MADD k a b", "add"),
    ("BF.INSERT k ITEMS b a", ""),
    ("BF.MERGE k source", "merge"),
    ("BF.MERGE k source", ""),
    ("BF.ADD k rejected", ""),
    ("BF.RESERVE k 0.01 5", ""),
    ("BF.SCANDUMP k 0", ""),
    ("BF.REBUILD k START", "rebuild.start"),
    ("BF.REBUILD k START", "rebuild.start"),
    ("BF.ADD k a", "add"),
    ("BF.BULKADD k LINES a", ""),
    ("BF.REBUILD k FINISH {id}", "rebuild.finish"),
    ("BF.REBUILD k FINISH {id}", ""),
    ("BF.CLEAR k", "clear"),
    ("DEL k", "-"),
    ("BF.INSERT k WINDOW 1000 ITEMS a", "reserve rotate add"),
    ("BF.ADD k a", ""),
    ("DEL k", "-"),
    ("CBF.DEL k a", ""),
    ("CBF.ADD k a", "reserve add"),
    ("CBF.ADD k a", "add"),
    ("CBF.MDEL k a b", "del"),
    ("CBF.BULKDEL k LINES b", ""),
    ("CBF.REBUILD k START", "rebuild.start"),
    ("CBF.DEL k a", ""),
];

/// Returns the pending pub/sub messages of `subscriber`. The reply to a `PING` marks their end.
fn receive_messages(subscriber: &mut Client) -> Vec<Reply> {
    subscriber
        .connection
        .send_packed_command(b"PING\r\n")
        .unwrap();
    let replies = std::iter::repeat_with(|| Reply(subscriber.connection.recv_response().unwrap()));
    replies
        .take_while(|reply| reply.to_list()[0].to_text() != "pong")
        .collect()
}

/// Returns the names of the pending keyspace events of `subscriber`.
fn receive_events(subscriber: &mut Client) -> Vec<String> {
    receive_messages(subscriber)
        .iter()
        .map(|message| message.to_list()[2].to_text())
        .collect()
}

#[test]
fn only_modifications_trigger_notifications() {
    let (server, mut client) = Server::start(&format!("{AOF_ARGS} --notify-keyspace-events Kd"));
    client.run("BF.INSERT source ERROR 1e-9 CAPACITY 3 NONSCALING SEED 1 ITEMS a b c");
    let [mut watcher, mut subscriber, mut tracker] = [0; 3].map(|_| server.connect());
    watcher.run_ok(&format!(
        "CLIENT TRACKING on REDIRECT {}",
        tracker.run("CLIENT ID").to_int()
    ));
    tracker.run("SUBSCRIBE __redis__:invalidate");
    subscriber.run("SUBSCRIBE __keyspace@0__:k");
    let mut rebuild_id = 0;
    for (command, events) in STEPS {
        watcher.run("BF.CARD k");
        watcher.run_ok("WATCH k");
        let initial_aof_size = client.read_info("persistence", "aof_current_size");
        let reply = client.run(&command.replace("{id}", &rebuild_id.to_string()));
        if command.ends_with("START") {
            rebuild_id = reply.to_int();
        }
        watcher.run_ok("MULTI");
        let triggered = [
            watcher.run("EXEC").is_nil(),
            !receive_messages(&mut tracker).is_empty(),
            initial_aof_size != client.read_info("persistence", "aof_current_size"),
        ];
        let is_successful_add = ["ADD", "INSERT", "MERGE"]
            .iter()
            .any(|name| command.contains(name))
            && reply.try_error().is_none();
        assert_eq!(
            triggered,
            [
                !events.is_empty(),
                !events.is_empty(),
                !events.is_empty() || is_successful_add
            ],
            "{command}"
        );
        let actual_events = receive_events(&mut subscriber);
        let expected = events
            .split([' ', '-'])
            .filter(|event| !event.is_empty())
            .map(|event| format!("bloom.{event}"));
        assert_eq!(actual_events, expected.collect::<Vec<_>>(), "{command}");
    }
    let chunks = client.scan_dump("BF", "source");
    client.run("DEL k");
    client.load_chunks("BF", "k", &chunks);
    client.run("DEL k");
    client.run_with("BF.IMPORT k GUAVA", [read_fixture("guava/small.bin")]);
    let actual_events = receive_events(&mut subscriber);
    assert_eq!(
        actual_events,
        ["bloom.loadchunk", "bloom.loadchunk", "bloom.import"]
    );
}

#[test]
fn clear_keeps_parameters_seed_and_ttl() {
    let (_server, mut client) = Server::start("");
    for (family, options) in [
        ("BF", ""),
        ("CBF", "EXPANSION 3"),
        ("BF", "WINDOW 900"),
        ("BF", "LAYOUT REDISBLOOM"),
    ] {
        client.run("DEL k");
        client.run_ok(&format!("{family}.RESERVE k 0.02 50 {options}"));
        client.run("EXPIRE k 1000");
        let initial_stats = client.run(&format!("{family}.STATS k"));
        add_items(&mut client, family, "k", 0..1_000);
        client.run_ok(&format!("{family}.CLEAR k"));
        assert_eq!(client.run(&format!("{family}.STATS k")), initial_stats);
        assert!(client.run("TTL k").to_int() > 0);
    }
    client
        .run("BF.CLEAR missing")
        .assert_error_contains("ERR not found");
}

#[test]
fn unlink_frees_large_filter_in_background() {
    let (_server, mut client) = Server::start("");
    for (family, expected_lazyfreed_count) in [("BF", "1"), ("CBF", "2")] {
        client.run_ok(&format!("{family}.RESERVE k 0.01 5000000"));
        client.run(&format!("{family}.ADD small a"));
        client.run("UNLINK small k");
        wait_until("the lazy free of the filter", || {
            client.read_info("memory", "lazyfreed_objects") == expected_lazyfreed_count
        });
    }
}

#[test]
fn active_defrag_moves_filters_without_changing_digest() {
    let (_server, mut client) = Server::start("");
    create_sample_filters(&mut client);
    // Each standard Bloom filter has two layers, so that it has a list of them too.
    let script = "for i = 1, 20000 do \
                  redis.call(i % 3 == 0 and 'CBF.INSERT' or 'BF.INSERT', 'k' .. i, 'CAPACITY', 1, 'ITEMS', 1, 2, 3) end \
                  for i = 1, 20000 do if i % 5 > 0 then redis.call('DEL', 'k' .. i) end end";
    client.run_with("EVAL", [script, "0"]);
    let expected = get_digest(&mut client);
    for setting in [
        "ignore-bytes 1",
        "threshold-lower 0",
        "cycle-min 50",
        "cycle-max 75",
        "max-scan-fields 10",
    ] {
        client.run_ok(&format!("CONFIG SET active-defrag-{setting}"));
    }
    if !try_enable_defragmentation(&mut client) {
        return;
    }
    // The server's own allocations for the 4,000 remaining keys cannot account for 15,000 hits.
    wait_until("defragmentation", || {
        client.read_info_number("stats", "active_defrag_hits") > 15_000.0
    });
    assert_eq!(get_digest(&mut client), expected);
}
