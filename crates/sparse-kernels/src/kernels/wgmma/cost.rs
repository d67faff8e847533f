//! The work of the `wgmma` kernels.

use sparse_format::backend::Profile;

use super::geometry::{Form, Method, STEP_BYTES};
use crate::DeviceInfo;
use crate::cost::{Load, Unit};
use crate::kernels::common::cost::ByTiles;

pub(super) fn load(form: Form, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let Form { method, rows, cols, cluster, copies_x } = form;
    let has_a_in_registers = method == Method::TwoFourFromRegisters;
    let unit = if has_a_in_registers { Unit::WgmmaFromRegisters } else { Unit::Wgmma };
    let step = STEP_BYTES / profile.input.size();
    let tiles = match method {
        Method::Blocks => ByTiles::new((rows, cols), unit, usize::MAX),
        _ => ByTiles {
            cluster,
            ..ByTiles::in_shares((rows, cols), unit, step, form.workers(device))
        },
    };
    let waits_for_y = method != Method::TwoFourInTurns;
    if !copies_x {
        return Load { waits_for_y, ..tiles.load(profile, device) };
    }
    // Each batch is copied, and is then a product of its own.
    let column_bytes = profile.cols * profile.input.size() as f64;
    let batch = form.copied_columns(profile.bytes as usize, column_bytes as usize) as f64;
    let (batches, width) = ((profile.width / batch).ceil(), profile.width.min(batch));
    let one = tiles.load(&Profile { width, ..*profile }, device);
    Load {
        launches: batches * (one.launches + 1.0),
        streamed: batches * one.streamed,
        reread: batches * (one.reread + 2.0 * width * column_bytes),
        operations: batches * one.operations,
        longest_chain: batches * one.longest_chain,
        waits_for_y,
        ..one
    }
}
