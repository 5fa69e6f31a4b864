//! Writes the golden files of a new format version.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use bloomgate_harness::repository_root;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::format_3_samples::{REPLAYED_COMMANDS, create_format_3_filters};
use super::{describe_filters, get_family, list_dumpable_keys, new_server_builder};
use crate::support::{
    AOF_ARGS, create_sample_filters_with_capacity, encode_command_lines, encode_loadchunk_commands,
};

fn write_gzip_file(directory: &Path, name: &str, contents: &[u8]) {
    let file = File::create(directory.join(format!("{name}.gz"))).unwrap();
    let mut encoder = GzEncoder::new(file, Compression::best());
    encoder.write_all(contents).unwrap();
    encoder.finish().unwrap();
}

#[test]
#[ignore = "writes the golden files of a new format version; run once on Redis 6.2, whose files every server can read"]
fn write_golden_files() {
    let format_text = std::env::var("GOLDEN_FORMAT").unwrap_or_default();
    let format: u8 = format_text
        .parse()
        .expect("GOLDEN_FORMAT must be the new format's number");
    let directory = repository_root().join(format!("tests/data/format-{format}"));
    std::fs::create_dir(&directory)
        .expect("the format's directory must not exist: golden files are never overwritten");
    // The window lasts 136 years, so its three generations do not expire while the files are in
    // use.
    let window_commands = ["BF.RESERVE aged 0.01 20 WINDOW 4294967296 SEED 7".to_owned()]
        .into_iter()
        .chain((0..3u64).flat_map(|quarter| {
            [
                format!(
                    "BF.ROTATE aged {}",
                    1_700_000_000_000 + (quarter << 30) * 1_000
                ),
                format!("BF.MADD aged item:{quarter} item:9"),
            ]
        }));
    let aof = encode_command_lines(
        REPLAYED_COMMANDS
            .map(String::from)
            .into_iter()
            .chain(window_commands),
    );
    let server = new_server_builder(format)
        .args(AOF_ARGS)
        .args("--aof-use-rdb-preamble no")
        .file("appendonly.aof", &aof)
        .start();
    let mut client = server.connect();
    create_sample_filters_with_capacity(&mut client, 5_000);
    create_format_3_filters(&mut client);
    client.run("DEL window");
    let save_golden_file = |source_name: &str, golden_name: &str| {
        write_gzip_file(
            &directory,
            golden_name,
            &std::fs::read(server.dir().join(source_name)).unwrap(),
        );
    };
    save_golden_file("appendonly.aof", "commands.aof");
    server.rewrite_aof();
    save_golden_file("appendonly.aof", "rewritten.aof");
    client.run_ok("SAVE");
    save_golden_file("dump.rdb", "dump.rdb");

    let (descriptions, mut loadchunk_commands) =
        (describe_filters(&mut client, format), Vec::new());
    for key in list_dumpable_keys(&descriptions) {
        let family = get_family(&mut client, key);
        let chunks = client.scan_dump(family, key);
        loadchunk_commands.extend(encode_loadchunk_commands(family, key, &chunks));
    }
    write_gzip_file(&directory, "scandump.resp", &loadchunk_commands);
    let lines: Vec<String> = descriptions.iter().map(Value::to_string).collect();
    std::fs::write(
        directory.join("expected.json"),
        format!("[\n{}\n]\n", lines.join(",\n")),
    )
    .unwrap();
}
