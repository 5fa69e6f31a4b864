//! A command's key specs and documentation, and their conversion to the API's C structures.

use std::any::Any;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

use redis_module::raw;

use super::string::to_c_line;
use crate::arg_spec::{ArgSpec, ArgType};

pub(super) const READ_KEY_FLAGS: u32 =
    raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS;
/// As with SADD, write permission is sufficient, although the reply reveals whether the item was
/// present.
pub(super) const WRITTEN_KEY_FLAGS: u32 =
    raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE;
/// The flags that the source of a RENAME has.
pub(super) const CONSUMED_KEY_FLAGS: u32 =
    raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_ACCESS | raw::REDISMODULE_CMD_KEY_DELETE;
/// The keyword before the source key of a [`KeyAccess::Consume`] command.
pub(super) const SOURCE_KEYWORD: &CStr = c"FROM";
/// The argument index of [`SOURCE_KEYWORD`]. The command's name has index 0.
pub(super) const SOURCE_KEYWORD_INDEX: usize = 4;

/// How a command accesses its keys.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyAccess {
    NoKey,
    /// Has no key argument, and changes the state of keys in every database.
    AllKeys,
    /// Reads its key. The reply depends only on the value, so clients may cache it.
    Read,
    /// Reads its key, and clients must not cache the reply.
    ReadUncached,
    /// Reads the keys whose number is its first argument, like `Read`.
    ReadCounted,
    /// Writes its key. The server rejects it when over `maxmemory`.
    Write,
    /// Writes its key. It can free memory, so it runs even over `maxmemory`, and checks its own
    /// allocations.
    WriteAllowOom,
    /// Writes its first key like `Write`, and reads the others.
    Merge,
    /// Writes its key like `WriteAllowOom`, and deletes the key that follows `FROM`.
    Consume,
}

impl KeyAccess {
    pub fn is_write(self) -> bool {
        matches!(
            self,
            Self::AllKeys | Self::Write | Self::WriteAllowOom | Self::Merge | Self::Consume
        )
    }
}

/// The metadata that `COMMAND INFO` and `COMMAND DOCS` report.
pub struct CommandInfo {
    /// The number of arguments, including the name. A negative value is a minimum.
    pub arity: c_int,
    pub key_access: KeyAccess,
    /// True if the command is in the ACL category `@fast`.
    pub is_fast: bool,
    pub summary: String,
    pub complexity: &'static str,
    /// The release that added the command.
    pub since: &'static str,
    pub arguments: Vec<ArgSpec>,
}

/// Builds a command's C structures, and owns everything that they point to.
#[derive(Default)]
pub(super) struct RawInfoBuilder {
    buffers: Vec<Box<dyn Any>>,
    /// The number of key arguments so far, which is the next one's key spec index.
    key_count: c_int,
}

impl RawInfoBuilder {
    /// Converts `info`. The pointers in the result are valid until `self` is dropped.
    pub fn build_info(&mut self, info: &CommandInfo) -> raw::RedisModuleCommandInfo {
        static VERSION: raw::RedisModuleCommandInfoVersion = raw::RedisModuleCommandInfoVersion {
            version: 1,
            sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
            sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
            sizeof_arg: size_of::<raw::RedisModuleCommandArg>(),
        };
        let written_key = build_key_spec(WRITTEN_KEY_FLAGS, 1, 0);
        let key_specs = match info.key_access {
            KeyAccess::NoKey | KeyAccess::AllKeys => vec![],
            KeyAccess::Read | KeyAccess::ReadUncached => vec![build_key_spec(READ_KEY_FLAGS, 1, 0)],
            KeyAccess::ReadCounted => vec![build_counted_key_spec()],
            KeyAccess::Write | KeyAccess::WriteAllowOom => vec![written_key],
            KeyAccess::Merge => vec![written_key, build_key_spec(READ_KEY_FLAGS, 2, -1)],
            KeyAccess::Consume => vec![written_key, build_consumed_key_spec()],
        };
        let is_uncached = info.key_access == KeyAccess::ReadUncached;
        raw::RedisModuleCommandInfo {
            version: &VERSION,
            summary: self.store_text(&info.summary),
            complexity: self.store_text(info.complexity),
            since: self.store_text(info.since),
            history: null_mut(),
            tips: if is_uncached {
                c"dont_cache".as_ptr()
            } else {
                null()
            },
            arity: info.arity,
            key_specs: self.store_array(key_specs),
            args: self.build_args(&info.arguments),
        }
    }

