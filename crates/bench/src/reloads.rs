//! The `reloads` suite: the CLI's loads and deduplication, against those of release 0.2.0.
//!
//! `RELEASE_SO` is the path of that release's module. Its CLI must be in the same directory.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bloomgate_harness::{ServerBuilder, module_path, read_env_path};

use crate::blocking_latency::RESERVE_1GB_COMMAND;
use crate::cli::{FileFormat, build_release_cli_command, generate_input_file};
use crate::servers::Comparison;
use crate::table;
use crate::tail_latency::measure_tail_latency;
use crate::target::Target;

const LARGE_ITEM_COUNT: u64 = 100_000_000;
const SMALL_ITEM_COUNT: u64 = 10_000_000;
const ROUND_COUNT: usize = 3;

/// A server, and the CLI of the same build.
struct Build {
    module_path: PathBuf,
    target: Target,
}

/// The build under test, and the release to compare it with.
struct Builds {
    subject: Build,
    reference: Option<Build>,
    input_directory: PathBuf,
}

pub fn run_suite() {
    let subject = Build::start(module_path().to_owned());
    let builds = &mut Builds {
        input_directory: subject.target.server.dir().to_owned(),
        subject,
        reference: read_env_path("RELEASE_SO").map(Build::start),
    };
    for (file_name, format, record_count) in [
        ("large.txt", FileFormat::Lines, LARGE_ITEM_COUNT),
        ("small.csv", FileFormat::Csv, SMALL_ITEM_COUNT),
        ("small.jsonl", FileFormat::JsonLines, SMALL_ITEM_COUNT),
    ] {
        generate_input_file(
            &builds.input_directory.join(file_name),
            format,
            record_count,
        );
    }
    table::print_header(
        "100 million lines, and 10 million CSV or JSON records",
        &["Measurement", "0.2.0", "Bloomgate", "Ratio", "Target"],
    );
    for (args, min_speedup) in [
        ("load k small.csv --column mail", 1.5),
        ("load k small.jsonl --field user.mail", 1.5),
        ("dedupe k large.txt", 2.0),
        ("load k large.txt", 2.0),
        ("load k large.txt --replace", 2.0),
    ] {
        compare_durations(builds, args, min_speedup);
    }
    compare_replicated_bytes(builds);
    compare_tail_latency(builds);
}

fn compare_durations(builds: &mut Builds, args: &str, min_speedup: f64) {
    let rounds = (0..ROUND_COUNT).map(|_| {
        builds.run_on_each(|build, input_directory| {
            if !args.ends_with("--replace") {
                build.target.client.run_ok("FLUSHALL");
            }
            let start = Instant::now();
            run_cli(&build.module_path, &build.target, input_directory, args);
            start.elapsed().as_secs_f64()
        })
    });
    let seconds = Comparison::find_medians(rounds, |seconds| *seconds);
    let cells = table::format_min_ratio_cells(seconds.speedup(), Some(min_speedup));
    table::print_comparison_row(&format!("`bloomgate {args}`, seconds"), seconds, cells);
}

/// Compares the replication stream of a reload with the filter's size.
fn compare_replicated_bytes(builds: &mut Builds) {
    let ratios = builds.run_on_each(|build, input_directory| {
        let builder = ServerBuilder::with_defaults().module(Some(&build.module_path));
        let replica = builder.start();
        replica.replicate_from(&build.target.server);
        let read_offset = |target: &mut Target| {
            target
                .client
                .read_info_number("replication", "master_repl_offset")
        };
        let start_offset = read_offset(&mut build.target);
        run_cli(
            &build.module_path,
            &build.target,
            input_directory,
            "load k large.txt --replace",
        );
        (read_offset(&mut build.target) - start_offset) / build.target.get_reported_filter_bytes()
    });
    let cells = table::format_max_ratio_cells(Some(ratios.subject), 1.5);
    table::print_comparison_row(
        "Bytes that a reload replicates, over the filter's size",
        ratios,
        cells,
    );
}

fn compare_tail_latency(builds: &mut Builds) {
    let latencies_ms = builds.run_on_each(|build, input_directory| {
        build.target.recreate_filter(RESERVE_1GB_COMMAND);
        let args = "load k large.txt --replace --allow adds";
        let run_load =
            |target: &mut Target| run_cli(&build.module_path, target, input_directory, args);
        measure_tail_latency(&mut build.target, run_load).p999_ms
    });
    let cells = table::format_min_ratio_cells(latencies_ms.speedup(), Some(1.0));
    table::print_comparison_row(
        "A second client's p99.9 during a reload of 1 GB, ms",
        latencies_ms,
        cells,
    );
}

fn run_cli(module_path: &Path, target: &Target, input_directory: &Path, args: &str) {
    let output_file =
        File::create(input_directory.join("output")).expect("cannot create the output file");
    let mut command = build_release_cli_command(module_path, &target.server, args);
    let status = command
        .current_dir(input_directory)
        .stdout(output_file)
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "`bloomgate {args}` failed"
    );
}

impl Build {
    fn start(module_path: PathBuf) -> Self {
        let builder = ServerBuilder::with_defaults().module(Some(&module_path));
        Self {
            target: Target::start(builder, true),
            module_path,
        }
    }
}

impl Builds {
    /// Calls `operation` with each build and the input directory.
    fn run_on_each<T>(&mut self, operation: impl Fn(&mut Build, &Path) -> T) -> Comparison<T> {
        Comparison {
            reference: (self.reference.as_mut())
                .map(|build| operation(build, &self.input_directory)),
            subject: operation(&mut self.subject, &self.input_directory),
        }
    }
}
