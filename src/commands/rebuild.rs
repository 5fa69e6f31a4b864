//! REBUILD, which reloads a filter's items while it stays queryable.

use bloomgate_filter::Rule;
use bloomgate_filter::embed::{BloomTable, Family as _, GenerationSize, RebuildId, RebuildParams};

use super::access::{create_budget, generate_random_u64};
use crate::epoch;
use crate::error::{Error, Result, quote_arg};
use crate::family::{Family, Filter};
use crate::ffi::call::Call;
use crate::ffi::cluster::are_in_different_slots;
use crate::ffi::string::OwnedString;
use crate::names::event;
use crate::replication::divergence::{is_replay_divergence, mark_diverged};
use crate::replication::origin::Origin;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::response::Response;
use crate::staleness::{journal, marking};
use crate::syntax::rebuild::{
    LoadFlags, RebuildAction, StartOptions, format_start_args, format_takeover_args,
};

/// The width of a generated rebuild id, which a JavaScript number represents exactly.
const ID_BITS: u32 = 53;

const BLOOM_ONLY_ERROR: &str = "only a BF filter supports COMPACT, BITS and FINISH id FROM source";

pub fn handle_rebuild<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    execute_action(call, write, RebuildAction::parse(&call.args[1..])?)
}

/// Handles REBUILD for a standard Bloom filter, which also supports `BITS` and `FINISH id FROM source`.
pub fn handle_bloom_rebuild<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
) -> Result<()> {
    match RebuildAction::parse(&call.args[1..])? {
        RebuildAction::FinishFrom(id) => {
            finish_from_source(call, write, id.ok_or(Rule::UnknownRebuild)?)
        }
        RebuildAction::MergeBits(id, range) => {
            write.key.open()?;
            let value = write.require_value()?;
            let budget = create_budget(call, 0);
            let has_changed =
                value.modify_filter(|filter| filter.merge_bit_range(id, range, &budget))?;
            write.propagation = if has_changed {
                Propagation::Verbatim(Some(event::ADD))
            } else {
                Propagation::WaitMarker
            };
            Ok(())
        }
        action => execute_action(call, write, action),
    }
}

fn execute_action<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    action: RebuildAction,
) -> Result<()> {
    match action {
        RebuildAction::Start(StartOptions {
            size: Some(size), ..
        })
        | RebuildAction::TakeOver(_, Some(size), _)
            if size
                .layout
                .is_some_and(|layout| F::Table::layout(layout).is_none()) =>
        {
            Err(BLOOM_ONLY_ERROR.into())
        }
        RebuildAction::Start(options) => match open_and_start(call, write, &options) {
            // The command states every parameter of the new generation, so it repairs the key.
            Err(error)
                if options.inherited_params.is_some() && is_replay_divergence(call, &error) =>
            {
                mark_diverged(call, write, &error)?;
                start_rebuild(call, write, &options)
            }
            result => result,
        },
        RebuildAction::TakeOver(id, size, flags) => {
            marking::commit_before_command(call);
            write.key.open()?;
            take_over_rebuild(call, write, id, size, flags)
        }
        RebuildAction::Finish(id) => finish_rebuild(write, id),
        RebuildAction::FinishFrom(_) | RebuildAction::MergeBits(..) => Err(BLOOM_ONLY_ERROR.into()),
    }
}

fn generate_id() -> RebuildId {
    loop {
        if let Some(id) = RebuildId::new(generate_random_u64() >> (u64::BITS - ID_BITS)) {
            return id;
        }
    }
}

fn open_and_start<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    options: &StartOptions,
) -> Result<()> {
    Origin::detect(call).require_effects_replication(call)?;
    marking::commit_before_command(call);
    write.key.open()?;
    start_rebuild(call, write, options)
}

fn start_rebuild<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    options: &StartOptions,
) -> Result<()> {
    let value = write.require_value()?;
    let filter = value.filter()?;
    // A replica must use exactly its primary's parameters, and earlier releases omit some.
    let lacks_params = options.size.is_none()
        || (options.id_and_seed.is_some() && options.inherited_params.is_none());
    if filter.is_diverged() && lacks_params {
        return Err(Error::Diverged);
    }
    let mut flags = options.flags;
    let is_propagated_form = options.id_and_seed.is_some();
    if !is_propagated_form && filter.should_take_over(options.size) {
        return take_over_rebuild(call, write, generate_id(), options.size, flags);
    }
    ensure_input_suffices::<F>(filter, flags)?;
    if flags.rejects_dirty && filter.is_dirty() {
        return Err(Error::Dirty);
    }
    // The load makes the filter clean, which must not turn it into a static list.
    flags.is_tracked |= !is_propagated_form && flags.is_loader && filter.has_other_writers();
    let defaults = filter.default_rebuild(generate_id(), generate_random_u64());
    let (id, seed) = options.id_and_seed.unwrap_or((defaults.id, defaults.seed));
    let rebuild = RebuildParams {
        id,
        seed,
        size: options.size.unwrap_or(defaults.size),
        inherited: options.inherited_params.or(defaults.inherited),
    };
    value.modify_filter(|filter| {
        filter.start_rebuild(rebuild, &create_budget(call, 0))?;
        if flags.is_loader {
            filter.begin_load();
        }
        record_loader::<F>(call, filter, flags);
        Ok(())
    })?;
    write.response = Response::Integer(id.get());
    let args = write.propagate_as(F::get_primary_prefix().rebuild, event::REBUILD_START);
    format_start_args(&rebuild, flags, &mut |arg| args.push(OwnedString::new(arg)));
    Ok(())
}

