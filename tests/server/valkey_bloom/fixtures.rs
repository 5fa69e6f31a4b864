//! Every fixture loads by every route, with the results that valkey-bloom gave.

use std::io::Write;

use bloomgate_harness::{Client, Mode, Server, ServerBuilder, wait_until};
use serde_json::{Value, json};

use super::{get_layout, read_fixtures, read_load_payloads};
use crate::support::{
    AOF_ARGS, assert_same_data, decode_base64, encode_commands, encode_dump_payload, read_aof,
    read_fixture, reload_dataset, start_from_aof, start_replica, strip_dump_footer,
};

/// Returns the items that valkey-bloom has accepted into `fixture`.
fn list_added_items(fixture: &Value) -> Vec<Vec<u8>> {
    let items = &fixture["items"];
    let generate_item = |index: u64| match items["prefix"].as_str() {
        Some(prefix) => format!("{prefix}{index}").into_bytes(),
        None => (0..index)
            .map(|offset| (7 * index + 31 * offset) as u8)
            .collect(),
    };
    let rejected_indices = fixture["add_refused"].as_array().unwrap();
    (0..items["n"].as_u64().unwrap())
        .filter(|index| !rejected_indices.contains(&json!(index)))
        .map(generate_item)
        .collect()
}

/// Sends `command` with `<prefix><index>` for each index below `item_count`, and returns the indices
/// whose result is `result`.
fn find_indices(
    client: &mut Client,
    command: &str,
    prefix: &str,
    item_count: u64,
    result: i64,
) -> Value {
    (0..item_count)
        .filter(|index| client.run(&format!("{command} {prefix}{index}")).to_int() == result)
        .collect()
}

fn find_false_positives(client: &mut Client, key: &str) -> Value {
    let items = (0..2_000).map(|index| format!("absent-{index}"));
    let results = client
        .run_with(&format!("BF.MCHECK {key}"), items)
        .to_ints();
    (0..results.len())
        .filter(|index| results[*index] == 1)
        .collect()
}

/// Asserts that the server has every fixture, and that further adds give the recorded results.
fn assert_fixtures_match(client: &mut Client) {
    for fixture in read_fixtures() {
        let key = fixture["key"].as_str().unwrap();
        assert_eq!(get_layout(client, key), "VALKEY");
        let items = list_added_items(&fixture);
        assert_eq!(
            client.count_positive(&format!("BF.MCHECK {key}"), &items),
            items.len() as u64,
            "{key}"
        );
        let info = client.run(&format!("BF.INFO {key}"));
        for field in ["Capacity", "Number of filters", "Number of items inserted"] {
            assert_eq!(
                info.get_field(field).to_int(),
                fixture["info"][field],
                "{field} of {key}"
            );
        }
        assert_eq!(
            find_false_positives(client, key),
            fixture["false_positives"],
            "{key}"
        );

        let expected = &fixture["then"];
        let add_count = expected["n"].as_u64().unwrap();
        let present_indices = find_indices(client, &format!("BF.ADD {key}"), "more-", add_count, 0);
        assert_eq!(present_indices, expected["add_answered_0"], "{key}");
        let stats = client.run(&format!("BF.STATS {key}"));
        assert_eq!(stats.get_field("items").to_int(), expected["card"], "{key}");
        assert_eq!(
            stats.get_field("layers").to_int(),
            expected["layers"],
            "{key}"
        );
        assert_eq!(
            find_false_positives(client, key),
            expected["false_positives"],
            "{key}"
        );
    }
}

#[test]
fn rdb_file_loads_and_is_saved_again() {
    let file_names = ["dump-v9.rdb"]
        .into_iter()
        .chain(Server::is_valkey_at_least(9).then_some("dump.rdb"));
    for file_name in file_names {
        let server = ServerBuilder::new()
            .mode(Mode::DropIn)
            .file(
                "dump.rdb",
                &read_fixture(&format!("valkey-bloom/{file_name}")),
            )
            .start();
        let mut client = server.connect();
        assert!(client.run("TTL with-ttl").to_int() > 0);
        assert_eq!(client.run("TYPE default").to_text(), "bloomfltr");
        reload_dataset(&mut client);
        assert_fixtures_match(&mut client);
    }
}

