//! Tests of which starts make filters stale, for each persistence setting.

use bloomgate_harness::{Client, Server, ServerBuilder};

use super::{
    MARKER_FILE, assert_staleness, clear_staleness, create_filters, is_stale, wait_for_marker,
};
use crate::support::{AOF_ARGS, add_items, count_present, encode_command_lines, read_aof};

pub(super) const RDB_ARGS: &str = "--save 3600 1";
pub(super) const EVERYSEC_ARGS: &str = "--appendonly yes --appendfsync everysec";

pub(super) fn start_with_filters(args: &str) -> (Server, Client) {
    let (server, mut client) = Server::start(args);
    create_filters(&mut client);
    (server, client)
}

#[test]
fn adds_lost_in_crash_cause_error_instead_of_negative() {
    let (mut server, mut client) = start_with_filters(RDB_ARGS);
    client.run_ok("SAVE");
    add_items(&mut client, "BF", "{s}bloom", 0..1_000);
    client = server.restart();
    assert_eq!(count_present(&mut client, "BF", "{s}bloom", 0..1_000), 0);
    assert_staleness(&mut client, Some("restart"));
    assert!(server.read_log().contains("6 filters are stale"));

    client.run("BF.ADD new a").to_int();
    assert_eq!(client.run("BF.STATS new").get_field("stale").to_int(), 0);
}

#[test]
fn clean_restart_preserves_state() {
    let no_preamble_args = format!("{EVERYSEC_ARGS} --aof-use-rdb-preamble no");
    let renamed_args = format!("{EVERYSEC_ARGS} --appendfilename a.log --dbfilename a.db");
    let hardened_args = format!("{RDB_ARGS} --rename-command CONFIG HIDDEN");
    for args in [
        RDB_ARGS,
        EVERYSEC_ARGS,
        AOF_ARGS,
        &no_preamble_args,
        &renamed_args,
        &hardened_args,
    ] {
        println!("{args}");
        let (mut server, mut client) = start_with_filters(args);
        for _ in 0..2 {
            server.shut_down("");
            client = server.restart();
            assert_staleness(&mut client, None);
            if args.contains("appendonly") {
                server.rewrite_aof();
            }
        }
        client.run_ok("BF.MARKSTALE promotion 4000000000000");
        server.send_signal("TERM");
        server.wait_for_exit();
        assert_staleness(&mut server.restart(), Some("promotion"));
    }
}

#[test]
fn crash_after_clean_restart_is_detected() {
    for args in [RDB_ARGS, EVERYSEC_ARGS] {
        let (mut server, _) = start_with_filters(args);
        server.shut_down("");
        assert_staleness(&mut server.restart(), None);
        assert_staleness(&mut server.restart(), Some("restart"));
    }
}

#[test]
fn shutdown_without_saving_is_clean_only_if_nothing_changed() {
    let (mut server, mut client) = start_with_filters(RDB_ARGS);
    client.run_ok("SAVE");
    server.shut_down("NOSAVE");
    client = server.restart();
    assert_staleness(&mut client, None);

    client.run("BF.ADD {s}bloom lost").to_int();
    server.shut_down("NOSAVE");
    assert_staleness(&mut server.restart(), Some("restart"));
    // The stale state itself is an unsaved change.
    server.shut_down("NOSAVE");
    assert_staleness(&mut server.restart(), Some("restart"));
}

#[test]
fn crash_with_appendfsync_always_preserves_state() {
    let (mut server, mut client) = start_with_filters(AOF_ARGS);
    for command in ["PING", "BGREWRITEAOF", "BGSAVE", "PING"] {
        client.run(command).to_text();
        client = server.restart();
        assert_staleness(&mut client, None);
    }
    server.rewrite_aof();
    assert_staleness(&mut server.restart(), None);
}

#[test]
fn crash_is_detected_by_setting_at_time_of_crash() {
    for weaker_setting in [
        "appendfsync everysec",
        "appendonly no",
        "no-appendfsync-on-rewrite yes",
    ] {
        let (mut server, mut client) = start_with_filters(AOF_ARGS);
        client.run_ok(&format!("CONFIG SET {weaker_setting}"));
        if !Server::is_at_least(7, 0) {
            // Redis 6.2 has no event for a changed setting, so the module polls.
            bloomgate_harness::wait_until("the marker's removal", || {
                !server.dir().join(MARKER_FILE).exists()
            });
        }
        client = server.restart();
        assert_staleness(&mut client, Some("restart"));

        // The AOF has both the event and the end of the state.
        wait_for_marker(&server);
        assert_staleness(&mut server.restart(), Some("restart"));
        clear_staleness(&mut server.connect());
        assert_staleness(&mut server.restart(), None);
    }
}

#[test]
fn aof_from_another_directory_is_stale_in_every_form() {
    for (has_preamble, is_rewritten) in [("yes", false), ("yes", true), ("no", true)] {
        let (mut server, _) =
            start_with_filters(&format!("{AOF_ARGS} --aof-use-rdb-preamble {has_preamble}"));
        if is_rewritten {
            server.rewrite_aof();
        }
        server.kill();
        std::fs::remove_file(server.dir().join(MARKER_FILE)).unwrap();
        assert_staleness(&mut server.restart(), Some("restart"));
    }
}

#[test]
fn untagged_data_is_stale_only_after_write_and_crash() {
    let aof = encode_command_lines(["GBF.RESERVE k 1e-9 100 SEED 1", "GBF.ADD k present"]);
    let builder = ServerBuilder::new().args(EVERYSEC_ARGS);
    let mut server = builder.file("appendonly.aof", &aof).start();
    assert!(!is_stale(&mut server.connect(), "BF", "k"));
    let mut client = server.restart();
    assert!(!is_stale(&mut client, "BF", "k"));

    // The write reaches no file, like one that a power failure loses.
    client.run_ok("CONFIG SET appendonly no");
    client.run("BF.ADD k lost").to_int();
    assert!(!read_aof(&server).windows(6).any(|word| word == b"AOFTAG"));
    assert!(is_stale(&mut server.restart(), "BF", "k"));
}

#[test]
fn settings_turn_detection_off() {
    for module_args in ["bf-assume-durable yes", "bf-layout REDISBLOOM"] {
        let mut server = ServerBuilder::new().module_args(module_args).start();
        let mut client = server.connect();
        create_filters(&mut client);
        client.run_ok("SAVE");
        assert_staleness(&mut server.restart(), None);

        let replica = ServerBuilder::new().module_args(module_args).start();
        replica.replicate_from(&server);
        replica.connect().run_ok("REPLICAOF NO ONE");
        assert_staleness(&mut replica.connect(), None);
    }
}
