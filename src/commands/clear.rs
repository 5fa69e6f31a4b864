//! CLEAR.

use super::access::create_budget;
use crate::error::Result;
use crate::family::Family;
use crate::ffi::call::Call;
use crate::names::event;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::staleness::marking;

pub fn handle_clear<F: Family>(call: &Call, write: &mut WriteContext<F>) -> Result<()> {
    marking::commit_before_command(call);
    write.key.open()?;
    let value = write.require_value()?;
    let budget = create_budget(call, value.reserved_bytes());
    let has_changed = value.modify_filter(|filter| filter.clear(&budget))?;
    if has_changed {
        write.propagation = Propagation::Verbatim(Some(event::CLEAR));
    }
    Ok(())
}
