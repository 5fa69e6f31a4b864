//! Stale detection: marking every tracked filter when the server may have lost acknowledged writes.
//!
//! `restart` and `promotion` decide whether a start or a promotion is such a *loss event*.
//! `marking` propagates the event, and `crate::epoch` applies it to all filters in constant time.
//! `journal` covers the loaded filters that such an event does not reach.

mod data_files;
mod durable_io;
pub mod journal;
mod journal_file;
mod marker_file;
mod marker_updates;
pub mod marking;
pub mod promotion;
pub mod restart;

use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::events::ServerEvent;
use crate::ffi::timer::start_timer;
use crate::replication::propagation::WriteContext;

pub use marker_updates::refresh_marker;

pub fn start_detection(family_hooks: Vec<journal::JournalHooks>) {
    journal::set_family_hooks(family_hooks);
    // No timer runs before the server has loaded its data.
    start_timer(0, |_| restart::finish_startup());
}

/// Must be called for every write, before it is propagated.
#[inline(always)]
pub fn observe_write<F: Family>(call: &Call, write: &WriteContext<F>) {
    restart::observe_write(write);
    journal::observe_write(call);
}

pub fn handle_server_event(event: ServerEvent) {
    // The marker depends on whether the other two have recorded a loss event.
    restart::handle_server_event(event);
    promotion::handle_server_event(event);
    marker_updates::handle_server_event(event);
}
