//! Converts errors to the exceptions that `bloomgate/errors.py` defines.

use std::io;
use std::path::Path;

use bloomgate_filter::{Error as FilterError, Rule};
use bloomgate_local::MemoryLimitError;
use bloomgate_protocol::errors::ErrorKind;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(bloomgate.errors, FilterExistsError);
import_exception!(bloomgate.errors, FilterFillingError);
import_exception!(bloomgate.errors, FilterFullError);
import_exception!(bloomgate.errors, FilterNotFoundError);
import_exception!(bloomgate.errors, InvalidFileError);
import_exception!(bloomgate.errors, ServerError);
import_exception!(bloomgate.errors, StaleFilterError);
import_exception!(bloomgate.errors, WrongTypeError);

/// Returns the exception for an error reply to a command on `key`. `message` has no `ERR` code.
#[pyfunction]
pub fn convert_error_reply(key: &str, message: &str) -> PyErr {
    let text = format!("{key:?}: {message}");
    match ErrorKind::from_message(message) {
        Some(ErrorKind::NotFound) => FilterNotFoundError::new_err(text),
        Some(ErrorKind::AlreadyExists) => FilterExistsError::new_err(text),
        Some(ErrorKind::Initializing) => FilterFillingError::new_err(text),
        Some(ErrorKind::Full) => FilterFullError::new_err(text),
        Some(ErrorKind::Stale) => StaleFilterError::new_err(text),
        _ if message.starts_with("WRONGTYPE") => WrongTypeError::new_err(text),
        _ => ServerError::new_err(text),
    }
}

pub fn convert_filter_error(error: FilterError) -> PyErr {
    let text = error.to_string();
    match error {
        FilterError::Full => FilterFullError::new_err(text),
        FilterError::Stale => StaleFilterError::new_err(text),
        FilterError::Refused(Rule::Filling) => FilterFillingError::new_err(text),
        FilterError::OutOfMemory(_) => PyMemoryError::new_err(text),
        _ => PyValueError::new_err(text),
    }
}

/// Converts the error of a filter's constructor.
pub fn convert_creation_error(error: anyhow::Error) -> PyErr {
    match error.downcast() {
        Ok(filter_error) => convert_filter_error(filter_error),
        Err(error) if error.is::<MemoryLimitError>() => PyMemoryError::new_err(error.to_string()),
        Err(error) => PyValueError::new_err(error.to_string()),
    }
}

/// Converts an error from reading or writing the filter file at `path`.
pub fn convert_file_error(error: &anyhow::Error, path: &Path) -> PyErr {
    let text = format!("{}: {error:#}", path.display());
    let io_error = error.downcast_ref::<io::Error>();
    let filter_error = io_error.and_then(|error| error.get_ref()?.downcast_ref());
    match (io_error, filter_error) {
        (_, Some(FilterError::OutOfMemory(_))) => PyMemoryError::new_err(text),
        // Python selects the subclass, such as `FileNotFoundError`, by the error number.
        (Some(error), _) if let Some(number) = error.raw_os_error() => PyOSError::new_err((
            number,
            error.kind().to_string(),
            path.as_os_str().to_owned(),
        )),
        // `tempfile` adds a path to an error, which hides its number.
        (Some(error), None) => io::Error::new(error.kind(), text).into(),
        _ => InvalidFileError::new_err(text),
    }
}
