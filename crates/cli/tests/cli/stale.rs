//! Tests of stale filters in `load`, `list`, `check`, `import`, `copy` and `assume-current`.

use std::time::{Duration, Instant};

use bloomgate_harness::{Client, Server, ServerBuilder, wait_until};

use crate::support::{Cli, RunOutput, generate_lines, start_server_and_cli};

const KIND_OPTIONS: [&str; 5] = ["", "--counting", "--cuckoo", "--compact", "--shards 3"];
const PRINT_IDS: &str = "cat ids";

fn start_with_ids() -> (Server, Client, Cli) {
    let (server, client, cli) = start_server_and_cli();
    cli.write_file("ids", generate_lines("id", 0..1_000));
    (server, client, cli)
}

fn load_from_command(cli: &Cli, args: &str) -> RunOutput {
    let args = format!("{args} --replace --error 1e-9");
    RunOutput::from_command(&mut cli.build_load_from_command(&args, PRINT_IDS))
}

fn crash_after_save(server: &mut Server) -> Client {
    server.connect().run_ok("SAVE");
    server.restart()
}

#[track_caller]
fn assert_stale(cli: &Cli, name: &str, expected: bool) {
    assert_eq!(cli.read_stats(name)["stale"], expected, "{name}");
    assert_eq!(
        cli.run(&format!("check {name} ids --absent"))
            .assert_success(),
        ""
    );
    let check = cli.run_with_stdin(&format!("check {name} --absent"), "unknown\n");
    if expected {
        check.assert_error_contains("may lack items");
    } else {
        assert_eq!(check.assert_success(), "unknown\n");
    }
}

