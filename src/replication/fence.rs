//! The fence, which stops a server with RedisBloom from replaying writes that it would misapply.
//!
//! In drop-in mode, `BF.ADD` can be for a filter in a native layout. RedisBloom would set other
//! bits for that item, or none, and then return false negatives. The first such write that a
//! consumer of the stream can receive is therefore followed by `GBF.ALONE key`. A server with only
//! RedisBloom does not know that command, and Bloomgate in coexistence mode exits on it.
//!
//! The fence also tells a Bloomgate replica that its primary is not RedisBloom, and so that an
//! insert into a missing key is a divergence and not a creation. Until the fence is propagated,
//! inserts state that with `NOCREATE`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::deferred::DeferredCommand;
use super::origin::Origin;
use super::propagation::{Propagation, WriteContext};
use crate::compat_hooks::{CompatHooks, WriteKind, WriteProperties};
use crate::error::Result;
use crate::family::{Family, has_secondary_layout};
use crate::ffi::call::Call;
use crate::ffi::events::ServerEvent;
use crate::ffi::timer::TimerContext;
use crate::names;

static FENCE: DeferredCommand = DeferredCommand::new(propagate_fence);
/// The id of the last primary, slot migration or AOF client that sent a fence, or 0. A partial
/// resynchronization keeps the client, and a full one gets a new id.
static FENCED_CLIENT_ID: AtomicU64 = AtomicU64::new(0);

/// Requires a fence after the next write that needs one.
pub fn arm_fence() {
    FENCE.set_needed(names::is_drop_in());
}

/// Arms the fence whenever a new consumer may start to read the replication stream or the AOF.
pub fn handle_server_event(event: ServerEvent) {
    use ServerEvent::*;
    if let LoadStarted(_)
    | LoadEnded
    | BecamePrimary
    | BecameReplica
    | BackgroundSaveStarted
    | ChildForked
    | ChildExited
    | ReplicaOnline
    | ReplicaOffline = event
    {
        arm_fence();
    }
}

/// Returns true if the client of `call` has replayed a fence.
pub fn was_replayed_by(call: &Call) -> bool {
    FENCED_CLIENT_ID.load(Relaxed) == call.get_client_id()
}

/// Handles `ALONE key`.
pub fn handle_alone<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    if !names::is_drop_in() {
        return Err("the replication stream or AOF comes from a server without bf-beside, and RedisBloom would \
            execute its BF and CF commands here; remove bf-beside and RedisBloom, or move the filters with \
            `bloomgate copy`"
            .into());
    }
    if Origin::detect(call) == Origin::Replicated {
        FENCED_CLIENT_ID.store(call.get_client_id(), Relaxed);
    }
    write.propagation = Propagation::Verbatim(None);
    Ok(())
}

/// Returns true if a write of the family `F` must be followed by a fence, unless
/// [`is_compat_write`].
#[inline(always)]
pub(super) fn is_needed<F: Family>() -> bool {
    F::COMPAT.is_some() && FENCE.is_needed()
}

/// Returns true if the compatibility target replays `write` correctly.
#[inline(never)]
pub(super) fn is_compat_write<F: Family>(call: &Call, write: &mut WriteContext<F>) -> bool {
    let properties = WriteProperties {
        has_native_args: write.has_native_args,
        has_native_type_name: write.key.has_secondary_type_name(),
        has_native_value: write
            .key
            .value()
            .is_some_and(|value| !value.inner().is_compat()),
    };
    F::COMPAT.is_some_and(|compat| (compat.can_replay_write)(call, properties))
}

/// Schedules a fence after `write`, which is about to be propagated, if one [`is_needed`].
#[cold]
pub(super) fn schedule_fence<F: Family>(call: &Call, write: &mut WriteContext<F>) {
    let Some(compat) = F::COMPAT.filter(|_| FENCE.is_needed()) else {
        return;
    };
    // Loading valkey-bloom's AOF must leave a file that valkey-bloom can load.
    let filter = write.key.value().and_then(|value| value.filter().ok());
    if filter.is_some_and(has_secondary_layout::<F>) && call.read_flags().is_loading() {
        return;
    }
    FENCE.schedule(call);
    if Origin::detect(call).is_replayed() {
        // A replayed insert stays verbatim: it may have needed an overflow layer, which the
        // rewritten command would not get. No timer runs while an AOF loads, so without this store
        // each of its commands would reach this function.
        FENCE.set_needed(false);
    } else {
        add_nocreate_to_insert(call, write, &compat);
    }
}

/// Rewrites a client's verbatim insert into an existing key as `INSERT key NOCREATE`.
fn add_nocreate_to_insert<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    compat: &CompatHooks,
) {
    if let Propagation::Verbatim(event) = write.propagation
        && let Some(WriteKind::Insert {
            first_item_index,
            is_nx,
        }) = (compat.find_write_kind)(call)
        && !write.key.has_new_value()
    {
        write.propagate_as_insert((first_item_index..call.args.len()).collect(), is_nx, event);
    }
}

fn propagate_fence(timer: &mut TimerContext) {
    FENCE.run(timer, |call, _| {
        let is_propagated = call.propagate_command(names::FENCE_COMMAND, 1, &[], &[]);
        assert!(
            is_propagated,
            "the server did not propagate {:?}",
            names::FENCE_COMMAND
        );
    });
}
