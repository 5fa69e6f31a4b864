//! The rebuild state of a filter, and its transitions.
//!
//! ```text
//! Uninitialized ─start─► Initializing ─finish─► Idle ─start─► Rebuilding
//!      Diverged ─start─►                         ▲──────finish─────┘
//! ```
//!
//! A start during `Initializing` or `Rebuilding` changes only the rebuild id.

use std::num::NonZeroU64;

/// Identifies one rebuild. Choose it at random, so that a superseded loader cannot finish the
/// rebuild of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RebuildId(pub NonZeroU64);

impl RebuildId {
    /// Returns `None` if `value` is 0, which means "no rebuild" in the stored format.
    pub fn new(value: u64) -> Option<Self> {
        NonZeroU64::new(value).map(Self)
    }

    /// Returns the id as an integer.
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

/// What a filter without a window records about its loads. A property that can accompany any
/// [`RebuildState`] is a field here.
#[derive(Clone, Copy, Debug, Default)]
pub struct RebuildRecord {
    pub state: RebuildState,
    /// Makes a repeated finish of the same rebuild succeed.
    pub last_finished_id: Option<RebuildId>,
    /// True if every insert since the last load began came from a loader.
    pub is_clean: bool,
    /// True if clients other than loaders write to the filter, even if it is clean now.
    pub is_tracked: bool,
    /// True if the filter is stale, and the rebuild in progress was started or taken over since.
    pub is_rebuild_after_event: bool,
    /// The session of the loader that owns the rebuild in progress. Not serialized.
    pub loader_session: Option<NonZeroU64>,
}

/// Whether a filter has its items, and whether a rebuild is in progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RebuildState {
    /// The filter has its items, and no rebuild is in progress.
    #[default]
    Idle,
    /// The filter awaits its initial load, which no loader has started.
    Uninitialized,
    /// The filter is the placeholder for a copy that missed a write. Neither its items nor its
    /// parameters are known.
    Diverged,
    /// The initial load is in progress, so no generation has all items.
    Initializing(ActiveRebuild),
    /// A loader is filling the current generation, while the old ones still serve queries.
    Rebuilding(ActiveRebuild),
}

/// A rebuild that has started and not finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveRebuild {
    pub id: RebuildId,
    /// True if the filter was dirty when a loader began or took over this rebuild.
    pub started_dirty: bool,
}

impl RebuildState {
    /// Returns true if no generation has all items, so that a negative result cannot be trusted.
    #[inline(always)]
    pub fn is_initializing(self) -> bool {
        match self {
            Self::Uninitialized | Self::Diverged | Self::Initializing(_) => true,
            Self::Idle | Self::Rebuilding(_) => false,
        }
    }

    /// Returns the rebuild in progress.
    ///
    /// For a result by value, the compiler would read the payload of every variant, which valgrind
    /// reports as a use of uninitialized memory.
    #[inline(always)]
    pub fn active_rebuild(&self) -> Option<&ActiveRebuild> {
        match self {
            Self::Initializing(rebuild) | Self::Rebuilding(rebuild) => Some(rebuild),
            Self::Idle | Self::Uninitialized | Self::Diverged => None,
        }
    }
}

impl RebuildRecord {
    /// Starts the rebuild `id`, or assigns `id` to the rebuild in progress.
    pub fn start_rebuild(&mut self, id: RebuildId) {
        use RebuildState::{Diverged, Idle, Initializing, Rebuilding, Uninitialized};
        self.loader_session = None;
        let new_rebuild = |started_dirty| ActiveRebuild { id, started_dirty };
        self.state = match self.state {
            Idle => Rebuilding(new_rebuild(false)),
            Uninitialized => Initializing(new_rebuild(false)),
            // The missed writes may have been inserts.
            Diverged => Initializing(new_rebuild(true)),
            Initializing(previous) => Initializing(new_rebuild(previous.started_dirty)),
            Rebuilding(previous) => Rebuilding(new_rebuild(previous.started_dirty)),
        };
    }

    /// Sets [`ActiveRebuild::started_dirty`], if a rebuild is in progress.
    pub fn mark_started_dirty(&mut self) {
        if let RebuildState::Initializing(rebuild) | RebuildState::Rebuilding(rebuild) =
            &mut self.state
        {
            rebuild.started_dirty = true;
        }
    }

    /// Finishes the rebuild in progress, if there is one.
    pub fn finish_rebuild(&mut self) {
        if let Some(&rebuild) = self.state.active_rebuild() {
            self.state = RebuildState::Idle;
            self.last_finished_id = Some(rebuild.id);
            self.loader_session = None;
        }
    }
}
