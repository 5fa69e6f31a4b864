//! The methods of a filter in the Python process.

use std::path::PathBuf;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use bloomgate_filter::{Answers, Result as FilterResult};
use bloomgate_local::LocalFilter;
use bloomgate_local::file::{create_temporary_file, write_contents};
use bloomgate_protocol::payload::Payload;
use bloomgate_protocol::shards::Routing;
use pyo3::prelude::*;
use pyo3::sync::RwLockExt;
use pyo3::types::PyDict;

use crate::errors::{convert_file_error, convert_filter_error};
use crate::items::{Chunk, ChunkWriter, ItemSource, with_item_bytes};
use crate::results::convert_results;
use crate::stats::convert_stats;

/// A smaller chunk keeps the GIL, since getting it back can take far longer than the chunk.
const MIN_DETACHED_ITEM_COUNT: usize = 1_024;
const POISONED_MESSAGE: &str = "an earlier operation on the filter panicked, so it may lack items";

/// A filter in this process. It has no false negatives, and threads can share it.
#[pyclass(frozen, subclass, module = "bloomgate")]
pub struct Filter {
    /// No Python code runs while it is locked.
    state: RwLock<LocalFilter>,
    routing: Routing,
}

#[pymethods]
impl Filter {
    /// Adds `item`, and returns True if it was new.
    #[pyo3(signature = (item, /))]
    fn add(&self, item: &Bound<PyAny>) -> PyResult<bool> {
        let insert_item = |bytes: &[u8]| {
            let shard_index = self.routing.route_item(bytes);
            self.lock_for_writing(Some(item.py()))
                .get_shard_mut(shard_index)
                .insert_item(bytes)
        };
        with_item_bytes(item, insert_item)?.map_err(convert_filter_error)
    }

    fn __contains__(&self, item: &Bound<PyAny>) -> PyResult<bool> {
        let contains_item = |bytes: &[u8]| {
            let shard_index = self.routing.route_item(bytes);
            self.lock_for_reading(Some(item.py()))
                .get_shard(shard_index)
                .contains_item(bytes)
        };
        Ok(!item.is_none() && with_item_bytes(item, contains_item)?)
    }

    /// Adds `items`, and returns whether each was new. After an exception, some may have been added.
    fn add_many<'py>(&self, items: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.process_batch(items, |gil, shard_index, payload| {
            let mut state = self.lock_for_writing(gil);
            state
                .get_shard_mut(shard_index)
                .insert_payload(payload, false)
        })
    }

    /// Returns whether each of `items` may be present.
    fn contains_many<'py>(&self, items: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.process_batch(items, |gil, shard_index, payload| {
            let state = self.lock_for_reading(gil);
            state.get_shard(shard_index).query_payload(payload)
        })
    }

    /// Returns the fields of the command STATS, and `shards`.
    fn get_stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let stats = self.lock_for_reading(Some(py)).compute_stats();
        convert_stats(py, stats)
    }

    /// Atomically writes a filter file, which `bloomgate.load` and the CLI read.
    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let write_file = || {
            // This follows a symbolic link, instead of replacing it.
            let path = path.canonicalize().unwrap_or_else(|_| path.clone());
            let file = create_temporary_file(&path)?;
            let state = self.lock_for_reading(None);
            write_contents(file.as_file(), state.metadata, |writer| {
                state.write_shards(writer)
            })?;
            file.persist(path).map_err(|failure| failure.error)?;
            anyhow::Ok(())
        };
        py.detach(write_file)
            .map_err(|error| convert_file_error(&error, &path))
    }
}

impl Filter {
    pub fn new(filter: LocalFilter) -> Self {
        Self {
            routing: filter.get_routing(),
            state: RwLock::new(filter),
        }
    }

