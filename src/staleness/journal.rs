//! The journal of loaded keys, which detects the two losses that the data files cannot show.
//!
//! If a crash loses the first writes to a static list, the saved filter is still untracked. If it
//! loses a whole filter, an application's next insert creates an empty one. So the server records on
//! disk each key whose initial load begins, and each static list that is first written. After a crash,
//! such a list is stale; and if such a key is missing, so is the next filter that is created there.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use bloomgate_filter::embed::{Freshness, LossCause, LossEvent, PendingLoad, Totals};

use super::journal_file::{self, KeyId, KeyState};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::key::Keyspace;
use crate::ffi::server;
use crate::ffi::timer::{TimerContext, start_timer};
use crate::replication::commit::commit_write;
use crate::replication::deferred::PAUSE_RETRY_MS;
use crate::replication::origin::Origin;
use crate::replication::propagation::WriteContext;

/// True if the running command has made a static list tracked.
static HAS_WRITTEN_LIST: AtomicBool = AtomicBool::new(false);
/// True if any key was lost at the start, so that a creation usually needs no lock.
static HAS_LOST_KEYS: AtomicBool = AtomicBool::new(false);
/// The hooks of every family.
static FAMILY_HOOKS: OnceLock<Vec<JournalHooks>> = OnceLock::new();

struct Journal {
    entries: BTreeMap<KeyId, KeyState>,
    /// The lists that the start has marked stale, until that is propagated.
    unpropagated_keys: Vec<KeyId>,
}

fn lock_journal() -> MutexGuard<'static, Journal> {
    static JOURNAL: Mutex<Journal> = Mutex::new(Journal {
        entries: BTreeMap::new(),
        unpropagated_keys: Vec::new(),
    });
    JOURNAL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This file's functions for one family, with its type erased.
#[derive(Clone, Copy)]
pub struct JournalHooks {
    check_key: fn(&Call, &mut Keyspace, bool) -> Option<bool>,
    propagate_mark: fn(&Call, &mut Keyspace),
}

impl JournalHooks {
    pub const fn new<F: Family>() -> Self {
        Self {
            check_key: check_key::<F>,
            propagate_mark: propagate_mark::<F>,
        }
    }
}

pub(super) fn set_family_hooks(family_hooks: Vec<JournalHooks>) {
    FAMILY_HOOKS.get_or_init(|| family_hooks);
}

/// Must be called for every mutation of a value, with its totals.
#[inline(always)]
pub fn observe_mutation(before: &Totals, after: &Totals) {
    if before.freshness == Freshness::Untracked
        && after.freshness != Freshness::Untracked
        && !matches!(
            before.pending_load,
            Some(PendingLoad::Initial | PendingLoad::Dump)
        )
    {
        HAS_WRITTEN_LIST.store(true, Relaxed);
    }
}

/// Must be called for every write, before its reply.
#[inline(always)]
pub(super) fn observe_write(call: &Call) {
    if HAS_WRITTEN_LIST.load(Relaxed) {
        HAS_WRITTEN_LIST.store(false, Relaxed);
        record_key(call, KeyState::Written);
    }
}

/// Records that a loader has begun the initial load of the call's key.
pub fn record_initial_load(call: &Call) {
    record_key(call, KeyState::Loaded);
}

#[cold]
fn record_key(call: &Call, state: KeyState) {
    // The files that are being loaded already have the write.
    if call.read_flags().is_loading() {
        return;
    }
    let (key_id, entries) = (get_key_id(call), &mut lock_journal().entries);
    if entries.get(&key_id) != Some(&state) {
        log_failure(journal_file::append_entry(&key_id, state));
        entries.insert(key_id, state);
    }
}

fn get_key_id(call: &Call) -> KeyId {
    (call.get_database(), call.args[0].as_bytes().to_vec())
}

fn log_failure(result: std::io::Result<()>) {
    if let Err(error) = result {
        server::log_warning(&format!(
            "Bloomgate cannot update {}, so it may not detect that a crash loses a loaded filter: {error}",
            journal_file::build_journal_path().display()
        ));
    }
}

