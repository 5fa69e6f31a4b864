//! Tests of `--local`, which operates on filter files without a server.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

use bloomgate_filter::{CuckooFilter, Filter, ListBuilder};

use crate::support::{Cli, RunOutput, generate_lines, run_after_builtin, start_server_and_cli};

#[test]
fn every_kind_supports_load_check_and_replace() {
    let cli = Cli::new("not a URL");
    cli.write_file("first", generate_lines("id", 0..20_000));
    cli.write_file("second", generate_lines("id", 2_000..22_000));
    for (index, (kind, shards)) in [
        ("", ""),
        ("--compact", ""),
        ("--compact", "--shards 3"),
        ("--cuckoo", ""),
        ("--counting", "--shards 2"),
    ]
    .iter()
    .enumerate()
    {
        let file = format!("{index}.bloom --local {shards}");
        cli.run(&format!("load {file} first {kind} --error 1e-9"))
            .assert_success();
        let stats = cli.read_stats(&file);
        assert_eq!(stats["items"], 20_000);
        cli.run_with_stdin(&format!("load {file}"), "more\n")
            .assert_success();
        assert_eq!(
            cli.count_absent(&file, &(generate_lines("id", 0..22_000) + "more\n")),
            2_000
        );

        cli.run_with_stdin(&format!("load {file} --replace --allow pipe,adds"), "one\n")
            .assert_error_contains("--allow shrink");
        RunOutput::from_command(&mut cli.build_load_from_command(&file, "echo lost; exit 1"))
            .assert_error_contains("failed");
        assert_eq!(cli.count_absent(&file, "id:0\nlost\n"), 1);
        cli.run(&format!("load {file} second --replace --allow adds"))
            .assert_success();
        assert_eq!(
            cli.count_absent(&file, &(generate_lines("id", 0..22_000) + "more\n")),
            2_001
        );
        assert_eq!(cli.read_stats(&file)["layout"], stats["layout"]);
    }
    assert_eq!(std::fs::read_dir(cli.dir.path()).unwrap().count(), 7);
    let plan: serde_json::Value =
        serde_json::from_str(&cli.run("plan 1% 100M --compact --json").assert_success()).unwrap();
    assert!(plan["bytes"].as_u64().unwrap() <= 96_000_000);
}

#[test]
fn server_cli_and_library_share_file_format() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin(
        "load made.bloom --local --compact --error 1e-9",
        generate_lines("id", 0..5_000),
    )
    .assert_success();
    cli.run("import f made.bloom").assert_success();
    client.run("BF.ADD f later");
    client.run("CF.INSERT deleting ERROR 1e-9 ITEMS later");
    client.run("BF.INSERT foreign ERROR 1e-9 LAYOUT REDISBLOOM ITEMS later");
    client.run("BF.INSERT window ERROR 1e-9 WINDOW 900 ITEMS later");
    for key in ["f", "deleting", "foreign", "window"] {
        cli.run(&format!("export {key} {key}.bloom"))
            .assert_success();
        assert_eq!(
            cli.run_with_stdin(&format!("check {key}.bloom --local"), "never\nlater\n")
                .assert_success(),
            "later\n"
        );
    }
    let open_file = |name: &str| File::open(cli.resolve_path(name)).unwrap();
    let static_filter = Filter::read_from(open_file("f.bloom")).unwrap();
    assert!(
        static_filter.contains("id:7")
            && static_filter.contains("later")
            && !static_filter.contains("never")
    );
    assert!(
        CuckooFilter::read_from(open_file("deleting.bloom"))
            .unwrap()
            .contains("later")
    );
    assert!(Filter::read_from(open_file("deleting.bloom")).is_err());

    let mut builder = ListBuilder::new(1e-9, 1).unwrap();
    builder.insert("ada").unwrap();
    builder
        .build()
        .unwrap()
        .export_to(File::create(cli.resolve_path("library.bloom")).unwrap())
        .unwrap();
    cli.run("import library library.bloom").assert_success();
    assert_eq!(client.run("BF.MCHECK library ada bob").to_ints(), [1, 0]);
}

