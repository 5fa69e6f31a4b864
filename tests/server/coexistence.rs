//! Coexistence mode (`bf-beside yes`), in which RedisBloom is loaded too, and the transfer of data
//! between it and drop-in mode.

use bloomgate_harness::{
    Client, Mode, Server, ServerBuilder, generate_items, module_path, redisbloom_path,
    test_module_path,
};

use crate::support::{
    AOF_ARGS, add_items, assert_same_data, count_present, create_sample_filters_with_capacity,
    get_digest,
};

/// The log message of a server in coexistence mode that replays a drop-in server's fence command.
const FENCE_MESSAGE: &str = "comes from a server without bf-beside";

fn configure_coexistence() -> ServerBuilder {
    ServerBuilder::new().mode(Mode::Coexistence)
}

fn configure_drop_in() -> ServerBuilder {
    ServerBuilder::new().mode(Mode::DropIn)
}

/// Returns a client that does not rewrite command names for the mode under test.
fn connect_verbatim(server: &Server) -> Client {
    server.connect().with_mode(Mode::DropIn)
}

#[test]
fn module_loads_in_either_order_and_at_runtime() {
    let builder = ServerBuilder::new().module(None);
    let module_command_args = if Server::is_at_least(7, 0) {
        "--enable-module-command yes"
    } else {
        ""
    };
    let running_server = builder.args(module_command_args).start();
    let mut client = running_server.connect();
    client.run_ok(&format!(
        "MODULE LOAD {} REDISBLOOM_STUB",
        test_module_path().display()
    ));
    let load_command = format!("MODULE LOAD {} bf-kernel baseline", module_path().display());
    client
        .run(&load_command)
        .assert_error_contains("Error loading");
    assert!(
        running_server
            .read_log()
            .contains("put `bf-beside yes` after")
    );
    client.run_ok(&format!("{load_command} bf-beside yes"));
    client
        .run(&load_command)
        .assert_error_contains("Error loading");
    assert!(running_server.read_log().contains("is already loaded"));

    let preloaded_servers =
        [true, false].map(|is_first| ServerBuilder::new().coexisting_with(None, is_first).start());
    for server in preloaded_servers.iter().chain([&running_server]) {
        let mut client = connect_verbatim(server);
        for (family, type_name) in [
            ("GBF", "bloomgate"),
            ("GCF", "cuckoo-bg"),
            ("CBF", "cntbloom-"),
        ] {
            assert_eq!(client.run(&format!("{family}.ADD {family} a")).to_int(), 1);
            assert_eq!(client.run(&format!("TYPE {family}")).to_text(), type_name);
        }
        client
            .run("BF.ADD k a")
            .assert_error_contains("RedisBloom stub");
        client
            .run("BF.STATS k")
            .assert_error_contains("unknown command");
        assert_eq!(client.read_info("bloomgate", "bloomgate_filters"), "3");
    }
}

#[test]
fn name_conflict_log_suggests_bf_beside_in_either_order() {
    let stub_args = format!(
        "--loadmodule {} REDISBLOOM_STUB",
        test_module_path().display()
    );
    let bloomgate_args = format!("--loadmodule {}", module_path().display());
    for args in [
        format!("{stub_args} {bloomgate_args}"),
        format!("{bloomgate_args} {stub_args}"),
    ] {
        let log = ServerBuilder::new()
            .module(None)
            .args(&args)
            .try_start()
            .err();
        assert!(
            log.expect("startup must fail with two modules named bf")
                .contains("`bf-beside yes`")
        );
    }
}

