//! Released formats are frozen: every later version must load the golden files in
//! `tests/data/format-*` and return the same query results.
//!
//! `commands.aof` contains the original write commands, so replaying it also pins the hash
//! function, the sizing and the growth.

mod format_3_samples;
mod writer;

use bloomgate_harness::{Client, Server, ServerBuilder};
use serde_json::{Value, json};

use crate::support::{
    AOF_ARGS, count_present, find_false_positives, get_digest, get_key_digest, read_fixture,
    read_json_fixture,
};

/// The `STATS` fields in `expected.json`, each with the first format whose file has it.
const RECORDED_FIELDS: [(&str, u8); 10] = [
    ("capacity", 1),
    ("items", 1),
    ("layers", 1),
    ("window", 1),
    ("rebuilding", 1),
    ("loading", 1),
    ("stale", 3),
    ("tracked", 3),
    ("nocase", 3),
    ("diverged", 3),
];

/// Returns the builder of a server for files of `format`. From format 3 on, a start from copied files
/// would make every tracked filter stale.
fn new_server_builder(format: u8) -> ServerBuilder {
    ServerBuilder::new().module_args(if format >= 3 {
        "bf-assume-durable yes"
    } else {
        ""
    })
}

fn get_family(client: &mut Client, key: &str) -> &'static str {
    match client.run(&format!("TYPE {key}")).to_text().as_str() {
        "cntbloom-" => "CBF",
        "MBbloomCF" => "CF",
        _ => "BF",
    }
}

/// Returns the entries of `expected.json`: each key's statistics, its number of present items and
/// its false positives.
fn describe_filters(client: &mut Client, format: u8) -> Vec<Value> {
    let mut keys: Vec<String> = client
        .run("KEYS *")
        .to_list()
        .iter()
        .map(|key| key.to_text())
        .collect();
    keys.sort();
    let describe_filter = |key: &String| {
        let family = get_family(client, key);
        let stats = client.run(&format!("{family}.STATS {key}"));
        let fields = RECORDED_FIELDS
            .iter()
            .filter(|(_, first_format)| format >= *first_format);
        let counts: Vec<i64> = fields
            .map(|(field, _)| stats.get_field(field).to_int())
            .collect();
        let is_queryable = counts[5] == 0 && stats.get_field("filling").to_int() == 0;
        let results = is_queryable.then(|| {
            (
                count_present(client, family, key, 0..3_500),
                find_false_positives(client, family, key, 3_000),
            )
        });
        json!({ "key": key, "layout": stats.get_field("layout").to_text(), "counts": counts, "answers": results })
    };
    keys.iter().map(describe_filter).collect()
}

/// Returns the keys that `SCANDUMP` supports. It supports neither a partially loaded filter nor one
/// that is being rebuilt from RedisBloom's layout, which has no dump format.
fn list_dumpable_keys(descriptions: &[Value]) -> impl Iterator<Item = &str> {
    let fully_loaded = descriptions
        .iter()
        .filter(|description| description["counts"][5] == 0);
    let keys = fully_loaded.map(|description| description["key"].as_str().unwrap());
    keys.filter(|key| !["rebuilding", "cuckoo-rebuilding"].contains(key))
}

#[test]
fn format_1_loads_with_recorded_results() {
    assert_golden_files_load(1);
}

#[test]
fn format_2_loads_with_recorded_results() {
    assert_golden_files_load(2);
}

#[test]
fn format_3_loads_with_recorded_results() {
    assert_golden_files_load(3);
}

fn assert_golden_files_load(format: u8) {
    let directory = format!("format-{format}");
    let expected = read_json_fixture(&format!("{directory}/expected.json"));
    let read_golden_file = |name| read_fixture(&format!("{directory}/{name}.gz"));
    let rdb_server = new_server_builder(format)
        .file("dump.rdb", &read_golden_file("dump.rdb"))
        .start();
    let mut client = rdb_server.connect();
    assert_eq!(describe_filters(&mut client, format), expected);
    for name in ["commands.aof", "rewritten.aof"] {
        let aof_server = new_server_builder(format)
            .args(AOF_ARGS)
            .file("appendonly.aof", &read_golden_file(name))
            .start();
        assert_eq!(
            get_digest(&mut aof_server.connect()),
            get_digest(&mut client),
            "{name}"
        );
    }

    // `scandump.resp` contains the SCANDUMP chunks as LOADCHUNK commands, which a client sends.
    let (_server, mut loadchunk_client) = Server::start("");
    let loadchunk_commands = read_golden_file("scandump.resp");
    loadchunk_client
        .connection
        .send_packed_command(&[&loadchunk_commands[..], b"PING\r\n"].concat())
        .unwrap();
    while loadchunk_client.connection.recv_response().unwrap() == redis::Value::Okay {}
    let keys = loadchunk_client.run("KEYS *").to_list();
    assert_eq!(keys.len(), list_dumpable_keys(&expected).count());
    keys.iter().for_each(|key| {
        client.run(&format!("PERSIST {}", key.to_text()));
        assert_eq!(
            get_key_digest(&mut loadchunk_client, &key.to_text()),
            get_key_digest(&mut client, &key.to_text())
        )
    });
}
