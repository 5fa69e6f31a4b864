//! Wraps each handler with the arity check, panic handling, the commit and the error reply.

use bloomgate_filter::Error as FilterError;

use crate::error::{Error, Result};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::command::{EntryPoint, create_entry_point};
use crate::ffi::key::Keyspace;
use crate::ffi::panic::catch_panic;
use crate::ffi::server;
use crate::metrics;
use crate::replication::commit::commit_write;
use crate::replication::divergence::handle_write_error;
use crate::replication::origin::Origin;
use crate::replication::propagation::WriteContext;
use crate::staleness;
use crate::syntax::values::split_counted_keys;

/// The handler of a read-only command.
pub trait ReadHandler: Fn(&Call, &mut Keyspace) -> Result<()> + Copy + 'static {}
impl<H: Fn(&Call, &mut Keyspace) -> Result<()> + Copy + 'static> ReadHandler for H {}

/// The handler of a command that writes the key that is its first argument.
pub trait WriteHandler<F: Family>:
    Fn(&Call, &mut WriteContext<F>) -> Result<()> + Copy + 'static
{
}
impl<F: Family, H: Fn(&Call, &mut WriteContext<F>) -> Result<()> + Copy + 'static> WriteHandler<F>
    for H
{
}

pub(super) fn wrap_read_handler<const ARITY: i32>(handler: impl ReadHandler) -> EntryPoint {
    create_entry_point(move |call, keyspace| execute_read::<ARITY>(call, keyspace, handler))
}

/// Like [`wrap_read_handler`], for a command whose first argument is the number of its keys.
pub(super) fn wrap_counted_read_handler<const ARITY: i32>(handler: impl ReadHandler) -> EntryPoint {
    create_entry_point(move |call, keyspace| {
        if call.is_getkeys_request() {
            call.declare_counted_keys(
                split_counted_keys(call.args).map_or(0, |(keys, _)| keys.len()),
            );
        } else {
            execute_read::<ARITY>(call, keyspace, handler);
        }
    })
}

#[inline(always)]
fn execute_read<const ARITY: i32>(call: &Call, keyspace: &mut Keyspace, handler: impl ReadHandler) {
    let result =
        check_arity(call, ARITY).and_then(|()| catch_panic_as_error(|| handler(call, keyspace)));
    if let Err(error) = result {
        send_error(call, &error);
    }
}

pub(super) fn wrap_write_handler<F: Family, const ARITY: i32>(
    handler: impl WriteHandler<F>,
) -> EntryPoint {
    create_entry_point(move |call, keyspace| execute_write::<F, ARITY>(call, keyspace, handler))
}

/// Like [`wrap_write_handler`], for a command that may have a source key.
pub(super) fn wrap_consume_handler<F: Family, const ARITY: i32>(
    handler: impl WriteHandler<F>,
) -> EntryPoint {
    create_entry_point(move |call, keyspace| {
        if !call.handle_getkeys_request() {
            execute_write::<F, ARITY>(call, keyspace, handler);
        }
    })
}

#[inline(always)]
fn execute_write<F: Family, const ARITY: i32>(
    call: &Call,
    keyspace: &mut Keyspace,
    handler: impl WriteHandler<F>,
) {
    let result = check_arity(call, ARITY).and_then(|()| {
        // Only a transaction that contains CLIENT PAUSE gets here during a pause. Valkey would not
        // propagate its write.
        if server::are_writes_paused() {
            return Err(Error::WritesPaused);
        }
        let mut write = WriteContext::new(keyspace, &call.args[0]);
        let result = catch_panic_as_error(|| handler(call, &mut write))
            .or_else(|error| catch_panic_as_error(|| handle_write_error(call, &mut write, error)));
        commit_write(call, &mut write, staleness::observe_write);
        write.response.send(call, result.is_err());
        result
    });
    // Every failed write command passes through here.
    if let Err(error) = result {
        Origin::detect(call).exit_if_write_lost(call, &error);
        send_error(call, &error);
    }
}

/// Checks the argument count, which Redis 6.2 does not do for a module's commands. `arity` includes
/// the command's name, and a negative value is a minimum.
#[inline(always)]
fn check_arity(call: &Call, arity: i32) -> Result<()> {
    let actual_count = call.args.len() + 1;
    let expected_count = arity.unsigned_abs() as usize;
    if actual_count == expected_count || (arity < 0 && actual_count > expected_count) {
        Ok(())
    } else {
        Err(Error::WrongArity)
    }
}

/// Runs `operation`, and converts a panic to [`Error::Internal`].
#[inline(always)]
pub fn catch_panic_as_error(operation: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some(result) = catch_panic(operation) else {
        return Err(Error::Internal);
    };
    result
}

/// Replies with `error`, and counts it in the metrics.
#[cold]
fn send_error(call: &Call, error: &Error) {
    match error.root_cause() {
        Error::Filter(FilterError::Full) | Error::LayerLimit => metrics::FULL_REJECTIONS.add(1),
        Error::Filter(FilterError::OutOfMemory(_)) => metrics::MEMORY_REJECTIONS.add(1),
        _ => {}
    }
    let command_name = call.copy_name().to_string_lossy().to_lowercase();
    call.reply_with_error(&error.format_reply(&command_name));
}
