//! Tests of `--format hosts`: hosts files, and the other syntaxes of blocklists.

use crate::support::start_server_and_cli;

#[test]
fn hosts_file_yields_hostnames() {
    let (_server, _, cli) = start_server_and_cli();
    let text = "# Ads\r\n\r\n0.0.0.0 a.example # ads\r\n127.0.0.1\tb.example  c.example#x\r\nfe80::1%lo0 localhost\r\n\
                0.0.0.0 0.0.0.0\r\n  # 0.0.0.0 no.example\r\nd.example\r\n192.0.2.7 # a spammer\r\n";
    let items = [
        "a.example",
        "b.example",
        "c.example",
        "localhost",
        "d.example",
        "192.0.2.7",
    ];
    cli.assert_loads_items("hosts", text, &items);
    cli.assert_loads_items("ads.txt --format hosts", text, &items);
    cli.run_with_stdin("load f --error 1e-9", "c.example\n")
        .assert_success();
    assert_eq!(
        cli.run_with_stdin("check f --format hosts", text)
            .assert_success(),
        "127.0.0.1\tb.example  c.example#x\n"
    );
}

#[test]
fn each_syntax_yields_its_names() {
    let (_server, _, cli) = start_server_and_cli();
    let lines = [
        "||a.example^",
        "||a.example^$third-party,important",
        "||a.example",
        "address=/a.example/0.0.0.0",
        "address=/.a.example/#",
        "address=/a.example",
        "server=/a.example/",
        "local=/a.example/ # ads",
        "*.a.example",
        ".a.example",
        "a.example ; ref7",
        "0 a.example",
    ];
    for line in lines {
        cli.assert_loads_items("hosts", format!("{line}\n"), &["a.example"]);
    }
    for line in [
        "192.0.2.1 ; ref7\n",
        "||192.0.2.1^\n",
        "address=/192.0.2.1/\n",
    ] {
        cli.assert_loads_items("hosts", line, &["192.0.2.1"]);
    }
    cli.assert_loads_items(
        "hosts",
        "address=/a.example/b.example/::\n",
        &["a.example", "b.example"],
    );
}

#[test]
fn rules_without_host_are_counted_and_skipped() {
    let (_server, _, cli) = start_server_and_cli();
    let rules = [
        "@@||allowed.example^",
        "||cdn.example/ads/banner.js",
        "||cancelled.example^$badfilter",
        "shop.example##.banner",
        "/banner[0-9]+/",
        "-ad-banner.",
    ];
    let text = format!(
        "[Adblock Plus 2.0]\n! Title: Ads\n||a.example^\n{}\n",
        rules.join("\n")
    );
    cli.assert_loads_items("hosts", &text, &["a.example"]);
    let stderr = cli.run("load f hosts").stderr();
    assert!(
        stderr.contains("skipped 6 rules that name no host"),
        "{stderr}"
    );
}

#[test]
fn token_that_is_no_host_is_rejected() {
    let (_server, _, cli) = start_server_and_cli();
    let cases = [
        (
            "a.example\n192.0.2.1\t9\n",
            "line 2 has \"9\"",
            "--column 1",
        ),
        (
            "192.0.2.0/24 ; ref7\n",
            "\"192.0.2.0/24\"",
            "--delimiter ';'",
        ),
        (
            "https://a.example/path\n",
            "neither a hostname",
            "--format lines",
        ),
        ("address=/a,b/0.0.0.0\n", "\"a,b\"", "neither a hostname"),
    ];
    for (content, cause, remedy) in cases {
        cli.assert_load_fails("hosts", content, cause);
        cli.assert_load_fails("hosts", content, remedy);
    }
}
