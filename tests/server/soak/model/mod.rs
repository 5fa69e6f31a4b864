//! An exact model of the items that each key must contain.

mod operations;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bloomgate_harness::{Client, Reply};
use fastrand::Rng;

use crate::support::{encode_commands, get_digest, reload_dataset};

/// The family, name and `RESERVE` arguments of each key. A key with no arguments is created by its
/// first add. The hash tag `{s}` puts all keys in one cluster slot.
const KEYS: [(&str, &str, &str); 21] = [
    ("BF", "{s}auto", ""),
    ("CBF", "{s}auto-counting", ""),
    ("BF", "{s}steep", "0.001 30 EXPANSION 200"),
    ("BF", "{s}fixed", "0.01 1500 NONSCALING"),
    ("BF", "{s}window", "0.01 300 WINDOW 3"),
    ("BF", "{s}redisbloom", "0.01 50 LAYOUT REDISBLOOM"),
    ("BF", "{s}valkey", "0.01 50 LAYOUT VALKEY"),
    ("BF", "{s}guava", "0.01 4000 LAYOUT GUAVA"),
    ("BF", "{s}classic", "BITS 40000 HASHES 5"),
    ("BF", "{s}merged", "0.01 200000 SEED 1"),
    ("BF", "{s}list", "0.01 100"),
    ("BF", "{s}filling-list", "0.01 100 LAYOUT COMPACT FILLING"),
    ("BF", "{s}filling", "0.01 50 FILLING"),
    ("CBF", "{s}filling-counting", "0.1 5 FILLING"),
    ("CF", "{s}filling-cuckoo", "5 ERROR 0.1 FILLING"),
    ("BF", "{s}unrenewed", "0.01 300 WINDOW 40000000 NORENEW"),
    ("CBF", "{s}counting", "0.1 5"),
    ("CBF", "{s}counting-steep", "0.001 100 EXPANSION 300"),
    ("CF", "{s}auto-cuckoo", ""),
    ("CF", "{s}cuckoo", "5 ERROR 0.1"),
    ("CF", "{s}cuckoo-steep", "100 ERROR 0.001 EXPANSION 300"),
];
/// The `WINDOW` option of the key `{s}window`.
const WINDOW: Duration = Duration::from_secs(3);

/// Maps each item to its multiplicity and the time at which its last add was sent.
type ItemCounts = BTreeMap<u32, (u64, Instant)>;

/// The expected state of one key.
#[derive(Clone, Default)]
struct KeyModel {
    exists: bool,
    items: ItemCounts,
    /// The items added since the current rebuild started, if there is one. Deletes do not affect
    /// them.
    rebuild_items: Option<ItemCounts>,
    /// True if the key was created with `FILLING` and its initial load has not finished.
    is_filling: bool,
    /// True if a rebuild has ever been started or taken over.
    has_had_loader: bool,
    /// True if the key has received only a ribbon filter, and no add.
    is_static: bool,
    is_stale: bool,
}

#[derive(Clone)]
pub struct Model {
    rng: Rng,
    keys: [KeyModel; KEYS.len()],
    /// The indices of the keys whose static list has ever been written, which a journal may name.
    written_list_indices: BTreeSet<usize>,
    pub oom_rejection_count: u64,
    pub finished_initial_load_count: u64,
    /// False during an atomic slot migration, because a dump fails when its key moves to another
    /// node.
    pub may_dump: bool,
}

/// Formats each item as 8 decimal digits, so that it is also valid in a `FIXED 8` payload.
fn format_items(items: &[u32]) -> Vec<String> {
    items.iter().map(|item| format!("{item:08}")).collect()
}

impl Model {
    pub fn new(rng: Rng) -> Self {
        Self {
            rng,
            keys: Default::default(),
            written_list_indices: BTreeSet::new(),
            oom_rejection_count: 0,
            finished_initial_load_count: 0,
            may_dump: true,
        }
    }

    /// Returns true if `reply` is not an error. Asserts that an error reports OOM or a full filter,
    /// or contains `allowed_error` if that is not empty.
    fn is_accepted(&mut self, reply: &Reply, allowed_error: &str) -> bool {
        let Some(error) = reply.try_error() else {
            return true;
        };
        self.oom_rejection_count += u64::from(error.starts_with("OOM"));
        assert!(
            ["OOM", "is full", allowed_error]
                .iter()
                .any(|fragment| !fragment.is_empty() && error.contains(fragment)),
            "unexpected error: {error}"
        );
        false
    }

    /// Sends an add without reading the reply. The model does not record it, since a Bloom filter
    /// may contain more items than the model.
    pub fn send_unacknowledged_add(&mut self, client: &mut Client) {
        let args = ["BF.INSERT", "{s}auto", "NOCREATE", "ITEMS"]
            .map(str::to_owned)
            .into_iter()
            .chain(format_items(&self.generate_random_items()));
        client
            .connection
            .send_packed_command(&encode_commands([args.collect()]))
            .unwrap();
    }

    /// Adds the same items on `first_client` and `retry_client`, as an application does after
    /// losing a reply.
    pub fn add_and_retry(&mut self, first_client: &mut Client, retry_client: &mut Client) {
        while !self.keys[0].exists {
            self.run_random_operation(first_client);
        }
        let items = self.generate_random_items();
        first_client
            .run_with("BF.MADD {s}auto", format_items(&items))
            .to_ints();
        assert!(self.add_and_record_items(retry_client, 0, &items));
    }

    /// Records that the clock has advanced by more than `WINDOW`.
    pub fn record_window_expiry(&mut self) {
        let windows = KEYS
            .iter()
            .zip(&mut self.keys)
            .filter(|((_, key, _), _)| *key == "{s}window");
        windows.for_each(|(_, key_model)| key_model.items.clear());
    }

