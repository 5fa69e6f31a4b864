//! The `counting` suite: counting Bloom filters against RedisBloom's cuckoo filter, which is its
//! only filter that supports deletion.

use crate::cuckoo;
use crate::fixture::{FilterFactory, Fixture, ItemSelection, PerModule};
use crate::servers::BenchServers;
use crate::workload::{BATCH, BULK_FIXED, SINGLE, Workload};

/// A counting filter to measure, with its minimum speedups over RedisBloom.
struct Scenario {
    title: &'static str,
    /// Inserts are timed from this count up to `capacity`.
    initial_item_count: u64,
    capacity: u64,
    lookup_speedup: f64,
    insert_speedup: f64,
}

const SCENARIOS: [Scenario; 2] = [
    Scenario {
        title: "in cache: 1.6M",
        initial_item_count: 800_000,
        capacity: 1_600_000,
        lookup_speedup: 1.5,
        insert_speedup: 1.3,
    },
    Scenario {
        title: "large: 100M",
        initial_item_count: 92_000_000,
        capacity: 100_000_000,
        lookup_speedup: 3.0,
        insert_speedup: 2.1,
    },
];

pub fn run_suite() {
    let servers = &mut BenchServers::start();
    for scenario in &SCENARIOS {
        run_scenario(servers, scenario);
    }
}

fn run_scenario(servers: &mut BenchServers, scenario: &Scenario) {
    let Scenario {
        title, capacity, ..
    } = *scenario;
    let factories = PerModule::new(
        FilterFactory::new("CF", capacity.to_string()),
        FilterFactory::new("CBF", format!("0.01 {capacity}")),
    );
    let mut fixture = Fixture::create(servers, factories, scenario.initial_item_count, capacity);
    fixture.print_table_header(&format!(
        "Counting, {title} at 0.01, against RedisBloom's cuckoo filter"
    ));
    for (label, command, request_format, min_speedup) in [
        ("MADD", "CBF.MADD k", BATCH, Some(scenario.insert_speedup)),
        ("BULKADD FIXED", "CBF.BULKADD k", BULK_FIXED, None),
    ] {
        let workloads = PerModule::new(cuckoo::INSERT, Workload::new(command, request_format));
        fixture.compare_workloads(label, workloads, ItemSelection::New, min_speedup);
    }
    fixture.fill_to_capacity();
    let lookups = PerModule::new(cuckoo::MEXISTS, Workload::new("CBF.MEXISTS k", BATCH));
    fixture.compare_lookups("MEXISTS", lookups, Some(scenario.lookup_speedup));
    for (label, command, request_format, min_speedup) in [
        ("DEL", "CBF.DEL k", SINGLE, Some(1.0)),
        ("MDEL", "CBF.MDEL k", BATCH, None),
        ("BULKDEL FIXED", "CBF.BULKDEL k", BULK_FIXED, None),
    ] {
        let workloads = PerModule::new(cuckoo::DEL, Workload::new(command, request_format));
        fixture.compare_workloads(label, workloads, ItemSelection::Oldest, min_speedup);
    }
}
