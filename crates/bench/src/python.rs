//! The `python` suite: starts the servers for `python_package.py`, which measures and prints.

use std::process::Command;

use bloomgate_harness::{ServerBuilder, redisbloom_path, repository_root};

pub fn run_suite() {
    let python = std::env::var_os("PYTHON").expect("PYTHON is set by `make bench`");
    let bloomgate = ServerBuilder::with_defaults().start();
    let redisbloom =
        redisbloom_path().map(|path| ServerBuilder::with_defaults().module(Some(&path)).start());
    let status = Command::new(python)
        .arg(repository_root().join("crates/bench/python_package.py"))
        .arg(bloomgate.url())
        .args(redisbloom.as_ref().map(|server| server.url()))
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "python_package.py failed"
    );
}
