//! Runs random commands on a primary with two chained replicas, injects a fault before each burst
//! of commands, and compares the servers with an exact model.
//!
//! `SOAK_FAULTS` sets the number of faults and `SOAK_SEED` the random seed. `make soak` runs a long
//! test.

mod cluster;
mod divergence;
mod model;
mod redisbloom;
mod valkey_9_2;

use std::collections::BTreeMap;

use bloomgate_harness::{Client, Reply, Server, ServerBuilder, wait_until};
use fastrand::Rng;

use self::divergence::DivergenceModel;
use self::model::Model;
use crate::staleness::{MARKER_FILE, wait_for_marker};
use crate::support::{AOF_ARGS, assert_same_digest, get_key_digest};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KillPrimary,
    KillUnsyncedPrimary,
    RestartPrimaryCleanly,
    KillReplica,
    RewriteAof,
    DiskResync,
    DisklessResync,
    RetryAddAndFailOver,
    FailOverByCommand,
    FailReplicaAllocations,
    AdvancePrimaryClock,
    RewindClocks,
    Defragment,
    LimitMemory,
    PauseWrites,
    ReloadWithExpiredKeys,
    WriteOnReplica,
}

const FAULTS: [Fault; 17] = [
    Fault::KillPrimary,
    Fault::KillUnsyncedPrimary,
    Fault::RestartPrimaryCleanly,
    Fault::KillReplica,
    Fault::RewriteAof,
    Fault::DiskResync,
    Fault::DisklessResync,
    Fault::RetryAddAndFailOver,
    Fault::FailOverByCommand,
    Fault::FailReplicaAllocations,
    Fault::AdvancePrimaryClock,
    Fault::RewindClocks,
    Fault::Defragment,
    Fault::LimitMemory,
    Fault::PauseWrites,
    Fault::ReloadWithExpiredKeys,
    Fault::WriteOnReplica,
];

const DEFRAG_ARGS: &str =
    "--active-defrag-ignore-bytes 1 --active-defrag-threshold-lower 0 --active-defrag-cycle-min 20";
const MONTH_MS: i64 = 30 * 86_400_000;

/// Returns the value of the environment variable `name`, or `default` if it is unset.
fn read_env_number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Returns the digest of each key that must be equal on the primary and the replica.
fn get_key_digests(client: &mut Client, divergence: &DivergenceModel) -> BTreeMap<String, String> {
    let names = client.run("KEYS *").to_list();
    names
        .iter()
        .map(Reply::to_text)
        .filter(|name| !divergence.may_differ(name))
        .map(|name| (name.clone(), get_key_digest(client, &name)))
        .collect()
}

/// The servers under test. A failover swaps `primary` and `replica`.
struct ServerPair {
    primary: Server,
    replica: Server,
    divergence: DivergenceModel,
}

