//! Tests of the script and the alert rules in `examples/prometheus/`, with redis_exporter and
//! `promtool`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Child;

use bloomgate_harness::{Cluster, find_free_port, generate_items, repository_root, wait_until};

use crate::support::{Cli, RunOutput, start_server_and_cli};

/// A redis_exporter process, which is killed on drop.
struct Exporter {
    child: Child,
    port: u16,
}

impl Exporter {
    /// Starts an exporter whose script monitors `watched_keys`, a comma-separated list of Lua
    /// strings.
    fn start(cli: &Cli, watched_keys: &str) -> Self {
        let script =
            std::fs::read_to_string(repository_root().join("examples/prometheus/bloomgate.lua"))
                .unwrap();
        cli.write_file(
            "script",
            script.replace("WATCHED = {}", &format!("WATCHED = {{{watched_keys}}}")),
        );
        let port = find_free_port();
        let mut exporter = cli.build_external_command("prometheus-redis-exporter");
        exporter.args([
            "-redis.addr",
            &cli.url,
            "-web.listen-address",
            &format!("127.0.0.1:{port}"),
        ]);
        exporter.args(["-script", "script"]);
        let exporter = Self {
            child: exporter.spawn().unwrap(),
            port,
        };
        wait_until("the exporter", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        exporter
    }

    /// Scrapes the exporter, and returns the script's metric with the label `key`.
    fn read_metric(&self, key: &str) -> Option<f64> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let label = format!("key=\"{key}\"");
        let line = response
            .lines()
            .find(|line| line.starts_with("redis_script_values") && line.contains(&label))?;
        line.rsplit(' ').next()?.parse().ok()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs redis_exporter"]
fn exporter_serves_every_metric_in_alert_rules() {
    let (_server, mut client, cli) = start_server_and_cli();
    let exporter = Exporter::start(&cli, "");
    assert_eq!(exporter.read_metric("bf_filters"), Some(0.0));
    assert_eq!(exporter.read_metric("bf_key_found:ids"), None);

    let exporter = Exporter::start(&cli, r#""ids", "rows", "lost""#);
    client.run_ok("BF.RESERVE ids 0.001 1000");
    client.count_positive("BF.MADD ids", generate_items("id", 0..500));
    client.run_ok("CBF.RESERVE rows 0.01 1000 FILLING");
    client.run("BF.CHECK lost a");
    client.run_ok("BF.SETSTALE ids YES");
    let expected_metrics = [
        ("bf_stale", 1.0),
        ("bf_filters", 2.0),
        ("bf_filling", 1.0),
        ("bf_lookups_not_found", 1.0),
        ("bf_key_found:ids", 1.0),
        ("bf_key_found:rows", 1.0),
        ("bf_key_found:lost", 0.0),
        ("bf_key_layers:ids", 1.0),
    ];
    for (key, value) in expected_metrics {
        assert_eq!(exporter.read_metric(key), Some(value), "{key}");
    }
    assert!((0.49..=0.5).contains(&exporter.read_metric("bf_key_used:ids").unwrap()));
    assert!((1e-6..0.5).contains(&exporter.read_metric("bf_key_error_ratio:ids").unwrap()));

    let rules =
        std::fs::read_to_string(repository_root().join("examples/prometheus/alerts.yml")).unwrap();
    let selectors = rules
        .split("{key=")
        .skip(1)
        .map(|remainder| remainder.split('"').nth(1).unwrap());
    let keys: Vec<String> = selectors
        .map(|selector| selector.replace(".*", "ids"))
        .collect();
    assert!(keys.len() >= 8);
    for key in keys {
        assert!(exporter.read_metric(&key).is_some(), "{key}");
    }
}

#[test]
#[ignore = "needs redis_exporter"]
fn cluster_node_reports_only_local_keys() {
    let cluster = Cluster::start(0);
    let (owner, other_node) = (
        cluster.find_owner("ids"),
        cluster.find_other_node(cluster.find_owner("ids")),
    );
    owner.connect().run("BF.ADD ids a");
    for (node, expected) in [(owner, Some(1.0)), (other_node, None)] {
        let exporter = Exporter::start(&Cli::new(&node.url()), r#""a", "b", "c", "ids""#);
        assert_eq!(exporter.read_metric("bf_key_found:ids"), expected);
        assert_eq!(exporter.read_metric("bf_filters"), expected.or(Some(0.0)));
    }
}

#[test]
#[ignore = "needs promtool"]
fn alert_rules_are_valid_and_fire() {
    let run_promtool = |args: &str| {
        let cli = Cli::new("");
        RunOutput::from_command(
            cli.build_external_command("promtool")
                .args(args.split(' '))
                .current_dir(repository_root()),
        )
        .assert_success()
    };
    assert!(run_promtool("check rules examples/prometheus/alerts.yml").contains("SUCCESS"));
    assert!(run_promtool("test rules crates/cli/tests/alerts.yml").contains("SUCCESS"));
}
