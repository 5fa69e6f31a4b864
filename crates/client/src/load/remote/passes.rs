//! Sends every item of the input, and repeats that pass after an interruption.
//!
//! A crash or a failover can lose inserts that the server has acknowledged, so every item is then
//! sent again. The load fails if that is impossible, or would count items twice permanently.

use anyhow::{Result, bail, ensure};
use bloomgate_input::{Input, MAX_PIPELINED_BATCHES};
use bloomgate_protocol::shards::Routing;

use super::bit_upload::BitUpload;
use super::rebuild::RebuildSession;
use crate::connection::RetryPolicy;
use crate::error::ErrorExt;
use crate::hooks::Phase;
use crate::load::report::PassStats;
use crate::remote::RemoteFilter;

const MAX_PASSES: usize = 10;

/// Calls `run_pass` until it completes without an interruption. Unless `can_retry` is set, the
/// first interruption is an error.
pub fn retry_on_interruption(
    filter: &mut RemoteFilter,
    input: &Input,
    can_retry: bool,
    mut run_pass: impl FnMut(&mut RemoteFilter) -> Result<()>,
) -> Result<()> {
    for _ in 0..MAX_PASSES {
        let error = match run_pass(filter) {
            Err(error) if error.is_interruption() => error,
            result => return result,
        };
        ensure!(
            can_retry,
            "{error:#}; adding again would count items twice, so reload all of them with --replace"
        );
        ensure!(
            !input.has_stream(),
            "{error:#}; a stream cannot be read again, so repeat the whole load"
        );
        let warning = format!("{error:#}; loading everything again");
        filter.client.hooks.report_warning(&warning);
        filter.client.wait_for_primaries(&filter.key.shard_keys)?;
    }
    bail!("the load was interrupted {MAX_PASSES} times; repeat it when the server is stable")
}

/// The role in which a pass inserts items.
#[derive(Clone, Copy)]
pub enum Writer<'a> {
    /// The filter becomes dirty.
    Application,
    Loader,
    /// A loader that may send bits, to the rebuilds that it has started.
    RebuildOwner(&'a RebuildSession),
}

/// Inserts every item of `input`, and waits for the replicas. `pass` is reset first, and describes
/// the progress after an error too.
pub fn insert_input(
    filter: &mut RemoteFilter,
    input: &Input,
    routing: Routing,
    writer: Writer,
    policy: RetryPolicy,
    pass: &mut PassStats,
) -> Result<()> {
    *pass = PassStats::default();
    // A second pass is possible only if the filter's creation, or the start of its rebuild,
    // survives a failover.
    filter.wait_for_replicas()?;
    filter.client.wait_for_prefault(&filter.key.shard_keys)?;
    // A multiset must not receive a batch twice, so an error must identify the batch that failed.
    let max_batch_count = if filter.key_type.family.is_multiset() {
        1
    } else {
        MAX_PIPELINED_BATCHES
    };
    let options: &[&str] = match writer {
        Writer::Application => &["NOCREATE"],
        Writer::Loader | Writer::RebuildOwner(_) => &["NOCREATE", "LOADER"],
    };
    let mut upload = match writer {
        Writer::RebuildOwner(session) => BitUpload::start(filter, session, input, policy)?,
        Writer::Application | Writer::Loader => None,
    };
    let progress = filter.client.hooks.start_pass(Phase::Loading, input);
    input.read_batches(routing, max_batch_count, progress, |batches| {
        // The items beyond the first layer's capacity make the filter grow on the server.
        if let Some(full_upload) = upload.take_if(|upload| !upload.has_capacity_for(&batches)) {
            full_upload.finish(filter)?;
        }
        let sent_batches = match &mut upload {
            Some(upload) => upload.insert_batches(filter, &batches, pass)?,
            None => &batches,
        };
        if !sent_batches.is_empty() {
            pass.new_item_count +=
                filter.execute_bulk_count("BULKADD", options, sent_batches, policy)?;
        }
        pass.record_batches(batches);
        Ok(())
    })?;
    upload.map_or(Ok(()), |upload| upload.finish(filter))?;
    input.ensure_unchanged()?;
    filter.wait_for_replicas()
}
