//! Tests of the manual's guard recipes and `examples/cache_guard.py`, with unavailable servers,
//! failed inserts and shards.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bloomgate_harness::{
    Cluster, Server, ServerBuilder, generate_items, repository_root, wait_until,
};

use super::{build_command, find_code_block};
use crate::support::{Cli, generate_lines, start_server_and_cli};

/// The time after which a call counts as hung. The recipes' timeouts are far shorter.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Each driver prints `ready`, and then `true` or `false` for each request `check ID` or `add ID`.
/// It catches only the exceptions of an add, so one from a lookup ends the process.
const PYTHON_DRIVER: &str = r#"
import sys
print("ready")
for request in sys.stdin.buffer:
    operation, item = request.decode().removesuffix("\n").split(" ", 1)
    if operation == "check":
        print(str(may_exist(item)).lower())
        continue
    try:
        add_id(item)
        print("true")
    except Exception:
        print("false")
"#;
const NODE_DRIVER: &str = r#"
import { createInterface } from "node:readline";
console.log("ready");
for await (const request of createInterface({ input: process.stdin })) {
  const [, operation, item] = request.match(/^(\w+) (.*)$/);
  console.log(String(await (operation === "check" ? mayExist(item) : addId(item).then(() => true, () => false))));
}
"#;

#[derive(Clone, Copy, PartialEq)]
enum Recipe {
    RedisPy,
    RedisPyCluster,
    NodeRedis,
    Ioredis,
}

impl Recipe {
    /// Returns the language and the printed code, followed by a driver.
    fn read_program(self) -> (&'static str, String) {
        let read_python = || {
            find_code_block("guarding.md", "bloomgate.Guard(")
                + "may_exist, add_id = guard.may_exist, guard.add\n"
                + PYTHON_DRIVER
        };
        let read_node = |substring| {
            find_code_block("clients.md", substring)
                + &find_code_block("clients.md", "function mayExist")
                + NODE_DRIVER
        };
        match self {
            Self::RedisPy => ("python", read_python()),
            Self::RedisPyCluster => (
                "python",
                read_python().replace("redis.Redis.", "lambda: redis.RedisCluster."),
            ),
            Self::NodeRedis => ("js", read_node("import { createClient } from")),
            Self::Ioredis => ("js", read_node("from \"ioredis\"")),
        }
    }

    fn start_servers(self) -> Vec<Server> {
        match self {
            Self::RedisPyCluster => Cluster::start(0).nodes,
            _ => vec![ServerBuilder::new().start()],
        }
    }

    /// Starts the recipe for the commands of `family`, without its demonstration calls.
    fn start_guard(self, family: &str, server: &Server, cli: &Cli) -> Guard {
        let (language, program) = self.read_program();
        let code: String = program
            .split_inclusive('\n')
            .filter(|line| !line.contains("# -> ") && !line.starts_with("guard.add("))
            .collect();
        let code = code.replace("\"BF\"", &format!("{family:?}"));
        Guard::spawn(language, &code, server, cli)
    }
}

/// A process that runs a guard under a driver.
struct Guard {
    child: Child,
    replies: Receiver<String>,
}

