//! Module settings for `CONFIG GET`, `CONFIG SET` and the configuration file, from Redis 7.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redis_module::raw;

use super::server::get_major_version;
use super::startup::Startup;
use super::string::{Arg, OwnedString, to_c_line};

/// A setting with a string value. The server has no floating-point settings, and a string lets one
/// parser serve the load arguments too.
pub struct Setting {
    /// The name without the module's prefix.
    pub name: &'static str,
    pub get: fn() -> String,
    pub set: Setter,
}

/// Parses and stores a setting's value, or returns an error message.
pub type Setter = fn(&[u8]) -> Result<(), String>;

/// Locks the list of each setting's name and default, which is non-empty only while the
/// configuration file is applied. The server then assigns the default to every name that the file
/// omits, which must not overwrite the value that the file gives the setting's other name.
fn lock_ignored_defaults() -> MutexGuard<'static, Vec<(&'static str, String)>> {
    static IGNORED_DEFAULTS: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());
    IGNORED_DEFAULTS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}

impl Startup {
    /// Registers `settings` with their current values as defaults, and applies the configuration
    /// file.
    ///
    /// Only Redis 8 supports `prefers_unprefixed`. Otherwise the server prefixes each name with
    /// `<module_name>.`, and a name that starts with `<module_name>-` is also registered without
    /// that part. `prefixed_settings` always have the prefix.
    pub fn register_settings(
        &self,
        module_name: &str,
        prefers_unprefixed: bool,
        settings: &'static [Setting],
        prefixed_settings: &'static [Setting],
    ) -> Result<(), String> {
        // SAFETY: the function pointer is written only before any other code of the module runs.
        let Some(load_configs) = (unsafe { raw::RedisModule_LoadConfigs }) else {
            return Ok(());
        };
        let is_unprefixed = prefers_unprefixed && !self.is_valkey() && get_major_version() >= 8;
        for setting in settings {
            if is_unprefixed {
                self.register_setting(setting, setting.name, raw::REDISMODULE_CONFIG_UNPREFIXED)?;
                continue;
            }
            let short_name = setting.name.strip_prefix(&format!("{module_name}-"));
            for name in short_name.into_iter().chain([setting.name]) {
                self.register_setting(setting, name, raw::REDISMODULE_CONFIG_DEFAULT)?;
            }
        }
        for setting in prefixed_settings {
            self.register_setting(setting, setting.name, raw::REDISMODULE_CONFIG_DEFAULT)?;
        }
        let defaults = settings
            .iter()
            .chain(prefixed_settings)
            .map(|setting| (setting.name, (setting.get)()));
        lock_ignored_defaults().extend(defaults);
        // SAFETY: the context is valid while the module loads.
        let status = unsafe { load_configs(self.0) };
        *lock_ignored_defaults() = Vec::new();
        if status == 0 {
            Ok(())
        } else {
            Err(
                "a setting in the configuration is invalid; the preceding log entry names it"
                    .into(),
            )
        }
    }

    fn register_setting(
        &self,
        setting: &'static Setting,
        name: &str,
        flags: u32,
    ) -> Result<(), String> {
        let c_name = to_c_line(name);
        let default_value = to_c_line(&(setting.get)());
        let data = std::ptr::from_ref(setting).cast_mut().cast();
        // SAFETY: the context is valid, the server copies the strings, and `data` points to a
        // static `Setting`.
        let status = unsafe {
            api!(RedisModule_RegisterStringConfig)(
                self.0,
                c_name.as_ptr(),
                default_value.as_ptr(),
                flags,
                Some(get_value),
                Some(set_value),
                None,
                data,
            )
        };
        if status == 0 {
            Ok(())
        } else {
            Err(format!("the server rejected the setting {name}"))
        }
    }
}

unsafe extern "C" fn get_value(_: *const c_char, data: *mut c_void) -> *mut raw::RedisModuleString {
    thread_local! {
        /// Keeps the returned string valid until the next call, since the server only borrows it.
        static LAST_VALUE: RefCell<ManuallyDrop<Option<OwnedString>>> =
            const { RefCell::new(ManuallyDrop::new(None)) };
    }
    // SAFETY: `data` points to the static `Setting` that was registered.
    let setting = unsafe { &*data.cast::<Setting>() };
    LAST_VALUE.with_borrow_mut(|value| value.insert(OwnedString::new((setting.get)())).as_ptr())
}

unsafe extern "C" fn set_value(
    _: *const c_char,
    value: *mut raw::RedisModuleString,
    data: *mut c_void,
    error: *mut *mut raw::RedisModuleString,
) -> c_int {
    // SAFETY: `data` points to the static `Setting` that was registered.
    let setting = unsafe { &*data.cast::<Setting>() };
    let value = Arg(value);
    let is_ignored = lock_ignored_defaults().iter().any(|(name, default_value)| {
        *name == setting.name && default_value.as_bytes() == value.as_bytes()
    });
    if !is_ignored && let Err(message) = (setting.set)(value.as_bytes()) {
        // SAFETY: `error` is the server's output parameter, and the server frees the string.
        unsafe { *error = ManuallyDrop::new(OwnedString::new(message)).as_ptr() };
        return raw::REDISMODULE_ERR as c_int;
    }
    raw::REDISMODULE_OK as c_int
}
