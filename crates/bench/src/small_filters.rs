//! The `small` suite: one small filter for each of many users.

use bloomgate_harness::wait_until;

use crate::memory::{self, measure_allocated_bytes};
use crate::persistence::{COLUMNS, compare_save_and_load, print_comparison};
use crate::servers::{BenchServers, Comparison, get_round_count};
use crate::table;
use crate::target::Target;

const DEFAULT_CAPACITY: u64 = 100;
/// The median fraction of its capacity that a user's filter contains.
const MEDIAN_USE: f64 = 0.02;
/// The standard deviation of the logarithm of that fraction.
const LOG_USE_STDDEV: f64 = 1.2;
const DAILY_FILTER_COUNT: u64 = 30;
/// Single commands are timed in many short rounds, so that both servers run at the same machine speed.
const REQUEST_COUNT: u64 = 20_000;
const SINGLE_COMMAND_ROUND_COUNT: u64 = 25;

pub fn run_suite() {
    let servers = &mut BenchServers::start();
    for key_count in [100_000, 1_000_000] {
        compare_reserved_filters(servers, key_count);
        compare_default_filters(servers, key_count);
    }
    compare_existsin(&mut servers.subject);
}

/// Returns the pipeline of `format_command` for each of `indices`.
fn encode_commands(
    indices: impl Iterator<Item = u64>,
    format_command: impl FnMut(u64) -> String,
) -> Vec<u8> {
    let mut requests = Vec::new();
    for command in indices.map(format_command) {
        encode_leading_args(&command, 0, &mut requests);
    }
    requests
}

/// Appends the start of a request: `command`, split at spaces, which `extra_count` arguments follow.
fn encode_leading_args(command: &str, extra_count: usize, requests: &mut Vec<u8>) {
    requests.extend(format!("*{}\r\n", command.split(' ').count() + extra_count).bytes());
    for arg in command.split(' ') {
        requests.extend(format!("${}\r\n{arg}\r\n", arg.len()).bytes());
    }
}

/// Creates a filter for each of `key_count` users with `BF.INSERT`. `get_size` returns the capacity
/// and the item count of the next one. Users have different items: equal unseeded filters would make
/// the server's compression unrealistically fast.
fn create_filters(target: &mut Target, key_count: u64, mut get_size: impl FnMut() -> (u64, u64)) {
    const KEYS_PER_PIPELINE: u64 = 10_000;
    let (mut encoded_items, mut end_offsets) = (Vec::new(), vec![0]);
    for index in 0..key_count + 10_000 {
        encoded_items.extend(format!("$7\r\n{index:07}\r\n").bytes());
        end_offsets.push(encoded_items.len());
    }
    for first_key in (0..key_count).step_by(KEYS_PER_PIPELINE as usize) {
        let mut requests = Vec::new();
        for key in first_key..first_key + KEYS_PER_PIPELINE {
            let (capacity, item_count) = get_size();
            let command = format!("BF.INSERT user:{key} CAPACITY {capacity} ITEMS");
            encode_leading_args(&command, item_count as usize, &mut requests);
            // The multiplier is coprime with `key_count`, so each key starts at a different item.
            let first_index = (key * 7_919 % key_count) as usize;
            let end_index = first_index + item_count as usize;
            requests.extend(&encoded_items[end_offsets[first_index]..end_offsets[end_index]]);
        }
        target.send_pipeline(&requests);
    }
}

/// Returns a capacity from 1,000 to 10,000, and a log-normal item count.
fn generate_user_size(rng: &mut fastrand::Rng) -> (u64, u64) {
    let capacity = rng.u64(1_000..=10_000);
    // The sum of 12 uniform values is approximately normal, with a variance of 1.
    let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
    let item_count = capacity as f64 * MEDIAN_USE * (LOG_USE_STDDEV * normal).exp();
    (capacity, (item_count as u64).clamp(1, capacity))
}

fn compare_reserved_filters(servers: &mut BenchServers, key_count: u64) {
    let label = format!("{key_count} filters of capacity 1,000 to 10,000, with a median use of 2%");
    compare_memory(servers, &label, 0.5, |target| {
        let mut rng = fastrand::Rng::with_seed(1);
        create_filters(target, key_count, || generate_user_size(&mut rng));
    });
    table::print_header("Their speed", &COLUMNS);
    compare_single_commands(servers, key_count);
}