#[test]
fn coexistence_data_loads_in_drop_in_mode_with_both_prefixes() {
    for (args, save_method) in [
        ("", "SAVE"),
        (AOF_ARGS, "PING"),
        ("--aof-use-rdb-preamble yes", "rewrite"),
        ("--aof-use-rdb-preamble no", "rewrite"),
    ] {
        let aof_args = if save_method == "rewrite" {
            AOF_ARGS
        } else {
            ""
        };
        let mut server = configure_coexistence().args(args).args(aof_args).start();
        let mut client = server.connect();
        create_sample_filters_with_capacity(&mut client, 20_000);
        match save_method {
            "rewrite" => server.rewrite_aof(),
            command => _ = client.run(command),
        }
        let expected = get_digest(&mut client);
        server.shut_down("");
        let mut client = server.restart_in(Mode::DropIn).unwrap();
        assert_eq!(get_digest(&mut client), expected);
        for (family, key) in [("BF", "grown"), ("CF", "cuckoo")] {
            for (write_prefix, read_prefix) in [("", "G"), ("G", "")] {
                let item = format!("late{write_prefix}");
                client
                    .run(&format!("{write_prefix}{family}.ADD {key} {item}"))
                    .to_int();
                assert_eq!(
                    client
                        .run(&format!("{read_prefix}{family}.CHECK {key} {item}"))
                        .to_int(),
                    1
                );
            }
        }
    }
}

#[test]
fn drop_in_replica_follows_coexistence_primary() {
    let (primary, replica) = (configure_coexistence().start(), configure_drop_in().start());
    add_items(&mut primary.connect(), "BF", "early", 0..1_000);
    replica.replicate_from(&primary);
    create_sample_filters_with_capacity(&mut primary.connect(), 20_000);
    add_items(&mut primary.connect(), "BF", "early", 1_000..2_000);
    assert_same_data(&primary, &replica);
    assert_eq!(
        count_present(&mut replica.connect(), "BF", "early", 0..2_000),
        2_000
    );
}

/// Writes in drop-in mode that RedisBloom would replay incorrectly. `; ` separates commands.
const DROP_IN_WRITES: [&str; 9] = [
    "BF.ADD k a",
    "GBF.ADD k a",
    "CF.RESERVE k 100",
    "BF.RESERVE k 0.01 100 LAYOUT REDISBLOOM TTL 9000",
    "CF.RESERVE k 2 LAYOUT REDISBLOOM",
    "BF.RESERVE k 0.01 100 REDISBLOOM; BF.BULKADD k LINES a",
    "BF.INSERT k SEED 1 ITEMS a",
    "BF.RESERVE k 0.01 100 REDISBLOOM; GBF.ADD k a",
    "CF.RESERVE k 100 LAYOUT REDISBLOOM; CF.CLEAR k",
];

/// Runs each of the `; `-separated `commands` verbatim, and asserts that none fails.
fn run_commands(server: &Server, commands: &str) {
    for command in commands.split("; ") {
        assert_eq!(
            connect_verbatim(server).run(command).try_error(),
            None,
            "{command}"
        );
    }
}

#[test]
fn drop_in_aof_fails_startup_in_coexistence_mode() {
    for commands in DROP_IN_WRITES {
        let mut server = configure_drop_in().args(AOF_ARGS).start();
        run_commands(&server, commands);
        let log = server.restart_in(Mode::Coexistence).err().expect(commands);
        let is_rejected =
            log.contains(FENCE_MESSAGE) || log.to_lowercase().contains("unknown command");
        assert!(is_rejected, "{commands}: {log}");
    }
}

#[test]
fn drop_in_rewritten_aof_fails_startup_in_coexistence_mode() {
    for (preamble, is_flushed) in [("no", false), ("no", true), ("yes", true), ("yes", false)] {
        let mut server = configure_drop_in()
            .args(AOF_ARGS)
            .args(&format!("--aof-use-rdb-preamble {preamble}"))
            .start();
        run_commands(&server, "BF.ADD k a");
        if is_flushed {
            run_commands(&server, "FLUSHALL");
        }
        server.rewrite_aof();
        if is_flushed {
            run_commands(&server, "BF.ADD k b");
        }
        let log = server
            .restart_in(Mode::Coexistence)
            .err()
            .expect("startup must fail in coexistence mode");
        let is_snapshot = preamble == "yes" && !is_flushed;
        assert!(
            log.contains(if is_snapshot {
                "module 'bf'"
            } else {
                FENCE_MESSAGE
            }),
            "{log}"
        );
    }
}

