//! Replaying an AOF of RedisBloom or valkey-bloom loses no add, regardless of the release and the
//! settings that wrote it.

use bloomgate_harness::{Client, Server, generate_items, module_path};
use serde_json::Value;

use crate::support::{
    AOF_ARGS, add_items, assert_fp_rate, configure_redisbloom, count_present, decode_base64,
    encode_command_lines, encode_loadchunk_commands, find_false_positives, get_digest,
    get_key_digest, read_json_fixture, start_from_aof,
};

fn generate_add_commands(numbers: std::ops::Range<u64>) -> impl Iterator<Item = String> {
    generate_items("BF.ADD k item", numbers)
}

/// Creates a filter with 20,000 items in RedisBloom's layout at the key `source`, and returns its
/// chunks.
fn create_and_dump_filter(client: &mut Client, capacity: u64) -> Vec<(i64, Vec<u8>)> {
    client.run_ok(&format!(
        "BF.RESERVE source 0.01 {capacity} LAYOUT REDISBLOOM"
    ));
    add_items(client, "BF", "source", 0..20_000);
    client.scan_dump("BF", "source")
}

#[test]
fn chunks_after_rewrite_during_load_are_applied() {
    let (_server, mut client) = Server::start("");
    let chunks = create_and_dump_filter(&mut client, 2_000_000);
    let (first_chunks, remaining_chunks) = chunks.split_at(2);
    // The rewritten AOF contains the complete filter, with zeros in the chunks that had not
    // arrived.
    let zeroed_chunks: Vec<_> = remaining_chunks
        .iter()
        .map(|(cursor, chunk)| (*cursor, vec![0; chunk.len()]))
        .collect();
    let aof = [
        first_chunks,
        &zeroed_chunks,
        &[(1, vec![]), (5, vec![])],
        remaining_chunks,
    ]
    .map(|chunks| encode_loadchunk_commands("BF", "k", chunks))
    .concat();
    let server = start_from_aof(&aof);
    assert_eq!(
        get_key_digest(&mut server.connect(), "k"),
        get_key_digest(&mut client, "source")
    );
    server
        .connect()
        .run_with(
            &format!("BF.LOADCHUNK k {}", remaining_chunks[0].0),
            [&remaining_chunks[0].1],
        )
        .assert_error_contains("complete");
}

#[test]
fn add_during_load_is_applied() {
    let (_server, mut client) = Server::start("");
    let chunks = create_and_dump_filter(&mut client, 2_000_000);
    let server = start_from_aof(
        &[
            encode_loadchunk_commands("BF", "k", &chunks[..2]),
            encode_command_lines(generate_add_commands(30_000..31_000)),
        ]
        .concat(),
    );
    assert_eq!(
        count_present(&mut server.connect(), "BF", "k", 30_000..31_000),
        1_000
    );
}

#[test]
#[ignore = "needs REDISBLOOM_SO: make test-redisbloom"]
fn redisbloom_aof_rewritten_during_load_loses_no_item() {
    let chunks = create_and_dump_filter(&mut Server::start("").0.connect(), 80_000_000);
    let mut server = configure_redisbloom().args(AOF_ARGS).start();
    let (first_chunks, remaining_chunks) = chunks.split_at(chunks.len() / 2);
    server.connect().load_chunks("BF", "k", first_chunks);
    server.rewrite_aof();
    server.connect().load_chunks("BF", "k", remaining_chunks);
    assert_eq!(
        count_present(
            &mut server.restart_with(module_path()),
            "BF",
            "k",
            0..20_000
        ),
        20_000
    );
}