fn compare_default_filters(servers: &mut BenchServers, key_count: u64) {
    compare_memory(
        servers,
        &format!("{key_count} full default filters"),
        1.05,
        |target| {
            create_filters(target, key_count, || {
                (DEFAULT_CAPACITY, DEFAULT_CAPACITY - 10)
            });
        },
    );
    table::print_header("Their speed", &COLUMNS);
    compare_save_and_load(servers, ", ms");
    compare_single_commands(servers, key_count);
    let requests = encode_commands(0..key_count, |key| format!("BF.ADD user:{key} x"));
    let timings = servers.compare_timings(get_round_count(), |target, _| {
        target.client.run_ok("FLUSHALL");
        target.time_requests(&requests, key_count)
    });
    print_comparison(
        "Creation by BF.ADD, ns",
        timings.map(|timing| timing.cpu_ns),
        Some(0.9),
    );
}

fn compare_memory(
    servers: &mut BenchServers,
    label: &str,
    max_ratio: f64,
    create: impl Fn(&mut Target),
) {
    let total_bytes = servers.run_on_each(|target| {
        target.restart_empty();
        measure_allocated_bytes(target, &create)
    });
    memory::print_table_header(label);
    memory::print_comparison(
        "Memory, with the keys",
        "RedisBloom",
        total_bytes,
        max_ratio,
    );
}

/// Times single lookups and adds of a new item, on random keys.
fn compare_single_commands(servers: &mut BenchServers, key_count: u64) {
    for command in ["BF.EXISTS", "BF.ADD"] {
        let timings = servers.compare_timings(SINGLE_COMMAND_ROUND_COUNT, |target, round_index| {
            let mut rng = fastrand::Rng::with_seed(round_index);
            let requests = encode_commands(0..REQUEST_COUNT, |index| {
                format!(
                    "{command} user:{} new:{round_index}:{index}",
                    rng.u64(..key_count)
                )
            });
            target.time_requests(&requests, REQUEST_COUNT)
        });
        print_comparison(
            &format!("{command}, ns"),
            timings.map(|timing| timing.cpu_ns),
            Some(1.0),
        );
    }
}

/// Compares `BF.EXISTSIN` of an absent item with one `BF.EXISTS` for each key.
fn compare_existsin(target: &mut Target) {
    const QUERY_COUNT: u64 = 10_000;
    table::print_header(
        "One item in 30 filters, in ns",
        &["Filters", "30 BF.EXISTS", "BF.EXISTSIN", "Ratio", "Target"],
    );
    for (label, user_count, capacity) in [
        ("30 of capacity 10M", 1, 10_000_000),
        (
            "30 of capacity 1,000 for each of 10,000 users",
            10_000,
            1_000,
        ),
    ] {
        target.restart_empty();
        let format_key = |user, day| format!("seen:{{{user}}}:{day}");
        target.send_pipeline(&encode_commands(
            0..user_count * DAILY_FILTER_COUNT,
            |index| {
                let key = format_key(index / DAILY_FILTER_COUNT, index % DAILY_FILTER_COUNT);
                format!("BF.INSERT {key} CAPACITY {capacity} ITEMS a b c d e f g h i j")
            },
        ));
        wait_until("the pages to be prefaulted", || {
            target.client.read_module_info_number("warming") == 0.0
        });
        let rounds = (0..get_round_count()).map(|round_index| {
            let get_user = |query: u64| query * 7_919 % user_count;
            let single_requests = encode_commands(0..QUERY_COUNT * DAILY_FILTER_COUNT, |index| {
                let query = index / DAILY_FILTER_COUNT;
                let key = format_key(get_user(query), index % DAILY_FILTER_COUNT);
                format!("BF.EXISTS {key} first:{round_index}:{query}")
            });
            let combined_requests = encode_commands(0..QUERY_COUNT, |query| {
                let keys: Vec<_> = (0..DAILY_FILTER_COUNT)
                    .map(|day| format_key(get_user(query), day))
                    .collect();
                format!(
                    "BF.EXISTSIN {DAILY_FILTER_COUNT} {} other:{round_index}:{query}",
                    keys.join(" ")
                )
            });
            Comparison {
                reference: Some(target.time_requests(&single_requests, QUERY_COUNT).cpu_ns),
                subject: target.time_requests(&combined_requests, QUERY_COUNT).cpu_ns,
            }
        });
        print_comparison(
            label,
            Comparison::find_medians(rounds, |cpu_ns| *cpu_ns),
            Some(5.0),
        );
    }
}
