//! Opening keys and borrowing their values.
//!
//! Opening a key, setting its value and notifying a change can each run other modules through
//! keyspace events, and those modules may delete any key. Each of the three therefore borrows the
//! command's only [`Keyspace`] mutably, so that no borrow of a value can span one.

use std::collections::HashSet;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use redis_module::raw;

use super::data_type::ModuleType;
use super::server::get_unix_time_ms;
use super::string::{Arg, OwnedString};

const READ_MODE: u32 = raw::REDISMODULE_READ;
const WRITE_MODE: u32 = raw::REDISMODULE_READ | raw::REDISMODULE_WRITE;

pub enum OpenKeyError {
    /// The key has a value of another type.
    WrongType,
    /// A source key does not exist.
    NotFound,
    /// A forkless save is reading the key, which the command has not declared as written.
    Locked,
}

/// Exclusive access to the keys. A running command or timer has exactly one.
pub struct Keyspace(pub(super) *mut raw::RedisModuleCtx);

/// A key that is open for reading, and is empty or contains a `T`.
pub struct ReadKey<'a, T>(KeyHandle<T>, PhantomData<&'a mut Keyspace>);

/// The key that a command writes. It starts closed, and can be opened several times.
pub struct WriteKey<'a, T> {
    keyspace: &'a mut Keyspace,
    name: &'a Arg,
    handle: Option<KeyHandle<T>>,
    /// The value for an empty key. The server receives it when the key is closed.
    new_value: Option<Box<T>>,
    /// The expiry time of `new_value`, in Unix milliseconds.
    expires_at_ms: Option<u64>,
    /// Another key, which is deleted when this one is closed.
    key_to_unlink: Option<OwnedString>,
}

/// An open key, which is closed on drop.
struct KeyHandle<T> {
    /// Null for a missing key that was opened for reading.
    key: *mut raw::RedisModuleKey,
    /// Null if the key is empty.
    value: *mut T,
}

impl Keyspace {
    #[inline]
    pub fn open_for_read<T: ModuleType>(
        &mut self,
        name: &Arg,
    ) -> Result<ReadKey<'_, T>, OpenKeyError> {
        Ok(ReadKey(self.open_key(name, READ_MODE)?, PhantomData))
    }

    /// Returns the value of each of the keys `names`, or `None` for a missing key. Calls `on_open`
    /// with each value's address before the next key is opened.
    pub fn borrow_values<T: ModuleType>(
        &mut self,
        names: &[Arg],
        on_open: impl Fn(*const T),
    ) -> Result<Vec<Option<&T>>, OpenKeyError> {
        let mut values = vec![NonNull::<T>::dangling().as_ptr(); names.len()];
        // Opening a key runs other modules only if it is missing or expired. The values that were
        // found before such a key are therefore looked up again. Each key is missing at most once.
        let (mut valid_count, mut index) = (0, 0);
        while valid_count < names.len() {
            valid_count += 1;
            if !values[index].is_null() {
                values[index] = self.open_key::<T>(&names[index], READ_MODE)?.value;
                on_open(values[index]);
                if values[index].is_null() {
                    valid_count = 1;
                }
            }
            index = (index + 1) % names.len();
        }
        // SAFETY: every value of this data type is a boxed `T`. No other module has run since each
        // was looked up, and none can while the result borrows the keyspace.
        Ok(values
            .into_iter()
            .map(|value| unsafe { value.as_ref() })
            .collect())
    }

    /// Deletes the key `name`, of any type, and returns true if it existed. A large value is freed
    /// in the background.
    #[cold]
    fn unlink_key(&mut self, name: &Arg) -> bool {
        // SAFETY: the context and `name` are valid. The key is open for writing until `handle` is
        // dropped, and its value is never read.
        unsafe {
            let handle = KeyHandle::<()> {
                key: api!(RedisModule_OpenKey)(self.0, name.0, WRITE_MODE as c_int).cast(),
                value: null_mut(),
            };
            assert!(!handle.key.is_null(), "OpenKey returned null for a write");
            let key_type = api!(RedisModule_KeyType)(handle.key);
            let status = api!(RedisModule_UnlinkKey)(handle.key);
            assert!(status == 0, "UnlinkKey returned {status}");
            key_type != raw::REDISMODULE_KEYTYPE_EMPTY as c_int
        }
    }

    /// Deletes the key `name` and, if it existed, notifies its `del` event. No key may be open.
    #[cold]
    fn unlink_and_notify(&mut self, name: &Arg) {
        if !self.unlink_key(name) {
            return;
        }
        // SAFETY: the context and `name` are valid, and no key is open.
        unsafe {
            call_or_warn!(RedisModule_SignalModifiedKey(self.0, name.0));
            call_or_warn!(RedisModule_NotifyKeyspaceEvent(
                self.0,
                raw::REDISMODULE_NOTIFY_GENERIC,
                c"del".as_ptr(),
                name.0,
            ));
        }
    }

    /// Opens the key `name`, and fails if it is empty.
    fn open_source<T: ModuleType>(
        &mut self,
        name: &Arg,
        mode: u32,
    ) -> Result<KeyHandle<T>, OpenKeyError> {
        let handle = self.open_key::<T>(name, mode)?;
        if handle.value.is_null() {
            Err(OpenKeyError::NotFound)
        } else {
            Ok(handle)
        }
    }

    #[inline(always)]
    fn open_key<T: ModuleType>(
        &mut self,
        name: &Arg,
        mode: u32,
    ) -> Result<KeyHandle<T>, OpenKeyError> {
        // SAFETY: the context and `name` are valid, and each of these functions accepts a null key.
        unsafe {
            let key = api!(RedisModule_OpenKey)(self.0, name.0, mode as c_int)
                .cast::<raw::RedisModuleKey>();
            if mode != READ_MODE && key.is_null() {
                return Err(OpenKeyError::Locked);
            }
            let mut handle = KeyHandle {
                key,
                value: null_mut(),
            };
            if T::type_handles().contains(api!(RedisModule_ModuleTypeGetType)(key)) {
                handle.value = api!(RedisModule_ModuleTypeGetValue)(key).cast();
            } else if api!(RedisModule_KeyType)(key) != raw::REDISMODULE_KEYTYPE_EMPTY as c_int {
                return Err(OpenKeyError::WrongType);
            }
            Ok(handle)
        }
    }
}