/// Gives the unfinished rebuild the new `id`, so that its previous loader cannot finish it.
fn take_over_rebuild<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    id: RebuildId,
    size: Option<GenerationSize>,
    flags: LoadFlags,
) -> Result<()> {
    let value = write.require_value()?;
    if value.filter()?.is_diverged() {
        return Err(Error::Diverged);
    }
    ensure_input_suffices::<F>(value.filter()?, flags)?;
    value.modify_filter(|filter| {
        filter.take_over(id, size, &create_budget(call, 0))?;
        // Items that other clients have inserted stay in the filter, and keep it dirty.
        if flags.is_loader && !filter.is_dirty() {
            filter.begin_load();
        }
        record_loader::<F>(call, filter, flags);
        Ok(())
    })?;
    write.response = Response::Integer(id.get());
    let args = write.propagate_as(F::get_primary_prefix().rebuild, event::REBUILD_START);
    format_takeover_args(id, size, flags, &mut |arg| args.push(OwnedString::new(arg)));
    Ok(())
}

/// Under `UNTOUCHED`, fails if an export from before this command may lack items that an unfinished
/// rebuild would drop, or that the filter has lost.
fn ensure_input_suffices<F: Family>(filter: &Filter<F>, flags: LoadFlags) -> Result<()> {
    if flags.rejects_dirty && (filter.started_dirty() || epoch::find_mark(filter).is_some()) {
        return Err(Error::Dirty);
    }
    Ok(())
}

fn record_loader<F: Family>(call: &Call, filter: &mut Filter<F>, flags: LoadFlags) {
    if flags.is_tracked {
        filter.mark_tracked();
    }
    if flags.is_loader && filter.is_initializing() {
        journal::record_initial_load(call);
    }
    if flags.is_loader
        && Origin::detect(call) == Origin::Client
        && let Some(client_id) = call.get_connection_id()
    {
        filter.set_loader_session(client_id);
    }
}

fn finish_rebuild<F: Family>(write: &mut WriteContext<F>, id: Option<RebuildId>) -> Result<()> {
    write.key.open()?;
    let value = write.require_value()?;
    let has_changed =
        value.modify_filter(|filter| filter.finish_rebuild(id.ok_or(Rule::UnknownRebuild)?))?;
    if has_changed {
        write.propagation = Propagation::Verbatim(Some(event::REBUILD_FINISH));
    }
    Ok(())
}

/// Finishes the rebuild `id` with the filter of the call's last argument, and deletes that key.
fn finish_from_source<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
    id: RebuildId,
) -> Result<()> {
    let (key_name, source_name) = (&call.args[0], &call.args[call.args.len() - 1]);
    let origin = Origin::detect(call);
    if origin == Origin::Replicated {
        // The primary has deleted the source, even if the key has diverged here.
        write.key.unlink_on_close(source_name);
    }
    if are_in_different_slots(key_name, source_name) {
        return Err(Error::CrossSlot);
    }
    write.key.open()?;
    if write.require_value()?.filter()?.rebuild_id() != Some(id) {
        // A retry of a successful command has no source any more, and changes nothing.
        return finish_rebuild(write, Some(id));
    }
    let can_reject = origin.can_reject(call);
    let source_names = std::slice::from_ref(source_name);
    write
        .key
        .open_with_sources(source_names, |destination, sources| {
            let (Some(destination), [source]) = (destination, sources) else {
                let requirement = "the source must be another key";
                return Err(Error::from_invalid_value(
                    requirement,
                    source_name.as_bytes(),
                ));
            };
            destination
                .filter()?
                .validate_finish_from(id, source.filter()?)?;
            let delta_fp_rate = destination.filter()?.estimate_delta_fp_rate();
            let max_fp_rate = source.filter()?.unused_fp_rate();
            if can_reject && delta_fp_rate > max_fp_rate {
                return Err(build_delta_error(call, delta_fp_rate, max_fp_rate));
            }
            source.modify_filter(|source| {
                destination.modify_value(|value| value.ready_mut()?.finish_rebuild_from(id, source))
            })
        })??;
    write.key.unlink_on_close(source_name);
    write.propagation = Propagation::Verbatim(Some(event::REBUILD_FINISH));
    Ok(())
}

#[cold]
fn build_delta_error(call: &Call, delta_fp_rate: f64, max_fp_rate: f64) -> Error {
    let key_name = quote_arg(call.args[0].as_bytes());
    let source_name = quote_arg(call.args[call.args.len() - 1].as_bytes());
    format!(
        "the items inserted since REBUILD START add {delta_fp_rate:.2e} and would exceed the false-positive rate: \
         the limit for source {source_name} is {max_fp_rate:.2e}; insert its items into {key_name} and run FINISH without FROM"
    )
    .into()
}
