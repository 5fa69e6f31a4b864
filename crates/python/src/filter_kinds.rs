//! The ways to get a filter in the Python process: one class for each family, a file, and a list.

use std::path::PathBuf;

use bloomgate_filter::{Error as FilterError, ListBuilder, Rule};
use bloomgate_local::file::open_filter_file;
use bloomgate_local::{FilterSpec, KindOptions, LocalFilter, generate_seed};
use bloomgate_protocol::family::Family;
use bloomgate_protocol::shards::Routing;
use pyo3::prelude::*;

use crate::errors::{convert_creation_error, convert_file_error, convert_filter_error};
use crate::filter::{Filter, MultisetFilter};
use crate::items::{ChunkWriter, ItemSource};

/// Defines the class of one family, whose base class is `$base`.
macro_rules! define_filter_class {
    ($(#[$doc:meta])* $class:ident, $family:ident, $base:ident $(, $intermediate:ident)?) => {
        $(#[$doc])*
        ///
        /// It grows beyond `capacity`, and keeps its false-positive rate below `error_rate`. With
        /// `ignore_case`, the case of ASCII letters does not distinguish items.
        #[pyclass(frozen, extends = $base, module = "bloomgate")]
        pub struct $class;

        #[pymethods]
        impl $class {
            #[new]
            #[pyo3(signature = (capacity, error_rate = 0.01, *, ignore_case = false))]
            fn new(capacity: u64, error_rate: f64, ignore_case: bool) -> PyResult<PyClassInitializer<Self>> {
                create_filter(Family::$family, capacity, error_rate, ignore_case).map(Self::from_filter)
            }
        }

        impl $class {
            fn from_filter(filter: LocalFilter) -> PyClassInitializer<Self> {
                PyClassInitializer::from(Filter::new(filter))
                    $(.add_subclass($intermediate))?
                    .add_subclass(Self)
            }
        }
    };
}

define_filter_class!(
    /// A Bloom filter: the fastest kind. It does not support removal.
    BloomFilter,
    Bloom,
    Filter
);
define_filter_class!(
    /// A cuckoo filter: the smallest kind that supports removal.
    CuckooFilter,
    Cuckoo,
    MultisetFilter,
    MultisetFilter
);
define_filter_class!(
    /// A counting Bloom filter. It supports removal, and suits items that are added many times.
    CountingFilter,
    Counting,
    MultisetFilter,
    MultisetFilter
);

fn create_filter(
    family: Family,
    capacity: u64,
    fp_rate: f64,
    ignores_case: bool,
) -> PyResult<LocalFilter> {
    let spec = FilterSpec {
        kind: KindOptions {
            family,
            ignores_case,
            ..KindOptions::default()
        },
        fp_rate,
        capacity,
        ttl_seconds: None,
        is_initializing: false,
    };
    LocalFilter::from_spec(&spec, None).map_err(convert_creation_error)
}

/// Reads a file that `Filter.save` or the CLI wrote, and returns a filter of its family's class.
///
/// A filter that may lack items raises StaleFilterError or FilterFillingError.
#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Py<PyAny>> {
    let read_file = || {
        let (reader, metadata) = open_filter_file(&path)?;
        LocalFilter::from_reader(reader, metadata)
    };
    let filter = py
        .detach(read_file)
        .map_err(|error| convert_file_error(&error, &path))?;
    let totals = filter.compute_stats().totals;
    if totals.is_initializing {
        return Err(convert_filter_error(Rule::Filling.into()));
    }
    if totals.is_stale {
        return Err(convert_filter_error(FilterError::Stale));
    }
    Ok(match filter.metadata.family {
        Family::Bloom => Py::new(py, BloomFilter::from_filter(filter))?.into_any(),
        Family::Cuckoo => Py::new(py, CuckooFilter::from_filter(filter))?.into_any(),
        Family::Counting => Py::new(py, CountingFilter::from_filter(filter))?.into_any(),
    })
}

/// Builds a ribbon filter of `items`, in two thirds of a Bloom filter's memory. It accepts more adds.
#[pyfunction]
#[pyo3(signature = (items, error_rate = 0.01, *, ignore_case = false))]
pub fn build_compact(
    items: &Bound<PyAny>,
    error_rate: f64,
    ignore_case: bool,
) -> PyResult<Py<BloomFilter>> {
    let py = items.py();
    let mut builder =
        ListBuilder::new(error_rate, generate_seed()).map_err(convert_filter_error)?;
    if ignore_case {
        builder = builder.ignore_case().map_err(convert_filter_error)?;
    }
    ItemSource::new(items)?.write_items(ChunkWriter::new(Routing::UNSHARDED, &mut |chunk| {
        py.detach(|| builder.insert_all(chunk.payload.items()))?;
        py.check_signals()
    }))?;
    let mut engine = py.detach(|| builder.build_engine())?;
    // Every item comes from the builder, so the filter is a static list.
    engine.begin_load();
    Py::new(
        py,
        BloomFilter::from_filter(LocalFilter::from_compact_shards(vec![engine], None)),
    )
}
