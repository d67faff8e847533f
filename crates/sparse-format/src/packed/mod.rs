//! What each operation lays out, with the checks that are the same on every back end.

pub(crate) mod matrix;
pub(crate) mod pattern;
pub(crate) mod rows;
mod values;
