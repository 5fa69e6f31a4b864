//! The `valkey-bloom` suite: server CPU time per item, beside valkey-bloom. That module loads only
//! in Valkey, whose program `VALKEY_SERVER` names.

use bloomgate_harness::{ServerBuilder, read_env_path, valkey_bloom_path};

use crate::bloom::{ADD, EXISTS, MADD, MEXISTS};
use crate::servers::get_round_count;
use crate::statistics::find_median;
use crate::table::{self, format_number, format_ratio};
use crate::target::Target;
use crate::workload::{FIRST_ABSENT_ID, ItemRange, RequestFormat, Workload};

const CAPACITIES: [(&str, u64); 2] = [("In cache: 2M", 2_000_000), ("Large: 100M", 100_000_000)];
/// The number of items in one round of a workload.
const ROUND_ITEM_COUNT: u64 = 40_000;
const BULK_LINES: RequestFormat = RequestFormat::bulk("LINES");
const COLUMNS: [&str; 7] = [
    "Workload",
    "valkey-bloom ns",
    "Its layout ns",
    "Ratio",
    "Target",
    "Native layout ns",
    "Ratio",
];

/// Servers with valkey-bloom, with Bloomgate in its layout, and with Bloomgate's default layout.
type Targets = [Target; 3];

pub fn run_suite() {
    let (Some(module), Some(program)) = (valkey_bloom_path(), read_env_path("VALKEY_SERVER"))
    else {
        return println!("\nSkipped: it needs VALKEY_BLOOM_SO and VALKEY_SERVER.");
    };
    let configure = || ServerBuilder::with_defaults().program(program.clone());
    let targets = &mut [
        Target::start(configure().module(Some(&module)), false),
        Target::start(configure(), true),
        Target::start(configure(), true),
    ];
    for (title, capacity) in CAPACITIES {
        // The timed adds fill the filter.
        let mut item_count = capacity - 3 * get_round_count() * ROUND_ITEM_COUNT;
        for (target, layout) in targets.iter_mut().zip(["", "LAYOUT VALKEY", ""]) {
            target.recreate_filter(&format!("BF.RESERVE k 0.01 {capacity} {layout}"));
            target.insert_items("BF", &ItemRange::new(0, item_count));
        }
        table::print_header(&format!("{title} at 0.01"), &COLUMNS);
        let bulk_add = Workload::new("BF.BULKADD k", BULK_LINES);
        for (label, workloads) in [
            ("ADD", [ADD; 2]),
            ("MADD", [MADD; 2]),
            ("BULKADD LINES", [MADD, bulk_add]),
        ] {
            compare_workloads(targets, label, workloads, item_count);
            item_count += get_round_count() * ROUND_ITEM_COUNT;
        }
        let bulk_exists = Workload::new("BF.BULKEXISTS k", BULK_LINES);
        for (label, workloads) in [
            ("EXISTS", [EXISTS; 2]),
            ("MEXISTS", [MEXISTS; 2]),
            ("BULKEXISTS LINES", [MEXISTS, bulk_exists]),
        ] {
            compare_workloads(targets, &format!("{label}, hit"), workloads, 0);
            compare_workloads(
                targets,
                &format!("{label}, miss"),
                workloads,
                FIRST_ABSENT_ID,
            );
        }
    }
}

/// Prints one row. `workloads` has valkey-bloom's and Bloomgate's, which get consecutive items from
/// `first_id` on.
fn compare_workloads(targets: &mut Targets, label: &str, workloads: [Workload; 2], first_id: u64) {
    let mut samples = [(); 3].map(|()| Vec::new());
    let all_items = ItemRange::new(first_id, get_round_count() * ROUND_ITEM_COUNT);
    for items in all_items.split_batches(ROUND_ITEM_COUNT) {
        for (target, samples) in targets.iter_mut().zip(&mut samples) {
            let workload = workloads[usize::from(target.is_bloomgate)];
            samples.push(target.time_workload(workload, &items).cpu_ns);
        }
    }
    let [reference_ns, layout_ns, native_ns] = samples.map(find_median);
    let [ratio_cell, threshold_cell] =
        table::format_min_ratio_cells(Some(reference_ns / layout_ns), Some(1.0));
    table::print_row(&[
        label.to_owned(),
        format_number(reference_ns),
        format_number(layout_ns),
        ratio_cell,
        threshold_cell,
        format_number(native_ns),
        format_ratio(Some(reference_ns / native_ns)),
    ]);
}
