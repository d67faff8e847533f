//! Validated sparse matrix storage.
