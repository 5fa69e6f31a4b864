//! The error that a parser returns for malformed input.

/// Malformed input. The reader converts `offset` to a line number when it formats the message.
pub struct ParseError {
    /// The byte offset within the block, or `None` if the error applies to the whole source.
    pub offset: Option<usize>,
    /// A predicate that follows "line 7" if `offset` is set, and a complete sentence otherwise.
    pub reason: String,
}

impl ParseError {
    /// Creates an error for the line that contains `offset`.
    pub fn for_line(offset: usize, reason: impl Into<String>) -> Self {
        Self {
            offset: Some(offset),
            reason: reason.into(),
        }
    }

    /// Creates an error for the whole source.
    pub fn for_source(reason: impl Into<String>) -> Self {
        Self {
            offset: None,
            reason: reason.into(),
        }
    }
}

/// The text of a source is not valid in its format or its encoding.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTextError(pub(crate) String);
