//! Creates a sample filter of every type, layout and state.
//!
//! `golden/writer.rs` wrote the golden files with these functions, so the key names and items are frozen.

use bloomgate_harness::{Client, generate_items};

use super::fixtures::read_fixture;
use super::items::add_items;
use super::ribbon::load_ribbon_filter;
use super::syntax::{FAMILIES, to_cuckoo_syntax};

/// Creates the sample filters, using every write command.
pub fn create_sample_filters(client: &mut Client) {
    create_sample_filters_with_capacity(client, 1_500_000);
}

/// Creates the sample filters. The filter at the key `large` has the capacity `large_capacity`.
pub fn create_sample_filters_with_capacity(client: &mut Client, large_capacity: u64) {
    let bloom_filters = [
        ("grown", "0.01 10 EXPANSION 3"),
        ("fixed", "1e-7 5000 NONSCALING"),
        ("large", &format!("0.001 {large_capacity}")),
        ("window", "0.01 1000 WINDOW 3600"),
        ("classic", "BITS 65536 HASHES 4"),
        ("guava", "0.01 5000 LAYOUT GUAVA"),
        ("redisbloom", "0.01 100 LAYOUT REDISBLOOM"),
        ("rebuilding", "0.01 100 LAYOUT REDISBLOOM"),
        ("rebuilt", "0.01 100"),
        ("cleared", "0.01 100"),
        ("part", "0.01 9000 SEED 1"),
    ];
    for (key, options) in bloom_filters {
        client.run_ok(&format!("BF.RESERVE {key} {options}"));
        add_items(client, "BF", key, 0..3_000);
    }
    client.run("BF.REBUILD rebuilding START").to_int();
    let rebuild_id = client.run("BF.REBUILD rebuilt START 0.001 500").to_int();
    for key in ["rebuilding", "rebuilt", "auto"] {
        add_items(client, "BF", key, 2_500..3_500);
    }
    client.run_ok(&format!("BF.REBUILD rebuilt FINISH {rebuild_id}"));
    client.run_ok("BF.CLEAR cleared");
    client
        .run("BF.INSERT inserted CAPACITY 9000 SEED 1 ITEMS a b c")
        .to_ints();
    client.run("BF.INSERT inserted WINDOW 5 ITEMS d").to_ints();
    client.run_ok("BF.MERGE merged part inserted");
    client
        .run_with("BF.BULKADD bulk LINES", ["a\r\n\r\nb"])
        .to_int();
    client
        .run_with("BF.IMPORT imported GUAVA", [read_fixture("guava/urls.bin")])
        .to_text();
    client
        .run_with(
            "BF.INSERT full CAPACITY 10 NONSCALING ITEMS",
            generate_items("item", 0..50),
        )
        .to_list();

    for numbers in [0..3_000, 0..2_000, 0..1_000, 0..100] {
        add_items(client, "CBF", "counting", numbers);
    }
    client.count_positive("CBF.MDEL counting", generate_items("item", 500..2_500));
    client.run("CBF.DEL counting item:1").to_int();
    client
        .run_with("CBF.BULKDEL counting LINES", ["item:2\nitem:3"])
        .to_int();
    for (family, key) in [("BF", "large"), ("BF", "redisbloom"), ("CBF", "counting")] {
        let chunks = client.scan_dump(family, key);
        client.load_chunks(
            family,
            &format!("loading-{key}"),
            &chunks[..chunks.len() / 2],
        );
        client.load_chunks(family, &format!("loaded-{key}"), &chunks);
    }
    create_format_2_filters(client);
    client.run("PEXPIREAT grown 4102444800000").to_int();
}

