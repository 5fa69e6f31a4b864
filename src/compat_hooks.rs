//! The interface through which the generic commands use `compat/`, which implements it.
//!
//! An external module is another module with filter commands, such as RedisBloom or valkey-bloom. The
//! compatibility target is the one whose command names Bloomgate registers in drop-in mode.

use bloomgate_filter::embed::{DumpId, FilterConfig, LayoutId};

use crate::error::Result;
use crate::ffi::call::Call;
use crate::ffi::string::Arg;
use crate::syntax::create_options::{CreateOptions, Defaults, InsertArgs};

/// The compatibility rules of one family. Each family has them as a constant, so the compiler
/// resolves the function pointers.
pub struct CompatHooks {
    /// Parses a replayed RESERVE that has neither a seed nor a layout. The arguments include the key.
    pub parse_replayed_reserve: fn(&[Arg]) -> CreateOptions,
    /// Parses a replayed INSERT, after its key, that the native parser has rejected.
    pub parse_replayed_insert: fn(&[Arg]) -> InsertArgs,
    /// The layout that has the same bits as the target's filters.
    pub layout: LayoutId,
    /// The layout of another external module whose replication stream and AOF can be replayed.
    pub secondary_layout: Option<LayoutId>,
    /// Returns true if the target's RESERVE can express every given option.
    pub supports_options: fn(&CreateOptions, Defaults) -> bool,
    /// Returns true if the target's RESERVE accepts the capacity.
    pub supports_capacity: fn(&CreateOptions, Defaults) -> bool,
    /// Returns the capacity argument with which the target creates the same filter.
    pub get_propagated_capacity: fn(&FilterConfig) -> u64,
    /// Returns the layer count at which a filter with this layout rejects clients' inserts.
    pub get_layer_limit: fn(LayoutId) -> Option<usize>,
    /// Returns the kind of the call's command, if the target has a write command of that name.
    pub find_write_kind: fn(&Call) -> Option<WriteKind>,
    /// Returns true if the target would apply this write correctly.
    pub can_replay_write: fn(&Call, WriteProperties) -> bool,
    /// Validates one SCANDUMP step in the target's format, from `cursor` to `next_cursor`.
    pub track_dump_step: fn(&Call, DumpId, cursor: u64, next_cursor: u64) -> Result<()>,
    /// True if the last reply of SCANDUMP has a null instead of an empty string.
    pub dump_ends_with_null: bool,
    /// True if the family has the command INSERTNX instead of INSERT's option NX.
    pub has_insert_nx: bool,
}

/// The kind of a write command that the compatibility target also has.
#[derive(Clone, Copy)]
pub enum WriteKind {
    Insert {
        /// The index of the first item when there are no options. The key has index 0.
        first_item_index: usize,
        /// True if the command skips items that are present.
        is_nx: bool,
    },
    Other,
}

/// The properties of a write that determine whether the compatibility target can replay it.
#[derive(Clone, Copy)]
pub struct WriteProperties {
    /// True if a propagated command has arguments that the target would reject or misread.
    pub has_native_args: bool,
    /// True if the key has Bloomgate's type name instead of the target's.
    pub has_native_type_name: bool,
    /// True if the key has a value that the target cannot represent.
    pub has_native_value: bool,
}
