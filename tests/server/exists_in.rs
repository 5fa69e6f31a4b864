//! `BF.EXISTSIN`: its results, its errors, and its keys in ACL rules and in a cluster.

use bloomgate_harness::{Cluster, Server, generate_items, wait_until};

use crate::support::add_items;

#[test]
fn result_is_the_first_key_for_which_exists_is_positive() {
    let (_server, mut client) = Server::start("");
    let filters = [
        ("sparse", "0.01 10000"),
        ("grown", "0.1 10"),
        ("window", "0.01 100 WINDOW 3600"),
        ("nocase", "0.01 100 NOCASE"),
        ("redisbloom", "0.01 100 LAYOUT REDISBLOOM"),
        ("large", "0.01 10000000"),
    ];
    for (index, (key, reserve_args)) in (0..).zip(filters) {
        client.run_ok(&format!("BF.RESERVE {key} {reserve_args}"));
        add_items(&mut client, "BF", key, index * 100..index * 100 + 150);
    }
    client.run_ok("BF.SETSTALE grown YES");
    let keys = [
        "missing",
        "sparse",
        "grown",
        "missing",
        "window",
        "nocase",
        "sparse",
        "redisbloom",
        "large",
        "other",
    ];
    let items: Vec<String> = generate_items("item", 0..1_000)
        .chain(["ITEM:350".into(), String::new()])
        .collect();
    let results_by_key = keys.map(|key| {
        client
            .run_with(&format!("BF.MEXISTS {key}"), &items)
            .to_ints()
    });
    let find_key_number = |index: usize| {
        let key_index = results_by_key
            .iter()
            .position(|results| results[index] == 1);
        key_index.map_or(0, |key_index| key_index as i64 + 1)
    };
    let expected: Vec<i64> = (0..items.len()).map(find_key_number).collect();
    let command = format!("BF.EXISTSIN {} {}", keys.len(), keys.join(" "));
    assert_eq!(client.run_with(&command, &items).to_ints(), expected);
    assert_eq!(
        client.run("BF.EXISTSIN 2 missing other a b").to_ints(),
        [0, 0]
    );
}

#[test]
fn invalid_count_or_key_is_an_error() {
    let (_server, mut client) = Server::start("");
    client.run("BF.ADD k a");
    client.run_ok("SET text value");
    client.run_ok("BF.RESERVE filling 0.01 100 FILLING");
    for (args, expected_error) in [
        ("1 k", "wrong number of arguments"),
        ("0 k a", "numkeys"),
        ("-1 k a", "numkeys"),
        ("x k a", "numkeys"),
        ("2 k a", "numkeys"),
        ("9223372036854775807 k a", "numkeys"),
        ("2 k text a", "WRONGTYPE"),
        ("2 k filling a", "filling"),
    ] {
        client
            .run(&format!("BF.EXISTSIN {args}"))
            .assert_error_contains(expected_error);
    }
    assert_eq!(client.run("BF.EXISTSIN 1 k a").to_ints(), [1]);
}

#[test]
fn acl_rules_apply_to_every_key_and_no_item() {
    let (_server, mut client) = Server::start("");
    client.run_ok("ACL SETUSER user on >secret ~allowed:* +@all");
    client.run_ok("AUTH user secret");
    assert_eq!(
        client
            .run("BF.EXISTSIN 2 allowed:1 allowed:2 denied")
            .to_ints(),
        [0]
    );
    client
        .run("BF.EXISTSIN 2 allowed:1 denied item")
        .assert_error_contains("NOPERM");
}

#[test]
fn cluster_routes_by_the_keys() {
    let cluster = Cluster::start(0);
    let source = cluster.find_owner("{user}");
    let target = cluster.find_other_node(source);
    let (mut client, command) = (source.connect(), "BF.EXISTSIN 2 {user}1 {user}2 a b");
    client.run("BF.INSERT {user}2 ERROR 1e-9 ITEMS a");
    assert_eq!(client.run(command).to_ints(), [2, 0]);
    target.connect().run(command).assert_error_contains("MOVED");
    client
        .run("BF.EXISTSIN 2 {user}1 {other}2 a")
        .assert_error_contains("CROSSSLOT");
    if Cluster::has_atomic_migration() {
        cluster.start_atomic_migration("{user}", source, target);
        let mut client = client.with_redirects();
        wait_until("the target to serve the slot", || {
            assert_eq!(client.run(command).to_ints(), [2, 0]);
            Cluster::serves_key(target, "{user}")
        });
    }
}
