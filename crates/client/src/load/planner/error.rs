//! The reasons for which the planner rejects a load.

use bloomgate_protocol::family::Family;
use indicatif::HumanCount;

use crate::spec::ParameterMismatch;

/// An input with a lower percentage of the filter's distinct items is assumed to be truncated.
pub const MIN_DISTINCT_PERCENT: u64 = 80;

/// A rejected load. Each `String` is the name of the filter or its file.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    ParameterMismatch(#[from] ParameterMismatch),
    /// No compact filter has the requested false-positive rate.
    #[error(transparent)]
    InvalidParameter(#[from] bloomgate_filter::Error),
    #[error("{0} has a window or an unfinished load, which only a server supports; `import` it")]
    RequiresServer(String),
    #[error(
        "{0} exists; give --replace to make it a compact filter of this input, or leave out \
         --compact to add to it"
    )]
    CompactRequiresReplace(String),
    #[error(
        "{0} is a {family} filter, and a compact filter cannot delete items; use another key",
        family = .1.name()
    )]
    CompactMultiset(String, Family),
    #[error("{0} has a window, in which items expire automatically; leave out --replace")]
    ReplaceWindow(String),
    /// The filter has an initial load that this input may not finish.
    #[error(
        "{} {name} is filling: another load began it, and is still running or has failed, or the \
         key has diverged. Unless a load is running, load the whole input with --replace",
        describe_inserts(*inserted_count)
    )]
    UnfinishedInitialLoad {
        name: String,
        /// `None` if the load was rejected before it inserted any item.
        inserted_count: Option<u64>,
    },
    /// The load failed at least one safety check.
    #[error("{}", format_violations(.0, .1))]
    Unsafe(String, Vec<SafetyViolation>),
}

/// A failed safety check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SafetyViolation {
    /// The input has no items.
    EmptyInput,
    /// The input has under 80% of the filter's distinct items.
    Shrink {
        input_count: u64,
        stored_count: u64,
        /// True if the filter's layout cannot exclude duplicates from `stored_count`.
        includes_duplicates: bool,
    },
    /// The input is a stream, whose truncation cannot be detected.
    Stream,
    /// The filter has items that did not come from its last full load.
    Dirty,
    /// The filter has lost items that may be newer than the input.
    Stale,
    /// The filter has the layout of the named external system, which a rebuild does not keep.
    LayoutChange(&'static str),
    /// `--replace` has no `--error`, and the filter does not exist.
    MissingFilter,
    /// `--replace` has no `--error`, and the filter has diverged, so its parameters are unknown.
    DivergedFilter,
}

impl SafetyViolation {
    /// Returns the problem and its remedy, for the filter `name`.
    fn format_message(self, name: &str) -> String {
        const MISSING_FP_RATE: &str = "so --replace has no false-positive rate to keep; \
            give --error, and any of --compact, --counting, --cuckoo, --shards and --ttl that the \
            filter had";
        match self {
            Self::EmptyInput => format!(
                "the input has no items, so every lookup in {name} would be negative; check its \
                 source, or give --allow empty if the set is empty"
            ),
            Self::Shrink {
                input_count,
                stored_count,
                includes_duplicates,
            } => {
                let caveat = if includes_duplicates {
                    " (in RedisBloom's cuckoo layout, that count includes duplicates)"
                } else {
                    ""
                };
                format!(
                    "the input has {} distinct items, under {MIN_DISTINCT_PERCENT}% of the {} in \
                     {name}{caveat}; check that the input is correct and complete, and if so give \
                     --allow shrink",
                    HumanCount(input_count),
                    HumanCount(stored_count),
                )
            }
            Self::Stream => "the input is a stream, which appears complete even if its producer \
                failed; run the producer with --from-command, load a file, or give --allow pipe"
                .to_owned(),
            Self::Dirty => format!(
                "others have added to {name} since its last full load (an application, or `load` \
                 without --replace), or it has no record of that load, so the input may lack some \
                 of its items; run the export with --from-command, or give --allow adds if the \
                 input has them all"
            ),
            Self::Stale => format!(
                "{name} is stale, and the input may lack the items that it has lost; run the \
                 export with --from-command, or give --allow adds if the input has them all"
            ),
            Self::LayoutChange(system) => format!(
                "{name} has {system}'s layout, and {system} could not read it after a reload; \
                 give --allow layout to accept that"
            ),
            Self::MissingFilter => format!("{name} does not exist, {MISSING_FP_RATE}"),
            Self::DivergedFilter => {
                format!("{name} has diverged from its primary or AOF, {MISSING_FP_RATE}")
            }
        }
    }
}

fn describe_inserts(inserted_count: Option<u64>) -> String {
    match inserted_count {
        Some(count) => format!("added {} items, but", HumanCount(count)),
        None => "nothing was added, because".to_owned(),
    }
}

fn format_violations(name: &str, violations: &[SafetyViolation]) -> String {
    let messages: Vec<String> = violations
        .iter()
        .map(|violation| violation.format_message(name))
        .collect();
    messages.join("\n  and ")
}