#[test]
fn coexistence_replica_exits_on_drop_in_write() {
    let primary = configure_drop_in().start();
    for commands in DROP_IN_WRITES {
        run_commands(&primary, "FLUSHALL");
        let mut replica = configure_coexistence().start();
        replica.replicate_from(&primary);
        run_commands(&primary, commands);
        assert!(
            replica.wait_for_exit().contains(FENCE_MESSAGE),
            "{commands}"
        );
    }
}

#[test]
fn demoted_coexistence_primary_exits_on_drop_in_write() {
    let (mut old_primary, new_primary) =
        (configure_coexistence().start(), configure_drop_in().start());
    run_commands(&old_primary, "GBF.RESERVE k 0.01 100 LAYOUT REDISBLOOM");
    new_primary.replicate_from(&old_primary);
    new_primary.connect().run_ok("REPLICAOF NO ONE");
    old_primary.replicate_from(&new_primary);
    run_commands(&new_primary, "BF.ADD k a");
    assert!(old_primary.wait_for_exit().contains(FENCE_MESSAGE));
}

/// A write command and a query command for each of RedisBloom's five types and Bloomgate's three.
const COMMANDS_BY_TYPE: [(&str, &str); 8] = [
    ("BF.MADD bloom", "BF.MEXISTS bloom"),
    ("CF.INSERT cuckoo ITEMS", "CF.MEXISTS cuckoo"),
    ("CMS.INCRBY sketch", "CMS.QUERY sketch"),
    ("TOPK.ADD top", "TOPK.QUERY top"),
    ("TDIGEST.ADD digest", "TDIGEST.RANK digest"),
    ("GBF.MADD native-bloom", "GBF.MEXISTS native-bloom"),
    (
        "GCF.INSERT native-cuckoo ITEMS",
        "GCF.MEXISTS native-cuckoo",
    ),
    ("CBF.MADD counting", "CBF.MEXISTS counting"),
];

#[test]
#[ignore = "needs REDISBLOOM_SO: make test-redisbloom"]
fn redisbloom_and_bloomgate_types_work_in_one_server() {
    let redisbloom_module = redisbloom_path().expect("REDISBLOOM_SO must name a RedisBloom build");
    for (is_first, preamble) in [(true, "yes"), (false, "yes"), (true, "no"), (false, "no")] {
        let configure_server = |is_first| {
            ServerBuilder::new()
                .coexisting_with(Some(&redisbloom_module), is_first)
                .args(AOF_ARGS)
        };
        let mut primary = configure_server(is_first)
            .args(&format!("--aof-use-rdb-preamble {preamble}"))
            .start();
        let replica = configure_server(!is_first).start();
        run_commands(
            &primary,
            "CMS.INITBYDIM sketch 1000 4; TOPK.RESERVE top 500 100000 7 0.9; TDIGEST.CREATE digest COMPRESSION 10000",
        );
        let generate_batch = |round: u64| {
            generate_items("", round * 100..round * 100 + 100).map(|item| item[1..].to_owned())
        };
        let write_batch = |server: &Server, round| {
            for (command, _) in COMMANDS_BY_TYPE {
                let increment = command.starts_with("CMS").then(|| "1".to_owned());
                let args = generate_batch(round)
                    .flat_map(|number| [Some(number), increment.clone()])
                    .flatten();
                assert_eq!(
                    connect_verbatim(server).run_with(command, args).try_error(),
                    None
                );
            }
        };
        let query_all_types = |server: &Server| {
            let mut client = connect_verbatim(server);
            COMMANDS_BY_TYPE.map(|(_, query)| {
                client
                    .run_with(query, (0..3).flat_map(generate_batch))
                    .to_ints()
            })
        };
        write_batch(&primary, 0);
        replica.replicate_from(&primary);
        write_batch(&primary, 1);
        primary.rewrite_aof();
        write_batch(&primary, 2);
        replica.wait_for_sync_with(&primary);
        let expected = query_all_types(&primary);
        assert!(expected.iter().all(|results| results[299] > 0));
        assert_eq!(query_all_types(&replica), expected);
        primary.restart();
        assert_eq!(query_all_types(&primary), expected);
    }
}