#[test]
fn invalid_filter_file_is_rejected_and_unchanged() {
    let (_server, mut client, cli) = start_server_and_cli();
    cli.run_with_stdin(
        "load whole --local --compact",
        generate_lines("id", 0..5_000),
    )
    .assert_success();
    let mut bytes = std::fs::read(cli.resolve_path("whole")).unwrap();
    cli.write_file("cut", &bytes[..bytes.len() - 1]);
    bytes[1_000] ^= 1;
    cli.write_file("corrupt", bytes);
    cli.write_file("list.txt", "ada\n");
    for (name, expected_error) in [
        ("cut", "truncated"),
        ("corrupt", "checksum"),
        ("list.txt", "not a file that"),
        ("whole --shards 2", "leave out --shards"),
    ] {
        for command in ["check", "load", "stats"] {
            cli.run_with_stdin(&format!("{command} {name} --local"), "id:1\n")
                .assert_error_contains(expected_error);
        }
    }
    assert_eq!(
        std::fs::read(cli.resolve_path("list.txt")).unwrap(),
        b"ada\n"
    );
    client.run_ok("BF.RESERVE filling 0.01 10 FILLING");
    cli.run("export filling filling.bloom").assert_success();
    cli.run_with_stdin("check filling.bloom --local", "a\n")
        .assert_error_contains("filling");
}

#[test]
fn slower_concurrent_load_fails_without_overwriting() {
    let cli = Cli::new("not a URL");
    cli.run_with_stdin("load f --local --error 1e-9", "old\n")
        .assert_success();
    let executable = &cli.executable;
    let concurrent_load = format!("echo quick | {executable} load f --local >&2; echo slow");
    RunOutput::from_command(&mut cli.build_load_from_command("f --local", &concurrent_load))
        .assert_error_contains("another program has written it");
    assert_eq!(
        cli.run_with_stdin("check f --local", "old\nquick\nslow\n")
            .assert_success(),
        "old\nquick\n"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn capacity_above_memory_limit_fails_before_allocation() {
    let cli = Cli::new("not a URL");
    cli.write_file("ids", "ada\n");
    for (options, expected_error) in [
        ("--capacity 1e12", "more than the memory limit"),
        ("--capacity 1e12 --counting", "more than the memory limit"),
        ("--capacity 1e12 --cuckoo", "more than the memory limit"),
        (
            "--capacity 1e12 --shards 10000",
            "more than the memory limit",
        ),
        (
            "--capacity 1e9",
            "the capacity 1,000,000,000 at the error rate 0.01 needs",
        ),
    ] {
        // The address space limit also protects the machine if the check regresses.
        let args = format!("load f ids --local {options}");
        run_after_builtin(&cli, "ulimit -v 1000000", &args).assert_error_contains(expected_error);
        assert!(!cli.resolve_path("f").exists());
    }
}

#[test]
fn new_file_follows_umask_and_replaced_file_keeps_mode() {
    let (_server, _, cli) = start_server_and_cli();
    cli.write_file("ids", "ada\n");
    cli.run("load f ids").assert_success();
    let path = cli.resolve_path("output");
    let read_mode = || path.metadata().unwrap().permissions().mode() & 0o777;
    for args in ["export f output --force", "load output ids --local"] {
        for (umask, expected_mode) in [("umask 022", 0o644), ("umask 027", 0o640)] {
            run_after_builtin(&cli, umask, args).assert_success();
            assert_eq!(read_mode(), expected_mode, "{args}");
            for mode in [0o600, 0o664] {
                std::fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
                run_after_builtin(&cli, umask, args).assert_success();
                assert_eq!(read_mode(), mode, "{args}");
            }
            std::fs::remove_file(&path).unwrap();
        }
    }
}
