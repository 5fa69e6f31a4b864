//! valkey-bloom's data loads exactly. `tests/data/valkey-bloom` has filters that release 1.0.1 wrote.

mod fixtures;
mod layout;
mod live;

use bloomgate_harness::{Client, Reply};
use serde_json::Value;

use crate::support::read_fixture;

const SEED: &str = "0123456789abcdef0123456789abcdef";

fn read_fixtures() -> Vec<Value> {
    let document: Value =
        serde_json::from_slice(&read_fixture("valkey-bloom/filters.json")).unwrap();
    document["filters"].as_array().unwrap().clone()
}

/// Returns the key and the payload of each `BF.LOAD` in the rewritten AOF.
fn read_load_payloads() -> Vec<(String, Vec<u8>)> {
    let aof = read_fixture("valkey-bloom/rewritten.aof");
    let (mut parser, mut input) = (redis::Parser::new(), &aof[..]);
    let commands =
        std::iter::from_fn(|| Some(Reply(parser.parse_value(&mut input).ok()?).to_list()));
    commands
        .filter(|args| args[0].to_text() == "BF.LOAD")
        .map(|args| (args[1].to_text(), args[2].to_bytes()))
        .collect()
}

fn get_layout(client: &mut Client, key: &str) -> String {
    client
        .run(&format!("BF.STATS {key}"))
        .get_field("layout")
        .to_text()
}
