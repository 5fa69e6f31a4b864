//! ADD, MADD, INSERT and BULKADD.

use bloomgate_filter::embed::{self, Budget, Engine, InsertOptions, OnDuplicate, Value};
use bloomgate_filter::{Answers, Error as FilterError, Rule};

use super::access::create_budget;
use super::batch::{BatchOutcome, ItemSource, parse_bulk_write};
use super::create::create_filter;
use super::dispatch::catch_panic_as_error;
use super::rotate::rotate_before_insert;
use crate::error::{Error, Result};
use crate::family::{Family, Filter, has_secondary_layout};
use crate::ffi::call::Call;
use crate::names::event;
use crate::replication::fence;
use crate::replication::origin::Origin;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::response::{ReplyFormat, Response};
use crate::settings::get_kernel;
use crate::syntax::bulk::INSERT_FLAGS;
use crate::syntax::create_options::{CreateOptions, InsertArgs};
use crate::syntax::values::is_keyword;
use crate::{expiry_schedule, metrics};

#[inline(always)]
pub(super) fn handle_add<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    open_or_create(call, write, CreateOptions::default)?;
    let Some(is_new) = write
        .require_value()?
        .try_insert_fast(call.args[1].as_bytes())
    else {
        let items = ItemSource::Args(&call.args[1..]);
        return insert_items(
            call,
            write,
            items,
            ReplyFormat::Single,
            InsertOptions::default(),
        );
    };
    write.propagation = Propagation::Verbatim(is_new.then_some(event::ADD));
    write.response = Response::Boolean(is_new);
    Ok(())
}

pub(super) fn handle_madd<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    open_or_create(call, write, CreateOptions::default)?;
    let items = ItemSource::Args(&call.args[1..]);
    insert_items(
        call,
        write,
        items,
        ReplyFormat::Array,
        InsertOptions::default(),
    )
}

pub fn handle_insert<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    let InsertArgs {
        options,
        option_arg_count,
    } = parse_insert_args::<F>(call)?;
    open_or_create(call, write, || options)?;
    let items = ItemSource::Args(&call.args[1 + option_arg_count..]);
    insert_items(
        call,
        write,
        items,
        ReplyFormat::Array,
        build_insert_options(options.is_nx),
    )
}

pub(super) fn handle_bulkadd<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    let args = parse_bulk_write(call, INSERT_FLAGS)?;
    open_or_create(call, write, || CreateOptions {
        // Only Bloomgate has this command, and it propagates a RESERVE before the first insert.
        no_create: args.flags.no_create || Origin::detect(call) == Origin::Replicated,
        min_default_capacity: args.payload.items().count() as u64,
        ..CreateOptions::default()
    })?;
    let options = InsertOptions {
        is_loader: args.flags.is_loader,
        ..build_insert_options(args.flags.is_nx)
    };
    let format = ReplyFormat::from_bulk_flags(&args.flags);
    insert_items(
        call,
        write,
        ItemSource::Payload(args.payload),
        format,
        options,
    )
}

/// Parses the arguments of INSERT after the key, in an external module's syntax if the command is
/// replayed from one.
#[inline]
pub fn parse_insert_args<F: Family>(call: &Call) -> Result<InsertArgs> {
    let args = &call.args[1..];
    let native = F::GRAMMAR.parse_insert::<F::Table>(args);
    // The origin is detected last, since that can cost a system call.
    match F::COMPAT
        .filter(|_| native.is_err())
        .map(|compat| (compat.parse_replayed_insert)(args))
    {
        Some(compat_args) if Origin::detect(call).is_replayed() => Ok(compat_args),
        _ => native,
    }
}

#[inline]
pub fn build_insert_options(is_nx: bool) -> InsertOptions {
    let on_duplicate = if is_nx {
        OnDuplicate::Skip
    } else {
        OnDuplicate::Count
    };
    InsertOptions {
        on_duplicate,
        ..InsertOptions::default()
    }
}

/// Opens the key and ensures that it has a filter that accepts inserts. If the key is empty, the
/// filter is created from `get_options`.
#[inline(always)]
pub fn open_or_create<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    get_options: impl FnOnce() -> CreateOptions,
) -> Result<()> {
    write.key.open()?;
    let Some(value) = write.key.value() else {
        let mut options = get_options();
        if options.no_create || is_replayed_from_bloomgate::<F>(call, &options) {
            return Err(Error::NotFound);
        }
        return create_filter(call, write, &mut options);
    };
    if value.is_loading() && Origin::detect(call).is_replayed() {
        value.modify_value(Value::end_compat_load)?;
    }
    value.filter()?;
    Ok(())
}

/// Returns true if an insert comes from Bloomgate's replication stream or AOF. Those have a RESERVE
/// before a filter's first insert, whereas an external module's insert creates a missing filter.
fn is_replayed_from_bloomgate<F: Family>(call: &Call, options: &CreateOptions) -> bool {
    let has_native_prefix = || {
        let prefix = F::NAMES.native.prefix;
        let name_start = call.name.as_bytes().get(..prefix.len());
        name_start.is_some_and(|name_start| is_keyword(name_start, prefix))
    };
    let has_native_syntax =
        || F::COMPAT.is_none() || options.has_seed_or_layout() || has_native_prefix();
    (fence::was_replayed_by(call) || has_native_syntax())
        && Origin::detect(call) == Origin::Replicated
}

/// Returns true if arguments other than the key and `ITEMS` precede `first_item_index`.
pub fn has_options(first_item_index: usize) -> bool {
    first_item_index > 2
}

