//! Reads a one-dimensional NumPy array, with no Python object for each item.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice};

use super::{ChunkWriter, build_type_error};

/// The approximate size of the slices in which an array is copied.
const SLICE_BYTES: usize = 256 << 10;
const INTEGER_BYTES: usize = 8;
const CODE_POINT_BYTES: usize = 4;

pub fn write_array(array: &Bound<PyAny>, writer: &mut ChunkWriter) -> PyResult<()> {
    let dtype = array.getattr("dtype")?;
    let element_bytes = dtype.getattr("itemsize")?.extract::<usize>()?.max(1);
    match dtype.getattr("kind")?.extract()? {
        'i' => visit_elements(array, "<i8", INTEGER_BYTES, |element| {
            writer.push_integer(i64::from_le_bytes(element.try_into()?))
        }),
        'u' => visit_elements(array, "<u8", INTEGER_BYTES, |element| {
            writer.push_integer(u64::from_le_bytes(element.try_into()?))
        }),
        'S' => visit_elements(
            array,
            &format!("S{element_bytes}"),
            element_bytes,
            |element| writer.push(Some(trim_padding(element))),
        ),
        'U' => {
            let length = element_bytes.div_ceil(CODE_POINT_BYTES);
            let mut text = String::new();
            visit_elements(
                array,
                &format!("<U{length}"),
                length * CODE_POINT_BYTES,
                |element| {
                    text.clear();
                    for bytes in trim_padding(element.as_chunks::<CODE_POINT_BYTES>().0) {
                        let character = char::try_from(u32::from_le_bytes(*bytes));
                        text.push(
                            character.map_err(|_| {
                                PyValueError::new_err("an item has a lone surrogate")
                            })?,
                        );
                    }
                    writer.push(Some(text.as_bytes()))
                },
            )
        }
        _ => Err(build_type_error(dtype)),
    }
}

/// Converts `array` to `dtype`, and calls `visit` with the `element_bytes` of each element.
fn visit_elements(
    array: &Bound<PyAny>,
    dtype: &str,
    element_bytes: usize,
    mut visit: impl FnMut(&[u8]) -> PyResult<()>,
) -> PyResult<()> {
    let slice_len = SLICE_BYTES.div_ceil(element_bytes);
    for start in (0..array.len()?).step_by(slice_len) {
        let range = PySlice::new(array.py(), start as isize, (start + slice_len) as isize, 1);
        let slice = array.get_item(range)?.call_method1("astype", (dtype,))?;
        let bytes: Bound<PyBytes> = slice.call_method0("tobytes")?.cast_into()?;
        bytes
            .as_bytes()
            .chunks_exact(element_bytes)
            .try_for_each(&mut visit)?;
    }
    Ok(())
}

/// Removes the trailing zeros with which NumPy pads a string to its array's width.
fn trim_padding<T: Default + PartialEq>(units: &[T]) -> &[T] {
    let last_index = units.iter().rposition(|unit| *unit != T::default());
    &units[..last_index.map_or(0, |index| index + 1)]
}
