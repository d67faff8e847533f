//! The layout algebra, repacking and dense views, through the public API.

mod dense;
mod laws;
mod matrix;
mod notation;
mod partitioning;
mod placement;
mod recovery;
mod repack;
mod serialisation;
mod strategies;
mod vector;
