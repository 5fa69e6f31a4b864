//! Tests of which promotions make filters stale.

use bloomgate_harness::{Client, Cluster, Sentinel, Server, ServerBuilder, wait_until};

use super::restart::start_with_filters;
use super::{assert_staleness, clear_staleness, create_filters};
use crate::support::{AOF_ARGS, assert_same_data, start_replica};

/// Starts a forced failover to the replica on `replica_port`, and waits for the demotion.
fn force_failover(client: &mut Client, replica_port: u16) {
    client.run_ok(&format!(
        "FAILOVER TO 127.0.0.1 {replica_port} FORCE TIMEOUT 1"
    ));
    wait_until("the demotion", || {
        client.read_info("replication", "role") == "slave"
    });
}

const KEY: &str = "{s}bloom";

fn start_pair() -> (Server, Server) {
    let (primary, _) = start_with_filters(AOF_ARGS);
    let replica = start_replica(&primary);
    primary.wait_for_online_replica();
    (primary, replica)
}

#[test]
fn replicaof_no_one_marks_promoted_server_and_its_replicas() {
    let (primary, replica) = start_pair();
    let chained_replica = start_replica(&replica);
    let mut client = replica.connect();
    client.run_ok("REPLICAOF NO ONE");
    assert_staleness(&mut client, Some("promotion"));
    assert_ne!(client.read_module_info("promoted_at_ms"), "0");
    assert_same_data(&replica, &chained_replica);
    assert_staleness(&mut chained_replica.connect(), Some("promotion"));
    assert_staleness(&mut primary.connect(), None);
}

#[test]
fn promotion_during_write_pause_is_visible_at_once_and_propagated_afterwards() {
    let (_primary, replica) = start_pair();
    let chained_replica = start_replica(&replica);
    let mut client = replica.connect();
    client.run_ok("CLIENT PAUSE 600000 WRITE");
    client.run_ok("REPLICAOF NO ONE");
    assert_staleness(&mut client, Some("promotion"));
    client.run_ok("CLIENT UNPAUSE");
    clear_staleness(&mut client);
    assert_same_data(&replica, &chained_replica);
    assert_staleness(&mut client, None);
}

#[test]
fn failover_command_preserves_state() {
    let (first, second) = start_pair();
    for (primary, replica) in [(&first, &second), (&second, &first)] {
        primary.fail_over_to(replica);
        assert_staleness(&mut replica.connect(), None);
        assert_eq!(replica.connect().read_module_info("promoted_at_ms"), "0");
    }
    first.connect().run_ok("BF.MARKSTALE restart 4000000000000");
    first.fail_over_to(&second);
    assert_staleness(&mut second.connect(), Some("restart"));
}

#[test]
fn forced_failover_to_lagging_replica_is_stale() {
    let (primary, replica) = start_pair();
    let mut client = primary.connect();
    replica.send_signal("STOP");
    // This fills the socket's buffers, so that the add stays in the primary's output buffer.
    let payload = "x".repeat(32 << 20);
    client.run_with("SET filler", [payload]).to_text();
    client.run(&format!("BF.ADD {KEY} lost")).to_int();
    force_failover(&mut client, replica.port);
    client.run("CLIENT KILL TYPE replica");
    replica.send_signal("CONT");
    replica.wait_for_promotion();
    let mut client = replica.connect();
    assert_eq!(client.run(&format!("BF.EXISTS {KEY} lost")).to_int(), 0);
    assert_staleness(&mut client, Some("promotion"));
    assert_same_data(&replica, &primary);
}

