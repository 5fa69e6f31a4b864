//! Starts real servers on loopback, for the tests and the benchmark.
//!
//! `REDIS_SERVER` names the server program; the default is `redis-server` or `valkey-server` on the
//! `PATH`. `BLOOMGATE_SO` names the module; by default the harness builds the release profile.

mod builder;
mod client;
mod cluster;
mod mode;
mod port;
mod sentinel;
mod server;
mod version;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use builder::ServerBuilder;
pub use client::{Client, Reply};
pub use cluster::Cluster;
pub use mode::Mode;
pub use port::find_free_port;
pub use sentinel::Sentinel;
pub use server::Server;

/// Returns the root directory of the repository.
pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("the harness should be two levels below the repository root")
}

/// Returns the paths of the README and of every page of the manual.
pub fn list_manual_pages() -> Vec<PathBuf> {
    let directories = ["docs", "docs/guides", "docs/reference"]
        .map(|directory| repository_root().join(directory));
    let entries = directories
        .iter()
        .flat_map(|directory| directory.read_dir().expect("the manual should be readable"));
    let files = entries.map(|entry| entry.expect("the manual should be readable").path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain([repository_root().join("README.md")]).collect()
}

/// Returns the path of the module under test.
pub fn module_path() -> &'static Path {
    static MODULE: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::var_os("BLOOMGATE_SO").map_or_else(|| build_module("bloomgate"), PathBuf::from)
    });
    &MODULE
}

/// Returns the path of the fault injection module, `crates/test-module`. The first call builds it.
pub fn test_module_path() -> &'static Path {
    static MODULE: LazyLock<PathBuf> = LazyLock::new(|| build_module("bloomgate-test-module"));
    &MODULE
}

/// Returns the path of RedisBloom's module, if `REDISBLOOM_SO` is set and not empty.
pub fn redisbloom_path() -> Option<PathBuf> {
    read_env_path("REDISBLOOM_SO")
}

/// Returns the path of valkey-bloom's module, if `VALKEY_BLOOM_SO` is set and not empty.
pub fn valkey_bloom_path() -> Option<PathBuf> {
    read_env_path("VALKEY_BLOOM_SO")
}

/// Returns the value of the environment variable `name`, if it is set and not empty.
pub fn read_env_path(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name);
    value.filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Builds the cdylib `package` with the release profile, which `cargo test` does not do. Returns
/// the path of the shared library.
fn build_module(package: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    let status = cargo
        .args(["build", "--quiet", "--release", "--package", package])
        .current_dir(repository_root())
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "`cargo build --release --package {package}` failed"
    );
    let target_dir =
        repository_root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    target_dir.join(format!(
        "release/lib{}{}",
        package.replace('-', "_"),
        std::env::consts::DLL_SUFFIX
    ))
}

/// Returns the path of the server program.
pub fn server_path() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let find_on_path = |name| {
            std::env::split_paths(&path)
                .map(|dir| dir.join(name))
                .find(|program| program.is_file())
        };
        let configured_path = std::env::var_os("REDIS_SERVER").map(PathBuf::from);
        configured_path
            .or_else(|| find_on_path("redis-server"))
            .or_else(|| find_on_path("valkey-server"))
            .expect("neither redis-server nor valkey-server is on the PATH; run `make setup` or set REDIS_SERVER")
    });
    &PROGRAM
}

/// Returns the path of the `redis-cli` or `valkey-cli` in the server program's directory.
pub fn redis_cli_path() -> PathBuf {
    let name = server_path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    server_path().with_file_name(name.replace("-server", "-cli"))
}

/// Polls `is_done` until it returns true. Panics with `description` after 120 seconds, or after
/// `WAIT_SECONDS` if that variable is set.
#[track_caller]
pub fn wait_until(description: &str, mut is_done: impl FnMut() -> bool) {
    let timeout_secs = std::env::var("WAIT_SECONDS").map_or(120, |value| {
        value.parse().expect("WAIT_SECONDS should be an integer")
    });
    let deadline = Instant::now() + Duration::from_secs(timeout_secs);
    while !is_done() {
        assert!(
            Instant::now() < deadline,
            "timed out after {timeout_secs} s waiting for {description}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Returns the item `<prefix>:<index>` for each of `indices`.
pub fn generate_items(
    prefix: &str,
    indices: std::ops::Range<u64>,
) -> impl Iterator<Item = String> + Clone {
    indices.map(move |index| format!("{prefix}:{index}"))
}

/// Returns the peak resident memory of the process `pid`, in bytes. Linux only.
pub fn read_peak_memory(pid: u32) -> Option<f64> {
    read_memory_status(pid, "VmHWM")
}

/// Returns the memory field `name` of `/proc/<pid>/status`, in bytes. Linux only.
pub fn read_memory_status(pid: u32, name: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status
            .split(&format!("{name}:"))
            .nth(1)?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()?
            * 1024.0,
    )
}

/// Prints that the current test is skipped, with `reason`. Writes to standard error directly,
/// because the test runner hides the `eprintln!` output of a test that passes.
pub fn report_skipped(reason: &str) {
    let test_thread = std::thread::current();
    let line = format!(
        "skipped {}: {reason}\n",
        test_thread.name().unwrap_or("a test")
    );
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// Sends the signal `name`, which is given without the `SIG` prefix, to the process `pid`.
pub fn send_signal(pid: u32, name: &str) {
    let status = Command::new("kill")
        .args([&format!("-{name}"), &pid.to_string()])
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "`kill -{name} {pid}` failed"
    );
}