#[test]
fn crash_affects_filters_from_commands_and_not_lists_from_files() {
    for options in KIND_OPTIONS {
        let (mut server, _, cli) = start_with_ids();
        cli.run(&format!("load list ids --error 1e-9 {options}"))
            .assert_success();
        cli.run("load list ids --replace").assert_success();
        load_from_command(&cli, &format!("guard {options}")).assert_success();
        crash_after_save(&mut server);
        assert_stale(&cli, "list", false);
        assert_stale(&cli, "guard", true);

        let list = cli.run("list --json");
        assert_eq!(list.status.code(), Some(3));
        assert_eq!(list.stdout().matches(r#""problems":["stale"]"#).count(), 1);
        cli.run("load guard ids --replace")
            .assert_error_contains("guard is stale");
        cli.run("load guard ids --replace --allow adds")
            .assert_success();
        assert_stale(&cli, "guard", false);
        crash_after_save(&mut server);
        assert_stale(&cli, "guard", true);
    }
}

#[test]
fn file_does_not_finish_stale_initial_load() {
    let (mut server, mut client, cli) = start_with_ids();
    client.run_ok("BF.RESERVE guard 1e-9 1000 FILLING");
    client.run_ok("BF.RESERVE list 1e-9 1000 FILLING");
    client.run("BF.ADD guard new").to_int();
    crash_after_save(&mut server);
    cli.run("load guard ids")
        .assert_error_contains("guard is stale");
    cli.run("load list ids").assert_success();
    assert_stale(&cli, "list", false);
}

#[test]
fn if_stale_reloads_only_missing_filling_or_stale_filter() {
    for options in KIND_OPTIONS {
        let (mut server, _, cli) = start_with_ids();
        let assert_reloads_once = || {
            let run_job = || load_from_command(&cli, &format!("k --if-stale {options}"));
            assert!(run_job().assert_success().starts_with("Loaded 1,000 items"));
            assert_stale(&cli, "k", false);
            assert_eq!(run_job().assert_success(), "");
        };
        assert_reloads_once();
        let mut client = crash_after_save(&mut server);
        assert_reloads_once();
        client.run("DEL k:1/3");
        if options.contains("shards") {
            assert_reloads_once();
        }
        client.run_ok("FLUSHALL");
        let args = format!("k --replace --error 1e-9 {options}");
        RunOutput::from_command(&mut cli.build_load_from_command(&args, "false"))
            .assert_error_contains("not finished");
        wait_until("the failed loader to disconnect", || {
            cli.read_stats("k")["loader_connected"] == false
        });
        assert_reloads_once();
    }
}

#[test]
fn if_stale_does_not_take_over_running_load() {
    let (_server, _, cli) = start_with_ids();
    let command = "touch started; while [ ! -e resume ]; do sleep 0.01; done; cat ids";
    let mut slow_load = cli.build_load_from_command("k --replace --error 1e-9 --if-stale", command);
    let slow_load = slow_load.spawn().unwrap();
    wait_until("the first job", || cli.resolve_path("started").exists());
    assert_eq!(load_from_command(&cli, "k --if-stale").assert_success(), "");
    cli.write_file("resume", "");
    RunOutput::from_child(slow_load).assert_success();
    assert_stale(&cli, "k", false);
}

#[test]
fn if_stale_waits_after_promotion_even_for_missing_filter() {
    for key in ["existing", "missing"] {
        let (primary, _, mut cli) = start_with_ids();
        load_from_command(&cli, "existing").assert_success();
        let replica = ServerBuilder::new().start();
        replica.replicate_from(&primary);
        let promoted_at = Instant::now();
        replica.connect().run_ok("REPLICAOF NO ONE");
        cli.url = replica.url();
        let job = load_from_command(&cli, &format!("{key} --if-stale --promotion-delay 2s"));
        assert!(job.status.success(), "{}", job.stderr());
        // The server's times are rounded down to milliseconds.
        assert!(promoted_at.elapsed() >= Duration::from_millis(1_998));
        assert_stale(&cli, key, false);
    }
}

#[test]
fn import_marks_tracked_filter_unless_assumed_current() {
    for options in KIND_OPTIONS {
        let (_server, _, cli) = start_with_ids();
        cli.run(&format!("load list ids --error 1e-9 {options}"))
            .assert_success();
        cli.run(&format!(
            "load local-list ids --local --error 1e-9 {options}"
        ))
        .assert_success();
        load_from_command(&cli, &format!("guard {options}")).assert_success();
        load_from_command(&cli, &format!("local-guard --local {options}")).assert_success();
        cli.run("export list list").assert_success();
        cli.run("export guard guard").assert_success();
        for file in ["list", "local-list", "guard", "local-guard"] {
            let import = cli.run(&format!("import new-{file} {file}"));
            let is_tracked = file.ends_with("guard");
            assert!(import.status.success());
            assert_eq!(import.stderr().contains("is stale"), is_tracked, "{file}");
            assert_stale(&cli, &format!("new-{file}"), is_tracked);
        }

        cli.run("export new-guard stale").assert_success();
        assert_stale(&cli, "stale --local", true);
        for file in ["guard", "stale"] {
            cli.run(&format!("import current {file} --force --assume-current"))
                .assert_success();
            assert_stale(&cli, "current", false);
        }
    }
}

#[test]
fn copy_preserves_state_in_every_layout() {
    let (_server, mut client, cli) = start_with_ids();
    let names = ["native", "redisbloom", "native-stale", "redisbloom-stale"];
    for name in names {
        let layout = if name.starts_with("native") {
            ""
        } else {
            "LAYOUT REDISBLOOM"
        };
        client.run_ok(&format!("BF.RESERVE {name} 1e-9 1000 {layout}"));
        cli.run(&format!("load {name} ids")).assert_success();
        if name.ends_with("stale") {
            client.run_ok(&format!("BF.SETSTALE {name} YES"));
        }
    }
    let (target, _, target_cli) = start_with_ids();
    cli.run(&format!("copy * --to {}", target.url()))
        .assert_success();
    for name in names {
        assert_stale(&target_cli, name, name.ends_with("stale"));
    }
}

#[test]
fn assume_current_clears_matching_filters() {
    let (mut server, mut client, cli) = start_with_ids();
    for (index, options) in KIND_OPTIONS.iter().enumerate() {
        load_from_command(&cli, &format!("user:{index} {options}")).assert_success();
    }
    load_from_command(&cli, "other").assert_success();
    let chunks = client.scan_dump("BF", "other");
    client.load_chunks("BF", "user:loading", &chunks[..1]);
    client = crash_after_save(&mut server);
    assert_eq!(
        cli.run("assume-current user:*").assert_success(),
        "Marked 6 filters as current\n"
    );
    assert_eq!(client.read_module_info("stale"), "1");
    assert_stale(&cli, "other", true);
    cli.run("assume-current nothing*")
        .assert_error_contains("no filter matches");
}
