//! A filter that is created with `FILLING` accepts adds, and rejects queries until its initial load
//! has finished.

use bloomgate_harness::{Client, Server};

use crate::support::{AOF_ARGS, add_items, assert_same_data, count_present, start_replica};

/// Asserts that the key `k` rejects queries, deletes and merges, and reports `filling` in `STATS`.
#[track_caller]
fn assert_filling(client: &mut Client, family: &str) {
    let mut rejected_calls = vec![
        "EXISTS k a",
        "CHECK k a",
        "MEXISTS k a",
        "MCHECK k a",
        "BULKEXISTS k LINES a",
    ];
    rejected_calls.extend(match family {
        "CBF" => ["COUNT k a", "DEL k a", "MDEL k a", "BULKDEL k LINES a"].as_slice(),
        _ => &["MERGE other k", "MERGE k k"],
    });
    for call in rejected_calls {
        client
            .run(&format!("{family}.{call}"))
            .assert_error_contains("filling");
    }
    assert_eq!(
        client
            .run(&format!("{family}.STATS k"))
            .get_field("filling")
            .to_int(),
        1
    );
}

#[test]
fn queries_fail_until_finish_across_restart_and_failover() {
    for family in ["BF", "CBF"] {
        let (mut primary, mut client) =
            Server::start(&format!("{AOF_ARGS} --aof-use-rdb-preamble no"));
        let replica = start_replica(&primary);
        client
            .run(&format!("{family}.INSERT k CAPACITY 50 FILLING ITEMS a"))
            .to_ints();
        assert_filling(&mut client, family);
        let superseded_id = client.run(&format!("{family}.REBUILD k START")).to_int();
        add_items(&mut client, family, "k", 0..300);
        assert_filling(&mut primary.restart(), family);
        primary.rewrite_aof();
        client = primary.restart();
        client.run_ok("DEBUG RELOAD");
        assert_filling(&mut client, family);
        assert_same_data(&primary, &replica);

        primary.kill();
        client = replica.connect();
        client.run_ok("REPLICAOF NO ONE");
        assert_filling(&mut client, family);
        let rebuild_id = client.run(&format!("{family}.REBUILD k START")).to_int();
        client
            .run(&format!("{family}.REBUILD k FINISH {superseded_id}"))
            .assert_error_contains("no rebuild has that id");
        add_items(&mut client, family, "k", 300..600);
        client.run_ok(&format!("{family}.REBUILD k FINISH {rebuild_id}"));
        assert_eq!(count_present(&mut client, family, "k", 0..600), 600);
        assert_eq!(client.run(&format!("{family}.CHECK k a")).to_int(), 1);
    }
}

#[test]
fn filling_rebuild_preserves_layout_and_capacity() {
    let (_server, mut client) = Server::start("");
    for options in [
        "0.01 500",
        "0.01 500 LAYOUT GUAVA",
        "0.01 500 LAYOUT REDISBLOOM",
        "BITS 4096 HASHES 3",
    ] {
        client.run("DEL k");
        client.run_ok(&format!("BF.RESERVE k {options} FILLING"));
        let plan = client.run(&format!("BF.PLAN {options}"));
        let rebuild_id = client.run("BF.REBUILD k START").to_int();
        client.run("BF.ADD k a").to_int();
        // Guava's and RedisBloom's formats cannot mark a filter as incomplete.
        if options.contains("GUAVA") {
            client
                .run("BF.EXPORT k GUAVA")
                .assert_error_contains("filling");
        } else if options.contains("REDISBLOOM") {
            client
                .run("BF.SCANDUMP k 0")
                .assert_error_contains("filling");
        }
        client.run_ok(&format!("BF.REBUILD k FINISH {rebuild_id}"));
        let stats = client.run("BF.STATS k");
        assert_eq!(
            stats.get_field("layout").to_text(),
            plan.get_field("layout").to_text()
        );
        assert_eq!(
            stats.get_field("capacity").to_int(),
            plan.get_field("capacity").to_int()
        );
        assert_eq!(client.run("BF.CHECK k a").to_int(), 1);
    }
    client
        .run("BF.RESERVE w 0.01 10 WINDOW 5 FILLING")
        .assert_error_contains("WINDOW");
}