/// Creates the states that format 1 cannot encode, and runs the commands that its AOFs lack.
fn create_format_2_filters(client: &mut Client) {
    create_cuckoo_filters(client);
    create_ribbon_filters(client);
    for family in FAMILIES {
        let format_key = |state: &str| format!("{state}-{family}");
        for state in ["filling", "taken-over", "filled", "refilling"] {
            client.run_ok(&to_cuckoo_syntax(&format!(
                "{family}.RESERVE {} 0.01 100 FILLING",
                format_key(state)
            )));
        }
        for state in ["taken-over", "filled", "refilling"] {
            let key = format_key(state);
            client
                .run(&format!("{family}.REBUILD {key} START 0.001 200"))
                .to_int();
            client
                .run_with(&format!("{family}.BULKADD {key} LINES LOADER"), ["a\nb"])
                .to_int();
            let rebuild_id = client
                .run(&format!("{family}.REBUILD {key} START"))
                .to_int();
            if state != "taken-over" {
                client.run_ok(&format!("{family}.REBUILD {key} FINISH {rebuild_id}"));
            }
        }
        client
            .run(&format!(
                "{family}.REBUILD {} START LOADER",
                format_key("refilling")
            ))
            .to_int();
        for state in ["filling", "refilling"] {
            add_items(client, family, &format_key(state), 0..500);
        }
    }
    add_items(client, "BF", "owing", 0..500);
    client.run("BF.REBUILD owing START LOADER").to_int();
    for family in FAMILIES {
        client
            .run_with(
                &format!("{family}.BULKADD partial-{family} TEXT NX PARTIAL"),
                [" item:1\ritem:1\ritem:2"],
            )
            .to_bytes();
    }
    client
        .run("CBF.INSERT once NX TTL 4000000000 ITEMS a a b")
        .to_ints();
    client
        .run("BF.INSERT unrenewed WINDOW 4294967296 NORENEW ITEMS a")
        .to_ints();
}

fn create_cuckoo_filters(client: &mut Client) {
    let cuckoo_filters = [
        ("cuckoo", "10 ERROR 0.05"),
        ("cuckoo-fixed", "2000 ERROR 1e-9 BUCKETSIZE 4 EXPANSION 0"),
        ("cuckoo-redisbloom", "500 LAYOUT REDISBLOOM"),
        ("cuckoo-rebuilding", "500 LAYOUT REDISBLOOM"),
    ];
    for (key, options) in cuckoo_filters {
        client.run_ok(&format!("CF.RESERVE {key} {options}"));
        for numbers in [0..1_000, 0..100, 1_000..3_000] {
            client
                .run_with(
                    &format!("CF.INSERT {key} ITEMS"),
                    generate_items("item", numbers),
                )
                .to_ints();
        }
        client.count_positive(&format!("CF.MDEL {key}"), generate_items("item", 50..700));
        client.run(&format!("CF.ADDNX {key} late")).to_int();
        client.run_ok(&format!("CF.COMPACT {key}"));
        client.run(&format!("CF.DEL {key} item:1")).to_int();
        let chunks = client.scan_dump("CF", key);
        client.load_chunks("CF", &format!("loading-{key}"), &chunks[..chunks.len() / 2]);
        client.load_chunks("CF", &format!("loaded-{key}"), &chunks);
    }
    client.run("CF.REBUILD cuckoo-rebuilding START").to_int();
    for key in ["cuckoo-rebuilding", "cuckoo-auto"] {
        client
            .run(&format!("CF.INSERTNX {key} ITEMS a b a"))
            .to_ints();
    }
}

fn create_ribbon_filters(client: &mut Client) {
    load_ribbon_filter(client, "list-small", 0..20, 0.01);
    for key in [
        "list",
        "list-grown",
        "list-cleared",
        "list-reloading",
        "list-joined",
        "list-source",
    ] {
        load_ribbon_filter(
            client,
            key,
            0..3_000,
            if key == "list" { 1e-6 } else { 0.01 },
        );
    }
    client.run_ok("BF.CLEAR list-cleared");
    client.run_ok("BF.RESERVE list-filling 0.01 3000 LAYOUT COMPACT FILLING");
    client.run("BF.REBUILD list-reloading START").to_int();
    client
        .run("BF.REBUILD list-reloading START 0.001 5000 COMPACT")
        .to_int();
    let rebuild_id = client.run("BF.REBUILD list-joined START").to_int();
    for key in [
        "list-grown",
        "list-filling",
        "list-reloading",
        "list-joined",
    ] {
        add_items(client, "BF", key, 2_900..3_400);
    }
    client.run_ok(&format!(
        "BF.REBUILD list-joined FINISH {rebuild_id} FROM list-source"
    ));
    add_items(client, "BF", "list-joined", 3_400..3_500);
    let chunks = client.scan_dump("BF", "list-joined");
    client.load_chunks("BF", "list-loading", &chunks[..2]);
}
