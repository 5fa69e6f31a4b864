//! Detects that a key's filter was replaced during a load. For example, the key can expire, and an
//! application's insert can then create a new filter.

use std::slice;

use anyhow::{Result, ensure};
use bloomgate_input::Batch;
use bloomgate_protocol::errors::ErrorKind;

use crate::connection::RetryPolicy;
use crate::error::ErrorExt;
use crate::load::report::PassStats;
use crate::remote::RemoteFilter;
use crate::stats::FilterState;

/// The checks are not resent after a lost connection: the server may then lack the last inserts,
/// and the load must not be finished there.
const RETRY_POLICY: RetryPolicy = RetryPolicy::FollowRedirects;

/// Fails if `filter` is no longer the filter that had `initial_state` and received `pass`.
pub fn verify_filter_identity(
    filter: &mut RemoteFilter,
    initial_state: &FilterState,
    pass: &PassStats,
) -> Result<()> {
    let current_state = filter.read_state_with_policy(RETRY_POLICY)?;
    ensure!(
        has_same_seeds(initial_state, &current_state)
            && contains_batch(filter, &current_state, pass.first_batch.as_ref())?,
        "{} was replaced or emptied during the load, and lacks some of the items; load them again",
        filter.key.name
    );
    Ok(())
}

/// A new filter has a different seed, unless its seed was specified or its layout has none.
fn has_same_seeds(initial_state: &FilterState, current_state: &FilterState) -> bool {
    let mut shard_pairs = initial_state.shards.iter().zip(&current_state.shards);
    shard_pairs.all(|(initial, current)| initial.seed.is_none() || initial.seed == current.seed)
}

/// Returns false if an item of `batch` is absent. Returns true without a query if the filter
/// rejects queries, or if its items can be removed or expire.
fn contains_batch(
    filter: &mut RemoteFilter,
    state: &FilterState,
    batch: Option<&Batch>,
) -> Result<bool> {
    let can_drop_items = state.family.is_multiset() || state.shards[0].has_window();
    match batch {
        Some(batch) if !can_drop_items && !state.is_initializing() => {
            let batches = slice::from_ref(batch);
            match filter.execute_bulk_count("BULKEXISTS", &[], batches, RETRY_POLICY) {
                // A stale filter fails only if an item is absent.
                Err(error) if error.is_module_error(ErrorKind::Stale) => Ok(false),
                result => Ok(result? == batch.item_count()),
            }
        }
        _ => Ok(true),
    }
}
