//! Starts, restarts and inspects one server process, which runs in a temporary directory.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, ExitStatus};

use crate::version::VERSION;
use crate::{Client, Mode, ServerBuilder, find_free_port, send_signal, wait_until};

/// A running server. Dropping it kills the process and deletes its directory.
pub struct Server {
    builder: ServerBuilder,
    child: Child,
    pub port: u16,
}

impl ServerBuilder {
    #[track_caller]
    pub fn start(self) -> Server {
        self.try_start()
            .unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// Starts the server on a free port. Returns its log as the error if it exits during startup.
    pub fn try_start(self) -> Result<Server, String> {
        loop {
            let port = find_free_port();
            match self.spawn(port) {
                Ok(child) => {
                    return Ok(Server {
                        builder: self,
                        child,
                        port,
                    });
                }
                Err(log) if log.contains("Address already in use") => {}
                Err(log) => return Err(log),
            }
        }
    }
}

impl Server {
    /// Starts a server with Bloomgate and the server arguments `args`. Returns it with a connected
    /// client.
    #[track_caller]
    pub fn start(args: &str) -> (Self, Client) {
        let server = ServerBuilder::new().args(args).start();
        let client = server.connect();
        (server, client)
    }

    /// Returns true if the server program is Redis `major.minor` or later. Valkey counts as Redis
    /// 7.4.
    pub fn is_at_least(major: u32, minor: u32) -> bool {
        VERSION.is_at_least(major, minor)
    }

    pub fn is_valkey() -> bool {
        VERSION.is_valkey
    }

    pub fn is_valkey_at_least(major: u32) -> bool {
        VERSION.is_valkey_at_least(major)
    }

    /// Opens a new RESP2 connection.
    pub fn connect(&self) -> Client {
        let client = Client::connect(self.port, 2).expect("the server should accept connections");
        client.with_mode(self.builder.mode)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn dir(&self) -> &Path {
        self.builder.dir.path()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the server's log since its last start.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.dir().join("log")).unwrap_or_default())
            .into_owned()
    }

    /// Kills the process with `SIGKILL`, and waits for it to exit.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Sends `SHUTDOWN` with `options`, and waits for the process to exit.
    #[track_caller]
    pub fn shut_down(&mut self, options: &str) {
        let command = format!("SHUTDOWN {options}");
        let reply = self.connect().try_run_with(&command, [""; 0]);
        assert!(reply.is_err(), "the server rejected {command}");
        self.wait_for_exit();
    }

    /// Returns the exit status, or `None` if the process is running.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child
            .try_wait()
            .expect("the server's exit status should be readable")
    }

    /// Waits until the process exits, and returns its log.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> String {
        wait_until("the server to stop", || self.exit_status().is_some());
        self.read_log()
    }

    /// Sends the signal `name`, such as `STOP` or `CONT`, to the process.
    pub fn send_signal(&self, name: &str) {
        send_signal(self.pid(), name);
    }

    /// Kills the server, and restarts it in the same directory with `module`.
    #[track_caller]
    pub fn restart_with(&mut self, module: &Path) -> Client {
        self.builder.module = Some(module.to_owned());
        self.restart()
    }

    /// Kills the server, and restarts it in the same directory with the further module `args`.
    #[track_caller]
    pub fn restart_with_module_args(&mut self, args: &str) -> Client {
        self.builder.module_args += &format!(" {args}");
        self.restart()
    }

    /// Kills the server, and restarts it in the same directory in `mode`. Returns its log as the
    /// error if it exits during startup.
    pub fn restart_in(&mut self, mode: Mode) -> Result<Client, String> {
        self.builder.mode = mode;
        self.try_restart()
    }

    /// Kills the server, and restarts it in the same directory and on the same port.
    #[track_caller]
    pub fn restart(&mut self) -> Client {
        self.try_restart()
            .unwrap_or_else(|log| panic!("the server did not restart:\n{log}"))
    }

