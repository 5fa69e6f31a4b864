//! RESERVE, and the creation that it shares with every insert into a missing key.

use bloomgate_filter::embed::{self, AllocationRequest, Engine, ValidatedConfig, Value};

use super::access::{create_budget, generate_random_u64};
use crate::error::Result;
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::server;
use crate::memory::limit;
use crate::names::event;
use crate::replication::creation::push_reserve_args;
use crate::replication::divergence::open_for_creation;
use crate::replication::origin::Origin;
use crate::replication::propagation::WriteContext;
use crate::staleness::journal;
use crate::syntax::create_options::CreateOptions;
use crate::value::FilterValue;
use crate::{expiry_schedule, settings};

pub fn handle_reserve<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    let mut options = match F::GRAMMAR.parse_reserve::<F::Table>(&call.args[1..]) {
        Ok(options) if options.has_seed_or_layout() => options,
        native => parse_compat_reserve::<F>(call).map_or(native, Ok)?,
    };
    open_for_creation(call, write)?;
    create_filter(call, write, &mut options)
}

/// Parses a RESERVE with neither a seed nor a layout, if it is replayed from an external module.
fn parse_compat_reserve<F: Family>(call: &Call) -> Option<CreateOptions> {
    let compat = F::COMPAT.filter(|_| Origin::detect(call).is_replayed())?;
    Some((compat.parse_replayed_reserve)(call.args))
}

/// Creates a filter in the open, empty key. The propagated RESERVE has every parameter, so that a
/// replica's settings do not affect the filter.
#[inline(never)]
pub fn create_filter<F: Family>(
    call: &Call,
    write: &mut WriteContext<F>,
    options: &mut CreateOptions,
) -> Result<()> {
    let mut defaults = F::get_defaults();
    if !options.is_deterministic::<F::Table>(defaults) {
        let origin = Origin::detect(call);
        origin.require_effects_replication(call)?;
        if origin.is_replayed() && !options.has_seed_or_layout() {
            // Bloomgate propagates every parameter, so the command is from an external module.
            options.layout = F::COMPAT.map(|compat| compat.layout);
            // The primary's default expansion may be non-zero even if this server's is not.
            defaults = defaults.with_growth();
        }
    }
    apply_layout_setting::<F>(options);
    let config = options.resolve_config::<F::Table>(defaults, generate_random_u64())?;
    if let Some(item_count) = options.required_scale
        && Origin::detect(call).can_reject(call)
    {
        ensure_can_scale(&config, item_count)?;
    }
    let expires_at_ms = options
        .key_expiry
        .map(|expiry| expiry.to_unix_ms(server::get_unix_time_ms()));
    let mut filter = Engine::new(&config, &create_budget(call, 0))?;
    // An initial load rejects lookups until it has restored the lost items.
    let loss_event = journal::take_lost_key_event(call).filter(|_| !config.is_initializing);
    if let Some(event) = loss_event {
        filter.mark_stale(event);
        expiry_schedule::schedule_immediate_scan(&filter);
    }
    write
        .key
        .create_value(FilterValue::new(Value::Ready(filter)));
    write.key.set_new_value_expiry(expires_at_ms);
    if config.window_seconds.is_some() {
        expiry_schedule::record_window();
    }

    let mut capacity = config.capacity;
    if let Some(compat) = F::COMPAT {
        write.has_native_args =
            expires_at_ms.is_some() || !(compat.supports_capacity)(options, defaults);
        capacity = (compat.get_propagated_capacity)(&config);
    }
    let args = write.propagate_as(F::get_primary_prefix().reserve, event::RESERVE);
    push_reserve_args(args, &config, capacity, expires_at_ms);
    if let Some(event) = loss_event {
        write.has_native_args = true;
        write.propagate_as_setstale(event);
    }
    Ok(())
}

/// Under `bf-layout REDISBLOOM`, selects that layout unless `options` needs a native one.
#[inline]
pub fn apply_layout_setting<F: Family>(options: &mut CreateOptions) {
    if let Some(compat) = F::COMPAT
        && settings::prefers_compat_layout()
        && (compat.supports_options)(options, F::get_defaults())
    {
        options.layout = Some(compat.layout);
    }
}

/// Checks VALIDATESCALETO: the filter must be able to grow to `item_count` within the memory limit.
#[cold]
fn ensure_can_scale<T: embed::Family>(config: &ValidatedConfig<T>, item_count: u64) -> Result<()> {
    let Ok(total_bytes) = Engine::plan_growth(config, item_count) else {
        return Err(format!(
            "the filter cannot grow to VALIDATESCALETO {item_count} items; use a larger CAPACITY or EXPANSION"
        )
        .into());
    };
    if !limit::can_allocate(AllocationRequest {
        extra_bytes: total_bytes,
        total_bytes,
    }) {
        return Err(format!(
            "with VALIDATESCALETO {item_count} items the filter would use {total_bytes} bytes, which exceeds the memory limit"
        )
        .into());
    }
    Ok(())
}
