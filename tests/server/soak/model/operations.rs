//! The random operations, each of which modifies both the server and the model.

use std::time::Instant;

use bloomgate_harness::Client;

use super::{ItemCounts, KEYS, KeyModel, Model, format_items};
use crate::support::{build_ribbon_chunks, to_cuckoo_syntax};

impl Model {
    /// Runs one random operation on a random key, or creates that key if it is missing.
    pub fn run_random_operation(&mut self, client: &mut Client) {
        let index = self.rng.usize(..KEYS.len());
        let (family, key, options) = KEYS[index];
        if !self.keys[index].exists {
            return self.create_filter(client, index);
        }
        match self.rng.u32(..100) {
            0 => self.unlink_key(client, index),
            // Delete `FILLING` keys more often, or they would rarely be in their initial load.
            44..=48 if options.ends_with("FILLING") => self.unlink_key(client, index),
            1 => {
                client.run_ok(&format!("{family}.CLEAR {key}"));
                self.keys[index].is_stale = false;
                self.keys[index].items.clear();
                self.keys[index]
                    .rebuild_items
                    .iter_mut()
                    .for_each(ItemCounts::clear);
            }
            49..=51 => {
                let is_stale = self.rng.bool();
                let state = if is_stale { "YES" } else { "NO" };
                client.run_ok(&format!("{family}.SETSTALE {key} {state}"));
                self.keys[index].is_stale = is_stale;
                if is_stale && self.keys[index].is_static {
                    self.written_list_indices.insert(index);
                }
            }
            2..=7 => self.replace_with_copy(client, index),
            36..=43 if !options.contains("WINDOW") => self.advance_rebuild(client, index),
            8..=35 if family != "BF" => self.remove_random_items(client, index),
            8..=20 if key == "{s}merged" => self.merge_random_items(client, index),
            _ => {
                let items = self.generate_random_items();
                self.add_and_record_items(client, index, &items);
            }
        }
    }

    fn unlink_key(&mut self, client: &mut Client, index: usize) {
        client.run(&format!("UNLINK {}", KEYS[index].1));
        self.keys[index] = KeyModel::default();
    }

    fn create_filter(&mut self, client: &mut Client, index: usize) {
        let (family, key, options) = KEYS[index];
        let sent_at = Instant::now();
        let command = if options.is_empty() {
            format!("{family}.INSERT {key} ITEMS 00000000")
        } else {
            format!("{family}.RESERVE {key} {options}")
        };
        if !self.is_accepted(&client.run(&command), "") {
            return;
        }
        let is_filling = options.ends_with("FILLING");
        self.keys[index] = KeyModel {
            exists: true,
            items: ItemCounts::new(),
            rebuild_items: is_filling.then(ItemCounts::new),
            is_filling,
            ..KeyModel::default()
        };
        if options.is_empty() {
            self.record_items(index, &[0], sent_at);
        }
    }

    /// Adds `items` with a randomly chosen command, and records the accepted ones. Returns true if
    /// every item was accepted.
    pub(super) fn add_and_record_items(
        &mut self,
        client: &mut Client,
        index: usize,
        items: &[u32],
    ) -> bool {
        let (family, key, _) = KEYS[index];
        let item_args = format_items(items);
        let sent_at = Instant::now();
        let reply = match self.rng.u32(..5) {
            0 if items.len() == 1 => client.run_with(&format!("{family}.ADD {key}"), item_args),
            0 => client.run_with(
                &format!("{family}.BULKADD {key} FIXED 8"),
                [item_args.concat()],
            ),
            1 => client.run_with(
                &format!("{family}.BULKADD {key} LINES NOCREATE"),
                [item_args.join("\r\n\n")],
            ),
            2 => client.run_with(&format!("{family}.INSERT {key} NOCREATE ITEMS"), item_args),
            _ => client.run_with(
                &to_cuckoo_syntax(&format!("{family}.MADD {key}")),
                item_args,
            ),
        };
        let accepted_count = match &reply.0 {
            redis::Value::Array(_) => reply
                .to_list()
                .iter()
                .take_while(|item_reply| self.is_accepted(item_reply, ""))
                .count(),
            _ if self.is_accepted(&reply, "") => items.len(),
            _ => reply
                .try_error()
                .and_then(|error| {
                    error
                        .split("the first ")
                        .nth(1)?
                        .split(' ')
                        .next()?
                        .parse()
                        .ok()
                })
                .unwrap_or(0),
        };
        self.record_items(index, &items[..accepted_count], sent_at);
        if accepted_count > 0 && std::mem::take(&mut self.keys[index].is_static) {
            self.written_list_indices.insert(index);
        }
        accepted_count == items.len()
    }

