//! The command table, in groups that `registry.rs` assigns to families. The commands that exist
//! only in an external module's form are in `compat/`.

use bloomgate_filter::embed::{BloomTable, SupportsRemove};

use super::builder::complexity::{CONSTANT, PER_BYTE, PER_CHUNK, PER_ITEM, PER_LAYER};
use super::builder::{CommandDef, define_consume, define_counted_read, define_read, define_write};
use super::dispatch::WriteHandler;
use super::{
    clear, create, exists_in, insert, inspect, lookup, merge, rebuild, remove, rotate, stale,
    transfer,
};
use crate::arg_spec::{ArgSpec, ArgType};
use crate::compat_hooks::WriteKind;
use crate::family::Family;
use crate::ffi::command_info::KeyAccess::{
    AllKeys, Merge, NoKey, Read, ReadUncached, Write, WriteAllowOom,
};
use crate::replication::fence;
use crate::syntax::bulk::{BASIC_FLAGS, INSERT_FLAGS, describe_bulk_args};
use crate::syntax::rebuild::describe_rebuild_args;
use crate::syntax::rotate::describe_rotate_args;
use crate::syntax::stale::{describe_markstale_args, describe_setstale_args};

const REBUILD_SUMMARY: &str =
    "Starts or finishes reloading a filter, which stays queryable throughout.";

/// Returns the commands of every family.
pub fn list_common_commands<F: Family>() -> Vec<CommandDef> {
    let describe_cursor = || ArgSpec::new(ArgType::Integer, "iterator");
    vec![
        define_write::<F, -4>("bulkadd", Write, insert::handle_bulkadd)
            .arguments(describe_bulk_args(INSERT_FLAGS))
            .docs(PER_ITEM, "Inserts the items of a payload. Creates the filter if the key does not exist."),
        define_read::<F, 3>("exists", Read, lookup::handle_exists::<F>)
            .arguments(describe_item())
            .docs(PER_LAYER, "Tests whether a filter may contain an item."),
        define_read::<F, 3>("check", Read, lookup::handle_check::<F>)
            .arguments(describe_item())
            .docs(PER_LAYER, "Tests whether a filter may contain an item. Fails if the key does not exist, or a stale filter would return a negative result."),
        define_read::<F, -3>("mexists", Read, lookup::handle_mexists::<F>)
            .arguments(describe_items())
            .docs(PER_ITEM, "Tests whether a filter may contain each of the items."),
        define_read::<F, -3>("mcheck", Read, lookup::handle_mcheck::<F>)
            .arguments(describe_items())
            .since("0.2.0")
            .docs(PER_ITEM, "Tests whether a filter may contain each of the items. Fails if the key does not exist, or a stale filter would return a negative result."),
        define_read::<F, -4>("bulkexists", Read, lookup::handle_bulkexists::<F>)
            .arguments(describe_bulk_args(BASIC_FLAGS))
            .docs(PER_ITEM, "Tests whether a filter may contain each item of a payload. Fails if the key does not exist, or a stale filter would return a negative result."),
        define_read::<F, 2>("card", Read, inspect::handle_card::<F>)
            .fast()
            .docs(PER_LAYER, "Returns the number of items in a filter."),
        define_read::<F, 2>("stats", ReadUncached, inspect::handle_stats::<F>)
            .docs(PER_LAYER, "Returns a filter's parameters, statistics and state."),
        define_write::<F, 2>("clear", WriteAllowOom, clear::handle_clear)
            .docs(PER_BYTE, "Removes all items from a filter, and keeps its parameters and TTL."),
        define_write::<F, -3>("setstale", WriteAllowOom, stale::handle_setstale)
            .arguments(describe_setstale_args())
            .since("0.3.0")
            .docs(CONSTANT, "Sets or clears the state in which a filter may lack items."),
        define_read::<F, 3>("scandump", ReadUncached, transfer::handle_scandump::<F>)
            .arguments(vec![describe_cursor()])
            .docs(PER_CHUNK, "Returns the next chunk of a filter's dump."),
        define_write::<F, 4>("loadchunk", Write, transfer::handle_loadchunk)
            .arguments(vec![describe_cursor(), ArgSpec::new(ArgType::String, "data")])
            .compat_write(WriteKind::Other)
            .docs(PER_CHUNK, "Loads one chunk that SCANDUMP returned."),
    ]
}

/// Returns the commands of both standard and counting Bloom filters.
pub fn list_bloom_commands<F: Family>() -> Vec<CommandDef> {
    vec![
        define_reserve::<F, -4>(),
        define_plan::<F, -3>(),
        define_add::<F>(false, insert::handle_add),
        define_write::<F, -3>("madd", Write, insert::handle_madd)
            .arguments(describe_items())
            .compat_write(WriteKind::Insert {
                first_item_index: 1,
                is_nx: false,
            })
            .docs(
                PER_ITEM,
                "Inserts one or more items. Creates the filter if the key does not exist.",
            ),
    ]
}

/// Returns the commands of the families that can remove items.
pub fn list_removal_commands<F: Family<Table: SupportsRemove>>() -> Vec<CommandDef> {
    vec![
        define_read::<F, 3>("count", Read, lookup::handle_count::<F>)
            .arguments(describe_item())
            .docs(
                PER_LAYER,
                "Returns an upper bound on the number of occurrences of an item.",
            ),
        define_write::<F, -3>("rebuild", WriteAllowOom, rebuild::handle_rebuild)
            .arguments(describe_rebuild_args(false))
            .since("0.2.0")
            .docs(PER_BYTE, REBUILD_SUMMARY),
        define_write::<F, -3>("mdel", WriteAllowOom, remove::handle_mdel)
            .arguments(describe_items())
            .docs(PER_ITEM, "Removes one occurrence of each of the items."),
        define_write::<F, -4>("bulkdel", WriteAllowOom, remove::handle_bulkdel)
            .arguments(describe_bulk_args(BASIC_FLAGS))
            .docs(
                PER_ITEM,
                "Removes one occurrence of each item of a payload.",
            ),
    ]
}

