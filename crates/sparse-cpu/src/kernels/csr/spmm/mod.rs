//! Unstructured matrices against an X of several columns.
//!
//! A kernel only sums some rows against one panel of X. `product` shares that work out and
//! packs X where it must or where that pays, and `job` takes the sums into Y.

mod job;
pub(crate) mod pack;
mod packed;
mod pairing;
pub(super) mod pairs;
mod panel;
pub(crate) mod parts;
mod product;
pub(super) mod quads;
pub(crate) mod rows;
mod split;
#[cfg(test)]
pub(crate) mod tests;

pub(super) use self::product::Spmm;
