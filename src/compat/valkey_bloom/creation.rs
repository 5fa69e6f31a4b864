//! The one form of `BF.INSERT` as which valkey-bloom propagates every creation:
//!
//! ```text
//! key CAPACITY n ERROR p TIGHTENING r SEED <32 bytes> (EXPANSION e | NONSCALING) [ITEMS item ...]
//! ```

use bloomgate_filter::embed::layouts;

use crate::syntax::create_options::{CreateOptions, InsertArgs};
use crate::syntax::grammar::ITEMS;
use crate::syntax::option_table::{
    NONSCALING, OptionDef, TIGHTENING, VALKEY_CAPACITY, VALKEY_ERROR, VALKEY_EXPANSION, VALKEY_SEED,
};
use crate::syntax::values::is_keyword;

/// The options in their order. Each entry lists alternatives.
const OPTION_SEQUENCE: [&[OptionDef]; 5] = [
    &[VALKEY_CAPACITY],
    &[VALKEY_ERROR],
    &[TIGHTENING],
    &[VALKEY_SEED],
    &[VALKEY_EXPANSION, NONSCALING],
];
/// The index of `TIGHTENING`, which distinguishes this form from almost every other command.
const TIGHTENING_INDEX: usize = 4;

/// Parses the arguments after the key. Returns `None` unless they have exactly this form.
#[inline]
pub fn parse_creation(args: &[impl AsRef<[u8]>]) -> Option<InsertArgs> {
    if !TIGHTENING.matches(args.get(TIGHTENING_INDEX)?) {
        return None;
    }
    let mut options = CreateOptions {
        layout: Some(layouts::VALKEY),
        ..CreateOptions::default()
    };
    let mut remaining = args.iter().map(AsRef::as_ref);
    for alternatives in OPTION_SEQUENCE {
        let keyword = remaining.next()?;
        let definition = alternatives.iter().find(|option| option.matches(keyword))?;
        (definition.apply)(&mut options, definition.take_value(&mut remaining)?).ok()?;
    }
    let is_valid_end =
        (remaining.next()).is_none_or(|keyword| is_keyword(keyword, ITEMS) && remaining.len() > 0);
    is_valid_end.then_some(InsertArgs {
        options,
        option_arg_count: args.len() - remaining.len(),
    })
}
