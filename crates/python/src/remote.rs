//! What the remote classes need from the protocol: keys, command prefixes, payloads and bitmaps.

use bloomgate_protocol::family::Family;
use bloomgate_protocol::names::CommandNamespace;
use bloomgate_protocol::shards::{Manifest, Routing, list_shard_keys};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::WrongTypeError;
use crate::items::{Chunk, ChunkWriter, ItemSource};
use crate::results::convert_results;

/// Returns the command prefix for a key whose `TYPE` is `type_name`, or `None` unless it is a filter.
/// The server has that prefix in both drop-in and coexistence mode.
#[pyfunction]
pub fn find_command_prefix(type_name: &[u8]) -> Option<&'static str> {
    let names = Family::ALL.map(Family::names).into_iter().find(|names| {
        let mut type_names = names.list_type_names(CommandNamespace::DropIn);
        type_names.any(|name| name.to_bytes() == type_name)
    });
    names.map(|names| names.native.prefix)
}

/// The keys of a filter, and how its items are assigned to them.
#[pyclass(frozen, module = "bloomgate._native")]
pub struct ShardMap {
    routing: Routing,
    /// The string at the filter's own key, or `None` if the filter is unsharded.
    #[pyo3(get)]
    manifest: Option<Vec<u8>>,
    #[pyo3(get)]
    shard_keys: Vec<String>,
}

#[pymethods]
impl ShardMap {
    #[new]
    fn new(key: &str, manifest: Option<&[u8]>) -> PyResult<Self> {
        let parse_manifest = |value| {
            Manifest::parse(value).ok_or_else(|| {
                WrongTypeError::new_err(format!("{key:?} is a string, and not a filter's manifest"))
            })
        };
        let parsed = manifest.map(parse_manifest).transpose()?;
        Ok(Self {
            routing: parsed.map_or(Routing::UNSHARDED, Manifest::to_routing),
            manifest: manifest.map(Into::into),
            shard_keys: list_shard_keys(key, parsed.map(|manifest| manifest.shard_count)),
        })
    }
}

/// The encoded items of one operation. Each request is one shard's payload of one chunk.
#[pyclass(module = "bloomgate._native")]
pub struct Batch {
    routing: Routing,
    chunks: Vec<Chunk>,
    numpy: Option<Py<PyModule>>,
}

#[pymethods]
impl Batch {
    /// Encodes all `items`, so that an invalid one fails before any request is sent.
    #[new]
    fn new(items: &Bound<PyAny>, shard_map: &ShardMap) -> PyResult<Self> {
        let (source, mut chunks) = (ItemSource::new(items)?, Vec::new());
        source.write_items(ChunkWriter::new(shard_map.routing, &mut |chunk| {
            if !chunks.is_empty() {
                // Other threads can run between the chunks of a large batch.
                items.py().detach(|| ());
            }
            chunks.push(chunk);
            items.py().check_signals()
        }))?;
        Ok(Self {
            routing: shard_map.routing,
            chunks,
            numpy: source.numpy.map(Bound::unbind),
        })
    }

    /// Routes the items by `shard_map`, and returns the number of chunks.
    fn route(&mut self, shard_map: &ShardMap) -> usize {
        if self.routing != shard_map.routing {
            self.routing = shard_map.routing;
            self.chunks
                .iter_mut()
                .for_each(|chunk| chunk.reroute(shard_map.routing));
        }
        self.chunks.len()
    }

    /// Returns the key and the `PREFIXED` payload of each request of a chunk.
    fn list_requests<'py, 'map>(
        &self,
        py: Python<'py>,
        chunk_index: usize,
        shard_map: &'map ShardMap,
    ) -> Vec<(&'map str, Bound<'py, PyBytes>)> {
        let payloads = self.chunks[chunk_index].payload.shard_payloads();
        payloads
            .map(|(index, payload)| {
                (
                    &*shard_map.shard_keys[index],
                    PyBytes::new(py, payload.as_bytes()),
                )
            })
            .collect()
    }

    /// Returns one result for each value, from the replies to all requests in order. The result is
    /// false for a null, and for an item that has no reply.
    fn decode<'py>(
        &self,
        py: Python<'py>,
        replies: Vec<Bound<'py, PyBytes>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (mut replies, mut results) = (replies.iter(), Vec::new());
        for chunk in &self.chunks {
            let mut bitmaps: Vec<&[u8]> = vec![&[]; self.routing.shard_count];
            for ((shard_index, _), reply) in chunk.payload.shard_payloads().zip(&mut replies) {
                bitmaps[shard_index] = reply.as_bytes();
            }
            chunk.append_results(&bitmaps, &mut results);
        }
        convert_results(py, results, self.numpy.as_ref().map(|numpy| numpy.bind(py)))
    }

    /// Returns the indices of the nulls.
    fn list_null_indices(&self) -> Vec<usize> {
        let mut first_index = 0;
        let mut indices = Vec::new();
        for chunk in &self.chunks {
            indices.extend(chunk.null_indices.iter().map(|index| first_index + index));
            first_index += chunk.payload.item_count() + chunk.null_indices.len();
        }
        indices
    }
}
