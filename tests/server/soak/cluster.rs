//! Migrates the model's keys between cluster nodes, both key by key and atomically, to a target
//! with little free memory.

use bloomgate_harness::{Cluster, Server, wait_until};
use fastrand::Rng;

use super::model::Model;
use super::read_env_number;
use crate::support::{get_key_digest, get_payload_buffer_count, send_bulk_numbers};

/// The key of a full filter that accounts for most of the slot's memory, so that the target cannot
/// afford an additional copy of it.
const LARGE_KEY: &str = "{s}ballast";
const LARGE_KEY_ITEM_COUNT: u64 = 8_000_000;

/// Sets `maxmemory` on `target` to the minimum for receiving the slot, plus 8 MB, and removes the
/// limit on `source`.
fn set_target_memory_limit(source: &Server, target: &Server) {
    let mut target_client = target.connect();
    wait_until(
        "the target to free the filters of an earlier migration",
        || target_client.read_module_info("filters") == "0",
    );
    let slot_bytes = source.connect().read_module_info_number("bytes");
    // The server itself rejects a payload that exceeds `maxmemory`.
    let limit_bytes = target_client.read_info_number("memory", "used_memory")
        + slot_bytes * get_payload_buffer_count() as f64
        + 8e6;
    target_client.run_ok(&format!("CONFIG SET maxmemory {limit_bytes}"));
    source.connect().run_ok("CONFIG SET maxmemory 0");
}

#[test]
fn slot_migrations_lose_no_item() {
    let migration_count = read_env_number("SOAK_FAULTS", 16) / 4;
    let seed = read_env_number("SOAK_SEED", 1);
    let (cluster, mut model) = (Cluster::start_with(0, ""), Model::new(Rng::with_seed(seed)));
    let mut client = cluster.find_owner(LARGE_KEY).connect().with_redirects();
    client.run_ok(&format!(
        "BF.RESERVE {LARGE_KEY} 0.01 {LARGE_KEY_ITEM_COUNT}"
    ));
    send_bulk_numbers(
        &mut client,
        &format!("BF.BULKADD {LARGE_KEY}"),
        0..LARGE_KEY_ITEM_COUNT,
    );
    let expected = get_key_digest(&mut client, LARGE_KEY);
    for migration_index in 0..migration_count as usize {
        (0..100).for_each(|_| model.run_random_operation(&mut client));
        let source = cluster.find_owner(LARGE_KEY);
        let target = cluster
            .nodes
            .iter()
            .filter(|node| node.port != source.port)
            .nth(migration_index / 2 % 2)
            .unwrap();
        set_target_memory_limit(source, target);
        if migration_index % 2 == 0 && Cluster::has_atomic_migration() {
            println!("migration {migration_index} of seed {seed}: atomic, with concurrent writes");
            cluster.start_atomic_migration(LARGE_KEY, source, target);
            model.may_dump = false;
            (0..100).for_each(|_| model.run_random_operation(&mut client));
            model.may_dump = true;
        } else {
            println!("migration {migration_index} of seed {seed}: key by key");
            cluster.migrate_keys(LARGE_KEY, source, target).unwrap();
        }
        cluster.wait_for_owner(LARGE_KEY, target);
        client = target.connect().with_redirects();
        model.assert_matches(&mut client);
        assert_eq!(get_key_digest(&mut client, LARGE_KEY), expected);
    }
}
