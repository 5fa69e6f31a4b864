//! Tests of the losses that the data files cannot show: a static list's first write, and a whole
//! loaded filter.

use bloomgate_harness::{Server, wait_until};

use super::restart::{EVERYSEC_ARGS, RDB_ARGS, start_with_filters};
use super::{STATIC_KEY, is_stale, reload_filter};
use crate::support::{AOF_ARGS, FAMILIES, get_digest, to_cuckoo_syntax};

const JOURNAL_FILE: &str = "dump.rdb.bloomgate.keys";

#[test]
fn lost_first_write_makes_only_that_list_stale() {
    let (mut server, mut client) = Server::start(RDB_ARGS);
    client.run_ok("SELECT 3");
    for family in FAMILIES {
        for state in ["written", "unwritten"] {
            let reserve_command = format!("{family}.RESERVE {state}-{family} 1e-9 100 FILLING");
            client.run_ok(&to_cuckoo_syntax(&reserve_command));
            reload_filter(&mut client, family, &format!("{state}-{family}"), "LOADER");
        }
    }
    client.run_ok("SAVE");
    for family in FAMILIES {
        client
            .run(&format!("{family}.ADD written-{family} lost"))
            .to_int();
    }
    // The second crash loses the mark too.
    for _ in 0..2 {
        client = server.restart();
        client.run_ok("SELECT 3");
        for family in FAMILIES {
            assert!(is_stale(&mut client, family, &format!("written-{family}")));
            assert!(!is_stale(
                &mut client,
                family,
                &format!("unwritten-{family}")
            ));
        }
    }
    server.shut_down("");
    client = server.restart();
    client.run_ok("SELECT 3");
    assert!(is_stale(&mut client, "BF", "written-BF"));
    assert!(!server.dir().join(JOURNAL_FILE).exists());
}

#[test]
fn mark_of_list_reaches_aof() {
    let (mut server, mut client) = start_with_filters(EVERYSEC_ARGS);
    // The write reaches no file, like one that a power failure loses.
    client.run_ok("CONFIG SET appendonly no");
    client.run(&format!("BF.ADD {STATIC_KEY} lost")).to_int();
    client = server.restart();
    assert!(is_stale(&mut client, "BF", STATIC_KEY));
    let expected_digest = get_digest(&mut client);
    server.shut_down("");
    assert_eq!(get_digest(&mut server.restart()), expected_digest);
}

#[test]
fn first_write_survives_crash_with_appendfsync_always() {
    let (mut server, mut client) = start_with_filters(AOF_ARGS);
    client.run(&format!("BF.ADD {STATIC_KEY} kept")).to_int();
    client.run("DEL {s}guard");
    client = server.restart();
    assert!(!is_stale(&mut client, "BF", STATIC_KEY));
    client.run("BF.ADD {s}guard a").to_int();
    assert!(!is_stale(&mut client, "BF", "{s}guard"));
}

#[test]
fn recreated_lost_filter_is_stale_until_reloaded() {
    let (mut server, _) = start_with_filters(RDB_ARGS);
    // The journal retains the lost keys across a clean restart.
    server.restart();
    server.shut_down("");
    let mut client = server.restart();
    let (replica, mut replica_client) = Server::start("");
    replica.replicate_from(&server);
    client
        .run("BF.CHECK {s}guard present")
        .assert_error_contains("not found");

    client.run("BF.ADD {s}guard new").to_int();
    client.run_ok(&format!("BF.RESERVE {STATIC_KEY} 1e-9 100"));
    client.run("BF.ADD other new").to_int();
    for key in ["{s}guard", STATIC_KEY] {
        client
            .run(&format!("BF.CHECK {key} present"))
            .assert_error_contains("STALE");
    }
    assert!(!is_stale(&mut client, "BF", "other"));
    replica.wait_for_sync_with(&server);
    assert_eq!(get_digest(&mut replica_client), get_digest(&mut client));

    reload_filter(&mut client, "BF", "{s}guard", "LOADER TRACKED");
    assert!(!is_stale(&mut client, "BF", "{s}guard"));
    client.run(&format!("DEL {STATIC_KEY}"));
    client.run(&format!("BF.ADD {STATIC_KEY} new")).to_int();
    assert!(!is_stale(&mut client, "BF", STATIC_KEY));
}

#[test]
fn new_initial_load_of_lost_key_is_current() {
    let (mut server, _) = start_with_filters(RDB_ARGS);
    let mut client = server.restart();
    super::create_filters(&mut client);
    super::assert_staleness(&mut client, None);
}

#[test]
fn damaged_or_unwritable_journal_fails_no_start_or_write() {
    let (mut server, mut client) = start_with_filters(RDB_ARGS);
    client.run_ok("SAVE");
    client.run(&format!("BF.ADD {STATIC_KEY} lost")).to_int();
    server.kill();
    let path = server.dir().join(JOURNAL_FILE);
    let truncated_record = b"\x01\0\0\0\0\xff\xff\xff\xffk";
    let records = [&std::fs::read(&path).unwrap()[..], truncated_record].concat();
    std::fs::write(&path, records).unwrap();
    assert!(is_stale(&mut server.restart(), "BF", STATIC_KEY));

    server.kill();
    std::fs::remove_file(&path).unwrap();
    std::fs::create_dir(&path).unwrap();
    client = server.restart();
    assert_eq!(client.run(&format!("BF.ADD {STATIC_KEY} a")).to_int(), 1);
    wait_until("the warning", || server.read_log().contains(JOURNAL_FILE));
}
