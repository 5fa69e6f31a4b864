//! The memory of small filters, in the sparse and the dense form.

use bloomgate_harness::{
    Client, Server, ServerBuilder, generate_items, report_skipped, wait_until,
};

use crate::support::{
    add_items, assert_same_data, count_present, get_digest, reload_dataset, start_replica,
    try_enable_defragmentation,
};

const KEY_COUNT: u64 = 3_000;
const RESERVE_ARGS: &str = "0.01 5000";

/// Adds the first `item_count` items to each of the filters `0` to `KEY_COUNT - 1`.
fn fill_filters(client: &mut Client, item_count: u64) {
    for key in 0..KEY_COUNT {
        client
            .run_with(
                &format!("BF.INSERT {key} CAPACITY 5000 ITEMS"),
                generate_items("item", 0..item_count),
            )
            .to_ints();
    }
}

fn read_used_bytes(client: &mut Client) -> f64 {
    client.read_info_number("memory", "used_memory")
        - client.read_info_number("memory", "mem_clients_normal")
}

#[test]
fn reported_memory_is_the_allocated_memory() {
    let (_server, mut client) = Server::start("");
    let dense_bytes = client
        .run(&format!("BF.PLAN {RESERVE_ARGS}"))
        .get_field("bytes")
        .to_int() as f64;
    fill_filters(&mut client, 1);
    let initial_reported_bytes = client.read_module_info_number("bytes");
    let initial_used_bytes = read_used_bytes(&mut client);
    for (item_count, max_filter_bytes) in [(150, dense_bytes / 4.0), (700, dense_bytes)] {
        fill_filters(&mut client, item_count);
        let reported_bytes = client.read_module_info_number("bytes");
        assert!(
            reported_bytes <= max_filter_bytes * KEY_COUNT as f64,
            "{reported_bytes} bytes"
        );
        let ratio = (reported_bytes - initial_reported_bytes)
            / (read_used_bytes(&mut client) - initial_used_bytes);
        assert!(
            !has_jemalloc(&mut client) || (0.95..1.05).contains(&ratio),
            "{item_count} items: ratio {ratio}"
        );
        let filter_bytes = client.run("BF.STATS 0").get_field("bytes").to_int() as f64;
        assert!(
            (0.0..150.0).contains(&(client.run("MEMORY USAGE 0").to_int() as f64 - filter_bytes))
        );
        assert_eq!(filter_bytes * KEY_COUNT as f64, reported_bytes);

        let digest = get_digest(&mut client);
        reload_dataset(&mut client);
        assert_eq!(
            (
                get_digest(&mut client),
                client.read_module_info_number("bytes")
            ),
            (digest, reported_bytes)
        );
    }
    client.run_ok("FLUSHALL SYNC");
    assert_eq!(client.read_module_info("bytes"), "0");
}

/// The reported sizes are jemalloc's size classes.
fn has_jemalloc(client: &mut Client) -> bool {
    client
        .read_info("memory", "mem_allocator")
        .starts_with("jemalloc")
}

#[test]
fn add_fails_at_maxmemory_and_loses_nothing() {
    let (_server, mut client) = Server::start("--maxmemory 8mb");
    fill_filters(&mut client, 10);
    let add_batch = |client: &mut Client, key: u64| {
        client
            .run_with(&format!("BF.MADD {key}"), generate_items("item", 0..700))
            .try_error()
    };
    let (failed_key, error) = (0..KEY_COUNT)
        .find_map(|key| Some((key, add_batch(&mut client, key)?)))
        .unwrap();
    assert!(
        error.starts_with("OOM") && client.read_info_number("memory", "used_memory") < 8.6e6,
        "{error}"
    );
    for (key, item_count) in [(failed_key - 1, 700), (failed_key, 10)] {
        assert_eq!(
            count_present(&mut client, "BF", &key.to_string(), 0..item_count),
            item_count
        );
    }
}

#[test]
fn conversion_without_memory_fails_only_the_add() {
    if !Server::is_at_least(7, 4) {
        return report_skipped("this server aborts if an allocation fails");
    }
    let primary = ServerBuilder::new().with_faults().start();
    let (replica, mut client) = (start_replica(&primary), primary.connect());
    client.run_ok("BF.RESERVE k 0.01 20000");
    add_items(&mut client, "BF", "k", 0..600);
    client.run_ok("FAULT.ALLOC 20000");
    let replies = client
        .run_with("BF.MADD k", generate_items("item", 600..700))
        .to_list();
    client.run_ok("FAULT.ALLOC 0");
    replies.last().unwrap().assert_error_contains("OOM");
    let accepted_count = 600 + replies.len() as u64 - 1;
    assert_eq!(
        count_present(&mut client, "BF", "k", 0..accepted_count),
        accepted_count
    );
    assert_same_data(&primary, &replica);
    add_items(&mut client, "BF", "k", 0..700);
    assert_eq!(count_present(&mut client, "BF", "k", 0..700), 700);
}

#[test]
fn defragmentation_preserves_both_forms() {
    let (_server, mut client) =
        Server::start("--active-defrag-ignore-bytes 1 --active-defrag-threshold-lower 1 --hz 100");
    fill_filters(&mut client, 100);
    for key in (0..KEY_COUNT).step_by(2) {
        add_items(&mut client, "BF", &key.to_string(), 0..700);
    }
    client.run_with(
        "DEL",
        (0..KEY_COUNT)
            .filter(|key| key % 7 > 1)
            .map(|key| key.to_string()),
    );
    let expected = (get_digest(&mut client), client.read_module_info("bytes"));
    if !try_enable_defragmentation(&mut client) {
        return;
    }
    wait_until("allocations to move", || {
        client.read_info_number("stats", "active_defrag_key_hits") > 100.0
    });
    assert_eq!(
        (get_digest(&mut client), client.read_module_info("bytes")),
        expected
    );
}
