//! Table-driven tests of the planner.

use std::num::NonZeroU64;

use bloomgate_input::ItemCounts;
use bloomgate_protocol::family::Family;
use bloomgate_protocol::stats::FilterStats;

use super::plan::ShardSize;
use super::*;
use crate::load::options::{LoadOptions, Risk};
use crate::spec::ParameterMismatch;
use crate::stats::FilterState;

const NAME: &str = "ids";
const BACKENDS: [Backend; 2] = [Backend::Server, Backend::File];

/// The planner's arguments.
struct Scenario {
    options: LoadOptions,
    input_kind: InputKind,
    state: FilterState,
    counts: Option<ItemCounts>,
}

impl Scenario {
    /// Starts from default options, files with 1,000 distinct items, and a complete, clean Bloom
    /// filter with as many items. Then applies each of the space-separated `modifiers`.
    fn parse(modifiers: &str) -> Self {
        let mut options = LoadOptions::default();
        let mut input_kind = InputKind::Files;
        let (mut family, mut shard_count, mut item_count) = (Family::Bloom, 1, 1_000);
        let mut stats = FilterStats {
            layout: "BLOCKED".to_owned(),
            fp_rate: 0.001,
            capacity: 1_000,
            item_count: 1_000,
            distinct_count: 1_000,
            ..FilterStats::default()
        };
        for modifier in modifiers.split_whitespace() {
            let (name, value) = modifier.split_once('=').unwrap_or((modifier, ""));
            match name {
                "--replace" => options.replace = true,
                "--compact" => options.kind.is_compact = true,
                "--cuckoo" => options.kind.family = Family::Cuckoo,
                "--window" => options.kind.window.seconds = value.parse().ok(),
                "--no-renew" => options.kind.window.no_refresh = true,
                "--error" => options.size.fp_rate = value.parse().ok(),
                "--capacity" => options.size.capacity = value.parse().ok(),
                "--allow" => options.allowed_risks.push(parse_risk(value)),
                "stream" => input_kind = InputKind::Stream,
                "command" => input_kind = InputKind::Command,
                "input" => item_count = value.parse().unwrap(),
                "shards" => shard_count = value.parse().unwrap(),
                "cuckoo" => family = Family::Cuckoo,
                "layout" => stats.layout = value.to_owned(),
                "capacity" => stats.capacity = value.parse().unwrap(),
                "stored" => {
                    stats.item_count = value.parse().unwrap();
                    stats.distinct_count = stats.item_count;
                }
                "window" => stats.window_seconds = 60,
                "dirty" => stats.is_dirty = true,
                "initializing" => stats.is_initializing = true,
                "rebuilding" => stats.is_rebuilding = true,
                "diverged" => stats.is_diverged = true,
                _ => panic!("unknown modifier {modifier}"),
            }
        }
        let counts = ItemCounts {
            total: item_count,
            distinct: Some(item_count),
        };
        Self {
            options,
            input_kind,
            state: FilterState {
                family,
                shards: vec![stats; shard_count],
            },
            counts: (input_kind == InputKind::Files).then_some(counts),
        }
    }

    fn build_planner(&self, backend: Backend) -> LoadPlanner<'_> {
        LoadPlanner::new(NAME, &self.options, self.input_kind, backend)
    }

    /// Runs every step for an existing filter.
    fn plan_load(&self, backend: Backend) -> Result<LoadPlan, LoadError> {
        let planner = self.build_planner(backend);
        planner.check_existing_filter(&self.state)?;
        planner.plan_counting(&self.state)?;
        planner.plan_load(&self.state, self.counts)
    }
}

fn parse_risk(name: &str) -> Risk {
    match name {
        "empty" => Risk::EmptyInput,
        "shrink" => Risk::Shrink,
        "pipe" => Risk::Stream,
        "adds" => Risk::Dirty,
        "layout" => Risk::LayoutChange,
        _ => panic!("unknown risk {name}"),
    }
}

