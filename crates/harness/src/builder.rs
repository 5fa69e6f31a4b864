//! The configuration of a server process, and its command line.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::version::VERSION;
use crate::{Mode, module_path, server_path, test_module_path, wait_until};

/// The configuration of a server that has not started yet.
pub struct ServerBuilder {
    pub(crate) dir: TempDir,
    program: PathBuf,
    pub(crate) module: Option<PathBuf>,
    pub(crate) module_args: String,
    args: String,
    pub(crate) wrapper: Vec<String>,
    has_faults: bool,
    pub(crate) mode: Mode,
    /// The RedisBloom module to load in coexistence mode. `None` selects the test module's stub.
    redisbloom: Option<PathBuf>,
    is_redisbloom_first: bool,
}

impl ServerBuilder {
    /// Returns a configuration for tests: Bloomgate loaded, no automatic snapshots, `DEBUG` enabled
    /// and no delay before a full sync. `SERVER_WRAPPER` names a program to run the server under.
    pub fn new() -> Self {
        let debug_args = if VERSION.is_at_least(7, 0) {
            "--enable-debug-command yes"
        } else {
            ""
        };
        // Tests match log lines. Valkey 9.2 redacts the name of an unknown command by default.
        let logging_args = if VERSION.is_valkey_at_least(9) {
            "--hide-user-data-from-log no"
        } else {
            ""
        };
        Self::with_defaults()
            .args(debug_args)
            .args(logging_args)
            .args("--repl-diskless-sync-delay 0")
    }

    /// Like [`new`](Self::new), but keeps the server's default settings, for benchmarks.
    pub fn with_defaults() -> Self {
        let builder = Self {
            dir: TempDir::new().expect("the temporary directory should be created"),
            program: server_path().to_owned(),
            module: Some(module_path().to_owned()),
            module_args: String::new(),
            args: String::new(),
            wrapper: Vec::new(),
            has_faults: false,
            mode: Mode::from_env(),
            redisbloom: None,
            is_redisbloom_first: false,
        };
        builder.wrapper(&std::env::var("SERVER_WRAPPER").unwrap_or_default())
    }

    /// Loads the module through the test module, which adds the commands `FAULT.CLOCK` and
    /// `FAULT.ALLOC` and the module argument `HIDE`.
    pub fn with_faults(self) -> Self {
        Self {
            has_faults: true,
            ..self
        }
    }

    /// Appends the server arguments `args`, which are split at whitespace.
    pub fn args(mut self, args: &str) -> Self {
        self.args = format!("{} {args}", self.args);
        self
    }

    /// Sets the mode, overriding the `BESIDE` environment variable.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Selects coexistence mode with the module `redisbloom`, or with the test module's stub if it
    /// is `None`. That module loads before Bloomgate if `is_redisbloom_first` is true.
    pub fn coexisting_with(self, redisbloom: Option<&Path>, is_redisbloom_first: bool) -> Self {
        Self {
            mode: Mode::Coexistence,
            redisbloom: redisbloom.map(Path::to_owned),
            is_redisbloom_first,
            ..self
        }
    }

    /// Loads only the module at `path`, in place of the module under test. `None` loads no module.
    pub fn module(self, path: Option<&Path>) -> Self {
        Self {
            mode: Mode::DropIn,
            module: path.map(Path::to_owned),
            ..self
        }
    }

    /// Runs `program` instead of the default server program.
    pub fn program(self, program: PathBuf) -> Self {
        Self { program, ..self }
    }

    pub fn module_args(self, args: &str) -> Self {
        Self {
            module_args: args.to_owned(),
            ..self
        }
    }

    /// Runs the server under `command`, such as `valgrind`, which is split at whitespace.
    pub fn wrapper(self, command: &str) -> Self {
        self.wrapper_args(command.split_whitespace())
    }

    /// Like [`wrapper`](Self::wrapper), for arguments that may contain whitespace.
    pub fn wrapper_args<'a>(self, args: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            wrapper: args.into_iter().map(str::to_owned).collect(),
            ..self
        }
    }

    /// Writes `content` to the file `name` in the server's directory.
    pub fn file(self, name: &str, content: &[u8]) -> Self {
        std::fs::write(self.dir.path().join(name), content).expect(name);
        self
    }

    /// Returns the path and the arguments of each module, in load order.
    fn build_module_args(&self) -> Vec<Vec<&OsStr>> {
        let Some(module) = &self.module else {
            return Vec::new();
        };
        let mut bloomgate_args = Vec::new();
        if self.has_faults {
            bloomgate_args.extend([test_module_path().as_os_str(), "FAULTS".as_ref()]);
        }
        bloomgate_args.push(module.as_os_str());
        bloomgate_args.extend(self.module_args.split_whitespace().map(OsStr::new));
        if self.mode == Mode::DropIn {
            return vec![bloomgate_args];
        }
        bloomgate_args.extend(["bf-beside", "yes"].map(OsStr::new));
        let redisbloom_args = match &self.redisbloom {
            Some(redisbloom) => vec![redisbloom.as_os_str()],
            None => vec![test_module_path().as_os_str(), "REDISBLOOM_STUB".as_ref()],
        };
        if self.is_redisbloom_first {
            vec![redisbloom_args, bloomgate_args]
        } else {
            vec![bloomgate_args, redisbloom_args]
        }
    }

    /// Starts the process on `port`, and waits until it accepts connections. Returns its log as the
    /// error if it exits first.
    pub(crate) fn spawn(&self, port: u16) -> Result<Child, String> {
        let log_path = self.dir.path().join("log");
        _ = std::fs::remove_file(&log_path);
        let mut argv = self.wrapper.iter().map(Path::new).chain([&*self.program]);
        let mut command =
            Command::new(argv.next().expect("argv should contain the server program"));
        command.args(argv).args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--save",
            "",
            "--logfile",
            "log",
        ]);
        for module_args in self.build_module_args() {
            command.arg("--loadmodule").args(module_args);
        }
        command
            .args(self.args.split_whitespace())
            .current_dir(self.dir.path())
            .stdin(Stdio::null());
        let mut child = command.spawn().expect("the server program should start");
        let read_log =
            || String::from_utf8_lossy_owned(std::fs::read(&log_path).unwrap_or_default());
        let mut has_exited = false;
        wait_until("the server to start", || {
            has_exited = child
                .try_wait()
                .expect("the server's exit status should be readable")
                .is_some();
            has_exited || read_log().contains("Ready to accept connections")
        });
        if has_exited {
            Err(read_log())
        } else {
            Ok(child)
        }
    }
}

impl Default for ServerBuilder {
    fn default() -> Self {
        Self::new()
    }
}
