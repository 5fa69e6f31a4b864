//! Converts a batch's results to a Python value.

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList};

/// Returns an array of `numpy` if that is given, and otherwise a list.
pub fn convert_results<'py>(
    py: Python<'py>,
    results: Vec<bool>,
    numpy: Option<&Bound<'py, PyModule>>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(numpy) = numpy else {
        return Ok(PyList::new(py, results)?.into_any());
    };
    let bytes: Vec<u8> = results.into_iter().map(u8::from).collect();
    numpy.call_method1("frombuffer", (PyByteArray::new(py, &bytes), "bool"))
}
