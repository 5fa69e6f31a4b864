//! Behaviour that is specific to cuckoo filters in Bloomgate's `PACKED` layout. Other files test
//! the behaviour that all families share.

use bloomgate_harness::{Client, Mode, Server, ServerBuilder, generate_items};

use crate::support::{
    add_items, assert_fp_rate, assert_same_data, count_present, find_false_positives, get_digest,
    start_replica,
};

#[test]
fn default_filter_keeps_fp_rate_beyond_redisbloom_limit() {
    let (_server, mut client) = Server::start("");
    assert_eq!(add_items(&mut client, "CF", "k", 0..300_000), 300_000);
    assert_eq!(count_present(&mut client, "CF", "k", 0..300_000), 300_000);
    assert_fp_rate(
        find_false_positives(&mut client, "CF", "k", 200_000).len(),
        200_000,
        0.01,
    );
    assert_eq!(
        client.count_positive("CF.MDEL k", generate_items("item", 0..300_000)),
        300_000
    );
    let stats = client.run("CF.STATS k");
    assert_eq!(
        (
            stats.get_field("items").to_int(),
            stats.get_field("layers").to_int()
        ),
        (0, 1)
    );
}

#[test]
fn fp_rate_is_explicit_or_derived_from_bucket_size() {
    let (_server, mut client) = Server::start("");
    for (options, fp_rate) in [
        ("", 0.01),
        ("BUCKETSIZE 1", 2.0 / 255.0),
        ("BUCKETSIZE 1 ERROR 0.05", 0.05),
        ("ERROR 1e-12", 1e-12),
    ] {
        let plan = client.run(format!("CF.PLAN 1000 {options}").trim_end());
        assert_eq!(
            (
                plan.get_field("error").to_float(),
                plan.get_field("layout").to_text()
            ),
            (fp_rate, "PACKED".to_owned())
        );
    }
    for (options, expected_error) in [
        ("ERROR 1e-13", "at least 1e-12"),
        ("ERROR 0.01 LAYOUT REDISBLOOM", "takes no ERROR"),
        ("SEED 1 LAYOUT REDISBLOOM", "SEED is not supported"),
        ("LAYOUT GUAVA", "PACKED or REDISBLOOM"),
        ("WINDOW 5", "unknown option"),
    ] {
        client
            .run(&format!("CF.RESERVE k 1000 {options}"))
            .assert_error_contains(expected_error);
    }
}

#[test]
fn full_filter_replies_like_redisbloom_and_continues_batch() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    client.run_ok("CF.RESERVE k 2 ERROR 1e-9 EXPANSION 0");
    assert_eq!(
        client.run("CF.INSERT k ITEMS a b c a d").to_ints(),
        [1, 1, -1, 1, -1]
    );
    let expected_digest = get_digest(&mut client);
    assert_eq!(client.run("CF.INSERTNX k ITEMS c a").to_ints(), [-1, 0]);
    for command in ["CF.ADD k c", "CF.ADDNX k c"] {
        client.run(command).assert_error_contains("is full");
    }
    if Server::is_at_least(7, 0) {
        let mut resp3_client = Client::connect(primary.port, 3).unwrap();
        let reply = resp3_client.run("CF.INSERT k ITEMS c").0;
        assert_eq!(
            reply,
            redis::Value::Array(vec![redis::Value::Boolean(false)])
        );
    }
    assert_eq!(get_digest(&mut client), expected_digest);
    assert!(client.read_module_info_number("refusals_full") >= 5.0);
    assert_same_data(&primary, &replica);
}

#[test]
fn settings_apply_to_implicitly_created_filter() {
    let module_args = "cf-initial-size 64 cf-bucket-size 4 cf-max-iterations 7 cf-expansion-factor 3 CF_MAX_EXPANSIONS 2";
    let server = ServerBuilder::new().module_args(module_args).start();
    let mut client = server.connect();
    add_items(&mut client, "CF", "native", 0..5_000);
    assert!(
        client
            .run("CF.DEBUG native")
            .to_text()
            .ends_with("filters:5 max_iterations:7 expansion:3")
    );
    assert_eq!(
        client
            .run("CF.INFO native")
            .get_field("Bucket size")
            .to_int(),
        4
    );

    client
        .run_with(
            "CF.INSERT redisbloom LAYOUT REDISBLOOM ITEMS",
            generate_items("item", 0..100),
        )
        .to_list()[99]
        .assert_error_contains("expansions reached");
    for command in ["CF.ADD redisbloom a", "CF.INSERTNX redisbloom ITEMS a"] {
        client
            .run(command)
            .assert_error_contains("expansions reached");
    }
    if Server::is_at_least(7, 0) {
        let [bucket_size_setting, max_expansions_setting] =
            ["cf-bucket-size", "cf-max-expansions"].map(|name| Mode::from_env().setting_name(name));
        client
            .run(&format!("CONFIG SET {bucket_size_setting} 256"))
            .assert_error_contains("1 to 255");
        client.run_ok(&format!("CONFIG SET {max_expansions_setting} 3"));
        assert_eq!(client.run("CF.ADD redisbloom a").to_int(), 1);
    }
}

#[test]
fn delete_during_rebuild_removes_nothing() {
    let (_server, mut client) = Server::start("");
    client.run("CF.INSERT k ERROR 1e-9 BUCKETSIZE 3 ITEMS live obsolete");
    let rebuild_id = client.run("CF.REBUILD k START").to_int();
    assert_eq!(client.run("CF.INSERTNX k ITEMS live new").to_ints(), [0, 1]);
    assert_eq!(client.run("CF.DEL k live").to_int(), 1);
    client.run_ok(&format!("CF.REBUILD k FINISH {rebuild_id}"));
    assert_eq!(
        client.run("CF.MCHECK k live new obsolete").to_ints(),
        [1, 1, 0]
    );
    assert_eq!(client.run("CF.INFO k").get_field("Bucket size").to_int(), 3);
}
