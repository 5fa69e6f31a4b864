//! The journal's file, beside the RDB file. It is a sequence of records:
//!
//! ```text
//! u8 state | i32 database | u32 key length | key
//! ```
//!
//! A later record of a key replaces an earlier one, and a truncated last record is ignored.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use bytes::{Buf, BufMut};

use super::data_files::read_rdb_path;
use super::durable_io::{remove_durably, replace_durably, sync_parent_directory};
use super::marker_file::build_marker_path;

/// A database index and a key name.
pub type KeyId = (i32, Vec<u8>);

#[derive(Clone, Copy, PartialEq)]
pub enum KeyState {
    /// A loader has begun the key's initial load.
    Loaded,
    /// The key's static list has received its first write.
    Written,
    /// The key was in the journal at a crash, and was missing afterwards.
    Lost,
}

const KEY_STATES: [KeyState; 3] = [KeyState::Loaded, KeyState::Written, KeyState::Lost];

pub fn build_journal_path() -> PathBuf {
    build_marker_path(&read_rdb_path()).with_added_extension("keys")
}

/// Returns the journal's entries. A file that cannot be read has none.
pub fn read_entries() -> BTreeMap<KeyId, KeyState> {
    let contents = fs::read(build_journal_path()).unwrap_or_default();
    let mut bytes = &contents[..];
    std::iter::from_fn(|| decode_record(&mut bytes)).collect()
}

/// Durably appends one record.
pub fn append_entry(key_id: &KeyId, state: KeyState) -> io::Result<()> {
    let path = build_journal_path();
    let mut file = File::options().create(true).append(true).open(&path)?;
    let is_new_file = file.metadata()?.len() == 0;
    file.write_all(&encode_record(key_id, state))?;
    file.sync_data()?;
    if is_new_file {
        sync_parent_directory(&path)?;
    }
    Ok(())
}

/// Replaces the file atomically and durably, or removes it if there are no `entries`.
pub fn replace_entries(entries: &BTreeMap<KeyId, KeyState>) -> io::Result<()> {
    let path = build_journal_path();
    if entries.is_empty() {
        return remove_durably(&path);
    }
    let records = entries
        .iter()
        .flat_map(|(key_id, state)| encode_record(key_id, *state));
    replace_durably(&path, |_| Ok(records.collect()))
}

fn encode_record((database, key): &KeyId, state: KeyState) -> Vec<u8> {
    let mut record = vec![state as u8];
    record.put_i32_le(*database);
    record.put_u32_le(key.len() as u32);
    record.put_slice(key);
    record
}

fn decode_record(bytes: &mut &[u8]) -> Option<(KeyId, KeyState)> {
    let state = *KEY_STATES.get(usize::from(bytes.try_get_u8().ok()?))?;
    let database = bytes.try_get_i32_le().ok()?;
    let key_len = bytes.try_get_u32_le().ok()? as usize;
    Some(((database, bytes.split_off(..key_len)?.to_vec()), state))
}
