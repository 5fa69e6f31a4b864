//! Tests that the stale state follows a filter to replicas, files and other keys.

use bloomgate_harness::{Cluster, wait_until};

use super::restart::start_with_filters;
use super::{
    TRACKED_KEYS, assert_staleness, clear_staleness, create_filters, is_stale, wait_for_marker,
};
use crate::support::{AOF_ARGS, assert_same_data, get_digest, get_key_digest, start_replica};

const MARK_COMMAND: &str = "BF.MARKSTALE promotion 4000000000000";

#[test]
fn state_agrees_between_primary_chained_replicas_and_aof() {
    let (mut primary, mut client) = start_with_filters(AOF_ARGS);
    let replica = start_replica(&primary);
    let chained_replica = start_replica(&replica);
    for (command, has_preamble) in [
        (MARK_COMMAND, None),
        ("CF.ADD {s}cuckoo new", None),
        ("BF.REBUILD {s}guard START LOADER", Some("yes")),
        ("BF.MARKSTALE restart 4000000000001", Some("no")),
        ("BF.REBUILD {s}guard TAKEOVER 7", Some("no")),
        ("BF.REBUILD {s}guard FINISH 7", None),
        ("CBF.SETSTALE {s}counting NO", None),
        ("BF.SETSTALE {s}list YES", None),
        ("BF.CLEAR {s}window", Some("yes")),
    ] {
        assert_eq!(client.run(command).try_error(), None);
        let stale_count = client.read_module_info("stale");
        for server in [&replica, &chained_replica] {
            assert_same_data(&primary, server);
            wait_until("equal counts", || {
                server.connect().read_module_info("stale") == stale_count
            });
        }
        if let Some(has_preamble) = has_preamble {
            client.run_ok(&format!("CONFIG SET aof-use-rdb-preamble {has_preamble}"));
            primary.rewrite_aof();
        }
        let expected = get_digest(&mut client);
        wait_for_marker(&primary);
        primary.shut_down("");
        client = primary.restart();
        assert_eq!(get_digest(&mut client), expected, "{command}");
    }
    assert_eq!(client.read_module_info("stale"), "4");
}

#[test]
fn state_survives_dump_copy_rename_and_scandump() {
    let (_server, mut client) = start_with_filters("");
    for is_marked in [false, true] {
        if is_marked {
            client.run_ok(MARK_COMMAND);
        }
        for (family, key) in TRACKED_KEYS {
            client.run("DEL restored copied chunked");
            let payload = client.run(&format!("DUMP {key}")).to_bytes();
            client.run_with("RESTORE restored 0", [payload]).to_text();
            assert_eq!(client.run(&format!("COPY {key} copied")).to_int(), 1);
            client.run_ok("RENAME copied renamed");
            let mut copies = vec!["restored", "renamed"];
            // RedisBloom's dump format has no field for the state.
            if key != "{s}redisbloom" {
                let chunks = client.scan_dump(family, key);
                client.load_chunks(family, "chunked", &chunks);
                copies.push("chunked");
            }
            for copy in copies {
                assert_eq!(
                    is_stale(&mut client, family, copy),
                    is_marked,
                    "{key} {copy}"
                );
                assert_eq!(
                    get_key_digest(&mut client, copy),
                    get_key_digest(&mut client, key)
                );
            }
        }
    }
}

#[test]
fn event_invalidates_dump_in_progress() {
    let (_server, mut client) = start_with_filters("");
    let (cursor, _) = client.run("BF.SCANDUMP {s}bloom 0").to_chunk();
    client.run_ok(MARK_COMMAND);
    client
        .run(&format!("BF.SCANDUMP {{s}}bloom {cursor}"))
        .assert_error_contains("changed during the dump");
}

#[test]
fn slot_migration_preserves_state_whatever_target_has_experienced() {
    const KEY: &str = "{s}bloom";
    let cluster = Cluster::start(0);
    let mut source = cluster.find_owner(KEY);
    let mut target = cluster.find_other_node(source);
    create_filters(&mut source.connect());
    for is_atomic in [false, Cluster::has_atomic_migration()] {
        for expected_cause in [Some("promotion"), None] {
            if expected_cause.is_some() {
                source.connect().run_ok(MARK_COMMAND);
            } else {
                clear_staleness(&mut source.connect());
                target.connect().run_ok(MARK_COMMAND);
            }
            if is_atomic {
                cluster.start_atomic_migration(KEY, source, target);
            } else {
                cluster.migrate_keys(KEY, source, target).unwrap();
            }
            cluster.wait_for_owner(KEY, target);
            wait_until("the source to delete its filters", || {
                source.connect().read_module_info("filters") == "0"
            });
            assert_staleness(&mut target.connect(), expected_cause);
            (source, target) = (target, source);
        }
    }
}