/// Follows "Planned maintenance" in `docs/durability.md`.
#[test]
fn planned_sentinel_failover_preserves_state() {
    let (primary, mut client) = start_with_filters("");
    let replica = ServerBuilder::new()
        .module_args("bf-assume-durable yes")
        .start();
    replica.replicate_from(&primary);
    let sentinel = Sentinel::start("service", &primary, "");
    client.run_ok("CLIENT PAUSE 60000 WRITE");
    replica.wait_for_sync_with(&primary);
    wait_until("the Sentinel to find the replica", || {
        sentinel
            .connect()
            .run("SENTINEL FAILOVER service")
            .try_error()
            .is_none()
    });
    replica.wait_for_promotion();
    // A Sentinel would later close the connections of the old primary too.
    drop(sentinel);
    primary.replicate_from(&replica);
    client.run_ok("CLIENT UNPAUSE");
    assert_same_data(&replica, &primary);
    assert_staleness(&mut replica.connect(), None);
}

#[test]
fn aborted_failover_preserves_state() {
    let (primary, replica) = start_pair();
    let mut client = primary.connect();
    replica.send_signal("STOP");
    force_failover(&mut client, replica.port);
    client.run_ok("FAILOVER ABORT");
    assert_staleness(&mut client, None);
}

#[test]
fn crash_and_resync_of_replica_preserves_state() {
    for persistence_args in ["--save 3600 1", "--appendonly yes"] {
        let (primary, _) = start_with_filters("");
        let mut replica = ServerBuilder::new()
            .args(&format!(
                "{persistence_args} --replicaof 127.0.0.1 {}",
                primary.port
            ))
            .start();
        replica.wait_for_sync_with(&primary);
        replica.wait_for_aof();
        replica.connect().run_ok("SAVE");
        let mut client = replica.restart();
        assert_same_data(&primary, &replica);
        assert_staleness(&mut client, None);
        primary.fail_over_to(&replica);
        assert_staleness(&mut client, None);
    }
}

#[test]
fn replica_restarted_as_primary_is_stale() {
    for is_clean_shutdown in [false, true] {
        let (_primary, mut replica) = start_pair();
        replica.wait_for_aof();
        if is_clean_shutdown {
            replica.shut_down("SAVE");
        }
        assert_staleness(&mut replica.restart(), Some("restart"));
    }
}

#[test]
fn cluster_failover_is_stale_only_if_old_primary_cannot_resume() {
    let mut cluster = Cluster::start_with(1, "--cluster-node-timeout 2000 --save 3600 1");
    create_filters(&mut cluster.find_owner(KEY).connect());
    let (first, second) = cluster.find_shard_indices(KEY);

    // A replica's restart after a crash is no loss event.
    cluster.nodes[second].wait_for_sync_with(&cluster.nodes[first]);
    cluster.nodes[second].connect().run_ok("SAVE");
    cluster.nodes[second].restart();
    let (primary, replica) = (&cluster.nodes[first], &cluster.nodes[second]);
    assert_same_data(primary, replica);
    // A vote reaches the replica only over the voter's own link.
    for node in &cluster.nodes {
        wait_until("the replica to rejoin", || {
            let node_list = node.connect().run("CLUSTER NODES").to_text();
            !node_list.contains("disconnected")
        });
    }

    replica.connect().run_ok("CLUSTER FAILOVER");
    replica.wait_for_promotion();
    wait_until("the demotion", || {
        primary.connect().read_info("replication", "role") == "slave"
    });
    assert_same_data(replica, primary);
    assert_staleness(&mut replica.connect(), None);

    let (primary, replica) = (replica, primary);
    primary.cut_off_replica(replica);
    primary
        .connect()
        .run(&format!("BF.ADD {KEY} lost"))
        .to_int();
    primary.send_signal("STOP");
    replica.send_signal("CONT");
    replica.connect().run_ok("CLUSTER FAILOVER TAKEOVER");
    assert_staleness(&mut replica.connect(), Some("promotion"));
    primary.send_signal("CONT");
    wait_until("the demotion", || {
        primary.connect().read_info("replication", "role") == "slave"
    });
    assert_same_data(replica, primary);
    assert_staleness(&mut replica.connect(), Some("promotion"));
}