/// Inserts `items` into the open key's filter until one fails, and records the reply and the
/// propagation.
pub fn insert_items<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    items: ItemSource,
    format: ReplyFormat,
    options: InsertOptions,
) -> Result<()> {
    let mut outcome = BatchOutcome::new(items, format);
    // A panic ends the batch like any error, so that the preceding items still reach the replicas.
    let result =
        catch_panic_as_error(|| apply_inserts(call, write, items, options, &mut outcome.results));
    if !outcome.results.changed() && !outcome.results.is_empty() {
        // For one item, the command itself is a cheaper marker for WAIT.
        write.propagation = if format == ReplyFormat::Single {
            Propagation::Verbatim(None)
        } else {
            Propagation::WaitMarker
        };
    }
    if let ItemSource::Args(item_args) = items
        && let first_item_index = call.args.len() - item_args.len()
        && outcome.results.changed()
        && (result.is_err() || has_options(first_item_index))
    {
        let accepted_indices = first_item_index..first_item_index + outcome.results.len();
        let is_nx = options.on_duplicate == OnDuplicate::Skip;
        write.propagate_as_insert(accepted_indices.collect(), is_nx, Some(event::ADD));
        write.response = Response::Results(format, outcome.results);
        return result;
    }
    outcome.record_effects(call, write, event::ADD, result)
}

#[inline]
fn apply_inserts<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    items: ItemSource,
    options: InsertOptions,
    results: &mut Answers,
) -> Result<()> {
    modify_for_insert(
        call,
        write,
        items,
        options,
        |filter, options, budget| match filter.insert_all_with_options(
            options,
            get_kernel(),
            items,
            budget,
            results,
        ) {
            Ok(()) => Ok(()),
            Err(error) if Origin::detect(call) == Origin::Replicated => {
                if is_rejected_by_primary::<F>(filter, results, &error) {
                    return Ok(());
                }
                Ok(insert_with_overflow::<F>(
                    filter, items, budget, results, error,
                )?)
            }
            Err(FilterError::Full) if is_at_layer_limit(filter, options) => Err(Error::LayerLimit),
            Err(error) => Err(error.into()),
        },
    )
}

/// Rotates a window if that is due, and then runs `insert` with the filter, and the options and the
/// memory budget that apply to `call`.
#[inline]
pub fn modify_for_insert<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    items: ItemSource,
    mut options: InsertOptions,
    insert: impl FnOnce(&mut Filter<F>, InsertOptions, Budget) -> Result<()>,
) -> Result<()> {
    let clock = rotate_before_insert(call, write)?;
    let value = write.require_value()?;
    options.max_layer_count = get_layer_limit::<F>(call, value.filter()?, items);
    let budget = create_budget(call, value.reserved_bytes());
    value.modify_value(|value| {
        let filter = value.ready_mut()?;
        let initial_growth_count = filter.growth_count();
        let result = insert(filter, options, &budget);
        let growth_count = filter.growth_count() - initial_growth_count;
        metrics::GROWTHS.add(growth_count);
        if let Some(clock) = clock
            && growth_count > 0
        {
            expiry_schedule::schedule_expiry(filter, clock);
        }
        result
    })
}

/// Returns the layer limit for this command. A replayed one has none, since its primary's setting
/// may differ.
#[inline]
fn get_layer_limit<F: Family>(call: &Call, filter: &Filter<F>, items: ItemSource) -> Option<usize> {
    let limit = (F::COMPAT?.get_layer_limit)(filter.layout())?;
    // Each item adds at most one layer. This test avoids detecting the origin, which can cost a
    // system call.
    let is_reachable = match items {
        ItemSource::Args(item_args) => filter.layer_count() + item_args.len() > limit,
        ItemSource::Payload(_) => true,
    };
    (is_reachable && Origin::detect(call).can_reject(call)).then_some(limit)
}

pub fn is_at_layer_limit<T: embed::Family>(filter: &Engine<T>, options: InsertOptions) -> bool {
    options
        .max_layer_count
        .is_some_and(|limit| filter.layer_count() >= limit)
}

/// Returns true if the primary has ended a replayed batch at the same item. valkey-bloom propagates
/// the whole batch if it has accepted any item, so a batch that changes nothing here is a divergence.
#[cold]
fn is_rejected_by_primary<F: Family>(
    filter: &Filter<F>,
    results: &Answers,
    error: &FilterError,
) -> bool {
    has_secondary_layout::<F>(filter) && results.changed() && cannot_grow(error)
}

fn cannot_grow(error: &FilterError) -> bool {
    matches!(
        error,
        FilterError::Full | FilterError::Refused(Rule::EndOfGrowth)
    )
}

/// Retries replayed `items` that failed with `error`, adding overflow layers while the filter
/// cannot grow. An external primary can accept more items than this copy of its filter has capacity
/// for.
#[cold]
fn insert_with_overflow<F: Family>(
    filter: &mut Filter<F>,
    items: ItemSource,
    budget: Budget,
    results: &mut Answers,
    mut error: FilterError,
) -> bloomgate_filter::Result<()> {
    while cannot_grow(&error) {
        filter.append_overflow_layer(budget)?;
        // The whole batch is repeated, since inserting a present item changes nothing. `results`
        // must keep one entry for each item, because it selects the items to propagate.
        *results = Answers::with_bitmap();
        match filter.insert_all(get_kernel(), items, budget, results) {
            Ok(()) => return Ok(()),
            Err(next_error) => error = next_error,
        }
    }
    Err(error)
}
