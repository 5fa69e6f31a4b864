//! Executes a load plan on a filter file, which is replaced only after every item was inserted.

use std::fs::File;
use std::num::NonZeroU16;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bloomgate_input::{Batch, FileIdentity, Input, MAX_PIPELINED_BATCHES};
use bloomgate_local::file::FileWriter;
use bloomgate_local::{LocalFilter, count_shards};
use bloomgate_protocol::shards::Routing;
use tempfile::NamedTempFile;

use super::compact::build_compact_shards;
use super::counting::count_input;
use super::options::LoadOptions;
use super::planner::{Backend, InputKind, LoadError, LoadPlan, LoadPlanner};
use super::report::{LoadReport, PassStats};
use crate::filter_file::{read_filter_file, write_filter_file};
use crate::hooks::{Hooks, Phase};
use crate::stats::FilterState;

/// Loads `input` into the filter file at `path`, which is created if it does not exist. If
/// `shard_count` is given, an existing file must have that many shards.
pub fn load_file(
    path: &Path,
    shard_count: Option<NonZeroU16>,
    input: &Input,
    options: &LoadOptions,
    hooks: &Hooks,
) -> Result<LoadReport> {
    let name = path.to_string_lossy();
    let planner = LoadPlanner::new(&name, options, InputKind::from_input(input), Backend::File);
    let loader = FileLoader {
        planner,
        input,
        hooks,
    };
    let identity = FileIdentity::from_path(path);
    let (filter, pass) = match identity {
        Some(_) => loader.update_filter(read_filter_file(path, shard_count)?)?,
        None => loader.create_filter(shard_count)?,
    };
    replace_file(&filter, path, identity, hooks)?;
    Ok(LoadReport {
        pass,
        filter_stats: filter.compute_stats(),
    })
}

/// Atomically writes `filter` to `path`. Fails if the file there no longer has `expected_identity`,
/// because replacing it would lose another writer's items.
fn replace_file(
    filter: &LocalFilter,
    path: &Path,
    expected_identity: Option<FileIdentity>,
    hooks: &Hooks,
) -> Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let write_shards = |writer: &mut FileWriter| filter.write_shards(writer);
    let persist_file = |file: NamedTempFile| {
        // The lock makes the comparison and the rename atomic among concurrent loads.
        let directory = File::open(file.path().parent().unwrap_or(path))?;
        directory.lock()?;
        ensure!(
            FileIdentity::from_path(path) == expected_identity,
            "another program has written it during this load; load the items again"
        );
        file.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    };
    write_filter_file(path, filter.metadata, hooks, write_shards, persist_file)
        .with_context(|| format!("cannot write {}", path.display()))
}

struct FileLoader<'a> {
    planner: LoadPlanner<'a>,
    input: &'a Input,
    hooks: &'a Hooks,
}

impl FileLoader<'_> {
    fn create_filter(&self, shard_count: Option<NonZeroU16>) -> Result<(LocalFilter, PassStats)> {
        let count_mode = self.planner.plan_counting_for_creation()?;
        let counts = count_input(self.input, count_mode, self.hooks)?;
        let spec = self.planner.plan_creation(counts)?;
        let (mut filter, pass) = if spec.kind.is_compact {
            self.build_compact_filter(spec.fp_rate, shard_count, spec.kind.ignores_case)?
        } else {
            self.insert_input(LocalFilter::from_spec(&spec, shard_count)?, true)?
        };
        self.planner.check_item_counts(&[], pass.counts)?;
        filter.record_full_load(self.planner.plan_rebuild_flags().is_tracked);
        Ok((filter, pass))
    }

    fn update_filter(&self, filter: LocalFilter) -> Result<(LocalFilter, PassStats)> {
        let state = FilterState {
            family: filter.metadata.family,
            shards: filter.compute_shard_stats(),
        };
        self.planner.check_existing_filter(&state)?;
        let counts = count_input(self.input, self.planner.plan_counting(&state)?, self.hooks)?;
        let (mut replacement, pass) = match self.planner.plan_load(&state, counts)? {
            LoadPlan::Insert(plan) => return self.insert_input(filter, plan.is_loader),
            LoadPlan::Replace(plan) => {
                let sizes = plan
                    .shard_sizes
                    .iter()
                    .map(|size| (size.fp_rate, size.capacity));
                self.insert_input(filter.into_empty_replacement(sizes)?, true)?
            }
            LoadPlan::BuildCompact { fp_rate, .. } => {
                let shard_count = filter.metadata.shard_count;
                drop(filter);
                self.build_compact_filter(fp_rate, shard_count, state.get_routing().ignores_case)?
            }
            LoadPlan::InsertDuringInitialLoad(_) | LoadPlan::FinishInitialLoad { .. } => {
                bail!(LoadError::RequiresServer(self.planner.name().to_owned()))
            }
        };
        self.planner.check_item_counts(&state.shards, pass.counts)?;
        let was_tracked = state.shards.iter().any(|stats| stats.is_tracked);
        replacement.record_full_load(was_tracked || self.planner.plan_rebuild_flags().is_tracked);
        Ok((replacement, pass))
    }

    fn build_compact_filter(
        &self,
        fp_rate: f64,
        shard_count: Option<NonZeroU16>,
        ignores_case: bool,
    ) -> Result<(LocalFilter, PassStats)> {
        let routing = Routing {
            shard_count: count_shards(shard_count),
            ignores_case,
        };
        let (engines, pass) = build_compact_shards(self.input, fp_rate, routing, self.hooks)?;
        Ok((LocalFilter::from_compact_shards(engines, shard_count), pass))
    }

    /// Inserts every item of the input. Unless `is_loader` is set, the filter becomes dirty.
    fn insert_input(
        &self,
        mut filter: LocalFilter,
        is_loader: bool,
    ) -> Result<(LocalFilter, PassStats)> {
        let mut pass = PassStats::default();
        let progress = self.hooks.start_pass(Phase::Loading, self.input);
        self.input.read_batches(
            filter.get_routing(),
            MAX_PIPELINED_BATCHES,
            progress,
            |batches| {
                for (shard_index, payload) in batches.iter().flat_map(Batch::shard_payloads) {
                    let shard = filter.get_shard_mut(shard_index);
                    pass.new_item_count += shard.insert_payload(payload, is_loader)?.yes();
                }
                pass.record_batches(batches);
                Ok(())
            },
        )?;
        self.input.ensure_unchanged()?;
        Ok((filter, pass))
    }
}
