//! Tests of stale detection: a filter that may have lost items returns an error instead of a
//! negative result.

mod commands;
mod failover;
mod journal;
mod marker;
mod propagation;
mod restart;

use bloomgate_harness::{Client, Server, wait_until};

/// The family and the key of each filter of [`create_filters`] that a loss event affects.
const TRACKED_KEYS: [(&str, &str); 6] = [
    ("BF", "{s}bloom"),
    ("CBF", "{s}counting"),
    ("CF", "{s}cuckoo"),
    ("BF", "{s}window"),
    ("BF", "{s}redisbloom"),
    ("BF", "{s}guard"),
];
const STATIC_KEY: &str = "{s}list";
pub const MARKER_FILE: &str = "dump.rdb.bloomgate";

/// Creates [`TRACKED_KEYS`] and the static list [`STATIC_KEY`], each with the item `present`.
fn create_filters(client: &mut Client) {
    for command in [
        "BF.RESERVE {s}bloom 1e-9 100",
        "CBF.RESERVE {s}counting 1e-9 100",
        "CF.RESERVE {s}cuckoo 100 ERROR 1e-9",
        "BF.RESERVE {s}window 1e-9 100 WINDOW 86400",
        "BF.RESERVE {s}redisbloom 1e-9 100 LAYOUT REDISBLOOM",
        "BF.RESERVE {s}guard 1e-9 100 FILLING",
        "BF.RESERVE {s}list 1e-9 100 FILLING",
    ] {
        client.run_ok(command);
    }
    for (family, key) in &TRACKED_KEYS[..5] {
        client.run(&format!("{family}.ADD {key} present")).to_int();
    }
    reload_filter(client, "BF", "{s}guard", "LOADER TRACKED");
    reload_filter(client, "BF", STATIC_KEY, "LOADER");
}

/// Rebuilds `key` with the item `present`. `flags` follow `START`.
fn reload_filter(client: &mut Client, family: &str, key: &str, flags: &str) {
    let id = client
        .run(&format!("{family}.REBUILD {key} START {flags}"))
        .to_int();
    client
        .run(&format!("{family}.BULKADD {key} LINES LOADER present"))
        .to_int();
    client.run_ok(&format!("{family}.REBUILD {key} FINISH {id}"));
}

/// Returns the `stale` field of `key`, after asserting that `CHECK` of an absent item agrees.
#[track_caller]
fn is_stale(client: &mut Client, family: &str, key: &str) -> bool {
    let stats = client.run(&format!("{family}.STATS {key}"));
    let is_stale = stats.get_field("stale").to_int() == 1;
    let reply = client.run(&format!("{family}.CHECK {key} absent"));
    if is_stale {
        assert!(
            reply
                .try_error()
                .is_some_and(|error| error.starts_with("STALE ")),
            "{key}"
        );
        assert_eq!(stats.get_field("touched").to_int(), 1, "{key}");
    } else {
        assert_eq!(reply.to_int(), 0, "{key}");
    }
    is_stale
}

/// Asserts that the tracked filters of [`create_filters`] are stale because of `expected_cause`, or
/// are current if that is `None`; and that the static list is current.
#[track_caller]
fn assert_staleness(client: &mut Client, expected_cause: Option<&str>) {
    for (family, key) in TRACKED_KEYS {
        assert_eq!(
            is_stale(client, family, key),
            expected_cause.is_some(),
            "{key}"
        );
        let cause = client
            .run(&format!("{family}.STATS {key}"))
            .get_field("stale_cause");
        assert_eq!(
            (!cause.is_nil()).then(|| cause.to_text()).as_deref(),
            expected_cause
        );
        assert_eq!(
            client
                .run(&format!("{family}.CHECK {key} present"))
                .to_int(),
            1
        );
    }
    assert!(!is_stale(client, "BF", STATIC_KEY));
    let expected_count = expected_cause.map_or(0, |_| TRACKED_KEYS.len());
    assert_eq!(client.read_module_info("stale"), expected_count.to_string());
}

fn clear_staleness(client: &mut Client) {
    for (family, key) in TRACKED_KEYS {
        client.run_ok(&format!("{family}.SETSTALE {key} NO"));
    }
}

/// Waits until a server with `appendfsync always` vouches for its AOF, which it does not until the
/// last loss event is in that file.
pub fn wait_for_marker(server: &Server) {
    wait_until("the marker", || server.dir().join(MARKER_FILE).exists());
}
