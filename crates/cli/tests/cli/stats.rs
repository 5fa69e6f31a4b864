//! Tests of `stats` and `plan`.

use crate::support::{generate_lines, start_server_and_cli};

#[test]
fn stats_match_server_reply() {
    let (_server, mut client, cli) = start_server_and_cli();
    client.run_ok("BF.RESERVE f 1e-9 5000 SEED 18446744073709551615");
    cli.run_with_stdin("load f", generate_lines("id", 0..2_000))
        .assert_success();
    let (stats, reply) = (cli.read_stats("f"), client.run("BF.STATS f"));
    assert_eq!(stats["bytes"], reply.get_field("bytes").to_int());
    assert!((stats["fill"].as_f64().unwrap() - reply.get_field("fill").to_float()).abs() < 1e-12);
    assert_eq!(
        (&stats["seed"], &stats["loading"]),
        (&"18446744073709551615".into(), &false.into())
    );
    assert!(
        cli.run("stats f")
            .assert_success()
            .contains("\nitems          2,000\n")
    );
}

#[test]
fn plan_matches_filter_created_by_load() {
    let (_server, mut client, cli) = start_server_and_cli();
    // A table under 64 KiB reaches its planned size only once it has enough items.
    cli.write_file("ids", generate_lines("id", 0..10_000));
    for options in ["", "--counting", "--window 60", "--shards 4"] {
        let plan: serde_json::Value = serde_json::from_str(
            &cli.run(&format!("plan 0.001 100000 --json {options}"))
                .assert_success(),
        )
        .unwrap();
        assert_eq!(client.run("DBSIZE").to_int(), 0);
        cli.run(&format!(
            "load f ids --error 0.001 --capacity 100000 {options}"
        ))
        .assert_success();
        let stats = cli.read_stats(if options.contains("shards") {
            "f --shards 4"
        } else {
            "f"
        });
        for field in ["bytes", "capacity", "error", "counting", "window"] {
            assert_eq!(plan[field], stats[field], "{field} with {options}");
        }
        client.run_ok("FLUSHALL");
    }
    cli.run("plan 0.01 9999999999999")
        .assert_error_contains("capacity");
}
