//! Decides whether a promotion may have lost writes.
//!
//! It has lost none if the old primary resumes as this server's replica with a partial
//! resynchronization, which succeeds only if it has no write that this server lacks.
//!
//! - `FAILOVER` requests the promotion and the resynchronization in one `PSYNC` command, so the
//!   result is known before any other command runs.
//! - In a cluster, the old primary connects once it learns of the promotion. The loss event stays
//!   pending for that time.

use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bloomgate_filter::embed::LossCause;

use super::marking;
use crate::ffi::context::ContextFlags;
use crate::ffi::events::ServerEvent;
use crate::ffi::info::InfoSection;
use crate::ffi::timer::start_timer;

/// How long a cluster's old primary has to resume. It normally takes a few milliseconds.
const RESUME_TIMEOUT_MS: i64 = 2_000;

struct PromotionState {
    /// The primary's address, in the format of a replica's entry in `INFO replication`. It is kept
    /// until the end of the event loop iteration in which the link closes, since a promotion closes
    /// it first.
    primary_address: Option<String>,
    is_link_up: bool,
    /// The evidence that the last promotion awaits.
    awaited_proof: Option<AwaitedProof>,
}

struct AwaitedProof {
    /// The number of full resynchronizations at the promotion, which must not change.
    full_sync_count: Option<u64>,
    old_primary: OldPrimary,
}

/// How the old primary is told from other replicas.
enum OldPrimary {
    /// It resumes while the count of processed commands still has this value.
    SameCommand(Option<u64>),
    Address(String),
}

fn lock_state() -> MutexGuard<'static, PromotionState> {
    static STATE: Mutex<PromotionState> = Mutex::new(PromotionState {
        primary_address: None,
        is_link_up: false,
        awaited_proof: None,
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn handle_server_event(event: ServerEvent) {
    match event {
        ServerEvent::PrimaryConnected => {
            let mut state = lock_state();
            (state.primary_address, state.is_link_up) = (read_primary_address(), true);
        }
        ServerEvent::PrimaryDisconnected => {
            lock_state().is_link_up = false;
            start_timer(0, |_| {
                let mut state = lock_state();
                if !state.is_link_up {
                    state.primary_address = None;
                }
            });
        }
        ServerEvent::BecamePrimary => handle_promotion(),
        ServerEvent::BecameReplica => {
            lock_state().awaited_proof = None;
            marking::cancel_loss();
        }
        ServerEvent::ReplicaOnline => check_proof(),
        _ => {}
    }
}

fn handle_promotion() {
    let failover_state = InfoSection::read(c"replication");
    if failover_state.get_text(c"master_failover_state") == Some(b"failover-in-progress") {
        // This server's own FAILOVER was aborted, so it is still the one that has every write.
        return;
    }
    let mut state = lock_state();
    let (old_primary, delay_ms) = if !ContextFlags::read_global().is_cluster() {
        (OldPrimary::SameCommand(read_command_count()), 0)
    } else if let Some(address) = state.primary_address.take() {
        (OldPrimary::Address(address), RESUME_TIMEOUT_MS)
    } else {
        return marking::record_loss(LossCause::Promotion, 0);
    };
    state.awaited_proof = Some(AwaitedProof {
        full_sync_count: read_full_sync_count(),
        old_primary,
    });
    marking::record_loss(LossCause::Promotion, delay_ms);
}

/// Cancels the pending event if the old primary has resumed with a partial resynchronization.
fn check_proof() {
    let mut state = lock_state();
    let is_proof = |proof: &mut AwaitedProof| {
        proof.full_sync_count == read_full_sync_count()
            && match &proof.old_primary {
                OldPrimary::SameCommand(command_count) => *command_count == read_command_count(),
                OldPrimary::Address(address) => is_replica_online(address),
            }
    };
    if state.awaited_proof.take_if(is_proof).is_some() {
        marking::cancel_loss();
    }
}

fn read_command_count() -> Option<u64> {
    InfoSection::read(c"stats").get_integer(c"total_commands_processed")
}

fn read_full_sync_count() -> Option<u64> {
    InfoSection::read(c"stats").get_integer(c"sync_full")
}

fn read_primary_address() -> Option<String> {
    let info = InfoSection::read(c"replication");
    let host = String::from_utf8_lossy(info.get_text(c"master_host")?);
    let port = info.get_integer(c"master_port")?;
    Some(format!("ip={host},port={port}"))
}

fn is_replica_online(address: &str) -> bool {
    let info = InfoSection::read(c"replication");
    let expected_prefix = format!("{address},state=online");
    (0..)
        .map_while(|index| info.get_text(&CString::new(format!("slave{index}")).ok()?))
        .any(|entry| entry.starts_with(expected_prefix.as_bytes()))
}
