//! The rows of the command table. Each `ARITY` includes the command's name, and a negative value is
//! a minimum.

use bloomgate_protocol::names::CommandPrefix;

use super::dispatch::{
    ReadHandler, WriteHandler, wrap_consume_handler, wrap_counted_read_handler, wrap_read_handler,
    wrap_write_handler,
};
use crate::arg_spec::{ArgSpec, ArgType};
use crate::compat_hooks::WriteKind;
use crate::family::Family;
use crate::ffi::command::EntryPoint;
use crate::ffi::command_info::{CommandInfo, KeyAccess};

/// The time complexities that `COMMAND DOCS` reports.
pub mod complexity {
    pub const CONSTANT: &str = "O(1)";
    pub const PER_LAYER: &str = "O(L) where L is the number of layers";
    pub const PER_ITEM: &str = "O(N*L) where N is the number of items and L the number of layers";
    pub const PER_BYTE: &str = "O(N) where N is the size of the filter";
    pub const PER_CHUNK: &str = "O(N) where N is the size of the chunk";
}

/// One command of one family.
pub struct CommandDef {
    /// The part of the name after the dot.
    suffix: &'static str,
    pub entry_point: EntryPoint,
    pub info: CommandInfo,
    /// `None` unless the compatibility target has a write command with the same suffix.
    pub compat_write_kind: Option<WriteKind>,
}

pub fn define_read<F: Family, const ARITY: i32>(
    suffix: &'static str,
    key_access: KeyAccess,
    handler: impl ReadHandler,
) -> CommandDef {
    assert!(!key_access.is_write(), "{suffix} has a read handler");
    CommandDef::new(
        suffix,
        ARITY,
        key_access,
        F::SINCE,
        wrap_read_handler::<ARITY>(handler),
    )
}

/// Defines a command with [`KeyAccess::ReadCounted`].
pub fn define_counted_read<F: Family, const ARITY: i32>(
    suffix: &'static str,
    handler: impl ReadHandler,
) -> CommandDef {
    CommandDef::new(
        suffix,
        ARITY,
        KeyAccess::ReadCounted,
        F::SINCE,
        wrap_counted_read_handler::<ARITY>(handler),
    )
}

pub fn define_write<F: Family, const ARITY: i32>(
    suffix: &'static str,
    key_access: KeyAccess,
    handler: impl WriteHandler<F>,
) -> CommandDef {
    assert!(
        key_access.is_write() && key_access != KeyAccess::Consume,
        "{suffix} needs define_read or define_consume"
    );
    CommandDef::new(
        suffix,
        ARITY,
        key_access,
        F::SINCE,
        wrap_write_handler::<F, ARITY>(handler),
    )
}

/// Defines a command with [`KeyAccess::Consume`].
pub fn define_consume<F: Family, const ARITY: i32>(
    suffix: &'static str,
    handler: impl WriteHandler<F>,
) -> CommandDef {
    CommandDef::new(
        suffix,
        ARITY,
        KeyAccess::Consume,
        F::SINCE,
        wrap_consume_handler::<F, ARITY>(handler),
    )
}

impl CommandDef {
    /// Returns a command whose only arguments are the keys that `key_access` implies.
    fn new(
        suffix: &'static str,
        arity: i32,
        key_access: KeyAccess,
        since: &'static str,
        entry_point: EntryPoint,
    ) -> Self {
        let describe_key = |name| ArgSpec::new(ArgType::Key, name);
        let arguments = match key_access {
            KeyAccess::NoKey | KeyAccess::AllKeys => vec![],
            KeyAccess::Merge => vec![
                describe_key("destination"),
                describe_key("source").multiple(),
            ],
            KeyAccess::ReadCounted => vec![
                ArgSpec::new(ArgType::Integer, "numkeys"),
                describe_key("key").multiple(),
            ],
            _ => vec![describe_key("key")],
        };
        let info = CommandInfo {
            arity,
            key_access,
            is_fast: false,
            summary: String::new(),
            complexity: "",
            since,
            arguments,
        };
        Self {
            suffix,
            entry_point,
            info,
            compat_write_kind: None,
        }
    }

    pub fn format_name(&self, prefix: CommandPrefix) -> String {
        format!("{}.{}", prefix.prefix, self.suffix)
    }

    /// Appends the arguments that follow the key.
    pub fn arguments(mut self, arguments: Vec<ArgSpec>) -> Self {
        self.info.arguments.extend(arguments);
        self
    }

    pub fn docs(mut self, complexity: &'static str, summary: &str) -> Self {
        self.info.complexity = complexity;
        self.info.summary = summary.to_owned();
        self
    }

    /// Adds the command to `@fast`. RedisBloom has it there, so ACL rules may depend on that.
    pub fn fast(mut self) -> Self {
        self.info.is_fast = true;
        self
    }

    /// Sets the release that added the command, if that is later than its family's.
    pub fn since(mut self, version: &'static str) -> Self {
        self.info.since = version;
        self
    }

    /// Declares that the compatibility target has this write command too. A command without this
    /// declaration always triggers the replication fence.
    pub fn compat_write(mut self, kind: WriteKind) -> Self {
        self.compat_write_kind = Some(kind);
        self
    }
}