#[test]
fn filter_larger_on_primary_accepts_adds_and_keeps_fp_rate() {
    // RedisBloom 2 does not cap the false-positive rate. The second filter has the primary's
    // default capacity, which the AOF does not record.
    for (create_command, fp_rate) in [
        ("BF.RESERVE k 0.5 10000 NONSCALING", 0.5),
        ("BF.INSERT k NONSCALING ITEMS item:0", 0.02),
    ] {
        let mut server = start_from_aof(&encode_command_lines(
            [create_command.to_owned()]
                .into_iter()
                .chain(generate_add_commands(0..20_000)),
        ));
        let mut client = server.connect();
        assert_eq!(count_present(&mut client, "BF", "k", 0..20_000), 20_000);
        assert_fp_rate(
            find_false_positives(&mut client, "BF", "k", 20_000).len(),
            20_000,
            fp_rate,
        );
        assert!(client.run("BF.INFO k").get_field("Expansion rate").is_nil());
        let expected = get_digest(&mut client);
        server.rewrite_aof();
        assert_eq!(get_digest(&mut server.restart()), expected);
    }
}

#[test]
fn filter_at_redisbloom_growth_limit_accepts_every_add() {
    let aof_commands = ["BF.RESERVE k 0.01 1 EXPANSION 1".to_owned()]
        .into_iter()
        .chain(generate_add_commands(0..5_000));
    assert_eq!(
        count_present(
            &mut start_from_aof(&encode_command_lines(aof_commands)).connect(),
            "BF",
            "k",
            0..5_000
        ),
        5_000
    );
}

#[test]
fn valkey_bloom_seed_is_not_parsed_as_option() {
    let digests = b"xnice".map(|seed_byte| {
        let seed = String::from_utf8(vec![seed_byte; 32]).unwrap();
        let create_command = format!(
            "BF.INSERT k CAPACITY 100 ERROR 0.01 TIGHTENING 0.5 SEED {} EXPANSION 3",
            "s".repeat(32)
        );
        let aof_commands = [
            // An add is propagated with its options, which Bloomgate's own syntax can lack.
            create_command.clone(),
            format!("BF.INSERT k CAPACITY +1 SEED {seed} ITEMS a"),
            create_command.replace(" k ", " reserved "),
        ];
        let server = start_from_aof(&encode_command_lines(
            aof_commands
                .into_iter()
                .chain(generate_add_commands(0..1_000)),
        ));
        let mut client = server.connect();
        assert_eq!(
            (
                count_present(&mut client, "BF", "k", 0..1_000),
                client.run("BF.EXISTS k a").to_int()
            ),
            (1_000, 1)
        );
        assert_eq!(client.run("BF.INFO reserved EXPANSION").to_ints(), [3]);
        get_digest(&mut client)
    });
    assert!(digests.iter().all(|digest| *digest == digests[0]));
}

#[test]
fn filters_of_releases_2_0_and_2_2_load() {
    let (_server, mut client) = Server::start("");
    for fixture in read_json_fixture("redisbloom/older-releases.json")
        .iter()
        .filter(|fixture| fixture["key"] != "cuckoo")
    {
        let payload = decode_base64(&fixture["dump"]);
        assert_eq!(
            client
                .run_with("RESTORE k 0", [&payload[..], b"REPLACE"])
                .to_text(),
            "OK"
        );
        client.run_ok("DEBUG RELOAD");
        let item_count = fixture["n"].as_u64().unwrap();
        assert_eq!(
            count_present(&mut client, "BF", "k", 0..item_count),
            item_count
        );
        assert_eq!(
            Value::from(find_false_positives(&mut client, "BF", "k", 5_000)),
            fixture["false_positives"]
        );
        add_items(&mut client, "BF", "k", 0..5_000);
        assert_eq!(count_present(&mut client, "BF", "k", 0..5_000), 5_000);
    }
}

#[test]
fn batch_that_overflows_nonscaling_filter_is_applied() {
    let items = Vec::from_iter(generate_items("item", 0..200)).join(" ");
    let server = start_from_aof(&encode_command_lines([
        "BF.RESERVE k 0.01 50 NONSCALING LAYOUT REDISBLOOM".to_owned(),
        format!("BF.INSERT k NONSCALING ITEMS {items}"),
    ]));
    assert_eq!(count_present(&mut server.connect(), "BF", "k", 0..200), 200);
}
