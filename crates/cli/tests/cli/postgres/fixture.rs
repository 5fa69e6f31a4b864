//! A table under continuous writes, the filter `ids` that guards it, and the job that loads it.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Child;
use std::sync::atomic::Ordering::SeqCst;

use bloomgate_harness::{repository_root, wait_until};

use super::application::{SharedState, Worker};
use super::database::Database;
use super::service::Service;
use super::statements::create_schema;
use crate::support::{Cli, RunOutput};

const ROW_COUNT: u64 = 100_000;
const WORKER_COUNT: u64 = 4;
/// The false-positive rate is high, so that deleting an absent item would often remove another
/// item.
const FP_RATE: f64 = 0.05;
/// A shell command that prints the file `ids`. After 50,000 lines it creates the file `midway`,
/// waits while the file `pause` exists, and then fails if the file `fail` exists.
const PRINT_IN_HALVES: &str = "head -n 50000 ids && touch midway && while [ -e pause ]; do sleep 0.01; done \
                         && [ ! -e fail ] && tail -n +50001 ids";

/// The filter, and how the application uses it.
#[derive(Clone, Copy)]
pub struct Workload {
    pub family: &'static str,
    /// The option with which the CLI creates that family.
    pub kind_option: &'static str,
    pub waits_for_replica: bool,
}

pub struct Fixture<'a> {
    pub database: &'a Database,
    shared: &'a SharedState,
    pub service: Service,
    pub cli: Cli,
    options: String,
}

impl Fixture<'_> {
    /// Starts the guide's load command, with `extra_options`.
    pub fn start_loader(&self, extra_options: &str) -> Child {
        let export = repository_root().join("examples/export_ids.sh");
        let command = format!("'{}' > ids && {PRINT_IN_HALVES}", export.display());
        let mut loader = self.cli.build_load_from_command(
            &format!("ids --replace --field id {} {extra_options}", self.options),
            &command,
        );
        self.database.set_environment(&mut loader).spawn().unwrap()
    }

    /// Runs the scheduled job once. Returns true if it has reloaded the filter.
    pub fn run_healing_job(&self) -> bool {
        let loader = self.start_loader("--if-stale --promotion-delay 1s");
        RunOutput::from_child(loader)
            .assert_success()
            .starts_with("Loaded")
    }

    pub fn wait_for_traffic(&self) {
        let commit_count = self.shared.commit_count.load(SeqCst);
        wait_until("traffic", || {
            self.shared.commit_count.load(SeqCst) > commit_count + 10
        });
    }

    /// Asserts that the filter contains the id of every row. `check` itself may fail unless
    /// `must_succeed` is true.
    #[track_caller]
    pub fn assert_no_false_negative(&self, must_succeed: bool) {
        let mut session = self.database.open_session();
        let check = self.cli.run_with_stdin(
            "check ids --absent",
            session.run_sql("SELECT id FROM users"),
        );
        let negatives = if must_succeed {
            check.assert_success()
        } else {
            check.stdout()
        };
        // Rows may have been deleted during the check. No id is reused.
        let remaining_ids = session.run_sql("SELECT id FROM users");
        let remaining_ids: HashSet<&str> = remaining_ids.lines().collect();
        assert_eq!(
            negatives
                .lines()
                .filter(|id| remaining_ids.contains(id))
                .count(),
            0
        );
    }
}

/// Runs `procedure` while an application writes to the table and to the filter behind
/// `service`. Then
/// asserts that a reload contains exactly the remaining rows.
pub fn run_guarded_workload(
    workload: Workload,
    service: Service,
    procedure: impl FnOnce(&Fixture),
) {
    let database = &Database::start();
    let mut session = database.open_session();
    create_schema(&mut session, "bigint");
    session.run_sql(&format!(
        "INSERT INTO users SELECT generate_series(0, {ROW_COUNT} - 1)"
    ));
    let shared = &SharedState::default();
    let port = service.port;
    let mut fixture = Fixture {
        database,
        shared,
        service,
        cli: Cli::new(&format!("redis://127.0.0.1:{port}")),
        options: format!(
            "{} --error {FP_RATE} --capacity {}",
            workload.kind_option,
            ROW_COUNT / 2
        ),
    };
    let deleted_ids: Vec<u64> = std::thread::scope(|scope| {
        let start_worker = |worker_index| {
            let worker = Worker {
                family: workload.family,
                waits_for_replica: workload.waits_for_replica,
                port,
                live_ids: (worker_index..ROW_COUNT)
                    .step_by(WORKER_COUNT as usize)
                    .collect(),
                next_id: (worker_index + 1) << 40,
                client: None,
                rng: fastrand::Rng::with_seed(worker_index),
            };
            let session = database.open_session();
            scope.spawn(|| worker.run_workload(session, shared))
        };
        let workers: Vec<_> = (0..WORKER_COUNT).map(start_worker).collect();
        let result = catch_unwind(AssertUnwindSafe(|| procedure(&fixture)));
        shared.is_stopping.store(true, SeqCst);
        result.unwrap_or_else(|panic| resume_unwind(panic));
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });

    fixture.options = "--error 1e-12".to_owned();
    RunOutput::from_child(fixture.start_loader("")).assert_success();
    fixture.assert_no_false_negative(true);
    let deleted_lines: String = deleted_ids.iter().map(|id| format!("{id}\n")).collect();
    assert!(deleted_ids.len() > 100);
    assert_eq!(
        fixture.cli.count_absent("ids", &deleted_lines),
        deleted_ids.len()
    );
    let row_count = session.run_sql("SELECT count(*) FROM users");
    assert_eq!(
        fixture.cli.read_stats("ids")["items"].to_string(),
        row_count.trim()
    );
}