#[test]
fn rebuild_sizes_are_equal_for_both_backends() {
    for (modifiers, fp_rate, capacity, is_required) in [
        ("", 0.001, 1_000, false),
        ("input=900", 0.001, 1_000, false),
        ("input=5000", 0.001, 5_000, false),
        ("input=5000 dirty --allow=adds", 0.001, 5_500, false),
        ("command stored=2000 dirty", 0.001, 2_200, false),
        ("--capacity=10", 0.001, 10, true),
        ("--error=0.001", 0.001, 1_000, false),
        ("--error=0.1", 0.1, 1_000, true),
        // A reload does not add the shards' headroom again.
        (
            "shards=16 capacity=725 stored=625 input=10000",
            0.001,
            725,
            false,
        ),
        ("shards=16 stored=1 --capacity=10000", 0.001, 725, true),
    ] {
        let scenario = Scenario::parse(&format!("--replace {modifiers}"));
        let size = ShardSize {
            fp_rate,
            capacity,
            is_required,
        };
        let expected = Ok(LoadPlan::Replace(RebuildPlan {
            shard_sizes: vec![size; scenario.state.shards.len()],
        }));
        for backend in BACKENDS {
            assert_eq!(scenario.plan_load(backend), expected, "{modifiers}");
        }
    }
}

#[test]
fn replace_reports_every_safety_violation() {
    use SafetyViolation::*;
    let build_shrink = |input_count| Shrink {
        input_count,
        stored_count: 1_000,
        includes_duplicates: false,
    };
    for (modifiers, expected) in [
        ("input=800", vec![]),
        ("input=799", vec![build_shrink(799)]),
        ("input=799 --allow=shrink", vec![]),
        ("input=0", vec![EmptyInput, build_shrink(0)]),
        ("input=0 --allow=shrink", vec![EmptyInput]),
        ("input=0 --allow=shrink --allow=empty", vec![]),
        ("stream", vec![Stream]),
        ("stream --allow=pipe", vec![]),
        ("dirty", vec![Dirty]),
        ("dirty command", vec![]),
        ("layout=GUAVA --allow=layout", vec![]),
        ("diverged", vec![DivergedFilter]),
        ("diverged --error=0.01", vec![]),
        (
            "stream dirty layout=GUAVA",
            vec![Stream, Dirty, LayoutChange("Guava")],
        ),
    ] {
        let scenario = Scenario::parse(&format!("--replace {modifiers}"));
        for backend in BACKENDS {
            let violations = match scenario.plan_load(backend) {
                Ok(_) => vec![],
                Err(LoadError::Unsafe(_, violations)) => violations,
                Err(error) => panic!("{modifiers}: {error}"),
            };
            assert_eq!(violations, expected, "{modifiers}");
        }
    }
}

#[test]
fn filter_state_selects_action_without_replace() {
    use LoadPlan::{Insert, InsertDuringInitialLoad};
    let build_plan = |is_loader, can_retry| InsertPlan {
        is_loader,
        can_retry,
    };
    let finish = Ok(LoadPlan::FinishInitialLoad { can_retry: true });
    let rejection = Err(LoadError::UnfinishedInitialLoad {
        name: NAME.to_owned(),
        inserted_count: None,
    });
    let compact = Ok(LoadPlan::BuildCompact {
        fp_rate: 0.001,
        rebuild: None,
    });
    for (modifiers, expected) in [
        ("", Ok(Insert(build_plan(false, true)))),
        ("stored=0", Ok(Insert(build_plan(true, true)))),
        ("cuckoo", Ok(Insert(build_plan(false, false)))),
        ("initializing stream", finish.clone()),
        ("initializing rebuilding", finish),
        ("initializing rebuilding input=999", rejection.clone()),
        (
            "initializing rebuilding capacity=100 input=100",
            rejection.clone(),
        ),
        ("initializing rebuilding command", rejection.clone()),
        ("initializing diverged", rejection),
        (
            "initializing rebuilding stream",
            Ok(InsertDuringInitialLoad(build_plan(false, true))),
        ),
        ("initializing layout=COMPACT", compact.clone()),
        ("initializing rebuilding command --compact", compact),
    ] {
        let plan = Scenario::parse(modifiers).plan_load(Backend::Server);
        assert_eq!(plan, expected, "{modifiers}");
    }
}