impl<T: ModuleType> ReadKey<'_, T> {
    #[inline]
    pub fn value(&self) -> Option<&T> {
        // SAFETY: every value of this data type is a boxed `T`. Nothing can write it while
        // this key borrows the keyspace.
        unsafe { self.0.value.as_ref() }
    }
}

impl<'a, T: ModuleType> WriteKey<'a, T> {
    #[inline(always)]
    pub fn new(keyspace: &'a mut Keyspace, name: &'a Arg) -> Self {
        Self {
            keyspace,
            name,
            handle: None,
            new_value: None,
            expires_at_ms: None,
            key_to_unlink: None,
        }
    }

    #[inline(always)]
    pub fn open(&mut self) -> Result<(), OpenKeyError> {
        self.open_with_mode(WRITE_MODE)
    }

    /// Opens the key without updating the access time or frequency that eviction uses.
    pub fn open_no_touch(&mut self) -> Result<(), OpenKeyError> {
        self.open_with_mode(WRITE_MODE | raw::REDISMODULE_OPEN_KEY_NOTOUCH)
    }

    #[inline(always)]
    fn open_with_mode(&mut self, mode: u32) -> Result<(), OpenKeyError> {
        self.handle = None;
        self.handle = Some(self.keyspace.open_key(self.name, mode)?);
        Ok(())
    }

    /// Deletes the key's value, of any type, with its TTL. The key is then open and empty.
    #[cold]
    pub fn delete_and_open(&mut self) {
        self.handle = None;
        self.new_value = None;
        self.keyspace.unlink_key(self.name);
        assert!(
            self.open().is_ok() && self.value().is_none(),
            "another module has written the deleted key"
        );
    }

    /// Opens this key and each distinct other key in `source_names`, and calls `operation` with
    /// their values. It may change a source only if that is [unlinked](Self::unlink_on_close)
    /// later.
    pub fn open_with_sources<R>(
        &mut self,
        source_names: &[Arg],
        operation: impl FnOnce(Option<&mut T>, &mut [&mut T]) -> R,
    ) -> Result<R, OpenKeyError> {
        let mut seen_names = HashSet::from([self.name.as_bytes()]);
        let distinct_names: Vec<&Arg> = source_names
            .iter()
            .filter(|name| seen_names.insert(name.as_bytes()))
            .collect();
        // Opening a key runs other modules only if it is missing or expired. This first pass lets
        // that happen while no other key is open.
        self.open()?;
        self.handle = None;
        for name in &distinct_names {
            self.keyspace.open_source::<T>(name, READ_MODE)?;
        }
        self.open()?;
        let mut handles = Vec::new();
        for name in distinct_names {
            match self.keyspace.open_source::<T>(name, WRITE_MODE) {
                Ok(handle) => handles.push(handle),
                Err(error) => {
                    // Other modules have run, and may have freed this key's value.
                    self.handle = None;
                    return Err(error);
                }
            }
        }
        // SAFETY: every source exists, so no other module has run since this key was opened. The
        // names are distinct, so the values do not alias, and `operation` cannot retain them. No
        // other thread reads a key that is open for writing.
        let mut sources: Vec<&mut T> = handles
            .iter()
            .map(|handle| unsafe { &mut *handle.value })
            .collect();
        Ok(operation(self.value(), &mut sources))
    }