/// Returns the commands that only standard Bloom filters have.
pub fn list_standard_bloom_commands<F: Family<Table = BloomTable>>() -> Vec<CommandDef> {
    let describe_format = || ArgSpec::from_token(transfer::GUAVA);
    vec![
        define_counted_read::<F, -4>("existsin", exists_in::handle_existsin::<F>)
            .arguments(describe_items())
            .since("0.3.0")
            .docs(
                "O(N*K*L) where N is the number of items, K of keys and L of layers",
                "Returns for each item the 1-based index of the first key that may contain it, or 0.",
            ),
        define_consume::<F, -3>("rebuild", rebuild::handle_bloom_rebuild)
            .arguments(describe_rebuild_args(true))
            .docs(PER_BYTE, REBUILD_SUMMARY),
        define_write::<F, -3>("merge", Merge, merge::handle_merge).docs(
            PER_BYTE,
            "Merges filters that have equal parameters and seeds into the destination.",
        ),
        define_write::<F, -3>("rotate", WriteAllowOom, rotate::handle_rotate)
            .arguments(describe_rotate_args())
            .docs(
                PER_BYTE,
                "Advances a filter's sliding window. Used in the AOF and the replication stream.",
            ),
        define_write::<F, 2>("alone", WriteAllowOom, fence::handle_alone)
            .since("0.2.0")
            .docs(
                CONSTANT,
                "Marks an AOF or replication stream that a server with RedisBloom must not replay.",
            ),
        define_write::<F, 3>("markstale", AllKeys, stale::handle_markstale)
            .arguments(describe_markstale_args())
            .since("0.3.0")
            .docs(
                CONSTANT,
                "Marks every tracked filter stale. Used in the AOF and the replication stream.",
            ),
        define_write::<F, 2>("aoftag", WriteAllowOom, stale::handle_aoftag)
            .since("0.3.0")
            .docs(
                CONSTANT,
                "Marks an AOF as written by a release with stale detection.",
            ),
        define_write::<F, 4>("import", Write, transfer::handle_import)
            .arguments(vec![
                describe_format(),
                ArgSpec::new(ArgType::String, "bytes"),
            ])
            .docs(
                PER_BYTE,
                "Creates a filter from a serialized Guava BloomFilter.",
            ),
        define_read::<F, 3>("export", ReadUncached, transfer::handle_export::<F>)
            .arguments(vec![describe_format()])
            .docs(
                PER_BYTE,
                "Returns a filter as a serialized Guava BloomFilter.",
            ),
    ]
}

/// Returns the commands that only counting Bloom filters have in this form.
pub fn list_counting_commands<F: Family<Table: SupportsRemove>>() -> Vec<CommandDef> {
    vec![
        define_insert::<F>(false, insert::handle_insert),
        define_del::<F>(remove::handle_del),
    ]
}

pub fn define_reserve<F: Family, const ARITY: i32>() -> CommandDef {
    define_write::<F, ARITY>("reserve", Write, create::handle_reserve)
        .arguments(F::GRAMMAR.describe_reserve())
        .fast()
        .compat_write(WriteKind::Other)
        .docs(PER_BYTE, &format!("Creates an empty {}.", F::DISPLAY_NAME))
}

pub fn define_plan<F: Family, const ARITY: i32>() -> CommandDef {
    let summary = format!(
        "Returns the statistics of a new {} without creating it.",
        F::DISPLAY_NAME
    );
    define_read::<F, ARITY>("plan", NoKey, inspect::handle_plan::<F>)
        .arguments(F::GRAMMAR.describe_reserve())
        .docs(PER_LAYER, &summary)
}

/// Defines ADD, or ADDNX if `is_nx`.
pub fn define_add<F: Family>(is_nx: bool, handler: impl WriteHandler<F>) -> CommandDef {
    let (suffix, action) = if is_nx {
        ("addnx", "Inserts an item if it is absent")
    } else {
        ("add", "Inserts an item")
    };
    define_write::<F, 3>(suffix, Write, handler)
        .arguments(describe_item())
        .compat_write(WriteKind::Insert {
            first_item_index: 1,
            is_nx,
        })
        .docs(
            PER_LAYER,
            &format!("{action}. Creates the filter if the key does not exist."),
        )
}

/// Defines INSERT, or INSERTNX if `is_nx`.
pub fn define_insert<F: Family>(is_nx: bool, handler: impl WriteHandler<F>) -> CommandDef {
    let (suffix, action) = if is_nx {
        ("insertnx", "Inserts the items that are absent")
    } else {
        ("insert", "Inserts one or more items")
    };
    let summary =
        format!("{action}. Creates the filter with the given options if the key does not exist.");
    define_write::<F, -4>(suffix, Write, handler)
        .arguments(F::GRAMMAR.describe_insert())
        .compat_write(WriteKind::Insert {
            first_item_index: 2,
            is_nx,
        })
        .docs(PER_ITEM, &summary)
}

pub fn define_del<F: Family>(handler: impl WriteHandler<F>) -> CommandDef {
    define_write::<F, 3>("del", WriteAllowOom, handler)
        .arguments(describe_item())
        .compat_write(WriteKind::Other)
        .docs(PER_LAYER, "Removes one occurrence of an item.")
}

fn describe_item() -> Vec<ArgSpec> {
    vec![ArgSpec::new(ArgType::String, "item")]
}

fn describe_items() -> Vec<ArgSpec> {
    vec![ArgSpec::new(ArgType::String, "item").multiple()]
}
