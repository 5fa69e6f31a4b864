//! valkey-bloom's settings, so that a server starts with its configuration unchanged.
//!
//! Three are other names for Bloomgate's defaults, to which a value beyond Bloomgate's range is
//! capped. The others are stored, and have no effect.

use std::sync::{Mutex, PoisonError};

use bloomgate_filter::embed::{MAX_CAPACITY, MAX_EXPANSION};

use crate::ffi::config::Setting;
use crate::settings::{CAPACITY_SETTING, EXPANSION_SETTING, FP_RATE_SETTING};
use crate::syntax::values::parse_integer;

/// Declares the setting `$name`, which has no effect.
macro_rules! unused_setting {
    ($name:literal, $default:literal) => {{
        static VALUE: Mutex<Option<String>> = Mutex::new(None);
        Setting {
            name: $name,
            get: || {
                let value = VALUE.lock().unwrap_or_else(PoisonError::into_inner);
                value.as_deref().unwrap_or($default).to_owned()
            },
            set: |arg| {
                let text = String::from_utf8_lossy(arg).into_owned();
                *VALUE.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
                Ok(())
            },
        }
    }};
}

pub static SETTINGS: [Setting; 7] = [
    Setting {
        name: "bloom-capacity",
        set: |arg| set_capped(&CAPACITY_SETTING, arg, MAX_CAPACITY),
        ..CAPACITY_SETTING
    },
    Setting {
        name: "bloom-fp-rate",
        ..FP_RATE_SETTING
    },
    Setting {
        name: "bloom-expansion",
        set: |arg| set_capped(&EXPANSION_SETTING, arg, MAX_EXPANSION.into()),
        ..EXPANSION_SETTING
    },
    unused_setting!("bloom-tightening-ratio", "0.5"),
    unused_setting!("bloom-use-random-seed", "yes"),
    unused_setting!("bloom-memory-usage-limit", "134217728"),
    unused_setting!("bloom-defrag-enabled", "yes"),
];

fn set_capped(setting: &Setting, arg: &[u8], max_value: u64) -> Result<(), String> {
    match parse_integer(arg) {
        Some(value) if value > max_value as i64 => (setting.set)(max_value.to_string().as_bytes()),
        _ => (setting.set)(arg),
    }
}
