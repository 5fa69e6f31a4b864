//! Tests of the CLI against the real valkey-bloom, with and without Bloomgate in the same server.

use bloomgate_harness::{Client, Mode, Server, ServerBuilder, generate_items, valkey_bloom_path};
use serde_json::{Value, json};

use crate::support::{Cli, generate_lines};

const ITEM_COUNT: u64 = 5_000;
/// Each key with the options of its creation.
const FILTERS: [(&str, &str); 4] = [
    ("default", ""),
    ("sparse", "CAPACITY 3000000 NONSCALING"),
    ("wide", "ERROR 0.4 TIGHTENING 0.85 CAPACITY 15 EXPANSION 3"),
    ("strict", "ERROR 1e-30 CAPACITY 9000 EXPANSION 100000"),
];

fn start_valkey_bloom_server() -> Server {
    let module = valkey_bloom_path().expect("VALKEY_BLOOM_SO");
    ServerBuilder::new().module(Some(&module)).start()
}

/// Creates [`FILTERS`] with valkey-bloom's commands. Returns a client that does not rewrite command
/// names.
fn create_filters(server: &Server) -> Client {
    let mut client = server.connect().with_mode(Mode::DropIn);
    for (key, options) in FILTERS {
        let command = format!("BF.INSERT {key} {options} ITEMS");
        client.count_positive(&command, generate_items("item", 0..ITEM_COUNT));
    }
    client.run("EXPIRE default 5000");
    client
}

fn dump_filters(client: &mut Client) -> [Vec<u8>; FILTERS.len()] {
    assert!((4_000..=5_000).contains(&client.run("TTL default").to_int()));
    assert_eq!(client.run("TTL wide").to_int(), -1);
    assert_eq!(client.run("DBSIZE").to_int(), FILTERS.len() as i64);
    FILTERS.map(|(key, _)| client.run(&format!("DUMP {key}")).to_bytes())
}

#[test]
#[ignore = "needs VALKEY_BLOOM_SO: make test-valkey-bloom"]
fn list_check_and_export_read_valkey_bloom_filters() {
    let server = start_valkey_bloom_server();
    let (mut client, cli) = (create_filters(&server), Cli::new(&server.url()));
    let entries: Vec<Value> =
        serde_json::from_str(&cli.run("list --json").assert_success()).unwrap();
    cli.write_file("queries", generate_lines("item", 0..2 * ITEM_COUNT));
    for (key, _) in FILTERS {
        let entry = entries.iter().find(|entry| entry["key"] == key).unwrap();
        let item_count = client.run(&format!("BF.CARD {key}")).to_int();
        assert_eq!(
            json!([
                entry["kind"],
                entry["items"],
                entry["problems"],
                entry["foreign"]
            ]),
            json!(["plain", item_count, [], true])
        );
        let present_lines = cli.run(&format!("check {key} queries")).assert_success();
        assert!(present_lines.starts_with(&generate_lines("item", 0..ITEM_COUNT)));
        cli.run(&format!("export {key} {key}.bloom"))
            .assert_success();
        let local_run = cli.run(&format!("check --local {key}.bloom queries"));
        assert_eq!(local_run.assert_success(), present_lines);
    }
}

#[test]
#[ignore = "needs VALKEY_BLOOM_SO: make test-valkey-bloom"]
fn filters_are_copied_to_bloomgate_and_back() {
    let [source, target, target_replica] = [(); 3].map(|()| start_valkey_bloom_server());
    target_replica.replicate_from(&target);
    let bloomgate = ServerBuilder::new().start();
    let mut source_client = create_filters(&source);
    let copy_filters = |source: &Server, target: &Server| {
        Cli::new(&source.url()).run(&format!("copy * --to {}", target.url()))
    };
    copy_filters(&source, &bloomgate).assert_success();
    let mut bloomgate_client = bloomgate.connect();
    for (key, _) in FILTERS {
        let [expected_count, new_count] =
            [&mut source_client, &mut bloomgate_client].map(|client| {
                client.count_positive(&format!("BF.MADD {key}"), generate_items("more", 0..3_000))
            });
        assert_eq!(new_count, expected_count);
    }
    bloomgate_client.run("BF.ADD native item");
    copy_filters(&bloomgate, &target)
        .assert_error_contains("valkey-bloom can read only its own layout");
    let expected = dump_filters(&mut source_client);
    assert!(dump_filters(&mut target.connect()) == expected);
    assert!(dump_filters(&mut target_replica.connect()) == expected);
}

#[test]
#[ignore = "needs VALKEY_BLOOM_SO: make test-valkey-bloom"]
fn filters_are_converted_in_place_in_both_directions() {
    let module = valkey_bloom_path().expect("VALKEY_BLOOM_SO");
    let server = ServerBuilder::new()
        .coexisting_with(Some(&module), true)
        .start();
    let (mut client, cli) = (create_filters(&server), Cli::new(&server.url()));
    let expected = dump_filters(&mut client);
    let command = format!("copy * --force --to {}", server.url());
    cli.run(&command).assert_success();
    for (key, _) in FILTERS {
        let items = generate_items("item", 0..ITEM_COUNT);
        assert_eq!(
            client.count_positive(&format!("GBF.MCHECK {key}"), items),
            ITEM_COUNT
        );
    }
    cli.run(&format!("{command} --as-valkey-bloom"))
        .assert_success();
    assert!(dump_filters(&mut client) == expected);
}
