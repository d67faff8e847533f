//! The edges of the structured kernels' tiles, panels and tasks. These need an optimised build, so
//! `cargo xtask test` runs them with the kernels built as for a release. `views` runs without
//! optimisation too, where an offset that overflows is caught.

mod block_edges;
mod two_four_edges;
mod views;
