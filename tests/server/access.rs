//! Runs every command under ACL rules, in scripts and transactions and on a read-only replica, and
//! checks its `COMMAND` metadata.

use bloomgate_harness::{Client, Mode, Server, report_skipped};

use crate::support::{FAMILIES, assert_same_data, get_digest, start_replica, to_cuckoo_syntax};

/// An example call of every command, paired with true if the command writes. `*` expands to each
/// family; `create_filters` creates a key with each family's name.
const CALLS: [(&str, bool); 41] = [
    ("*.RESERVE new-* 0.01 10", true),
    ("*.ADD * a", true),
    ("*.MADD * b c", true),
    ("*.INSERT * ITEMS d", true),
    ("*.BULKADD * LINES e", true),
    ("*.EXISTS * a", false),
    ("*.CHECK * a", false),
    ("*.MEXISTS * a", false),
    ("*.MCHECK * a", false),
    ("*.BULKEXISTS * LINES a", false),
    ("*.CARD *", false),
    ("*.INFO *", false),
    ("*.STATS *", false),
    ("*.PLAN 0.01 10", false),
    ("*.SCANDUMP * 0", false),
    ("*.LOADCHUNK * 5 junk", true),
    ("CBF.COUNT CBF a", false),
    ("CBF.DEL CBF a", true),
    ("CBF.MDEL CBF b", true),
    ("CBF.BULKDEL CBF LINES c", true),
    ("CF.ADDNX CF f", true),
    ("CF.INSERTNX CF ITEMS g", true),
    ("CF.COUNT CF a", false),
    ("CF.DEL CF a", true),
    ("CF.MDEL CF b", true),
    ("CF.BULKDEL CF LINES c", true),
    ("CF.COMPACT CF", true),
    ("CF.DEBUG CF", false),
    ("BF.DEBUG BF", false),
    ("BF.EXISTSIN 1 BF a", false),
    ("BF.LOAD loaded junk", true),
    ("BF.MERGE merged BF", true),
    ("BF.EXPORT guava GUAVA", false),
    ("BF.IMPORT imported GUAVA \x01\x01\0\0\0\x01abcdefgh", true),
    ("*.REBUILD * START", true),
    ("BF.ROTATE BF 5", true),
    ("BF.ALONE BF", true),
    ("BF.AOFTAG BF", true),
    ("BF.MARKSTALE restart 5", true),
    ("*.SETSTALE * NO", true),
    ("*.CLEAR *", true),
];

/// Returns `CALLS` with `*` expanded to each family.
fn list_calls() -> Vec<(String, bool)> {
    let expand_families = |(call, is_write): (&str, bool)| {
        let families = if call.starts_with('*') {
            &FAMILIES[..]
        } else {
            &[""]
        };
        families
            .iter()
            .map(|family| (to_cuckoo_syntax(&call.replace('*', family)), is_write))
            .collect::<Vec<_>>()
    };
    CALLS.into_iter().flat_map(expand_families).collect()
}

/// Returns true if `call`, an entry of `CALLS`, fails even with full permissions.
fn is_expected_to_fail(call: &str) -> bool {
    let is_fence_in_coexistence_mode =
        call.contains("ALONE") && Mode::from_env() == Mode::Coexistence;
    call.contains(".LOAD") || call.contains("ROTATE") || is_fence_in_coexistence_mode
}

fn has_key(call: &str) -> bool {
    !(call.contains("PLAN") || call.contains("MARKSTALE"))
}

/// Replaces the dataset with the filters that `CALLS` operates on.
fn create_filters(client: &mut Client) {
    client.run_ok("FLUSHALL");
    for command in [
        "BF.RESERVE BF 0.01 100",
        "CBF.RESERVE CBF 0.01 100",
        "CF.RESERVE CF 100",
        "BF.RESERVE guava 0.01 10 LAYOUT GUAVA",
    ] {
        client.run_ok(command);
    }
}

/// Returns the lowercase command name of `call` in the mode under test.
fn get_command_name(call: &str) -> String {
    Mode::from_env()
        .rewrite_text(call.split(' ').next().unwrap())
        .to_lowercase()
}

#[test]
fn every_command_is_registered_with_keys_and_docs() {
    let (_server, mut client) = Server::start("");
    let mut registered_names: Vec<String> = client
        .run("COMMAND")
        .to_list()
        .iter()
        .map(|command| command.to_list()[0].to_text())
        .collect();
    let is_drop_in = Mode::from_env() == Mode::DropIn;
    registered_names.retain(|name| match name.split('.').next().unwrap() {
        "gbf" | "gcf" | "cbf" => true,
        "bf" | "cf" => is_drop_in,
        _ => false,
    });
    let get_name_variants = |(call, _): &(String, bool)| {
        [
            get_command_name(call),
            get_command_name(&Mode::Coexistence.rewrite_text(call)),
        ]
    };
    let mut expected_names: Vec<String> = list_calls().iter().flat_map(get_name_variants).collect();
    registered_names.sort();
    expected_names.sort();
    expected_names.dedup();
    assert_eq!(registered_names, expected_names);
    for (call, _) in list_calls() {
        let name = get_command_name(&call);
        client.run(&name).assert_error_contains(&format!(
            "ERR wrong number of arguments for '{name}' command"
        ));
        if has_key(&call) {
            let keys = client.run(&format!("COMMAND GETKEYS {call}")).to_list();
            assert_eq!(keys.len(), if call.contains("MERGE") { 2 } else { 1 });
            let key_index = if call.contains("EXISTSIN") { 2 } else { 1 };
            assert_eq!(keys[0].to_text(), call.split(' ').nth(key_index).unwrap());
        }
        if Server::is_at_least(7, 0) {
            let docs = client.run(&format!("COMMAND DOCS {name}")).get_field(&name);
            assert!(
                docs.get_field("summary").to_text().ends_with('.')
                    && !docs.get_field("arguments").to_list().is_empty()
            );
        }
    }
}

