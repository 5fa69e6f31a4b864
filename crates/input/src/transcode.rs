//! Converts a stream to UTF-8, without replacing the bytes that are invalid in its encoding.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Ends the output at malformed input. No UTF-8 text contains it, so the reader of the output reports
/// an error with the line number. A replacement character could also be a part of the text.
const MALFORMED_INPUT_BYTE: u8 = 0xff;

pub struct Transcoder<R> {
    source: R,
    decoder: Decoder,
    output: VecDeque<u8>,
    has_ended: bool,
}

impl<R: BufRead> Transcoder<R> {
    pub fn new(source: R, encoding: &'static Encoding) -> Self {
        Self {
            source,
            decoder: encoding.new_decoder_without_bom_handling(),
            output: VecDeque::new(),
            has_ended: false,
        }
    }

    /// Reads from the source once, and replaces `output` with the result.
    fn decode_next_read(&mut self) -> io::Result<()> {
        let input = self.source.fill_buf()?;
        let is_last = input.is_empty();
        let max_len = self
            .decoder
            .max_utf8_buffer_length_without_replacement(input.len());
        let mut text = vec![0; max_len.expect("a read is far shorter than usize::MAX")];
        let (result, input_len, text_len) = self
            .decoder
            .decode_to_utf8_without_replacement(input, &mut text, is_last);
        self.source.consume(input_len);
        text.truncate(text_len);
        let is_malformed = matches!(result, DecoderResult::Malformed(..));
        text.extend(is_malformed.then_some(MALFORMED_INPUT_BYTE));
        self.has_ended = is_last || is_malformed;
        self.output = text.into();
        Ok(())
    }
}

impl<R: BufRead> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.is_empty() && !self.has_ended {
            self.decode_next_read()?;
        }
        self.output.read(buffer)
    }
}
