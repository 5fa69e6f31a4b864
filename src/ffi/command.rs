//! Command registration, and the C entry point of each handler.

use std::ffi::{CStr, c_int};
use std::ptr::NonNull;

use redis_module::raw;

use super::call::Call;
use super::cluster::has_keyslot_api;
use super::command_info::{
    CONSUMED_KEY_FLAGS, CommandInfo, KeyAccess, READ_KEY_FLAGS, RawInfoBuilder, SOURCE_KEYWORD,
    SOURCE_KEYWORD_INDEX, WRITTEN_KEY_FLAGS,
};
use super::key::Keyspace;
use super::startup::Startup;
use super::string::{Arg, to_c_line};

/// The C function that the server calls to run a command.
pub type EntryPoint = unsafe extern "C" fn(
    *mut raw::RedisModuleCtx,
    *mut *mut raw::RedisModuleString,
    c_int,
) -> c_int;

/// Returns the [`EntryPoint`] that runs `handler`, which must capture nothing and must not panic.
///
/// The server passes no user data to a command, so each handler needs its own C function.
pub fn create_entry_point<H: Fn(&Call, &mut Keyspace) + Copy + 'static>(_handler: H) -> EntryPoint {
    const { assert!(size_of::<H>() == 0, "a handler must capture nothing") };
    run_handler::<H>
}

unsafe extern "C" fn run_handler<H: Fn(&Call, &mut Keyspace) + Copy>(
    ctx: *mut raw::RedisModuleCtx,
    argv: *mut *mut raw::RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: `create_entry_point` received a value of type `H`, which is zero-sized and `Copy`.
    // This read produces a copy of it.
    let handler = unsafe { NonNull::<H>::dangling().read() };
    // SAFETY: a command's arguments are valid until it returns, and do not escape this function.
    let argv = unsafe { Arg::from_argv(argv, argc) };
    let call = Call {
        ctx,
        name: &argv[0],
        args: &argv[1..],
    };
    handler(&call, &mut Keyspace(ctx));
    raw::REDISMODULE_OK as c_int
}

impl Call<'_> {
    /// If the server is only requesting the key positions of a [`KeyAccess::Consume`] command,
    /// declares them and returns true. An older server does so to find the keys' cluster slots.
    pub fn handle_getkeys_request(&self) -> bool {
        if !self.is_getkeys_request() {
            return false;
        }
        if !self.args.is_empty() {
            self.declare_key(1, WRITTEN_KEY_FLAGS);
        }
        if let Some([keyword, _source, ..]) = self.args.get(SOURCE_KEYWORD_INDEX - 1..)
            && keyword
                .as_bytes()
                .eq_ignore_ascii_case(SOURCE_KEYWORD.to_bytes())
        {
            self.declare_key(SOURCE_KEYWORD_INDEX + 1, CONSUMED_KEY_FLAGS);
        }
        true
    }

    /// Returns true if the server is only requesting the key positions. The command must then
    /// neither open a key nor reply.
    pub fn is_getkeys_request(&self) -> bool {
        // SAFETY: the context is valid during the call.
        unsafe { api!(RedisModule_IsKeysPositionRequest)(self.ctx) != 0 }
    }

    /// Declares the `key_count` keys of a [`KeyAccess::ReadCounted`] command.
    pub fn declare_counted_keys(&self, key_count: usize) {
        (2..2 + key_count).for_each(|index| self.declare_key(index, READ_KEY_FLAGS));
    }

    /// Declares that the argument at `index` is a key. The command's name has index 0.
    fn declare_key(&self, index: usize, flags: u32) {
        // SAFETY: the context is valid, and the server only records the index.
        unsafe {
            match raw::RedisModule_KeyAtPosWithFlags {
                Some(declare) => declare(self.ctx, index as c_int, flags as c_int),
                None => api!(RedisModule_KeyAtPos)(self.ctx, index as c_int),
            }
        }
    }
}

impl Startup {
    /// Adds the ACL category `name`. Returns false if the server cannot add categories, or rejects
    /// this one.
    #[must_use]
    pub fn register_acl_category(&self, name: &str) -> bool {
        let name = to_c_line(name);
        // SAFETY: the context is valid, and the server copies the name.
        unsafe {
            { raw::RedisModule_AddACLCategory }.is_some_and(|add| add(self.0, name.as_ptr()) == 0)
        }
    }

    /// Registers the command `name`, with as much of `info` as this server supports. Returns false
    /// if the name is already registered.
    #[must_use]
    pub fn register_command(
        &self,
        name: &str,
        entry_point: EntryPoint,
        info: &CommandInfo,
        acl_categories: &[&str],
    ) -> bool {
        let flags = match info.key_access {
            KeyAccess::NoKey => c"readonly fast",
            KeyAccess::Read | KeyAccess::ReadUncached => c"readonly",
            // A cluster does not use key specs to find the slot of a module's command.
            KeyAccess::ReadCounted => c"readonly getkeys-api",
            KeyAccess::Write | KeyAccess::Merge => c"write deny-oom",
            // Redis 8 crashes if it requests a command's keys during a slot migration. With
            // `ClusterKeySlot` the request is unnecessary, since the handler compares the slots.
            KeyAccess::Consume if !has_keyslot_api() => c"write getkeys-api",
            KeyAccess::AllKeys | KeyAccess::WriteAllowOom | KeyAccess::Consume => c"write",
        };
        let (first_key, last_key, key_step) = match info.key_access {
            KeyAccess::NoKey | KeyAccess::AllKeys | KeyAccess::ReadCounted => (0, 0, 0),
            KeyAccess::Read
            | KeyAccess::ReadUncached
            | KeyAccess::Write
            | KeyAccess::WriteAllowOom
            | KeyAccess::Consume => (1, 1, 1),
            KeyAccess::Merge => (1, -1, 1),
        };
        let name = to_c_line(&name.to_lowercase());
        // SAFETY: the context is valid, and the server copies the strings.
        let status = unsafe {
            api!(RedisModule_CreateCommand)(
                self.0,
                name.as_ptr(),
                Some(entry_point),
                flags.as_ptr(),
                first_key,
                last_key,
                key_step,
            )
        };
        if status == 0 {
            self.set_command_info(&name, info, acl_categories);
        }
        status == 0
    }

    fn set_command_info(&self, name: &CStr, info: &CommandInfo, acl_categories: &[&str]) {
        let access_category = if info.key_access.is_write() {
            "write"
        } else {
            "read"
        };
        let mut categories = [&[access_category], acl_categories].concat();
        categories.extend(info.is_fast.then_some("fast"));
        categories.extend((info.key_access == KeyAccess::AllKeys).then_some("dangerous"));
        let mut builder = RawInfoBuilder::default();
        // SAFETY: the context is valid, and the command was just registered. The server copies the
        // strings and the structures, which `builder` keeps valid.
        unsafe {
            let Some(get_command) = raw::RedisModule_GetCommand else {
                return;
            };
            let command = get_command(self.0, name.as_ptr());
            assert!(!command.is_null(), "GetCommand returned null for {name:?}");
            if let Some(set_categories) = raw::RedisModule_SetCommandACLCategories {
                let status = set_categories(command, to_c_line(&categories.join(" ")).as_ptr());
                assert!(
                    status == 0,
                    "the server rejected the ACL categories of {name:?}"
                );
            }
            let status = api!(RedisModule_SetCommandInfo)(command, &builder.build_info(info));
            assert!(
                status == 0,
                "the server rejected the command info of {name:?}"
            );
        }
    }
}
