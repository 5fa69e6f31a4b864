//! The state of the server and of a command's client, from which a write's origin is derived.

use std::ffi::{c_int, c_void};
use std::num::NonZeroU64;
use std::ptr::null_mut;
use std::sync::OnceLock;

use redis_module::raw;

use super::call::Call;
use super::server::{get_detached_context, get_major_version};
use super::server_config::ServerConfig;

type MustObeyClient = unsafe extern "C" fn(*mut raw::RedisModuleCtx) -> c_int;

/// Valkey's test for a client whose writes another server has accepted. Unlike the context flags,
/// it covers a slot migration.
static MUST_OBEY_CLIENT: OnceLock<MustObeyClient> = OnceLock::new();

/// The id of the client that replays the AOF.
const AOF_CLIENT_ID: u64 = u64::MAX;

/// # Safety
/// `function` is the address of `ValkeyModule_MustObeyClient`.
pub(super) unsafe fn set_must_obey_client(function: *mut c_void) {
    // SAFETY: the caller guarantees a function with this signature.
    let function = unsafe { std::mem::transmute::<*mut c_void, MustObeyClient>(function) };
    MUST_OBEY_CLIENT.get_or_init(|| function);
}

/// The result of `GetContextFlags`. Reading the flags can cost a system call.
#[derive(Clone, Copy)]
pub struct ContextFlags(u32);

impl ContextFlags {
    /// Reads the server's flags, without those of any client.
    pub fn read_global() -> Self {
        // SAFETY: the detached context is valid for the module's lifetime.
        Self(unsafe { api!(RedisModule_GetContextFlags)(get_detached_context()) } as u32)
    }

    fn intersects(self, mask: u32) -> bool {
        self.0 & mask != 0
    }

    /// Returns true if the server is loading or is a read-only replica, so that no client can
    /// write.
    pub fn rejects_client_writes(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_READONLY)
    }

    pub fn is_loading(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn is_replica(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_SLAVE)
    }

    /// Returns true if `appendonly` is on, even if the first rewrite has not finished.
    pub fn is_aof_enabled(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_AOF)
    }

    pub fn is_cluster(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    pub fn is_in_script(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_LUA)
    }

    pub fn is_resp3(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_RESP3)
    }

    pub fn is_over_maxmemory(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_OOM)
    }

    pub fn is_eviction_enabled(self) -> bool {
        self.intersects(raw::REDISMODULE_CTX_FLAGS_EVICT)
    }
}

impl Call<'_> {
    pub fn read_flags(&self) -> ContextFlags {
        // SAFETY: the context is valid during the call.
        ContextFlags(unsafe { api!(RedisModule_GetContextFlags)(self.ctx) } as u32)
    }

    /// Returns true if the command comes directly from a primary, a slot migration or the AOF.
    pub fn must_obey_client(&self, flags: ContextFlags) -> bool {
        match MUST_OBEY_CLIENT.get() {
            // SAFETY: the context is valid during the call.
            Some(must_obey_client) => unsafe { must_obey_client(self.ctx) != 0 },
            None if flags.is_loading() => self.get_client_id() == AOF_CLIENT_ID,
            None => flags.intersects(raw::REDISMODULE_CTX_FLAGS_REPLICATED),
        }
    }

    /// Returns the client's id if it is a network connection. Scripts and other modules share ids,
    /// and get `None`.
    pub fn get_connection_id(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.get_client_id()).filter(|id| is_client_connected(id.get()))
    }

    /// Returns true if replicas run each script again instead of receiving its writes, which only
    /// Redis 6.2 supports.
    pub fn replicates_whole_scripts(&self) -> bool {
        get_major_version() < 7
            && ServerConfig::read(c"lua-replicate-commands").get_value("lua-replicate-commands")
                == Some(b"no")
    }
}

pub fn is_client_connected(client_id: u64) -> bool {
    // SAFETY: with a null output pointer, the function only looks up the client.
    unsafe { api!(RedisModule_GetClientInfoById)(null_mut(), client_id) == 0 }
}
