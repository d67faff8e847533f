//! Picks the fastest format and kernel for a sparse matrix, and runs it.
