//! Converts Python values to items. Every source of the same value gives the same bytes, which are
//! also those that redis-py and the CLI send.

#[allow(unsafe_code)]
mod arrow;
mod chunk;
mod numpy;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyInt, PyList, PyString, PyTuple};

pub use self::chunk::{Chunk, ChunkWriter};

/// The items of one batch operation.
pub struct ItemSource<'py> {
    /// An iterable, a NumPy array or an Arrow column.
    values: Bound<'py, PyAny>,
    /// NumPy, if the caller passed an array or a column, so that the results are an array too.
    pub numpy: Option<Bound<'py, PyModule>>,
}

impl<'py> ItemSource<'py> {
    pub fn new(items: &Bound<'py, PyAny>) -> PyResult<Self> {
        let (py, mut values, mut numpy) = (items.py(), items.clone(), None);
        if !items.is_instance_of::<PyList>() && !items.is_instance_of::<PyTuple>() {
            let columns = py.import(intern!(py, "bloomgate._columns"))?;
            let normalized = columns.call_method1(intern!(py, "normalize_batch"), (items,))?;
            (values, numpy) = normalized.extract()?;
        }
        Ok(Self { values, numpy })
    }

    /// Passes every item to `writer`, and flushes it.
    pub fn write_items(&self, mut writer: ChunkWriter) -> PyResult<()> {
        if let Ok(list) = self.values.cast_exact::<PyList>() {
            list.iter()
                .try_for_each(|value| write_value(&value, &mut writer))?;
        } else if let Some(arrays) = arrow::import_column(&self.values)? {
            arrow::write_column(arrays, &mut writer)?;
        } else if let Some(numpy) = &self.numpy
            && self.values.is_instance(&numpy.getattr("ndarray")?)?
        {
            numpy::write_array(&self.values, &mut writer)?;
        } else {
            (self.values.try_iter()?).try_for_each(|value| write_value(&value?, &mut writer))?;
        }
        writer.flush()
    }
}

#[inline]
fn write_value(value: &Bound<PyAny>, writer: &mut ChunkWriter) -> PyResult<()> {
    if value.is_none() {
        return writer.push(None);
    }
    with_item_bytes(value, |item| writer.push(Some(item)))?
}

/// Calls `consume` with the bytes of the item `value`.
#[inline(always)]
pub fn with_item_bytes<T>(value: &Bound<PyAny>, consume: impl FnOnce(&[u8]) -> T) -> PyResult<T> {
    let (mut digits, other_bytes);
    let item = if let Ok(text) = value.cast_exact::<PyString>() {
        text.to_str()?.as_bytes()
    } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
        bytes.as_bytes()
    } else if let Ok(integer) = value.cast_exact::<PyInt>()
        && let Ok(integer) = integer.extract::<i64>()
    {
        digits = itoa::Buffer::new();
        digits.format(integer).as_bytes()
    } else {
        other_bytes = convert_other_value(value)?;
        &other_bytes
    };
    Ok(consume(item))
}

/// Converts a subclass of an item type, a `bytearray`, a large integer or a NumPy integer.
#[cold]
fn convert_other_value(value: &Bound<PyAny>) -> PyResult<Vec<u8>> {
    if let Ok(text) = value.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if let Ok(bytes) = value.cast::<PyByteArray>() {
        Ok(bytes.to_vec())
    } else if !value.is_instance_of::<PyBool>() && value.get_type().hasattr("__index__")? {
        let integer = value
            .py()
            .import("operator")?
            .call_method1("index", (value,))?;
        Ok(integer.str()?.to_str()?.into())
    } else {
        Err(build_type_error(value.get_type().name()?))
    }
}

fn build_type_error(type_name: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!(
        "an item must be bytes, str or int, not {type_name}"
    ))
}

/// Returns the bytes that represent `item` in a filter.
#[pyfunction]
pub fn encode_item<'py>(item: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    with_item_bytes(item, |bytes| PyBytes::new(item.py(), bytes))
}
