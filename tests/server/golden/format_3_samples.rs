//! The sample filters whose states or commands need format 3.

use bloomgate_filter::embed::{BitBuilder, BloomTable, FilterConfig, Slices, layouts};
use bloomgate_harness::{Client, generate_items};

use crate::support::{FAMILIES, add_items, to_cuckoo_syntax};

/// The start of the AOF: a loss event, and an insert into a missing key, which makes that diverge.
pub const REPLAYED_COMMANDS: [&str; 4] = [
    "GBF.RESERVE promoted 0.01 100 SEED 5",
    "GBF.ADD promoted item:1",
    "GBF.MARKSTALE promotion 1700000000000",
    "GBF.INSERT diverged NOCREATE ITEMS a",
];

pub fn create_format_3_filters(client: &mut Client) {
    for family in FAMILIES {
        let mut create_filter = |state: &str, options: &str| {
            let key = format!("{state}-{family}");
            client.run_ok(&to_cuckoo_syntax(&format!(
                "{family}.RESERVE {key} 0.01 {options}"
            )));
            key
        };
        let keys = [
            create_filter("nocase", "1000 NOCASE"),
            create_filter("stale", "100"),
            create_filter("stale-reloading", "100"),
            create_filter("tracked", "100 FILLING"),
        ];
        let [nocase_key, stale_key, reloading_key, tracked_key] = &keys;
        let uppercase_items = generate_items("ITEM", 0..500);
        client
            .run_with(
                &format!("{family}.INSERT {nocase_key} ITEMS"),
                uppercase_items,
            )
            .to_ints();
        for key in [stale_key, reloading_key] {
            add_items(client, family, key, 0..300);
            client.run_ok(&format!("{family}.SETSTALE {key} YES"));
        }
        client
            .run(&format!("{family}.REBUILD {reloading_key} START LOADER"))
            .to_int();
        let id = client
            .run(&format!(
                "{family}.REBUILD {tracked_key} START LOADER TRACKED"
            ))
            .to_int();
        client
            .run(&format!(
                "{family}.BULKADD {tracked_key} LINES LOADER item:1"
            ))
            .to_int();
        client.run_ok(&format!("{family}.REBUILD {tracked_key} FINISH {id}"));
    }
    for (key, options, item_count) in [
        ("valkey", "0.01 100 LAYOUT VALKEY", 3_000),
        ("sparse", "1e-6 5000", 40),
        ("sparse-fixed", "0.001 2000 NONSCALING NOCASE", 20),
        ("sparse-window", "0.01 2000 WINDOW 4294967296", 20),
        ("full-default", "0.01 100", 90),
    ] {
        client.run_ok(&format!("BF.RESERVE {key} {options}"));
        add_items(client, "BF", key, 0..item_count);
    }
    load_bit_ranges(client, "bits", usize::MAX);
    load_bit_ranges(client, "bits-interrupted", 1);
}

/// Finishes an initial load of `key` after at most `max_range_count` of its two ranges of bits.
fn load_bit_ranges(client: &mut Client, key: &str, max_range_count: usize) {
    client.run_ok(&format!("BF.RESERVE {key} 0.01 200000 SEED 3 FILLING"));
    let id = client
        .run(&format!("BF.REBUILD {key} START LOADER"))
        .to_int();
    let config = FilterConfig::new(layouts::BLOCKED, 200_000, 0.01).seed(3);
    let mut builder = BitBuilder::new(&config.validate::<BloomTable>().unwrap()).unwrap();
    let items: Vec<String> = generate_items("item", 0..3_000).collect();
    let hashes = builder.hash_items(Slices(items.iter().map(String::as_bytes)));
    builder.insert_hashes(&hashes).unwrap();
    let mut commands = Vec::new();
    _ = builder.try_for_each_range(|range| {
        let command = format!(
            "BF.REBUILD {key} BITS {id} {} {} {}",
            range.shape_id, range.item_count, range.first_block
        );
        commands.push((command, range.bits.to_vec()));
        Ok::<_, ()>(())
    });
    assert_eq!(commands.len(), 2);
    for (command, bits) in commands.into_iter().take(max_range_count) {
        assert_eq!(client.run_with(&command, [bits]).to_text(), "OK");
    }
    client.run_ok(&format!("BF.REBUILD {key} FINISH {id}"));
}
