//! The options of a load.

use std::time::Duration;

use bloomgate_local::KindOptions;

use crate::spec::SizeOptions;

/// The options of a load, on a server or on a file.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    pub size: SizeOptions,
    pub kind: KindOptions,
    /// `--replace`: drop the items that are not in the input.
    pub replace: bool,
    /// `--allow`: the safety checks to skip.
    pub allowed_risks: Vec<Risk>,
    /// `--promotion-delay`: the minimum age of a promotion before a lost rebuild is started again.
    pub promotion_delay: Duration,
}

/// A condition for which a load is rejected by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    /// `empty`: the input has no items.
    EmptyInput,
    /// `shrink`: the input has far fewer distinct items than the filter.
    Shrink,
    /// `pipe`: the input is a stream, whose truncation cannot be detected.
    Stream,
    /// `adds`: the filter has items that did not come from its last full load, or is stale.
    Dirty,
    /// `layout`: the load would convert an external system's layout to the native one.
    LayoutChange,
}
