//! The `cuckoo` suite: the speed of full cuckoo filters against RedisBloom's, and their memory.

use bloomgate_harness::generate_items;

use crate::fixture::{Fixture, PerModule, print_cpu_time_row};
use crate::memory;
use crate::servers::{BenchServers, Comparison, get_round_count};
use crate::target::Target;
use crate::workload::{BATCH, BULK_FIXED, ItemRange, SINGLE, Workload};

pub const MEXISTS: Workload = Workload::new("CF.MEXISTS k", BATCH);
pub const INSERT: Workload = Workload::new("CF.INSERT k ITEMS", BATCH);
pub const DEL: Workload = Workload::new("CF.DEL k", SINGLE);
const BULKEXISTS: Workload = Workload::new("CF.BULKEXISTS k", BULK_FIXED);
const BULKADD: Workload = Workload::new("CF.BULKADD k", BULK_FIXED);

/// A cuckoo filter to measure, with its minimum speedups over RedisBloom.
struct Scenario {
    title: &'static str,
    capacity: u64,
    /// The number of items after the filter is filled.
    item_count: u64,
    lookup_speedup: f64,
    insert_speedup: f64,
    bulk_lookup_speedup: Option<f64>,
    bulk_insert_speedup: Option<f64>,
}

/// The first two capacities give RedisBloom's single table a load factor of 75% or more, but
/// below the point at which it grows.
const SCENARIOS: [Scenario; 3] = [
    Scenario {
        title: "in cache: 1.6M",
        capacity: 1_600_000,
        item_count: 1_600_000,
        lookup_speedup: 1.5,
        insert_speedup: 1.3,
        bulk_lookup_speedup: None,
        bulk_insert_speedup: None,
    },
    Scenario {
        title: "large: 100M",
        capacity: 100_000_000,
        item_count: 100_000_000,
        lookup_speedup: 3.0,
        insert_speedup: 1.8,
        bulk_lookup_speedup: Some(8.0),
        bulk_insert_speedup: Some(5.0),
    },
    Scenario {
        title: "scaled from 1M to 15M",
        capacity: 1_000_000,
        item_count: 15_000_000,
        lookup_speedup: 3.0,
        insert_speedup: 1.0,
        bulk_lookup_speedup: None,
        bulk_insert_speedup: None,
    },
];

pub fn run_suite() {
    let servers = &mut BenchServers::start();
    for scenario in &SCENARIOS {
        run_scenario(servers, scenario);
    }
    compare_rejected_inserts(servers);
    compare_memory(&mut servers.subject);
}

fn run_scenario(servers: &mut BenchServers, scenario: &Scenario) {
    let baseline = servers
        .reference
        .as_mut()
        .filter(|target| target.is_bloomgate);
    let baseline_bulk_ns = baseline.map(|target| measure_fill_ns(target, scenario, BULKADD));
    let subject_bulk_ns = measure_fill_ns(&mut servers.subject, scenario, BULKADD);
    let insert_ns = servers.run_on_each(|target| measure_fill_ns(target, scenario, INSERT));
    let bulk_insert_ns = Comparison {
        // RedisBloom has no bulk command, so its `CF.INSERT` is the reference.
        reference: baseline_bulk_ns.or(insert_ns.reference),
        subject: subject_bulk_ns,
    };

    let mut fixture = Fixture::from_existing(servers, "CF", scenario.item_count);
    fixture.print_table_header(&format!("Cuckoo, {}", scenario.title));
    print_cpu_time_row(
        "INSERT, empty to full",
        insert_ns,
        Some(scenario.insert_speedup),
    );
    print_cpu_time_row(
        "BULKADD FIXED, empty to full",
        bulk_insert_ns,
        scenario.bulk_insert_speedup,
    );
    fixture.compare_lookups(
        "MEXISTS",
        PerModule::from_shared(MEXISTS),
        Some(scenario.lookup_speedup),
    );
    fixture.compare_lookups(
        "BULKEXISTS FIXED",
        PerModule::new(MEXISTS, BULKEXISTS),
        scenario.bulk_lookup_speedup,
    );
    compare_churn(servers, scenario.item_count);
}

