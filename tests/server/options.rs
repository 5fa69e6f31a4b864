//! Options are matched exactly and by position, and a rejected command creates no key.

use bloomgate_harness::Server;

use crate::support::{FAMILIES, add_items, get_key_digest, to_cuckoo_syntax};

#[test]
fn key_name_is_never_parsed_as_option() {
    let (_server, mut client) = Server::start("");
    for family in FAMILIES {
        client.run_ok("FLUSHALL");
        for key in ["nonscaling", "expansion", "BITS"] {
            client.run_ok(&to_cuckoo_syntax(&format!(
                "{family}.RESERVE {key} 0.01 50"
            )));
            let info = client.run(&format!("{family}.INFO {key}"));
            assert_eq!(
                info.get_field("Expansion rate").to_int(),
                if family == "CF" { 1 } else { 2 }
            );
        }
    }
}

#[test]
fn invalid_options_are_rejected_with_specific_errors() {
    let (_server, mut client) = Server::start("");
    let cases = [
        ("BF.INSERT k id1 id2", "unknown option 'id1'"),
        ("CBF.INSERT k id1 id2", "unknown option 'id1'"),
        ("BF.INSERT k CAP 5 ITEMS a", "unknown option 'CAP'"),
        ("BF.RESERVE k 0.01 10 NONSCAL", "unknown option"),
        ("BF.RESERVE k 0.01 10 NOCREATE", "unknown option"),
        ("BF.RESERVE k 0.01 10 SEED", "needs a value"),
        ("BF.RESERVE k 0.01 10 WINDOW 0", "WINDOW must be from 1"),
        ("BF.RESERVE k 0.01 10 WINDOW 1.5", "whole number"),
        ("BF.RESERVE k 0.01 10 WINDOW 5 NONSCALING", "must scale"),
        ("BF.INSERT k WINDOW 5 EXPANSION 0 ITEMS a", "must scale"),
        (
            "BF.RESERVE k 0.01 10 LAYOUT CUCKOO",
            "BLOCKED, REDISBLOOM, GUAVA, COMPACT or VALKEY",
        ),
        ("BF.RESERVE k 0.01 10 LAYOUT GUAVA SEED 1", "SEED"),
        (
            "BF.RESERVE k 0.01 10 LAYOUT GUAVA EXPANSION 2",
            "cannot expand",
        ),
        (
            "BF.RESERVE k 0.01 10 LAYOUT REDISBLOOM WINDOW 5",
            "BLOCKED layout",
        ),
        ("BF.RESERVE k 1e-30 10 LAYOUT REDISBLOOM", "from 1e-20"),
        ("CBF.RESERVE k 0.01 10 WINDOW 5", "unknown option"),
        ("CBF.RESERVE k 0.01 10 LAYOUT BLOCKED", "unknown option"),
        ("BF.RESERVE k BITS 0 HASHES 8", "BITS must be"),
        ("BF.RESERVE k BITS 512 HASHES 0", "HASHES must be"),
        ("BF.RESERVE k BITS 512", "expected BITS m HASHES k"),
        (
            "BF.RESERVE k BITS 512 HASHES 3 SEED 1 NONSCALING",
            "expected BITS m HASHES k",
        ),
        ("BF.REBUILD k RESTART", "expected START"),
        ("BF.REBUILD k START 0.01 10 5", "expected START"),
        ("BF.ROTATE k 5 CAPACITY", "CAPACITY n, EXPIRE or nothing"),
        ("BF.IMPORT k JAVA x", "expected GUAVA"),
    ];
    for (command, expected_error) in cases {
        let reply = client.run(command);
        reply.assert_error_contains(expected_error);
        reply.assert_error_contains("ERR ");
    }
    client
        .run_with("BF.RESERVE k 0.01 10", [b"\r\n+OK\0\xff"])
        .assert_error_contains(r"'\r\n+OK\x00\xff'");
    assert_eq!(client.run("DBSIZE").to_int(), 0);
}

#[test]
fn equal_seeds_give_equal_filters_and_default_is_random() {
    let (_server, mut client) = Server::start("");
    let seed_options = [
        "SEED 18446744073709551615",
        "SEED 1 SEED 18446744073709551615",
        "SEED salt",
        "SEED salt",
        "",
        "",
    ];
    let digests_and_seeds = seed_options.map(|seed_option| {
        client.run("DEL k");
        client.run_ok(&format!("BF.RESERVE k 0.01 100 {seed_option}"));
        add_items(&mut client, "BF", "k", 0..500);
        (
            get_key_digest(&mut client, "k"),
            client.run("BF.STATS k").get_field("seed").to_text(),
        )
    });
    assert_eq!(digests_and_seeds[0].1, "18446744073709551615");
    assert!(
        digests_and_seeds[0] == digests_and_seeds[1]
            && digests_and_seeds[2] == digests_and_seeds[3]
            && digests_and_seeds[1].0 != digests_and_seeds[2].0
            && digests_and_seeds[4].0 != digests_and_seeds[5].0
    );
}

#[test]
fn each_family_rejects_keys_of_other_types() {
    let (_server, mut client) = Server::start("");
    client.run_ok("SET string v");
    for family in FAMILIES {
        client.run(&format!("{family}.ADD {family} a"));
    }
    for (family, other_key) in [
        ("BF", "CBF"),
        ("CBF", "BF"),
        ("BF", "string"),
        ("CBF", "string"),
    ] {
        for call_template in [
            "EXISTS {} a",
            "MEXISTS {} a",
            "CHECK {} a",
            "ADD {} a",
            "STATS {}",
            "CLEAR {}",
            "BULKEXISTS {} LINES a",
            "SCANDUMP {} 0",
        ] {
            client
                .run(&format!(
                    "{family}.{}",
                    call_template.replace("{}", other_key)
                ))
                .assert_error_contains("WRONGTYPE ");
        }
    }
    assert_eq!(client.run("TYPE CBF").to_text(), "cntbloom-");
}
