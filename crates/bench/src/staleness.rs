//! The `staleness` suite: how long a promotion blocks a server that has many filters.

use bloomgate_harness::find_free_port;

use crate::persistence::COPY_SCRIPT;
use crate::servers::BenchServers;
use crate::statistics::{find_max, find_median};
use crate::table::{self, format_number};

const FILTER_COUNT: u64 = 1_000_000;
const MAX_BLOCKING_MS: f64 = 5.0;
const SAMPLE_COUNT: usize = 9;

pub fn run_suite() {
    let target = &mut BenchServers::start().subject;
    target.client.run_ok("BF.RESERVE k 0.01 100");
    let filter_count = FILTER_COUNT.to_string();
    target
        .client
        .run_with("EVAL", [COPY_SCRIPT, "0", &filter_count]);
    // No server listens on this port, so the replica keeps its keys.
    let demote_command = format!("REPLICAOF 127.0.0.1 {}", find_free_port());
    let samples_ms: Vec<f64> = (0..SAMPLE_COUNT)
        .map(|_| {
            target.client.run_ok(&demote_command);
            // The reply follows the marking and its propagation.
            target.measure_round_trip_ms("REPLICAOF NO ONE")
        })
        .collect();
    assert_eq!(
        target.client.read_module_info("stale"),
        FILTER_COUNT.to_string()
    );

    let (max_ms, median_ms) = (
        find_max(samples_ms.iter().copied()),
        find_median(samples_ms),
    );
    table::print_header(
        "Round trip of a promotion, in ms",
        &["Filters marked", "Median", "Maximum", "Target"],
    );
    table::print_row(&[
        "1,000,000",
        &format_number(median_ms),
        &format_number(max_ms),
        &table::format_threshold(&MAX_BLOCKING_MS.to_string(), median_ms > MAX_BLOCKING_MS),
    ]);
}
