//! The library's errors, as Python's.

use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use sparse_dispatch::FormatError;

pub type Result<T> = std::result::Result<T, Error>;

pub struct Error(PyErr);

impl Error {
    pub fn of_type(message: impl Into<String>) -> Self {
        Self(PyTypeError::new_err(message.into()))
    }

    pub fn of_value(message: impl Into<String>) -> Self {
        Self(PyValueError::new_err(message.into()))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<sparse_dispatch::Error> for Error {
    fn from(error: sparse_dispatch::Error) -> Self {
        match error {
            sparse_dispatch::Error::OutOfMemory { .. }
            | sparse_dispatch::Error::Format(FormatError::ResultTooLarge { .. }) => {
                Self(PyMemoryError::new_err(error.to_string()))
            }
            _ => Self::of_value(error.to_string()),
        }
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        sparse_dispatch::Error::from(error).into()
    }
}

impl From<sparse_io::Error> for Error {
    fn from(error: sparse_io::Error) -> Self {
        match error.fault() {
            sparse_io::Fault::OutOfMemory { .. } => Self(PyMemoryError::new_err(error.to_string())),
            _ => Self::of_value(error.to_string()),
        }
    }
}