#[test]
fn dump_payloads_are_restored() {
    let server = ServerBuilder::new().mode(Mode::DropIn).start();
    let mut client = server.connect();
    for fixture in read_fixtures() {
        let command = format!("RESTORE {} 0", fixture["key"].as_str().unwrap());
        let payload = decode_base64(&fixture["dump"]);
        let value = strip_dump_footer(&payload);
        for len in [10, value.len() / 2, value.len() - 20] {
            let reply = client.run_with(&command, [encode_dump_payload(&value[..len])]);
            reply.assert_error_contains("Bad data");
        }
        assert_eq!(
            client
                .run_with(&command, [encode_dump_payload(value)])
                .to_text(),
            "OK"
        );
    }
    assert_fixtures_match(&mut client);
}

#[test]
fn load_payloads_load_and_are_replicated() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    for (key, payload) in read_load_payloads() {
        let command = format!("BF.LOAD {key}");
        assert_eq!(client.run_with(&command, [&payload]).to_text(), "OK");
        client
            .run_with(&command, [&payload])
            .assert_error_contains("item exists");
    }
    assert_fixtures_match(&mut client);
    assert_same_data(&primary, &replica);
}

#[test]
fn aof_is_replayed_and_left_unchanged() {
    for file_name in ["never-rewritten.aof", "rewritten.aof"] {
        let aof = read_fixture(&format!("valkey-bloom/{file_name}"));
        let builder = ServerBuilder::new().mode(Mode::DropIn).args(AOF_ARGS);
        let mut server = builder.file("appendonly.aof", &aof).start();
        server.shut_down("");
        assert!(read_aof(&server) == aof, "{file_name} has changed");
        assert_fixtures_match(&mut server.restart());
    }
}

#[test]
fn aof_that_client_sends_gives_same_filters() {
    let server = ServerBuilder::new().mode(Mode::DropIn).start();
    let mut socket = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket
        .write_all(&read_fixture("valkey-bloom/never-rewritten.aof"))
        .unwrap();
    socket.write_all(b"SET done 1\r\n").unwrap();
    let mut client = server.connect();
    wait_until("the last command", || {
        client.run("EXISTS done").to_int() == 1
    });
    assert_fixtures_match(&mut client);
}

#[test]
fn load_that_is_propagated_as_creation_keeps_its_items() {
    let commands = read_load_payloads().into_iter().map(|(key, payload)| {
        // The seed follows the filter's fields, and the start of the first bitmap.
        let seed = payload[51..83].to_vec();
        let split_args = |text: &str| Vec::from_iter(text.split(' ').map(Vec::from));
        let options = format!("BF.INSERT {key} CAPACITY 700 ERROR 0.01 TIGHTENING 0.5 SEED");
        [
            split_args(&options),
            vec![seed],
            split_args("EXPANSION 2 ITEMS"),
            vec![payload],
        ]
        .concat()
    });
    let server = start_from_aof(&encode_commands(commands));
    assert_fixtures_match(&mut server.connect());
}

#[test]
fn truncated_or_inconsistent_payload_is_rejected() {
    let (_server, mut client) = Server::start("");
    let payloads = read_load_payloads();
    let (_, payload) = payloads
        .iter()
        .find(|(key, _)| key == "default-grown")
        .unwrap();
    for len in 0..payload.len() {
        assert!(
            client
                .run_with("BF.LOAD k", [&payload[..len]])
                .try_error()
                .is_some(),
            "{len} bytes"
        );
    }
    let end = payload.len();
    let huge = (1_u64 << 50).to_le_bytes();
    let edits: [(usize, &[u8], &str); 12] = [
        (0, &[2], "version 2"),
        (1, &[0], "expected 1 to 1"),
        (1, &[3], "expected capacity=300"),
        (5, &1.5_f64.to_le_bytes(), "invalid parameters"),
        (5, &1e-300_f64.to_le_bytes(), "has 120 bytes"),
        (13, &f64::NAN.to_le_bytes(), "invalid parameters"),
        (21, &[0], "fixed seed"),
        (22, &huge, "layers"),
        (30, &huge, "truncated"),
        (47, &[9], "hash_count=9"),
        (51, b"other seed", "seed differs"),
        (end - 16, &huge, "no more items"),
    ];
    for (offset, bytes, expected_error) in edits {
        let mut edited = payload.clone();
        edited[offset..][..bytes.len()].copy_from_slice(bytes);
        client
            .run_with("BF.LOAD k", [edited])
            .assert_error_contains(expected_error);
    }
    client
        .run_with("BF.LOAD k", [[&payload[..], &[0]].concat()])
        .assert_error_contains("trailing");
    assert_eq!(client.run("EXISTS k").to_int(), 0);
}