impl ServerPair {
    fn inject_fault(&mut self, fault: Fault, model: &mut Model, rng: &mut Rng) {
        let mut client = self.primary.connect();
        match fault {
            Fault::KillPrimary => {
                wait_for_marker(&self.primary);
                if rng.bool() {
                    client.run("BGREWRITEAOF");
                }
                model.send_unacknowledged_add(&mut client);
                self.restart_primary();
            }
            Fault::KillUnsyncedPrimary => {
                // No write follows, so none is lost. The server cannot know that.
                client.run_ok("CONFIG SET appendfsync everysec");
                wait_until("the marker's removal", || {
                    !self.primary.dir().join(MARKER_FILE).exists()
                });
                self.restart_primary();
                model.record_loss_event();
                model.record_journal_marks(&mut self.primary.connect());
            }
            Fault::RestartPrimaryCleanly => {
                wait_for_marker(&self.primary);
                client.run_ok("CONFIG SET appendfsync everysec");
                self.primary.shut_down("");
                self.restart_primary();
            }
            Fault::FailOverByCommand => {
                self.primary.fail_over_to(&self.replica);
                std::mem::swap(&mut self.primary, &mut self.replica);
                self.divergence.record_failover();
                // A full sync removes the differences that scripts have caused on purpose.
                self.replica.connect().run_ok("REPLICAOF NO ONE");
            }
            Fault::KillReplica => _ = self.replica.restart(),
            Fault::RewriteAof => {
                client.run_ok(&format!(
                    "CONFIG SET aof-use-rdb-preamble {}",
                    if rng.bool() { "yes" } else { "no" }
                ));
                client.run("BGREWRITEAOF");
            }
            Fault::DiskResync | Fault::DisklessResync => {
                let (diskless_sync, diskless_load) = if fault == Fault::DisklessResync {
                    ("yes", "swapdb")
                } else {
                    ("no", "disabled")
                };
                client.run_ok(&format!("CONFIG SET repl-diskless-sync {diskless_sync}"));
                self.replica
                    .connect()
                    .run_ok(&format!("CONFIG SET repl-diskless-load {diskless_load}"));
                // Promotion gives the replica a new replication id, which forces a full sync.
                self.replica.connect().run_ok("REPLICAOF NO ONE");
            }
            Fault::RetryAddAndFailOver => {
                self.replica.wait_for_aof();
                self.replica.send_signal("STOP");
                let mut retry_client = self.primary.connect();
                model.add_and_retry(&mut client, &mut retry_client);
                let is_acknowledged = retry_client.run("WAIT 1 20").to_int() == 1;
                self.replica.send_signal("CONT");
                assert!(
                    !is_acknowledged,
                    "WAIT reported an acknowledgement while the replica was suspended"
                );
                wait_until("the replica's acknowledgement", || {
                    retry_client.run("WAIT 1 100").to_int() == 1
                });
                self.primary.kill();
                self.replica.connect().run_ok("REPLICAOF NO ONE");
                std::mem::swap(&mut self.primary, &mut self.replica);
                self.replica.restart();
                self.divergence.record_failover();
                model.record_loss_event();
            }
            Fault::PauseWrites => {
                model.add_in_paused_transaction(&mut client);
                // The next writes block until this pause ends.
                client.run_ok("CLIENT PAUSE 50 WRITE");
            }
            Fault::ReloadWithExpiredKeys => model.reload_with_expired_keys(&mut client),
            Fault::WriteOnReplica => {
                self.replica
                    .connect()
                    .run_ok("CONFIG SET replica-read-only no");
                self.divergence
                    .write_on_replica(&self.primary, &self.replica);
            }
            Fault::FailReplicaAllocations => {
                self.replica
                    .connect()
                    .run_ok(&format!("FAULT.ALLOC {}", rng.u32(5_000..100_000)));
                return;
            }
            Fault::AdvancePrimaryClock => {
                client.run_ok(&format!("FAULT.CLOCK {MONTH_MS}"));
                model.record_window_expiry();
            }
            Fault::RewindClocks => {
                self.set_clock_offsets(-MONTH_MS);
            }
            Fault::Defragment => {
                _ = [&self.primary, &self.replica]
                    .map(|server| server.connect().run("CONFIG SET activedefrag yes"))
            }
            Fault::LimitMemory => {
                let used_bytes = client.read_info_number("memory", "used_memory")
                    - client.read_info_number("memory", "mem_not_counted_for_evict");
                client.run_ok(&format!(
                    "CONFIG SET maxmemory {}",
                    used_bytes as u64 + rng.u64(..400_000)
                ));
            }
        }
        self.replica
            .connect()
            .run(&format!("REPLICAOF 127.0.0.1 {}", self.primary.port));
    }

    fn restart_primary(&mut self) {
        self.primary.kill();
        // Detach the replica before the restart. Afterwards it could be loading a full sync, and
        // would reject the command.
        self.replica.connect().run_ok("REPLICAOF NO ONE");
        self.primary.restart();
        self.divergence.record_restart();
    }

    fn set_clock_offsets(&self, offset_ms: i64) {
        for server in [&self.primary, &self.replica] {
            server.connect().run_ok(&format!("FAULT.CLOCK {offset_ms}"));
        }
    }

