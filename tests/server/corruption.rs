//! `RESTORE` rejects corrupt values in Bloomgate's and RedisBloom's formats, and does not allocate
//! the sizes that they declare.

use bloomgate_harness::{Client, Server};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::{
    FAMILIES, add_items, decode_base64, encode_dump_payload, read_json_fixture, strip_dump_footer,
    to_cuckoo_syntax,
};

/// Restores the serialized `value` to the key `copy`. Returns true on success.
fn try_restore(client: &mut Client, value: &[u8]) -> bool {
    client
        .run_with(
            "RESTORE copy 0",
            [&encode_dump_payload(value)[..], b"REPLACE"],
        )
        .try_error()
        .is_none()
}

fn assert_low_peak_memory(client: &mut Client) {
    assert!(client.read_info_number("memory", "used_memory_peak") < 30e6);
}

/// The offset of the module's data, after the RDB type byte and the module id. The server validates
/// those two fields, and old servers do so incompletely.
const MODULE_DATA_OFFSET: usize = 10;

#[track_caller]
fn assert_recently_logged(server: &Server, expected_error: &str) {
    let log = server.read_log();
    let mut last_lines = log.lines().rev().take(3);
    assert!(
        last_lines.any(|line| line.contains(expected_error)),
        "expected {expected_error:?} in the last 3 lines of the log: {log}"
    );
}

#[test]
fn bit_flips_and_truncations_are_rejected() {
    let (_server, mut client) = Server::start("--rdbcompression no");
    for family in FAMILIES {
        // The seed is fixed, because with some seeds the truncated bytes equal the footer bytes
        // that replace them.
        client.run_ok(&to_cuckoo_syntax(&format!(
            "{family}.RESERVE {family} 0.01 100 SEED 1"
        )));
        add_items(&mut client, family, family, 0..120);
        let value = strip_dump_footer(&client.run(&format!("DUMP {family}")).to_bytes()).to_vec();
        assert!(try_restore(&mut client, &value));
        for offset in MODULE_DATA_OFFSET..value.len() {
            assert!(
                !try_restore(&mut client, &value[..offset]),
                "value truncated to {offset} bytes was restored"
            );
            // The server parses the two-byte length of a string itself. A flip in the top two bits
            // changes the length encoding, and can make the server allocate gigabytes.
            let is_length_prefix = offset == MODULE_DATA_OFFSET + 1
                || value[offset + 1..].iter().take(7).eq(b"BLMGAT\x01")
                || value[offset..].get(2..8) == Some(b"BLMGAT");
            for bit in (0..8).filter(|bit| !is_length_prefix || *bit < 6) {
                let mut corrupted = value.clone();
                corrupted[offset] ^= 1 << bit;
                assert!(
                    !try_restore(&mut client, &corrupted),
                    "value with bit {bit} of byte {offset} flipped was restored"
                );
            }
        }
    }
    assert_low_peak_memory(&mut client);
}

#[test]
fn invalid_header_with_valid_checksum_is_rejected() {
    let (server, mut client) = Server::start("--rdbcompression no");
    client.run("BF.ADD k a");
    // A DUMP would have the short form, so the value is assembled from the filter's chunks.
    let mut value = client.run("DUMP k").to_bytes()[..MODULE_DATA_OFFSET].to_vec();
    for (_, chunk) in client.scan_dump("BF", "k") {
        const STRING_OPCODE: u8 = 5;
        const LENGTH_14_BITS: u16 = 0x4000;
        value.push(STRING_OPCODE);
        value.extend((LENGTH_14_BITS | chunk.len() as u16).to_be_bytes());
        value.extend(chunk);
    }
    value.push(0);
    assert!(try_restore(&mut client, &value));
    let header_start = value
        .windows(6)
        .position(|bytes| bytes == b"BLMGAT")
        .unwrap();
    let header_end = header_start + 111;
    assert_eq!(
        value[header_end..header_end + 8],
        xxh3_64(&value[header_start..header_end]).to_le_bytes()
    );
    // Each case has an offset in the header chunk (see docs/reference/format.md), the bytes to
    // write there, and the expected log message.
    let cases: [(usize, &[u8], &str); 8] = [
        (6, &[4], "upgrade Bloomgate"),
        (26, &[4], "truncated"),
        (43, &[9], "layout is unknown"),
        (
            49,
            &[
                9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x7b, 0x14, 0xae, 0x47, 0xe1, 0x7a, 0x84, 0x3f, 9, 0,
                0, 0, 0, 0, 0, 0, 9, 0,
            ],
            "truncated",
        ),
        (59, &f64::NAN.to_le_bytes(), "has fp_rate=NaN"),
        (85, &[101], "over its capacity"),
        (
            101,
            &(1u64 << 37).to_le_bytes(),
            "more bytes than are available",
        ),
        (110, &[9], "out of range"),
    ];
    for (offset, bytes, expected_error) in cases {
        let mut corrupted = value.clone();
        corrupted[header_start + offset..][..bytes.len()].copy_from_slice(bytes);
        let checksum = xxh3_64(&corrupted[header_start..header_end]);
        corrupted[header_end..header_end + 8].copy_from_slice(&checksum.to_le_bytes());
        assert!(!try_restore(&mut client, &corrupted));
        assert_recently_logged(&server, expected_error);
    }
    assert_low_peak_memory(&mut client);
}

#[test]
fn corrupt_redisbloom_values_are_rejected() {
    let (server, mut client) = Server::start("");
    let fixture = read_json_fixture("redisbloom/filters.json")
        .into_iter()
        .find(|filter| filter["key"] == "autocreated")
        .unwrap();
    let value = strip_dump_footer(&decode_base64(&fixture["dump"])).to_vec();
    assert!(try_restore(&mut client, &value));
    assert!((MODULE_DATA_OFFSET..value.len()).all(|len| !try_restore(&mut client, &value[..len])));
    // The offsets are those of the encoding version (9), the total item count (12), the layer count
    // (14), the flags (16) and the first layer's hash count (32).
    let cases = [
        (9, 1, "version 1"),
        (9, 0, "version 0"),
        (9, 5, "version 5"),
        (9, 102, "upgrade"),
        (12, 7, "add up"),
    ];
    for (offset, byte, expected_error) in cases.into_iter().chain([
        (14, 63, "truncated"),
        (14, 0, "number of layers"),
        (16, 1, "32-bit hash"),
        (32, 9, "disagree"),
    ]) {
        let mut corrupted = value.clone();
        corrupted[offset] = byte;
        assert!(!try_restore(&mut client, &corrupted));
        assert_recently_logged(&server, expected_error);
    }

    let header = decode_base64(&fixture["scandump"][0]["data"]);
    for len in 0..header.len() {
        client
            .run_with("BF.LOADCHUNK new 1", [&header[..len]])
            .assert_error_contains("bad data");
    }
    for (declared_bytes, expected_error) in [
        (1u64 << 60, Some("bad data")),
        (1 << 43, Some("OOM")),
        (1 << 30, None),
    ] {
        let mut corrupted = header.clone();
        corrupted[20..36].copy_from_slice(
            [
                declared_bytes.to_le_bytes(),
                (declared_bytes * 8).to_le_bytes(),
            ]
            .as_flattened(),
        );
        let reply = client.run_with("BF.LOADCHUNK new 1", [corrupted]);
        expected_error.map_or_else(
            || assert_eq!(reply.to_text(), "OK"),
            |fragment| reply.assert_error_contains(fragment),
        );
    }
    assert_low_peak_memory(&mut client);
}