#[test]
fn acl_rules_distinguish_reads_from_writes() {
    let (server, mut admin_client) = Server::start("");
    // Each case has the ACL rules, the minimum server version, and whether `[reads, writes]` are
    // allowed.
    let cases = [
        ("~other +@all", (6, 2), [false, false]),
        ("%R~* +@all", (7, 0), [true, false]),
        ("%W~* +@all", (7, 0), [false, true]),
        ("~* +@all -@write", (7, 2), [true, false]),
        ("~* +@write", (7, 2), [false, true]),
        (
            "~* +@bloom +@cuckoo",
            (7, 4),
            [Mode::from_env() == Mode::DropIn; 2],
        ),
        ("~* +@bloomgate", (7, 4), [true, true]),
    ];
    for (rules, _, allowed) in cases
        .into_iter()
        .filter(|(_, min_version, _)| Server::is_at_least(min_version.0, min_version.1))
    {
        create_filters(&mut admin_client);
        admin_client.run_ok(&format!("ACL SETUSER user reset on >secret {rules}"));
        let mut user_client = server.connect();
        user_client.run_ok("AUTH user secret");
        for (call, is_write) in list_calls()
            .iter()
            .filter(|(call, _)| !(rules.contains("other") && !has_key(call)))
        {
            // MERGE needs read access to its sources, and no key pattern applies to a keyless call.
            if (rules.starts_with("%W") && call.contains("MERGE"))
                || (rules.starts_with('%') && !has_key(call))
            {
                continue;
            }
            let is_denied = user_client
                .run(call)
                .try_error()
                .is_some_and(|error| error.starts_with("NOPERM"));
            assert_eq!(
                !is_denied,
                allowed[usize::from(*is_write)],
                "{call} with {rules}"
            );
        }
    }
}

#[test]
fn fast_category_matches_redisbloom() {
    if !Server::is_at_least(7, 2) {
        return report_skipped("this server gives module commands no categories");
    }
    let (_server, mut client) = Server::start("");
    client.run_ok("ACL SETUSER user on >secret ~* +@fast");
    client.run_ok("AUTH user secret");
    for call in ["BF.RESERVE k 0.01 10", "BF.INFO k", "BF.CARD k"] {
        assert_eq!(client.run(call).try_error(), None);
    }
    client
        .run("BF.MERGE other k")
        .assert_error_contains("NOPERM");
}

#[test]
fn every_command_replicates_from_scripts_and_transactions() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    create_filters(&mut client);
    for (call, _) in list_calls() {
        let reply = client.run_with(
            "EVAL",
            ["return redis.pcall(unpack(ARGV))", "0"]
                .into_iter()
                .chain(call.split(' ')),
        );
        assert_eq!(
            reply.try_error().is_some(),
            is_expected_to_fail(&call),
            "{call}: {reply:?}"
        );
        assert_same_data(&primary, &replica);
    }
    create_filters(&mut client);
    client.run_ok("MULTI");
    list_calls()
        .iter()
        .for_each(|(call, _)| assert_eq!(client.run(call).to_text(), "QUEUED"));
    for ((call, _), reply) in list_calls().iter().zip(client.run("EXEC").to_list()) {
        assert_eq!(
            reply.try_error().is_some(),
            is_expected_to_fail(call),
            "{call}: {reply:?}"
        );
    }
    assert_same_data(&primary, &replica);
}

#[test]
fn replica_and_read_only_script_reject_only_writes() {
    let (primary, mut client) = Server::start("");
    create_filters(&mut client);
    let replica = start_replica(&primary);
    let (mut replica_client, expected) = (replica.connect(), get_digest(&mut client));
    for (call, is_write) in list_calls() {
        assert_eq!(
            replica_client
                .run(&call)
                .try_error()
                .map(|error| error.starts_with("READONLY")),
            is_write.then_some(true),
            "{call}"
        );
        if Server::is_at_least(7, 0) {
            let reply = client.run_with(
                "EVAL_RO",
                ["return redis.pcall(unpack(ARGV))", "0"]
                    .into_iter()
                    .chain(call.split(' ')),
            );
            assert_eq!(reply.try_error().is_some(), is_write, "{call}");
        }
    }
    assert_eq!(
        [get_digest(&mut replica_client), get_digest(&mut client)],
        [expected.clone(), expected]
    );
}

#[test]
fn bloom_and_cuckoo_commands_have_separate_categories() {
    if !Server::is_at_least(7, 4) {
        return report_skipped("this server lets no module add a category");
    }
    let (_server, mut client) = Server::start("");
    for name in list_calls().iter().map(|(call, _)| get_command_name(call)) {
        let command_info = client.run_with("COMMAND INFO", [&name]).to_list()[0].to_list();
        let categories: Vec<String> = command_info[6]
            .to_list()
            .iter()
            .map(|category| category.to_text())
            .collect();
        let is_cuckoo = name.starts_with("cf.");
        let has_category = |category: &str| categories.iter().any(|listed| listed == category);
        let is_drop_in = Mode::from_env() == Mode::DropIn;
        assert_eq!(
            (
                has_category("@bloom"),
                has_category("@cuckoo"),
                has_category("@bloomgate")
            ),
            (is_drop_in && !is_cuckoo, is_drop_in && is_cuckoo, true),
            "{name}"
        );
    }
}
