//! The work of the `wgmma` kernels.

use super::geometry::{Form, Method};
use crate::cost::Unit;
use crate::kernels::common::cost::ByTiles;

/// They never split A's columns.
pub(super) fn count(Form { method, rows, cols, cluster }: Form) -> ByTiles {
    let has_a_in_registers = method == Method::TwoFourFromRegisters;
    let unit = if has_a_in_registers { Unit::WgmmaFromRegisters } else { Unit::Wgmma };
    ByTiles { cluster, ..ByTiles::new((rows, cols), unit, usize::MAX) }
}
