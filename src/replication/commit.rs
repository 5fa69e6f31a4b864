//! The single path by which a write reaches replicas, the AOF and keyspace subscribers.

use std::ffi::CStr;

use super::aof_tag::AOF_TAG;
use super::fence;
use super::propagation::{Propagation, WriteContext};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::panic::catch_panic;
use crate::ffi::server;

/// Propagates `write`, closes its key and notifies its events. Propagation comes first: the other
/// two steps run other modules, and their writes to the key must follow this one in the stream too.
/// `before_propagation` runs before all of them.
#[inline(always)]
pub fn commit_write<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    before_propagation: impl FnOnce(&Call, &WriteContext<F>),
) {
    let result = catch_panic(|| {
        before_propagation(call, write);
        schedule_deferred_work(call, write);
        for command in &write.rewritten_commands {
            assert!(
                call.propagate_command(
                    &command.name,
                    command.prefix_len,
                    &command.extra_args,
                    &command.item_indices
                ),
                "the server did not propagate {:?}",
                command.name
            );
        }
        let last_event = propagate_call(call, write.propagation);
        let events = write
            .rewritten_commands
            .iter()
            .filter_map(|command| command.event);
        write.key.close_and_notify(events.chain(last_event));
    });
    if result.is_none() {
        server::exit_server(
            "Stopping, because a write could not be propagated, and the replicas and the AOF would lack it",
        );
    }
}

/// Schedules what must follow the first write after a start, a fork or a similar event.
#[inline(always)]
fn schedule_deferred_work<F: Family>(call: &Call, write: &mut WriteContext<F>) {
    if (fence::is_needed::<F>() || AOF_TAG.is_needed())
        && write.propagates_filter_command()
        && !fence::is_compat_write(call, write)
    {
        fence::schedule_fence(call, write);
        if AOF_TAG.is_needed() {
            AOF_TAG.schedule(call);
        }
    }
}

/// Propagates the client's own command, and returns its keyspace event.
#[inline(always)]
fn propagate_call(call: &Call, propagation: Propagation) -> Option<&'static CStr> {
    let (is_propagated, event) = match propagation {
        Propagation::None => return None,
        Propagation::Verbatim(event) => (call.propagate_verbatim(), event),
        // EXISTS is unknown if the configuration has renamed it.
        Propagation::WaitMarker => (
            call.propagate_command(c"EXISTS", 1, &[], &[]) || call.propagate_verbatim(),
            None,
        ),
    };
    assert!(is_propagated, "the server did not propagate the command");
    event
}