    fn record_items(&mut self, index: usize, items: &[u32], sent_at: Instant) {
        let key_model = &mut self.keys[index];
        for counts in key_model
            .rebuild_items
            .iter_mut()
            .chain([&mut key_model.items])
        {
            for item in items {
                let count = counts.get(item).map_or(0, |(count, _)| *count);
                counts.insert(*item, (count + 1, sent_at));
            }
        }
    }

    fn remove_random_items(&mut self, client: &mut Client, index: usize) {
        let (family, key, _) = KEYS[index];
        if self.keys[index].is_filling {
            return client
                .run(&format!("{family}.DEL {key} 00000000"))
                .assert_error_contains("filling");
        }
        let counts = &mut self.keys[index].items;
        let items = self.rng.choose_multiple(
            counts
                .iter()
                .flat_map(|(item, (count, _))| vec![*item; *count as usize]),
            400,
        );
        let removed_count = match items.as_slice() {
            [] => 0,
            [_] => client
                .run_with(&format!("{family}.DEL {key}"), format_items(&items))
                .to_int() as u64,
            _ if self.rng.bool() => {
                client.count_positive(&format!("{family}.MDEL {key}"), format_items(&items))
            }
            _ => client
                .run_with(
                    &format!("{family}.BULKDEL {key} FIXED 8"),
                    [format_items(&items).concat()],
                )
                .to_int() as u64,
        };
        assert_eq!(removed_count, items.len() as u64);
        items
            .iter()
            .for_each(|item| _ = counts.entry(*item).and_modify(|(count, _)| *count -= 1));
        counts.retain(|_, (count, _)| *count > 0);
    }

    /// Either starts a rebuild, or takes over the current one, reinserts about three quarters of
    /// the items and finishes it.
    fn advance_rebuild(&mut self, client: &mut Client, index: usize) {
        let (family, key, options) = KEYS[index];
        let is_ribbon = key.ends_with("list");
        if self.keys[index].rebuild_items.is_none() || self.rng.u32(..3) == 0 {
            let layout = if is_ribbon { "COMPACT" } else { "" };
            let capacity = self.rng.u32(2_000..9_000);
            let reply = client.run(&format!(
                "{family}.REBUILD {key} START 0.01 {capacity} {layout}"
            ));
            let is_size_rejected = reply
                .try_error()
                .is_some_and(|error| error.contains("another size"));
            if !is_size_rejected && self.is_accepted(&reply, "four rebuilds") {
                self.keys[index].has_had_loader = true;
                let rebuild_items = self.keys[index].rebuild_items.get_or_insert_default();
                // For a non-scaling filter, START may have restarted the rebuild and dropped its
                // items.
                let is_nonscaling = ["NONSCALING", "GUAVA", "BITS"]
                    .iter()
                    .any(|option| options.contains(option));
                if is_nonscaling {
                    rebuild_items.clear();
                }
            }
            return;
        }
        let reply = client.run(&format!("{family}.REBUILD {key} START"));
        if !self.is_accepted(&reply, "") {
            return;
        }
        self.keys[index].has_had_loader = true;
        let live_items: Vec<u32> = self.keys[index]
            .items
            .keys()
            .copied()
            .filter(|item| item % 4 > 0)
            .collect();
        let finish_command = format!("{family}.REBUILD {key} FINISH {}", reply.to_int());
        if is_ribbon {
            client.run("DEL {s}source");
            if !self.try_load_chunks(
                client,
                "BF",
                "{s}source",
                &build_ribbon_chunks(format_items(&live_items), 0.01),
            ) {
                return;
            }
            client.run_ok(&format!("{finish_command} FROM {{s}}source"));
            let key_model = &mut self.keys[index];
            key_model.is_static |= key_model.items.is_empty();
            self.record_items(index, &live_items, Instant::now());
        } else if live_items.is_empty() || self.add_and_record_items(client, index, &live_items) {
            client.run_ok(&finish_command);
        } else {
            return;
        }
        let key_model = &mut self.keys[index];
        key_model.is_stale = false;
        key_model.items = key_model.rebuild_items.take().unwrap();
        self.finished_initial_load_count += u64::from(std::mem::take(&mut key_model.is_filling));
    }

