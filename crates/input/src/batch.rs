//! Consecutive items of an input, encoded for the bulk commands, with the records that contain
//! them.

use bloomgate_protocol::payload::{Payload, ShardedPayload};
use bloomgate_protocol::shards::Routing;

use crate::sink::ItemSink;

/// The items of one block of text, with one payload per shard.
pub struct Batch {
    payload: ShardedPayload,
    /// The CSV header to print before this batch's records, with its line terminator. Empty if
    /// there is none, or if an earlier batch had the same header.
    pub header: Vec<u8>,
    /// The estimated number of distinct items from the start of the input to the end of this batch.
    /// It is set only for a load whose input can be read just once.
    pub cumulative_distinct_count: Option<u64>,
    /// The number of blocklist rules that name no host.
    pub skipped_rule_count: u64,
    retains_records: bool,
    /// Empty if each item is its own record, or if `retains_records` is false.
    record_ends: Vec<RecordEnd>,
    /// The concatenated text of the records, each with a line terminator.
    record_text: Vec<u8>,
}

/// The exclusive end of one record within its batch.
#[derive(Clone, Copy, Default)]
struct RecordEnd {
    /// An offset into `Batch::record_text`.
    text_offset: usize,
    /// An index into the batch's items, in input order.
    item_index: usize,
}

/// Whether to select a record that has no item, such as a CSV row whose selected field is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemlessRecords {
    Include,
    Exclude,
}

impl Batch {
    /// Creates an empty batch with capacity for about `text_bytes` of typical lines.
    pub(crate) fn new(routing: Routing, text_bytes: usize, retains_records: bool) -> Self {
        Self {
            payload: ShardedPayload::with_capacity(routing, text_bytes / 16, text_bytes * 3 / 2),
            header: Vec::new(),
            cumulative_distinct_count: None,
            skipped_rule_count: 0,
            retains_records,
            record_ends: Vec::new(),
            record_text: Vec::new(),
        }
    }

    /// Returns the number of items, including duplicates.
    pub fn item_count(&self) -> u64 {
        self.payload.item_count() as u64
    }

    /// Returns true if the batch has no item, no record, no header and no skipped rule.
    pub(crate) fn is_empty(&self) -> bool {
        self.item_count() == 0
            && self.record_ends.is_empty()
            && self.header.is_empty()
            && self.skipped_rule_count == 0
    }

    /// Returns the index and the payload of each shard that has items, in ascending order.
    pub fn shard_payloads(&self) -> impl Iterator<Item = (usize, &Payload)> {
        self.payload.shard_payloads()
    }

    /// Returns the items in input order.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.payload.items()
    }

    /// Returns the text of the records that contain a selected item, each with a line terminator.
    ///
    /// `is_selected` receives an item's shard index, and its index within that shard's payload.
    pub fn select_records(
        &self,
        itemless_records: ItemlessRecords,
        is_selected: impl Fn(usize, usize) -> bool,
    ) -> Vec<u8> {
        let selection: Vec<bool> = self.payload.map_in_input_order(is_selected);
        if self.record_ends.is_empty() {
            return self.select_items(&selection);
        }
        let mut output = Vec::new();
        let mut start = RecordEnd::default();
        for &end in &self.record_ends {
            let record_selection = &selection[start.item_index..end.item_index];
            if record_selection.contains(&true)
                || (record_selection.is_empty() && itemless_records == ItemlessRecords::Include)
            {
                output.extend_from_slice(&self.record_text[start.text_offset..end.text_offset]);
            }
            start = end;
        }
        output
    }

    /// Returns one line for each item whose element of `selection` is true.
    fn select_items(&self, selection: &[bool]) -> Vec<u8> {
        // Decoding the payloads dominates the cost, so it stops after the last selected item.
        let end = selection
            .iter()
            .rposition(|is_selected| *is_selected)
            .map_or(0, |last_index| last_index + 1);
        let payload_lens = self
            .shard_payloads()
            .map(|(_, payload)| payload.as_bytes().len());
        let mut output = Vec::with_capacity(payload_lens.sum());
        for (_, item) in selection[..end]
            .iter()
            .zip(self.items())
            .filter(|(is_selected, _)| **is_selected)
        {
            output.extend_from_slice(item);
            output.push(b'\n');
        }
        output
    }
}

impl ItemSink for Batch {
    #[inline(always)]
    fn push_item(&mut self, item: &[u8]) {
        self.payload.push(item);
    }

    #[inline]
    fn end_record(&mut self, text: &[u8]) {
        if self.retains_records {
            append_line(&mut self.record_text, text);
            self.record_ends.push(RecordEnd {
                text_offset: self.record_text.len(),
                item_index: self.payload.item_count(),
            });
        }
    }

    fn skip_rule(&mut self) {
        self.skipped_rule_count += 1;
    }

    fn set_header(&mut self, text: &[u8]) {
        if self.retains_records {
            append_line(&mut self.header, text);
        }
    }
}

/// Appends `line` to `output`. A final LF or CRLF is preserved; any other line is terminated by LF.
#[inline]
fn append_line(output: &mut Vec<u8>, line: &[u8]) {
    output.extend_from_slice(line.trim_suffix(b"\r"));
    if !line.ends_with(b"\n") {
        output.push(b'\n');
    }
}
