//! Runs the Python package's tests, in `tests/python`, against each server topology.

use std::process::Command;

use bloomgate_harness::{
    Cluster, Sentinel, Server, ServerBuilder, redisbloom_path, repository_root,
};

use crate::support::{Cli, RunOutput};

const LOCAL_TEST_FILES: [&str; 2] = ["test_items.py", "test_local.py"];
const REMOTE_TEST_FILES: [&str; 3] = [
    "test_remote_filter.py",
    "test_guard.py",
    "test_deduplicator.py",
];

/// Runs `test_files` against `servers`, after `configure` has described their topology.
fn run_pytest(
    test_files: &[&str],
    servers: &[Server],
    configure: impl FnOnce(&mut Command) -> &mut Command,
) {
    let cli = Cli::new(&servers[0].url());
    let pids: Vec<String> = servers
        .iter()
        .map(|server| server.pid().to_string())
        .collect();
    let test_directory = repository_root().join("tests/python");
    let mut pytest = cli.build_python_command();
    pytest
        .args(["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"])
        .args(test_files.iter().map(|name| test_directory.join(name)))
        .env("BLOOMGATE_TOOL", &cli.executable)
        .env("SERVER_PIDS", pids.join(" "));
    let run = RunOutput::from_command(configure(&mut pytest));
    assert!(run.status.success(), "{}{}", run.stdout(), run.stderr());
}

#[test]
#[ignore = "needs Python"]
fn local_filters_and_items_pass() {
    run_pytest(
        &LOCAL_TEST_FILES,
        &[ServerBuilder::new().start()],
        |pytest| pytest,
    );
}

#[test]
#[ignore = "needs Python"]
fn single_server_passes() {
    run_pytest(
        &REMOTE_TEST_FILES,
        &[ServerBuilder::new().start()],
        |pytest| pytest,
    );
}

/// Without `REDISBLOOM_SO`, the other module is a stub with RedisBloom's names.
#[test]
#[ignore = "needs Python"]
fn coexistence_mode_passes() {
    let builder = ServerBuilder::new().coexisting_with(redisbloom_path().as_deref(), true);
    run_pytest(&REMOTE_TEST_FILES, &[builder.start()], |pytest| pytest);
}

#[test]
#[ignore = "needs Python"]
fn sentinel_passes() {
    let primary = ServerBuilder::new().start();
    let sentinel = Sentinel::start(
        "main",
        &primary,
        "sentinel down-after-milliseconds main 60000",
    );
    run_pytest(&REMOTE_TEST_FILES, &[primary], |pytest| {
        pytest
            .env("TOPOLOGY", "sentinel")
            .env("SENTINEL_PORT", sentinel.port.to_string())
    });
}

#[test]
#[ignore = "needs Python"]
fn cluster_passes() {
    let cluster = Cluster::start_with(1, "--cluster-node-timeout 60000");
    run_pytest(&REMOTE_TEST_FILES, &cluster.nodes, |pytest| {
        pytest.env("TOPOLOGY", "cluster")
    });
}