    /// Sends `chunks` with `LOADCHUNK`. Returns true if every chunk was accepted.
    fn try_load_chunks(
        &mut self,
        client: &mut Client,
        family: &str,
        key: &str,
        chunks: &[(i64, Vec<u8>)],
    ) -> bool {
        chunks.iter().all(|(cursor, chunk)| {
            let reply = client.run_with(&format!("{family}.LOADCHUNK {key} {cursor}"), [chunk]);
            self.is_accepted(&reply, "")
        })
    }

    fn merge_random_items(&mut self, client: &mut Client, index: usize) {
        let (items, sent_at) = (self.generate_random_items(), Instant::now());
        client.run("DEL {s}part");
        let insert_reply = client.run_with(
            "BF.INSERT {s}part ERROR 0.01 CAPACITY 200000 SEED 1 ITEMS",
            format_items(&items),
        );
        let allowed_error = if self.keys[index].rebuild_items.is_some() {
            "rebuilding"
        } else {
            "cannot merge"
        };
        if self.is_accepted(&insert_reply, "")
            && self.is_accepted(&client.run("BF.MERGE {s}merged {s}part"), allowed_error)
        {
            self.record_items(index, &items, sent_at);
        }
    }

    /// Replaces the key with a copy made by `COPY`, `EXPORT`, `SCANDUMP` or `DUMP`. An incomplete
    /// load stays at `{s}copy`, so that partially loaded filters are also saved and replicated.
    fn replace_with_copy(&mut self, client: &mut Client, index: usize) {
        let (family, key, _) = KEYS[index];
        client.run("DEL {s}copy");
        // Guava's and RedisBloom's formats have no field for the stale state.
        let mut has_native_format = true;
        let is_complete = match self.rng.u32(..4) {
            0 => self.is_accepted(
                &client.run(&format!("COPY {key} {{s}}copy")),
                "failed to copy",
            ),
            1 if self.keys[index].rebuild_items.is_none() && key == "{s}guava" => {
                has_native_format = false;
                let export_reply = client.run("BF.EXPORT {s}guava GUAVA");
                self.is_accepted(&export_reply, "LAYOUT GUAVA")
                    && self.is_accepted(
                        &client.run_with("BF.IMPORT {s}copy GUAVA", [export_reply.to_bytes()]),
                        "",
                    )
            }
            2 if self.keys[index].rebuild_items.is_none() && self.may_dump => {
                let (chunks, omitted_count) = (client.scan_dump(family, key), self.rng.usize(..2));
                has_native_format = chunks[0].0 != 1;
                let sent_chunks = &chunks[..chunks.len() - omitted_count];
                self.try_load_chunks(client, family, "{s}copy", sent_chunks) && omitted_count == 0
            }
            _ => {
                let payload = client.run(&format!("DUMP {key}")).to_bytes();
                self.is_accepted(&client.run_with("RESTORE {s}copy 0", [payload]), "Bad data")
            }
        };
        if is_complete {
            client.run_ok(&format!("RENAME {{s}}copy {key}"));
            self.keys[index].is_stale &= has_native_format;
        }
    }
}
