//! The server's lifecycle events. A module can have only one callback for each, so a single
//! listener receives all of them.

use std::ffi::c_void;
use std::sync::OnceLock;

use redis_module::raw;

use super::panic::catch_panic;
use super::server::get_major_version;
use super::startup::Startup;

#[derive(Clone, Copy, PartialEq)]
pub enum ServerEvent {
    LoadStarted(LoadSource),
    /// The load has succeeded or failed.
    LoadEnded,
    /// The main process has started to save an RDB file, for `SAVE` or for its shutdown.
    ForegroundSaveStarted,
    /// A forkless save has started, or in a child process its save.
    BackgroundSaveStarted,
    /// Any save has ended. The event also occurs in a child process.
    SaveEnded {
        has_succeeded: bool,
    },
    /// The server has flushed its AOF and saved any final RDB file, and is about to exit.
    Shutdown,
    BecamePrimary,
    BecameReplica,
    PrimaryConnected,
    PrimaryDisconnected,
    /// A replica has completed its full or partial resynchronization.
    ReplicaOnline,
    ReplicaOffline,
    ChildForked,
    ChildExited,
    /// `CONFIG SET` has run; see [`has_config_event`].
    ConfigChanged,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LoadSource {
    Rdb,
    Aof,
    Primary,
}

static LISTENER: OnceLock<fn(ServerEvent)> = OnceLock::new();

/// Returns false on Redis 6.2, which has no [`ServerEvent::ConfigChanged`].
pub fn has_config_event() -> bool {
    get_major_version() >= 7
}

impl Startup {
    pub fn subscribe_to_events(&self, listener: fn(ServerEvent)) {
        LISTENER.get_or_init(|| listener);
        let ids = [
            raw::REDISMODULE_EVENT_LOADING,
            raw::REDISMODULE_EVENT_PERSISTENCE,
            raw::REDISMODULE_EVENT_SHUTDOWN,
            raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
            raw::REDISMODULE_EVENT_MASTER_LINK_CHANGE,
            raw::REDISMODULE_EVENT_REPLICA_CHANGE,
            raw::REDISMODULE_EVENT_FORK_CHILD,
        ];
        let config_id = has_config_event().then_some(raw::REDISMODULE_EVENT_CONFIG);
        for id in ids.into_iter().chain(config_id) {
            let event = raw::RedisModuleEvent { id, dataver: 1 };
            // SAFETY: the context is valid, and `handle_event` dereferences none of its arguments.
            let status = unsafe {
                api!(RedisModule_SubscribeToServerEvent)(self.0, event, Some(handle_event))
            };
            assert!(status == 0, "the server does not support event {id}");
        }
    }
}

unsafe extern "C" fn handle_event(
    _: *mut raw::RedisModuleCtx,
    event: raw::RedisModuleEvent,
    subevent: u64,
    _: *mut c_void,
) {
    if let Some(event) = decode_event(event.id, subevent) {
        catch_panic(|| LISTENER.wait()(event));
    }
}

fn decode_event(id: u64, subevent: u64) -> Option<ServerEvent> {
    use ServerEvent::*;
    Some(match id {
        raw::REDISMODULE_EVENT_LOADING => match subevent {
            raw::REDISMODULE_SUBEVENT_LOADING_RDB_START => LoadStarted(LoadSource::Rdb),
            raw::REDISMODULE_SUBEVENT_LOADING_AOF_START => LoadStarted(LoadSource::Aof),
            raw::REDISMODULE_SUBEVENT_LOADING_REPL_START => LoadStarted(LoadSource::Primary),
            _ => LoadEnded,
        },
        raw::REDISMODULE_EVENT_PERSISTENCE => match subevent {
            raw::REDISMODULE_SUBEVENT_PERSISTENCE_SYNC_RDB_START => ForegroundSaveStarted,
            raw::REDISMODULE_SUBEVENT_PERSISTENCE_RDB_START => BackgroundSaveStarted,
            raw::REDISMODULE_SUBEVENT_PERSISTENCE_ENDED => SaveEnded {
                has_succeeded: true,
            },
            raw::REDISMODULE_SUBEVENT_PERSISTENCE_FAILED => SaveEnded {
                has_succeeded: false,
            },
            _ => return None,
        },
        raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED => match subevent {
            raw::REDISMODULE_EVENT_REPLROLECHANGED_NOW_MASTER => BecamePrimary,
            _ => BecameReplica,
        },
        raw::REDISMODULE_EVENT_MASTER_LINK_CHANGE => match subevent {
            raw::REDISMODULE_SUBEVENT_MASTER_LINK_UP => PrimaryConnected,
            _ => PrimaryDisconnected,
        },
        raw::REDISMODULE_EVENT_REPLICA_CHANGE => match subevent {
            raw::REDISMODULE_SUBEVENT_REPLICA_CHANGE_ONLINE => ReplicaOnline,
            _ => ReplicaOffline,
        },
        raw::REDISMODULE_EVENT_FORK_CHILD => match subevent {
            raw::REDISMODULE_SUBEVENT_FORK_CHILD_BORN => ChildForked,
            _ => ChildExited,
        },
        raw::REDISMODULE_EVENT_SHUTDOWN => Shutdown,
        raw::REDISMODULE_EVENT_CONFIG => ConfigChanged,
        _ => return None,
    })
}
