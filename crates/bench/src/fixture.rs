//! A filter on each server, and the table rows that compare workloads on the two filters.

use crate::servers::{BenchServers, Comparison, get_baseline_path, get_round_count};
use crate::statistics::{find_max, find_median};
use crate::table::{self, EMPTY_CELL, format_number};
use crate::target::Target;
use crate::workload::{DEFAULT_ITEM_BYTES, FIRST_ABSENT_ID, ItemRange, RequestFormat, Workload};

/// A multi-item command meets any target if its CPU time per item is this close to the floor.
const FLOOR_TOLERANCE_NS: f64 = 12.0;
const FLOOR_ROUND_COUNT: u64 = 3;
/// The maximum number of consecutive IDs in a sample of present items.
const HIT_RANGE_LEN: u64 = 10_000;
const COLUMNS: [&str; 8] = [
    "Workload",
    "RedisBloom ns",
    "Bloomgate ns",
    "Floor ns",
    "Ratio",
    "Target",
    "M items/s",
    "p99 µs",
];

/// The items that a measurement sends.
#[derive(Clone, Copy)]
pub enum ItemSelection {
    /// Items in the filter, for lookups.
    Present,
    /// Items that are never inserted, for lookups.
    Absent,
    /// The next items that have not been inserted, for inserts.
    New,
    /// The oldest items that have not been deleted, for deletes.
    Oldest,
}

/// A parameter that depends on which module a server runs.
#[derive(Clone, Copy)]
pub struct PerModule<T> {
    redisbloom: T,
    bloomgate: T,
}

impl<T: Clone> PerModule<T> {
    pub fn new(redisbloom: T, bloomgate: T) -> Self {
        Self {
            redisbloom,
            bloomgate,
        }
    }

    /// Uses `value` for both modules.
    pub fn from_shared(value: T) -> Self {
        Self::new(value.clone(), value)
    }

    fn select_for(&self, target: &Target) -> &T {
        if target.is_bloomgate {
            &self.bloomgate
        } else {
            &self.redisbloom
        }
    }
}

/// The parameters for creating one server's filter.
#[derive(Clone)]
pub struct FilterFactory {
    /// The command prefix: `BF`, `CBF` or `CF`.
    prefix: &'static str,
    /// The arguments of `RESERVE` after the key.
    reserve_args: String,
}

impl FilterFactory {
    pub fn new(prefix: &'static str, reserve_args: impl Into<String>) -> Self {
        Self {
            prefix,
            reserve_args: reserve_args.into(),
        }
    }

    /// Replaces the keys of `target` with a filter `k` that contains `items`.
    fn create_filter(&self, target: &mut Target, items: &ItemRange) {
        target.recreate_filter(&format!("{}.RESERVE k {}", self.prefix, self.reserve_args));
        target.insert_items(self.prefix, items);
    }
}

/// A filter at the key `k` on each server. It contains the IDs `deleted_count..inserted_count`.
pub struct Fixture<'a> {
    servers: &'a mut BenchServers,
    factories: PerModule<FilterFactory>,
    /// The number of items in a newly created filter.
    initial_item_count: u64,
    /// The filters are recreated before inserts would exceed this number of items.
    max_item_count: u64,
    inserted_count: u64,
    deleted_count: u64,
}

impl<'a> Fixture<'a> {
    /// Creates the filters with `initial_item_count` items. Inserts are timed between that count
    /// and `max_item_count`.
    pub fn create(
        servers: &'a mut BenchServers,
        factories: PerModule<FilterFactory>,
        initial_item_count: u64,
        max_item_count: u64,
    ) -> Self {
        let mut fixture = Self {
            servers,
            factories,
            initial_item_count,
            max_item_count,
            inserted_count: 0,
            deleted_count: 0,
        };
        fixture.recreate_filters();
        fixture
    }

    /// Like [`create`](Self::create), with `BF.RESERVE k <reserve_args>` on both servers.
    pub fn create_bloom(
        servers: &'a mut BenchServers,
        reserve_args: &str,
        initial_item_count: u64,
        max_item_count: u64,
    ) -> Self {
        let factories = PerModule::from_shared(FilterFactory::new("BF", reserve_args));
        Self::create(servers, factories, initial_item_count, max_item_count)
    }

    /// Wraps filters that already contain the IDs `0..item_count`, for lookups only.
    pub fn from_existing(
        servers: &'a mut BenchServers,
        prefix: &'static str,
        item_count: u64,
    ) -> Self {
        Self {
            servers,
            factories: PerModule::from_shared(FilterFactory::new(prefix, "")),
            initial_item_count: item_count,
            max_item_count: item_count,
            inserted_count: item_count,
            deleted_count: 0,
        }
    }

