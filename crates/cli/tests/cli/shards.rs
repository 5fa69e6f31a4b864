//! Tests of `--shards`.

use crate::support::{generate_lines, start_server_and_cli};

#[test]
fn item_is_routed_by_crc32_modulo_shard_count() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin("load f --shards 7", "123456789\n")
        .assert_success();
    // 0xCBF43926 is the CRC-32 of "123456789", the algorithm's standard check value.
    assert_eq!(
        client
            .run(&format!("BF.CHECK f:{}/7 123456789", 0xCBF4_3926_u32 % 7))
            .to_int(),
        1
    );
}

#[test]
fn shards_fit_all_items_without_growth() {
    let (_server, _, cli) = start_server_and_cli();
    cli.write_file("ids", generate_lines("id", 0..200_000));
    cli.run("load f ids --shards 16").assert_success();
    assert!(
        cli.run("check f ids --shards 16").assert_success() == generate_lines("id", 0..200_000)
    );
    let stats = cli.read_stats("f --shards 16");
    assert_eq!(
        (&stats["shards"], &stats["layers"]),
        (&16.into(), &1.into())
    );
    assert!((200_000..210_000).contains(&stats["capacity"].as_u64().unwrap()));
}

#[test]
fn shard_count_mismatch_fails_and_creates_no_key() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin("load many --shards 4 --counting", "ada\n")
        .assert_success();
    cli.run_with_stdin("load one --counting", "ada\n")
        .assert_success();
    for subcommand in [
        "load",
        "load --replace",
        "check",
        "dedupe",
        "remove",
        "stats",
    ] {
        cli.run_with_stdin(&format!("{subcommand} many --shards 3"), "ada\n")
            .assert_error_contains("give --shards 4");
        cli.run_with_stdin(&format!("{subcommand} one --shards 4"), "ada\n")
            .assert_error_contains("leave out --shards");
    }
    client
        .run("BF.EXISTS many ada")
        .assert_error_contains("WRONGTYPE");
    client
        .run("CBF.CHECK many:0/3 ada")
        .assert_error_contains("not found");
    assert_eq!(client.run("DBSIZE").to_int(), 6);
}

#[test]
fn missing_shard_or_manifest_is_error() {
    let (_server, mut client, cli) = start_server_and_cli();
    for (key, deleted_key, expected_error) in [
        ("f", "f:1/2", "f:1/2 is lost"),
        ("g", "g", "left from an earlier filter"),
    ] {
        cli.run_with_stdin(
            &format!("load {key} --shards 2"),
            generate_lines("id", 0..100),
        )
        .assert_success();
        client.run(&format!("DEL {deleted_key}"));
        cli.run_with_stdin(&format!("load {key} --shards 2"), "ada\n")
            .assert_error_contains(expected_error);
    }
    cli.run_with_stdin("check f --shards 2", "ada\n")
        .assert_error_contains("f:1/2 is lost");
}

#[test]
fn shard_count_is_read_from_manifest_or_file() {
    let (_server, _, cli) = start_server_and_cli();
    let ids = generate_lines("id", 0..100);
    cli.write_file("ids", &ids);
    cli.run("load f ids --shards 4 --counting --error 1e-9")
        .assert_success();
    cli.run("load f ids --replace").assert_success();
    cli.run_with_stdin("load f", "ada\n").assert_success();
    assert_eq!(
        cli.run_with_stdin("dedupe f", "ada\nbob\n")
            .assert_success(),
        "bob\n"
    );
    cli.run_with_stdin("remove f", "ada\n").assert_success();
    cli.run("export f file").assert_success();
    cli.run("load file ids --local --replace --allow adds")
        .assert_success();
    cli.run_with_stdin("load file --local", "bob\n")
        .assert_success();
    cli.run("import copy file --assume-current")
        .assert_success();
    for name in ["f", "file --local", "copy"] {
        assert_eq!(cli.read_stats(name)["shards"], 4);
        let absent = cli.run_with_stdin(
            &format!("check {name} --absent"),
            format!("{ids}ada\nbob\n"),
        );
        assert_eq!(absent.assert_success(), "ada\n");
    }
    cli.run("import other file --shards 3")
        .assert_error_contains("give --shards 4");
}
