//! The version of the server program.

use std::process::Command;
use std::sync::LazyLock;

use crate::server_path;

/// The output of the server program's `--version`.
pub struct ServerVersion {
    major: u32,
    minor: u32,
    pub is_valkey: bool,
}

pub static VERSION: LazyLock<ServerVersion> = LazyLock::new(|| {
    let output = Command::new(server_path())
        .arg("--version")
        .output()
        .expect("the server program should start");
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers = text
        .split("v=")
        .nth(1)
        .expect("the output of --version should contain `v=`")
        .split('.')
        .map_while(|number| number.parse().ok());
    ServerVersion {
        major: numbers
            .next()
            .expect("the version should have a major number"),
        minor: numbers
            .next()
            .expect("the version should have a minor number"),
        is_valkey: text.starts_with("Valkey"),
    }
});

impl ServerVersion {
    pub fn is_at_least(&self, major: u32, minor: u32) -> bool {
        let redis_version = if self.is_valkey {
            (7, 4)
        } else {
            (self.major, self.minor)
        };
        redis_version >= (major, minor)
    }

    pub fn is_valkey_at_least(&self, major: u32) -> bool {
        self.is_valkey && self.major >= major
    }
}
