//! The server's reference-counted strings, and C strings for the API.

use std::ffi::{CString, c_int};
use std::ptr::null_mut;

use redis_module::raw;

/// A string that is borrowed from the server, such as a command argument or a key name.
#[repr(transparent)]
pub struct Arg(pub(super) *mut raw::RedisModuleString);

impl Arg {
    /// # Safety
    /// `argv` points to `argc` strings that are valid for `'a`.
    pub(super) unsafe fn from_argv<'a>(
        argv: *mut *mut raw::RedisModuleString,
        argc: c_int,
    ) -> &'a [Self] {
        if argc <= 0 {
            return &[];
        }
        // SAFETY: the caller guarantees `argc` valid pointers, and `Arg` has a pointer's layout.
        unsafe { std::slice::from_raw_parts(argv.cast(), argc as usize) }
    }

    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the string is valid and unchanged for as long as `self` is borrowed.
        unsafe {
            let start = api!(RedisModule_StringPtrLen)(self.0, &mut len);
            std::slice::from_raw_parts(start.cast(), len)
        }
    }
}

impl AsRef<[u8]> for Arg {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

/// A server string that the module has created, and has one reference to.
#[repr(transparent)]
pub struct OwnedString(Arg);

impl OwnedString {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        // SAFETY: the pointer and the length come from one slice, which the server copies.
        Self(Arg(unsafe {
            api!(RedisModule_CreateString)(null_mut(), bytes.as_ptr().cast(), bytes.len())
        }))
    }

    pub(super) fn as_arg(&self) -> &Arg {
        &self.0
    }

    pub(super) fn as_ptr(&self) -> *mut raw::RedisModuleString {
        self.0.0
    }
}

impl Clone for OwnedString {
    /// Shares the string, which is never modified.
    fn clone(&self) -> Self {
        // SAFETY: the string is valid. The type is not `Send`, so only the main thread counts its
        // references.
        unsafe { api!(RedisModule_RetainString)(null_mut(), self.as_ptr()) };
        Self(Arg(self.as_ptr()))
    }
}

impl Drop for OwnedString {
    fn drop(&mut self) {
        // SAFETY: this releases only the module's reference; the server counts its own.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.as_ptr()) }
    }
}

/// Converts `text` to a single-line C string, replacing NUL, CR and LF with spaces.
pub(super) fn to_c_line(text: &str) -> CString {
    CString::new(text.replace(['\0', '\r', '\n'], " ")).unwrap_or_default()
}
