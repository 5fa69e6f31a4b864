//! The error types of the library, and the macros that validate input.

use std::borrow::Cow;
use std::io;

/// The result of an operation on a filter.
pub type Result<T> = std::result::Result<T, Error>;

/// The reason why an operation failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is out of range, or is not valid for this filter. The message names it.
    #[error("{0}")]
    Invalid(Cow<'static, str>),
    /// The operation violates a [`Rule`], which the caller can match on.
    #[error(transparent)]
    Refused(#[from] Rule),
    /// The filter has reached its capacity, and does not grow.
    #[error(
        "the filter is full, and does not grow; create it with a larger capacity or an expansion factor"
    )]
    Full,
    /// The allocator or the memory budget rejected an allocation of this many bytes.
    #[error(
        "the filter needs {0} more bytes than are available; \
         free memory, raise the limit or reduce the capacity"
    )]
    OutOfMemory(u64),
    /// Serialized data is truncated, modified or inconsistent. The message names the field.
    #[error("received bad data: {0}")]
    Corrupt(Cow<'static, str>),
    /// Serialized data has a format version that this library does not support.
    #[error("{format} version {version} is not supported; {advice}")]
    Version {
        /// The name of the format.
        format: &'static str,
        /// The version of the data.
        version: u64,
        /// The remedy.
        advice: &'static str,
    },
    /// A payload does not conform to its format.
    #[error("malformed payload: {0}")]
    Payload(String),
    /// A payload of exact lines has a line that is probably a mistake, such as one with trailing
    /// white space.
    #[error("malformed payload: line {line} {flaw}")]
    Untidy {
        /// The 1-based line number.
        line: usize,
        /// The reason, as the predicate of a sentence about the line.
        flaw: &'static str,
    },
    /// The filters of a merge differ in the named parameter.
    #[error(
        "cannot merge filters that differ in {0}; create all of them with the same parameters and seed"
    )]
    Differs(&'static str),
    /// The serialized filter is stale: its server may have lost inserts, so a query could return a
    /// false negative.
    #[error(
        "the filter is stale: it may lack items that its server lost in a crash or a failover; \
         reload it from its source"
    )]
    Stale,
}

/// The precondition that an operation violated; see [`Error::Refused`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rule {
    /// The bit count of a classic filter is out of range.
    #[error("the number of bits must be from 1 to 2^46")]
    Bits,
    /// The hash count of a classic filter is out of range.
    #[error("the number of hashes must be from 1 to 64")]
    Hashes,
    /// The window length is out of range.
    #[error("the window length must be from 1 to 2^32 seconds")]
    WindowLength,
    /// The layout does not support a sliding window.
    #[error("a window needs a plain filter in the blocked layout")]
    WindowLayout,
    /// A sliding window was combined with [`Growth::Fixed`](crate::Growth::Fixed).
    #[error("a filter with a window must be able to grow; set an expansion factor above 0")]
    WindowGrowth,
    /// An initial load or a rebuild was requested for a sliding window.
    #[error("a filter with a window expires its items, and supports no initial load or rebuild")]
    WindowRebuild,
    /// The operation does not support a sliding window.
    #[error("not possible for a filter with a window")]
    HasWindow,
    /// A rebuild is in progress.
    #[error("not possible while the filter is being rebuilt; finish the rebuild first")]
    Rebuilding,
    /// The operation does not support a ribbon filter (a compact list).
    #[error("not possible for a compact list")]
    Compact,
    /// The last rebuild was finished from another filter, and the items inserted during that
    /// rebuild are still in a separate generation.
    #[error(
        "not possible for a filter that is joined from two generations, until its next rebuild"
    )]
    Joined,
    /// Refreshing of expiry times was disabled for a filter without a window.
    #[error("only a filter with a window renews its items")]
    NoRenewal,
    /// The initial load has not finished, so a query could return a false negative.
    #[error("the filter is filling, and cannot be queried until its initial load has finished")]
    Filling,
    /// A takeover requested another size for a rebuild that already has items.
    #[error("the unfinished rebuild has another size, and cannot be resized because it has items")]
    RebuildSize,
    /// Another rebuild would exceed the maximum number of generations.
    #[error("too many rebuilds are unfinished; the limit is 4")]
    TooManyRebuilds,
    /// The id is not that of the rebuild in progress.
    #[error("no rebuild has that id")]
    UnknownRebuild,
    /// A filter in RedisBloom's or valkey-bloom's layout has reached that layout's growth limit.
    #[error("the filter's layout cannot grow further")]
    EndOfGrowth,
    /// An export to Guava's format was requested for another layout.
    #[error("only a filter in Guava's layout can be exported in Guava's format")]
    NotGuava,
    /// The serialized data has another filter type, or an unknown layout.
    #[error("the data is of another filter type, or its layout is unknown")]
    OtherKind,
    /// A mutation invalidated the incremental dump, or the cursor is invalid.
    #[error("the filter changed during the dump, or the cursor belongs to another dump")]
    StaleDump,
    /// The filter is being restored, and chunks are missing.
    #[error("some of the filter's chunks have not arrived")]
    Loading,
    /// A data chunk was supplied for a filter that is fully restored.
    #[error("the filter already has all of its chunks")]
    Complete,
}

impl Rule {
    /// Returns this rule as an error unless `is_satisfied` is true.
    #[inline]
    pub(crate) fn check(self, is_satisfied: bool) -> Result<()> {
        if is_satisfied {
            Ok(())
        } else {
            Err(self.into())
        }
    }
}

/// The error for serialized data that ends too early.
pub(crate) const TRUNCATED: Error = Error::Corrupt(Cow::Borrowed("the data is truncated"));

impl From<bytes::TryGetError> for Error {
    #[cold]
    fn from(error: bytes::TryGetError) -> Self {
        let bytes::TryGetError {
            requested,
            available,
        } = error;
        Self::Corrupt(
            format!(
                "the data is truncated: a field needs {requested} bytes, but {available} remain"
            )
            .into(),
        )
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// Evaluates to `Ok(())` if the condition is true, and otherwise to [`Error::Corrupt`] with a message
/// in the syntax of `format!`.
macro_rules! ensure_valid_data {
    ($is_valid:expr, $($message:tt)+) => {
        if $is_valid {
            Ok(())
        } else {
            Err($crate::error::Error::Corrupt(format!($($message)+).into()))
        }
    };
}

/// Like [`ensure_valid_data`], but with [`Error::Invalid`].
macro_rules! ensure_valid_argument {
    ($is_valid:expr, $($message:tt)+) => {
        if $is_valid {
            Ok(())
        } else {
            Err($crate::error::Error::Invalid(format!($($message)+).into()))
        }
    };
}

pub(crate) use {ensure_valid_argument, ensure_valid_data};