    /// Waits until the replica, whose allocations fail, has caught up or exited. Then ends the
    /// fault, restarting the replica if necessary. Returns true if the replica had exited.
    fn end_allocation_failures(&mut self) -> bool {
        let primary_offset = self
            .primary
            .connect()
            .read_info_number("replication", "master_repl_offset");
        let try_get_offset = |port| {
            let info = Client::connect(port, 2)
                .and_then(|mut client| client.try_run_with("INFO", ["replication"]))
                .ok()?;
            info.to_text()
                .split("master_repl_offset:")
                .nth(1)?
                .lines()
                .next()?
                .parse::<f64>()
                .ok()
        };
        wait_until("the replica to catch up or exit", || {
            self.replica.exit_status().is_some()
                || try_get_offset(self.replica.port) >= Some(primary_offset)
        });
        if self.replica.exit_status().is_none() {
            self.replica.connect().run_ok("FAULT.ALLOC 0");
            return false;
        }
        assert!(self.replica.read_log().contains("Stopping, because"));
        self.replica.restart();
        self.replica.replicate_from(&self.primary);
        true
    }
}

#[test]
fn faults_cause_no_false_negative_or_digest_mismatch() {
    let fault_count = read_env_number("SOAK_FAULTS", 22);
    let seed = read_env_number("SOAK_SEED", 1);
    let [primary, replica] = ["", "bf-initial-size 9 bf-error-rate 0.2"].map(|args| {
        ServerBuilder::new()
            .with_faults()
            .module_args(args)
            .args(AOF_ARGS)
            .args(DEFRAG_ARGS)
            .start()
    });
    replica.replicate_from(&primary);
    let chained_replica = ServerBuilder::new().start();
    let mut rng = Rng::with_seed(seed);
    let mut servers = ServerPair {
        primary,
        replica,
        divergence: DivergenceModel::new(rng.fork()),
    };
    let (mut model, mut shuffled_faults) = (Model::new(rng.fork()), FAULTS);
    let mut replica_exit_count = 0;
    // Create keys first, so that the first fault also affects existing keys.
    let mut client = servers.primary.connect();
    (0..100).for_each(|_| model.run_random_operation(&mut client));
    for fault_index in 0..fault_count as usize {
        if fault_index % shuffled_faults.len() == 0 {
            rng.shuffle(&mut shuffled_faults);
        }
        let fault = shuffled_faults[fault_index % shuffled_faults.len()];
        println!("fault {fault_index} of seed {seed}: {fault:?}");
        servers.inject_fault(fault, &mut model, &mut rng);
        let mut client = servers.primary.connect();
        servers.divergence.assert_no_false_negatives(&mut client);
        (0..150).for_each(|_| model.run_random_operation(&mut client));
        client.run_ok("CONFIG SET maxmemory 0");
        (0..20).for_each(|_| servers.divergence.run_random_operation(&mut client));
        if fault == Fault::FailReplicaAllocations {
            replica_exit_count += u32::from(servers.end_allocation_failures());
        }
        assert_same_digest(&servers.primary, &servers.replica, |client| {
            get_key_digests(client, &servers.divergence)
        });
        servers
            .replica
            .connect()
            .run_ok("CONFIG SET replica-read-only yes");
        servers.divergence.assert_no_false_negatives(&mut client);
        model.assert_matches(&mut client);
        model.assert_matches(&mut servers.replica.connect());
        servers.set_clock_offsets(0);
        chained_replica.replicate_from(&servers.replica);
        model.assert_staleness(&mut chained_replica.connect());
        if fault == Fault::RewindClocks {
            model.record_window_expiry();
        }
    }
    println!(
        "{fault_count} faults; {} writes rejected with OOM; {} initial loads finished; {replica_exit_count} replica exits after a failed allocation",
        model.oom_rejection_count, model.finished_initial_load_count
    );
    println!(
        "diverging keys: {} items checked; {} lookups failed as filling",
        servers.divergence.checked_item_count, servers.divergence.failed_lookup_count
    );
}
