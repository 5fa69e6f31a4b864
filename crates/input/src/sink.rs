//! The interface through which a parser delivers its output.

/// Receives the items and records that a parser finds, in input order.
pub trait ItemSink {
    /// Receives one item.
    fn push_item(&mut self, item: &[u8]);

    /// Receives the `text` of the record that contained the items pushed since the previous call.
    /// The `lines` format never calls this, because each of its items is its own record.
    #[inline]
    fn end_record(&mut self, _text: &[u8]) {}

    /// Reports a blocklist rule that names no host.
    fn skip_rule(&mut self) {}

    /// Receives the `text` of a CSV header row.
    fn set_header(&mut self, _text: &[u8]) {}
}