    /// `gil` must be `Some` if this thread has the GIL. It is then released during any wait, because
    /// the lock's holder may need it.
    #[inline(always)]
    fn lock_for_reading(&self, gil: Option<Python>) -> RwLockReadGuard<'_, LocalFilter> {
        gil.map_or_else(|| self.state.read(), |py| self.state.read_py_attached(py))
            .expect(POISONED_MESSAGE)
    }

    /// See [`lock_for_reading`](Self::lock_for_reading).
    #[inline(always)]
    fn lock_for_writing(&self, gil: Option<Python>) -> RwLockWriteGuard<'_, LocalFilter> {
        gil.map_or_else(|| self.state.write(), |py| self.state.write_py_attached(py))
            .expect(POISONED_MESSAGE)
    }

    /// Applies `operation` to `items` chunk by chunk, so that a long iterator needs little memory.
    fn process_batch<'py>(
        &self,
        items: &Bound<'py, PyAny>,
        operation: impl ShardOperation,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, source, mut results) = (items.py(), ItemSource::new(items)?, Vec::new());
        source.write_items(ChunkWriter::new(self.routing, &mut |chunk| {
            self.process_chunk(py, &chunk, &operation, &mut results)?;
            py.check_signals()
        }))?;
        convert_results(py, results, source.numpy.as_ref())
    }

    fn process_chunk(
        &self,
        py: Python,
        chunk: &Chunk,
        operation: impl ShardOperation,
        results: &mut Vec<bool>,
    ) -> PyResult<()> {
        let mut process_payloads = |gil: Option<Python>| {
            let mut bitmaps = vec![Vec::new(); self.routing.shard_count];
            for (shard_index, payload) in chunk.payload.shard_payloads() {
                bitmaps[shard_index] = operation(gil, shard_index, payload)?.bitmap().to_owned();
            }
            chunk.append_results(&bitmaps, results);
            Ok(())
        };
        let result = if chunk.payload.item_count() < MIN_DETACHED_ITEM_COUNT {
            process_payloads(Some(py))
        } else {
            py.detach(|| process_payloads(None))
        };
        result.map_err(convert_filter_error)
    }
}

/// Locks the filter with the `gil` argument, and applies an operation to the payload of the shard at
/// an index.
trait ShardOperation:
    Fn(Option<Python>, usize, &Payload) -> FilterResult<Answers> + Send + Sync
{
}

impl<T: Fn(Option<Python>, usize, &Payload) -> FilterResult<Answers> + Send + Sync> ShardOperation
    for T
{
}

/// A filter that counts duplicate adds, and supports removal.
///
/// Remove only an item that was added, and at most as often. Otherwise another item can be lost.
#[pyclass(frozen, subclass, extends = Filter, module = "bloomgate")]
pub struct MultisetFilter;

#[pymethods]
impl MultisetFilter {
    /// Removes one occurrence of `item`, and returns True if there was one.
    #[pyo3(signature = (item, /))]
    fn remove(this: &Bound<Self>, item: &Bound<PyAny>) -> PyResult<bool> {
        let filter = this.as_super().get();
        let chunk = with_item_bytes(item, |bytes| Chunk::from_item(filter.routing, bytes))?;
        Ok(remove_chunks(this.py(), filter, &[chunk])?[0])
    }

    /// Removes one occurrence of each of `items`, and returns whether there was one. If an item is
    /// invalid, none is removed.
    fn remove_many<'py>(
        this: &Bound<'py, Self>,
        items: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, filter) = (this.py(), this.as_super().get());
        let (source, mut chunks) = (ItemSource::new(items)?, Vec::new());
        source.write_items(ChunkWriter::new(filter.routing, &mut |chunk| {
            chunks.push(chunk);
            py.check_signals()
        }))?;
        convert_results(
            py,
            remove_chunks(py, filter, &chunks)?,
            source.numpy.as_ref(),
        )
    }
}

fn remove_chunks(py: Python, filter: &Filter, chunks: &[Chunk]) -> PyResult<Vec<bool>> {
    let remove_payload = |gil: Option<Python>, shard_index: usize, payload: &Payload| {
        let mut state = filter.lock_for_writing(gil);
        let results = state.get_shard_mut(shard_index).remove_payload(payload);
        Ok(results.expect("a MultisetFilter has a family that supports removal"))
    };
    let mut results = Vec::new();
    for chunk in chunks {
        filter.process_chunk(py, chunk, remove_payload, &mut results)?;
    }
    Ok(results)
}
