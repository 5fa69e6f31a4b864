//! Tests of input decoding: character encodings, line terminators, compression and record length.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::support::{RunOutput, generate_lines, start_server_and_cli};

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn compress_zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn compress_xz(bytes: &[u8]) -> Vec<u8> {
    liblzma::encode_all(bytes, 0).unwrap()
}

fn compress_bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn every_encoding_loads_same_items_as_plain_utf8() {
    let (_server, _, cli) = start_server_and_cli();
    // The text spans several read buffers, so characters and line terminators cross buffer
    // boundaries.
    let plain_text = generate_lines("zoë 😀", 0..60_000) + "x\n";
    let windows_text = format!("\u{feff}{}", plain_text.replace('\n', "\r\n"));
    let (prefix, suffix) = plain_text.as_bytes().split_at(100_001);
    let cases = [
        ("clean", plain_text.clone().into_bytes()),
        ("unended", plain_text.trim_end().into()),
        ("windows", windows_text.clone().into()),
        ("mac", plain_text.replace('\n', "\r").into()),
        (
            "spaced",
            plain_text.replace('\n', " \t\n\n \n\u{a0}").into(),
        ),
        ("joined", plain_text.replace('\n', "\n\u{feff}").into()),
        ("little", encode_utf16(&windows_text, u16::to_le_bytes)),
        ("big", encode_utf16(&windows_text, u16::to_be_bytes)),
        (
            "members.gz",
            [compress_gzip(prefix), compress_gzip(suffix)].concat(),
        ),
        (
            "frames.zst",
            [compress_zstd(prefix), compress_zstd(suffix)].concat(),
        ),
        (
            "streams.xz",
            [compress_xz(prefix), compress_xz(suffix)].concat(),
        ),
        (
            "streams.bz2",
            [compress_bzip2(prefix), compress_bzip2(suffix)].concat(),
        ),
        (
            "wide.GZ",
            compress_gzip(&encode_utf16(&windows_text, u16::to_le_bytes)),
        ),
    ];
    for (name, bytes) in cases {
        cli.write_file(name, bytes);
        cli.run(&format!("load {name} {name}")).assert_success();
        assert_eq!(cli.read_stats(name)["capacity"], 60_001, "{name}");
        assert_eq!(cli.count_absent(name, &plain_text), 0, "{name}");
        assert!(
            cli.run(&format!("check clean {name}")).assert_success() == plain_text,
            "{name}"
        );
    }
}

