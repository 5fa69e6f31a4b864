//! Reads a column through Arrow's PyCapsule interface, with no Python object for each item.

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array, ArrayRef, downcast_integer_array, make_array};
use arrow_schema::{ArrowError, DataType};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{ChunkWriter, build_type_error};

/// A column's chunks.
type Arrays = Box<dyn Iterator<Item = Result<ArrayRef, ArrowError>>>;

/// Returns `None` unless `column` exports Arrow data.
pub fn import_column(column: &Bound<PyAny>) -> PyResult<Option<Arrays>> {
    if let Some(export) = column.getattr_opt("__arrow_c_stream__")? {
        let capsule: Bound<PyCapsule> = export.call0()?.cast_into()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: by the interface, a capsule of this name points to a valid stream, which its
        // consumer may move. `capsule` is alive.
        let reader = unsafe { ArrayStreamReader::from_raw(stream.cast().as_ptr()) };
        return Ok(Some(Box::new(reader.map_err(convert_error)?)));
    }
    let Some(export) = column.getattr_opt("__arrow_c_array__")? else {
        return Ok(None);
    };
    let capsules: (Bound<PyCapsule>, Bound<PyCapsule>) = export.call0()?.extract()?;
    let schema = capsules.0.pointer_checked(Some(c"arrow_schema"))?;
    let array = capsules.1.pointer_checked(Some(c"arrow_array"))?;
    // SAFETY: by the interface, capsules of these names point to a valid schema and its array, which
    // the consumer may move. `capsules` outlives the borrow of the schema.
    let data = unsafe {
        let array = FFI_ArrowArray::from_raw(array.cast().as_ptr());
        from_ffi(array, schema.cast::<FFI_ArrowSchema>().as_ref())
    };
    Ok(Some(Box::new(std::iter::once(data.map(make_array)))))
}

pub fn write_column(mut arrays: Arrays, writer: &mut ChunkWriter) -> PyResult<()> {
    arrays.try_for_each(|array| {
        let array = array.map_err(convert_error)?;
        match array.as_any_dictionary_opt() {
            Some(dictionary) if !dictionary.values().is_empty() => {
                let keys = dictionary.normalized_keys().into_iter().enumerate();
                let indices = keys.map(|(index, key)| array.is_valid(index).then_some(key));
                write_values(dictionary.values(), indices, writer)
            }
            Some(_) => (0..array.len()).try_for_each(|_| writer.push(None)),
            None => write_values(&array, (0..array.len()).map(Some), writer),
        }
    })
}

/// Writes the value of `array` at each of `indices`, and a null for an index of `None`.
fn write_values(
    array: &dyn Array,
    indices: impl Iterator<Item = Option<usize>>,
    writer: &mut ChunkWriter,
) -> PyResult<()> {
    let nulls = array.nulls();
    let mut indices =
        indices.map(|index| index.filter(|index| nulls.is_none_or(|nulls| nulls.is_valid(*index))));
    macro_rules! write_bytes {
        ($typed_array:expr) => {{
            let typed_array = $typed_array;
            indices.try_for_each(|index| {
                writer.push(index.map(|index| typed_array.value(index).as_ref()))
            })
        }};
    }
    downcast_integer_array!(
        array => indices.try_for_each(|index| match index {
            Some(index) => writer.push_integer(array.value(index)),
            None => writer.push(None),
        }),
        DataType::Utf8 => write_bytes!(array.as_string::<i32>()),
        DataType::LargeUtf8 => write_bytes!(array.as_string::<i64>()),
        DataType::Utf8View => write_bytes!(array.as_string_view()),
        DataType::Binary => write_bytes!(array.as_binary::<i32>()),
        DataType::LargeBinary => write_bytes!(array.as_binary::<i64>()),
        DataType::BinaryView => write_bytes!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => write_bytes!(array.as_fixed_size_binary()),
        DataType::Null => indices.try_for_each(|_| writer.push(None)),
        other => Err(build_type_error(other.to_string().to_lowercase())),
    )
}

fn convert_error(error: ArrowError) -> PyErr {
    PyValueError::new_err(format!("cannot read the column: {error}"))
}
