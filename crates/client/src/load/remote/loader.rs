//! The sequence of commands for each [`LoadPlan`].

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bloomgate_input::{Input, InvalidTextError};
use bloomgate_protocol::shards::Routing;
use indicatif::HumanCount;

use super::bit_upload::BitsRejected;
use super::identity::verify_filter_identity;
use super::open::{open_for_insert, open_for_replace};
use super::passes::{Writer, insert_input, retry_on_interruption};
use super::rebuild::RebuildSession;
use crate::connection::{Client, RetryPolicy};
use crate::keys::ShardedKey;
use crate::load::compact::build_compact_shards;
use crate::load::options::LoadOptions;
use crate::load::planner::{
    Backend, InputKind, InsertPlan, LoadError, LoadPlan, LoadPlanner, RebuildPlan,
};
use crate::load::report::{LoadReport, PassStats};
use crate::remote::RemoteFilter;
use crate::remove::delete_filter;
use crate::stats::FilterState;

const REBUILD_LOST_MESSAGE: &str =
    "a later reload has taken over, or the key was replaced or lost its last writes";
const UNFINISHED_RELOAD_MESSAGE: &str = "this reload was not finished, and has dropped no item";
const UNFINISHED_INITIAL_LOAD_MESSAGE: &str =
    "the initial load was not finished, so lookups fail until `load --replace` succeeds";

/// Loads `input` into the filter `key`, which is created if it does not exist.
pub fn load_key(
    client: &mut Client,
    key: &ShardedKey,
    input: &Input,
    options: &LoadOptions,
) -> Result<LoadReport> {
    let is_new = !key.exists(client)?;
    let result = open_and_load(client, key, input, options);
    // Unlike a file, a stream or a command is first read after the filter is created. If that filter
    // stayed, its unfinished initial load would reject the retry with corrected options.
    if let Err(error) = &result
        && is_new
        && let Some(cause) = error.downcast_ref::<InvalidTextError>()
        && delete_if_empty(client, key).is_ok_and(|is_deleted| is_deleted)
    {
        bail!("cannot read the input, so no filter was created: {cause}");
    }
    result
}

/// Returns true if the filter `key` had no items, and was deleted.
fn delete_if_empty(client: &mut Client, key: &ShardedKey) -> Result<bool> {
    let totals = RemoteFilter::open(client, key)?.read_stats()?.totals;
    let is_empty = totals.is_initializing && totals.item_count == 0;
    if is_empty {
        delete_filter(client, key)?;
    }
    Ok(is_empty)
}

fn open_and_load(
    client: &mut Client,
    key: &ShardedKey,
    input: &Input,
    options: &LoadOptions,
) -> Result<LoadReport> {
    let input_kind = InputKind::from_input(input);
    let planner = LoadPlanner::new(&key.name, options, input_kind, Backend::Server);
    let (mut filter, counts) = if options.replace {
        open_for_replace(client, key, input, &planner)?
    } else {
        open_for_insert(client, key, input, &planner)?
    };
    let initial_state = filter.read_state()?;
    let plan = planner.plan_load(&initial_state, counts)?;
    let loader = ServerLoader {
        planner,
        input,
        initial_state,
        promotion_delay: options.promotion_delay,
    };
    Ok(LoadReport {
        pass: loader.execute_plan(&mut filter, plan)?,
        filter_stats: filter.read_stats()?,
    })
}

struct ServerLoader<'a> {
    planner: LoadPlanner<'a>,
    input: &'a Input,
    /// The filter's state before the load.
    initial_state: FilterState,
    promotion_delay: Duration,
}

