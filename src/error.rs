//! Command errors and their reply texts.
//!
//! Clients match some texts exactly: RedisBloom's, and the fragments of [`ErrorKind`]. No other
//! message may contain one of those fragments.

use std::borrow::Cow;

use bloomgate_filter::embed::LossCause;
use bloomgate_filter::{Error as FilterError, Rule};
use bloomgate_protocol::errors::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{}", format_filter_error(.0))]
    Filter(#[from] FilterError),
    /// A bulk command failed after it had processed this many items.
    #[error("{0}; the first {1} items were inserted")]
    PartialBatch(Box<Error>, usize),
    /// An error with the text that another module uses for it. That reply has no error code.
    #[error("{1}")]
    CompatMessage(Box<Error>, &'static str),
    #[error("wrong number of arguments")]
    WrongArity,
    #[error("Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("Keys in request don't hash to the same slot")]
    CrossSlot,
    #[error("{}", ErrorKind::NotFound.fragment())]
    NotFound,
    #[error("{}", ErrorKind::AlreadyExists.fragment())]
    AlreadyExists,
    /// The filter has reached its layer limit. As in RedisBloom, the reply has no error code.
    #[error("Maximum expansions reached")]
    LayerLimit,
    #[error("the filter has no WINDOW; ROTATE requires one")]
    NoWindow,
    /// A data chunk is corrupt, or does not belong to the dump that the key is loading.
    #[error("{}", format_filter_error(.0))]
    ChunkRejected(FilterError),
    #[error(
        "the filter has diverged from its primary or AOF, and its parameters are unknown; reload it with REBUILD START error capacity"
    )]
    Diverged,
    #[error("writes are paused; CLIENT PAUSE must follow a transaction's filter writes")]
    WritesPaused,
    #[error(
        "{} to the filter since it was loaded; omit UNTOUCHED to replace their items",
        ErrorKind::Dirty.fragment()
    )]
    Dirty,
    /// A result would be negative, and the filter may have lost items.
    #[error(
        "the filter {key} {}: {} {age_seconds} s ago; reload it from its source \
         (bloomgate load --replace --from-command), or accept the loss with SETSTALE key NO",
        ErrorKind::Stale.fragment(),
        describe_cause(*cause)
    )]
    Stale {
        key: String,
        cause: LossCause,
        age_seconds: u64,
    },
    /// An argument is malformed or out of range, or the command is not allowed in this context.
    #[error("{0}")]
    InvalidArgument(Cow<'static, str>),
    #[error("{} {option}; expected {expected}", ErrorKind::UnknownOption.fragment())]
    UnknownOption { option: String, expected: String },
    #[error("the key is locked by a forkless save; retry the command")]
    KeyLocked,
    #[error("internal error in Bloomgate; please report it with the server's log")]
    Internal,
}

impl Error {
    #[cold]
    pub fn from_unknown_option(arg: &[u8], expected: impl Into<String>) -> Self {
        Self::UnknownOption {
            option: quote_arg(arg),
            expected: expected.into(),
        }
    }

    /// Returns an error that states `requirement`, and the argument `arg` that violates it.
    #[cold]
    pub fn from_invalid_value(requirement: &str, arg: &[u8]) -> Self {
        format!("{requirement}; got {}", quote_arg(arg)).into()
    }

    /// Returns an error that states `rule`, and the argument `arg` that violates it.
    #[cold]
    pub fn from_violated_rule(rule: Rule, arg: &[u8]) -> Self {
        Self::from_invalid_value(&format_rule(rule), arg)
    }

    #[cold]
    pub fn with_compat_message(self, message: &'static str) -> Self {
        Self::CompatMessage(Box::new(self), message)
    }

    fn code(&self) -> &'static str {
        match self {
            Self::Filter(FilterError::OutOfMemory(_)) => "OOM",
            Self::PartialBatch(cause, _) => cause.code(),
            Self::Stale { .. } => "STALE",
            Self::WrongType => "WRONGTYPE",
            Self::CrossSlot => "CROSSSLOT",
            _ => "ERR",
        }
    }

    /// Returns the error that a `PartialBatch` or a `CompatMessage` wraps, and otherwise `self`.
    pub fn root_cause(&self) -> &Self {
        match self {
            Self::PartialBatch(cause, _) | Self::CompatMessage(cause, _) => cause,
            _ => self,
        }
    }

    /// Returns true if the same command would succeed on keys with other contents. The remaining
    /// errors mean that this server lacks the memory, or cannot decode the command.
    pub fn depends_on_key_state(&self) -> bool {
        match self {
            Self::PartialBatch(cause, _) | Self::CompatMessage(cause, _) => {
                cause.depends_on_key_state()
            }
            Self::Filter(FilterError::Refused(rule)) => rule_depends_on_key_state(*rule),
            Self::Filter(error) => matches!(
                error,
                FilterError::Full | FilterError::Differs(_) | FilterError::Invalid(_)
            ),
            Self::WrongType
            | Self::CrossSlot
            | Self::NotFound
            | Self::AlreadyExists
            | Self::LayerLimit
            | Self::NoWindow
            | Self::ChunkRejected(_)
            | Self::Diverged
            | Self::Stale { .. }
            | Self::Dirty => true,
            Self::WrongArity
            | Self::InvalidArgument(_)
            | Self::UnknownOption { .. }
            | Self::WritesPaused
            | Self::KeyLocked
            | Self::Internal => false,
        }
    }

    /// Returns the complete error reply of the command `command_name`.
    pub fn format_reply(&self, command_name: &str) -> String {
        match self {
            Self::WrongArity => format!("ERR {self} for '{command_name}' command"),
            Self::CompatMessage(..) | Self::LayerLimit => self.to_string(),
            _ => format!("{} {self}", self.code()),
        }
    }
}