    fn build_args(&mut self, specs: &[ArgSpec]) -> *mut raw::RedisModuleCommandArg {
        let args = specs.iter().map(|spec| self.build_arg(spec)).collect();
        self.store_array(args)
    }

    fn build_arg(&mut self, spec: &ArgSpec) -> raw::RedisModuleCommandArg {
        let mut arg: raw::RedisModuleCommandArg = Zeroable::zeroed();
        arg.name = self.store_text(&spec.name.to_lowercase());
        arg.type_ = match spec.arg_type {
            ArgType::Key => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY,
            ArgType::String => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING,
            ArgType::Integer => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
            ArgType::Double => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_DOUBLE,
            ArgType::PureToken => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
            ArgType::OneOf => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF,
            ArgType::Block => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK,
        };
        arg.key_spec_index = -1;
        if spec.arg_type == ArgType::Key {
            arg.key_spec_index = self.key_count;
            self.key_count += 1;
        }
        if let Some(token) = spec.token {
            arg.token = self.store_text(token);
        }
        if spec.is_optional {
            arg.flags |= raw::REDISMODULE_CMD_ARG_OPTIONAL as c_int;
        }
        if spec.is_multiple {
            arg.flags |= raw::REDISMODULE_CMD_ARG_MULTIPLE as c_int;
        }
        arg.subargs = self.build_args(&spec.children);
        arg
    }

    fn store_text(&mut self, text: &str) -> *const c_char {
        self.store_buffer(to_c_line(text).into_bytes_with_nul())
            .cast()
    }

    /// Stores `elements` with a zeroed terminator. Returns null if there are none.
    fn store_array<T: Zeroable>(&mut self, mut elements: Vec<T>) -> *mut T {
        if elements.is_empty() {
            return null_mut();
        }
        elements.push(T::zeroed());
        self.store_buffer(elements)
    }

    fn store_buffer<T: 'static>(&mut self, mut buffer: Vec<T>) -> *mut T {
        let start = buffer.as_mut_ptr();
        self.buffers.push(Box::new(buffer));
        start
    }
}

/// Returns the spec of the keys from the argument at `first_index` to `last_offset` after it. An
/// offset of -1 means the last argument.
fn build_key_spec(
    flags: u32,
    first_index: c_int,
    last_offset: c_int,
) -> raw::RedisModuleCommandKeySpec {
    let mut spec: raw::RedisModuleCommandKeySpec = Zeroable::zeroed();
    spec.flags = flags.into();
    spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    spec.bs.index.pos = first_index;
    spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
    spec.fk.range.lastkey = last_offset;
    spec.fk.range.keystep = 1;
    spec
}

fn build_counted_key_spec() -> raw::RedisModuleCommandKeySpec {
    let mut spec = build_key_spec(READ_KEY_FLAGS, 1, 0);
    spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
    spec.fk.keynum.keynumidx = 0;
    spec.fk.keynum.firstkey = 1;
    spec.fk.keynum.keystep = 1;
    spec
}

fn build_consumed_key_spec() -> raw::RedisModuleCommandKeySpec {
    let mut spec = build_key_spec(CONSUMED_KEY_FLAGS, 0, 0);
    spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_KEYWORD;
    spec.bs.keyword.keyword = SOURCE_KEYWORD.as_ptr();
    spec.bs.keyword.startfrom = SOURCE_KEYWORD_INDEX as c_int;
    spec
}

/// A C structure that has a valid all-zero value.
///
/// # Safety
/// The all-zero bit pattern must be a valid value of the type.
unsafe trait Zeroable: Sized + 'static {
    fn zeroed() -> Self {
        // SAFETY: the trait's contract guarantees that this value is valid.
        unsafe { std::mem::zeroed() }
    }
}

// SAFETY: the structure contains only integers and raw pointers.
unsafe impl Zeroable for raw::RedisModuleCommandArg {}
// SAFETY: the structure contains only integers and raw pointers.
unsafe impl Zeroable for raw::RedisModuleCommandKeySpec {}
