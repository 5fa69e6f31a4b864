//! SCANDUMP, LOADCHUNK, IMPORT and EXPORT, which serialize and deserialize filters for clients.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU32;

use bloomgate_filter::Error as FilterError;
use bloomgate_filter::embed::{BloomTable, ChunkDecoder, DumpId, Value, guava, is_header};

use super::access::{create_budget, generate_random_u64, open_for_read, require_filter};
use crate::error::{Error, Result};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::key::Keyspace;
use crate::ffi::reply::Reply;
use crate::names::event;
use crate::replication::divergence::open_for_creation;
use crate::replication::origin::Origin;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::syntax::values::{is_keyword, parse_unsigned};
use crate::{epoch, expiry_schedule};

/// The keyword of the only format of IMPORT and EXPORT.
pub const GUAVA: &str = "GUAVA";

pub fn handle_scandump<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let value = key.value().ok_or(Error::NotFound)?;
    let cursor = parse_cursor(call)?;
    let filter = value.filter()?;
    let unapplied_event = epoch::find_event_for_read(filter);
    let (next_cursor, chunk) =
        filter.dump_step_with_event(cursor, generate_dump_id(call), unapplied_event)?;
    if let (Some(compat), Some(dump_id)) = (F::COMPAT, filter.compat_dump_id()) {
        (compat.track_dump_step)(call, dump_id, cursor, next_cursor)?;
    }
    let is_null = next_cursor == 0 && F::COMPAT.is_some_and(|compat| compat.dump_ends_with_null);
    call.start_array_reply(2);
    call.reply_with(Reply::Unsigned(next_cursor));
    call.reply_with(if is_null {
        Reply::Null
    } else {
        Reply::BulkString(&chunk)
    });
    Ok(())
}

pub fn handle_loadchunk<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    let cursor = parse_cursor(call)?;
    let chunk = call.args[2].as_bytes();
    let is_replayed = Origin::detect(call).is_replayed();
    if is_header(cursor, chunk) && !(is_replayed && chunk.is_empty()) {
        load_header(call, write, cursor, chunk)?;
    } else {
        let accept_chunk = if is_replayed {
            Value::load_replayed_chunk
        } else {
            Value::load_chunk
        };
        write.key.open()?;
        let value = write.require_value()?;
        value
            .modify_value(|value| accept_chunk(value, cursor, chunk))
            .map_err(|error| match error {
                FilterError::OutOfMemory(_) => error.into(),
                _ => Error::ChunkRejected(error),
            })?;
        if let Value::Ready(filter) = value.inner() {
            expiry_schedule::schedule_immediate_scan(filter);
        }
    }
    write.propagation = Propagation::Verbatim(Some(event::LOAD_CHUNK));
    Ok(())
}

/// Starts a load from its `header` chunk. An unfinished load of the same key is discarded.
fn load_header<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    cursor: u64,
    header: &[u8],
) -> Result<()> {
    let is_restart =
        write.key.open().is_ok() && write.key.value().is_some_and(|value| value.is_loading());
    if !is_restart {
        open_for_creation(call, write)?;
    }
    let reserved_bytes = write.key.value().map_or(0, |value| value.reserved_bytes());
    let decoder = ChunkDecoder::new(cursor, header, &create_budget(call, reserved_bytes))?;
    write.set_value(Value::Loading(Box::new(decoder)));
    Ok(())
}

fn parse_cursor(call: &Call) -> Result<u64> {
    parse_unsigned(
        call.args[1].as_bytes(),
        "the iterator must be 0 or a number that SCANDUMP returned",
    )
}

fn generate_dump_id(call: &Call) -> DumpId {
    let key = (call.get_database(), call.args[0].as_bytes());
    DumpId {
        nonce: NonZeroU32::new(generate_random_u64() as u32).unwrap_or(NonZeroU32::MIN),
        key_hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as u16,
    }
}

pub fn handle_import<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
) -> Result<()> {
    check_format_arg(call)?;
    open_for_creation(call, write)?;
    let filter = guava::import(call.args[2].as_bytes(), &create_budget(call, 0))?;
    write.set_value(Value::Ready(filter));
    write.propagation = Propagation::Verbatim(Some(event::IMPORT));
    Ok(())
}

pub fn handle_export<F: Family<Table = BloomTable>>(
    call: &Call,
    keyspace: &mut Keyspace,
) -> Result<()> {
    check_format_arg(call)?;
    let key = open_for_read::<F>(call, keyspace)?;
    let bytes = guava::export(require_filter(&key)?, &create_budget(call, 0))?;
    call.reply_with(Reply::BulkString(&bytes));
    Ok(())
}

fn check_format_arg(call: &Call) -> Result<()> {
    let format = call.args[1].as_bytes();
    if is_keyword(format, GUAVA) {
        Ok(())
    } else {
        Err(Error::from_unknown_option(format, GUAVA))
    }
}
