//! An incremental scan of the keys of every database.

use std::ffi::{c_int, c_void};

use redis_module::raw;

use super::data_type::ModuleType;
use super::forkless::ExclusiveAccess;
use super::panic::catch_panic;
use super::string::Arg;
use super::timer::TimerContext;

/// The position of a scan. It may return a key twice, and miss one that is renamed during the scan.
pub struct KeyspaceCursor {
    cursor: *mut raw::RedisModuleScanCursor,
    database: c_int,
}

// SAFETY: the server's cursor is two integers in an allocation that only this value accesses.
unsafe impl Send for KeyspaceCursor {}

/// A key that is passed to a visitor.
pub struct ScannedKey<'a> {
    pub database: c_int,
    pub name: &'a [u8],
    /// Null if the server passes no open key.
    key: *mut raw::RedisModuleKey,
}

impl ScannedKey<'_> {
    /// Returns the value if it is a `T`.
    pub fn value<T: ModuleType>(&self) -> Option<&T> {
        // SAFETY: nothing writes the value while the scan borrows the timer's keyspace.
        self.find_value().map(|value| unsafe { &*value })
    }

    /// Like [`value`](Self::value). The caller may change only the state that is not persisted.
    pub fn value_mut<T: ModuleType>(&mut self, _: &ExclusiveAccess) -> Option<&mut T> {
        // SAFETY: the scan borrows the timer's keyspace, and no other thread reads the value.
        self.find_value().map(|value| unsafe { &mut *value })
    }

    fn find_value<T: ModuleType>(&self) -> Option<*mut T> {
        // SAFETY: the key is valid during the visit, and these functions accept a null key. A value
        // of this type is a boxed `T`.
        unsafe {
            let has_type =
                T::type_handles().contains(api!(RedisModule_ModuleTypeGetType)(self.key));
            has_type.then(|| api!(RedisModule_ModuleTypeGetValue)(self.key).cast())
        }
    }

    pub fn has_ttl(&self) -> bool {
        // SAFETY: a non-null key is valid during the visit.
        !self.key.is_null()
            && unsafe { api!(RedisModule_GetExpire)(self.key) }
                != i64::from(raw::REDISMODULE_NO_EXPIRE)
    }
}

/// Calls `visit` with the key `name`, if it exists in the database of `ctx`. The lookup fires no
/// event, deletes no expired key, and changes no statistic or access time. It needs Redis 7.2.
///
/// # Safety
/// `ctx` is valid. If `visit` borrows the key's value, nothing else does.
pub(super) unsafe fn visit_key<R>(
    ctx: *mut raw::RedisModuleCtx,
    name: &Arg,
    visit: impl FnOnce(&mut ScannedKey) -> R,
) -> Option<R> {
    let mode = raw::REDISMODULE_READ | raw::REDISMODULE_OPEN_KEY_NOEFFECTS;
    // SAFETY: the context and `name` are valid, and the key is open until `visit` has returned.
    unsafe {
        let key =
            api!(RedisModule_OpenKey)(ctx, name.0, mode as c_int).cast::<raw::RedisModuleKey>();
        (!key.is_null()).then(|| {
            let result = visit(&mut ScannedKey {
                database: api!(RedisModule_GetSelectedDb)(ctx),
                name: name.as_bytes(),
                key,
            });
            api!(RedisModule_CloseKey)(key);
            result
        })
    }
}

/// The user data of [`handle_scanned_key`].
struct Visitor<'a> {
    database: c_int,
    visit: &'a mut dyn FnMut(&mut ScannedKey),
}

impl KeyspaceCursor {
    pub fn new() -> Self {
        // SAFETY: the function takes no arguments, and `Drop` destroys the cursor exactly once.
        let cursor = unsafe { api!(RedisModule_ScanCursorCreate)() };
        Self {
            cursor,
            database: 0,
        }
    }

    /// Calls `visit` with the next few keys. Returns false once the scan is complete.
    pub fn visit_next_keys(
        &mut self,
        timer: &mut TimerContext,
        visit: &mut dyn FnMut(&mut ScannedKey),
    ) -> bool {
        if !timer.select_database(self.database) {
            return false;
        }
        let mut visitor = Visitor {
            database: self.database,
            visit,
        };
        let data = (&raw mut visitor).cast();
        // SAFETY: the context and the cursor are valid, and `handle_scanned_key` casts `data` back
        // to a `Visitor`.
        unsafe {
            if api!(RedisModule_Scan)(timer.as_ptr(), self.cursor, Some(handle_scanned_key), data)
                == 0
            {
                api!(RedisModule_ScanCursorRestart)(self.cursor);
                self.database += 1;
            }
        }
        true
    }
}

impl Drop for KeyspaceCursor {
    fn drop(&mut self) {
        // SAFETY: this value owns the cursor, which is not used again.
        unsafe { api!(RedisModule_ScanCursorDestroy)(self.cursor) }
    }
}

unsafe extern "C" fn handle_scanned_key(
    _: *mut raw::RedisModuleCtx,
    name: *mut raw::RedisModuleString,
    key: *mut raw::RedisModuleKey,
    data: *mut c_void,
) {
    // SAFETY: `visit_next_keys` passed its visitor, and does not use it until the server returns.
    let visitor = unsafe { &mut *data.cast::<Visitor>() };
    let name = Arg(name);
    let mut scanned_key = ScannedKey {
        database: visitor.database,
        name: name.as_bytes(),
        key,
    };
    catch_panic(|| (visitor.visit)(&mut scanned_key));
}
