//! Reads the server's own settings, for which the module API has no portable function.

use std::ffi::CStr;

use super::call_reply::CallReply;
use super::server::get_detached_context;

/// The reply to one `CONFIG GET`: alternating names and values. It is empty if the configuration has
/// renamed or disabled `CONFIG`.
pub struct ServerConfig(Vec<Vec<u8>>);

impl ServerConfig {
    /// Reads the settings that match the glob `pattern`. Only the main thread may call this.
    pub fn read(pattern: &CStr) -> Self {
        // SAFETY: the detached context is valid for the module's lifetime, and each "c" takes a C
        // string. CONFIG GET accesses no key.
        let reply = unsafe {
            CallReply::from_raw(api!(RedisModule_Call)(
                get_detached_context(),
                c"CONFIG".as_ptr(),
                c"cc".as_ptr(),
                c"GET".as_ptr(),
                pattern.as_ptr(),
            ))
        };
        let strings = reply.as_ref().and_then(CallReply::get_strings);
        Self(strings.unwrap_or_default())
    }

    pub fn get_value(&self, name: &str) -> Option<&[u8]> {
        let (pairs, _) = self.0.as_chunks();
        let [_, value] = pairs.iter().find(|[other, _]| other == name.as_bytes())?;
        Some(value)
    }
}