#[test]
fn undecodable_file_is_rejected_with_reason() {
    let (_server, mut client, cli) = start_server_and_cli();
    let (text, compressed) = (
        generate_lines("id", 0..50_000),
        compress_gzip(generate_lines("id", 0..50_000).as_bytes()),
    );
    let truncate_to_half = |compressed: Vec<u8>| compressed[..compressed.len() / 2].to_vec();
    let cases = [
        (
            "unmarked",
            encode_utf16(&text, u16::to_le_bytes),
            "UTF-16 without a byte-order mark",
        ),
        (
            "unmarked --exact",
            encode_utf16(&text, u16::to_be_bytes),
            "UTF-16 without a byte-order mark",
        ),
        (
            "latin",
            [text.as_bytes(), b"zo\xeb\n"].concat(),
            "line 50001 is not UTF-8",
        ),
        ("packed", compressed.clone(), "whose name ends in .gz"),
        (
            "packed --encoding latin1",
            compress_xz(b"a\n"),
            "ends in .xz",
        ),
        ("packed --exact", compress_bzip2(b"a\n"), "ends in .bz2"),
        (
            "twice.gz",
            compress_gzip(&compress_zstd(b"a\n")),
            "ends in .zst",
        ),
        (
            "list.zip",
            b"PK\x03\x04\x14\0\0\0".into(),
            "the input is a .zip file",
        ),
        (
            "list.tar.gz",
            compress_gzip(&[&[0; 257][..], b"ustar\0", &[0; 249]].concat()),
            "the input is a .tar file",
        ),
        (
            "cut.zst",
            truncate_to_half(compress_zstd(text.as_bytes())),
            "cannot read cut.zst",
        ),
        (
            "cut.xz",
            truncate_to_half(compress_xz(text.as_bytes())),
            "cannot read cut.xz",
        ),
        (
            "cut.bz2",
            truncate_to_half(compress_bzip2(text.as_bytes())),
            "cannot read cut.bz2",
        ),
        (
            "sjis --encoding shift_jis",
            b"a\n\x82\n".into(),
            "line 2 is not Shift_JIS",
        ),
        (
            "cut.gz",
            compressed[..compressed.len() / 2].into(),
            "cannot read cut.gz",
        ),
        ("plain.gz", text.clone().into(), "gzip header"),
        (
            "cut-utf16",
            b"\xff\xfea\0\n\0b".into(),
            "line 2 is not UTF-16LE",
        ),
        (
            "lone-surrogate",
            b"\xfe\xff\0a\0\n\xd8\x3d\0b\0\n".into(),
            "line 2 is not UTF-16BE",
        ),
        (
            "accent --encoding ascii",
            "a\ncafé\n".into(),
            "line 2 is not ASCII",
        ),
        (
            "table.parquet",
            b"PAR1\x15\x04\x15\0\0\0PAR1".into(),
            "the input is a Parquet file",
        ),
        (
            "mac --exact",
            text.replace('\n', "\r").into(),
            "carriage returns",
        ),
    ];
    for (args, bytes, expected_error) in cases {
        cli.write_file(args.split(' ').next().unwrap(), bytes);
        cli.run(&format!("load f {args}"))
            .assert_error_contains(expected_error);
    }
    assert_eq!(client.run("DBSIZE").to_int(), 0);
    cli.run_with_stdin("load f", &compressed)
        .assert_error_contains("the input is compressed");
}

#[test]
fn exact_items_are_inserted_unchanged() {
    let (_server, mut client, cli) = start_server_and_cli();
    let items: [&[u8]; 6] = [
        b" a ",
        b"",
        b"b\r",
        "\u{feff}c".as_bytes(),
        b"\xeb",
        b"d\re",
    ];
    let text = items.map(|item| [item, b"\n"].concat()).concat();
    cli.run_with_stdin("load f --exact", &text).assert_success();
    assert_eq!(client.run_with("BF.MEXISTS f", items).to_ints(), [1; 6]);
    assert_eq!(client.run("BF.MEXISTS f a b c d").to_ints(), [0; 4]);
    assert_eq!(
        cli.run_with_stdin("check f --exact", &text).stdout_bytes,
        text
    );
    assert_eq!(
        cli.run_with_stdin("dedupe g --exact", text.repeat(2))
            .stdout_bytes,
        text
    );
}

#[test]
fn exact_preserves_byte_order_mark() {
    let (_server, _, cli) = start_server_and_cli();
    for (key, text) in [
        ("wide", &b"\xff\xfeab\ncd\n"[..]),
        ("marked", b"\xef\xbb\xbfab\ncd\n"),
    ] {
        assert_eq!(
            cli.run_with_stdin(&format!("dedupe {key} --exact"), text)
                .stdout_bytes,
            text
        );
    }
}

#[test]
fn suggested_encoding_loads_every_item() {
    let (_server, _, cli) = start_server_and_cli();
    let (text, items) = (
        b"ada@example.com\r\njos\xe9@example.com\r\n",
        ["ada@example.com", "josé@example.com"],
    );
    cli.assert_load_fails(
        "mails",
        text,
        "line 2 is not UTF-8; name the file's encoding, as in --encoding windows-1252",
    );
    cli.assert_loads_items("mails --encoding windows-1252", text, &items);
    cli.assert_load_fails("mails --encoding utf-8", text, "line 2 is not UTF-8");
    let utf16_without_bom = encode_utf16(&items.join("\r\n"), u16::to_le_bytes);
    cli.assert_load_fails("mails", &utf16_without_bom, "--encoding utf-16le");
    cli.assert_loads_items("mails --encoding utf-16le", &utf16_without_bom, &items);
    cli.assert_loads_items("words", "BZh9\nPK\n%PDF\n", &["BZh9", "PK", "%PDF"]);
}

