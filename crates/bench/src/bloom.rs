//! The `speed`, `features` and `control` suites: server CPU time per item on Bloom filters.

use crate::fixture::{FilterFactory, Fixture, ItemSelection, PerModule};
use crate::readme_chart::{self, OperationTimes};
use crate::servers::{BenchServers, Comparison, get_baseline_path};
use crate::target::GENERATION_COUNT;
use crate::workload::{BATCH, ItemRange, RequestFormat, SINGLE, Workload};

pub const MEXISTS: Workload = Workload::new("BF.MEXISTS k", BATCH);
pub const EXISTS: Workload = Workload::new("BF.EXISTS k", SINGLE);
pub const MADD: Workload = Workload::new("BF.MADD k", BATCH);
const INSERT: Workload = Workload::new("BF.INSERT k ITEMS", BATCH);
pub const ADD: Workload = Workload::new("BF.ADD k", SINGLE);

/// A standard Bloom filter to measure, with its minimum speedups over RedisBloom.
struct Scenario {
    title: &'static str,
    reserve_args: &'static str,
    /// Inserts are timed from this count up to `max_item_count`.
    initial_item_count: u64,
    /// Lookups are timed at this count.
    max_item_count: u64,
    single_speedup: f64,
    insert_speedups: MinSpeedups,
    lookup_speedups: MinSpeedups,
    is_in_readme_chart: bool,
}

struct MinSpeedups {
    batch: f64,
    bulk: f64,
}

const SCENARIOS: [Scenario; 4] = [
    Scenario {
        title: "In cache: 2M at 0.01",
        reserve_args: "0.01 2000000",
        initial_item_count: 1_200_000,
        max_item_count: 2_000_000,
        single_speedup: 1.0,
        insert_speedups: MinSpeedups {
            batch: 2.2,
            bulk: 11.0,
        },
        lookup_speedups: MinSpeedups {
            batch: 1.8,
            bulk: 9.5,
        },
        is_in_readme_chart: false,
    },
    Scenario {
        title: "Large: 100M at 0.01",
        reserve_args: "0.01 100000000",
        initial_item_count: 80_000_000,
        max_item_count: 100_000_000,
        single_speedup: 1.0,
        insert_speedups: MinSpeedups {
            batch: 4.0,
            bulk: 15.5,
        },
        lookup_speedups: MinSpeedups {
            batch: 3.6,
            bulk: 13.5,
        },
        is_in_readme_chart: true,
    },
    Scenario {
        title: "Low false-positive rate: 33M at 1e-6",
        reserve_args: "1e-6 33554432",
        initial_item_count: 15_000_000,
        max_item_count: 33_554_432,
        single_speedup: 1.1,
        insert_speedups: MinSpeedups {
            batch: 5.0,
            bulk: 13.5,
        },
        lookup_speedups: MinSpeedups {
            batch: 3.8,
            bulk: 12.0,
        },
        is_in_readme_chart: false,
    },
    Scenario {
        title: "Scaled from 100 to 13M, in 17 layers",
        reserve_args: "0.01 100",
        initial_item_count: 7_000_000,
        max_item_count: 13_000_000,
        single_speedup: 1.2,
        insert_speedups: MinSpeedups {
            batch: 6.0,
            bulk: 14.0,
        },
        lookup_speedups: MinSpeedups {
            batch: 4.5,
            bulk: 11.0,
        },
        is_in_readme_chart: false,
    },
];

pub fn run_speed_suite() {
    let servers = &mut BenchServers::start();
    for scenario in &SCENARIOS {
        run_scenario(servers, scenario);
    }
}

fn run_scenario(servers: &mut BenchServers, scenario: &Scenario) {
    let mut fixture = Fixture::create_bloom(
        servers,
        scenario.reserve_args,
        scenario.initial_item_count,
        scenario.max_item_count,
    );
    fixture.fill_to_capacity();
    fixture.print_table_header(scenario.title);
    let lookup_times = compare_lookup_commands(&mut fixture, scenario);
    let insert_times = compare_insert_commands(&mut fixture, scenario);
    if scenario.is_in_readme_chart && get_baseline_path().is_none() {
        readme_chart::draw_chart([lookup_times, insert_times])
            .expect("cannot write docs/speed.svg");
    }
}

