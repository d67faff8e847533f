//! What the 2:4 kernels do in one product.

use sparse_format::Dtype;
use sparse_format::backend::Profile;

use super::geometry::{PANEL_ROW_BYTES, pass_columns};
use crate::cost::{Processor, RateKey, Work, sum_bytes};
use crate::runtime::strips;

pub(super) fn narrow(profile: &Profile<'_>, _: Processor) -> Work {
    let pass = pass_columns(profile.dtype == Dtype::F64);
    Work::streamed(RateKey::TwoFourNarrow, profile, pass as f64)
}

/// A panel is cut short only by whole quarters.
pub(super) fn wide(profile: &Profile<'_>, _: Processor) -> Work {
    let panel = PANEL_ROW_BYTES as f64 / sum_bytes(profile);
    let width = (4.0 * profile.width / panel).ceil() * panel / 4.0;
    Work::by_panel(RateKey::TwoFourWide, &Profile { width, ..*profile }, panel)
}

pub(super) fn dot(profile: &Profile<'_>, processor: Processor) -> Work {
    let key = match profile.dtype {
        Dtype::I8 => RateKey::TwoFourBytes,
        _ => RateKey::TwoFourPairs,
    };
    strips::work(key, profile, profile.stored * profile.element / 4.0, processor)
}
