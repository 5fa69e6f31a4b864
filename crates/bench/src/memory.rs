//! The `memory` suite: the size of filters, measured as the increase in the server's `used_memory`.

use std::f64::consts::LN_2;
use std::thread;
use std::time::Duration;

use crate::servers::{BenchServers, Comparison};
use crate::table::{self, format_number};
use crate::target::{HOUR_MS, Target};
use crate::workload::ItemRange;

pub fn run_suite() {
    let servers = &mut BenchServers::start();
    print_table_header("Memory");
    for fp_rate in [0.05, 0.01, 2e-3, 1e-3, 1e-4, 1e-7, 1e-9] {
        compare_large_filters(servers, fp_rate);
    }
    compare_default_filter(servers);
    for fp_rate in [1e-2, 1e-4] {
        compare_counting_filters(&mut servers.subject, fp_rate);
    }
    compare_window(&mut servers.subject);
}

/// Restarts `target`, and returns the memory that `create_filters` adds to it.
pub fn measure_allocated_bytes(
    target: &mut Target,
    create_filters: impl FnOnce(&mut Target),
) -> f64 {
    target.restart();
    let initial_bytes = target.get_used_bytes();
    create_filters(target);
    // The server frees a client's buffers after the client has been idle for two seconds.
    if target
        .client
        .read_info_number("stats", "total_net_input_bytes")
        > 1e5
    {
        thread::sleep(Duration::from_secs(3));
    }
    target.get_used_bytes() - initial_bytes
}

/// Returns the memory of an empty standard Bloom filter.
pub fn measure_bloom_bytes(target: &mut Target, fp_rate: f64, capacity: u64) -> f64 {
    measure_allocated_bytes(target, |target| {
        target
            .client
            .run_ok(&format!("BF.RESERVE k {fp_rate} {capacity}"));
    })
}

pub fn print_table_header(title: &str) {
    table::print_header(
        title,
        &["Filter", "MB", "Against", "MB", "Ratio", "At most"],
    );
}

/// Prints a row that compares `filter_bytes` with the `bloom_bytes` of a standard Bloom filter.
pub fn print_bloom_comparison(label: &str, filter_bytes: f64, bloom_bytes: f64, max_ratio: f64) {
    let bytes = Comparison {
        reference: Some(bloom_bytes),
        subject: filter_bytes,
    };
    print_comparison(label, "standard Bloom", bytes, max_ratio);
}

pub fn print_comparison(
    label: &str,
    reference_label: &str,
    bytes: Comparison<f64>,
    max_ratio: f64,
) {
    let ratio = bytes.reference.map(|reference| bytes.subject / reference);
    let [ratio_cell, threshold_cell] = table::format_max_ratio_cells(ratio, max_ratio);
    let megabytes = bytes.map(|bytes| bytes / 1e6);
    table::print_row(&[
        label,
        &format_number(megabytes.subject),
        reference_label,
        &format_number(megabytes.reference),
        &ratio_cell,
        &threshold_cell,
    ]);
}

/// Compares a non-scaling filter with the optimal Bloom filter, and a scaling one with
/// RedisBloom's.
fn compare_large_filters(servers: &mut BenchServers, fp_rate: f64) {
    const CAPACITY: u64 = 100_000_000;
    let reserve_command = format!("BF.RESERVE k {fp_rate} {CAPACITY}");
    let optimal_bits = CAPACITY as f64 * -fp_rate.ln() / (LN_2 * LN_2);
    let non_scaling_bytes = Comparison {
        reference: Some(optimal_bits / 8.0),
        subject: measure_allocated_bytes(&mut servers.subject, |target| {
            target
                .client
                .run_ok(&format!("{reserve_command} NONSCALING"));
        }),
    };
    print_comparison(
        &format!("100M at {fp_rate:e}, NONSCALING"),
        "textbook",
        non_scaling_bytes,
        1.08,
    );

    let scaling_bytes = servers.run_on_each(|target| {
        let allocated_bytes = measure_bloom_bytes(target, fp_rate, CAPACITY);
        // RedisBloom's requested size is used, because the allocator rounds its single allocation
        // up, which would bias the ratio towards Bloomgate.
        if target.is_bloomgate {
            allocated_bytes
        } else {
            target.get_reported_filter_bytes()
        }
    });
    print_comparison(
        &format!("100M at {fp_rate:e}"),
        "RedisBloom's BF.INFO size",
        scaling_bytes,
        1.05,
    );
}

/// Compares a filter that `BF.ADD` creates with the default parameters.
fn compare_default_filter(servers: &mut BenchServers) {
    let scaled_bytes = servers.run_on_each(|target| {
        measure_allocated_bytes(target, |target| {
            target.client.run("BF.ADD k first");
            target.insert_items("BF", &ItemRange::new(0, 8_000_000));
        })
    });
    print_comparison(
        "Default, scaled to 8M items",
        "RedisBloom",
        scaled_bytes,
        0.8,
    );
}

fn compare_counting_filters(target: &mut Target, fp_rate: f64) {
    const CAPACITY: u64 = 10_000_000;
    let bloom_bytes = measure_bloom_bytes(target, fp_rate, CAPACITY);
    for (multiplicity, multiplicity_label, max_ratio) in [(1, "once", 2.4), (3, "three times", 6.0)]
    {
        let counting_bytes = measure_allocated_bytes(target, |target| {
            target
                .client
                .run_ok(&format!("CBF.RESERVE k {fp_rate} {CAPACITY}"));
            for _ in 0..multiplicity {
                target.insert_items("CBF", &ItemRange::new(0, CAPACITY));
            }
        });
        let label = format!("Counting, 10M at {fp_rate:e}, each added {multiplicity_label}");
        print_bloom_comparison(&label, counting_bytes, bloom_bytes, max_ratio);
    }
}

/// Measures a sliding window after two window lengths of uniform inserts at its capacity.
fn compare_window(target: &mut Target) {
    const CAPACITY: u64 = 10_000_000;
    const WINDOW_HOURS: u64 = 4;
    const ITEMS_PER_HOUR: u64 = CAPACITY / WINDOW_HOURS;
    let bloom_bytes = measure_bloom_bytes(target, 0.01, CAPACITY);
    let window_bytes = measure_allocated_bytes(target, |target| {
        let window_seconds = WINDOW_HOURS * HOUR_MS / 1_000;
        target.client.run_ok(&format!(
            "BF.RESERVE k 0.01 {CAPACITY} WINDOW {window_seconds}"
        ));
        let now_ms = target.get_unix_time_ms();
        for hours_ago in (0..2 * WINDOW_HOURS).rev() {
            target.rotate_window(now_ms - hours_ago * HOUR_MS);
            target.insert_items(
                "BF",
                &ItemRange::new(hours_ago * ITEMS_PER_HOUR, ITEMS_PER_HOUR),
            );
        }
    });
    print_bloom_comparison(
        "Window, 10M at 1e-2, even traffic",
        window_bytes,
        bloom_bytes,
        2.0,
    );
}
