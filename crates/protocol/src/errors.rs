//! The module's error replies that clients act on.
//!
//! Released clients recognise these errors by a fragment of their text, so each fragment is frozen.
//! The module builds its messages from [`ErrorKind::fragment`], and may change the text around one.

/// An error reply of the module that a client can handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The key does not exist. The fragment is the whole message.
    NotFound,
    /// The key already has a filter. The fragment is the whole message.
    AlreadyExists,
    /// The server does not know an option. The message starts with the fragment.
    UnknownOption,
    /// A dump's cursor is no longer valid.
    DumpInvalidated,
    /// `REBUILD FINISH` or `TAKEOVER` names no unfinished rebuild.
    UnknownRebuildId,
    /// `REBUILD START` cannot resize an unfinished rebuild that has items.
    RebuildSizeMismatch,
    /// `REBUILD START ... UNTOUCHED` found inserts that did not come from a loader.
    Dirty,
    /// The filter's initial load is unfinished, so it rejects queries.
    Initializing,
    /// The filter is at its capacity, and does not grow.
    Full,
    /// A result would be negative, and the filter may have lost items. The reply's code is `STALE`.
    Stale,
}

impl ErrorKind {
    const ALL: [Self; 10] = [
        Self::NotFound,
        Self::AlreadyExists,
        Self::UnknownOption,
        Self::DumpInvalidated,
        Self::UnknownRebuildId,
        Self::RebuildSizeMismatch,
        Self::Dirty,
        Self::Initializing,
        Self::Full,
        Self::Stale,
    ];

    /// Returns the text that identifies this error.
    pub const fn fragment(self) -> &'static str {
        match self {
            Self::NotFound => "not found",
            Self::AlreadyExists => "item exists",
            Self::UnknownOption => "unknown option",
            Self::DumpInvalidated => "the filter changed during the dump",
            Self::UnknownRebuildId => "no rebuild has that id",
            Self::RebuildSizeMismatch => "has another size",
            Self::Dirty => "others have added",
            Self::Initializing => "is filling",
            Self::Full => "is full",
            Self::Stale => "may lack items",
        }
    }

    /// Classifies an error reply by its `message`, which excludes the code (such as `ERR`).
    pub fn from_message(message: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| match kind {
            Self::NotFound | Self::AlreadyExists => message == kind.fragment(),
            // It precedes the remaining kinds, since its message quotes the client's own text.
            Self::UnknownOption => message.starts_with(kind.fragment()),
            _ => message.contains(kind.fragment()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_of_release_0_2_0_are_classified() {
        use ErrorKind::*;
        for (message, expected) in [
            ("not found", Some(NotFound)),
            ("filter was not found", None),
            ("item exists", Some(AlreadyExists)),
            ("unknown option 'is full'; expected NX", Some(UnknownOption)),
            (
                "non scaling filter is full; the first 3 items went in",
                Some(Full),
            ),
            (
                "no rebuild has that id; START again and reload every item",
                Some(UnknownRebuildId),
            ),
            (
                "the unfinished rebuild has another size, and items",
                Some(RebuildSizeMismatch),
            ),
            (
                "others have added to the filter since it was loaded",
                Some(Dirty),
            ),
            (
                "the filter is filling, and cannot answer until a REBUILD FINISH",
                Some(Initializing),
            ),
            (
                "the filter changed during the dump, or the cursor is not its own",
                Some(DumpInvalidated),
            ),
            ("bad capacity", None),
        ] {
            assert_eq!(ErrorKind::from_message(message), expected, "{message}");
        }
    }
}
