//! Helpers that run the CLI and other programs against a test's server.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Output, Stdio};

use bloomgate_harness::{Client, Mode, Server, generate_items, repository_root, wait_until};
use tempfile::TempDir;

/// Returns the line `<prefix>:<index>` for each of `indices`.
pub fn generate_lines(prefix: &str, indices: Range<u64>) -> String {
    generate_items(prefix, indices)
        .map(|item| item + "\n")
        .collect()
}

/// Starts a server. Returns the server, a connected client, and a `Cli` with the server's URL.
pub fn start_server_and_cli() -> (Server, Client, Cli) {
    let (server, client) = Server::start("");
    let cli = Cli::new(&server.url());
    (server, client, cli)
}

/// Runs the CLI with `REDIS_URL` set to `url`, in the temporary working directory `dir`.
pub struct Cli {
    pub url: String,
    pub dir: TempDir,
    /// The path of the CLI: by default `BLOOMGATE_TOOL`, or else the binary that Cargo built.
    pub executable: String,
}

/// The exit status and the output of a process that has exited.
pub struct RunOutput {
    pub status: ExitStatus,
    pub stdout_bytes: Vec<u8>,
    stderr_bytes: Vec<u8>,
}

/// A running CLI process whose standard input is a pipe.
pub struct CliProcess {
    pub child: Child,
    pub stdin: ChildStdin,
}

impl Cli {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            dir: TempDir::new().unwrap(),
            executable: std::env::var("BLOOMGATE_TOOL")
                .unwrap_or_else(|_| env!("CARGO_BIN_EXE_bloomgate").to_owned()),
        }
    }

    /// Returns the path of the file `name` in the working directory.
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.resolve_path(name), content).unwrap();
    }

    /// Returns a command for `program` with the CLI's working directory and `REDIS_URL`, and with
    /// piped output.
    pub fn build_external_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env("REDIS_URL", &self.url)
            .current_dir(self.dir.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Returns a command for the Python interpreter that `make test-clients` names in `PYTHON`.
    pub fn build_python_command(&self) -> Command {
        self.build_external_command(
            std::env::var_os("PYTHON").expect("PYTHON is set by `make test-clients`"),
        )
    }

    /// Returns a command for Node.js in the directory where `make test-clients` installs packages.
    pub fn build_node_command(&self) -> Command {
        let mut node = self.build_external_command("node");
        node.current_dir(repository_root().join("tests/clients"));
        node
    }

    /// Returns a command for the CLI with `args`, which is split at whitespace.
    pub fn build_command(&self, args: &str) -> Command {
        let mut command = self.build_external_command(&self.executable);
        command.args(args.split_whitespace());
        command
    }

    pub fn run(&self, args: &str) -> RunOutput {
        RunOutput::from_command(&mut self.build_command(args))
    }

    /// Returns the command `load <args> --from-command <shell_command>`.
    pub fn build_load_from_command(&self, args: &str, shell_command: &str) -> Command {
        let mut command = self.build_command(&format!("load {args} --from-command"));
        command.arg(shell_command);
        command
    }

    /// Returns the contents of the recovery file that `dedupe` named on the standard error of
    /// `run`, or an empty string if it named none.
    #[track_caller]
    pub fn read_saved_lines(&self, run: &RunOutput) -> String {
        let stderr = run.stderr();
        let Some((_, suffix)) = stderr.split_once("saved in ") else {
            return String::new();
        };
        std::fs::read_to_string(self.resolve_path(suffix.lines().next().unwrap())).unwrap()
    }

    /// Runs the CLI with `args`, and with `input` as its standard input.
    pub fn run_with_stdin(&self, args: &str, input: impl AsRef<[u8]>) -> RunOutput {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref())
            .and_then(|()| file.rewind())
            .unwrap();
        RunOutput::from_command(self.build_command(args).stdin(file))
    }

    /// Starts the CLI with `args` and a piped standard input.
    pub fn spawn(&self, args: &str) -> CliProcess {
        let mut child = self
            .build_command(args)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        CliProcess {
            stdin: child.stdin.take().unwrap(),
            child,
        }
    }

    /// Returns the output of `stats --json`. `filter` is a key, followed by any options.
    #[track_caller]
    pub fn read_stats(&self, filter: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("stats {filter} --json")).assert_success()).unwrap()
    }

    /// Writes `content` to the file that `name_and_options` starts with, loads the file into a new
    /// filter, and asserts that the filter contains exactly `items`.
    #[track_caller]
    pub fn assert_loads_items(
        &self,
        name_and_options: &str,
        content: impl AsRef<[u8]>,
        items: &[&str],
    ) {
        let escaped_content = content.as_ref().escape_ascii().to_string();
        self.write_file(name_and_options.split(' ').next().unwrap(), content);
        self.run(&format!(
            "load items {name_and_options} --counting --error 1e-12"
        ))
        .assert_success();
        let port = self.url.rsplit(':').next().unwrap().parse().unwrap();
        let mut client = Client::connect(port, 2).unwrap();
        assert_eq!(
            client.run("CBF.CARD items").to_int(),
            items.len() as i64,
            "{escaped_content:.300}"
        );
        let removed_count = client.count_positive("CBF.MDEL items", items);
        assert_eq!(
            removed_count as usize,
            items.len(),
            "{escaped_content:.300}"
        );
        client.run("DEL items");
    }

    /// Writes `content` to the file that `name_and_options` starts with. Asserts that loading the
    /// file fails with `expected_error`, and creates no filter.
    #[track_caller]
    pub fn assert_load_fails(
        &self,
        name_and_options: &str,
        content: impl AsRef<[u8]>,
        expected_error: &str,
    ) {
        self.write_file(name_and_options.split(' ').next().unwrap(), content);
        self.run(&format!("load rejected {name_and_options}"))
            .assert_error_contains(expected_error);
        self.run("stats rejected")
            .assert_error_contains("there is no filter");
    }

    /// Returns the number of lines in `input` that `check` reports as absent from `filter`.
    #[track_caller]
    pub fn count_absent(&self, filter: &str, input: &str) -> usize {
        self.run_with_stdin(&format!("check {filter} --absent"), input)
            .assert_success()
            .lines()
            .count()
    }
}

