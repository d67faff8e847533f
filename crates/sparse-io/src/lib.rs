//! Readers and writers for matrix files.
