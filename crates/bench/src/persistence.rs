//! The `operations` suite: the time to save, load and dump filters.

use bloomgate_harness::read_peak_memory;

use crate::servers::{BenchServers, Comparison};
use crate::table::{self, EMPTY_CELL};
use crate::target::Target;
use crate::workload::{ID_BYTES, ItemRange};

const ROUND_COUNT: u64 = 9;
pub const COLUMNS: [&str; 5] = ["Operation", "RedisBloom", "Bloomgate", "Ratio", "Target"];
/// Copies the key `k` until there are `ARGV[1]` keys.
pub const COPY_SCRIPT: &str = "local value = redis.call('DUMP', 'k') for i = 2, ARGV[1] do redis.call('RESTORE', i, 0, value) end";

pub fn run_suite() {
    let servers = &mut BenchServers::start();
    compare_medium_filters(servers);
    servers.run_on_each(Target::restart_empty);
    compare_large_filter(servers);
}

fn compare_medium_filters(servers: &mut BenchServers) {
    table::print_header("40 filters of 2.8 MB, in ms", &COLUMNS);
    servers.run_on_each(|target| {
        target.recreate_filter("BF.RESERVE k 0.01 2000000");
        target.insert_items("BF", &ItemRange::new(0, 1_800_000));
        target.client.run_with("EVAL", [COPY_SCRIPT, "0", "40"]);
    });
    compare_save_and_load(servers, "");
}

fn compare_large_filter(servers: &mut BenchServers) {
    const RESERVE_ARGS: &str = "0.01 360000000";
    table::print_header("A full filter of 500 MB, in ms", &COLUMNS);
    let items = ItemRange::new(0, 355_000_000).with_item_bytes(ID_BYTES);
    servers.load_reference_bloom_filter(RESERVE_ARGS, &items);
    servers
        .subject
        .client
        .run_ok(&format!("BF.RESERVE k {RESERVE_ARGS} SEED 1"));
    servers.subject.insert_items("BF", &items);
    compare_save_and_load(servers, "");
    compare_peak_memory(servers);
    compare_dump_and_restore(servers);
}

pub fn compare_save_and_load(servers: &mut BenchServers, label_suffix: &str) {
    let save_ms = measure_medians(servers, |target| target.measure_round_trip_ms("SAVE"));
    print_comparison(&format!("SAVE{label_suffix}"), save_ms, Some(1.0));
    let load_ms = measure_medians(servers, measure_rdb_load_ms);
    print_comparison(
        &format!("Loading at start{label_suffix}"),
        load_ms,
        Some(1.0),
    );
}

/// Restarts `target`, and returns the RDB load time that its log reports.
fn measure_rdb_load_ms(target: &mut Target) -> f64 {
    target.restart();
    let log = target.server.read_log();
    let load_seconds = log
        .split_once("DB loaded from disk: ")
        .and_then(|(_, suffix)| suffix.split(' ').next()?.parse::<f64>().ok());
    load_seconds.expect("the server's log must contain 'DB loaded from disk: <seconds>'") * 1e3
}

/// Compares the peak memory of servers that have just loaded `k`, after they also save it.
fn compare_peak_memory(servers: &mut BenchServers) {
    let peak_ratios = servers.run_on_each(|target| {
        target.measure_round_trip_ms("SAVE");
        read_peak_memory(target.server.pid())
            .map(|peak_bytes| peak_bytes / target.get_reported_filter_bytes())
    });
    let [subject_cell, threshold_cell] = table::format_max_ratio_cells(peak_ratios.subject, 1.1);
    table::print_row(&[
        "Peak memory over size, loading and saving",
        &table::format_ratio(peak_ratios.reference.flatten()),
        &subject_cell,
        EMPTY_CELL,
        &threshold_cell,
    ]);
}

/// Dumps `k` with `SCANDUMP` on each server, and loads each dump into another key of its server.
fn compare_dump_and_restore(servers: &mut BenchServers) {
    // `run_on_each` always visits the servers in the same order, so the dumps are in that order.
    let mut dumps = Vec::new();
    let dump_ms = servers.run_on_each(|target| {
        measure_cpu_ms(target, |target| {
            dumps.push(target.client.scan_dump("BF", "k"))
        })
    });
    print_comparison("SCANDUMP, all chunks, server CPU", dump_ms, None);
    let mut remaining_dumps = dumps.iter();
    let restore_ms = servers.run_on_each(|target| {
        let chunks = remaining_dumps
            .next()
            .expect("each server must have a dump");
        measure_cpu_ms(target, |target| {
            target.client.load_chunks("BF", "c", chunks)
        })
    });
    print_comparison("LOADCHUNK, all chunks, server CPU", restore_ms, None);
}

/// Returns the server's CPU time during `operation`.
fn measure_cpu_ms(target: &mut Target, operation: impl FnOnce(&mut Target)) -> f64 {
    target.time_operation(1, operation).cpu_ns / 1e6
}

/// Alternates between the servers for [`ROUND_COUNT`] rounds, and returns the median for each.
fn measure_medians(
    servers: &mut BenchServers,
    mut measure: impl FnMut(&mut Target) -> f64,
) -> Comparison<f64> {
    let rounds = (0..ROUND_COUNT).map(|_| servers.run_on_each(&mut measure));
    Comparison::find_medians(rounds, |sample| *sample)
}

pub fn print_comparison(label: &str, durations: Comparison<f64>, min_speedup: Option<f64>) {
    let cells = table::format_min_ratio_cells(durations.speedup(), min_speedup);
    table::print_comparison_row(label, durations, cells);
}
