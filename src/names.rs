//! The active command namespace, and the names that `bloomgate_protocol::names` does not define.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bloomgate_protocol::names::CommandNamespace;

/// The ACL category of every command.
pub const ACL_CATEGORY: &str = "bloomgate";
/// The command that the replication fence propagates.
pub const FENCE_COMMAND: &CStr = c"GBF.ALONE";
/// The command that identifies an AOF as written by a release with stale detection.
pub const AOF_TAG_COMMAND: &CStr = c"GBF.AOFTAG";
/// The command as which a loss event is propagated.
pub const MARK_STALE_COMMAND: &CStr = c"GBF.MARKSTALE";

static IS_COEXISTENCE: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn get_namespace() -> CommandNamespace {
    if IS_COEXISTENCE.load(Relaxed) {
        CommandNamespace::Coexistence
    } else {
        CommandNamespace::DropIn
    }
}

/// Selects the namespace. It must not change once anything is registered.
pub fn set_namespace(namespace: CommandNamespace) {
    IS_COEXISTENCE.store(namespace == CommandNamespace::Coexistence, Relaxed);
}

/// Returns true if the module registers RedisBloom's names.
#[inline]
pub fn is_drop_in() -> bool {
    get_namespace() == CommandNamespace::DropIn
}

/// The keyspace events.
pub mod event {
    use std::ffi::CStr;

    pub const RESERVE: &CStr = c"bloom.reserve";
    pub const ADD: &CStr = c"bloom.add";
    pub const DELETE: &CStr = c"bloom.del";
    pub const CLEAR: &CStr = c"bloom.clear";
    pub const COMPACT: &CStr = c"bloom.compact";
    pub const MERGE: &CStr = c"bloom.merge";
    pub const IMPORT: &CStr = c"bloom.import";
    pub const LOAD_CHUNK: &CStr = c"bloom.loadchunk";
    pub const DIVERGE: &CStr = c"bloom.diverge";
    pub const ROTATE: &CStr = c"bloom.rotate";
    pub const SET_STALE: &CStr = c"bloom.setstale";
    pub const REBUILD_START: &CStr = c"bloom.rebuild.start";
    pub const REBUILD_FINISH: &CStr = c"bloom.rebuild.finish";
}
