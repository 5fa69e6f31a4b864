//! Loads an input into a filter: inserts into an existing filter, creates a new one, or replaces a
//! filter's items.
//!
//! `planner` makes every decision, and does no I/O. The backends `remote` and `local` read the
//! filter's state, call the planner, and execute its plan on a server or on a file.

mod compact;
mod counting;
mod local;
mod options;
mod planner;
mod remote;
mod report;

pub use self::local::load_file;
pub use self::options::{LoadOptions, Risk};
pub use self::planner::{LoadError, SafetyViolation};
pub use self::remote::{load_key, wait_until_reload_is_due};
pub use self::report::{LoadReport, PassStats};
