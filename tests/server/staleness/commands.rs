//! Tests of the commands on a stale filter, and of the ways in which the state ends.

use std::time::{Duration, Instant};

use bloomgate_harness::{Client, Server, wait_until};

use super::{
    STATIC_KEY, TRACKED_KEYS, assert_staleness, clear_staleness, create_filters, is_stale,
    reload_filter,
};
use crate::support::{get_unix_time_ms, load_ribbon_filter};

const FAMILY_KEYS: [(&str, &str); 3] = [TRACKED_KEYS[0], TRACKED_KEYS[1], TRACKED_KEYS[2]];

fn mark_all(client: &mut Client) {
    client.run_ok(&format!("BF.MARKSTALE restart {}", get_unix_time_ms()));
}

fn start_with_stale_filters() -> (Server, Client) {
    let (server, mut client) = Server::start("");
    create_filters(&mut client);
    assert_staleness(&mut client, None);
    mark_all(&mut client);
    assert_staleness(&mut client, Some("restart"));
    (server, client)
}

#[test]
fn only_negative_results_of_check_commands_fail() {
    let (_server, mut client) = start_with_stale_filters();
    for (family, key) in TRACKED_KEYS {
        let mut run = |verb: &str, args: &str| client.run(&format!("{family}.{verb} {key} {args}"));
        for reply in [
            run("CHECK", "absent"),
            run("MCHECK", "present absent"),
            run("BULKEXISTS", "FIXED 7 presentabsent!"),
            run("BULKEXISTS", "FIXED 7 BITMAP presentabsent!"),
        ] {
            for fragment in ["STALE ", key, "restart", "--replace", "SETSTALE"] {
                reply.assert_error_contains(fragment);
            }
        }
        assert_eq!(run("EXISTS", "absent").to_int(), 0);
        assert_eq!(run("MEXISTS", "present absent").to_ints(), [1, 0]);
        assert_eq!(run("ADD", "new").to_int(), 1);
        assert_eq!(run("MCHECK", "present new").to_ints(), [1, 1]);
        assert_eq!(run("BULKEXISTS", "LINES new").to_int(), 1);
    }
    assert_staleness(&mut client, Some("restart"));
}

#[test]
fn setstale_sets_and_clears_state_of_any_filter() {
    let (_server, mut client) = start_with_stale_filters();
    clear_staleness(&mut client);
    assert_staleness(&mut client, None);
    for (family, key) in TRACKED_KEYS {
        client.run_ok(&format!("{family}.SETSTALE {key} yes"));
    }
    assert_staleness(&mut client, Some("command"));

    client.run_ok(&format!("BF.SETSTALE {STATIC_KEY} YES"));
    assert!(is_stale(&mut client, "BF", STATIC_KEY));
    client.run_ok(&format!("BF.SETSTALE {STATIC_KEY} NO"));
    mark_all(&mut client);
    assert_staleness(&mut client, Some("restart"));
}

#[test]
fn invalid_arguments_are_rejected_without_change() {
    let (_server, mut client) = Server::start("");
    create_filters(&mut client);
    for (command, expected_error) in [
        ("BF.SETSTALE missing YES", "not found"),
        ("CF.SETSTALE {s}bloom YES", "WRONGTYPE"),
        ("BF.SETSTALE {s}bloom maybe", "'maybe'; expected YES or NO"),
        ("BF.SETSTALE {s}bloom NO 5", "wrong number of arguments"),
        ("BF.SETSTALE {s}bloom YES command -1", "got '-1'"),
        (
            "BF.MARKSTALE outage 5",
            "expected restart, promotion or command",
        ),
        ("BF.MARKSTALE restart 72057594037927936", "below 2^56"),
    ] {
        client.run(command).assert_error_contains(expected_error);
    }
    assert_staleness(&mut client, None);
}

#[test]
fn rebuild_ends_state_only_if_started_or_taken_over_after_event() {
    let (_server, mut client) = start_with_stale_filters();
    for (family, key) in FAMILY_KEYS {
        let rebuild = format!("{family}.REBUILD {key}");
        let id = client.run(&format!("{rebuild} START")).to_int();
        assert!(is_stale(&mut client, family, key));
        mark_all(&mut client);
        client.run_ok(&format!("{rebuild} FINISH {id}"));
        assert!(is_stale(&mut client, family, key));

        client.run(&format!("{rebuild} START")).to_int();
        mark_all(&mut client);
        client.run(&format!("{rebuild} TAKEOVER 7")).to_int();
        client.run_ok(&format!("{rebuild} FINISH 7"));
        assert!(!is_stale(&mut client, family, key));
    }
}

