//! The work of sliced ELL.

use sparse_format::backend::Profile;

use super::pack::LANES;
use crate::DeviceInfo;
use crate::cost::Load;
use crate::kernels::common::cost::ByColumn;

/// Each slice is padded to its longest row, and shortens or drops its indices where it can.
pub(super) fn load(profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let Profile { rows, nnz, longest_row, element, structure, .. } = *profile;
    // The greatest of 32 draws lies about two deviations above their mean.
    let padded_row = (nnz / rows.max(1.0) + 2.0 * profile.row_deviation).min(longest_row);
    let stored = (rows * padded_row).max(LANES as f64 * longest_row).max(nnz);
    let index = if structure.reach > f64::from(u16::MAX) { 4.0 } else { 2.0 };
    let bytes = stored * (element + index * (1.0 - structure.diagonal_share)) + rows / 2.0;
    ByColumn::by_rows(profile).load(&Profile { stored, bytes, ..*profile }, device)
}
