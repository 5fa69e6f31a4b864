//! Parses consecutive blocks of a file on all cores, speculatively.
//!
//! The text is cut after line feeds, and each block gets a copy of the parser. A block's result is
//! used only if every block before it was parsed completely and left its parser's state unchanged, so
//! that the cut was between two records. The rest, and every error, is left to the sequential parser.
//! The output is therefore the same as without threads.

use std::num::NonZeroUsize;
use std::{iter, thread};

use memchr::memrchr;
use rayon::prelude::*;

use crate::block::Block;
use crate::formats::Parser;
use crate::sink::ItemSink;
use crate::validation::TextValidator;

/// The blocks of one round for each core. With more than one, an idle thread can steal work.
const BLOCKS_PER_CORE: usize = 4;
/// Bounds the memory of one round.
const MAX_BLOCK_COUNT: usize = 32;
/// The maximum number of sequential blocks after a failed round. It is reached in a file whose
/// records span lines, where most rounds fail.
const MAX_BACKOFF_BLOCKS: usize = 1_024;

pub struct ParallelParser {
    /// The number of blocks in a round.
    pub block_count: usize,
    /// The copies of the parser, which keep their buffers between rounds.
    parsers: Vec<Parser>,
    /// The number of sequential blocks before the next round, and after the next failed one.
    remaining_backoff: usize,
    next_backoff: usize,
}

impl ParallelParser {
    /// Returns `None` on a single core.
    pub fn new() -> Option<Self> {
        let core_count = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        (core_count > 1).then(|| Self {
            block_count: (BLOCKS_PER_CORE * core_count).min(MAX_BLOCK_COUNT),
            parsers: Vec::new(),
            // A file of one block starts no thread.
            remaining_backoff: 2,
            next_backoff: 1,
        })
    }

    /// Returns true if the next blocks should be parsed by a round, with copies of `parser`.
    pub fn prepare_round(&mut self, parser: &Parser) -> bool {
        if self.remaining_backoff > 0 {
            self.remaining_backoff -= 1;
            return false;
        }
        self.parsers.retain(|copy| copy.has_same_state(parser));
        let missing_count = self.block_count - self.parsers.len();
        self.parsers
            .extend(iter::from_fn(|| parser.try_fork()).take(missing_count));
        !self.parsers.is_empty()
    }

    /// Parses the leading blocks of `text`, at which `parser` would continue. Returns a sink for each
    /// block that is known to be correct, and their total length.
    pub fn parse_round<S: ItemSink + Send>(
        &mut self,
        mut text: &[u8],
        block_bytes: usize,
        parser: &Parser,
        validator: &mut TextValidator,
        create_sink: impl Fn() -> S + Sync,
    ) -> (Vec<S>, usize) {
        let cut_block = || {
            let last_offset = memrchr(b'\n', &text[..text.len().min(block_bytes)])?;
            text.split_off(..=last_offset)
        };
        let blocks: Vec<&[u8]> = iter::from_fn(cut_block).take(self.block_count).collect();
        let initial_validator = *validator;
        let results: Vec<_> = (self.parsers.par_iter_mut().zip(&blocks))
            .map(|(copy, bytes)| {
                let (mut sink, mut validator) = (create_sink(), initial_validator);
                let block = Block {
                    text: validator.validate_text(bytes, false).ok()?,
                    is_last: false,
                    is_full: false,
                };
                let consumed_len = copy.parse_block(block, &mut sink).ok()?;
                (consumed_len == bytes.len() && copy.has_same_state(parser))
                    .then_some((sink, validator))
            })
            .collect();
        let mut sinks = Vec::new();
        for (sink, block_validator) in results.into_iter().map_while(|result| result) {
            validator.has_non_ascii_text |= block_validator.has_non_ascii_text;
            sinks.push(sink);
        }
        if sinks.len() == self.block_count {
            self.next_backoff = 1;
        } else {
            self.parsers.clear();
            self.remaining_backoff = self.next_backoff;
            self.next_backoff = (2 * self.next_backoff).min(MAX_BACKOFF_BLOCKS);
        }
        let consumed_len = blocks[..sinks.len()].iter().map(|block| block.len()).sum();
        (sinks, consumed_len)
    }
}
