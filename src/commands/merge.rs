//! MERGE, which stores the union of standard Bloom filters.

use bloomgate_filter::embed::{BloomTable, Engine, Value};

use super::access::create_budget;
use crate::error::{Error, Result};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::string::OwnedString;
use crate::names::event;
use crate::replication::propagation::{Propagation, WriteContext};
use crate::value::FilterValue;

/// The effect of a merge on the destination.
enum MergeOutcome {
    Unchanged,
    Changed,
    /// The destination is empty, and must be set to this union.
    Created(Engine<BloomTable>),
}

pub fn handle_merge<F: Family<Table = BloomTable>>(
    call: &Call,
    write: &mut WriteContext<F>,
) -> Result<()> {
    let outcome = write
        .key
        .open_with_sources(&call.args[1..], |destination, sources| {
            merge_filters(call, destination, sources)
        })??;
    match outcome {
        MergeOutcome::Unchanged => write.propagation = Propagation::WaitMarker,
        MergeOutcome::Changed => {
            // The destination is propagated as a source too, so that it must exist. A replica that
            // lacks it would otherwise create it from the other sources alone.
            let args = write.propagate_prefix(call, call.args.len(), event::MERGE);
            if !is_destination_a_source(call) {
                args.push(OwnedString::new(&call.args[0]));
            }
        }
        MergeOutcome::Created(union) => {
            write.propagation = Propagation::Verbatim(Some(event::MERGE));
            write
                .key
                .create_value(FilterValue::new(Value::Ready(union)));
        }
    }
    Ok(())
}

fn is_destination_a_source(call: &Call) -> bool {
    let (destination, sources) = (call.args[0].as_bytes(), &call.args[1..]);
    sources
        .iter()
        .any(|source| source.as_bytes() == destination)
}

fn merge_filters<F: Family<Table = BloomTable>>(
    call: &Call,
    destination: Option<&mut FilterValue<F>>,
    sources: &mut [&mut FilterValue<F>],
) -> Result<MergeOutcome> {
    sources.iter_mut().for_each(|source| source.store_mark());
    let sources: Vec<_> = sources
        .iter()
        .map(|source| source.filter())
        .collect::<Result<_>>()?;
    let budget = create_budget(call, 0);
    if let Some(destination) = destination {
        let has_changed = destination.modify_filter(|filter| filter.merge(&sources, &budget))?;
        return Ok(if has_changed {
            MergeOutcome::Changed
        } else {
            MergeOutcome::Unchanged
        });
    }
    if is_destination_a_source(call) {
        return Err(Error::NotFound);
    }
    Ok(MergeOutcome::Created(Engine::union(&sources, &budget)?))
}
