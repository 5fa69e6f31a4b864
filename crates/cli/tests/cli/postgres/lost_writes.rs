//! Crashes and failovers that lose acknowledged inserts, because the application does not wait for
//! a disk or a replica. Only the scheduled `--if-stale` job repairs the filter.

use bloomgate_harness::{Cluster, Sentinel, Server, ServerBuilder, wait_until};

use super::fixture::{Fixture, Workload, run_guarded_workload};
use super::service::Service;

const BLOOM: Workload = Workload {
    family: "BF",
    kind_option: "",
    waits_for_replica: false,
};
const COUNTING: Workload = Workload {
    family: "CBF",
    kind_option: "--counting",
    ..BLOOM
};

/// Asserts that the job reloads the filter once, and that no committed row is negative before or
/// after that.
#[track_caller]
fn assert_job_restores_guard(fixture: &Fixture) {
    fixture.wait_for_traffic();
    fixture.assert_no_false_negative(false);
    assert!(fixture.run_healing_job());
    assert!(!fixture.run_healing_job());
    assert_eq!(fixture.cli.read_stats("ids")["stale"], false);
    fixture.wait_for_traffic();
    fixture.assert_no_false_negative(true);
}

/// Asserts that the filter lacks a committed row, and that `check` reports that as an error.
#[track_caller]
fn assert_loss_is_reported(fixture: &Fixture) {
    let ids = fixture
        .database
        .open_session()
        .run_sql("SELECT id FROM users");
    let check = fixture.cli.run_with_stdin("check ids --absent", ids);
    check.assert_error_contains("STALE");
}

/// Kills `primary` after it has acknowledged inserts that `replica` does not receive.
fn kill_ahead_of_replica(fixture: &Fixture, primary: &mut Server, replica: &Server) {
    replica.wait_for_sync_with(primary);
    primary.cut_off_replica(replica);
    fixture.wait_for_traffic();
    primary.kill();
    replica.send_signal("CONT");
    replica.wait_for_promotion();
    fixture.service.route_to(replica);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn guard_survives_crashes_and_old_snapshot_with_default_persistence() {
    for workload in [BLOOM, COUNTING] {
        let mut server = ServerBuilder::new().args("--save 3600 1").start();
        run_guarded_workload(workload, Service::start(&server), |fixture| {
            assert_job_restores_guard(fixture);
            for _ in 0..2 {
                server.connect().run_ok("SAVE");
                fixture.wait_for_traffic();
                server.restart();
                assert_loss_is_reported(fixture);
                assert_job_restores_guard(fixture);
            }

            server.shut_down("");
            let snapshot_path = server.dir().join("dump.rdb");
            let old_snapshot = std::fs::read(&snapshot_path).unwrap();
            server.restart();
            fixture.wait_for_traffic();
            assert!(!fixture.run_healing_job());
            server.shut_down("");
            std::fs::write(snapshot_path, old_snapshot).unwrap();
            server.restart();
            assert_loss_is_reported(fixture);
            assert_job_restores_guard(fixture);
        });
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn guard_survives_crashes_with_appendfsync_everysec() {
    let mut server = ServerBuilder::new().args("--appendonly yes").start();
    run_guarded_workload(BLOOM, Service::start(&server), |fixture| {
        assert_job_restores_guard(fixture);
        server.restart();
        assert_job_restores_guard(fixture);

        // A power failure also loses the part of the AOF that was written but not synced.
        let directory = server.dir().join("appendonlydir");
        let paths = [
            directory.join("appendonly.aof.1.incr.aof"),
            server.dir().join("appendonly.aof"),
        ];
        let aof_path = paths.into_iter().find(|path| path.exists()).unwrap();
        let synced_len = aof_path.metadata().unwrap().len();
        fixture.wait_for_traffic();
        server.kill();
        let aof = std::fs::File::options().write(true).open(aof_path).unwrap();
        aof.set_len(synced_len).unwrap();
        server.restart();
        assert_loss_is_reported(fixture);
        assert_job_restores_guard(fixture);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn guard_survives_sentinel_failovers_to_lagging_replica() {
    let [mut primary, mut replica] = [(); 2].map(|()| ServerBuilder::new().start());
    replica.replicate_from(&primary);
    run_guarded_workload(BLOOM, Service::start(&primary), |fixture| {
        assert_job_restores_guard(fixture);
        for _ in 0..2 {
            // New Sentinels need no time to learn of the restarted server's role.
            let sentinels = [(); 2].map(|()| Sentinel::start("guard", &primary, ""));
            for sentinel in &sentinels {
                wait_until("the Sentinels to discover each other", || {
                    let state = sentinel.connect().run("SENTINEL MASTER guard");
                    ["num-slaves", "num-other-sentinels"]
                        .iter()
                        .all(|field| state.get_field(field).to_text() == "1")
                });
            }
            kill_ahead_of_replica(fixture, &mut primary, &replica);
            assert_loss_is_reported(fixture);
            assert_job_restores_guard(fixture);
            drop(sentinels);
            std::mem::swap(&mut primary, &mut replica);
            replica.restart();
            replica.replicate_from(&primary);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn guard_survives_cluster_failovers_to_lagging_replica() {
    let mut cluster = Cluster::start(1);
    let (mut primary_index, mut replica_index) = cluster.find_shard_indices("ids");
    let service = Service::start(&cluster.nodes[primary_index]);
    run_guarded_workload(BLOOM, service, |fixture| {
        assert_job_restores_guard(fixture);
        for _ in 0..2 {
            let indices = [primary_index, replica_index];
            let [primary, replica] = cluster.nodes.get_disjoint_mut(indices).unwrap();
            kill_ahead_of_replica(fixture, primary, replica);
            assert_loss_is_reported(fixture);
            assert_job_restores_guard(fixture);
            primary.restart();
            primary.wait_for_sync_with(replica);
            (primary_index, replica_index) = (replica_index, primary_index);
        }
    });
}