/// Waits until `CLIENT LIST` shows a connection whose latest command is `command`.
pub fn wait_for_command(client: &mut Client, command: &str) {
    wait_until(command, || {
        let clients = client.run("CLIENT LIST").to_text().to_lowercase();
        clients.contains(&format!(
            "cmd={}",
            Mode::from_env().rewrite_text(command).to_lowercase()
        ))
    });
}

/// Sends the signal `name`, such as `TERM`, to `child`.
pub fn signal_child(child: &Child, name: &str) {
    bloomgate_harness::send_signal(child.id(), name);
}

impl From<Output> for RunOutput {
    fn from(output: Output) -> Self {
        Self {
            status: output.status,
            stdout_bytes: output.stdout,
            stderr_bytes: output.stderr,
        }
    }
}

impl RunOutput {
    pub fn from_child(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    pub fn from_command(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr_bytes).into_owned()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout_bytes).into_owned()
    }

    /// Asserts exit code 0, and returns the standard output.
    #[track_caller]
    pub fn assert_success(&self) -> String {
        assert!(
            self.status.success(),
            "{}: {}{:.2000}",
            self.status,
            self.stderr(),
            self.stdout()
        );
        self.stdout()
    }

    /// Asserts exit code 1 or 2, which excludes a panic, and that the standard error contains
    /// `expected_error`.
    #[track_caller]
    pub fn assert_error_contains(&self, expected_error: &str) {
        let (code, stderr) = (self.status.code(), self.stderr());
        assert!(
            matches!(code, Some(1 | 2)) && stderr.contains(expected_error),
            "expected {expected_error:?}, got exit code {code:?}: {stderr}"
        );
    }
}

impl CliProcess {
    pub fn write_stdin(&mut self, text: &str) {
        self.stdin.write_all(text.as_bytes()).unwrap();
    }

    /// Blocks until the process prints a line, and returns that line.
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        line
    }

    /// Closes standard input, and waits for the process to exit.
    pub fn close_and_wait(self) -> RunOutput {
        drop(self.stdin);
        RunOutput::from_child(self.child)
    }
}

/// Asserts that every line of the file `ids` that the filter `seen` contains is either in `stdout`
/// or in the recovery file of the `dedupe` process `run`.
#[track_caller]
pub fn assert_no_line_is_lost(cli: &Cli, run: &RunOutput, stdout: &str) {
    let output = stdout.to_owned() + &cli.read_saved_lines(run);
    let output_lines: HashSet<&str> = output.lines().collect();
    let inserted = cli.run("check seen ids").assert_success();
    let lost_count = inserted
        .lines()
        .filter(|line| !output_lines.contains(line))
        .count();
    assert!(
        lost_count == 0 && !inserted.is_empty(),
        "{lost_count} lines are lost: {}",
        run.stderr()
    );
}

/// Returns the keys that have the `NO-EVICT` flag, sorted.
pub fn list_no_evict_keys(client: &mut Client) -> Vec<String> {
    let keys = client.run("BLESS SCAN 0 NO-EVICT").to_list()[1].to_list();
    let mut keys: Vec<String> = keys.iter().map(|key| key.to_text()).collect();
    keys.sort();
    keys
}

/// Sets the `NO-EVICT` flag on each of `keys`.
pub fn set_no_evict(client: &mut Client, keys: &[&str]) {
    for key in keys {
        assert_eq!(client.run(&format!("BLESS SET {key} NO-EVICT")).to_int(), 1);
    }
}

/// Runs the CLI after a shell builtin that changes the process's state, such as `umask`.
pub fn run_after_builtin(cli: &Cli, builtin: &str, args: &str) -> RunOutput {
    let executable = &cli.executable;
    let script = format!("{builtin} && exec '{executable}' {args}");
    RunOutput::from_command(cli.build_external_command("bash").args(["-c", &script]))
}
