//! Encodes the items of a bulk command, and decodes its bitmap reply.
//!
//! Clients send the `PREFIXED` format, the only one that carries arbitrary items unchanged:
//!
//! ```text
//! | length: u32, little-endian | item: `length` bytes | length | item | ...
//! ```

use std::iter;

use crate::shards::Routing;

/// A sequence of items in the `PREFIXED` format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload(Vec<u8>);

impl Payload {
    /// Appends `item`, whose length must fit in a `u32`.
    #[inline(always)]
    pub fn push(&mut self, item: &[u8]) {
        self.0.extend_from_slice(&(item.len() as u32).to_le_bytes());
        self.0.extend_from_slice(item);
    }

    /// Returns the encoded bytes, which are one argument of a bulk command.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns the items in the order in which they were pushed.
    #[inline]
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let mut remaining = self.as_bytes();
        iter::from_fn(move || {
            let prefix = remaining.split_off(..size_of::<u32>())?;
            let item_len = u32::from_le_bytes(prefix.try_into().ok()?);
            remaining.split_off(..item_len as usize)
        })
    }
}

/// A sequence of items that is split into one [`Payload`] per shard, and retains its input order.
#[derive(Clone, Debug)]
pub struct ShardedPayload {
    routing: Routing,
    /// Indexed by shard.
    payloads: Vec<Payload>,
    /// The shard index of each item, in input order.
    shard_indices: Vec<u16>,
}

impl ShardedPayload {
    /// Creates an empty sequence for `routing`, which must have at most 65,535 shards. It
    /// allocates for `item_count` items, and for `total_bytes` of encoded items across all shards.
    pub fn with_capacity(routing: Routing, item_count: usize, total_bytes: usize) -> Self {
        let shard_count = routing.shard_count;
        let payloads = (0..shard_count)
            .map(|_| Payload(Vec::with_capacity(total_bytes / shard_count)))
            .collect();
        Self {
            routing,
            payloads,
            shard_indices: Vec::with_capacity(item_count),
        }
    }

    /// Appends `item` to the payload of its shard.
    #[inline(always)]
    pub fn push(&mut self, item: &[u8]) {
        let shard_index = self.routing.route_item(item);
        self.payloads[shard_index].push(item);
        self.shard_indices.push(shard_index as u16);
    }

    /// Returns the number of items in all shards.
    #[inline]
    pub fn item_count(&self) -> usize {
        self.shard_indices.len()
    }

    /// Returns the index and the payload of each shard that has items, in ascending order.
    pub fn shard_payloads(&self) -> impl Iterator<Item = (usize, &Payload)> {
        self.payloads
            .iter()
            .enumerate()
            .filter(|(_, payload)| !payload.0.is_empty())
    }

    /// Returns the items in input order.
    #[inline]
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let mut shard_items: Vec<_> = self.payloads.iter().map(Payload::items).collect();
        self.shard_indices
            .iter()
            .filter_map(move |&shard_index| shard_items[usize::from(shard_index)].next())
    }

    /// Merges per-shard results into input order. `get_result` receives each item's shard index,
    /// and the item's index within that shard's payload.
    pub fn map_in_input_order<T>(&self, mut get_result: impl FnMut(usize, usize) -> T) -> Vec<T> {
        let mut next_indices = vec![0; self.payloads.len()];
        let get_next_result = |&shard_index: &u16| {
            let shard_index = usize::from(shard_index);
            let item_index = next_indices[shard_index];
            next_indices[shard_index] += 1;
            get_result(shard_index, item_index)
        };
        self.shard_indices.iter().map(get_next_result).collect()
    }
}

/// Returns the result for the item at `index` in a bulk command's `bitmap` reply, whose bytes are
/// filled from the most significant bit. Returns false beyond the end of `bitmap`, because a
/// command that fails partway returns a truncated one.
#[inline]
pub fn is_bit_set(bitmap: &[u8], index: usize) -> bool {
    let byte = bitmap.get(index / 8).unwrap_or(&0);
    byte & (0x80 >> (index % 8)) != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With four shards, these items are routed to shards 3, 1, 3 and 0.
    const ITEMS: [&[u8]; 4] = [b"a", b"b", b"c", b"d"];

    fn create_sharded_payload() -> ShardedPayload {
        let mut payload = ShardedPayload::with_capacity(
            Routing {
                shard_count: 4,
                ignores_case: false,
            },
            0,
            0,
        );
        ITEMS.iter().for_each(|item| payload.push(item));
        payload
    }

    #[test]
    fn payload_matches_pinned_bytes_and_round_trips() {
        let items: [&[u8]; 3] = [b"ab", b"", b"\xff\0\n"];
        let mut payload = Payload::default();
        items.iter().for_each(|item| payload.push(item));
        assert_eq!(
            payload.as_bytes(),
            b"\x02\0\0\0ab\0\0\0\0\x03\0\0\0\xff\0\n"
        );
        assert!(payload.items().eq(items));
    }

    #[test]
    fn shard_payloads_omit_empty_shards() {
        let sharded_payload = create_sharded_payload();
        let actual: Vec<(usize, &[u8])> = sharded_payload
            .shard_payloads()
            .map(|(shard_index, payload)| (shard_index, payload.as_bytes()))
            .collect();
        let expected: [(usize, &[u8]); 3] = [
            (0, b"\x01\0\0\0d"),
            (1, b"\x01\0\0\0b"),
            (3, b"\x01\0\0\0a\x01\0\0\0c"),
        ];
        assert_eq!(actual, expected);
    }

    #[test]
    fn sharded_items_and_results_keep_input_order() {
        let payload = create_sharded_payload();
        assert_eq!(payload.item_count(), ITEMS.len());
        assert!(payload.items().eq(ITEMS));
        let indices =
            payload.map_in_input_order(|shard_index, item_index| (shard_index, item_index));
        assert_eq!(indices, [(3, 0), (1, 0), (3, 1), (0, 0)]);
    }

    #[test]
    fn bitmap_is_msb_first_and_false_beyond_end() {
        let bitmap = [0b1000_0001, 0b0100_0000];
        let set_indices: Vec<usize> = (0..32)
            .filter(|index| is_bit_set(&bitmap, *index))
            .collect();
        assert_eq!(set_indices, [0, 7, 9]);
    }
}
