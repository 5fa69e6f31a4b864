//! Compatibility with external modules, one in each directory. `registry.rs` registers their
//! commands, and the generic commands reach them only through [`CompatHooks`].

pub mod redisbloom;
pub mod valkey_bloom;

use bloomgate_filter::embed::layouts;

use self::redisbloom::{dump_cursors, layer_limit, lenient, limits, writes};
use crate::compat_hooks::CompatHooks;

pub const BLOOM_HOOKS: CompatHooks = CompatHooks {
    parse_replayed_reserve: |args| lenient::parse_bloom_reserve(args),
    parse_replayed_insert: |args| lenient::parse_bloom_insert(args),
    layout: layouts::REDISBLOOM,
    secondary_layout: Some(layouts::VALKEY),
    supports_options: limits::supports_options,
    supports_capacity: limits::supports_capacity,
    get_propagated_capacity: limits::get_propagated_capacity,
    get_layer_limit: |_| None,
    find_write_kind: writes::find_write_kind,
    can_replay_write: writes::can_replay_write,
    track_dump_step: dump_cursors::track_dump_step,
    dump_ends_with_null: false,
    has_insert_nx: false,
};

pub const CUCKOO_HOOKS: CompatHooks = CompatHooks {
    parse_replayed_reserve: |args| lenient::parse_cuckoo_reserve(args),
    parse_replayed_insert: |args| lenient::parse_cuckoo_insert(args),
    layout: layouts::CUCKOO_REDISBLOOM,
    secondary_layout: None,
    get_layer_limit: layer_limit::get_layer_limit,
    dump_ends_with_null: true,
    has_insert_nx: true,
    ..BLOOM_HOOKS
};
