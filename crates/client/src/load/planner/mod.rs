//! Decides what a load does, from its options, the filter's statistics and the input's counts.
//!
//! The planner does no I/O, so a server and a file get the same sizes and the same safety checks.

mod decisions;
mod error;
mod plan;
mod safety;
mod sizing;
#[cfg(test)]
mod tests;

pub use self::decisions::LoadPlanner;
pub use self::error::{LoadError, SafetyViolation};
pub use self::plan::{
    Backend, CountMode, InputKind, InsertPlan, LoadPlan, RebuildFlags, RebuildPlan,
};
