//! The `nocase` suite: the CPU time of a filter that ignores case, relative to one that does not.

use bloomgate_harness::ServerBuilder;

use crate::statistics::find_median;
use crate::table;
use crate::target::Target;
use crate::workload::{BATCH, BULK_FIXED, ItemRange, RequestFormat, SINGLE, Workload};

const ROUND_COUNT: usize = 11;
const ITEM_COUNT: u64 = 1_000_000;
const MAX_BULK_LOOKUP_RATIO: f64 = 1.25;

pub fn run_suite() {
    let mut target = Target::start(ServerBuilder::with_defaults(), true);
    table::print_header(
        "Lookups of present items, in a filter of a million items at 0.01",
        &[
            "Workload",
            "Item bytes",
            "Normal ns",
            "NOCASE ns",
            "Ratio",
            "Target",
        ],
    );
    for (command, format_name, request_format, item_bytes) in [
        ("BULKEXISTS", "FIXED", BULK_FIXED, 17),
        ("BULKEXISTS", "LINES", RequestFormat::bulk("LINES"), 17),
        ("BULKEXISTS", "LINES", RequestFormat::bulk("LINES"), 40),
        ("BULKEXISTS", "TEXT", RequestFormat::bulk("TEXT"), 17),
        ("MEXISTS", "", BATCH, 17),
        ("EXISTS", "", SINGLE, 17),
    ] {
        let items = ItemRange::new(0, ITEM_COUNT).with_item_bytes(item_bytes);
        target.client.run_ok("FLUSHALL");
        let commands = [("k", ""), ("n", "NOCASE")].map(|(key, option)| {
            target
                .client
                .run_ok(&format!("BF.RESERVE {key} 0.01 {ITEM_COUNT} {option}"));
            target.time_workload(
                Workload::new(&format!("BF.BULKADD {key}"), BULK_FIXED),
                &items,
            );
            format!("BF.{command} {key}")
        });
        let mut samples_by_filter = [const { Vec::new() }; 2];
        for _ in 0..ROUND_COUNT {
            for (command, samples) in commands.iter().zip(&mut samples_by_filter) {
                let workload = Workload::new(command, request_format);
                samples.push(target.time_workload(workload, &items).cpu_ns);
            }
        }
        let [normal_ns, nocase_ns] = samples_by_filter.map(find_median);
        let [ratio_cell, threshold_cell] =
            table::format_max_ratio_cells(Some(nocase_ns / normal_ns), MAX_BULK_LOOKUP_RATIO);
        table::print_row(&[
            format!("{command} {format_name}").trim_end().to_owned(),
            item_bytes.to_string(),
            table::format_number(normal_ns),
            table::format_number(nocase_ns),
            ratio_cell,
            threshold_cell,
        ]);
    }
}