/// Returns the event with which a client's new filter at the call's key must be marked, because a
/// crash has lost that key's previous filter. It is returned only once.
#[inline]
pub fn take_lost_key_event(call: &Call) -> Option<LossEvent> {
    if !HAS_LOST_KEYS.load(Relaxed) {
        return None;
    }
    let (key_id, entries) = (get_key_id(call), &mut lock_journal().entries);
    (entries.get(&key_id) == Some(&KeyState::Lost) && Origin::detect(call).can_reject(call)).then(
        || {
            // The file keeps its record, which a start drops once the data has the key.
            entries.remove(&key_id);
            create_restart_event()
        },
    )
}

fn create_restart_event() -> LossEvent {
    LossEvent::new(LossCause::Restart, server::get_unix_time_ms())
}

/// Compares the journal with the data that the server has loaded, and drops the entries that this
/// data makes unnecessary. `may_lack_writes` is false if the data is known to be complete.
pub(super) fn check_loaded_keys(may_lack_writes: bool) {
    let (mut entries, mut marked_keys) = (BTreeMap::new(), Vec::new());
    for (key_id, state) in journal_file::read_entries() {
        let may_lack_first_write = may_lack_writes && state == KeyState::Written;
        let is_marked = TimerContext::run_detached(key_id.0, &key_id.1, |call, keyspace| {
            let mut family_hooks = FAMILY_HOOKS.wait().iter();
            family_hooks.find_map(|hooks| (hooks.check_key)(call, keyspace, may_lack_first_write))
        });
        match is_marked.flatten() {
            Some(true) => {
                marked_keys.push(key_id.clone());
                entries.insert(key_id, state);
            }
            None if may_lack_writes || state == KeyState::Lost => {
                HAS_LOST_KEYS.store(true, Relaxed);
                entries.insert(key_id, KeyState::Lost);
            }
            _ => {}
        }
    }
    // Marking a list is not a write.
    HAS_WRITTEN_LIST.store(false, Relaxed);
    log_failure(journal_file::replace_entries(&entries));
    if !marked_keys.is_empty() {
        start_timer(0, propagate_marks);
    }
    *lock_journal() = Journal {
        entries,
        unpropagated_keys: marked_keys,
    };
}

/// Returns `None` unless the call's key has a filter of the family `F`. If it has a static list that
/// `may_lack_first_write`, marks that stale and returns true.
fn check_key<F: Family>(
    call: &Call,
    keyspace: &mut Keyspace,
    may_lack_first_write: bool,
) -> Option<bool> {
    let mut write = WriteContext::<F>::new(keyspace, &call.args[0]);
    write.key.open_no_touch().ok()?;
    let result = write.key.value()?.modify_filter(|filter| {
        let is_marked = may_lack_first_write && !filter.is_tracked();
        if is_marked {
            filter.mark_stale(create_restart_event());
        }
        Ok(is_marked)
    });
    Some(result.unwrap_or(false))
}

/// A server event cannot propagate a command, so this timer does that for [`check_key`].
fn propagate_marks(timer: &mut TimerContext) {
    if server::are_writes_paused() || timer.acquire_exclusive_access().is_none() {
        return start_timer(PAUSE_RETRY_MS, propagate_marks);
    }
    let keys = std::mem::take(&mut lock_journal().unpropagated_keys);
    for (database, key) in keys {
        for hooks in FAMILY_HOOKS.wait() {
            timer.run_with_key(database, &key, hooks.propagate_mark);
        }
    }
}

fn propagate_mark<F: Family>(call: &Call, keyspace: &mut Keyspace) {
    let mut write = WriteContext::<F>::new(keyspace, &call.args[0]);
    if write.key.open_no_touch().is_ok()
        && let Some(value) = write.key.value()
    {
        // If the start's loss event has been propagated, it has replaced the list's own mark.
        value.store_mark();
        if let Some(event) = value.filter().ok().and_then(|filter| filter.stale_event()) {
            write.propagate_as_setstale(event);
        }
    }
    commit_write(call, &mut write, super::observe_write);
}
