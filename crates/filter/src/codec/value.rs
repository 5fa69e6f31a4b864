//! A filter that is either complete or partially restored. Both states can be saved and restored.

use super::decoder::{ChunkDecoder, ExpectedOffset, overwrite_compat_range};
use super::dump::Emit;
use super::frame::get_checksum;
use super::short_form;
use super::table_codec::{RdbReader, TableCodec, is_compat};
use crate::engine::filter::Engine;
use crate::engine::loss_event::LossEvent;
use crate::engine::stats::Totals;
use crate::error::{Result, Rule, TRUNCATED};
use crate::storage::background;
use crate::storage::budget::Budget;

/// A complete or partially restored filter.
#[derive(Debug)]
pub enum Value<F> {
    /// All chunks have arrived.
    Ready(Engine<F>),
    /// Chunks are missing, so a query could return a false negative.
    Loading(Box<ChunkDecoder<F>>),
}

impl<F: TableCodec> Value<F> {
    /// Returns the filter, or [`Rule::Loading`] if chunks are missing.
    #[inline]
    pub fn ready(&self) -> Result<&Engine<F>> {
        match self {
            Self::Ready(filter) => Ok(filter),
            Self::Loading(_) => Err(Rule::Loading.into()),
        }
    }

    /// Returns the filter mutably, or [`Rule::Loading`] if chunks are missing.
    #[inline]
    pub fn ready_mut(&mut self) -> Result<&mut Engine<F>> {
        match self {
            Self::Ready(filter) => Ok(filter),
            Self::Loading(_) => Err(Rule::Loading.into()),
        }
    }

    /// Returns the memory, item count and capacity.
    #[inline(always)]
    pub fn totals(&self) -> Totals {
        match self {
            Self::Ready(filter) => filter.totals(),
            Self::Loading(decoder) => decoder.totals(),
        }
    }

    /// Returns true if RedisBloom could represent this value without conversion.
    pub fn is_compat(&self) -> bool {
        match self {
            Self::Ready(filter) => {
                is_compat(&filter.current) && filter.ensure_single_generation().is_ok()
            }
            Self::Loading(decoder) => decoder.is_compat,
        }
    }

    /// Stores a data chunk that was dumped with `cursor`. The last missing chunk makes the value
    /// `Ready`.
    pub fn load_chunk(&mut self, cursor: u64, chunk: &[u8]) -> Result<()> {
        let Self::Loading(decoder) = self else {
            return Err(Rule::Complete.into());
        };
        decoder.accept(cursor, chunk)?;
        self.finish_if_complete();
        Ok(())
    }

    /// Like [`Self::load_chunk`], for a chunk that RedisBloom has already accepted.
    ///
    /// RedisBloom treats a filter as complete once it has the header. If it saves during a restore,
    /// the remaining chunks therefore arrive for a `Ready` value. It also accepts empty chunks.
    pub fn load_replayed_chunk(&mut self, cursor: u64, chunk: &[u8]) -> Result<()> {
        match self {
            _ if chunk.is_empty() => Ok(()),
            Self::Ready(filter) => overwrite_compat_range(filter, cursor, chunk),
            Self::Loading(_) => self.load_chunk(cursor, chunk),
        }
    }

    /// Completes a restore of RedisBloom chunks, treating the missing ranges as zeroes. This serves
    /// to replay an insert that RedisBloom accepted during the restore.
    pub fn end_compat_load(&mut self) -> Result<()> {
        if let Self::Loading(decoder) = self
            && decoder.is_compat
        {
            decoder.complete_with_zeroes()?;
            self.finish_if_complete();
        }
        Ok(())
    }

    /// Replaces `self` with `new_value`, and frees the old value asynchronously.
    pub fn replace(&mut self, new_value: Self) {
        let old_value = std::mem::replace(self, new_value);
        background::free_async(old_value.totals().memory_bytes, old_value);
    }

    fn finish_if_complete(&mut self) {
        if let Self::Loading(decoder) = self
            && let Some(filter) = decoder.take_complete()
        {
            *self = Self::Ready(filter);
        }
    }

    /// Calls `emit` with every chunk, starting with the header. Equal values produce equal chunks. A
    /// complete filter is saved as if it were marked stale with `unapplied_event`.
    pub fn save(&self, unapplied_event: Option<LossEvent>, emit: Emit) {
        match self {
            Self::Ready(filter) => filter.save_with_event(unapplied_event, emit),
            Self::Loading(decoder) => decoder.save(emit),
        }
    }

    /// Like [`save`](Self::save), but a small filter is a single chunk, which depends on the form of
    /// its tables and which only [`restore`](Self::restore) accepts.
    pub fn save_compactly(&self, unapplied_event: Option<LossEvent>, emit: &mut dyn FnMut(&[u8])) {
        if let Self::Ready(filter) = self
            && let Some(bytes) = short_form::encode(filter, unapplied_event)
        {
            emit(&bytes);
        } else {
            self.save(unapplied_event, &mut |_, chunk| emit(chunk));
        }
    }

    /// Calls `update_digest` with each chunk's checksum, which is much faster to digest than the
    /// chunk.
    pub fn digest(&self, unapplied_event: Option<LossEvent>, update_digest: &mut dyn FnMut(&[u8])) {
        self.save(unapplied_event, &mut |_, chunk| {
            update_digest(get_checksum(chunk))
        });
    }

    /// Decodes the output of [`save`](Self::save) or [`save_compactly`](Self::save_compactly),
    /// calling `read_chunk` exactly once for each chunk.
    pub fn restore<B: AsRef<[u8]>>(
        mut read_chunk: impl FnMut() -> Option<B>,
        budget: Budget,
    ) -> Result<Self> {
        let header = read_chunk().ok_or(TRUNCATED)?;
        if let Some(filter) = short_form::decode(header.as_ref(), budget)? {
            return Ok(Self::Ready(filter));
        }
        let (mut decoder, saved_bytes) = ChunkDecoder::from_header(header.as_ref(), budget)?;
        while decoder.received_bytes < saved_bytes {
            let chunk = read_chunk().ok_or(TRUNCATED)?;
            decoder.accept_frame(ExpectedOffset::Any, chunk.as_ref())?;
        }
        Ok(match decoder.take_complete() {
            Some(filter) => Self::Ready(filter),
            None => Self::Loading(Box::new(decoder)),
        })
    }

    /// Decodes a RedisBloom RDB value with the encoding version `version`.
    pub fn restore_compat(
        reader: &mut impl RdbReader,
        version: u64,
        budget: Budget,
    ) -> Result<Self> {
        let generation = F::read_compat_value(reader, version, budget)?;
        Ok(Self::Ready(Engine::from_parts(generation, None)))
    }

    /// Returns a deep copy, if `budget` allows it.
    pub fn try_clone(&self, budget: Budget) -> Result<Self> {
        if let Self::Ready(filter) = self {
            return filter.try_clone(budget).map(Self::Ready);
        }
        let mut copy: Option<Result<ChunkDecoder<F>>> = None;
        self.save(None, &mut |cursor, chunk| {
            copy = Some(match copy.take() {
                None => ChunkDecoder::new(cursor, chunk, budget),
                Some(Ok(mut decoder)) => decoder.accept(cursor, chunk).map(|()| decoder),
                Some(failure) => failure,
            });
        });
        Ok(Self::Loading(Box::new(copy.ok_or(TRUNCATED)??)))
    }
}
