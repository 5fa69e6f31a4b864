//! LOAD, and INSERT in the form that valkey-bloom propagates.

use bloomgate_filter::Error as FilterError;
use bloomgate_filter::embed::{BloomTable, InsertOptions, Value, valkey_bloom};

use super::creation::parse_creation;
use crate::arg_spec::{ArgSpec, ArgType};
use crate::commands::access::create_budget;
use crate::commands::batch::ItemSource;
use crate::commands::builder::complexity::PER_BYTE;
use crate::commands::builder::{CommandDef, define_write};
use crate::commands::create::create_filter;
use crate::commands::insert;
use crate::commands::table::define_insert;
use crate::error::{Error, Result};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::command_info::KeyAccess::Write;
use crate::ffi::string::{Arg, OwnedString};
use crate::names::event;
use crate::replication::divergence::open_for_creation;
use crate::replication::fence;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::response::ReplyFormat;
use crate::syntax::create_options::{CreateOptions, InsertArgs};

pub fn list_commands<F: Family<Table = BloomTable>>() -> Vec<CommandDef> {
    vec![
        define_insert::<F>(false, handle_insert),
        define_write::<F, 3>("load", Write, handle_load)
            .arguments(vec![ArgSpec::new(ArgType::String, "payload")])
            .since("0.3.0")
            .docs(
                PER_BYTE,
                "Creates a filter from valkey-bloom's serialized form.",
            ),
    ]
}

fn handle_load<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
) -> Result<()> {
    open_for_creation(call, write)?;
    let filter = valkey_bloom::read_payload(call.args[1].as_bytes(), &create_budget(call, 0))?;
    write.set_value(Value::Ready(filter));
    write.propagation = Propagation::Verbatim(Some(event::RESERVE));
    Ok(())
}

/// valkey-bloom's creation selects its layout even if a client sends it, as when an AOF is piped
/// in. The adds that follow omit the items that were false positives in that layout.
fn handle_insert<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
) -> Result<()> {
    match parse_creation(&call.args[1..]) {
        Some(args) => create_and_insert(call, write, args),
        None => insert::handle_insert(call, write),
    }
}

#[inline(never)]
fn create_and_insert<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
    mut args: InsertArgs,
) -> Result<()> {
    let items = &call.args[1 + args.option_arg_count..];
    write.key.open()?;
    if write.key.value().is_none() {
        // Bloomgate propagates a RESERVE before a filter's first insert.
        if fence::was_replayed_by(call) {
            return Err(Error::NotFound);
        }
        if let [item] = items
            && try_load_item(call, write, &args.options, item)?
        {
            return Ok(());
        }
        create_filter(call, write, &mut args.options)?;
    }
    let (items, options) = (ItemSource::Args(items), InsertOptions::default());
    insert::insert_items(call, write, items, ReplyFormat::Array, options)
}

/// valkey-bloom 1.0 propagates LOAD as a creation whose only item is the payload. If `item` is a
/// payload with the seed in `options`, loads it into the open, empty key and returns true.
fn try_load_item<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
    options: &CreateOptions,
    item: &Arg,
) -> Result<bool> {
    let filter = match valkey_bloom::read_payload(item.as_bytes(), &create_budget(call, 0)) {
        Ok(filter) if filter.valkey_params().map(|params| params.seed) == options.valkey_seed => {
            filter
        }
        Err(error @ FilterError::OutOfMemory(_)) => return Err(error.into()),
        _ => return Ok(false),
    };
    write.set_value(Value::Ready(filter));
    let args = write.propagate_as(F::get_primary_prefix().load, event::RESERVE);
    args.push(OwnedString::new(item));
    Ok(true)
}