    /// Inserts items until `max_item_count` is reached.
    pub fn fill_to_capacity(&mut self) {
        let items = ItemRange::new(
            self.inserted_count,
            self.max_item_count - self.inserted_count,
        );
        self.servers.run_on_each(|target| {
            target.insert_items(self.factories.select_for(target).prefix, &items);
        });
        self.inserted_count = self.max_item_count;
    }

    /// Prints `title`, each filter's memory and measured false-positive rate, and the header row.
    pub fn print_table_header(&mut self, title: &str) {
        let summaries = self.servers.run_on_each(|target| {
            let prefix = self.factories.select_for(target).prefix;
            let fp_rate = target.measure_fp_rate(&format!("{prefix}.MEXISTS k"));
            let memory_bytes = target.client.run("MEMORY USAGE k").to_int() as f64;
            format!(
                "{} MB, false-positive rate {}",
                format_number(memory_bytes / 1e6),
                format_number(fp_rate)
            )
        });
        let title = format!(
            "{title}\n\nRedisBloom: {}. Bloomgate: {}.",
            summaries.reference.as_deref().unwrap_or(EMPTY_CELL),
            summaries.subject
        );
        table::print_header(&title, &COLUMNS);
    }

    /// Prints one row for hits and one for misses. Returns the CPU nanoseconds per hit.
    pub fn compare_lookups(
        &mut self,
        label: &str,
        workloads: PerModule<Workload>,
        min_speedup: Option<f64>,
    ) -> Comparison<f64> {
        let (hit_label, miss_label) = (format!("{label}, hit"), format!("{label}, miss"));
        let hit_cpu_ns =
            self.compare_workloads(&hit_label, workloads, ItemSelection::Present, min_speedup);
        self.compare_workloads(&miss_label, workloads, ItemSelection::Absent, min_speedup);
        hit_cpu_ns
    }

    /// Times `workloads` on the items of `selection`, and prints one row. Returns the CPU
    /// nanoseconds per item.
    pub fn compare_workloads(
        &mut self,
        label: &str,
        workloads: PerModule<Workload>,
        selection: ItemSelection,
        min_speedup: Option<f64>,
    ) -> Comparison<f64> {
        let (workload, round_count) = (workloads.bloomgate, get_round_count());
        let item_count = self.choose_items_per_round(workload, selection);
        let ranges_by_round = self.allocate_items(selection, item_count, round_count);
        let time_round = |target: &mut Target, workload: Workload, round_index: u64| {
            let ranges = &ranges_by_round[round_index as usize];
            let ids: Vec<u64> = ranges.iter().flat_map(|range| range.ids.clone()).collect();
            target.time_requests(&workload.encode_ids(&ids, DEFAULT_ITEM_BYTES), item_count)
        };
        let timings = self
            .servers
            .compare_timings(round_count, |target, round_index| {
                time_round(target, *workloads.select_for(target), round_index)
            });
        let floor_workload = get_floor_workload(workload);
        let floor_samples_ns = (0..FLOOR_ROUND_COUNT).map(|round_index| {
            time_round(&mut self.servers.subject, floor_workload, round_index).cpu_ns
        });
        let floor_ns = find_median(floor_samples_ns.collect());
        let p99_us = self.measure_p99_us(workload, selection, item_count);

        let cpu_ns = timings.map(|timing| timing.cpu_ns);
        let [ratio_cell, mut threshold_cell] =
            table::format_min_ratio_cells(cpu_ns.speedup(), min_speedup);
        let is_multi_item = matches!(
            workload.request_format,
            RequestFormat::Arguments { batch_size: 2.. }
        );
        if is_multi_item && cpu_ns.subject - floor_ns <= FLOOR_TOLERANCE_NS {
            threshold_cell = threshold_cell.replace("**missed**", "(at the floor)");
        }
        table::print_row(&[
            label,
            &format_number(cpu_ns.reference),
            &format_number(cpu_ns.subject),
            &format_number(floor_ns),
            &ratio_cell,
            &threshold_cell,
            &format_number(1e3 / timings.subject.wall_ns),
            &format_number(p99_us),
        ]);
        cpu_ns
    }

