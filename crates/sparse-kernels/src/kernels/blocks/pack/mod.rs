//! The host's half of planning: the packed stream and the work lists.

pub mod pieces;
pub mod slabs;
pub mod stages;
pub mod steps;
pub mod work;
