//! Loads and reloads that fail or are interrupted, while the application waits for a replica.

use std::time::Duration;

use bloomgate_harness::{Server, ServerBuilder, wait_until};

use super::fixture::{Fixture, Workload, run_guarded_workload};
use super::service::Service;
use crate::support::RunOutput;

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    LoaderKilled,
    ExportFails,
    KeyDeleted,
    Failover,
}

struct ServerPair {
    primary: Server,
    replica: Server,
}

fn start_replica(primary: &Server) -> Server {
    let replica = ServerBuilder::new().start();
    replica.replicate_from(primary);
    replica
}

impl ServerPair {
    /// Promotes the replica, and kills the old primary a little later. Its last writes are lost.
    fn fail_over(&mut self, service: &Service) {
        self.replica.connect().run_ok("REPLICAOF NO ONE");
        std::thread::sleep(Duration::from_millis(100));
        self.primary.kill();
        let new_replica = start_replica(&self.replica);
        self.primary = std::mem::replace(&mut self.replica, new_replica);
        service.route_to(&self.primary);
    }

    fn delete_key(&self) {
        self.primary.connect().run("DEL ids");
    }
}

/// Injects `fault` halfway through a load, and repeats the load if it fails.
fn load_with_fault(fixture: &Fixture, servers: &mut ServerPair, fault: Fault) {
    let cli = &fixture.cli;
    let remove_file = |name| _ = std::fs::remove_file(cli.resolve_path(name));
    remove_file("midway");
    cli.write_file("pause", "");
    let mut loader = fixture.start_loader("");
    wait_until("half of the export", || cli.resolve_path("midway").exists());
    fixture.wait_for_traffic();
    match fault {
        Fault::None => {}
        Fault::LoaderKilled => loader.kill().unwrap(),
        Fault::ExportFails => cli.write_file("fail", ""),
        Fault::KeyDeleted => servers.delete_key(),
        Fault::Failover => servers.fail_over(&fixture.service),
    }
    remove_file("pause");
    let run = RunOutput::from_child(loader);
    remove_file("fail");
    if matches!(fault, Fault::None | Fault::Failover) {
        run.assert_success();
    } else {
        assert!(!run.status.success(), "{fault:?}");
        fixture.assert_no_false_negative(false);
        RunOutput::from_child(fixture.start_loader("")).assert_success();
    }
    fixture.assert_no_false_negative(false);
    // A load that began before a promotion leaves the filter stale.
    assert_eq!(fixture.run_healing_job(), matches!(fault, Fault::Failover));
    fixture.wait_for_traffic();
    fixture.assert_no_false_negative(true);
}

fn run_every_procedure(family: &'static str, kind_option: &'static str) {
    use Fault::*;
    let primary = ServerBuilder::new().start();
    let service = Service::start(&primary);
    let servers = &mut ServerPair {
        replica: start_replica(&primary),
        primary,
    };
    let workload = Workload {
        family,
        kind_option,
        waits_for_replica: true,
    };
    run_guarded_workload(workload, service, |fixture| {
        for fault in [None, LoaderKilled, ExportFails, KeyDeleted, Failover] {
            println!("running an initial load and a reload with fault {fault:?}");
            servers.delete_key();
            fixture.wait_for_traffic();
            load_with_fault(fixture, servers, fault);
            load_with_fault(fixture, servers, fault);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn bloom_filter_contains_every_committed_row() {
    run_every_procedure("BF", "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn counting_filter_contains_every_committed_row() {
    run_every_procedure("CBF", "--counting");
}