    fn recreate_filters(&mut self) {
        let items = ItemRange::new(0, self.initial_item_count);
        let FilterFactory {
            prefix,
            reserve_args,
        } = &self.factories.redisbloom;
        if *prefix == "BF" && get_baseline_path().is_none() {
            self.servers
                .load_reference_bloom_filter(reserve_args, &items);
        } else if let Some(reference) = &mut self.servers.reference {
            self.factories
                .select_for(reference)
                .create_filter(reference, &items);
        }
        let subject = &mut self.servers.subject;
        self.factories
            .select_for(subject)
            .create_filter(subject, &items);
        (self.inserted_count, self.deleted_count) = (self.initial_item_count, 0);
    }

    fn choose_items_per_round(&self, workload: Workload, selection: ItemSelection) -> u64 {
        let default_count = if workload.batch_size() == 1 {
            200_000
        } else {
            500_000
        };
        match selection {
            // The additional round leaves capacity for the p99 measurement.
            ItemSelection::New => default_count
                .min((self.max_item_count - self.initial_item_count) / (get_round_count() + 1)),
            // The filter must remain nearly full after several rows of deletes.
            ItemSelection::Oldest => default_count.min(self.max_item_count / 100),
            ItemSelection::Present | ItemSelection::Absent => default_count,
        }
    }

    /// Returns `item_count` items for each of `round_count` rounds, and records new items as
    /// inserted and the oldest items as deleted. It recreates filters that would overflow.
    fn allocate_items(
        &mut self,
        selection: ItemSelection,
        item_count: u64,
        round_count: u64,
    ) -> Vec<Vec<ItemRange>> {
        let total_count = item_count * round_count;
        let first_id = match selection {
            ItemSelection::Present => {
                return (0..round_count)
                    .map(|round_index| self.sample_present_items(item_count, round_index))
                    .collect();
            }
            ItemSelection::Absent => FIRST_ABSENT_ID,
            ItemSelection::New => {
                if self.inserted_count + total_count > self.max_item_count {
                    self.recreate_filters();
                }
                self.inserted_count += total_count;
                self.inserted_count - total_count
            }
            ItemSelection::Oldest => {
                self.deleted_count += total_count;
                self.deleted_count - total_count
            }
        };
        (0..round_count)
            .map(|round_index| {
                vec![ItemRange::new(
                    first_id + round_index * item_count,
                    item_count,
                )]
            })
            .collect()
    }

    /// Returns ranges that are evenly spaced over the filter's items, and therefore over its
    /// layers.
    fn sample_present_items(&self, item_count: u64, round_index: u64) -> Vec<ItemRange> {
        let range_count = (item_count / HIT_RANGE_LEN).max(1);
        let present_count = self.inserted_count - self.deleted_count;
        (0..range_count)
            .map(|range_index| {
                let id_offset =
                    present_count / range_count * range_index + round_index * HIT_RANGE_LEN;
                let first_id = self.deleted_count + id_offset % (present_count - HIT_RANGE_LEN);
                ItemRange::new(first_id, item_count.min(HIT_RANGE_LEN))
            })
            .collect()
    }

    /// Returns the subject's highest p99 latency over the ranges of one round of 200 commands. The
    /// round has at least 2,000 items, and at most `max_item_count`.
    fn measure_p99_us(
        &mut self,
        workload: Workload,
        selection: ItemSelection,
        max_item_count: u64,
    ) -> f64 {
        let item_count = (200 * workload.batch_size()).clamp(2_000, max_item_count);
        let ranges = self.allocate_items(selection, item_count, 1).concat();
        find_max(
            ranges
                .iter()
                .map(|range| self.servers.subject.measure_p99_us(workload, range)),
        )
    }
}

/// Prints a row of a fixture's table that has only the CPU nanoseconds per item and their ratio.
pub fn print_cpu_time_row(label: &str, cpu_ns: Comparison<f64>, min_speedup: Option<f64>) {
    let [ratio_cell, threshold_cell] = table::format_min_ratio_cells(cpu_ns.speedup(), min_speedup);
    table::print_row(&[
        label,
        &format_number(cpu_ns.reference),
        &format_number(cpu_ns.subject),
        EMPTY_CELL,
        &ratio_cell,
        &threshold_cell,
        EMPTY_CELL,
        EMPTY_CELL,
    ]);
}

/// Returns the workload that measures the floor, which is the server's overhead: the same items,
/// sent to a set command on a key that does not exist.
fn get_floor_workload(workload: Workload) -> Workload<'static> {
    let command = match workload.request_format {
        RequestFormat::Arguments { batch_size: 1 } => "SISMEMBER none",
        RequestFormat::Arguments { .. } => "SMISMEMBER none",
        RequestFormat::Payload { .. } => "SREM none",
    };
    Workload::new(command, workload.request_format)
}
