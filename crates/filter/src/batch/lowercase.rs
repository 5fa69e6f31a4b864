//! Lower-cases the ASCII letters of a batch, for a filter that ignores case.

use arrayvec::ArrayVec;

use super::mask::BATCH_SIZE;

/// The width of the copies that replace a call of `memcpy` for a short item.
const CHUNK_BYTES: usize = 16;

/// Calls `consume` with lower-cased copies of `items`.
///
/// All items are copied first, and then converted in one vectorized pass. Converting and hashing
/// each in turn would make every hash wait for the stores of its item.
#[inline(never)]
pub fn with_lowercase_items(items: &[&[u8]], consume: &mut dyn FnMut(&[&[u8]])) {
    let mut buffer = vec![0; items.iter().map(|item| item.len()).sum()];
    let mut remaining = &mut buffer[..];
    for item in items {
        let (copy, rest) = remaining.split_at_mut(item.len());
        copy_item(item, copy);
        remaining = rest;
    }
    buffer.make_ascii_lowercase();

    let mut remaining = &buffer[..];
    let mut copies = ArrayVec::<&[u8], BATCH_SIZE>::new();
    copies.extend(items.iter().map(|item| {
        let (copy, rest) = remaining.split_at(item.len());
        remaining = rest;
        copy
    }));
    consume(&copies);
}

#[inline(always)]
fn copy_item(item: &[u8], copy: &mut [u8]) {
    const HALF_CHUNK_BYTES: usize = CHUNK_BYTES / 2;
    match item.len() {
        HALF_CHUNK_BYTES..CHUNK_BYTES => copy_both_ends::<HALF_CHUNK_BYTES>(item, copy),
        len @ CHUNK_BYTES.. if len <= 2 * CHUNK_BYTES => copy_both_ends::<CHUNK_BYTES>(item, copy),
        _ => copy.copy_from_slice(item),
    }
}

/// Copies the first and the last `N` bytes, which overlap and cover an item of `N` to `2 * N` bytes.
#[inline(always)]
fn copy_both_ends<const N: usize>(item: &[u8], copy: &mut [u8]) {
    let last_offset = item.len() - N;
    copy[..N].copy_from_slice(&item[..N]);
    copy[last_offset..][..N].copy_from_slice(&item[last_offset..][..N]);
}
