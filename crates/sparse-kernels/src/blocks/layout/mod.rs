//! The host's half of planning: tile shapes, the packed stream and work lists.

pub(super) mod pieces;
pub(super) mod slabs;
pub(super) mod stages;
pub(super) mod steps;
pub(super) mod tiling;
pub(super) mod work;
