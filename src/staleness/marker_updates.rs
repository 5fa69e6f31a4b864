//! Keeps the marker true while the server runs, and writes it at a clean shutdown.
//!
//! Only a primary claims that its files are complete: a replica's may lack its primary's last
//! writes. A marker that cannot be written is removed, so the next start is a loss event.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::data_files::{AofSettings, FileVersion, read_rdb_path};
use super::durable_io::remove_durably;
use super::marker_file::{Claim, DataFiles, Marker, build_marker_path};
use crate::epoch;
use crate::ffi::cluster::is_primary;
use crate::ffi::context::ContextFlags;
use crate::ffi::events::{LoadSource, ServerEvent, has_config_event};
use crate::ffi::info::InfoSection;
use crate::ffi::server;
use crate::ffi::timer::start_timer;

/// How often the marker records the length of a growing AOF. A backup that is older than this, and
/// is restored over the same file, is too short to match.
const LENGTH_UPDATE_INTERVAL: Duration = Duration::from_secs(1);

struct MarkerState {
    /// False until the server has loaded its data. The previous run's marker stays valid until then.
    is_active: bool,
    /// The marker that was last written, its path and the time.
    written: Option<(Marker, PathBuf, Instant)>,
    /// True after a failure has been logged, until an update succeeds.
    has_failed: bool,
    /// The result of [`AofSettings::read`], until the settings change.
    aof_settings: Option<AofSettings>,
    /// True if the AOF is enabled, and its first rewrite has finished.
    is_aof_complete: bool,
    /// The epoch at the previous refresh. A later loss event may not be in the AOF file yet.
    flushed_epoch: u16,
    /// The RDB file that had the whole dataset when it was loaded or saved in the foreground.
    saved_rdb: Option<FileVersion>,
    is_saving: bool,
    /// The files for [`Claim::Superseded`], once that applies.
    superseded_files: Option<DataFiles>,
}