/// Prints the rows of every lookup command. Returns the times of `MEXISTS` and `BULKEXISTS FIXED`.
fn compare_lookup_commands(fixture: &mut Fixture, scenario: &Scenario) -> OperationTimes {
    let speedups = &scenario.lookup_speedups;
    let batch_ns = fixture.compare_lookups(
        "MEXISTS",
        PerModule::from_shared(MEXISTS),
        Some(speedups.batch),
    );
    fixture.compare_lookups(
        "EXISTS",
        PerModule::from_shared(EXISTS),
        Some(scenario.single_speedup),
    );
    let [bulk_ns, ..] = ["FIXED", "LINES", "PREFIXED", "TEXT"]
        .map(|format| compare_bulk_lookups(fixture, format, speedups.bulk));
    OperationTimes {
        name: "Look up",
        batch_ns,
        bulk_ns: bulk_ns.subject,
    }
}

/// Compares `BF.BULKEXISTS` in the payload `format` with RedisBloom's `BF.MEXISTS`. Returns the CPU
/// nanoseconds per hit.
pub fn compare_bulk_lookups(
    fixture: &mut Fixture,
    format: &'static str,
    min_speedup: f64,
) -> Comparison<f64> {
    let bulk_exists = Workload::new("BF.BULKEXISTS k", RequestFormat::bulk(format));
    let workloads = PerModule::new(MEXISTS, bulk_exists);
    fixture.compare_lookups(
        &format!("BULKEXISTS {format}"),
        workloads,
        Some(min_speedup),
    )
}

/// Prints the rows of every insert command. Returns the times of `MADD` and `BULKADD FIXED`.
fn compare_insert_commands(fixture: &mut Fixture, scenario: &Scenario) -> OperationTimes {
    let speedups = &scenario.insert_speedups;
    let mut compare_inserts = |label: &str, workloads, min_speedup| {
        fixture.compare_workloads(label, workloads, ItemSelection::New, Some(min_speedup))
    };
    let batch_ns = compare_inserts("MADD", PerModule::from_shared(MADD), speedups.batch);
    compare_inserts("INSERT", PerModule::from_shared(INSERT), speedups.batch);
    compare_inserts("ADD", PerModule::from_shared(ADD), scenario.single_speedup);
    let [bulk_ns, ..] = ["FIXED", "LINES", "PREFIXED"].map(|format| {
        let bulk_add = Workload::new("BF.BULKADD k", RequestFormat::bulk(format));
        compare_inserts(
            &format!("BULKADD {format}"),
            PerModule::new(MADD, bulk_add),
            speedups.bulk,
        )
    });
    OperationTimes {
        name: "Add",
        batch_ns,
        bulk_ns: bulk_ns.subject,
    }
}

/// Measures RedisBloom's layout and a sliding window, against the same filter in RedisBloom.
pub fn run_features_suite() {
    const RESERVE_ARGS: &str = "0.01 100000000";
    const ITEM_COUNT: u64 = 96_000_000;
    const ITEMS_PER_GENERATION: u64 = 20_000_000;
    let servers = &mut BenchServers::start();

    let factories = PerModule::new(
        FilterFactory::new("BF", RESERVE_ARGS),
        FilterFactory::new("BF", format!("{RESERVE_ARGS} LAYOUT REDISBLOOM")),
    );
    let mut fixture = Fixture::create(servers, factories, ITEM_COUNT, 100_000_000);
    fixture.print_table_header("RedisBloom's layout, on the same bits: 100M at 0.01");
    fixture.compare_workloads(
        "MADD",
        PerModule::from_shared(MADD),
        ItemSelection::New,
        Some(1.3),
    );
    fixture.compare_lookups("MEXISTS", PerModule::from_shared(MEXISTS), Some(1.3));

    // RedisBloom has no windows, and keeps its standard filter.
    servers.run_on_each(|target| {
        if !target.is_bloomgate {
            return;
        }
        target.client.run_ok("FLUSHALL");
        target.create_window(RESERVE_ARGS, |generation_index| {
            ItemRange::new(
                generation_index * ITEMS_PER_GENERATION,
                ITEMS_PER_GENERATION,
            )
        });
        let layer_count = target.client.run("BF.STATS k").get_field("layers").to_int();
        assert_eq!(layer_count, GENERATION_COUNT as i64);
    });
    let mut fixture = Fixture::from_existing(servers, "BF", ITEM_COUNT);
    fixture.print_table_header(
        "A window of five generations, against a standard Bloom filter: 100M at 0.01",
    );
    fixture.compare_lookups("MEXISTS", PerModule::from_shared(MEXISTS), Some(1.5));
}

/// Compares a module with itself, which shows the measurement error.
pub fn run_control_suite() {
    let servers = &mut BenchServers::start_identical();
    let mut fixture = Fixture::create_bloom(servers, "0.01 100000000", 20_000_000, 40_000_000);
    fixture.print_table_header("Control: one module on both servers");
    fixture.compare_lookups("MEXISTS", PerModule::from_shared(MEXISTS), None);
    fixture.compare_lookups("EXISTS", PerModule::from_shared(EXISTS), None);
}
