//! Starts and finishes the rebuild, or the initial load, of each shard.

use std::time::Duration;

use anyhow::{Error, Result, bail};
use bloomgate_filter::embed::{BloomTable, Engine};
use bloomgate_protocol::errors::ErrorKind;
use redis::ToRedisArgs;

use super::if_stale::wait_after_promotion;
use crate::connection::RetryPolicy;
use crate::error::ErrorExt;
use crate::load::planner::{LoadError, RebuildFlags, RebuildPlan, SafetyViolation};
use crate::remote::RemoteFilter;
use crate::stats::FilterState;
use crate::transfer::StagingKey;

/// The width of the module's rebuild IDs, which JavaScript clients can represent exactly.
const REBUILD_ID_BITS: u32 = 53;

/// The size arguments of `REBUILD START`: the false-positive rate, the capacity and the layout.
type SizeArgs = (f64, u64, Option<&'static str>);

/// The rebuilds that one load owns. All passes use the same IDs, so a load never takes a rebuild
/// back from a later load.
pub struct RebuildSession {
    /// Indexed by shard. `None` for a shard whose initial load was already finished.
    shards: Vec<Option<ShardRebuild>>,
    flags: RebuildFlags,
}

#[derive(Clone, Copy)]
struct ShardRebuild {
    id: u64,
    /// `None` if the load continues an unfinished generation at its existing size.
    size_args: Option<SizeArgs>,
}

impl RebuildSession {
    /// Takes over each shard whose initial load is unfinished.
    pub fn take_over_initial_load(
        filter: &mut RemoteFilter,
        state: &FilterState,
        flags: RebuildFlags,
    ) -> Result<Self> {
        warn_about_takeover(filter, state);
        let shards = (0..filter.shard_count())
            .map(|shard_index| take_over_shard(filter, shard_index, flags))
            .collect::<Result<_>>()?;
        Ok(Self { shards, flags })
    }

    /// Starts a rebuild of every shard, or takes over an unfinished one.
    pub fn start(
        filter: &mut RemoteFilter,
        state: &FilterState,
        plan: &RebuildPlan,
        flags: RebuildFlags,
        is_compact: bool,
    ) -> Result<Self> {
        warn_about_takeover(filter, state);
        let name = &filter.key.name;
        let mut shards = Vec::new();
        for (shard_index, size) in plan.shard_sizes.iter().enumerate() {
            let size_args = Some((size.fp_rate, size.capacity, is_compact.then_some("COMPACT")));
            let rebuild = match start_shard(filter, shard_index, size_args, flags) {
                Err(error) if error.is_module_error(ErrorKind::RebuildSizeMismatch) => {
                    let stats = &state.shards[shard_index];
                    if size.is_required {
                        bail!(
                            "{name} has an unfinished load with the error rate {} and the capacity \
                             {}, which cannot change now; finish it by running this command \
                             without --error and --capacity, and then give them again",
                            stats.fp_rate,
                            stats.capacity * state.shards.len() as u64,
                        );
                    }
                    start_shard(filter, shard_index, None, flags)?
                }
                result => result?,
            };
            shards.push(Some(rebuild));
        }
        Ok(Self { shards, flags })
    }

    /// Starts each rebuild again that a crash or a failover has lost. An initial load can always be
    /// restarted. Any other rebuild requires `is_input_regenerated`, because only an input that is
    /// produced after the restart includes the items that other clients have inserted meanwhile.
    /// It is restarted once the last promotion is `promotion_delay` old.
    pub fn restart_if_lost(
        &mut self,
        filter: &mut RemoteFilter,
        is_input_regenerated: bool,
        promotion_delay: Duration,
    ) -> Result<()> {
        for (shard_index, rebuild) in self.shards.iter_mut().enumerate() {
            let Some(ShardRebuild { size_args, .. }) = *rebuild else {
                continue;
            };
            let stats = filter.read_shard_stats(shard_index, RetryPolicy::Idempotent)?;
            if stats.is_rebuilding {
                continue;
            }
            if is_input_regenerated {
                wait_after_promotion(filter.client, filter.key, promotion_delay)?;
                *rebuild = Some(start_shard(filter, shard_index, size_args, self.flags)?);
            } else if stats.is_initializing && size_args.is_none() {
                *rebuild = take_over_shard(filter, shard_index, self.flags)?;
            }
        }
        Ok(())
    }

    /// Finishes every rebuild. Returns false if a shard's rebuild no longer belongs to this load.
    pub fn finish(&self, filter: &mut RemoteFilter, policy: RetryPolicy) -> Result<bool> {
        self.finish_shards(filter, |filter, shard_index, id| {
            filter.execute_on_shard(shard_index, "REBUILD", ("FINISH", id), policy)
        })
    }

    /// Like [`finish`](Self::finish), but each shard's items are in `compact_shards[shard_index]`.
    pub fn finish_from_compact(
        &self,
        filter: &mut RemoteFilter,
        compact_shards: &[Engine<BloomTable>],
    ) -> Result<bool> {
        self.finish_shards(filter, |filter, shard_index, id| {
            upload_and_finish(filter, shard_index, id, &compact_shards[shard_index])
        })
    }

    /// Returns each shard's rebuild ID, or `None` unless every shard has a rebuild.
    pub fn list_ids(&self) -> Option<Vec<u64>> {
        self.shards
            .iter()
            .map(|rebuild| Some(rebuild.as_ref()?.id))
            .collect()
    }

    pub fn covers_all_shards(&self) -> bool {
        self.shards.iter().all(Option::is_some)
    }

    /// Calls `finish_shard` with each shard index and rebuild ID, and waits for the replicas.
    fn finish_shards(
        &self,
        filter: &mut RemoteFilter,
        finish_shard: impl Fn(&mut RemoteFilter, usize, u64) -> Result<()>,
    ) -> Result<bool> {
        let mut owns_all_rebuilds = true;
        for (shard_index, rebuild) in self.shards.iter().enumerate() {
            let Some(rebuild) = rebuild else {
                continue;
            };
            match finish_shard(filter, shard_index, rebuild.id) {
                Err(error) if error.is_module_error(ErrorKind::UnknownRebuildId) => {
                    owns_all_rebuilds = false;
                }
                result => result?,
            }
        }
        filter.wait_for_replicas()?;
        Ok(owns_all_rebuilds)
    }
}

fn start_shard(
    filter: &mut RemoteFilter,
    shard_index: usize,
    size_args: Option<SizeArgs>,
    flags: RebuildFlags,
) -> Result<ShardRebuild> {
    let args = ("START", size_args, format_flags(flags));
    let id = filter
        .execute_on_shard(shard_index, "REBUILD", args, RetryPolicy::Idempotent)
        .map_err(|error| explain_dirty_error(filter, error))?;
    Ok(ShardRebuild { id, size_args })
}

fn format_flags(flags: RebuildFlags) -> impl ToRedisArgs {
    (
        "LOADER",
        flags.is_tracked.then_some("TRACKED"),
        flags.rejects_dirty.then_some("UNTOUCHED"),
    )
}

/// Converts the server's rejection under `UNTOUCHED` to the planner's error, which has the remedy.
fn explain_dirty_error(filter: &RemoteFilter, error: Error) -> Error {
    if error.is_module_error(ErrorKind::Dirty) {
        LoadError::Unsafe(filter.key.name.clone(), vec![SafetyViolation::Dirty]).into()
    } else {
        error
    }
}

/// Takes over the shard's initial load, or returns `None` if that is finished. `START` is not used:
/// another load can finish at any moment, and `START` would then begin to replace its items.
fn take_over_shard(
    filter: &mut RemoteFilter,
    shard_index: usize,
    flags: RebuildFlags,
) -> Result<Option<ShardRebuild>> {
    let policy = RetryPolicy::Idempotent;
    let stats = filter.read_shard_stats(shard_index, policy)?;
    if !stats.is_initializing {
        return Ok(None);
    }
    let id = fastrand::u64(1..1 << REBUILD_ID_BITS);
    let args = ("TAKEOVER", id, format_flags(flags));
    match filter.execute_on_shard::<u64>(shard_index, "REBUILD", args, policy) {
        Err(error) if error.is_module_error(ErrorKind::UnknownRebuildId) => return Ok(None),
        result => result.map_err(|error| explain_dirty_error(filter, error))?,
    };
    // The initial load may have finished meanwhile, in which case a later rebuild was taken over.
    let stats = filter.read_shard_stats(shard_index, policy)?;
    Ok(stats.is_initializing.then_some(ShardRebuild {
        id,
        size_args: None,
    }))
}

/// Uploads `engine` to a staging key, from which it finishes the shard's rebuild `id`.
fn upload_and_finish(
    filter: &mut RemoteFilter,
    shard_index: usize,
    id: u64,
    engine: &Engine<BloomTable>,
) -> Result<()> {
    let hooks = filter.client.hooks.clone();
    let shard_key = filter.key.shard_keys[shard_index].as_bytes();
    let staging = StagingKey::new(filter.client, shard_key, filter.key_type)?;
    StagingKey::run_critical_section(&hooks, || {
        engine
            .try_save(|cursor, chunk| {
                hooks.ensure_not_cancelled()?;
                staging.load_chunk(filter.client, cursor, chunk)
            })
            .and_then(|()| {
                let args = ("FINISH", id, "FROM", staging.temporary_key());
                filter.execute_on_shard(shard_index, "REBUILD", args, RetryPolicy::FollowRedirects)
            })
            .inspect_err(|_| staging.discard(filter.client))
    })
}

fn warn_about_takeover(filter: &RemoteFilter, state: &FilterState) {
    if state.shards.iter().any(|stats| stats.is_rebuilding) {
        let warning = if state.family.is_multiset() {
            "continuing an unfinished load; the items that it has inserted count twice until the \
             next --replace"
        } else {
            "continuing an unfinished load, with the items that it has inserted"
        };
        filter.client.hooks.report_warning(warning);
    }
}
