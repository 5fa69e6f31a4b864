//! Decides whether the data from which the server starts may lack acknowledged writes.
//!
//! It may, unless the marker proves it complete. The exception is data that an earlier release or
//! another module wrote: those leave no marker, and an upgrade must not disable lookups.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bloomgate_filter::embed::LossCause;

use super::data_files::{AofSettings, FileVersion, has_preload_file, read_rdb_path};
use super::marker_file::{DataFiles, Marker, build_marker_path};
use super::{journal, marker_updates, marking};
use crate::family::Family;
use crate::ffi::cluster::is_primary;
use crate::ffi::events::{LoadSource, ServerEvent};
use crate::ffi::timer::start_timer;
use crate::replication::propagation::WriteContext;

static IS_STARTING: AtomicBool = AtomicBool::new(true);
/// True if the server has loaded a value or a command that only a release with stale detection
/// writes.
static HAS_TAGGED_DATA: AtomicBool = AtomicBool::new(false);
/// True from a start from untagged data until the first write.
static IS_AWAITING_WRITE: AtomicBool = AtomicBool::new(false);

/// Locks the files that the server has started from, as they were before it read them.
fn lock_loaded_files() -> MutexGuard<'static, DataFiles> {
    static LOADED_FILES: Mutex<DataFiles> = Mutex::new(DataFiles::EMPTY);
    LOADED_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records that the data that is being loaded comes from a release with stale detection.
#[inline]
pub fn record_tagged_data() {
    HAS_TAGGED_DATA.store(true, Relaxed);
}

#[inline(always)]
pub(super) fn observe_write<F: Family>(write: &WriteContext<F>) {
    if IS_AWAITING_WRITE.load(Relaxed) && write.propagates_filter_command() {
        record_write();
    }
}

/// Updates the marker before the first write is acknowledged. Without that, a crash before the next
/// save would look like another upgrade.
#[cold]
fn record_write() {
    IS_AWAITING_WRITE.store(false, Relaxed);
    marker_updates::supersede_files(lock_loaded_files().clone());
    start_timer(0, |_| marker_updates::update_marker());
}

pub(super) fn handle_server_event(event: ServerEvent) {
    match event {
        ServerEvent::LoadStarted(source) if IS_STARTING.load(Relaxed) => {
            let mut files = lock_loaded_files();
            match source {
                _ if has_preload_file() => {}
                LoadSource::Rdb => files.rdb.extend(FileVersion::read(&read_rdb_path())),
                LoadSource::Aof => files.aof = AofSettings::read().list_files(),
                LoadSource::Primary => {}
            }
        }
        ServerEvent::LoadEnded => finish_startup(),
        // The promotion may be a loss event, which the loaded files do not record.
        ServerEvent::BecamePrimary if IS_AWAITING_WRITE.load(Relaxed) => record_write(),
        _ => {}
    }
}

/// Makes the decision, once the server has loaded its data or has found none. Later calls do nothing.
pub(super) fn finish_startup() {
    if !IS_STARTING.swap(false, Relaxed) {
        return;
    }
    let loaded = lock_loaded_files().clone();
    let marker = Marker::read(&build_marker_path(&read_rdb_path()));
    let is_superseded = marker
        .as_ref()
        .is_some_and(|marker| marker.supersedes(&loaded));
    let is_complete = marker_updates::take_over_marker(&loaded)
        && marker.is_some_and(|marker| marker.proves_complete(&loaded));
    let is_tagged = HAS_TAGGED_DATA.load(Relaxed);
    if is_superseded {
        marker_updates::supersede_files(loaded);
    } else if !is_tagged && loaded != DataFiles::EMPTY {
        IS_AWAITING_WRITE.store(true, Relaxed);
    }
    let may_lack_writes = !is_complete && is_primary();
    if (is_tagged || is_superseded) && may_lack_writes {
        marking::record_loss(LossCause::Restart, 0);
    }
    journal::check_loaded_keys(may_lack_writes && marking::is_detection_enabled());
    marker_updates::update_marker();
}
