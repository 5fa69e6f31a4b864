//! The results of a load.

use bloomgate_input::{Batch, ItemCounts};
use bloomgate_protocol::combined_stats::CombinedStats;

/// The result of a successful load.
pub struct LoadReport {
    /// The last pass over the input. An interrupted load makes several.
    pub pass: PassStats,
    /// The filter's statistics after the load.
    pub filter_stats: CombinedStats,
}

/// The items that one pass over the input has processed.
#[derive(Default)]
pub struct PassStats {
    pub counts: ItemCounts,
    /// The number of items that the filter did not contain before.
    pub new_item_count: u64,
    /// True after a reload that has sent bits, in which the old items were not looked up.
    pub is_new_count_unknown: bool,
    /// The number of blocklist rules that name no host.
    pub skipped_rule_count: u64,
    /// A sample of the input. `None` if the input is empty.
    pub first_batch: Option<Batch>,
}

impl PassStats {
    /// Counts the items of `batches`, which must not be empty.
    pub(super) fn record_batches(&mut self, batches: Vec<Batch>) {
        self.counts.total += batches.iter().map(Batch::item_count).sum::<u64>();
        self.skipped_rule_count += batches
            .iter()
            .map(|batch| batch.skipped_rule_count)
            .sum::<u64>();
        self.counts.distinct = batches
            .last()
            .and_then(|batch| batch.cumulative_distinct_count);
        if self.first_batch.is_none() {
            self.first_batch = batches.into_iter().find(|batch| batch.item_count() > 0);
        }
    }
}
