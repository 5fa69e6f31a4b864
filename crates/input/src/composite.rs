//! Joins several values of a record into one item. Stored filters depend on this encoding.

use std::io::Write;

/// Appends `value` to `key`, as its decimal length, a colon and its bytes; or as `-` for a JSON
/// `null`. Different sequences of values therefore give different keys.
pub fn append_key_part(key: &mut Vec<u8>, value: Option<&[u8]>) {
    match value {
        Some(bytes) => {
            _ = write!(key, "{}:", bytes.len());
            key.extend_from_slice(bytes);
        }
        None => key.push(b'-'),
    }
}