    /// Expires about a quarter of the keys, and reloads the dataset before the server has deleted
    /// them. The reload drops those keys without propagation, so the replica and the AOF keep them.
    pub fn reload_with_expired_keys(&mut self, client: &mut Client) {
        client.run_ok("DEBUG SET-ACTIVE-EXPIRE 0");
        for ((_, key, _), key_model) in KEYS.iter().zip(&mut self.keys) {
            if self.rng.u32(..4) == 0 {
                let expired_count = client.run(&format!("PEXPIRE {key} 1")).to_int();
                assert_eq!(expired_count == 1, key_model.exists, "{key}");
                *key_model = KeyModel::default();
            }
        }
        // Sleep instead of polling, because accessing an expired key deletes it.
        std::thread::sleep(Duration::from_millis(2));
        reload_dataset(client);
        client.run_ok("DEBUG SET-ACTIVE-EXPIRE 1");
    }

    /// Pauses writes inside a transaction, and then adds to each key, directly and from a script.
    /// Every add must be rejected without a change.
    pub fn add_in_paused_transaction(&mut self, client: &mut Client) {
        client.run_ok("MULTI");
        client.run("DEBUG DIGEST");
        client.run("CLIENT PAUSE 600000 WRITE");
        let keys = KEYS.iter().map(|(family, key, _)| (*family, *key));
        for (family, key) in keys.chain([("BF", "{s}missing")]) {
            let (command, item) = (format!("{family}.ADD"), self.rng.u64(..).to_string());
            client.run_with(&command, [key, &item]);
            let script = "return redis.pcall(ARGV[1], KEYS[1], ARGV[2])";
            client.run_with("EVAL", [script, "1", key, &command, &item]);
        }
        let replies = client.run("EXEC").to_list();
        assert_eq!(get_digest(client), replies[0].to_text());
        client.run_ok("CLIENT UNPAUSE");
        replies[2..]
            .iter()
            .for_each(|reply| reply.assert_error_contains("paused"));
    }

    fn generate_random_items(&mut self) -> Vec<u32> {
        let item_count = self.rng.usize(1..300);
        let item_limit = [20, 3_000, 1_000_000][self.rng.usize(..3)];
        (0..item_count)
            .map(|_| self.rng.u32(..item_limit))
            .collect()
    }

    /// Records a start or a promotion that may have lost writes.
    pub fn record_loss_event(&mut self) {
        for key_model in &mut self.keys {
            let awaits_loader =
                key_model.is_filling && !key_model.has_had_loader && key_model.items.is_empty();
            key_model.is_stale |= key_model.exists && !awaits_loader && !key_model.is_static;
        }
    }

    /// Records the marks of a restarted server's journal. It can name a key that has a static list
    /// again, depending on when that server last started.
    pub fn record_journal_marks(&mut self, client: &mut Client) {
        for index in &self.written_list_indices {
            let key_model = &mut self.keys[*index];
            if key_model.is_static {
                let stats = client.run(&format!("BF.STATS {}", KEYS[*index].1));
                key_model.is_stale |= stats.get_field("stale").to_int() == 1;
            }
        }
    }

    /// Asserts that exactly the model's keys are stale.
    pub fn assert_staleness(&self, client: &mut Client) {
        let keys = KEYS.iter().zip(&self.keys);
        for ((family, key, _), key_model) in keys.filter(|(_, key_model)| key_model.exists) {
            let stats = client.run(&format!("{family}.STATS {key}"));
            let is_stale = stats.get_field("stale").to_int() == 1;
            // The short window's state ends by itself.
            assert!(
                is_stale == key_model.is_stale || (*key == "{s}window" && !is_stale),
                "{key} has stale={is_stale}"
            );
        }
    }

    /// Asserts that the server has no false negative, that keys in their initial load reject
    /// queries, and that the stale state and the cardinality of multisets are the model's.
    pub fn assert_matches(&self, client: &mut Client) {
        self.assert_staleness(client);
        for ((family, key, _), key_model) in KEYS
            .iter()
            .zip(&self.keys)
            .filter(|(_, key_model)| !key_model.items.is_empty())
        {
            let items: Vec<u32> = key_model.items.keys().copied().collect();
            let [exists_reply, check_reply] = ["MEXISTS", "MCHECK"].map(|command| {
                client.run_with(&format!("{family}.{command} {key}"), format_items(&items))
            });
            if key_model.is_filling {
                exists_reply.assert_error_contains("filling");
                check_reply.assert_error_contains("filling");
                continue;
            }
            // An expired item is negative, which a stale window reports as an error.
            let has_expired_items = *key == "{s}window" && exists_reply.to_ints().contains(&0);
            let check_reply = match check_reply.try_error() {
                Some(error) if error.starts_with("STALE") && has_expired_items => None,
                _ => Some(check_reply),
            };
            let results = (check_reply.into_iter().chain([exists_reply]))
                .map(|reply| key_model.items.iter().zip(reply.to_ints()));
            for ((item, (_, sent_at)), result) in results.flatten() {
                assert!(
                    result == 1 || (*key == "{s}window" && sent_at.elapsed() > WINDOW),
                    "{key} has a false negative for {item}"
                );
            }
            if *family != "BF" && key_model.rebuild_items.is_none() {
                assert_eq!(
                    client.run(&format!("{family}.CARD {key}")).to_int() as u64,
                    key_model
                        .items
                        .values()
                        .map(|(count, _)| count)
                        .sum::<u64>()
                );
            }
        }
    }
}
