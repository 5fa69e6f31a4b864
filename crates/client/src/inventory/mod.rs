//! Finds the filters on a server or a cluster, and reports or resets their health.

mod assume_current;
mod entry;
mod listing;
mod scan;

pub use self::assume_current::assume_current;
pub use self::entry::{ListEntry, Problem};
pub use self::listing::list_filters;
pub(crate) use self::scan::Inventory;