/// Creates and fills the scenario's filter with `workload`, and returns the mean CPU time per item.
/// The whole fill is timed, because an insert becomes slower as the load factor rises.
fn measure_fill_ns(target: &mut Target, scenario: &Scenario, workload: Workload) -> f64 {
    target.recreate_filter(&format!("CF.RESERVE k {}", scenario.capacity));
    let total_cpu_ns: f64 = ItemRange::new(0, scenario.item_count)
        .split_batches(1_000_000)
        .map(|batch| target.time_workload(workload, &batch).cpu_ns * batch.item_count() as f64)
        .sum();
    total_cpu_ns / scenario.item_count as f64
}

/// Times deletes of the oldest items, alternating with inserts of equally many new items. Each step
/// replaces at most a thousandth of the filter's `item_count`, so the filter stays full.
fn compare_churn(servers: &mut BenchServers, item_count: u64) {
    const ITEMS_PER_ROUND: u64 = 200_000;
    let items_per_step = (item_count / 1_000).min(ITEMS_PER_ROUND / 2);
    let (mut delete_rounds, mut insert_rounds) = (Vec::new(), Vec::new());
    for round_index in 0..get_round_count() {
        let round_items = ItemRange::new(round_index * ITEMS_PER_ROUND, ITEMS_PER_ROUND);
        let round = servers.run_on_each(|target| {
            let (mut delete_ns, mut insert_ns) = (0.0, 0.0);
            for old_items in round_items.split_batches(items_per_step) {
                let weight = old_items.item_count() as f64 / ITEMS_PER_ROUND as f64;
                let new_items =
                    ItemRange::new(item_count + old_items.ids.start, old_items.item_count());
                delete_ns += weight * target.time_workload(DEL, &old_items).cpu_ns;
                insert_ns += weight * target.time_workload(INSERT, &new_items).cpu_ns;
            }
            (delete_ns, insert_ns)
        });
        delete_rounds.push(round.map(|(delete_ns, _)| delete_ns));
        insert_rounds.push(round.map(|(_, insert_ns)| insert_ns));
    }
    for (label, rounds, min_speedup) in [
        ("DEL", delete_rounds, Some(1.0)),
        ("INSERT, in churn when full", insert_rounds, None),
    ] {
        print_cpu_time_row(
            label,
            Comparison::find_medians(rounds, |cpu_ns| *cpu_ns),
            min_speedup,
        );
    }
}

/// Times inserts of new items into a full filter that cannot grow, which rejects nearly all.
fn compare_rejected_inserts(servers: &mut BenchServers) {
    const CAPACITY: u64 = 100_000;
    let cpu_ns = servers.run_on_each(|target| {
        target.recreate_filter(&format!("CF.RESERVE k {CAPACITY} EXPANSION 0"));
        // A pipeline would mistake the reply -1 for an error, so these use the plain client.
        let insert_range = |target: &mut Target, ids| {
            let items = generate_items("item", ids);
            target.client.run_with("CF.INSERT k ITEMS", items).to_list();
        };
        insert_range(target, 0..2 * CAPACITY);
        let insert_new_items =
            |target: &mut Target| insert_range(target, 2 * CAPACITY..3 * CAPACITY);
        target.time_operation(CAPACITY, insert_new_items).cpu_ns
    });
    Fixture::from_existing(servers, "CF", CAPACITY).print_table_header("Cuckoo, full: 100,000");
    print_cpu_time_row("INSERT, rejected", cpu_ns, None);
}

/// Compares a full cuckoo filter's memory with that of a standard Bloom filter.
fn compare_memory(target: &mut Target) {
    const ITEM_COUNT: u64 = 10_000_000;
    memory::print_table_header("Cuckoo filters at their capacity");
    for (fp_rate, max_ratio) in [(1e-2, 1.1), (1e-3, 1.0), (1e-4, 0.9), (1e-6, 0.85)] {
        let bloom_bytes = memory::measure_bloom_bytes(target, fp_rate, ITEM_COUNT);
        let cuckoo_bytes = memory::measure_allocated_bytes(target, |target| {
            target
                .client
                .run_ok(&format!("CF.RESERVE k {ITEM_COUNT} ERROR {fp_rate}"));
            target.insert_items("CF", &ItemRange::new(0, ITEM_COUNT));
        });
        memory::print_bloom_comparison(
            &format!("10M at {fp_rate:e}"),
            cuckoo_bytes,
            bloom_bytes,
            max_ratio,
        );
    }
}
