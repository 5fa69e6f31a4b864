//! Replication from the real valkey-bloom, which `VALKEY_BLOOM_SO` names.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bloomgate_harness::{
    Client, Server, ServerBuilder, generate_items, valkey_bloom_path, wait_until,
};
use fastrand::Rng;

use super::read_load_payloads;
use crate::support::{AOF_ARGS, get_key_digest};

const KEY_COUNT: u32 = 40;

fn start_pair() -> (Server, Server) {
    let module = valkey_bloom_path().expect("VALKEY_BLOOM_SO must name a valkey-bloom build");
    let primary = ServerBuilder::new().module(Some(&module)).start();
    let replica = ServerBuilder::new().args(AOF_ARGS).start();
    (primary, replica)
}

fn run_random_command(client: &mut Client, rng: &mut Rng, payloads: &[(String, Vec<u8>)]) {
    let key = format!("key{}", rng.u32(..KEY_COUNT));
    let items = Vec::from_iter((0..rng.usize(1..20)).map(|_| rng.u32(..30_000).to_string()));
    let fp_rate = ["0.5", "0.1", "0.01", "1e-5", "1e-30"][rng.usize(..5)];
    let growth = ["NONSCALING", "EXPANSION 1", "EXPANSION 2", "EXPANSION 7"][rng.usize(..4)];
    let (capacity, ratio) = (rng.u32(1..400), rng.u32(1..10));
    match rng.u32(..1_000) {
        0..4 => client.run(&format!("DEL {key}")),
        4 => client.run(&format!("COPY {key} key{} REPLACE", rng.u32(..KEY_COUNT))),
        5..100 => client.run(&format!("BF.RESERVE {key} {fp_rate} {capacity} {growth}")),
        100..200 => client.run_with(&format!("BF.LOAD {key}"), [&rng.choice(payloads).unwrap().1]),
        200..500 => client.run_with(
            &format!("BF.INSERT {key} ERROR {fp_rate} TIGHTENING 0.{ratio} CAPACITY +{capacity} {growth} ITEMS"),
            items,
        ),
        500..750 => client.run_with(&format!("BF.MADD {key}"), items),
        _ => client.run_with(&format!("BF.ADD {key}"), &items[..1]),
    };
}

#[test]
#[ignore = "needs VALKEY_BLOOM_SO: make test-valkey-bloom"]
fn replica_has_same_bits_after_random_commands() {
    let (primary, mut replica) = start_pair();
    let (mut client, mut rng, payloads) =
        (primary.connect(), Rng::with_seed(1), read_load_payloads());
    let reference = ServerBuilder::new().start();
    let mut reference_client = reference.connect();
    (0..1_000).for_each(|_| run_random_command(&mut client, &mut rng, &payloads));
    replica.replicate_from(&primary);
    for round in 1..=100 {
        (0..1_000).for_each(|_| run_random_command(&mut client, &mut rng, &payloads));
        replica.wait_for_sync_with(&primary);
        if round == 100 {
            // The replica's own AOF must give the same bits too.
            replica.wait_for_aof();
            replica.shut_down("");
            replica.restart_with_module_args("bf-assume-durable yes");
        }
        let mut replica_client = replica.connect();
        assert_eq!(
            client.run("DBSIZE").to_int(),
            replica_client.run("DBSIZE").to_int()
        );
        for key in client
            .run("KEYS *")
            .to_list()
            .iter()
            .map(|key| key.to_text())
        {
            let payload = client.run(&format!("DUMP {key}")).to_bytes();
            reference_client
                .run_with("RESTORE k 0", [&payload[..], b"REPLACE"])
                .to_text();
            let expected = get_key_digest(&mut reference_client, "k");
            assert_eq!(
                get_key_digest(&mut replica_client, &key),
                expected,
                "{key} in round {round}"
            );
        }
    }
}

#[test]
#[ignore = "needs VALKEY_BLOOM_SO: make test-valkey-bloom"]
fn failover_under_writes_loses_no_item() {
    let (primary, replica) = start_pair();
    replica.replicate_from(&primary);
    let is_finished = AtomicBool::new(false);
    let acknowledged_count = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut client, mut item_count) = (primary.connect(), 0);
            while !is_finished.load(Relaxed) {
                let items = generate_items("item", item_count..item_count + 5);
                match client.try_run_with("BF.MADD k", items) {
                    Ok(reply) if reply.try_error().is_none() => item_count += 5,
                    _ => client = replica.connect(),
                }
            }
            item_count
        });
        let wait_for_items = |server: &Server| {
            let mut client = server.connect();
            let min_count = client.run("BF.CARD k").to_int() + 5_000;
            wait_until("further adds", || {
                client.run("BF.CARD k").to_int() > min_count
            });
        };
        wait_for_items(&primary);
        primary.fail_over_to(&replica);
        wait_for_items(&replica);
        is_finished.store(true, Relaxed);
        writer.join().unwrap()
    });
    let mut client = replica.connect();
    let items = generate_items("item", 0..acknowledged_count);
    assert_eq!(
        client.count_positive("BF.MCHECK k", items),
        acknowledged_count
    );
    assert_eq!(client.run("BF.STATS k").get_field("stale").to_int(), 0);
}
