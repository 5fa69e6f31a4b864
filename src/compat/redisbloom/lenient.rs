//! Parsers that match options as RedisBloom does, for commands from its replication stream and AOF.
//!
//! RedisBloom has already accepted those commands, so these parsers never fail. An unparsable value
//! falls back to the default, which changes the filter's bits but loses no item.

use crate::error::Result;
use crate::syntax::create_options::{CreateOptions, InsertArgs};
use crate::syntax::option_table::{
    BUCKETSIZE, EXPANSION, MAXITERATIONS, NONSCALING, OptionDef, SEED, TIGHTENING, VALIDATESCALETO,
};
use crate::syntax::values::{
    parse_bucket_size, parse_capacity, parse_expansion, parse_max_iterations, parse_probability,
};

/// Parses the argument after the first occurrence of `option`'s keyword. RedisBloom's RESERVE
/// searches all of `args` for a keyword, including the key.
fn find_option_value<T>(
    args: &[impl AsRef<[u8]>],
    option: &OptionDef,
    parse: fn(&[u8]) -> Result<T>,
) -> Option<T> {
    let index = args.iter().position(|arg| option.matches(arg))?;
    parse(args.get(index + 1)?.as_ref()).ok()
}

/// Parses `key error capacity ...`.
pub fn parse_bloom_reserve(args: &[impl AsRef<[u8]>]) -> CreateOptions {
    let get_arg = |index: usize| args.get(index).map(AsRef::as_ref);
    CreateOptions {
        fp_rate: get_arg(1).and_then(parse_probability),
        capacity: get_arg(2).and_then(|arg| parse_capacity(arg).ok()),
        expansion: find_option_value(args, &EXPANSION, parse_expansion),
        is_nonscaling: args.iter().any(|arg| NONSCALING.matches(arg)),
        ..CreateOptions::default()
    }
}

/// Parses `[options] ITEMS item ...`, identifying each keyword by its first letters.
pub fn parse_bloom_insert(args: &[impl AsRef<[u8]>]) -> InsertArgs {
    let mut options = CreateOptions::default();
    let mut remaining = args.iter().map(AsRef::as_ref);
    while let Some(arg) = remaining.next() {
        // valkey-bloom's options are skipped with their values: a seed can start like any keyword.
        if [SEED, TIGHTENING, VALIDATESCALETO]
            .iter()
            .any(|option| option.matches(arg))
        {
            remaining.next();
            continue;
        }
        let prefix = [0, 1, 2].map(|index| arg.get(index).map_or(0, u8::to_ascii_lowercase));
        match prefix {
            [b'i', ..] => break,
            [b'c', ..] => {
                options.capacity = remaining.next().and_then(|arg| parse_capacity(arg).ok())
            }
            [b'e', b'r', _] => options.fp_rate = remaining.next().and_then(parse_probability),
            [b'e', ..] => {
                options.expansion = remaining.next().and_then(|arg| parse_expansion(arg).ok())
            }
            [b'n', _, b'c'] => options.no_create = true,
            [b'n', ..] => options.is_nonscaling = true,
            _ => {}
        }
    }
    InsertArgs {
        options,
        option_arg_count: args.len() - remaining.len(),
    }
}

/// Parses `key capacity ...`.
pub fn parse_cuckoo_reserve(args: &[impl AsRef<[u8]>]) -> CreateOptions {
    CreateOptions {
        capacity: args
            .get(1)
            .and_then(|arg| parse_capacity(arg.as_ref()).ok()),
        bucket_size: find_option_value(args, &BUCKETSIZE, parse_bucket_size),
        max_iterations: find_option_value(args, &MAXITERATIONS, parse_max_iterations),
        expansion: find_option_value(args, &EXPANSION, parse_expansion),
        ..CreateOptions::default()
    }
}

/// Parses `[CAPACITY n] [NOCREATE] ITEMS item ...`, identifying each keyword by its first letter.
pub fn parse_cuckoo_insert(args: &[impl AsRef<[u8]>]) -> InsertArgs {
    let mut options = CreateOptions::default();
    let mut remaining = args.iter().map(AsRef::as_ref);
    while let Some(arg) = remaining.next() {
        match arg.first().map(u8::to_ascii_lowercase) {
            Some(b'i') => break,
            Some(b'c') => {
                options.capacity = remaining.next().and_then(|arg| parse_capacity(arg).ok())
            }
            Some(b'n') => options.no_create = true,
            _ => {}
        }
    }
    InsertArgs {
        options,
        option_arg_count: args.len() - remaining.len(),
    }
}