impl Guard {
    fn spawn(language: &str, code: &str, server: &Server, cli: &Cli) -> Self {
        let mut child = build_command(language, code, server, cli)
            .stdin(Stdio::piped())
            .stderr(std::fs::File::create(cli.resolve_path("stderr")).unwrap())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, replies) = channel();
        std::thread::spawn(move || {
            let mut output_lines = stdout.lines().map_while(Result::ok);
            output_lines.try_for_each(|line| sender.send(line))
        });
        let guard = Self { child, replies };
        assert_eq!(
            guard.replies.recv_timeout(REPLY_TIMEOUT).as_deref(),
            Ok("ready"),
            "{}",
            std::fs::read_to_string(cli.resolve_path("stderr")).unwrap()
        );
        guard
    }

    #[track_caller]
    fn send_request(&mut self, operation: &str, id: &str) -> bool {
        writeln!(self.child.stdin.as_mut().unwrap(), "{operation} {id}").unwrap();
        match self.replies.recv_timeout(REPLY_TIMEOUT) {
            Ok(reply) => reply.parse().unwrap(),
            Err(error) => panic!("no reply to {operation} {id:?}: {error}"),
        }
    }

    #[track_caller]
    fn may_exist(&mut self, id: &str) -> bool {
        self.send_request("check", id)
    }

    /// Returns true if the writer may commit.
    #[track_caller]
    fn add_id(&mut self, id: &str) -> bool {
        self.send_request("add", id)
    }

    /// Waits until the guard is connected, and returns a negative for an absent id.
    #[track_caller]
    fn wait_for_negative(&mut self) {
        wait_until("a negative result", || !self.may_exist("absent"));
    }

    /// Asserts that a lookup returns true and an insert fails. Checks twice, because the client
    /// library behaves differently once it has detected the outage.
    #[track_caller]
    fn assert_unavailable(&mut self) {
        for _ in 0..2 {
            assert!(self.may_exist("absent"));
            assert!(!self.add_id("uncommitted"));
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn load_filter(cli: &Cli, options: &str) {
    cli.run_with_stdin(
        &format!("load ids --error 1e-9 --capacity 10000 {options}"),
        generate_lines("loaded", 0..100),
    )
    .assert_success();
}

fn assert_outages_fail_open(recipe: Recipe) {
    let mut servers = recipe.start_servers();
    let cli = Cli::new(&servers[0].url());
    servers.iter_mut().for_each(Server::kill);
    let mut guard = recipe.start_guard("BF", &servers[0], &cli);
    // The servers are down first at the guard's start, and then while it is connected.
    for _ in 0..2 {
        guard.assert_unavailable();
        servers.iter_mut().for_each(|server| _ = server.restart());
        load_filter(&cli, "");
        guard.wait_for_negative();

        servers.iter().for_each(|server| server.send_signal("STOP"));
        guard.assert_unavailable();
        servers.iter().for_each(|server| server.send_signal("CONT"));
        guard.wait_for_negative();
        // A late reply must not be attributed to another request.
        assert!(guard.may_exist("loaded:1"));
        assert!(!guard.may_exist("absent"));
        assert!(guard.add_id("added"));

        servers.iter_mut().for_each(Server::kill);
    }
}

fn assert_shard_count_follows_manifest(recipe: Recipe) {
    let servers = recipe.start_servers();
    let cli = Cli::new(&servers[0].url());
    let mut client = servers[0].connect().with_redirects();
    let mut guard = recipe.start_guard("BF", &servers[0], &cli);
    let new_ids = generate_lines("café", 0..50);
    for options in ["--shards 8", "", "--shards 12"] {
        load_filter(&cli, options);
        guard.wait_for_negative();
        assert!(generate_items("loaded", 0..100).all(|id| guard.may_exist(&id)));
        assert!(new_ids.lines().all(|id| guard.add_id(id)));
        assert_eq!(cli.count_absent(&format!("ids {options}"), &new_ids), 0);
        cli.run("delete ids").assert_success();
    }

    load_filter(&cli, "--shards 12");
    let shard_key = format!("ids:{}/12", crc32fast::hash(b"absent") % 12);
    assert_eq!(client.run_with("DEL", [&shard_key]).to_int(), 1);
    assert!(guard.may_exist("absent"));
    assert!(!guard.add_id("absent"), "{shard_key} is missing");
    assert_eq!(client.run_with("EXISTS", [&shard_key]).to_int(), 0);

    // The shards remain, but without the manifest no writer adds to them.
    assert!(new_ids.lines().any(|id| !guard.may_exist(id)));
    client.run("DEL ids");
    assert!(new_ids.lines().all(|id| guard.may_exist(id)));

    for manifest in ["bloomgate shards 8", "bloomgate shards 12 unknown"] {
        client.run_with("SET ids", [manifest]);
        assert!(new_ids.lines().all(|id| guard.may_exist(id)), "{manifest}");
        assert!(!new_ids.lines().any(|id| guard.add_id(id)), "{manifest}");
    }
}

fn assert_only_stored_ids_commit(recipe: Recipe) {
    let servers = recipe.start_servers();
    let cli = Cli::new(&servers[0].url());
    let mut client = servers[0].connect().with_redirects();
    for (family, parameters) in [("BF", "1e-9 10 NONSCALING"), ("CF", "16 EXPANSION 0")] {
        let mut guard = recipe.start_guard(family, &servers[0], &cli);
        wait_until("an add without a filter", || guard.add_id("added"));
        assert!(guard.may_exist("absent"));
        assert_eq!(client.run("EXISTS ids").to_int(), 0);

        client.run_ok(&format!("{family}.RESERVE ids {parameters}"));
        assert!(guard.add_id("duplicate") && guard.add_id("duplicate"));
        let committed: Vec<String> = generate_items("id", 0..500)
            .filter(|id| guard.add_id(id))
            .collect();
        assert!((5..500).contains(&committed.len()), "{family} must fill up");
        assert!(committed.iter().all(|id| guard.may_exist(id)), "{family}");
        client.run("DEL ids");
    }
}

macro_rules! define_guard_tests {
    ($module:ident, $recipe:ident) => {
        mod $module {
            use super::*;

            #[test]
            #[ignore = "needs Python and Node"]
            fn outages_fail_open() {
                assert_outages_fail_open(Recipe::$recipe);
            }

            #[test]
            #[ignore = "needs Python and Node"]
            fn shard_count_follows_manifest() {
                assert_shard_count_follows_manifest(Recipe::$recipe);
            }

            #[test]
            #[ignore = "needs Python and Node"]
            fn only_stored_ids_commit() {
                assert_only_stored_ids_commit(Recipe::$recipe);
            }
        }
    };
}

define_guard_tests!(redis_py, RedisPy);
define_guard_tests!(redis_py_cluster, RedisPyCluster);
define_guard_tests!(node_redis, NodeRedis);
define_guard_tests!(ioredis, Ioredis);

#[test]
#[ignore = "needs Python"]
fn cache_guard_reads_database_and_rolls_back_during_outages() {
    const SETUP: &str = r#"
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE users (id INTEGER PRIMARY KEY, name BLOB)")
users = Users(redis.Redis.from_url(os.environ["REDIS_URL"]), db, "BF")
users.load_filter(lambda: None)
may_exist = lambda item: users.get_name(int(item)) is not None
add_id = lambda item: users.insert_user(int(item), b"ada")
"#;
    let example =
        std::fs::read_to_string(repository_root().join("examples/cache_guard.py")).unwrap();
    let code = format!("__name__ = 'cache_guard'\n{example}{SETUP}{PYTHON_DRIVER}");
    for signal in ["STOP", "KILL"] {
        let (server, _, cli) = start_server_and_cli();
        let mut guard = Guard::spawn("python", &code, &server, &cli);
        assert!(guard.add_id("1"));
        server.send_signal(signal);
        assert!(guard.may_exist("1"), "{signal}");
        assert!(!guard.add_id("2"), "{signal}");
        assert!(!guard.may_exist("2"), "{signal}: the row was committed");
    }
}
