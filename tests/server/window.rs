//! Primaries, replicas and restarted servers agree on the contents of a sliding window. The filter
//! crate tests the expiry logic itself, with an injected clock.

use bloomgate_harness::{Client, Server, ServerBuilder, wait_until};

use crate::support::{
    AOF_ARGS, add_items, assert_same_data, count_present, encode_command_lines, get_digest,
    get_unix_time_ms, join_items, start_from_aof, start_replica,
};

const HOUR_MS: u64 = 3_600_000;

/// Returns the AOF of a four-hour window that received 100 items at each of `hours_ago`. The items
/// of hour `h` have the numbers `h * 100..h * 100 + 100`.
fn build_window_aof(hours_ago: &[u64]) -> Vec<u8> {
    let now_ms = get_unix_time_ms();
    let writes = hours_ago.iter().flat_map(|hour| {
        let item_args = join_items(hour * 100..hour * 100 + 100, " ");
        [
            format!("BF.ROTATE k {}", now_ms - hour * HOUR_MS - HOUR_MS / 2),
            format!("BF.MADD k {item_args}"),
        ]
    });
    encode_command_lines(
        ["BF.RESERVE k 1e-9 1000 WINDOW 14400 SEED 1".to_owned()]
            .into_iter()
            .chain(writes),
    )
}

/// Returns how many items of each hour of [`build_window_aof`] are present.
fn count_present_by_hour(client: &mut Client) -> [u64; 8] {
    std::array::from_fn(|hour| {
        count_present(
            client,
            "BF",
            "k",
            hour as u64 * 100..hour as u64 * 100 + 100,
        )
    })
}

#[test]
fn servers_agree_on_window_and_reads_modify_nothing() {
    let mut primary = start_from_aof(&build_window_aof(&[7, 6, 5, 4, 3]));
    let mut client = primary.connect();
    client.run_ok("SAVE");
    let replica = start_replica(&primary);
    let rdb_server = ServerBuilder::new()
        .module_args("bf-assume-durable yes")
        .file(
            "dump.rdb",
            &std::fs::read(primary.dir().join("dump.rdb")).unwrap(),
        )
        .start();
    let initial_digest = get_digest(&mut client);
    for server in [&primary, &replica, &rdb_server] {
        let mut client = server.connect();
        assert_eq!(
            (
                count_present_by_hour(&mut client),
                client.run("BF.CARD k").to_int()
            ),
            ([0, 0, 0, 100, 100, 0, 0, 0], 200)
        );
        assert_eq!(client.run("BF.STATS k").get_field("layers").to_int(), 2);
        assert_eq!(get_digest(&mut client), initial_digest);
    }

    // A write frees the expired generations, refreshes present items, and reports expired items as
    // new.
    let initial_bytes = client.run("BF.INFO k SIZE").to_ints();
    assert_eq!(
        (
            add_items(&mut client, "BF", "k", 400..500),
            add_items(&mut client, "BF", "k", 700..800)
        ),
        (0, 100)
    );
    assert!(client.run("BF.INFO k SIZE").to_ints() < initial_bytes);
    assert_same_data(&primary, &replica);
    let updated_digest = get_digest(&mut client);
    assert_eq!(get_digest(&mut primary.restart()), updated_digest);

    let mut promoted_client = replica.connect();
    promoted_client.run_ok("REPLICAOF NO ONE");
    primary.replicate_from(&replica);
    add_items(&mut promoted_client, "BF", "k", 0..100);
    assert_same_data(&replica, &primary);
    assert_eq!(
        count_present_by_hour(&mut primary.connect()),
        [100, 0, 0, 100, 100, 0, 0, 100]
    );
}

#[test]
fn items_expire_by_wall_clock() {
    let (mut primary, mut client) = Server::start(AOF_ARGS);
    let replica = start_replica(&primary);
    client
        .run("BF.INSERT k WINDOW 1 ERROR 1e-9 ITEMS old")
        .to_ints();
    let mut item_number = 0;
    wait_until("the item 'old' to expire", || {
        item_number += 1;
        client.run(&format!("BF.MADD k refreshed new:{item_number}"));
        client.run("BF.EXISTS k old").to_int() == 0
    });
    assert_same_data(&primary, &replica);
    let expected = get_digest(&mut client);
    let mut client = primary.restart();
    wait_until("every item to expire", || {
        client.run("BF.CARD k").to_int() == 0
    });
    assert_eq!(
        (
            client.run("BF.EXISTS k refreshed").to_int(),
            get_digest(&mut client)
        ),
        (0, expected)
    );
}
