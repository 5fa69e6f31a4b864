//! The creation option `NOCASE`.

use bloomgate_harness::{Client, Server};

use crate::support::{assert_same_data, reload_dataset, start_replica, to_cuckoo_syntax};

/// Each family with the arguments of its RESERVE, in `BF.RESERVE`'s syntax.
const FILTERS: [(&str, &str); 7] = [
    ("BF", "0.01 50"),
    ("BF", "0.001 5000 NONSCALING"),
    ("BF", "0.01 500 WINDOW 100000"),
    ("BF", "0.01 500 WINDOW 100000 NORENEW"),
    ("BF", "BITS 32768 HASHES 3"),
    ("CBF", "0.01 50"),
    ("CF", "0.01 50"),
];

/// How a command takes its items.
#[derive(Clone, Copy)]
enum ItemSyntax {
    One,
    Arguments,
    Lines,
}

/// Each command that takes items, the arguments after its key, and the families that have it.
const COMMANDS: [(&str, &str, ItemSyntax, &[&str]); 18] = {
    use ItemSyntax::{Arguments, Lines, One};
    const ALL: &[&str] = &["BF", "CBF", "CF"];
    const REMOVING: &[&str] = &["CBF", "CF"];
    [
        ("ADD", "", One, ALL),
        ("ADDNX", "", One, &["CF"]),
        ("MADD", "", Arguments, &["BF", "CBF"]),
        ("INSERT", "ITEMS", Arguments, ALL),
        ("INSERTNX", "ITEMS", Arguments, &["CF"]),
        ("BULKADD", "LINES BITMAP", Lines, ALL),
        ("BULKADD", "TEXT", Lines, ALL),
        ("BULKADD", "LINES NX BITMAP", Lines, REMOVING),
        ("EXISTS", "", One, ALL),
        ("CHECK", "", One, ALL),
        ("MEXISTS", "", Arguments, ALL),
        ("MCHECK", "", Arguments, ALL),
        ("BULKEXISTS", "LINES", Lines, ALL),
        ("BULKEXISTS", "TEXT", Lines, ALL),
        ("COUNT", "", One, REMOVING),
        ("DEL", "", One, REMOVING),
        ("MDEL", "", Arguments, REMOVING),
        ("BULKDEL", "LINES BITMAP", Lines, REMOVING),
    ]
};

/// Returns one of 2,000 items, of 1 to about 100 bytes, with each ASCII letter in a random case. The
/// characters include the neighbours of both letter ranges.
fn generate_item(rng: &mut fastrand::Rng) -> String {
    let id = rng.usize(..2_000);
    let text = format!("{}{id:x}", "az@[`{Éé".repeat(id % 11));
    let randomize_case = |character: char| match rng.bool() {
        true => character.to_ascii_uppercase(),
        false => character,
    };
    text.chars()
        .skip(id % 7 * (id % 11))
        .map(randomize_case)
        .collect()
}

fn reserve(client: &mut Client, family: &str, key: &str, args: &str) {
    client.run_ok(&to_cuckoo_syntax(&format!("{family}.RESERVE {key} {args}")));
}

/// Returns a filter's dump without its header, which has the flag, and without each chunk's frame.
fn read_table_bytes(client: &mut Client, family: &str, key: &str) -> Vec<u8> {
    const FRAME_PREFIX_BYTES: usize = 16;
    const CHECKSUM_BYTES: usize = 8;
    let chunks = client.scan_dump(family, key);
    let bodies = chunks[1..]
        .iter()
        .map(|(_, chunk)| &chunk[FRAME_PREFIX_BYTES..chunk.len() - CHECKSUM_BYTES]);
    bodies.flatten().copied().collect()
}

