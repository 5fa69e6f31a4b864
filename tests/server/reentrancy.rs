//! The server survives another module that deletes or replaces a filter's key during a command, and
//! a panic inside Bloomgate.

use bloomgate_harness::{Client, Mode, Server, ServerBuilder, generate_items, test_module_path};

use crate::support::{
    FAMILIES, assert_same_data, count_present, join_items, read_fixture, start_replica,
    to_cuckoo_syntax,
};

/// Commands on the keys `k` and `source`, either of which may be missing. `*` expands to each
/// family.
const CALLS: [&str; 28] = [
    "BF.EXISTSIN 3 k missing source a",
    "BF.EXISTSIN 4 source k expired k a",
    "*.INSERT k TTL 100 FILLING ITEMS a",
    "*.MCHECK k a",
    "*.RESERVE k 0.01 200000",
    "*.ADD k a",
    "*.MADD k {items}",
    "*.INSERT k CAPACITY 200000 ITEMS {items}",
    "BF.INSERT k WINDOW 1 ITEMS {items}",
    "*.BULKADD k LINES a",
    "*.EXISTS k a",
    "*.CHECK k a",
    "*.MEXISTS k a b",
    "*.BULKEXISTS k LINES a",
    "*.CARD k",
    "*.INFO k",
    "*.STATS k",
    "*.SCANDUMP k 0",
    "*.CLEAR k",
    "CBF.COUNT k a",
    "CBF.DEL k a",
    "CBF.MDEL k a b",
    "CBF.BULKDEL k LINES a",
    "BF.REBUILD k START",
    "BF.ROTATE k 5",
    "BF.MERGE k source",
    "BF.MERGE k source missing",
    "BF.MERGE expired k source",
];

/// Disables the keyspace hook, and replaces the dataset with the filters `source`, `expired` (whose
/// TTL has elapsed) and, if `has_key` is true, `k`.
fn reset_keys(client: &mut Client, family: &str, has_key: bool) {
    client.run_ok("HOOK OFF");
    client.run_ok("FLUSHALL");
    for key in ["source", "expired"]
        .into_iter()
        .chain(has_key.then_some("k"))
    {
        client
            .run(&format!(
                "{family}.INSERT {key} CAPACITY 200000 SEED 1 ITEMS a"
            ))
            .to_ints();
    }
    client.run("PEXPIRE expired 1");
    std::thread::sleep(std::time::Duration::from_millis(2));
}

#[test]
fn key_deleted_or_replaced_by_event_hook_crashes_no_command() {
    let item_args = join_items(0..300, " ");
    // Redis 7.0 fails an internal assertion if a key is deleted during its `new` event, even for a
    // built-in SET.
    let is_redis_7_0 = Server::is_at_least(7, 0) && !Server::is_at_least(7, 2);
    // Redis 8.12 uses a value after its `new` event has freed it, even for a built-in SET EX.
    let is_redis_8_12_or_later = Server::is_at_least(8, 12);
    for hook_command in ["DEL", "SET"] {
        let enable_hook = if (is_redis_7_0 && hook_command == "DEL") || is_redis_8_12_or_later {
            "HOOK EXCEPT new"
        } else {
            "HOOK EXCEPT none"
        };
        // jemalloc overwrites freed memory with this option, which exposes a use after free.
        let junk_fill_wrapper = "env MALLOC_CONF=junk:free JE_MALLOC_CONF=junk:free";
        let hook_module_args = format!(
            "--loadmodule {} HOOK {hook_command} k source",
            test_module_path().display()
        );
        let primary = ServerBuilder::new()
            .args(&hook_module_args)
            .wrapper(junk_fill_wrapper)
            .start();
        // Redis 6.2 propagates an event subscriber's writes before the command that triggered the
        // event.
        let replica = Server::is_at_least(7, 0).then(|| start_replica(&primary));
        let mut client = primary.connect();
        client.run_ok("DEBUG SET-ACTIVE-EXPIRE 0");
        client.run("BF.ADD dumped a");
        let header = client.run("BF.SCANDUMP dumped 0").to_chunk();
        let binary_calls = [
            (format!("BF.LOADCHUNK k {}", header.0), header.1),
            ("BF.IMPORT k GUAVA".into(), read_fixture("guava/small.bin")),
        ];
        for (family, has_key) in FAMILIES
            .into_iter()
            .flat_map(|family| [(family, false), (family, true)])
        {
            let calls = CALLS.map(|call| {
                (
                    call.replace('*', family).replace("{items}", &item_args),
                    None,
                )
            });
            for (call, binary_arg) in calls.into_iter().chain(
                binary_calls
                    .clone()
                    .map(|(call, binary_arg)| (call, Some(binary_arg))),
            ) {
                reset_keys(&mut client, family, has_key);
                client.run_ok(enable_hook);
                let error = client
                    .run_with(&call, binary_arg)
                    .try_error()
                    .unwrap_or_default();
                assert!(!error.contains("internal error"), "{call}");
            }
            reset_keys(&mut client, family, has_key);
            client.run_ok(enable_hook);
            assert_eq!(
                client
                    .run(&to_cuckoo_syntax(&format!("{family}.MADD k b c")))
                    .to_ints(),
                [1, 1]
            );
            assert_eq!(
                client.run("TYPE k").to_text(),
                if hook_command == "DEL" {
                    "none"
                } else {
                    "string"
                }
            );
            client.run_ok("HOOK OFF");
            client.run("DEL expired");
            replica
                .iter()
                .for_each(|replica| assert_same_data(&primary, replica));
        }
    }
}

/// Starts a server whose module panics when it allocates a large layer, because
/// `RedisModule_GetServerInfo` is hidden from it.
fn start_panicking_server() -> Server {
    ServerBuilder::new()
        .with_faults()
        .module_args("HIDE RedisModule_GetServerInfo")
        .start()
}

#[test]
fn panic_returns_error_and_accepted_items_replicate() {
    let primary = start_panicking_server();
    let (replica, mut client) = (start_replica(&primary), primary.connect());
    for family in FAMILIES {
        client
            .run(&to_cuckoo_syntax(&format!(
                "{family}.RESERVE large 0.01 10000000"
            )))
            .assert_error_contains("internal error");
        client.run_ok(&to_cuckoo_syntax(&format!(
            "{family}.RESERVE {family} 0.01 100 EXPANSION 32768"
        )));
        let mut replies = client
            .run_with(
                &to_cuckoo_syntax(&format!("{family}.MADD {family}")),
                generate_items("item", 0..500),
            )
            .to_list();
        replies
            .pop()
            .unwrap()
            .assert_error_contains("internal error");
        let accepted_count = replies.len() as u64;
        assert_same_data(&primary, &replica);
        assert!(
            accepted_count >= 100
                && count_present(&mut replica.connect(), family, family, 0..accepted_count)
                    == accepted_count
        );
    }
    assert!(primary.read_log().contains("panicked at"));
    assert_eq!(
        client.read_module_info("items"),
        replica.connect().read_module_info("items")
    );
}

#[test]
fn panic_stops_replica() {
    let ((primary, mut client), mut replica) = (Server::start(""), start_panicking_server());
    replica.replicate_from(&primary);
    client.run_ok("BF.RESERVE k 0.01 100 EXPANSION 32768");
    // MADD is propagated in this form too, but only while a fence is pending.
    client.count_positive("BF.INSERT k NOCREATE ITEMS", generate_items("item", 0..500));
    assert!(replica.wait_for_exit().contains(
        &Mode::from_env().rewrite_text(
            "cannot be applied, and a filter would return false negatives: BF.INSERT"
        )
    ));
}
