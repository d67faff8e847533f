//! What the 2:4 kernels do in one product.

use sparse_format::Dtype;
use sparse_format::backend::Profile;

use super::geometry::{BYTE_PANEL_WIDTH, PANEL_ROW_BYTES, pass_columns};
use crate::cost::{RateKey, Work, sum_bytes};

pub(super) fn narrow(profile: &Profile<'_>, _: usize) -> Work {
    let pass = pass_columns(profile.dtype == Dtype::F64);
    Work::streamed(RateKey::TwoFourNarrow, profile, pass as f64)
}

/// A panel is cut short only by whole quarters.
pub(super) fn wide(profile: &Profile<'_>, _: usize) -> Work {
    let panel = PANEL_ROW_BYTES as f64 / sum_bytes(profile);
    let width = (4.0 * profile.width / panel).ceil() * panel / 4.0;
    Work::by_panel(RateKey::TwoFourWide, &Profile { width, ..*profile }, panel)
}

pub(super) fn eight_bit(profile: &Profile<'_>, _: usize) -> Work {
    let work = Work::streamed(RateKey::TwoFourEightBit, profile, BYTE_PANEL_WIDTH as f64);
    // Only `i8` has vector code.
    let slowness = if profile.dtype == Dtype::I8 { 1.0 } else { 30.0 };
    Work { steps: work.steps.map(|steps| slowness * steps), ..work }
}