impl From<Rule> for Error {
    fn from(rule: Rule) -> Self {
        Self::Filter(rule.into())
    }
}

impl From<&'static str> for Error {
    fn from(message: &'static str) -> Self {
        Self::InvalidArgument(message.into())
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::InvalidArgument(message.into())
    }
}

/// Quotes a client's argument for an error message. It is truncated, since it can be a whole
/// payload. Spaces are escaped like unprintable bytes, so that the result cannot contain a fragment
/// of [`ErrorKind`].
pub fn quote_arg(arg: &[u8]) -> String {
    const MAX_QUOTED_BYTES: usize = 40;
    let prefix = &arg[..arg.len().min(MAX_QUOTED_BYTES)];
    let escaped = prefix.escape_ascii().to_string().replace(' ', r"\x20");
    let ellipsis = if prefix.len() < arg.len() { "..." } else { "" };
    format!("'{escaped}'{ellipsis}")
}

/// Joins `names` as "A, B or C".
pub fn format_alternatives(names: &[&str]) -> String {
    match names {
        [leading @ .., last] if !leading.is_empty() => format!("{} or {last}", leading.join(", ")),
        _ => names.concat(),
    }
}

fn describe_cause(cause: LossCause) -> &'static str {
    match cause {
        LossCause::Restart => "a restart from files that may lack the last writes occurred",
        LossCause::Promotion => "a promotion of a replica that may lack the last writes occurred",
        LossCause::Command => "SETSTALE or an import marked it",
    }
}

fn rule_depends_on_key_state(rule: Rule) -> bool {
    match rule {
        Rule::WindowRebuild
        | Rule::HasWindow
        | Rule::Rebuilding
        | Rule::Compact
        | Rule::Joined
        | Rule::Filling
        | Rule::RebuildSize
        | Rule::TooManyRebuilds
        | Rule::UnknownRebuild
        | Rule::EndOfGrowth
        | Rule::NotGuava
        | Rule::StaleDump
        | Rule::Loading
        | Rule::Complete => true,
        Rule::Bits
        | Rule::Hashes
        | Rule::WindowLength
        | Rule::WindowLayout
        | Rule::WindowGrowth
        | Rule::NoRenewal
        | Rule::OtherKind => false,
    }
}

/// Formats a library error with the names of commands and options, which the library does not know.
fn format_filter_error(error: &FilterError) -> String {
    match error {
        FilterError::Full => format!("non scaling filter {}", ErrorKind::Full.fragment()),
        FilterError::Refused(rule) => format_rule(*rule),
        FilterError::Untidy { .. } => format!(
            "{error}; send a file as TEXT, which trims its lines, or exact bytes as PREFIXED"
        ),
        FilterError::Differs(parameter) => format!(
            "cannot merge filters that differ in {parameter}; create all of them with the same parameters and SEED"
        ),
        _ => error.to_string(),
    }
}

fn format_rule(rule: Rule) -> String {
    match rule {
        Rule::Bits => "BITS must be from 1 to 2^46".into(),
        Rule::Hashes => "HASHES must be from 1 to 64".into(),
        Rule::WindowLength => "WINDOW must be from 1 to 2^32 seconds".into(),
        Rule::WindowLayout => "WINDOW needs a standard Bloom filter in the BLOCKED layout".into(),
        Rule::WindowGrowth => {
            "a filter with a WINDOW must scale; omit NONSCALING, and use an EXPANSION above 0".into()
        }
        Rule::WindowRebuild => {
            "a filter with a WINDOW expires its items, and supports neither REBUILD nor FILLING".into()
        }
        Rule::HasWindow => "the operation is not supported for a filter with a WINDOW".into(),
        Rule::Rebuilding => {
            "the operation is not supported while the filter is rebuilding; run REBUILD FINISH first".into()
        }
        Rule::Compact => {
            "the operation is not supported for a compact list (a static filter in the COMPACT layout)".into()
        }
        Rule::Joined => {
            "the operation is not supported for a filter that was finished FROM another key during inserts, until its next REBUILD".into()
        }
        Rule::NoRenewal => "NORENEW needs a WINDOW".into(),
        Rule::Filling => format!(
            "the filter {}, and cannot be queried until REBUILD FINISH",
            ErrorKind::Initializing.fragment()
        ),
        Rule::RebuildSize => format!(
            "the unfinished rebuild {}, and already contains items; run START without error and capacity, and resize in the next rebuild",
            ErrorKind::RebuildSizeMismatch.fragment()
        ),
        Rule::TooManyRebuilds => {
            "the filter has reached the limit of four rebuilds that are full and unfinished; load a new key and RENAME it".into()
        }
        Rule::UnknownRebuild => format!(
            "{}; run REBUILD START again and reload every item",
            ErrorKind::UnknownRebuildId.fragment()
        ),
        Rule::EndOfGrowth => {
            "the filter's layout cannot grow further; convert the filter to the native layout with REBUILD".into()
        }
        Rule::NotGuava => {
            "only a filter that was imported, or created with LAYOUT GUAVA, has Guava's bits".into()
        }
        Rule::OtherKind => {
            "the dump is of another filter type; use LOADCHUNK with the prefix (BF, CBF or CF) that SCANDUMP had".into()
        }
        Rule::StaleDump => format!(
            "{}, or the cursor belongs to another dump; start again from 0, or dump a COPY",
            ErrorKind::DumpInvalidated.fragment()
        ),
        Rule::Loading => {
            "the filter is still loading; send its remaining chunks with LOADCHUNK, or DEL it".into()
        }
        Rule::Complete => "the filter is complete; load a dump into a key that does not exist".into(),
    }
}
