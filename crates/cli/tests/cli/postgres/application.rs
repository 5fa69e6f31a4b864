//! An application that inserts, deletes and queries continuously, by the rules in
//! `docs/guides/guarding.md`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bloomgate_harness::{Client, Reply};

use super::database::Session;
use super::statements::{delete_row, insert_row};

/// The state that the test shares with every worker thread.
#[derive(Default)]
pub struct SharedState {
    pub is_stopping: AtomicBool,
    pub commit_count: AtomicU64,
}

/// One application thread. Workers have disjoint ids, so `live_ids` is exactly the set of this
/// worker's committed rows.
pub struct Worker {
    pub family: &'static str,
    pub port: u16,
    /// True if a row commits only once a replica has its id.
    pub waits_for_replica: bool,
    pub live_ids: Vec<u64>,
    pub next_id: u64,
    pub client: Option<Client>,
    pub rng: fastrand::Rng,
}

impl Worker {
    /// Inserts, deletes and queries until `shared.is_stopping` is set. Reuses `session` for every
    /// write, as a connection pool does. Returns the deleted ids.
    pub fn run_workload(mut self, mut session: Session, shared: &SharedState) -> Vec<u64> {
        let mut deleted_ids = Vec::new();
        while !shared.is_stopping.load(SeqCst) {
            if self.rng.bool() {
                deleted_ids.push(self.delete_user(&mut session));
            } else if self.insert_user(&mut session) {
                shared.commit_count.fetch_add(1, SeqCst);
            }
            self.assert_live_ids_present();
        }
        deleted_ids
    }

    /// Sends `command` with `ids` as further arguments. Returns `None` if the connection fails; the
    /// next call then reconnects.
    fn send_command(&mut self, command: &str, ids: &[u64]) -> Option<Reply> {
        let mut client = self
            .client
            .take()
            .or_else(|| Client::connect(self.port, 2).ok())?;
        let reply = client
            .try_run_with(command, ids.iter().map(u64::to_string))
            .ok()?;
        self.client = Some(client);
        Some(reply)
    }

    /// Returns a delay of up to 400 ms for one call in ten, and zero otherwise, so that some writes
    /// overlap the start of a reload.
    fn choose_delay(&mut self) -> Duration {
        let is_delayed = self.rng.u8(..10) == 0;
        Duration::from_millis(if is_delayed { self.rng.u64(..400) } else { 0 })
    }

    /// Inserts a row with a new id. Returns true if the transaction committed.
    fn insert_user(&mut self, session: &mut Session) -> bool {
        let id = self.next_id;
        self.next_id += 1;
        let is_committed = insert_row(session, id, || {
            let may_commit = self.add_id(id) == Some(true);
            std::thread::sleep(self.choose_delay());
            may_commit
        });
        self.live_ids.extend(is_committed.then_some(id));
        is_committed
    }

    /// Inserts `id` into the filter. Returns `Some(true)` if the row may commit: the insert is
    /// acknowledged, or the filter does not exist. Returns `None` if the connection fails.
    fn add_id(&mut self, id: u64) -> Option<bool> {
        let command = format!("{}.INSERT ids NOCREATE ITEMS", self.family);
        let reply = self.send_command(&command, &[id])?;
        if let Some(error) = reply.try_error() {
            return Some(error.contains("not found"));
        }
        assert_eq!(reply.to_ints().len(), 1);
        Some(!self.waits_for_replica || self.send_command("WAIT 1 200", &[])?.to_int() == 1)
    }

    /// Deletes a random row, and returns its id.
    fn delete_user(&mut self, session: &mut Session) -> u64 {
        let index = self.rng.usize(..self.live_ids.len());
        let id = self.live_ids.swap_remove(index);
        let delay = self.choose_delay();
        let remove_id = || {
            std::thread::sleep(self.choose_delay());
            if self.family == "CBF" {
                self.send_command("CBF.DEL ids", &[id]);
            }
        };
        delete_row(session, id, || std::thread::sleep(delay), remove_id);
        id
    }

    /// Asserts that the last 50 and 200 random `live_ids` are present, unless the query fails.
    fn assert_live_ids_present(&mut self) {
        let live_count = self.live_ids.len();
        let mut ids = self.live_ids[live_count - 50..].to_vec();
        ids.extend((0..200).map(|_| self.live_ids[self.rng.usize(..live_count)]));
        let reply = self.send_command(&format!("{}.MCHECK ids", self.family), &ids);
        if let Some(reply) = reply.filter(|reply| reply.try_error().is_none()) {
            assert!(
                !reply.to_ints().contains(&0),
                "false negative for a committed row"
            );
        }
    }
}