#[test]
fn filter_equals_normal_filter_of_lowercase_items() {
    let (_server, mut client) = Server::start("");
    for (seed, (family, args)) in (0..).zip(FILTERS) {
        let mut rng = fastrand::Rng::with_seed(seed);
        client.run_ok("FLUSHALL");
        reserve(
            &mut client,
            family,
            "nocase",
            &format!("{args} SEED 7 NOCASE"),
        );
        reserve(&mut client, family, "normal", &format!("{args} SEED 7"));
        let commands = COMMANDS
            .iter()
            .filter(|(.., families)| families.contains(&family));
        for (name, options, syntax, _) in commands.cycle().take(200) {
            let mut items: Vec<String> = (0..rng.usize(1..150))
                .map(|_| generate_item(&mut rng))
                .collect();
            match syntax {
                ItemSyntax::One => items.truncate(1),
                ItemSyntax::Arguments => {}
                ItemSyntax::Lines => items = vec![items.join("\n")],
            }
            let lowercase_items = items.iter().map(|item| item.to_ascii_lowercase());
            let format_command = |key| format!("{family}.{name} {key} {options}");
            let expected = client.run_with(&format_command("normal"), lowercase_items);
            assert_eq!(expected.try_error(), None, "{family}.{name} {args}");
            let actual = client.run_with(&format_command("nocase"), &items);
            assert_eq!(actual, expected, "{family}.{name} {args}");
        }
        let [actual, expected] =
            ["nocase", "normal"].map(|key| read_table_bytes(&mut client, family, key));
        assert!(!actual.is_empty() && actual == expected, "{family} {args}");
    }
}

#[test]
fn option_survives_replication_persistence_and_rebuilds() {
    let (primary, mut client) = Server::start("");
    let mut replica = start_replica(&primary);
    for family in ["BF", "CBF", "CF"] {
        client.run(&format!("{family}.INSERT {family} NOCASE ITEMS Old"));
        client.run(&format!("{family}.CLEAR {family}"));
        let rebuild_id = client
            .run(&format!("{family}.REBUILD {family} START 1e-9 1000"))
            .to_int();
        client.run(&format!("{family}.ADD {family} Ada"));
        client.run_ok(&format!("{family}.REBUILD {family} FINISH {rebuild_id}"));
        client.run(&format!("COPY {family} {family}-copy"));
        let chunks = client.scan_dump(family, family);
        client.load_chunks(family, &format!("{family}-chunks"), &chunks);
    }
    assert_same_data(&primary, &replica);
    reload_dataset(&mut client);
    replica.wait_for_aof();
    for client in [&mut client, &mut replica.restart()] {
        for family in ["BF", "CBF", "CF"] {
            for key in ["", "-copy", "-chunks"].map(|suffix| format!("{family}{suffix}")) {
                let results = client.run(&format!("{family}.MEXISTS {key} ada ADA old"));
                assert_eq!(results.to_ints(), [1, 1, 0], "{key}");
                let stats = client.run(&format!("{family}.STATS {key}"));
                assert_eq!(stats.get_field("nocase").to_int(), 1, "{key}");
            }
        }
    }
}

#[test]
fn merge_needs_equal_case_sensitivity() {
    let (_server, mut client) = Server::start("");
    for (key, options) in [("a", "NOCASE"), ("b", "NOCASE"), ("normal", "")] {
        client.run(&format!(
            "BF.INSERT {key} SEED 7 {options} ITEMS Item-{key}"
        ));
    }
    client
        .run("BF.MERGE union a normal")
        .assert_error_contains("case sensitivity");
    client.run_ok("BF.MERGE union a b");
    assert_eq!(
        client.run("BF.MEXISTS union ITEM-A item-b").to_ints(),
        [1, 1]
    );
}

#[test]
fn compat_layout_rejects_option() {
    let (_server, mut client) = Server::start("");
    for command in [
        "BF.RESERVE f 0.01 100 LAYOUT REDISBLOOM NOCASE",
        "BF.RESERVE f 0.01 100 NOCASE LAYOUT GUAVA",
        "CF.RESERVE f 100 NOCASE LAYOUT REDISBLOOM",
    ] {
        client
            .run(command)
            .assert_error_contains("NOCASE is not supported with LAYOUT");
    }
    assert_eq!(client.run("DBSIZE").to_int(), 0);
}