#[test]
fn untouched_rejects_start_and_takeover_of_stale_filter() {
    let (_server, mut client) = start_with_stale_filters();
    for _ in 0..2 {
        client
            .run("BF.REBUILD {s}guard START LOADER UNTOUCHED")
            .assert_error_contains("others have added");
        client.run("BF.REBUILD {s}guard START LOADER").to_int();
    }
    client
        .run("BF.REBUILD {s}guard TAKEOVER 7 LOADER UNTOUCHED")
        .assert_error_contains("others have added");
}

#[test]
fn clear_ends_state_even_of_empty_filter() {
    let (_server, mut client) = start_with_stale_filters();
    for (family, key) in TRACKED_KEYS {
        for _ in 0..2 {
            mark_all(&mut client);
            client.run_ok(&format!("{family}.CLEAR {key}"));
            assert!(!is_stale(&mut client, family, key));
        }
    }
}

#[test]
fn list_stays_tracked_once_another_client_has_written() {
    let (_server, mut client) = Server::start("");
    for (family, write) in [("BF", "ADD k other"), ("CBF", "DEL k present")] {
        client.run("DEL k");
        client.run_ok(&format!("{family}.RESERVE k 1e-9 100"));
        for _ in 0..2 {
            reload_filter(&mut client, family, "k", "LOADER");
            mark_all(&mut client);
            assert!(!is_stale(&mut client, family, "k"));
        }
        assert_eq!(client.run(&format!("{family}.{write}")).to_int(), 1);
        assert!(!is_stale(&mut client, family, "k"));
        reload_filter(&mut client, family, "k", "LOADER");
        mark_all(&mut client);
        assert!(is_stale(&mut client, family, "k"));
    }
}

#[test]
fn state_of_idle_window_ends_when_its_items_have_expired() {
    let (_server, mut client) = Server::start("");
    client.run_ok("BF.RESERVE empty 1e-9 100 WINDOW 1");
    client
        .run("BF.INSERT used ERROR 1e-9 WINDOW 1 ITEMS a")
        .to_ints();
    let marked_at = Instant::now();
    mark_all(&mut client);
    wait_until("the state to end", || {
        client.read_module_info("stale") == "0"
    });
    assert!(marked_at.elapsed() >= Duration::from_secs(1));
    assert!(!is_stale(&mut client, "BF", "empty") && !is_stale(&mut client, "BF", "used"));
}

#[test]
fn stale_source_makes_merge_and_finish_from_stale() {
    let (_server, mut client) = Server::start("");
    client
        .run("BF.INSERT source ERROR 1e-9 SEED 1 ITEMS a")
        .to_ints();
    load_ribbon_filter(&mut client, "ribbon", 0..100, 1e-9);
    client.run_ok("BF.SETSTALE ribbon YES");
    mark_all(&mut client);
    for key in ["existing", "current"] {
        client
            .run(&format!("BF.INSERT {key} ERROR 1e-9 SEED 1 ITEMS a"))
            .to_ints();
    }
    for command in [
        "existing source",
        "first source current",
        "last current source",
    ] {
        client.run_ok(&format!("BF.MERGE {command}"));
    }
    let id = client.run("BF.REBUILD current START").to_int();
    client.run_ok(&format!("BF.REBUILD current FINISH {id} FROM ribbon"));
    for key in ["existing", "first", "last", "current"] {
        assert!(is_stale(&mut client, "BF", key), "{key}");
    }
}

#[test]
fn info_count_follows_deletes_and_new_filters() {
    let (_server, mut client) = start_with_stale_filters();
    client.run("BF.ADD new a").to_int();
    client.run("BF.MADD {s}bloom b c").to_ints();
    client.run("DEL {s}bloom {s}counting {s}list");
    wait_until("4 stale filters", || {
        client.read_module_info("stale") == "4"
    });
    mark_all(&mut client);
    assert_eq!(client.read_module_info("stale"), "5");
    client.run_ok("FLUSHALL ASYNC");
    wait_until("no stale filter", || {
        client.read_module_info("stale") == "0"
    });
}

#[test]
fn filter_stays_stale_after_more_events_than_there_are_epochs() {
    let (_server, mut client) = Server::start("");
    create_filters(&mut client);
    let script = "for _ = 1, 65536 do redis.call('GBF.MARKSTALE', 'restart', ARGV[1]) end";
    let now_ms = get_unix_time_ms().to_string();
    assert!(client.run_with("EVAL", [script, "0", &now_ms]).is_nil());
    assert_staleness(&mut client, Some("restart"));
}

#[test]
fn stats_report_whether_loader_is_connected() {
    let (server, mut client) = Server::start("");
    client.run_ok("BF.RESERVE k 0.01 100 FILLING");
    let mut loader = server.connect();
    loader.run("BF.REBUILD k START LOADER").to_int();
    let mut is_connected = || {
        client
            .run("BF.STATS k")
            .get_field("loader_connected")
            .to_int()
            == 1
    };
    assert!(is_connected());
    drop(loader);
    wait_until("the loader to disconnect", || !is_connected());
}
