//! The benchmark, run by `make bench [SUITES="..."]`. It prints Markdown tables.
//! `docs/benchmark.md` describes the method.
//!
//! `REDISBLOOM_SO` is the path of the RedisBloom module to compare with. `BASELINE_SO` selects
//! another build of Bloomgate instead. `KERNEL` forces one of Bloomgate's SIMD kernels.

mod blocking_latency;
mod bloom;
mod cli;
mod counting;
mod cuckoo;
mod fixture;
mod grid;
mod grid_axes;
mod grid_chart;
mod interfaces;
mod library;
mod memory;
mod nocase;
mod palette;
mod persistence;
mod prefixes;
mod python;
mod readme_chart;
mod reloads;
mod ribbon;
mod servers;
mod small_filters;
mod staleness;
mod statistics;
mod table;
mod tail_latency;
mod target;
mod valkey_bloom;
mod workload;

use std::process::ExitCode;

use bloomgate_filter::embed::Kernel;
use sysinfo::{CpuRefreshKind, System};

/// Each suite's command-line name, Markdown heading and entry point, in the order of execution.
const SUITES: [(&str, &str, fn()); 20] = [
    ("speed", "Standard Bloom filters", bloom::run_speed_suite),
    ("counting", "Counting filters", counting::run_suite),
    ("cuckoo", "Cuckoo filters", cuckoo::run_suite),
    ("compact", "Ribbon filters", ribbon::run_suite),
    (
        "features",
        "Sliding-window and imported filters",
        bloom::run_features_suite,
    ),
    (
        "valkey-bloom",
        "Against valkey-bloom",
        valkey_bloom::run_suite,
    ),
    ("nocase", "Case-insensitive filters", nocase::run_suite),
    ("small", "A filter for each user", small_filters::run_suite),
    ("memory", "Memory", memory::run_suite),
    ("operations", "Saving and loading", persistence::run_suite),
    (
        "blocking-latency",
        "Commands that block the server",
        blocking_latency::run_suite,
    ),
    (
        "tail-latency",
        "Concurrent clients",
        tail_latency::run_suite,
    ),
    ("staleness", "Stale detection", staleness::run_suite),
    ("grid", "Other sizes", grid::run_suite),
    ("interfaces", "The CLI and clients", interfaces::run_suite),
    (
        "reloads",
        "The CLI against release 0.2.0",
        reloads::run_suite,
    ),
    ("prefixes", "Command prefixes", prefixes::run_suite),
    ("library", "The library", library::run_suite),
    ("python", "The Python package", python::run_suite),
    ("control", "Control", bloom::run_control_suite),
];

fn main() -> ExitCode {
    let requested_names: Vec<String> = std::env::args().skip(1).collect();
    let suite_names = SUITES.map(|(name, ..)| name);
    if let Some(unknown_name) = requested_names
        .iter()
        .find(|name| !suite_names.contains(&name.as_str()))
    {
        eprintln!(
            "unknown suite '{unknown_name}'; expected one of {}",
            suite_names.join(", ")
        );
        return ExitCode::FAILURE;
    }
    println!(
        "# Benchmark results\n\nThe output of `make bench` on {}. [The benchmark](benchmark.md) has the method and a summary.",
        describe_cpu()
    );
    if servers::get_baseline_path().is_some() {
        println!(
            "The RedisBloom columns show the BASELINE_SO build, running Bloomgate's workloads. The targets do not apply."
        );
    } else if bloomgate_harness::redisbloom_path().is_none() {
        println!("REDISBLOOM_SO is not set, so only Bloomgate is measured.");
    }
    for (name, heading, run_suite) in SUITES {
        if requested_names.is_empty() || requested_names.iter().any(|requested| requested == name) {
            println!("\n## {heading}");
            run_suite();
        }
    }
    ExitCode::SUCCESS
}

/// Returns the CPU's model, its core count and the best SIMD kernel that it supports.
fn describe_cpu() -> String {
    let mut system = System::new().expect("cannot read the system's information");
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let cpus = system.cpus();
    format!(
        "{} cores of \"{}\", with {}",
        cpus.len(),
        cpus[0].brand(),
        Kernel::best().name()
    )
}
