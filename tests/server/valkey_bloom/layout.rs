//! `LAYOUT VALKEY` as clients use it, and valkey-bloom's settings.

use bloomgate_harness::{Mode, Server, ServerBuilder};

use super::{SEED, get_layout};
use crate::support::{
    add_items, assert_same_data, count_present, encode_command_lines, get_key_digest,
    start_from_aof, start_replica,
};

#[test]
fn whole_parameter_range_is_replicated_and_can_be_rebuilt() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    for (key, args) in [
        ("high-rate", "0.9 40"),
        ("low-rate", "1e-300 10 TIGHTENING 0.9"),
        ("steep", "0.01 1000 EXPANSION 4294967295"),
        ("many-layers", "0.01 1 EXPANSION 1 TIGHTENING 0.999"),
        ("fixed", "0.01 1000 NONSCALING"),
    ] {
        client.run_ok(&format!("BF.RESERVE {key} {args} LAYOUT VALKEY"));
        add_items(&mut client, "BF", key, 0..500);
        assert_eq!(count_present(&mut client, "BF", key, 0..500), 500);
        let chunks = client.scan_dump("BF", key);
        client.load_chunks("BF", "copy", &chunks);
        assert_eq!(
            get_key_digest(&mut client, "copy"),
            get_key_digest(&mut client, key)
        );
        client.run("DEL copy");
        assert_same_data(&primary, &replica);

        let id = client.run(&format!("BF.REBUILD {key} START")).to_int();
        assert_eq!(count_present(&mut client, "BF", key, 0..500), 500);
        add_items(&mut client, "BF", key, 0..500);
        client.run_ok(&format!("BF.REBUILD {key} FINISH {id}"));
        assert_eq!(get_layout(&mut client, key), "BLOCKED");
        assert_eq!(count_present(&mut client, "BF", key, 0..500), 500);
    }
    let plan = client.run("BF.PLAN 0.999999 9000000000000000 LAYOUT VALKEY");
    assert_eq!(plan.get_field("capacity").to_int(), 9_000_000_000_000_000);
    assert_same_data(&primary, &replica);
}

#[test]
fn invalid_options_are_rejected() {
    let (_server, mut client) = Server::start("");
    for (args, expected_error) in [
        ("0.01 10 SEED 7", "exactly 32 bytes"),
        ("0.01 10 NOCASE", "unknown option"),
        ("0.01 10 WINDOW 5", "unknown option"),
        ("0.01 10 TIGHTENING 1", "between 0 and 1"),
        ("1 10", "between 0 and 1"),
        ("0.01 10 EXPANSION 4294967296", "2^32 - 1"),
        ("0.01 9000000000000000", "cannot grow"),
    ] {
        let reply = client.run(&format!("BF.RESERVE k {args} LAYOUT VALKEY"));
        reply.assert_error_contains(expected_error);
    }
}

#[test]
fn merge_needs_equal_seeds() {
    let (_server, mut client) = Server::start("");
    for key in ["first", "second"] {
        client.run(&format!(
            "BF.INSERT {key} LAYOUT VALKEY SEED {SEED} ITEMS {key}"
        ));
    }
    client.run("BF.INSERT other LAYOUT VALKEY ITEMS other");
    client
        .run("BF.MERGE first other")
        .assert_error_contains("seed");
    client.run_ok("BF.MERGE first second");
    assert_eq!(
        client.run("BF.MEXISTS first first second").to_ints(),
        [1, 1]
    );
}

#[test]
fn replayed_batch_stops_at_full_filter_only_if_it_adds_an_item() {
    let replay = |last_command: &str| {
        let creation = format!(
            "BF.INSERT k CAPACITY 2 ERROR 1e-9 TIGHTENING 0.5 SEED {SEED} NONSCALING ITEMS a"
        );
        let server = start_from_aof(&encode_command_lines([
            &creation,
            "BF.MADD k a b c",
            last_command,
        ]));
        server.connect().run("BF.MCHECK k a b c")
    };
    assert_eq!(replay("PING").to_ints(), [1, 1, 0]);
    // valkey-bloom would not have propagated a rejected add, so its filter differs from this one.
    replay("BF.ADD k d").assert_error_contains("filling");
}

#[test]
fn configuration_starts_unchanged() {
    let settings = [
        "bloom-capacity 5000",
        "bloom-fp-rate 0.001",
        "bloom-expansion 100000",
        "bloom-tightening-ratio 0.8",
        "bloom-use-random-seed no",
        "bloom-memory-usage-limit 1000000",
        "bloom-defrag-enabled no",
    ];
    let configure = || ServerBuilder::new().mode(Mode::DropIn);
    let mut builders = vec![configure().module_args(&settings.join(" "))];
    if Server::is_at_least(7, 0) {
        builders
            .push(configure().args(&settings.map(|setting| format!("--bf.{setting}")).join(" ")));
    }
    for builder in builders {
        let server = builder.start();
        let mut client = server.connect();
        client.run("BF.ADD k a");
        let stats = client.run("BF.STATS k");
        assert_eq!(stats.get_field("capacity").to_int(), 5_000);
        assert_eq!(stats.get_field("error").to_float(), 0.001);
        assert_eq!(stats.get_field("expansion").to_int(), 32_768);
    }
}
