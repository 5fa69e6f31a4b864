//! Valkey's forkless saves and full syncs, during the model's random operations.

use bloomgate_harness::{Client, Server, ServerBuilder, wait_until};
use fastrand::Rng;

use super::model::Model;
use super::{DEFRAG_ARGS, read_env_number};
use crate::support::{add_items, assert_same_data};

/// The delay for each key makes a save span hundreds of operations, and the expiry of the windows.
const FORKLESS_ARGS: &str = "--forkless-infrastructure-enabled yes --forkless-policy prefer-forkless \
                             --rdb-key-save-delay 30000 --activedefrag yes";
const IDLE_WINDOW_COUNT: usize = 40;

fn start_primary() -> (Server, Client, Model) {
    let (server, mut client) = Server::start(&format!("{FORKLESS_ARGS} {DEFRAG_ARGS}"));
    let mut model = Model::new(Rng::with_seed(read_env_number("SOAK_SEED", 1)));
    (0..200).for_each(|_| model.run_random_operation(&mut client));
    (server, client, model)
}

/// Fills windows that the module's timer will free during the save.
fn fill_idle_windows(client: &mut Client) {
    for index in 0..IDLE_WINDOW_COUNT {
        client.run(&format!("BF.RESERVE idle{index} 0.01 300000 WINDOW 1"));
        add_items(client, "BF", &format!("idle{index}"), 0..10);
    }
}

/// Runs random operations until the save in progress has ended, and asserts that it did not fork.
fn run_operations_during_save(client: &mut Client, model: &mut Model) {
    let mut operation_count = 0;
    while client.read_info("persistence", "rdb_current_bgsave_type") == "forkless" {
        model.run_random_operation(client);
        operation_count += 1;
    }
    assert!(operation_count > 0);
    assert_eq!(client.read_info("stats", "total_forks"), "0");
}

fn get_round_count() -> u64 {
    read_env_number("SOAK_FAULTS", 40) / 10
}

#[test]
#[ignore = "needs Valkey 9.2: make test-valkey-9.2"]
fn forkless_snapshot_has_every_acknowledged_item() {
    let (server, mut client, mut model) = start_primary();
    for _ in 0..get_round_count() {
        fill_idle_windows(&mut client);
        let (snapshot_model, key_count) = (model.clone(), client.run("DBSIZE").to_int());
        client.run("BGSAVE").to_text();
        run_operations_during_save(&mut client, &mut model);
        assert_eq!(
            client.read_info("persistence", "rdb_last_bgsave_status"),
            "ok"
        );
        let restored = ServerBuilder::new()
            .module_args("bf-assume-durable yes")
            .file(
                "dump.rdb",
                &std::fs::read(server.dir().join("dump.rdb")).unwrap(),
            )
            .start();
        assert_eq!(restored.connect().run("DBSIZE").to_int(), key_count);
        snapshot_model.assert_matches(&mut restored.connect());
        model.assert_matches(&mut client);
    }
}

#[test]
#[ignore = "needs Valkey 9.2: make test-valkey-9.2"]
fn forkless_full_sync_gives_identical_replica() {
    let (primary, mut client, mut model) = start_primary();
    for diskless_sync in ["yes", "no"]
        .into_iter()
        .cycle()
        .take(get_round_count() as usize)
    {
        client.run_ok(&format!("CONFIG SET repl-diskless-sync {diskless_sync}"));
        fill_idle_windows(&mut client);
        let replica = ServerBuilder::new().start();
        replica
            .connect()
            .run_ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait_until("the full sync to start", || {
            client.read_info("persistence", "rdb_current_bgsave_type") != "none"
        });
        run_operations_during_save(&mut client, &mut model);
        assert_same_data(&primary, &replica);
        model.assert_matches(&mut replica.connect());
    }
}
