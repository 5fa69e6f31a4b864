//! SETSTALE, and the two commands that stale detection propagates: MARKSTALE and AOFTAG.

use bloomgate_filter::embed::{LossCause, LossEvent};

use crate::error::Result;
use crate::expiry_schedule;
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::server;
use crate::names::event;
use crate::replication::origin::Origin;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::staleness::{marking, restart};
use crate::syntax::stale::{StaleAction, parse_loss_event};

pub fn handle_setstale<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    let action = StaleAction::parse(&call.args[1..])?;
    marking::commit_before_command(call);
    write.key.open()?;
    let value = write.require_value()?;
    let loss_event = match action {
        StaleAction::Clear => {
            if value.modify_filter(|filter| Ok(filter.clear_stale()))? {
                write.propagation = Propagation::Verbatim(Some(event::SET_STALE));
            }
            return Ok(());
        }
        StaleAction::Mark(Some(loss_event)) => loss_event,
        StaleAction::Mark(None) => {
            Origin::detect(call).require_effects_replication(call)?;
            LossEvent::new(LossCause::Command, server::get_unix_time_ms())
        }
    };
    value.modify_filter(|filter| {
        filter.mark_stale(loss_event);
        expiry_schedule::schedule_immediate_scan(filter);
        Ok(())
    })?;
    write.propagate_as_setstale(loss_event);
    Ok(())
}

/// Handles `MARKSTALE cause unix-ms`. It has no key, so it leaves `_write` unused.
pub fn handle_markstale<F: Family>(call: &Call, _write: &mut WriteContext<F>) -> Result<()> {
    let loss_event = parse_loss_event(call.args[0].as_bytes(), call.args[1].as_bytes())?;
    restart::record_tagged_data();
    marking::mark_all_filters(call, loss_event);
    Ok(())
}

/// Handles `AOFTAG key`. It is not propagated, since each server tags its own AOF.
pub fn handle_aoftag<F: Family>(_: &Call, _: &mut WriteContext<F>) -> Result<()> {
    restart::record_tagged_data();
    Ok(())
}
