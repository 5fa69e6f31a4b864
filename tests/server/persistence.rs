//! Every sample filter keeps its digest across restarts, copies and replication.

use bloomgate_harness::{Mode, Server, ServerBuilder, generate_items, report_skipped};

use crate::support::{
    AOF_ARGS, FAMILIES, add_items, assert_same_data, count_present, create_sample_filters,
    get_digest, get_key_digest, join_items, start_replica, to_cuckoo_syntax,
};

#[test]
fn kill_rewrite_and_reload_preserve_digest() {
    let (mut server, mut client) = Server::start(AOF_ARGS);
    create_sample_filters(&mut client);
    let expected = get_digest(&mut client);
    assert_eq!(
        get_digest(&mut server.restart()),
        expected,
        "after AOF replay"
    );
    for preamble in ["no", "yes"] {
        server
            .connect()
            .run_ok(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
        server.rewrite_aof();
        assert_eq!(
            get_digest(&mut server.restart()),
            expected,
            "after AOF rewrite with aof-use-rdb-preamble {preamble}"
        );
    }
    let mut client = server.connect();
    client.run_ok("DEBUG RELOAD");
    assert_eq!(get_digest(&mut client), expected, "after DEBUG RELOAD");
    assert_eq!(
        count_present(&mut client, "BF", "rebuilding", 0..3_500),
        3_500
    );
}

#[test]
fn replica_with_other_defaults_has_same_digest() {
    let (primary, mut client) = Server::start("");
    let mut replica = start_replica(&primary);
    create_sample_filters(&mut client);
    assert_same_data(&primary, &replica);
    replica.wait_for_aof();
    assert_eq!(
        get_digest(&mut replica.restart_with_module_args("bf-assume-durable yes")),
        get_digest(&mut client),
        "after the replica's restart from its AOF"
    );
    for (diskless_sync, diskless_load) in [
        ("no", "disabled"),
        ("yes", "swapdb"),
        ("yes", "on-empty-db"),
    ] {
        client.run_ok(&format!("CONFIG SET repl-diskless-sync {diskless_sync}"));
        let new_replica = ServerBuilder::new()
            .args(&format!("--repl-diskless-load {diskless_load}"))
            .start();
        new_replica.replicate_from(&primary);
        assert_same_data(&primary, &new_replica);
    }
}

#[test]
fn dump_restore_and_copy_give_equal_values() {
    let (_server, mut client) = Server::start("");
    create_sample_filters(&mut client);
    for key in client
        .run("KEYS *")
        .to_list()
        .iter()
        .map(|key| key.to_text())
    {
        // A DUMP payload does not include the TTL, but the digest does.
        client.run(&format!("PERSIST {key}"));
        let payload = client.run(&format!("DUMP {key}")).to_bytes();
        assert_eq!(
            client
                .run_with("RESTORE restored 0", [&payload[..], b"REPLACE"])
                .to_text(),
            "OK"
        );
        assert_eq!(
            client.run(&format!("COPY {key} copied REPLACE")).to_int(),
            1
        );
        let expected = get_key_digest(&mut client, &key);
        assert_eq!(
            [
                get_key_digest(&mut client, "restored"),
                get_key_digest(&mut client, "copied")
            ],
            [expected.clone(), expected],
            "{key}"
        );
    }
    client.run("COPY counting copied REPLACE");
    client.run("CBF.ADD copied one-more");
    assert_ne!(
        get_key_digest(&mut client, "copied"),
        get_key_digest(&mut client, "counting")
    );
}

#[test]
fn runtime_setting_change_loses_nothing_on_restart() {
    if !Server::is_at_least(7, 0) {
        return report_skipped("this server gives modules no settings");
    }
    let (mut server, mut client) = Server::start(AOF_ARGS);
    client.run_ok(&format!(
        "CONFIG SET {} 5000",
        Mode::from_env().setting_name("bf-initial-size")
    ));
    client.run_ok(&format!(
        "CONFIG SET {} 5000",
        Mode::from_env().setting_name("cf-initial-size")
    ));
    for family in FAMILIES {
        add_items(&mut client, family, family, 0..1_000);
    }
    let mut client = server.restart();
    for family in FAMILIES {
        assert_eq!(count_present(&mut client, family, family, 0..1_000), 1_000);
        assert_eq!(
            client
                .run(&format!("{family}.STATS {family}"))
                .get_field("capacity")
                .to_int(),
            5_000
        );
    }
}

#[test]
fn replica_receives_only_accepted_items() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    let lines = join_items(0..500, "\n\n");
    for family in FAMILIES {
        for key in ["multi", "bulk"] {
            client.run_ok(&to_cuckoo_syntax(&format!(
                "{family}.RESERVE {family}-{key} 0.001 100 NONSCALING"
            )));
        }
        let madd_command = to_cuckoo_syntax(&format!("{family}.MADD {family}-multi"));
        let last_reply = client
            .run_with(&madd_command, generate_items("item", 0..500))
            .to_list()
            .pop()
            .unwrap();
        // A cuckoo filter continues the batch after a rejected item, and the last item may be a
        // false positive.
        if family != "CF" {
            last_reply.assert_error_contains("full");
        }
        client
            .run_with(&format!("{family}.BULKADD {family}-bulk LINES"), [&lines])
            .assert_error_contains("full");
    }
    assert_same_data(&primary, &replica);
    for command in [
        "bf.insert",
        "cbf.insert",
        "bf.bulkadd",
        "cbf.bulkadd",
        "cf.insert",
        "cf.bulkadd",
    ] {
        let command = Mode::from_env().rewrite_text(command).to_lowercase();
        assert!(
            replica
                .connect()
                .read_info("commandstats", &format!("cmdstat_{command}"))
                .contains("failed_calls=0")
        );
    }
}

#[test]
fn replica_applies_writes_beyond_local_maxmemory() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    replica.connect().run_ok("CONFIG SET maxmemory 5mb");
    client.run_ok("BF.RESERVE big 0.01 10000000");
    client.run_ok("BF.RESERVE growing 0.01 300 EXPANSION 32768");
    add_items(&mut client, "BF", "growing", 0..1_000);
    client.run("COPY big copied");
    let payload = client.run("DUMP big").to_bytes();
    client.run_with("RESTORE restored 0", [payload]).to_text();
    assert_same_data(&primary, &replica);
}