#[test]
fn conflicting_options_are_rejected() {
    use Backend::{File, Server};
    use LoadError::{CompactMultiset, CompactRequiresReplace, ReplaceWindow, RequiresServer};
    let key = NAME.to_owned();
    let family_mismatch = ParameterMismatch::Family {
        key: key.clone(),
        actual: Family::Bloom,
        requested: Family::Cuckoo,
    };
    let fp_rate_mismatch = ParameterMismatch::FpRate {
        key: key.clone(),
        actual: 0.001,
        requested: 0.0001,
    };
    let window_mismatch = ParameterMismatch::Window {
        key: key.clone(),
        seconds: NonZeroU64::MIN,
    };
    let refresh_mismatch = ParameterMismatch::Refresh { key: key.clone() };
    for (modifiers, backend, expected) in [
        ("--cuckoo", Server, family_mismatch.into()),
        ("--error=0.0001", File, fp_rate_mismatch.into()),
        ("window --window=1", Server, window_mismatch.into()),
        ("window --no-renew", Server, refresh_mismatch.into()),
        ("--compact", File, CompactRequiresReplace(key.clone())),
        (
            "cuckoo --compact --replace",
            Server,
            CompactMultiset(key.clone(), Family::Cuckoo),
        ),
        ("window --replace", Server, ReplaceWindow(key.clone())),
        ("window", File, RequiresServer(key.clone())),
        ("rebuilding", File, RequiresServer(key)),
    ] {
        let plan = Scenario::parse(modifiers).plan_load(backend);
        assert_eq!(plan, Err(expected), "{modifiers}");
    }
}

#[test]
fn new_filter_is_sized_from_options_or_counts() {
    for (modifiers, count_mode, fp_rate, capacity) in [
        ("input=5000", CountMode::Total, 0.01, 5_000),
        ("input=3", CountMode::Total, 0.01, 100),
        ("stream", CountMode::Total, 0.01, 1_000_000),
        ("--capacity=7", CountMode::Skip, 0.01, 7),
        ("--capacity=7 --cuckoo", CountMode::Total, 0.01, 7),
        ("--replace --error=0.1", CountMode::Distinct, 0.1, 1_000),
    ] {
        let scenario = Scenario::parse(modifiers);
        for backend in BACKENDS {
            let planner = scenario.build_planner(backend);
            assert_eq!(
                planner.plan_counting_for_creation(),
                Ok(count_mode),
                "{modifiers}"
            );
            let spec = planner.plan_creation(scenario.counts).unwrap();
            assert_eq!(
                (spec.fp_rate, spec.capacity),
                (fp_rate, capacity),
                "{modifiers}"
            );
            assert_eq!(spec.is_initializing, backend == Backend::Server);
        }
    }
}

#[test]
fn unsafe_creation_is_rejected() {
    for (modifiers, violation) in [
        ("input=0", Some(SafetyViolation::EmptyInput)),
        ("input=0 --window=60", None),
        ("--replace", Some(SafetyViolation::MissingFilter)),
    ] {
        let scenario = Scenario::parse(modifiers);
        let planner = scenario.build_planner(Backend::Server);
        let result = planner
            .plan_counting_for_creation()
            .and_then(|_| planner.plan_creation(scenario.counts));
        let expected =
            violation.map(|violation| LoadError::Unsafe(NAME.to_owned(), vec![violation]));
        assert_eq!(result.err(), expected, "{modifiers}");
    }
}
