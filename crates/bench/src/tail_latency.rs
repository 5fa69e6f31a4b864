//! The `tail-latency` suite: a second client's latency during large operations, and the throughput
//! of 50 clients that do not pipeline.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{iter, thread};

use bloomgate_harness::{generate_items, redis_cli_path};

use crate::blocking_latency::{RESERVE_1GB_COMMAND, create_1gb_window};
use crate::cli::{FileFormat, build_cli_command, generate_input_file};
use crate::fixture::Fixture;
use crate::servers::{BenchServers, Comparison, get_round_count};
use crate::statistics::{find_max, find_quantile};
use crate::table::{self, format_number};
use crate::target::{HOUR_MS, Target, Timing};
use crate::workload::ItemRange;

const LOAD_ITEM_COUNT: u64 = 30_000_000;
/// The second client's delay before each query.
const QUERY_INTERVAL: Duration = Duration::from_micros(100);
const IDLE_DURATION: Duration = Duration::from_secs(2);

/// The tail of a distribution of round-trip times.
#[derive(Clone, Copy)]
pub struct TailLatency {
    pub p999_ms: f64,
    max_ms: f64,
}

pub fn run_suite() {
    let servers = &mut BenchServers::start();
    compare_second_client_latency(servers);
    compare_unpipelined_clients(servers);
}

fn compare_second_client_latency(servers: &mut BenchServers) {
    table::print_header(
        "A second client's latency during operations on 1 GB, in ms",
        &[
            "During",
            "RedisBloom p99.9",
            "RedisBloom maximum",
            "Bloomgate p99.9",
            "Bloomgate maximum",
        ],
    );
    let input_path = servers.subject.server.dir().join("list.txt");
    generate_input_file(&input_path, FileFormat::Lines, LOAD_ITEM_COUNT);

    compare_latency(servers, "Idle", |_| thread::sleep(IDLE_DURATION));
    compare_latency(servers, "A load into a new filter", |target| {
        target.client.run_ok(RESERVE_1GB_COMMAND);
        if target.is_bloomgate {
            run_cli_load(target, &input_path, "");
        } else {
            target
                .client
                .count_positive("BF.MADD k", generate_items("user", 0..LOAD_ITEM_COUNT / 3));
        }
    });
    compare_latency(servers, "A BGSAVE, with 100,000 adds a second", |target| {
        target.client.run("BGSAVE");
        insert_at_constant_rate(target, 0, |target| {
            target
                .client
                .read_info("persistence", "rdb_bgsave_in_progress")
                == "1"
        });
    });

    // RedisBloom has neither rebuilds nor sliding windows.
    let subject = &mut servers.subject;
    let copy_on_write_bytes = subject
        .client
        .read_info_number("persistence", "rdb_last_cow_size");
    let save_seconds = subject
        .client
        .read_info("persistence", "rdb_last_bgsave_time_sec");
    let rebuild_latency = measure_tail_latency(subject, |target| {
        run_cli_load(target, &input_path, "--replace --allow adds");
        thread::sleep(IDLE_DURATION);
    });
    print_latencies("A rebuild", Comparison::without_reference(rebuild_latency));
    print_latencies(
        "Five rotations, with 100,000 adds a second",
        Comparison::without_reference(measure_rotation_latency(subject)),
    );
    println!(
        "\nThe save took {save_seconds} s, and the adds caused copy-on-write of {} MB.",
        format_number(copy_on_write_bytes / 1e6)
    );
}

/// Measures five rotations of a 1 GB sliding window, each followed by one second of inserts.
fn measure_rotation_latency(target: &mut Target) -> TailLatency {
    target.restart_empty();
    let last_rotation_ms = create_1gb_window(target);
    measure_tail_latency(target, |target| {
        for elapsed_hours in 1..=5 {
            target.rotate_window(last_rotation_ms + elapsed_hours * HOUR_MS);
            let start = Instant::now();
            insert_at_constant_rate(target, elapsed_hours * LOAD_ITEM_COUNT, |_| {
                start.elapsed() < Duration::from_secs(1)
            });
        }
    })
}

fn compare_latency(
    servers: &mut BenchServers,
    label: &str,
    operation: impl Fn(&mut Target) + Sync,
) {
    print_latencies(
        label,
        servers.run_on_each(|target| measure_tail_latency(target, &operation)),
    );
}