#[test]
fn mixed_encodings_are_rejected_with_advice_that_preserves_every_line() {
    let (_server, mut client, cli) = start_server_and_cli();
    let items: [&[u8]; 3] = ["señor".as_bytes(), b"jos\xe9", b"ada"];
    cli.assert_load_fails(
        "passwords",
        items.join(&b'\n'),
        "line 2 is not UTF-8, although other lines are; pass --exact",
    );
    cli.run("load f passwords --exact").assert_success();
    assert_eq!(client.run_with("BF.MEXISTS f", items).to_ints(), [1; 3]);
}

#[test]
fn zstd_frame_with_long_window_loads() {
    let (_server, _, cli) = start_server_and_cli();
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(b"a\nb\n").unwrap();
    cli.assert_loads_items("long.zst", encoder.finish().unwrap(), &["a", "b"]);
}

#[test]
fn record_length_limit_is_64_mebibytes() {
    let (_server, _, cli) = start_server_and_cli();
    let max_record = "x".repeat(64 << 20);
    cli.assert_loads_items(
        "longest",
        format!("a\r\n{max_record}\r\nb"),
        &["a", &max_record, "b"],
    );
    for (name, prefix) in [
        ("lines", "a\nxyz"),
        ("hosts", "a\nxyz"),
        ("open.csv", "a\n\"xyz"),
        ("open.json", "1\n\"xyz"),
    ] {
        cli.assert_load_fails(
            name,
            format!("{prefix}{max_record}\n"),
            "line 2 is longer than 64 MiB",
        );
    }
    // A record that never ends is rejected as soon as it exceeds the limit.
    let mut endless_load =
        cli.build_load_from_command("endless --format json", "printf '\"'; yes | tr -d '\\n'");
    RunOutput::from_command(&mut endless_load)
        .assert_error_contains("line 1 is longer than 64 MiB");
}

#[test]
fn cli_and_bulk_text_format_parse_same_items() {
    let (_server, mut client, cli) = start_server_and_cli();
    let fragments = [
        "a", "bc", "é", "😀", " ", "\t", "\u{a0}", "\u{3000}", "\u{85}", "\u{feff}", "\u{1}", "\"",
        ",", "\n", "\n", "\r", "\r\n",
    ];
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Every tenth text is longer than the CLI's read buffer.
        let fragment_count = rng.usize(..if seed % 10 == 0 { 400_000 } else { 100 });
        let text: String = (0..fragment_count)
            .map(|_| fragments[rng.usize(..fragments.len())])
            .collect();
        let mut text = text.into_bytes();
        if seed % 7 == 6 {
            text.insert(rng.usize(..=text.len()), [0, 0xe9][rng.usize(..2)]);
        }
        client.run_ok("FLUSHALL");
        for key in ["cli", "bulk"] {
            client.run_ok(&format!("CBF.RESERVE {key} 1e-12 100000"));
        }
        let load = cli.run_with_stdin("load cli --format lines", &text);
        let reply = client.run_with("CBF.BULKADD bulk TEXT", [&text]);
        assert_eq!(
            load.status.success(),
            reply.try_error().is_none(),
            "seed {seed}"
        );
        if reply.try_error().is_none() {
            // Removing the text through the other parser empties each filter only if both parsers
            // produce the same items.
            let item_count = client.run("CBF.CARD bulk").to_int();
            assert_eq!(
                client.run_with("CBF.BULKDEL cli TEXT", [&text]).to_int(),
                item_count,
                "seed {seed}"
            );
            cli.write_file("items", &text);
            cli.run("remove bulk items --format lines").assert_success();
            for key in ["cli", "bulk"] {
                assert_eq!(
                    client.run(&format!("CBF.CARD {key}")).to_int(),
                    0,
                    "seed {seed}"
                );
            }
        }
    }
}
