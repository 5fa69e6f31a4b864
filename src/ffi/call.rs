//! A running command: its arguments, and its propagation to replicas and the AOF.

use std::ffi::{CStr, CString, c_int};

use redis_module::raw;

use super::string::{Arg, OwnedString, to_c_line};

pub struct Call<'a> {
    pub(super) ctx: *mut raw::RedisModuleCtx,
    /// The command's name, in the letter case that the client used.
    pub name: &'a Arg,
    /// The arguments after the name.
    pub args: &'a [Arg],
}

impl Call<'_> {
    /// Returns the index of the selected database.
    pub fn get_database(&self) -> c_int {
        // SAFETY: the context is valid during the call.
        unsafe { api!(RedisModule_GetSelectedDb)(self.ctx) }
    }

    /// Returns the client's id. All scripts share one id, and other modules' calls may too.
    pub fn get_client_id(&self) -> u64 {
        // SAFETY: the context is valid during the call.
        unsafe { api!(RedisModule_GetClientId)(self.ctx) }
    }

    /// Returns the command's name as a single-line C string.
    pub fn copy_name(&self) -> CString {
        to_c_line(&String::from_utf8_lossy(self.name.as_bytes()))
    }

    /// Propagates the command unchanged. Returns false if the server rejects it.
    #[inline]
    #[must_use]
    pub fn propagate_verbatim(&self) -> bool {
        // SAFETY: the context is valid during the call.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.ctx) == 0 }
    }

    /// Appends `command`, with the call's first argument, to this server's AOF only. Returns false
    /// if the server does not know `command`, or rejects it.
    #[must_use]
    pub fn propagate_to_aof(&self, command: &CStr) -> bool {
        let (format, key) = (c"sR".as_ptr(), self.args[0].0);
        // SAFETY: "s" takes a valid string, and "R", which excludes the replicas, takes nothing.
        unsafe { api!(RedisModule_Replicate)(self.ctx, command.as_ptr(), format, key) == 0 }
    }

    /// Propagates `command` with the call's first `prefix_len` arguments, then `extra_args`, then
    /// the call's arguments at `item_indices`. Returns false if the server does not know `command`,
    /// or rejects it.
    #[must_use]
    pub fn propagate_command(
        &self,
        command: &CStr,
        prefix_len: usize,
        extra_args: &[OwnedString],
        item_indices: &[usize],
    ) -> bool {
        let prefix = self.args[..prefix_len].iter().map(|arg| arg.0);
        let items = item_indices.iter().map(|index| self.args[*index].0);
        let args: Vec<_> = prefix
            .chain(extra_args.iter().map(OwnedString::as_ptr))
            .chain(items)
            .collect();
        // The server reallocates its argument array for each "v", so there is only one.
        // SAFETY: "v" takes an array of valid string pointers and its length.
        let status = unsafe {
            api!(RedisModule_Replicate)(
                self.ctx,
                command.as_ptr(),
                c"v".as_ptr(),
                args.as_ptr(),
                args.len(),
            )
        };
        status == 0
    }
}
