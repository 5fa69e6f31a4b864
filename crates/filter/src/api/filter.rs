//! The type behind every kind of filter, and the methods that all kinds share.

use std::fmt;
use std::io::{self, Read, Write};

use super::kind::Kind;
use crate::batch::answers::Answers;
use crate::batch::items::Values;
use crate::batch::kernel::Kernel;
use crate::engine::filter::Engine;
use crate::engine::layer::Table;
use crate::error::{Error, Result, Rule};
use crate::storage::budget::unlimited;

/// The time to pass where it has no effect, or where expired generations are to be included.
pub(super) const ANY_TIME: u64 = 0;

/// A filter of the kind `K`. Refer to it by one of its aliases: [`Filter`](crate::Filter),
/// [`CuckooFilter`](crate::CuckooFilter), [`CountingFilter`](crate::CountingFilter) or
/// [`WindowFilter`](crate::WindowFilter).
///
/// Two filters are equal if they have the same parameters, bits and counts. Cloning panics if the
/// allocation fails.
pub struct FilterOf<K: Kind> {
    pub(super) engine: Engine<K::Family>,
}

/// The error of a batch insert that failed partway.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; the first {} items were inserted", answers.len())]
pub struct Stopped {
    /// The reason why the next item was not inserted.
    pub cause: Error,
    /// For each item inserted before the failure, whether it was new.
    pub answers: Answers,
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        stopped.cause
    }
}

impl<K: Kind> FilterOf<K> {
    /// Returns the target false-positive rate.
    pub fn rate(&self) -> f64 {
        self.engine.summary(ANY_TIME).fp_rate
    }

    /// Returns true if the filter was created with [`Spec::ignore_case`](crate::Spec::ignore_case).
    pub fn ignores_case(&self) -> bool {
        self.engine.ignores_case()
    }

    /// Returns the number of items at which the filter next grows, or is full.
    pub fn capacity(&self) -> u64 {
        self.engine.summary(ANY_TIME).capacity
    }

    /// Returns the memory usage in bytes.
    pub fn bytes(&self) -> u64 {
        self.engine.memory_bytes()
    }

    /// Removes all items, and frees the layers that growth added.
    pub fn clear(&mut self) -> Result<()> {
        self.engine.clear(&unlimited)?;
        Ok(())
    }

    /// Writes the filter to `output` in a versioned, checksummed format that every later release
    /// can read on any machine. Uses less than a megabyte of extra memory.
    pub fn write_to(&self, output: impl Write) -> io::Result<()> {
        self.engine.write_to(output)
    }

    /// Writes the file format that `bloomgate import` and `--local` read.
    pub fn export_to(&self, output: impl Write) -> io::Result<()> {
        self.engine.export_to(output)
    }

    /// Reads a filter of this kind from the output of [`write_to`](Self::write_to),
    /// [`export_to`](Self::export_to), `bloomgate export` or `bloomgate load --local`. Consumes no
    /// bytes after the filter.
    ///
    /// Corrupt input yields an error of the kind `InvalidData` that wraps an [`Error`].
    pub fn read_from(input: impl Read) -> io::Result<Self> {
        Ok(Self::from_engine(Engine::read_from(input)?)?)
    }

    /// Returns the output of [`write_to`](Self::write_to) as a vector.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.engine.to_bytes()
    }

    /// Like [`read_from`](Self::read_from), but fails if `bytes` has trailing data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_engine(Engine::from_bytes(bytes)?)
    }

    /// Wraps `engine`, if it is of the kind `K` and supports all of that kind's operations in its
    /// current state.
    pub(super) fn from_engine(engine: Engine<K::Family>) -> Result<Self> {
        Rule::OtherKind.check(engine.window_seconds().is_some() == K::HAS_WINDOW)?;
        engine.ensure_queryable()?;
        if engine.stale_event().is_some() {
            return Err(Error::Stale);
        }
        Rule::Rebuilding
            .check(!(<K::Family as Table>::IS_MULTISET && engine.is_load_in_progress()))?;
        Ok(Self { engine })
    }

    pub(super) fn insert_items(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>>,
        mut answers: Answers,
    ) -> std::result::Result<Answers, Stopped> {
        match self.engine.insert_all(
            Kernel::best(),
            Values(items.into_iter()),
            &unlimited,
            &mut answers,
        ) {
            Ok(()) => Ok(answers),
            Err(cause) => Err(Stopped { cause, answers }),
        }
    }

    pub(super) fn query_items(
        &self,
        items: impl IntoIterator<Item: AsRef<[u8]>>,
        now_ms: u64,
    ) -> Answers {
        let mut answers = Answers::with_bitmap();
        self.engine.contains_all(
            Kernel::best(),
            Values(items.into_iter()),
            now_ms,
            &mut answers,
        );
        answers
    }
}

impl<K: Kind> Clone for FilterOf<K> {
    fn clone(&self) -> Self {
        Self {
            engine: self
                .engine
                .try_clone(&unlimited)
                .expect("cannot allocate a copy of the filter"),
        }
    }
}

impl<K: Kind> PartialEq for FilterOf<K> {
    fn eq(&self, other: &Self) -> bool {
        self.engine.checksums() == other.engine.checksums()
    }
}

impl<K: Kind> Eq for FilterOf<K> {}

impl<K: Kind> fmt::Debug for FilterOf<K> {
    /// Omits the bits, and the seed, which must stay secret.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let summary = self.engine.summary(ANY_TIME);
        formatter
            .debug_struct("Filter")
            .field("rate", &summary.fp_rate)
            .field("capacity", &summary.capacity)
            .field("items", &summary.item_count)
            .finish_non_exhaustive()
    }
}