fn lock_state() -> MutexGuard<'static, MarkerState> {
    static STATE: Mutex<MarkerState> = Mutex::new(MarkerState {
        is_active: false,
        written: None,
        has_failed: false,
        aof_settings: None,
        is_aof_complete: false,
        flushed_epoch: 0,
        saved_rdb: None,
        is_saving: false,
        superseded_files: None,
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Replaces the previous run's marker, once the server has `loaded` its data. Returns false if that
/// marker could not be removed, and so would also vouch for the next start.
pub(super) fn take_over_marker(loaded: &DataFiles) -> bool {
    let mut state = lock_state();
    state.is_active = true;
    state.flushed_epoch = epoch::get_epoch();
    state.saved_rdb = loaded.rdb.first().copied();
    remove_durably(&build_marker_path(&read_rdb_path()))
        .inspect_err(|error| state.report_failure(error))
        .is_ok()
}

/// Records that the server has accepted writes since it loaded `files`.
pub(super) fn supersede_files(files: DataFiles) {
    lock_state().superseded_files = Some(files);
}

/// Brings the marker up to date. The cron calls this, at most once for each flush of the AOF.
pub fn refresh_marker() {
    let mut state = lock_state();
    if !has_config_event() {
        state.aof_settings = None;
    }
    state.refresh(false);
    state.flushed_epoch = epoch::get_epoch();
}

/// Like [`refresh_marker`], at any point of the event loop.
pub(super) fn update_marker() {
    lock_state().refresh(false);
}

pub(super) fn handle_server_event(event: ServerEvent) {
    match event {
        ServerEvent::LoadStarted(LoadSource::Aof | LoadSource::Primary) => {
            lock_state().saved_rdb = None;
        }
        ServerEvent::ForegroundSaveStarted => lock_state().is_saving = true,
        ServerEvent::SaveEnded { has_succeeded } => {
            let mut state = lock_state();
            if std::mem::take(&mut state.is_saving) && has_succeeded {
                state.saved_rdb = FileVersion::read(&read_rdb_path());
            }
        }
        ServerEvent::ConfigChanged => {
            lock_state().aof_settings = None;
            update_marker();
        }
        ServerEvent::BecameReplica => update_marker(),
        ServerEvent::ChildForked => lock_state().refresh(true),
        // A forced shutdown kills an unfinished first rewrite, and then runs no timer.
        ServerEvent::ChildExited | ServerEvent::BecamePrimary => {
            start_timer(0, |_| update_marker())
        }
        ServerEvent::Shutdown => lock_state().write_at_shutdown(),
        _ => {}
    }
}

impl MarkerState {
    /// `has_forked` is true if a child may have just begun an AOF rewrite.
    fn refresh(&mut self, has_forked: bool) {
        if !self.is_active {
            return;
        }
        self.is_aof_complete = ContextFlags::read_global().is_aof_enabled()
            && (self.is_aof_complete || !(has_forked || is_aof_rewrite_unfinished()));
        let marker = if self.is_every_write_synced() {
            if !has_forked && self.has_recent_appending_claim() {
                return;
            }
            let mut files = DataFiles::EMPTY;
            if !(has_forked || is_aof_rewrite_unfinished()) {
                files.aof = self.get_aof_settings().list_files();
            }
            Some(Marker {
                claim: Claim::Appending,
                files,
            })
        } else {
            let files = self.superseded_files.clone();
            files.map(|files| Marker {
                claim: Claim::Superseded,
                files,
            })
        };
        self.store_marker(marker);
    }

    fn is_every_write_synced(&mut self) -> bool {
        self.is_aof_complete
            && self.get_aof_settings().syncs_every_write
            && self.flushed_epoch == epoch::get_epoch()
            && can_claim_completeness()
    }

    /// Returns true if the marker lists the AOF's files, and their lengths need no update yet.
    fn has_recent_appending_claim(&self) -> bool {
        self.written.as_ref().is_some_and(|(marker, _, time)| {
            marker.claim == Claim::Appending
                && !marker.files.aof.is_empty()
                && time.elapsed() < LENGTH_UPDATE_INTERVAL
        })
    }

    fn get_aof_settings(&mut self) -> &AofSettings {
        self.aof_settings.get_or_insert_with(AofSettings::read)
    }

    fn write_at_shutdown(&mut self) {
        if !(self.is_active && can_claim_completeness()) {
            return;
        }
        let info = InfoSection::read(c"persistence");
        let mut files = DataFiles::EMPTY;
        if info.get_integer(c"rdb_changes_since_last_save") == Some(0) {
            files.rdb.extend(self.saved_rdb);
        }
        if self.is_aof_complete
            && info.get_integer(c"aof_buffer_length") == Some(0)
            && info.get_text(c"aof_last_write_status") == Some(b"ok")
        {
            files.aof = self.get_aof_settings().list_files();
        }
        if files != DataFiles::EMPTY {
            self.store_marker(Some(Marker {
                claim: Claim::Shutdown,
                files,
            }));
        }
    }

    /// Writes `marker`, or removes the file if it is `None`.
    fn store_marker(&mut self, marker: Option<Marker>) {
        if marker.as_ref() == self.written.as_ref().map(|(written, ..)| written) {
            return;
        }
        let new_path = build_marker_path(&read_rdb_path());
        let mut result = Ok(());
        if let Some((_, old_path, _)) = self.written.take()
            && (marker.is_none() || old_path != new_path)
        {
            result = remove_durably(&old_path);
        }
        if let Some(marker) = marker {
            let write_result = marker.write(&new_path);
            if write_result.is_err() {
                _ = remove_durably(&new_path);
            }
            result = result.and(write_result);
            self.written = Some((marker, new_path, Instant::now()));
        }
        match result {
            Ok(()) => self.has_failed = false,
            Err(error) => self.report_failure(&error),
        }
    }

    fn report_failure(&mut self, error: &std::io::Error) {
        if !std::mem::replace(&mut self.has_failed, true) {
            server::log_warning(&format!(
                "Bloomgate cannot update {}, so its filters will be stale after a restart: {error}",
                build_marker_path(&read_rdb_path()).display()
            ));
        }
    }
}

fn can_claim_completeness() -> bool {
    is_primary() && epoch::get_pending_event().is_none()
}

fn is_aof_rewrite_unfinished() -> bool {
    let info = InfoSection::read(c"persistence");
    [c"aof_rewrite_in_progress", c"aof_rewrite_scheduled"]
        .into_iter()
        .any(|field| info.get_integer(field) != Some(0))
}
