//! The planner's inputs and outputs.

use bloomgate_input::Input;

/// The storage of the filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Other clients observe each command's effect, so a failed load leaves a partial result.
    Server,
    /// The file is replaced atomically after the load has succeeded.
    File,
}

/// The source of the items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// Regular files, which can be counted before the load and read repeatedly.
    Files,
    /// At least one source can be read only once, and its truncation cannot be detected.
    Stream,
    /// A shell command, which lists the current items in each pass.
    Command,
}

impl InputKind {
    pub fn from_input(input: &Input) -> Self {
        if input.is_command() {
            Self::Command
        } else if input.has_stream() {
            Self::Stream
        } else {
            Self::Files
        }
    }
}

/// What to count before the load. Counting also validates every record of the input's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountMode {
    Skip,
    /// All items, including duplicates.
    Total,
    /// All items, and also the distinct items.
    Distinct,
}

impl CountMode {
    /// The mode for `--replace`, whose shrink check compares distinct items.
    pub const REPLACE: Self = Self::Distinct;
}

/// The action of a load on an existing filter.
#[derive(Clone, Debug, PartialEq)]
pub enum LoadPlan {
    /// Insert the items into a complete filter.
    Insert(InsertPlan),
    /// Insert a stream during another loader's initial load, which this load may not finish. The
    /// load then fails, unless that loader has finished by its end.
    InsertDuringInitialLoad(InsertPlan),
    /// Insert the items, and finish the initial load.
    FinishInitialLoad {
        /// True if every item may be inserted again after an interruption.
        can_retry: bool,
    },
    /// Insert the items into a new generation, and then drop the old items.
    Replace(RebuildPlan),
    /// Build a compact filter from the items, and finish a rebuild or the initial load with it.
    BuildCompact {
        fp_rate: f64,
        /// `None` to finish the initial load.
        rebuild: Option<RebuildPlan>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InsertPlan {
    /// If false, the items make the filter dirty, as an application's inserts do.
    pub is_loader: bool,
    /// True if inserting every item again after an interruption counts no item twice.
    pub can_retry: bool,
}

/// The parameters of a filter's new generation.
#[derive(Clone, Debug, PartialEq)]
pub struct RebuildPlan {
    /// Indexed by shard.
    pub shard_sizes: Vec<ShardSize>,
}

/// What a load declares when it starts or takes over a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RebuildFlags {
    /// True if that must fail on a dirty or stale shard.
    pub rejects_dirty: bool,
    /// True if applications write to the filter, so that it is not a static list.
    pub is_tracked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShardSize {
    pub fp_rate: f64,
    pub capacity: u64,
    /// True if the options require this size. Otherwise, the load may continue an unfinished
    /// rebuild that has a different size.
    pub is_required: bool,
}