    /// Returns the open key's value, including one from [`create_value`](Self::create_value).
    #[inline(always)]
    pub fn value(&mut self) -> Option<&mut T> {
        // SAFETY: every value of this data type is a boxed `T`. Nothing else can access it while
        // this key borrows the keyspace.
        let existing_value = unsafe { self.handle.as_ref()?.value.as_mut() };
        existing_value.or(self.new_value.as_deref_mut())
    }

    /// Returns true if the open key was stored under its type's secondary name.
    pub fn has_secondary_type_name(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| {
            // SAFETY: the key is open.
            let key_type = unsafe { api!(RedisModule_ModuleTypeGetType)(handle.key) };
            !key_type.is_null() && key_type != T::type_handles().primary()
        })
    }

    /// Sets the value of the key, which must be open and empty.
    #[inline]
    pub fn create_value(&mut self, value: T) {
        assert!(
            self.handle.is_some() && self.value().is_none(),
            "create_value requires an open, empty key"
        );
        self.new_value = Some(Box::new(value));
    }

    /// Returns true if this command has called [`create_value`](Self::create_value).
    pub fn has_new_value(&self) -> bool {
        self.new_value.is_some()
    }

    /// Sets the expiry time of the value from [`create_value`](Self::create_value).
    #[inline]
    pub fn set_new_value_expiry(&mut self, expires_at_ms: Option<u64>) {
        self.expires_at_ms = expires_at_ms;
    }

    /// Deletes the key `other_name` when this key is closed.
    pub fn unlink_on_close(&mut self, other_name: &Arg) {
        self.key_to_unlink = Some(OwnedString::new(other_name));
    }

    /// Sets the key's expiry time. It reopens the key, since a subscriber to the `new` event may
    /// have deleted it.
    #[cold]
    fn apply_expiry(&mut self, expires_at_ms: u64) {
        let handle = self.keyspace.open_key::<T>(self.name, WRITE_MODE).ok();
        let Some(handle) = handle.filter(|handle| !handle.value.is_null()) else {
            return;
        };
        // SAFETY: the function pointer is written only while the module loads, and the key is open.
        let status = unsafe {
            match raw::RedisModule_SetAbsExpire {
                Some(set_absolute_expiry) => set_absolute_expiry(handle.key, expires_at_ms as i64),
                // Redis 6.2 accepts only a relative TTL, so the key can expire a millisecond late.
                None => {
                    let ttl_ms = expires_at_ms.saturating_sub(get_unix_time_ms());
                    api!(RedisModule_SetExpire)(handle.key, ttl_ms as i64)
                }
            }
        };
        assert!(
            status == 0,
            "the server rejected the expiry time {expires_at_ms}"
        );
    }

    /// Closes the key. If there are `events`, it then signals the modification to WATCH and client
    /// tracking, and notifies keyspace subscribers of each.
    #[inline(always)]
    pub fn close_and_notify<'e>(&mut self, events: impl Iterator<Item = &'e CStr>) {
        if let (Some(handle), Some(value)) = (self.handle.take(), self.new_value.take()) {
            let value = Box::into_raw(value).cast();
            // SAFETY: the key is open, and the server now owns the box, which the type's `free`
            // callback drops. A subscriber to the `new` event may cause that immediately, so the
            // pointer is not used again.
            let status = unsafe {
                api!(RedisModule_ModuleTypeSetValue)(handle.key, T::type_handles().primary(), value)
            };
            assert!(
                status == 0,
                "ModuleTypeSetValue failed: the key is not open for writing"
            );
            drop(handle);
            if let Some(expires_at_ms) = self.expires_at_ms {
                self.apply_expiry(expires_at_ms);
            }
        }
        if let Some(other_name) = self.key_to_unlink.take() {
            self.keyspace.unlink_and_notify(other_name.as_arg());
        }
        let (ctx, name) = (self.keyspace.0, self.name.0);
        let mut is_first_event = true;
        events.for_each(|event| {
            // SAFETY: the context and the key's name are valid, and the key is closed.
            unsafe {
                if std::mem::take(&mut is_first_event) {
                    call_or_warn!(RedisModule_SignalModifiedKey(ctx, name));
                }
                call_or_warn!(RedisModule_NotifyKeyspaceEvent(
                    ctx,
                    raw::REDISMODULE_NOTIFY_MODULE,
                    event.as_ptr(),
                    name,
                ));
            }
        });
    }
}

impl<T> Drop for KeyHandle<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the key is open or null, and is not used again.
        unsafe { api!(RedisModule_CloseKey)(self.key) }
    }
}
