//! This node's role, and the cluster slots of keys. Older servers do not expose slots to modules.

use std::ffi::c_int;
use std::ptr::null_mut;

use redis_module::raw;

use super::context::ContextFlags;
use super::server::get_detached_context;
use super::string::Arg;

/// Returns true unless the server is a replica. A cluster's replica has the context flags of a
/// primary from its start until it connects, so its node flags are read too.
pub fn is_primary() -> bool {
    let flags = ContextFlags::read_global();
    !(flags.is_replica() || (flags.is_cluster() && has_replica_node_flag()))
}

fn has_replica_node_flag() -> bool {
    const ID_LEN: usize = raw::REDISMODULE_NODE_ID_LEN as usize;
    let mut node_flags = 0;
    // The server's own copy of the id has no terminator, and GetClusterNodeInfo needs one.
    let mut id = [0; ID_LEN + 1];
    // SAFETY: the server is a cluster node, so its id has `ID_LEN` bytes. Each output pointer may be
    // null.
    let status = unsafe {
        api!(RedisModule_GetMyClusterID)().copy_to(id.as_mut_ptr(), ID_LEN);
        api!(RedisModule_GetClusterNodeInfo)(
            get_detached_context(),
            id.as_ptr(),
            null_mut(),
            null_mut(),
            null_mut(),
            &mut node_flags,
        )
    };
    status == 0 && node_flags as u32 & raw::REDISMODULE_NODE_SLAVE != 0
}

/// Returns false if the server redirects clients to another node for `key`. Only Redis 8's atomic
/// slot migration writes such a key.
pub fn is_in_local_slot(key: &Arg) -> bool {
    // SAFETY: the function pointers are written only while the module loads, and `key` is valid.
    unsafe {
        match (
            raw::RedisModule_ClusterKeySlot,
            raw::RedisModule_ClusterCanAccessKeysInSlot,
        ) {
            (Some(get_slot), Some(can_access)) => can_access(get_slot(key.0) as c_int) != 0,
            _ => true,
        }
    }
}

pub(super) fn has_keyslot_api() -> bool {
    // SAFETY: the function pointer is written only while the module loads.
    unsafe { raw::RedisModule_ClusterKeySlot }.is_some()
}

/// Returns true if the server is a cluster node and the two keys hash to different slots. Returns
/// false on a server without `ClusterKeySlot`.
pub fn are_in_different_slots(first_key: &Arg, second_key: &Arg) -> bool {
    // SAFETY: the function pointer is written only while the module loads, and both keys are valid.
    let slots_differ = unsafe {
        { raw::RedisModule_ClusterKeySlot }
            .is_some_and(|get_slot| get_slot(first_key.0) != get_slot(second_key.0))
    };
    slots_differ && ContextFlags::read_global().is_cluster()
}