impl ServerLoader<'_> {
    fn execute_plan(&self, filter: &mut RemoteFilter, plan: LoadPlan) -> Result<PassStats> {
        match plan {
            LoadPlan::Insert(plan) => self.insert_items(filter, plan),
            LoadPlan::InsertDuringInitialLoad(plan) => {
                let pass = self.insert_items(filter, plan)?;
                ensure!(
                    !filter.read_state()?.is_initializing(),
                    LoadError::UnfinishedInitialLoad {
                        name: filter.key.name.clone(),
                        inserted_count: Some(pass.counts.total)
                    }
                );
                Ok(pass)
            }
            LoadPlan::FinishInitialLoad { can_retry } => {
                self.finish_initial_load(filter, can_retry)
            }
            LoadPlan::Replace(plan) => self.replace_items(filter, &plan),
            LoadPlan::BuildCompact { fp_rate, rebuild } => {
                self.load_compact(filter, fp_rate, rebuild.as_ref())
            }
        }
    }

    fn insert_items(&self, filter: &mut RemoteFilter, plan: InsertPlan) -> Result<PassStats> {
        let mut pass = PassStats::default();
        retry_on_interruption(filter, self.input, plan.can_retry, |filter| {
            let policy = RetryPolicy::FollowRedirects;
            let writer = if plan.is_loader {
                Writer::Loader
            } else {
                Writer::Application
            };
            self.insert_input(filter, writer, policy, &mut pass)?;
            verify_filter_identity(filter, &self.initial_state, &pass)
        })
        .with_context(|| {
            format!(
                "not every item was inserted; stopped soon after item {}",
                HumanCount(pass.counts.total)
            )
        })?;
        Ok(pass)
    }

    fn finish_initial_load(&self, filter: &mut RemoteFilter, can_retry: bool) -> Result<PassStats> {
        let flags = self.planner.plan_rebuild_flags();
        let mut session =
            RebuildSession::take_over_initial_load(filter, &self.initial_state, flags)?;
        let mut pass = PassStats::default();
        retry_on_interruption(filter, self.input, can_retry, |filter| {
            let policy = RetryPolicy::FollowRedirects;
            session.restart_if_lost(filter, false, self.promotion_delay)?;
            self.insert_input(filter, Writer::RebuildOwner(&session), policy, &mut pass)?;
            verify_filter_identity(filter, &self.initial_state, &pass)?;
            self.check_item_counts(&pass)?;
            if !session.finish(filter, policy)? {
                filter.client.hooks.report_warning(
                    "every item was inserted; a later load has taken over, and lookups fail until \
                     it finishes",
                );
            }
            Ok(())
        })
        .context(UNFINISHED_INITIAL_LOAD_MESSAGE)?;
        Ok(pass)
    }

    fn replace_items(&self, filter: &mut RemoteFilter, plan: &RebuildPlan) -> Result<PassStats> {
        let flags = self.planner.plan_rebuild_flags();
        let mut session = RebuildSession::start(filter, &self.initial_state, plan, flags, false)?;
        let mut pass = PassStats::default();
        retry_on_interruption(filter, self.input, true, |filter| {
            // `FINISH` uses the connection that carried the shard's items, so it reaches a server
            // that has all of them.
            let policy = RetryPolicy::SameConnection;
            session.restart_if_lost(filter, self.input.is_command(), self.promotion_delay)?;
            self.insert_input(filter, Writer::RebuildOwner(&session), policy, &mut pass)?;
            self.check_item_counts(&pass)?;
            ensure!(session.finish(filter, policy)?, REBUILD_LOST_MESSAGE);
            Ok(())
        })
        .context(UNFINISHED_RELOAD_MESSAGE)?;
        Ok(pass)
    }

    /// Finishes `rebuild`, or else the initial load, with a compact filter for each shard. Items
    /// that other clients insert meanwhile go to the unfinished generation, and are retained.
    fn load_compact(
        &self,
        filter: &mut RemoteFilter,
        fp_rate: f64,
        rebuild: Option<&RebuildPlan>,
    ) -> Result<PassStats> {
        let (input, state) = (self.input, &self.initial_state);
        let flags = self.planner.plan_rebuild_flags();
        let (mut session, error_context) = match rebuild {
            Some(plan) => (
                RebuildSession::start(filter, state, plan, flags, true)?,
                UNFINISHED_RELOAD_MESSAGE,
            ),
            None => (
                RebuildSession::take_over_initial_load(filter, state, flags)?,
                UNFINISHED_INITIAL_LOAD_MESSAGE,
            ),
        };
        let (mut compact_shards, mut pass) = (Vec::new(), PassStats::default());
        retry_on_interruption(filter, input, true, |filter| {
            let is_input_regenerated = rebuild.is_some() && input.is_command();
            session.restart_if_lost(filter, is_input_regenerated, self.promotion_delay)?;
            filter.wait_for_replicas()?;
            // After a failover, a command also lists the items whose inserts were lost.
            if compact_shards.is_empty() || input.is_command() {
                // This frees the previous pass's filters before the new ones are allocated.
                compact_shards.clear();
                let hooks = &filter.client.hooks;
                (compact_shards, pass) =
                    build_compact_shards(input, fp_rate, self.get_routing(), hooks)?;
            }
            self.check_item_counts(&pass)?;
            ensure!(
                session.finish_from_compact(filter, &compact_shards)?,
                REBUILD_LOST_MESSAGE
            );
            if !session.covers_all_shards() {
                // An earlier load has finished the other shards, possibly with different items.
                ensure!(
                    !input.has_stream(),
                    "some shards were already complete, and a stream cannot be read again; repeat \
                     the load"
                );
                let policy = RetryPolicy::FollowRedirects;
                self.insert_input(filter, Writer::Loader, policy, &mut PassStats::default())?;
            }
            Ok(())
        })
        .context(error_context)?;
        Ok(pass)
    }

    fn insert_input(
        &self,
        filter: &mut RemoteFilter,
        writer: Writer,
        policy: RetryPolicy,
        pass: &mut PassStats,
    ) -> Result<()> {
        match insert_input(filter, self.input, self.get_routing(), writer, policy, pass) {
            Err(error) if error.is::<BitsRejected>() => {
                let warning = format!("{error:#}; loading everything again, as items");
                filter.client.hooks.report_warning(&warning);
                self.insert_input(filter, Writer::Loader, policy, pass)
            }
            result => result,
        }
    }

    fn get_routing(&self) -> Routing {
        self.initial_state.get_routing()
    }

    fn check_item_counts(&self, pass: &PassStats) -> Result<(), LoadError> {
        self.planner
            .check_item_counts(&self.initial_state.shards, pass.counts)
    }
}
