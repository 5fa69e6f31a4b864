//! Tests of a primary and its replica that three Sentinels monitor.

use bloomgate_harness::{Sentinel, Server, send_signal, wait_until};

use crate::support::{Cli, RunOutput, generate_lines, wait_for_command};

struct Deployment {
    primary: Server,
    replica: Server,
    sentinels: [Sentinel; 3],
    cli: Cli,
}

impl Deployment {
    fn start() -> Self {
        let ((primary, _), (replica, _)) = (Server::start(""), Server::start(""));
        replica.replicate_from(&primary);
        let sentinels = [(); 3].map(|()| Sentinel::start("main", &primary, ""));
        for mut client in sentinels.iter().map(Sentinel::connect) {
            wait_until("the Sentinels to discover each other", || {
                let primary_info = client.run("SENTINEL MASTER main");
                primary_info.get_field("num-other-sentinels").to_text() == "2"
                    && primary_info.get_field("num-slaves").to_text() == "1"
            });
        }
        let hosts = sentinels
            .each_ref()
            .map(|sentinel| format!("127.0.0.1:{}", sentinel.port));
        Self {
            cli: Cli::new(&format!("redis+sentinel://{}/main/2", hosts.join(","))),
            primary,
            replica,
            sentinels,
        }
    }
}

#[test]
fn reload_finishes_on_new_primary() {
    let Deployment {
        mut primary,
        replica,
        sentinels: _sentinels,
        cli,
    } = Deployment::start();
    let (kept_items, obsolete_items, new_items) = (
        generate_lines("id", 0..1_000_000),
        generate_lines("obsolete", 0..100),
        generate_lines("new", 0..100),
    );
    cli.run_with_stdin("load f --error 1e-9", kept_items.clone() + &obsolete_items)
        .assert_success();
    cli.write_file("ids", kept_items.clone() + &new_items);

    // While the replica is suspended, the load blocks in the `WAIT` after `REBUILD START`.
    let mut primary_client = primary.connect();
    replica.wait_for_sync_with(&primary);
    replica.send_signal("STOP");
    let load = cli.spawn("load f ids --replace");
    wait_for_command(&mut primary_client, "wait");
    primary_client.run_ok("CLIENT PAUSE 600000 WRITE");
    replica.send_signal("CONT");
    wait_for_command(&mut primary_client, "bf.rebuild");
    primary.kill();

    assert_eq!(cli.count_absent("f", &kept_items), 0);
    let load = load.close_and_wait();
    assert!(load.assert_success().starts_with("Loaded 1,000,100 items"));
    assert!(load.stderr().contains("loading everything again"));
    let new_primary_cli = Cli::new(&format!("{}/2", replica.url()));
    assert_eq!(replica.connect().read_info("replication", "role"), "master");
    assert_eq!(
        new_primary_cli.count_absent("f", &(kept_items + &new_items)),
        0
    );
    assert_eq!(new_primary_cli.count_absent("f", &obsolete_items), 100);
    assert_eq!(new_primary_cli.read_stats("f")["rebuilding"], false);
}

#[test]
fn load_does_not_finish_on_demoted_primary() {
    let deployment = Deployment::start();
    let cli = &deployment.cli;
    let producer = "echo first; touch started; until [ -e go ]; do sleep 0.01; done; echo second";
    let load = cli.build_load_from_command("f", producer).spawn().unwrap();
    wait_until("the load", || cli.resolve_path("started").exists());
    let mut sentinel = deployment.sentinels[1].connect();
    wait_until("a failover", || {
        sentinel.run("SENTINEL FAILOVER main").try_error().is_none()
    });
    deployment.replica.wait_for_promotion();
    // The old primary still accepts writes, and discards them when it becomes a replica.
    cli.write_file("go", "");
    RunOutput::from_child(load).assert_success();
    let new_primary_cli = Cli::new(&format!("{}/2", deployment.replica.url()));
    assert_eq!(new_primary_cli.count_absent("f", "first\nsecond\n"), 0);
}

#[test]
fn hung_sentinel_is_skipped_and_bad_urls_are_reported() {
    let deployment = Deployment::start();
    let port = deployment.sentinels[1].port;
    Cli::new(&format!("redis://127.0.0.1:{port}"))
        .run("stats f")
        .assert_error_contains("is a Sentinel; write the URL as redis+sentinel://");
    Cli::new(&format!("redis+sentinel://127.0.0.1:{port}/other"))
        .run("stats f")
        .assert_error_contains("No such master");
    Cli::new(&format!("redis+sentinel://127.0.0.1:{port}"))
        .run("stats f")
        .assert_error_contains("/SERVICE");
    deployment
        .cli
        .run_with_stdin("load f", "ada\n")
        .assert_success();
    send_signal(deployment.sentinels[0].pid(), "STOP");
    assert_eq!(deployment.cli.count_absent("f", "ada\n"), 0);
}

#[test]
fn sentinel_password_may_be_absent_shared_or_separate() {
    let (primary, _) = Server::start("--requirepass hunter2");
    for (setting, sentinel_password) in [
        ("", None),
        ("requirepass hunter2", None),
        ("requirepass hunter3", Some("hunter3")),
    ] {
        let sentinel = Sentinel::start(
            "main",
            &primary,
            &format!("sentinel auth-pass main hunter2\n{setting}"),
        );
        let cli = Cli::new(&format!(
            "redis+sentinel://:hunter2@127.0.0.1:{}/main",
            sentinel.port
        ));
        let mut list_command = cli.build_command("list");
        if let Some(password) = sentinel_password {
            let rejected = RunOutput::from_command(&mut list_command);
            rejected.assert_error_contains("no Sentinel names the primary");
            assert!(!rejected.stderr().contains("hunter"));
            list_command.env("REDIS_SENTINEL_PASSWORD", password);
        }
        assert!(
            RunOutput::from_command(&mut list_command)
                .assert_success()
                .contains("CAPACITY")
        );
    }
}

#[test]
fn reload_of_bits_restarts_on_new_primary() {
    let mut deployment = Deployment::start();
    let cli = &deployment.cli;
    cli.run_with_stdin("load f --error 1e-9", "obsolete\n")
        .assert_success();
    cli.write_file("ids", generate_lines("user-id", 0..400_000));
    // The CLI sends the bits when the producer exits.
    let producer = "cat ids; touch started; until [ -e go ]; do sleep 0.01; done";
    let load = cli
        .build_load_from_command("f --replace", producer)
        .spawn()
        .unwrap();
    wait_until("the load", || cli.resolve_path("started").exists());
    let mut primary_client = deployment.primary.connect();
    primary_client.run("SELECT 2");
    primary_client.run("BF.ADD f live");
    assert_eq!(primary_client.run("WAIT 1 0").to_int(), 1);
    deployment.primary.kill();
    deployment.replica.wait_for_promotion();
    cli.write_file("go", "");
    RunOutput::from_child(load).assert_success();
    // A load that was running at a promotion leaves the filter stale.
    cli.run("assume-current f").assert_success();
    assert_eq!(cli.run("check f ids --absent").assert_success(), "");
    let absent_lines = cli.run_with_stdin("check f --absent", "obsolete\nlive\n");
    assert_eq!(absent_lines.assert_success(), "obsolete\n");
}
