//! Passes over a list of sources: counting their items, and reading them in batches.

use std::io::Read;
use std::iter;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use bloomgate_protocol::shards::Routing;

use crate::batch::Batch;
use crate::block::BLOCK_BYTES;
use crate::decode;
use crate::distinct::DistinctCounter;
use crate::options::{Operation, ReadOptions};
use crate::producer::Producer;
use crate::progress::{NoProgress, ProgressListener, ProgressReader};
use crate::reader::BlockReader;
use crate::sink::ItemSink;
use crate::source::{self, Source};

/// The number of batches to send before waiting for a reply. Pipelining suits only callers that do
/// not need to know which batch an error affected.
pub const MAX_PIPELINED_BATCHES: usize = 8;
/// The maximum size of one read, for any number of shards.
const MAX_BLOCK_BYTES: usize = 1 << 20;

/// The number of items in an input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItemCounts {
    /// The number of items, including duplicates.
    pub total: u64,
    /// The estimated number of distinct items, or `None` if they were not counted.
    pub distinct: Option<u64>,
}

/// The sources of one operation's items, with the options to parse them.
#[derive(Clone)]
pub struct Input {
    sources: Vec<Source>,
    options: ReadOptions,
    operation: Operation,
}

impl Input {
    /// Opens `options.paths`, and parses each regular file up to its first item. A missing file or
    /// a wrong format is therefore reported before the caller modifies a filter.
    pub fn open(options: &ReadOptions, operation: Operation) -> Result<Self> {
        let input = Self {
            sources: Source::from_paths(&options.paths)?,
            options: options.clone(),
            operation,
        };
        for file in input.sources.iter().filter(|source| source.is_file()) {
            let mut counter = ItemCounter::default();
            input.read_source(file, BLOCK_BYTES, Arc::new(NoProgress), |reader| {
                Ok(reader.read_block(&mut counter)? && counter.item_count == 0)
            })?;
        }
        Ok(input)
    }

    /// Creates the input of a load from the standard output of the shell `command`, which runs once
    /// per pass. `options.paths` is ignored.
    pub fn from_command(command: &str, options: &ReadOptions) -> Self {
        Self {
            sources: vec![Source::Command(command.to_owned())],
            options: options.clone(),
            operation: Operation::Load,
        }
    }

    /// Returns true if a source is standard input, a pipe or a device. A stream can be read only
    /// once, and its truncation cannot be detected.
    pub fn has_stream(&self) -> bool {
        self.sources
            .iter()
            .any(|source| matches!(source, Source::Stream(_)))
    }

    /// Returns true if a shell command produces the items, which are then as recent as the pass.
    pub fn is_command(&self) -> bool {
        matches!(self.sources[..], [Source::Command(_)])
    }

    /// Returns the sum of the file sizes, or `None` unless every source is a regular file.
    pub fn total_bytes(&self) -> Option<u64> {
        self.sources.iter().map(Source::file_bytes).sum()
    }

    /// Fails if a file was modified or replaced after [`open`](Self::open).
    pub fn ensure_unchanged(&self) -> Result<()> {
        self.sources.iter().try_for_each(Source::ensure_unchanged)
    }

    /// Counts the items, which also validates every record. Returns `None` without reading unless
    /// every source is a regular file.
    pub fn count_items(&self, progress: Arc<dyn ProgressListener>) -> Result<Option<ItemCounts>> {
        let mut total = 0;
        let is_counted = self.scan_files(progress, |reader| {
            let (counters, has_more) = reader.read_blocks(ItemCounter::default)?;
            total += counters
                .iter()
                .map(|counter| counter.item_count)
                .sum::<u64>();
            Ok(has_more)
        })?;
        Ok(is_counted.then_some(ItemCounts {
            total,
            distinct: None,
        }))
    }

    /// Like [`count_items`](Self::count_items), but also estimates the number of distinct items,
    /// at the cost of one hash per item.
    pub fn count_distinct_items(
        &self,
        progress: Arc<dyn ProgressListener>,
    ) -> Result<Option<ItemCounts>> {
        let (mut total, mut distinct_counter) = (0, DistinctCounter::default());
        let is_counted = self.scan_files(progress, |reader| {
            let (samples, has_more) = reader.read_blocks(|| distinct_counter.start_sample())?;
            for sample in samples {
                total += sample.item_count;
                distinct_counter.merge_sample(sample);
            }
            Ok(has_more)
        })?;
        Ok(is_counted.then(|| ItemCounts {
            total,
            distinct: Some(distinct_counter.estimate_count()),
        }))
    }

    /// Reads the whole input, and assigns its items to shards by `routing`.
    ///
    /// Each call of `consume` receives the batches that are ready: at least one, and at most
    /// `max_batch_count`. A background thread parses the next batches meanwhile. An error from
    /// `consume` ends the pass, and is returned unchanged.
    pub fn read_batches(
        &self,
        routing: Routing,
        max_batch_count: usize,
        progress: Arc<dyn ProgressListener>,
        mut consume: impl FnMut(Vec<Batch>) -> Result<()>,
    ) -> Result<()> {
        let (input, reader_progress) = (self.clone(), Arc::clone(&progress));
        let (sender, receiver) = mpsc::sync_channel(max_batch_count.max(2));
        let reader_thread =
            thread::spawn(move || input.send_batches(routing, &reader_progress, &sender));
        let consume_result = receiver.iter().try_for_each(|first_batch| {
            let ready_batches = iter::once(first_batch).chain(receiver.try_iter());
            consume(ready_batches.take(max_batch_count).collect())
        });
        progress.finish();
        // After an error the thread is detached, because it may be blocked on a stream.
        consume_result?;
        reader_thread
            .join()
            .map_err(|_| anyhow!("the thread that reads the input panicked"))?
    }

