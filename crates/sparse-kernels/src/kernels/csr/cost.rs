//! The work of the CSR kernels.

use sparse_format::backend::Profile;

use super::Method;
use super::geometry::{MERGE_SLOTS, MERGE_THREADS, PANEL_ROWS};
use crate::DeviceInfo;
use crate::cost::Load;
use crate::kernels::common::cost::{ByColumn, far_share};
use crate::kernels::common::{SECTOR_BYTES, VECTOR_BYTES, WARP_SIZE};

const WARP: f64 = WARP_SIZE as f64;
const SECTOR: f64 = SECTOR_BYTES as f64;

pub(super) fn load(method: Method, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let Profile { rows, cols, nnz, .. } = *profile;
    match method {
        Method::Lanes(lanes) => by_lanes(lanes.into(), profile).load(profile, device),
        Method::Merge => {
            let share = MERGE_SLOTS / MERGE_THREADS as usize;
            ByColumn { panel: 1, ..ByColumn::by_entries(profile, share, 1.6) }.load(profile, device)
        }
        Method::Wide => by_vectors(nnz, profile, device),
        Method::Staged => {
            // It reads X once for a whole panel of rows, but all of it.
            let reads = (rows / PANEL_ROWS as f64).ceil() * cols + nnz / 4.0;
            Load { repacks: true, ..by_vectors(reads, profile, device) }
        }
    }
}

fn by_lanes(lanes: f64, profile: &Profile<'_>) -> ByColumn {
    let mean = (profile.nnz / profile.rows).max(1.0);
    // A warp waits for its longest row, idles past each row's end, and sums across lanes.
    let waits = profile.row_deviation * (WARP / lanes).log2().sqrt();
    let slots = mean + waits + lanes / 2.0 + lanes * lanes.log2() / 8.0;
    // Lanes that cover less than a sector leave the rest to be fetched again.
    let refetches = (mean.min(SECTOR / 4.0) / lanes).max(1.0).sqrt();
    let (threads, longest_chain) = (profile.rows * lanes, (profile.longest_row / lanes).ceil());
    ByColumn { launches: 1.0, panel: 1, threads, longest_chain, waste: slots / mean * refetches }
}

/// For a kernel that `reads` this many whole rows of X, after copying an X that is not row-major.
fn by_vectors(reads: f64, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let Profile { rows, cols, nnz, bytes, width, element, scattered, .. } = *profile;
    let row_bytes = (width * element / SECTOR).ceil() * SECTOR;
    let copies = if profile.has_contiguous_rows { 0.0 } else { 1.0 };
    let missed = reads * row_bytes * scattered * far_share(profile, device);
    Load {
        streamed: bytes + copies * 2.0 * cols * row_bytes + missed,
        reread: reads * row_bytes + bytes,
        operations: 2.0 * nnz * width,
        threads: (nnz + rows) / WARP * (row_bytes / VECTOR_BYTES as f64),
        ..Load::of(profile, 2.0 + copies, WARP / 2.0)
    }
}
