//! The two servers of a comparison: the subject, which runs the module under test, and the
//! reference, which runs RedisBloom or a baseline build of Bloomgate.

use std::env;
use std::path::PathBuf;

use bloomgate_harness::{ServerBuilder, read_env_path, redisbloom_path};

use crate::statistics::find_median_by;
use crate::target::{Target, Timing};
use crate::workload::ItemRange;

/// Returns the path in `BASELINE_SO`: a build of Bloomgate that replaces RedisBloom as the
/// reference.
pub fn get_baseline_path() -> Option<PathBuf> {
    read_env_path("BASELINE_SO")
}

fn get_reference_path() -> Option<PathBuf> {
    get_baseline_path().or_else(redisbloom_path)
}

/// Returns the number of rounds per measurement. Two builds of Bloomgate differ by a few percent at
/// most, so a comparison with a baseline needs more rounds.
pub fn get_round_count() -> u64 {
    if get_baseline_path().is_some() { 21 } else { 5 }
}

/// One result from each server.
#[derive(Clone, Copy)]
pub struct Comparison<T> {
    /// `None` if there is no reference server, or if its module lacks the feature.
    pub reference: Option<T>,
    pub subject: T,
}

impl<T> Comparison<T> {
    pub fn without_reference(subject: T) -> Self {
        Self {
            reference: None,
            subject,
        }
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Comparison<U> {
        Comparison {
            reference: self.reference.map(&convert),
            subject: convert(self.subject),
        }
    }

    /// Returns each server's result with the median `get_key`. `rounds` must not be empty.
    pub fn find_medians(rounds: impl IntoIterator<Item = Self>, get_key: fn(&T) -> f64) -> Self {
        let (reference_results, subject_results): (Vec<_>, Vec<_>) = rounds
            .into_iter()
            .map(|round| (round.reference, round.subject))
            .unzip();
        Self {
            reference: find_median_by(reference_results.into_iter().flatten().collect(), get_key),
            subject: find_median_by(subject_results, get_key)
                .expect("a comparison needs at least one round"),
        }
    }
}

impl Comparison<f64> {
    /// Returns the reference's time divided by the subject's.
    pub fn speedup(self) -> Option<f64> {
        self.reference.map(|reference| reference / self.subject)
    }
}

pub struct BenchServers {
    pub subject: Target,
    /// `None` if neither `REDISBLOOM_SO` nor `BASELINE_SO` is set.
    pub reference: Option<Target>,
}

impl BenchServers {
    pub fn start() -> Self {
        Self {
            subject: start_target(None),
            reference: get_reference_path().map(|path| start_target(Some(path))),
        }
    }

    /// Starts both servers with the same module, so that any difference is measurement error.
    pub fn start_identical() -> Self {
        Self {
            subject: start_target(get_reference_path()),
            reference: Some(start_target(get_reference_path())),
        }
    }

    /// Replaces the reference's keys with a Bloom filter `k` that contains `items`. `reserve_args`
    /// has the false-positive rate and the capacity.
    ///
    /// RedisBloom would take minutes to insert the items. A temporary Bloomgate server therefore
    /// builds the identical filter in RedisBloom's layout, and its dump is loaded instead.
    pub fn load_reference_bloom_filter(&mut self, reserve_args: &str, items: &ItemRange) {
        let Some(reference) = &mut self.reference else {
            return;
        };
        let reserve_command = format!("BF.RESERVE k {reserve_args}");
        reference.client.run_ok("FLUSHALL");
        if reference.is_bloomgate {
            reference.client.run_ok(&reserve_command);
            reference.insert_items("BF", items);
            return;
        }
        let mut temp_target = start_target(None);
        temp_target
            .client
            .run_ok(&format!("{reserve_command} LAYOUT REDISBLOOM"));
        temp_target.insert_items("BF", items);
        let chunks = temp_target.client.scan_dump("BF", "k");
        reference.client.load_chunks("BF", "k", &chunks);
    }

    /// Runs `operation` on the reference, if there is one, and then on the subject.
    pub fn run_on_each<T>(&mut self, mut operation: impl FnMut(&mut Target) -> T) -> Comparison<T> {
        Comparison {
            reference: self.reference.as_mut().map(&mut operation),
            subject: operation(&mut self.subject),
        }
    }

    /// Alternates between the servers for `round_count` rounds, and returns the round with the
    /// median CPU time for each. `time_round` receives the round's index.
    pub fn compare_timings(
        &mut self,
        round_count: u64,
        mut time_round: impl FnMut(&mut Target, u64) -> Timing,
    ) -> Comparison<Timing> {
        let rounds = (0..round_count)
            .map(|round_index| self.run_on_each(|target| time_round(target, round_index)));
        Comparison::find_medians(rounds, |timing| timing.cpu_ns)
    }
}

/// Starts a server with the module at `module_path`, or with the module under test if it is `None`.
fn start_target(module_path: Option<PathBuf>) -> Target {
    let is_bloomgate = module_path.is_none() || module_path == get_baseline_path();
    let mut builder = ServerBuilder::with_defaults();
    if let Some(module_path) = &module_path {
        builder = builder.module(Some(module_path));
    }
    if let Ok(kernel) = env::var("KERNEL")
        && is_bloomgate
        && !kernel.is_empty()
    {
        builder = builder.module_args(&format!("bf-kernel {kernel}"));
    }
    Target::start(builder, is_bloomgate)
}
