//! The tag that identifies an AOF as written by a release with stale detection.
//!
//! A start from an earlier release's data makes no filter stale, and the commands in an AOF do not
//! show which release wrote them. So the first write after each start and each fork is followed by
//! `GBF.AOFTAG key`. It goes only to the AOF, since a replica may run an earlier release. A write
//! that RedisBloom can replay is not tagged, so that RedisBloom can still load the file.

use super::deferred::DeferredCommand;
use crate::ffi::context::ContextFlags;
use crate::ffi::events::ServerEvent;
use crate::ffi::timer::TimerContext;
use crate::names::AOF_TAG_COMMAND;

pub(super) static AOF_TAG: DeferredCommand = DeferredCommand::new(propagate_tag);

pub fn initialize_tag() {
    AOF_TAG.set_needed(true);
}

pub fn handle_server_event(event: ServerEvent) {
    match event {
        ServerEvent::LoadStarted(_) => AOF_TAG.set_needed(false),
        // An AOF rewrite starts a new file.
        ServerEvent::LoadEnded | ServerEvent::ChildForked => AOF_TAG.set_needed(true),
        _ => {}
    }
}

fn propagate_tag(timer: &mut TimerContext) {
    AOF_TAG.run(timer, |call, _| {
        // Propagating counts as an unsaved change, even without an AOF.
        if ContextFlags::read_global().is_aof_enabled() {
            let is_propagated = call.propagate_to_aof(AOF_TAG_COMMAND);
            assert!(
                is_propagated,
                "the server did not propagate {AOF_TAG_COMMAND:?}"
            );
        }
    });
}