/// Measures the round trips of a second client's queries while a thread runs `operation`.
pub fn measure_tail_latency(
    target: &mut Target,
    operation: impl FnOnce(&mut Target) + Send,
) -> TailLatency {
    let mut second_client = target.server.connect();
    let mut measure_query_ms = || {
        thread::sleep(QUERY_INTERVAL);
        let start = Instant::now();
        second_client.run("BF.EXISTS k item");
        start.elapsed().as_secs_f64() * 1e3
    };
    let latencies_ms: Vec<f64> = thread::scope(|scope| {
        let worker = scope.spawn(|| operation(target));
        iter::from_fn(|| (!worker.is_finished()).then(&mut measure_query_ms)).collect()
    });
    TailLatency {
        max_ms: find_max(latencies_ms.iter().copied()),
        p999_ms: find_quantile(latencies_ms, 999),
    }
}

fn print_latencies(label: &str, Comparison { reference, subject }: Comparison<TailLatency>) {
    table::print_numeric_row(
        label,
        [
            reference.map(|latency| latency.p999_ms),
            reference.map(|latency| latency.max_ms),
            Some(subject.p999_ms),
            Some(subject.max_ms),
        ],
    );
}

/// Loads the file at `input_path` into `k`, with the additional CLI `options`.
fn run_cli_load(target: &Target, input_path: &Path, options: &str) {
    let args = format!("load k {} {options}", input_path.display());
    let output = build_cli_command(&target.server, &args).output();
    assert!(
        output.is_ok_and(|output| output.status.success()),
        "`bloomgate {args}` failed"
    );
}

/// Inserts 1,000 items every 10 ms, starting at `first_id`, while `should_continue` returns true.
fn insert_at_constant_rate(
    target: &mut Target,
    first_id: u64,
    mut should_continue: impl FnMut(&mut Target) -> bool,
) {
    for batch in ItemRange::new(first_id, LOAD_ITEM_COUNT).split_batches(1_000) {
        if !should_continue(target) {
            return;
        }
        target.insert_items("BF", &batch);
        thread::sleep(Duration::from_millis(10));
    }
}

fn compare_unpipelined_clients(servers: &mut BenchServers) {
    servers.run_on_each(Target::restart_empty);
    Fixture::create_bloom(servers, "0.01 100000000", 98_000_000, 100_000_000);
    table::print_header(
        "50 connections without pipelining, on a full filter of 100M",
        &[
            "Command",
            "RedisBloom CPU ns",
            "RedisBloom k requests/s",
            "Bloomgate CPU ns",
            "Bloomgate k requests/s",
            "Ratio",
        ],
    );
    let mexists_command = format!("BF.MEXISTS k{}", " __rand_int__".repeat(100));
    for (label, command, request_count) in [
        ("EXISTS", "BF.EXISTS k __rand_int__", 200_000),
        ("ADD", "BF.ADD k __rand_int__", 200_000),
        ("MEXISTS of 100", &mexists_command, 20_000),
    ] {
        let timings = servers.compare_timings(get_round_count(), |target, _| {
            time_redis_benchmark(target, command, request_count)
        });
        let cpu_ns = timings.map(|timing| timing.cpu_ns);
        let requests_per_ms = timings.map(|timing| 1e6 / timing.wall_ns);
        table::print_row(&[
            label,
            &format_number(cpu_ns.reference),
            &format_number(requests_per_ms.reference),
            &format_number(cpu_ns.subject),
            &format_number(requests_per_ms.subject),
            &table::format_ratio(cpu_ns.speedup()),
        ]);
    }
}

/// Returns the time per request when `redis-benchmark` sends `command` over 50 connections.
fn time_redis_benchmark(target: &mut Target, command: &str, request_count: u64) -> Timing {
    let program = redis_cli_path()
        .to_string_lossy()
        .replace("-cli", "-benchmark");
    let options = format!(
        "-p {} -c 50 -n {request_count} -r 2000000000 -q",
        target.server.port
    );
    target.time_operation(request_count, |_| {
        let status = Command::new(&program)
            .args(options.split(' ').chain(command.split(' ')))
            .stdout(Stdio::null())
            .status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "{program} failed on `{command}`"
        );
    })
}