    /// Calls [`read_sources`](Self::read_sources). Returns false without reading unless all sources
    /// are files.
    fn scan_files(
        &self,
        progress: Arc<dyn ProgressListener>,
        read_block: impl FnMut(&mut BlockReader) -> Result<bool>,
    ) -> Result<bool> {
        let result =
            (self.has_only_files()).then(|| self.read_sources(BLOCK_BYTES, &progress, read_block));
        progress.finish();
        Ok(result.transpose()?.is_some())
    }

    fn has_only_files(&self) -> bool {
        self.sources.iter().all(Source::is_file)
    }

    /// Parses each block of text into a batch, and sends the non-empty batches to `sender`.
    fn send_batches(
        &self,
        routing: Routing,
        progress: &Arc<dyn ProgressListener>,
        sender: &mpsc::SyncSender<Batch>,
    ) -> Result<()> {
        // The upper bound keeps memory constant: with many shards, each payload is smaller.
        let block_bytes = (BLOCK_BYTES * routing.shard_count).min(MAX_BLOCK_BYTES);
        // `dedupe` can have two batches inserted but not yet printed, and SIGKILL loses both.
        let block_bytes = match self.operation {
            Operation::Dedupe => block_bytes / 2,
            _ => block_bytes,
        };
        let retains_records = matches!(self.operation, Operation::Check | Operation::Dedupe);
        // Files are counted by `count_distinct_items`, before the load modifies the filter.
        let mut distinct_counter = (self.operation == Operation::Load && !self.has_only_files())
            .then(DistinctCounter::default);
        let mut previous_header = Vec::new();
        let mut send_batch = |mut batch: Batch| {
            if let Some(counter) = &mut distinct_counter {
                let mut sample = counter.start_sample();
                for (_, payload) in batch.shard_payloads() {
                    payload.items().for_each(|item| sample.push_item(item));
                }
                counter.merge_sample(sample);
                batch.cumulative_distinct_count = Some(counter.estimate_count());
            }
            // Consecutive CSV files with equal headers are printed under a single header.
            if batch.header == previous_header {
                batch.header.clear();
            } else if !batch.header.is_empty() {
                previous_header.clone_from(&batch.header);
            }
            ensure!(
                batch.is_empty() || sender.send(batch).is_ok(),
                "the batch channel is closed"
            );
            Ok(())
        };
        self.read_sources(block_bytes, progress, |reader| {
            let create_batch = || Batch::new(routing, block_bytes, retains_records);
            let (batches, has_more) = reader.read_blocks(create_batch)?;
            batches.into_iter().try_for_each(&mut send_batch)?;
            Ok(has_more)
        })
    }

    /// Calls [`read_source`](Self::read_source) for each source, in order.
    fn read_sources(
        &self,
        block_bytes: usize,
        progress: &Arc<dyn ProgressListener>,
        mut read_block: impl FnMut(&mut BlockReader) -> Result<bool>,
    ) -> Result<()> {
        self.sources.iter().try_for_each(|source| {
            self.read_source(source, block_bytes, Arc::clone(progress), &mut read_block)
        })
    }

    /// Opens `source`, and calls `read_block` on its reader until that returns `false`.
    fn read_source(
        &self,
        source: &Source,
        block_bytes: usize,
        progress: Arc<dyn ProgressListener>,
        mut read_block: impl FnMut(&mut BlockReader) -> Result<bool>,
    ) -> Result<()> {
        let read_stream = |stream: Box<dyn Read>| -> Result<()> {
            let stream = ProgressReader {
                inner: stream,
                listener: progress,
            };
            let (stream, file_name) = decode::decompress(stream, source.to_lowercase_name())?;
            let (stream, encoding) = decode::decode_to_utf8(stream, &self.options)?;
            let mut reader = BlockReader::new(
                stream,
                &file_name,
                &self.options,
                self.operation,
                block_bytes,
            )?;
            reader.set_source_encoding(encoding);
            if source.is_file() {
                reader.enable_parallel_parsing();
            }
            // A truncated record can equal another item, whose removal would be a false negative.
            if self.operation == Operation::Remove && !source.is_file() {
                reader.require_terminator();
            }
            while read_block(&mut reader)? {}
            Ok(())
        };
        match source {
            Source::File(path, _) | Source::Stream(path) => source::open_path(path)
                .and_then(read_stream)
                .with_context(|| source::format_read_error(path)),
            Source::Command(command) => {
                let (producer, stdout) = Producer::spawn(command)?;
                read_stream(Box::new(stdout)).context("cannot read the command's output")?;
                producer.wait_for_success()
            }
        }
    }
}

/// A sink that counts items, including duplicates.
#[derive(Default)]
struct ItemCounter {
    item_count: u64,
}

impl ItemSink for ItemCounter {
    #[inline]
    fn push_item(&mut self, _item: &[u8]) {
        self.item_count += 1;
    }
}