    fn try_restart(&mut self) -> Result<Client, String> {
        self.kill();
        // A forked child that is saving may keep the listening socket open after its parent has
        // exited.
        wait_until("the port to be released", || {
            TcpListener::bind(("127.0.0.1", self.port)).is_ok()
        });
        self.child = self.builder.spawn(self.port)?;
        Ok(self.connect())
    }

    /// Makes this server a replica of `primary`, and waits until it has caught up.
    pub fn replicate_from(&self, primary: &Self) {
        self.connect()
            .run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        self.wait_for_sync_with(primary);
    }

    /// Waits until this replica is connected and has reached the current replication offset of
    /// `primary`.
    pub fn wait_for_sync_with(&self, primary: &Self) {
        let (mut replica_client, mut primary_client) = (self.connect(), primary.connect());
        wait_until("the link to the primary", || {
            replica_client.read_info("replication", "master_link_status") == "up"
        });
        let primary_offset = primary_client.read_info_number("replication", "master_repl_offset");
        wait_until("the replica to catch up", || {
            replica_client.read_info_number("replication", "master_repl_offset") >= primary_offset
        });
    }

    /// Waits until this primary lists its only replica as online, which `FAILOVER` requires.
    pub fn wait_for_online_replica(&self) {
        let mut client = self.connect();
        wait_until("an online replica", || {
            client
                .read_info("replication", "slave0")
                .contains("state=online")
        });
    }

    /// Waits until this server is a primary. A Sentinel closes its connections when it promotes it.
    pub fn wait_for_promotion(&self) {
        wait_until("the promotion", || {
            let role = Client::connect(self.port, 2)
                .and_then(|mut client| client.try_run_with("ROLE", [""; 0]));
            role.is_ok_and(|role| role.to_list()[0].to_text() == "master")
        });
    }

    /// Sends `FAILOVER` to this primary, and waits until it follows `replica`.
    pub fn fail_over_to(&self, replica: &Self) {
        self.wait_for_online_replica();
        let mut client = self.connect();
        client.run_ok(&format!("FAILOVER TO 127.0.0.1 {}", replica.port));
        wait_until("the failover to finish", || {
            client.read_info("replication", "master_failover_state") == "no-failover"
        });
        assert_eq!(client.read_info("replication", "role"), "slave");
        self.wait_for_sync_with(replica);
    }

    /// Suspends `replica` and closes its link, so that it receives none of this primary's further
    /// writes until it is sent `CONT`.
    pub fn cut_off_replica(&self, replica: &Self) {
        replica.send_signal("STOP");
        self.connect().run("CLIENT KILL TYPE replica").to_int();
    }

    /// Waits until no AOF rewrite is running or scheduled. A full sync schedules one.
    pub fn wait_for_aof(&self) {
        let mut client = self.connect();
        let fields = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        wait_until("the AOF rewrite to finish", || {
            fields
                .iter()
                .all(|field| client.read_info("persistence", field) == "0")
        });
    }

    /// Rewrites the AOF, waits for the rewrite to finish, and asserts that it succeeded.
    pub fn rewrite_aof(&self) {
        let mut client = self.connect();
        self.wait_for_aof();
        client.run("BGREWRITEAOF").to_text();
        self.wait_for_aof();
        assert_eq!(
            client.read_info("persistence", "aof_last_bgrewrite_status"),
            "ok"
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.read_log();
            eprintln!(
                "--- last lines of the log of the server on port {}",
                self.port
            );
            log.lines()
                .skip(log.lines().count().saturating_sub(15))
                .for_each(|line| eprintln!("{line}"));
        } else if !self.builder.wrapper.is_empty() && self.exit_status().is_none() {
            // A suspended server would never reply.
            self.send_signal("CONT");
            if let Ok(mut client) = Client::connect(self.port, 2) {
                // A leak checker reports only if the server frees its keys and exits normally.
                _ = client.try_run_with("FLUSHALL SYNC", [""; 0]);
                if client.try_run_with("SHUTDOWN NOSAVE", [""; 0]).is_err() {
                    _ = self.child.wait();
                }
            }
        }
        self.kill();
    }
}
