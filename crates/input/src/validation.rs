//! Checks that a source's bytes are text, and explains the likely cause if they are not.

use bloomgate_filter::embed::text::{TextError, find_text_error};

use crate::error::ParseError;
use crate::options::TextEncoding;

#[derive(Clone, Copy)]
pub struct TextValidator {
    /// True if invalid UTF-8 is accepted, and only LF terminates a line.
    pub is_exact: bool,
    /// The encoding from which the text was converted, unless that is UTF-8.
    pub source_encoding: Option<TextEncoding>,
    /// True once the text has had a valid multi-byte character.
    pub has_non_ascii_text: bool,
}

impl TextValidator {
    /// Rejects NUL bytes and encoding errors. Returns `bytes` without a trailing incomplete UTF-8
    /// sequence, which the next read may complete unless this one `is_last`.
    pub fn validate_text<'a>(
        &mut self,
        bytes: &'a [u8],
        is_last: bool,
    ) -> Result<&'a [u8], ParseError> {
        let text = &bytes[..self.measure_valid_text(bytes, is_last)?];
        self.has_non_ascii_text = self.has_non_ascii_text || !text.is_ascii();
        Ok(text)
    }

    fn measure_valid_text(&self, bytes: &[u8], is_last: bool) -> Result<usize, ParseError> {
        let is_incomplete = |suffix: &[u8]| {
            !is_last && str::from_utf8(suffix).is_err_and(|error| error.error_len().is_none())
        };
        let mut text_error = find_text_error(bytes);
        if self.source_encoding == Some(TextEncoding::Ascii) && !bytes.is_ascii() {
            let offset = bytes.iter().position(|byte| !byte.is_ascii());
            text_error = offset.map(|offset| (offset, TextError::NotUtf8));
        }
        let Some((offset, error)) = text_error else {
            return Ok(bytes.len());
        };
        let reason = match (error, self.source_encoding) {
            (TextError::Nul, _) => format!(
                "{error}; for UTF-16 without a byte-order mark, pass --encoding utf-16le or utf-16be"
            ),
            (_, None) if self.is_exact => return Ok(bytes.len()),
            _ if is_incomplete(&bytes[offset..]) => return Ok(offset),
            (_, Some(encoding)) => format!(
                "is not {}, so the input is damaged or needs a different --encoding",
                encoding.name()
            ),
            (_, None) if self.has_non_ascii_text || has_multibyte_character(bytes) => format!(
                "{error}, although other lines are; pass --exact to load the bytes of each line unchanged"
            ),
            (_, None) => format!(
                "{error}; name the file's encoding, as in --encoding windows-1252, or pass --exact if \
                 its lines have different encodings"
            ),
        };
        Err(ParseError::for_line(offset, reason))
    }
}

fn has_multibyte_character(bytes: &[u8]) -> bool {
    bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii())
}
